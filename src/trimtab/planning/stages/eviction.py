"""Completes a drain that a person asks for with evictions that have no target."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.drain import PodOutlook
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.kinds.spread import ImagePin
from trimtab.model.plan import Move
from trimtab.model.snapshot import Outlook, Snapshot, Workload
from trimtab.planning.explain.moves import move_of
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.placement import Placement, Refusal
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.drain_terms import takes_no_room, terms_of
from trimtab.planning.rules.kinds import constraint_of, kind_of
from trimtab.planning.scope import apply_goal, asked_nodes, with_held

Prospect = tuple[Outlook, Reason | None]
LAST = ("unplaced", "returns", "ends", "waits", "finishes")  # the order of the evictions without a target


def evict_without_target(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """A workload that merely lacks room stays, unless placeholders hold that room."""
    if not (nodes := asked_nodes(snapshot, request.goal)):
        return solve(snapshot, request)
    draft = _attempt(snapshot, request, solve, nodes, ())
    placeholders = {
        one.id: one.node
        for one in snapshot.workloads
        if terms_of(one).placeholder and one.node not in nodes and not one.moving_to
    }
    if not (placeholders and draft.undrained):
        return draft
    crowded = set(placeholders.values())
    holds = (
        Hold(workload=one.id, reason="", node=node)
        for one in snapshot.workloads
        if one.node in nodes and not terms_of(one).preempts
        for node in crowded
    )
    others = {one.id for one in snapshot.workloads if one.node not in nodes}
    roomier = with_held(snapshot.without(placeholders), others)
    other = _attempt(roomier, request.with_holds(holds), solve, nodes, crowded)
    return (
        replace(other, goal=replace(other.goal, holds=draft.goal.holds))
        if len(other.undrained) < len(draft.undrained)
        else draft
    )


def _attempt(
    snapshot: Snapshot, request: PlanRequest, solve: Solver, nodes: Collection[str], crowded: Collection[str]
) -> PlanDraft:
    """The `crowded` nodes are shown without their placeholders."""
    goal = request.goal
    scoped = apply_goal(snapshot, goal)
    leaving = {
        one.id: one for one in scoped.workloads if one.node in nodes and one.movable and not one.moving_to
    }
    aside = {key for key, one in leaving.items() if takes_no_room(one)}
    workloads = (
        replace(one, movable=False, drain_terms=None) if one.id in aside else one
        for one in snapshot.workloads
    )
    draft = solve(replace(snapshot, workloads=tuple(workloads)), request)
    prospects: dict[str, Prospect] = {}
    for key, target in draft.destinations.items():
        if key in leaving and target in crowded:
            prospects[key] = "unplaced", Cause(PodOutlook.PREEMPTS_PLACEHOLDERS)
        elif key in leaving and terms_of(leaving[key]).outlook == "unplaced":
            prospects[key] = "unplaced", None  # its room is proved, but it cannot be led there
    # A hold that keeps a workload off a node is ours. The scheduler would not make it wait for that.
    held_off = {(hold.workload, hold.node) for hold in goal.holds}
    placement = Placement(apply_goal(snapshot, replace(goal, holds=())).with_placement(draft.destinations))
    staying = [placement.snapshot.workload_by_id[key] for key in leaving.keys() - draft.destinations.keys()]
    moves, cost, over_budget = len(draft.moves), draft.cost, set()
    for one in sorted(staying, key=lambda one: (one.id in aside, one.id)):
        if not (prospect := _prospect(placement, one, nodes, held_off)) or (
            prospect[0] == "unplaced" and draft.cut_short
        ):
            continue
        if goal.affords(moves + 1, cost + one.cost):
            prospects[one.id], moves, cost = prospect, moves + 1, cost + one.cost
        else:
            over_budget.add(one.id)
    waves = (
        tuple(
            _with_terms(move, leaving.get(move.workload), goal)
            for move in wave
            if move.workload not in prospects
        )
        for wave in draft.waves
    )
    unresolved = (
        replace(one, reason=why_cut_short(goal, "budget") or "", proven=False)
        if one.workload in over_budget
        else one
        for one in draft.unresolved
        if one.workload not in prospects
    )
    budget = draft.goal.max_moves
    if budget is not None and budget != goal.max_moves:  # the platform's own leaves a drain all that it needs
        budget += moves - len(draft.moves)
    return replace(
        draft,
        goal=replace(draft.goal, max_moves=budget),
        waves=tuple(filter(None, (*waves, tuple(_evictions(scoped, prospects, goal))))),
        unresolved=tuple(unresolved),
        cost=cost,
        floor=None if draft.floor is None else min(draft.floor, draft.cost) + cost - draft.cost,
        cut_short=draft.cut_short or ("budget" if over_budget else None),
    )


def _prospect(
    placement: Placement,
    workload: Workload,
    drained: Collection[str],
    held_off: Collection[tuple[str, str | None]],
) -> Prospect | None:
    """Of one that the search has left. None if all that it lacks is room."""
    terms = terms_of(workload)
    if terms.outlook not in ("moves", "unplaced"):
        return terms.outlook, None
    bars: list[Reason] = []
    lacks_room = False
    guess: Reason | None = None
    for node in placement.snapshot.nodes:
        if node.state != "online" and not is_kind(node.reason, NodeIs.ARRIVALS_FAILED):
            continue
        found = [
            one
            for one in placement.objections(workload, node.name)
            if not _leaves_too(placement, one, drained)
        ]
        if not found and (workload.id, node.name) not in held_off:
            # It may only not leave others behind, and they follow in their turn.
            placement.begin(workload.id, node.name)
            return "unplaced", None
        if found and all(one.kind == "guess" for one in found):
            guess = guess or _why_guessed(found[0].reason)
        elif bar := next((one for one in found if _is_lasting(placement, one, node.name)), None):
            bars.append(bar.reason)
        else:
            lacks_room = True
    if guess:  # the scheduler knows nothing of it, so kubectl's drain would work
        return "unplaced", guess
    if lacks_room:
        return ("waits", None) if terms.placeholder else None
    return "waits", bars[0] if bars else Cause(PodOutlook.NO_OTHER_NODE_OPEN)


def _why_guessed(refusal: Reason) -> Cause:
    return Cause(ImagePin.MAY_NOT_START, refusal.because[0] if isinstance(refusal, Cause) else refusal)


def _leaves_too(placement: Placement, refusal: Refusal, drained: Collection[str]) -> bool:
    """Whether it is only kept near workloads that the same drain finds room for."""
    rule, known = refusal.rule, placement.snapshot.workload_by_id
    if not (rule and (kind_of(rule).shares_domain or constraint_of(placement.snapshot, rule).followers)):
        return False
    return all(
        known[key].node in drained and not takes_no_room(known[key]) for key in rule.others or rule.workloads
    )


def _is_lasting(placement: Placement, refusal: Refusal, node: str) -> bool:
    """Whether more room would not help: the node has none of a resource, or a single one, as of a port."""
    if refusal.kind == "limit" and (short := refusal.shortage):
        target = placement.snapshot.node_by_name[node]
        return not target.capacity.get(short.resource) and target.limits[short.mode][short.resource] <= 1
    return refusal.kind in ("pin", "rule")


def _evictions(snapshot: Snapshot, prospects: dict[str, Prospect], goal: Goal) -> Iterator[Move]:
    left = Counter(one.owner for one in snapshot.workloads)
    for key, (outlook, why) in sorted(prospects.items(), key=lambda pair: (LAST.index(pair[1][0]), pair[0])):
        workload = snapshot.workload_by_id[key]
        left[workload.owner] -= outlook == "waits"
        move = replace(
            move_of(snapshot, workload, ""),
            action="evict",
            purpose="drain",
            reason=Cause.all(_headline(outlook, workload.node), why),
            outlook=outlook,
            downtime=outlook != "finishes" and (workload.downtime or not left[workload.owner]),
        )
        yield _with_terms(move, workload, goal)


def _headline(outlook: Outlook, node: str) -> Cause:
    if outlook == "waits":
        return Cause(PodOutlook.WAITS_FOR_NODE, node=node)
    if outlook in ("ends", "returns"):
        return Cause(Assumed.HAS_TO_LEAVE, node=node)
    return Cause(PodOutlook.LEFT_TO_SCHEDULER if outlook == "unplaced" else PodOutlook.RUNS_TO_ITS_END)


def _with_terms(move: Move, workload: Workload | None, goal: Goal) -> Move:
    """It also says what the flags give up."""
    if not (workload and goal.asked):
        return move
    terms = terms_of(workload)
    return replace(
        move,
        reason=Cause.all(move.reason, terms.reason, *(need.reason for need in terms.needs or ())),
        outlook=move.outlook or "moves",
        awaits=terms.awaits,
        grace_period=goal.asked.grace_period,
    )
