import json
import subprocess

import pytest

from tests.support.causes import has
from tests.support.command import (
    TIMEOUT,
    command_line,
    on_terminal,
    trimtab,
    trimtab_in_process,
    trimtab_json,
)
from tests.support.planning import make_plan
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Conclusion
from trimtab.text.json import to_json

HOSTILE = "[bold]x[/red] :smile: \x1b]0;title\x07\nZürich"


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_plan_shows_loads_before_and_after_its_moves_and_their_time(lopsided, saved):
    result = trimtab_in_process("plan", "--snapshot", saved(lopsided))
    lines = words(result.stdout)
    assert lines[0] == "memory used: spread 60 -> 0 points, tolerance 10"
    assert lines[1] == "a [################....] 80.0% -> [########............] 40.0%"
    assert sum(line.startswith("vm-") and " a -> " in line and " 30 s " in line for line in lines) == 4
    assert "Estimated time: 1 min, up to 4 moves at a time" in lines
    assert result.stderr == ""


def test_json_is_the_planners_plan_for_the_flags_given(lopsided):
    flags = "--balance memory,cpu --mode assigned --tolerance 5 --seed 3 --max-moves 2 --max-cost 900"
    content = json.dumps(lopsided)
    result = trimtab_in_process(
        "plan", "--snapshot", "-", *flags.split(), "--seconds", 60, "--json", stdin=content
    )
    goal = Goal(balance=("memory", "cpu"), mode="assigned", tolerance=5, seed=3, max_moves=2, max_cost=900)
    expected = make_plan(parse_snapshot(content.encode()), goal)
    assert json.loads(result.stdout) == to_json(expected)
    assert parse_plan(result.stdout.encode()) == expected


def test_an_incomplete_drain_exits_1_with_the_plan_and_the_cause(lopsided, saved):
    lopsided["workloads"][8] |= {"movable": False, "reason": "it has a USB device"}
    lopsided["workloads"][9] |= {"downtime": True}
    lopsided["warnings"] = ["one storage did not answer"]
    result = trimtab_in_process(
        "plan", "--snapshot", saved(lopsided), "--drain", "b", "--balance", "none", expect=1
    )
    lines = words(result.stdout)
    assert any(line.startswith("vm-108 (108)") and "USB device" in line for line in lines)
    assert any(line.startswith("vm-109 (109) b -> ") and "DOWNTIME" in line for line in lines)
    assert result.stderr.count("warning: one storage did not answer\n") == 1


def test_status_gives_loads_and_problems_and_unknown_is_not_zero(lopsided, saved):
    lopsided["workloads"][-1]["used"] = {"memory": None}
    status = trimtab_json("status", "--snapshot", saved(lopsided))
    assert [node["load"]["memory"] for node in status["nodes"]] == [80, 20, None]
    assert status["spread"] == {"memory": 60}
    lines = words(trimtab_in_process("status", "--snapshot", saved(lopsided)).stdout)
    assert "c unknown" in lines
    assert lines[-1] == status["verdict"]
    assert [one["kind"] for one in status["problems"]] == ["metrics-missing", "imbalance"]
    assert has(status["verdict_cause"], Conclusion.OPEN_PROBLEMS, count=2)
    assert has(status["verdict_cause"], Conclusion.CLUSTER_SIZE, online=3, total=3, count=12)


def test_status_of_5000_nodes_shows_the_extremes_on_one_screen(saved):
    nodes = [{"name": f"n{n}", "capacity": {"memory": 5000}, "overhead": {"memory": n}} for n in range(5000)]
    nodes[2500]["state"] = "maintenance"
    lines = words(trimtab_in_process("status", "--snapshot", saved({"nodes": nodes})).stdout)
    assert len(lines) < 24
    assert {"n0", "n4999", "n2500"} <= {line.partition(" ")[0] for line in lines}
    assert "and 4,989 more nodes; these are the extremes" in lines


