"""The program against the simulator, over HTTPS: looking, and `apply`."""

import json

import pytest

from tests.support.command import trimtab_json
from tests.support.simulated import vm
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import Prompt, RunNotice, RunSummary
from trimtab.simulation.faults import FailedMigration, StuckMigration
from trimtab.text.say import say


def routes(moves):
    return sorted((move["workload"], move["from"], move["to"]) for move in moves)


def planned(plan):
    return routes(move for wave in plan["waves"] for move in wave)


def test_looking_changes_nothing_and_a_snapshot_reproduces_the_plan(serve, saved, private_directories):
    site = serve(*(vm(vmid, "a", gib=20) for vmid in (100, 101, 102)), vm(103, "b", gib=5))
    assert [node["load"]["memory"] for node in site.json("status")["nodes"]] == [60, 5, 0]
    assert site.run("best-node").stdout == "c\n"
    plan = site.json("plan")
    assert [target for _, _, target in planned(plan)] in (["b", "c"], ["c", "b"])
    assert trimtab_json("plan", "--snapshot", path := saved(site.json("snapshot"))) == plan
    assert site.json("plan", "--snapshot", path) == plan
    assert site.changes == []
    assert list(private_directories.iterdir()) == []


def test_apply_levels_the_cluster_for_good_and_history_tells_of_it(crowded):
    result = crowded.spawn("apply", "--yes", "--bandwidth", "100MiB")
    assert [len(crowded.on(node)) for node in "abc"] == [1, 1, 1]
    assert result.stdout.splitlines()[-1] == say(Cause(RunSummary.MOVES_MADE, moves=2, platform="proxmox"))
    assert sorted(line.split()[0] for line in result.stderr.splitlines()) == ["arrived"] * 2 + ["started"] * 2
    assert {int(one.parameters["bwlimit"]) for one in crowded.simulator.migrations} == {100 * 1024}
    assert crowded.json("plan")["waves"] == []
    entries = crowded.json("history")["moves"]
    assert routes(entry["move"] for entry in entries) == crowded.migrated
    assert {entry["state"] for entry in entries} == {"arrived"}


def test_without_a_terminal_or_yes_the_plan_is_shown_and_nothing_changes(crowded):
    result = crowded.run("drain", "a", stdin="y\n", expect=2)
    assert "guest-100 (100)" in result.stdout
    assert "--yes" in result.stderr
    assert crowded.changes == []


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "code", "moves"), [("y\n", 0, 2), ("\n", 1, 0), ("\x04", 1, 0)])
def test_on_a_terminal_only_yes_means_yes(crowded, answer, code, moves):
    with crowded.terminal("apply") as terminal:
        terminal.wait_for("Make 2 migrations? [y/N] ")
        assert crowded.changes == []
        terminal.type(answer)
        assert terminal.exit_code() == code
    assert len(crowded.migrated) == moves
    last = Cause(RunSummary.MOVES_MADE, moves=2, platform="proxmox") if moves else Cause(Prompt.NOT_CONFIRMED)
    assert say(last) in terminal.screen.splitlines()[-1]
    assert "[y/N]" not in terminal.screen.splitlines()[-1]


def test_ctrl_c_on_a_terminal_starts_nothing_new_and_says_what_still_runs(crowded):
    crowded.simulator.inject(StuckMigration())
    with crowded.terminal("drain", "a", "--yes", "--parallel", 1) as terminal:
        terminal.wait_for("Migrating")
        terminal.type("\x03")
        assert terminal.exit_code() == 1
    [(vmid, _, target)] = crowded.migrated
    assert f"guest-{vmid} ({vmid}) from a to {target} is still running" in terminal.screen
    assert say(Cause(RunSummary.MOVES_NOT_STARTED, moves=2, platform="proxmox")) in terminal.screen
    assert "a stays in maintenance until `trimtab undrain a`" in terminal.screen


def test_a_failed_move_is_planned_around_and_still_reported(crowded):
    crowded.simulator.inject(FailedMigration(times=1))
    result = crowded.run("apply", "--yes", "--json", expect=1)
    assert sorted(move["state"] for move in json.loads(result.stdout)["moves"]) == [
        "arrived",
        "arrived",
        "failed",
    ]
    assert say(Cause(RunNotice.PLANNED_AGAIN)) in result.stderr
    assert [len(crowded.on(node)) for node in "abc"] == [1, 1, 1]


def test_a_reviewed_plan_is_made_exactly_and_only_once(crowded, saved):
    plan = crowded.json("plan", "--max-moves", 1, "--tolerance", 45)
    for _ in range(2):
        assert crowded.json("apply", "--plan", saved(plan), "--yes")["ok"]
        assert crowded.migrated == planned(plan)
    assert len(crowded.migrated) == 1


def test_a_stale_plan_is_refused_before_any_of_its_moves(crowded, saved):
    moves = [{"workload": 100, "from": "a", "to": "b"}, {"workload": 101, "from": "a", "to": "c"}]
    crowded.simulator.cluster.guests[101].tags.append("plb_pin_a")
    said = crowded.run("apply", "--plan", saved({"waves": [moves]}), "--yes", expect=1).stderr
    assert "stale at the move of guest-101 (101) from a to c" in said
    assert "plb_pin_a" in said
    assert crowded.changes == []
