"""The cluster as it stands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from trimtab.cli.views.loads import load_bars, shown_resources
from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.pressure import pressure_lines
from trimtab.cli.views.text import columns, heading, line
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads, loads, spread
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted
from trimtab.text.json import to_json


def status_lines(snapshot: Snapshot, goal: Goal, problems: Sequence[Unresolved]) -> Iterator[Text]:
    yield from load_bars([snapshot], goal)
    if _fits_by_requests(snapshot) and goal.mode == "used":
        yield from load_bars([snapshot], replace(goal, mode="assigned"), judged=False)
    yield from pressure_lines(snapshot, goal)
    if moving := [workload for workload in snapshot.workloads if workload.moving_to]:
        yield heading("Moving now")
        yield from columns([[one.label, f"{one.node} -> {one.moving_to}"] for one in moving])
        yield line()
    yield from unresolved_lines("Open problems", problems, snapshot)
    yield heading(_verdict(snapshot, problems))


def status_document(snapshot: Snapshot, goal: Goal, problems: Sequence[Unresolved]) -> dict[str, object]:
    by_resource = {name: loads(snapshot, goal.mode, name) for name in shown_resources(snapshot, goal)}
    requested = {name: loads(snapshot, "assigned", name) for name in by_resource}
    hosted = Counter(workload.node for workload in snapshot.workloads)
    return {
        "verdict": _verdict(snapshot, problems),
        "mode": goal.mode,
        "spread": {name: spread(compared_loads(snapshot, goal.mode, name)) for name in by_resource},
        "nodes": [
            {
                "name": node.name,
                "state": node.state,
                "reason": node.reason,
                "workloads": hosted[node.name],
                "load": {name: load[node.name] for name, load in by_resource.items() if node.name in load},
            }
            | (
                {
                    "requested": {
                        name: load[node.name] for name, load in requested.items() if node.name in load
                    }
                }
                if _fits_by_requests(snapshot)
                else {}
            )
            | (
                {"pressure": {name: to_json(one) for name, one in node.pressure.items()}}
                if node.pressure
                else {}
            )
            for node in snapshot.nodes
        ],
        "moving": [
            {"workload": workload.id, "from": workload.node, "to": workload.moving_to}
            for workload in snapshot.workloads
            if workload.moving_to
        ],
        "problems": [to_json(problem) for problem in problems],
        "warnings": snapshot.warnings,
    }


def _fits_by_requests(snapshot: Snapshot) -> bool:
    """A node can then be full in either way, so both are shown."""
    return snapshot.platform == "kubernetes"


def _verdict(snapshot: Snapshot, problems: Sequence[Unresolved]) -> str:
    online = sum(node.state == "online" for node in snapshot.nodes)
    size = f"{online:,} of {counted(len(snapshot.nodes), 'node')} online"
    found = counted(len(problems), "open problem") if problems else "no open problem"
    return f"{size}, {counted(len(snapshot.workloads), 'workload')}, {found}"
