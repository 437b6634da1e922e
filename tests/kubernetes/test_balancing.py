import pytest

from tests.kubernetes.moving_rig import Rig


@pytest.fixture
def rig(bed, tmp_path):
    return Rig(bed, tmp_path)


def gap(bed):
    loads = [100 * use["memory"] / 2**34 for use in bed.metrics.node_use().values()]
    return max(loads) - min(loads)


def test_a_gap_of_40_points_is_closed_and_a_second_run_evicts_nothing(bed, rig):
    bed.nodes("a", "b", "c", "d")
    bed.deployment("web", on=list("aaab"), uses={"memory": "1Gi"}, wait=False)
    bed.deployment("api", on=list("aabb"), memory="1Gi", uses={"memory": "1200Mi"}, wait=False)
    bed.deployment("idle", on=list("ccdd"), memory="3Gi", uses={"memory": "300Mi"}, wait=False)
    bed.stateful_set("db", on=list("aab"), uses={"memory": "1500Mi"})
    bed.budget("web", minAvailable=3)
    bed.metrics.lag = 1
    assert gap(bed) >= 40

    report = rig.act("apply")

    assert gap(bed) <= 10
    assert all(one["node"] == one["move"]["to"] for one in report["moves"])
    evictions = bed.record.evictions()
    assert len(evictions) == len(report["moves"])
    assert all(eviction.uid for eviction in evictions)
    assert not [each for each in bed.record.writes() if each.verb == "delete"]
    assert [
        bed.record.lowest_ready(name) >= least for name, least in (("web", 3), ("api", 3), ("db", 2))
    ] == [True] * 3
    assert rig.marks() == rig.cordoned() == []
    reasons = [event["reason"] for event in bed.api.items("Event", fieldSelector="source=trimtab")]
    assert sorted(reasons) == ["Moved"] * len(evictions) + ["Moving"] * len(evictions)
    assert rig.act("apply")["moves"] == []
    assert bed.record.evictions() == evictions
    print(report["said"], report["verdict"])
