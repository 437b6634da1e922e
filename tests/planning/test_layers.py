"""Hosts with a cluster in their guests, as values."""

import json
from dataclasses import replace

import pytest

from tests.support.causes import remedies
from trimtab.execution.saved_plans import reviewed
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.errors import InputError, PlatformError
from trimtab.model.goal import Goal
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Machine, Node, Snapshot, Workload
from trimtab.planning.layers.join import joined, match, without_inner
from trimtab.planning.layers.losses import losses, relief_by_node
from trimtab.planning.layers.plan import Layers, inner_after
from trimtab.planning.layers.shutdowns import with_shutdowns
from trimtab.planning.planner import make_plan
from trimtab.planning.roll.plan import plan_roll
from trimtab.planning.roll.shutdowns import as_overhead
from trimtab.text.json import to_json

REPAIR = Goal(balance=())
CONTROL = {"roles": ("control-plane", "voter")}
plan_layers = Layers(make_plan, make_plan).plan


def guest(name, host="a", size=5, **fields):
    return Workload(**{"id": name, "name": name, "node": host, "used": {"memory": size}} | fields)


def node(name, **machine):
    return Node(name=name, capacity={"memory": 100}, machine=Machine(**machine))


def pods(owner, *nodes, **fields):
    return [
        Workload(id=f"{owner}-{n}", owner=owner, node=on, cost=10, **fields) for n, on in enumerate(nodes)
    ]


def hosts_of(*guests):
    hosts = tuple(Node(name=name, capacity={"memory": 100}) for name in "abc")
    return Snapshot(platform="metal", nodes=hosts, workloads=guests)


def both(guests, workloads=(), extra=()):
    nodes = [node(one.name, **CONTROL if one.name.startswith("cp") else {}) for one in guests]
    return joined(hosts_of(*guests), Snapshot(nodes=(*nodes, *extra), workloads=tuple(workloads)))


def at_risk(snapshot, plan=None):
    inner = snapshot.inner
    if plan:
        inner = inner_after(snapshot, inner, plan).with_placement(plan.inner.destinations)
        snapshot = snapshot.with_placement(plan.destinations)
    found = {host: ["quorum"] * one.quorum + [*one.services] for host, one in losses(snapshot, inner).items()}
    return {host: lost for host, lost in found.items() if lost}


GUESTS = hosts_of(
    guest("one", id="1", uuid="AA"),
    guest("two.lan", id="2", uuid="bb"),
    guest("twin", id="3", uuid="cc"),
    guest("twin", id="4", uuid="cc"),
    guest("plain", id="5"),
    guest("plain", id="6", kind="template"),
)


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        (node("one", provider_id="metal://lab/2"), "2"),
        (node("one", provider_id="metal://BB"), "2"),
        (node("twin", provider_id="metal://lab/4", uuid="cc"), "4"),
        (node("one", provider_id="cloud://lab/2"), "1"),
        (node("two", uuid="aa"), "1"),
        (node("TWO"), "2"),
        (node("one.example.org"), "1"),
        (node("plain", uuid="ff"), "5"),
        (node("two.example.org"), "no guest has"),
        (node("twin"), "its name fits twin (3) and twin (4) alike"),
        (node("plain", uuid="cc"), "its UUID fits twin (3) and twin (4) alike"),
        (node("x", provider_id="metal://other/1", uuid="ff"), "which has another UUID"),
        (node("one", uuid="ff"), "which has another UUID"),
    ],
)
def test_a_node_is_matched_by_the_first_clue_and_never_by_a_guess(asked, found):
    matching = match(GUESTS, Snapshot(nodes=(asked,)))
    if found.isdigit():
        assert (matching.guests, matching.unmatched) == ({asked.name: found}, {})
    else:
        assert (matching.guests, found in matching.unmatched[asked.name]) == ({}, True)


