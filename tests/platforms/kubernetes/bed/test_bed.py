"""Other tests trust what the bed reports, so check that it sees what it should."""

import json

from tests.platforms.kubernetes.bed import NEVER, wait_until
from tests.platforms.kubernetes.bed.metrics import SERVER
from tests.platforms.kubernetes.bed.pods import is_ready


def evict(bed, pod):
    name = pod["metadata"]["name"]
    body = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    bed.kubectl("create", "--raw", f"/api/v1/namespaces/default/pods/{name}/eviction", "-f", "-", stdin=body)


def memory_samples(bed):
    items = bed.api.call("GET", "/apis/metrics.k8s.io/v1beta1/nodes")["items"]
    return {item["metadata"]["name"]: int(item["usage"]["memory"][:-2]) / 2**20 for item in items}


def test_a_placed_pod_is_replaced_elsewhere_and_the_dip_is_recorded(bed):
    bed.nodes("a", "b", overhead={"memory": "512Mi"}, system={"memory": "512Mi"})
    bed.deployment("web", on=["a", "a", "a"], uses={"memory": "2Gi"})
    bed.budget("web", minAvailable=2)
    bed.metrics.lag, bed.kubelet.start_delay["web"] = 600, NEVER
    assert bed.record.lowest_ready("web") == 3

    evict(bed, bed.pods("web")[0])
    wait_until(lambda: bed.where("web") == ["a", "a", "b"])
    assert sum(map(is_ready, bed.pods("web"))) == 2
    bed.kubelet.start_delay.clear()
    wait_until(lambda: all(map(is_ready, bed.pods("web"))))

    assert [(each.workload, each.node) for each in bed.record.evictions()] == [("web", "a")]
    assert bed.record.lowest_ready("web") == 2
    assert memory_samples(bed) == {"a": 7, "b": 1}
    bed.metrics.lag, bed.metrics.missing = 0, {"a"}
    assert memory_samples(bed) == {"b": 3}


def test_a_reset_removes_every_kind_of_workload(bed):
    bed.node("a")
    bed.node("b", taints=["gpu=yes:NoSchedule"])
    bed.stateful_set("shop/db", on=["b", "a"])
    bed.deployment("files", replicas=1, spec={"volumes": [bed.volume("data", nodes=["a"])]})
    bed.daemon_set("logs")
    bed.job("batch", on=["a"])
    bed.pod("stray", on="b")
    names = ("shop/db", "files", "logs", "batch", "stray")
    assert [bed.where(name) for name in names] == [["a", "b"], ["a"], ["a", "b"], ["a"], ["b"]]

    bed.reset()
    assert [bed.api.items(kind) for kind in ("Pod", "Node", "PersistentVolume", "StatefulSet")] == [[]] * 4
    assert memory_samples(bed) == {}


def test_an_evicted_metrics_server_is_silent_until_its_image_is_pulled_and_knows_nothing_at_first(bed):
    bed.nodes("a", "b")
    bed.metrics_server(on="a", spec={"terminationGracePeriodSeconds": 1})
    bed.kubelet.pull_delay["*"], bed.kubelet.stop_delay["*"], bed.metrics.first_sample = NEVER, 3600, NEVER
    bed.job("batch", on=["b"], young=True)
    samples = "/apis/metrics.k8s.io/v1beta1/pods"
    assert [each["metadata"]["labels"]["app"] for each in bed.api.call("GET", samples)["items"]] == [
        "metrics-server"
    ]
    bed.kubectl("drain", "a", "--delete-emptydir-data")
    wait_until(lambda: [pod for pod in bed.pods(SERVER) if "startTime" in pod["status"]])
    assert bed.api.http.get(samples).status_code == 503
    bed.kubelet.pull_delay.clear()
    wait_until(lambda: len(bed.api.get("Node", "b")["status"]["images"]) == 2)
    wait_until(lambda: bed.api.http.get(samples).is_success)
    assert memory_samples(bed) == {}
