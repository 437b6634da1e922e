"""The cluster as control sees it: what the platform shows, plus what only the journal and the clock know."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from trimtab.control.context import Context
from trimtab.control.report import Entry
from trimtab.control.windows import with_open_windows
from trimtab.model.errors import PlatformError
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot, Workload

LOCAL_DRAIN = "trimtab drain, recorded on this machine only"


def look(context: Context, flying: Iterable[Move], afresh: Collection[str] = ()) -> Snapshot:
    snapshot = context.platform.observe(afresh)
    drains = context.journal.drains()
    nodes = tuple(
        replace(node, state="maintenance", reason=LOCAL_DRAIN)
        if drains.get(node.name) == "local" and node.state in ("online", "cordoned")
        else node
        for node in snapshot.nodes
    )
    known = snapshot.node_by_name
    moves = {move.workload: move for move in flying if move.source in known and move.target in known}
    workloads = tuple(_in_flight(workload, moves.get(workload.id)) for workload in snapshot.workloads)
    snapshot = replace(snapshot, nodes=nodes, workloads=workloads)
    snapshot = with_open_windows(snapshot, context.settings.nodes.maintenance_windows, context.clock.time())
    return context.join(snapshot, bool(afresh)) if context.join else snapshot


def journalled_flights(context: Context) -> list[Move]:
    """For one who only reads: the journal's open moves, less those that have ended since."""
    return [entry.move for entry in context.journal.running() if _may_be_running(context, entry)]


def _may_be_running(context: Context, entry: Entry) -> bool:
    try:
        return context.platform.progress(entry.move, entry.handle, entry.requested_at).state == "running"
    except PlatformError:
        return True


def _in_flight(workload: Workload, move: Move | None) -> Workload:
    """Our move holds room at both ends until it is seen to end, however the platform shows it."""
    if move is None:
        return workload
    node = move.source if workload.node == move.target else workload.node
    return replace(workload, node=node, moving_to=move.target)
