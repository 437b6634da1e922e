"""`trimtab cleanup`: removes what a killed run left on the cluster."""

import time

from trimtab.app.platforms import connect
from trimtab.cli import output
from trimtab.cli.progress import ProgressDisplay
from trimtab.cli.views.text import line
from trimtab.cluster.stack import operator_for
from trimtab.config.settings import Settings
from trimtab.model.wording import counted


def cleanup(settings: Settings, as_json: bool) -> None:
    """A drain is meant to last, so it is only named."""
    operator = operator_for(connect(settings), settings, time, listener=ProgressDisplay())
    removed = operator.tidy()
    snapshot = operator.observe()
    output.warn(filter(None, [snapshot.inner_unread]))
    nodes = (*snapshot.nodes, *(snapshot.inner.nodes if snapshot.inner else ()))
    drained = [node.name for node in nodes if node.state == "maintenance" and "trimtab drain" in node.reason]
    if as_json:
        output.show_json({"format": "trimtab-cleanup/1", "removed": removed, "drained": drained})
        return
    output.show(line(f"removed {mark}") for mark in removed)
    output.show(line(f"{node} stays drained until `trimtab undrain {node}`") for node in drained)
    output.show([line(f"{counted(len(removed), 'mark')} removed" if removed else "no mark was left over")])
