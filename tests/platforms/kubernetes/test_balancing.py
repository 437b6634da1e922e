"""`apply` as a whole, on a real control plane."""

import json
import time

import pytest

from tests.platforms.kubernetes.bed import BOUND, NEVER, wait_until
from tests.platforms.kubernetes.moving_rig import states
from tests.platforms.kubernetes.relay import ALWAYS, EVICTION
from tests.support.causes import has
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import RunNotice
from trimtab.text.say import say


def gap(bed):
    loads = [100 * use["memory"] / 2**34 for use in bed.metrics.node_use().values()]
    return max(loads) - min(loads)


def test_a_gap_of_40_points_is_closed_and_a_second_run_evicts_nothing(bed, rig):
    bed.nodes("a", "b", "c", "d")
    bed.deployment("web", on=list("aaab"), uses={"memory": "1Gi"}, wait=False)
    bed.deployment("api", on=list("aabb"), memory="1Gi", uses={"memory": "1200Mi"}, wait=False)
    bed.deployment("idle", on=list("ccdd"), memory="3Gi", uses={"memory": "300Mi"}, wait=False)
    bed.stateful_set("db", on=list("aab"), uses={"memory": "1500Mi"})
    bed.budget("web", minAvailable=3)
    rig.lag_metrics(1)
    assert gap(bed) >= 40

    with rig.webhook():  # for db, without which no even spread closes the gap
        report = rig.act("apply")

    assert gap(bed) <= 10, report["said"]
    assert all(one["node"] == one["move"]["to"] for one in report["moves"])
    evictions = bed.record.evictions()
    assert len(evictions) == len(report["moves"])
    assert all(eviction.uid for eviction in evictions)
    assert not [each for each in bed.record.writes() if each.verb == "delete"]
    assert [
        bed.record.lowest_ready(name) >= least for name, least in (("web", 3), ("api", 3), ("db", 2))
    ] == [True] * 3
    assert rig.marks() == rig.cordoned() == []
    reasons = [event["reason"] for event in bed.api.items("Event", fieldSelector="source=trimtab")]
    assert sorted(reasons) == ["Moved"] * len(evictions) + ["Moving"] * len(evictions)
    assert rig.act("apply")["moves"] == []
    assert bed.record.evictions() == evictions


@pytest.mark.parametrize("lag", [0, 1])
def test_it_plans_again_on_metrics_from_after_the_moves(bed, rig, relay, lag):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aaa", uses={"memory": "1500Mi"})
    rig.configure(top={"search": {"relax": ["replicas"]}})  # so that the last replica may follow

    def grow():
        bed.metrics.overhead("a", memory="3Gi")

    assert "Estimated time: 20 s" in rig.run("plan").stdout  # an owner's pods move in turn
    rig.lag_metrics(lag)
    relay.before(EVICTION, grow)
    report = rig.act("apply")
    assert say(Cause(RunNotice.MORE_TO_DO, platform="kubernetes")) in report["said"]
    assert "a" not in bed.where("web")
    assert len(bed.record.evictions()) == 3
    for owner, count in (("default/web", 2), ("default/api", 0)):
        told = rig.run("history", "--workload", owner, "--limit", 2, "--json").stdout
        assert len(json.loads(told)["moves"]) == count


def test_metrics_that_stand_still_end_it_and_hold_up_the_next_run(bed, rig):
    rig.lopsided()
    bed.metrics.frozen_at = time.time()
    rig.configure(moving={"metrics_timeout": 1})
    report = rig.act("apply")
    assert states(report) == ["arrived"]
    assert has(report["warning_causes"][0], RunNotice.METRICS_LATE)

    rig.configure()
    with rig.process("apply", "--yes") as process:
        wait_until(lambda: say(Cause(RunNotice.AWAITING_METRICS, platform="kubernetes")) in rig.log)
        assert "spread" not in rig.log
        bed.metrics.frozen_at = None
        assert process.wait(BOUND) == 0
    assert len(bed.record.evictions()) == 1


def test_25_evictions_are_the_most_unless_more_are_asked_for(bed, rig):
    bed.nodes("a", "b", "c")
    for index in range(8):
        bed.deployment(f"web{index}", on="a" * 8, cpu=None, uses={"memory": "200Mi"}, wait=False)
    bed.pod("stray", on="c")
    rig.configure(top={"nodes": {"maintenance": "c"}})  # a pod that cannot leave adds nothing to the 25

    def planned(*flags):
        return sum(map(len, json.loads(rig.run("plan", "--json", *flags, expect=1).stdout)["waves"]))

    assert planned("--max-moves", 3) == 3
    assert planned("--max-moves", 40) == 32
    with rig.webhook():
        report = rig.act("apply", expect=1)
    assert states(report) == ["arrived"] * 25, report["verdict"]
    assert len(bed.record.evictions()) == 25
    assert sum(bed.where(f"web{index}").count("b") for index in range(8)) == 25
    assert "raise --max-moves" in report["unresolved"][-1]["reason"]


def test_owners_move_at_once_but_each_one_pod_at_a_time(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aa", wait=False)
    bed.deployment("api", on="aa")
    bed.kubelet.start_delay["*"] = NEVER
    routes = [(pod, target) for name, target in (("web", "b"), ("api", "c")) for pod in bed.pods(name)]
    rig.configure(top={"moves": {"parallel_per_node": 4}})
    with rig.process("apply", "--yes", "--plan", rig.plan_of(*routes)) as process:
        wait_until(lambda: (bed.where("web"), bed.where("api")) == (["a", "b"], ["a", "c"]))
        time.sleep(0.5)
        assert len(bed.record.evictions()) == 2
        bed.kubelet.start_delay.clear()
        assert process.wait(BOUND) == 0
    assert (bed.where("web"), bed.where("api")) == (["b", "b"], ["c", "c"])
    assert bed.record.lowest_ready("web") == bed.record.lowest_ready("api") == 1


def test_optional_status_fields_may_be_absent(bed, rig, relay):
    def bare(forward):
        status, reply = forward()
        for row in reply.get("items") or [reply]:
            row.pop("window", None)
            if isinstance(whole := row.pop("status", None), dict) and "template" not in row["spec"]:
                ready = [
                    {"type": "Ready", "status": each["status"]}
                    for each in whole.get("conditions", ())
                    if each["type"] == "Ready"
                ]
                kept = {key: whole[key] for key in ("phase", "allocatable") if key in whole}
                row["status"] = kept | ({"conditions": ready} if ready else {})
        return status, reply

    rig.lopsided()
    bed.stateful_set("db", on="aa")
    relay.at("GET ", bare, ALWAYS)
    assert states(rig.act("apply", "--balance", "memory,cpu"))[0] == "arrived"
    rig.act("drain", "a")
    assert "a" not in bed.where("web") + bed.where("db")


def test_a_saved_snapshot_gives_the_live_plan(bed, rig, tmp_path):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aaa", uses={"memory": "1500Mi"})
    bed.deployment(
        "anywhere", on="aa", uses={"memory": "2Gi"}, spec={"tolerations": [{"operator": "Exists"}]}
    )
    (path := tmp_path / "saved.json").write_text(rig.run("snapshot").stdout)
    assert json.loads(path.read_text())["replacement"]["unsteerable"]
    live, saved = (json.loads(rig.run("plan", "--json", *more).stdout) for more in ([], ["--snapshot", path]))
    assert live["waves"]
    assert saved == live
