"""`roll` and `apply --consolidate` against the simulator, with a real command and real kills."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from benchmarks.cases import FAMILIES
from benchmarks.referee import Replay
from benchmarks.rolling import movable_case
from tests.cli.conftest import Site
from tests.support.causes import has
from tests.support.command import TIMEOUT, command_line, trimtab_in_process
from tests.support.simulated import TOKEN_HEADER, served, vm
from trimtab.model.cause import Cause
from trimtab.model.documents import parse_snapshot
from trimtab.model.kinds.roll import RollCommand, RollProgress
from trimtab.model.kinds.run import Leader
from trimtab.simulation.cluster import EVERY_PRIVILEGE, Node, User
from trimtab.simulation.faults import FailedMigration, NodeLoss
from trimtab.simulation.from_snapshot import cluster_from
from trimtab.simulation.messages import BASE_PATH
from trimtab.simulation.node_power import BOOT_SECONDS, STOP_SECONDS
from trimtab.text.say import say
from trimtab.workflows.roll.state import digest

pytestmark = pytest.mark.slow

SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
echo "$(date +%s.%N) $*" >> calls
echo working
for _ in $(seq 2000); do [ -e hold ] || break; sleep 0.05; done
echo "finished $*" | tee -a finished
[ ! -e fail ] && [ ! -e "fail-$1" ]
"""
QUICKLY = ("--settle", 0, "--no-restart", "--no-balance")


class Upgrade:
    """The operator's command. It waits while the file `hold` exists, and fails if `fail` does."""

    def __init__(self, folder):
        self.path, self.hold, self.fail, self._log = (
            folder / n for n in ("upgrade", "hold", "fail", "calls")
        )
        self.path.write_text(SCRIPT)
        self.path.chmod(0o700)
        self._log.touch()

    @property
    def timed_calls(self):
        return [(float(words[0]), words[1:]) for words in map(str.split, self._log.read_text().splitlines())]

    @property
    def calls(self):
        return [" ".join(words) for _, words in self.timed_calls]

    def arguments(self, site, *flags):
        return "roll", "-c", site.config, "--yes", "--json", *QUICKLY, *flags, "--", self.path

    def roll(self, site, *flags, expect=0):
        result = trimtab_in_process(*self.arguments(site, *flags), expect=expect)
        return json.loads(result.stdout)["verdict"] if result.stdout else result.stderr

    @contextmanager
    def rolling(self, site, *flags):
        """Killed at the end of the block."""
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command_line(*self.arguments(site, *flags)), **quiet) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def upgrade(tmp_path):
    upgrade = Upgrade(tmp_path)
    yield upgrade
    upgrade.hold.unlink(missing_ok=True)


@pytest.fixture
def site(serve):
    return serve(vm(100, "a"), vm(101, "b"), vm(102, "b"), vm(103, "c"), vm(104, "c"), vm(105, "c"))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def closed(site):
    return [node["name"] for node in site.json("snapshot")["nodes"] if node["state"] == "maintenance"]


def test_a_roll_runs_the_command_once_for_each_node_and_leaves_nothing_behind(site, upgrade, tmp_path):
    assert site.json("roll", "--dry-run")["groups"] == [["a"], ["b"], ["c"]]
    assert site.changes == []
    result = trimtab_in_process(*upgrade.arguments(site), "$(false);x")
    assert has(json.loads(result.stdout)["verdict_cause"], RollProgress.ROLL_TALLY, done=3, moves=7)
    assert upgrade.calls == ["$(false);x a", "$(false);x b", "$(false);x c"]
    assert closed(site) == []
    assert has(site.json("roll", "--abandon")["verdict_cause"], RollProgress.NO_ROLL_UNFINISHED)


@pytest.fixture
def five(serve, tmp_path):
    site = serve(Node("d"), Node("e"), vm(100, "a"), vm(101, "d"), vm(102, "e"))
    site.configure(state_dir=str(tmp_path / "state"))
    return site


