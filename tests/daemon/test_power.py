"""The daemon switches hosts off and wakes them, on the simulator."""

from contextlib import nullcontext
from datetime import UTC, datetime

import pytest

from tests.support.causes import has
from tests.support.operating import Killed
from tests.support.simulated import ct, vm
from tests.support.unattended import LOGIN
from trimtab.model.kinds.daemon import DaemonState, Withheld
from trimtab.model.kinds.power import PowerTrouble
from trimtab.model.kinds.power_saving import Needed, PowerMove, StaysOn
from trimtab.model.power import PowerRecord
from trimtab.simulation.faults import LostQuorum, NodeLoss
from trimtab.web.metrics import exposition

HOURLY = 3600


def light(nodes="abcde"):
    return [vm(100 + number, node, 10, 1) for number, node in enumerate(nodes)]


def window(sim, starts_in, hours, **fields):
    start = datetime.fromtimestamp(sim.clock.time() + starts_in, UTC).strftime("%H:%M")
    return {"start": start, "hours": hours, "timezone": "UTC", **fields}


def start(world, proved="de", asleep="", by="daemon", saving=None, **sections):
    """d and e can be woken. Those `asleep` must be empty, and have been off for an hour."""
    power = {"hosts": {name: {"wake": "wol"} for name in "de"}, "saving": {"enabled": True, **(saving or {})}}
    login = LOGIN | {"hosts": ["127.0.0.1:8006", "127.0.0.1:8007"]}
    one = world.start(**{"proxmox": login, "power": power, "failover": 0, **sections})
    platform = one.open_cluster().platform
    for name in proved:
        state = {"stage": "asleep", "by": by, "since": world.clock.time() - HOURLY} if name in asleep else {}
        platform.keep_power_record(name, PowerRecord(proof=platform.probe(name).identity, **state))
    for name in asleep:
        world.cluster.nodes[name].online = False
    world.sim.next_sample()
    return one


def run(one, minutes):
    """With fewer polls than a real daemon makes."""
    end = one.sim.clock.monotonic() + 60 * minutes
    while one.sim.clock.monotonic() < end:
        one.tick()
        one.sim.clock.sleep(100)
    return one.tick()


def off(world):
    return "".join(name for name, node in world.cluster.nodes.items() if not node.online)


def switches(one):
    return [(alert["switch"], alert["motive"], alert["node"]) for alert in one.alerts if "switch" in alert]


@pytest.mark.slow
def test_idle_hosts_are_emptied_and_sleep_until_the_load_returns(world):
    world = world("a b c d e", *light())
    one = start(world)
    assert has(run(one, 5), StaysOn.STILL_WATCHING)
    verdict = run(one, 25)
    assert (off(world), world.on("d"), world.on("e")) == ("de", [], [])
    assert has(verdict, PowerMove.SLEEPING_NOW, nodes=["d", "e"])
    assert {row.move.purpose for row in one.rows()} >= {"consolidate"}
    assert b'trimtab_power_switches_total{motive="load",switch="sleep"} 2.0' in exposition(one.status, 0)

    for guest in world.cluster.guests.values():
        guest.cpu_used = 17
    run(one, 15)
    assert (off(world), [len(world.on(name)) for name in "abcde"]) == ("", [1] * 5)
    assert has(one.status.power.holding, StaysOn.WOKEN_LATELY)


@pytest.mark.slow
def test_only_a_host_that_is_proved_and_holds_no_container_sleeps(world):
    world = world("a b c d e", *light("abc"), ct(200, "d"))
    verdict = run(start(world, proved="d", guests={"move_containers": "always"}), 20)
    assert (off(world), world.moved) == ("", [])
    assert has(verdict, StaysOn.HOLDS_WORKLOAD, node="d", workload="200")


@pytest.mark.slow
@pytest.mark.parametrize("hold", ["observe_only", "quiet_hours", "moves_per_hour", "pause", "ask_first"])
def test_what_holds_balancing_up_keeps_even_an_empty_host_on(world, hold):
    world = world("a b c d e", *light("abc"))
    values = {"quiet_hours": [window(world.sim, -60, 5)], "moves_per_hour": 0}
    one = start(world, daemon={} if hold == "pause" else {hold: values.get(hold, True)})
    if hold == "pause":
        one.daemon.requests.submit("pause")
    verdict = run(one, 25)
    assert off(world) == ""
    if hold == "ask_first":
        assert has(verdict, Withheld.AWAITING_APPROVAL)
        assert has(verdict, PowerMove.WOULD_SWITCH_OFF, nodes=["d"])
        one.daemon.requests.submit("approve", one.status.pending_plans["workloads"].id)
        run(one, 5)
        assert off(world) == "d"


@pytest.mark.slow
def test_a_host_with_more_guests_than_the_rate_limit_is_emptied_over_hours(world):
    world = world("a b c d e", *light("abcd"), *(vm(200 + number, "e", 3) for number in range(3)))
    one = start(world, proved="e", daemon={"moves_per_hour": 2})
    run(one, 70)
    assert (len(world.moved), off(world)) == (2, "")
    run(one, 20)
    assert (len(world.moved), off(world)) == (3, "e")


@pytest.mark.parametrize("by", ["daemon", "person"])
def test_a_failure_wakes_one_host_at_once_even_in_a_pause(world, by):
    world = world("a b c d e f g", *light("abc"))
    one = start(world, asleep="de", by=by)
    one.daemon.requests.submit("pause")
    one.tick()
    world.sim.inject(NodeLoss("c"))
    world.clock.sleep(20)
    one.tick()
    assert switches(one) == [("wake", "failure", "d")]
    run(one, 5)
    assert off(world) == "ce"


