"""Each kind of rule has one meaning, in whatever form it is asked for."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest

import trimtab
from tests.support.causes import has, kinds
from tests.support.clusters import cluster, guests, node, random_case, with_relations
from tests.support.judging import faults, is_broken
from tests.support.planning import make_plan
from tests.support.seeds import seeds
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred, Summary
from trimtab.model.snapshot import Node, Rule, Snapshot, Workload
from trimtab.planning.packing.packer import Greedy
from trimtab.planning.packing.problem import PackingProblem, Room
from trimtab.planning.placement import Placement
from trimtab.planning.rules.kinds import KINDS, breach, constraint_of
from trimtab.planning.search.rule_table import RuleTable

ZONED = [node(name, labels={"zone": zone}) for name, zone in zip("abcd", "xxyz", strict=True)]


def planned(snapshot, **options):
    return make_plan(snapshot, Goal(**{"balance": ()} | options))


def rule(kind, workloads, others="", **fields):
    return Rule(
        name=kind, kind=kind, workloads=tuple(workloads.split()), others=tuple(others.split()), **fields
    )


def test_two_lists_are_kept_apart_though_each_may_share_a_node():
    snapshot = cluster("a b c", *guests(a=[1, 1], b=[1], c=[50]), rule("apart", "a0 a1", "b0"))
    assert planned(snapshot, drain=("a",)).destinations == {"a0": "c", "a1": "c"}


def test_a_workload_is_brought_near_one_of_the_others():
    snapshot = cluster("a b c", *guests(a=[1], b=[9], c=[9]), rule("near", "a0", "b0"))
    [move] = planned(snapshot).moves
    assert (move.workload, move.target, move.purpose) == ("a0", "b", "repair")


def test_the_one_that_is_followed_moves_first_and_is_not_left_behind():
    snapshot = cluster("a b", *guests(a=[9, 1]), rule("near", "a0", "a1"))
    assert planned(snapshot, balance=("memory",), tolerance=1).moves == []
    [(first, second)] = planned(snapshot, drain=("a",)).waves
    assert (first.workload, second.workload) == ("a1", "a0")
    assert first.group == second.group is not None


def test_a_skew_is_repaired_one_move_at_a_time():
    plan = planned(cluster("a b c", *guests(a=[1] * 6), rule("spread", "a0 a1 a2 a3 a4 a5")))
    assert Counter(plan.destinations.values()) == {"b": 2, "c": 2}
    assert len(plan.waves) == 4


def test_a_drain_stays_within_the_zone_that_the_skew_needs():
    snapshot = cluster(
        "", *ZONED, *guests(a=[1], b=[60], c=[1], d=[1]), rule("spread", "a0 c0 d0", topology="zone")
    )
    assert planned(snapshot, drain=("a",)).destinations == {"a0": "b"}
    [entry] = planned(snapshot, drain=("c",)).undrained
    assert has(entry.reason, Barred.RULE_FORBIDS, rule="spread")


def test_nodes_that_a_skew_does_not_count_are_not_places_to_spread_to():
    snapshot = cluster("a b c", *guests(a=[1, 1], b=[1, 1]), rule("spread", "a0 a1 b0 b1", nodes=("a", "b")))
    assert kinds(planned(snapshot).verdict) == [Summary.NOTHING_TO_MOVE]


@pytest.mark.parametrize(
    ("relation", "failed", "restarts"),
    [
        (rule("spread", "a0 c0 d0", topology="zone"), "a", True),
        (rule("spread", "a0 c0 d0", topology="zone"), "c", False),
        (rule("near", "c0", "a0", topology="zone"), "c", True),
        (rule("apart", "c0", "a0 d0", topology="zone"), "c", False),
        (rule("apart", "c0", "a0 d0"), "c", True),
    ],
)
def test_a_restart_obeys_them(relation, failed, restarts):
    room = Room(cluster("", *ZONED, *guests(a=[1], c=[1], d=[1]), relation))
    assert (Greedy(PackingProblem(room, (failed,))).pack() is not None) == restarts


@pytest.mark.parametrize("seed", range(30))
def test_the_search_foresees_what_each_single_move_does_to_each_rule(seed):
    snapshot = with_relations(random_case(seed)[0], seed)
    names, keys = list(snapshot.node_by_name), list(snapshot.workload_by_id)
    home = np.array([names.index(each.node) for each in snapshot.workloads])
    table = RuleTable(snapshot, {key: unit for unit, key in enumerate(keys)}, home)
    census = table.census(home)
    node_of = {each.id: each.node for each in snapshot.workloads}.get
    assert np.floor(census.breach).tolist() == [breach(snapshot, each, node_of) for each in snapshot.rules]
    for unit, target in np.ndindex(len(keys), len(names)):
        _, rules, change = table.changes(census, np.array([unit]), np.array([target]))
        after = table.census(np.where(np.arange(len(keys)) == unit, target, home))
        assert change == pytest.approx((after.breach - census.breach)[rules])


@pytest.mark.parametrize("seed", seeds(0, 6, 12, 30))
def test_plans_on_random_clusters_are_safe_and_final(seed):
    snapshot, goal = random_case(seed, most_nodes=5, most_guests=16)
    snapshot = with_relations(snapshot, seed)
    plan = make_plan(snapshot, goal)
    assert faults(snapshot, plan) == []
    after = snapshot.with_placement(plan.destinations)
    assert not plan.moves or make_plan(after, goal).moves == []
    where = {each.id: each.node for each in after.workloads}
    broken = {each.name for each in after.rules if is_broken(after, each, where)}
    assert broken == {entry.rule for entry in plan.unresolved if entry.rule}


def single_rules(seed):
    """Each of a random cluster's rules by itself, hard, among nodes that take anything."""
    snapshot = with_relations(random_case(seed)[0], seed)
    nodes = tuple(Node(name=each.name, capacity={}, labels=each.labels) for each in snapshot.nodes)
    workloads = tuple(Workload(id=each.id, node=each.node) for each in snapshot.workloads)
    for each in snapshot.rules:
        yield Snapshot(nodes=nodes, workloads=workloads, rules=(replace(each, strict=True),))


