"""Trouble that must not end the daemon."""

import resource
import signal
from contextlib import contextmanager
from itertools import pairwise

import pytest

from tests.support.causes import has, kinds, logged, made, quoted
from tests.support.simulated import ct, vm
from tests.support.unattended import LOGIN, crowd
from trimtab.model.errors import InputError, Transient
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.planning import Left, Summary
from trimtab.model.kinds.run import RunSummary
from trimtab.simulation.faults import (
    BrokenHost,
    ExpiredTickets,
    LostQuorum,
    RefusedMigration,
    StuckMigration,
    VanishingGuest,
)
from trimtab.text.say import say

DAY = 86400


def test_the_login_expires_between_cycles(world):
    w = world("a b c", *crowd(count=1))
    one = w.start(daemon={"interval": 3 * 3600})
    one.tick()
    w.clock.sleep(3 * 3600)
    one.tick()
    w.sim.inject(ExpiredTickets())
    w.maintain("a")
    assert has(one.run(30), RunSummary.NODES_EMPTY, nodes=["a"])
    assert set(one.status.cycles) == {"ok"}


def test_a_rebooting_host_is_passed_over(world):
    w = world("a b", *crowd())
    w.sim.inject(BrokenHost(0))
    assert made(w.start(proxmox=LOGIN | {"hosts": ["127.0.0.1:8006", "127.0.0.1:8007"]}).tick()) == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: BrokenHost(0, times=9), "cannot reach"), (lambda: LostQuorum(seconds=50), "quorum")],
)
def test_an_outage_alerts_once_and_the_cycle_is_made_up_for(world, fault, cause):
    w = world("a b", *crowd())
    w.sim.inject(fault())
    one = w.start(daemon={"interval": DAY})
    assert cause in quoted(one.tick())
    assert one.status.health(w.clock.time()) == "failing"
    assert made(one.run(100)) == 3
    assert one.status.health(w.clock.time() - 100) == "ok"
    assert one.status.cycles == {"error": 1, "ok": 1}
    assert [alert["event"] for alert in one.alerts] == ["verdict", "ended", "ended", "ended", "recovered"]


@pytest.mark.parametrize("fault", [RefusedMigration, VanishingGuest])
@pytest.mark.slow
def test_a_refused_move_or_a_vanishing_guest_does_not_stop_the_rest(world, fault):
    w = world("a b", *crowd())
    one = w.start(nodes={"maintenance": "a"}, daemon={"backoff": 30})
    w.sim.inject(fault(100, times=1))
    one.run(100)
    assert w.on("a") == []


def test_it_never_restarts_its_own_container(world):
    w = world("a b", ct(200, "a", 20, name="balancer"), vm(100, "a", 20, tags=["plb_ignore"]))
    said = w.start(guests={"own": "balancer", "move_containers": "always"}).run(70)
    assert kinds(said)[0] == Summary.NO_MOVE_HELPS
    assert has(said, Left.CANNOT_MOVE, workloads=["200"])
    assert "trimtab runs in this container" in say(said)
    assert w.moved == []


@pytest.mark.slow
def test_a_lone_guest_does_not_circle_the_empty_nodes(world):
    w = world("a b c", vm(100, "a", 40))
    w.start(daemon={"sustain": 0, "rest": 0}).run(190)
    assert w.moved == []


@pytest.mark.slow
def test_a_stuck_move_is_told_once_feeds_the_watchdog_and_blocks_nothing(world):
    w = world("a b", vm(100, "a"))
    w.sim.inject(StuckMigration(100))
    one = w.start(nodes={"maintenance": "a"}, moves={"timeout": 60})
    one.tick()
    assert max(later - earlier for earlier, later in pairwise(one.beats)) < 1
    assert one.beats[-1] > 60
    w.cluster.add(vm(101, "a"))
    one.run(120)
    assert w.on("b") == [101]
    assert [alert["event"] for alert in one.alerts].count("overdue") == 1


