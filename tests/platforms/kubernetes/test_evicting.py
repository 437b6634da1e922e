"""One eviction, and what may come between the plan and its end."""

import threading
import time

import pytest

from tests.platforms.kubernetes.bed import BOUND, NEVER, wait_until
from tests.platforms.kubernetes.moving_rig import name_of, states
from tests.platforms.kubernetes.relay import EVICTION, REHEARSAL, refusal
from tests.support.causes import has
from trimtab.execution import blocked
from trimtab.model.cause import Cause
from trimtab.model.kinds.drain import DrainStep
from trimtab.model.kinds.kubernetes import EvictionRisk, EvictionWaits
from trimtab.platforms.kubernetes.eviction import progress
from trimtab.text.say import say


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(blocked, "PATIENCE", 1)
    monkeypatch.setattr(progress, "IN_TRANSIT_SECONDS", 1)


def statuses(rig):
    return [request.status for request in rig.written("pods/eviction")]


def test_the_uid_spares_a_successor_of_the_same_name(bed, rig, relay):
    bed.nodes("a", "b", "c")
    bed.stateful_set("db", on="aa")
    old, new = rig.pod("db"), []

    def recreate():
        bed.api.delete("Pod", name_of(old))
        new.append(wait_until(lambda: rig.ready_on("db", "b")))

    relay.before(EVICTION, recreate)
    with rig.webhook():
        rig.move((old, "b"))
    assert statuses(rig) == [409]
    assert rig.pod("db", "b")["metadata"]["uid"] == new[0]["metadata"]["uid"]
    assert rig.marks() == []


