import pytest

from tests.platforms.kubernetes.rows import GIB, HOSTNAME, NOW, Rows, expression, on_nodes, stamp
from tests.support.causes import has
from tests.support.planning import make_plan
from trimtab.model.goal import DrainRequest, Goal
from trimtab.model.kinds.drain import DrainSummary
from trimtab.model.kinds.kubernetes import KubernetesWarning
from trimtab.model.kinds.planning import Held, Summary
from trimtab.model.load import spreads, totals
from trimtab.planning.scope import apply_goal
from trimtab.planning.what_if import NewNode, with_nodes
from trimtab.platforms.kubernetes.reading.parser import sample_of
from trimtab.platforms.kubernetes.reading.values import MetricsSample

NONE = ({}, {})


def gibs(snapshot):
    return [total and total / GIB for total in totals(snapshot, "used", "memory").values()]


def cluster(kind="ReplicaSet"):
    rows = Rows("a", "b")
    rows.add("web", "aa", uses=4, kind=kind)
    rows.uses["web-1"] = 2
    return rows


def move(rows, uses, kind="ReplicaSet"):
    """The successor has the same name, as in a StatefulSet."""
    rows.now += 10
    del rows.pods["web-0"]
    rows.add("web", "b", uses=uses, age=0, kind=kind)
    rows.now += 5


def test_a_node_with_a_stale_sample_is_unknown_and_so_is_the_spread():
    rows = cluster()
    snapshot = rows.snapshot(rows.samples(age=301))
    assert gibs(snapshot) == [None, None]
    assert spreads(snapshot, "used", ["memory"]) == {}


@pytest.mark.parametrize("age", [5, 3600])
def test_a_pod_without_a_sample_is_counted_by_its_nodes_and_not_balanced(age):
    rows = cluster()
    rows.add("cron", "b", uses=3, age=age)
    rows.add("cron", "a", uses=0, age=age)
    of_nodes, of_pods = rows.samples()
    del of_pods["default/cron-0"]
    snapshot = rows.snapshot((of_nodes, of_pods))
    assert gibs(snapshot) == [7, 4]
    assert snapshot.workload_by_id["default/cron-0"].drain_only
    assert has(snapshot.workload_by_id["default/cron-0"].reason, Held.USE_UNKNOWN)
    assert has(snapshot.warnings, KubernetesWarning.NO_RECENT_METRICS) == (age > 5)


def test_a_pod_that_is_in_no_sample_counts_as_its_requests():
    rows = cluster()
    before = rows.samples(age=30)
    rows.add("new", "b", age=5)
    assert gibs(rows.snapshot(before)) == [7, 2]


def test_the_last_samples_stand_in_until_they_are_stale_and_then_only_for_a_drain():
    rows = cluster()
    rows.snapshot()
    move(rows, uses=None)
    assert gibs(rows.snapshot(NONE)) == [3, 5]
    rows.now += 300
    snapshot = rows.snapshot(NONE)
    assert gibs(snapshot) == [None, None]
    draining = apply_goal(snapshot, Goal(drain=("a",)))
    assert gibs(draining) == [3, 5]
    assert spreads(draining, "used", ["memory"]) == {}


@pytest.mark.parametrize(("room", "moves"), [("2Gi", 2), ("1500Mi", 1)])
def test_without_samples_a_drain_proves_room_by_requests(room, moves):
    rows = cluster()
    rows.node("b", resources={"memory": room})
    snapshot = rows.snapshot(NONE)
    assert len(make_plan(snapshot, Goal(drain=("a",))).moves) == moves
    assert not make_plan(snapshot, Goal(drain=("a",), fate="destroyed")).moves
    made = make_plan(snapshot, Goal())
    assert not made.moves
    assert has(made.verdict, Summary.SPREAD_UNKNOWN)


def test_estimates_serve_the_drain_and_no_balancing_beside_it():
    rows = Rows(*"abcd")
    rows.add("web", "bbbb", uses=3)
    rows.add("api", "ac", uses=0.1, spec=on_nodes(expression(HOSTNAME, "NotIn", "b")))
    of_nodes, of_pods = rows.samples()
    snapshot = rows.snapshot(({name: of_nodes[name] for name in "ab"}, of_pods))
    made = make_plan(snapshot, Goal(drain=("a",), beyond_drain=True))
    assert [move.workload for move in made.moves] == ["default/api-0"]


@pytest.mark.parametrize(("system", "load"), [(0.5, 6), (2, 6), (3, 7)])
def test_the_system_counts_only_where_it_outgrows_its_reserve(system, load):
    rows = cluster()
    rows.nodes["a"]["status"]["capacity"] = {"memory": "18Gi", "cpu": "4"}
    of_nodes, of_pods = rows.samples()
    of_nodes["a"] = MetricsSample(NOW, {"memory": (6 + system) * GIB, "cpu": 0})
    assert gibs(rows.snapshot((of_nodes, of_pods)))[0] == load


