"""What the plan of a drain that a person asks for says of each pod, from a saved snapshot."""

import json
from dataclasses import replace

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, Rows, apart, container, near, term
from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from trimtab.execution.dispatch import behind_others
from trimtab.execution.errors import StalePlan
from trimtab.execution.saved_plans import reviewed
from trimtab.model.documents import parse_plan
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest, Goal
from trimtab.model.kinds.drain import DrainNeeds, DrainSummary, PodOutlook
from trimtab.model.kinds.kubernetes import NoEviction
from trimtab.model.kinds.planning import Left
from trimtab.planning import planner
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import plan_roll
from trimtab.text.json import to_json
from trimtab.workflows.check import check_cluster

SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
HOST_PATH = {"volumes": [{"name": "logs", "hostPath": {"path": "/x"}}]}
ONLY_A = {"nodeSelector": {HOSTNAME: "a"}}
PLAIN, FORCED = DrainRequest(), DrainRequest(force=True, delete_emptydir_data=True)


def plan_of(rows, asked=PLAIN, settings=None, **goal):
    goal = Goal(**{"drain": ("a",), "asked": asked} | goal)
    return planner.plan(rows.snapshot(**settings or {}), PlanRequest(goal))


def outlooks(plan):
    return {move.name: move.outlook for move in plan.moves}


def web(on="ab", spec=None, **options):
    rows = Rows("a", "b")
    rows.add("web", on, spec, **options)
    return rows


def asking(**requests):
    return {"containers": [container(**requests)]}


@pytest.mark.parametrize(
    ("options", "outlook"),
    [
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "moves"),
        ({"spec": HOST_PATH}, "moves"),
        ({"spec": {"schedulerName": "volcano"}}, "unplaced"),
        ({"spec": {"resourceClaims": [{"name": "gpu"}]}}, "unplaced"),
        ({"spec": {"schedulingGates": [{"name": "queue"}]}}, "unplaced"),
        ({"spec": {"nodeName": "a"}}, "returns"),
        ({"spec": apart(term("web"))}, "waits"),
        ({"spec": ONLY_A, "on": "a"}, "waits"),
        ({"spec": {"containers": [container(memory="1Gi") | {"ports": [{"hostPort": 80}]}]}}, "waits"),
    ],
)
def test_only_a_person_s_drain_gets_past(options, outlook):
    rows = web(**options)
    plan = plan_of(rows)
    assert (outlooks(plan), plan.undrained) == ({"web-0": outlook}, [])
    assert bool(plan.moves[0].target) == (outlook == "moves")
    assert plan_of(rows, None).moves == plan_of(rows, FORCED, fate="destroyed").moves == []


@pytest.mark.parametrize(
    ("options", "kind", "flag"),
    [
        ({"kind": None}, DrainNeeds.NEEDS_FORCE, "force"),
        ({"spec": SCRATCH}, DrainNeeds.NEEDS_DELETE_EMPTYDIR_DATA, "delete_emptydir_data"),
    ],
)
def test_a_flag_lifts_one_loss_on_the_drained_node_alone(options, kind, flag):
    rows = web("abbbbb", **options)
    rows.node("c")
    assert has(plan_of(rows, replace(FORCED, **{flag: False})).undrained[0].reason, kind)
    assert list(outlooks(plan_of(rows, DrainRequest(**{flag: True}), beyond_drain=True))) == ["web-0"]


def test_the_two_kinds_of_local_storage_are_accepted_apart():
    rows = web(spec=SCRATCH)
    rows.add("agent", "ab", HOST_PATH)
    for risk, free in (("empty-dir", {"web"}), ("host-path", {"agent"}), ("local-storage", {"web", "agent"})):
        workloads = rows.snapshot(kubernetes={"evict": risk}).workloads
        assert {one.name.partition("-")[0] for one in workloads if one.movable} == free


@pytest.mark.parametrize("spec", [{}, HOST_PATH, {"schedulerName": "volcano"}])
def test_a_pod_that_merely_lacks_room_is_refused(spec):
    plan = plan_of(web(spec=spec | asking(memory="9Gi")), FORCED)
    assert (plan.moves, [one.workload for one in plan.undrained]) == ([], ["default/web-0"])


