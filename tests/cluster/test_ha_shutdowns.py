"""HA forces a VM off that ignores a shutdown, so none is ever asked of it."""

import pytest

from tests.cluster.test_stack import DRAIN, World
from tests.support.simulated import Simulated, cluster_of, ct, vm
from trimtab.model.errors import Refused
from trimtab.model.plan import Move
from trimtab.simulation.faults import IgnoredShutdown, LostReply
from trimtab.simulation.ha_config import HaResource
from trimtab.text.say import say

pytestmark = pytest.mark.slow
NEXT_STEP = "ha-manager set vm:100 --state ignored"


def test_the_simulated_ha_forces_off_a_vm_and_no_container():
    sim = Simulated(
        cluster_of("a b c", vm(100, "a"), ct(200, "a"), ha={100: HaResource(), 200: HaResource()})
    )
    sim.inject(IgnoredShutdown())
    for guest in ("qemu/100", "lxc/200"):
        sim.client().post(f"/nodes/a/{guest}/status/shutdown", data={"timeout": 100})
    sim.clock.sleep(100)
    assert [guest.running for guest in sim.cluster.guests.values()] == [True, True]
    sim.clock.sleep(30)
    assert [guest.running for guest in sim.cluster.guests.values()] == [False, True]


def test_the_plan_refuses_and_the_next_step_that_it_names_works(tmp_path):
    w = World(tmp_path, ha={100: HaResource()})
    w.sim.inject(IgnoredShutdown(100, times=1))
    plan = w.command().plan(DRAIN).plan
    assert (plan.shutdowns, NEXT_STEP in say(plan.undrained[0].reason)) == (None, True)
    report = w.drain()
    assert (report.ok, NEXT_STEP in say(report.verdict)) == (False, True)
    w.clock.sleep(3600)
    assert (w.gpu.running, w.switched, w.sim.cluster.ha[100].state) == (True, [], "started")

    w.sim.cluster.ha[100].state = "ignored"
    assert (w.drain().ok, w.gpu.running) == (False, True)
    assert (w.drain().ok, w.gpu.running) == (True, False)
    assert not w.undrain().still_in_maintenance
    assert (w.gpu.running, w.sim.cluster.ha[100].state) == (True, "ignored")


def test_a_guest_that_joins_ha_after_the_plan_keeps_running(tmp_path):
    w = World(tmp_path)
    stack = w.command()
    plan = stack.plan(DRAIN).plan
    w.sim.cluster.ha[100] = HaResource()
    report = stack.drain(plan)
    assert (report.ok, NEXT_STEP in say(report.verdict), w.switched) == (False, True, [])


def test_the_request_itself_is_refused_at_the_last_moment(tmp_path):
    w = World(tmp_path, ha={100: HaResource()})
    with pytest.raises(Refused, match=NEXT_STEP):
        w.platform().start(Move(workload="100", source="a", target="a", action="shut-down"))
    assert w.switched == []


def test_a_guest_that_joins_ha_while_it_is_down_is_started_again(tmp_path):
    w = World(tmp_path)
    assert w.drain().ok
    w.sim.cluster.ha[100] = HaResource("stopped")
    assert not w.undrain().still_in_maintenance
    assert (w.gpu.running, w.switched) == (True, ["shutdown", "start"])


def test_a_shutdown_that_began_in_spite_of_an_error_reply_is_followed_and_undone(tmp_path):
    w = World(tmp_path)
    w.sim.inject(LostReply(path="*/status/shutdown", status=500, times=1))
    assert (w.drain().ok, w.gpu.running) == (True, False)
    w.undrain()
    assert w.gpu.running
