"""Balances a tiny cluster as an integer program, which gives the optimum or proves that there is none."""

from dataclasses import dataclass

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints
from trimtab.planning.search.band import is_solution
from trimtab.planning.search.duties import Shortfall
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.linear_program import AssignmentProgram
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import Terms

MOST_CHOICES = 256  # units times nodes
MOST_EVEN_CHOICES, MOST_EVEN_NODES = 1_024, 8  # where only the number of moves counts, bounds prune far more
MOST_BRANCHES = 1_000


@dataclass(frozen=True)
class Exact:
    """The exact solver's best placement, if it found one, and its lower bound."""

    where: Ints | None
    lower_bound: float


def is_tiny(problem: Problem) -> bool:
    is_easy = problem.even_cost and len(problem.width) == 1 and len(problem.open) <= MOST_EVEN_NODES
    return len(problem.home) * len(problem.open) <= (MOST_EVEN_CHOICES if is_easy else MOST_CHOICES)


def solve_exactly(problem: Problem, start: Ints, allowed: Shortfall, effort: Effort) -> Exact:
    """A margin for growth errs on the safe side, so the bound is that of the problem without it."""
    dimensions = problem.size.shape[1]
    exact = _solve(problem, start, allowed, effort, dimensions - problem.has_margin)
    if problem.has_margin and exact.where is None and exact.lower_bound < np.inf:
        return Exact(_solve(problem, start, allowed, effort, dimensions).where, exact.lower_bound)
    return exact


def _solve(problem: Problem, start: Ints, allowed: Shortfall, effort: Effort, limited: int) -> Exact:
    units, nodes = np.indices((len(problem.home), len(problem.open)))
    at_home: Flags = nodes == problem.home[:, None]
    terms = Terms(problem, [], allowed)
    possible = (terms.price(units, nodes) < np.inf) & (at_home | problem.movable[:, None])
    program = AssignmentProgram(possible, terms.cost[:, None] * ~at_home)
    room = np.maximum(problem.limit, problem.load(start)) - problem.overhead
    for dimension in range(limited):
        program.keep_within(_sizes(problem, dimension), room[:, dimension])
    _bands(program, problem)
    _rules(program, problem, allowed)
    _levels(program, problem)
    solution = program.solve(
        effort, 0.5, mip_max_nodes=MOST_BRANCHES, mip_rel_gap=0.0, mip_feasibility_tolerance=1e-9
    )
    added = (terms.cost * problem.typical_cost - problem.cost).sum()  # to moves that cost nothing
    lower_bound = max(solution.bound * problem.typical_cost - added, 0)
    if solution.values is None:
        return Exact(None, lower_bound)
    where = program.placement(solution.values)
    return Exact(where if is_solution(problem, where, allowed) else None, lower_bound)


def _sizes(problem: Problem, dimension: int) -> Floats:
    """By unit and, where any grows, by node."""
    if problem.growth is None:
        return problem.size[:, dimension]
    is_away = np.arange(len(problem.open)) != problem.home[:, None]
    return np.where(is_away, problem.arrival_size[:, [dimension]], problem.size[:, [dimension]])


def _bands(program: AssignmentProgram, problem: Problem) -> None:
    for dimension, width in enumerate(problem.width):
        compared = problem.capacity[:, dimension] > 0
        capacity, overhead = problem.capacity[compared, dimension], problem.overhead[compared, dimension]
        rows = np.full(len(compared), -1)
        rows[compared] = program.rows(-overhead, width * capacity - overhead)
        program.add_up(rows, _sizes(problem, dimension))
        program.put(rows[compared], program.columns(0), -capacity)


def _rules(program: AssignmentProgram, problem: Problem, allowed: Shortfall) -> None:
    """Only the plain rules that must hold; the answer is checked against the others afterwards."""
    rules = problem.rules
    for rule in np.flatnonzero((allowed.breach == 0) & rules.plain):
        entries = np.flatnonzero(rules.rule == rule)
        units, domain = rules.unit[entries], rules.domains[rules.topology[rule]]
        if rules.together[rule]:
            program.share_domain(units, domain)
        else:
            program.cap_domains(
                units, rules.heads[entries], domain, np.full(domain.max() + 1, rules.most[rule])
            )


def _levels(program: AssignmentProgram, problem: Problem) -> None:
    rules = problem.rules
    if rules.levels is None:
        return
    for rule in np.flatnonzero(rules.levels.applies):
        entries, domain = np.flatnonzero(rules.rule == rule), rules.domains[rules.topology[rule]]
        room, kept = rules.levels.bounds(rule * len(domain) + np.arange(domain.max() + 1))
        heads = np.bincount(rules.unit[entries], rules.heads[entries], len(problem.home))[:, None]
        stays = domain[problem.home][:, None] == domain
        program.add_up(program.rows(-np.inf, room)[domain], heads * ~stays)
        program.add_up(program.rows(kept, np.inf)[domain], heads * stays)
