"""Real signals to a real `trimtab drain`, and streams that fail under it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.brake import brake_after
from tests.support.command import ADOPT_TERMINAL, TIMEOUT, command_line, pipe_that_nobody_reads, trimtab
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
    with in_first_move(simulator, command_line(*arguments), stdout=subprocess.PIPE, text=True) as process:
        process.send_signal(number)
        return process.communicate(timeout=TIMEOUT)[0], process.returncode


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
    assert re.search(rf"guest-{migration.vmid} .* is still running", printed)


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """The drain of a `together` group, whose first move lasts until the brake is released."""
    guests = (vm(vmid, "a", tags=["plb_affinity_pair"]) for vmid in (100, 101))
    with served(cluster_of("a b c", *guests)) as server:
        login = {"hosts": server.hosts, "user": "root@pam", "password": "demo", "verify_tls": False}
        config = tmp_path / "trimtab.yaml"
        config.write_text(json.dumps({"proxmox": login, "moves": {"parallel": 1}}))
        yield server.simulator, command_line("drain", "a", "-c", config, "--yes"), brake_after(monkeypatch, 0)


@contextmanager
def in_first_move(simulator, command, **streams):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, **quiet | streams) as process:
        try:
            deadline = time.monotonic() + TIMEOUT
            while not simulator.migrations:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def is_whole_and_unlocked(simulator):
    simulator.advance()
    guests, pools = simulator.cluster.guests, simulator.cluster.pools
    return guests[100].node == guests[101].node != "a" and not any("command" in name for name in pools)


@pytest.mark.slow
def test_a_terminal_that_closes_splits_no_group_and_leaves_no_lease(pair):
    simulator, command, brake = pair
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with in_first_move(simulator, [sys.executable, "-c", ADOPT_TERMINAL, *command], **terminal) as process:
        assert any("command" in name for name in simulator.cluster.pools)
        os.close(theirs)
        os.close(ours)
        time.sleep(0.3)
        process.send_signal(signal.SIGHUP)  # the shell passes one on, besides the kernel's
        time.sleep(0.3)
        brake.release()
        assert process.wait(TIMEOUT) in (0, 1)
    assert is_whole_and_unlocked(simulator)


@pytest.mark.slow
@pytest.mark.parametrize(("wrapper", "code", "moves"), [([], 1, 1), (["nohup"], 0, 2)])
def test_sighup_stops_a_drain_unless_it_was_ignored(site, monkeypatch, wrapper, code, moves):
    simulator, arguments = site
    brake = brake_after(monkeypatch, 0)
    with in_first_move(simulator, [*wrapper, *command_line(*arguments)]) as process:
        process.send_signal(signal.SIGHUP)
        time.sleep(0.3)
        brake.release()
        assert (process.wait(TIMEOUT), len(simulator.migrations)) == (code, moves)


@pytest.mark.slow
def test_a_disowned_drain_outlives_its_terminal(pair):
    simulator, command, brake = pair
    ours, theirs = pty.openpty()
    with in_first_move(simulator, command, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.close(ours)
        brake.release()
        assert process.wait(TIMEOUT) == 0
    assert is_whole_and_unlocked(simulator)


@pytest.mark.slow
@pytest.mark.parametrize("trouble", [">/dev/full 2>&1", ">&- 2>&-", "unread"])
def test_a_drain_goes_on_whatever_becomes_of_its_output(pair, trouble):
    simulator, command, brake = pair
    brake.release()
    with ExitStack() as stack:
        if trouble == "unread":
            streams = {"stdout": subprocess.DEVNULL, "stderr": pipe_that_nobody_reads(stack)}
        else:
            command, streams = ["sh", "-c", f'exec "$@" {trouble}', "sh", *command], {}
        assert subprocess.run(command, timeout=TIMEOUT / 4, **streams).returncode == 0
    assert is_whole_and_unlocked(simulator)