REBOOT = """
import http.client, json, ssl, sys
host, path, headers = sys.argv[1:]
trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
server = http.client.HTTPSConnection(host, context=trust, timeout=60)
form = {"Content-Type": "application/x-www-form-urlencoded"}
server.request("POST", path, "command=reboot", json.loads(headers) | form)
sys.exit(server.getresponse().status != 200)
"""


def test_a_roll_reboots_one_node_at_a_time_and_stops_no_guest(five):
    cluster = five.simulator.cluster
    path = BASE_PATH + "/nodes/{node}/status"
    command = (sys.executable, "-c", REBOOT, five.address["hosts"][0], path, json.dumps(TOKEN_HEADER))
    result = trimtab_in_process("roll", "-c", five.config, "--yes", "--settle", 0, "--", *command)
    assert "5 nodes done" in result.stdout
    reboots = [one for one in five.simulator.requests if one.parameters.get("command") == "reboot"]
    assert sorted(one.path.split("/")[2] for one in reboots) == [*"abcde"]
    down_for = (STOP_SECONDS + BOOT_SECONDS) / five.simulator.speed
    assert all(later.time >= earlier.time + down_for for earlier, later in pairwise(reboots))
    assert all(each.running for each in cluster.guests.values())
    assert all(each.online for each in cluster.nodes.values())
    assert closed(five) == []


def test_one_command_patches_and_restarts_the_nodes_that_need_it_and_balances(serve, upgrade, tmp_path):
    site = serve(*(vm(100 + number, "abc"[number % 3], gib=10) for number in range(6)))
    check = "sh -c 'echo checked; [ {node} != b ] || exit 199'"
    flags = ("--reboot", "--check", check, "--settle", 0)
    assert site.json("roll", "--dry-run", *flags)["left_out"].keys() == {"b"}
    assert site.changes == []
    site.configure(state_dir=str(tmp_path / "state"))  # a preview in the same second shares the roll's logs
    result = trimtab_in_process("roll", "-c", site.config, "--yes", "--json", *flags, "--", upgrade.path)
    reboots = [one for one in site.simulator.requests if one.parameters.get("command") == "reboot"]
    assert [one.path.split("/")[2] for one in reboots] == upgrade.calls == ["a", "c"]
    assert [len(site.on(name)) for name in "abc"] == [2, 2, 2]
    [kept] = [one for one in json.loads(result.stdout)["verdict_cause"]["because"] if "folder" in one]
    logs = {path.name: path.read_text().split() for path in Path(kept["folder"]).iterdir()}
    assert (logs["a.log"], logs["b.log"]) == (["checked", "working", "finished", "a"], ["checked"])


@pytest.mark.parametrize(("code", "expect", "said"), [(199, 0, "No node needs"), (100, 1, "check failed")])
def test_no_node_is_drained_unless_the_check_says_so(site, upgrade, code, expect, said):
    assert said in upgrade.roll(site, "--check", f"sh -c 'exit {code}'", expect=expect)
    assert site.changes == upgrade.calls == []


def test_a_login_that_may_not_restart_a_node_drains_none(serve):
    site = serve(vm(100, "a"), User("team@pve", "secret", {"/": EVERY_PRIVILEGE - {"Sys.PowerMgmt"}}))
    site.configure({"user": "team@pve", "password": "secret"})
    assert "Sys.PowerMgmt" in site.run("roll", "--reboot", "--yes", expect=1).stderr
    assert site.changes == []


def test_the_node_that_trimtab_runs_on_goes_last(site, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "a.example.net")
    assert site.json("roll", "--dry-run")["groups"] == [["b"], ["c"], ["a"]]


def test_nodes_go_one_at_a_time_unless_more_are_asked_for(five):
    assert [len(group) for group in five.json("roll", "--dry-run")["groups"]] == [1] * 5
    assert max(map(len, five.json("roll", "--dry-run", "--at-once", 5)["groups"])) == 2


