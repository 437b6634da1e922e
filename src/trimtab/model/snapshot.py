"""A cluster at one moment, whatever its platform. `make docs` copies the docstrings of fields."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, with_config

from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.ceph import Ceph
from trimtab.model.ha import HaMaintenanceBy, HaManager, HaTerms
from trimtab.model.transfer import Transfer
from trimtab.model.user_rule import UserRule
from trimtab.model.wording import label_of

Amount = Annotated[float, Field(ge=0, le=1e21, allow_inf_nan=False)]
Amounts = Mapping[str, Amount | None]  # an absent resource is 0; None is unknown
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Mode = Literal["used", "assigned"]
NodeState = Literal["online", "maintenance", "cordoned", "offline", "sleeping"]
Role = Literal["control-plane", "voter"]  # a voter counts towards its cluster's quorum

# How far a host is in its power cycle. workflows/power/steps.py has what ends each stage.
PowerStage = Literal[
    "awake",
    "draining",
    "stopping",  # its shutdown may have been requested
    "asleep",
    "waking",
    "returning",  # it is up, and its maintenance is being ended
    "not-off",  # it has left the cluster, but its controller still says that it is on
    "not-woken",
]
Switcher = Literal["person", "daemon", "test"]

# What becomes of a workload that a drain evicts. Only one that "moves" has a target.
Outlook = Literal[
    "moves",
    "unplaced",  # the platform finds its replacement a node
    "waits",  # its replacement cannot run before the node is back
    "returns",  # its replacement comes straight back
    "ends",  # nothing replaces it
    "finishes",  # it is not evicted, but waited for
]
DrainFlag = Literal["force", "delete-emptydir-data"]
DISK = "disk"  # the kind of a workload that moves between storages
ARCHITECTURE = "architecture"  # the name of the pins that keep workloads on the CPU type that they run on
STORAGES = "proxmox-storage"  # the platform whose workloads are disks
SLOW_MOVE, BACKUP_MARGIN = (
    1.5,
    60,
)  # a move must end so many seconds before a backup, even if that much slower
MODES: tuple[Mode, ...] = ("used", "assigned")
# A misspelt key must not pass for an absent one. Ids may be written as numbers.
FILE_RULES = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def can_grow(mode: Mode, resource: str) -> bool:
    """Whether a workload's `growth` applies to it."""
    return mode == "used" and resource == "memory"


def _not_vanishing(capacity: float) -> float:
    if 0 < capacity < 1e-9:  # a load is divided by it
        raise ValueError("should be 0, or at least 1e-9")
    return capacity


@dataclass(frozen=True, slots=True, kw_only=True)
class Pressure:
    """Percent of time that some tasks, or all, were stalled on one resource. None is unknown."""

    some: Amount | None = None  # means over the last hour
    full: Amount | None = None
    some_spikes: Amount | None = None  # peaks of the last few minutes
    full_spikes: Amount | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """What a node says of the machine that it runs on, which may be a workload of another cluster."""

    provider_id: str | None = None
    uuid: str | None = None
    roles: tuple[Role, ...] = ()
    ready: bool = True
    guest: str | None = None  # the id of that workload, once it is found


@dataclass(frozen=True, slots=True, kw_only=True)
class Ceilings:
    """How full arrivals may make a node. Unlike a limit, a ceiling that is passed calls for no move."""

    optional: Mapping[str, Amount] = field(default_factory=dict)  # of use, for a move that could be left out
    drain: Mapping[str, Amount] = field(default_factory=dict)  # of use, for a move that a drain needs
    overcommitted_above: Amount | None = None  # of assigned memory
    yields: bool | None = None  # to a drain that a person asks for, if that cannot be done within it


