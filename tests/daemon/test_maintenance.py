from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tests.support.causes import has
from tests.support.simulated import vm
from tests.support.unattended import crowd
from trimtab.config.windows import Window, open_until
from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.model.kinds.run import Maintenance, RunSummary
from trimtab.simulation.cluster import Pool

RARELY = {"interval": 12 * 3600}
NO_BALANCE = {"resources": "none"}
WINDOW = {"nodes": "A", "days": "friday", "start": "9:01", "hours": 0.1, "timezone": "Europe/Berlin"}


@pytest.mark.parametrize("how", ["config", "ha", "recorded", "window"])
def test_maintenance_is_noticed_within_a_minute_whatever_the_interval(world, how):
    w = world("a b", vm(100, "a"))
    one = w.start(daemon=RARELY, nodes={"maintenance_windows": [WINDOW] if how == "window" else []})
    began = w.clock.time() + 60

    def begin():
        if how == "config":
            one.sections["nodes"] = {"maintenance": "a"}
            one.daemon.request_reload()
        elif how == "ha":
            w.cluster.nodes["a"].maintenance = True
        elif how == "recorded":
            w.cluster.add(Pool("trimtab/maintenance-a"))

    w.sim.after(60, begin)
    w.sim.after(130, one.daemon.stop.request)
    one.daemon.run()
    [migration] = w.sim.migrations
    assert 0 <= migration.started - began < 60
    assert len(one.cycles) == 1


@pytest.mark.slow
def test_maintenance_is_noticed_while_a_long_move_runs(world):
    w = world("a b c", *crowd(count=2, gib=20, migration_seconds=200), vm(200, "c", 15))
    w.sim.after(10, lambda: setattr(w.cluster.nodes["c"], "maintenance", True))
    w.start(daemon=RARELY).run(100)
    slow, urgent = w.sim.migrations
    assert (urgent.vmid, urgent.status) == (200, "OK")
    assert urgent.started - slow.started < 70


def test_one_off_commands_see_a_window_and_its_lead(world):
    w = world("a b", vm(100, "a"))
    windows = [WINDOW | {"lead_minutes": 5}, WINDOW | {"nodes": "zz"}]
    proposal = w.start(nodes={"maintenance_windows": windows}).open_cluster().plan()
    end = datetime.fromtimestamp(
        proposal.snapshot.node_by_name["a"].reason.find(Maintenance.WINDOW_OPEN)["until"], UTC
    )
    assert f"{end:%a %H:%M}" == "Fri 08:07"
    assert proposal.plan.destinations == {"100": "b"}
    assert proposal.snapshot.warnings == (Cause(Maintenance.WINDOW_UNMATCHED, written="zz"),)


@pytest.mark.slow
def test_a_drain_that_is_stuck_says_why_alerts_once_and_goes_on_when_it_can(world):
    w = world("a b", vm(100, "a", lock="snapshot"))
    one = w.start(daemon=RARELY, nodes={"maintenance": "a"})
    assert has(one.run(330), NoMigration.GUEST_LOCKED, lock="snapshot")
    assert one.status.cycles == {"incomplete": 2}
    assert len(one.alerts) == 1
    w.cluster.guests[100].lock = None
    assert has(one.run(20), RunSummary.EMPTY_BUT_NEEDED, nodes=["a"])


def test_a_drain_may_move_others_to_make_room(world):
    w = world("a b c", vm(100, "a", 70), vm(101, "b", 40), vm(102, "c", 40))
    assert has(
        w.start(nodes={"maintenance": "a"}, daemon={"moves_per_hour": 0}).tick(),
        RunSummary.NODES_EMPTY,
        nodes=["a"],
    )


@pytest.mark.parametrize(
    "arguments",
    ["100 101 102 --mode snapshot", "--notes-template 'a --pool b' --exclude 103 --all 1", "--pool night"],
)
@pytest.mark.slow
def test_a_guest_waits_for_its_turn_in_a_running_backup(world, arguments):
    w = world("a b", Pool("night"), *crowd(count=3, pool="night"), vm(103, "a"))
    backup = w.sim.back_up("a", arguments, [100, 101, 102], seconds=50)
    w.start(nodes={"maintenance": "a"}, balance=NO_BALANCE).run(200)
    assert backup.missed == []
    assert w.moved == [103, 100, 101, 102]
    assert w.sim.migrations[1].started < backup.task.ended


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2027-03-27 21:59", False),
        ("2027-03-27 22:00", True),
        ("2027-03-28 03:59", True),  # the clocks have gone forward meanwhile
        ("2027-03-28 04:00", False),
        ("2027-03-28 21:30", False),
        ("2027-04-03 21:00", True),
    ],
)
def test_a_window_starts_by_the_local_clock_and_lasts_real_hours(moment, is_open):
    window = Window(days="Saturday", start="23:00", hours=6, timezone="Europe/Berlin")
    now = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()
    assert bool(open_until(window, now)) == is_open


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("days", "Montag", "English days"),
        ("start", "24:00", "time of day"),
        ("timezone", "Mars/Olympus", "time zone"),
        ("timezone", "Europe", "time zone"),
    ],
)
def test_a_wrong_window_is_refused(key, value, cause):
    with pytest.raises(ValidationError, match=cause):
        Window(**{"start": "1:00", "hours": 1, key: value})
