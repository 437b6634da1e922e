"""Guests that cannot migrate, in drains and rolls of simulated hosts with no cluster inside."""

import itertools
import socket
from dataclasses import replace

import pytest

from tests.cluster.test_stack import DRAIN, World
from tests.support.causes import has, quoted, remedies
from tests.support.operating import Killed
from tests.support.simulated import ct, vm
from tests.support.unattended import LOGIN
from trimtab.config.settings import Settings
from trimtab.execution.planning import untimed_request
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.kinds.proxmox import NoDowntime, NoMigration, Privilege
from trimtab.model.kinds.roll import RollObstacle, RollPlan, RollProgress
from trimtab.model.kinds.run import HostDrainStep, MoveEvent
from trimtab.planning.roll.shutdowns import BoundGuests
from trimtab.simulation.cluster import EVERY_PRIVILEGE, User
from trimtab.simulation.faults import HttpError, IgnoredShutdown
from trimtab.simulation.ha_config import HaResource
from trimtab.text.say import say

slow = pytest.mark.slow
REBOOTING = {"restarts": True, "reboots": True, "timeout": 400}
USB = {"usb0": "host=1-2"}


class Hosts(World):
    """The VM gpu (100) on a cannot migrate while it runs."""

    def __init__(self, folder, *others, settings=None, **fields):
        super().__init__(folder, *others, **fields)
        self.guests = self.sim.cluster.guests
        given = {"guests": {"shut_down": True}} | (settings or {})
        self.settings = Settings(proxmox=LOGIN, state_dir=folder, **given)

    def platform(self):
        platform = super().platform()
        del platform.inner
        return platform

    def preview(self, at_once=1, **goal):
        request = untimed_request(self.settings, Goal(**goal))
        return BoundGuests.on(self.command().observe(), request, "abc").plan_roll("abc", at_once)

    @property
    def off(self):
        return [vmid for vmid, guest in self.guests.items() if not guest.running]

    @property
    def switches(self):
        paths = (one.path.split("/") for one in self.sim.requests if one.method == "POST")
        return [f"{path[-1]} {path[-3]}" for path in paths if path[-2] == "status"]


@slow
def test_a_roll_shuts_down_what_it_names_and_leaves_stopped_guests_as_they_are(tmp_path):
    w, seen = Hosts(tmp_path, vm(102, "a"), vm(103, "c", config=USB, running=False)), []
    roll = w.preview()
    assert roll.shutdowns == ("100",)
    assert has(roll.verdict.find(RollPlan.SHUT_DOWN_IN_TURN), NoMigration.MAPPING_NOT_LIVE)
    assert has(roll.verdict, RollPlan.STOPPED_STAY, workloads=["103"])
    verdict, ran = w.roll(*"abc", named=roll.shutdowns, command=lambda: seen.append(w.off))
    assert (has(verdict, RollProgress.ROLL_COMPLETE), ran, seen) == (
        True,
        [*"abc"],
        [[100, 103], [103], [103]],
    )
    assert (w.off, w.gpu.node, w.switches) == ([103], "a", ["shutdown 100", "start 100"])


@pytest.mark.parametrize("settings", [{"guests": {}}, {"guests": {}, "layers": {"shut_down": True}}])
def test_unasked_the_refusal_names_the_flag(tmp_path, settings):
    w = Hosts(tmp_path, settings=settings)
    for entries in (w.preview().blocked, w.command().plan(DRAIN).plan.undrained):
        assert remedies([entry.reason for entry in entries]) == [("guests.shut_down", True)]
    assert (w.drain().ok, w.switches) == (False, [])


@slow
def test_stopped_guests_and_templates_hold_a_drain_but_no_roll(tmp_path):
    template = vm(103, "a", config=USB | {"onboot": 1}, running=False, template=True)
    w = Hosts(tmp_path, template, settings={"guests": {}})
    w.gpu.config, w.gpu.running = dict(USB), False
    w.clock.sleep(60)  # the lists lag
    assert not w.preview().blocked
    assert has(w.roll("a")[0], RollProgress.ROLL_COMPLETE)
    assert (w.drain().ok, w.off, w.switches) == (False, [100, 103], [])


