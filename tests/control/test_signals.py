"""Real signals to a real `trimtab drain`."""

import json
import signal
import subprocess
import time

import pytest

from tests.support.brake import brake_after
from tests.support.command import TIMEOUT, command_line, trimtab
from tests.support.simulated import cluster_of, served, vm
from trimtab.simulation.faults import StuckMigration


@pytest.fixture
def site(tmp_path):
    guests = (vm(vmid, "a", migration_seconds=seconds) for vmid, seconds in ((100, 150), (101, 150)))
    with served(cluster_of("a b c", *guests)) as server:
        login = {"hosts": server.hosts, "user": "root@pam", "password": "demo", "verify_tls": False}
        config = tmp_path / "trimtab.yaml"
        config.write_text(json.dumps({"proxmox": login, "moves": {"parallel": 1}}))
        yield server.simulator, ("drain", "a", "-c", config, "--yes")


def signal_during_first_move(simulator, arguments, number):
    with subprocess.Popen(command_line(*arguments), stdout=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + TIMEOUT
            while not simulator.migrations:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.01)
            process.send_signal(number)
            return process.communicate(timeout=TIMEOUT)[0], process.returncode
        finally:
            process.kill()


@pytest.mark.slow
def test_after_sigkill_the_next_drain_adopts_the_move_and_repeats_none(site, monkeypatch):
    simulator, arguments = site
    brake = brake_after(monkeypatch, 0)
    _, code = signal_during_first_move(simulator, arguments, signal.SIGKILL)
    assert code == -signal.SIGKILL
    brake.release()
    assert "a is empty" in trimtab(*arguments).stdout
    first, second = simulator.migrations
    assert {first.vmid, second.vmid} == {100, 101}
    assert second.started >= first.ended


def test_sigterm_starts_nothing_new_and_says_what_is_still_running(site):
    simulator, arguments = site
    simulator.inject(StuckMigration())
    printed, code = signal_during_first_move(simulator, arguments, signal.SIGTERM)
    [migration] = simulator.migrations
    assert code == 1
    assert f"1 still running: guest-{migration.vmid}" in printed
