"""Puts nodes into maintenance while their weekly window is open."""

from collections.abc import Iterable
from dataclasses import replace

from trimtab.config.daemon import MaintenanceWindow
from trimtab.config.windows import end_text, open_until
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import suggestion


def with_open_windows(snapshot: Snapshot, windows: Iterable[MaintenanceWindow], now: float) -> Snapshot:
    reasons, warnings = {}, []
    for window in windows:
        end = open_until(window, now, 60 * window.lead_minutes)
        for written in window.nodes:
            name = match_node(written, snapshot.node_by_name)
            if name is None:
                hint = suggestion(written, snapshot.node_by_name)
                warnings.append(f"nodes.maintenance_windows: '{written}' matches no node{hint}")
            elif end:
                reasons[name] = f"nodes.maintenance_windows, {end_text(end)}"
    nodes = tuple(
        node.put_in_maintenance(reasons[node.name]) if node.name in reasons else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=nodes, warnings=(*snapshot.warnings, *dict.fromkeys(warnings)))
