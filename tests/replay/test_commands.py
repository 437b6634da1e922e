"""`trimtab replay` as a user runs it."""

import itertools
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.platforms.kubernetes.rows import Rows
from tests.support.command import trimtab_in_process
from tests.support.prometheus import running_prometheus
from tests.support.simulated import cluster_of, served, vm
from tests.support.stub_server import stub_server
from trimtab.cli import inputs
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import RoundWarning
from trimtab.platforms.kubernetes.reading.translation import snapshot_of
from trimtab.text.say import say

MIDNIGHT = 1_767_571_200
HEADER = "time,workload,memory,cpu"
TITLES = ("Replay of balancing", "Replay of scaling")
FIRST_RELEASE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>
<style>
"""
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    return write


def replay(*arguments):
    return {
        run["name"]: run
        for run in json.loads(trimtab_in_process("replay", *arguments, "--json").stdout)["runs"]
    }


def refusal(*arguments):
    return trimtab_in_process("replay", *arguments, expect=2).stderr


@pytest.fixture
def lopsided(write):
    nodes = [{"name": name, "capacity": {"memory": 100}} for name in "ab"]
    workloads = [{"id": "1", "name": "db", "node": "a"}, {"id": "2", "node": "a"}]
    rows = [f"{MIDNIGHT + 300 * step},{name},48" for step in range(12) for name in ("db", "2", HOSTILE)]
    snapshot = write("cluster.json", {"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": workloads})
    return (
        "balancing",
        "--snapshot",
        snapshot,
        "--usage",
        write("usage.csv", "\n".join(["time,workload,memory", *rows])),
    )


def test_settings_are_compared_side_by_side(lopsided, tmp_path):
    runs = replay(
        *lopsided, "--try", "daemon.calm=0 daemon.sustain=1800", "--try", "daemon.moves_per_hour=0 failover=0"
    )
    found = [(run["migrations"], run["bytes_moved"], run["overloaded_node_minutes"]) for run in runs.values()]
    assert found == [(0, 0, 60), (1, 48, 1), (1, 48, 31), (0, 0, 60)]
    report = (tmp_path / "replay.html").read_text()
    assert report.count("<polyline") == 12
    assert "daemon.sustain=1800" in report
    assert "&lt;script&gt;" in report
    assert not any(text in report for text in ("<script", "src=", "href=", "url("))


def test_a_host_of_a_real_platform_is_emptied_to_save_power(write):
    nodes = [{"name": name, "capacity": {"memory": 100}} for name in "abcde"]
    guests = [{"id": name, "node": name, "used": {"memory": 5}} for name in "abcde"]
    cluster = {"format": "trimtab-snapshot/1", "platform": "proxmox", "nodes": nodes, "workloads": guests}
    rows = ["time,workload,memory", *(f"{MIDNIGHT + 300 * step},a,5" for step in range(12))]
    files = "--snapshot", write("cluster.json", cluster), "--usage", write("usage.csv", "\n".join(rows))
    *_, saving = replay("balancing", *files, "--power").values()
    assert (saving["migrations"], saving["power_cycles"]) == (1, 1)


def test_power_saving_is_compared_with_hindsight(write, tmp_path):
    nodes = [{"name": name, "capacity": {"memory": 100}} for name in "abcde"]
    cluster = {"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": [{"id": "1", "node": "a"}]}
    rows = ["time,workload,memory", *(f"{MIDNIGHT + 300 * step},1,9" for step in range(12))]
    files = "--snapshot", write("cluster.json", cluster), "--usage", write("usage.csv", "\n".join(rows))
    *always_on, saving = replay("balancing", *files, "--power").values()
    assert [run["host_hours"] for run in always_on] == [5, 5]
    assert (saving["host_hours"], saving["power_cycles"]) == (4.3, 1)
    assert saving["hindsight"] == {"host_hours": 4, "host_hours_without_limits": 1}
    assert "Hosts that are on" in (tmp_path / "replay.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--try", "daemon.rset=0"], "did you mean 'rest'"),
        (["--try", "power.saving.wake_abov=0"], "did you mean 'wake_above'"),
        (["--try", "power.hosts=a"], "should be KEY=VALUE"),
        (["--try", "state_dir=/srv"], "should be KEY=VALUE"),
        (["--try", "daemon=3"], "not a single setting"),
        (["--warm-up", "1"], "leaves nothing of the 1 h"),
        (["--report", "usage.csv"], "is no earlier report"),
        (["--report", "cluster.json"], "is no earlier report"),
        (["--report", "no/such.html"], "a folder that exists"),
        (["--balance", "memry"], "did you mean 'memory'"),
    ],
)
def test_a_mistake_is_named(lopsided, flags, cause):
    assert cause in refusal(*lopsided, *flags)


@pytest.mark.parametrize(
    "content",
    [
        "mine",
        "<!doctype html>\n<p>mine",
        "<!doctype html>\n<title>Replay of balancing</title>\n<p>my notes on it",
        FIRST_RELEASE.format("My own page"),
    ],
)
def test_no_other_file_is_replaced(lopsided, write, tmp_path, content):
    assert "is left as it is" in refusal(*lopsided, "--report", write("mine.html", content))
    assert (tmp_path / "mine.html").read_text() == content


@pytest.mark.parametrize("content", ["", *map(FIRST_RELEASE.format, TITLES)])
def test_an_earlier_report_is_replaced(lopsided, write, tmp_path, content):
    write("out", content)
    for _ in range(2):
        replay(*lopsided, "--report", "out")
    assert "<table>" in (tmp_path / "out").read_text()


def test_pods_are_replayed_as_the_reader_gives_them(write, tmp_path, monkeypatch):
    rows = Rows(a="4", b="4")
    rows.add("web", "aaaa")
    read = snapshot_of(rows.reading(), Settings())
    whole = tuple(replace(node, overhead={"memory": 2**20, "cpu": 0}) for node in read.nodes)
    monkeypatch.setattr(inputs, "parse_snapshot", lambda *_: replace(read, nodes=whole))
    size = read.nodes[0].capacity["memory"] * 0.24
    use = [f"{MIDNIGHT + 300 * step},{pod.id},{size},0.5" for step in range(12) for pod in read.workloads]
    files = "--snapshot", write("read.json", {}), "--usage", write("use.csv", "\n".join([HEADER, *use]))
    idle, configured, _ = replay("balancing", *files, "--power").values()
    assert configured["overloaded_node_minutes"] < idle["overloaded_node_minutes"] == 60
    report = (tmp_path / "replay.html").read_text()
    assert set(re.findall('<th scope="col">(.*?)</th>', report)) < set(re.findall("<dt>(.*?)</dt>", report))


def test_without_a_terminal_a_long_replay_tells_how_far_it_is(lopsided, monkeypatch):
    def told(seconds_a_look):
        clock = SimpleNamespace(monotonic=itertools.count(step=seconds_a_look).__next__)
        monkeypatch.setattr("trimtab.cli.commands.replay.common.time", clock)
        return [text for text in trimtab_in_process("replay", *lopsided).stderr.splitlines() if "%" in text]

    assert told(0.1) == []
    assert told(2.5) == [f"replaying as configured: {percent}%" for percent in (35, 68, 100)]


@pytest.mark.parametrize(("amount", "is_odd"), [(0.01, True), (48, False), (4800, True)])
def test_figures_in_another_unit_get_a_warning(lopsided, write, amount, is_odd):
    write("usage.csv", f"time,workload,memory\n{MIDNIGHT},db,{amount}\n{MIDNIGHT + 60},db,{amount}")
    assert ("should be in bytes" in trimtab_in_process("replay", *lopsided).stderr) == is_odd


def test_a_saved_cluster_has_no_history(lopsided):
    assert "--usage is needed" in refusal(*lopsided[:3])


@pytest.mark.slow
def test_the_history_of_a_live_cluster_is_replayed_and_nothing_moves(write, tmp_path):
    with served(cluster_of("a b", vm(100, "a", 30), vm(101, "a", 30))) as server:
        login = {"hosts": server.hosts, "user": "root@pam", "password": "demo", "verify_tls": False}
        config = write("trimtab.yaml", {"proxmox": login, "state_dir": "state"})
        runs = replay("balancing", "-c", config, "--days", "1")
        assert server.simulator.migrations == []
    assert [run["migrations"] for run in runs.values()] == [0, 1]
    assert not (tmp_path / "state").exists()


@pytest.fixture
def rush(write):
    """Ten minutes each of 10, 40 and 10."""
    values = [10] * 10 + [40] * 10 + [10] * 10
    rows = [f"{MIDNIGHT + 60 * step},{value},{int(step == 9)}" for step, value in enumerate(values)]
    return "--series", write("load.csv", "\n".join(["time,A,hot", *rows])), "--capacity", "10"


def policy(write, name, rule=None, **target):
    return write(name, policy_text([group(rule=rule, target=target or None)]))


def test_policies_are_compared_with_instances_that_start_slowly(write, rush):
    total = policy(write, "total.yaml", query="A", per_instance=10, down={"after": 0})
    rule = policy(write, "rule.yaml", "m_container_count = 4 if hot or A > 10 else m_container_count")
    runs = replay("scaling", total, rule, *rush)
    found = [(run["minutes_short"], run["replica_hours"], run["direction_changes"]) for run in runs.values()]
    assert found == [(6, 1, 1), (5, 1.5, 0)]
    assert replay("scaling", total, *rush, "--start-up", "0")[total]["minutes_short"] == 1


def test_a_gap_in_demand_is_named_and_not_drawn_over(write, rush, tmp_path):
    rows = (f"{MIDNIGHT + 60 * step},{value}" for step, value in enumerate([5, 5, "", "", 5, 5]))
    write("load.csv", "\n".join(["time,A", *rows]))
    told = trimtab_in_process("replay", "scaling", policy(write, "p.yaml", query="A", per_instance=10), *rush)
    assert "A is unknown for 2 min" in told.stderr
    assert (tmp_path / "replay.html").read_text().count('<polyline class="c-1"') == 2


def test_an_average_follows_the_instances_that_are_up(write, rush):
    average = policy(write, "average.yaml", query="B", value=10, down={"after": 0})
    run = replay("scaling", average, *rush, "--demand", "A", "--start-up", "0")[average]
    assert (run["minutes_short"], run["replica_hours"]) == (1, 1)


def test_what_a_replay_cannot_know_is_asked_for(write, rush):
    rule = policy(write, "rule.yaml", "m_container_count = B")
    assert "--demand is needed" in refusal("scaling", rule, *rush)
    assert "--capacity is needed" in refusal("scaling", rule, *rush[:2], "--demand", "A")
    assert "needs a column 'B'" in refusal("scaling", rule, *rush, "--demand", "A")
    two = write("two.yaml", policy_text([group("web"), group("api")]))
    assert "services/web or services/api" in refusal("scaling", two, *rush)


def test_a_rule_that_fails_is_not_passed_over(write, rush):
    rule = policy(write, "rule.yaml", "m_container_count = 1 / (A - 40)")
    told = trimtab_in_process("replay", "scaling", rule, *rush, "--demand", "A").stderr
    assert say(Cause(RoundWarning.ROUNDS_TROUBLED, file="", count=10, group="web")) in told
    assert "Error" in told


def test_a_range_needs_no_login_to_the_cluster(write):
    login = {"hosts": "127.0.0.1", "user": "root@pam", "password_file": "absent"}
    with stub_server(lambda _: (503, "starting")) as server:
        config = write("trimtab.yaml", {"proxmox": login, "scaling": {"prometheus": {"url": server.url}}})
        total = policy(write, "total.yaml", query="A", per_instance=10)
        told = trimtab_in_process("replay", "scaling", total, "-c", config, "--capacity", "1", expect=1)
    assert "HTTP 503" in told.stderr


@pytest.mark.scaling
def test_a_range_comes_from_prometheus_in_pieces(write, tmp_path):
    service = group(target={"query": "A", "per_instance": 10})
    with running_prometheus(tmp_path) as prometheus:
        config = write("trimtab.yaml", {"scaling": {"prometheus": {"url": prometheus.settings["url"]}}})
        steady = write("steady.yaml", policy_text([service], queries={"A": "vector(30)"}))
        run = replay("scaling", steady, "-c", config, "--days", "8", "--capacity", "10")[steady]
        two = 'vector(1) or label_replace(vector(2), "a", "b", "", "")'
        several = write("several.yaml", policy_text([service], queries={"A": two}))
        told = trimtab_in_process(
            "replay", "scaling", several, "-c", config, "--capacity", "1", expect=1
        ).stderr
    assert (run["minutes_short"], run["replica_hours"]) == (0, pytest.approx(3 * 8 * 24, abs=0.1))
    assert "A: the query has several series" in told
