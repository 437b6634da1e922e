"""`drain` and `undrain` on a real control plane."""

import json
import time

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.moving_rig import PROTECTED, TOLERANT, name_of
from tests.platforms.kubernetes.relay import EVICTION
from tests.support.causes import emptied, has, kinds
from trimtab.app.config import load_config
from trimtab.cluster.cluster import Cluster
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.drain import DrainSummary
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.run import Maintenance, RunEnd, RunSummary
from trimtab.model.kinds.steering import Unsteerable
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.text.say import say

CORDON = r"PATCH /api/v1/nodes/a .*unschedulable"


def reasons(report):
    stays = (each for each in report["unresolved"] if each["purpose"] == "drain")
    return {each["workload"].removeprefix("default/").partition("-")[0]: each["reason"] for each in stays}


def test_a_drain_cordons_one_node_and_moves_replicas_one_by_one(bed, rig, relay):
    bed.nodes("a", "b", "c")
    bed.daemon_set("logs", wait=False)
    bed.stateful_set("db", on="aa", wait=False)
    bed.deployment("web", on="aa")
    bed.kubelet.start_delay["*"], cordoned = 0.3, []
    relay.before(EVICTION, lambda: cordoned.extend(rig.cordoned()))

    assert emptied(rig.act("drain", "a")["verdict_cause"]) == (["a"], 4)
    assert json.loads(rig.run("cleanup", "--json").stdout)["drained"] == ["a"]
    assert "a" not in bed.where("web") + bed.where("db")
    assert bed.where("logs") == ["a", "b", "c"]
    assert bed.record.lowest_ready("web") == bed.record.lowest_ready("db") == 1
    assert (cordoned, rig.cordoned(), rig.marks()) == (["a"], ["a"], ["trimtab/drain"])
    assert "a stays drained" in rig.run("cleanup").stdout

    assert rig.act("undrain", "a")["moves"] == []
    assert rig.cordoned() == rig.marks() == []


def test_undrain_reads_a_mark_without_a_version_and_leaves_that_of_a_later_release(bed, rig):
    bed.nodes("a", "b", "c")
    for node, version in (("a", None), ("b", "trimtab-drain/2")):
        annotations = {"trimtab/drain": "cordoned", "trimtab/drain-format": version}
        bed.api.patch(
            "Node", node, {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True}}
        )
    rig.act("undrain", "a")
    assert "trimtab-drain/2" in rig.run("undrain", "b", "--yes", expect=1).stderr
    assert rig.cordoned() == ["b"]


def test_a_drain_that_cannot_be_finished_names_its_blockers_and_changes_nothing(bed, rig):
    bed.node("a")
    bed.node("b", memory="4Gi")
    bed.deployment("big", on="a", memory="8Gi", wait=False)
    bed.pod("bare", on="a", wait=False)
    bed.deployment("web", on="aa", wait=False)
    bed.deployment("lone", on="a")
    bed.budget("lone", "strict", minAvailable=1)
    bed.budget("lone", "other", minAvailable=1)

    report = rig.act("drain", "a", expect=1)
    assert kinds(report["verdict_cause"]) == [
        Maintenance.DRAIN_NOT_BEGUN,
        DrainSummary.PODS_NEED_FLAG,
        RunSummary.NOTHING_CHANGED,
        Maintenance.STILL_OPEN,
    ]
    why = reasons(report)
    assert sorted(why) == ["bare", "big", "lone"]
    assert "memory" in why["big"]
    assert "--force" in why["bare"]
    assert "default/strict" in why["lone"]
    assert bed.record.writes() == []


def test_a_drain_evicts_no_pod_of_another_node_for_balance(bed, rig):
    bed.nodes("a", "b", "c", "d")
    bed.deployment("hot", on="bbbb", uses={"memory": "2Gi"}, wait=False)
    bed.deployment("web", on="ac")
    why = rig.run("why", name_of(rig.pod("hot", "b")), "--drain", "a").stdout
    assert say(Cause(Held.NOT_NEEDED_FOR_DRAIN)) in why
    report = rig.act("drain", "a")
    assert [(one["move"]["from"], one["node"] in "cd") for one in report["moves"]] == [("a", True)]
    assert bed.where("hot") == ["b"] * 4


def test_a_drain_moves_other_pods_where_it_needs_their_room(bed, rig):
    bed.nodes("a", "b", "c", memory="8Gi")
    bed.deployment("small", on="bc", memory="3Gi", wait=False)
    bed.deployment("big", on="a", memory="6Gi")
    assert len(rig.act("drain", "a")["moves"]) == 2
    assert sorted({*bed.where("small"), *bed.where("big")}) == ["b", "c"]


