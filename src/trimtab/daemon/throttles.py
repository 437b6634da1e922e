"""Why the daemon does not move: cooldown, backoff, rate limit and quiet hours. Pure.

`Reconciler.cycle` asks these, and `summary.idle_verdict` says the answer. The other reasons:

- the imbalance or pressure has not lasted: debounce.py
- a person has moved the workload, or emptied the node: manual_moves.py
- the node has failed lately: probation.py
- it only observes, is paused, or waits for approval: approval.py
- another daemon leads, or a command is acting: cluster/election.py
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from trimtab.config.daemon import DaemonSettings
from trimtab.config.windows import open_until
from trimtab.execution.report import JournalEntry
from trimtab.model.cause import Cause
from trimtab.model.clock import HOUR, backoff
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.snapshot import Snapshot

T = TypeVar("T")

LONGEST_BACKOFF = 24 * HOUR
LONGEST_URGENT_BACKOFF = 600
FAILURES_REMEMBERED = 7 * 24 * HOUR


def horizon(settings: DaemonSettings) -> float:
    """How many seconds of the journal matter."""
    return max(settings.rest, settings.settle, FAILURES_REMEMBERED)


@dataclass(frozen=True, slots=True)
class Throttles:
    """What the journal's recent moves and the time of day forbid now."""

    entries: Sequence[JournalEntry]  # oldest first
    settings: DaemonSettings
    now: float

    def cooling_down(self, snapshot: Snapshot, urgent: Collection[str]) -> Iterator[Hold]:
        moved = {one.move.subject: one for one in self.entries if one.node == one.move.target}
        for key, entry in _by_workload(snapshot, moved):
            if key not in urgent and (left := self.settings.rest - self._age(entry)) > 0:
                if owner := entry.move.owner:  # all its replicas wait, whichever of them was evicted
                    why = Cause(Throttled.OWNER_IN_COOLDOWN, owner=owner, seconds=round(left))
                else:
                    why = Cause(Throttled.COOLDOWN, seconds=round(left))
                yield Hold(workload=key, reason=why)

    def backing_off(self, snapshot: Snapshot, urgent: Collection[str]) -> Iterator[Hold]:
        streaks: dict[str, list[JournalEntry]] = defaultdict(list)
        for entry in self.entries:
            if entry.state == "arrived":
                streaks.pop(entry.move.subject, None)
            elif entry.state in ("failed", "refused"):
                streaks[entry.move.subject].append(entry)
        for key, streak in _by_workload(snapshot, streaks):
            longest = LONGEST_URGENT_BACKOFF if key in urgent else LONGEST_BACKOFF
            pause = backoff(self.settings.backoff, len(streak), longest)
            if (left := pause - self._age(streak[-1])) > 0:
                last, count = streak[-1], len(streak)
                owner = last.move.owner or None
                why = Cause(Throttled.BACKOFF, last.detail, count=count, seconds=round(left), owner=owner)
                yield Hold(workload=key, reason=why)

    @property
    def moves_left(self) -> int | None:
        """Of this hour's budget."""
        if self.settings.moves_per_hour is None:
            return None
        spent = sum(
            entry.state in ("running", "arrived", "failed")
            and entry.move.purpose not in ("drain", "return")
            and 0 <= self.now - entry.requested_at < HOUR
            for entry in self.entries
        )
        return max(self.settings.moves_per_hour - spent, 0)

    @property
    def settling(self) -> bool:
        """Whether statistics may still show the cluster as it was before the last move."""
        ended = (entry for entry in self.entries if entry.state in ("arrived", "failed"))
        return any(self._age(entry) < self.settings.settle for entry in ended)

    @property
    def why_only_urgent(self) -> Cause | None:
        """Why no optional move may start now."""
        if quiet := quiet_hours(self.settings, self.now):
            return quiet
        if self.moves_left == 0:
            return Cause(Throttled.RATE_LIMITED, moves=self.settings.moves_per_hour)
        return Cause(Throttled.SETTLING) if self.settling else None

    def _age(self, entry: JournalEntry) -> float:
        """A row from the future, written before the clock was put back, must not hold until then."""
        return abs(self.now - (entry.ended_at or self.now))


def quiet_hours(settings: DaemonSettings, now: float) -> Cause | None:
    end = max(filter(None, (open_until(window, now) for window in settings.quiet_hours)), default=None)
    return Cause(Throttled.QUIET_HOURS, until=end.timestamp()) if end else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Bounds:
    """The throttles as they apply to one cycle's plan."""

    urgent: Collection[str]  # workloads on nodes in maintenance, or in groups that our moves left split
    cooling_down: tuple[Hold, ...]
    backing_off: tuple[Hold, ...]
    only_urgent: bool
    may_balance: bool
    moves_left: int | None
    aim: float

    def throttle(self, goal: Goal, free_moves: int = 0) -> Goal:
        allowed = None if self.moves_left is None else self.moves_left + free_moves
        return replace(
            goal,
            holds=(*goal.holds, *self.backing_off, *self.cooling_down),
            max_moves=min((most for most in (goal.max_moves, allowed) if most is not None), default=None),
        )


def _by_workload(snapshot: Snapshot, by_subject: Mapping[str, T]) -> Iterator[tuple[str, T]]:
    for workload in snapshot.workloads:
        if found := by_subject.get(workload.id) or by_subject.get(workload.owner):
            yield workload.id, found
