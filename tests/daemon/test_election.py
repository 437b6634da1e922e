"""Several instances, one actor. Each state directory stands for a machine."""

import random
import socket

import pytest

from tests.support.causes import has, kinds, logged, quoted, remedies
from tests.support.simulated import vm
from tests.support.unattended import LOGIN, crowd
from trimtab.cluster.election import ACTING
from trimtab.cluster.lease import LIFETIME, Lease
from trimtab.cluster.state import Lock
from trimtab.execution.errors import Busy
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.planning import Summary
from trimtab.model.kinds.run import Leader, RunEnd, RunSummary
from trimtab.simulation.cluster import Pool, User
from trimtab.simulation.faults import LostReply
from trimtab.simulation.ha_config import HaResource

FOUR_PRIVILEGES = {"/": {"Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Migrate"}}


def platform_of(instance):
    return instance.connect(instance.settings())[0][0]


def lease(w, name, machine):
    return Lease(platform_of(w.start(machine)), name, w.clock, lambda: machine)


@pytest.mark.parametrize("machine", ["one", "two"])
@pytest.mark.slow
def test_a_second_daemon_stands_by_and_takes_over_when_the_first_stops(world, machine):
    w = world("a b", vm(100, "a"))
    first, second = w.start(), w.start(machine, nodes={"maintenance": "a"})
    for _ in range(6):
        first.run(20)
        assert kinds(second.tick()) == [DaemonState.STANDING_BY, Leader.OTHER_DAEMON]
    first.daemon.close()
    assert (w.moved, w.leases) == ([], [])
    assert has(second.tick(), RunSummary.EMPTY_BUT_NEEDED, nodes=["a"])


def test_the_lease_of_a_dead_leader_lapses_and_it_cannot_come_back(world):
    w = world("a b", vm(100, "a"))
    first, second = w.start(), w.start("two")
    first.tick()
    assert has(second.run(LIFETIME - 20), DaemonState.STANDING_BY)
    assert has(second.run(40), Summary.NOTHING_TO_MOVE)
    assert has(first.tick(), DaemonState.STANDING_BY)
    assert len(w.leases) == 1


def test_a_leader_that_lost_its_lease_during_a_run_starts_no_more(world):
    w = world("a b", *crowd(migration_seconds=60))
    thief = platform_of(w.start("two"))

    def steal():
        if w.moved and w.clock.after_sleep.pop():
            thief.swap_lease("daemon", thief.read_lease("daemon")[0], "written by a later version")

    w.clock.after_sleep.append(steal)
    assert kinds(w.start(moves={"parallel": 1}).tick())[:2] == [RunEnd.INTERRUPTED, Leader.OTHER_DAEMON]
    assert len(w.moved) == 1


def test_a_claim_dated_far_ahead_lapses_when_it_is_not_renewed(world):
    claim = f'{{"holder": "x", "seat": "x", "until": {2**40}, "acting": false}}'
    one = world("a b", Pool("trimtab"), Pool("trimtab/lease-daemon-7", claim)).start()
    assert has(one.tick(), DaemonState.STANDING_BY)
    assert has(one.run(LIFETIME + 30), Summary.NOTHING_TO_MOVE)


@pytest.mark.parametrize("seed", range(10))
def test_of_writers_that_cut_into_each_others_requests_at_most_one_wins(world, seed):
    w, chance = world("a b"), random.Random(seed)
    w.sim.inject(LostReply("/pools", "POST", rate=0.3, seed=seed))
    waiting, winners = [platform_of(w.start(name)) for name in "xyz"], []
    versions = [platform.read_lease("daemon")[0] for platform in waiting]
    handle = w.sim.handle

    def write():
        if waiting.pop().swap_lease("daemon", versions.pop(), text := f"claim {len(waiting)}"):
            winners.append(text)

    def cut_in(request):
        if waiting and chance.random() < 0.3:
            write()
        return handle(request)

    w.sim.handle = cut_in
    while waiting:
        write()
    assert winners == [w.cluster.pools[name].comment for name in w.leases]
    assert len(winners) == 1


def test_a_writer_that_slept_through_later_versions_loses(world):
    w = world("a b")
    quick, slow = platform_of(w.start()), platform_of(w.start("two"))
    stale = slow.read_lease("daemon")[0]
    for text in ("first", "second"):
        assert quick.swap_lease("daemon", quick.read_lease("daemon")[0], text)
    assert not slow.swap_lease("daemon", stale, "late")
    assert slow.read_lease("daemon")[1] == "second"


@pytest.mark.parametrize("machine", ["one", "two"])
@pytest.mark.slow
def test_a_drain_is_not_held_up_by_an_idle_daemon_nor_undone_by_it(world, machine):
    w = world("a b c", *crowd(count=2), *crowd("b", 2, first=200), *crowd("c", 2, first=300))
    daemon, told = w.start(daemon={"sustain": 0, "rest": 0}), []
    daemon.tick()
    cluster = w.start(machine).open_cluster(listener=told.append)
    assert cluster.drain(cluster.plan(Goal(drain=("a",))).plan).ok
    daemon.run(100)
    assert "notice" not in {event.event for event in told}
    assert (w.on("a"), len(w.moved), len(w.leases)) == ([], 2, 1)


