"""The one settings value. The config file and the flags are merged into it before anything reads them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, SecretStr, field_validator, model_validator

from trimtab.config.daemon import DaemonSettings
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.migration import VERSION, migrated
from trimtab.config.power import PowerSettings
from trimtab.config.rules import ONLY_FOR_GUESTS, PoolSettings, Rules, configured_rules
from trimtab.config.scaling import ScalingSettings
from trimtab.config.values import (
    Count,
    Fingerprints,
    Hosts,
    Name,
    Names,
    Percent,
    RateLimit,
    Resources,
    Seconds,
    Section,
    Size,
)
from trimtab.config.windows import MaintenanceWindow
from trimtab.model.goal import Goal
from trimtab.model.pressure import Limits, PressureGoal
from trimtab.model.snapshot import Amount, Ceilings, Mode
from trimtab.model.user_rule import IGNORE_LIST, UserRule
from trimtab.model.wording import listed, suggestion

SECRETS = ("token_secret", "password")
LOGIN_KEYS = tuple(secret + suffix for secret in SECRETS for suffix in ("", "_file", "_env"))
# proxlb-yaml is a file that suits both 1.1 and 2.x. proxlb-0.9 lasted until 1.0.2.
Generation = Literal[
    "trimtab", "proxlb-0.9", "proxlb-1.0", "proxlb-1.1", "proxlb-2", "proxlb-yaml", "policy-keeper"
]


class LayerSettings(Section):
    """How Kubernetes in guests and Proxmox VE below it are handled together."""

    balance_pods: bool = True
    """With Kubernetes in VMs, balance its nodes too."""
    label_nodes: bool = False
    """Label each Kubernetes node with `trimtab/host`. Needs `patch` on `nodes`."""
    shut_down: bool = False
    """As `guests.shut_down`, but only for Kubernetes nodes."""
    shutdown_timeout: Count = 300
    """Seconds that any guest gets to shut down."""


class ProxmoxSettings(Section):
    """The `proxmox` section."""

    hosts: Hosts
    """Tried in turn: `HOST`, `HOST:PORT`, `[IPV6]:PORT` or `https://HOST`. The port is 8006; the last form
    falls back to 443."""
    user: Name
    """`NAME@REALM`, unless `token_id` holds it."""
    # The loader fills these two from the keys ending in _file and _env, and clears those.
    password: SecretStr | None = None
    """In place of a token."""
    token_secret: SecretStr | None = None
    """The API token's value."""
    password_file: Path | None = None
    password_env: Name | None = None
    token_secret_file: Path | None = None
    token_secret_env: Name | None = None
    token_id: Name | None = None  # the token's own name, without the user
    """The token's name, or `USER@REALM!NAME`."""
    verify_tls: bool = True
    """Check the hosts' certificates."""
    ca_file: Path | None = None
    """The CA to trust, such as `pve-root-ca.pem`."""
    fingerprints: Fingerprints = ()
    """SHA-256 fingerprints of the certificates to accept."""
    timeout: Seconds = 10
    """Seconds for each request."""
    retries: Annotated[int, Field(ge=0, le=20)] = 2
    """Further rounds over the hosts, at most 20."""
    ha_command: tuple[Annotated[str, Field(pattern=r"^[^\x00]+$")], ...] | None = None
    """Runs `ha-manager`, such as `[ssh, root@pve1, ha-manager]`. It is found on a node.
    `[]` turns HA maintenance off."""

    @model_validator(mode="before")
    @classmethod
    def _split_full_token_id(cls, data: object) -> object:
        """Proxmox shows a token as user@realm!name, and people paste that under either key."""
        if not isinstance(data, dict):
            return data
        for key in ("token_id", "user"):
            if isinstance(full := data.get(key), str) and "!" in full:
                user, _, name = full.rpartition("!")
                if data.get("user") not in (None, full, user) or data.get("token_id") not in (
                    None,
                    full,
                    name,
                ):
                    raise ValueError("user and token_id disagree about which token is meant")
                return {**data, "user": user, "token_id": name}
        return data

    @field_validator("user")
    @classmethod
    def _user_has_realm(cls, user: str) -> str:
        if not re.fullmatch(r"[^\s:/]+@[\w.-]+", user):
            raise ValueError("should be NAME@REALM, such as trimtab@pve")
        return user

    @field_validator("token_id")
    @classmethod
    def _token_id_is_a_name(cls, name: str | None) -> str | None:
        # Messages name the token, so a secret pasted after it must not get through.
        if name is not None and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError("should be NAME or USER@REALM!NAME, without the secret")
        return name

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        given = [key for key in LOGIN_KEYS if getattr(self, key) is not None]
        if not given:
            raise ValueError(f"needs a secret to log in with: one of {listed(LOGIN_KEYS, 'or', most=6)}")
        if len(given) > 1:
            raise ValueError(f"has {listed(given, most=6)}; keep only one way to log in")
        if given[0].startswith("token") and not self.token_id:
            raise ValueError(f"{given[0]} needs token_id too")
        if given[0].startswith("password") and self.token_id:
            raise ValueError(f"has token_id and {given[0]}; a token's secret goes under token_secret")
        return self


