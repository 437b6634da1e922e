"""Meets as many duties as can be met, whatever that costs and whatever it does to balance."""

import numpy as np

from trimtab.planning.rules.capacity import SLACK
from trimtab.planning.search.annealing import Annealing
from trimtab.planning.search.arrays import Flags, Ints, sums_by
from trimtab.planning.search.duties import HARD, OVERLOAD, Shortfall, rule_aims, shortfall_of, shortfall_price
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.exact import is_tiny, solve_exactly
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import FAR, Terms, Wall

MOST_SWEEPS = 20_000
ROAMS = 2


def fulfil(problem: Problem, effort: Effort, start: Ints | None = None) -> Ints:
    able = _able_to_move(problem)

    def troubled(where: Ints) -> Flags:
        """The units whose move could help with what is left."""
        left, rules = shortfall_of(problem, where), problem.rules
        units: Flags = (left.misfit > 0) | left.overrun[where].any(axis=1)
        units[rules.unit[(left.breach > rule_aims(problem))[rules.rule]]] = True
        return units & able

    def enough(where: Ints) -> bool:
        return not troubled(where).any()

    best, sweeps = problem.home if start is None else start, int(np.clip(2 * able.sum(), 25, 100))
    if enough(best):
        return best
    for attempt in range(ROAMS + 1):
        search = Annealing(_terms(problem, able), best, effort, enough)
        if attempt:
            # Duties outweigh the limits at first, so that what does not fit pushes others aside.
            search.roam(sweeps * attempt, 0.3, least_weight=1)
        search.descend(MOST_SWEEPS, 0.5, patience=min(5 + int(able.sum()) // 2, 25))
        best = best if search.best is None else search.best
        if search.satisfied or (attempt and shortfall_price(problem, best) < OVERLOAD):
            break
    was_over = problem.over(problem.load(problem.home)).any()
    if (troubled(best) & problem.rules.has_rule).any():
        # A rule just repaired may stand in the way. As a bound, it makes its members look elsewhere.
        search = Annealing(_terms(problem, able, keeping=best), best, effort, enough)
        search.roam(sweeps, 0.3, least_weight=1)
        best = best if search.best is None else search.best
    if shortfall_of(problem, best).overrun.any() or (was_over and not enough(best)):
        # Once under its limit a node takes arrivals again, so it can swap a large unit for a small one.
        search = Annealing(_terms(problem, able, limits_hard=True), best, effort, enough)
        search.roam(sweeps, 0.3, least_weight=1)
        if search.best is not None and shortfall_price(problem, search.best) < shortfall_price(problem, best):
            best = search.best
    if is_tiny(problem) and not enough(best) and HARD <= shortfall_price(problem, best) < OVERLOAD:
        return _repaired_exactly(problem, best, effort)
    return best


def _repaired_exactly(problem: Problem, best: Ints, effort: Effort) -> Ints:
    """A placement that meets every strict rule and pin, if there is one; otherwise `best`."""
    left = shortfall_of(problem, best)
    breach = np.where(problem.rules.strict, rule_aims(problem), left.breach)
    allowed = Shortfall(left.misfit % HARD, left.overrun, breach)
    found = solve_exactly(problem.in_any_balance(), best, allowed, effort).where
    return best if found is None else found


def _terms(problem: Problem, able: Flags, *, limits_hard: bool = False, keeping: Ints | None = None) -> Terms:
    at_home, load = shortfall_of(problem, problem.home), problem.load(problem.home)
    over = at_home.overrun > 0
    soft = over & (not limits_hard)
    bounds = np.where(over, problem.limit, np.maximum(problem.limit, load))
    walls = [
        Wall(index, bound, np.where(soft[:, index], OVERLOAD, 1), hard=~soft[:, index])
        for index, bound in enumerate(bounds.T)
    ]
    breach = np.where(problem.rules.strict, at_home.breach, FAR)
    if keeping is not None:
        breach = shortfall_of(problem, keeping).breach
    allowed = Shortfall(np.full(len(problem.home), np.inf), at_home.overrun * soft, breach)
    terms = Terms(problem, walls, allowed, duties_priced=True)
    terms.free = able
    return terms


def _able_to_move(problem: Problem) -> Flags:
    """Those that have somewhere to go, and are not too large for every node."""
    pinned_down = sums_by(problem.home[~problem.movable], problem.size[~problem.movable], len(problem.open))
    room = (problem.limit * SLACK - problem.overhead - pinned_down)[problem.open].max(axis=0, initial=0)
    small_enough: Flags = (problem.arrival_size <= room).all(axis=1)
    return problem.can_leave & small_enough
