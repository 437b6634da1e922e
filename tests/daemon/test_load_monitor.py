"""Where forecasts and hot nodes meet rules, drains and approval. The cluster is a recording, for speed."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.causes import has
from tests.support.planning import make_plan
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.daemon.load_monitor import LoadForecast
from trimtab.daemon.reconciler import Reconciler
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.run import Stale
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload
from trimtab.planning.forecast import with_expected_use
from trimtab.planning.objectives.overload import OverloadRelief, find_overloads
from trimtab.replay.balancing import ReplayedCluster, VirtualClock
from trimtab.replay.recording import Recording

STEP, DAY = 1800, 48
FIXED = {"movable": False}


def guest(key, node, used=0, **fields):
    return Workload(id=key, node=node, used={"memory": used}, **fields)


def cluster(names, *workloads, rules=()):
    nodes = tuple(Node(name=name, capacity={"memory": 100}) for name in names)
    return Snapshot(nodes=nodes, workloads=workloads, rules=rules)


def cooled(*workloads, rules=(), **goal):
    snapshot = cluster(
        "ab", guest("big", "a", 80, **FIXED), guest("y", "b", 50, **FIXED), *workloads, rules=rules
    )
    spots = list(find_overloads(snapshot, Goal(), 88))
    return make_plan(snapshot, Goal(**goal), objective=OverloadRelief(snapshot, spots)).destinations


def test_heat_bends_nothing_that_the_next_cycle_would_repair():
    x, apart = guest("x", "a", 10), Rule(name="two", kind="apart", workloads=("x", "y"))
    assert cooled(x) == {"x": "b"}
    assert cooled(x, rules=(replace(apart, strict=False),)) == {}
    assert cooled(x, rules=(apart,), relax=("two",)) == {}
    assert cooled(replace(x, pins=(Pin(nodes=("a",), reason="it likes a", strict=False),))) == {}


def test_a_tiny_partner_leaves_a_hot_node_with_its_group():
    pair = Rule(name="pair", kind="together", workloads=("x", "tiny"))
    assert cooled(guest("x", "a", 15), guest("tiny", "a", 0.1), rules=(pair,)) == {"x": "b", "tiny": "b"}


def test_with_a_forecast_a_drain_still_counts_unknown_use_as_assigned():
    unknown = (guest(key, "a", None, assigned={"memory": 20}) for key in "wxyz")
    snapshot = cluster("abc", *unknown)
    plan = make_plan(*with_expected_use(snapshot, replace(snapshot), Goal(drain=("a",))))
    assert sorted(plan.destinations.values()) == ["b", "b", "c", "c"]


def test_a_guest_that_has_just_started_is_not_expected_to_use_nothing():
    clock = VirtualClock(0)
    outlook = LoadForecast(None, Goal(), Settings().daemon, clock)
    for step in range(4 * DAY + 4):
        clock.now, running = step * STEP, step < 4 * DAY
        outlook.note(
            cluster("a", guest("x", "a", running * (60 if step % DAY > 23 else 40), running=running))
        )
    started = cluster("a", guest("x", "a", 40))
    assert outlook.expected(started).workloads[0].used["memory"] == pytest.approx(40, abs=5)


class Asking:
    """A keeper on recorded use, in steps of half an hour."""

    def __init__(self, directory, snapshot, first=0, balance="memory", **use):
        series = {(key, "memory"): np.array(values, float) for key, values in use.items()}
        self.clock = VirtualClock(first * STEP)
        self.cluster = ReplayedCluster(snapshot, Recording(0, STEP, series), self.clock)
        settings = Settings(state_dir=directory, daemon={"sustain": 0}, balance={"resources": [balance]})
        self.reconciler = Reconciler(Stack.open(self.cluster, settings, self.clock))
        self.reconciler.monitor.forecast.recall(self.cluster.observe())

    def draft(self):
        drafts = []
        self.reconciler.cycle(
            self.reconciler.poll(), balancing=True, gate=lambda one: drafts.append(one) or "waiting"
        )
        return drafts[0]

    def stale_a_step_later(self, draft):
        self.clock.sleep(STEP)
        self.reconciler.poll()
        return self.reconciler.why_stale(draft)


@pytest.mark.parametrize(
    ("big", "y", "cause"),
    [
        (80, 75, None),
        (70, 70, Cause(Stale.RELIEVED_WITHOUT_IT, nodes=["a"])),
        (80, 79, Cause(Wrong.WOULD_OVERLOAD, node="b", resource="memory", before=79, after=89)),
    ],
)
def test_a_relief_is_checked_again_before_it_is_made(tmp_path, big, y, cause):
    snapshot = cluster("ab", guest("x", "a", 10), guest("big", "a", **FIXED), guest("y", "b", **FIXED))
    one = Asking(tmp_path, snapshot, big=[80, big], y=[70, y])
    one.reconciler.monitor.cooldown.begin(one.reconciler.poll())
    draft = one.draft()
    assert [move.reason for move in draft.plan.moves] == [
        Cause(Wrong.OVERLOADED, node="a", resource="memory", load=90)
    ]
    assert one.stale_a_step_later(draft) == (cause and Cause(Stale.PLAN_STALE, cause))


@pytest.mark.parametrize(("later", "is_stale"), [(50, False), (30, True)])
def test_a_limit_that_is_met_again_needs_no_move(tmp_path, later, is_stale):
    snapshot = cluster("ab", guest("x", "a", 5), guest("big", "a", **FIXED), guest("y", "b", 50, **FIXED))
    limited = replace(snapshot.nodes[0], limits={"used": {"memory": 52}})
    one = Asking(tmp_path, replace(snapshot, nodes=(limited, snapshot.nodes[1])), big=[50, later])
    draft = one.draft()
    assert [move.purpose for move in draft.plan.moves] == ["relieve"]
    assert bool(one.stale_a_step_later(draft)) == is_stale


def nightly(high, low):
    return [high if 8 <= step % DAY < 16 else low for step in range(7 * DAY)]


def test_a_node_is_not_filled_before_its_load_has_fallen(tmp_path):
    snapshot = cluster("ab", guest("job", "a", **FIXED), guest("x", "b", 28), guest("y", "b", 40, **FIXED))
    one = Asking(tmp_path, snapshot, 6 * DAY + 14, job=nightly(80, 5))
    draft = one.draft()
    assert not draft.plan.moves
    assert draft.held_back == Cause(
        Throttled.FORECAST_TOO_EARLY,
        Cause(Wrong.WOULD_OVERLOAD, node="a", resource="memory", before=80, after=108),
    )
    one.clock.sleep(2 * STEP)
    assert one.draft().plan.destinations == {"x": "a"}


def test_nor_is_it_filled_by_a_drain(tmp_path):
    snapshot = cluster("abc", guest("job", "a", **FIXED), guest("x", "c", 28), guest("y", "b", 50, **FIXED))
    one = Asking(tmp_path, snapshot, 6 * DAY + 14, job=nightly(80, 5))
    one.reconciler.poll()
    assert one.reconciler.draft_drain("c").plan.destinations == {"x": "b"}


def test_a_plan_on_a_forecast_is_checked_against_present_use(tmp_path):
    snapshot = cluster("ab", guest("job", "a", **FIXED), guest("x", "b", 28), guest("y", "b", 40, **FIXED))
    use = nightly(80, 5)
    use[6 * DAY + 22] = 70
    one = Asking(tmp_path, snapshot, 6 * DAY + 20.5, job=use)
    draft = one.draft()
    assert one.stale_a_step_later(draft) is None
    one.clock.sleep(STEP / 2)  # the forecast has yet to see the surge
    one.reconciler.poll()
    assert has(one.reconciler.why_stale(draft), Wrong.WOULD_OVERLOAD, node="a", before=70, after=98)


def test_a_drain_in_the_calm_lands_by_the_balanced_resource(tmp_path):
    nodes = tuple(
        Node(name=name, capacity={"memory": 100, "cpu": 100}, overhead=use, state=state)
        for name, use, state in (
            ("a", {"memory": 10, "cpu": 70}, "online"),
            ("b", {"memory": 60, "cpu": 10}, "online"),
            ("c", {}, "maintenance"),
        )
    )
    snapshot = Snapshot(nodes=nodes, workloads=(Workload(id="x", node="c", used={"cpu": 25}),))
    one = Asking(tmp_path, snapshot, balance="cpu", x=[10])
    one.reconciler.monitor.cooldown.begin(one.reconciler.poll())
    assert one.draft().plan.destinations == {"x": "b"}
