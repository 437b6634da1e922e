"""What the journal's recent moves forbid. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from trimtab.config.daemon import DaemonSettings
from trimtab.execution.report import JournalEntry
from trimtab.model.clock import HOUR
from trimtab.model.goal import Hold
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, duration_text

T = TypeVar("T")

LONGEST_BACKOFF = 24 * HOUR
LONGEST_URGENT_BACKOFF = 600
FAILURES_REMEMBERED = 7 * 24 * HOUR
MOST_DOUBLINGS = 30


def horizon(settings: DaemonSettings) -> float:
    """How many seconds of the journal matter."""
    return max(settings.rest, settings.settle, FAILURES_REMEMBERED)


@dataclass(frozen=True, slots=True)
class RateLimits:
    entries: Sequence[JournalEntry]  # oldest first
    settings: DaemonSettings
    now: float

    def resting(self, snapshot: Snapshot, urgent: Collection[str]) -> Iterator[Hold]:
        moved = {one.move.subject: one for one in self.entries if one.node == one.move.target}
        for key, entry in _by_workload(snapshot, moved):
            if key not in urgent and (left := self.settings.rest - self._age(entry)) > 0:
                yield Hold(workload=key, reason=f"it rests for another {duration_text(left)} after its move")

    def backing_off(self, snapshot: Snapshot, urgent: Collection[str]) -> Iterator[Hold]:
        streaks: dict[str, list[JournalEntry]] = defaultdict(list)
        for entry in self.entries:
            if entry.state == "arrived":
                streaks.pop(entry.move.subject, None)
            elif entry.state in ("failed", "refused"):
                streaks[entry.move.subject].append(entry)
        for key, streak in _by_workload(snapshot, streaks):
            longest = LONGEST_URGENT_BACKOFF if key in urgent else LONGEST_BACKOFF
            pause = min(self.settings.backoff * 2 ** min(len(streak) - 1, MOST_DOUBLINGS), longest)
            if (left := pause - self._age(streak[-1])) > 0:
                failures = f"{counted(len(streak), 'failure')} ({streak[-1].detail})"
                yield Hold(workload=key, reason=f"after {failures} its next try is in {duration_text(left)}")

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

    def _age(self, entry: JournalEntry) -> float:
        """A row from the future, written before the clock was put back, must not hold until then."""
        return abs(self.now - (entry.ended_at or self.now))


def _by_workload(snapshot: Snapshot, by_subject: Mapping[str, T]) -> Iterator[tuple[str, T]]:
    for workload in snapshot.workloads:
        if found := by_subject.get(workload.id) or by_subject.get(workload.owner):
            yield workload.id, found