@pytest.mark.parametrize("seed", range(40))
def test_placement_the_search_and_the_explanations_agree_on_each_move(seed):
    for snapshot in single_rules(seed):
        [only], names, keys = snapshot.rules, list(snapshot.node_by_name), list(snapshot.workload_by_id)
        homes, placement = {each.id: each.node for each in snapshot.workloads}, Placement(snapshot)
        constraint, home = constraint_of(snapshot, only), np.array([names.index(homes[key]) for key in keys])
        table = RuleTable(snapshot, {key: unit for unit, key in enumerate(keys)}, home)
        before = constraint.breach(homes.get)
        for key, target in ((key, name) for key in only.members for name in names if name != homes[key]):
            where = homes | {key: target}
            after, refusal = constraint.breach(where.get), placement.group_refusal({key: target})
            assert bool(after) == is_broken(snapshot, only, where)
            assert refusal or after <= before
            if not before:
                census = table.census(np.array([names.index(where[each]) for each in keys]))
                assert np.floor(census.breach).sum() == after
                assert bool(refusal) == bool(after)
                assert refusal or constraint.domain(target) in constraint.open_domains([key], homes.get)


@pytest.mark.parametrize("seed", range(40))
def test_a_packing_keeps_a_rule_that_holds_and_finds_any_place_for_one_member(seed):
    for snapshot in single_rules(seed):
        [only], homes = snapshot.rules, {each.id: each.node for each in snapshot.workloads}
        for failed in () if breach(snapshot, only, homes.get) else snapshot.node_by_name:
            problem = PackingProblem(Room(snapshot), (failed,))
            where, lost = Greedy(problem).pack(), [key for key in only.members if homes[key] == failed]
            # The others of a `near` rule are not drawn to their followers, and a spread is estimated.
            if only.kind == "spread" or (only.kind == "near" and set(lost) & set(only.others)):
                continue
            if where is not None:
                assert not breach(snapshot, only, (homes | problem.destinations(where)).get)
            elif len(lost) == 1:
                others = snapshot.node_by_name.keys() - {failed}
                assert all(breach(snapshot, only, (homes | {lost[0]: name}).get) for name in others)


def test_every_kind_of_rule_has_a_meaning():
    assert {kind for kind, _ in KINDS} == set(get_args(get_type_hints(Rule)["kind"]))


def test_only_the_rules_and_their_array_form_ask_for_a_kind():
    """The model defines the kinds. The platforms, the shims and the simulator translate them."""
    root, names = Path(trimtab.__file__).parent, {kind for kind, _ in KINDS}
    asking = set()
    for path in root.rglob("*.py"):
        if path.relative_to(root).parts[0] in ("model", "platforms", "compat", "simulation"):
            continue
        text = path.read_text()
        compared = re.findall(r'\.kind (?:==|!=|in|not in) [({]?"(\w+)"', text)
        of_users = path.parent.name == "user_rules"  # those have kinds of their own
        if re.search(r"\.is_plain\b" if of_users else r"\brule\.kind\b|\.is_plain\b", text) or names & set(
            compared
        ):
            asking.add(path.relative_to(root).as_posix())
    assert asking == {"planning/rules/kinds.py", "planning/search/rule_table.py"}


def test_those_of_one_side_may_restart_in_one_domain_when_both_sides_fail():
    snapshot = cluster("a b c", *guests(a=[1, 1, 1]), rule("apart", "a0 a1", "a2"))
    first, second, other = Greedy(PackingProblem(Room(snapshot), ("a",))).pack()
    assert first == second != other
