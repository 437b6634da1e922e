"""Plans on rows: the spread of services, soft signals, images, and nodes that others have plans for."""

import random
from collections import Counter

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, ZONE, Rows, expression, near, spread, term
from tests.support.causes import has, remedies
from tests.support.planning import make_plan
from trimtab.model.goal import DrainRequest, Goal
from trimtab.model.kinds.spread import Avoided, ImagePin, Preference, Replicas
from trimtab.planning.explain.why import account_of
from trimtab.planning.problems import open_problems
from trimtab.planning.user_rules.listing import rules_in_force
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.images import ARCH, OS
from trimtab.platforms.kubernetes.reading.specs import PREFERRED

KARPENTER = {"karpenter.sh/nodepool": "general"}
SMALL = {"containers": [{"name": "main"}]}


def preferring(kind, what):
    key = "preference" if kind == "nodeAffinity" else "podAffinityTerm"
    return {"affinity": {kind: {PREFERRED: [{"weight": 100, key: what}]}}}


def soft_taint(key):
    return [{"key": key, "effect": "PreferNoSchedule"}]


def planned(rows, **goal):
    return make_plan(rows.snapshot(), Goal(**goal))


def ends(rows, app, **goal):
    """The nodes of the app's pods after a plan, as one word."""
    after = rows.snapshot().with_placement(planned(rows, **goal).destinations)
    return "".join(sorted(one.node for one in after.workloads if one.name.startswith(f"{app}-")))


def weigh(rows, **sizes):
    """With pods that only a drain moves."""
    for node, size in sizes.items():
        rows.add(f"lone{node}", node, uses=size)


def test_balancing_does_not_bring_two_replicas_together_and_why_says_so():
    rows = Rows(*"abc")
    rows.add("edge", "ab", uses=3)
    weigh(rows, a=6, b=6)
    assert ends(rows, "edge") in ("ac", "bc")
    plan = planned(rows)
    [stays] = {"edge-0", "edge-1"} - {move.name for move in plan.moves}
    account = account_of(rows.snapshot(), plan, stays, "c")
    assert has(account.nodes[0].reasons, Replicas.WOULD_CROWD, node="c")


@pytest.mark.parametrize(
    ("on", "open_to"), [("aab", "bcd"), ("abc", "d"), ("aabbcd", "cd"), ("abcd", ""), ("abbcd", "")]
)
def test_a_replica_goes_only_where_fewer_are(on, open_to):
    rows = Rows(*"abcd")
    rows.add("web", on)
    assert rows.open_to("web-0") == open_to


def test_zones_count_too_and_jobs_are_no_services():
    rows = Rows(a="x", b="x", c="y", d="y", e="z")
    rows.add("web", "ac")
    rows.add("batch", "ac", kind="Job")
    assert (rows.open_to("web-0"), rows.open_to("batch-0")) == ("be", "bcde")


@pytest.mark.parametrize("seed", range(4))
def test_no_step_of_a_plan_lessens_a_spread_and_there_is_no_second_plan(seed):
    chance, rows = random.Random(seed), Rows(a="x", b="x", c="y", d="y", e="z", f="z")
    for number in range(8):
        on = chance.choices("abcdef", [6, 3, 3, 1, 1, 1], k=chance.randint(2, 8))
        rows.add(f"app{number}", on, SMALL, uses=chance.uniform(0.2, 1))
    snapshot, plan = rows.snapshot(), planned(rows)
    assert len(plan.destinations) == len(plan.moves) > 0
    for move in plan.moves:
        siblings = [snapshot.node_by_name[one.node] for one in snapshot.workloads if one.owner == move.owner]
        for topology in (None, ZONE):
            counts = Counter(node.domain(topology) for node in siblings)
            source, target = (
                snapshot.node_by_name[one].domain(topology) for one in (move.source, move.target)
            )
            assert source == target or counts[target] < counts[source]
        snapshot = snapshot.with_placement({move.workload: move.target})
    assert plan.spread_after["memory"] <= 10
    assert not make_plan(snapshot, Goal()).moves