@pytest.mark.parametrize(
    ("other", "options", "kind"),
    [
        (vm(102, "c", config=USB), {"ha": {102: HaResource()}}, NoDowntime.HA_FORCES_OFF),
        (ct(102, "c", config={"dev0": "/dev/dri/card0"}), {"ha": {102: HaResource()}}, Shutdown.UNDER_HA),
        (vm(102, "c", config=USB, lock="backup"), {}, NoMigration.GUEST_LOCKED),
        (vm(102, "c", lock="snapshot"), {}, Shutdown.GUEST_UNSETTLED),
        (vm(102, "c", config=USB | {"onboot": 1}, running=False), {}, Shutdown.STARTS_ON_BOOT),
        (
            vm(102, "c", config=USB),
            {"settings": {"guests": {"shut_down": True, "own": "102"}}},
            Shutdown.RUNS_TRIMTAB,
        ),
        (vm(102, "c", config=USB, name="here"), {}, Shutdown.RUNS_TRIMTAB),
    ],
)
@slow
def test_a_guest_that_must_be_spared_holds_its_host_and_says_why(tmp_path, monkeypatch, other, options, kind):
    monkeypatch.setattr(socket, "gethostname", lambda: "here.example.com")
    w = Hosts(tmp_path, other, vm(103, "c", config={"usb0": "host=1-3"}), **options)
    roll = w.preview()
    reasons = {entry.workload: entry.reason for entry in roll.blocked}
    assert (has(reasons["102"], kind), has(reasons["103"], Shutdown.OTHERS_MUST_RUN)) == (True, True)
    stack = w.command()
    report = stack.drain(stack.plan(replace(DRAIN, drain=("c",))).plan)
    assert (roll.shutdowns, report.ok, w.switches) == (("100",), False, [])


@slow
def test_a_login_that_may_not_shut_guests_down_hears_so_before_anything_moves(tmp_path):
    w = Hosts(tmp_path)
    user = w.sim.cluster.users["ops@pve"] = User(
        "ops@pve", privileges={"/": EVERY_PRIVILEGE - {"VM.PowerMgmt"}}
    )
    w.settings = Settings(proxmox=LOGIN | {"user": user.name}, state_dir=tmp_path, guests={"shut_down": True})
    assert has(w.preview().blocked[0].reason, Privilege.PRIVILEGE_MISSING, privilege="VM.PowerMgmt")


@slow
def test_no_guest_goes_down_for_lack_of_room(tmp_path):
    w = Hosts(
        tmp_path, vm(102, "a", gib=50), vm(103, "b", gib=50), vm(104, "c", gib=50), vm(105, "a", config=USB)
    )
    plan = w.command().plan(DRAIN).plan
    assert (plan.shutdowns, len(plan.undrained)) == (None, 3)
    assert "102" in {entry.workload for entry in w.preview().blocked}
    assert (w.drain().ok, w.switches) == (False, [])


@slow
def test_a_guest_that_was_started_or_tied_after_the_preview_stops_the_roll(tmp_path):
    w = Hosts(tmp_path, vm(102, "a", config=USB, running=False))
    named, w.guests[102].running = w.preview().shutdowns, True
    w.clock.sleep(60)
    verdict, ran = w.roll("a", named=named)
    assert (has(verdict, RollObstacle.SHUTDOWN_NOT_ANNOUNCED), ran, w.switches) == (True, [], [])


def ordered(folder):
    first = vm(102, "a", config=USB | {"startup": "order=1,up=200,down=900"})
    return Hosts(folder, first, vm(103, "a", config={"usb0": "host=1-3", "startup": "5"}))


@slow
def test_guests_keep_their_start_order_and_delays(tmp_path):
    w = ordered(tmp_path)
    assert w.drain().ok
    began = w.clock.time()
    assert not w.undrain().still_in_maintenance
    assert w.switches == [
        "shutdown 100",
        "shutdown 103",
        "shutdown 102",
        "start 102",
        "start 103",
        "start 100",
    ]
    assert w.clock.time() - began > 200


@slow
def test_a_guest_that_ignores_the_shutdown_is_not_forced_and_the_others_run_again(tmp_path):
    w = ordered(tmp_path)
    w.sim.inject(IgnoredShutdown(102))
    began = w.clock.time()
    verdict, ran = w.roll("a", named=w.preview().shutdowns)
    assert ("got timeout" in quoted(verdict), ran, w.off) == (True, [], [])
    assert w.clock.time() - began > 900
    assert not has(verdict, HostDrainStep.STILL_SHUT_DOWN)
    assert w.command().still_shut_down() == []


@slow
def test_a_guest_that_does_not_start_stops_the_roll_and_is_not_forgotten(tmp_path):
    w = ordered(tmp_path)
    w.sim.inject(HttpError(path="*/103/status/start", status=403, times=1))
    verdict, ran = w.roll("a", "b", named=w.preview().shutdowns)
    assert (has(verdict, MoveEvent.POWER_FAILED, workload="103"), ran, w.off) == (True, ["a"], [103])
    stack = w.command()
    for warnings in (stack.observe().warnings, stack.still_shut_down()):
        assert has(warnings[0], HostDrainStep.STILL_SHUT_DOWN, node="a", workloads=["103"])
    assert stack.find_drained("a") == ("a", False)
    w.undrain()
    assert (w.off, w.command().still_shut_down()) == ([], [])


