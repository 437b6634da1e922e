"""The fault run notices each kind of bug that it is there for, when one is planted in the product."""

from contextlib import suppress
from dataclasses import replace

import pytest

from tests.daemon.soak import run
from tests.daemon.soak.run import Soak
from tests.daemon.soak.site import LOOKALIKE
from tests.daemon.soak.verdict import shortfalls
from tests.support.fake_platform import FakePlatform
from trimtab.daemon.loop import Daemon
from trimtab.model.errors import Uncertain
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.platforms.proxmox.workers.vms import WorkerVms

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

BY_DAY, BY_NIGHT = 20, 0.5  # paces at which the first night is short, and long


def misread(change, platform=ProxmoxPlatform):
    observe = platform.observe
    return platform, "observe", lambda *given, **more: change(observe(*given, **more))


def without_rules(snapshot):
    workloads = tuple(replace(one, pins=(), allowed_nodes=None) for one in snapshot.workloads)
    return replace(snapshot, rules=(), workloads=workloads)


def without_workloads(snapshot):
    return replace(snapshot, rules=(), workloads=())


def to_the_fullest(platform, move, start=ProxmoxPlatform.start):
    snapshot = platform.observe()
    others = [one for one in snapshot.workloads if one.node != move.source]
    return start(platform, replace(move, target=max(others, key=lambda one: one.used["memory"] or 0).node))


def twice(client, path, values, find, begin=ProxmoxClient.begin_task):
    if path.endswith("/migrate"):
        client.change("POST", path, values)
    return begin(client, path, values, find)


def with_a_neighbour(platform, node, shut_down=ProxmoxPlatform.shut_down):
    with suppress(Uncertain):
        shut_down(platform, "c" if node == "d" else "d")
    shut_down(platform, node)


def by_its_name(vms, seen):
    return vms._client.change("POST", f"/nodes/{seen.node}/qemu/{LOOKALIKE}/status/stop", {})


BUGS = {
    "it meets its partner": (BY_DAY, misread(without_rules)),
    "there is no room": (BY_DAY, (ProxmoxPlatform, "start", to_the_fullest)),
    "it is moving already": (BY_DAY, (ProxmoxClient, "begin_task", twice)),
    "guests run on it": (BY_DAY, misread(without_workloads)),
    "one failure would then cost the quorum": (BY_NIGHT, (ProxmoxPlatform, "shut_down", with_a_neighbour)),
    "it has pods": (BY_DAY, misread(without_workloads, FakePlatform)),
    "it is no worker of ours": (BY_DAY, (WorkerVms, "stop", by_its_name)),
}


@pytest.mark.parametrize("objection", BUGS)
def test_an_unsafe_step_is_noticed(tmp_path, monkeypatch, objection):
    pace, bug = BUGS[objection]
    monkeypatch.setattr(*bug)
    monkeypatch.setattr(run, "KILLS_UNTIL", 0)
    monkeypatch.setattr(run, "KILLED_IN", ())
    soak = Soak(tmp_path, 1000, pace=pace)

    def is_noticed():
        return any(objection in one for one in soak.violations)

    soak.run(until=is_noticed)
    assert is_noticed(), soak.violations


def test_a_forgotten_lease_a_leak_and_a_cycle_that_grows_dearer_are_noticed(tmp_path, monkeypatch):
    kept, tick = [], Daemon.tick

    def hoarding_tick(daemon):
        kept.append([[at] for at in range(400)])
        sum(1 for each in kept for _ in each)
        return tick(daemon)

    monkeypatch.setattr(Daemon, "tick", hoarding_tick)
    monkeypatch.setattr(ProxmoxPlatform, "drop_lease", lambda *_: None)
    monkeypatch.setattr(run, "MOST_CALM", 10)
    soak = Soak(tmp_path, 120).run()
    assert any("lease-command" in one and "lease-room" in one for one in soak.violations)
    found = " ".join(shortfalls(soak))
    assert [what for what in ("objects grew", "bytes grew", "quiet cycle grew") if what not in found] == []