@dataclass(frozen=True, slots=True, kw_only=True)
class NodePower:
    """The power of a host that trimtab has a way to wake, or has switched off."""

    wakeable: bool = True  # the config gives a way
    proved: bool = False  # and that has passed `power test`
    stage: PowerStage = "awake"
    since: Amount | None = None  # when that stage began, in seconds since the epoch
    by: Switcher | None = None  # who switched it off
    up: bool = True  # the cluster sees it
    serves_api: bool | None = None  # trimtab reaches the cluster through it
    trouble: Reason | None = None

    @property
    def may_sleep(self) -> bool:
        return self.wakeable and self.proved and self.stage == "awake"


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    """A place that workloads run on: a host, a Kubernetes node or a storage."""

    name: Name
    state: NodeState = "online"
    """`online`, `maintenance` (to be emptied), `cordoned` (no arrivals), `offline` (nothing on or off) or
    `sleeping`."""
    reason: Reason = ""
    """Why it is not online."""
    capacity: Mapping[str, Annotated[Amount, AfterValidator(_not_vanishing)]]
    """What 100% is, after reservations."""
    overhead: Amounts = field(default_factory=dict)
    """Use that belongs to no workload."""
    limits: Mapping[Mode, Mapping[str, Amount]] = field(default_factory=dict)
    """Amounts under `used` and `assigned` that no arrival may exceed."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """For a rule's `topology`."""
    pressure: Mapping[str, Pressure] | None = None
    """By resource, the percent of time stalled: means over an hour, and recent peaks."""
    machine: Machine | None = None
    in_maintenance: bool | None = None
    """An `offline` node is in maintenance too."""
    drainable: bool | None = None  # of an offline node that works, and is only left out of balancing
    starting: bool | None = None  # it is new or up again, but the platform places nothing on it yet
    down_since: Amount | None = None  # its last sign of life, in seconds since the epoch
    drained: bool | None = None  # `trimtab drain` has recorded its maintenance, which `undrain` ends
    ha_maintenance: HaMaintenanceBy | None = None
    """Who asked for it: {choices}, which is while trimtab enters or leaves it."""
    ha_only: bool | None = None  # nothing but HA has it in maintenance
    ceilings: Ceilings | None = None
    """How full arrivals may make it. Passing one calls for no move."""
    terminating: tuple[str, ...] | None = None  # workloads that were told to end, and still run here
    local_data: tuple[str, ...] | None = None  # volumes that exist only here, in use or not
    serves: tuple[str, ...] | None = None  # shared storages that it exports, and that running guests use
    keep: Reason | None = None
    """The mark that forbids its removal."""
    protections_unread: Reason | None = None  # why those two may be incomplete
    estimate: Mapping[str, Amount] | None = None  # of an unmeasured overhead, which a drain may go by
    avoided: Reason | None = None  # why it is left out of spread, as another controller has plans for it
    failed: bool | None = None  # in a what-if: it is emptied by restarts, not by moves
    power: NodePower | None = None
    """Of a host that trimtab may switch off. `since` is in seconds since the epoch."""

    @property
    def is_off(self) -> bool:
        """Nothing moves on or off it, whether it failed, is left alone, or was switched off on purpose."""
        return self.state in ("offline", "sleeping")

    @property
    def may_go_down(self) -> bool:
        """At any moment, as it is in maintenance."""
        return self.state == "maintenance" or bool(self.in_maintenance)

    @property
    def is_in_ha_maintenance(self) -> bool:
        """On request, so that it lasts until a command ends it."""
        return self.ha_maintenance in ("trimtab", "manual")

    @property
    def in_manual_maintenance(self) -> bool:
        """A person has put it in HA's maintenance, and nothing else holds it."""
        return self.ha_maintenance == "manual" and bool(self.ha_only)

    def put_in_maintenance(self, reason: Reason) -> "Node":
        """Nothing moves off one that is offline, but it can no longer be counted on."""
        if self.is_off and not self.drainable:
            return replace(self, in_maintenance=True)
        if self.ha_only:
            return replace(self, ha_only=None, reason=Cause.all(self.reason, reason))
        return self if self.state == "maintenance" else replace(self, state="maintenance", reason=reason)

    def known_overhead(self, mode: Mode, resource: str) -> float:
        """Overhead is use, so none of it is assigned."""
        return (self.overhead.get(resource) or 0.0) if mode == "used" else 0.0

    def domain(self, topology: str | None) -> str:
        """A node without the label is a domain of its own."""
        if topology is not None and topology in self.labels:
            return f"{topology} {self.labels[topology]}"
        return self.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Pin:
    """One reason why a workload belongs on some nodes only."""

    nodes: tuple[str, ...] | str
    """A list, or the name of a node set."""
    reason: Reason
    strict: bool = True
    """Otherwise it yields to a drain or an overload."""
    name: str = ""  # only a pin with a name can be relaxed; physical limits have none
    """For `--relax`."""
    passive: bool | None = None
    """It calls for no move, and no optional move makes it worse."""
    guessed: bool | None = None  # the platform does not know of it, and may place the workload elsewhere


