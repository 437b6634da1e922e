"""`trimtab cleanup`: removes what a killed run left on the cluster."""

import time

from trimtab.cli import output
from trimtab.cli.inputs import connect
from trimtab.cli.progress import ProgressDisplay
from trimtab.cli.views.text import line
from trimtab.config.settings import Settings
from trimtab.control.operator import Operator
from trimtab.model.wording import counted


def cleanup(settings: Settings, as_json: bool) -> None:
    """A drain is meant to last, so it is only named."""
    operator = Operator(connect(settings), settings, time, listener=ProgressDisplay())
    removed = operator.tidy()
    nodes = operator.observe().nodes
    drained = [node.name for node in nodes if node.state == "maintenance" and node.reason == "trimtab drain"]
    if as_json:
        output.show_json({"format": "trimtab-cleanup/1", "removed": removed, "drained": drained})
        return
    output.show(line(f"removed {mark}") for mark in removed)
    output.show(line(f"{node} stays drained until `trimtab undrain {node}`") for node in drained)
    output.show([line(f"{counted(len(removed), 'mark')} removed" if removed else "no mark was left over")])
