"""A lower bound on cost. It decides only who leaves: what leaves may arrive anywhere, in any fractions."""

from dataclasses import dataclass

import numpy as np

from trimtab.planning.search.arrays import Floats, Ints
from trimtab.planning.search.duties import Shortfall, misfit, rule_aims
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.program import Program


@dataclass(frozen=True)
class Relaxation:
    floor: float  # infinite if no plan can be level
    foot: Floats  # per balanced dimension: the lowest share of capacity in the best band
    price: Floats  # per node and balanced dimension: what it is worth to take load off


def relax(problem: Problem, allowed: Shortfall, effort: Effort) -> Relaxation:
    """Bounds the plans that are level and leave no more than `allowed` undone."""
    program = Program()
    units = np.arange(len(problem.home))
    must_leave = misfit(problem, units, problem.home) > allowed.misfit
    leaves = program.columns(problem.cost, must_leave, problem.movable)
    load = problem.load(problem.home)
    bands = [_band(program, problem, leaves, load, index) for index in range(problem.capacity.shape[1])]
    _relief(program, problem, leaves, np.where(allowed.overrun > 0, 0, load - problem.limit))
    _repairs(program, problem, leaves, allowed)
    solution = program.solve(effort, 0.3, solver="ipm", run_crossover="off", presolve="off")
    price = np.zeros_like(problem.capacity)
    if solution.outcome == "infeasible":
        return Relaxation(np.inf, np.zeros(len(bands)), price)
    if solution.outcome == "stopped" or solution.values is None:
        return _guess(problem, load)
    for index, (_, rows) in enumerate(bands):
        price[:, index] = -solution.duals[rows]
    return Relaxation(solution.bound, solution.values[[foot for foot, _ in bands]], price)


def _guess(problem: Problem, load: Floats) -> Relaxation:
    """For when time has run out: a band round the mean, and no bound."""
    capacity = problem.capacity
    load = load[:, : capacity.shape[1]] * (capacity > 0)
    mean = load.sum(axis=0) / capacity.sum(axis=0)
    gap = load - mean * capacity
    price = np.sign(gap) * (np.abs(gap) > problem.width / 2 * capacity) * problem.typical_cost / 4
    return Relaxation(0, np.maximum(mean - problem.width / 2, 0), price)


def _band(program: Program, problem: Problem, leaves: Ints, load: Floats, index: int) -> tuple[int, Ints]:
    capacity, size = problem.capacity[:, index], problem.size[:, index]
    (foot,) = program.columns(0)
    arrives = program.columns(0, 0, np.where(problem.open, np.inf, 0))
    free = np.where(capacity > 0, 0, np.inf)
    rows = program.rows(-load[:, index] - free, problem.width[index] * capacity - load[:, index] + free)
    program.put(rows[problem.home], leaves, -size)
    program.put(rows, arrives, 1)
    program.put(rows, foot, -capacity)
    conserved = program.rows(0, 0)
    program.put(conserved, leaves, -size)
    program.put(conserved, arrives, 1)
    return int(foot), rows


def _relief(program: Program, problem: Problem, leaves: Ints, overrun: Floats) -> None:
    for node, dimension in np.argwhere(overrun > 1e-9):
        residents = problem.home == node
        program.put(
            program.rows(overrun[node, dimension], np.inf),
            leaves[residents],
            problem.size[residents, dimension],
        )


def _repairs(program: Program, problem: Problem, leaves: Ints, allowed: Shortfall) -> None:
    """Enough members must leave each crowded domain, and each part of a split group but one."""
    rules = problem.rules
    repaired = (rules.at_home > rule_aims(problem)) & (allowed.breach == 0)
    for rule in np.flatnonzero(repaired):
        seats = np.flatnonzero(rules.rule == rule)
        if rules.together[rule]:
            program.put(program.rows(rules.at_home[rule], np.inf), leaves[rules.unit[seats]], 1)
            continue
        for domain in np.unique(rules.home_domain[seats]):
            crowd = seats[rules.home_domain[seats] == domain]
            if (surplus := rules.heads[crowd].sum() - rules.most[rule]) > 0:
                program.put(program.rows(surplus, np.inf), leaves[rules.unit[crowd]], rules.heads[crowd])
