"""Sums a plan up in one line, and its cost in another."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from trimtab.model.cause import Cause
from trimtab.model.kinds.removal import Gate
from trimtab.model.plan import Plan, Purpose
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed, number_text

SAME_COST = 1e-6  # as a share: a solver's bound is no more exact
LEFT: dict[Purpose, tuple[str, str]] = {
    "relieve": ("limit", "still passed"),
    "repair": ("restriction", "still unmet"),
    "return": ("workload", "cannot return"),
    "failover": ("node", "without failover headroom"),
}


def verdict_of(plan: Plan, snapshot: Snapshot, given_up: Sequence[str] = ()) -> str:
    """`given_up` are the nodes that lose their failover headroom."""
    return "; ".join(_clauses(plan, snapshot, given_up))


def cost_text(plan: Plan) -> str:
    """The floor bounds the plans that reach every goal, so only such a plan has a gap."""
    cost, floor = f"Cost: {number_text(plan.cost)} s of migration", plan.floor
    if floor is None:
        is_free = not plan.cost and not plan.unresolved
        return f"{cost}, which is optimal" if is_free else f"{cost}; no lower bound is proven"
    bound = f"the proven lower bound of {number_text(floor)} s"
    if plan.unresolved or plan.cost < floor * (1 - SAME_COST):
        return f"{cost}; reaching every goal costs at least {bound}"
    if plan.cost <= floor * (1 + SAME_COST):
        return f"{cost}, which is optimal: it meets {bound}"
    gap = f"{number_text(math.ceil(round(1000 * (plan.cost / floor - 1), 6)) / 10)}% " if floor else ""
    return f"{cost}, {gap}above {bound}"


def _clauses(plan: Plan, snapshot: Snapshot, given_up: Sequence[str]) -> Iterator[str]:
    if plan.moves:
        yield counted(len(plan.moves), "move")
    else:
        yield "no move helps" if plan.unresolved and not plan.cut_short else "nothing to move"
    yield from _drains(plan, snapshot)
    if given_up:
        yield f"gives up the failover headroom of {listed(given_up)}"
    tolerance = number_text(plan.goal.tolerance, 2)
    for resource, before in plan.spread_before.items():
        after = plan.spread_after[resource]
        change = f"{before:.1f} -> {after:.1f}" if plan.moves else f"is {before:.1f}"
        side = "within" if after <= plan.goal.tolerance + 1e-6 else "above"
        yield f"{resource} spread {change} points, {side} the tolerance of {tolerance}"
    left = Counter(entry.purpose for entry in plan.unresolved)
    for purpose, (noun, state) in LEFT.items():
        if count := left[purpose]:
            yield f"{counted(count, noun)} {state}"
    if plan.cut_short:
        yield f"cut short by the {plan.cut_short}"


def _drains(plan: Plan, snapshot: Snapshot) -> Iterator[str]:
    stuck = dict.fromkeys(entry.node or "" for entry in plan.undrained)
    emptied = [
        node
        for node in dict.fromkeys(move.source for move in plan.moves)
        if snapshot.node_by_name[node].state == "maintenance" and node not in stuck
    ]
    causes = [cause for cause in plan.causes or () if cause.kind != Gate.TERMINATING]
    if emptied and not snapshot.hidden:
        yield f"{listed(emptied)} will be empty"
    if stuck:
        yield f"{counted(len(plan.undrained), 'workload')} cannot leave {listed(stuck)}"
    if causes:
        yield str(Cause.all(*causes, most=3))
