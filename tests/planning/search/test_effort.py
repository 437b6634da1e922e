"""A cluster that cannot be levelled is not searched for long. Work is counted in sweeps."""

from dataclasses import replace

import pytest

from tests.support.clusters import GIB, apart, cluster, guest, node
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.snapshot import Pin
from trimtab.planning.search.balance import cheapest_balance
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import build_problem
from trimtab.planning.search.trades import Exchange


class CountedEffort(Effort):
    sweeps = 0

    def progress(self, *arguments, **options):
        for done in super().progress(*arguments, **options):
            self.sweeps += 1
            yield done


def levelled(*parts, tolerance=10, **tie):
    """On top of 20 GiB on each node, a has 60 more, with this tie."""
    crowd = [replace(guest(key, "a", 2 + key % 3), **tie) for key in range(20)]
    rest = [guest(f"{name}{key}", name, 2) for name in "abcdef" for key in range(10)]
    problem = build_problem(cluster("a b c d e f", *crowd, *rest, *parts), Goal(tolerance=tolerance))
    effort = CountedEffort(0, None)
    return cheapest_balance(problem, problem.home, effort), effort.sweeps


@pytest.mark.parametrize(
    ("parts", "tie"),
    [
        ([], {"allowed_nodes": ("a",)}),
        ([], {"pins": (Pin(nodes=("a",), reason="it prefers a", strict=False),)}),
        ([guest("giant", "b", 70)], {}),
        ([node("b", limits={"used": {"memory": 10 * GIB}}), guest("more", "c", 10)], {}),
    ],
)
def test_pins_a_giant_or_a_low_limit_prove_it_without_a_search(parts, tie):
    found, sweeps = levelled(*parts, **tie)
    assert (found.where, found.lower_bound, sweeps) == (None, float("inf"), 0)


def test_a_node_that_stays_far_outside_ends_the_search():
    found, sweeps = levelled(node("b", limits={"assigned": {"memory": 0}}), allowed_nodes=("a", "b"))
    assert found.where is None
    assert sweeps < 600


def test_no_band_is_sought_for_a_tolerance_of_0():
    assert levelled(tolerance=0)[1] == 0


@pytest.mark.parametrize("budget", [{"max_cost": 20}, {"max_moves": 2}])
@pytest.mark.parametrize("overloaded", [True, False])
def test_a_small_budget_is_not_searched_as_long_as_the_whole_job(monkeypatch, budget, overloaded):
    crowd = [guest(key, "a", (1 + key * 7 % 9) * (0.9 if overloaded else 0.5)) for key in range(36)]
    rest = [guest(f"{name}{key}", name, 3 + key) for name in "bcdefg" for key in range(2)]
    rules = [apart(*map(str, range(key, key + 3)), name=f"r{key}") for key in range(0, 18, 3) if overloaded]
    sweeps, sweep = [], Exchange.sweep
    monkeypatch.setattr(Exchange, "sweep", lambda *given, **options: sweeps.append(sweep(*given, **options)))
    plan = make_plan(cluster("a b c d e f g", *crowd, *rest, *rules), Goal(**budget))
    assert len(plan.moves) >= 2
    assert plan.cut_short == "budget"
    assert len(sweeps) < 1_000