@pytest.mark.parametrize("where", ["here", "elsewhere"])
@pytest.mark.slow
def test_a_balancing_daemon_gives_way_to_a_command_within_seconds(world, where):
    w = world("a b", *crowd(migration_seconds=60))
    one = w.start(moves={"parallel": 1})
    lock = Lock(one.settings().state_dir, platform_of(one).cluster_id(), "command")
    claim = lease(w, "command", "elsewhere")
    arrive = lock.take if where == "here" else lambda: claim.hold(acting=True)
    w.clock.after_sleep.append(lambda: w.moved and w.clock.after_sleep.pop() and arrive())
    assert kinds(one.tick())[:2] == [RunEnd.INTERRUPTED, Leader.COMMAND_ACTS]
    assert w.clock.monotonic() < 5
    assert not lease(w, "daemon", "watching").rival().acting
    assert kinds(one.run(70)) == [DaemonState.STANDING_BY, Leader.COMMAND_ACTS]
    assert len(w.moved) == 1
    lock.release()
    claim.release()
    one.run(300)
    assert len(w.moved) == len(set(w.moved)) == 3


def test_a_command_waits_until_the_daemon_on_another_machine_has_given_way(world):
    w = world("a b c", vm(100, "a"))
    daemon, cluster = lease(w, "daemon", "elsewhere"), w.start().open_cluster()
    daemon.hold(acting=True)
    w.clock.after_sleep.append(lambda: w.clock.monotonic() > 10 and daemon.hold(acting=False))
    began = w.clock.time()
    assert cluster.apply(cluster.plan(Goal(drain=("a",))).plan).ok
    assert 10 < w.sim.migrations[0].started - began < 15


def test_a_command_does_not_act_beside_one_on_another_machine(world):
    w = world("a b c", vm(100, "a"))
    other, cluster = lease(w, "command", "elsewhere"), w.start().open_cluster()
    other.hold(acting=True)
    w.clock.after_sleep.append(lambda: other.hold(acting=True))
    with pytest.raises(Busy, match="Another trimtab"):
        cluster.drain(cluster.plan(Goal(drain=("a",))).plan)
    assert w.moved == []


def test_without_the_privilege_it_says_so_once_and_still_balances(world, caplog):
    w = world("a b", *crowd())
    w.cluster.users["lb@pve"] = User("lb@pve", password="demo", privileges=FOUR_PRIVILEGES)
    w.start(proxmox=LOGIN | {"user": "lb@pve"}).run(100)
    [said] = [cause for cause in logged(caplog.records) if has(cause, Leader.NO_DAEMON_LEASE)]
    assert "Pool.Allocate" in quoted(said)
    assert remedies(said) == [("daemon.master_only", True)]
    assert len(w.moved) == 3


@pytest.mark.parametrize(
    ("ha", "host", "verdict"),
    [
        ([100], "A.example.net", Summary.NOTHING_TO_MOVE),
        ([100], "b", Leader.NOT_HA_MASTER),
        ([], "a", Leader.NO_HA_MASTER),
    ],
)
def test_master_only(world, monkeypatch, ha, host, verdict):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    w = world("a b", vm(100, "a"), ha={vmid: HaResource() for vmid in ha})
    assert has(w.start(daemon={"master_only": True}).tick(), verdict)


def test_the_daemon_does_not_take_its_own_scaling_for_a_command(world):
    w = world("a b", *crowd())
    one = w.start()
    with one.open_cluster(role="scaling").locked():
        assert kinds(one.tick()) == [DaemonState.STANDING_BY, Leader.SCALER_ACTS]
    with one.open_cluster().locked():
        assert kinds(one.tick()) == [DaemonState.STANDING_BY, Leader.COMMAND_ACTS]


def test_scaling_that_waits_for_the_moves_of_its_own_process_is_no_warning(world, caplog):
    caplog.set_level("INFO", "trimtab")
    w = world("a b", vm(100, "a"))
    one = w.start()
    platform, directory = platform_of(one), one.settings().state_dir
    moving = Lock(directory, platform.cluster_id(), ACTING)
    assert moving.take()
    w.clock.after_sleep.append(lambda: w.clock.after_sleep.pop() and moving.release())
    caplog.clear()
    with one.open_cluster(listener=one.daemon.reporter, role="scaling").locked():
        assert [record.levelname for record in caplog.records] == ["INFO"]
    assert has(logged(caplog.records)[0], Leader.OWN_MOVES_FIRST)


def test_a_pause_holds_the_next_leader_and_so_does_its_end(world):
    w = world("a b", vm(100, "a"))
    first, second, third = (
        w.start(machine, nodes={"maintenance": "a"}) for machine in ("one", "two", "three")
    )
    first.daemon.pause.begin(w.clock.time())
    first.tick(), second.tick()
    first.daemon.close()
    second.tick()
    assert (w.moved, bool(second.status.paused_at)) == ([], True)
    second.daemon.pause.end()
    second.tick()
    second.daemon.close()
    third.tick()
    assert (len(w.moved), third.status.paused_at) == (1, None)
