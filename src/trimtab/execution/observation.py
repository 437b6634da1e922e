"""The cluster as it is planned on: what the platform shows, plus what only the journal and the clock know."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from trimtab.config.windows import MaintenanceWindow, open_until
from trimtab.execution.brake import brake_on, without_repeats
from trimtab.execution.context import Context
from trimtab.execution.downtime import without_unagreed_downtime
from trimtab.execution.journal import Journal
from trimtab.execution.pace import with_learnt_costs
from trimtab.execution.planning import with_journal
from trimtab.execution.report import JournalEntry
from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.run import Maintenance
from trimtab.model.names import match_node
from trimtab.model.plan import Move
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.model.wording import closest
from trimtab.planning.ha import with_due_moves
from trimtab.planning.stages.brake import with_closed

LOCAL_DRAIN = Cause(Maintenance.DRAINED_LOCALLY)


def with_open_windows(snapshot: Snapshot, windows: Iterable[MaintenanceWindow], now: float) -> Snapshot:
    reasons, warnings = {}, []
    for window in windows:
        end = open_until(window, now, 60 * window.lead_minutes)
        for written in window.nodes:
            name = match_node(written, snapshot.node_by_name)
            if name is None:
                close = closest(written, snapshot.node_by_name)
                warnings.append(Cause(Maintenance.WINDOW_UNMATCHED, written=written, closest=close))
            elif end:
                reasons[name] = Cause(Maintenance.WINDOW_OPEN, until=end.timestamp())
    nodes = tuple(
        node.put_in_maintenance(reasons[node.name]) if node.name in reasons else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=nodes, warnings=(*snapshot.warnings, *dict.fromkeys(warnings)))


def observe(context: Context, running: Iterable[Move], afresh: Collection[str] = ()) -> Snapshot:
    snapshot = context.platform.observe(afresh)
    if any(workload.transfer for workload in snapshot.workloads):
        snapshot = with_learnt_costs(snapshot, context.journal.timings(context.clock.time()))
    snapshot = replace(snapshot, warnings=(*context.journal.warnings, *snapshot.warnings))
    drains = context.journal.drains()
    nodes = tuple(
        replace(node.put_in_maintenance(LOCAL_DRAIN), drained=True)
        if drains.get(node.name) == "local"
        else node
        for node in snapshot.nodes
    )
    if any(node.ha_maintenance for node in nodes) or snapshot.ha:
        claims = ha_claims(context).drains()
        nodes = tuple(_claimed(one) if claims.get(one.name, "ended") != "ended" else one for one in nodes)
    known = snapshot.node_by_name
    moves = {move.workload: move for move in running if move.source in known and move.target in known}
    workloads = tuple(_with_move(workload, moves.get(workload.id)) for workload in snapshot.workloads)
    snapshot = with_due_moves(replace(snapshot, nodes=nodes, workloads=workloads))
    snapshot = with_open_windows(snapshot, context.settings.nodes.maintenance_windows, context.clock.time())
    return context.join(snapshot, bool(afresh)) if context.join else snapshot


def ha_claims(context: Context) -> Journal:
    """Its drains stand for our HA maintenances, where the login may not record those in the cluster."""
    return context.journal.within("ha/maintenance")


def _claimed(node: Node) -> Node:
    return replace(node, ha_maintenance="trimtab" if node.is_in_ha_maintenance else "intended")


def apply_brake(context: Context, snapshot: Snapshot, is_asked: Callable[[Workload], bool]) -> Snapshot:
    """To plan on: it warns of the brake, and holds what a failed move has restarted once already."""
    brake = brake_on(context, snapshot)
    snapshot = replace(with_journal(context, snapshot, brake), warnings=(*brake.warnings, *snapshot.warnings))
    return without_repeats(snapshot, context.journal.failed_with_downtime(), is_asked)


def restrict_unattended(context: Context, snapshot: Snapshot, goal: Goal) -> Snapshot:
    """To plan on where no person sees the plan. A drain in the config is then no fresh request."""
    if goal.drain:
        snapshot = with_closed(snapshot, brake_on(context, snapshot).harmful)
    return without_unagreed_downtime(snapshot, goal, context.settings)


def running_moves(context: Context) -> list[Move]:
    """For one who only reads: the journal's open moves, less those that have ended since."""
    return [entry.move for entry in context.journal.running() if _may_be_running(context, entry)]


def _may_be_running(context: Context, entry: JournalEntry) -> bool:
    try:
        return context.platform.progress(entry.move, entry.handle, entry.requested_at).state == "running"
    except PlatformError:
        return True


def _with_move(workload: Workload, move: Move | None) -> Workload:
    """Our move holds room at both ends until it is seen to end, however the platform shows it."""
    if move is None:
        return workload
    node = move.source if workload.node == move.target else workload.node
    return replace(workload, node=node, moving_to=move.target)
