"""Consolidation: chooses the nodes that can be spared, and plans their drain."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from trimtab.model.cause import Cause, Remedy
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Left, Summary
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.spread import Preference, Replicas
from trimtab.model.load import emptying_costs
from trimtab.model.plan import CutShort, Move, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.packing.spare_nodes import Nodes, Picker
from trimtab.planning.removal import REPLICAS, Allowance, Removal, allowances, why_never
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.capacity import is_uncommitted
from trimtab.planning.rules.passive import without_yielding
from trimtab.planning.scope import apply_goal

USUAL_FILL = 80
MOST_ROUNDS = 3
MOST_FOLLOW_UPS = 6
MOST_EXPLAINED = 20  # of the nodes that stay on


class Consolidation:
    """The objective of emptying as many nodes as can be spared."""

    heeds_threshold = False

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        """A node that could be spared does no harm."""
        return []

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        """The draft's goal is the drain that was chosen, so that planning again picks no other nodes."""
        asked = request.goal.fill
        request = request.with_goal(
            consolidate=False,
            fate="switched-off",
            fill=USUAL_FILL if asked is None else asked,
            ceiling=asked,
            balance=(),
            threshold=None,
            pressure=None,
        )
        nodes, draft = _final(snapshot, request, solve)
        spared = tuple(name for name in snapshot.node_by_name if name in nodes)
        return replace(draft, switch_off=spared).with_notes(
            Cause(Summary.CAN_SWITCH_OFF, nodes=spared) if spared else Cause(Summary.NONE_TO_SWITCH_OFF),
            *_why_no_more(apply_goal(snapshot, request.goal), request.goal, nodes, draft.cut_short),
        )


