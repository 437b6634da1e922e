"""The one settings value. The config file and the flags are merged into it before anything reads them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ByteSize, ConfigDict, Field, SecretStr

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Mode

Names = tuple[str, ...]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ProxmoxSettings(Section):
    hosts: Annotated[Names, Field(min_length=1)]  # host, host:port, [v6] or [v6]:port; 8006 by default
    user: str
    # The loader fills these two from the keys ending in _file and _env.
    password: SecretStr | None = None
    token_secret: SecretStr | None = None
    token_id: str | None = None
    verify_tls: bool = True
    ca_file: Path | None = None
    fingerprints: Names = ()  # SHA-256 of the hosts' certificates; any one is accepted
    timeout: Seconds = 10
    retries: Annotated[int, Field(ge=0, le=20)] = 2  # further rounds over the hosts


class BalanceSettings(Section):
    resources: Names = ("memory",)
    mode: Mode = "used"
    tolerance: Amount = 10
    repair_rules: bool = True
    repair_pins: bool = True


class Reserve(Section):
    memory: ByteSize | None = None
    cpu: Amount | None = None
    disk: ByteSize | None = None


class Overcommit(Section):
    """The most that may be assigned on a node, as a multiple of its capacity."""

    memory: Amount | None = None
    cpu: Amount | None = None


class NodeSettings(Section):
    maintenance: Names = ()
    ignore: Names = ()  # * is a wildcard
    reserve: dict[str, Reserve] = {}  # by node, or under "default"
    overcommit: Overcommit = Overcommit()
    labels: dict[str, dict[str, str]] = {}  # by node


class PoolSettings(Section):
    rule: Literal["together", "apart"] | None = None
    topology: str | None = None
    pin: Names = ()
    strict: bool = True


class GuestSettings(Section):
    ignore: Names = ()  # VMIDs or names; * is a wildcard
    own: str | None = None  # VMID or name of the guest that trimtab runs in
    move_vms: Literal["always", "drain", "never"] = "always"
    move_containers: Literal["always", "drain", "never"] = "drain"
    pools: dict[str, PoolSettings] = {}


class MoveSettings(Section):
    parallel: Count = 4
    parallel_per_node: Count = 2  # arrivals and departures together
    bandwidth: ByteSize | None = None  # per second and move
    timeout: Seconds = 3600  # beyond a move's estimated time
    local_disks: bool = True
    conntrack: bool = True


class SearchSettings(Section):
    seconds: Seconds | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    max_moves: Annotated[int, Field(ge=0)] | None = None
    max_cost: Amount | None = None
    drain: Names = ()  # unlike nodes.maintenance, a name that matches nothing is an error
    relax: Names = ()


class DaemonSettings(Section):
    observe_only: bool = False


class Settings(Section):
    version: Literal[1] = 1
    proxmox: ProxmoxSettings | None = None
    balance: BalanceSettings = BalanceSettings()
    failover: Annotated[int, Field(ge=0)] = 0
    nodes: NodeSettings = NodeSettings()
    guests: GuestSettings = GuestSettings()
    moves: MoveSettings = MoveSettings()
    search: SearchSettings = SearchSettings()
    daemon: DaemonSettings = DaemonSettings()
    state_dir: Path | None = None

    def goal(self) -> Goal:
        return Goal(
            balance=self.balance.resources,
            mode=self.balance.mode,
            tolerance=self.balance.tolerance,
            repair_rules=self.balance.repair_rules,
            repair_pins=self.balance.repair_pins,
            drain=self.search.drain,
            relax=self.search.relax,
            failover=self.failover,
            max_moves=self.search.max_moves,
            max_cost=self.search.max_cost,
            seed=self.search.seed,
        )
