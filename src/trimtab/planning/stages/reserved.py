"""Balances reserved nodes among themselves. Their gap to the others calls for no move, as none closes it."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.rules import RuleState
from trimtab.model.load import SPREAD_SLACK, spreads
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal, with_held
from trimtab.planning.unmet_goals import imbalance
from trimtab.planning.user_rules.reserved import node_sets_to_balance, uneven_sets


def balance_each_set(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    goal, sets = request.goal, node_sets_to_balance(snapshot)
    if goal.pressure or goal.only_drains or not goal.balance or len(sets) == 1:
        return solve(snapshot, request)
    before = apply_goal(snapshot, goal)
    needed = tuple(name for name in goal.balance if uneven_sets(before, goal, name))
    whole = draft = solve(snapshot, request.with_goal(balance=needed))
    for nodes in () if whole.cut_short or whole.undrained else sets:
        after = before.with_placement(draft.destinations)
        if any(nodes in uneven_sets(after, goal, name) for name in goal.balance):
            draft = _with_set_balanced(snapshot, request, solve, draft, nodes)

    after = before.with_placement(draft.destinations)
    found = spreads(after, goal.mode, goal.balance)
    left = {name: cause for name in goal.balance if (cause := imbalance(after, goal, name))}
    excused = [name for name in found if name not in left and found[name] > goal.tolerance + SPREAD_SLACK]
    if draft.waves != whole.waves or len(needed) < len(goal.balance):  # its account of balance is out of date
        others = (entry for entry in draft.unresolved if entry.purpose != "balance")
        draft = replace(draft, unresolved=(*others, *(Unresolved(reason=cause) for cause in left.values())))
    return replace(
        draft.with_notes(*(Cause(RuleState.BALANCED_WITHIN_SETS, resource=name) for name in excused)),
        goal=replace(draft.goal, balance=goal.balance),
        judged=tuple(name for name in goal.balance if name not in excused),
        spread_before=spreads(before, goal.mode, goal.balance),
        spread_after=found,
        floor=None,  # it was proven for the spread over all nodes
    )


def _with_set_balanced(
    snapshot: Snapshot, request: PlanRequest, solve: Solver, draft: PlanDraft, nodes: Collection[str]
) -> PlanDraft:
    """The search aims at one band of load for all nodes, which these may lie wholly outside of."""
    goal, moved = request.goal, draft.destinations
    placed = snapshot.with_placement(moved)
    held = {each.id for each in placed.workloads if each.node not in nodes or each.id in moved}
    compared = tuple(node if node.name in nodes else _uncompared(node, goal) for node in placed.nodes)
    left = goal.less_spent([move.cost for move in draft.moves])
    rest = solve(replace(with_held(placed, held), nodes=compared), replace(request, goal=left))
    if any(move.target not in nodes for move in rest.moves):  # a soft rule has yielded, to no need
        return draft
    return replace(
        draft, waves=draft.waves + rest.waves, cost=draft.cost + rest.cost, cut_short=rest.cut_short
    )


def _uncompared(node: Node, goal: Goal) -> Node:
    return replace(
        node, capacity={name: size for name, size in node.capacity.items() if name not in goal.balance}
    )
