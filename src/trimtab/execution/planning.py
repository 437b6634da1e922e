"""What a live cluster gives the planner: the journal's facts in the snapshot, and a deadline."""

import math
import socket
from collections.abc import Callable
from dataclasses import replace

from trimtab.config.settings import Settings
from trimtab.execution.brake import Brake, brake_on
from trimtab.execution.context import Context
from trimtab.execution.platform import HasInner, Replaces
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.goal import Goal
from trimtab.model.kinds.backups import BackupIs
from trimtab.model.kinds.planning import Held
from trimtab.model.plan import Plan
from trimtab.model.snapshot import BrakeState, Exclusion, Replacement, Snapshot
from trimtab.planning.backups import with_returns
from trimtab.planning.request import Layers, Objective, PlanRequest


def request_of(
    settings: Settings, goal: Goal, clock: Clock, is_stopped: Callable[[], bool] = lambda: False
) -> PlanRequest:
    """The same for a live and a saved cluster. Its time runs from now."""
    deadline = clock.monotonic() + (settings.search.seconds or math.inf)
    return replace(
        untimed_request(settings, goal), time_left=lambda: 0 if is_stopped() else deadline - clock.monotonic()
    )


def untimed_request(settings: Settings, goal: Goal) -> PlanRequest:
    return PlanRequest(
        goal,
        own_budget=settings.search.max_moves is not None,
        balance_inner=settings.layers.balance_pods,
        shut_down="all" if settings.guests.shut_down else "nodes" if settings.layers.shut_down else "none",
        own_guest=settings.guests.own or socket.gethostname().partition(".")[0],
    )


def propose(
    context: Context,
    snapshot: Snapshot,
    goal: Goal,
    objective: Objective | None = None,
    layers: Layers = "one",
) -> Plan:
    from trimtab.planning import planner  # loads numpy, which only planning needs

    platform = context.platform
    platform = platform.inner if isinstance(platform, HasInner) else platform
    request = request_of(context.settings, goal, context.clock, lambda: context.stop.requested)
    vet = platform.holds_against if isinstance(platform, Replaces) else None
    return planner.plan(
        with_journal(context, snapshot), replace(request, objective=objective, layers=layers, vet=vet)
    )


def with_journal(context: Context, snapshot: Snapshot, brake: Brake | None = None) -> Snapshot:
    """With what the planner needs to know of the platform and of earlier moves."""
    state = (brake or brake_on(context, snapshot)).state
    if any(one.backed_up_elsewhere for one in snapshot.workloads):
        snapshot = with_returns(snapshot, context.journal.arrivals_since(BackupIs.BACKUP_ON_SOME_NODES))
    return replace(
        snapshot,
        brake=None if state == BrakeState() else state,
        replacement=_replacement(context, snapshot),
        moved_ahead=tuple(sorted(context.journal.gone_ahead())) or None,
    )


def _replacement(context: Context, snapshot: Snapshot) -> Replacement | None:
    if not isinstance(context.platform, Replaces):
        return None
    limits, now = context.platform.habits, context.clock.time()
    missed = {
        entry.move.owner: Cause(
            Held.OWNER_COOLDOWN,
            entry.detail,
            owner=entry.move.owner,
            until=entry.ended_at + limits.rest_after_miss if entry.ended_at else now,
        )
        for entry in context.journal.since(now - limits.rest_after_miss)
        if entry.state == "failed" and entry.move.owner
    }
    cooldowns = (
        Exclusion(workload=one.id, reason=missed[one.owner])
        for one in snapshot.workloads
        if one.owner in missed
    )
    return Replacement(most_moves=limits.most_moves, cooldowns=tuple(cooldowns))
