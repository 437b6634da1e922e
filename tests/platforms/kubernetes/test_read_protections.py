import pytest

from tests.platforms.kubernetes.rows import Rows

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
AUTOSCALER, DESCHEDULER = "cluster-autoscaler.kubernetes.io", "descheduler.alpha.kubernetes.io"


def freedom(rows, name="web-0", **kubernetes):
    workload = rows.workload(name, kubernetes=kubernetes)
    return "never" if not workload.movable else "drain" if workload.drain_only else "free", workload.reason


def web(on="aa", **options):
    rows = Rows("a", "b")
    rows.add("web", on, **options)
    return rows


@pytest.mark.parametrize(
    ("options", "expected", "cause"),
    [
        ({}, "free", ""),
        ({"kind": None}, "never", "no controller"),
        ({"kind": "Cluster"}, "drain", "how a Cluster replaces"),
        ({"spec": {"priority": 2_000_000_000}}, "drain", "critical"),
        ({"spec": {"nodeName": "a"}}, "never", "nodeName"),
        ({"spec": {"schedulerName": "volcano"}}, "never", "volcano"),
        ({"spec": {"resourceClaims": [{"name": "gpu"}]}}, "never", "resourceClaims"),
        (
            {"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}},
            "never",
            "unbound",
        ),
        ({"spec": {"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}}, "free", ""),
        ({"annotations": {f"{DESCHEDULER}/prefer-no-eviction": ""}}, "never", "prefer-no-eviction"),
        ({"annotations": {f"{AUTOSCALER}/safe-to-evict": "false"}}, "never", "safe-to-evict"),
        ({"annotations": {"karpenter.sh/do-not-evict": "true"}}, "never", "do-not-evict"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "never", "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "1h30m"}}, "never", "another 30 min"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "30m"}}, "free", ""),
        (
            {"spec": SCRATCH, "annotations": {f"{AUTOSCALER}/safe-to-evict-local-volumes": "scratch"}},
            "free",
            "",
        ),
        ({"spec": SCRATCH, "on": "a", "annotations": {f"{DESCHEDULER}/evict": ""}}, "free", ""),
    ],
)
def test_what_a_pod_says_of_itself(options, expected, cause):
    found, reason = freedom(web(**options))
    assert found == expected
    assert cause in reason


@pytest.mark.parametrize(
    ("risk", "options", "usually"),
    [
        ("single-replicas", {"on": "a"}, "drain"),
        ("jobs", {"kind": "Job"}, "drain"),
        ("kube-system", {"namespace": "kube-system"}, "drain"),
        ("local-storage", {"spec": SCRATCH}, "never"),
        ("local-storage", {"spec": {"volumes": [{"name": "logs", "hostPath": {"path": "/x"}}]}}, "never"),
    ],
)
def test_a_risk_is_taken_only_on_request(risk, options, usually):
    found, reason = freedom(web(**options))
    assert (found, f"{risk} in kubernetes.evict" in reason) == (usually, True)
    assert freedom(web(**options), evict=risk) == ("free", "")


@pytest.mark.parametrize(
    ("key", "barring", "passing"),
    [
        ("namespaces", "shop", "shop,def*"),
        ("ignore_namespaces", "def*", "shop"),
        ("labels", {"tier": "*"}, {"app": ["api", "web"]}),
        ("ignore_labels", {"app": "w*"}, {"tier": "*"}),
    ],
)
def test_filters(key, barring, passing):
    found, reason = freedom(web(), **{key: barring})
    assert (found, f"kubernetes.{key}" in reason) == ("never", True)
    assert freedom(web(), **{key: passing}) == ("free", "")


def test_trimtab_spares_its_own_pod_and_orphans():
    rows = web()
    rows.extras["own_pod"] = "default/web-0"
    assert (freedom(rows), freedom(rows, "web-1")) == (("never", "trimtab runs in it"), ("free", ""))
    rows.owners.clear()
    assert freedom(rows, "web-1")[0] == "never"


def test_a_node_can_opt_out_of_balancing():
    rows = web()
    rows.node("a", annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert freedom(rows)[0] == "drain"


def test_the_last_ready_replica_is_a_single_one():
    rows = web()
    del rows.pods["web-1"]["status"]
    assert (freedom(rows)[0], freedom(rows, "web-1")) == ("drain", ("drain", "it is not ready"))
    assert rows.workload("web-0").downtime


def test_balancing_neither_upgrades_a_pod_nor_joins_a_rollout():
    rows = web(kind="StatefulSet", labels={"controller-revision-hash": "old"})
    rows.owners["web"]["status"] = {"updateRevision": "new"}
    assert freedom(rows) == ("drain", "its replacement would be of a newer template")
    rows = web()
    rows.add("next", "b")
    rows.owners["next"]["metadata"]["ownerReferences"][0]["name"] = "web"
    assert freedom(rows) == ("drain", "a rollout is under way")


def test_volumes_that_cannot_follow():
    rows = Rows("a", "b")
    rows.add("local", "a", rows.volume("disk", local={"path": "/x"}))
    rows.add("once", "aa", rows.volume("block"))
    rows.add("many", "aa", rows.volume("files", accessModes=["ReadWriteMany"]))
    assert [freedom(rows, f"{app}-0")[0] for app in ("local", "once", "many")] == ["never", "never", "free"]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"disruptionsAllowed": 1}, "free"),
        ({}, "never"),
        ({"disruptionsAllowed": 1, "observedGeneration": 0}, "never"),
        ({"currentHealthy": 2, "desiredHealthy": 2}, "never"),
        ({"currentHealthy": 1, "desiredHealthy": 1}, "free"),  # it has not seen the second pod become ready
    ],
)
def test_budgets(status, expected):
    rows = web()
    rows.budget("keep", "web", **status)
    rows.budget("unrelated", "api")
    found, reason = freedom(rows)
    assert (found, "default/keep" in reason) == (expected, expected == "never")


def test_a_budget_lets_an_unready_pod_go_if_it_says_so():
    for policy, expected in (("AlwaysAllow", "drain"), ("IfHealthyBudget", "never")):
        rows = web()
        rows.pods["web-0"]["status"] = {"phase": "Running"}
        rows.budget("keep", "web", {"unhealthyPodEvictionPolicy": policy}, currentHealthy=1, desiredHealthy=2)
        assert freedom(rows)[0] == expected


def test_a_replacement_that_starts_first_frees_a_lone_replica():
    rows = web("a")
    rows.budget("keep", "web", currentHealthy=1, desiredHealthy=1)
    workload = rows.workload("web-0", surges=lambda pod: True)
    assert (workload.movable, workload.drain_only, workload.downtime) == (True, False, False)