@dataclass(frozen=True, slots=True, kw_only=True)
class Growth:
    """How much more memory a workload takes after a move than it was measured to use."""

    node: Name  # where it was measured
    likely: Amount  # plans are balanced by this
    most: Amount  # and keep limits and ceilings by this
    most_in_all: Amount | None = None  # for all the workloads that were measured there together
    counted: bool | None = None  # it has moved since, and its use includes the likely growth


@dataclass(frozen=True, slots=True, kw_only=True)
class Mobility:
    """Whether a workload may move, and why not."""

    movable: bool = True
    drain_only: bool = False
    reason: Reason = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class DrainNeed:
    """What an eviction would destroy, and the flag by which a person accepts that."""

    flag: DrainFlag
    reason: Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class DrainTerms:
    """How a drain that a person asks for deals with a workload."""

    lifts_ban: bool | None = None  # it leaves although it is not movable
    outlook: Outlook = "moves"
    reason: Reason | None = None  # for the outlook, or what else to know beforehand
    awaits: Reason | None = None  # the operator or budget that has the last word
    needs: tuple[DrainNeed, ...] | None = None
    may_return: bool | None = None  # a cordon does not keep its replacement away
    placeholder: bool | None = None  # the platform preempts it to make room
    preempts: bool = True  # placeholders


@dataclass(frozen=True, slots=True, kw_only=True)
class NextBackup:
    """A workload's running or next backup, which it would miss if it moved meanwhile."""

    reason: Reason
    starts_in: Amount = 0  # seconds
    longest_gap: Amount | None = None  # between the runs that follow
    nodes: tuple[str, ...] | None = None  # if it is backed up only on these

    def is_in_the_way(self, cost: float) -> bool:
        """Of a move that takes so long, and starts now."""
        return self.starts_in <= SLOW_MOVE * cost + BACKUP_MARGIN

    def holds_drain(self, cost: float) -> bool:
        """A move that fits between no two runs only keeps clear of their start, if even that can be done."""
        gap = math.inf if self.longest_gap is None else self.longest_gap
        fitting = [one for one in (cost, 0) if SLOW_MOVE * one + BACKUP_MARGIN < gap]
        return bool(fitting) and self.is_in_the_way(fitting[0])


