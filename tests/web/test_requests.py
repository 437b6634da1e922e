"""Ask-first, drains and pauses, through the API."""

import pytest

from tests.support.causes import has, kinds
from tests.support.simulated import ct, vm
from tests.support.storages import lopsided, stored
from tests.support.unattended import crowd
from tests.web.attended import once_in_flight
from trimtab.model.kinds.daemon import DaemonState, Interruption, RequestResult, Withheld
from trimtab.model.kinds.planning import Held, NodeIs, Summary
from trimtab.model.kinds.run import RunSummary, Stale
from trimtab.simulation.faults import FailedMigration, LostQuorum

ONE_AT_A_TIME = {"moves": {"parallel": 1}}


def moves_of(offer):
    return [move for wave in offer["plan"]["waves"] for move in wave]


def test_a_plan_waits_under_one_id_and_approval_makes_exactly_its_moves(attended):
    one = attended("a b c", *crowd(count=3))
    offer = one.plan()
    verdict = one.after(200)
    assert kinds(verdict)[0] == Withheld.AWAITING_APPROVAL
    assert has(verdict, Withheld.WOULD_MAKE, moves=2)
    assert (one.world.moved, one.plan()["id"]) == ([], offer["id"])
    assert [alert["plan"] for alert in one.instance.alerts] == [offer["id"]]
    assert one.approve()["state"] == "done"
    made = {(str(move.vmid), move.target) for move in one.world.sim.migrations}
    assert made == {(move["workload"], move["to"]) for move in moves_of(offer)}
    assert one.client.post(f"plans/{offer['id']}/approve").status_code == 409
    assert [entry["state"] for entry in one.get("history")["moves"]] == ["arrived"] * 2


@pytest.mark.slow
def test_a_sound_plan_stays_for_long_enough_to_be_read(attended):
    one = attended("a b", *crowd(count=2))
    offer = one.plan()
    one.world.use(int(moves_of(offer)[0]["workload"]), 11)
    one.after(300)
    assert one.plan()["id"] == offer["id"]
    one.after(400)
    assert moves_of(one.plan()) != moves_of(offer)
    assert one.plan()["id"] != offer["id"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda world: world.maintain("b"), NodeIs.IN_MAINTENANCE),
        (lambda world: world.use(200, 60), Stale.BALANCED_WITHOUT_IT),
        (lambda world: world.use(200, 35), Stale.SPREAD_WORSE),
    ],
)
def test_a_plan_gone_stale_is_not_run(attended, change, cause):
    one = attended("a b", *crowd(count=2, gib=30), vm(200, "b", 1))
    key = one.plan()["id"]
    change(one.world)
    one.world.clock.sleep(15)
    order = one.order(f"plans/{key}/approve")
    assert order["state"] == "failed"
    assert kinds(order["verdict_cause"])[:2] == [Stale.PLAN_STALE, cause]
    assert one.world.moved == []
    assert one.plan()["id"] != key


def test_after_a_failed_move_the_next_plan_needs_its_own_approval(attended):
    one = attended("a b", *crowd(count=4), sections=ONE_AT_A_TIME)
    first = int(moves_of(one.plan())[0]["workload"])
    one.world.sim.inject(FailedMigration(first))
    assert one.approve()["state"] == "failed"
    one.after(120)
    assert (one.world.moved, one.plan()["state"]) == ([first], "waiting")


@pytest.mark.slow
def test_a_rejection_holds_until_somebody_asks_or_there_is_more_to_drain(attended):
    one = attended("a b c", *crowd(count=2, gib=30), vm(200, "c"))
    one.order(f"plans/{one.plan()['id']}/reject")
    assert has(one.after(130), Withheld.REJECTED_LATELY)
    assert one.client.post(f"plans/{one.plan()['id']}/approve").status_code == 409
    one.order("plans")
    assert one.plan()["state"] == "waiting"
    one.order(f"plans/{one.plan()['id']}/reject")
    one.world.maintain("c")
    one.after(30)
    assert (one.plan()["state"], one.world.moved) == ("waiting", [])


