"""What the check and plans make of quorum, mapped devices and HA, on a cluster that was read."""

import pytest

from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES, Rig
from tests.support.causes import has, quoted
from tests.support.planning import make_plan
from tests.support.simulated import vm
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.removal import Gate
from trimtab.planning.failover.check import check_failover
from trimtab.planning.what_if import NewNode, with_failures, with_nodes
from trimtab.simulation.cluster import Mapping, QDevice
from trimtab.simulation.faults import HttpError
from trimtab.simulation.ha_config import HaResource

CARD, SLICE = {"hostpci0": "mapping=gpu"}, {"hostpci0": "mapping=gpu,mdev=small"}
TWO_CARDS = CARD | {"hostpci1": "mapping=gpu"}
MEDIATED = {"mediated": {"small": 2, "large": 1}}


def check(rig, at_once=1):
    return check_failover(rig.platform.observe(), at_once)


def gpu(**fields):
    return Mapping("gpu", {"a", "b"}, **fields)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("needs", "others", "fits"),
    [
        (CARD, [gpu()], True),
        (CARD, [gpu(), vm(101, "b", config=CARD)], False),
        (CARD, [gpu(), vm(101, "b", config=CARD, running=False)], True),
        (CARD, [gpu(devices={"b": 2}), vm(101, "b", config=CARD)], True),
        (TWO_CARDS, [gpu(devices={"a": 2, "b": 2}), vm(101, "b", config=CARD)], False),
        (CARD, [gpu(devices={"a": 2}), vm(101, "a", config=CARD)], False),
        (CARD, [gpu(), vm(101, "b", config={"hostpci0": "01:00,pcie=1"})], False),
        (CARD, [gpu(), vm(101, "b", config={"hostpci0": "0000:02:00.0"})], True),
        (CARD, [gpu(), Mapping("same", {"b"}), vm(101, "b", config={"hostpci0": "mapping=same"})], False),
        (
            CARD,
            [gpu(), Mapping("nic", {"b"}, first_bus=5), vm(101, "b", config={"hostpci0": "mapping=nic"})],
            True,
        ),
        ({"usb0": "mapping=gpu"}, [gpu(kind="usb")], True),
        ({"usb0": "mapping=gpu"}, [gpu(kind="usb"), vm(101, "b", config={"usb1": "mapping=gpu"})], False),
        ({"usb0": "mapping=gpu"}, [gpu(kind="usb"), vm(101, "b", config={"usb1": "host=0529:0001"})], False),
        (SLICE, [gpu(**MEDIATED), vm(101, "b", config=SLICE)], True),
        (SLICE, [gpu(**MEDIATED), vm(101, "b", config=SLICE), vm(102, "b", config=SLICE)], False),
        (SLICE, [gpu(**MEDIATED), vm(101, "b", config={"hostpci0": "mapping=gpu,mdev=large"})], False),
        (CARD, [gpu(**MEDIATED), vm(101, "b", config=SLICE)], False),
    ],
)
def test_a_guest_restarts_only_where_its_device_is_free(needs, others, fits):
    snapshot = Rig(vm(100, "a", config=needs), *others).platform.observe()
    assert check_failover(snapshot, 1).absorbed["a"] == fits
    assert (not make_plan(with_failures(snapshot, ["a"]), Goal(balance=())).undrained) == fits


def test_a_device_that_cannot_be_counted_is_no_spare():
    assert not check(Rig(vm(100, "a", config=CARD), gpu(), privileges={"/": PROXLB_PRIVILEGES})).absorbed["a"]
    rig = Rig(vm(100, "a", config=SLICE), gpu(**MEDIATED))
    rig.sim.inject(HttpError("*/mdev", message="got timeout"))
    assert (check(rig).absorbed["a"], "got timeout" in quoted(rig.warnings())) == (False, True)
    rig = Rig(vm(100, "a", config=CARD), vm(101, "b", config=CARD), gpu())
    rig.sim.inject(HttpError("*/101/config"))
    assert not check(rig).absorbed["a"]


def test_a_drain_sends_no_running_guest_to_a_device_in_use():
    parts = (vm(100, "a", config=CARD), vm(101, "a", config=CARD, running=False), vm(102, "b", config=CARD))
    plan = make_plan(Rig(*parts, gpu(live_migration=True)).platform.observe(), Goal(drain=("a",)))
    assert (plan.destinations, [entry.workload for entry in plan.undrained]) == ({"101": "b"}, ["100"])


def test_guests_that_already_share_a_device_are_no_overload():
    shared = {"usb0": "mapping=gpu"}
    rig = Rig(vm(100, "a", config=shared), vm(101, "a", config=shared), gpu(kind="usb"))
    assert make_plan(rig.platform.observe(), Goal(balance=())).unresolved == ()


def test_guests_that_ha_would_not_restart_are_named():
    states = {101: "started", 102: "ignored", 103: "disabled", 104: "error", 105: "started"}
    guests = [vm(vmid, "a") for vmid in range(100, 105)] + [vm(105, "b"), vm(106, "b", running=False)]
    rig = Rig(*guests, ha={vmid: HaResource(state) for vmid, state in states.items()})
    found = check(rig)
    assert found.answers == {"a": "by hand", "b": "yes", "c": "yes"}
    assert found.as_json()["not_restarted"] == {"a": ["100", "102", "103", "104"]}
    warnings = with_failures(rig.platform.observe(), ["a"]).warnings
    assert has(warnings, Failover.NOT_RESTARTED, workloads=["100", "102", "103", "104"])
    rig.cluster.ha_disarmed = "freeze"
    assert check(rig).answers["b"] == "by hand"


def test_two_nodes_can_lose_one_only_with_a_qdevice():
    rig = Rig(vm(100, "a"), ha={100: HaResource()})
    del rig.cluster.nodes["c"]
    assert check(rig).absorbed == {"a": False, "b": False}
    assert has(check(rig).lacks["a",].reason, Gate.QUORUM, needed=2, total=2)
    assert has(with_failures(rig.platform.observe(), ["a"]).warnings, Gate.QUORUM)
    grown = with_nodes(rig.platform.observe(), [NewNode(name="c")])
    assert all(check_failover(grown, 1).absorbed.values())
    rig.cluster.qdevice = QDevice()
    assert check(rig).answers == {"a": "yes", "b": "yes"}


def test_a_dead_node_cannot_fail_and_leaves_the_others_no_vote_to_spare():
    rig = Rig()
    rig.cluster.nodes["c"].online = False
    found = check(rig)
    assert found.absorbed == dict.fromkeys("abc", False)
    assert found.answers == {"a": "no", "b": "no", "c": "down"}


def test_a_node_that_is_only_ignored_votes_and_can_fail_with_another():
    found = check(Rig(nodes={"ignore": ["b", "c"]}), at_once=2)
    assert found.answers == dict.fromkeys("abc", "yes")
    assert [len(failure) for failure in found.lacks] == [2]


def test_unread_votes_are_a_doubt_and_not_a_no():
    rig = Rig()
    rig.sim.inject(HttpError("/cluster/config/nodes"))
    assert check(rig).answers == dict.fromkeys("abc", "not sure")
