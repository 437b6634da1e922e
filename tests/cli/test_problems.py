"""`status` leads with the problems, and `--check` makes it a monitoring check."""

import pytest

from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process, trimtab_json
from tests.support.simulated import vm
from trimtab.model.kinds.aftermath import Aftermath
from trimtab.model.kinds.failover import Conclusion
from trimtab.model.kinds.problems import NextStep
from trimtab.simulation.faults import FailedMigration, NodeLoss
from trimtab.simulation.ha_config import HaResource


def cluster(memory=10, cpu=1, held=False, rules=(), **third):
    nodes = [{"name": name, "capacity": {"memory": 100, "cpu": 10}} for name in "abc"]
    nodes[2] |= third
    workloads = [
        {"id": "x", "node": "a", "used": {"memory": memory, "cpu": cpu}, "movable": not held},
        {"id": "y", "node": "b", "used": {"memory": 10}},
        {"id": "z", "node": "c", "used": {"memory": 10}, "movable": not held},
    ]
    return {"nodes": nodes, "workloads": workloads, "rules": rules}


def together(strict):
    return [{"name": "pair", "kind": "together", "workloads": ["x", "y"], "strict": strict}]


@pytest.mark.parametrize(
    ("snapshot", "code", "key"),
    [
        (cluster(), 0, None),
        (cluster(memory=60), 0, "imbalance/memory"),
        (cluster(cpu=9.9), 1, "overload/a/cpu"),
        (cluster(memory=96), 2, "overload/a/memory"),
        (cluster(memory=None), 3, "metrics-missing"),
        (cluster(rules=together(True)), 1, "rule-broken/pair"),
        (cluster(rules=together(False)), 0, "rule-broken/pair"),
        (cluster(state="offline"), 2, "node-down/c"),
        (cluster(state="offline", in_maintenance=True), 0, None),
        (cluster(state="offline", drainable=True), 0, None),
        (cluster(state="maintenance"), 0, "draining/c"),
        (cluster(state="maintenance", held=True), 1, "drain-stuck/c"),
        (cluster() | {"ceph": {"has_manager": False}}, 1, "ceph"),
        (cluster() | {"ceph": {"noout": True}}, 1, "noout"),
        (cluster(state="offline", in_maintenance=True) | {"ceph": {"noout": True}}, 0, None),
        (cluster(state="maintenance", ha_maintenance="trimtab", ha_only=True), 1, "ha-maintenance/c"),
    ],
)
@pytest.mark.slow
def test_the_check_exits_by_the_worst_problem_and_plain_status_does_not(saved, snapshot, code, key):
    path = saved(snapshot)
    problems = trimtab_json("status", "--snapshot", path)["problems"]
    assert [one["key"] for one in problems[:1]] == ([key] if key else [])
    assert all(one["next_step"] and {"reason", "purpose", "proven"} <= one.keys() for one in problems)
    first = trimtab_in_process("status", "--check", "--snapshot", path, expect=code).stdout.splitlines()[0]
    assert first.startswith(f"TRIMTAB {('OK', 'WARNING', 'CRITICAL', 'UNKNOWN')[code]} - ")


def test_a_check_that_cannot_run_is_unknown(tmp_path):
    result = trimtab_in_process("status", "--check", "-c", str(tmp_path / "none.yaml"), expect=3)
    [only] = result.stdout.splitlines()
    assert only.startswith("TRIMTAB UNKNOWN - ")
    assert "none.yaml" in only


@pytest.mark.parametrize(
    ("snapshot", "step"),
    [
        (cluster(memory=96), NextStep.ADD_CAPACITY),
        (cluster(memory=96, held=True), NextStep.FREE_OR_STOP),
        (cluster(memory=96, capacity={"memory": 1000}), NextStep.SEE_RELIEF),
    ],
)
def test_the_advice_for_an_overload_goes_by_its_cause(saved, snapshot, step):
    [worst, *_] = trimtab_json("status", "--snapshot", saved(snapshot))["problems"]
    assert kinds(worst["next_step_cause"]) == [step]


def test_a_node_that_is_only_left_alone_keeps_its_state_and_is_not_counted_as_down(saved):
    status = trimtab_json("status", "--snapshot", saved(cluster(state="offline", drainable=True)))
    assert (status["nodes"][2]["state"], status["nodes"][2]["condition"]) == ("offline", "left-alone")
    assert has(status["verdict_cause"], Conclusion.CLUSTER_SIZE, online=2, total=2)
    assert status["nodes"][0]["load"] == {"memory": 10, "cpu": 10}


def test_a_drain_has_an_entry_for_each_workload_as_in_a_plan(saved):
    [entry] = trimtab_json("status", "--snapshot", saved(cluster(state="maintenance")))["problems"]
    assert (entry["workload"], entry["node"], entry["purpose"]) == ("z", "c", "drain")


@pytest.mark.slow
def test_without_a_daemon_the_cluster_and_the_journal_date_the_problems(serve):
    site = serve(vm(100, "a", 30), vm(101, "a", 30), vm(102, "c", 30), ha={102: HaResource()})
    site.simulator.inject(FailedMigration(when="crash"))
    site.run("apply", "--yes", expect=1)
    site.simulator.inject(NodeLoss("c"))
    down, failed, *_ = site.json("status")["problems"]
    assert (down["key"], failed["kind"]) == ("node-down/c", "move-failed")
    assert down["since"] == pytest.approx(failed["since"], abs=60)
    assert has(failed["next_step_cause"], Aftermath.LOCK_LEFT)
    assert site.run("status").stdout.startswith("CRITICAL: c ")
