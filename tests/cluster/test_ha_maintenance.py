"""Drains of nodes that HA prefers, through HA's own maintenance mode."""

import json
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.causes import has
from tests.support.ha import HaSite, preferring
from tests.support.operating import Killed
from tests.support.simulated import ct, vm
from trimtab.cluster.stack import Stack
from trimtab.daemon.reconciler import Reconciler
from trimtab.execution.ha_maintenance import HaUnmoved
from trimtab.model.cause import Cause
from trimtab.model.kinds.ha import HaMaintenance, HaPlan
from trimtab.planning.ha import unsettled
from trimtab.platforms.proxmox import ha_command
from trimtab.simulation.cluster import EVERY_PRIVILEGE, ROOT
from trimtab.simulation.ha_config import HaResource, NodeAffinity, ResourceAffinity
from trimtab.text.say import say
from trimtab.workflows.doctor import check_config

pytestmark = pytest.mark.slow

RELEASES = pytest.mark.parametrize("version", ["8.4", "9.2"])


@pytest.fixture
def site(tmp_path, monkeypatch):
    return lambda cluster, **options: HaSite(cluster, tmp_path, monkeypatch, **options)


def trio(*more, version="9.2", **fields):
    return preferring(
        "a b c", *(vm(100 + i, "abc"[i % 3], 10) for i in range(6)), more=more, version=version, **fields
    )


@RELEASES
def test_a_drain_enters_it_and_follows_has_moves_and_undrain_follows_them_back(site, version):
    s = site(trio(vm(200, "a", 5), version=version))
    plan = s.plan("a")
    report = s.open().drain(plan)
    assert report.ok
    assert (s.on("a"), s.in_maintenance) == ([], ["a"])
    assert sorted(s.moved) == sorted((one.move.workload, "a", one.node) for one in report.moves)
    assert {one.move.workload: one.node for one in report.moves} == plan.destinations
    assert {one.move.workload for one in report.moves if one.move.by_ha} == {"100", "103"}
    assert s.requested == ["200"]

    ended = s.open("elsewhere").undrain("a")
    assert {one.move.workload for one in ended.moves if one.state == "arrived"} == {"100", "103"}
    assert list(s.open().undrain("a").return_plan.destinations) == ["200"]
    assert (s.on("a"), s.in_maintenance, s.records) == ([100, 103], [], [])
    assert s.commands == [("enable", "a"), ("disable", "a")]


@RELEASES
def test_without_a_command_the_refusal_gives_the_line_and_the_key(site, version):
    s = site(trio(version=version), command=None)
    blockers = s.plan("a").blockers
    assert len(blockers) == 2
    for one in blockers:
        assert "ha-manager crm-command node-maintenance enable a" in say(one.reason)
        assert "proxmox.ha_command" in say(one.reason)
    [told] = check_config(s.open().observe(), s.settings())
    assert has(told.reason, HaPlan.HA_COMMAND_LACKING, nodes=["a", "b", "c"])


@pytest.mark.parametrize("command", [None, ["true"]])
def test_guests_without_a_preference_go_where_the_plan_says(site, command):
    s = site(
        preferring("a b c", more=[vm(100, "a", 30), vm(200, "b", 80), vm(300, "c"), vm(301, "c")]),
        command=command,
    )
    s.cluster.ha[100] = HaResource()
    assert not list(check_config(s.open().observe(), s.settings()))
    assert s.drain("a").ok
    assert s.moved == [("100", "a", "c")]
    assert s.in_maintenance == (["a"] if command else [])


def test_it_is_not_entered_where_ha_would_overfill_a_node(site):
    s = site(
        preferring(
            "a b c",
            vm(100, "a", 40),
            more=[vm(200, "b", 80, tags=["plb_ignore"]), vm(300, "c"), vm(301, "c")],
        )
    )
    report = s.drain("a")
    assert has(report.unresolved[0].reason, HaPlan.HA_WILL_CHOOSE, target="b")
    assert (report.ok, s.commands, s.moved) == (False, [], [])


