"""Enters and leaves Proxmox HA's maintenance of a node, and follows the moves that HA then makes.

The claim that a maintenance is trimtab's is written before HA is asked, and removed after HA has let go.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, runtime_checkable

from trimtab.execution import observation
from trimtab.execution.context import Context
from trimtab.execution.dispatch import objection, placement_for
from trimtab.execution.errors import CausedError
from trimtab.execution.executor import Executor, Leftover, Observe
from trimtab.execution.in_flight import InFlight
from trimtab.execution.report import Outcome
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import NotPermitted, PlatformError, TrimtabError
from trimtab.model.kinds.ha import HaMaintenance, HaPlan
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning import ha
from trimtab.planning.scope import apply_goal

TO_ACCEPT = 90  # seconds for a request to show. The manager reads its queue every 10
AFTER_FAILURE = 25  # the command may have queued its request all the same
TO_DECIDE = 90  # for the node's own service to follow, and the manager to choose targets


@runtime_checkable
class HasHaMaintenance(Protocol):
    """A platform whose HA manager has a maintenance mode. Snapshots show its state, and the claims."""

    def claim_ha_maintenance(self, node: str) -> None:
        """Make every instance see it as trimtab's. Raises NotPermitted if the login may not."""

    def release_ha_maintenance(self, node: str) -> None: ...

    def request_ha_maintenance(self, node: str, *, enable: bool) -> Cause | None:
        """Only queues the request. Returns why that seems to have failed."""


class HaUnmoved(CausedError, PlatformError):
    """HA's maintenance of a node could not be entered or left."""


def execute_around(
    context: Context, in_flight: InFlight, observe: Observe, plan: Plan, execute: Callable[[Plan], Leftover]
) -> Leftover:
    """Makes the moves that come before HA's, hands the nodes over, and makes the rest."""

    def part(wanted: Callable[[Move], object]) -> Plan:
        return replace(plan, waves=tuple(tuple(filter(wanted, wave)) for wave in plan.waves))

    handed, later = part(lambda move: move.by_ha).moves, part(lambda move: move.after_ha)
    first = execute(part(lambda move: not (move.by_ha or move.after_ha)))
    if first.error or first.not_started or context.stop.requested or (first.failure and handed):
        return replace(first, not_started=(*first.not_started, *handed, *later.moves))
    error = None
    try:
        snapshot = observe({move.workload for move in handed})
        nodes = [
            name for name in ha.to_enter(snapshot, plan.goal.drain) if name in (plan.ha_maintenance or ())
        ]
        if not (why := _why_not_enter(apply_goal(ha.opened(snapshot, nodes), plan.goal), nodes, handed)):
            enter(context, in_flight, snapshot, nodes)
        elif handed:
            stale = in_flight.report(Outcome(move=handed[0], state="stale", detail=why))
            return Leftover((*handed[1:], *later.moves), stale, None)
    except TrimtabError as trouble:  # the other guests are still better off elsewhere
        error = trouble
    last, followed = execute(later), {one.move.workload for one in in_flight.outcomes()}
    unmoved = (move for move in handed if move.workload not in followed)
    return Leftover((*unmoved, *last.not_started), first.failure or last.failure, error or last.error)


def enter(context: Context, in_flight: InFlight, before: Snapshot, nodes: Collection[str]) -> None:
    """Returns once HA's moves are in flight."""
    if not (nodes and isinstance(platform := context.platform, HasHaMaintenance)):
        return
    context.notice(Cause(HaMaintenance.HA_ENTERING, nodes=nodes))
    for node in nodes:
        _claim(context, platform, node)
    # Back to back, and the emptiest first: HA may send guests to a node that it has not yet been told of.
    in_order, since = (
        sorted(nodes, key=lambda name: len(ha.taken_by_ha(before, [name]))),
        context.clock.time(),
    )
    failures = {node: platform.request_ha_maintenance(node, enable=True) for node in in_order}
    errors = []
    for node, failure in failures.items():
        if why := _why_not_accepted(context, node, failure, enable=True):
            if failure and not (failure.kind == HaMaintenance.HA_COMMAND_TIMED_OUT or context.stop.requested):
                _release(context, platform, node)  # or a maintenance entered by hand would pass for ours
            errors.append(Cause(HaMaintenance.HA_NOT_ENTERED, why, node=node))
    if errors:
        raise HaUnmoved(Cause.all(*errors))

    def is_decided(snapshot: Snapshot) -> bool:
        is_open = snapshot.ha and set(nodes).intersection(snapshot.ha.nodes)
        return not (is_open or any(_is_due(one) for one in snapshot.workloads if one.node in nodes))

    _follow(context, in_flight, before, nodes, since, is_decided)


