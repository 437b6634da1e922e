"""A replacement has arrived once it is Available: Ready for its owner's `minReadySeconds`."""

import time
from dataclasses import replace

import pytest

from tests.platforms.kubernetes.moving_rig import name_of, states
from tests.platforms.kubernetes.relay import EVICTION
from tests.platforms.kubernetes.rows import NOW, Rows
from tests.support.causes import kinds
from trimtab.model.kinds.kubernetes import EvictionRisk, NoSurge
from trimtab.model.kinds.platforms import EvictionStage
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.eviction.replacement import Sighting
from trimtab.platforms.kubernetes.eviction.replicas import lacks_replicas, objection, shortfalls
from trimtab.platforms.kubernetes.objects import expiry_in
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.platforms.kubernetes.reading.quantities import moment


def build_available(bed, build, name, on, seconds):
    bed.nodes("a", "b")
    bed.kubelet.age = 3600
    build(name, on=on, owner_spec={"minReadySeconds": seconds})
    bed.kubelet.age = 0


def ready_for(pod):
    [since] = [one["lastTransitionTime"] for one in pod["status"]["conditions"] if one["type"] == "Ready"]
    return time.time() - moment(since)


def test_the_next_member_goes_only_once_the_last_is_available(bed, rig, relay):
    build_available(bed, bed.stateful_set, "db", "aa", 2)
    ages = []
    relay.before(EVICTION, lambda: ages.append(ready_for(rig.pod("db", "b"))), skip=1)
    assert states(rig.act("drain", "a")) == ["arrived"] * 2
    assert min(*ages, *map(ready_for, bed.pods("db"))) >= 2


def test_a_surge_keeps_the_old_pod_and_its_patience_until_the_new_one_is_available(bed, rig):
    build_available(bed, bed.deployment, "lone", "a", 500)
    rig.configure(surge=True)
    move = Move(workload=f"default/{name_of(rig.pod('lone'))}", source="a", target="b")
    move = replace(move, owner="default/Deployment/lone")
    with KubernetesPlatform(rig.settings, time) as platform:
        handle, began = platform.start(move), time.time()
        rig.settle("lone", 2)
        progress = platform.progress(move, handle, began - 400)  # beyond the ready_timeout
        assert (progress.state, kinds(progress.detail)) == (
            "running",
            [EvictionStage.REPLACEMENT_NOT_AVAILABLE],
        )
        deployment = bed.api.get("Deployment", "lone")
        assert deployment["spec"]["replicas"] == 2
        assert expiry_in(deployment["metadata"]["labels"]["trimtab/surge"]) > began + 500


def test_a_surge_under_argo_cd_needs_the_setting(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    bed.api.patch(
        "Deployment", "lone", {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "x"}}}
    )
    assert "surge_under_gitops" in rig.run("why", name_of(rig.pod("lone")), "--surge").stdout
    rig.configure(surge=True, surge_under_gitops=True)
    rig.move((rig.pod("lone"), "b"))
    assert (bed.where("lone"), bed.record.lowest_ready("lone")) == (["b"], 1)


@pytest.mark.parametrize(("most", "barred"), [(0, True), ("0%", True), (1, False), ("1%", False)])
def test_a_max_surge_of_zero_forbids_a_surge(most, barred):
    deployment = {
        "metadata": {"generation": 1},
        "spec": {"strategy": {"rollingUpdate": {"maxSurge": most}}},
        "status": {"replicas": 1, "updatedReplicas": 1, "observedGeneration": 1},
    }
    found = objection(deployment, under_gitops=True)
    assert (found and found.kind) == (NoSurge.MAX_SURGE_ZERO if barred else None)


@pytest.mark.parametrize(("age", "is_available"), [(120, False), (121, True)])
def test_a_young_sibling_holds_the_others_and_a_young_replacement_has_not_arrived(age, is_available):
    rows = Rows("a", "b")
    rows.add("web", "a")
    rows.add("web", "b", age=age)
    rows.owners["web"]["spec"] |= {"minReadySeconds": 120, "replicas": 2}
    reading = rows.reading()
    waits = {} if is_available else dict.fromkeys(reading.pods, EvictionRisk.SIBLING_NOT_AVAILABLE)
    assert {key: cause.kind for key, cause in shortfalls(reading).items()} == waits
    assert lacks_replicas(reading, "default/Deployment/web") != is_available
    progress = Sighting(None, reading.pods["default/web-1"], 120, NOW).progress
    assert progress.state == ("arrived" if is_available else "running")