def test_room_is_made_where_ha_will_put_a_guest(site):
    s = site(preferring("a b c", vm(100, "a", 40), more=[vm(200, "b", 70), vm(300, "c"), vm(301, "c")]))
    assert s.drain("a").ok
    assert s.moved == [("200", "b", "c"), ("100", "a", "b")]
    assert s.sim.migrations[0].ended <= s.sim.migrations[1].started


def test_it_is_not_entered_once_has_target_has_filled_up(site):
    s = site(
        preferring(
            "a b c",
            vm(100, "a", 40),
            more=[vm(200, "b", 10, tags=["plb_ignore"]), vm(300, "c"), vm(301, "c")],
        )
    )
    plan = s.plan("a")
    assert plan.destinations == {"100": "b"}
    s.cluster.guests[200].memory = s.cluster.guests[200].memory_used = 80 * 2**30
    s.sim.next_sample()
    assert not s.open().drain(plan).ok
    assert (s.commands, s.moved) == ([], [])


def test_it_is_not_entered_where_ha_would_take_a_guest_that_must_stay(site):
    s = site(trio(vm(200, "a", tags=["plb_ignore"])))
    s.cluster.ha[200] = HaResource()
    reasons = {one.workload: one.reason for one in s.drain("a").unresolved}
    assert has(reasons["100"], HaPlan.HA_WOULD_TAKE_OTHERS)
    assert (s.commands, s.moved) == ([], [])


@RELEASES
def test_stopped_ignored_and_unreturning_guests_are_ours_to_move_both_ways(site, version):
    cluster = preferring("a b c", *(vm(vmid, "a") for vmid in range(100, 104)), version=version)
    cluster.guests[101].running, cluster.ha[101].state, cluster.ha[102].state = False, "stopped", "ignored"
    cluster.ha[103] = HaResource(failback=False)
    s = site(cluster)
    assert s.drain("a").ok
    assert sorted(s.requested) == ["101", "102", "103"]
    back = s.open().undrain("a").return_plan
    assert s.open().apply(back).ok
    assert s.on("a") == [100, 101, 102, 103]
    assert len(s.moved) == 8


def test_has_restart_of_a_container_is_announced_and_followed_until_it_runs(site):
    s = site(preferring("a b c", ct(100, "a")))
    plan = s.plan("a")
    assert has(Cause.all(*plan.warnings), HaPlan.HA_RESTARTS_TWICE)
    assert [move.downtime for move in plan.moves] == [True]
    assert s.open().drain(plan).ok
    assert (s.on("b"), s.cluster.guests[100].running) == ([100], True)


def test_has_own_rules_are_foreseen(site):
    rules = (
        ResourceAffinity("apart", [100, 101], "negative"),
        ResourceAffinity("pair", [103, 200], "positive"),
    )
    s = site(trio(vm(200, "a"), *rules))
    s.cluster.ha[200] = HaResource()
    s.cluster.ha_rules[0].vmids.append(200)
    plan = s.plan("a")
    assert s.open().drain(plan).ok
    assert (
        {key: node for key, _, node in s.moved} == plan.destinations == {"100": "c", "103": "b", "200": "b"}
    )


def test_a_guest_restricted_to_its_node_asks_for_no_command(site):
    s = site(
        preferring("a b c", more=[vm(100, "a"), NodeAffinity("only", [100], {"a": 0}, strict=True)]),
        command=None,
    )
    s.cluster.ha[100] = HaResource()
    [blocker] = s.plan("a").blockers
    assert not has(blocker.reason, HaPlan.HA_COMMAND_NEEDED)


def test_where_ha_chooses_otherwise_the_other_guests_go_around_it(site):
    s = site(preferring("a b c", vm(100, "a", 55), more=[vm(200, "a", 55)]))
    plan = s.plan("a")
    assert plan.destinations == {"100": "b", "200": "c"}
    s.before_command = lambda: s.cluster.add(vm(300, "b"))
    report = s.open().drain(plan)
    assert report.ok
    assert s.moved == [("100", "a", "c"), ("200", "a", "b")]


def test_a_preview_on_the_page_is_carried_out_as_shown(site):
    s = site(trio())
    reconciler = Reconciler(Stack(s.open()))
    draft = reconciler.draft_drain("a")
    assert reconciler.why_stale(draft) is None
    assert reconciler.carry_out_approved(draft, is_drain=True).report.ok
    assert {key: node for key, _, node in s.moved} == draft.plan.destinations == {"100": "b", "103": "c"}


