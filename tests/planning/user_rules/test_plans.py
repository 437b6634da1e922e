"""Rules from the config and from tags, on a simulated cluster."""

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, Rows, apart, term
from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.simulated import vm
from trimtab.config.settings import Settings
from trimtab.model.goal import Goal
from trimtab.model.kinds.rules import RuleHold, RulePin, RuleState, RuleWarning
from trimtab.planning import planner
from trimtab.planning.best_node import rank_nodes
from trimtab.planning.explain.why import account_of
from trimtab.planning.new_guest.arrival import newcomer_in
from trimtab.planning.problems import open_problems
from trimtab.planning.request import PlanRequest
from trimtab.planning.user_rules.listing import rules_in_force
from trimtab.planning.what_if import NewNode, after_restarts, with_failures, with_nodes
from trimtab.platforms.kubernetes.reading.translation import snapshot_of
from trimtab.simulation.cluster import Node
from trimtab.simulation.faults import HttpError, NodeLoss
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity, ResourceAffinity

GPU = {"name": "gpu", "kind": "node-affinity", "guests": "tag:gpu", "nodes": "c*", "exclusive": True}
TRAIN = vm(120, "c", tags=["gpu"])


def observed(*parts, **options):
    return Rig(*parts, **options).platform.observe()


def planned(snapshot, **goal):
    return planner.plan(snapshot, PlanRequest(Goal(**goal)))


def moves(snapshot, **goal):
    return planned(snapshot, **goal).destinations


def listed(snapshot):
    return {rule.name: rule for rule in rules_in_force(snapshot)}


def test_each_selector_means_the_same_under_every_key():
    guests = (
        vm(100, "a", name="DB-a"),
        vm(101, "a", tags=["dc"]),
        vm(110, "a", pool="prod/db"),
        vm(1000, "a", pool="prod"),
    )
    matches = {"100": "100", "101-999": "101 110", "db-*": "100", "tag:D*": "101", "pool:prod": "1000"}
    rules = [{"name": one, "kind": "ignore", "guests": one} for one in matches if ":" not in one]
    rules += [{"name": "tag", "kind": "ignore", "guests": "tag:D*"}]
    snapshot = observed(*guests, rules=rules, guests={"ignore": "pool:prod"})
    assert [" ".join(rule.guests) for rule in rules_in_force(snapshot)] == list(matches.values())
    assert not any(each.movable for each in snapshot.workloads)
    assert snapshot.warnings == ()


def test_a_pool_takes_the_new_words_and_node_selectors():
    pools = {"db": {"rule": "anti-affinity", "pin": ["b*", "label:rack=r2"]}}
    guests = (vm(100, "a", pool="db"), vm(101, "a", pool="db"))
    snapshot = observed(*guests, guests={"pools": pools}, nodes={"labels": {"c": {"rack": "r2"}}})
    assert sorted(moves(snapshot).values()) == ["b", "c"]


def test_anti_affinity_by_rack_is_repaired():
    rule = {"kind": "anti-affinity", "guests": "100-101", "topology": "rack"}
    labels = {"a": {"rack": "1"}, "b": {"rack": "1"}, "c": {"rack": "2"}}
    snapshot = observed(vm(100, "a"), vm(101, "b"), rules=[rule], nodes={"labels": labels})
    assert list(moves(snapshot).values()) == ["c"]


@pytest.mark.parametrize(
    "options",
    [
        {"rules": [{"name": "db", "kind": "drain-only", "guests": "guest-*"}]},
        {"rules": [{"name": "db", "kind": "ignore", "guests": "guest-*", "strict": False}]},
        {"rules": [{"name": "db", "kind": "ignore", "guests": "guest-*"}], "search": {"relax": "db"}},
    ],
    ids=["drain-only", "soft", "relaxed"],
)
def test_never_balanced_but_evacuated(options):
    snapshot = observed(vm(100, "a", 30), vm(101, "a", 30), **options)
    plan = planned(snapshot)
    assert plan.moves == []
    assert has(account_of(snapshot, plan, "100").reason, RuleHold.DRAIN_ONLY_RULE, rule="db")
    assert len(moves(snapshot, drain=("a",), relax=("db",))) == 2


def test_guests_whose_tags_nearly_match_stay():
    tags = ("Trimtab_Ignore", "plb-ignore", "plb_ignore")
    snapshot = observed(*(vm(100 + at, "a", 20, tags=[tag]) for at, tag in enumerate(tags)))
    assert moves(snapshot) == moves(snapshot, drain=("a",)) == {}
    assert has(snapshot.warnings, RuleWarning.TAG_HOLDS_GUESTS, tag="plb-ignore", closest="plb_ignore")


def test_no_member_joins_the_guest_whose_tag_is_misspelt():
    guests = (vm(100, "a", tags=["plb_anti_affinity_x"]), vm(101, "b", tags=["plb_antiafinity_x"]))
    assert moves(observed(*guests, vm(102, "c", 50)), drain=("a",)) == {"100": "c"}