def test_a_drain_keeps_the_spread_before_balance_and_gives_it_up_only_for_room():
    rows = Rows(*"abc")
    rows.add("dns", "ab", uses=2)
    weigh(rows, c=6)
    assert ends(rows, "dns", drain=("a",)) == "bc"
    rows.add("more", "c", uses=8)
    plan = planned(rows, drain=("a",))
    assert plan.destinations == {"default/dns-0": "b"}
    assert has(plan.moves[0].reason, Replicas.CROWDS)
    assert {one.purpose for one in plan.unresolved} <= {"balance"}


@pytest.mark.parametrize(
    ("zones", "on", "counts"),
    [
        ("xxxx", "aaaa", [1, 1, 1, 1]),
        ("xxx", "aab", [1, 2]),
        ("xxxx", "aaab", [1, 1, 1, 1]),
        ("xx", "aaaaab", [3, 3]),
        ("xyyy", "aaaa", [1, 1, 2]),
        ("xx", "aab", [1, 2]),
        ("xxxx", "aabc", [1, 1, 2]),
    ],
)
def test_a_heap_is_spread_as_far_as_it_can_be_in_one_plan(zones, on, counts):
    rows = Rows(**dict(zip("abcd", zones, strict=False)))
    rows.add("web", on, uses=0.1)
    plan = planned(rows)
    for move in plan.moves:
        rows.pods[move.name]["spec"]["nodeName"] = move.target
    assert sorted(Counter(ends(rows, "web")).values()) == counts
    assert (plan.unresolved, planned(rows).moves, open_problems(rows.snapshot(), Goal())) == ((), [], [])


def test_a_majority_of_a_stateful_set_is_a_heap():
    rows = Rows(*"abc")
    rows.add("db", "aab", kind="StatefulSet", uses=0.1)
    assert [one.rule for one in open_problems(rows.snapshot(), Goal())] == [
        "default/StatefulSet/db-rs:heaped"
    ]


def test_a_heap_is_not_asked_to_use_a_node_that_is_full():
    rows = Rows(*"ab")
    rows.node("c", resources={"pods": "1"})
    rows.add("web", "aab", kind="StatefulSet", uses=0.1)
    weigh(rows, c=0.1)
    assert open_problems(rows.snapshot(), Goal()) == []


def test_a_protected_heap_gets_a_warning_unless_it_is_filtered_out():
    rows = Rows(*"ab")
    for number in range(5):
        rows.add(f"dns{number}", "aa", namespace="kube-system", uses=0.1)
    warnings = planned(rows).warnings
    assert has(warnings, Replicas.HEAP_PROTECTED, owner="kube-system/Deployment/dns0", node="a")
    assert has(warnings, Replicas.MORE_HEAPS, count=2)
    assert ("kubernetes.evict", "kube-system") in remedies(warnings)
    assert not rows.snapshot(kubernetes={"namespaces": ["shop"]}).warnings


def test_to_part_a_heap_is_a_repair():
    rows = Rows(*"abc")
    rows.add("web", "aa", uses=0.1)
    assert [one.rule for one in open_problems(rows.snapshot(), Goal())] == ["default/Deployment/web:heaped"]
    assert [move.purpose for move in planned(rows).moves] == ["repair"]
    assert not planned(rows, repair_rules=False).moves
    assert not planned(rows, relax=("replicas",)).moves


@pytest.mark.parametrize(
    "given",
    [
        {"spec": near(term("web"))},
        {"spec": preferring("podAffinity", term("web"))},
        {"spec": {"nodeSelector": {HOSTNAME: "a"}}},
        {"spec": preferring("nodeAffinity", expression(HOSTNAME, "In", "a"))},
        {"spec": near(term("cache"))},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"kind": "Job"},
    ],
)
def test_a_heap_that_is_wanted_or_cannot_be_parted_is_no_problem(given):
    rows = Rows(*"ab")
    rows.add("web", "aa", uses=0.1, **given)
    rows.add("cache", "a", uses=0.1)
    assert open_problems(rows.snapshot(), Goal()) == []


