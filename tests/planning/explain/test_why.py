from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.clusters import GIB, apart, cluster, guest, guests, node, random_case, together
from tests.support.judging import move_faults
from tests.support.planning import make_plan
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred, NodeIs, Stays
from trimtab.model.load import compared_loads, spread
from trimtab.planning.explain.why import account_of
from trimtab.planning.layers.plan import layer_of


def asked(snapshot, written, only=None, **options):
    return account_of(snapshot, make_plan(snapshot, Goal(**options)), written, only)


def verdicts(account):
    return {option.node: (option.verdict, *kinds(option.reasons)) for option in account.nodes}


def test_each_node_is_barred_by_its_own_cause():
    mover = guest("x", "a", 20, allowed_nodes=tuple("abcef"))
    parts = [mover, *guests(b=[1], c=[94]), node("e", state="cordoned"), apart("x", "b0", name="ha")]
    account = asked(cluster("a b c d e f", *parts), "x", balance=(), drain=("a",))
    assert (account.target, kinds(account.reason)) == ("f", [Assumed.TO_BE_DRAINED])
    assert verdicts(account) == {
        "f": ("chosen",),
        "a": ("barred", Assumed.TO_BE_DRAINED),
        "b": ("barred", Barred.ANTI_AFFINITY),
        "c": ("barred", Barred.NO_ROOM),
        "d": ("barred", Barred.PIN_FORBIDS, Barred.PINNED),
        "e": ("barred", NodeIs.NODE_STATE),
    }
    assert remedies([option.reasons for option in account.nodes]) == [("search.relax", "ha")]


def test_a_group_is_judged_and_priced_as_one():
    snapshot = cluster("a b c", *guests(a=[30, 30], b=[80], c=[40]), together("a0", "a1"))
    account = asked(snapshot, "a1", tolerance=40)
    assert (account.target, account.group) == (None, ("a0",))
    assert account.reason.kind == Stays.BALANCED_ALREADY
    assert verdicts(account)["b"] == ("barred", Barred.NO_ROOM)
    assert has(account.nodes[-1].reasons, Barred.NO_ROOM, short_by=40 * GIB)
    [option] = asked(snapshot, "a1", "C", tolerance=40).nodes
    assert (option.verdict, option.spread, option.cost) == ("allowed", {"memory": 100}, 70)


def test_a_loose_rule_is_named_but_bars_nothing():
    snapshot = cluster("a b", *guests(a=[1], b=[1]), apart("a0", "b0", name="web", strict=False))
    assert verdicts(asked(snapshot, "a0"))["b"] == ("allowed", Barred.WOULD_VIOLATE)


def test_a_name_must_fit_one_guest_and_an_id_comes_first():
    parts = [guest(1, "a", 1, name="db"), guest(2, "b", 1, name="db"), guest(3, "b", 1, name="1")]
    snapshot = cluster("a b", *parts, guest(4, "a", 1, name="Web"))
    assert [asked(snapshot, written).workload for written in ("1", "web")] == ["1", "4"]
    with pytest.raises(InputError, match="1 on a and 2 on b"):
        asked(snapshot, "db")
    with pytest.raises(InputError, match="did you mean 'Web'"):
        asked(snapshot, "wep")


@pytest.mark.parametrize("seed", range(8))
def test_an_allowed_move_is_safe_and_gives_the_spread_that_is_stated(seed):
    snapshot, goal = random_case(seed, most_nodes=9, most_guests=8)
    plan = make_plan(snapshot, goal)
    for workload in snapshot.workloads:
        account = account_of(snapshot, plan, workload.id)
        assert [option.verdict for option in account.nodes].count("chosen") == 1
        group = (workload.id, *account.group)
        where = {each.id: each.node for each in snapshot.workloads}
        where |= plan.destinations | dict.fromkeys(group, workload.node)
        for option in (option for option in account.nodes if option.verdict == "allowed"):
            arriving = dict.fromkeys(group, option.node)
            if option.node != workload.node:
                assert [fault for key in group for fault in move_faults(snapshot, where, arriving, key)] == []
            after = snapshot.with_placement(where | arriving)
            spreads = {name: spread(compared_loads(after, goal.mode, name)) for name in goal.balance}
            assert option.spread == pytest.approx(spreads, abs=1e-5)


def test_a_pod_is_found_by_its_owner_and_named_once():
    def pod(name, on, owner):
        return replace(guest(f"shop/{name}", on, 1, name=name), owner=f"shop/{owner}")

    pods = [pod("web-x", "a", "Deployment/web"), pod("web-y", "b", "Deployment/web")]
    snapshot = cluster("a b", *pods, pod("db-0", "a", "StatefulSet/db"))
    assert pods[0].label == "shop/web-x"
    assert {asked(snapshot, one).workload for one in ("shop/StatefulSet/db", "shop/db", "db")} == {
        "shop/db-0"
    }
    with pytest.raises(InputError, match=r"belong to 'shop/web'.* shop/web-x on a and shop/web-y on b"):
        asked(snapshot, "shop/web")
    with pytest.raises(InputError, match="did you mean 'shop/web'"):
        asked(snapshot, "shop/wep")


def test_a_node_that_would_lose_failover_headroom_says_so_and_ranks_lower():
    big = guest("big", "a", 70, allowed_nodes=("a", "b"))
    snapshot = cluster("a b c d", big, *guests(b=[20], c=[15, 30], d=[60]))
    assert [each.node for each in asked(snapshot, "c0", tolerance=100).nodes] == ["c", "b", "d", "a"]
    account = asked(snapshot, "c0", tolerance=100, failover=1)
    assert [each.node for each in account.nodes] == ["c", "d", "a", "b"]
    assert verdicts(account)["b"] == ("allowed", Failover.LOSES_HEADROOM)


def test_a_node_whose_headroom_was_not_judged_says_so_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr("trimtab.planning.failover.headroom.WORK", 0)
    snapshot = cluster("a b c d e", *guests(a=[5]))
    assert verdicts(asked(snapshot, "a0", failover=1))["e"] == ("allowed", Failover.HEADROOM_NOT_JUDGED)
    assert verdicts(asked(snapshot, "a0", "e", failover=1)) == {"e": ("allowed",)}


def test_a_pod_of_the_inner_cluster_is_found_by_its_owner():
    inner = cluster("k1 k2", replace(guest("shop/db-0", "k1", 1), owner="shop/StatefulSet/db"))
    snapshot = replace(cluster("a b", *guests(a=[5])), inner=inner)
    layer, plan = layer_of(snapshot, make_plan(snapshot, Goal()), "db")
    assert account_of(layer, plan, "db").workload == "shop/db-0"