class PressureLimits(Section):
    """Percent of time stalled. Hot is both `full` and `some` over an hour, or `spikes` lately."""

    full: Amount
    """The limit on the hour's mean, with all tasks stalled."""
    some: Amount
    """The same, with some tasks stalled."""
    spikes: Amount
    """The limit on `full` in any of the last six minutes."""


class PressureSettings(Section):
    """The pressure stall limits of nodes and guests."""

    nodes: Mapping[str, PressureLimits] = {}
    """Balance by pressure stalls (PSI), in percent. `NAME` is `memory`, `cpu` or `disk`."""
    guests: Mapping[str, PressureLimits] = {}
    """The same keys, for guests."""

    @model_validator(mode="after")
    def _resources_have_pressure(self) -> Self:
        if not {*self.nodes, *self.guests} <= {"memory", "cpu", "disk"}:
            raise ValueError("has limits only for memory, cpu and disk, which stands for I/O")
        return self

    def goal(self) -> PressureGoal:
        nodes, guests = (
            {name: Limits(**limits.model_dump()) for name, limits in given.items()}
            for given in (self.nodes, self.guests)
        )
        return PressureGoal(nodes=nodes, guests=guests)


class BalanceSettings(Section):
    """The `balance` section."""

    resources: Resources = ("memory",)
    """Any of `memory`, `cpu` and `disk`, or `none`."""
    mode: Mode = "used"
    """`used` counts what guests use, `assigned` what they were given."""
    tolerance: Amount = 10
    """The accepted gap between the highest and lowest load, in percentage points."""
    threshold: Amount | None = None
    """Balance a resource only once a node reaches this percentage, now or after the plan."""
    trigger: Amount | None = None
    """Relieve a node from this percentage even within the tolerance, if the mean load is lower."""
    pressure: PressureSettings | None = None  # balance by stalls instead of by spread
    repair_rules: bool = True
    """Repair violated affinity and anti-affinity rules."""
    repair_pins: bool = True
    """Move guests to their pinned nodes, and off nodes reserved for others."""
    repair_pins_on_imbalance: bool = False
    """With `repair_pins` off, still repair pins when balancing."""


class Reserve(Section):
    """What is kept free on a node."""

    memory: Size | None = None
    """Size kept for the host. `NAME` is a node, or `default`."""
    cpu: Amount | None = None
    """Cores kept for the host."""
    disk: Size | None = None
    """Disk space kept for the host."""


class Overcommit(Section):
    """The most that may be assigned on a node, as a multiple of its capacity."""

    memory: Amount | None = None
    """The most that may be assigned on a node, as a multiple of its capacity."""
    cpu: Amount | None = None
    """The same for cores."""


class NodeSettings(Section):
    """The `nodes` section."""

    maintenance: Names = ()
    """Nodes to empty and keep empty."""
    maintenance_windows: tuple[MaintenanceWindow, ...] = ()
    ignore: Names = ()
    """Nodes that nothing moves to or from."""
    reserve: Mapping[str, Reserve] = {}  # by node, or under "default"
    overcommit: Overcommit = Overcommit()
    labels: Mapping[str, dict[str, str]] = {}
    """Such as `{pve1: {rack: r1}}`, for `topology` and `label:` selectors."""


