import random
from itertools import count

import pytest

from tests.support.causes import has
from tests.support.fake_platform import cluster, guest, rule
from tests.support.operating import Killed, kill
from tests.support.seeds import seeds
from trimtab.cluster.cluster import history
from trimtab.execution.database import Database
from trimtab.model.kinds.planning import Wrong

FAULTS = ["refuse", "busy", "drop", "lose-reply", "fail", "fail-late"]


@pytest.fixture
def on_boundaries(monkeypatch):
    """Calls `visit` just before and after each journal write and each change to the platform."""
    write = Database.write

    def arrange(r, visit):
        def visited_write(*arguments, **values):
            visit()
            row = write(*arguments, **values)
            visit()
            return row

        monkeypatch.setattr(Database, "write", visited_write)
        r.platform.boundary = visit

    return arrange


def drain_until_not_killed(r, node, pause=lambda: 0):
    kills = 0
    while True:
        try:
            return r.drain(node), kills
        except Killed:
            kills += 1
            r.clock.sleep(pause())
            r.restart()


def assert_journal_matches_cluster(r):
    begun = [entry for entry in history(r.settings) if entry.state not in ("unsent", "refused")]
    assert sorted((entry.move.workload, entry.move.target) for entry in begun) == sorted(
        (task.move.workload, task.move.target) for task in r.platform.tasks
    )
    assert "running" not in {entry.state for entry in begun}


@pytest.mark.parametrize(
    ("shows", "pause"), [("nothing", 0), pytest.param("moving_to", 60, marks=pytest.mark.slow)]
)
def test_a_kill_at_any_boundary_loses_nothing_and_repeats_nothing(rig, on_boundaries, shows, pause):
    guests = guest("x", "a", cost=1), guest("y", "a", cost=2), guest("z", "a", cost=1)
    for fatal in count():
        r = rig(
            cluster("abc", *guests, rules=[rule("together", "x", "y")]), shows=shows, moves={"parallel": 2}
        )
        visits = count()
        on_boundaries(r, lambda visits=visits, fatal=fatal: next(visits) == fatal and kill())
        report, kills = drain_until_not_killed(r, "a", lambda: pause)
        places = r.platform.places()
        assert report.ok, (fatal, report.verdict)
        assert sorted(move.workload for move in r.platform.requests) == ["x", "y", "z"], fatal
        assert places["x"] == places["y"]
        assert_journal_matches_cluster(r)
        if not kills:
            break
    assert fatal > 25


def random_cluster(chance):
    """Tight enough that moves wait for each other's room, with pairs kept apart and together."""
    guests = [
        guest(f"{node}{index}", node, chance.randint(5, 20), cost=chance.uniform(0.5, 8))
        for node in "abcde"
        for index in range(chance.randint(3, 4))
    ]
    rules = [rule("together", "a0", "a1"), rule("together", "c0", "c1"), rule("apart", "a2", "b0", "d0")]
    return cluster("abcde", *guests, rules=rules)


@pytest.mark.parametrize("seed", seeds(0, 4, 30, 80))
def test_failures_lost_replies_and_kills_lead_to_no_unsafe_or_repeated_move(rig, on_boundaries, seed):
    chance = random.Random(seed)
    limits = {"parallel": chance.randint(1, 4), "parallel_per_node": chance.randint(1, 2)}
    r = rig(
        random_cluster(chance),
        shows=chance.choice(["moving_to", "lock", "nothing"]),
        moves=limits,
        balance={"tolerance": 15, "repair_rules": chance.random() < 0.5},
    )
    r.platform.fault = lambda move: chance.choice(FAULTS) if chance.random() < 0.3 else None
    on_boundaries(r, lambda: chance.random() < 0.03 and kill())
    report, _ = drain_until_not_killed(r, "a", lambda: chance.choice([0.01, 2, 60]))

    places = r.platform.places()
    left = {key for key, node in places.items() if node == "a"}
    assert {entry.workload for entry in report.unresolved if entry.purpose == "drain"} == left
    assert not (report.ok and left)
    for first, second in (("a0", "a1"), ("c0", "c1")):
        named = has(report.verdict, Wrong.RULE_VIOLATED, rule=f"{first}-{second}") and not report.ok
        assert places[first] == places[second] or named
    assert r.platform.most_at_once() <= limits["parallel"]
    assert max(map(r.platform.most_at_once, "abcde")) <= limits["parallel_per_node"]
    assert_journal_matches_cluster(r)