def test_a_daemon_that_starts_without_quorum_wakes_the_sleeping_hosts(world):
    world = world("a b c d e", *light("abc"))
    one = start(world, asleep="de")
    world.sim.inject(NodeLoss("c"), LostQuorum(seconds=400))
    assert has(one.tick(), DaemonState.DAEMON_FAILS)
    assert switches(one) == [("wake", "failure", "d"), ("wake", "failure", "e")]
    run(one, 9)
    assert (off(world), one.status.trouble, len(switches(one))) == ("c", "", 2)
    assert [one.status.snapshot.node_by_name[name].state for name in "de"] == ["online"] * 2


@pytest.mark.slow
def test_a_host_that_does_not_wake_is_an_alert_and_the_next_is_tried(world):
    world = world("a b c d e", *(vm(100 + number, node, 10, 29) for number, node in enumerate("abc")))
    world.cluster.nodes["d"].hears_wakeonlan = False
    one = start(world, asleep="de")
    run(one, 20)
    assert off(world) == "d"
    assert switches(one) == [("wake", "load", "d"), ("wake", "load", "e")]
    assert has([alert["cause"] for alert in one.alerts], PowerTrouble.DID_NOT_WAKE, node="d")


@pytest.mark.parametrize(("by", "left_off"), [("daemon", ""), ("person", "de")])
def test_a_new_daemon_with_saving_off_wakes_only_what_a_daemon_switched_off(world, by, left_off):
    world = world("a b c d e", *light("abc"))
    run(start(world, asleep="de", by=by, saving={"enabled": False}), 5)
    assert off(world) == left_off


@pytest.mark.slow
@pytest.mark.parametrize("key", ["awake_hours", "sleep_hours"])
def test_all_hosts_are_up_before_the_schedule_wants_them(world, key):
    world = world("a b c d e", *light("abc"))
    hours = window(world.sim, 900, 2) if key == "awake_hours" else window(world.sim, 900 - HOURLY, 1)
    one = start(world, asleep="de", saving={key: [hours]})
    run(one, 2)
    assert switches(one) == []
    run(one, 10)
    assert (off(world), switches(one)) == ("", [("wake", "schedule", "d"), ("wake", "schedule", "e")])


def test_a_host_is_up_before_a_maintenance_window_needs_its_vote(world):
    world = world("a b c d e", *light("abc"))
    one = start(world, asleep="de", nodes={"maintenance_windows": [window(world.sim, 540, 1, nodes=["c"])]})
    run(one, 6)
    assert (off(world), world.moved, switches(one)) == ("e", [], [("wake", "room", "d")])


@pytest.mark.slow
def test_a_rule_that_needs_another_host_wakes_one_and_is_then_met(world):
    world = world("a b c d e", *light("abca"))
    one = start(world, asleep="de", rules=[{"name": "apart", "kind": "anti-affinity", "guests": ["100-103"]}])
    run(one, 10)
    assert (off(world), len(world.on("d"))) == ("e", 1)
    assert has([alert["cause"] for alert in one.alerts], Needed.FOR_ROOM)


@pytest.mark.slow
def test_a_drain_whose_guest_fits_nowhere_wakes_a_host_for_it(world):
    guests = (vm(100 + number, node, 50) for number, node in enumerate("abcfg"))
    world = world("a b c d e f g", *guests)
    one = start(world, asleep="de")
    world.maintain("c")
    run(one, 8)
    assert (off(world), world.on("c"), world.on("d")) == ("e", [], [102])


@pytest.mark.slow
@pytest.mark.parametrize("event", ["failure", "kill"])
def test_an_emptying_that_is_cut_short_leaves_its_host_in_service(world, event):
    world = world("a b c d e", *light("abcd"), *(vm(200 + number, "e", 9) for number in range(4)))
    calm = {"balance": {"tolerance": 100}}
    one = start(world, proved="e", moves={"parallel": 1, "bandwidth": "100MiB"}, **calm)
    run(one, 12)

    def die():
        raise Killed

    world.clock.sleep(110)
    world.sim.after(60, die if event == "kill" else lambda: world.sim.inject(NodeLoss("d")))
    with pytest.raises(Killed) if event == "kill" else nullcontext():
        one.tick()
    if event == "kill":
        one.daemon.close()
        one = start(world, proved="", saving={"enabled": False}, **calm)
    run(one, 5)
    assert one.status.snapshot.node_by_name["e"].state == "online"
    assert 0 < sum(row.move.purpose == "consolidate" for row in one.rows()) < 4
    assert world.on("e")


def test_a_failure_from_before_the_start_wakes_no_host_of_a_person(world):
    world = world("a b c d e f g", *light("ab"))
    world.cluster.nodes["c"].online = False
    one = start(world, asleep="de", by="person")
    one.tick()
    assert switches(one) == []


def test_a_host_that_once_failed_to_wake_is_the_last_resort_for_a_failure(world):
    world = world("a b c d e f g", *light("abc"))
    one = start(world, asleep="d", proved="d")
    one.open_cluster().platform.keep_power_record("d", PowerRecord(stage="not-woken", by="daemon", since=1))
    one.tick()
    assert switches(one) == []
    world.sim.inject(NodeLoss("c"))
    world.clock.sleep(20)
    one.tick()
    assert switches(one) == [("wake", "failure", "d")]


@pytest.mark.slow
def test_a_host_that_could_no_longer_be_woken_is_passed_over(world):
    world = world("a b c d e", *light("abce"))
    one = start(world)
    world.cluster.nodes["d"].wakeonlan = ""
    run(one, 20)
    assert off(world) == "e"