class GuestSettings(Section):
    """The `guests` section."""

    ignore: Names = ()
    """Selectors of guests that never move."""
    own: Name | None = None
    """VMID or name of the guest that trimtab runs in. By default, the one with this machine's MAC address."""
    shut_down: bool = False
    """Let `drain` and `roll` shut down guests that cannot migrate."""
    move_vms: Literal["always", "drain", "disks", "never"] = "always"
    """When VMs may migrate: {choices}. `disks` allows only storage balancing."""
    move_containers: Literal["always", "drain", "disks", "never"] = "drain"
    """The same for containers, which a move restarts."""
    pools: Mapping[str, PoolSettings] = {}


class MoveSettings(Section):
    """How moves are carried out: how many at once, how fast and for how long."""

    enabled: bool = True
    """With `false`, commands refuse to move anything, and the daemon and scaling only observe."""
    parallel: Count = 4
    """Moves at once."""
    parallel_per_node: Count = 2
    """Arrivals and departures at once on one node."""
    arrivals_per_node: Count | None = None
    """Arrivals at once on one node."""
    live: bool = True
    """Use live migration. With `false`, running VMs stay, even in a drain."""
    bandwidth: RateLimit = None
    """Size per second for each move. Absent or `0` leaves it to Proxmox."""
    timeout: Seconds = 3600
    """Seconds to wait for a move beyond its estimated time."""
    local_disks: bool = True
    """Move guests whose local disks must be copied."""
    storage_map: Mapping[Name, Names] = {}
    """Local storages that stand in for each other on different nodes."""
    large_disk: Size | None = ByteSize(128 * 2**30)
    """With more local disk than this, a guest moves only for a drain or to balance `disk`."""
    conntrack: bool = True
    """Carry a VM's connection tracking along, where Proxmox VE 9 can."""
    ceiling: Percent = 90
    """No optional move fills a node's memory or CPU above this percentage."""
    drain_ceiling: Percent = 95
    """The same for memory in a drain. `ceiling` counts if it is higher."""

    def ceilings(self, capacity: Mapping[str, float], overcommitted_above: float | None = None) -> Ceilings:
        def share(percent: float, *resources: str) -> dict[str, float]:
            return {name: capacity[name] * percent / 100 for name in resources if name in capacity}

        return Ceilings(
            optional=share(self.ceiling, "memory", "cpu"),
            drain=share(max(self.ceiling, self.drain_ceiling), "memory"),
            overcommitted_above=overcommitted_above,
        )


class SearchSettings(Section):
    """The limits and the seed of the search for a plan."""

    seconds: Seconds | None = None
    """An upper bound on the search."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The same seed and snapshot give the same plan."""
    max_moves: Annotated[int, Field(ge=0)] | None = None
    """The most moves in a plan."""
    max_cost: Amount | None = None
    """The most seconds of migration in a plan."""
    drain: Names = ()
    """Nodes to empty. Unlike in `nodes.maintenance`, an unknown name is an error."""
    relax: Names = ()
    """What a drain or an overload may violate: rules, pins, `quorum`, `ceph`, `daemonsets` or
    `storage-server`."""


class StorageSettings(Section):
    """The `storage` section."""

    balance: bool = False
    """Let the daemon balance shared storages."""
    tolerance: Amount = 10
    """The accepted gap between storages, in percentage points."""
    parallel: Count = 1
    """Disks that move at once."""
    ignore: Names = ()
    """Storages that nothing moves to or from."""


