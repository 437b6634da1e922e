"""`roll` and consolidation on a real control plane."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.bed.kubelet import GRACE
from tests.platforms.kubernetes.bed.pods import is_ready, name_of, workload_of
from tests.support.command import trimtab_in_process
from trimtab.model.cause import Cause
from trimtab.model.kinds.roll import RollWarning
from trimtab.text.say import say

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


def roll(rig, *flags, expect=0):
    """The command only notes its node."""
    command = ["sh", "-c", 'echo "$1" >> "$0"', rig.folder / "calls"]
    flags = ("-c", rig.config, "--yes", "--settle", 0, "--timeout", 60, *flags)
    return trimtab_in_process("roll", *flags, "--", *command, expect=expect)


def calls(rig):
    path = rig.folder / "calls"
    return path.read_text().split() if path.exists() else []


@contextmanager
def rebooting(rig, pods_await=lambda: True, boot_awaits=lambda node: True):
    """Each node that the command has noted goes down a little later. Yields how things stood just before."""
    bed, reboots, ended = rig.bed, [], threading.Event()

    def reboot(seen):
        time.sleep(0.5)
        pods = bed.api.items("Pod")
        seen.pods = [workload_of(pod) for pod in pods if pod["spec"].get("nodeName") == seen.node]
        seen.ready = [(workload_of(pod), pod["spec"]["nodeName"]) for pod in pods if is_ready(pod)]
        seen.cordoned = rig.cordoned()
        bed.kubelet.shut_down(seen.node)
        time.sleep(0.3)
        wait_until(lambda: boot_awaits(seen.node), "the moment to boot")
        bed.kubelet.boot(seen.node)
        wait_until(pods_await, "the moment for its pods")
        bed.kubelet.recover(seen.node)

    def watch():
        is_last = False
        while not is_last:
            is_last = ended.wait(0.02)
            for node in calls(rig)[len(reboots) :]:
                reboots.append(SimpleNamespace(node=node))
                work.append(pool.submit(reboot, reboots[-1]))

    with ThreadPoolExecutor(8) as pool:
        work = [pool.submit(watch)]
        try:
            yield reboots
        finally:
            ended.set()
            for each in work:
                each.result()


def test_a_roll_waits_until_a_node_that_is_ready_again_has_lost_its_taint(bed, rig):
    def is_tainted(node):
        return node != "a" or any(taint["effect"] == "NoExecute" for taint in bed.taints(node))

    bed.nodes("a", "b", "c")
    bed.deployment("web", on="bc")
    rig.configure(moving={"metrics_timeout": 0})
    bed.kubelet.boot(*"abc")
    with rebooting(rig, boot_awaits=is_tainted):
        roll(rig)
    assert len(bed.record.evictions()) == 2


def test_a_roll_keeps_budgets_and_takes_one_control_plane_node_at_a_time(bed, rig):
    bed.nodes("a", "b", "c", labels=CONTROL_PLANE)
    bed.node("d")
    bed.daemon_set("logs", wait=False)
    bed.deployment("web", on="bcd")
    bed.budget("web", minAvailable=2)
    assert json.loads(rig.run("roll", "--dry-run", "--json").stdout)["left_out"] == {}

    rig.configure(moving={"metrics_timeout": 0})
    bed.kubelet.boot(*"abcd")
    with rebooting(rig) as reboots:
        assert "4 nodes done" in roll(rig, "--at-once", 4).stdout
    assert sorted(each.node for each in reboots) == [*"abcd"]
    assert [each.pods for each in reboots] == [["logs"]] * 4
    assert max(len({*each.cordoned} - {"d"}) for each in reboots) == 1
    assert len(bed.record.evictions()) == 3
    assert bed.record.lowest_ready("web") == 2
    assert reboots[-1].node not in bed.where("web")
    assert rig.cordoned() == rig.marks() == []


def test_a_daemon_set_keeps_a_ready_pod_and_the_next_node_waits_for_it(bed, rig):
    bed.nodes("a", "b", labels={"edge": "yes"})
    bed.daemon_set("edge", spec={"nodeSelector": {"edge": "yes"}})
    bed.nodes("c", "d")
    bed.kubelet.boot(*"abcd")
    groups = json.loads(rig.run("roll", "--dry-run", "--json", "--at-once", 4).stdout)["groups"]
    assert not any({"a", "b"} <= {*group} for group in groups)

    def is_waiting():
        """While the roll runs in this process, standard error is its own."""
        return len(calls(rig)) > 1 or "would have no ready pod" in sys.stderr.getvalue()

    with rebooting(rig, is_waiting) as reboots:
        result = roll(rig, "--at-once", 2, "--node", "a", "--node", "b")
    assert "would have no ready pod" in result.stderr
    assert [sorted(each.ready) for each in reboots] == [[("edge", "a"), ("edge", "b")]] * 2


def test_only_a_new_boot_id_proves_a_restart(bed, rig):
    bed.nodes("a", "b")
    assert "--no-restart" in roll(rig, "--node", "a", expect=1).stdout
    assert (calls(rig), rig.cordoned()) == ([], [])
    bed.kubelet.boot("a")
    assert "a has not restarted" in roll(rig, "--timeout", 1, expect=1).stdout
    assert rig.cordoned() == ["a"]
    bed.kubelet.boot("a")
    assert "1 node done" in roll(rig).stdout
    assert (calls(rig), rig.cordoned()) == (["a"], [])


def test_a_run_that_noted_no_boot_id_needs_a_restart_from_then_on(bed, rig):
    bed.nodes("a", "b")
    bed.kubelet.boot("a")
    trimtab_in_process("roll", "-c", rig.config, "--yes", "--node", "a", "--no-restart", "false", expect=1)
    assert (
        say(Cause(RollWarning.BOOT_ID_MISSING, node="a"))
        in roll(rig, "--mark-done", "--timeout", 1, expect=1).stderr
    )
    bed.kubelet.boot("a")
    assert "1 node done" in roll(rig).stdout


@pytest.mark.parametrize("command", ["drain", "roll"])
def test_a_pod_that_still_terminates_is_waited_for(bed, rig, command):
    bed.nodes("a", "b")
    bed.kubelet.boot("a")
    bed.pod("worker", on="a", spec={"terminationGracePeriodSeconds": 5})
    bed.kubelet.stop_delay["worker"] = GRACE
    bed.api.delete("Pod", name_of(rig.pod("worker")))
    if command == "drain":
        assert "a is empty" in rig.act("drain", "a")["verdict"]
        assert bed.api.items("Pod") == []
    else:
        with rebooting(rig) as reboots:
            roll(rig, "--node", "a")
        assert [each.pods for each in reboots] == [[]]


def test_consolidation_names_the_nodes_that_it_empties(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aab")
    assert "`trimtab drain b c`" in rig.act("apply", "--consolidate", "--relax", "replicas")["verdict"]
    assert bed.where("web") == ["a"] * 3


def test_a_roll_needs_no_metrics(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="ab")
    bed.kubelet.boot("a", "b")
    bed.metrics.down = True
    with rebooting(rig) as reboots:
        roll(rig)
    assert sorted((each.node, each.pods) for each in reboots) == [("a", []), ("b", [])]
    assert bed.record.lowest_ready("web") == 1
    assert rig.cordoned() == []
