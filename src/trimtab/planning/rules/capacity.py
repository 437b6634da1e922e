"""Capacity: what a workload needs, and the limits and ceilings that its arrival must stay within."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Barred, Wrong
from trimtab.model.load import totals
from trimtab.model.snapshot import Mode, Node, Snapshot, Workload, can_grow
from trimtab.planning.rules.growth import growth_notes, margin

Dimension = tuple[Mode, str]

SLACK = 1 + 1e-10  # sums of floats differ with their order


@dataclass(frozen=True, slots=True)
class Shortage:
    """How much of a resource is missing on a node."""

    mode: Mode
    resource: str
    amount: float

    def on(self, *nodes: str) -> Cause:
        return Cause(
            Barred.NO_ROOM, resource=self.resource, mode=self.mode, short_by=self.amount, nodes=nodes
        )


NoRoom = tuple[Cause, Shortage | None]


def demand(workload: Workload, mode: Mode, resource: str) -> float | None:
    """The room it needs. Where its use is unknown, that is all that it was assigned."""
    amount = workload.amounts(mode).get(resource, 0.0)
    return workload.assigned.get(resource) if amount is None else amount


def held_by(workload: Workload, node: str, mode: Mode, resource: str) -> float:
    """The room that it is likely to hold on this node, which may not be its own yet."""
    amount = demand(workload, mode, resource) or 0.0
    return (
        amount + workload.likely_growth(mode, resource)
        if workload.growth and node != workload.node
        else amount
    )


def limited_dimensions(snapshot: Snapshot) -> list[Dimension]:
    limited = ((mode, name) for node in snapshot.nodes for mode in node.limits for name in node.limits[mode])
    return list(dict.fromkeys(limited))


class Occupancy:
    """What each node holds, and whether it has room for more."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._holders: dict[str, dict[str, Workload]] = {node.name: {} for node in snapshot.nodes}
        self._totals: dict[str, dict[Dimension, float]] = defaultdict(dict)

    def residents(self, node: str) -> list[Workload]:
        """All that hold room there, arrivals included."""
        return list(self._holders[node].values())

    def total(self, node: str, mode: Mode, resource: str) -> float:
        """The known part of what is held on a node."""
        totals = self._totals[node]
        if (mode, resource) not in totals:
            overhead = self.snapshot.node_by_name[node].known_overhead(mode, resource)
            demands = (held_by(workload, node, mode, resource) for workload in self._holders[node].values())
            totals[mode, resource] = overhead + sum(demands)
        return totals[mode, resource]

    def most_growth(self, arrivals: Collection[Workload], node: str, mode: Mode, resource: str) -> float:
        """What the node may come to hold beyond its total and the arrivals' demand."""
        if not (self.snapshot.has_growth and can_grow(mode, resource)):
            return 0
        holders = self._holders[node].values()
        moved = {one.id: one for one in holders if one.growth and (one.growth.counted or one.node != node)}
        moved |= {one.id: one for one in arrivals}
        return sum(one.likely_growth(mode, resource) for one in arrivals) + margin(moved.values())

    def overruns(self, node: str) -> Iterator[Shortage]:
        """The limits that a node is over."""
        for mode, resource, limit in self._limits(node):
            if (total := self.total(node, mode, resource)) > limit * SLACK:
                yield Shortage(mode, resource, total - limit)

    def lacks_room(self, arrivals: Collection[Workload], node: str) -> bool:
        """For all of these at once."""
        return any(
            (amount := sum(demand(workload, mode, resource) or 0.0 for workload in arrivals))
            and self._most_with(arrivals, node, mode, resource) + amount > limit * SLACK
            for mode, resource, limit in self._limits(node)
        )

    def limits_passed(self, workload: Workload, target: str) -> Iterator[NoRoom]:
        for mode, resource, limit in self._limits(target):
            amount = demand(workload, mode, resource)
            if amount is None:
                yield Cause(Barred.NEED_UNKNOWN, resource=resource, node=target), None
            elif (
                amount
                and (total := self._most_with([workload], target, mode, resource) + amount) > limit * SLACK
            ):
                shortage = Shortage(mode, resource, total - limit)
                yield _with_growth(shortage.on(target), workload, shortage), shortage

    def ceilings_passed(self, workload: Workload, target: Node, *, for_drain: bool) -> Iterator[NoRoom]:
        if not target.ceilings:
            return
        ceilings = target.ceilings.drain if for_drain else target.ceilings.optional
        if ceilings == target.ceilings.optional:  # also for a drain that has no more licence
            yield from self._overcommitment(workload, target.name, target.ceilings.overcommitted_above)
        for resource, most in ceilings.items():
            amount = demand(workload, "used", resource)
            if (
                amount
                and (total := self._most_with([workload], target.name, "used", resource) + amount)
                > most * SLACK
            ):
                load, ceiling = (percent_of(target, resource, each) for each in (total, most))
                shortage = Shortage("used", resource, total - most)
                reason = (
                    shortage.on(target.name)
                    if load is None
                    else Cause(
                        Barred.ABOVE_CEILING, resource=resource, node=target.name, load=load, ceiling=ceiling
                    )
                )
                yield _with_growth(reason, workload, shortage), shortage

    def _most_with(self, arrivals: Collection[Workload], node: str, mode: Mode, resource: str) -> float:
        """All but the arrivals' own demand."""
        return self.total(node, mode, resource) + self.most_growth(arrivals, node, mode, resource)

    def _overcommitment(self, workload: Workload, target: str, most: float | None) -> Iterator[NoRoom]:
        if most is None or not (given := demand(workload, "assigned", "memory")):
            return
        total = self.total(target, "assigned", "memory") + given
        if total > most * SLACK and self._is_uncommitted:
            reason = Cause(Barred.OVERCOMMITS, node=target, short_by=total - most)
            yield reason, Shortage("assigned", "memory", total - most)

    @cached_property
    def _is_uncommitted(self) -> bool:
        return is_uncommitted(self.snapshot)

    def _limits(self, node: str) -> Iterator[tuple[Mode, str, float]]:
        for mode, limits in self.snapshot.node_by_name[node].limits.items():
            for resource, limit in limits.items():
                yield mode, resource, limit

    def _book(self, workload_id: str, node: str, sign: int) -> None:
        workload = self.snapshot.workload_by_id[workload_id]
        if sign > 0:
            self._holders[node][workload_id] = workload
        else:
            del self._holders[node][workload_id]
        totals = self._totals[node]
        for mode, resource in totals:
            totals[mode, resource] += sign * held_by(workload, node, mode, resource)


