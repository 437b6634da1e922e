"""Reading pressure, and planning by it, on the simulator."""

import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN, Rig
from tests.support.causes import has, kinds
from tests.support.planning import make_plan
from tests.support.simulated import ct, vm
from trimtab.config.settings import Settings
from trimtab.model.kinds.planning import Stall, Summary
from trimtab.model.kinds.proxmox import ProxmoxWarning
from trimtab.model.snapshot import Pressure
from trimtab.simulation.cluster import Node
from trimtab.simulation.faults import HttpError
from trimtab.simulation.from_snapshot import cluster_from

LIMITS = {"full": 0.2, "some": 0.2, "spikes": 1}
STALLING = {"memorysome": 5, "memoryfull": 3}


class Watched(Rig):
    def __init__(self, *parts, resource="memory", whose=("nodes", "guests"), **options):
        balance = {"resources": [resource], "pressure": {key: {resource: LIMITS} for key in whose}}
        super().__init__(*parts, balance=balance, **options)

    def observe(self, afresh=()):
        return self.platform.observe(afresh)

    def plan(self):
        return make_plan(self.observe(), self.settings.goal())

    def histories(self):
        paths = (request.path.split("/") for request in self.sim.requests)
        return sorted(int(parts[4]) for parts in paths if len(parts) == 6 and parts[5] == "rrddata")


def hot_node(**options):
    guests = vm(100, "a", pressure={"memorysome": 1}), vm(101, "a", pressure=STALLING), vm(102, "b")
    return Watched(Node("a", pressure=STALLING), Node("b", pressure={"memorysome": 0.1}), *guests, **options)


def test_psi_mode_with_one_hot_node_gives_a_plan():
    assert hot_node().plan().destinations == {"101": "c"}


def test_means_are_of_the_hour_and_spikes_of_the_last_six_samples():
    def stalls(time):
        return 30 if -1260 < time <= -1200 else 6 if -180 < time <= -120 else 0

    rig = Watched(Node("a", pressure={"iosome": stalls, "iofull": stalls, "cpusome": 2}), resource="disk")
    found = rig.observe().node_by_name["a"].pressure
    assert (found["disk"].some, found["disk"].full_spikes) == (pytest.approx(36 / 59, abs=1e-5), 6)
    assert found["cpu"] == Pressure(some=2, some_spikes=2)


def test_a_node_can_be_hot_for_cpu():
    rig = Watched(Node("a", pressure={"cpusome": 9}), vm(100, "a", cores=1), resource="cpu", whose=["nodes"])
    assert list(rig.plan().destinations) == ["100"]


def test_history_from_before_a_move_moves_no_second_guest():
    rig = hot_node()
    assert rig.plan().destinations == {"101": "c"}
    assert rig.carry_out(101, "c").state == "arrived"
    rig.cluster.nodes["a"].pressure = rig.cluster.guests[100].pressure = rig.cluster.guests[101].pressure = {}
    assert has(rig.plan().verdict, Stall.PRESSURE_UNKNOWN, nodes=["a", "c"])
    assert not rig.plan().moves
    rig.clock.sleep(300)
    assert kinds(rig.plan().verdict) == [Summary.NOTHING_TO_MOVE, Stall.PRESSURE_WITHIN]


def test_stalls_that_go_on_move_a_second_guest():
    rig = hot_node()
    rig.carry_out(101, "c")
    rig.clock.sleep(300)
    assert "100" in rig.plan().destinations


def test_guests_history_is_read_only_where_it_can_matter():
    guests = [vm(100 + n, "a", pressure={"memorysome": n}) for n in range(20)]
    guests += [vm(200, "b"), ct(201, "b", pressure=STALLING), vm(300, "c")]
    rig = Watched(Node("a", pressure=STALLING), *guests)
    assert rig.observe().workload_by_id["201"].pressure["memory"].full == 3
    rig.observe()
    rig.clock.sleep(100)
    rig.observe(["100"])
    assert rig.histories() == [*range(104, 120), 201]


def test_nothing_is_read_unless_asked_for():
    rig = Rig(Node("a", pressure=STALLING), vm(100, "a", pressure=STALLING))
    assert rig.node("a").pressure is rig.guest(100).pressure is None
    assert not [request for request in rig.sim.requests if "/100/rrddata" in request.path]


def test_on_8_the_cause_is_named_and_drains_and_repairs_go_on():
    apart = {"tags": ["plb_anti_affinity_x"]}
    rig = Watched(
        vm(100, "a"), vm(101, "b", **apart), vm(102, "b", **apart), version="8.4", nodes={"maintenance": "a"}
    )
    plan = rig.plan()
    assert sorted(move.purpose for move in plan.moves) == ["drain", "repair"]
    assert has(plan.warnings, ProxmoxWarning.PRESSURE_NOT_RECORDED)
    assert has(plan.verdict, Stall.PRESSURE_UNKNOWN, nodes=["b", "c"])


def test_a_node_whose_history_fails_is_no_target():
    rig = hot_node()
    rig.sim.inject(HttpError(path="/nodes/c/rrddata"))
    plan = rig.plan()
    assert plan.destinations == {"101": "b"}
    assert has(plan.warnings, ProxmoxWarning.PRESSURE_UNREAD, node="c")


def test_limits_for_what_has_no_pressure_are_refused():
    with pytest.raises(ValueError, match="only for memory, cpu and disk"):
        Settings(proxmox=TOKEN_LOGIN, balance={"pressure": {"nodes": {"io": LIMITS}}})


def test_a_served_snapshot_keeps_its_pressure():
    served = cluster_from(hot_node().observe())
    assert served.nodes["a"].pressure.items() >= STALLING.items() <= served.guests[101].pressure.items()
