"""Picks, from a plan that is over the budget, the moves that do the most good within it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.explain.moves import Reasons
from trimtab.planning.ordering import Schedule, Step, order, steps_to
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import demand
from trimtab.planning.search.duties import shortfall_price
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import build_problem
from trimtab.planning.solver import ANY_TOLERANCE, SolverResult, solve

FAR_OVER_BUDGET = 3  # times the budget
DUTIES = ("drain", "relieve", "repair", "failover", "return")


def fits(snapshot: Snapshot, goal: Goal, steps: Sequence[Step]) -> bool:
    costs = [snapshot.workload_by_id[key].cost for step in steps for key in step.targets]
    return goal.affords(len(costs), sum(costs))


def best_within_budget(snapshot: Snapshot, goal: Goal, wanted: SolverResult, effort: Effort) -> Schedule:
    """Moves that were chosen with the lower goals in mind may not be the fewest for the higher ones."""
    options = [cut_to_budget(snapshot, goal, wanted.schedule.destinations)]
    if goal.bring_back or goal.failover:
        return options[0]
    duties = replace(goal, tolerance=ANY_TOLERANCE)
    urgent = replace(duties, repair_rules=False, repair_pins=False)
    # A search that has heeded the budget and is still far over it has left all but the duties out already.
    moves, cost = len(wanted.schedule.destinations), wanted.schedule.cost(snapshot)
    is_hopeless = wanted.over_budget and not goal.affords(moves / FAR_OVER_BUDGET, cost / FAR_OVER_BUDGET)
    for modest in (urgent,) if is_hopeless else (duties, urgent):
        found = solve(snapshot, modest, effort).schedule
        options.append(
            found if fits(snapshot, goal, found.steps) else cut_to_budget(snapshot, goal, found.destinations)
        )
    judge = build_problem(snapshot, goal, split_soft_groups=True)

    def rank(option: Schedule) -> tuple[float, float]:
        where = judge.placed(option.destinations)
        return round(shortfall_price(judge, where)), round(
            np.maximum(judge.spread(where), judge.width).sum(), 9
        )

    return min(options, key=rank)


def cut_to_budget(snapshot: Snapshot, goal: Goal, destinations: Mapping[str, str]) -> Schedule:
    picker = _StepPicker(snapshot, goal, steps_to(snapshot, destinations))
    picker.meet_duties(Reasons(snapshot, goal, destinations))
    picker.balance()
    in_turn = Schedule([[step] for step in picker.picked])
    in_waves = order(snapshot, in_turn.destinations, detours=False)
    return in_turn if in_waves.stuck else in_waves


class _StepPicker:
    def __init__(self, snapshot: Snapshot, goal: Goal, steps: list[Step]) -> None:
        self._snapshot, self._goal, self._placement = snapshot, goal, Placement(snapshot)
        self._left = steps[::-1]  # the cheapest first
        self.picked: list[Step] = []

    def meet_duties(self, reasons: Reasons) -> None:
        purposes = {id(step): {reasons.of(key)[0] for key in step.targets} for step in self._left}
        for duty in DUTIES:
            for step in [step for step in self._left if duty in purposes[id(step)]]:
                if step in self._left and not self._take([step]):
                    targets = set(step.targets.values())
                    in_the_way = [
                        other for other in self._left if other is not step and self._sources(other) & targets
                    ]
                    any(self._take([*in_the_way[:count], step]) for count in range(1, len(in_the_way) + 1))

    def balance(self) -> None:
        """Each time, the move that evens out most for what it takes of the budget."""
        goal = self._goal
        loads = {name: compared_loads(self._snapshot, goal.mode, name) for name in goal.balance}
        for resource, by_node in loads.items():
            by_node.update({node: self._load(node, resource) for node in by_node})
        while fits(self._snapshot, goal, [*self.picked, *self._left[:1]]) and self._left:
            gains = [(self._gain(step, loads), index) for index, step in enumerate(self._left)]
            steps = [self._left[index] for gain, index in sorted(gains, reverse=True) if gain > 0]
            step = next((step for step in steps if self._take([step])), None)
            if step is None:
                return
            for key, target in step.targets.items():
                for resource, by_node in loads.items():
                    for node in {self._snapshot.workload_by_id[key].node, target} & by_node.keys():
                        by_node[node] = self._load(node, resource)

    def _load(self, node: str, resource: str) -> float:
        total = self._placement.total(node, self._goal.mode, resource)
        return 100 * total / self._snapshot.node_by_name[node].capacity[resource]

    def _gain(self, step: Step, loads: Mapping[str, Mapping[str, float]]) -> float:
        """Nothing, if it takes the two nodes further apart than the tolerance in any balanced resource."""
        goal, nodes = self._goal, self._snapshot.node_by_name
        workloads = [self._snapshot.workload_by_id[key] for key in step.targets]
        source, target = workloads[0].node, step.targets[workloads[0].id]
        gain = 0.0
        for resource, by_node in loads.items():
            if source in by_node and target in by_node:
                amount = sum(demand(workload, goal.mode, resource) or 0 for workload in workloads)
                before = by_node[source] - by_node[target]
                grown = amount + sum(workload.likely_growth(goal.mode, resource) for workload in workloads)
                ends = ((source, amount), (target, grown))
                after = before - sum(100 * size / nodes[node].capacity[resource] for node, size in ends)
                if abs(after) > max(abs(before), goal.tolerance):
                    return 0
                gain += max(abs(before) - goal.tolerance, 0) ** 2 - max(abs(after) - goal.tolerance, 0) ** 2
        return gain / (
            len(workloads) if goal.max_cost is None else sum(each.cost for each in workloads) + 1e-9
        )

    def _sources(self, step: Step) -> set[str]:
        return {self._placement.node_of(key) for key in step.targets}

    def _take(self, steps: list[Step]) -> bool:
        """All of them, one after the other, or none."""
        if not fits(self._snapshot, self._goal, self.picked + steps):
            return False
        origins = {key: self._placement.node_of(key) for step in steps for key in step.targets}
        for step in steps:
            if self._placement.group_refusal(step.targets):
                self._placement.put(origins)
                return False
            self._placement.put(step.targets)
        self.picked += steps
        self._left = [other for other in self._left if all(other is not step for step in steps)]
        return True