def _with_growth(reason: Cause, workload: Workload, shortage: Shortage) -> Cause:
    grows = workload.growth and can_grow(shortage.mode, shortage.resource)
    return Cause.all(reason, *growth_notes([workload])) if grows else reason


def room_needed(by_node: Mapping[str, Sequence[Shortage]]) -> Cause:
    """Nodes that lack about the same are named together."""
    alike = defaultdict(list)
    for node, shortages in by_node.items():
        alike[tuple((one.mode, one.resource, f"{one.amount:.3g}") for one in shortages)].append(node)
    return Cause.all(*(one.on(*nodes) for nodes in alike.values() for one in by_node[nodes[0]]))


def over_limit(node: str, overrun: Shortage) -> Cause:
    return Cause(
        Wrong.OVER_LIMIT, node=node, resource=overrun.resource, mode=overrun.mode, excess=overrun.amount
    )


def percent_of(node: Node, resource: str, amount: float) -> float | None:
    capacity = node.capacity.get(resource)
    return round(100 * amount / capacity, 2) if capacity else None


def has_ceilings(snapshot: Snapshot) -> bool:
    return any(node.ceilings for node in snapshot.nodes)


def above_ceiling(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The nodes, each with the resource, that have no room for an optional move."""
    for node in snapshot.nodes:
        for resource, most in node.ceilings.optional.items() if node.ceilings else ():
            if (totals(snapshot, "used", resource)[node.name] or 0) > most * SLACK:
                yield node.name, resource


def overcommit_marks(snapshot: Snapshot) -> dict[str, float]:
    return {
        node.name: node.ceilings.overcommitted_above
        for node in snapshot.nodes
        if node.ceilings and node.ceilings.overcommitted_above is not None and not node.is_off
    }


def overcommitted_nodes(snapshot: Snapshot) -> set[str]:
    """The nodes whose workloads were given more memory than there is."""
    given = totals(snapshot, "assigned", "memory")
    return {name for name, most in overcommit_marks(snapshot).items() if (given[name] or 0) > most * SLACK}


def is_uncommitted(snapshot: Snapshot) -> bool:
    """No node is overcommitted, so the workloads are known to fit without that: where they are."""
    return bool(overcommit_marks(snapshot)) and not overcommitted_nodes(snapshot)


def may_fit_uncommitted(snapshot: Snapshot) -> bool:
    """Whether all that was given out is, in sum, within what the nodes in service have."""
    marks, given = overcommit_marks(snapshot), totals(snapshot, "assigned", "memory")
    online = [name for name in marks if snapshot.node_by_name[name].state == "online"]
    return bool(online) and sum(given[name] or 0 for name in online) <= sum(marks[name] for name in online)
