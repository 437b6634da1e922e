"""What stops after a move has done harm, who gets the blame, and for how long."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.causes import emptied, has, kinds, made
from tests.support.operating import plan_of
from tests.support.rolling import FakeCommand
from tests.support.simulated import ct, vm
from tests.support.storages import StorageRig, stored
from tests.support.unattended import World, crowd
from trimtab.cli.views.plan import plan_lines
from trimtab.cluster.stack import Stack
from trimtab.execution.journal import FILE_NAME
from trimtab.model.clock import DAY, HOUR
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Held, Summary
from trimtab.model.kinds.run import Braked, RunEnd, Stale
from trimtab.platforms.atomic import write_atomically
from trimtab.simulation.faults import FailedMigration, LostReply, RefusedMigration, RefusedSsh
from trimtab.text.say import say
from trimtab.workflows.roll.options import RollOptions
from trimtab.workflows.roll.runner import carry_out
from trimtab.workflows.roll.state import RollState, RollStore

SERIAL = {"moves": {"parallel": 1}}
CONTAINERS = {"guests": {"move_containers": "always"}}
DRAIN_A = Goal(balance=(), drain=("a",), relax=("quorum",))


@pytest.fixture
def world(tmp_path):
    made = []

    def make(nodes, *parts):
        made.append(World(tmp_path / str(len(made)), nodes, *parts))
        return made[-1]

    yield make
    for one in made:
        one.close()


def drain(instance):
    cluster = instance.open_cluster()
    return cluster.drain(cluster.plan(DRAIN_A).plan)


def apply(instance, goal=None):
    cluster = instance.open_cluster()
    return cluster.apply(cluster.plan(goal).plan)


def routes(w):
    return [(one.vmid, one.target) for one in w.sim.migrations]


def snapshot_after_planning(w, instance, *vmids):
    """A drain whose guests get a snapshot at the last moment, which only the migration's task will notice."""

    def take_snapshots():
        for one in w.sim.migrations:
            if one.vmid in vmids:
                w.cluster.guests[one.vmid].config["parent"] = "before"

    w.clock.after_sleep.append(take_snapshots)
    cluster = instance.open_cluster()
    return cluster.drain(cluster.plan(DRAIN_A).plan)


def lose_bridge_in_flight(w, node):
    """As when its configuration lists a bridge that is not up."""

    def switch():
        is_flying = any(one.ended is None and one.target == node for one in w.sim.migrations)
        w.cluster.nodes[node].bridges = set() if is_flying else {"vmbr0"}

    w.clock.after_sleep.append(switch)
    return lambda: w.clock.after_sleep.remove(switch)


def test_a_container_that_was_restarted_for_nothing_gets_no_second_target(world):
    w = world("a b c", ct(110, "a", config={"rootfs": "local-lvm:vm-110-disk-0,size=8G"}), vm(100, "a"))
    report = snapshot_after_planning(w, w.start(), 110)
    assert [one.vmid for one in w.sim.migrations if one.shut_down] == [110]
    assert (report.ok, w.on("a"), w.cluster.guests[110].running) == (False, [110], True)
    assert "non-migratable snapshot exists" in say(report.verdict)
    assert has(report.unresolved[0].reason, Braked.DOWNTIME_NOT_REPEATED, node="a")


@pytest.mark.slow
def test_only_a_person_has_it_tried_again(world):
    w = world("a b c", ct(110, "a"))
    one = w.start(**CONTAINERS)
    w.sim.inject(FailedMigration(110, times=2))
    assert not drain(one).ok
    assert has(one.run(HOUR / 2), Held.WORKLOAD_STAYS, workload="110")
    w.clock.sleep(30 * DAY)
    one.tick()
    assert not apply(one).ok
    assert w.moved == [110]
    assert not drain(one).ok
    assert drain(one).ok
    assert w.moved == [110] * 3
    assert one.open_cluster().observe().workload_by_id["110"].movable


@pytest.mark.slow
def test_a_resumed_roll_does_not_restart_it_again(world, tmp_path):
    w = world("a b c", ct(110, "a"))
    one, store = w.start(), RollStore(tmp_path / "roll.json", write_atomically)
    w.sim.inject(FailedMigration(110))
    roll_options = RollOptions(goal=Goal(), command=FakeCommand(w.clock), settle=0, timeout=30)
    for _ in range(2):
        record = store.load() or RollState(command="", began_at=0, groups=(("a",),))
        report = carry_out(Stack(one.open_cluster()), store, record, roll_options)
    assert (w.moved, roll_options.command.calls) == ([110], [])
    assert has(report.verdict, Braked.DOWNTIME_NOT_REPEATED, node="a")


