"""Balancing makes no service more fragile, on a real control plane."""

import json

from tests.platforms.kubernetes.relay import EVICTION
from tests.platforms.kubernetes.rows import expression, term
from tests.platforms.kubernetes.test_no_harm import KARPENTER, preferring
from tests.support.causes import has
from trimtab.model.kinds.spread import Avoided, Preference
from trimtab.platforms.kubernetes.reading.images import ARCH, OS


def test_two_replicas_do_not_end_on_the_one_free_node(bed, rig):
    bed.nodes("a", "b", "c")
    for node in "ab":
        bed.deployment(f"lone-{node}", on=node, uses={"memory": "6Gi"}, wait=False)
    bed.deployment("edge", on="ab", memory="512Mi", uses={"memory": "3Gi"})
    rig.act("apply")
    assert bed.where("edge") in (["a", "c"], ["b", "c"])


def test_a_drain_takes_the_fuller_node_to_keep_replicas_apart(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("big", on="c", uses={"memory": "6Gi"}, wait=False)
    bed.deployment("dns", on="ab", uses={"memory": "100Mi"}, spec=preferring("podAntiAffinity", term("dns")))
    rig.act("drain", "a")
    assert bed.where("dns") == ["b", "c"]


def test_a_heap_is_parted_on_a_balanced_cluster_once(bed, rig):
    bed.nodes(*"abcd")
    bed.deployment("web", on="aaaa", uses={"memory": "50Mi"})
    assert [made["move"]["purpose"] for made in rig.act("apply")["moves"]] == ["repair"] * 3
    assert bed.where("web") == [*"abcd"]
    assert rig.act("apply")["moves"] == []


def test_pods_stay_in_the_pool_that_they_prefer(bed, rig):
    bed.node("a", labels={"pool": "steady"})
    bed.node("b", labels={"pool": "spot"})
    wish = preferring("nodeAffinity", expression("pool", "In", "steady"))
    bed.deployment("web", on="aaaa", memory="2Gi", spec=wish)
    assert has(rig.act("apply")["unresolved"][0]["cause"], Preference.PREFERS_NODES)
    assert bed.record.evictions() == []


def test_the_empty_node_of_an_autoscaler_is_not_refilled(bed, rig):
    bed.nodes("a", "b", "c", labels=KARPENTER)
    bed.deployment("web", on="ab" * 3, memory="2Gi")
    plan = json.loads(rig.run("plan", "--json").stdout)
    assert (plan["waves"], plan["unresolved"]) == ([], [])
    assert has(plan["warning_causes"], Avoided.NEARLY_EMPTY)


def test_pods_keep_their_system_and_architecture(bed, rig):
    bed.nodes("a", "b", labels={OS: "linux", ARCH: "amd64"})
    bed.node("win", labels={OS: "windows", ARCH: "amd64"})
    bed.node("pi", labels={OS: "linux", ARCH: "arm64"})
    bed.deployment("web", on="ab" * 2, uses={"memory": "2Gi"}, spec={"os": {"name": "linux"}})
    assert rig.act("apply")["moves"] == []
    rig.act("drain", "a")
    assert bed.where("web") == ["b"] * 4


def test_a_run_evicts_no_pod_twice(bed, rig, relay):
    bed.nodes("a", "b", "c")
    bed.stateful_set("log", on="aa", memory="256Mi", uses={"memory": "2Gi"})
    bed.metrics.overhead("c", memory="2Gi")
    bed.metrics.first_sample = 0  # or the replacement would stay for want of a sample, in either run

    def shift_the_load():
        for node, size in (("a", "1Gi"), ("b", "3Gi"), ("c", "1Gi")):
            bed.metrics.overhead(node, memory=size)

    relay.before(EVICTION, shift_the_load)
    with rig.webhook():
        rig.act("apply")
        assert (bed.where("log"), len(bed.record.evictions())) == (["a", "b"], 1)
        assert rig.act("apply")["moves"]