@dataclass(frozen=True, slots=True, kw_only=True)
class Startup:
    """How a guest's host starts it and shuts it down."""

    on_boot: bool | None = None  # whether or not it ran before
    order: Count | None = None  # lowest first; those without one come last
    up: Count | None = None  # seconds until the next guest may start
    down: Count | None = None  # seconds that it gets to shut down


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """What is placed on a node: a guest, a pod or a disk."""

    id: Name
    name: str = ""
    node: Name
    kind: str = ""  # the platform's word for it
    owner: str = ""  # what outlives a move, where the id does not
    part_of: str | None = None  # such as a disk's guest: a plan moves only one part of it
    running: bool = True
    """False if it is stopped."""
    used: Amounts = field(default_factory=dict)
    """What it uses."""
    assigned: Amounts = field(default_factory=dict)
    """What it was given."""
    cost: Amount = 1
    """Estimated seconds of migration."""
    movable: bool = True
    """False if it must stay."""
    drain_only: bool = False
    """Only a drain, and the return after it, moves it."""
    reason: Reason = ""
    """Why it may not move."""
    also_held: tuple[Reason, ...] | None = None  # what keeps it from being balanced, besides `reason`
    downtime: bool = False
    """A move restarts it."""
    node_bound: Reason | None = None
    """Why it could not restart elsewhere after a node failure."""
    allowed_nodes: tuple[str, ...] | None = None
    """Without it, any."""
    pins: tuple[Pin, ...] = ()
    """Node affinity."""
    moving_to: str | None = None  # a move under way: it holds room there too
    """The target of a move under way."""
    pressure: Mapping[str, Pressure] | None = None  # as for a node
    uuid: str | None = None  # as a system inside it reads it
    busy: bool | None = None
    """It may not move just now, as during a backup."""
    backup: NextBackup | None = None
    """Its running or next backup, with times in seconds from now."""
    backed_up_elsewhere: Pin | None = None  # no job covers it on its node, but one would on these
    finite: bool | None = None  # it runs to completion, so it is no replica of a service
    restarts: bool | None = None  # whether anything would start it again if its node failed
    no_shutdown: Reason | None = None  # why it may not be shut down, and what would allow it
    startup: Startup | None = None
    tags: tuple[str, ...] | None = None
    """Rules select by it and by `pool`. If no workload has it, both are unknown."""
    pool: str | None = None
    without_rules: Mobility | None = None  # of one that an ignore or drain-only rule holds
    estimate: Mapping[str, Amount] | None = None  # of an unknown use, on a node that has one too
    growth: Growth | None = None
    """How much more memory it takes after a migration."""
    transfer: Transfer | None = None
    """What `cost` was estimated from."""
    drain_terms: DrainTerms | None = None
    """How `trimtab drain` treats a pod. It stays without each `flag` that it `needs`."""
    ha: HaTerms | None = None

    @property
    def label(self) -> str:
        return label_of(self.id, self.name)

    @property
    def named(self) -> Named:
        return Named(self.id, self.name)

    @property
    def copied_bytes(self) -> float:
        """Of the local disks that a move takes along."""
        return 0 if self.kind == DISK else self.assigned.get("disk") or 0

    @property
    def may_leave_to_save(self) -> bool:
        """Whether its node may be emptied just to save power or money. A stopped guest comes to no harm."""
        if self.backup and (self.backup.nodes or self.backup.is_in_the_way(self.cost)):
            return False
        return self.movable and not (self.drain_only and (self.running or self.copied_bytes))

    def amounts(self, mode: Mode) -> Amounts:
        return self.used if mode == "used" else self.assigned

    def likely_growth(self, mode: Mode, resource: str) -> float:
        """What a move would add to that amount."""
        growth = self.growth
        return growth.likely if growth and not growth.counted and can_grow(mode, resource) else 0.0

    def placed_on(self, node: str) -> "Workload":
        """As it is likely to be once it has arrived there."""
        if self.growth is None or node == self.node:
            return replace(self, node=node, moving_to=None)
        used = {
            name: None if amount is None else amount + self.likely_growth("used", name)
            for name, amount in self.used.items()
        }
        return replace(self, node=node, moving_to=None, used=used, growth=replace(self.growth, counted=True))


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """An affinity, anti-affinity or spread constraint among workloads."""

    name: Name
    kind: Literal["together", "apart", "near", "spread"]
    """{choices}."""
    workloads: tuple[str, ...]
    others: tuple[str, ...] = ()
    """Each of `workloads` must be `near` one of these, or `apart` from all."""
    strict: bool = True
    """Otherwise it yields to a drain or an overload, and a large `apart` group is spread evenly."""
    reason: Reason = ""  # where it comes from
    topology: str | None = None
    """A node label whose values are the failure domains. A node without it is its own."""
    max_per_domain: Annotated[int, Field(ge=1)] = 1  # of an apart rule without others
    """Of `apart`."""
    max_skew: Annotated[int, Field(ge=1)] = 1  # of a spread rule: the fullest domain less the emptiest
    """Of `spread`, as in Kubernetes."""
    min_domains: Annotated[int, Field(ge=1)] = 1  # with fewer, the emptiest counts as 0
    """Likewise."""
    nodes: tuple[str, ...] | str | None = None  # those that a spread rule counts, or a node set
    relaxable: bool = True
    """False where the platform enforces it."""
    inferred: Literal["replicas", "role", "owner"] | None = None  # from the other layer, or a common owner
    passive: bool | None = None  # as for a pin. If it is strict, it binds a drain too

    @property
    def members(self) -> tuple[str, ...]:
        return self.workloads + self.others

    @property
    def is_plain(self) -> bool:
        """One group, all together or all apart."""
        return self.kind in ("together", "apart") and not self.others

    def without(self, gone: Container[str]) -> "Rule":
        others = tuple(key for key in self.others if key not in gone)
        workloads = tuple(key for key in self.workloads if key not in gone)
        lapsed = self.kind == "apart" and self.others and not others  # it must not turn into a plain one
        return replace(self, workloads=() if lapsed else workloads, others=others)