def test_a_container_that_was_never_stopped_is_tried_elsewhere(world):
    w = world("a b c", ct(110, "a"), vm(100, "c", 20))
    w.sim.inject(RefusedSsh("b"))
    cluster = w.start().open_cluster()
    assert cluster.drain(cluster.plan(Goal(drain=("a",))).plan).ok
    assert routes(w) == [(110, "b"), (110, "c")]


@pytest.mark.slow
@pytest.mark.parametrize("goal", [None, replace(DRAIN_A, fate="switched-off")], ids=["balance", "save"])
def test_optional_moves_stop_at_a_guest_left_down(world, goal):
    w = world("a b c", *crowd("a", 6, 5, kind="lxc"))
    one = w.start(**CONTAINERS)
    for node in "bc":
        lose_bridge_in_flight(w, node)
    cluster = one.open_cluster()
    plan = cluster.plan(goal).plan
    report = cluster.apply(plan)
    assert len(plan.moves) > 1
    assert [guest.vmid for guest in w.cluster.guests.values() if not guest.running] == w.moved[:1] == w.moved
    assert not report.ok
    assert kinds(report.verdict)[0] == RunEnd.STOPPED_BY_HARM


@pytest.mark.slow
@pytest.mark.parametrize("end", ["time", "undrain"])
def test_the_bar_outlasts_the_run_and_has_an_end(world, end):
    w = world("a b", *crowd("a", kind="lxc"))
    one = w.start(**CONTAINERS)
    repair = lose_bridge_in_flight(w, "b")
    apply(one)
    w.clock.sleep(DAY - HOUR)
    assert has(apply(one).verdict, Summary.NODES_BARRED, nodes=["b"])
    assert has(
        one.open_cluster().apply(plan_of(f"{w.on('a')[0]}:a>b"), replan=False).verdict, Stale.PLAN_STALE
    )
    one.run(400)
    assert len(w.moved) == 1
    repair()
    w.clock.sleep(HOUR) if end == "time" else one.open_cluster().undrain("b")
    assert apply(one).ok
    assert len(w.moved) > 1


@pytest.mark.slow
def test_a_drain_goes_on_away_from_the_node_that_is_to_blame(world):
    w = world("a b c", *crowd("a", 4, 2, kind="lxc"), vm(300, "c", 30))
    lose_bridge_in_flight(w, "b")
    cluster = w.start().open_cluster()
    report = cluster.drain(cluster.plan(Goal(drain=("a",))).plan)
    assert [target for _, target in routes(w)] == ["b", "c", "c", "c"]
    assert (report.ok, w.on("a")) == (False, [])


@pytest.mark.slow
@pytest.mark.parametrize("section", [{"nodes": {"maintenance": ["a"]}}, {"search": {"drain": ["a"]}}])
def test_only_a_person_falls_back_on_a_node_that_has_done_harm(world, section):
    w = world("a b c", *crowd("a", 2, kind="lxc"), vm(300, "c", 94))
    repair = lose_bridge_in_flight(w, "b")
    one = w.start(**CONTAINERS, **section)
    one.run(400)
    assert routes(w) == [(100, "b")]
    repair()
    assert drain(one).ok


@pytest.mark.slow
def test_a_second_guest_left_down_stops_optional_moves_everywhere(world):
    w = world("a b c d", *crowd("a", 8, kind="lxc"))
    one = w.start(**CONTAINERS)
    for node in "bcd":
        lose_bridge_in_flight(w, node)
    verdicts = [apply(one).verdict for _ in range(3)]
    assert len(w.moved) == 2
    assert has(verdicts[-1], Held.OPTIONAL_MOVES_STOPPED)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["snapshot", FailedMigration, RefusedMigration])
def test_guests_that_fail_for_reasons_of_their_own_leave_the_target_open(world, fault):
    disks = {vmid: {"scsi0": f"local-lvm:vm-{vmid}-disk-0,size=1G"} for vmid in (100, 101, 102)}
    w = world(
        "a b",
        *(vm(vmid, "a", running=False, config=disk) for vmid, disk in disks.items()),
        *crowd("a", 3, first=200),
    )
    cluster = w.start(**SERIAL).open_cluster()
    for vmid in disks:
        if fault == "snapshot":
            w.cluster.guests[vmid].config["parent"] = "before"
        else:
            w.sim.inject(fault(vmid))
    moves = " ".join(f"{vmid}:a>b" for vmid in w.on("a"))
    cluster.drain(plan_of(moves, purpose="drain", drain=("a",), relax=("quorum",)))
    assert w.on("b") == [200, 201, 202]


