"""Evictions stop at the first that does harm."""

import subprocess

import pytest

from tests.platforms.kubernetes.bed import BOUND, NEVER, wait_until
from tests.platforms.kubernetes.moving_rig import name_of, states
from tests.platforms.kubernetes.relay import EVICTION, refusal
from tests.support.command import command_line
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import Withheld
from trimtab.model.kinds.run import RunSummary
from trimtab.text.say import say

BRISK = {"ready_timeout": 2, "metrics_timeout": 0}
NO_GRACE = {"terminationGracePeriodSeconds": 0}


def crowd(bed, count, nodes="ab", on="aa", namespace=""):
    bed.nodes(*nodes)
    for index in range(count):
        name = f"{namespace}w{index}"
        bed.deployment(name, on=on, uses={"memory": "1500Mi"}, spec=NO_GRACE, wait=False)
    bed.settle()


def wait_as(bed, reason):
    """What a kubelet reports of a pod that it cannot start."""

    def report():
        pod = wait_until(
            lambda: next(
                (
                    p
                    for p in bed.api.items("Pod")
                    if p["status"]["phase"] == "Pending" and "startTime" in p["status"]  # the kubelet has it
                ),
                None,
            )
        )
        container = pod["spec"]["containers"][0]
        state = {"ready": False, "restartCount": 0, "imageID": "", "state": {"waiting": {"reason": reason}}}
        statuses = [{"name": container["name"], "image": container["image"], **state}]
        bed.api.patch("Pod", name_of(pod), {"status": {"containerStatuses": statuses}}, "status")

    bed.kubelet.start_delay["*"] = NEVER
    return report


@pytest.mark.parametrize(
    "flags", [(), ("--consolidate", "--relax", "replicas")], ids=["balance", "consolidate"]
)
def test_a_node_on_which_no_pod_starts_gets_one(bed, rig, relay, flags):
    crowd(bed, 3, on="ab" if flags else "aa")
    relay.after(EVICTION, wait_as(bed, "ImagePullBackOff"))
    rig.configure(moving=BRISK)
    report = rig.act("apply", *flags, expect=1)
    assert len(bed.record.evictions()) == 1
    assert "ImagePullBackOff" in report["verdict"]
    assert "takes no" in rig.act("apply")["verdict"]
    assert len(bed.record.evictions()) == 1


def test_a_replacement_that_is_never_created_stops_all_evictions_until_it_is(bed, rig):
    crowd(bed, 3, "abc", namespace="legacy/")
    rig.configure(moving=BRISK)
    bed.namespace("legacy", {"pod-security.kubernetes.io/enforce": "restricted"})
    try:
        verdict = rig.act("apply", expect=1)["verdict"]
        assert len(bed.record.evictions()) == 1
        assert say(Cause(RunSummary.EVICTED_IN_VAIN, count=1)) in verdict
        assert say(Cause(RunSummary.NO_MOVE_MADE, platform="kubernetes")) not in verdict
        assert "Optional moves are stopped" in rig.act("apply")["verdict"]
        assert len(bed.record.evictions()) == 1
    finally:
        bed.namespace("legacy", {})
    for one in bed.api.items("ReplicaSet", "legacy"):  # ends its controller's backoff
        bed.api.patch("ReplicaSet", f"legacy/{name_of(one)}", {"metadata": {"annotations": {"seen": ""}}})
    wait_until(
        lambda: all(one["status"].get("readyReplicas") == 2 for one in bed.api.items("Deployment", "legacy"))
    )
    assert "arrived" in states(rig.act("apply"))


def test_a_pod_that_cannot_start_anywhere_does_not_close_the_node(bed, rig, relay):
    crowd(bed, 3)
    relay.after(EVICTION, wait_as(bed, "CreateContainerConfigError"))
    rig.configure(moving=BRISK)
    [failed] = rig.act("apply", expect=1)["moves"]
    assert (failed["blame"], failed["disruption"]) == ("workload", "down")
    assert "optional moves" not in rig.run("plan").stdout


def test_lone_replicas_are_evicted_one_at_a_time(bed, rig):
    crowd(bed, 2, on="a")
    bed.kubelet.start_delay["*"] = 1
    with rig.process("drain", "a", "--yes") as process:
        assert process.wait(BOUND) == 0
    words = [line.split()[0] for line in rig.log.splitlines() if line.startswith(("started", "arrived"))]
    assert words == ["started", "arrived"] * 2


def test_an_eviction_that_took_effect_in_spite_of_an_error_reply_is_followed(bed, rig, relay):
    rig.lopsided()
    relay.at(EVICTION, lambda forward: forward() and refusal(500, "etcdserver: request timed out"))
    assert states(rig.move((rig.pod("web"), "c"))) == ["arrived"]


def test_run_without_a_config_only_observes(bed, rig, tmp_path):
    bed.kubelet.age = 3600
    rig.lopsided("ab")
    mark = {"metadata": {"annotations": {"trimtab/drain": "cordoned"}}, "spec": {"unschedulable": True}}
    bed.api.patch("Node", "a", mark)
    command = command_line("run", "--kubeconfig", bed.kubeconfig, "--listen", "127.0.0.1:0")
    with (log := tmp_path / "run.log").open("w") as file:
        process = subprocess.Popen(command, stderr=file)
    try:
        wait_until(lambda: say(Cause(Withheld.OBSERVING)) in log.read_text() or bed.record.evictions())
    finally:
        process.kill()
        process.wait()
    assert bed.record.writes() == []
    assert "observing only" in log.read_text().splitlines()[0]