def test_each_node_of_a_group_gets_its_own_run_and_only_a_failed_one_runs_again(five, upgrade, tmp_path):
    flags = ("--at-once", 2, "--node", "d", "--node", "e")
    five.simulator.cluster.guests[101].node = five.simulator.cluster.guests[102].node = "a"
    assert five.json("roll", "--dry-run", *flags)["groups"] == [["d", "e"]]
    (tmp_path / "fail-e").touch()
    assert "exited with 1 for e" in upgrade.roll(five, *flags, expect=1)
    (tmp_path / "fail-e").unlink()
    assert say(Cause(RollCommand.COMMAND_FAILED, nodes=["e"])) in upgrade.roll(five, *flags, expect=1)
    assert "2 nodes done" in upgrade.roll(five, *flags, "--rerun")
    assert sorted(upgrade.calls) == ["d", "e", "e"]


def test_the_node_replaces_its_mark_in_any_argument(site, upgrade, tmp_path):
    (tmp_path / "upgrade-a").symlink_to(upgrade.path)
    command = (tmp_path / "upgrade-{node}", "root@{node}:{node}", "{}", "{print $1}", "{{node}}")
    result = trimtab_in_process("roll", "-c", site.config, "--yes", "--node", "a", *QUICKLY, "--", *command)
    assert upgrade.calls == ["root@a:a {} {print $1} {a}"]
    assert "a: working\n" in result.stderr


def stored_by_the_first_release(site, upgrade, folder, stage):
    """A roll that has d and e in maintenance."""
    upgrade.fail.touch()
    upgrade.roll(site, "--node", "d", expect=1)
    site.run("drain", "e", "--yes")
    upgrade.fail.unlink()
    [path] = (folder / "state").glob("*-roll.json")
    record = {"format": "trimtab-roll-state/1", "command": digest([str(upgrade.path)]), "stage": stage}
    path.write_text(json.dumps(record | {"began_at": time.time(), "groups": [["d", "e"], ["a", "b"]]}))


@pytest.mark.parametrize("stage", ["draining", "command", "failed", "waiting"])
def test_the_groups_of_the_first_release_resume_one_node_at_a_time(five, upgrade, tmp_path, stage):
    stored_by_the_first_release(five, upgrade, tmp_path, stage)
    if stage != "draining":
        assert "command for d and e" in upgrade.roll(five, expect=1)
    (tmp_path / "fail-d").touch()
    assert say(Cause(RollProgress.ROLL_RESUMABLE, nodes=["d"], count=1)).partition(".")[0] in upgrade.roll(
        five, "--rerun", expect=1
    )
    assert (upgrade.calls[1:], closed(five)) == (["d"], ["d", "e"])
    assert "4 nodes done" in upgrade.roll(five, "--mark-done")
    assert (upgrade.calls[1:], closed(five)) == (["d", "e", "a", "b"], [])


def test_a_node_of_the_first_release_that_is_marked_done_must_still_restart(five, upgrade, tmp_path):
    stored_by_the_first_release(five, upgrade, tmp_path, "failed")
    flags = ("--node", "d", "--mark-done", "--yes", "--settle", 0, "--timeout", 1)
    resume = partial(trimtab_in_process, "roll", "-c", five.config, *flags, "--", upgrade.path)
    result = resume(expect=1)
    assert "d has not restarted" in result.stdout
    assert "trimtab undrain e" in result.stderr
    five.simulator.inject(NodeLoss("d", seconds=0.05))
    until(lambda: five.json("snapshot") and five.simulator.cluster.nodes["d"].online)
    time.sleep(1)  # uptime counts whole seconds
    assert "1 node done" in resume().stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_the_command_outlives_a_signal_that_takes_our_reader_too(five, upgrade, tmp_path, number):
    upgrade.hold.touch()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command_line(*upgrade.arguments(five)), start_new_session=True, **pipes) as process:
        try:
            assert any(b"working" in line for line in process.stdout)
            process.stdout.close()  # as `| tee log` dies of the same Ctrl-C
            os.killpg(process.pid, number)
            upgrade.hold.unlink()
            assert process.wait(TIMEOUT) == 1
        finally:
            process.kill()
    [node], [log] = upgrade.calls, (tmp_path / "state").glob("*-roll-logs/*/*.log")
    assert (log.read_text(), stat.S_IMODE(log.stat().st_mode)) == (f"working\nfinished {node}\n", 0o600)
    assert "5 nodes done" in upgrade.roll(five)
    assert sorted(upgrade.calls) == [*"abcde"]