def test_a_pod_that_opts_out_at_the_last_moment_stays(bed, rig, relay):
    rig.lopsided()
    pod, note = rig.pod("web"), {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    relay.before("PATCH /api/v1/nodes", lambda: bed.api.patch("Pod", name_of(pod), note))
    assert "do-not-disrupt" in rig.move((pod, "c"), expect=1)["verdict"]
    assert statuses(rig) == rig.marks() == []


@pytest.mark.parametrize("arrives", [True, False])
def test_after_a_lost_reply_the_pod_is_evicted_once(bed, rig, relay, arrives):
    rig.lopsided()
    relay.at(EVICTION, lambda forward: (arrives and forward()) and None)
    report = rig.move((rig.pod("web"), "c"))
    assert states(report) == ["unsent"] * (not arrives) + ["arrived"]
    assert statuses(rig) == [201]
    assert (bed.where("web"), rig.marks()) == (["a", "c"], [])


def test_a_budget_that_refuses_is_named_and_other_pods_go_on(bed, rig, relay, monkeypatch):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa", wait=False)
    bed.deployment("api", on="aa")
    bed.budget("web", minAvailable=1)
    relay.before(EVICTION, lambda: rig.tighten("web", minAvailable=2))
    monkeypatch.setattr(blocked, "PATIENCE", BOUND)  # giving up would end the plan before api's turn
    relay.after(EVICTION + '.*"name": "api', lambda: monkeypatch.setattr(blocked, "PATIENCE", 0.01))
    rig.configure(top={"moves": {"parallel": 1}})
    report = rig.move((rig.pod("web"), "b"), (rig.pod("api"), "b"), expect=1)
    assert "PodDisruptionBudget default/web" in report["verdict"]
    assert statuses(rig) == [429, 201]
    assert (bed.where("web"), bed.where("api"), rig.marks()) == (["a", "a"], ["a", "b"], [])


def test_one_budget_over_two_owners_is_kept(bed, rig):
    bed.nodes("a", "b")
    for name in ("web", "api"):
        bed.deployment(name, on="aa", labels={"tier": "front"}, wait=name == "api")
    bed.budget("front", selector={"matchLabels": {"tier": "front"}}, minAvailable=3)
    bed.kubelet.start_delay["*"] = NEVER
    with rig.process("drain", "a", "--yes") as process:
        wait_until(lambda: say(Cause(EvictionWaits.PDB_EXHAUSTED, pdbs=["default/front"])) in rig.log)
        assert [status for status in statuses(rig) if status != 429] == [201]
        bed.kubelet.start_delay.clear()
        assert process.wait(BOUND) == 0
    assert bed.where("web") == bed.where("api") == ["b", "b"]


def test_two_budgets_are_both_named_and_not_asked_again(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa", wait=False)
    bed.deployment("api", on="aa")
    bed.budget("web", "one", minAvailable=1)
    relay.before(EVICTION + '.*"name": "web', lambda: bed.budget("web", "two", minAvailable=1))
    report = rig.act("drain", "a", expect=1)
    refused = next(one for one in report["moves"] if one["state"] == "refused")
    assert "default/one and default/two" in refused["detail"]
    assert statuses(rig).count(500) == 1
    assert (bed.where("web"), bed.where("api")) == (["a", "a"], ["b", "b"])


def test_a_replacement_that_is_never_ready_ends_the_moves_of_its_owner(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("web", on="aaa", spec={"terminationGracePeriodSeconds": 0})
    bed.kubelet.start_delay["web"] = NEVER
    rig.configure(moving={"ready_timeout": 1})
    relay.after(EVICTION, lambda: wait_until(lambda: "b" in bed.where("web")))
    report = rig.act("drain", "a", expect=1)
    assert states(report) == ["failed"]
    assert "is not Ready" in report["verdict"]
    assert bed.record.lowest_ready("web") == 2
    assert rig.events()["MoveMissed"]["involvedObject"]["name"] == name_of(rig.pod("web", "b"))


def test_while_a_sibling_is_down_only_a_drain_evicts_and_not_the_last_replica(bed, rig):
    """The sibling is ending, and a StatefulSet makes no successor until it has."""
    bed.nodes("a", "b")
    bed.stateful_set("db", on="aaa", uses={"memory": "2Gi"})
    bed.kubelet.stop_delay["db"] = NEVER
    bed.api.delete("Pod", "db-2")
    missing = say(Cause(EvictionRisk.REPLICAS_MISSING, ready=2, replicas=3))
    assert missing in rig.run("why", "db-0").stdout
    rig.configure(moving={"drain_timeout": 4})
    assert has(rig.act("drain", "a", expect=1)["verdict_cause"], DrainStep.NO_OTHER_REPLICA)
    assert (statuses(rig), bed.record.lowest_ready("db")) == ([201], 1)


def test_no_pod_goes_if_a_sibling_fails_while_the_steering_is_put_in_place(bed, rig, relay):
    rig.lopsided()
    pod, sibling = bed.pods("web")
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    relay.before("PATCH /api/v1/nodes", lambda: bed.api.patch("Pod", name_of(sibling), down, "status"))
    assert "of the same owner, is not Ready" in rig.move((pod, "c"), expect=1)["verdict"]
    assert statuses(rig) == rig.marks() == []


def test_a_replacement_that_its_owner_no_longer_wants_is_not_waited_for(bed, rig, relay):
    def shrink():
        bed.api.patch("Deployment", "web", {"spec": {"replicas": 1}})
        rig.settle("web", 1)

    rig.lopsided()
    bed.kubelet.start_delay["web"] = NEVER
    rig.configure(moving={"ready_timeout": 20})
    relay.after(EVICTION, shrink)
    assert "was scaled down" in rig.move((rig.pod("web"), "c"), expect=1)["verdict"]
    assert rig.marks() == []


def test_a_move_lasts_until_the_old_uid_is_gone(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="ab", wait=False)
    bed.stateful_set("db", on="ab")
    bed.kubelet.stop_delay["*"] = NEVER
    with rig.webhook(), rig.process("drain", "a", "--yes") as process:
        wait_until(lambda: rig.ready_on("web", "b", count=2) and len(statuses(rig)) == 2)
        time.sleep(1)
        assert "arrived" not in rig.log
        bed.kubelet.stop_delay.clear()
        assert process.wait(BOUND) == 0
    assert "a is empty" in rig.log
    assert [name_of(pod) for pod in bed.pods("db")] == ["db-0", "db-1"]
    assert bed.where("db") == ["b", "b"]


def test_nothing_is_evicted_until_a_fresh_read_succeeds(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("web", on="ab")
    rig.configure(retries=0)
    writes_meanwhile, has_come = [], threading.Event()

    def throttle(_):
        if not has_come.is_set():
            has_come.set()
            bed.deployment("late", on="ab")
        writes_meanwhile.extend(statuses(rig))
        return refusal(429, "too many requests")

    relay.before("PATCH /api/v1/nodes/a", lambda: relay.at(r"GET /api/v1/pods\?", throttle, times=3))
    report = rig.act("drain", "a")
    assert "Trying again" in report["said"]
    assert writes_meanwhile == []
    assert bed.where("web") == bed.where("late") == ["b", "b"]


def test_a_login_that_may_not_evict_is_told_so_before_anything_is_marked(bed, rig, relay):
    rig.lopsided()
    for pattern in (EVICTION, REHEARSAL):
        relay.at(pattern, lambda _: refusal(403, 'it cannot create resource "pods/eviction"'), times=99)
    report = rig.act("apply", expect=1)
    assert "a permission is missing" in report["verdict"]
    assert rig.written("nodes") == []
    assert "the drain was not begun" in rig.run("drain", "a", "--yes", expect=1).stderr
    assert rig.cordoned() == []