@pytest.mark.parametrize(
    ("spec", "nodes_left"),
    [
        (None, 2),
        (spread(term("web", whenUnsatisfiable="ScheduleAnyway")), 2),
        (preferring("podAntiAffinity", term("web")), 3),
    ],
)
def test_consolidation_never_puts_all_replicas_on_one_node(spec, nodes_left):
    rows = Rows(*"abcd")
    rows.add("web", "abc", spec)
    assert len(set(ends(rows, "web", consolidate=True))) == nodes_left
    assert len(planned(rows, consolidate=True).switch_off) == 4 - nodes_left


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (None, Replicas.KEEP_NODES_ON),
        (preferring("podAntiAffinity", term("web")), Preference.KEEP_MORE_NODES),
    ],
)
def test_consolidation_says_when_a_spread_or_a_preference_keeps_nodes_on(spec, why):
    rows = Rows(*"ab")
    rows.add("web", "ab", spec)
    assert has(planned(rows, consolidate=True).verdict, why)
    rows.uses = dict.fromkeys(rows.uses, 9)
    assert not has(planned(rows, consolidate=True).verdict, why)


def test_an_imbalance_names_the_spread_that_holds_large_replicas():
    rows = Rows(*"bc")
    rows.node("a", resources={"memory": "6Gi"})
    rows.add("web", "aabbcc", uses=2)
    [left] = planned(rows).unresolved
    assert has(left.reason, Replicas.WOULD_CROWD)


def test_scale_in_keeps_two_nodes_and_two_zones_unless_it_is_told_otherwise():
    rows = Rows(a="x", b="y", c="y")
    rows.add("web", "ab")
    assert planned(rows, drain=("a",), fate="destroyed").undrained
    assert ends(rows, "web", drain=("b",), fate="destroyed") == "ac"
    assert len(planned(rows, consolidate=True, relax=("replicas",)).switch_off) == 2


def test_rules_lists_the_spread_of_all_services_once():
    rows = Rows(a="x", b="x", c="y")
    for number in range(5):
        rows.add(f"app{number}", "abc")
    listed = rules_in_force(rows.snapshot())
    assert [(one.name, one.topology, one.holds) for one in listed] == [
        ("replicas", None, True),
        ("replicas", ZONE, True),
    ]


def test_a_preferred_pool_holds_against_all_but_a_drain_and_calls_for_no_move():
    rows = Rows()
    for name, pool in (("a", "steady"), ("b", "spot"), ("c", "spot")):
        rows.node(name, labels={"pool": pool})
    wish = preferring("nodeAffinity", expression("pool", "In", "steady"))
    rows.add("web", "aaaa", wish, uses=2)
    rows.add("stray", "bc", wish, uses=0.1)
    assert (ends(rows, "web"), ends(rows, "stray")) == ("aaaa", "bc")
    assert has(planned(rows).unresolved[0].reason, Preference.PREFERS_NODES)
    assert "a" not in planned(rows, consolidate=True).switch_off
    drain = planned(rows, drain=("a",))
    assert len(drain.moves) == 4
    assert {one.purpose for one in drain.unresolved} <= {"balance"}


def test_a_drain_keeps_the_preferences_that_it_can():
    rows = Rows("a", "c")
    rows.node("b", taints=soft_taint("spot"))
    rows.add("web", "a", preferring("nodeAffinity", expression(HOSTNAME, "In", "a")))
    weigh(rows, b=0.1, c=6)
    assert ends(rows, "web", drain=("a",)) == "c"


def test_soft_taints_count_unless_they_are_ours_or_tolerated():
    rows = Rows("a")
    rows.node("b", taints=soft_taint("spot"))
    rows.node("c", taints=soft_taint(marks.STEERING_TAINT))
    rows.add("web", "a")
    rows.add("cheap", "a", {"tolerations": [{"key": "spot", "operator": "Exists"}]})
    assert (rows.open_to("web-0"), rows.open_to("cheap-0")) == ("c", "bc")


