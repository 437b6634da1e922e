"""What planning must heed where a move replaces a workload, so that only its owner outlives it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trimtab.execution.context import Context
from trimtab.execution.platform import Replaces
from trimtab.execution.report import JournalEntry
from trimtab.model.goal import Goal, Hold
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import duration_text
from trimtab.planning.scope import scoped


def nodes_to_leave(snapshot: Snapshot, goal: Goal) -> set[str]:
    return {node.name for node in scoped(snapshot, goal).nodes if node.state == "maintenance"}


def restrained(context: Context, platform: Replaces, snapshot: Snapshot, goal: Goal) -> Goal:
    """The goal with the default budget, which leaves a drain all it needs, and the rests after misses."""
    habits, now = platform.habits, context.clock.time()
    nodes = nodes_to_leave(snapshot, goal)
    leaving = {w.id for w in snapshot.workloads if w.node in nodes}
    entries = context.journal.since(now - habits.rest_after_miss)
    holds = _resting(entries, snapshot.workloads, leaving, now - habits.rest_after_miss)
    return budgeted(context, platform, replace(goal, holds=(*goal.holds, *holds)), len(leaving))


def budgeted(context: Context, platform: Replaces, goal: Goal, leaving: int) -> Goal:
    """Only the user's own budget lifts the default. One that was worked out may only lower it."""
    if context.settings.search.max_moves is not None:
        return goal
    most = platform.habits.most_moves + leaving
    return replace(goal, max_moves=most if goal.max_moves is None else min(most, goal.max_moves))


def _resting(
    entries: Sequence[JournalEntry], workloads: Sequence[Workload], leaving: Collection[str], horizon: float
) -> Iterator[Hold]:
    missed = {entry.move.owner: entry for entry in entries if entry.state == "failed" and entry.move.owner}
    for workload in workloads:
        entry = missed.get(workload.owner)
        if entry and workload.id not in leaving:
            left = duration_text((entry.ended_at or horizon) - horizon)
            reason = f"{workload.owner} rests for another {left}, as its last move failed: {entry.detail}"
            yield Hold(workload=workload.id, reason=reason)
