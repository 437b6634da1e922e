"""What people have migrated, by hand or with `apply --drain`, which the daemon does not undo for a while."""

from collections.abc import Callable, Iterable, Mapping

from trimtab.execution.platform import KeepsTasks, Platform
from trimtab.execution.report import JournalEntry
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.platform import RequestedMove
from trimtab.model.snapshot import Snapshot

SKEW = 60  # seconds between our clock and a node's


class ManualMoves:
    """Judges each of the platform's migrations once, when a poll first shows it.

    Ours are in the journal. Another instance moves nothing while this one leads, so a login that could be
    trimtab's counts as a person's only then.
    """

    def __init__(
        self,
        platform: Platform,
        journal_since: Callable[[float], Iterable[JournalEntry]],
        emptied: Callable[[], Mapping[str, float]],
        seconds: float,
        clock: Clock,
    ) -> None:
        self._platform, self._journal_since, self._emptied = platform, journal_since, emptied
        self._seconds, self._clock = seconds, clock
        self._judged: set[RequestedMove] = set()
        self._has_led = False  # since the last poll
        self._moves: dict[str, RequestedMove] = {}  # each workload's latest
        self.held: dict[str, Cause] = {}  # by workload
        self.closed: dict[str, Cause] = {}  # by node

    def forget_lead(self) -> None:
        self._has_led = False

    def note(self, snapshot: Snapshot) -> None:
        if not (self._seconds and isinstance(self._platform, KeepsTasks)):
            return
        now = self._clock.time()
        listed = [move for move in self._platform.requested_moves() if self._is_recent(move, now)]
        for move in listed:
            if move not in self._judged and self._is_manual(move, now):
                self._moves[move.workload] = move
        self._judged = {move for move in (*self._judged, *listed) if self._is_recent(move, now)}
        self._has_led = True
        # Maintenance says itself when the node may be filled again.
        tended = {node.name for node in snapshot.nodes if node.may_go_down or node.state == "sleeping"}
        self._moves = {
            key: move
            for key, move in self._moves.items()
            if self._is_recent(move, now) and move.source not in tended and key in snapshot.workload_by_id
        }
        self._conclude(snapshot)
        for node, at in self._emptied().items():
            is_open = node in snapshot.node_by_name and node not in tended
            if is_open and node not in self._platform.restarts_since(at):
                self.closed[node] = Cause(Throttled.EMPTIED_BY_APPLY, node=node, until=at + self._seconds)

    def _is_recent(self, move: RequestedMove, now: float) -> bool:
        return abs(now - move.at) < self._seconds

    def _is_manual(self, move: RequestedMove, now: float) -> bool:
        return (move.by_person or self._has_led) and not any(
            (one.move.workload, one.move.source) == (move.workload, move.source)
            and one.requested_at - SKEW <= move.at <= (one.ended_at or now) + SKEW
            for one in self._journal_since(move.at - self._seconds)
        )

    def _conclude(self, snapshot: Snapshot) -> None:
        """A node is open again once a person has put a guest on it."""
        self.held, self.closed = {}, {}
        for move in sorted(self._moves.values(), key=lambda one: one.at):
            workload, until = snapshot.workload_by_id[move.workload], move.at + self._seconds
            if (target := workload.moving_to or workload.node) != move.source:
                self.held[workload.id] = Cause(Throttled.MOVED_BY_HAND, workload=workload.named, until=until)
                self.closed[move.source] = Cause(Throttled.EMPTIED_BY_HAND, node=move.source, until=until)
                self.closed.pop(target, None)