@pytest.mark.parametrize(
    ("status", "uses"),
    [
        ({"containerStatuses": [{"state": {"running": {"startedAt": stamp(NOW - 5)}}}]}, 0.1),
        (
            {
                "phase": "Pending",
                "containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}],
            },
            None,
        ),
    ],
)
def test_the_warm_up_begins_after_the_image_pull(status, uses):
    rows = cluster()
    rows.add("web", "b", uses=uses, age=150)
    rows.pods["web-2"]["status"] |= status
    assert gibs(rows.snapshot()) == [7, 4]


def test_a_sample_that_makes_no_sense_is_none():
    good = {"timestamp": stamp(NOW), "usage": {"memory": "1Ki", "cpu": "1500000n"}}
    assert sample_of(good).use == {"memory": 1024, "cpu": 0.002}
    for usage in ({"cpu": "1"}, {"memory": "NaN", "cpu": "1"}, {"memory": "-1", "cpu": "1"}, None):
        assert sample_of(good | {"usage": usage}) is None
    assert sample_of({"timestamp": stamp(NOW), "containers": []}) is None


def test_samples_from_before_a_move_do_not_hide_it():
    rows = cluster()
    before = rows.samples()
    assert gibs(rows.snapshot(before)) == [7, 1]
    move(rows, uses=None)
    assert [gibs(rows.snapshot(before)) for _ in range(2)] == [[3, 5], [3, 5]]


def test_a_departure_is_not_taken_off_twice():
    rows = cluster()
    rows.snapshot()
    move(rows, uses=4)
    assert gibs(rows.snapshot(rows.samples(age=1))) == [3, 5]


def test_a_new_pod_counts_as_its_predecessor_until_it_has_warmed_up():
    rows = cluster()
    rows.snapshot()
    move(rows, uses=0.5)
    assert gibs(rows.snapshot()) == [3, 5]
    rows.now += 120
    assert gibs(rows.snapshot()) == [3, 1.5]


def test_without_a_predecessor_a_new_pod_counts_as_its_siblings():
    rows = cluster()
    move(rows, uses=0.5)
    assert gibs(rows.snapshot()) == [3, 3]


def test_the_sample_of_a_namesake_is_not_the_new_pods():
    rows = Rows("a", "b")
    rows.add("web", "a", uses=4, kind="StatefulSet")
    before = rows.samples()
    move(rows, uses=None, kind="StatefulSet")
    assert rows.snapshot(before).workloads[0].used["memory"] == GIB  # its request


def test_a_pod_that_cannot_start_does_not_take_its_node_out_for_good():
    rows = cluster()
    rows.add("broken", "b", uses=None)
    rows.pods["broken-0"]["status"] = {"phase": "Running", "containerStatuses": [{"state": {"waiting": {}}}]}
    assert gibs(rows.snapshot()) == [7, 1]


def test_by_requests_nothing_is_unknown():
    snapshot = cluster().snapshot(({}, {}), balance={"mode": "assigned"})
    assert not snapshot.unmeasured
    assert has(snapshot.warnings[0], KubernetesWarning.REQUESTS_STAND_IN)


@pytest.mark.parametrize(
    ("uses", "goal", "settings", "moves"),
    [
        (2.6, {}, {}, 1),
        (3.1, {}, {}, 0),
        (2.6, {"asked": None}, {}, 0),
        (2.6, {"ceiling": 95}, {}, 0),
        (2.6, {}, {"moves": {"drain_ceiling": 95}}, 0),
    ],
)
def test_only_an_asked_drain_uses_the_last_room_and_only_by_default(uses, goal, settings, moves):
    rows = Rows("a", "b")
    rows.add("big", "b", uses=12)
    rows.add("web", "a", uses=uses)
    made = make_plan(rows.snapshot(**settings), Goal(drain=("a",), **{"asked": DrainRequest()} | goal))
    assert len(made.moves) == moves
    assert sum(has(one, DrainSummary.LAST_ROOM_USED, node="b", load=97.5) for one in made.warnings) == moves


def test_a_node_that_a_what_if_adds_does_not_take_the_last_room_away():
    rows = Rows("a", "b")
    rows.add("big", "b", uses=12)
    rows.add("web", "a", uses=2.6)
    grown = with_nodes(rows.snapshot(), [NewNode(name="tiny", capacity={"memory": 2**20})])
    assert [move.target for move in make_plan(grown, Goal(drain=("a",), asked=DrainRequest())).moves] == ["b"]
