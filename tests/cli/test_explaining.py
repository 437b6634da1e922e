"""why, what-if, best-node, check, and the cost beside its bound."""

import json

import pytest

from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Cost, Left, NodeIs, Stays, Wrong
from trimtab.model.plan import Plan, Unresolved
from trimtab.planning.explain.summary import cost_summary
from trimtab.planning.rules.capacity import Shortage
from trimtab.text.say import say

UNDONE = (Unresolved(reason="a spread"),)


@pytest.fixture
def run(lopsided, saved):
    return lambda *words, **options: trimtab_in_process(*words, "--snapshot", saved(lopsided), **options)


@pytest.fixture
def ask(run):
    return lambda *words, **options: json.loads(run(*words, "--json", **options).stdout)


@pytest.mark.parametrize(
    ("fields", "kind", "gap"),
    [
        ({"cost": 120, "floor": 120}, Cost.COST_OPTIMAL, None),
        ({"cost": 110, "floor": 100}, Cost.COST_ABOVE_BOUND, 10),
        ({"cost": 100.01, "floor": 100}, Cost.COST_ABOVE_BOUND, 0.1),
        ({"cost": 5, "floor": 0}, Cost.COST_ABOVE_BOUND, None),
        ({"cost": 60, "floor": 60, "unresolved": UNDONE}, Cost.COST_PARTIAL, None),
        ({"cost": 60}, Cost.COST_UNBOUNDED, None),
        ({"unresolved": UNDONE}, Cost.COST_UNBOUNDED, None),
        ({}, Cost.COST_OPTIMAL, None),
    ],
)
def test_only_a_plan_that_reaches_every_goal_at_its_bound_is_optimal(fields, kind, gap):
    assert has(cost_summary(Plan(waves=(), **fields)), kind, gap=gap, bound=fields.get("floor"))


def test_a_plan_prints_its_cost_beside_the_bound(run):
    assert say(Cause(Cost.COST_OPTIMAL, cost=120, bound=120)) in run("plan").stdout


def test_a_plan_without_moves_prints_no_cost(run):
    assert "Cost" not in run("plan", "--balance", "none").stdout


def test_why_agrees_with_the_plan_for_the_same_flags(run, ask):
    [move] = ask("plan", "--max-moves", 1)["waves"][0]
    account = ask("why", move["name"], "--max-moves", 1)
    assert (account["target"], account["reason"]) == (move["to"], move["reason"])
    assert ask("why", "108")["target"] is None
    assert [" ".join(line.split()) for line in run("why", "108", "--to", "c").stdout.splitlines()] == [
        f"vm-108 (108) stays on b. {say(Cause(Stays.OTHER_MOVES_SUFFICE))}",
        "c allowed memory spread 20 (+20), plan cost 2 min 30 s (+30 s).",
    ]


def test_restarts_are_not_shown_with_the_time_or_the_cost_of_migrations(run):
    lines = [" ".join(line.split()) for line in run("plan", "--fail", "b").stdout.splitlines()]
    assert len([line for line in lines if "b -> c restart" in line]) == 2
    assert not [line for line in lines if line.startswith(("Cost", "Estimated time"))]


def test_a_failure_names_those_that_cannot_restart_in_every_command(lopsided, run, ask):
    lopsided["workloads"][8]["allowed_nodes"] = ["b"]
    plan = ask("plan", "--fail", "b", "--balance", "none", expect=1)
    assert [(entry["workload"], entry["proven"]) for entry in plan["unresolved"]] == [("108", True)]
    assert kinds(ask("why", "108", "--fail", "b")["cause"])[:2] == [Wrong.ON_FAILED_NODE, Left.IMPOSSIBLE]
    for command in ("status", "check", "best-node"):
        assert "vm-108 (108) cannot restart" in run(command, "--fail", "b").stderr
    assert [node["workloads"] for node in ask("status", "--fail", "b")["nodes"]] == [8, 1, 3]


def test_added_nodes_take_their_share(ask):
    added = ("--add-node", "d", "--add-node", "e:like=a,memory=200GiB,cpu=64")
    assert {move["to"] for wave in ask("plan", *added)["waves"] for move in wave} == {"d", "e"}
    assert ask("best-node", "--memory", "20GiB", *added)["candidates"][0] == {
        "node": "e",
        "load": 10,
        "refusal": None,
    }
    assert list(ask("check", *added)["failover"]) == list("abcde")


def test_a_what_if_changes_nothing_and_its_plan_cannot_be_applied(crowded, saved):
    plan = crowded.json("plan", "--fail", "a", "--add-node", "d")
    assert len(plan["waves"][0]) == 3
    assert "trimtab-what-if/1" in crowded.run("apply", "--plan", saved(plan), "--yes", expect=2).stderr
    for command in (["apply"], ["drain", "a"]):
        for flag in ("--fail", "--add-node"):
            assert "No such option" in crowded.run(*command, flag, "b", "--yes", expect=2).stderr
    assert crowded.changes == []


def test_best_node_says_which_node_it_passed_over_for_an_unknown_load(lopsided, run):
    assert run("best-node").stderr == ""
    lopsided["workloads"][8]["used"] = {"memory": 2**30, "cpu": None}
    result = run("best-node")
    assert result.stdout == "c\n"
    assert say(Cause(NodeIs.NOT_RANKED, nodes=["b"])) in result.stderr


def test_best_node_obeys_tags_and_gives_each_refusal(lopsided, run):
    lopsided["rules"] = [{"name": "plb_anti_affinity_web", "kind": "apart", "workloads": ["108"]}]
    assert run("best-node", "--tags", "prod,PLB_anti_affinity_web").stdout == "c\n"
    flags = ("--tags", "plb_anti_affinity_web;plb_pin_a", "--tags", "plb_pin_b", "--memory", "34G")
    result = run("best-node", *flags, expect=1)
    assert result.stdout == ""
    assert f"a: {say(Shortage('used', 'memory', 14 * 2**30).on('a'))}" in result.stderr
    assert "plb_anti_affinity_web keeps it apart from vm-108 (108) on b" in result.stderr
    assert "plb_pin_a and plb_pin_b" in result.stderr


def test_failover_is_a_flag_of_check_and_plan(ask):
    assert ask("check", "--failover", 2)["at_once"] == 2
    assert ask("plan", "--failover", 1)["goal"]["failover"] == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("plan --fail z", "there is no node 'z'"),
        ("plan --add-node a", "already a node 'a'"),
        ("plan --add-node d:like=z", "there is no node 'z'"),
        ("plan --add-node d:memroy=1GiB", "did you mean 'memory'"),
        ("plan --add-node d:memory=256", "needs a unit"),
        ("plan --add-node d:cpu=0", "cpu: should be greater than 0"),
        ("plan --add-node d:memory=0", "memory: should be greater than 0"),
        ("plan --add-node d:256GiB", "should be NAME, "),
        ("plan --add-node memory=256GiB", "should be NAME, "),
        ("check --failover -1", "--failover: "),
        ("why nobody", "there is no workload 'nobody'"),
        ("why 100 --to z", "there is no node 'z'"),
        ("best-node --cpu many", "--cpu: "),
        ("best-node --tags plb_afinity_x", "no meaning for plb_afinity_x"),
        ("best-node --tags plb_pin_z", "there is no node 'z'"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(run, words, said):
    result = run(*words.split(), expect=2)
    assert (said in result.stderr, result.stdout) == (True, "")