def test_a_login_that_may_keep_no_pools_keeps_its_claim_in_the_journal(site):
    s = site(preferring("a b c", vm(100, "a")))
    s.cluster.users[ROOT].privileges = {"/": EVERY_PRIVILEGE - {"Pool.Allocate"}}
    assert s.drain("a").ok
    assert (s.in_maintenance, s.records) == (["a"], [])
    s.open().undrain("a")
    assert (s.in_maintenance, s.on("a")) == ([], [100])


def test_a_scheduler_that_weighs_memory_is_estimated_and_the_plan_says_so(site):
    cluster = preferring("a b c", vm(100, "a"), vm(101, "b", 50), vm(102, "c"), vm(103, "c"))
    assert site(cluster).plan("a").destinations == {"100": "b"}
    cluster.crs = {"ha": "static"}
    plan = site(cluster).plan("a")
    assert plan.destinations == {"100": "c"}
    assert has(Cause.all(*plan.warnings), HaPlan.HA_TARGETS_ESTIMATED)


@pytest.mark.parametrize(
    ("answer", "acts", "kind"),
    [
        ((255, "Permission denied"), False, HaMaintenance.HA_COMMAND_FAILED),
        ((0, ""), False, HaMaintenance.HA_SHOWS_NO_CHANGE),
        ((255, "Connection reset"), True, None),
    ],
)
def test_what_ha_shows_counts_and_not_the_exit_code(site, answer, acts, kind):
    s = site(trio(vm(200, "a")))
    s.answer, s.acts = answer, acts
    report = s.drain("a")
    assert s.on("a") == ([100, 103] if kind else [])
    assert report.ok if kind is None else has(report.verdict, kind) and answer[1] in say(report.verdict)


def test_a_maintenance_entered_by_hand_is_never_ended(site):
    s = site(trio(vm(200, "a")))
    s.answer, s.acts = (255, "Permission denied"), False
    assert not s.drain("a").ok
    s.answer, s.acts = None, True
    s.by_hand("enable", "a")
    assert s.drain("a").ok
    assert has(s.open().undrain("a").verdict, HaMaintenance.HA_LEFT_AS_FOUND)
    s.sim.clock.sleep(60)
    assert (s.in_maintenance, s.commands) == (["a"], [("enable", "a")])


def test_an_undrain_without_a_command_says_what_to_run_and_then_finishes(site):
    s = site(trio())
    assert s.drain("a").ok
    s.command = None
    with pytest.raises(HaUnmoved, match="node-maintenance disable a"):
        s.open("elsewhere").undrain("a")
    s.by_hand("disable", "a")
    s.open("elsewhere").undrain("a")
    assert (s.on("a"), s.records) == ([100, 103], [])


@pytest.mark.parametrize("then", ["undrain", "drain"])
def test_a_kill_at_any_write_leaves_nothing_forgotten_and_nothing_moved_twice(tmp_path, monkeypatch, then):
    for step in range(1, 100):
        s = HaSite(
            preferring("a b c", vm(100, "a"), more=[vm(200, "a")]), tmp_path / str(step), monkeypatch, speed=8
        )
        s.kill_at = step
        try:
            s.drain("a")
            s.open().undrain("a")
        except Killed:
            s.sim.clock.sleep(step % 2 * 4)
        else:
            break
        if then == "drain" and ("disable", "a") not in s.commands and "trimtab/maintenance-a" in s.records:
            assert s.drain("a").ok, step
            assert len(s.moved) == 2, step
        s.open("elsewhere").undrain("a")
        s.sim.clock.sleep(120)
        assert (s.in_maintenance, s.records, 100 in s.on("a")) == ([], [], True), step
        assert sum(key == "100" for key, _, _ in s.moved) in (0, 2), step
    assert 10 < step < 99


