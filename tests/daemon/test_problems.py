"""Each problem is shown while it lasts, and announced once when it begins and once when it ends."""

from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.simulated import vm
from tests.support.unattended import crowd
from trimtab.model.cause import General
from trimtab.model.goal import Goal
from trimtab.model.kinds.aftermath import Aftermath
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.problems import NextStep, Resolved, Trouble
from trimtab.planning.health import load
from trimtab.simulation.faults import (
    FailedMigration,
    LostQuorum,
    NodeLoss,
    RefusedSsh,
    StalledStatistics,
    StuckMigration,
)
from trimtab.simulation.ha_config import HaResource
from trimtab.web.metrics import exposition
from trimtab.workflows.problems.finder import Evidence, find_problems
from trimtab.workflows.problems.reading import ProblemNote
from trimtab.workflows.roll.progress import RollStatus

STILL = {"balance": {"resources": []}}
LEVELLING = {"objective": "balance"}


def told(*instances):
    alerts = (alert for one in instances for alert in one.alerts)
    return [(alert["phase"], alert["problem"]["key"]) for alert in alerts if "problem" in alert]


def polls(one, *pauses):
    """Fewer than a daemon would make in that time."""
    for seconds in pauses:
        one.sim.clock.sleep(seconds)
        verdict = one.tick()
    return verdict


def both(key):
    return [("begins", key), ("ends", key)]


def test_a_dead_node_is_the_first_thing_said_with_its_guests(world):
    w = world("a b c", vm(100, "c"), vm(101, "c"), vm(102, "c", running=False), ha={100: HaResource()})
    one = w.start(**STILL)
    one.tick()
    w.sim.inject(NodeLoss("c", seconds=400))
    lost_at = w.clock.time()
    assert kinds(polls(one, 60))[0] == Trouble.NODE_IS_DOWN
    [down] = one.status.problems
    assert (down.severity, down.since) == ("critical", pytest.approx(lost_at, abs=2))
    assert has(down.reason, Trouble.DOWN_WITH_IT, workloads=["100", "101"])
    assert has(down.next_step, NextStep.AWAIT_RESTARTS, workloads=["100"])
    assert has(down.next_step, NextStep.RESTORE_BY_HAND, workloads=["101"])
    series = 'trimtab_problem{key="node-down/c",kind="node-down",node="c",severity="critical"} 1.0'
    assert series in exposition(one.status, w.clock.time()).decode()
    polls(one, 300)  # its guests have lost their names and states by now
    [down] = one.status.problems
    assert has(down.reason, Trouble.RESTARTED_ELSEWHERE, workloads=["100"])
    assert has(down.reason, Trouble.DOWN_WITH_IT, workloads=["101"])
    assert [each.name for each in down.workloads] == ["guest-100", "guest-101"]
    polls(one, 60, 60)
    assert (told(one), one.status.problems) == (both("node-down/c"), ())
    assert has(one.alerts[-1]["cause"], Resolved.WAS_DOWN, nodes=["c"])
    assert {alert["cluster"] for alert in one.alerts} == {w.cluster.name}


@pytest.mark.slow
def test_neither_a_restart_nor_a_new_leader_nor_an_outage_repeats_or_ends_a_problem(world):
    w = world("a b c", vm(100, "c"))
    w.sim.inject(NodeLoss("c", seconds=500))
    first, standby = w.start(**STILL), w.start("two", **STILL)
    first.tick()
    standby.tick()
    since = first.status.problems[0].since
    assert standby.status.problems == ()
    first.daemon.close()
    again = w.start(**STILL)
    polls(again, 20, 20)
    again.daemon.close()
    standby.tick()
    w.sim.inject(LostQuorum(seconds=100))
    polls(standby, 20, 20)
    assert [one.key for one in standby.status.problems] == ["daemon", "node-down/c"]
    assert standby.status.problems[1].since == since
    polls(standby, 100, 400, 60)
    assert told(first, again, standby) == [
        ("begins", "node-down/c"),
        *both("daemon"),
        ("ends", "node-down/c"),
    ]
    assert not [name for name in w.leases if "problems" in name]