def test_a_pod_that_may_come_back_through_the_cordon_is_evicted_once_and_never_unattended(bed, rig):
    bed.nodes("a", "b")
    bed.pod("idle", on="b", memory="12Gi", wait=False)
    bed.deployment("bold", on="ab", spec=TOLERANT)
    move = Move(workload=f"default/{name_of(rig.pod('bold'))}", source="a", target="b", purpose="drain")
    with KubernetesPlatform(rig.settings, time, unattended=True) as platform:
        assert platform.holds_against([move], ["a"])[0].reason.kind == Unsteerable.WOULD_COME_BACK
    assert has(rig.act("drain", "a")["verdict_cause"], DrainSummary.PODS_CAME_BACK, nodes=["a"])
    assert (bed.where("bold"), len(bed.record.evictions())) == (["a", "b"], 1)
    with rig.webhook():
        rig.act("drain", "a")
    assert bed.where("bold") == ["b", "b"]


def test_what_blocks_one_drain_does_not_block_that_of_another_node(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("shy", on="c", annotations=PROTECTED, wait=False)
    bed.deployment("web", on="ab")
    rig.configure(top={"nodes": {"maintenance": "c"}})
    assert rig.act("drain", "a")["verdict"].startswith("a is empty")


def test_a_given_max_moves_counts_the_pods_of_a_drain(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa")
    assert "--max-moves" in reasons(rig.act("drain", "a", "--max-moves", 1, expect=1))["web"]
    assert bed.record.writes() == []


def test_a_drain_stops_at_its_deadline_and_can_be_taken_up_again(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa")
    bed.budget("web", minAvailable=1)
    relay.before(CORDON, lambda: rig.tighten("web", minAvailable=2))
    rig.configure(moving={"drain_timeout": 1})

    report = rig.act("drain", "a", expect=1)
    assert has(report["verdict_cause"], RunEnd.DRAIN_TIMED_OUT, seconds=1)
    assert ["default/web allows no eviction" in each["reason"] for each in report["unresolved"]] == [True] * 2
    assert say(Cause(Maintenance.CORDONED_UNTIL_UNDRAIN, node="a")) in report["said"]
    assert (rig.cordoned(), bed.record.evictions()) == (["a"], [])

    rig.tighten("web", minAvailable=1)
    rig.act("apply")
    assert bed.where("web") == ["b", "b"]


def test_pods_that_land_just_before_the_cordon_are_judged_too(bed, rig, relay):
    def land():
        bed.pod("bare", on="a", wait=False)
        bed.deployment("late", on="ab")

    bed.nodes("a", "b")
    bed.deployment("web", on="ab")
    relay.before(CORDON, land)
    report = rig.act("drain", "a", expect=1)
    assert f"{name_of(rig.pod('bare'))}" in report["verdict"]
    assert "--force" in reasons(report)["bare"]
    assert [bed.where(name) for name in ("web", "late", "bare")] == [["b", "b"], ["b", "b"], ["a"]]


def test_a_move_waits_until_the_taint_of_a_lifted_cordon_has_left_its_target(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa")
    rig.act("drain", "b")
    wait_until(lambda: bed.taints("b"))
    with bed.controllers_paused() as resume:
        rig.act("undrain", "b")
        relay.before("GET /api/v1/nodes/b ", resume, skip=2)
        rig.move((rig.pod("web"), "b"))
    assert bed.where("web") == ["a", "b"]


def test_the_cordon_of_another_is_never_lifted(bed, rig):
    bed.nodes("a", "b", "c")
    for name in "ab":
        bed.api.patch("Node", name, {"spec": {"unschedulable": True}})
    bed.deployment("web", on="ac")
    rig.act("drain", "a")
    for name in "ab":
        assert has(rig.act("undrain", name)["verdict_cause"], Maintenance.STILL_CORDONED, node=name)
    assert (rig.cordoned(), rig.marks(), bed.where("web")) == (["a", "b"], [], ["c", "c"])


def test_a_cordon_that_somebody_lifted_ends_the_drain(bed, rig):
    bed.nodes("a", "b")
    rig.act("drain", "a")
    bed.api.patch("Node", "a", {"spec": {"unschedulable": None}})
    bed.deployment("web", on="ab")
    assert rig.act("apply")["moves"] == []
    assert rig.marks() == []


def test_no_daemon_takes_a_scale_in_for_a_drain_that_was_asked_for(bed, rig):
    bed.nodes("a", "b", "c")
    settings = load_config(rig.config).settings
    with KubernetesPlatform(settings, time) as platform:
        cluster = Cluster(platform, settings, time)

        def state_after(goal):
            assert cluster.drain(cluster.plan(goal).plan).ok
            return platform.observe().node_by_name["a"].state

        assert state_after(Goal(drain=("a",), fate="destroyed")) == "cordoned"
        assert state_after(Goal(drain=("a",))) == "maintenance"
        cluster.undrain("a")
    assert (rig.cordoned(), rig.marks()) == ([], [])