def test_a_bad_file_on_reload_keeps_the_old_settings(world, caplog):
    w = world("a b", vm(100, "a"))
    one = w.start()
    one.sections["proxmox"] = None
    w.sim.after(5, one.daemon.request_reload)
    w.sim.after(70, one.daemon.stop.request)
    one.daemon.run()
    [refusal] = [cause for cause in logged(caplog.records) if has(cause, DaemonState.NOT_RELOADED)]
    assert quoted(refusal).startswith("proxmox: is required")
    assert one.status.cycles == {"ok": 2}


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"balance": {"resources": "memroy"}}, "did you mean 'memory'"),
        ({"proxmox": LOGIN | {"password": "dmeo"}}, "was rejected"),
    ],
)
def test_a_reloaded_file_that_the_cluster_shows_to_be_wrong_keeps_the_old_settings(world, slip, cause):
    w = world("a b", vm(100, "a"))
    one = w.start()
    one.sections |= slip
    w.sim.after(5, one.daemon.request_reload)
    w.sim.after(15, lambda: setattr(w.cluster.nodes["a"], "maintenance", True))
    w.sim.after(70, one.daemon.stop.request)
    one.daemon.run()
    assert w.on("b") == [100]
    assert has(one.alerts[0]["cause"], DaemonState.NOT_RELOADED)
    assert cause in one.alerts[0]["text"]


def test_a_reload_during_an_outage_counts(world):
    w = world("a b", vm(100, "a"))
    one, outage = w.start(), BrokenHost(0)
    one.sections["daemon"] = {"observe_only": True}
    w.sim.after(4, lambda: w.sim.inject(outage))
    w.sim.after(5, one.daemon.request_reload)
    w.sim.after(30, one.daemon.stop.request)
    one.daemon.run()
    assert one.daemon.settings.daemon.observe_only


@contextmanager
def no_room_on_disk():
    """The kernel refuses every write to a file."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_stops_moves_says_why_and_gives_up_the_lead(world):
    w = world("a b", vm(100, "a"))
    one = w.start(daemon={"interval": DAY})
    one.tick()
    w.maintain("a")
    with no_room_on_disk():
        verdict = one.run(130)
    assert kinds(verdict) == [DaemonState.DAEMON_FAILS]
    assert quoted(verdict).startswith("cannot write the journal")
    assert (w.moved, w.leases, len(one.alerts)) == ([], [], 1)
    assert has(one.tick(), RunSummary.EMPTY_BUT_NEEDED, nodes=["a"])


def test_settings_that_cannot_work_end_it_at_the_start(world):
    with pytest.raises(InputError, match="did you mean 'memory'"):
        world("a b", vm(100, "a")).start(balance={"resources": "memroy"}).tick()


def test_a_single_cycle_waits_its_delay_and_leaves_errors_to_the_caller(world):
    w = world("a b", *crowd())
    one, began = w.start(daemon={"delay": 30}), w.clock.time()
    assert one.daemon.run_once()
    assert w.sim.migrations[0].started - began >= 30
    assert [len(cycle.report.moves) for cycle in one.cycles] == [3]
    w.sim.inject(BrokenHost(0))
    with pytest.raises(Transient):
        one.daemon.run_once()


@pytest.mark.slow
def test_old_rows_are_pruned_except_those_that_undrain_needs(world):
    w = world("a b c", *crowd(count=3))
    one = w.start(daemon={"journal_days": 7})
    one.tick()
    cluster = one.open_cluster()
    cluster.drain(cluster.plan(Goal(balance=(), drain=("c",))).plan)
    w.clock.sleep(8 * DAY)
    one.sections["balance"] = {"resources": "none"}
    one.daemon.close()
    w.start(**one.sections).tick()
    assert [entry.move.purpose for entry in one.rows()] == ["drain"]
    assert len(cluster.undrain("c").return_plan.moves) == 1