def test_a_guest_that_cannot_leave_is_named_before_anything_changes(serve, upgrade):
    site = serve(vm(100, "a"), vm(101, "b", tags=["plb_ignore"]))
    assert [each["workload"] for each in site.json("roll", "--dry-run", expect=1)["blocked"]] == ["101"]
    assert say(Cause(RollProgress.ROLL_NOT_BEGUN, nodes=["b"])) in upgrade.roll(site, expect=1)
    assert site.changes == upgrade.calls == []
    upgrade.roll(site, "--skip", "b")
    assert sorted(upgrade.calls) == ["a", "c"]


def test_a_login_that_cannot_see_every_guest_does_not_roll(serve, upgrade):
    privileges = {"/": EVERY_PRIVILEGE - {"VM.Audit"}, "/vms/100": EVERY_PRIVILEGE}
    site = serve(vm(100, "a"), vm(101, "a"), User("team@pve", "secret", privileges))
    site.configure({"user": "team@pve", "password": "secret"})
    assert "guests that the login cannot see" in upgrade.roll(site, expect=1)
    assert site.changes == upgrade.calls == []


def test_a_failed_command_stops_the_roll_and_runs_again_only_when_asked(site, upgrade):
    upgrade.fail.touch()
    assert "exited with 1 for a" in upgrade.roll(site, expect=1)
    upgrade.fail.unlink()
    assert "--rerun" in upgrade.roll(site, expect=1)
    assert has(site.json("roll", "--dry-run")["verdict_cause"], RollCommand.COMMAND_FAILED, nodes=["a"])
    assert (upgrade.calls, closed(site)) == (["a"], ["a"])
    upgrade.roll(site, "--rerun")
    assert upgrade.calls == ["a", "a", "b", "c"]


def test_a_roll_that_restarts_the_nodes_does_not_resume_without_that(site, upgrade):
    upgrade.fail.touch()
    site.run("roll", "--yes", "--reboot", upgrade.path, expect=1)
    assert "begun with --reboot" in site.run("roll", "--yes", "--rerun", upgrade.path, expect=2).stderr
    assert upgrade.calls == ["a"]


def test_a_failed_drain_stops_the_roll_before_the_command(site, upgrade):
    site.simulator.inject(FailedMigration(100))
    assert "guest-100 (100) stays on a" in upgrade.roll(site, expect=1)
    assert "none to mark as done" in upgrade.roll(site, "--mark-done", expect=2)
    assert upgrade.calls == []
    other = site.run("roll", "--yes", "true", expect=2)
    assert "another command" in other.stderr
    assert "trimtab undrain a" in site.run("roll", "--abandon", "--yes").stderr


def test_a_kill_during_the_command_keeps_it_from_running_twice(site, upgrade):
    upgrade.hold.touch()
    with upgrade.rolling(site):
        until(lambda: upgrade.calls)
        assert say(Cause(Leader.CLUSTER_TAKEN)) in site.run("apply", "--yes", expect=1).stderr
    assert "still running" in upgrade.roll(site, "--rerun", expect=1)
    upgrade.hold.unlink()
    until(lambda: "how it ended is unknown" in upgrade.roll(site, expect=1))
    upgrade.roll(site, "--mark-done")
    assert (upgrade.calls, closed(site)) == (["a", "b", "c"], [])


