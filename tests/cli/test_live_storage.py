"""--storage, and pressure in status."""

import pytest

from tests.support.causes import has, made
from tests.support.command import trimtab_json
from tests.support.storages import lopsided, stored
from trimtab.cli.commands.status import status_document, status_lines
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Conclusion
from trimtab.model.pressure import Limits, PressureGoal
from trimtab.model.snapshot import Node, Pressure, Snapshot
from trimtab.text.json import to_json
from trimtab.workflows.problems.finder import Evidence, find_problems

pytestmark = pytest.mark.slow


def test_storages_are_shown_planned_and_levelled(serve, saved):
    site = serve(*lopsided(stored(100, 100), stored(101, 100)))
    site.configure(storage={"tolerance": 50}, search={"drain": "a"})
    status = site.json("status", "--storage")
    assert {node["name"]: node["load"]["disk"] for node in status["nodes"]} == {"empty": 20, "full": 60}
    assert site.json("plan", "--storage")["waves"] == []
    plan = site.json("plan", "--storage", "--tolerance", "10")
    assert [move["action"] for wave in plan["waves"] for move in wave] == ["move-disk"] * 2
    assert trimtab_json("plan", "--storage", "--snapshot", saved(site.json("snapshot", "--storage"))) == plan
    assert site.changes == []
    report = site.json("apply", "--storage", "--plan", saved(plan, "plan.json"), "--yes", "--parallel", "2")
    assert made(report["verdict_cause"]) == 2
    assert site.json("status", "--storage")["spread"] == {"disk": 0}
    assert site.migrated == []


def test_status_shows_pressure_and_what_is_hot():
    stalls = {"a": {"memory": Pressure(some=5, full=3, some_spikes=6, full_spikes=4)}, "b": None}
    snapshot = Snapshot(
        nodes=tuple(Node(name=n, capacity={"memory": 1}, pressure=p) for n, p in stalls.items())
    )
    goal = Goal(pressure=PressureGoal(nodes={"memory": Limits(some=1, full=1, spikes=9)}))
    problems = find_problems(Evidence(snapshot=snapshot, goal=goal))
    shown = [" ".join(line.plain.split()) for line in status_lines(snapshot, goal, problems)]
    assert {"a some 5%, full 3%, spikes 4% under pressure", "b unknown"} <= set(shown)
    assert has(status_document(snapshot, goal, problems)["verdict"], Conclusion.OPEN_PROBLEMS, count=1)
    nodes = to_json(status_document(snapshot, goal, problems))["nodes"]
    assert [node.get("pressure", {}).get("memory", {}).get("full") for node in nodes] == [3, None]
