"""When the daemon moves for balance, and when it holds back."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.support.causes import emptied, has, kinds, logged, made
from tests.support.fake_platform import cluster, guest
from tests.support.simulated import vm
from tests.support.storages import lopsided, stored
from tests.support.unattended import crowd
from trimtab.config.daemon import DaemonSettings
from trimtab.daemon.throttles import Throttles
from trimtab.execution.report import JournalEntry
from trimtab.model.kinds.daemon import Throttled, Withheld
from trimtab.model.kinds.planning import Summary, Wrong
from trimtab.model.kinds.run import MoveEvent, RunSummary
from trimtab.model.plan import Move
from trimtab.simulation.faults import FailedMigration
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

LEVELLING = {"objective": "balance"}
AT_ONCE = {**LEVELLING, "sustain": 0}
# The virtual clock starts on a Friday at 08:00 UTC.
QUIET_NOW = {"quiet_hours": [{"days": "Fri", "start": "2:30", "hours": 1, "timezone": "America/New_York"}]}


def test_a_cluster_that_has_long_been_lopsided_is_levelled_in_the_first_cycle(world):
    w = world("a b c", *crowd())
    verdict = w.start().tick()
    assert made(verdict) == 4
    assert has(verdict, RunSummary.SPREAD_CHANGE, before=pytest.approx(60), after=pytest.approx(0))
    assert [len(w.on(node)) for node in "abc"] == [2, 2, 2]


@pytest.mark.parametrize("started", ["before", "during"])
def test_a_spike_moves_nothing(world, started):
    w = world("a b", *crowd(count=4), *crowd("b", 4, first=200))
    one = w.start()
    if started == "before":
        one.tick()
    w.use(100, 40)
    w.clock.sleep(70)
    assert kinds(one.run(180))[:2] == [Throttled.HOLDING, Throttled.IMBALANCE_TOO_RECENT]
    w.use(100, 10)
    assert has(one.run(240), Summary.NOTHING_TO_MOVE)
    assert w.moved == []


@pytest.mark.slow
def test_imbalance_that_lasts_is_acted_on(world):
    w = world("a b", *crowd(count=4), *crowd("b", 4, first=200))
    one = w.start(daemon=LEVELLING)
    one.tick()
    w.use(100, 30)
    began = w.clock.time()
    one.run(400)
    assert 300 <= w.sim.migrations[0].started - began <= 400


@pytest.mark.parametrize(("more", "spread"), [(10, 10), (16, 8)])
def test_moves_begin_above_the_tolerance_and_aim_below_it(world, more, spread):
    w = world("a b", *crowd(count=more, gib=1))
    w.start(daemon=AT_ONCE).tick()
    assert len(w.on("a")) - len(w.on("b")) == spread


def test_a_moved_guest_rests_across_a_restart_until_its_time_is_up(world):
    w = world(
        "a b", vm(100, "a", 20), vm(101, "a", 20, tags=["plb_ignore"]), vm(102, "b", 1, tags=["plb_ignore"])
    )
    first = w.start(daemon=AT_ONCE)
    first.tick()
    first.daemon.close()
    w.use(101, 1)
    w.use(102, 20)
    w.clock.sleep(3000)
    second = w.start(daemon=AT_ONCE)
    assert has(second.tick(), Throttled.IN_COOLDOWN, workloads=["100"])
    w.clock.sleep(600)
    second.tick()
    assert w.moved == [100, 100]


def test_a_drain_overrides_rest_budget_and_quiet_hours(world):
    w = world("a b c", *crowd())
    one = w.start()
    one.tick()
    one.daemon.close()
    w.maintain("b")
    w.clock.sleep(30)
    assert emptied(w.start(daemon={"moves_per_hour": 0, **QUIET_NOW}).tick()) == (["b"], 2)
    assert [len(w.on(node)) for node in "abc"] == [3, 0, 3]


@pytest.mark.slow
def test_a_guest_that_keeps_failing_is_tried_ever_more_rarely_even_across_restarts(world):
    w = world("a b", vm(100, "a", 20), vm(101, "a", 20, tags=["plb_ignore"]))
    w.sim.inject(FailedMigration(100))
    for _ in range(9):
        one = w.start(daemon=AT_ONCE)
        one.tick()
        one.daemon.close()
        w.clock.sleep(310)
    gaps = [later.started - earlier.ended for earlier, later in pairwise(w.sim.migrations)]
    assert [int(gap // 300) for gap in gaps] == [1, 2, 4]
    assert has(one.status.verdict, Throttled.IN_BACKOFF, workloads=["100"])


@pytest.mark.slow
def test_the_budget_spreads_moves_over_hours(world):
    w = world("a b", *crowd(count=8))
    one = w.start(daemon={"moves_per_hour": 3})
    assert has(one.run(100), Throttled.RATE_LIMITED, moves=3)
    assert len(w.moved) == 3
    w.clock.sleep(3600)
    one.tick()
    assert len(w.moved) == 4


@pytest.mark.slow
def test_a_drain_does_not_lend_its_freedom_to_balance(world):
    w = world("a b c", *crowd(count=8), vm(200, "c"))
    w.start(nodes={"maintenance": "c"}, daemon={"moves_per_hour": 1, **AT_ONCE}).tick()
    assert w.on("c") == []
    assert len(w.moved) == 2


@pytest.mark.slow
def test_the_next_cycle_waits_for_fresh_statistics(world):
    w = world("a b", *crowd(count=8))
    w.start(daemon={"interval": 5, **AT_ONCE}, search={"max_moves": 1}).run(60)
    first, second = w.sim.migrations[:2]
    assert second.started - first.ended >= 30


def test_quiet_hours_hold_balance_back_until_they_end(world):
    w = world("a b", *crowd())
    one = w.start(daemon=QUIET_NOW)
    verdict = one.tick()
    assert kinds(verdict) == [Throttled.HOLDING, Throttled.QUIET_HOURS, Wrong.IMBALANCE]
    end = datetime.fromtimestamp(verdict.find(Throttled.QUIET_HOURS)["until"], UTC)
    assert f"{end:%a %H:%M}" == "Fri 08:30"
    w.clock.sleep(1800)
    assert made(one.tick()) == 3


@pytest.mark.slow
def test_quiet_hours_that_begin_during_a_run_end_it(world):
    w = world("a b", *crowd(migration_seconds=100))
    quiet = [{"start": "8:01", "hours": 1, "timezone": "UTC"}]
    w.start(daemon={"quiet_hours": quiet}, moves={"parallel": 1}).run(300)
    assert len(w.moved) == 1


def test_observing_changes_nothing_and_says_what_it_would_do(world, caplog):
    w = world("a b", *crowd())
    one = w.start(daemon={"observe_only": True})
    verdict = one.tick()
    assert kinds(verdict) == [Withheld.OBSERVING, Withheld.WOULD_MAKE, RunSummary.SPREAD_CHANGE]
    assert has(verdict, Withheld.WOULD_MAKE, moves=3)
    assert kinds(logged(caplog.records)).count(MoveEvent.MOVE_PLANNED) == 3
    assert {asked.path for asked in w.sim.requests if asked.method != "GET"} == {"/access/ticket"}
    assert not one.settings().state_dir.exists()


def test_each_cycle_gives_one_line(world, caplog):
    one = world("a b", vm(100, "a")).start(daemon=LEVELLING)
    one.run(170)
    assert caplog.messages == ["Nothing to move. Memory spread: 1.0 points, within the tolerance of 10."] * 3
    assert len(one.cycles) == 3


@pytest.mark.slow
def test_a_warm_cycle_costs_requests_by_the_node_and_not_by_the_guest(world):
    def requests(nodes, guests_each):
        names = [f"n{index}" for index in range(nodes)]
        guests = (vm(100 + n, names[n % nodes], 0.5) for n in range(nodes * guests_each))
        w = world(" ".join(names), *guests)
        one = w.start(f"{nodes}-{guests_each}")
        one.tick()
        w.clock.sleep(700)  # guests' configurations are due to be read again
        before = len(w.sim.requests)
        assert has(one.tick(), Summary.NOTHING_TO_MOVE)
        return len(w.sim.requests) - before

    few = requests(3, 5)
    assert few == requests(3, 60) < requests(6, 5) <= 2 * few


def test_storage_is_balanced_after_the_guests_even_if_they_are_not(world):
    w = world("a b c", *lopsided(stored(100, 200), stored(101, 300)))
    one = w.start(storage={"balance": True}, balance={"resources": "none"}, daemon=AT_ONCE)
    verdict = one.tick()
    assert kinds(verdict) == [
        Summary.NOTHING_TO_MOVE,
        RunSummary.IN_LAYER,
        RunSummary.MOVES_MADE,
        RunSummary.SPREAD_CHANGE,
    ]
    assert has(
        verdict, RunSummary.SPREAD_CHANGE, resource="disk", before=pytest.approx(40), after=pytest.approx(0)
    )
    assert w.cluster.guests[100].config["scsi0"].startswith("empty:")


def test_the_advice_for_storage_names_its_own_tolerance(world):
    w = world("a b c", *lopsided(stored(100, 600)))
    one = w.start(storage={"balance": True}, balance={"resources": "none"}, daemon=AT_ONCE)
    assert say(one.tick(), CONFIG_KEYS).endswith("set storage.tolerance: 40.")


def test_the_successor_of_a_replaced_workload_rests_too():
    move = Move(workload="web-1", owner="web", source="a", target="b")
    entry = JournalEntry(id=1, cluster="", move=move, state="arrived", node="b", requested_at=1, ended_at=2)
    snapshot = cluster("ab", guest("web-2", "b", owner="web"), guest("db-1", "b", owner="db"))
    holds = Throttles([entry], DaemonSettings(), now=100).cooling_down(snapshot, urgent=())
    assert [(hold.workload, *kinds(hold.reason)) for hold in holds] == [
        ("web-2", Throttled.OWNER_IN_COOLDOWN)
    ]


@pytest.mark.parametrize("started", ["before", "during"])
@pytest.mark.slow
def test_a_spike_on_top_of_an_imbalance_that_no_move_helps_has_to_last_too(world, started):
    w = world("a b c", vm(100, "a", 45), vm(101, "b", 30), vm(102, "c", 17), vm(103, "c", 17))
    one = w.start(daemon=LEVELLING)
    if started == "before":
        assert has(one.tick(), Summary.SPREAD_ABOVE)
    w.use(102, 60)
    w.clock.sleep(70)
    assert kinds(one.run(180))[:2] == [Throttled.HOLDING, Throttled.IMBALANCE_TOO_RECENT]
    assert w.moved == []
    one.run(200)
    assert w.moved == [103]


def test_a_cycle_that_asks_gives_one_line_after_its_alert(world, caplog):
    one = world("a b", *crowd()).start(daemon={"ask_first": True})
    verdict = one.tick()
    assert kinds(verdict)[0] == Withheld.AWAITING_APPROVAL
    one.tick()
    assert caplog.messages == [*(alert["text"] for alert in one.alerts), say(verdict)]
