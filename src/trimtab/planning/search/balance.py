"""The cheapest placement that brings every node into one band of load, and leaves no more undone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from trimtab.planning.search.annealing import Annealing
from trimtab.planning.search.arrays import Ints
from trimtab.planning.search.band import Band
from trimtab.planning.search.duties import Shortfall, shortfall_of
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.exact import is_tiny, solve_exactly
from trimtab.planning.search.greedy import GreedyPath
from trimtab.planning.search.lower_bound import Relaxation, relax, tighten
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import Terms
from trimtab.planning.search.trades import PAIRS, pairs_per_sweep

MOST_SWEEPS, SHRINK = 1_300, 0.4
SMALL_BUDGET = 5  # typical moves
SWEEPS_PER_MOVE = 120
LEAST_WEIGHT, FIRST_WEIGHT = 0.3, 1.5  # of the mean price in the relaxation, and of a node's own
CLOSE_ENOUGH = 1.001  # to the lower bound
LEAST_PRICE = 0.05
ROUNDING = 1e-3  # of a move: more than the error of the relaxation


@dataclass(frozen=True)
class BalanceResult:
    """A placement within the tolerance, if one was found, and the lower bound on its cost."""

    where: Ints | None
    lower_bound: float  # infinite if it is proven that there is none


def cheapest_balance(
    problem: Problem,
    start: Ints,
    effort: Effort,
    thoroughness: float = 1,
    *,
    most_moves: int | None = None,
    tight: bool = False,
) -> BalanceResult:
    """`start` says which duties must be met. A placement that must exceed `most_moves` is not improved.

    A `tight` bound takes longer, which pays where it is shown.
    """
    allowed = shortfall_of(problem, start)
    relaxation = relax(problem, allowed, effort)
    relaxation = replace(relaxation, lower_bound=_in_whole_moves(problem, relaxation.lower_bound))

    def best_bound() -> float:
        if not tight:
            return relaxation.lower_bound
        return _in_whole_moves(problem, tighten(problem, allowed, relaxation, effort))

    found: list[Ints] = []
    if (each := problem.even_cost) and relaxation.lower_bound < np.inf:
        found += (
            [] if (greedy := GreedyPath(problem, start, allowed).until(problem.width)) is None else [greedy]
        )
        if found and most_moves is not None and relaxation.lower_bound > each * most_moves:
            return BalanceResult(found[0], best_bound())
    lower_bound = relaxation.lower_bound

    def is_open() -> bool:
        return lower_bound < np.inf and not any(
            problem.cost_of(one) <= lower_bound * (1 + 1e-6) for one in found
        )

    if is_open() and is_tiny(problem):
        exact = solve_exactly(problem, start, allowed, effort)
        found += [] if exact.where is None else [exact.where]
        if not problem.rules.levels:
            lower_bound = max(lower_bound, exact.lower_bound)
        elif found or exact.lower_bound == np.inf:  # levels ask more than their rules, so they prove nothing
            return BalanceResult(min(found, key=problem.cost_of, default=None), lower_bound)
    if is_open():
        lower_bound = max(lower_bound, best_bound())
    if is_open() and found and problem.rules.levels:
        # The bound knows nothing of levels, so annealing would always run to its end, and seldom gain.
        found.append(without_needless_moves(problem, found[0], effort))
    # The band drifts, so it never comes to rest on the one load that a width of 0 allows.
    elif is_open() and problem.width.all():
        annealed = _anneal(problem, start, allowed, relaxation, effort, thoroughness, lower_bound)
        found += [] if annealed is None else [annealed]
    return BalanceResult(min(found, key=problem.cost_of, default=None), lower_bound)


def _in_whole_moves(problem: Problem, bound: float) -> float:
    each = problem.even_cost
    return each * math.ceil(bound / each - ROUNDING) if each and bound < np.inf else bound


def _anneal(
    problem: Problem,
    start: Ints,
    allowed: Shortfall,
    relaxation: Relaxation,
    effort: Effort,
    thoroughness: float,
    lower_bound: float = 0,
) -> Ints | None:
    """The relaxation steers it and sets its length. It ends early close to `lower_bound`."""
    count = len(problem.width)
    band = Band(problem, start, relaxation.foot, problem.width)
    terms = Terms(problem, band.walls(), allowed)
    price = relaxation.price / problem.typical_cost
    terms.guide[:, count : 2 * count] = price
    least_weight = LEAST_WEIGHT * max(float(np.abs(price).sum()) / max(price.size, 1), LEAST_PRICE)
    terms.weight[:] = least_weight
    terms.weight[:, : 2 * count] += FIRST_WEIGHT * np.maximum(np.hstack((-price, price)), 0)

    def enough(where: Ints) -> bool:
        return problem.cost_of(where) <= lower_bound * CLOSE_ENOUGH

    search = Annealing(terms, start, effort, enough, band.drift)
    most = MOST_SWEEPS * _brevity(problem)
    moves = relaxation.lower_bound / problem.typical_cost if relaxation.lower_bound else np.inf
    if problem.budget < min(relaxation.lower_bound, SMALL_BUDGET * problem.typical_cost):
        # Few of its moves can be made. The fewer can, the less a cheaper way to the same end is worth.
        thoroughness *= (problem.budget / relaxation.lower_bound) ** 3
    search.roam(int(min(most, SWEEPS_PER_MOVE * (moves + 2)) * thoroughness) + 1, 0.8, least_weight)
    if search.best is None:
        return None
    return without_needless_moves(problem, search.best, effort)


def _brevity(problem: Problem) -> float:
    """Larger clusters get fewer sweeps, though each is larger."""
    return float(min(PAIRS / pairs_per_sweep(len(problem.open)), 1) ** SHRINK)


def without_needless_moves(problem: Problem, where: Ints, effort: Effort) -> Ints:
    """Without the moves that it can do without."""
    terms = Terms(problem, Band.around(problem, where).walls(), shortfall_of(problem, where))
    search = Annealing(terms, where, effort)
    search.descend(int(60 * _brevity(problem)), 0.5, patience=20)
    return where if search.best is None else search.best
