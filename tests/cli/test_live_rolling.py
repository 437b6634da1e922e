"""`roll` and `apply --consolidate` against the simulator, with a real command and real kills."""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest

from benchmarks.cases import FAMILIES
from benchmarks.referee import Replay
from benchmarks.rolling import movable_case
from tests.cli.conftest import Site
from tests.support.command import command_line, trimtab_in_process
from tests.support.simulated import served, vm
from trimtab.model.documents import parse_snapshot
from trimtab.simulation.cluster import EVERY_PRIVILEGE, User
from trimtab.simulation.faults import FailedMigration, NodeLoss
from trimtab.simulation.from_snapshot import cluster_from

SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
echo "$(date +%s.%N) $*" >> calls
echo working
for _ in $(seq 2000); do [ -e hold ] || break; sleep 0.05; done
[ ! -e fail ]
"""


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
        return "roll", "-c", site.config, "--yes", "--json", "--settle", 0, *flags, "--", self.path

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


def test_a_roll_runs_the_command_once_for_each_group_and_leaves_nothing_behind(site, upgrade, tmp_path):
    assert site.json("roll", "--dry-run")["groups"] == [["a"], ["b"], ["c"]]
    assert site.changes == []
    result = trimtab_in_process(*upgrade.arguments(site), "$(false);x")
    assert "3 nodes done; 7 moves made" in json.loads(result.stdout)["verdict"]
    assert upgrade.calls == ["$(false);x a", "$(false);x b", "$(false);x c"]
    assert closed(site) == []
    assert "no roll" in site.run("roll", "--abandon").stdout


def test_a_guest_that_cannot_leave_is_named_before_anything_changes(serve, upgrade):
    site = serve(vm(100, "a"), vm(101, "b", tags=["plb_ignore"]))
    assert [each["workload"] for each in site.json("roll", "--dry-run", expect=1)["blocked"]] == ["101"]
    assert "--skip would leave b out" in upgrade.roll(site, expect=1)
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
    assert "stopped at a, in maintenance: the command exited with 1" in upgrade.roll(site, expect=1)
    upgrade.fail.unlink()
    assert "--rerun" in upgrade.roll(site, expect=1)
    assert "the command for a failed" in site.json("roll", "--dry-run")["verdict"]
    assert (upgrade.calls, closed(site)) == (["a"], ["a"])
    upgrade.roll(site, "--rerun")
    assert upgrade.calls == ["a", "a", "b", "c"]


def test_a_failed_drain_stops_the_roll_before_the_command(site, upgrade):
    site.simulator.inject(FailedMigration(100))
    assert "guest-100 (100) stays on a" in upgrade.roll(site, expect=1)
    assert "none to mark as done" in upgrade.roll(site, "--mark-done", expect=2)
    assert upgrade.calls == []
    other = site.run("roll", "--yes", "true", expect=2)
    assert "another command" in other.stderr
    assert "trimtab undrain a" in site.run("roll", "--abandon", "--yes").stderr


@pytest.mark.slow
def test_a_kill_during_the_command_keeps_it_from_running_twice(site, upgrade):
    upgrade.hold.touch()
    with upgrade.rolling(site):
        until(lambda: upgrade.calls)
        assert "another trimtab" in site.run("apply", "--yes", expect=1).stderr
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
    record.write_text(record.read_text().replace("roll-state/1", "roll-state/2"))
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


@pytest.mark.slow
def test_a_roll_of_the_office_survives_kills_with_no_unsafe_step(upgrade, tmp_path):
    case = movable_case(FAMILIES["office"], 1)
    with served(cluster_from(parse_snapshot(json.dumps(case).encode())), speed=1000) as server:
        site, flags = Site(server, tmp_path / "trimtab.yaml"), ("--parallel", 16)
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
    for moment, group in upgrade.timed_calls:
        replay = replayed(case, migrations, moment)
        assert len(group) < 4
        assert {*replay.home.values()}.isdisjoint(group)
        assert not any(map(replay.is_broken, held))
