"""`trimtab cleanup`: removes what a killed run left on the cluster."""

import time

from trimtab.app.platforms import connect
from trimtab.cli import inputs, output
from trimtab.cli.options import (
    REACHING,
    Config,
    Json,
    with_setting_flags,
)
from trimtab.cli.progress import ProgressDisplay
from trimtab.cli.terminal import name_context
from trimtab.cli.views.text import line
from trimtab.cluster.stack import Stack
from trimtab.config.override import Override
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import HostDrainStep
from trimtab.model.wording import counted
from trimtab.text.voice import PROGRAM


@with_setting_flags(*REACHING)
def cleanup(overrides: list[Override], config: Config = None, as_json: Json = False) -> None:
    settings = inputs.settings(config, overrides)
    stack = Stack.open(connect(settings), settings, time, listener=ProgressDisplay())
    name_context(settings)
    removed = stack.tidy()
    snapshot = stack.observe()
    if snapshot.inner_unread:
        output.warn([Cause(HostDrainStep.INNER_UNREADABLE, snapshot.inner_unread)])
    nodes = (*snapshot.nodes, *(snapshot.inner.nodes if snapshot.inner else ()))
    # A drain is meant to last, so it is only named.
    drained = [node.name for node in nodes if node.state == "maintenance" and node.drained]
    if as_json:
        output.show_json({"format": "trimtab-cleanup/1", "removed": removed, "drained": drained})
        return
    output.show(line(f"removed {mark}") for mark in removed)
    output.show(line(f"{node} stays drained until `{PROGRAM.get()} undrain {node}`") for node in drained)
    output.show([line(f"{counted(len(removed), 'mark')} removed" if removed else "no mark was left over")])
