"""Hosts with a cluster in their guests, as values."""

import json
from dataclasses import replace

import pytest

from tests.support.causes import has, remedies
from tests.support.planning import make_plan
from trimtab.execution.saved_plans import reviewed
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.errors import InputError, PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Layer, Motive, Shutdown
from trimtab.model.kinds.removal import Gate
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Machine, Node, Rule, Snapshot, Workload
from trimtab.planning.layers.join import match, with_inner, without_inner
from trimtab.planning.layers.losses import losses, relief_by_node
from trimtab.planning.layers.plan import inner_after
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.shutdowns import BoundGuests
from trimtab.text.json import to_json

REPAIR = Goal(balance=())
CONTROL = {"roles": ("control-plane", "voter")}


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
    return with_inner(hosts_of(*guests), Snapshot(nodes=(*nodes, *extra), workloads=tuple(workloads)))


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
        (node("two.example.org"), Layer.NO_GUEST_MATCHES),
        (node("twin"), Layer.GUESTS_ALIKE),
        (node("plain", uuid="cc"), Layer.GUESTS_ALIKE),
        (node("x", provider_id="metal://other/1", uuid="ff"), Layer.OTHER_UUID),
        (node("one", uuid="ff"), Layer.OTHER_UUID),
    ],
)
def test_a_node_is_matched_by_the_first_clue_and_never_by_a_guess(asked, found):
    matching = match(GUESTS, Snapshot(nodes=(asked,)))
    if found.isdigit():
        assert (matching.guests, matching.unmatched) == ({asked.name: found}, {})
    else:
        assert (matching.guests, matching.unmatched[asked.name].kind) == ({}, found)


def test_two_nodes_do_not_share_a_guest():
    matching = match(GUESTS, Snapshot(nodes=(node("one"), node("old", uuid="aa"))))
    assert matching.guests == {}
    assert has(warnings := list(matching.warnings()), Layer.HOST_UNKNOWN, nodes=["one", "old"])
    assert has(warnings, Layer.GUEST_CLAIMED_TWICE, workload="1")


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
    plan = make_plan(snapshot, REPAIR)
    assert (len(plan.moves), len(plan.inner.moves)) == moved
    assert (at_risk(snapshot, plan), plan.unresolved, plan.inner.unresolved) == ({}, (), ())


def test_one_plan_repairs_some_services_by_guests_and_others_by_pods():
    guests = [guest("1", cost=7), guest("2", cost=7), guest("3", "b", cost=90), guest("4", "b", cost=90)]
    snapshot = both(guests, [*pods("light", "1", "2"), *pods("heavy", "3", "4")])
    plan = make_plan(snapshot, REPAIR)
    assert (plan.cost, [move.owner for move in plan.inner.moves]) == (7, ["heavy"])
    assert at_risk(snapshot, plan) == {}
    assert len(make_plan(snapshot, replace(REPAIR, max_moves=1)).all_moves) == 1


def test_a_node_of_unknown_host_is_no_repair():
    snapshot = both([guest("1")], pods("web", "1", "1"), extra=[node("stranger")])
    plan = make_plan(snapshot, REPAIR)
    assert (plan.all_moves, [entry.rule for entry in plan.inner.unresolved]) == ([], ["replicas:web"])


def test_balance_and_consolidation_keep_the_rules_and_a_drain_bends_them():
    spread = [guest("cp1", "a", 10), guest("cp2", "b", 10), guest("cp3", "c", 10)]
    lopsided = both([*spread, guest("big", size=60, movable=False)])
    assert make_plan(lopsided, Goal()).moves == []
    assert make_plan(both(spread), Goal(consolidate=True)).moves == []
    drain = make_plan(both(spread), Goal(drain=("a",)))
    assert (
        [has(move.reason, Motive.VIOLATES_SOFT_RULE, rule="control-plane") for move in drain.moves],
        drain.inner,
    ) == (
        [True],
        None,
    )


def test_without_the_inner_cluster_only_a_drain_moves_guests():
    snapshot = without_inner(hosts_of(guest("1", size=40), guest("2", size=40)), "it is down")
    assert make_plan(snapshot, Goal()).moves == []
    assert len(make_plan(snapshot, Goal(drain=("a",))).moves) == 2
    with pytest.raises(PlatformError, match="it is down"):
        make_plan(snapshot, Goal(consolidate=True))


def test_without_the_inner_cluster_no_drain_restarts_what_may_be_a_node():
    container = guest("1", kind="ct", downtime=True, drain_only=True)
    stopped = guest("2", kind="ct", running=False, drain_only=True)
    snapshot = without_inner(hosts_of(container, stopped, guest("3")), "it is down")
    plan = make_plan(snapshot, Goal(drain=("a",)))
    assert set(plan.destinations) == {"2", "3"}
    assert has([one.reason for one in plan.undrained], Layer.MOVE_MAY_RESTART_NODE)


