import pytest

from tests.support.causes import has, kinds
from tests.support.clusters import GIB, apart, cluster, guest, guests, node
from tests.support.planning import make_plan
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.moves import Motive
from trimtab.model.kinds.problems import Wrong
from trimtab.model.kinds.unresolved import Left
from trimtab.model.kinds.verdict import Caveat
from trimtab.model.snapshot import Pin
from trimtab.planning.placement import Placement
from trimtab.planning.what_if import NewNode, restarted, with_failures, with_nodes


def grown(snapshot, name="new", **fields):
    return with_nodes(snapshot, [NewNode(name=name, **fields)], lambda pin: pin.name == "listed")


def test_a_new_node_is_the_median_healthy_one_unless_told():
    sizes = [node("s", gib=10), node("m", gib=50), node("l", gib=900), node("off", gib=5, state="offline")]
    snapshot = cluster("", *sizes)
    assert grown(snapshot).nodes[-1].capacity["memory"] == 50 * GIB
    assert grown(snapshot, like="off").nodes[-1] == node("new", gib=5)
    assert grown(snapshot, capacity={"memory": 200 * GIB, "cpu": 8}).nodes[-1] == node(
        "new", gib=200, cores=8
    )
    with pytest.raises(InputError, match="already a node 'M'"):
        grown(snapshot, "M")


def test_a_new_node_has_what_its_model_has_but_is_on_nobodys_list():
    def tied(key, nodes, name=""):
        return guest(key, "a", 1, pins=(Pin(nodes=nodes, reason=key, name=name),), allowed_nodes=nodes)

    parts = [tied("storage", ("a", "b")), tied("device", ("a",)), tied("tag", ("a", "b"), "listed")]
    snapshot = grown(cluster("a b", *parts, guest("bare", "a", 1, allowed_nodes=("a", "b"))), like="b")
    assert [key for key in snapshot.workload_by_id if not Placement(snapshot).refusal(key, "new")] == [
        "storage"
    ]


def test_a_new_node_adds_no_zone():
    snapshot = grown(cluster("", node("a", labels={"zone": "x", "host": "a"})))
    assert snapshot.nodes[-1].labels == {"zone": "x", "host": "new"}


def test_what_runs_on_a_failed_node_restarts_and_what_is_stopped_stays_down():
    parts = [guest("held", "a", 5, movable=False), guest("off", "a", 0, running=False, allowed_nodes=("a",))]
    snapshot = with_failures(cluster("a b", *parts, apart("held", "off")), ["A"])
    plan = make_plan(snapshot, Goal())
    [move] = plan.moves
    assert (move.workload, move.downtime, move.reason.kind) == ("held", True, Motive.RESTARTS_ELSEWHERE)
    assert plan.unresolved == ()
    assert has(plan.warnings[0], Caveat.NODES_FAIL, stopped=1)
    assert has(plan.warnings[1], Failover.RESTART_ASSUMED, workloads=["held"])


def test_restarts_move_no_other_guest_and_name_those_left():
    snapshot = restarted(with_failures(cluster("a b c", *guests(a=[40, 5], b=[50, 20], c=[72])), ["a"]))
    assert [each.node for each in snapshot.workloads if each.id != "a1"] == list("abbc")
    assert snapshot.workload_by_id["a1"].node != "a"
    assert has(snapshot.warnings[-1], Failover.CANNOT_RESTART, workloads=["a0"])
    assert kinds(snapshot.warnings[-1])[1:3] == [Wrong.ON_FAILED_NODE, Left.IMPOSSIBLE]
