"""Rolls of a cluster whose HA guests prefer their nodes."""

from collections import Counter

import pytest

from tests.support.causes import has
from tests.support.ha import HaSite, preferring
from tests.support.operating import Killed
from tests.support.rolling import LOGIN, Rolling
from tests.support.simulated import vm
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.ha import HaMaintenance, HaPlan
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import RollWarning
from trimtab.planning.roll.plan import plan_roll

RELEASES = pytest.mark.parametrize("version", ["8.4", "9.2"])


def site_of(folder, monkeypatch, version="9.2", **options):
    guests = (vm(100 + i, "abc"[i % 3], 10) for i in range(6))
    return HaSite(preferring("a b c", *guests, version=version), folder, monkeypatch, **options)


def rolling(site, groups, **options):
    login = LOGIN | {"ha_command": site.command}
    return Rolling(site.sim, site.folder, groups, login, **{"reboots": True, "timeout": 600} | options)


def is_as_before(site):
    homes = [site.on(node) for node in "abc"]
    return (homes, site.in_maintenance, site.records) == ([[100, 103], [101, 104], [102, 105]], [], [])


@pytest.mark.slow
@RELEASES
def test_each_node_restarts_empty_in_ha_maintenance_and_gets_its_guests_back(tmp_path, monkeypatch, version):
    site, seen = site_of(tmp_path, monkeypatch, version), []
    assert plan_roll(site.open().observe(), Goal(), "abc", at_once=3).groups == (("a",), ("b",), ("c",))
    site.sim.node_power.listeners.append(
        lambda node, _: seen.append((site.on(node), site.in_maintenance == [node]))
    )
    roll = rolling(site, "a b c", settle=0)
    report = roll.run()
    assert report.ok
    assert (report.warnings, roll.told(RollWarning.VIOLATES_SOFT)) == ((), [])
    assert roll.restarted == ["a", "b", "c"]
    assert seen == [([], True)] * len(seen)
    assert is_as_before(site)
    assert Counter(key for key, _, _ in site.moved) == {str(vmid): 2 for vmid in range(100, 106)}
    assert sorted((one.move.workload, one.move.source, one.node) for one in report.moves) == sorted(
        site.moved
    )
    assert site.requested == []


@pytest.mark.slow
def test_a_roll_that_is_killed_again_and_again_ends_with_no_maintenance_left(tmp_path, monkeypatch):
    """Each process gets a little further, so the kills fall into every stage."""
    site, deadline, kills = site_of(tmp_path, monkeypatch), [0.0], 0
    roll, clock = rolling(site, "a", command=None, settle=0), site.sim.clock

    def kill():
        if clock.monotonic() >= deadline[0]:
            raise Killed

    clock.after_sleep.append(kill)
    while kills < 99:
        deadline[0] = clock.monotonic() + 13
        try:
            roll.stack().adopt()
            report = roll.run()
            break
        except Killed:
            kills += 1
    assert report.ok
    assert 10 < kills < 99
    assert roll.restarted == ["a"]
    assert is_as_before(site)
    assert len(site.moved) == 4


def test_without_a_command_the_roll_says_how_to_go_on(tmp_path, monkeypatch):
    roll = plan_roll(site_of(tmp_path, monkeypatch, command=None).open().observe(), Goal(), "a")
    assert not roll.groups
    assert all(has(one.reason, HaPlan.HA_COMMAND_NEEDED, node="a") for one in roll.blocked)


@pytest.mark.slow
@pytest.mark.parametrize("command", [None, ["ha-manager"]])
def test_a_node_put_in_ha_maintenance_by_hand_is_rolled_and_left_there(tmp_path, monkeypatch, command):
    site = site_of(tmp_path, monkeypatch, command=command)
    site.by_hand("enable", "a")
    whole = plan_roll(site.open().observe(), Goal(), "abc")
    assert (whole.groups, whole.left_out) == ((("a",),), {})
    assert {one.node for one in whole.blocked if has(one.reason, Gate.QUORUM)} == {"b", "c"}
    assert has(whole.verdict, HaMaintenance.HA_LEFT_AS_FOUND, node="a")

    roll = rolling(site, "a")
    report = roll.run()
    assert report.ok
    assert has(Cause.all(*report.warnings), HaMaintenance.HA_LEFT_AS_FOUND, node="a")
    assert (roll.restarted, site.in_maintenance, site.commands, site.records) == (["a"], ["a"], [], [])


@pytest.mark.slow
def test_a_node_that_is_also_drained_is_left_out(tmp_path, monkeypatch):
    site = site_of(tmp_path, monkeypatch, speed=10)
    site.by_hand("enable", "a")
    assert site.drain("a").ok
    assert list(plan_roll(site.open().observe(), Goal(), "a").left_out) == ["a"]