def test_a_node_that_dies_while_a_command_acts_is_announced(world):
    w = world("a b c", vm(100, "c"))
    one = w.start(**STILL)
    one.tick()
    with one.open_cluster().leased():
        w.sim.inject(NodeLoss("c"))
        polls(one, 20)
        assert (one.status.role, told(one)) == ("standby", [("begins", "node-down/c")])


@pytest.mark.slow
def test_an_overload_is_announced_once_however_it_wobbles_and_not_ended_by_missing_metrics(world):
    w = world("a b", vm(100, "a", 96))
    one = w.start()
    verdict = polls(one, 0, 100, 100, 100, 100)
    assert kinds(verdict)[0] == Wrong.OVERLOADED
    assert "balance.tolerance" not in dict(remedies(verdict, one.status.problems[0].told))
    for gib in (89, 91, 80, 92):
        w.use(100, gib)
        polls(one, 30, 100)
    w.sim.inject(StalledStatistics("a", seconds=700))
    polls(one, 320, 180, 180, 100, 60)
    w.use(100, 50)
    polls(one, 30, 180)
    key = "overload/a/memory"
    assert told(one) == [("begins", key), *both("metrics-missing"), ("ends", key)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("when", "step"),
    [
        ("early", NextStep.MEND_AND_RETRY),
        ("late", Aftermath.MOVED_ANYWAY),
        ("crash", Aftermath.LOCK_LEFT),
    ],
)
def test_a_failed_move_says_where_the_guest_is_and_what_was_left(world, when, step):
    w = world("a b", *crowd(count=2, gib=30))
    w.sim.inject(FailedMigration(when=when, times=1))
    one = w.start(daemon=LEVELLING | {"moves_per_hour": 1})
    one.tick()
    [alert] = one.alerts
    assert (alert["event"], alert["state"], alert["problem"]["kind"]) == ("ended", "failed", "move-failed")
    assert has(alert["cause"], Trouble.NOW_RUNS_ON, node="b" if when == "late" else "a")
    assert kinds(alert["problem"]["next_step_cause"]) == [step]


@pytest.mark.slow
def test_a_lock_that_was_left_is_a_problem_until_it_is_gone(world):
    w = world("a b", *crowd(count=2, gib=30))
    w.sim.inject(FailedMigration(when="crash", times=1))
    one = w.start(daemon=LEVELLING)
    one.tick()
    [locked] = [guest for guest in w.cluster.guests.values() if guest.lock]
    polls(one, 2 * 3600, 30 * 3600)
    assert told(one) == [("begins", f"move-failed/{locked.vmid}")]
    locked.lock = None
    polls(one, 20)
    assert told(one) == both(f"move-failed/{locked.vmid}")


@pytest.mark.slow
def test_a_failed_move_is_not_called_resolved_while_its_node_still_needs_it(world):
    w = world("a b", *crowd(count=2, gib=47))
    w.sim.inject(FailedMigration())
    one = w.start(daemon={"use_history": False})
    polls(one, 20, 200, 200, *[4000] * 6, 30 * 3600)
    phases = [phase for phase, key in told(one) if key.startswith("move-failed")]
    assert set(phases) == {"begins"}
    for vmid in w.cluster.guests:
        w.use(vmid, 5)
    polls(one, 4000, 200, 200, 20)
    assert {key for phase, key in told(one) if phase == "ends"} == {key for _, key in told(one)}