@pytest.mark.slow
def test_a_node_that_turns_guests_away_is_left_out_of_later_runs_for_an_hour(world):
    w = world("a b", *crowd("a", 12, 5))
    one = w.start(**SERIAL)
    w.sim.inject(RefusedSsh("b", times=3))
    apply(one)
    assert has(apply(one).verdict, Summary.NODES_BARRED, nodes=["b"])
    assert len(w.moved) == 3
    w.clock.sleep(HOUR)
    assert apply(one).ok
    assert w.on("b")


@pytest.mark.parametrize("status", [500, 503, 595])
def test_a_migration_that_began_in_spite_of_an_error_reply_is_followed(world, status):
    w = world("a b c", vm(100, "a", migration_seconds=60))
    one = w.start()
    w.sim.inject(LostReply(status=status, times=1))
    assert emptied(drain(one).verdict) == (["a"], 1)
    assert (w.moved, [row.state for row in one.rows()]) == ([100], ["arrived"])


def test_so_is_the_move_of_a_disk(tmp_path):
    rig = StorageRig(stored(100, 200), stored(101, 20), state_dir=tmp_path)
    rig.sim.inject(LostReply(path="*/move_disk", status=500, times=1))
    cluster = rig.open_cluster()
    assert made(cluster.apply(cluster.plan().plan).verdict) == 1


@pytest.mark.parametrize("tags", [[], ["plb_affinity_dns"]], ids=["apart", "together"])
def test_moves_with_downtime_go_one_at_a_time(world, tags):
    w = world("a b c", ct(200, "a", tags=tags), ct(201, "a", tags=tags))
    one = w.start()
    lines = plan_lines(one.open_cluster().plan(DRAIN_A), one.settings().moves)
    assert any("Estimated time: 40 s" in str(line) for line in lines)
    assert drain(one).ok
    [(first, second)] = pairwise(w.sim.migrations)
    assert second.started >= first.ended


def test_a_container_keeps_its_room_while_it_is_shut_down_on_its_way(world):
    w = world("a b c", ct(200, "a", 40, migration_seconds=120), vm(100, "c", 1), vm(101, "c", 30))
    cluster = w.start(moves={"parallel": 2}, balance={"tolerance": 100}, **CONTAINERS).open_cluster()
    w.cluster.guests[100].migration_seconds = 40
    w.sim.after(5, lambda: w.cluster.add(vm(300, "b", 40)))
    plan = plan_of("200:a>b 100:c>a 101:c>b")
    cluster.apply(cluster.review(plan).plan)
    assert 101 not in w.moved


def test_a_container_that_was_started_since_the_plan_is_not_restarted_unannounced(world):
    w = world("a b", ct(200, "a", running=False))
    cluster = w.start().open_cluster()
    plan = cluster.plan(DRAIN_A).plan
    w.cluster.guests[200].running = True
    w.sim.next_sample()
    assert cluster.drain(plan).moves[0].state == "stale"


def test_a_journal_of_version_2_gains_its_columns_and_what_they_would_say(world):
    w = world("a b", ct(110, "a"))
    one = w.start()
    w.sim.inject(FailedMigration(110))
    drain(one)
    [row] = one.rows()
    with closing(sqlite3.connect(one.settings().state_dir / FILE_NAME)) as connection:
        names = [column[1] for column in connection.execute("PRAGMA table_info(moves)")]
        columns = names[: names.index("owner") + 1]
        connection.executescript(
            f"CREATE TABLE old AS SELECT {', '.join(columns)} FROM moves;"
            "DROP TABLE moves; ALTER TABLE old RENAME TO moves;"
            "PRAGMA user_version = 2;"
        )
    row = replace(row, move=replace(row.move, reason=say(row.move.reason)), detail=say(row.detail))
    assert one.rows() == [replace(row, disruption=None)]
    one.open_cluster().plan()
    one.open_cluster().adopt()
    assert one.rows() == [row]
    assert not one.open_cluster().observe().workload_by_id["110"].movable


@pytest.mark.slow
def test_a_second_lock_that_is_left_stops_optional_moves_until_it_is_lifted(world):
    w = world("a b c d", *crowd(count=24, gib=3))
    w.sim.inject(FailedMigration(when="crash"))
    one = w.start(**SERIAL)
    report = apply(one)
    assert len(w.moved) == 2
    assert any(has(why, Braked.STOPPED_WHILE_LOCKED) for why in report.warnings)
    one.tick()
    assert len(w.moved) == 2
    assert "brake" in [each.key for each in one.status.problems]
    assert one.open_cluster().plan(DRAIN_A).plan.moves
    w.cluster.guests[w.moved[0]].lock = None
    w.sim.advance()
    assert one.open_cluster().plan().plan.moves