@pytest.mark.parametrize("guest", [vm(100, "a"), vm(100, "b")])
def test_the_daemon_keeps_it_for_as_long_as_a_window_is_open(site, guest):
    s = site(preferring("a b c", replace(guest)))
    start = f"{datetime.fromtimestamp(s.sim.clock.time(), UTC):%H:%M}"
    window = {"nodes": "a", "start": start, "hours": 0.05, "timezone": "UTC"}
    with s.daemon(nodes={"maintenance_windows": [window]}) as daemon:
        daemon.run(150)
        assert (s.on("a"), s.in_maintenance) == ([], ["a"])
        daemon.run(150)
    assert (s.cluster.guests[100].node, s.in_maintenance, s.records) == (guest.node, [], [])
    assert s.commands == [("enable", "a"), ("disable", "a")]


def test_the_daemon_lets_ha_restart_no_container_without_consent(site):
    s = site(preferring("a b c", vm(100, "a"), ct(101, "a")))
    with s.daemon(nodes={"maintenance": ["a"]}) as daemon:
        daemon.run(60)
    assert (s.commands, s.moved) == ([], [])


def test_ha_is_unsettled_from_the_end_of_a_maintenance_until_its_guests_are_back(site):
    s = site(preferring("a b c", vm(100, "a")))
    s.by_hand("enable", "a")
    assert not unsettled(s.open().observe())
    s.cluster.nodes["a"].maintenance = False
    for _ in range(30):
        assert bool(unsettled(s.open().observe())) or s.on("a") == [100]
        if s.on("a"):
            break
        s.sim.clock.sleep(5)
    s.sim.clock.sleep(20)
    assert (s.on("a"), unsettled(s.open().observe())) == ([100], [])


def test_a_guest_that_ha_is_about_to_move_is_not_fought_over(site):
    s = site(preferring("a b c", vm(100, "a")))
    s.sim.ha_manager(["crm-command", "node-maintenance", "enable", "a"])
    s.sim.clock.sleep(11)
    assert s.drain("a").ok
    assert (s.requested, s.moved) == ([], [("100", "a", "b")])


def test_a_restarted_node_is_starting_until_its_ha_service_is_back(site):
    s = site(preferring("a b c", vm(100, "b")))
    s.sim.node_power.shut_down("a", comes_back=True)
    s.sim.clock.sleep(100)
    assert s.open().observe().node_by_name["a"].starting
    s.sim.clock.sleep(30)
    assert not s.open().observe().node_by_name["a"].starting


def test_the_commands_output_is_in_its_error_and_its_arguments_are_not():
    script = "import sys; print(*sys.argv[2:]); sys.exit(3)"
    command = [sys.executable, "-Sc", script, "hunter2", "$HOME@{node}"]
    told = say(ha_command.request_maintenance(command, "a", enable=True))
    assert "$HOME@a crm-command node-maintenance enable a" in told
    assert "hunter2" not in told
    assert has(ha_command.request_maintenance(command, "a;b", enable=True), HaMaintenance.HA_NODE_NAME_UNSAFE)


def test_a_command_that_hangs_is_killed(monkeypatch):
    monkeypatch.setattr(ha_command, "SECONDS", 0.05)
    command = [sys.executable, "-Sc", "import time; time.sleep(60)"]
    assert has(ha_command.request_maintenance(command, "a", enable=True), HaMaintenance.HA_COMMAND_TIMED_OUT)


@pytest.mark.parametrize(
    ("user", "address", "found"), [(0, None, True), (1000, None, False), (0, "10.9.9.9", False)]
)
def test_the_command_is_found_only_by_root_on_a_node_of_this_cluster(
    site, tmp_path, monkeypatch, user, address, found
):
    s = site(trio(), command=None)
    cluster, *nodes = sorted(
        s.sim.client().get("/cluster/status").json()["data"], key=lambda row: row["type"]
    )
    nodelist = {row["name"]: {"ip": address or row["ip"]} for row in nodes}
    (tmp_path / "members").write_text(
        json.dumps({"cluster": {"name": cluster["name"]}, "nodelist": nodelist})
    )
    monkeypatch.setattr(ha_command, "MEMBERS", tmp_path / "members")
    monkeypatch.setattr(ha_command, "PROGRAM", tmp_path)
    monkeypatch.setattr(ha_command.os, "geteuid", lambda: user)
    assert s.open().observe().ha.has_command == found
