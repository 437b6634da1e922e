"""Shuts down the guests that cannot leave a drained host, and starts them again.

Each step is in the journal before it is requested, and is undone from the journal alone.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from trimtab.cluster.cluster import Cluster
from trimtab.execution.executor import Executor
from trimtab.execution.in_flight import InFlight
from trimtab.execution.journal import Journal
from trimtab.execution.report import POWER, Outcome
from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError, PutOff
from trimtab.model.kinds.run import HostDrainStep, RunNotice
from trimtab.model.plan import Action, Move, Plan
from trimtab.model.snapshot import Snapshot, Startup, Workload
from trimtab.planning.layers.losses import guests_by_node, nodes_up
from trimtab.planning.layers.shutdowns import in_start_order

START_SECONDS = 60  # estimated
LISTS_LAG = 60  # at most
LONGEST_PAUSE = 20  # between polls, each of which reads both layers


def guests_down(journal: Journal, snapshot: Snapshot) -> Iterator[tuple[str, Workload]]:
    """Those that we may have shut down, and have not started since, each with the host that was drained."""
    for move in journal.shutdowns():
        guest = snapshot.workload_by_id.get(move.workload)
        # An id may have a new owner. A host that is down no longer tells its guests' names.
        if guest and (guest.name == move.name or snapshot.node_by_name[guest.node].is_off):
            yield move.source, guest


def await_lists(hosts: Cluster) -> None:
    """Until they show the shutdowns and starts that have just ended, as the next decision goes by them."""
    recent = hosts.journal.since(hosts.context.clock.time() - LISTS_LAG)
    moves = (one.move for one in recent if one.state == "arrived" and one.move.action in POWER)
    runs = {move.workload: move.action == "start" for move in moves}

    def lagging(snapshot: Snapshot, _: list[str]) -> list[str]:
        return [one.id for one in snapshot.workloads if runs.get(one.id, one.running) != one.running]

    _await(hosts, lagging, list(runs), LISTS_LAG)


class HostShutdowns:
    """The guests that the drain of one host has shut down, and the inner nodes that it has drained."""

    def __init__(self, hosts: Cluster, host: str) -> None:
        self._hosts, self._context, self._host = hosts, hosts.context, host
        self.drains: Journal = hosts.journal.within(host)  # of inner nodes, for this host's sake

    def nodes_drained(self) -> list[str]:
        return [node for node, state in self.drains.drains().items() if state != "ended"]

    def guests_down(self, snapshot: Snapshot) -> list[Workload]:
        return [guest for host, guest in guests_down(self._context.journal, snapshot) if host == self._host]

    def shut_down(self, guest: Workload) -> Outcome:
        outcome = self._switch(guest, "shut-down")
        await_lists(self._hosts)
        return outcome

    def start(self, guests: Collection[Workload]) -> list[Outcome]:
        """In their start order and with its delays. One that fails does not keep the others down."""
        outcomes, waiting = [], in_start_order(guests)
        while waiting:
            guest = waiting.pop(0)
            outcomes.append(self._switch(guest, "start"))
            if outcomes[-1].state == "arrived" and not all(one.running for one in waiting):
                for _ in self._context.poll((guest.startup or Startup()).up or 0):
                    pass
        await_lists(self._hosts)
        return outcomes

    def not_back(self, guests: Collection[str], seconds: float) -> list[str]:
        """Waits for the nodes of these guests to be ready, and returns the guests of those that are not."""
        return _await(self._hosts, _unready, list(guests), seconds)

    def _switch(self, guest: Workload, action: Action) -> Outcome:
        context, starts = self._context, action == "start"
        grace = max(context.settings.layers.shutdown_timeout, (guest.startup or Startup()).down or 0)
        move = Move(
            workload=guest.id,
            name=guest.name,
            source=guest.node,
            target=guest.node,
            reason=Cause(
                HostDrainStep.STARTS_AFTER_DRAIN if starts else HostDrainStep.SHUTS_DOWN_FOR_DRAIN,
                node=self._host,
            ),
            purpose="return" if starts else "drain",
            cost=START_SECONDS if starts else grace,
            downtime=not starts,
            action=action,
        )
        in_flight = InFlight(context)
        for _ in (poll := context.poll(context.settings.moves.timeout, longest=LONGEST_PAUSE)):
            context.lock.confirm()
            try:
                in_flight.launch(move, None)
                break
            except PutOff as answer:
                poll.notice(Cause(RunNotice.WAITING, why := answer.reason))
        else:
            return in_flight.report(Outcome(move=move, state="refused", detail=why))
        Executor(context, in_flight, context.platform.observe, Plan(waves=()), None).run()
        return in_flight.outcomes()[-1]


def _await(
    hosts: Cluster, lagging: Callable[[Snapshot, list[str]], list[str]], left: list[str], seconds: float
) -> list[str]:
    for _ in hosts.context.poll(seconds, shortest=2, longest=LONGEST_PAUSE) if left else ():
        with suppress(PlatformError):  # the bound ends the wait, and the caller names what is left
            left = lagging(hosts.observe(), left)
        if not left:
            break
    return left


def _unready(snapshot: Snapshot, guests: list[str]) -> list[str]:
    if snapshot.inner is None:
        return guests
    up = nodes_up(snapshot, snapshot.inner)
    late = {guest.id for node, guest in guests_by_node(snapshot, snapshot.inner).items() if node not in up}
    return [key for key in guests if key in late]