@dataclass(frozen=True, slots=True, kw_only=True)
class Quorum:
    """Voters, more than half of whose votes must stay up."""

    name: Name
    nodes: tuple[str, ...]
    down: tuple[str, ...] = ()  # the state does not tell: a node that is only left alone is `offline` too
    in_doubt: tuple[str, ...] | None = None  # they vote now, but are not counted on
    votes: Mapping[str, Count] = field(default_factory=dict)  # of the nodes that have other than one
    device_votes: Count = 0  # of an arbiter outside the cluster, such as a QDevice
    device_down: bool = False
    unread: Reason | None = None  # why these are only the worst that the votes could be
    voters: Count | None = None  # if only so many of the nodes vote, and it is not known which


@dataclass(frozen=True, slots=True, kw_only=True)
class DaemonSet:
    """A service that runs on some nodes and does not move, so it goes down with them."""

    name: Name
    nodes: tuple[str, ...]
    down: tuple[str, ...] = ()  # those on which it is not ready


@dataclass(frozen=True, slots=True, kw_only=True)
class BrakeState:
    """What failed moves forbid a plan, according to the journal."""

    barred: tuple[str, ...] = ()  # nodes that take no optional moves
    harmful: tuple[str, ...] = ()  # those of them that only a drain which names its nodes may fall back on
    suspect: tuple[str, ...] = ()  # nodes that a drain avoids if it can
    paused: bool = False  # no optional move is made at all
    held: tuple[str, ...] = ()  # workloads that are not movable only because their last move cost downtime


@dataclass(frozen=True, slots=True, kw_only=True)
class Exclusion:
    """A workload that stays where it is, unless its node is drained."""

    workload: str
    reason: Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class Replacement:
    """What a plan must heed where a move ends a workload, and the platform places its successor."""

    most_moves: Count  # unless the user sets a budget; what must leave a node comes on top
    cooldowns: tuple[Exclusion, ...] = ()  # the last move of its owner failed
    unsteerable: tuple[Exclusion, ...] = ()  # in a saved snapshot: its successor would land elsewhere


