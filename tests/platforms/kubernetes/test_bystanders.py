"""Steering by taints leaves other pods where the scheduler would put them, or says that it did not."""

import time
from collections import Counter

import pytest

from tests.platforms.kubernetes.bed import NEVER, wait_until
from tests.platforms.kubernetes.moving_rig import PROTECTED, name_of
from tests.platforms.kubernetes.relay import EVICTION
from tests.support.causes import has, kinds
from trimtab.model.kinds.steering import Bystanders
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.eviction import start
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.platforms.kubernetes.steering import steerer


@pytest.fixture
def shop(bed):
    """Returns a function that scales an unrelated Deployment from nothing to six."""
    bed.nodes("a", "b", "c")
    bed.deployment("shop", replicas=0, annotations=PROTECTED, wait=False)
    bed.deployment("web", on="aa")
    return lambda: bed.api.patch("Deployment", "shop", {"spec": {"replicas": 6}})


def placed(bed):
    wait_until(lambda: len(list(filter(None, bed.where("shop")))) == 6)
    return Counter(bed.where("shop"))


def test_pods_that_come_while_the_old_pod_ends_are_spread_as_without_us(bed, rig, relay, shop):
    def scale_up():
        shop()
        placed(bed)
        bed.kubelet.stop_delay.clear()

    bed.kubelet.stop_delay["web"] = NEVER
    relay.before(r'POST \S+/events .*"Moving"', scale_up)
    rig.move((rig.pod("web"), "c"))
    assert (bed.where("web"), placed(bed)) == (["a", "c"], dict.fromkeys("abc", 2))


def test_no_taint_stands_while_a_member_of_a_stateful_set_ends(bed, rig, shop):
    bed.node("d")
    bed.stateful_set("db", on="bd")
    bed.kubelet.stop_delay["db"] = NEVER
    with rig.process("drain", "d", "--yes") as process:
        wait_until(lambda: len(bed.pods("db")) == 1)
        shop()
        assert placed(bed) == dict.fromkeys("abc", 2)
        bed.kubelet.stop_delay.clear()
        assert process.wait(60) == 0, rig.log
    assert "d" not in bed.where("db")


def test_a_move_waits_for_a_controller_that_is_making_pods_and_a_drain_does_not_for_long(
    bed, rig, shop, monkeypatch
):
    bed.stateful_set("db", replicas=0)
    bed.kubelet.start_delay["db"] = NEVER  # so its second pod is still to come
    bed.api.patch("StatefulSet", "db", {"spec": {"replicas": 2}})
    wait_until(lambda: any(bed.where("db")))
    route = {"workload": f"default/{name_of(rig.pod('web'))}", "source": "a", "target": "c"}
    with KubernetesPlatform(rig.settings, time) as platform:
        assert kinds(platform.why_blocked(Move(**route))) == [Bystanders.PODS_EXPECTED]
        monkeypatch.setattr(start, "QUIET_SECONDS", 0)
        assert platform.why_blocked(Move(**route, purpose="drain")) is None
        bed.kubelet.start_delay.clear()
        rig.settle("db", 2)
        wait_until(lambda: platform.why_blocked(Move(**route)) is None)
    assert bed.record.writes() == []


def test_a_move_waits_for_a_pod_that_is_to_be_scheduled_but_not_for_one_that_fits_nowhere(bed, rig, shop):
    move = Move(workload=f"default/{name_of(rig.pod('web'))}", source="a", target="c")
    bed.pod("huge", memory="99Gi", wait=False)
    with KubernetesPlatform(rig.settings, time) as platform:
        wait_until(lambda: platform.why_blocked(move) is None)
        bed.pod("untried", spec={"schedulerName": "slow"}, wait=False)
        assert kinds(platform.why_blocked(move)) == [Bystanders.POD_UNSCHEDULED]


def test_a_pod_that_lands_under_the_taints_is_named(bed, rig, relay, shop):
    def evict_as_a_pod_comes(forward):
        bed.pod("stray")
        reply = forward()
        wait_until(lambda: bed.where("web") == ["a", "c"])
        return reply

    relay.at(EVICTION, evict_as_a_pod_comes)
    report = rig.move((rig.pod("web"), "c"))
    assert has(report["moves"][0]["cause"], Bystanders.DRAWN_ALONG)
    assert "stray" in report["said"]
    assert rig.events()["DrawnAlong"]["involvedObject"]["name"] == "stray"
    assert rig.marks() == []


def test_the_taints_are_lifted_at_once_when_another_pod_appears(bed, rig, relay, shop, monkeypatch):
    monkeypatch.setattr(steerer, "TAINT_SECONDS", 3600)
    relay.before(EVICTION, lambda: bed.pod("untried", spec={"schedulerName": "slow"}, wait=False))
    with KubernetesPlatform(rig.settings, time) as platform, bed.controllers_paused():
        platform.start(Move(workload=f"default/{name_of(rig.pod('web'))}", source="a", target="c"))
        assert (len(bed.record.evictions()), rig.marks()) == (1, [])