@pytest.mark.slow
@pytest.mark.parametrize("ask_first", [True, False])
def test_a_drain_is_previewed_made_and_undone(attended, ask_first):
    guests = [*crowd("a", 2, 2), *crowd("b", 2, 2, first=200), *crowd("c", 2, 2, first=300)]
    one = attended("a b c", *guests, daemon={"ask_first": ask_first}, sections=ONE_AT_A_TIME)
    assert one.order("nodes/A/preview-drain")["plan"] == one.plan("drain")["id"]
    assert (one.world.moved, one.get("cluster")["nodes"][0]["state"]) == ([], "online")
    assert one.approve("drain")["state"] == "done"
    assert (one.world.on("a"), one.get("cluster")["nodes"][0]["state"]) == ([], "maintenance")
    assert one.order("nodes/a/undrain")["plan"] == one.plan("return")["id"]
    assert (one.world.on("a"), one.get("cluster")["nodes"][0]["state"]) == ([], "online")
    assert one.approve("return")["state"] == "done"
    assert one.world.on("a") == [100, 101]


@pytest.mark.slow
def test_a_stale_preview_is_made_again_and_an_old_one_lapses(attended):
    one = attended("a b", vm(100, "a"), vm(200, "b"))
    one.order("nodes/a/preview-drain")
    one.world.cluster.add(vm(101, "a"))
    one.world.clock.sleep(15)
    order = one.approve("drain")
    assert has(order["verdict_cause"], Stale.NEWCOMERS, workloads=["101"], nodes=["a"])
    assert (one.get(f"plans/{order['plan']}")["moves"], one.world.moved) == (2, [])
    assert one.get("cluster")["nodes"][0]["state"] == "online"
    one.after(650)
    assert one.plan("drain") is None


def test_a_drain_that_has_been_ended_elsewhere_is_not_run(attended):
    one = attended("a b", vm(100, "a"), vm(200, "b"))
    one.world.maintain("a")
    one.after(40)
    one.world.cluster.nodes["a"].maintenance = False
    one.world.clock.sleep(15)
    assert has(one.approve()["verdict_cause"], Stale.MAINTENANCE_OVER, nodes=["a"])
    assert one.world.moved == []


@pytest.mark.slow
def test_an_undrain_cuts_its_drain_short(attended):
    one = attended("a b c", *crowd("a", 3, 2), *crowd("b", 3, 2, first=200), sections=ONE_AT_A_TIME)
    one.order("nodes/a/preview-drain")
    once_in_flight(one, lambda: one.give("nodes/a/undrain"))
    assert has(one.approve("drain")["verdict_cause"], Interruption.UNDRAIN_REQUESTED, node="a")
    one.after(60)
    assert (len(one.world.moved), one.get("cluster")["nodes"][0]["state"]) == (1, "online")


@pytest.mark.slow
def test_a_pause_stops_a_run_holds_drains_and_outlives_a_restart(attended):
    one = attended("a b", *crowd(), daemon={"ask_first": False}, sections=ONE_AT_A_TIME)
    before = len(one.world.moved)
    once_in_flight(one, lambda: one.give("pause"))
    one.world.maintain("a")
    assert kinds(one.instance.run(60))[:2] == [Withheld.PAUSED, Withheld.WOULD_MAKE]
    one.order("nodes/b/preview-drain")
    assert has(one.approve("drain")["verdict_cause"], RequestResult.RESUME_FIRST)
    one.daemon.close()
    again = one.world.start(daemon=one.instance.sections["daemon"])
    assert has(again.tick(), Withheld.PAUSED)
    assert len(one.world.moved) == before + 1
    again.daemon.requests.submit("resume")
    again.tick()
    assert one.world.on("a") == []


def test_an_order_wakes_the_loop(attended):
    one = attended("a b", *crowd(count=2))
    clock, began = one.world.clock, one.world.clock.monotonic()
    key = one.plan()["id"]
    once_in_flight(one, one.daemon.stop.request)
    clock.after_sleep.append(lambda: one.daemon.requests.all() or one.give(f"plans/{key}/approve"))
    one.daemon.run()
    assert one.world.moved
    assert clock.monotonic() - began < 10


def test_a_daemon_that_only_observes_previews_and_changes_nothing(attended, tmp_path):
    one = attended("a b", *crowd(count=2, gib=30), daemon={"observe_only": True})
    one.order("nodes/a/preview-drain")
    for subject in ("workloads", "drain"):
        assert one.client.post(f"plans/{one.plan(subject)['id']}/approve").status_code == 409
    assert all("only observes" in one.order(path)["verdict"] for path in ("pause", "nodes/a/undrain"))
    assert (one.world.moved, list(tmp_path.iterdir())) == ([], [])