def test_two_spellings_of_one_group_are_warned_of():
    guests = (vm(100, "a", tags=["plb_anti_affinity_x"]), vm(101, "b", tags=["trimtab_anti_affinity_x"]))
    assert has(observed(*guests).warnings, RuleWarning.TAGS_SPLIT_GROUP)


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"tags": ["trimtab_pin_zz"]}, {}),
        ({"pool": "p"}, {"guests": {"pools": {"p": {"pin": "zz*"}}}}),
        ({}, {"rules": [{"kind": "node-affinity", "guests": "*", "nodes": "label:gpu=yes"}]}),
    ],
    ids=["tag", "pool", "config"],
)
def test_a_hard_pin_that_matches_no_node_frees_nobody(fields, options):
    snapshot = observed(vm(100, "a", 30, **fields), vm(101, "a", 30, **fields), **options)
    drain = planned(snapshot, drain=("a",))
    assert moves(snapshot) == drain.destinations == {}
    assert has(drain.undrained[0].reason, RulePin.PIN_WITHOUT_NODES)
    assert snapshot.warnings
    assert [rule.holds for rule in rules_in_force(snapshot)] == [False]


def test_exclusive_nodes_lose_strangers_and_gain_members():
    snapshot = observed(vm(100, "c"), vm(121, "a", tags=["gpu"]), vm(900, "c", template=True), rules=[GPU])
    plan = planned(snapshot)
    assert (plan.destinations["121"], plan.destinations.keys()) == ("c", {"100", "121"})
    assert has(listed(snapshot)["gpu"].reason, RuleState.OTHERS_ON_RESERVED_NODES, workloads=["100"])
    assert listed(snapshot.with_placement(plan.destinations))["gpu"].holds


def test_nothing_sends_another_guest_to_an_exclusive_node():
    snapshot = observed(vm(100, "a", 30), vm(101, "a", 30), vm(102, "b", 60), TRAIN, rules=[GPU])
    assert "c" not in moves(snapshot).values()
    assert list(moves(snapshot, drain=("a",)).values()) == ["b"]
    assert "c" in moves(snapshot, drain=("a",), relax=("gpu",)).values()
    restarted = after_restarts(with_failures(snapshot, ["a"]))
    assert [each.id for each in restarted.workloads if each.node == "c"] == ["120"]
    for tags, open_nodes in (((), ["a", "b"]), (("gpu",), ["c"])):
        ranked = rank_nodes(snapshot, Goal(), newcomer_in(snapshot, {}, tags))
        assert [one.node for one in ranked if not one.refusal] == open_nodes


def test_a_soft_exclusive_node_is_a_drains_last_resort():
    soft = [GPU | {"strict": False}]
    snapshot = observed(vm(100, "a", 30), vm(101, "a", 30), vm(102, "b", 60), TRAIN, rules=soft)
    assert "c" not in moves(snapshot).values()
    assert sorted(moves(snapshot, drain=("a",)).values()) == ["b", "c"]
    assert rank_nodes(snapshot, Goal(), newcomer_in(snapshot, {}))[-1].node == "c"


def test_an_added_node_is_selected_by_its_own_name():
    grown = with_nodes(
        observed(vm(100, "a"), TRAIN, rules=[GPU]), [NewNode(name="c2"), NewNode(name="d", like="c")]
    )
    assert [each.allowed_nodes for each in grown.workloads] == [("a", "b", "d"), ("c", "c2")]


def test_an_exclusive_rule_without_guests_moves_nobody_off():
    snapshot = observed(vm(100, "a"), vm(120, "c", tags=["gpus"]), rules=[GPU])
    assert (moves(snapshot), snapshot.workload_by_id["100"].allowed_nodes) == ({}, ("a", "b"))
    assert has(snapshot.warnings, RuleWarning.SELECTS_NO_GUEST, rule="gpu", closest="tag:gpus")
    assert listed(snapshot)["gpu"].holds is None


def test_a_node_of_two_exclusive_rules_is_open_to_the_guests_of_both():
    other = GPU | {"name": "cad", "guests": 121, "nodes": "b, c"}
    snapshot = observed(vm(100, "a"), TRAIN, vm(121, "c"), rules=[GPU, other])
    assert [each.allowed_nodes for each in snapshot.workloads] == [("a",), ("c",), ("b", "c")]


def test_contradictions_move_nothing_and_are_named():
    rules = [
        {"name": "here", "kind": "node-affinity", "guests": 100, "nodes": "b"},
        {"name": "there", "kind": "node-affinity", "guests": 100, "nodes": "c"},
        {"name": "with", "kind": "affinity", "guests": "101-102"},
        {"name": "without", "kind": "anti-affinity", "guests": "101-102"},
    ]
    snapshot = observed(vm(100, "a"), vm(101, "a"), vm(102, "a"), rules=rules)
    assert moves(snapshot) == {}
    assert has(snapshot.warnings, RuleWarning.PINS_CONTRADICT, rules=["here", "there"], workloads=["100"])
    assert has(snapshot.warnings, RuleWarning.GROUPS_CONTRADICT, rules=["with", "without"])