def test_two_nodes_do_not_share_a_guest():
    matching = match(GUESTS, Snapshot(nodes=(node("one"), node("old", uuid="aa"))))
    assert matching.guests == {}
    assert list(matching.warnings()) == ["the host of one and old is not known: they all point to one (1)"]


def test_losses_count_only_what_is_up_and_no_jobs():
    guests = [guest("cp1"), guest("cp2", "b"), guest("cp3", "c")]
    workloads = [
        *pods("web", "cp1", "cp1", "cp3"),
        *pods("job", "cp2", "cp2", finite=True),
        *pods("db", "cp2"),
    ]
    assert at_risk(both(guests, workloads)) == {}
    snapshot = both([*guests[:2], guest("cp3", "c", running=False)], workloads)
    assert at_risk(snapshot) == {"a": ["quorum", "web"], "b": ["quorum"]}
    assert losses(snapshot, snapshot.inner)["b"].lone_replicas == ("db",)


@pytest.mark.parametrize(
    ("cost", "services", "fixed", "moved"),
    [
        (7, 1, None, (1, 0)),
        (30, 1, None, (0, 1)),
        (30, 4, None, (1, 0)),
        (30, 1, "pods", (1, 0)),
        (7, 1, "guests", (0, 1)),
    ],
)
def test_the_cheaper_layer_repairs_a_service(cost, services, fixed, moved):
    guests = [guest(name, host, cost=cost, movable=fixed != "guests") for name, host in ("1a", "2a", "3b")]
    workloads = [pod for n in range(services) for pod in pods(f"s{n}", "1", "2", movable=fixed != "pods")]
    snapshot = both(guests, workloads)
    plan = plan_layers(snapshot, REPAIR)
    assert (len(plan.moves), len(plan.inner.moves)) == moved
    assert (at_risk(snapshot, plan), plan.unresolved, plan.inner.unresolved) == ({}, (), ())


def test_one_plan_repairs_some_services_by_guests_and_others_by_pods():
    guests = [guest("1", cost=7), guest("2", cost=7), guest("3", "b", cost=90), guest("4", "b", cost=90)]
    snapshot = both(guests, [*pods("light", "1", "2"), *pods("heavy", "3", "4")])
    plan = plan_layers(snapshot, REPAIR)
    assert (plan.cost, [move.owner for move in plan.inner.moves]) == (7, ["heavy"])
    assert at_risk(snapshot, plan) == {}
    assert len(plan_layers(snapshot, replace(REPAIR, max_moves=1)).all_moves) == 1


def test_a_node_of_unknown_host_is_no_repair():
    snapshot = both([guest("1")], pods("web", "1", "1"), extra=[node("stranger")])
    plan = plan_layers(snapshot, REPAIR)
    assert (plan.all_moves, [entry.rule for entry in plan.inner.unresolved]) == ([], ["replicas:web"])


def test_balance_and_consolidation_keep_the_rules_and_a_drain_bends_them():
    spread = [guest("cp1", "a", 10), guest("cp2", "b", 10), guest("cp3", "c", 10)]
    lopsided = both([*spread, guest("big", size=60, movable=False)])
    assert plan_layers(lopsided, Goal()).moves == []
    assert plan_layers(both(spread), Goal(consolidate=True)).moves == []
    drain = plan_layers(both(spread), Goal(drain=("a",)))
    assert (["bends rule control-plane" in move.reason for move in drain.moves], drain.inner) == (
        [True],
        None,
    )


def test_without_the_inner_cluster_only_a_drain_moves_guests():
    snapshot = without_inner(hosts_of(guest("1", size=40), guest("2", size=40)), "it is down")
    assert plan_layers(snapshot, Goal()).moves == []
    assert len(plan_layers(snapshot, Goal(drain=("a",))).moves) == 2
    with pytest.raises(PlatformError, match="it is down"):
        plan_layers(snapshot, Goal(consolidate=True))


