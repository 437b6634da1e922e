"""What the daemon does in the week after it has levelled the cluster."""

import pytest

from tests.support.causes import has, made
from tests.support.simulated import vm
from tests.support.unattended import crowd
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.kinds.planning import Summary, Wrong
from trimtab.model.kinds.run import RunSummary

PROMPT = {"sustain": 0, "rest": 0, "settle": 0}


@pytest.fixture
def levelled(world):
    """Three nodes, each at 70% with seven guests."""

    def start(**sections):
        w = world("a b c", *crowd(count=9), *crowd("b", 7, first=200), *crowd("c", 5, first=300))
        one = w.start(**{**sections, "daemon": PROMPT | sections.get("daemon", {})})
        assert made(one.tick()) == 2
        return w, one

    return start


def later(w, one, seconds=60):
    w.clock.sleep(seconds)
    return one.tick()


def test_drift_waits_for_the_end_of_the_calm(levelled):
    w, one = levelled(daemon={"calm": 600})
    w.use(200, 25)
    assert 9 * 60 <= later(w, one).find(Throttled.BALANCED_LATELY)["seconds"] < 10 * 60
    assert made(later(w, one, 600)) == 1


def test_a_hot_node_loses_just_enough(levelled):
    w, one = levelled()
    w.use(200, 32)
    assert made(later(w, one)) == 1
    move = one.rows()[-1].move
    assert (move.source, move.purpose) == ("b", "relieve")
    assert has(move.reason, Wrong.OVERLOADED, node="b", resource="memory", load=92)
    assert has(later(w, one), Throttled.BALANCED_LATELY)


def test_heat_must_last_too(levelled):
    w, one = levelled(daemon={"sustain": 100})
    w.use(200, 32)
    one.run(80)
    assert len(w.moved) == 2
    one.run(160)
    assert len(w.moved) == 3


def test_no_other_node_is_made_hot_instead(levelled):
    w, one = levelled()
    for vmid, gib in ((200, 32), (w.on("a")[0], 18), (300, 18)):
        w.use(vmid, gib)
    verdict = later(w, one)
    assert has(verdict, Wrong.OVERLOADED, node="b", load=92)
    assert has(verdict, Summary.NO_MOVE_HELPS)
    assert len(w.moved) == 2


def test_beside_a_giant_the_tiny_guests_stay(world):
    tiny = crowd("b", 12, gib=0.1, first=200)
    w = world("a b c", *crowd(count=8), vm(299, "b", 70), *tiny, *crowd("c", 6, first=300))
    one = w.start(daemon=PROMPT)
    one.tick()
    moved = len(w.moved)
    w.use(299, 94)
    assert has(later(w, one), Throttled.BALANCED_LATELY)
    assert len(w.moved) == moved


def test_an_upheaval_ends_the_calm(levelled):
    w, one = levelled()
    for vmid in w.on("b")[:4]:
        w.use(vmid, 1)
    assert has(later(w, one), RunSummary.SPREAD_CHANGE, before=pytest.approx(36))


def test_a_node_that_returns_ends_the_calm(world):
    w = world("a b c", *crowd(count=2))
    w.maintain("c")
    one = w.start(daemon=PROMPT)
    assert made(one.tick()) == 1
    w.cluster.nodes["c"].maintenance = False
    w.sim.advance()
    w.use(100, 15)
    assert not has(later(w, one), Throttled.BALANCED_LATELY)


def test_a_node_is_filled_again_after_a_maintenance_within_the_calm(world):
    w = world("a b c", *crowd(count=3, gib=12))
    one = w.start(daemon=PROMPT)
    one.tick()
    w.maintain("c")
    assert has(later(w, one), RunSummary.NODES_EMPTY, nodes=["c"])
    w.cluster.nodes["c"].maintenance = False
    later(w, one)
    assert len(w.on("c")) == 1


def test_a_levelling_that_the_budget_cut_short_brings_no_calm(world):
    w = world("a b c", *crowd())
    one = w.start(daemon=PROMPT | {"moves_per_hour": 2})
    one.tick()
    later(w, one, 3700)
    assert [len(w.on(node)) for node in "abc"] == [2, 2, 2]
