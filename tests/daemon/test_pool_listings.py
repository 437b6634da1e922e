"""Leases, notes and power records are all pools. What a poll only reads comes from one listing."""

import json

import pytest

from tests.support.causes import has
from tests.support.simulated import vm
from trimtab.cluster import noout
from trimtab.cluster.lease import Lease
from trimtab.cluster.reservations import SECONDS, Reservations
from trimtab.cluster.shared_note import SharedNote
from trimtab.model.kinds.run import Leader
from trimtab.model.power import PowerRecord
from trimtab.planning.new_guest.reservations import NewGuest
from trimtab.platforms.proxmox.pool_records import RECENT
from trimtab.workflows.roll.progress import roll_status

RUNNING = json.dumps({"holder": "far, process 1", "activity": "draining", "began_at": 0, "left": ["a"]})


@pytest.fixture
def w(world):
    return world("a b", vm(100, "a"))


@pytest.fixture
def ours(w):
    return w.start().open_cluster().context


@pytest.fixture
def theirs(w):
    return w.start("two").open_cluster().context


def list_pools(context):
    context.platform.read_lease("command")


@pytest.mark.parametrize("observe_only", [False, True])
def test_a_poll_lists_the_pools_once(w, theirs, observe_only):
    theirs.platform.keep_power_record("b", PowerRecord())
    one = w.start(daemon={"observe_only": observe_only})
    one.tick()
    before = len(w.sim.requests)
    one.after(20)
    paths = [request.path for request in w.sim.requests[before:]]
    assert sum(path.endswith("/pools") for path in paths) == 1


def test_a_note_does_not_ask_for_the_name_of_the_cluster_again(w, ours):
    SharedNote(ours, "roll")
    before = len(w.sim.requests)
    SharedNote(ours, "room")
    assert len(w.sim.requests) == before


def test_a_lease_is_never_judged_by_an_earlier_listing(w, theirs):
    one = w.start()
    one.tick()
    assert Lease(theirs.platform, "command", w.clock, lambda: "two").hold(acting=True) is None
    assert has(one.tick(), Leader.COMMAND_ACTS)


def test_a_listing_serves_each_reader_once_and_not_for_long(w, ours, theirs):
    note, other = SharedNote(ours, "roll"), SharedNote(theirs, "roll")
    list_pools(ours)
    other.write("first")
    assert [note.read(recent=True), note.read(recent=True)] == ["", "first"]
    list_pools(ours)
    other.write("second")
    w.clock.sleep(RECENT)
    assert note.read(recent=True) == "second"


def test_a_snapshot_shows_our_own_write_at_once(w, ours):
    w.cluster.nodes["b"].online = False
    w.sim.advance()
    ours.platform.keep_power_record("b", PowerRecord())
    list_pools(ours)
    ours.platform.keep_power_record("b", PowerRecord(stage="asleep", by="daemon", since=w.clock.time()))
    assert ours.platform.observe().node_by_name["b"].state == "sleeping"


def test_a_roll_that_has_just_ended_is_not_taken_for_a_killed_one(ours, theirs):
    SharedNote(theirs, "roll").write(RUNNING)
    assert roll_status(ours, recent=True).state == "killed"
    list_pools(ours)
    SharedNote(theirs, "roll").drop()
    assert roll_status(ours, recent=True) is None


def test_a_roll_that_was_cut_off_after_its_last_node_is_not_to_be_resumed(w, ours, theirs):
    SharedNote(theirs, "roll").write(json.dumps(json.loads(RUNNING) | {"activity": "balancing", "left": []}))
    assert roll_status(ours) is None
    one = w.start()
    one.tick()
    assert (one.status.problems, SharedNote(theirs, "roll").read()) == ((), "")


def test_the_daemon_drops_the_note_of_reservations_once_all_have_lapsed(w, theirs):
    Reservations(theirs).reserve(NewGuest(name="new", size={"memory": 1}), "a")
    one = w.start()
    one.tick()
    one.after(SECONDS - 10)
    assert [each.host for each in Reservations(theirs).current()] == ["a"]
    one.after(20)
    assert not [name for name in w.leases if "room" in name]


def test_the_daemon_drops_the_lease_of_a_killed_command_long_after_it_has_lapsed(w, theirs):
    Lease(theirs.platform, "command", w.clock, lambda: "two").hold(acting=True)
    one, kept = w.start(), []
    for _ in range(4):
        one.after(50)
        kept.append(any("command" in name for name in w.leases))
    assert kept == [True, True, True, False]


def test_noout_is_not_cleared_on_the_word_of_an_earlier_listing(ours, theirs):
    SharedNote(theirs, "noout").write("{}")
    list_pools(ours)
    SharedNote(theirs, "noout").drop()
    assert noout.release(ours) is None


def test_a_note_that_the_last_read_of_the_cluster_lacked_costs_no_request_but_not_for_long(w, ours, theirs):
    note = SharedNote(ours, "roll")
    ours.platform.observe()
    SharedNote(theirs, "roll").write("new")
    before = len(w.sim.requests)
    assert (note.read(recent=True), len(w.sim.requests)) == ("", before)
    w.clock.sleep(RECENT)
    assert note.read(recent=True) == "new"