class Settings(Section):
    """A whole config."""

    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    """The format of this file. Version 1 still opens."""
    proxmox: ProxmoxSettings | None = None
    kubernetes: KubernetesSettings | None = None
    balance: BalanceSettings = BalanceSettings()
    failover: Annotated[int, Field(ge=0)] = 0
    """How many nodes may fail with room left to restart their guests. 1 is N+1. Unset, host power takes 1."""
    nodes: NodeSettings = NodeSettings()
    guests: GuestSettings = GuestSettings()
    rules: Rules = ()
    moves: MoveSettings = MoveSettings()
    search: SearchSettings = SearchSettings()
    storage: StorageSettings = StorageSettings()
    layers: LayerSettings = LayerSettings()
    power: PowerSettings = PowerSettings()
    daemon: DaemonSettings = DaemonSettings()
    scaling: ScalingSettings = ScalingSettings()
    state_dir: Path | None = None
    """The folder of the journal, in place of the usual one."""

    @model_validator(mode="before")
    @classmethod
    def _of_this_version(cls, data: object) -> object:
        return migrated(data)

    def for_inner(self) -> Self:
        """With both clusters named, those of Kubernetes alone: without what is about hosts and guests."""
        if not (self.proxmox and self.kubernetes):
            return self
        levelled = self.balance.resources if self.layers.balance_pods and not self.balance.pressure else ()
        balance = {"resources": tuple(name for name in levelled if name != "disk"), "pressure": None}
        relax = tuple(name for name in self.search.relax if name == "replicas")  # only pods have them
        hosts_only = ("proxmox", "failover", "nodes", "guests", "rules", "storage", "power")
        update = {key: Settings.model_fields[key].default for key in hosts_only} | {
            "balance": self.balance.model_copy(update=balance),
            "search": self.search.model_copy(update={"drain": (), "relax": relax}),
            "daemon": self.daemon.model_copy(update={"master_only": False}),
        }
        return self.model_copy(update=update)

    @property
    def acts_unattended(self) -> bool:
        return self.moves.enabled and not self.daemon.observe_only

    @property
    def names_a_cluster(self) -> bool:
        return bool(self.proxmox or (self.kubernetes and self.kubernetes.names_a_cluster))

    @model_validator(mode="after")
    def _topologies_are_labels(self) -> Self:
        """A misspelt one would silently turn a rule across racks into one across nodes."""
        known = {key for labels in self.nodes.labels.values() for key in labels}
        topologies = {f"guests.pools.{name}": pool.topology for name, pool in self.guests.pools.items()}
        topologies |= {f"rules[{index}]": rule.topology for index, rule in enumerate(self.rules)}
        for key, topology in topologies.items():
            if topology is not None and topology not in known:
                raise ValueError(
                    f"{key}.topology is no label under nodes.labels{suggestion(topology, known)}"
                )
        return self

    @model_validator(mode="after")
    def _rules_have_guests(self) -> Self:
        if self.rules and self.kubernetes and not self.proxmox:
            raise ValueError(ONLY_FOR_GUESTS)
        if self.kubernetes and any(rule.name == "etcd" for rule in self.rules):
            raise ValueError("rules: 'etcd' needs another name, as that is the quorum of Kubernetes")
        return self

    @model_validator(mode="after")
    def _power_has_hosts(self) -> Self:
        if self.power.hosts and self.kubernetes and not self.proxmox:
            raise ValueError("power.hosts: is for the nodes of Proxmox VE only")
        return self

    def user_rules(self) -> list[UserRule]:
        """Every rule that the config states, under whichever key."""
        ignore = self.guests.ignore
        return [
            *configured_rules(self.rules),
            *([UserRule(name=IGNORE_LIST, kind="ignore", guests=ignore)] if ignore else []),
            *(rule for name, pool in self.guests.pools.items() for rule in pool.rules(name)),
        ]

    def goal(self) -> Goal:
        return Goal(
            balance=self.balance.resources,
            mode=self.balance.mode,
            tolerance=self.balance.tolerance,
            threshold=self.balance.threshold or None,
            trigger=self.balance.trigger or None,
            pressure=self.balance.pressure.goal() if self.balance.pressure else None,
            repair_rules=self.balance.repair_rules,
            repair_pins=self.balance.repair_pins,
            repair_pins_on_imbalance=self.balance.repair_pins_on_imbalance,
            drain=self.search.drain,
            relax=self.search.relax,
            failover=self.failover,
            max_moves=self.search.max_moves,
            max_cost=self.search.max_cost,
            seed=self.search.seed,
        )


@dataclass(frozen=True, slots=True)
class ConfigFile:
    """The settings in a file, with the program that it was written for."""

    settings: Settings
    generation: Generation = "trimtab"
    once: bool = False  # it asks for a single run
    notes: tuple[str, ...] = ()  # what needs attention, so every start says it
    remarks: tuple[str, ...] = ()  # harmless differences from ProxLB, which only `trimtab config` says