def test_a_device_that_no_other_node_has_and_a_lone_node_are_waited_for():
    rows = web("a", asking(**{"example.com/gpu": "1"}))
    rows.node("a", resources={"example.com/gpu": "1"})
    assert outlooks(plan_of(rows)) == {"web-0": "waits"}
    rows = web("aa")
    rows.node("b", unschedulable=True)
    plan = plan_of(rows)
    assert has(plan.moves[0].reason, PodOutlook.NO_OTHER_NODE_OPEN)
    assert [move.downtime for move in plan.moves] == [False, True]


def test_a_pod_is_not_held_by_a_follower_that_has_to_wait():
    rows = web("a")
    rows.add("helper", "a", near(term("web")) | ONLY_A)
    assert outlooks(plan_of(rows)) == {"web-0": "unplaced", "helper-0": "waits"}


def test_a_replica_that_can_move_goes_before_one_that_waits():
    rows = web("aa", {"containers": [container(memory="1Gi") | {"ports": [{"hostPort": 80}]}]})
    first, second = plan_of(rows).moves
    assert (first.outlook, second.outlook) == ("moves", "waits")
    assert (behind_others([first, second], [], [first]), behind_others([second], [], [])) == ({second}, set())


def test_one_budget_is_asked_until_the_deadline_and_two_refuse():
    rows = web()
    rows.budget("keep", "web", currentHealthy=2, desiredHealthy=2)
    plan = plan_of(rows)
    assert has(plan.moves[0].awaits, NoEviction.PDB_BLOCKS) and has(plan.verdict, DrainSummary.PODS_DEPEND)
    rows.budget("also", "web")
    assert has(plan_of(rows, FORCED).undrained[0].reason, NoEviction.SEVERAL_PDBS)


def test_no_flag_evicts_trimtab_s_own_pod():
    rows = web()
    rows.extras["own_pod"] = "default/web-0"
    assert has(plan_of(rows, FORCED).undrained[0].reason, NoEviction.OWN_POD)


def on_disruption(action):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    }


@pytest.mark.parametrize(
    ("spec", "failed", "is_fatal"),
    [
        ({}, 5, False),
        ({}, 6, True),
        ({"backoffLimit": 0}, 0, True),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 0}, 0, True),
        ({"backoffLimit": 0} | on_disruption("Ignore"), 0, False),
        ({"backoffLimit": 0} | on_disruption("Count"), 0, True),
        (on_disruption("FailJob"), 0, True),
        (
            {
                "podFailurePolicy": {
                    "rules": [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}}]
                }
            },
            0,
            True,
        ),
    ],
)
def test_a_job_that_an_eviction_would_fail_is_waited_for_and_never_balanced(spec, failed, is_fatal):
    rows = web("a", kind="Job")
    rows.owners["web"]["spec"] |= spec
    rows.owners["web"]["status"] = {"failed": failed}
    assert rows.workload("web-0", kubernetes={"evict": "jobs"}).movable != is_fatal
    found = [plan_of(rows, asked).moves[0].outlook for asked in (PLAIN, FORCED)]
    assert found == (["finishes", "ends"] if is_fatal else ["moves"] * 2)


@pytest.mark.parametrize(
    ("spare", "own", "outlook"),
    [
        ({"priority": -1}, {}, "unplaced"),
        ({"priority": 0}, {"priority": 10}, None),
        ({"priority": -1}, {"preemptionPolicy": "Never"}, None),
        ({}, {"priority": -1}, "waits"),
    ],
)
def test_only_placeholders_are_preempted(spare, own, outlook):
    rows = web("a", own | asking(memory="9Gi"))
    rows.add("spare", "b", spare | asking(memory="9Gi"))
    assert outlooks(plan_of(rows)).get("web-0") == outlook


def test_check_counts_the_room_of_placeholders():
    rows = web("a", asking(memory="9Gi"))
    rows.add("spare", "b", {"priority": -1} | asking(memory="9Gi"))
    assert check_cluster(rows.snapshot(), Goal()).failover.absorbed["a"]


def test_a_node_that_is_left_out_can_be_drained_but_not_from_an_old_snapshot():
    rows = web()
    snapshot = rows.snapshot(nodes={"ignore": "a"})
    request = PlanRequest(Goal(drain=("a",), asked=PLAIN))
    assert planner.plan(snapshot, request).destinations == {"default/web-0": "b"}
    assert planner.plan(replace(snapshot, evicts=None), request).moves == []


def test_max_moves_counts_evictions_without_a_target():
    plan = plan_of(web("aa", ONLY_A), max_moves=1)
    assert (len(plan.moves), len(plan.undrained), plan.cut_short) == (1, 1, "budget")


