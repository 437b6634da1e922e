"""Consolidation: chooses the nodes that can be spared, and plans their drain."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from random import Random

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed, number_text
from trimtab.planning.ceilings import is_uncommitted
from trimtab.planning.packing.spare_nodes import Nodes, Picker
from trimtab.planning.removal import Allowance, Removal, allowances, why_never
from trimtab.planning.scope import scoped

USUAL_FILL = 80
MOST_ROUNDS = 3
MOST_EXPLAINED = 20  # of the nodes that stay on


def plan_consolidation(observed: Snapshot, asked: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    """The plan's goal is the drain that was chosen, so that a new plan after a setback picks no others."""
    fill = USUAL_FILL if asked.fill is None else asked.fill
    goal = replace(asked, consolidate=False, fate="switched-off", fill=fill, ceiling=asked.fill)
    goal = replace(goal, balance=(), threshold=None, pressure=None)
    snapshot = scoped(observed, goal)
    terms = replace(Removal.of_drain(snapshot, goal), nodes=tuple(snapshot.node_by_name))
    caps = [*allowances(snapshot, terms), *_budgets(snapshot, asked)]
    picker, after = Picker(snapshot, goal), snapshot
    best: tuple[Nodes, Plan] | None = None
    held = set(snapshot.node_by_name) if snapshot.hidden else _held(snapshot)
    for _ in range(MOST_ROUNDS):  # on its own result too, as the user's next plan would
        wanted = _spared(picker if after is snapshot else Picker(after, goal), held, caps, goal.seed)
        found = _emptied(wanted, goal, plan_for) if not best or len(wanted) > len(best[0]) else None
        if not found or (best and len(found[0]) <= len(best[0])):
            break
        best, after = found, snapshot.with_placement(found[1].destinations)
    nodes, plan = best or ((), plan_for(replace(goal, fill=None)))
    plan = naming(plan, [name for name in snapshot.node_by_name if name in nodes])
    return replace(plan, verdict=f"{plan.verdict}; {_why_no_more(snapshot, goal, nodes)}")


def naming(plan: Plan, nodes: Collection[str]) -> Plan:
    """A plan that drains these nodes, told as the consolidation that it is."""
    emptied = set() if _is_barred(plan) else {*nodes} - {entry.node for entry in plan.undrained}

    def told(move: Move) -> Move:
        reason = move.reason.replace(f"{move.source} is in maintenance", f"{move.source} can be spared", 1)
        return replace(move, reason=reason) if move.source in emptied else move

    spared = tuple(name for name in nodes if name in emptied)
    return replace(
        plan,
        verdict=f"{plan.verdict}; {listed(spared) or 'no node'} could be switched off",
        waves=tuple(tuple(map(told, wave)) for wave in plan.waves),
        switch_off=spared,
    )


def _is_barred(plan: Plan) -> bool:
    """What is terminating will go by itself."""
    return any(cause.kind != Gate.TERMINATING for cause in plan.causes or ())


def _budgets(snapshot: Snapshot, goal: Goal) -> Iterator[Allowance]:
    closed = [node.name for node in snapshot.nodes if node.state == "maintenance"]
    heads = Counter(each.node for each in snapshot.workloads)
    for weights, most in ((heads, goal.max_moves), (_costs(snapshot), goal.max_cost)):
        if most is not None:
            yield Allowance(dict(weights), max(most - sum(weights[name] for name in closed), 0))


def _costs(snapshot: Snapshot) -> dict[str, float]:
    costs: dict[str, float] = defaultdict(float)
    for workload in snapshot.workloads:
        costs[workload.node] += workload.cost
    return costs


def _spared(picker: Picker, held: set[str], caps: list[Allowance], seed: int) -> Nodes:
    """The most nodes; of those, with the fewest restarts, and then the cheapest to empty."""
    snapshot = picker.room.snapshot
    costs, restarts = _costs(snapshot), Counter(each.node for each in snapshot.workloads if each.downtime)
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


def _emptied(nodes: Nodes, goal: Goal, plan_for: Callable[[Goal], Plan]) -> tuple[Nodes, Plan] | None:
    """The planner and the gate have the last word. Ever more nodes are given up until they agree."""
    step = 1
    while nodes:
        plan = plan_for(replace(goal, drain=(*goal.drain, *nodes)))
        stuck = {entry.node for entry in plan.undrained if entry.node in plan.goal.drain}
        if not (stuck or _is_barred(plan)):
            return nodes, plan
        kept = max(len(nodes) - step, 0)
        nodes, step = tuple(name for name in nodes if name not in stuck)[:kept], 2 * step
    return None


def _why_no_more(snapshot: Snapshot, goal: Goal, nodes: Nodes) -> str:
    """What the gate says against each further node, and then what else may keep them on."""
    others = [node.name for node in snapshot.nodes if node.state == "online" and node.name not in nodes]
    terms = Removal.of_drain(snapshot, goal)
    barred = {
        name: why_never(snapshot, replace(terms, nodes=(*nodes, name))) for name in others[:MOST_EXPLAINED]
    }
    firsts = {_gist(cause): cause for causes in reversed(barred.values()) for cause in causes}
    clauses = [f"no more can go, as {Cause.all(*firsts.values(), most=3)!s}"] if firsts else []
    if not (barred and all(barred.values())):
        bounds = [f"a fill of {number_text(goal.fill or 0)}%", "the rules"]
        bounds += ["the memory that guests were given"] * is_uncommitted(snapshot)
        bounds += ["failover headroom"] * bool(goal.failover)
        bounds += ["the budget"] * goal.has_budget
        held = sorted(_held(snapshot))
        fixed = f", and what may not move keeps {listed(held)} on" if held else ""
        clauses.append(f"no way was found to spare more within {listed(bounds)}{fixed}")
    return "; ".join(clauses)


def _gist(cause: Cause) -> object:
    """The same for causes that differ only in the nodes that they hold."""
    return cause.kind, *(fact for name, fact in cause.facts.items() if name not in ("nodes", "left"))
