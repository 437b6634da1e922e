"""`trimtab run` as a real process, against the simulator over HTTPS."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.brake import brake_after
from tests.support.causes import has, kinds, made
from tests.support.command import TIMEOUT, command_line, pipe_that_nobody_reads, trimtab_in_process
from tests.support.simulated import cluster_of, served, vm
from tests.support.unattended import LOGIN, crowd
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.run import Leader, RunEnd, RunSummary


class Site(ExitStack):
    def __init__(self, directory, *parts):
        super().__init__()
        self.server = self.enter_context(served(cluster_of("a b c", *parts), speed=20))
        self.sim, self.directory = self.server.simulator, directory

    def config(self, machine="one", **sections):
        path, proxmox = self.directory / f"{machine}.yaml", {"hosts": self.server.hosts, "verify_tls": False}
        path.write_text(json.dumps({"proxmox": LOGIN | proxmox, "state_dir": machine, **sections}))
        return path

    def spawn(self, *arguments, **env):
        pipes = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(command_line(*arguments), text=True, env=os.environ | env, **pipes)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def await_migrations(self, count, process):
        deadline = time.monotonic() + TIMEOUT
        while len(self.sim.migrations) < count and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def until(process, event):
    """The next JSON log line of that event."""
    return next(line for line in map(json.loads, process.stderr) if line["event"] == event)


@pytest.mark.slow
def test_a_service_balances_reports_reloads_and_stops_cleanly(tmp_path):
    with Site(tmp_path, *crowd()) as site, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = site.enter_context(tempfile.TemporaryDirectory()) + "/notify"
        systemd.bind(address)
        systemd.settimeout(60)
        seldom = {"interval": 3600}  # so that no other cycle's verdict comes in between
        arguments = ("run", "-c", site.config(daemon=seldom), "--json", "--listen", "127.0.0.1:0")
        daemon = site.spawn(*arguments, NOTIFY_SOCKET=address)
        url = until(daemon, "listening")["url"]
        assert systemd.recv(4096) == b"READY=1"
        assert made(until(daemon, "verdict")["cause"]) == 4
        assert systemd.recv(4096).startswith(b"WATCHDOG=1\n")
        assert httpx.get(url + "healthz", trust_env=False).status_code == 200

        site.config().write_text("proxmox: [")
        daemon.send_signal(signal.SIGHUP)
        assert has(until(daemon, "reload")["cause"], DaemonState.NOT_RELOADED)
        site.config(daemon=seldom, nodes={"maintenance": "c"})
        daemon.send_signal(signal.SIGHUP)
        assert has(until(daemon, "verdict")["cause"], RunSummary.NODES_EMPTY, nodes=["c"])

        daemon.terminate()
        assert until(daemon, "stop")["cause"] == {"kind": DaemonState.DAEMON_STOPPED, "workloads": []}
        assert daemon.wait(60) == 0
        assert list(site.sim.cluster.pools) == ["trimtab"]


@pytest.mark.slow
def test_the_units_commands_serve_the_page_and_fail_a_reload_that_is_refused(tmp_path):
    unit = (Path(__file__).parents[2] / "packaging/trimtab.service").read_text()

    def words(key):
        line = re.search(rf"^{key}=\S+/trimtab (.*)", unit, re.MULTILINE)[1]
        return line.replace("/etc/trimtab/trimtab.yaml", str(config)).split()

    def reload(expect, **sections):
        site.config(**{"daemon": own, "scaling": {"interval": 60}} | sections)
        given = [word.replace("$MAINPID", str(daemon.pid)) for word in words("ExecReload")]
        return trimtab_in_process(*given, expect=expect, env={"ADDED": "http://127.0.0.1"}).stderr

    with Site(tmp_path) as site:
        (tmp_path / "token").write_text("a-token-that-only-reads\n")
        own = {"listen": "127.0.0.1:0", "read_token_file": "token"}
        config = site.config(daemon=own, scaling={"interval": 60})
        daemon = site.spawn(*words("ExecStart"), "--json")
        url = until(daemon, "listening")["url"]
        assert httpx.get(url + "metrics", auth=("", "a-token-that-only-reads"), trust_env=False).is_success
        assert "tolerence" in reload(2, balance={"tolerence": 5})
        assert "webhook_env" in reload(2, daemon=own | {"webhook_env": "ADDED"})  # not in the daemon's
        assert "gpu" in reload(2, balance={"resources": "gpu"})
        assert "absent.yaml" in reload(2, scaling={"policies": "absent.yaml"})
        reload(0)
        (tmp_path / "token").write_text("another-token-that-only-reads")
        assert "daemon.read_token" in reload(2)
        assert daemon.poll() is None


def test_a_reload_signals_no_other_program():
    with subprocess.Popen(["sleep", "60"]) as other:
        try:
            assert "no trimtab daemon" in trimtab_in_process("reload", str(other.pid), expect=1).stderr
        finally:
            other.kill()
    assert other.returncode == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["one", "two"])
def test_a_drain_gets_its_turn_from_a_daemon_that_is_balancing(tmp_path, monkeypatch, machine):
    brake = brake_after(monkeypatch, 0)
    with Site(tmp_path, *crowd(count=12, gib=5, migration_seconds=30)) as site:
        daemon = site.spawn("run", "-c", site.config(moves={"parallel": 1}), "--json")
        until(daemon, "started")
        target = site.sim.migrations[0].target
        config = site.config(machine, balance={"resources": "none"})
        drain = site.spawn("drain", target, "-c", config, "--yes")
        assert kinds(until(daemon, "verdict")["cause"])[:2] == [RunEnd.INTERRUPTED, Leader.COMMAND_ACTS]
        brake.release()
        said = drain.communicate(timeout=TIMEOUT)[1]
        assert drain.returncode == 0, said
        assert site.sim.cluster.guests_on(target) == []


@pytest.mark.slow
def test_sigkills_at_random_moments_of_a_drain_repeat_no_move(tmp_path, monkeypatch):
    chance, brake = random.Random(4), brake_after(monkeypatch, 11)  # no drain ends before its kill
    apart = [vm(vmid, "a", tags=["plb_anti_affinity_db"]) for vmid in (200, 201)]
    together = [vm(vmid, "a", tags=["plb_affinity_web"]) for vmid in (202, 203)]
    with Site(tmp_path, *crowd(count=8, gib=5, migration_seconds=4), *apart, *together) as site:
        config = site.config(balance={"resources": "none"}, moves={"parallel": 1}, nodes={"maintenance": "a"})
        drain = ("drain", "a", "--yes", "-c", config)
        for arguments in (drain, ("run", "-c", config), drain, ("run", "-c", config), drain):
            process = site.spawn(*arguments)
            site.await_migrations(min(len(site.sim.migrations) + 1, 12), process)
            time.sleep(chance.choice([0, chance.uniform(0, 0.4)]))
            process.kill()
            assert process.wait() == -signal.SIGKILL
        brake.release()
        trimtab_in_process(*drain)

        guests = site.sim.cluster.guests
        assert sorted(migration.vmid for migration in site.sim.migrations) == sorted(guests)
        assert guests[200].node != guests[201].node
        assert guests[202].node == guests[203].node
        assert not any(guest.lock or guest.node == "a" for guest in guests.values())
        assert not [name for name in site.sim.cluster.pools if "lease-command" in name]
        rows = json.loads(trimtab_in_process("history", "-c", config, "--json").stdout)["moves"]
        assert {row["state"] for row in rows} <= {"arrived", "unsent"}


@pytest.mark.parametrize(
    ("daemon", "cause"),
    [
        ({"webhook": "ftp://hush-hush"}, "daemon.webhook: should be an http"),
        ({"webhook_env": "hush-hush"}, "daemon.webhook_env: the environment variable"),
        ({"listen_token_env": "SHORT"}, "at least 16"),
        ({"notify": 21 * ["json://127.0.0.1/hush-hush"]}, "daemon.notify"),
        ({"read_token_file": "hush-hush"}, "daemon.read_token_file: cannot be read"),
        ({"read_token": "hush-hush" * 2, "listen_token": "hush-hush" * 2}, "the same as daemon.listen_token"),
    ],
)
def test_a_wrong_secret_is_refused_without_being_shown(tmp_path, daemon, cause):
    with Site(tmp_path) as site:
        result = trimtab_in_process(
            "run", "-c", site.config(daemon=daemon), expect=2, env={"SHORT": "hush-hush"}
        )
    assert cause in result.stderr
    assert "hush-hush" not in result.stderr


@pytest.mark.slow
@pytest.mark.timeout(60)
def test_a_log_that_nobody_reads_does_not_hold_up_a_drain(tmp_path):
    with Site(tmp_path, vm(100, "c")) as site:
        command = command_line("run", "-c", site.config(nodes={"maintenance": "c"}))
        daemon = site.enter_context(subprocess.Popen(command, stderr=pipe_that_nobody_reads(site)))
        site.callback(daemon.kill)
        site.await_migrations(1, daemon)
        assert [(one.vmid, one.source) for one in site.sim.migrations] == [(100, "c")]
