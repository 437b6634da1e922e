"""Tells what holds a plan back only for now from what lasts. Nothing is impossible for the former."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.backups import BackupIs, DrainAndBackup
from trimtab.model.kinds.claims import HeldBack
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.kinds.kubernetes import EvictionRisk, EvictionWaits, NoEviction, NoSurge
from trimtab.model.kinds.planning import Barred, Held, Layer, NodeIs
from trimtab.model.kinds.proxmox import NoMigration, ProxmoxNode
from trimtab.model.kinds.run import Braked, NotMoved
from trimtab.model.kinds.spread import Replicas
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.planning.placement import Placement
from trimtab.planning.rules.mobility import why_fixed

MOST_NAMED = 2  # causes

TEMPORARY: frozenset[str] = frozenset(
    {
        *HeldBack,
        # Cooldown, backoff and failed moves.
        *Throttled,
        *Braked,
        *(set(NotMoved) - {NotMoved.NEEDS_CONSENT}),
        Held.OWNER_COOLDOWN,
        Held.OPTIONAL_MOVES_STOPPED,
        Held.NODES_IN_DOUBT,
        NodeIs.ARRIVALS_FAILED,
        # Something else is under way.
        *(set(BackupIs) - {BackupIs.BACKUP_ON_SOME_NODES}),
        DrainAndBackup.BACKUP_OUTLASTED_WAIT,
        Held.ALREADY_MOVING,
        NoMigration.MIGRATION_UNDER_WAY,
        NoMigration.DISK_MOVE_UNDER_WAY,
        NoMigration.GUEST_LOCKED,
        NoMigration.BACKUP_PENDING,
        NoMigration.HA_DISARMED,
        NoMigration.HA_STATE,
        NoMigration.REPLICATION_ENDING,
        *EvictionWaits,
        NoEviction.ANNOTATED_FOR_A_TIME,
        NoEviction.PDB_NOT_COUNTED,
        NoEviction.PDB_BLOCKS,
        NoSurge.DEPLOYMENT_CHANGING,
        EvictionRisk.POD_NOT_READY,
        EvictionRisk.ROLLOUT_UNDER_WAY,
        EvictionRisk.SIBLING_NOT_READY,
        EvictionRisk.SIBLING_NOT_AVAILABLE,
        EvictionRisk.REPLICAS_MISSING,
        EvictionRisk.POD_TOO_YOUNG,
        # It could not be read this time.
        Held.USE_UNKNOWN,
        NodeIs.LOAD_UNKNOWN,
        NoMigration.CONFIG_UNREAD,
        ProxmoxNode.NODE_UNREAD,
        ProxmoxNode.NO_STATISTICS,
        Layer.HELD_WHILE_UNREAD,
        Layer.MOVE_MAY_RESTART_NODE,
        # The terms of one run.
        Barred.MOVES_ONLY_ONCE,
        Replicas.ALREADY_REPLACED,
    }
)


def is_temporary(reason: Reason | None) -> bool:
    return isinstance(reason, Cause) and any(one.kind in TEMPORARY for one in reason.walk())


def closed_for_now(snapshot: Snapshot) -> list[Node]:
    return [node for node in snapshot.nodes if node.state == "cordoned" and is_temporary(node.reason)]


def why_closed(nodes: Iterable[Node]) -> Cause:
    alike = defaultdict(list)
    for node in nodes:
        alike[node.reason].append(node.name)
    causes = (Cause(HeldBack.CLOSED_FOR_NOW, reason, nodes=names) for reason, names in alike.items())
    return Cause.all(*causes, most=MOST_NAMED)


class Restrictions:
    """Those of a scoped snapshot that will pass: the goal's holds, and whatever has a temporary cause."""

    def __init__(self, placement: Placement, goal: Goal) -> None:
        snapshot = placement.snapshot
        self._placement, self._snapshot = placement, snapshot
        self._holds: dict[str, list[Reason]] = defaultdict(list)
        for hold in goal.holds:
            self._holds[hold.workload].append(hold.reason)
        self.closed = closed_for_now(snapshot)
        self.held = {one.id: why for one in snapshot.workloads if (why := list(self._reasons(one)))}

    def __bool__(self) -> bool:
        return bool(self.held or self.closed)

    def on(self, keys: Iterable[str]) -> Cause:
        """What holds these workloads back, each cause once. False if nothing does."""
        alike = defaultdict(list)
        for key in dict.fromkeys(keys):
            if key in self.held:
                alike[Cause.all(*self.held[key])].append(self._snapshot.workload_by_id[key].named)
        causes = (Cause(HeldBack.HELD_BACK, why, workloads=named) for why, named in alike.items())
        return Cause.all(*causes, most=MOST_NAMED)

    def on_itself(self, key: str) -> Cause | None:
        """For a reader who has been told which workload it is."""
        return Cause(HeldBack.IS_HELD_BACK, *self.held[key]) if key in self.held else None

    def lifted(self) -> Snapshot:
        """It may lift too much, which can only lose a proof."""
        closed = {node.name for node in self.closed}
        nodes = (
            replace(node, state="online", reason="") if node.name in closed else node
            for node in self._snapshot.nodes
        )
        workloads = (self._freed(one) if one.id in self.held else one for one in self._snapshot.workloads)
        return replace(self._snapshot, nodes=tuple(nodes), workloads=tuple(workloads))

    def _reasons(self, workload: Workload) -> Iterator[Reason]:
        if why := self._why_fixed_for_now(workload):
            yield why
        else:
            yield from (pin.reason for pin in workload.pins if self._is_passing_pin(workload, pin))

    def _why_fixed_for_now(self, workload: Workload) -> Reason | None:
        why = why_fixed(workload, self._snapshot.node_by_name[workload.node])
        return why if why and self._passes(workload, why) else None

    def _is_passing_pin(self, workload: Workload, pin: Pin) -> bool:
        return self._passes(workload, pin.reason) and self._placement.is_bound(workload, pin)

    def _passes(self, workload: Workload, reason: Reason) -> bool:
        return reason in self._holds.get(workload.id, ()) or is_temporary(reason)

    def _freed(self, workload: Workload) -> Workload:
        pins = tuple(pin for pin in workload.pins if not self._is_passing_pin(workload, pin))
        if not self._why_fixed_for_now(workload):
            return replace(workload, pins=pins)
        lasting = next((why for why in workload.also_held or () if not is_temporary(why)), "")
        return replace(
            workload,
            pins=pins,
            movable=True,
            drain_only=bool(lasting),
            reason=lasting,
            backup=None,
            used={name: amount or 0 for name, amount in workload.used.items()},
            assigned={name: amount or 0 for name, amount in workload.assigned.items()},
        )