@pytest.mark.slow
def test_a_move_that_fails_at_each_try_is_one_problem_however_long_the_backoff_grows(world):
    w = world("a b", vm(100, "a", 20), vm(101, "a", 20, tags=["plb_ignore_it"]))
    w.sim.inject(FailedMigration())
    one = w.start(daemon=LEVELLING)
    polls(one, 20, *[1500] * 16)
    assert [phase for phase, key in told(one) if key.startswith("move-failed")] == ["begins"]
    w.use(100, 1), w.use(101, 1)
    polls(one, 27 * 3600, 200, 200)
    assert ("ends", "move-failed/100") in told(one)


def of(key, *instances):
    alerts = (alert for one in instances for alert in one.alerts if "problem" in alert)
    return [(one["phase"], one["problem"]["severity"]) for one in alerts if one["problem"]["key"] == key]


@pytest.mark.slow
@pytest.mark.parametrize("is_mended", [True, False], ids=["until a move arrives", "until a day has passed"])
def test_a_brake_is_announced_once_while_migrations_keep_failing(world, is_mended):
    w = world("a b", *crowd(count=4, gib=23.5))
    w.sim.inject(fault := RefusedSsh("b"))
    one = w.start(daemon={"use_history": False})
    polls(one, 0, 60, 60, 4000, 60, 8000, 60)
    assert of("brake/b", one) == [("begins", "warning")]
    assert len(w.moved) > len(w.cluster.guests)
    one.daemon.close()
    fault.times = 0
    again = w.start(daemon={"use_history": False})
    for vmid in () if is_mended else w.cluster.guests:
        w.use(vmid, 1)
    if not is_mended:
        polls(again, 20, 4000)
        [lapsed] = [each for each in again.status.problems if each.key == "brake/b"]
        assert (lapsed.severity, of("brake/b", again)) == ("info", [])
    polls(again, *((20, 20_000, 100, 100) if is_mended else (90_000,)))
    assert (bool(w.on("b")), of("brake/b", again)) == (is_mended, [("ends", "warning")])


@pytest.mark.slow
def test_a_guest_that_fails_again_renews_the_bar(world):
    w = world("a b", *crowd(count=4, gib=23.5))
    w.sim.inject(RefusedSsh("b"))
    one = w.start(daemon={"use_history": False})
    polls(one, 0, 60, 60, 60)
    tried = len(w.moved)
    polls(one, 4000)
    [again] = w.moved[tried:]
    assert again in w.moved[: tried - 1]
    polls(one, 60, 60)
    assert (one.status.snapshot.brake.barred, len(w.moved)) == (("b",), tried + 1)


@pytest.mark.slow
def test_a_warning_that_turns_critical_is_announced_again_once(world):
    w = world("a b", vm(100, "a", 92))
    instances, key = [w.start()], "overload/a/memory"
    polls(instances[0], 0, 200)
    for percents in ((92, 97, 92, 97), (92, 97, 50, 50)):
        instances[-1].daemon.close()
        instances.append(w.start())
        for percent in percents:
            w.use(100, percent)
            polls(instances[-1], 200)
    assert of(key, *instances) == [("begins", "warning"), ("begins", "critical"), ("ends", "critical")]


def test_the_series_of_announced_problems_follows_the_alerts(world):
    w = world("a b", vm(100, "a", 92))
    one, seen = w.start(**STILL), []
    for percent, seconds in ((92, 0), (92, 180), (50, 20), (50, 180)):
        w.use(100, percent)
        polls(one, seconds)
        metrics = exposition(one.status, w.clock.time()).decode()
        seen.append((len(told(one)), 'trimtab_problem_announced{key="overload/a/memory"' in metrics))
    assert seen == [(0, False), (1, True), (1, True), (2, False)]


@pytest.mark.parametrize("daemon", [{}, {"moves_per_hour": 0}], ids=["planned", "held back"])
def test_a_verdict_tells_each_overload_once(world, daemon):
    verdict = world("a b c", vm(100, "a", 96.26), vm(101, "b", 93.33)).start(daemon=daemon).tick()
    nodes = [one["node"] for one in verdict.walk() if one.kind == Wrong.OVERLOADED]
    assert nodes in (["a"], ["a", "b"])
    assert not has(verdict, General.MORE)  # of a list that is no longer there