def test_a_node_that_does_not_come_back_stops_the_roll(site, upgrade):
    upgrade.fail.touch()
    upgrade.roll(site, expect=1)
    upgrade.fail.unlink()
    site.simulator.inject(NodeLoss("a"))
    assert "a is offline" in upgrade.roll(site, "--mark-done", "--timeout", 1, expect=1)
    assert "it needs 2 of 3 votes" in upgrade.roll(site, "--skip", "a", "--timeout", 1, expect=1)
    assert (upgrade.calls, len(site.migrated)) == (["a"], 1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "needs a command"),
        (["no such program"], "No shell reads it"),
        (["--dry-run", "--skip", "z"], "there is no node 'z'"),
        (["--rerun", "--mark-done", "true"], "cannot go together"),
        (["--rerun", "true"], "no roll to resume"),
        (["true"], "add --yes"),
        (["--reboot", "--no-restart", "true"], "cannot go together"),
        (["--check", "'open", "true"], "cannot be split"),
        (["--check", " ", "true"], "names no command"),
    ],
)
def test_bad_usage_changes_nothing(site, arguments, said):
    assert said in site.run("roll", *arguments, expect=2).stderr
    assert site.changes == []


def test_a_record_from_a_newer_release_is_refused(site, upgrade, tmp_path):
    site.configure(state_dir=str(tmp_path / "state"))
    upgrade.fail.touch()
    upgrade.roll(site, expect=1)
    [record] = (tmp_path / "state").glob("*-roll.json")
    record.write_text(record.read_text().replace("roll-state/2", "roll-state/3"))
    assert "newer trimtab" in upgrade.roll(site, "--rerun", expect=1)


def test_apply_consolidates_and_names_the_node(site):
    assert site.json("plan", "--consolidate")["switch_off"] == ["a"]
    said = site.run("apply", "--consolidate", "--yes").stdout
    assert ("maintenance: in this plan only" in said, "`trimtab drain a`" in said) == (True, True)
    assert (site.on("a"), len(site.migrated)) == (set(), 1)


def replayed(case, migrations, moment):
    """The referee's cluster, with the moves that had ended by then."""
    homes = {str(each.vmid): each.target for each in migrations if each.ended <= moment}
    return Replay(
        case | {"workloads": [w | {"node": homes.get(w["id"], w["node"])} for w in case["workloads"]]}
    )


def test_a_roll_of_the_office_survives_kills_with_no_unsafe_step(upgrade, tmp_path):
    case = movable_case(FAMILIES["office"], 1)
    with served(cluster_from(parse_snapshot(json.dumps(case).encode())), speed=1000) as server:
        site, flags = Site(server, tmp_path / "trimtab.yaml"), ("--parallel", 16, "--at-once", 8)
        site.configure(moves={"parallel_per_node": 8})
        for calls in (0, 2):  # in the first drain, and in a later one
            with upgrade.rolling(site, *flags):
                until(lambda calls=calls: len(upgrade.calls) >= calls, 600)
                begun = len(site.migrated)
                until(lambda begun=begun: len(site.migrated) >= begun + 5)
        assert "8 nodes done" in upgrade.roll(site, *flags)
        migrations = list(server.simulator.migrations)

    assert {each.status for each in migrations} == {"OK"}
    assert len(migrations) <= 1.3 * len(case["workloads"])
    for start in {each.started for each in migrations}:
        flying = (each for each in migrations if each.started <= start < each.ended)
        wave = [{"workload": str(each.vmid), "from": each.source, "to": each.target} for each in flying]
        assert list(replayed(case, migrations, start).run_wave(wave)) == []
    assert sorted(" ".join(upgrade.calls).split()) == [each["name"] for each in case["nodes"]]
    held = [rule for rule in case["rules"] if not Replay(case).is_broken(rule)]
    for moment, [name] in upgrade.timed_calls:
        replay = replayed(case, migrations, moment)
        assert name not in replay.home.values()
        assert not any(map(replay.is_broken, held))
