"""`trimtab why`: why one workload moves or stays, and what each other node would mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads, spread
from trimtab.model.names import match_workloads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.model.wording import listed, owner_names, suggestion
from trimtab.planning.groups import linked
from trimtab.planning.objectives.threshold import gated
from trimtab.planning.placement import Placement
from trimtab.planning.problems import why_held
from trimtab.planning.rules import ONLY_DRAINS, breach, demand, state_text, unmet_pin
from trimtab.planning.scope import find_node, scoped

Verdict = Literal["chosen", "allowed", "barred"]
ROUNDING = 1e-6  # of a plan's spreads
NOT_JUDGED = "failover headroom is not judged here, unless --to names the node"


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    """`spread` and `cost` are those of the whole plan, with the workload ending on this node."""

    node: str
    verdict: Verdict
    reasons: tuple[str, ...] = ()  # what bars it or, where nothing does, what it would bend
    spread: Mapping[str, float] | None = None
    cost: float | None = None


class Alternatives:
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    workload: str
    name: str
    node: str
    target: str | None  # where the plan takes it
    reason: str
    group: tuple[str, ...]  # those that go wherever it goes
    nodes: tuple[Option, ...]  # the chosen one, those allowed from the most level on, then those barred


def find_workload(snapshot: Snapshot, written: str) -> Workload:
    found = match_workloads(written, snapshot)
    if len(found) > 1:
        ids = listed((f"{each.id} on {each.node}" for each in found), most=20)
        tie = "are named" if found[0].name.casefold() == written.casefold() else "belong to"
        raise InputError(f"{len(found):,} workloads {tie} '{written}'; give one of the ids: {ids}")
    if not found:
        known = snapshot.workloads[:5000]
        names = [each.id if "/" in written else each.name or each.id for each in known]
        owners = [name for each in known for name in owner_names(each.owner)]
        raise InputError(f"there is no workload '{written}'{suggestion(written, [*names, *owners])}")
    return found[0]


def account_of(observed: Snapshot, plan: Plan, written: str, only: str | None = None) -> Account:
    """`observed` is what the plan was made for. `only` keeps the options to one node."""
    snapshot = scoped(observed, plan.goal)
    workload = find_workload(snapshot, written)
    wanted = find_node(snapshot, only).name if only else None
    group = _group(snapshot, workload)
    trial = Alternatives(snapshot, plan, group)
    options = sorted(map(trial.option, snapshot.node_by_name), key=_rank)
    if plan.goal.failover:
        options = sorted(_with_headroom(observed, plan, group, options, wanted), key=_rank)
    target = plan.destinations.get(workload.id)
    return Account(
        workload=workload.id,
        name=workload.name,
        node=workload.node,
        target=None if target == workload.node else target,
        reason=_reason(snapshot, plan, workload, options),
        group=tuple(each.id for each in group[1:]),
        nodes=tuple(option for option in options if wanted in (None, option.node)),
    )


def _group(snapshot: Snapshot, workload: Workload) -> list[Workload]:
    """Itself, then those on its node that strict rules keep with it."""
    known = snapshot.workload_by_id
    bound = (
        [key for key in rule.workloads if known[key].node == workload.node]
        for rule in snapshot.rules
        if rule.binds_to_one_node and rule.strict
    )
    keys = next((keys for keys in linked(bound) if workload.id in keys), [])
    return [workload, *(known[key] for key in keys if key != workload.id)]


def _with_headroom(
    observed: Snapshot, plan: Plan, group: Sequence[Workload], options: Sequence[Option], wanted: str | None
) -> Iterator[Option]:
    """Names what each allowed node would lose, beside the plan. In a large cluster the best are judged."""
    from trimtab.planning.failover.headroom import Baseline  # loads numpy, which only headroom needs

    real = scoped(observed, Goal(drain=plan.goal.drain))
    baseline = Baseline(real.with_placement(plan.destinations), plan.goal.failover)
    for index, option in enumerate(options):
        if option.verdict != "allowed":
            yield option
            continue
        loss: str | None = NOT_JUDGED
        if index <= baseline.affordable or option.node == wanted:
            loss = baseline.loss_in(baseline.snapshot.with_placement({one.id: option.node for one in group}))
        yield replace(option, reasons=(*option.reasons, loss)) if loss else option


def _rank(option: Option) -> tuple[object, ...]:
    widest = max((option.spread or {}).values(), default=0)
    objections = len(option.reasons) - (NOT_JUDGED in option.reasons)
    return option.verdict != "chosen", option.verdict == "barred", bool(objections), widest, option.node


def _reason(snapshot: Snapshot, plan: Plan, workload: Workload, options: Sequence[Option]) -> str:
    reasons = [move.reason for move in plan.moves if move.workload == workload.id][-1:]
    rules = {rule.name for rule in snapshot.rules if workload.id in rule.members}
    reasons += [
        entry.reason for entry in plan.unresolved if entry.workload == workload.id or entry.rule in rules
    ]
    if reasons:
        return "; ".join(reasons)
    if reason := why_held(snapshot, workload):
        return reason
    if not any(option.verdict == "allowed" for option in options):
        return "no other node may take it"
    if plan.goal.only_drains:
        return ONLY_DRAINS
    if plan.cut_short:
        return f"the {plan.cut_short} cut the plan short"
    if not plan.goal.balance:
        return "balancing is off, and nothing requires it to move"
    if plan.goal.pressure:
        return "balancing goes by pressure, which does not call for its move"
    if not (resources := gated(snapshot, plan.goal).balance):
        return "no node has reached balance.threshold"
    if max(plan.spread_after[name] for name in resources) > plan.goal.tolerance + ROUNDING:
        return "no move of it was found that earns its cost"
    if plan.moves:
        return "the plan's other moves are enough for the tolerance"
    return "the spread is within the tolerance already"
