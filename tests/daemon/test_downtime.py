"""The daemon restarts nothing without consent, and reports what it measured."""

import pytest

from tests.support.simulated import ct, vm
from tests.support.unattended import crowd
from trimtab.app.settings import daemon_settings
from trimtab.config.override import Override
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
        assert "dns-a (200)" in verdict
        assert "daemon.allow_downtime" in verdict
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
    assert w.start(**consent).tick().startswith("a is empty")


def test_the_spread_in_a_verdict_is_the_one_found_afterwards(world):
    w = world("a b", *crowd(), vm(300, "b", 0))
    one = w.start(daemon={"sustain": 0})
    w.sim.after(2, lambda: w.use(300, 15))
    assert one.tick() == "3 moves made; memory spread 60.0 -> 15.0 points"


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({}, "started, acting"),
        ({"daemon": {"ask_first": True}}, "started, acting on approval"),
        ({"daemon": {"observe_only": True}}, "started, observing only"),
        ({"moves": {"enabled": False}}, "started, observing only"),
    ],
)
def test_the_first_line_says_whether_it_acts(world, caplog, sections, words):
    one = world("a b").start(**sections)
    one.daemon.announce()
    assert caplog.messages[0].startswith(words)


def test_restarted_containers_are_measured_once_the_lists_show_them(world):
    w = world("a b", *crowd(count=2, gib=20, kind="lxc", migration_seconds=21))
    one = w.start(daemon={"sustain": 0}, guests={"move_containers": "always"})
    assert one.tick() == "1 move made; memory spread 40.0 -> 0.0 points"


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
