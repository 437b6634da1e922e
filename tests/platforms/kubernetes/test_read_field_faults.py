"""Faults that operators have met in other tools, on a real control plane."""

import json

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, ZONE, apart, container, expression, spread, term
from tests.support.causes import has, remedies
from tests.support.command import trimtab_in_process
from trimtab.model.kinds.kubernetes import KubernetesWarning, NoEviction, PodPin
from trimtab.model.kinds.planning import Barred
from trimtab.platforms.kubernetes.reading.specs import PREFERRED

HOT = {"memory": "3Gi"}


@pytest.fixture
def run(bed):
    def run(*arguments, **options):
        return trimtab_in_process(*arguments, "--kubeconfig", bed.kubeconfig, **options)

    return run


@pytest.fixture
def moves(run):
    def moves(*flags):
        waves = json.loads(run("plan", "--json", *flags).stdout)["waves"]
        return [(move["name"].partition("-")[0], move["to"]) for wave in waves for move in wave]

    return moves


def why(run, bed, workload):
    answer = json.loads(run("why", bed.pods(workload)[0]["metadata"]["name"], "--json").stdout)
    return [option.get("reason_causes") for option in answer["nodes"]]


def test_the_pod_that_anti_affinity_bars_is_passed_over_for_a_free_one(bed, moves):
    bed.nodes("a", "b")
    bed.deployment("pair", on="ab", spec=apart(term("pair")), uses=HOT, wait=False)
    bed.deployment("free", on="aa", uses={"memory": "2Gi"})
    assert moves() == [("free", "b")]


def test_a_selector_that_matches_one_node_is_named(bed, moves, run):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa", spec={"nodeSelector": {HOSTNAME: "a"}}, uses=HOT)
    assert moves() == []
    assert has(why(run, bed, "web"), PodPin.NODE_SELECTOR, selector=f"{HOSTNAME}=a")


def test_control_plane_nodes_are_no_place_to_spread_to(bed, run):
    role = "node-role.kubernetes.io/control-plane"
    bed.nodes("m1", "m2", "m3", labels={role: ""}, taints=[f"{role}:NoSchedule"])
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="abc" * 4, uses=HOT)
    plan = json.loads(run("plan", "--json").stdout)
    assert (plan["waves"], plan["unresolved"]) == ([], [])


def test_a_node_whose_requests_are_full_is_no_target(bed, moves):
    bed.nodes("a", "b")
    bed.deployment("idle", on="b", memory="16Gi", uses={"memory": "1Mi"}, wait=False)
    bed.deployment("web", on="aa", uses=HOT)
    assert moves() == []


def test_a_preference_that_cannot_be_met_moves_nothing(bed, moves):
    bed.nodes("a", "b")
    bed.node("spot", labels={"spot": "yes"}, pods=0)
    wish = {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": expression("spot", "Exists")}]}}
    bed.deployment("web", on="ab", spec={"affinity": wish})
    assert moves() == []


def test_two_spread_constraints_are_judged_together(bed, moves):
    bed.node("a", labels={ZONE: "1"})
    bed.nodes("b", "c", "d", labels={ZONE: "2"})
    bed.deployment("web", on="abcd", spec=spread(term("web", ZONE), term("web")))
    assert moves() == []


def test_a_node_is_hot_by_use_and_both_figures_are_shown(bed, moves, run):
    bed.nodes("a", "b", memory="10Gi")
    bed.deployment("hot", on="aa", memory="512Mi", uses={"memory": "4.75Gi"}, wait=False)
    bed.deployment("cool", on="b", memory="1Gi")
    assert moves() == [("hot", "b")]
    assert moves("--mode", "assigned", "--relax", "replicas") == []
    hot = json.loads(run("status", "--json").stdout)["nodes"][0]
    assert (hot["load"]["memory"], hot["requested"]["memory"]) == (95, 10)
    assert "memory assigned" in run("status").stdout
    assert run("best-node", "--memory", "1GiB").stdout == "b\n"
    # The requests would fit on one node, but 10.5 GiB are in use.
    assert json.loads(run("check", "--json").stdout)["failover"] == {"a": False, "b": False}


def test_one_node_without_metrics_does_not_stop_the_others(bed, moves, run):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aacccc", uses=HOT)
    bed.metrics.missing.add("c")
    assert moves() == [("web", "b")]
    warnings = json.loads(run("plan", "--json").stdout)["warning_causes"]
    assert has(warnings, KubernetesWarning.NO_RECENT_METRICS, nodes=["c"])


def test_without_metrics_only_balancing_by_requests_moves(bed, moves, run):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa", memory="4Gi")
    bed.metrics.down = True
    assert moves("--mode", "assigned") == [("web", "b")]
    snapshot = json.loads(run("snapshot").stdout)
    assert [each["used"]["memory"] for each in snapshot["workloads"]] == [None, None]
    assert remedies(snapshot["warning_causes"][0]) == [("balance.mode", "assigned")]


def test_a_sidecar_adds_to_the_request(bed, moves, run):
    bed.node("a")
    bed.node("b", cpu="600m")
    sidecar = container("side", cpu="200m") | {"image": "none", "restartPolicy": "Always"}
    bed.deployment("web", on="aa", cpu="500m", spec={"initContainers": [sidecar]}, uses=HOT)
    assert moves() == []
    assert has(
        why(run, bed, "web"), Barred.NO_ROOM, resource="cpu", mode="assigned", short_by=pytest.approx(0.1)
    )


def test_the_plan_names_the_budgets_that_would_refuse(bed, run):
    bed.nodes("a", "b")
    bed.daemon_set("logs", wait=False)
    bed.deployment("web", on="aa", wait=False)
    bed.deployment("lone", on="a", uses={"memory": "8Gi"})
    bed.budget("lone", "strict", minAvailable=1)
    for name in ("one", "two"):
        bed.budget("web", name, maxUnavailable=1)
    plan = json.loads(run("plan", "--json").stdout)
    assert plan["waves"] == []
    assert has(plan["unresolved"][0]["cause"], NoEviction.PDB_BLOCKS, pdb="default/strict")
    drain = json.loads(run("plan", "--drain", "a", "--json", expect=1).stdout)
    [move] = (move for wave in drain["waves"] for move in wave)
    assert move["name"].startswith("lone") and "default/strict" in move["awaits"]
    reasons = [each["cause"] for each in drain["unresolved"] if each["purpose"] == "drain"]
    assert [has(one, NoEviction.SEVERAL_PDBS, pdbs=["default/one", "default/two"]) for one in reasons] == [
        True
    ] * 2


def test_a_volume_keeps_a_pod_in_its_zone(bed, moves, run):
    bed.node("a", labels={ZONE: "1"})
    bed.node("b", labels={ZONE: "2"})
    volume = bed.volume("data", nodes=["1"], key=ZONE, mode="ReadWriteMany")
    bed.deployment("db", on="aa", spec={"volumes": [volume]}, uses=HOT)
    assert moves() == []
    assert has(why(run, bed, "db"), PodPin.VOLUME_AFFINITY, claim="data", terms=[f"{ZONE}=1"])
