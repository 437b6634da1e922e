"""`trimtab why`: why one workload moves or stays, and what each other node would mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.model.cause import Cause, Reason, without_remedies
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred, Held, Stays, Summary
from trimtab.model.load import compared_loads, spread
from trimtab.model.names import match_workloads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Outlook, Rule, Snapshot, Workload
from trimtab.model.wording import listed, owner_names, suggestion
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import held_by
from trimtab.planning.rules.groups import resident_groups
from trimtab.planning.rules.kinds import breach
from trimtab.planning.rules.mobility import is_drained, state_of, why_held
from trimtab.planning.rules.node_affinity import misplacement, pin_refusal, unmet_pin
from trimtab.planning.scope import apply_goal, find_node
from trimtab.planning.stages.threshold import goal_past_threshold

Verdict = Literal["chosen", "allowed", "barred"]
ROUNDING = 1e-6  # of a plan's spreads
NOT_JUDGED = Cause(Failover.HEADROOM_NOT_JUDGED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    """`spread` and `cost` are those of the whole plan, with the workload ending on this node."""

    node: str
    verdict: Verdict
    reasons: tuple[Reason, ...] = ()  # what bars it or, where nothing does, what it would violate
    spread: Mapping[str, float] | None = None
    cost: float | None = None


class Alternatives:
    """The plan carried out, but for one group, which is still where it started."""

    def __init__(self, snapshot: Snapshot, plan: Plan, group: Sequence[Workload]) -> None:
        own, destinations = {each.id for each in group}, plan.destinations
        self._plan, self._group, self._home = plan, group, group[0].node
        self._chosen = destinations.get(group[0].id, self._home)
        self._is_evicted = any(move.workload == group[0].id and not move.target for move in plan.moves)
        self._snapshot = snapshot.with_placement(
            {k: node for k, node in destinations.items() if k not in own}
        )
        self._placement = Placement(self._snapshot)
        self._holds = [self._about(one, reason) for one in group for reason in _holds(self._snapshot, one)]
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
        if node == self._chosen and not self._is_evicted:
            return Option(node=node, verdict="chosen", spread=self._plan.spread_after, cost=self._plan.cost)
        bars = self._against_staying() if node == self._home else self._against_moving(node)
        if reasons := tuple(dict.fromkeys(bars)):
            return Option(node=node, verdict="barred", reasons=reasons)
        cost = self._others_cost + (node != self._home) * sum(each.cost for each in self._group)
        return Option(
            node=node,
            verdict="allowed",
            reasons=tuple(dict.fromkeys(self._violations(node))),
            spread={resource: self._spread(resource, node) for resource in self._loads},
            cost=round(cost, 6),
        )

    def _against_staying(self) -> Iterator[Reason]:
        snapshot, home = self._snapshot, self._snapshot.node_by_name[self._home]
        if home.state == "maintenance":
            yield state_of(home)
            return
        for member in self._group:
            if pin := unmet_pin(snapshot, member, home.name, strict=True):
                yield self._about(member, misplacement(pin, home.name))
        yield from (overrun.on(home.name) for overrun in self._placement.overruns(home.name))
        yield from self._violated(home.name, strict=True)

    def why_stuck(self) -> list[Reason]:
        """For a group that is held: also what would keep it here if the hold were lifted."""
        if not self._holds:
            return []
        others = (node for node in self._snapshot.nodes if node.state == "online" and node.name != self._home)
        bars = [[_behind_pin(reason) for reason in self._bars(node.name)] for node in others]
        if not all(bars):
            return self._holds
        everywhere = [reason for reason in bars[0] if all(reason in each for each in bars)] if bars else []
        return self._with_holds(everywhere or [Cause(Stays.NO_OTHER_NODE)])

    def _against_moving(self, node: str) -> list[Reason]:
        return self._with_holds(self._bars(node))

    def _with_holds(self, bars: Sequence[Reason]) -> list[Reason]:
        """A hold that a setting would lift comes last, and without that advice if it could not help."""
        if not bars:
            return self._holds
        holds = [without_remedies(hold) for hold in self._holds]
        is_final = holds == self._holds and not all(member.movable for member in self._group)
        return [*holds, *bars] if is_final else [*bars, *holds]

    def _bars(self, node: str) -> list[Reason]:
        placement, found = self._placement, dict[object, Reason]()
        for member in self._group:
            for refusal in placement.objections(member, node):
                if shortage := refusal.shortage:  # that of the last member is that of them all
                    found[shortage.mode, shortage.resource] = refusal.reason
                else:
                    found.setdefault(refusal.reason, self._about(member, refusal.reason))
            for pin in member.pins if self._snapshot.node_by_name[node].state == "online" else ():
                if unmet := pin_refusal(self._snapshot, replace(member, pins=(pin,)), node):
                    found.setdefault(unmet, self._about(member, unmet))  # an objection names only the first
            placement.begin(member.id, node)
        for member in self._group:
            placement.abort(member.id)
        is_settled = found or self._holds  # a group's refusal would only repeat its hold
        split = None if is_settled else placement.group_refusal({member.id: node for member in self._group})
        return [split.reason] if split else list(found.values())

    def _violations(self, node: str) -> Iterator[Reason]:
        for member in self._group:
            if pin := unmet_pin(self._snapshot, member, node, strict=False):
                yield self._about(member, misplacement(pin, node))
        for strict in (True, False):
            yield from self._violated(node, strict=strict)

    def _violated(self, node: str, *, strict: bool) -> Iterator[Reason]:
        own = {member.id for member in self._group}

        def breach_on(place: str, rule: Rule) -> int:
            return breach(
                self._snapshot, rule, lambda key: place if key in own else self._placement.node_of(key)
            )

        for rule in (rule for key in sorted(own) for rule in self._placement.rules_of(key)):
            if rule.passive and node == self._home:
                continue
            if rule.strict == strict and breach_on(node, rule) > breach_on(self._chosen, rule):
                yield Cause(Barred.WOULD_VIOLATE, rule=rule.name)

    def _spread(self, resource: str, node: str) -> float:
        loads, nodes = self._loads[resource], self._snapshot.node_by_name
        after = {name: loads[name] for name in (*self._ends[resource], self._home, node) if name in loads}
        for name, sign in ((self._home, -1), (node, 1)):
            if name in after:
                amount = sum(held_by(member, name, self._plan.goal.mode, resource) for member in self._group)
                after[name] += sign * 100 * amount / nodes[name].capacity[resource]
        return round(spread(after), 6)

    def _about(self, member: Workload, reason: Reason) -> Reason:
        return (
            reason
            if member is self._group[0]
            else Cause(Barred.PARTNER_AFFECTED, reason, workload=member.named)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    """What a plan does with one workload and why, with what each other node would mean."""

    workload: str
    name: str
    node: str
    target: str | None  # where the plan takes it
    outlook: Outlook | None = None  # in a drain that a person asks for
    reason: Reason
    group: tuple[str, ...]  # those that go wherever it goes
    nodes: tuple[Option, ...]  # the chosen one, those allowed from the most balanced on, then those barred


def find_workloads(
    snapshot: Snapshot,
    written: str,
    namespace: str | None = None,
    *,
    only_there: bool = False,
    anywhere: bool = False,
) -> list[Workload]:
    """One workload, or all of one owner. Pods of `namespace` come first. With `anywhere`, all that match."""
    found = match_workloads(written, snapshot, namespace)
    if namespace and not (found or only_there):
        found = match_workloads(written, snapshot)
    if len({each.owner or each.id for each in found}) > 1 and not anywhere:
        raise _ambiguous(found, written)
    if not found:
        known = snapshot.workloads[:5000]
        names = [each.id if "/" in written else each.name or each.id for each in known]
        owners = [name for each in known for name in owner_names(each.owner)]
        hint = f" in the namespace {namespace}" if only_there else suggestion(written, [*names, *owners])
        raise InputError(f"there is no workload '{written}'{hint}")
    return found


def find_workload(snapshot: Snapshot, written: str) -> Workload:
    if written in snapshot.workload_by_id:
        return snapshot.workload_by_id[written]
    if len(found := find_workloads(snapshot, written)) > 1:
        raise _ambiguous(found, written)
    return found[0]


def _ambiguous(found: Sequence[Workload], written: str) -> InputError:
    ids = listed((f"{each.id} on {each.node}" for each in found), most=20)
    relation = "are named" if found[0].name.casefold() == written.casefold() else "belong to"
    return InputError(f"{len(found):,} workloads {relation} '{written}'; give one of the ids: {ids}")


def account_of(observed: Snapshot, plan: Plan, written: str, only: str | None = None) -> Account:
    """`observed` is what the plan was made for. `only` keeps the options to one node."""
    snapshot = apply_goal(observed, plan.goal)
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
        outlook=next((move.outlook for move in plan.moves if move.workload == workload.id), None),
        reason=_reason(snapshot, plan, workload, options, trial),
        group=tuple(each.id for each in group[1:]),
        nodes=tuple(option for option in options if wanted in (None, option.node)),
    )


def _holds(snapshot: Snapshot, workload: Workload) -> list[Reason]:
    """Those that no setting lifts come first, and then no setting is advised for the others."""
    if not (first := why_held(snapshot, workload)):
        return []
    if not workload.also_held or is_drained(snapshot, workload):
        return [first]
    holds = list(dict.fromkeys((first, *workload.also_held)))
    if final := [hold for hold in holds if without_remedies(hold) is hold]:
        return [*final, *(without_remedies(hold) for hold in holds if hold not in final)]
    return holds


def _behind_pin(reason: Reason) -> Reason:
    """Without the node that it is said of."""
    is_pin = isinstance(reason, Cause) and reason.kind == Barred.PIN_FORBIDS and reason.because
    return reason.because[0] if isinstance(reason, Cause) and is_pin else reason


def _group(snapshot: Snapshot, workload: Workload) -> list[Workload]:
    """Itself, then those on its node that strict rules keep with it."""
    known = snapshot.workload_by_id
    groups = resident_groups(snapshot, lambda key: known[key].node, with_soft=False)
    keys = next((keys for keys in groups if workload.id in keys), [])
    return [workload, *(known[key] for key in keys if key != workload.id)]


def _with_headroom(
    observed: Snapshot, plan: Plan, group: Sequence[Workload], options: Sequence[Option], wanted: str | None
) -> Iterator[Option]:
    """Names what each allowed node would lose, beside the plan. In a large cluster the best are judged."""
    from trimtab.planning.failover.headroom import Baseline  # loads numpy, which only headroom needs

    real = apply_goal(observed, Goal(drain=plan.goal.drain))
    baseline = Baseline(real.with_placement(plan.destinations), plan.goal.failover)
    for index, option in enumerate(options):
        if option.verdict != "allowed":
            yield option
            continue
        loss: Cause | None = NOT_JUDGED
        if index <= baseline.affordable or option.node == wanted:
            loss = baseline.loss_in(baseline.snapshot.with_placement({one.id: option.node for one in group}))
        yield replace(option, reasons=(*option.reasons, loss)) if loss else option


def _rank(option: Option) -> tuple[object, ...]:
    widest = max((option.spread or {}).values(), default=0)
    objections = len(option.reasons) - (NOT_JUDGED in option.reasons)
    return option.verdict != "chosen", option.verdict == "barred", bool(objections), widest, option.node


def _reason(
    snapshot: Snapshot, plan: Plan, workload: Workload, options: Sequence[Option], trial: Alternatives
) -> Reason:
    reasons = [move.explanation for move in plan.moves if move.workload == workload.id][-1:]
    rules = {rule.name for rule in snapshot.rules if workload.id in rule.members}
    reasons += [
        entry.reason for entry in plan.unresolved if entry.workload == workload.id or entry.rule in rules
    ]
    if hold := why_held(snapshot, workload):
        rest = [reason for reason in reasons if reason != hold]
        stuck = trial.why_stuck() if not reasons or hold in reasons else []
        reasons = [*stuck, *rest] or [hold]
    if reasons:
        return reasons[0] if len(reasons) == 1 else Cause.all(*reasons)
    if not any(option.verdict == "allowed" for option in options):
        return Cause(Stays.NO_OTHER_NODE)
    if plan.goal.only_drains:
        return Cause(Held.NOT_NEEDED_FOR_DRAIN)
    if plan.cut_short:
        return Cause(Summary.CUT_SHORT, limit=plan.cut_short)
    if not plan.goal.balance:
        return Cause(Stays.BALANCING_OFF)
    if plan.goal.pressure:
        return Cause(Stays.NOT_UNDER_PRESSURE)
    if not (resources := goal_past_threshold(snapshot, plan.goal).balance):
        return Cause(Stays.THRESHOLD_NOT_REACHED)
    if not plan.spread_after.keys() >= set(resources):
        return Cause(Summary.SPREAD_UNKNOWN, resource=min(set(resources) - plan.spread_after.keys()))
    if max(plan.spread_after[name] for name in resources) > plan.goal.tolerance + ROUNDING:
        return Cause(Stays.NOT_WORTH_ITS_COST)
    return Cause(Stays.OTHER_MOVES_SUFFICE if plan.moves else Stays.BALANCED_ALREADY)
