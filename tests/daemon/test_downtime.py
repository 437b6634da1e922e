"""The daemon restarts nothing without consent, and reports what it measured."""

import pytest

from tests.support.causes import has, kinds, logged, made, remedies
from tests.support.simulated import ct, vm
from tests.support.unattended import crowd
from trimtab.app.settings import daemon_settings
from trimtab.config.override import Override
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.run import RunSummary
from trimtab.simulation.faults import FailedMigration

pytestmark = pytest.mark.slow


def with_dns(world):
    return world("a b c", ct(200, "a", name="dns-a"), ct(201, "a", name="dns-b"), vm(100, "a"))


@pytest.mark.parametrize("how", ["ha", "config"])
def test_containers_stay_on_a_node_in_maintenance_and_the_verdict_names_the_key(world, how):
    w = with_dns(world)
    one = w.start(nodes={"maintenance": ["a"] * (how == "config")})
    if how == "ha":
        w.maintain("a")
    for verdict in (one.tick(), one.run(400)):
        assert has(verdict, Held.WORKLOAD_STAYS, workload="200")
        assert ("daemon.allow_downtime", True) in remedies(verdict)
    assert w.moved == [100]


def test_nor_does_a_new_plan_after_a_failure_restart_them(world):
    w = with_dns(world)
    w.sim.inject(FailedMigration(100, times=1))
    w.start(nodes={"maintenance": ["a"]}).tick()
    assert w.moved == [100, 100]


@pytest.mark.parametrize(
    "consent", [{"daemon": {"allow_downtime": True}}, {"guests": {"move_containers": "always"}}]
)
def test_with_consent_they_leave(world, consent):
    w = with_dns(world)
    w.maintain("a")
    assert made(w.start(**consent).tick())
    assert w.on("a") == []


def test_the_spread_in_a_verdict_is_the_one_found_afterwards(world):
    w = world("a b", *crowd(), vm(300, "b", 0))
    one = w.start(daemon={"sustain": 0})
    w.sim.after(2, lambda: w.use(300, 15))
    verdict = one.tick()
    assert made(verdict) == 3
    assert has(verdict, RunSummary.SPREAD_CHANGE, before=pytest.approx(60), after=pytest.approx(15))


@pytest.mark.parametrize(
    ("sections", "kind"),
    [
        ({}, DaemonState.STARTED_ACTING),
        ({"daemon": {"ask_first": True}}, DaemonState.STARTED_ASKING),
        ({"daemon": {"observe_only": True}}, DaemonState.STARTED_OBSERVING),
        ({"moves": {"enabled": False}}, DaemonState.STARTED_OBSERVING),
    ],
)
def test_the_first_line_says_whether_it_acts(world, caplog, sections, kind):
    one = world("a b").start(**sections)
    one.daemon.announce()
    assert kinds(logged(caplog.records))[0] == kind


def test_restarted_containers_are_measured_once_the_lists_show_them(world):
    w = world("a b", *crowd(count=2, gib=20, kind="lxc", migration_seconds=21))
    one = w.start(daemon={"sustain": 0}, guests={"move_containers": "always"})
    verdict = one.tick()
    assert made(verdict) == 1
    assert has(verdict, RunSummary.SPREAD_CHANGE, before=pytest.approx(40), after=pytest.approx(0))


@pytest.mark.parametrize(
    ("text", "acts"),
    [
        ("", False),
        ("proxmox: {hosts: pve1, user: root@pam, password: demo}", False),
        ("daemon: {observe_only: false}", True),
        ("balance: {tolerance: 5}", True),
    ],
)
def test_with_a_kubeconfig_it_acts_only_under_a_config_for_that_cluster(tmp_path, monkeypatch, text, acts):
    (path := tmp_path / "trimtab.yaml").write_text(text)
    monkeypatch.setenv("TRIMTAB_CONFIG", str(path))
    flag = Override("--kubeconfig", "kubernetes.kubeconfig", "kubeconfig")
    assert daemon_settings(None, [flag], print).acts_unattended == acts
