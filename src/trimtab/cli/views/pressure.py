"""Stalls, one row per node."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.text import columns, heading, line
from trimtab.model.goal import Goal
from trimtab.model.pressure import pressure_on, severity
from trimtab.model.snapshot import Pressure, Snapshot
from trimtab.model.wording import number_text
from trimtab.planning.stalls import NodePressure


def pressure_lines(snapshot: Snapshot, goal: Goal) -> Iterator[Text]:
    heat = NodePressure(snapshot, goal)
    for resource in heat.resources:
        yield heading(f"{resource} pressure")
        yield from columns(
            [
                [
                    node.name,
                    _figures(pressure_on(node, resource)),
                    ("hot" if resource in heat.hot_resources(node) else "", "red"),
                ]
                for node in snapshot.nodes
            ]
        )
        yield line()


def _figures(pressure: Pressure | None) -> str:
    if pressure is None:
        return "unknown"
    figures = {"some": pressure.some, "full": pressure.full, "spikes": severity(pressure)[0]}
    return ", ".join(
        f"{name} {number_text(value, 2)}%" for name, value in figures.items() if value is not None
    )