def test_an_order_does_not_wait_out_an_outage(attended):
    one = attended("a b", *crowd(count=2, gib=30))
    one.world.sim.inject(LostQuorum(seconds=60))
    assert kinds(one.approve()["verdict_cause"])[0] == RunSummary.NOTHING_CHANGED
    one.after(200)
    assert (one.world.moved, one.plan()["state"]) == ([], "waiting")


@pytest.mark.slow
def test_disks_wait_for_approval_too(attended):
    sections = {"storage": {"balance": True}, "balance": {"resources": "none"}}
    one = attended("a b c", *lopsided(stored(100, 200), stored(101, 300)), sections=sections)
    disks = one.world.cluster.guests[100].config
    assert not disks["scsi0"].startswith("empty:")
    assert one.approve("storage")["state"] == "done"
    assert disks["scsi0"].startswith("empty:")


def test_a_daemon_that_gives_way_to_a_command_withdraws_its_plan(attended):
    one = attended("a b", *crowd(count=2))
    with one.instance.open_cluster().locked():
        assert has(one.approve()["verdict_cause"], DaemonState.STANDING_BY)
    assert (one.plan(), one.client.get("cluster").status_code, one.world.moved) == (None, 503, [])


@pytest.mark.slow
def test_a_return_plan_is_stale_once_the_node_has_been_filled_again(attended):
    one = attended("a b c", *crowd("a", 3), *crowd("b", 3, first=200), *crowd("c", 3, first=300))
    one.order("nodes/a/preview-drain")
    one.approve("drain")
    one.order("nodes/a/undrain")
    for vmid in (200, 201, 202):
        one.world.cluster.guests[vmid].node = "a"
    one.world.sim.next_sample()
    order = one.approve("return")
    assert (order["state"], one.world.on("a")) == ("failed", [200, 201, 202])
    assert has(order["verdict_cause"], Stale.PLAN_STALE)


@pytest.mark.slow
def test_an_approval_is_consent_to_downtime_and_a_preview_asks_again(attended):
    one = attended("a b c", ct(200, "a"))
    one.world.sim.inject(FailedMigration(200, times=1))
    one.world.maintain("a")
    one.after(20)
    assert one.approve()["state"] == "failed"
    assert has(one.after(3600), Held.WORKLOAD_STAYS, workload="200")
    one.order("nodes/a/preview-drain")
    assert one.approve("drain")["state"] == "done"
    assert one.world.moved == [200, 200]


@pytest.mark.slow
def test_a_return_plan_that_was_discarded_or_interrupted_can_be_had_again(attended):
    guests = (*crowd("a", 2, 2), vm(200, "b", 4), vm(300, "c", 4))
    one = attended("a b c", *guests, daemon={"objective": "contention"}, sections=ONE_AT_A_TIME)
    one.order("nodes/a/preview-drain")
    one.approve("drain")
    assert has(one.order("nodes/a/preview-return")["verdict_cause"], RequestResult.RETURN_NEEDS_NODE)
    one.order("nodes/a/undrain")
    one.order(f"plans/{one.plan('return')['id']}/reject")
    assert one.order("nodes/a/preview-return")["plan"] == one.plan("return")["id"]
    once_in_flight(one, lambda: one.give("pause"))
    one.approve("return")
    one.order("resume")
    assert (len(one.world.on("a")), one.plan("return")) == (1, None)
    one.order("nodes/a/preview-return")
    assert (one.approve("return")["state"], one.world.on("a")) == ("done", [100, 101])
    assert has(one.order("nodes/a/preview-return")["verdict_cause"], RequestResult.NOTHING_TO_RETURN)


@pytest.mark.slow
def test_a_return_for_which_there_is_no_room_is_refused_with_the_reason(attended):
    one = attended("a b c", vm(100, "a", 30))
    one.order("nodes/a/preview-drain")
    one.approve("drain")
    one.order("nodes/a/undrain")
    assert one.get("status")["returns"] == [{"node": "a", "away": 1}]
    one.world.cluster.add(vm(300, "a", 85, tags=["plb_pin_a"]))
    one.after(700)
    order = one.order("nodes/a/preview-return")
    assert (order["state"], one.plan("return")) == ("failed", None)
    assert has(order["verdict_cause"], Summary.NOT_RETURNED)
