"""How a replacement is steered, or why it cannot be, on rows."""

import pytest

from tests.platforms.kubernetes.moving_rig import TOLERANT
from tests.platforms.kubernetes.rows import ZONE, Rows, apart, container, spread, term
from trimtab.model.kinds.steering import Bystanders, Unsteerable
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.steering.bystanders import busy_owner
from trimtab.platforms.kubernetes.steering.feasible_nodes import FeasibleNodes
from trimtab.platforms.kubernetes.steering.methods import SteeringMeans, SteeringPlan, choose

SOFT = [{"key": "theirs", "effect": "PreferNoSchedule"}]
SANDBOX = {"key": "sandbox", "operator": "Exists"}


def steering(rows, target, *, webhook=False):
    reading = rows.reading()
    pod, means = reading.pods["default/web-0"], SteeringMeans(webhook=webhook, why_no_taints=None)
    feasible = FeasibleNodes(reading, rows.snapshot()).of(pod)
    plan = choose(reading, pod, reading.nodes[target], feasible, means)
    return plan if isinstance(plan, SteeringPlan) else plan.kind


def test_only_nodes_that_could_take_the_pod_and_have_no_soft_taint_are_tainted():
    rows = Rows("a", "b", "c", "full")
    rows.node("cordoned", unschedulable=True)
    rows.node("closed", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    rows.node("soft", taints=SOFT)
    rows.add("big", ["full"], {"containers": [container(memory="16Gi")]})
    rows.add("web", "aa")
    assert sorted(steering(rows, "b").tainted) == ["a", "c"]
    assert steering(rows, "soft") == steering(rows, "soft", webhook=True) == Unsteerable.TARGET_TAINTED


@pytest.mark.parametrize(
    ("kind", "spec", "why"),
    [
        ("StatefulSet", {}, Unsteerable.PLACED_LATE),
        ("Job", {}, Unsteerable.PLACED_LATE),
        ("Cluster", {}, Unsteerable.PLACED_LATE),
        ("ReplicaSet", TOLERANT, Unsteerable.TOLERATES_ALL_TAINTS),
    ],
)
def test_some_pods_need_the_webhook(kind, spec, why):
    rows = Rows("a", "b")
    rows.add("web", "aa", spec, kind=kind)
    assert (steering(rows, "b"), steering(rows, "b", webhook=True)) == (why, SteeringPlan(webhook=True))


def test_a_pod_that_repels_its_own_replacement_is_not_moved_within_its_zone():
    rows = Rows(a="1", b="1", c="2", d="3")
    rows.add("web", "ac", apart(term("web", ZONE)))
    assert steering(rows, "b", webhook=True) == Unsteerable.OLD_POD_REPELS
    assert steering(rows, "d").tainted
    rows.add("web", "d", apart(term("web", ZONE)))  # now it can only wait for its own zone
    assert (steering(rows, "b"), steering(rows, "b", webhook=True).webhook) == (Unsteerable.PLACED_LATE, True)


def test_a_shortlist_keeps_to_the_targets_zone_and_is_never_the_target_alone():
    rows = Rows(lone="3", **{f"n{index}": str(index % 2) for index in range(102)})
    rows.add("web", ["n0", "n1"], spread(term("web", ZONE, maxSkew=5)))
    shortlist = steering(rows, "n3", webhook=True).shortlist
    assert (shortlist[0], len(shortlist), {int(name[1:]) % 2 for name in shortlist}) == ("n3", 20, {1})
    assert steering(rows, "lone", webhook=True) == Unsteerable.TARGET_ALONE_IN_DOMAIN
    assert steering(rows, "n3") == Unsteerable.TOO_MANY_NODES


@pytest.mark.parametrize(
    ("age", "replicas", "generation", "is_busy"),
    [(5, 3, 0, True), (5, 2, 0, False), (3600, 3, 1, True), (3600, 3, 0, False)],
)
def test_an_owner_is_busy_while_it_is_short_of_pods_and_not_stuck(age, replicas, generation, is_busy):
    rows = Rows("a")
    rows.add("web", "aa", age=age)
    rows.owners["web"]["spec"]["replicas"] = replicas
    rows.owners["web"]["metadata"]["generation"] = generation
    found = busy_owner(rows.reading())
    assert (found and found.kind) == (Bystanders.PODS_EXPECTED if is_busy else None)


def test_an_owner_is_busy_while_it_rolls_out():
    rows = Rows("a")
    rows.add("db", "aa", kind="StatefulSet", age=5, labels={"app": "db", "controller-revision-hash": "old"})
    rows.owners["db"]["status"] = {"updateRevision": "new"}
    assert busy_owner(rows.reading()).kind == Bystanders.PODS_EXPECTED


def test_a_toleration_counts_for_the_replacement_only_if_admission_added_it():
    rows = Rows("a")
    rows.node("b", taints=[{"key": "sandbox", "effect": "NoSchedule"}])
    rows.add("web", "aa")
    rows.pods["web-0"]["spec"]["tolerations"] = [SANDBOX]
    assert rows.open_to("web-0") == ""
    rows.pods["web-1"]["spec"]["tolerations"] = [SANDBOX]
    assert rows.open_to("web-0") == "b"
    for pod in rows.pods.values():
        pod["metadata"]["generation"] = 2
    assert rows.open_to("web-0") == ""


def test_the_spread_that_the_webhook_added_is_not_the_replacements():
    rows = Rows("a")
    rows.add("web", "a", annotations={marks.STEERED: "a"})
    rows.pods["web-0"]["spec"] |= spread(term("web", f"{marks.TARGET}1", whenUnsatisfiable="ScheduleAnyway"))
    reading = rows.reading()
    assert reading.replacement(reading.pods["default/web-0"]).spreads == ()