def test_an_ha_rule_wins_and_is_listed():
    rules = [
        {"name": "mine", "kind": "node-affinity", "guests": 100, "nodes": "b"},
        {"name": "pair", "kind": "affinity", "guests": "101-102"},
    ]
    of_ha = (NodeAffinity("home", [100], {"a": 1}), ResourceAffinity("split", [101, 102], "negative"))
    ha = {vmid: HaResource() for vmid in (100, 101, 102)}
    snapshot = observed(vm(100, "a"), vm(101, "a"), vm(102, "b"), *of_ha, ha=ha, rules=rules)
    assert moves(snapshot) == {}
    assert has(snapshot.warnings, RuleWarning.PINS_CONTRADICT, rules=["ha:home", "mine"])
    assert has(snapshot.warnings, RuleWarning.GROUPS_CONTRADICT, rules=["pair", "ha:split"])
    assert {name: (rule.source, rule.holds) for name, rule in listed(snapshot).items()} == {
        "mine": ("config", False),
        "pair": ("config", False),
        "ha:home": ("ha", True),
        "ha:split": ("ha", True),
    }


def test_an_ha_group_is_listed_even_if_it_binds_no_move():
    group = HaGroup("g", {"b": 1}, nofailback=True)
    rule = listed(observed(vm(100, "a"), group, ha={100: HaResource(group="g")}, version="8.4"))["ha:g"]
    assert (rule.nodes, rule.strict, rule.holds) == (("b",), False, False)


def test_a_guest_without_a_known_name_may_be_a_member():
    rig = Rig(
        Node("d"),
        vm(100, "a", name="db-1"),
        vm(101, "c", name="db-2"),
        rules=[{"name": "db", "kind": "anti-affinity", "guests": "db-*", "topology": "rack"}],
        nodes={"labels": {name: {"rack": rack} for name, rack in zip("abcd", "1223", strict=True)}},
    )
    rig.sim.inject(NodeLoss("c"), HttpError(path="*/not-backed-up"))
    rig.clock.sleep(600)
    snapshot = rig.platform.observe()
    assert snapshot.workloads[0].allowed_nodes == ("a", "d")
    assert has(snapshot.warnings, RuleWarning.NAMES_UNKNOWN, rules=["db"], workloads=["101"])


def test_idle_reserved_nodes_are_no_imbalance():
    level = observed(vm(100, "a", 50), vm(101, "a", 4), vm(102, "b", 46), TRAIN, rules=[GPU])
    plan = planned(level)
    assert (plan.moves, plan.unresolved, open_problems(level, Goal())) == ([], (), [])
    assert has(plan.verdict, RuleState.BALANCED_WITHIN_SETS)


def test_reserved_nodes_are_balanced_among_themselves():
    gpus = (vm(120 + at, "c", 10, tags=["gpu"]) for at in range(4))
    snapshot = observed(Node("c2"), vm(100, "a", 70), vm(101, "b", 70), *gpus, rules=[GPU])
    assert list(moves(snapshot).values()) == ["c2", "c2"]
    plan = planned(snapshot, failover=1)
    assert [entry for entry in plan.unresolved if entry.purpose == "balance"] == []
    assert moves(snapshot.with_placement(plan.destinations), failover=1) == {}
    assert len(moves(snapshot, max_moves=1)) == 1


def test_the_rules_of_pods_are_listed():
    rows = Rows(a="1", b="2")
    rows.add("gpu", "ab", {"nodeSelector": {HOSTNAME: "a"}})
    rows.add("edge", "ab", apart(term("edge", HOSTNAME)))
    found = rules_in_force(snapshot_of(rows.reading(), Settings()))
    assert [(rule.source, rule.kind, len(rule.guests), rule.holds) for rule in found] == [
        ("kubernetes", "anti-affinity", 2, True),
        ("inferred", "spread", 4, True),
        ("kubernetes", "node-affinity", 2, False),
    ]


def test_a_node_whose_rack_is_unknown_takes_no_member_of_a_hard_rule_and_is_named():
    rule = {"name": "db", "kind": "anti-affinity", "guests": "100-101", "topology": "rack"}
    nodes = {"labels": {"a": {"rack": "1"}, "b": {"rack": "2"}}}
    snapshot = observed(vm(100, "a"), vm(101, "b"), rules=[rule], nodes=nodes)
    assert moves(snapshot, drain=("a",)) == {}
    assert has(snapshot.warnings, RuleWarning.DOMAIN_UNKNOWN, rule="db", nodes=["c"])
    assert moves(snapshot, drain=("a",), relax=("db",)).keys() == {"100"}
    assert moves(observed(vm(100, "c"), vm(101, "b"), rules=[rule], nodes=nodes), balance=()) == {}
