"""The loop. It polls every 20 seconds, and runs a cycle when the interval is over or a drain calls."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from trimtab.cluster.election import NotMaster
from trimtab.config.settings import Settings
from trimtab.daemon.approval import Approval
from trimtab.daemon.cycle import Cycle
from trimtab.daemon.past_growth import PastGrowth
from trimtab.daemon.past_load import PastLoad
from trimtab.daemon.problem_watch import ProblemWatch
from trimtab.daemon.reconciler import Reconciler
from trimtab.daemon.reporter import Alert, Reporter
from trimtab.daemon.requests import RequestHandler, RequestQueue
from trimtab.daemon.runtime import Connect, Runtime
from trimtab.daemon.service import Reloader, ServiceLoop
from trimtab.daemon.status import Result, Status
from trimtab.daemon.summary import start_cause
from trimtab.execution.errors import Busy, JournalError, reason_of
from trimtab.execution.poll import Periodic
from trimtab.execution.report import Report
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.daemon import DaemonState, Interruption
from trimtab.model.kinds.problems import NextStep
from trimtab.model.kinds.run import Leader
from trimtab.model.plan import Plan
from trimtab.model.problem import problem
from trimtab.model.snapshot import Snapshot

BLIND_AFTER = 120  # seconds without a poll, after which what was seen before proves nothing
POLL_EVERY = 20
SIGNAL_CHECK = 1  # a signal does not end a sleep
AFTER_JOURNAL_ERROR = 60  # long enough for a standby, whose disk may be well, to become the leader


class CycleRunner:
    """Polls and runs cycles over all layers. It outlives a reload, so each call is given the runtime."""

    def __init__(
        self,
        handler: RequestHandler,
        reporter: Reporter,
        stop: Stop,
        clock: Clock,
        after_cycle: Callable[[Cycle], None],
    ) -> None:
        self._handler, self._reporter, self._stop = handler, reporter, stop
        self._clock, self._after_cycle = clock, after_cycle
        self._balanced_at = self._polled_at = -math.inf
        self.problems = ProblemWatch(reporter, clock)

    def until_due(self, runtime: Runtime) -> float:
        return self._balanced_at + runtime.settings.daemon.interval - self._clock.monotonic()

    def advance_if_requested(self, runtime: Runtime) -> None:
        if self._handler.wants_cycle:
            self._handler.wants_cycle, self._balanced_at = False, -math.inf
            runtime.workloads.retry_at_once()

    def poll(self, runtime: Runtime, *, between_runs: bool = False) -> Snapshot:
        if self._clock.monotonic() - self._polled_at > BLIND_AFTER:
            runtime.workloads.monitor.forget()
        snapshot = runtime.workloads.poll_between_runs() if between_runs else runtime.workloads.poll()
        if runtime.inner:
            runtime.inner.note(snapshot, after_gap=self._clock.monotonic() - self._polled_at > BLIND_AFTER)
        self._polled_at = self._clock.monotonic()
        self._reporter.see(snapshot)
        self._reporter.warn((*snapshot.warnings, *runtime.role.warnings))
        if between_runs:
            self.watch_roll(runtime)
        self.problems.review(runtime.stack, snapshot)
        return snapshot

    def watch_roll(self, runtime: Runtime) -> None:
        """Also on standby, which is where a roll that runs puts the daemon."""
        with suppress(TrimtabError):  # the last reading stays on show, with its age
            self._reporter.update(roll=runtime.roll(), roll_at=self._clock.time())

    def cycle(self, runtime: Runtime, snapshot: Snapshot, *, balancing: bool) -> Cycle:
        began = self._clock.monotonic()
        cycle = self._handler.cycle("workloads", runtime.workloads, snapshot, balancing=balancing)
        if runtime.inner and not self._stop.requested:
            act = partial(self._handler.cycle, "inner", balancing=balancing)
            cycle = replace(cycle, inner=runtime.inner.cycle(snapshot, act, self._reporter))
        if balancing and runtime.storage and not self._stop.requested:
            cycle = replace(cycle, storage=self._storage_cycle(runtime.storage))
        if self._stop.requested:
            runtime.workloads.retry_at_once()  # and a balancing cycle stays due
        elif balancing:
            self._balanced_at = began
        self.problems.note_cycle(cycle)
        if not any(part.report.moves for part in cycle.parts):  # otherwise the next poll tells
            self.problems.review(runtime.stack, snapshot)
        self._reporter.conclude_cycle(cycle)
        if balancing:
            self._after_cycle(cycle)
        return cycle

    def _storage_cycle(self, reconciler: Reconciler) -> Cycle:
        """Its trouble must not hide what became of the workloads."""
        try:
            snapshot = reconciler.poll()
            self._reporter.warn(snapshot.warnings, about="storage")
            return self._handler.cycle("storage", reconciler, snapshot, balancing=True)
        except TrimtabError as error:
            report = Report(verdict=reason_of(error), ok=False)
            return Cycle(snapshot=Snapshot(nodes=()), plan=Plan(waves=()), report=report)


class Daemon:
    """Balances and drains unattended, while it is the leader.

    `stop.request` and `request_reload` are safe in a signal handler, and `requests` in any thread.
    """

    def __init__(
        self,
        load_settings: Callable[[], Settings],
        connect: Connect,
        clock: Clock,
        *,
        after_cycle: Callable[[Cycle], None] = lambda cycle: None,
        alert: Alert = lambda document: None,
        heartbeat: Callable[[Status], None] = lambda status: None,
        on_settings: Callable[[Settings], None] = lambda settings: None,
        on_refused_reload: Callable[[Reason], None] = lambda reason: None,
    ) -> None:
        self._connect, self._clock = connect, clock
        self._heartbeat, self._on_settings = heartbeat, on_settings
        self.stop, self.reporter = Stop(), Reporter(clock, alert)
        self._runtime = self._open(load_settings())
        self.requests, self._approval = RequestQueue(clock), Approval(self.settings, clock, self.reporter)
        self.pause, self.past_load = self._approval.pause, PastLoad(self.reporter)
        self.past_growth = PastGrowth(self.reporter, clock)
        self._handler = RequestHandler(self.requests, self._approval, self.reporter, self.stop, clock)
        self._cycles = CycleRunner(self._handler, self.reporter, self.stop, clock, after_cycle)
        self._reloader = Reloader(
            lambda: self._open(load_settings()), self.reporter, on_refused_reload, Runtime.close
        )
        self._loop = ServiceLoop(clock, self.stop, self.reporter, self._chores, self._is_called, SIGNAL_CHECK)
        self._now_and_then = Periodic(clock, POLL_EVERY)
        on_settings(self._runtime.settings)

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    def request_reload(self) -> None:
        self._reloader.request()

    def close(self) -> None:
        self._runtime.close()
        self._reloader.close()

    def announce(self) -> None:
        """The log's first line, which says whether it acts."""
        self.reporter.tell(logging.INFO, "start", start_cause(self.settings))

    def run(self) -> None:
        """Until a stop is requested. Raises InputError if the first cycle finds the settings unusable."""
        self._loop.sleep(self.settings.daemon.delay)
        self._loop.run(self.tick)
        self.reporter.send_failures()
        moving = [move.named for move in self.reporter.status.in_flight]
        self.reporter.tell(logging.INFO, "stop", Cause(DaemonState.DAEMON_STOPPED, workloads=moving))

    def run_once(self) -> bool:
        """One balancing cycle, whose errors are the caller's, Busy too. Returns whether it went well."""
        self._loop.sleep(self.settings.daemon.delay)
        try:
            self._prepare()
            while self._runtime.workloads.is_settling() and not self.stop.for_good:
                self._loop.sleep(SIGNAL_CHECK)
            if self.stop.for_good:
                return True
            cycle = self._cycles.cycle(self._runtime, self._poll(between_runs=True), balancing=True)
            self.reporter.send_failures()
            return cycle.ok
        except NotMaster as busy:
            self._stand_by(busy)
            return True

    def tick(self) -> float:
        """One poll, and a cycle if one is due. Returns the seconds until the next."""
        self._adopt_new_settings()
        self.stop.resume()
        self._cycles.advance_if_requested(self._runtime)
        try:
            self._work()
        except Busy as busy:
            self._stand_by(busy)
        except InputError as error:
            if not self.reporter.status.cycles:
                raise
            self._fail(reason_of(error))
        except JournalError as error:
            self._fail(reason_of(error))
            self._runtime.role.resign()
            return AFTER_JOURNAL_ERROR
        except Exception as error:  # noqa: BLE001 (the next poll may go better)
            self._fail(reason_of(error))
        else:
            if self.stop.requested:
                return SIGNAL_CHECK
        left = self._cycles.until_due(self._runtime)
        return min(left if left > 0 else self.settings.daemon.interval, POLL_EVERY)

    def _work(self) -> None:
        self._prepare()
        if self.stop.for_good or self._reloader.has_news:
            return
        reconciler, snapshot = self._runtime.workloads, self._poll(between_runs=True)
        while self._handler.handle_next(self._runtime):
            if self.stop.requested:
                return
            snapshot = self._poll()
        if not self.pause.holds and reconciler.align_ha(snapshot):
            snapshot = self._poll()
        self._cycles.advance_if_requested(self._runtime)
        balancing = self._cycles.until_due(self._runtime) <= 0 and not reconciler.is_settling()
        inner = self._runtime.inner
        if reconciler.is_pressed(snapshot) or balancing or (inner and inner.is_pressed(snapshot)):
            cycle = self._cycles.cycle(self._runtime, snapshot, balancing=balancing)
            if any(part.report.moves for part in cycle.parts) and not self.stop.requested:
                self._poll()  # so that the status shows what the moves did
        self.past_load.recall(self._runtime.stack.outer.platform)
        self.past_growth.recall(self._runtime.stack.outer.platform)
        self._recover()

    def _recover(self) -> None:
        if self.reporter.status.trouble:
            self.reporter.update(trouble="")
            self.reporter.tell(logging.INFO, "recovered", Cause(DaemonState.RECOVERED))
        self.reporter.track("service", ())

    def _prepare(self) -> None:
        runtime = self._runtime
        if runtime.workloads.acts:
            self.pause.belong_to(runtime.role.clusters()[0])
            runtime.role.lead()
            self.pause.share(runtime.stack.outer.context)
            self.reporter.update(paused_at=self.pause.since)
        else:
            self.pause.belong_to(runtime.stack.outer.journal.cluster_id)
        self.reporter.update(role="leading" if runtime.workloads.acts else "observing")
        for reconciler in runtime.reconcilers:
            reconciler.tidy()
        if self.reporter.status.in_flight:
            self.reporter.keep_in_flight(runtime.in_flight())
        if self.stop.requested and not self.stop.for_good:
            self.stop.resume()
            runtime.role.lead()

    def _poll(self, *, between_runs: bool = False) -> Snapshot:
        return self._cycles.poll(self._runtime, between_runs=between_runs)

    def _watch_power(self, *, only_failures: bool = False) -> None:
        """A cluster that has lost quorum lets nobody lead, and needs its sleeping hosts most."""
        try:
            if power := self._runtime.workloads.power:
                power.watch.note_alone(only_failures=only_failures)
        except Exception as error:  # noqa: BLE001 (nothing above would catch it)
            self.reporter.warn([reason_of(error)], about="waking")

    def _stand_by(self, busy: Busy) -> None:
        self._runtime.workloads.monitor.forget_lead()
        self._recover()
        self._cycles.watch_roll(self._runtime)
        self.reporter.update(role="standby", snapshot=None, pending_plans={})
        still_leads = is_kind(busy.cause, Leader.COMMAND_ACTS, Leader.SCALER_ACTS)
        if still_leads:  # a roll takes hours, and a node may die meanwhile
            self._cycles.problems.review(self._runtime.stack)
        else:
            self._cycles.problems.hand_over()
            self.pause.forget_lead()
        verdict = Cause(DaemonState.STANDING_BY, busy.cause)
        self._handler.refuse_all(verdict)
        self._repeat("standby", verdict)
        self._watch_power(only_failures=not still_leads)

    def _fail(self, cause: Reason) -> None:
        self.reporter.update(trouble=cause)
        self._handler.refuse_all(cause)
        verdict = Cause(DaemonState.DAEMON_FAILS, cause)
        self._repeat("error", verdict)
        self.reporter.track(
            "service", [problem("daemon", "", "critical", verdict, Cause(NextStep.RUN_DOCTOR))]
        )
        self._watch_power()

    def _repeat(self, result: Result, verdict: Cause) -> None:
        """Says it when it changes, and otherwise once an interval."""
        status, interval = self.reporter.status, self.settings.daemon.interval
        if verdict != status.verdict or self._clock.time() - (status.verdict_at or 0) >= interval:
            self.reporter.conclude(result, verdict)

    def _is_called(self) -> bool:
        return self._reloader.has_news or self._handler.wants_cycle or bool(self.requests.waiting())

    def _chores(self) -> None:
        self._handler.handle_immediate()
        self._heartbeat(self.reporter.status)
        self._reloader.read_if_requested()

    def _pulse(self) -> None:
        """While moves are waited for."""
        self._loop.attend()
        if self._reloader.has_news:
            self.stop.interrupt(Cause(Interruption.SETTINGS_CHANGED))
        self._now_and_then(self._poll_meanwhile)

    def _poll_meanwhile(self) -> None:
        inner = self._runtime.inner
        for reconciler in (*self._runtime.reconcilers, *([inner.reconciler] if inner else ())):
            if why := reconciler.why_end_early():
                self.stop.interrupt(why)
        if not self.stop.requested and self._runtime.workloads.has_new_drain(self._poll()):
            self.stop.interrupt(Cause(Interruption.MORE_TO_DRAIN))

    def _open(self, settings: Settings) -> Runtime:
        return Runtime(settings, self._connect, self._clock, self.reporter, self.stop, self._pulse)

    def _adopt_new_settings(self) -> None:
        if (runtime := self._reloader.take(Runtime.check)) is None:
            return
        self._runtime.close()
        self._runtime = runtime
        self._handler.wants_cycle |= any(
            one.state == "waiting" for one in self._approval.pending_plans.values()
        )
        self._approval.use(runtime.settings)
        self._on_settings(runtime.settings)
        self.reporter.tell(logging.INFO, "reload", Cause(DaemonState.RELOADED))