@with_config(FILE_RULES)
@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A cluster at one moment, with all that a plan needs to know of it."""

    format: Literal["trimtab-snapshot/1"] = "trimtab-snapshot/1"
    platform: str = ""
    nodes: tuple[Node, ...]
    workloads: tuple[Workload, ...] = ()
    rules: tuple[Rule, ...] = ()
    """Affinity, anti-affinity and spread constraints."""
    user_rules: tuple[UserRule, ...] | None = None  # those that its rules, pins and holds were made from
    node_sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Named lists of nodes, which pins and rules can share."""
    quorums: tuple[Quorum, ...] | None = None
    """Without it, every node has one vote."""
    daemon_sets: tuple[DaemonSet, ...] | None = None
    ceph: Ceph | None = None  # the cluster's own
    hidden: Reason | None = None
    """Why workloads may be missing."""
    warnings: tuple[Reason, ...] = ()  # what the reader could not see or had to leave out
    inner: "Snapshot | None" = None
    """The snapshot of a Kubernetes cluster that runs in these guests."""
    inner_unread: str | None = None  # the error for which that is missing
    replacement: Replacement | None = None
    """The budget and the cooldowns of evictions."""
    evicts: bool | None = None  # a drain can remove a workload without a target, and from an offline node
    ha: HaManager | None = None
    brake: BrakeState | None = None
    """What failed moves forbid."""
    moved_ahead: tuple[str, ...] | None = None  # workloads whose move left the rest of their group behind
    shut_down: tuple[str, ...] | None = None  # workloads that a drain of their node has stopped

    @cached_property
    def node_by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def workload_by_id(self) -> Mapping[str, Workload]:
        return {workload.id: workload for workload in self.workloads}

    @cached_property
    def unmeasured(self) -> frozenset[str]:
        """Nodes with an unknown amount. They take no arrivals and are left out of spread."""
        return frozenset(node.name for node in self.nodes if None in node.overhead.values()) | {
            workload.node
            for workload in self.workloads
            if None in workload.used.values() or None in workload.assigned.values()
        }

    @cached_property
    def draining(self) -> tuple[str, ...]:
        """The nodes in maintenance, which are to be emptied."""
        return tuple(node.name for node in self.nodes if node.state == "maintenance")

    @cached_property
    def has_growth(self) -> bool:
        return any(workload.growth for workload in self.workloads)

    @cached_property
    def known_totals(self) -> dict[tuple[Mode, str], Mapping[str, float | None]]:
        """Where `load.totals` keeps what it has added up."""
        return {}

    @property
    def all_warnings(self) -> tuple[Reason, ...]:
        """Those of the inner cluster too."""
        return self.warnings + (self.inner.warnings if self.inner else ())

    def nodes_of(self, pin: Pin) -> tuple[str, ...]:
        return self.node_set(pin.nodes)

    def node_set(self, nodes: tuple[str, ...] | str) -> tuple[str, ...]:
        return self.node_sets[nodes] if isinstance(nodes, str) else nodes

    def without(self, keys: Container[str]) -> "Snapshot":
        """The cluster once these workloads have gone."""
        if not keys:
            return self
        workloads = tuple(each for each in self.workloads if each.id not in keys)
        return replace(self, workloads=workloads, rules=tuple(rule.without(keys) for rule in self.rules))

    def undrained(self, names: Container[str]) -> "Snapshot":
        """With those of these nodes back in service that are in maintenance."""
        back = {name for name in self.draining if name in names}
        nodes = (replace(node, state="online") if node.name in back else node for node in self.nodes)
        return replace(self, nodes=tuple(nodes)) if back else self

    def once_arrived(self) -> "Snapshot":
        """The cluster once the moves under way have ended."""
        return self.with_placement({each.id: each.moving_to for each in self.workloads if each.moving_to})

    def with_placement(self, nodes: Mapping[str, str]) -> "Snapshot":
        """The cluster once these workloads have arrived on these nodes."""
        if not nodes:
            return self
        workloads = tuple(
            workload.placed_on(nodes[workload.id]) if workload.id in nodes else workload
            for workload in self.workloads
        )
        return replace(self, workloads=workloads)
