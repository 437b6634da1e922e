"""What a host's drain does about guests that cannot leave, and how `undrain` undoes it.

Each step is in the journal before it is requested, and is undone from the journal alone.
"""

from collections.abc import Collection, Iterator

from trimtab.control.context import Context, pause_after
from trimtab.control.executor import Executor
from trimtab.control.flights import Flights
from trimtab.control.journal import Journal
from trimtab.control.operator import Operator
from trimtab.control.report import Outcome
from trimtab.model.errors import PlatformError
from trimtab.model.plan import Action, Move, Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.layers.losses import guests_by_node, nodes_up

START_SECONDS = 60  # estimated


class Stranded:
    """Those of one host. `context` and `operator` are the hosts'."""

    def __init__(self, context: Context, operator: Operator, host: str) -> None:
        self._context, self._operator, self._host = context, operator, host
        self.drains: Journal = context.journal.within(host)  # of inner nodes, for this host's sake

    def nodes_drained(self) -> list[str]:
        return [node for node, state in self.drains.drains().items() if state != "ended"]

    def guests_down(self, snapshot: Snapshot) -> list[Workload]:
        """Those that we may have shut down, and have not started since. An id may have a new owner."""
        known = snapshot.workload_by_id
        return [
            known[move.workload]
            for move in self._context.journal.shut_down_on(self._host)
            if move.workload in known and known[move.workload].name == move.name
        ]

    def shut_down(self, guest: Workload) -> Outcome:
        return self._switch(guest, "shut-down")

    def start(self, guests: Collection[Workload]) -> Iterator[tuple[Workload, Outcome]]:
        for guest in guests:
            yield guest, self._switch(guest, "start")

    def not_back(self, guests: Collection[str], seconds: float) -> list[str]:
        """Waits for the nodes of these guests to be ready, and returns the guests of those that are not."""
        clock, left = self._context.clock, list(guests)
        began = clock.monotonic()
        while left:
            try:
                left = _unready(self._operator.observe(), left)
            except PlatformError as error:
                self._context.notice(str(error))
            waited = clock.monotonic() - began
            if not left or waited >= seconds or self._context.stop.requested:
                break
            self._context.sleep_until(began + waited + pause_after(waited + 1))
        return left

    def _switch(self, guest: Workload, action: Action) -> Outcome:
        context, starts = self._context, action == "start"
        move = Move(
            workload=guest.id,
            name=guest.name,
            source=guest.node,
            target=guest.node,
            reason=f"the drain of {self._host} " + ("has ended" if starts else "cannot move it"),
            purpose="return" if starts else "drain",
            cost=START_SECONDS if starts else context.settings.layers.shutdown_timeout,
            downtime=not starts,
            action=action,
        )
        flights = Flights(context)
        context.turn.confirm()
        flights.launch(move, None)
        Executor(context, flights, context.platform.observe, Plan(waves=()), None).run()
        return flights.outcomes()[-1]


def _unready(snapshot: Snapshot, guests: list[str]) -> list[str]:
    if snapshot.inner is None:
        return guests
    up = nodes_up(snapshot, snapshot.inner)
    back = {guest.id for node, guest in guests_by_node(snapshot, snapshot.inner).items() if node in up}
    return [key for key in guests if key not in back]
