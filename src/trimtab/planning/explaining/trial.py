"""What it would mean if one workload ended on another node, while all else goes as the plan says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from trimtab.model.load import compared_loads, spread
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.planning.placement import Placement
from trimtab.planning.problems import why_held
from trimtab.planning.rules import breach, demand, state_text, unmet_pin

Verdict = Literal["chosen", "allowed", "barred"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    """`spread` and `cost` are those of the whole plan, with the workload ending on this node."""

    node: str
    verdict: Verdict
    reasons: tuple[str, ...] = ()  # what bars it or, where nothing does, what it would bend
    spread: Mapping[str, float] | None = None
    cost: float | None = None


class Trial:
    """The plan carried out, but for one group, which is still where it started."""

    def __init__(self, snapshot: Snapshot, plan: Plan, group: Sequence[Workload]) -> None:
        own, destinations = {each.id for each in group}, plan.destinations
        self._plan, self._group, self._home = plan, group, group[0].node
        self._chosen = destinations.get(group[0].id, self._home)
        self._snapshot = snapshot.with_placement(
            {k: node for k, node in destinations.items() if k not in own}
        )
        self._placement = Placement(self._snapshot)
        self._others_cost = sum(move.cost for move in plan.moves if move.workload not in own)
        self._loads = {
            name: compared_loads(self._snapshot, plan.goal.mode, name) for name in plan.goal.balance
        }
        # A move changes two nodes, so the extremes after it are those two or among these.
        self._ends = {
            name: (ranked := sorted(loads, key=loads.__getitem__))[:3] + ranked[-3:]
            for name, loads in self._loads.items()
        }

    def option(self, node: str) -> Option:
        if node == self._chosen:
            return Option(node=node, verdict="chosen", spread=self._plan.spread_after, cost=self._plan.cost)
        bars = self._against_staying() if node == self._home else self._against_moving(node)
        if reasons := tuple(dict.fromkeys(bars)):
            return Option(node=node, verdict="barred", reasons=reasons)
        cost = self._others_cost + (node != self._home) * sum(each.cost for each in self._group)
        return Option(
            node=node,
            verdict="allowed",
            reasons=tuple(dict.fromkeys(self._bent(node))),
            spread={resource: self._spread(resource, node) for resource in self._loads},
            cost=round(cost, 6),
        )

    def _against_staying(self) -> Iterator[str]:
        snapshot, home = self._snapshot, self._snapshot.node_by_name[self._home]
        if home.state == "maintenance":
            yield state_text(home)
            return
        for member in self._group:
            if pin := unmet_pin(snapshot, member, home.name, strict=True):
                yield self._about(member, pin.reason)
        yield from (f"it needs {overrun} on {home.name}" for overrun in self._placement.overruns(home.name))
        yield from self._broken(home.name, strict=True)

    def _against_moving(self, node: str) -> list[str]:
        placement, found = self._placement, {}
        for member in self._group:
            if reason := why_held(self._snapshot, member):
                return [self._about(member, reason)]
        for member in self._group:
            for refusal in placement.objections(member, node):
                if shortage := refusal.shortage:  # that of the last member is that of them all
                    found[f"{shortage.mode} {shortage.resource}"] = refusal.reason
                else:
                    found.setdefault(refusal.reason, self._about(member, refusal.reason))
            placement.begin(member.id, node)
        for member in self._group:
            placement.abort(member.id)
        split = None if found else placement.group_refusal({member.id: node for member in self._group})
        return [split.reason] if split else list(found.values())

    def _bent(self, node: str) -> Iterator[str]:
        for member in self._group:
            if pin := unmet_pin(self._snapshot, member, node, strict=False):
                yield self._about(member, f"it is not a preferred node: {pin.reason}")
        for strict in (True, False):
            yield from self._broken(node, strict=strict)

    def _broken(self, node: str, *, strict: bool) -> Iterator[str]:
        own = {member.id for member in self._group}

        def breach_on(place: str, rule: Rule) -> int:
            return breach(
                self._snapshot, rule, lambda key: place if key in own else self._placement.node_of(key)
            )

        for rule in (rule for key in sorted(own) for rule in self._placement.rules_of(key)):
            if rule.strict == strict and breach_on(node, rule) > breach_on(self._chosen, rule):
                yield f"it would break rule {rule.name}"

    def _spread(self, resource: str, node: str) -> float:
        loads, nodes = self._loads[resource], self._snapshot.node_by_name
        amount = sum(demand(member, self._plan.goal.mode, resource) or 0 for member in self._group)
        after = {name: loads[name] for name in (*self._ends[resource], self._home, node) if name in loads}
        for name, sign in ((self._home, -1), (node, 1)):
            if name in after:
                after[name] += sign * 100 * amount / nodes[name].capacity[resource]
        return round(spread(after), 6)

    def _about(self, member: Workload, reason: str) -> str:
        return reason if member is self._group[0] else f"{member.label} goes with it: {reason}"
