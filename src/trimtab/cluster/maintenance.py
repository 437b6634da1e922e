"""Records that a node is being drained, until `undrain`."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.cluster.emptied_nodes import EmptiedNodes
from trimtab.cluster.state import state_directory
from trimtab.execution import ha_maintenance, observation
from trimtab.execution.blocked import move_waits
from trimtab.execution.brake import brake_on
from trimtab.execution.context import Context
from trimtab.execution.errors import reason_of
from trimtab.execution.in_flight import InFlight
from trimtab.execution.planning import propose
from trimtab.execution.platform import Cordons, Replaces
from trimtab.execution.report import Outcome, Undrained
from trimtab.model.cause import Cause, on_platform
from trimtab.model.errors import NotPermitted, PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.model.kinds.run import Maintenance
from trimtab.model.names import match_node
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning import ha
from trimtab.planning.scope import find_node


def rehearse(context: Context, plan: Plan) -> list[Cause]:
    """The moves that would wait. Raises NotPermitted for a login that could close a node but not empty it."""
    if not isinstance(context.platform, Replaces):
        return []
    waits = []
    for move in plan.moves:
        try:
            if reason := context.platform.why_blocked(move):
                waits.append(move_waits(move, reason))
        except NotPermitted as error:
            raise NotPermitted(f"the drain was not begun, and nothing was changed: {error}") from error
        except PlatformError:
            continue  # the closed node may yet change that
    return waits


def begin(context: Context, node: str, goal: Goal) -> Cause | None:
    """Returns a warning if the cluster could not be told."""
    platform = context.platform
    # After a kill, a daemon would finish it with the licence of a drain that a person asked for.
    record = (
        platform.cordon if goal.only_saves and isinstance(platform, Cordons) else platform.record_maintenance
    )
    context.journal.begin_drain(node)
    try:
        context.retry(lambda: record(node))
    except NotPermitted as error:
        context.journal.mark_drain(node, "local")
        directory = str(state_directory(context.settings))
        return Cause(Maintenance.DRAIN_NOT_SHARED, reason_of(error), node=node, directory=directory)
    context.journal.mark_drain(node, "cluster")
    return None


def node_meant(context: Context, snapshot: Snapshot, written: str) -> str:
    """It may have left the cluster since it was drained."""
    known = {*snapshot.node_by_name, *context.journal.drains()}
    return match_node(written, known) or find_node(snapshot, written).name


def lift(context: Context, node: str) -> list[Outcome]:
    """Undoes `begin`, and the HA maintenance that the drain entered. Returns HA's moves back."""
    _clear(context, node)
    return ha_maintenance.leave(context, node) or []


def align_ha(context: Context, snapshot: Snapshot, drained: Collection[str]) -> None:
    """For the maintenance that no command begins or ends, such as a window."""
    for node in ha.to_leave(snapshot, drained):
        ha_maintenance.leave(context, node)
    ha_maintenance.enter(context, InFlight(context), snapshot, ha.to_close(snapshot, drained))


def _clear(context: Context, node: str) -> bool:
    """Says whether there was a record."""
    released = context.retry(lambda: EmptiedNodes(context).release(node))
    local = context.journal.drains().get(node) == "local"
    try:
        cleared = context.retry(lambda: context.platform.clear_maintenance(node))
    except NotPermitted:
        if not (local or released):
            raise
        cleared = False
    context.journal.mark_drain(node, "ended")
    return cleared or local or released


def end(context: Context, written: str) -> Undrained:
    node = node_meant(context, context.platform.observe(), written)
    was_drained, returns = _clear(context, node), ha_maintenance.leave(context, node)
    snapshot = observation.observe(context, observation.running_moves(context))
    before = brake_on(context, snapshot).warnings
    context.journal.excuse(node)
    is_released = before != brake_on(context, snapshot).warnings
    snapshot = observation.apply_brake(context, snapshot, lambda workload: False)
    found = snapshot.node_by_name.get(node)
    still = (
        Cause(Maintenance.STILL_IN_MAINTENANCE, found.reason, node=node)
        if found and found.state == "maintenance"
        else None
    )
    return_plan = plan_return(context, snapshot, node) if found and not still else None

    parts = [still, *(one.cause for one in returns or () if one.state != "arrived")]
    if found and found.ha_maintenance == "manual":
        parts.append(Cause(HaMaintenance.HA_LEFT_AS_FOUND, node=node))
    if found and found.state == "cordoned" and isinstance(context.platform, Replaces):
        parts.append(
            Cause(Maintenance.STILL_CORDONED, found.reason or Cause(Maintenance.NOT_BY_TRIMTAB), node=node)
        )
    if was_drained or returns is None:
        parts.append(
            Cause(Maintenance.DRAIN_ENDED if was_drained else Maintenance.NO_DRAIN_TO_END, node=node)
        )
    if returns is not None and not still:
        back = [one.move.named for one in returns if one.state == "arrived"]
        parts.append(Cause(HaMaintenance.HA_LEFT, node=node, workloads=back))
    if is_released:
        parts.append(Cause(Maintenance.FAILURES_EXCUSED))
    if return_plan:
        count, away = len(return_plan.destinations), len(return_plan.goal.bring_back)
        parts.append(Cause(Maintenance.CAN_RETURN, count=count, away=away))
    verdict = on_platform(Cause.all(*parts), snapshot.platform)
    return Undrained(
        node=node,
        verdict=verdict,
        still_in_maintenance=still,
        return_plan=return_plan,
        moves=tuple(returns or ()),
    )


def plan_return(context: Context, snapshot: Snapshot, node: str) -> Plan | None:
    """None if nothing that the node's latest drain took off is still away."""
    known = {w.id: w for w in snapshot.workloads if not w.owner}  # a successor has no home to return to
    away = {key: node for key in context.journal.taken_off(node) if key in known and known[key].node != node}
    if not away:
        return None
    return propose(context, snapshot, replace(context.settings.goal(), drain=(), bring_back=away))
