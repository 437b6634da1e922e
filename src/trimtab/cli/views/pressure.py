"""Stalls, one row per node."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.text import columns, heading, line
from trimtab.model.goal import Goal
from trimtab.model.pressure import pressure_on, pressure_text
from trimtab.model.snapshot import Snapshot
from trimtab.planning.stalls import NodePressure


def pressure_lines(snapshot: Snapshot, goal: Goal) -> Iterator[Text]:
    heat = NodePressure(snapshot, goal)
    for resource in heat.resources:
        yield heading(f"{resource} pressure")
        yield from columns(
            [
                [
                    node.name,
                    pressure_text(pressure_on(node, resource)),
                    ("hot" if resource in heat.hot_resources(node) else "", "red"),
                ]
                for node in snapshot.nodes
            ]
        )
        yield line()
