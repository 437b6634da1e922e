"""Nodes that are not to be filled for now, and workloads that are to stay where they are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.snapshot import Pin, Snapshot, Workload


@dataclass(frozen=True, slots=True)
class Reprieve:
    """It becomes passive pins, so it binds optional moves, and yields to a limit or a hard rule."""

    closed: Mapping[str, Cause] = field(default_factory=dict)  # by node
    held: Mapping[str, Cause] = field(default_factory=dict)  # by workload

    def __bool__(self) -> bool:
        return bool(self.closed or self.held)

    def applied_to(self, snapshot: Snapshot, goal: Goal, *, but_on: Collection[str] = ()) -> Snapshot:
        """What is on the nodes `but_on` may go anywhere. So may what has to leave for maintenance."""
        if not self:
            return snapshot
        exempt = {*but_on, *snapshot.draining}
        others = tuple(name for name in snapshot.node_by_name if name not in self.closed)
        why = Cause.all(*self.closed.values(), most=2)
        keeps_off = Pin(nodes=others, reason=why, strict=False, passive=True)

        def pinned(one: Workload) -> Workload:
            home = one.moving_to or one.node
            if one.node in exempt or not (self.closed or one.id in self.held):
                return one
            if one.id in self.held:
                pin = replace(keeps_off, nodes=(home,), reason=self.held[one.id])
            else:
                pin = replace(keeps_off, nodes=(*others, home)) if home in self.closed else keeps_off
            return replace(one, pins=(*one.pins, pin))

        # A closed node that is emptier than the rest would pass for an imbalance.
        left_out = set() if but_on else self.closed.keys() - _above_mean(snapshot, goal)
        nodes = (replace(n, avoided=self.closed[n.name]) if n.name in left_out else n for n in snapshot.nodes)
        return replace(snapshot, nodes=tuple(nodes), workloads=tuple(map(pinned, snapshot.workloads)))


def _above_mean(snapshot: Snapshot, goal: Goal) -> set[str]:
    each = filter(None, (compared_loads(snapshot, goal.mode, resource) for resource in goal.balance))
    return {name for loads in each for name, load in loads.items() if load > fmean(loads.values())}