@pytest.mark.parametrize(
    ("tied", "options", "movable", "down", "said"),
    [
        (("cp1", "gpu"), {"asked": True, "own": None}, True, ("cp1", "gpu"), "shuts it down"),
        (("cp1", "cp2", "gpu"), {"asked": True, "own": None}, True, None, "would lose quorum"),
        (("cp1", "gpu"), {"asked": True, "own": "GPU"}, True, ("cp1",), "trimtab runs in it"),
        (("cp1", "gpu"), {"asked": False, "own": None}, True, None, "--shut-down"),
        (("cp1", "gpu"), {"asked": True, "own": None}, False, None, "cannot be drained"),
    ],
)
def test_only_what_is_safe_is_shut_down(tied, options, movable, down, said):
    stuck = [guest(name, movable=False) for name in tied]
    elsewhere = [guest(name, "b") for name in ("cp2", "cp3") if name not in tied]
    snapshot = both([*stuck, *elsewhere, guest("free")], pods("ml", "gpu", movable=movable))
    plan = with_shutdowns(snapshot, plan_layers(snapshot, replace(REPAIR, drain=("a",))), **options)
    assert (plan.inner.goal.drain, plan.shutdowns) == (tied, down)
    assert any(said in entry.reason for entry in plan.undrained)


@pytest.mark.parametrize(
    ("tied", "pod_moves", "said"),
    [
        (guest("gpu", movable=False), True, None),
        (guest("gpu", allowed_nodes=("a",)), True, None),
        (guest("gpu", movable=False), False, "its node gpu cannot be drained"),
        (guest("cp", movable=False), True, "would lose quorum"),
        (guest("own", allowed_nodes=("a",)), True, "it is pinned to a; its node own gets drained, but"),
    ],
)
def test_a_roll_knows_beforehand_what_it_can_shut_down(tied, pod_moves, said):
    snapshot = both([tied, guest("free", "b")], pods("ml", tied.name, movable=pod_moves))
    rest, down = as_overhead(snapshot, Goal(), "abc", "own")
    blocked = plan_roll(rest, Goal(), "abc").blocked
    assert (down, [said in entry.reason for entry in blocked]) == (([], [True]) if said else ([tied], []))


def test_a_spent_budget_strands_no_node():
    snapshot = both([guest("1"), guest("2", "b")], pods("web", "1"))
    plan = plan_layers(snapshot, Goal(drain=("a",), max_moves=0))
    assert (len(plan.undrained), plan.inner) == (1, None)


def test_the_node_on_the_fullest_host_relieves_most():
    guests = [guest("1", "a", 20), guest("x", "a", 50), guest("2", "b", 40), guest("3", "c", 30)]
    relief = relief_by_node(both(guests), Goal())
    assert max(relief, key=relief.get) == "1"
    assert all(0 <= value < 1 for value in relief.values())


def test_both_layers_survive_being_saved_and_a_saved_plan_stops_no_guest():
    snapshot = both([guest("1", cost=50), guest("2", cost=50), guest("3", "b")], pods("web", "1", "2"))
    plan = plan_layers(snapshot, REPAIR)
    assert parse_snapshot(json.dumps(to_json(snapshot)).encode()) == snapshot
    assert parse_plan(json.dumps(to_json(plan)).encode()) == plan
    with pytest.raises(InputError, match="second layer"):
        reviewed(plan, snapshot, "metal")
    stop = Move(workload="1", source="a", target="b", action="shut-down")
    with pytest.raises(InputError, match="only drain and undrain"):
        reviewed(Plan(waves=((stop,),)), snapshot, "metal")


@pytest.mark.parametrize(("relax", "down"), [((), None), (("quorum",), None), (("etcd",), ("cp",))])
def test_the_inner_quorum_is_relaxed_only_by_its_own_name(relax, down):
    snapshot = both([guest("cp", movable=False), guest("free", "b")])
    plan = plan_layers(snapshot, replace(REPAIR, drain=("a",), relax=relax))
    assert with_shutdowns(snapshot, plan, asked=True, own=None).shutdowns == down
    assert remedies(plan.inner.refusals) == ([] if down else [("search.relax", "etcd")])
