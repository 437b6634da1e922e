"""A roll on the simulator's Ceph: the waits, the flag, and a kill at each step."""

from contextlib import suppress

import pytest

from tests.support.causes import has
from tests.support.operating import Killed
from tests.support.rolling import Rolling
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import Noout, RollProgress
from trimtab.simulation.ceph_config import Ceph
from trimtab.simulation.cluster import EVERY_PRIVILEGE, User
from trimtab.simulation.faults import CephWarning, HttpError

WITHOUT_RECORDS = EVERY_PRIVILEGE - {"Pool.Allocate"}


def rolling_on(folder, groups="a b", privileges=EVERY_PRIVILEGE, speed=5, **options):
    """Ceph runs on a, b and c, and d only computes."""
    user = User("team@pve", "secret", {"/": privileges})
    sim = Simulated(cluster_of("a b c d", vm(100, "a"), vm(101, "b"), user, ceph=Ceph.on("abc")), speed=speed)
    login = {"hosts": ["127.0.0.1"], "user": user.name, "password": "secret"}
    return Rolling(sim, folder, groups, login, **{"reboots": True, "settle": 0} | options)


def flags(rolling):
    return rolling.sim.cluster.ceph.flags


def flags_at_restarts(rolling):
    seen = []
    rolling.sim.node_power.listeners.append(
        lambda node, phase: seen.append((node, "noout" in flags(rolling))) if phase == "stopping" else None
    )
    return seen


@pytest.mark.slow
def test_noout_covers_each_ceph_node_and_no_other_and_ceph_never_stops(tmp_path):
    rolling = rolling_on(tmp_path, "a d b c")
    seen = flags_at_restarts(rolling)
    assert rolling.run().ok
    assert seen == [("a", True), ("d", False), ("b", True), ("c", True)]
    assert (rolling.sim.ceph.outages, flags(rolling), rolling.left_behind()) == ([], set(), [])


def test_a_roll_does_not_begin_in_the_half_minute_that_a_frozen_osd_looks_well(tmp_path):
    rolling = rolling_on(tmp_path, timeout=20)
    rolling.sim.ceph.stop("osd.2", freezes=True)
    report = rolling.run()
    assert has(report.verdict, RollProgress.ROLL_NOT_BEGUN)
    assert has(report.verdict, Gate.CEPH_NOT_READY)
    assert (rolling.sim.migrations, rolling.commanded, rolling.left_behind()) == ([], [], [])


@pytest.mark.slow
def test_an_osd_that_freezes_during_the_command_keeps_the_node_up(tmp_path):
    rolling = rolling_on(tmp_path, timeout=20)
    report = rolling.run(lambda node: rolling.sim.ceph.stop("osd.2", freezes=True))
    assert has(report.verdict, Gate.CEPH_NOT_READY)
    assert (rolling.restarted, flags(rolling)) == ([], set())


@pytest.mark.slow
def test_a_warning_that_comes_up_during_a_drain_is_waited_for(tmp_path):
    rolling = rolling_on(tmp_path, "a")
    handle = rolling.sim.handle

    def warn_at_the_migration(request):
        if request.method == "POST" and "/migrate" in request.target:
            rolling.sim.inject(CephWarning("SLOW_OPS", seconds=90))
        return handle(request)

    rolling.sim.handle = warn_at_the_migration
    assert rolling.run().ok
    assert (rolling.restarted, len(rolling.sim.migrations)) == (["a"], 1)


@pytest.mark.slow
def test_a_flag_that_a_person_has_set_stays(tmp_path):
    rolling = rolling_on(tmp_path, "a")
    rolling.sim.ceph.set_flag("noout", True)
    assert rolling.run().ok
    assert flags(rolling) == {"noout"}


@pytest.mark.slow
def test_a_node_that_stays_down_leaves_ceph_free_to_heal(tmp_path):
    rolling = rolling_on(tmp_path, timeout=40)
    rolling.sim.node_power.unbootable.add("a")
    assert not rolling.run().ok
    assert (rolling.restarted, flags(rolling)) == (["a"], set())


@pytest.mark.slow
def test_a_roll_that_resumes_while_its_node_is_down_sets_the_flag_again(tmp_path):
    rolling, seen = rolling_on(tmp_path, "a"), []
    assert not rolling.run(timeout=8).ok
    rolling.sim.node_power.listeners.append(lambda node, phase: seen.append((phase, set(flags(rolling)))))
    assert rolling.run().ok
    assert (seen[-1], rolling.restarted, flags(rolling)) == (("up", {"noout"}), ["a"], set())


@pytest.mark.slow
def test_a_login_that_may_not_set_the_flag_rolls_with_a_warning(tmp_path):
    rolling = rolling_on(tmp_path, "a", EVERY_PRIVILEGE - {"Sys.Modify"})
    report = rolling.run()
    assert report.ok
    assert any(has(warning, Noout.NOOUT_NOT_SET) for warning in report.warnings)
    assert rolling.left_behind() == []


@pytest.mark.slow
def test_a_flag_that_cannot_be_cleared_is_named_and_cleared_later(tmp_path):
    rolling = rolling_on(tmp_path, "a")
    fault = HttpError(path="/cluster/ceph/flags/noout", method="PUT")
    report = rolling.run(lambda node: rolling.sim.inject(fault))
    assert not report.ok
    assert has(report.verdict, Noout.NOOUT_STILL_SET)
    fault.times = 0
    assert rolling.stack("elsewhere").tidy()
    assert flags(rolling) == set()


def die_at(rolling, step):
    """Of the moments just before and just after each request that changes something, but for leases."""
    handle, left = rolling.sim.handle, [step]

    def dying(request):
        counts = request.method != "GET" and not any(
            word in request.target.encode() + (request.body or b"")
            for word in (b"ticket", b"lease-command", b"lease-roll")
        )
        left[0] -= counts
        if counts and left[0] == 0:
            raise Killed
        reply = handle(request)
        left[0] -= counts
        if counts and left[0] == 0:
            raise Killed
        return reply

    rolling.sim.handle = dying
    return left


@pytest.mark.slow
@pytest.mark.parametrize(
    "privileges",
    [EVERY_PRIVILEGE, pytest.param(WITHOUT_RECORDS, marks=pytest.mark.thorough)],
    ids=["shared", "local"],
)
def test_a_kill_at_any_step_forgets_nothing(tmp_path, privileges, monkeypatch):
    monkeypatch.setattr("trimtab.planning.removal.WATCH_SECONDS", 0.1)  # no step falls into the watch
    for step in range(1, 100):
        rolling = rolling_on(tmp_path / str(step), "a", privileges, speed=100)
        left = die_at(rolling, step)
        with suppress(Killed):
            rolling.run()
        if left[0] > 0:
            break
        rolling.sim.clock.sleep(130)
        rolling.stack("elsewhere" if privileges == EVERY_PRIVILEGE else "").tidy()
        assert flags(rolling) == set(), step
        rolling.stack().adopt()
        assert rolling.run().ok, step
        assert rolling.commanded == rolling.restarted == ["a"], step
        assert [one.vmid for one in rolling.sim.migrations] == [100], step
        assert (flags(rolling), rolling.left_behind(), rolling.sim.ceph.outages) == (set(), [], []), step
        assert {node.state for node in rolling.stack().observe().nodes} == {"online"}, step
    assert step > 8
