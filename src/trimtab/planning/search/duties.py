"""The goals that outrank balance: drains, limits, rules and pins, and how far a placement meets them."""

from dataclasses import dataclass

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints
from trimtab.planning.search.problem import Problem

# What leaving each undone is reckoned to cost, in typical moves. Each outweighs many of the next.
DRAIN, OVERLOAD, HARD, SOFT = 1e9, 1e7, 1e5, 1e3


@dataclass(frozen=True)
class Shortfall:
    """What a placement leaves undone."""

    misfit: Floats  # per unit, already priced
    overrun: Floats  # per node and dimension
    breach: Floats  # per rule


def shortfall_of(problem: Problem, where: Ints) -> Shortfall:
    load = problem.load(where)
    return Shortfall(
        misfit(problem, np.arange(len(where)), where),
        np.where(problem.over(load), load - problem.limit, 0),
        np.maximum(np.floor(problem.rules.census(where).breach), rule_aims(problem)),
    )


def shortfall_price(problem: Problem, where: Ints) -> float:
    """The price of all that a placement leaves undone."""
    left = shortfall_of(problem, where)
    rules = (left.breach - rule_aims(problem)) * rule_prices(problem)
    return float(left.misfit.sum() + OVERLOAD * left.overrun.sum() + rules.sum())


def misfit(problem: Problem, units: Ints, nodes: Ints) -> Floats:
    """The price of each unit being on a node that it should not be on."""
    price: Floats = DRAIN * problem.draining[nodes] * problem.heads[units]
    for sets, each in ((problem.allowed, HARD), (problem.preferred, SOFT)):
        if len(sets.confined):
            outside: Flags = ~sets.admits(units, nodes)
            if not problem.goal.repair_pins:
                outside &= sets.admits(units, problem.home[units])
            price += each * outside
    return price


def rule_aims(problem: Problem) -> Floats:
    """The breach that each rule is to be brought down to."""
    return np.where(problem.rules.passive | (not problem.goal.repair_rules), problem.rules.at_home, 0.0)


def rule_prices(problem: Problem) -> Floats:
    return np.where(problem.rules.strict, HARD, SOFT * problem.rules.weight)
