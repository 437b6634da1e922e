"""Waits until a platform's figures show the moves that were last made."""

from trimtab.execution.context import Context
from trimtab.execution.platform import Replaces
from trimtab.execution.poll import WORTH_TELLING
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import RunNotice


def await_measurements(context: Context) -> Cause | None:
    """Returns a warning if they did not in time. A stop ends the wait too."""
    platform, clock = context.platform, context.clock
    if not isinstance(platform, Replaces):
        return None
    patience = platform.habits.measuring_seconds
    entries = context.journal.since(clock.time() - patience)
    made = [entry for entry in entries if entry.state in ("arrived", "failed") and entry.ended_at]
    if not (made and patience):
        return None
    nodes = {node for entry in made for node in (entry.move.source, entry.node) if node}
    moment = min(max(entry.ended_at or 0 for entry in made), clock.time())
    for _ in (poll := context.poll(patience, shortest=0.15)):
        if context.stop.requested or context.retry(lambda: platform.has_measured(nodes, moment)):
            return None
        poll.notice(Cause(RunNotice.AWAITING_METRICS, platform=platform.name), after=WORTH_TELLING)
    if context.stop.requested:
        return None
    return Cause(RunNotice.METRICS_LATE, nodes=sorted(nodes), seconds=patience, platform=platform.name)