def leave(context: Context, node: str) -> list[Outcome] | None:
    """HA's moves back, at their ends. None if it is not trimtab's to end, or something still needs it."""
    if not isinstance(platform := context.platform, HasHaMaintenance):
        return None
    before = _observe(context)
    if (found := before.node_by_name.get(node)) is None:
        _release(context, platform, node)
        return None
    is_ours = found.ha_maintenance in ("trimtab", "intended")
    if not is_ours or not (node in ha.to_leave(before) or found.is_off):
        return None
    context.notice(Cause(HaMaintenance.HA_LEAVING, node=node))
    # Also where HA shows none: the request of a killed run may still be in its queue.
    since, failure = context.clock.time(), platform.request_ha_maintenance(node, enable=False)
    if why := _why_not_accepted(context, node, failure, enable=False):
        raise HaUnmoved(Cause(HaMaintenance.HA_NOT_LEFT, why, node=node))
    _release(context, platform, node)

    def is_decided(snapshot: Snapshot) -> bool:
        now = snapshot.node_by_name.get(node)
        is_due = any(map(_is_due, snapshot.workloads))
        return not now or now.is_off or not (now.ha_only or is_due)

    in_flight = InFlight(context)
    _follow(context, in_flight, before, [node], since, is_decided)
    Executor(context, in_flight, lambda afresh: _observe(context), Plan(waves=()), None).run()
    return in_flight.outcomes()


def _why_not_enter(snapshot: Snapshot, nodes: Collection[str], handed: Collection[Move]) -> Reason | None:
    """The last look: HA must move only what was agreed to, and only to where it is safe."""
    agreed = {move.workload: move for move in handed}
    moves = []
    for key, target in ha.expected_targets(snapshot, nodes).items():
        guest = snapshot.workload_by_id[key]
        if key not in agreed or (guest.downtime and not agreed[key].downtime):
            return Cause(HaPlan.HA_WOULD_TAKE_OTHERS, node=guest.node, workloads=[guest.named])
        moves.append(replace(agreed[key], source=guest.node, target=target))
    if moves and (found := objection(placement_for(snapshot, moves), moves)):
        return Cause(HaPlan.HA_WILL_CHOOSE, found[1].reason, node=found[0].source, target=found[0].target)
    return None


def _claim(context: Context, platform: HasHaMaintenance, node: str) -> None:
    try:
        context.retry(lambda: platform.claim_ha_maintenance(node))
    except NotPermitted:
        observation.ha_claims(context).begin_drain(node)


def _release(context: Context, platform: HasHaMaintenance, node: str) -> None:
    with suppress(NotPermitted):  # such a login has kept its claim in the journal
        context.retry(lambda: platform.release_ha_maintenance(node))
    observation.ha_claims(context).mark_drain(node, "ended")


def _why_not_accepted(context: Context, node: str, failure: Cause | None, *, enable: bool) -> Reason | None:
    """What HA shows counts, whatever the command's exit code."""
    for _ in context.poll(AFTER_FAILURE if failure else TO_ACCEPT, shortest=1):
        found = _observe(context).node_by_name.get(node)
        if bool(found and found.is_in_ha_maintenance) == enable:
            return None
    if context.stop.requested:
        return context.stop.reason
    return failure or Cause(HaMaintenance.HA_SHOWS_NO_CHANGE, seconds=TO_ACCEPT)


def _follow(
    context: Context,
    in_flight: InFlight,
    before: Snapshot,
    nodes: Collection[str],
    since: float,
    is_decided: Callable[[Snapshot], bool],
) -> None:
    """Takes up each move that HA begins off or onto these nodes, with the target that HA has chosen."""
    waiting = {one.id: one for one in before.workloads if one.ha and (one.ha.due or not one.moving_to)}
    for _ in context.poll(TO_DECIDE, shortest=1):
        snapshot = _observe(context)
        for now in (one for one in snapshot.workloads if not _is_due(one)):
            then, target = waiting.get(now.id), now.moving_to or now.node
            if then and target != then.node and (then.node in nodes or target in nodes):
                in_flight.launch(_move_of(waiting.pop(now.id), target, nodes), None, since=since)
        if is_decided(snapshot):
            return


def _is_due(guest: Workload) -> bool:
    return bool(guest.ha and guest.ha.due)


def _move_of(guest: Workload, target: str, nodes: Collection[str]) -> Move:
    leaves = guest.node in nodes
    return Move(
        workload=guest.id,
        name=guest.name,
        source=guest.node,
        target=target,
        reason=Cause(HaMaintenance.HA_MOVES_IT, node=guest.node)
        if leaves
        else Cause(HaMaintenance.HA_BRINGS_IT_BACK, node=target),
        purpose="drain" if leaves else "return",
        cost=guest.cost,
        downtime=guest.downtime,
        by_ha=True,
    )


def _observe(context: Context) -> Snapshot:
    return context.retry(lambda: observation.observe(replace(context, join=None), ()))