def test_best_node_prints_a_bare_name_and_passes_over_maintenance(lopsided, saved):
    lopsided["nodes"][1]["state"] = "maintenance"
    assert trimtab_in_process("best-node", "--snapshot", saved(lopsided)).stdout == "c\n"


def test_best_node_fails_with_the_causes_when_no_node_takes_arrivals(lopsided, saved):
    lopsided["nodes"] = [node | {"state": "cordoned"} for node in lopsided["nodes"]]
    result = trimtab_in_process("best-node", "--snapshot", saved(lopsided), "--json", expect=1)
    assert json.loads(result.stdout)["node"] is None
    assert "cordoned" in result.stderr


def test_names_stay_text_on_a_terminal(lopsided, saved):
    lopsided["workloads"] = [workload | {"name": HOSTILE} for workload in lopsided["workloads"]]
    with on_terminal("plan", "--snapshot", saved(lopsided)) as terminal:
        assert terminal.exit_code() == 0
    assert r"[bold]x[/red] :smile: \x1b]0;title\x07\nZürich" in terminal.screen
    assert "\x1b[1m" in terminal.screen


def test_piped_lines_are_plain_and_whole_even_in_an_ascii_locale(lopsided, saved):
    lopsided["workloads"] = [workload | {"name": "ü" + "x" * 300} for workload in lopsided["workloads"]]
    env = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "COLUMNS": "20"}
    printed = trimtab("plan", "--snapshot", saved(lopsided), env=env).stdout
    assert sum("\\xfc" + "x" * 300 in line and " a -> " in line for line in printed.splitlines()) == 4
    assert "\x1b" not in printed


def test_a_closed_pipe_is_no_error(lopsided):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_line("status", "--snapshot", "-"), **pipes) as process:
        process.stdout.close()
        _, errors = process.communicate(json.dumps(lopsided).encode(), timeout=TIMEOUT)
    assert (process.returncode, errors) == (0, b"")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--tolerance", "-1"], "error: --tolerance: "),
        (["--balance", "memroy"], "did you mean 'memory'?"),
        (["--drain", "z"], "there is no node 'z'"),
        (["-c", "site.yaml"], "site.yaml: cannot be read"),
        (["--tolerence", "5"], "--tolerance"),
    ],
)
def test_a_bad_flag_exits_2_and_prints_no_result(lopsided, saved, flags, said):
    result = trimtab_in_process("plan", "--snapshot", saved(lopsided), "--json", *flags, expect=2)
    assert said in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["status", "best-node"])
def test_a_misspelt_resource_does_not_pass_for_a_level_one(lopsided, saved, command):
    result = trimtab_in_process(command, "--snapshot", saved(lopsided), "--balance", "memroy", expect=2)
    assert "did you mean 'memory'?" in result.stderr


def test_a_bad_snapshot_is_named_with_its_key_and_a_suggestion(lopsided, saved):
    lopsided["workloads"][2]["moveable"] = False
    path = saved(lopsided)
    said = trimtab_in_process("plan", "--snapshot", path, expect=2).stderr
    assert said == f"error: {path}: workloads[2].moveable: unknown key; did you mean 'movable'?\n"


def test_a_config_that_names_no_cluster_exits_2(tmp_path):
    (tmp_path / "trimtab.yaml").write_text("balance: {tolerance: 5}")
    said = trimtab("status", cwd=tmp_path, env={"TRIMTAB_CONFIG": ""}, expect=2).stderr
    assert said.startswith("error: trimtab.yaml: proxmox: is required")


def test_a_config_that_the_environment_names_is_not_passed_over(tmp_path):
    """It may say which pods to leave alone."""
    env = {"TRIMTAB_CONFIG": str(tmp_path / "misspelt.yaml")}
    said = trimtab_in_process("status", "--kubeconfig", tmp_path / "absent", env=env, expect=2).stderr
    assert "misspelt.yaml: cannot be read" in said