def _final(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> tuple[Nodes, PlanDraft]:
    """Takes in what the user's next plan would do, until that has no moves. Otherwise it is cut short."""
    nodes, draft = _most_spared(snapshot, request, solve)
    for _ in range(MOST_FOLLOW_UPS):
        if not draft.moves or draft.cut_short:
            break
        more, further = _most_spared(snapshot.with_placement(draft.destinations), request, solve)
        if not further.moves:
            break
        drain = request.with_goal(drain=(*request.goal.drain, *more))
        both = replace(drain, destinations=draft.destinations | further.destinations)
        drafts = (solve(snapshot, each) for each in ((drain, both) if len(more) > len(nodes) else (both,)))
        if not (whole := next((each for each in drafts if _empties(each) and not each.cut_short), None)):
            why: CutShort = "budget" if request.goal.has_budget else further.cut_short or "order"
            return nodes, replace(draft, cut_short=why)
        nodes, draft = more, _with_headroom_reasons(whole, [*draft.moves, *further.moves])
    return nodes, draft


def _with_headroom_reasons(draft: PlanDraft, earlier: Sequence[Move]) -> PlanDraft:
    """Only the search that found a move for headroom knows that it is one."""
    known = {
        (move.workload, move.source, move.target): move for move in earlier if move.purpose == "failover"
    }

    def explained(move: Move) -> Move:
        found = known.get((move.workload, move.source, move.target))
        return (
            replace(move, purpose=found.purpose, reason=found.reason)
            if found and move.purpose != "drain"
            else move
        )

    return replace(draft, waves=tuple(tuple(map(explained, wave)) for wave in draft.waves))


def _most_spared(observed: Snapshot, request: PlanRequest, solve: Solver) -> tuple[Nodes, PlanDraft]:
    goal = request.goal
    snapshot = apply_goal(observed, goal)
    caps, budgets = _caps(snapshot, goal), list(_budgets(snapshot, goal))
    held = set(snapshot.node_by_name) if snapshot.hidden else _held(snapshot)
    picker, emptied = Picker(snapshot, goal), partial(_plan_to_empty, observed, request, solve)
    wanted = _nodes_to_spare(picker, held, caps + budgets, goal.seed)
    best = emptied(wanted)
    for _ in range(MOST_ROUNDS - 1):  # once some nodes are empty, the packing may find more
        if not (best and best[1].moves):
            break
        more = _nodes_to_spare(
            Picker(snapshot.with_placement(best[1].destinations), goal), held, caps + budgets, goal.seed
        )
        if not (len(more) > len(best[0]) and (found := emptied(more)) and len(found[0]) > len(best[0])):
            break
        best = found
    nodes, draft = best or ((), solve(observed, request.with_goal(fill=None)))
    # The packing may pass over nodes that are empty already. Moves that spare no more would be for nothing.
    idle = _idle(snapshot, held)
    if len(idle) >= len(nodes) and not set(nodes) <= set(idle) and (found := emptied(idle)):
        nodes, draft = found if len(found[0]) >= len(nodes) else (nodes, draft)
    if budgets and len(_nodes_to_spare(picker, held, caps, goal.seed)) > max(len(wanted), len(nodes)):
        draft = replace(draft, cut_short="budget")
    return nodes, draft


def _idle(snapshot: Snapshot, held: set[str]) -> Nodes:
    taken = held | snapshot.unmeasured | {each.node for each in snapshot.workloads}
    return tuple(n.name for n in snapshot.nodes if n.state in ("online", "cordoned") and n.name not in taken)


def _stuck(draft: PlanDraft) -> set[str | None]:
    return {entry.node for entry in draft.undrained if entry.node in draft.goal.drain}


def _empties(draft: PlanDraft) -> bool:
    """What is terminating will go by itself."""
    return not _stuck(draft) and all(cause.kind == Gate.TERMINATING for cause in draft.causes or ())


def _caps(snapshot: Snapshot, goal: Goal) -> list[Allowance]:
    return allowances(snapshot, replace(Removal.of_drain(snapshot, goal), nodes=tuple(snapshot.node_by_name)))


def _budgets(snapshot: Snapshot, goal: Goal) -> Iterator[Allowance]:
    heads = Counter(each.node for each in snapshot.workloads)
    for weights, most in ((heads, goal.max_moves), (emptying_costs(snapshot), goal.max_cost)):
        if most is not None:
            yield Allowance(dict(weights), max(most - sum(weights[name] for name in snapshot.draining), 0))


def _nodes_to_spare(picker: Picker, held: set[str], caps: list[Allowance], seed: int) -> Nodes:
    """The most nodes; of those, with the fewest restarts, and then the cheapest to empty."""
    snapshot = picker.room.snapshot
    costs = emptying_costs(snapshot)
    restarts = Counter(each.node for each in snapshot.workloads if each.downtime)
    held = held | snapshot.unmeasured
    names = [n.name for n in snapshot.nodes if n.state in ("online", "cordoned") and n.name not in held]
    by_cost = sorted(names, key=lambda name: (restarts[name], costs[name]))
    by_size = sorted(by_cost, key=lambda name: snapshot.node_by_name[name].capacity.get("memory", 0))
    rng = Random(seed)
    orders = [by_size, by_cost, *(rng.sample(names, len(names)) for _ in range(picker.tries - 1))]
    return min(
        (picker.most_of(order, caps) for order in orders),
        key=lambda nodes: (-len(nodes), sum(restarts[n] for n in nodes), sum(costs[n] for n in nodes)),
    )


def _held(snapshot: Snapshot) -> set[str]:
    """The nodes with a workload that only a real drain would move, or not even that."""
    return {each.node for each in snapshot.workloads if not each.may_leave_to_save}


def _plan_to_empty(
    snapshot: Snapshot, request: PlanRequest, solve: Solver, nodes: Nodes
) -> tuple[Nodes, PlanDraft] | None:
    """The search and the gate have the last word. Ever more nodes are given up until they agree."""
    step = 1
    while nodes:
        draft = solve(snapshot, request.with_goal(drain=(*request.goal.drain, *nodes)))
        if _empties(draft):
            return nodes, draft
        stuck, kept = _stuck(draft), max(len(nodes) - step, 0)
        nodes, step = tuple(name for name in nodes if name not in stuck)[:kept], 2 * step
    return None


def _why_no_more(snapshot: Snapshot, goal: Goal, nodes: Nodes, cut_short: CutShort) -> Iterator[Cause]:
    """What the gate says against each further node, and then what else may keep them on."""
    others = [node.name for node in snapshot.nodes if node.state == "online" and node.name not in nodes]
    terms = Removal.of_drain(snapshot, goal)
    barred = {
        name: why_never(snapshot, replace(terms, nodes=(*nodes, name))) for name in others[:MOST_EXPLAINED]
    }
    firsts = {_gist(cause): cause for causes in reversed(barred.values()) for cause in causes}
    if firsts:
        yield Cause(Summary.NO_MORE_MAY_GO, Cause.all(*firsts.values(), most=2), spared=len(nodes) or None)
    if barred and all(barred.values()):
        return
    yield Cause(
        Summary.NO_MORE_FOUND,
        Cause(Left.NO_OVERCOMMIT) if is_uncommitted(snapshot) else None,
        fill=goal.fill,
        failover=goal.failover or None,
        max_moves=goal.max_moves,
        max_cost=goal.max_cost,
    )
    if why := _why_kept_spread(snapshot, goal):
        yield why
    if held := sorted(_held(snapshot)):
        yield Cause(Summary.NODES_KEPT_ON, nodes=held)
    if stop := why_cut_short(goal, cut_short):
        yield stop


def _why_kept_spread(snapshot: Snapshot, goal: Goal) -> Cause | None:
    """Whether passive rules and pins keep nodes on, as far as packing tells."""
    if not (freest := without_yielding(snapshot)):
        return None
    held, caps = _held(snapshot), _caps(snapshot, goal)

    def spared(under: Snapshot) -> int:
        return len(_nodes_to_spare(Picker(under, goal), held, caps, goal.seed))

    if spared(freest) <= (now := spared(snapshot)):
        return None
    stated = tuple(rule for rule in snapshot.rules if rule.inferred != "owner")
    if now < spared(replace(snapshot, rules=stated)):
        return Cause(Replicas.KEEP_NODES_ON, remedies=[Remedy("search.relax", REPLICAS)])
    return Cause(Preference.KEEP_MORE_NODES)


def _gist(cause: Cause) -> object:
    """The same for causes that differ only in the nodes that they hold."""
    return cause.kind, *(fact for name, fact in cause.facts.items() if name not in ("nodes", "left"))
