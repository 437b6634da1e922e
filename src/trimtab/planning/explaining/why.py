"""Why one workload moves or stays, and what each other node would mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.names import match_workloads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed, owner_names, suggestion
from trimtab.planning.explaining.trial import Option, Trial
from trimtab.planning.groups import linked
from trimtab.planning.problems import why_held
from trimtab.planning.rules import ONLY_DRAINS
from trimtab.planning.scope import find_node, scoped
from trimtab.planning.threshold import gated

ROUNDING = 1e-6  # of a plan's spreads
NOT_JUDGED = "failover headroom is not judged here, unless --to names the node"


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
    trial = Trial(snapshot, plan, group)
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
    from trimtab.planning.failover.losing import Baseline  # loads numpy, which only headroom needs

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