@pytest.mark.slow
def test_a_roll_takes_the_nodes_that_pods_wait_for_one_at_a_time():
    rows = Rows("a", "b", "c")
    rows.add("web", "abc", apart(term("web")))
    rows.add("tmp", "ab", SCRATCH)
    assert {one.node for one in plan_roll(rows.snapshot(), Goal(asked=PLAIN), "abc").blocked} == {"a", "b"}
    roll = plan_roll(rows.snapshot(), Goal(asked=FORCED), "abc", at_once=2)
    assert (sorted(roll.groups), roll.blocked) == ([("a",), ("b",), ("c",)], ())


def test_a_saved_plan_has_no_more_licence_than_its_goal():
    rows = web(kind=None)
    plan, snapshot = parse_plan(json.dumps(to_json(plan_of(rows, FORCED))).encode()), rows.snapshot()
    assert reviewed(plan, snapshot, "kubernetes").moves[0].action == "evict"
    with pytest.raises(StalePlan) as stale:
        reviewed(replace(plan, goal=replace(plan.goal, asked=PLAIN)), snapshot, "kubernetes")
    assert DrainNeeds.NEEDS_FORCE in kinds(stale.value.cause)
    with pytest.raises(InputError, match="outlook"):
        reviewed(replace(plan, goal=Goal()), snapshot, "kubernetes")


@pytest.mark.slow
def test_plan_and_why_agree_on_a_saved_snapshot(tmp_path):
    rows = web(spec=apart(term("web")))
    rows.add("tmp", "ab", SCRATCH)
    (saved := tmp_path / "cluster.json").write_text(json.dumps(to_json(rows.snapshot())))
    flags = ("--snapshot", saved, "--drain", "a")
    assert "--delete-emptydir-data" in trimtab_in_process("plan", *flags, expect=1).stdout
    assert "a -> pending" in trimtab_in_process("plan", *flags, "--delete-emptydir-data").stdout
    why = json.loads(trimtab_in_process("why", "web-0", *flags, "--json").stdout)
    assert (why["outlook"], why["target"], {one["verdict"] for one in why["nodes"]}) == (
        "waits",
        None,
        {"barred"},
    )
    assert "--drain" in trimtab_in_process("plan", "--snapshot", saved, "--force", expect=2).stderr


@pytest.mark.parametrize("asked", [PLAIN, FORCED])
def test_a_drain_advises_its_flag_and_no_setting_that_balancing_would_share(asked):
    plan = plan_of(web(spec=SCRATCH), asked)
    [told] = (*plan.moves, *plan.undrained)
    assert has(told.reason, NoEviction.LOCAL_STORAGE)
    assert not any(one.remedies for one in told.reason.walk())
    assert Left.IMPOSSIBLE not in kinds(told.reason)


def test_a_drain_lists_violated_rules_but_not_heaps():
    rows = web()
    rows.add("heap", "bbb", uses=3)
    snapshot = rows.snapshot()
    heaped = next(rule for rule in snapshot.rules if not rule.passive)
    soft = replace(
        heaped, name="soft", workloads=("default/web-0", "default/web-1"), max_per_domain=1, inferred=None
    )
    plan = planner.plan(replace(snapshot, rules=(heaped, soft)), PlanRequest(Goal(drain=("a",), asked=PLAIN)))
    assert [one.rule for one in plan.unresolved if one.rule] == ["soft"]


def test_the_last_room_is_used_whatever_else_stays():
    rows = Rows("a", "b", "c")
    rows.add("big", "b", uses=12)
    rows.add("web", "a", uses=2.6)
    rows.add("stray", "c", kind=None, uses=0.01)
    plan = plan_of(rows, settings={"nodes": {"maintenance": "c"}})
    assert (outlooks(plan), plan.blockers) == ({"web-0": "moves"}, [])
    rows.add("debug", "a", kind=None, uses=0.01)
    plan = plan_of(rows, settings={"nodes": {"maintenance": "c"}})
    assert [one.workload for one in plan.blockers] == ["default/debug-0"]


@pytest.mark.parametrize(
    "flag", ["--pod-selector=app=web", "--disable-eviction", "--skip-wait-for-delete-timeout=60"]
)
def test_a_flag_of_kubectl_s_that_is_not_offered_is_named_as_such(flag):
    said = trimtab_in_process("drain", "a", flag, expect=2).stderr
    assert flag.partition("=")[0] in said and "kubectl" in said and "--selector" not in said
