"""Runs the stages of the search in the order of the goals."""

from dataclasses import dataclass, replace

import numpy as np

from trimtab.planning.search.arrays import Ints
from trimtab.planning.search.balance import cheapest_balance, without_needless_moves
from trimtab.planning.search.duties import shortfall_of, shortfall_price
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.exact import is_tiny
from trimtab.planning.search.greedy import GreedyPath
from trimtab.planning.search.partial_balance import ease, retarget
from trimtab.planning.search.problem import Problem

PROBES = 7  # of spreads that a budget might buy
PROBE_THOROUGHNESS = 0.25
GROWTH_ERROR = 0.5  # of the likely growth of a node's arrivals
LEAST_LEEWAY = 0.005  # of capacity: less is worth no second search


@dataclass(frozen=True)
class SearchResult:
    """The placement that a search chose, and what it proved."""

    where: Ints
    lower_bound: float | None = None  # on the cost of reaching every goal
    never_balanced: bool = False  # proven
    over_budget: bool = False  # the budget has kept it from a better placement


def choose(problem: Problem, dutiful: Ints, effort: Effort) -> SearchResult:
    """`dutiful` meets all the duties that can be met. The result may still be over the budget."""
    if (dutiful == problem.home).all() and problem.is_balanced(dutiful).all():
        return SearchResult(dutiful)
    balanced = cheapest_balance(problem, dutiful, effort, most_moves=problem.goal.max_moves, tight=True)
    proven = shortfall_price(problem, dutiful) == 0
    lower_bound = balanced.lower_bound if proven and 0 < balanced.lower_bound < np.inf else None
    where = balanced.where
    if where is None:
        where = _worth_doing(problem, dutiful, effort)
    elif problem.growth is not None:
        where = _with_leeway(problem, dutiful, where, effort)
    choice = SearchResult(where, lower_bound, never_balanced=proven and bool(balanced.lower_bound == np.inf))
    if not _affordable(problem, where):
        bought = _within_budget(problem, dutiful, where, effort)
        as_good = (problem.spread(bought) <= np.maximum(problem.spread(where), problem.width) + 1e-9).all()
        choice = replace(choice, where=bought, over_budget=not as_good)
    # Within the whole tolerance, moves that only give leeway would be taken back.
    reached = np.minimum(problem.spread(choice.where), problem.width)
    kept = problem if problem.growth is None or where is balanced.where else replace(problem, width=reached)
    return replace(choice, where=retarget(kept, choice.where, effort))


def _with_leeway(problem: Problem, dutiful: Ints, where: Ints, effort: Effort) -> Ints:
    """Growth is an estimate, and a plan that just reaches the tolerance by it would often need a second."""
    grown = (problem.load(where) - replace(problem, growth=None).load(where))[:, : len(problem.width)]
    shares = grown / np.where(problem.capacity > 0, problem.capacity, np.inf)
    leeway = np.minimum(GROWTH_ERROR * shares.max(axis=0, initial=0), problem.width / 2)
    if not ((leeway > LEAST_LEEWAY) & (problem.spread(where) > problem.width - leeway)).any():
        return where
    found = cheapest_balance(replace(problem, width=problem.width - leeway), dutiful, effort).where
    return found if found is not None and _affordable(problem, found) else where


def _worth_doing(problem: Problem, dutiful: Ints, effort: Effort) -> Ints:
    """Where the tolerance is out of reach. One resource may still get there without harm to the others."""
    where = ease(problem, _cheapest(problem, dutiful, effort), effort)
    for index in range(len(problem.width) if len(problem.width) > 1 else 0):
        if not problem.is_balanced(where)[index] and (~problem.is_balanced(where)).sum() > 1:
            width = np.maximum(problem.spread(where), problem.width)
            width[index] = problem.width[index]
            found = cheapest_balance(replace(problem, width=width), where, effort, thoroughness=0.5).where
            where = where if found is None else ease(problem, found, effort)
    return where


def _cheapest(problem: Problem, dutiful: Ints, effort: Effort) -> Ints:
    """The same duties at least cost, in any balance."""
    if (dutiful == problem.home).all():
        return dutiful
    careless = problem.in_any_balance()
    found = cheapest_balance(careless, dutiful, effort, thoroughness=0.5).where
    return retarget(
        careless, without_needless_moves(careless, dutiful, effort) if found is None else found, effort
    )


def _affordable(problem: Problem, where: Ints) -> bool:
    return problem.goal.affords(problem.heads[where != problem.home].sum(), problem.cost_of(where))


def _within_budget(problem: Problem, dutiful: Ints, wanted: Ints, effort: Effort) -> Ints:
    """Bisects for the least spread that the budget buys; if it buys no move, gives some to pick from."""
    thrifty = _in_budget_shares(problem)
    best = _cheapest(thrifty, dutiful, effort)
    if not _affordable(problem, best):
        return best
    least = np.maximum(problem.spread(wanted), problem.width)
    most = np.maximum(problem.spread(best), least)
    low, high, tried = least.min(initial=0), most.max(initial=0), 0.0
    # With even costs a search takes far longer than this path, and seldom saves more than a move.
    is_greedy = thrifty.even_cost and not is_tiny(thrifty)
    greedy = GreedyPath(thrifty, best, shortfall_of(thrifty, best)) if is_greedy else None
    for _ in range(PROBES + 1):
        width = np.clip(tried, least, most)
        if not greedy or (found := greedy.until(width)) is None:
            found = cheapest_balance(replace(thrifty, width=width), best, effort, PROBE_THOROUGHNESS).where
        if found is not None and _affordable(problem, found):
            if not tried:
                return found
            best = found
            high = min(tried, problem.spread(found).max())
        else:
            low = max(low, tried)
        if high - low < 1e-4:
            break
        tried = (low + high) / 2
    return best if (best != problem.home).any() else wanted


def _in_budget_shares(problem: Problem) -> Problem:
    """A move costs what it takes of the budgets; of two that take the same, the cheaper is better."""
    goal, typical = problem.goal, problem.typical_cost
    of_moves = 0 if goal.max_moves is None else 1 / max(goal.max_moves, 1)
    of_cost = of_moves * 1e-3 / typical if goal.max_cost is None else 1 / max(goal.max_cost, typical)
    budget = (goal.max_moves or 0) * of_moves + problem.budget * of_cost
    return replace(problem, cost=problem.heads * of_moves + problem.cost * of_cost, budget=budget)
