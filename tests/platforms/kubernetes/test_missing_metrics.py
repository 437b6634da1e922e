"""A drain needs no metrics, and what is missing is never taken for zero."""

import json
import time

import pytest

from tests.platforms.kubernetes.bed import NEVER
from tests.platforms.kubernetes.bed.kubelet import timestamp
from tests.platforms.kubernetes.bed.metrics import SERVER


def status(rig):
    found = json.loads(rig.run("status", "--json").stdout)
    return found["spread"]["memory"], {node["name"]: node["load"]["memory"] for node in found["nodes"]}


def test_a_drain_goes_on_once_it_has_evicted_the_metrics_server(bed, rig):
    bed.nodes("a", "b")
    bed.metrics_server(on="a")
    bed.deployment("web", on="aaab")
    bed.metrics.first_sample = NEVER
    assert rig.act("drain", "a", "--delete-emptydir-data")["ok"]
    assert (bed.where(SERVER), bed.where("web")) == (["b"], ["b"] * 4)
    assert bed.record.lowest_ready("web") == 3


@pytest.mark.parametrize("trouble", ["absent", "down"])
def test_without_a_metrics_server_a_drain_goes_by_requests(bed, rig, trouble):
    bed.nodes("a", "b", memory="4Gi")
    bed.node("small", memory="1Gi")
    bed.deployment("web", on="ab", memory="2Gi")
    setattr(bed.metrics, trouble, True)
    assert status(rig) == (None, dict.fromkeys(("a", "b", "small")))
    assert rig.act("drain", "a")["ok"]
    assert bed.where("web") == ["b", "b"]
    assert rig.act("undrain", "a")["ok"]
    assert rig.cordoned() == []


def test_a_young_pod_does_not_make_its_node_unknown(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="aaaa", uses={"memory": "3Gi"})
    bed.metrics.first_sample = NEVER
    bed.job("cron", on="b", memory="16Mi", young=True)
    assert status(rig)[0] == pytest.approx(75, abs=0.2)
    assert rig.act("drain", "a")["ok"]
    assert bed.where("web") == ["b"] * 4


def test_the_load_is_what_kubectl_top_shows_less_the_systems_use_of_its_reserve(bed, rig):
    bed.nodes("a", "b", memory="2805Mi", reserved={"memory": "1120Mi"}, system={"memory": "900Mi"})
    bed.deployment("web", on="aabb", memory="500Mi")
    assert bed.kubectl("top", "nodes", "--no-headers").split()[3:5] == ["1900Mi", "67%"]
    assert status(rig)[1]["a"] == pytest.approx(100 * (1900 - 900) / 2805)
    assert rig.act("drain", "a")["ok"]


def test_a_slow_pull_does_not_use_up_the_warm_up(bed, rig):
    bed.nodes("a", "b")
    bed.kubelet.age = 3600
    bed.deployment("web", on="aab", uses={"memory": "4Gi"})
    pod = rig.pod("web", on="b")
    name, [container] = pod["metadata"]["name"], pod["status"]["containerStatuses"]
    container["state"] = {"running": {"startedAt": timestamp(time.time())}}
    bed.api.patch("Pod", name, {"status": {"containerStatuses": [container]}}, "status")
    bed.metrics.use(name, memory="100Mi")
    assert status(rig)[1] == {"a": 50, "b": 25}