@slow
def test_a_guest_that_its_host_has_started_is_left_as_it_is(tmp_path):
    w = Hosts(tmp_path)
    w.gpu.config["onboot"] = 1
    assert w.drain().ok
    w.sim.node_power.shut_down("a", comes_back=True)
    w.clock.sleep(200)
    assert not w.undrain().still_in_maintenance
    assert (w.off, w.switches, w.command().still_shut_down()) == ([], ["shutdown 100"], [])


@slow
def test_backups_are_waited_for_before_the_shutdown_and_before_the_start(tmp_path):
    w = Hosts(tmp_path)

    def back_up():
        w.gpu.lock, end = "backup", w.clock.time() + 100
        w.clock.after_sleep.append(lambda: setattr(w.gpu, "lock", "backup" if w.clock.time() < end else None))

    stack = w.command()
    plan = stack.plan(DRAIN).plan
    back_up()
    assert (stack.drain(plan).ok, w.off) == (True, [100])
    back_up()
    assert not w.undrain().still_in_maintenance
    assert (w.off, w.switches) == ([], ["shutdown 100", "start 100"])


@slow
def test_members_of_an_anti_affinity_rule_are_never_down_together(tmp_path):
    rule = {"name": "pair", "kind": "anti-affinity", "guests": ["100", "102"]}
    w = Hosts(tmp_path, vm(102, "c", config=USB), settings={"rules": [rule]})
    assert w.drain().ok
    plan = w.command().plan(replace(DRAIN, drain=("c",), relax=("quorum",))).plan
    assert (plan.shutdowns, has(plan.undrained[-1].reason, Shutdown.PEERS_DOWN, workloads=["100"])) == (
        None,
        True,
    )
    assert w.command().plan(replace(DRAIN, drain=("c",), relax=("quorum", "pair"))).plan.shutdowns == ("102",)


@slow
def test_a_guest_that_must_run_beside_one_that_stays_is_known_to_hold_the_roll(tmp_path):
    rule = {"name": "pair", "kind": "affinity", "guests": ["100", "102"], "strict": True}
    w = Hosts(tmp_path, vm(102, "a"), settings={"rules": [rule]})
    assert [(one.workload, remedies([one.reason])) for one in w.preview().blocked] == [
        ("102", [("search.relax", "pair")])
    ]
    assert not w.preview(relax=("pair",)).blocked


@slow
def test_a_roll_that_is_resumed_in_the_middle_of_a_shutdown_does_not_ask_again(tmp_path):
    w = Hosts(tmp_path)

    def kill():
        if w.switches:
            w.boundary = lambda: None
            raise Killed

    w.boundary = kill
    with pytest.raises(Killed):
        w.roll("a", named=["100"])
    verdict, _ = w.roll("a", named=["100"], resume=True)
    assert has(verdict, RollProgress.ROLL_COMPLETE), say(verdict)
    assert w.switches == ["shutdown 100", "start 100"]


@slow
def test_a_guest_is_named_while_its_host_does_not_come_back(tmp_path):
    w = Hosts(tmp_path)
    w.sim.node_power.unbootable.add("a")
    verdict, _ = w.roll("a", named=["100"], **REBOOTING)
    assert has(verdict, HostDrainStep.STILL_SHUT_DOWN, workloads=["100"])
    assert w.undrain().still_in_maintenance
    w.sim.cluster.nodes["a"].online = True
    w.clock.sleep(60)
    assert (w.undrain().still_in_maintenance, w.off) == (None, [])


@slow
def test_no_kill_leaves_a_guest_off(tmp_path):
    """On either side of the shutdown, the restart and the start. The two ways to go on take turns."""
    for boundary in itertools.count():
        w, calls = Hosts(tmp_path / str(boundary)), itertools.count()

        def kill(w=w, calls=calls, boundary=boundary):
            if "/status" in w.request.url.path and next(calls) == boundary:
                raise Killed

        w.boundary = kill
        try:
            w.roll("a", named=["100"], **REBOOTING)
            break
        except Killed:
            w.clock.sleep(200)
        if boundary % 2:
            store = w.settings.state_dir / "roll.json"
            verdict, _ = w.roll(*["a"] * store.exists(), named=["100"], resume=True, **REBOOTING)
            assert has(verdict, RollProgress.ROLL_COMPLETE), (boundary, say(verdict))
        else:
            assert not w.undrain().still_in_maintenance, boundary
        assert (w.off, w.command().still_shut_down()) == ([], []), boundary
        assert len(set(w.switches)) == len(w.switches), boundary
    assert boundary == 6
