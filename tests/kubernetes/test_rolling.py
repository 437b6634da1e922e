"""`roll` and consolidation on a real control plane."""

import json

from tests.support.command import trimtab_in_process

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


def test_a_roll_keeps_budgets_and_takes_one_control_plane_node_at_a_time(bed, rig):
    bed.nodes("a", "b", "c", labels=CONTROL_PLANE)
    bed.node("d")
    bed.daemon_set("logs", wait=False)
    bed.deployment("web", on="bcd")
    bed.budget("web", minAvailable=2)
    assert list(json.loads(rig.run("roll", "--dry-run", "--json", expect=1).stdout)["left_out"]) == [*"abc"]

    rig.configure(control_plane=True, moving={"metrics_timeout": 0})
    calls = rig.folder / "calls"
    command = ["sh", "-c", 'echo "$@" >> "$0"', calls]
    result = trimtab_in_process("roll", "-c", rig.config, "--yes", "--settle", 0, "--", *command)
    groups = [line.split() for line in calls.read_text().splitlines()]
    assert "4 nodes done" in result.stdout
    assert sorted(name for group in groups for name in group) == [*"abcd"]
    assert [len({*group} - {"d"}) for group in groups] == [1, 1, 1]
    assert len(bed.record.evictions()) == 3
    assert bed.record.lowest_ready("web") == 2
    assert {*bed.where("web")}.isdisjoint(groups[-1])
    assert rig.cordoned() == rig.marks() == []


def test_consolidation_names_the_nodes_that_it_empties(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="aab")
    assert "`trimtab drain b c`" in rig.act("apply", "--consolidate")["verdict"]
    assert bed.where("web") == ["a"] * 3