@pytest.mark.parametrize(
    ("tied", "options", "movable", "down", "kind"),
    [
        (
            ("cp1", "gpu"),
            {"shut_down": "nodes", "own_guest": None},
            True,
            ("gpu", "cp1"),
            Shutdown.WILL_SHUT_DOWN,
        ),
        (("cp1", "cp2", "gpu"), {"shut_down": "nodes", "own_guest": None}, True, None, Gate.QUORUM),
        (("cp1", "gpu"), {"shut_down": "nodes", "own_guest": "GPU"}, True, None, Shutdown.RUNS_TRIMTAB),
        (("cp1", "gpu"), {"shut_down": "none", "own_guest": None}, True, None, Shutdown.SHUTDOWN_NOT_ASKED),
        (("cp1", "gpu"), {"shut_down": "nodes", "own_guest": None}, False, None, Shutdown.NODE_NOT_DRAINABLE),
    ],
)
def test_only_what_is_safe_is_shut_down(tied, options, movable, down, kind):
    stuck = [guest(name, movable=False) for name in tied]
    elsewhere = [guest(name, "b") for name in ("cp2", "cp3") if name not in tied]
    snapshot = both([*stuck, *elsewhere, guest("free")], pods("ml", "gpu", movable=movable))
    plan = make_plan(snapshot, replace(REPAIR, drain=("a",)), **options)
    assert (plan.inner.goal.drain, plan.shutdowns) == (tied, down)
    assert any(has(entry.reason, kind) for entry in plan.undrained)


@pytest.mark.parametrize(
    ("tied", "pod_moves", "kind"),
    [
        (guest("gpu", movable=False), True, None),
        (guest("gpu", allowed_nodes=("a",)), True, None),
        (guest("gpu", movable=False), False, Shutdown.NODE_NOT_DRAINABLE),
        (guest("cp", movable=False), True, Gate.QUORUM),
        (guest("own", allowed_nodes=("a",)), True, Shutdown.RUNS_TRIMTAB),
    ],
)
def test_a_roll_knows_beforehand_what_it_can_shut_down(tied, pod_moves, kind):
    snapshot = both([tied, guest("free", "b")], pods("ml", tied.name, movable=pod_moves))
    roll = BoundGuests.on(snapshot, PlanRequest(Goal(), shut_down="nodes", own_guest="own"), "abc").plan_roll(
        "abc"
    )
    blocked = [has(entry.reason, kind) for entry in roll.blocked]
    assert (roll.shutdowns, blocked) == ((None, [True]) if kind else ((tied.id,), []))


def test_a_roll_keeps_the_hosts_of_an_anti_affinity_rule_in_different_groups():
    hosts = tuple(Node(name=name, capacity={"memory": 100}) for name in "abcde")
    pair = Rule(name="pair", kind="apart", workloads=("1", "2"))
    guests = (guest("1", movable=False), guest("2", "b", movable=False))
    snapshot = Snapshot(platform="proxmox", nodes=hosts, workloads=guests, rules=(pair,))

    def groups(*relax):
        return (
            BoundGuests.on(snapshot, PlanRequest(Goal(relax=relax), shut_down="all"), "ab")
            .plan_roll("ab", 2)
            .groups
        )

    assert (len(groups()), len(groups("pair"))) == (2, 1)


def test_a_spent_budget_strands_no_node():
    snapshot = both([guest("1"), guest("2", "b")], pods("web", "1"))
    plan = make_plan(snapshot, Goal(drain=("a",), max_moves=0))
    assert (len(plan.undrained), plan.inner) == (1, None)


def test_the_node_on_the_fullest_host_relieves_most():
    guests = [guest("1", "a", 20), guest("x", "a", 50), guest("2", "b", 40), guest("3", "c", 30)]
    relief = relief_by_node(both(guests), Goal())
    assert max(relief, key=relief.get) == "1"
    assert all(0 <= value < 1 for value in relief.values())


def test_both_layers_survive_being_saved_and_a_saved_plan_stops_no_guest():
    snapshot = both([guest("1", cost=50), guest("2", cost=50), guest("3", "b")], pods("web", "1", "2"))
    plan = make_plan(snapshot, REPAIR)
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
    plan = make_plan(snapshot, replace(REPAIR, drain=("a",), relax=relax), shut_down="nodes")
    assert plan.shutdowns == down
    assert remedies(plan.inner.refusals) == ([] if down else [("search.relax", "etcd")])


def test_a_node_in_a_container_is_drained_and_never_restarted_with_its_pods():
    guests = [guest("w1", kind="ct", downtime=True, drain_only=True), guest("w2", "b")]
    plan = make_plan(both(guests, pods("web", "w1")), Goal(drain=("a",), balance=()))
    assert (plan.destinations, plan.inner.destinations) == ({}, {"web-0": "w2"})
    assert has([one.reason for one in plan.undrained], Shutdown.SHUTDOWN_NOT_ASKED)
