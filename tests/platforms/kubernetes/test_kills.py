"""SIGKILL at each stage of a move. The relay holds the request, so the moment is exact."""

import queue
import signal
import time
from contextlib import nullcontext

import pytest

from tests.platforms.kubernetes.bed import BOUND, NEVER, wait_until
from tests.platforms.kubernetes.relay import EVICTION
from trimtab.platforms.kubernetes.eviction import progress

TAINT = r"PATCH /api/v1/nodes/\S+ .*trimtab/steering"
UNTAINT = r'PATCH /api/v1/nodes/\S+ .*"taints": null'
ARMING = r"POST \S+/leases .*trimtab-steering"
EVENT = r"POST \S+/events "
SCALING = r'PATCH \S+/deployments/lone .*"replicas": '


@pytest.fixture
def kill_at(rig, relay, monkeypatch):
    monkeypatch.setattr(progress, "IN_TRANSIT_SECONDS", 0.5)

    def kill_at(pattern, *arguments, arrives=True):
        """Returns a function that sends the request."""
        held, requests = queue.Queue(), []

        def hold(forward):
            requests.append(forward)
            if arrives:
                forward()
            (process := held.get(timeout=BOUND)).kill()
            process.wait()

        relay.at(pattern, hold)
        with rig.process(*arguments, "--yes") as process:
            held.put(process)
            assert process.wait(BOUND) == -signal.SIGKILL, rig.log
        return requests[0]

    return kill_at


@pytest.mark.parametrize(
    ("pattern", "arrives", "left", "webhook"),
    [
        pytest.param(TAINT, True, ["trimtab/steering"], False, id="while tainting"),
        pytest.param(EVICTION, False, ["trimtab/steering"], False, id="before the eviction"),
        pytest.param(EVICTION, True, ["trimtab/steering"], False, id="before its reply"),
        pytest.param(UNTAINT, False, None, False, id="while the replacement starts"),
        pytest.param(EVENT + '.*"Moved"', False, [], False, id="before the end is noted"),
        pytest.param(ARMING, True, ["trimtab/claim", "trimtab/target"], True, id="once the webhook is armed"),
        pytest.param(EVICTION, True, None, True, id="with the webhook, before the reply"),
    ],
)
def test_no_pod_is_stuck_and_the_next_run_finishes_and_leaves_no_mark(
    bed, rig, kill_at, pattern, arrives, left, webhook
):
    rig.lopsided("ab")
    bed.pod("filler", on="b", memory="7Gi", cpu=7, uses={"memory": "1Mi"})
    with rig.webhook() if webhook else nullcontext():
        kill_at(pattern, "apply", arrives=arrives)
        assert left is None or rig.marks() == left
        rig.settle("web", 2)
        bed.deployment("newcomer", replicas=1, memory="4Gi", uses={"memory": "1Mi"})  # fits on a alone
        rig.act("apply")
    assert bed.where("web") == ["a", "b"]
    assert len(bed.record.evictions()) == 1
    assert rig.marks() == rig.cordoned() == []
    assert rig.claim("command") is None


@pytest.mark.parametrize(
    ("pattern", "arrives"),
    [
        pytest.param(SCALING + "2", True, id="after scaling up"),
        pytest.param(SCALING + "1", False, id="before scaling down"),
        pytest.param(SCALING + "1", True, id="after scaling down"),
    ],
)
def test_a_killed_surge_is_finished_without_a_gap(bed, rig, kill_at, pattern, arrives):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    kill_at(pattern, "drain", "a", "--surge", arrives=arrives)
    rig.act("drain", "a", "--surge")
    assert (bed.where("lone"), bed.record.lowest_ready("lone")) == (["b"], 1)
    assert bed.api.get("Deployment", "lone")["spec"]["replicas"] == 1
    assert rig.marks() == ["trimtab/drain"]


@pytest.mark.parametrize("arrives", [False, True])
def test_the_run_after_a_killed_surge_waits_for_slow_controllers(bed, rig, relay, kill_at, arrives):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    held_request = kill_at(SCALING + "1", "drain", "a", "--surge", arrives=False)
    with bed.controllers_paused() as resume:
        if arrives:
            held_request()
        relay.before(r"GET \S+/deployments/lone ", resume, skip=3)
        relay.before(EVICTION, resume)
        rig.act("drain", "a", "--surge")
    assert (bed.where("lone"), bed.record.lowest_ready("lone")) == (["b"], 1)
    assert (bed.record.evictions(), rig.marks()) == ([], ["trimtab/drain"])


def test_a_drain_killed_after_its_cordon_is_resumed_from_another_machine(bed, rig, relay, kill_at):
    bed.nodes("a", "b", "c")
    bed.api.patch("Node", "c", {"spec": {"unschedulable": True}})
    bed.deployment("web", on="aa")
    kill_at("PATCH /api/v1/nodes/a", "drain", "a")
    rig.configure(top={"state_dir": str(rig.folder / "elsewhere")})
    lease = r"GET \S+/leases/trimtab-command "
    relay.before(lease, lambda: rig.let_lapse("command"), skip=3)
    assert "Waiting. Another trimtab" in rig.act("apply")["said"]
    assert bed.where("web") == ["b", "b"]
    rig.act("undrain", "a")
    assert (rig.cordoned(), rig.marks()) == (["c"], [])


def test_cleanup_undoes_a_killed_surge_and_its_taints(bed, rig, kill_at):
    rig.lopsided()
    bed.deployment("lone", on="a")
    bed.kubelet.start_delay["lone"] = bed.kubelet.stop_delay["lone"] = NEVER
    kill_at(SCALING + "2", "apply", "--surge", "--plan", rig.plan_of((rig.pod("lone"), "c")))
    assert rig.marks() == ["trimtab/steering", "trimtab/surge"]
    wait_until(lambda: bed.where("lone") == ["a", "c"])
    said = rig.run("cleanup").stdout
    assert "removed the extra replica of default/lone" in said
    assert "removed the soft taint on a" in said
    rig.settle("lone", 1)
    assert (bed.where("lone"), rig.marks()) == (["a"], [])
    assert rig.run("cleanup").stdout == "no mark was left over\n"


def test_cleanup_keeps_the_old_pod_of_a_killed_surge_when_both_are_ready(bed, rig, kill_at):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    old = rig.make_cheap(rig.pod("lone"))
    time.sleep(1)  # pods are dated in whole seconds
    kill_at(SCALING + "2", "apply", "--surge", "--plan", rig.plan_of((old, "b")))
    rig.settle("lone", 2)
    rig.run("cleanup")
    rig.settle("lone", 1)
    assert [pod["metadata"] for pod in bed.pods("lone")] == [old["metadata"]]


def test_an_expired_taint_is_removed_with_nothing_to_move(bed, rig):
    bed.node("a", taints=["trimtab/steering=0a1b2c3d.1000:PreferNoSchedule", "theirs:PreferNoSchedule"])
    bed.node("b")
    assert "left: the soft taint on a" in rig.act("apply")["said"]
    assert [taint["key"] for taint in bed.taints("a")] == ["theirs"]


def test_sigterm_removes_the_marks_of_a_move_under_way(bed, rig):
    rig.lopsided()
    bed.stateful_set("db", on="aa")
    bed.kubelet.stop_delay["db"] = NEVER
    with rig.webhook(), rig.process("apply", "--yes", "--plan", rig.plan_of((rig.pod("db"), "c"))) as process:
        wait_until(lambda: "started" in rig.log)
        assert rig.marks() == ["trimtab/claim", "trimtab/target"]
        process.terminate()
        assert process.wait(BOUND) == 1
    assert rig.marks() == []
