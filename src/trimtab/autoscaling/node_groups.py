"""Changes node groups beside the rounds, as a drain or an apply may take many minutes."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from trimtab.autoscaling.clients import ScalingClients
from trimtab.autoscaling.decision_journal import DecisionRecord, Result
from trimtab.autoscaling.decisions import DecisionReporter
from trimtab.autoscaling.policy.decision import Decision
from trimtab.autoscaling.policy.policy import Group
from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.autoscaling.scale_in import NotDrained, ScaleIn, ScaleInState
from trimtab.cluster.stack import Stack
from trimtab.daemon.pause import StopOnPause
from trimtab.daemon.reconciler import Reconciler
from trimtab.daemon.summary import error_text
from trimtab.execution.errors import JournalError
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.clock import backoff
from trimtab.model.errors import Refused
from trimtab.model.scaling import Member, NodeGroup
from trimtab.model.wording import counted, listed
from trimtab.planning.problems import open_problems

# New nodes are no passing spike, so the imbalance need not last. Budgets, rests and quiet hours hold.
AT_ONCE = {"sustain": 0, "calm": 0, "forecast": 0, "settle": 0}
Spawn = Callable[[Callable[[], None]], object]
RETRY = 60  # seconds after a failure that disturbed nothing, unless daemon.backoff is less
JOIN_WITHIN = 1800
LEVELLING = ""  # no group has this name


def level_onto(site: ScalingRuntime, nodes: Collection[str], stop: Stop) -> str | None:
    """Returns the verdict, or None while the load of one of these nodes is unknown."""
    settings = site.settings
    if settings.daemon.ask_first or site.pause.holds:
        return "balancing is left to the daemon, which is paused or asks first"
    balance = settings.balance.model_copy(update={"repair_rules": False, "repair_pins": False})
    daemon = settings.daemon.model_copy(update=AT_ONCE)
    settings = settings.model_copy(update={"balance": balance, "daemon": daemon})
    inner = settings.for_inner()
    with site.open_stack(settings, stop) as stack:
        keeper = Reconciler(Stack(stack.innermost))
        snapshot = keeper.look()
        if not snapshot.unmeasured.isdisjoint(nodes):
            return None
        if not any(open_problems(snapshot, inner.goal())):  # then nobody is interrupted
            return keeper.cycle(snapshot, balancing=True).verdict
        with stack.innermost.locked():  # until the lock is ours, the daemon may be filling the same nodes
            return keeper.cycle(keeper.look(), balancing=True).verdict


def in_a_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


@dataclass(slots=True)
class ResizeJob:
    text: str
    stop: Stop
    count: int | None = None  # that it heads for
    grows: bool = False
    ended: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True, slots=True)
class ResizeFailure:
    until: float
    cause: str


class Resizer:
    """Its methods are for the loop's thread. Each job runs in one of its own, at most one for each group."""

    def __init__(self, site: ScalingRuntime, board: DecisionReporter, spawn: Spawn) -> None:
        self._site, self._board, self._spawn = site, board, spawn
        self._turn = threading.Lock()
        self._jobs: dict[str, ResizeJob] = {}
        self._setbacks: dict[
            tuple[str, str], ResizeFailure
        ] = {}  # by group, and `grow`, `shrink` or `settle`
        self._shunned: dict[str, dict[str, float]] = {}  # by group: nodes whose drains failed go last
        self._grown: dict[str, tuple[int, float]] = {}  # by group: its count, and until when it is awaited

    def reap(self) -> None:
        """Before anything is read, so that a count read in the middle of a change is never acted on."""
        self._jobs = {name: job for name, job in self._jobs.items() if not job.ended.is_set()}

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def underway(self) -> dict[str, int]:
        return {f"nodes/{name}": job.count for name, job in self._jobs.items() if job.count is not None}

    def judge(self, decision: Decision, pool: NodeGroup) -> tuple[Result, str, int]:
        """What is to come of a decision, why, and the count that the group then heads for."""
        before, count = decision.before or 0, decision.count or 0
        if job := self._jobs.get(decision.name):
            if job.count is not None and count > before and not job.grows:
                job.stop.interrupt("the group is to grow again")
            return "waiting", job.text, before
        if count == before:
            return "none", "", before
        lowest, highest = min(pool.minimum, before), max(pool.maximum or count, before)
        allowed = max(lowest, min(count, highest))
        limit = f"the orchestrator's {'minimum' if allowed > count else 'maximum'} is {allowed}"
        if allowed == before:
            return "held", limit, before
        if setback := self._setback(decision.name, decision.outcome):
            return "held", setback.cause, before
        if pool.busy and count < before:
            return "waiting", "the orchestrator has yet to finish a change", before
        return "started", limit if allowed != count else "", allowed

    def start(
        self, group: Group, record: DecisionRecord, count: int, components: ScalingClients, drains: bool
    ) -> None:
        grows, name = record.decision.outcome == "grow", group.orchestrator or ""
        job = ResizeJob(
            f"the change to {counted(count, 'node')} is under way",
            StopOnPause(self._site.pause),
            count,
            grows,
        )
        shrinker = ScaleIn(self._site, group.name, components, name, job.stop, self._turn)

        def steps() -> Iterator[str]:
            if grows:
                yield from shrinker.grow(count)
                if drains:
                    self._grown[group.name] = count, self._site.clock.monotonic() + JOIN_WITHIN
            elif drains:
                yield from shrinker.shrink(count, record.decision.drop, self._shunned.get(group.name, {}))
            elif record.decision.drop:
                raise Refused("with k8s in m_dryrun, no machine is known by a node's name")
            else:
                yield from shrinker.shrink_without_cluster(count)

        if not grows:
            self._grown.pop(group.name, None)
            self.call_off([LEVELLING], "a node is to be removed")
        self._run(group.name, job, partial(self._change, record, steps(), job, shrinker.passed_over))

    def settle(self, removals: Mapping[str, Sequence[ScaleInState]]) -> None:
        """Sees to the removals that a kill or a failure has left, whether or not their policies still run."""
        for group, left in removals.items():
            if all(one.drained for one in left) and self._site.pause.holds:  # the others are only undone
                continue
            if group not in self._jobs and not self._setback(group, "settle"):
                nodes = listed(one.node for one in left)
                job = ResizeJob(f"the removal of {nodes} is being cleared up", StopOnPause(self._site.pause))
                components, name = self._site.components(True), left[0].orchestrator
                shrinker = ScaleIn(self._site, group, components, name, job.stop, self._turn)
                self._run(group, job, partial(self._settle, shrinker))

    def level(self, members: Mapping[str, Sequence[Member]]) -> None:
        """Once the nodes that were ordered have all joined."""
        for group in members.keys() & self._grown.copy().keys():
            count, until = self._grown[group]
            if self._site.clock.monotonic() > until:
                del self._grown[group]
                text = (
                    f"not balancing onto the new nodes of {group}: they have not all joined with a known load"
                )
                self._site.reporter.tell(logging.WARNING, "warning", text)
            elif len(members[group]) >= count and self._jobs.keys().isdisjoint((group, LEVELLING)):
                job = ResizeJob("balancing", StopOnPause(self._site.pause))
                nodes = [member.name for member in members[group]]
                self._run(
                    LEVELLING, job, partial(self._level, group, self._grown.pop(group), nodes, job.stop)
                )

    def call_off(self, groups: Collection[str] | None, reason: str) -> None:
        """A drain is undone. What an orchestrator has been asked for goes on."""
        for name, job in self._jobs.items():
            if groups is None or name in groups:
                job.stop.interrupt(reason)

    def forget(self, groups: Collection[str]) -> None:
        self.call_off(groups, "its policy has stopped")
        for group in groups:
            self._grown.pop(group, None)
            self._shunned.pop(group, None)
            for what in ("grow", "shrink"):
                self._setbacks.pop((group, what), None)

    def close(self, seconds: float) -> list[str]:
        """Returns the groups whose changes go on."""
        deadline = self._site.clock.monotonic() + seconds
        for job in self._jobs.values():
            job.stop.request()
        waits = self._jobs.items()
        return [
            name or job.text
            for name, job in waits
            if not job.ended.wait(max(deadline - self._site.clock.monotonic(), 0))
        ]

    def _run(self, name: str, job: ResizeJob, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except JournalError as error:
                self._site.reporter.tell(logging.ERROR, "warning", str(error))
            finally:
                job.ended.set()

        self._jobs[name] = job
        self._spawn(run)

    def _change(
        self, record: DecisionRecord, steps: Iterator[str], job: ResizeJob, passed_over: Sequence[Cause]
    ) -> None:
        gone, cause = [], ""
        try:
            for name in steps:
                gone.append(name)
        except Exception as error:  # noqa: BLE001 (it is the change's result)
            cause = error_text(error)
            if not job.stop.requested:
                self._back_off(record.decision.name, record.decision.outcome, error)
        removed = [f"removed {listed(gone)}", str(Cause.all(*passed_over, most=3))] if gone else []
        detail = "; ".join(filter(None, (record.detail, *removed, cause)))
        self._board.conclude([replace(record, result="failed" if cause else "done", detail=detail)])

    def _settle(self, shrinker: ScaleIn) -> None:
        try:
            for node in shrinker.settle():
                self._site.reporter.tell(logging.INFO, "shrinking", f"removed {node} from {shrinker.group}")
        except Exception as error:  # noqa: BLE001 (it is tried again)
            self._back_off(shrinker.group, "settle", error)
            text = f"a removal from {shrinker.group} is unfinished: {error_text(error)}"
            self._site.reporter.tell(logging.WARNING, "shrinking", text)

    def _level(self, group: str, awaited: tuple[int, float], nodes: Sequence[str], stop: Stop) -> None:
        verdict = None
        if self._turn.acquire(blocking=False):
            try:
                verdict = level_onto(self._site, nodes, stop)
            except Exception as error:  # noqa: BLE001 (it is tried again)
                text = f"cannot balance after {group} grew: {error_text(error)}"
                self._site.reporter.warn([text], about="levelling")
            finally:
                self._turn.release()
        if verdict:
            self._site.reporter.tell(logging.INFO, "levelled", f"after {group} grew: {verdict}")
        elif not stop.requested:
            self._grown.setdefault(group, awaited)

    def _back_off(self, group: str, what: str, error: Exception) -> None:
        seconds = self._site.settings.daemon.backoff
        if isinstance(error, NotDrained):
            shunned = self._shunned.setdefault(group, {})
            shunned |= {node: shunned.get(node, 0) - 1 for node in error.nodes}
            failures = -min(shunned[node] for node in error.nodes)
            seconds = backoff(seconds, int(failures), longest=64 * seconds)
        else:
            seconds = min(seconds, RETRY)
        self._setbacks[group, what] = ResizeFailure(self._site.clock.monotonic() + seconds, error_text(error))

    def _setback(self, group: str, what: str) -> ResizeFailure | None:
        setback = self._setbacks.get((group, what))
        return setback if setback and setback.until > self._site.clock.monotonic() else None
