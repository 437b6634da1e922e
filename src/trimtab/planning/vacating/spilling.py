"""Emptying nodes as the packing problem that failover solves, with room left over and nodes to go first."""

from dataclasses import replace

import numpy as np

from trimtab.model.goal import Goal
from trimtab.model.load import totals
from trimtab.model.snapshot import MODES, Mode, Node, Rule, Snapshot
from trimtab.planning.ceilings import is_uncommitted, without_overcommit
from trimtab.planning.failover.outage import Outage
from trimtab.planning.failover.packing import Greedy
from trimtab.planning.failover.room import Room
from trimtab.planning.rules import members_by_domain
from trimtab.planning.search.arrays import Flags, Ints

CROWDED_BY = ("memory", "cpu")
MOST_REPACKED = 300  # units, for a failed packing to be tried in other ways
SNUG = 0.97  # of the preferred room: the search could not find a tighter packing again


def filled(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """Writes as limits how full the goal lets nodes get."""
    snapshot = _up_to_fill(snapshot, goal)
    return without_overcommit(snapshot) if goal.only_saves and is_uncommitted(snapshot) else snapshot


def _up_to_fill(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """No limit is below what its node holds, which would call for relief."""
    if goal.fill is None:
        return snapshot
    share = goal.fill / 100

    def limits_of(node: Node, mode: Mode) -> dict[str, float]:
        limits = dict(node.limits.get(mode, {}))
        for resource in CROWDED_BY:
            # Cores are assigned many times over, so only a limit says how many are too many.
            by_capacity = mode == "used" or (mode, resource) == (goal.mode, "memory")
            limit = limits.get(resource, np.inf)
            whole = min(limit, (by_capacity and node.capacity.get(resource)) or np.inf)
            held = totals(snapshot, mode, resource)[node.name]
            if whole < np.inf and held is not None:
                limits[resource] = min(max(share * whole, held), limit)
        return limits

    nodes = (replace(node, limits={mode: limits_of(node, mode) for mode in MODES}) for node in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))


def room_to_leave(snapshot: Snapshot) -> Room:
    """A failure restarts only what runs, and a drain takes all that may move."""
    workloads = (
        each
        if (each.running, each.node_bound) == (each.movable, None)
        else replace(each, running=each.movable, node_bound=None)
        for each in snapshot.workloads
    )
    rules = (part for rule in snapshot.rules for part in _as_it_holds(snapshot, rule))
    return Room(replace(snapshot, workloads=tuple(workloads), rules=tuple(rules)))


def _as_it_holds(snapshot: Snapshot, rule: Rule) -> list[Rule]:
    """A drain need not reunite a group that is split already."""
    if rule.kind != "together":
        return [rule]
    parts = members_by_domain(snapshot, rule, lambda key: snapshot.workload_by_id[key].node)
    return [replace(rule, workloads=tuple(members)) for members in parts.values()]


def packed(snapshot: Snapshot, preferred: tuple[str, ...] = ()) -> dict[str, str]:
    """A node for each workload of the nodes in maintenance that finds one."""
    room = room_to_leave(snapshot)
    outage = Outage(room, tuple(node.name for node in snapshot.nodes if node.state == "maintenance"))
    return outage.destinations(Spilling(outage).place(room.among(preferred) if preferred else None))


class Spilling(Greedy):
    """Each unit takes the roomiest node. Where the preferred ones run out, the fewest units spill over."""

    def place(self, preferred: Flags | None = None) -> Ints:
        """A node for each unit, or -1."""
        where = self._spread(preferred)
        tighter = self.repack() if (where < 0).any() and len(where) <= MOST_REPACKED else None
        return where if tighter is None else tighter

    def _spread(self, preferred: Flags | None) -> Ints:
        outage, scale = self._outage, self._outage.room.scale
        free, needs = np.ascontiguousarray((outage.room.free / scale).T), outage.need / scale
        spilt = None if preferred is None else self._spilt(preferred & outage.targets)
        where = np.full(len(needs), -1)
        for unit in self._order:
            need = needs[unit, :, None]
            left = (free - need).min(axis=0, where=need > 0, initial=np.inf)
            fits = self._open_to(unit, where) & (left >= 0)
            if spilt is not None and (wanted := fits & (preferred != spilt[unit])).any():
                fits = wanted
            if fits[node := np.where(fits, left, -1).argmax()]:
                where[unit] = node
                free[:, node] -= needs[unit]
        return where

    def _spilt(self, preferred: Flags) -> Flags:
        """Those that may not go there, and then the largest."""
        outage = self._outage
        spilt = np.zeros(len(outage.need), dtype=bool)
        for unit, nodes in self._allowed.items():
            spilt[unit] = not (nodes & preferred).any()
        spilt |= (outage.need > outage.room.free[preferred].max(axis=0, initial=0)).any(axis=1)
        order = (outage.need / outage.room.scale).sum(axis=1).argsort(kind="stable")
        order = order[~spilt[order]]
        over = outage.need[order].cumsum(axis=0) > SNUG * outage.room.free[preferred].sum(axis=0)
        spilt[order] = (over & (outage.need[order] > 0)).any(axis=1)
        return spilt
