from tests.platforms.kubernetes.rows import GIB, NOW, Rows, stamp
from tests.support.causes import has
from trimtab.model.kinds.kubernetes import KubernetesWarning
from trimtab.model.load import totals
from trimtab.platforms.kubernetes.reading.parser import sample_of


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


def test_a_missing_or_stale_sample_is_unknown():
    rows = cluster()
    assert gibs(rows.snapshot(rows.samples(age=301))) == [None, None]
    rows.uses["web-0"] = None
    snapshot = rows.snapshot()
    assert gibs(snapshot) == [None, 1]
    assert has(snapshot.warnings[0], KubernetesWarning.NO_RECENT_METRICS, workloads=["default/web-0"])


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
    assert rows.snapshot(before).workloads[0].used["memory"] is None


def test_a_pod_that_cannot_start_does_not_take_its_node_out_for_good():
    rows = cluster()
    rows.add("broken", "b", uses=None)
    rows.pods["broken-0"]["status"] = {"phase": "Running", "containerStatuses": [{"state": {"waiting": {}}}]}
    assert gibs(rows.snapshot()) == [7, 1]


def test_by_requests_nothing_is_unknown():
    snapshot = cluster().snapshot(({}, {}), balance={"mode": "assigned"})
    assert not snapshot.unmeasured
    assert has(snapshot.warnings[0], KubernetesWarning.REQUESTS_STAND_IN)