@pytest.mark.slow
def test_a_slow_move_is_shown_before_it_is_overdue(world):
    w = world("a b", vm(100, "a"))
    w.sim.inject(StuckMigration())
    one, seen = w.start(nodes={"maintenance": "a"}, moves={"timeout": 300}), []
    w.sim.after(250, lambda: seen.extend(one.status.problems))
    one.run(400)
    assert ("move-stuck/100", "info") in [(each.key, each.severity) for each in seen]
    assert (told(one), one.alerts[0]["event"]) == ([("begins", "move-stuck/100")], "overdue")


@pytest.mark.slow
def test_headroom_is_not_proved_at_every_poll(world, monkeypatch):
    proofs, prove = [], load.lost_headroom
    monkeypatch.setattr(load, "lost_headroom", lambda scene: proofs.append(1) or prove(scene))
    w = world("a b", vm(100, "a", 60), vm(101, "b", 60))
    one = w.start(failover=1, daemon={"interval": 3600})
    polls(one, 0, 100, 100, 100, 100)
    assert (told(one), len(proofs)) == ([("begins", "failover")], 2)
    w.use(100, 10)
    polls(one, 300, 100, 300, 300)
    assert told(one) == both("failover")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("percents", "phases"),
    [
        ((99, 99, 80) * 3, ["begins"]),
        ((99, 80, 80, 99, 80), []),
        ((99, 99, *[80] * 5, 99, 99), []),
        ((92, *[88] * 5), []),
    ],
    ids=["with dips", "two short peaks", "far apart", "relieved in time"],
)
def test_an_overload_is_announced_by_its_minutes_above_the_line(world, percents, phases):
    w = world("a b", vm(100, "a", 50))
    one = w.start(**STILL)
    for percent in percents:
        w.use(100, percent)
        polls(one, 60)
    assert told(one) == [(phase, "overload/a/memory") for phase in phases]


def test_imbalance_alone_wakes_nobody(world):
    one = world("a b", vm(100, "a", 60)).start()
    one.tick()
    assert ([each.severity for each in one.status.problems], one.alerts) == (["info"], [])


def test_a_plan_that_waits_is_a_problem_that_a_one_off_status_can_read(world):
    one = world("a b", *crowd()).start(daemon=LEVELLING | {"ask_first": True})
    one.tick()
    note = ProblemNote(one.open_cluster().context)
    assert told(one) == [("begins", "approval")]
    assert [each.key for each in note.read_if_kept()] == ["approval"]
    one.daemon.close()
    assert note.read_if_kept() == []


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "again"), [(0, []), (60, ["ends", "begins"])])
def test_no_plan_waits_while_a_command_acts_and_a_short_one_repeats_no_alert(world, seconds, again):
    one = world("a b", *crowd()).start(daemon=LEVELLING | {"ask_first": True})
    one.tick()
    with one.open_cluster().leased():
        polls(one, 20, seconds)
        assert "approval" not in [each.kind for each in one.status.problems]
    polls(one, 5, 60)
    assert "approval" in [each.kind for each in one.status.problems]
    assert told(one) == [(phase, "approval") for phase in ("begins", *again)]


def test_a_roll_that_has_stopped_is_a_problem_but_the_node_of_a_running_one_is_not(world):
    w = world("a b c")
    w.sim.inject(NodeLoss("c"))
    roll = RollStatus(holder="here", activity="restarting", began_at=0, under_way=("c",))
    running = Evidence(snapshot=w.start().open_cluster().observe(), goal=Goal(), roll=roll)
    assert find_problems(running) == ()
    killed = replace(running, roll=replace(roll, state="killed"))
    assert [each.key for each in find_problems(killed)] == ["node-down/c", "roll-stopped"]