def test_preferences_among_pods_bind_both_sides():
    rows = Rows(*"abcd")
    rows.add("cache", "ab")
    rows.add("web", "a", preferring("podAffinity", term("cache")))
    rows.add("quiet", "d", preferring("podAntiAffinity", term("cache")))
    assert [rows.open_to(name) for name in ("web-0", "cache-0", "cache-1", "quiet-0")] == ["b", "", "c", "c"]


@pytest.mark.parametrize("kind", ["ReplicaSet", "Cluster"])
def test_what_the_webhook_added_is_no_preference(kind):
    rows = Rows(*"ab")
    rows.add("web", "a", kind=kind, annotations={marks.STEERED: "{}"})
    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    rows.pods["web-0"]["spec"] |= preferring("nodeAffinity", named)
    assert rows.open_to("web-0") == "b"


def mixed():
    rows = Rows()
    for name, system, arch in (
        ("a", "linux", "amd64"),
        ("b", "linux", "amd64"),
        ("p", "linux", "arm64"),
        ("w", "windows", "amd64"),
    ):
        rows.node(name, labels={OS: system, ARCH: arch})
    return rows


def test_the_architecture_is_kept_unless_a_sibling_or_the_spec_shows_another():
    rows = mixed()
    rows.add("web", "a", {"os": {"name": "linux"}})
    rows.add("both", "aap")
    rows.add("says", "a", preferring("nodeAffinity", expression(ARCH, "In", "amd64", "arm64")))
    assert [rows.open_to(name) for name in ("web-0", "both-0", "says-0")] == ["b", "bp", "bp"]


def test_a_drain_keeps_the_architecture_and_names_what_lifts_that():
    rows = mixed()
    rows.add("web", "ab")
    assert ends(rows, "web", drain=("a",)) == "bb"
    reasons = [one.reason for one in planned(rows, drain=("a", "b")).undrained]
    assert has(reasons, ImagePin.SAME_ARCHITECTURE)
    assert ("search.relax", "architecture") in remedies(reasons)
    asked = planned(rows, drain=("a", "b"), asked=DrainRequest())
    assert ([move.outlook for move in asked.moves], asked.undrained) == (["unplaced"] * 2, [])
    assert has(asked.moves[0].reason, ImagePin.MAY_NOT_START)
    assert ends(rows, "web", drain=("a", "b"), relax=("architecture",)) == "pp"


@pytest.mark.parametrize(
    ("marked", "why"),
    [
        ({"labels": KARPENTER}, Avoided.NEARLY_EMPTY),
        ({"taints": soft_taint("DeletionCandidateOfClusterAutoscaler")}, Avoided.REMOVAL_CANDIDATE),
        ({"taints": soft_taint("weave.works/kured-node-reboot")}, Avoided.REBOOT_PENDING),
        ({"annotations": {"weave.works/kured-reboot-in-progress": "now"}}, Avoided.REBOOT_PENDING),
        ({"taints": soft_taint("spare")}, Avoided.EMPTY_AND_TAINTED),
    ],
)
def test_a_node_that_another_controller_wants_empty_is_filled_only_by_a_drain(marked, why):
    rows = Rows(*"ab")
    rows.node("c", **marked)
    rows.add("web", "ab" * 5, uses=2)
    plan = planned(rows)
    assert (plan.moves, plan.unresolved) == ([], ())
    assert has(plan.warnings, why)
    assert not planned(rows, drain=("a",)).undrained


def test_a_karpenter_node_that_is_in_use_or_kept_is_balanced():
    rows = Rows("a")
    rows.node("b", labels=KARPENTER)
    rows.node("c", labels=KARPENTER, annotations={"karpenter.sh/do-not-disrupt": "true"})
    rows.add("web", "aa")
    weigh(rows, b=4)
    assert rows.open_to("web-0") == "bc"
