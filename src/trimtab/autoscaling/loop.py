"""The scaling loop: runs the rounds of the config's policies, and of the one that was posted."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from trimtab.autoscaling.decisions import DecisionReporter
from trimtab.autoscaling.group_pauses import GroupId
from trimtab.autoscaling.inputs import RoundReading
from trimtab.autoscaling.pending_pods import PodFollower
from trimtab.autoscaling.policy.policy import DEFAULT_STACK, Policy
from trimtab.autoscaling.policy.sandbox import Sandbox
from trimtab.autoscaling.resizing.removals import stored_removals
from trimtab.autoscaling.resizing.resizer import Resizer, Spawn, in_a_thread
from trimtab.autoscaling.runner import PolicyRunner
from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.cluster.election import ScalerRole
from trimtab.config.settings import Settings
from trimtab.daemon.service import ServiceLoop
from trimtab.execution.errors import Busy, reason_of
from trimtab.execution.poll import STOP_CHECK, Periodic
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason, parts_of
from trimtab.model.clock import DAY
from trimtab.model.errors import InputError, Transient, TrimtabError
from trimtab.model.kinds.problems import NextStep
from trimtab.model.kinds.scaling import (
    Resize,
    RoundWarning,
    ScalerState,
)
from trimtab.model.problem import in_layer, problem
from trimtab.model.scaling import AlertNotice

Sourced = tuple[Policy, str]  # with the name of its file

RENEW_EVERY, PRUNE_EVERY = 10, 600
LAST_WORK = 25  # seconds for a drain to be undone at the end


class Scaler:
    """Runs the rounds of all policies while this instance is the leader.

    Safe from several threads. `overview`, `fire`, `reset` and `reconfigure` never wait for a round.
    """

    def __init__(
        self,
        runtime: ScalingRuntime,
        policies: Sequence[Sourced],
        *,
        always_leases: bool,
        spawn: Spawn = in_a_thread,
    ) -> None:
        """Without `always_leases`, policies that need no cluster do not ask one who leads."""
        self.runtime, self.stop, self.sandbox = runtime, Stop(), Sandbox()
        self._always_leases = always_leases
        self._decisions, self._role = (
            DecisionReporter(runtime),
            ScalerRole(runtime.directory, runtime.clock, runtime.connect),
        )
        self._resizer = Resizer(runtime, self._decisions, spawn)
        self._pods = PodFollower(runtime, self._resizer)
        self.overview = self._decisions.overview
        self.once_identified: Callable[[], object] | None = None  # called between rounds
        self._lock = threading.RLock()
        self._configured = self._new_runners(policies, ())
        self._posted: tuple[PolicyRunner, ...] = ()
        self._next: tuple[Settings, Sequence[Sourced] | None] | None = None
        self._is_leader = self._is_woken = False
        self._prune_at, self._renew = runtime.clock.monotonic(), Periodic(runtime.clock, RENEW_EVERY)
        runtime.prepare()

    @property
    def runners(self) -> tuple[PolicyRunner, ...]:
        return self._configured + self._posted

    @property
    def groups(self) -> list[GroupId]:
        return [(one.policy.stack, group.key) for one in self.runners for group in one.policy.groups]

    def fire(self, notices: Sequence[AlertNotice]) -> None:
        for one in self.runners:
            one.alerts.add(notices)

    def reset(self) -> None:
        for one in self.runners:
            one.alerts.reset()

    def reconfigure(self, settings: Settings, policies: Sequence[Sourced] | None) -> None:
        """From the next round on, which is at once. None keeps the policies."""
        self._next, self._is_woken = (settings, policies), True

    def refuse_policies(self, error: TrimtabError) -> None:
        """Says why a reload leaves the old ones running."""
        cause = Cause(ScalerState.POLICIES_NOT_RELOADED, reason_of(error))
        self.runtime.reporter.tell(logging.ERROR, "reload", cause, alert=True)

    def start_posted(self, policy: Policy, source: str, *, insist: bool = False) -> None:
        """Unless it `insist`s, it is refused where it could not work."""
        with self._lock:
            (new,) = self._new_runners([(policy, source)], self._configured)
            if self.runtime.acts and not insist:
                with suppress(Transient):  # the rounds try again
                    self._lead([new])
                    new.install()
            self._posted, self._is_woken = (new,), True
            self._tell(logging.INFO, Cause(ScalerState.POLICY_STARTED, policy=_name_of(new)), "policy")

    def stop_posted(self) -> None:
        with self._lock:
            ending, self._posted = self._posted, ()
            for one in ending:
                self._end(one)

    def run(self, attend: Callable[[], None] = lambda: None) -> None:
        """Until `stop` is requested. A slow round delays the next, and none is made up for."""
        clock = self.runtime.clock

        def timed_round() -> float:
            self._is_woken, began = False, clock.monotonic()
            self.tick()
            return max(began + self.runtime.settings.scaling.interval - clock.monotonic(), 0.001)

        def meanwhile() -> None:
            self._renew(self._renew_lease)
            attend()

        loop = ServiceLoop(
            clock, self.stop, self.runtime.reporter, meanwhile, lambda: self._is_woken, STOP_CHECK
        )
        loop.run(timed_round)

    @contextmanager
    def in_the_background(self) -> Iterator[None]:
        in_a_thread(self.run)
        try:
            yield
        finally:
            self.stop.request()  # `close` waits for the round

    def tick(self) -> None:
        """One round of each policy."""
        self._find_state()
        with self._lock:
            if self.stop.for_good:
                return
            try:
                troubles = self._work()
            except Busy as busy:
                verdict = Cause(ScalerState.SCALER_STANDS_BY, reason_of(busy))
                self._step_down(verdict)
                self._conclude(verdict, "", role="standby")
                return
            except Exception as error:  # noqa: BLE001 (the next round may go better)
                troubles = [reason_of(error)]
            trouble, acts = Cause.all(*troubles, most=2) or "", self.runtime.acts
            if trouble:
                verdict = Cause(ScalerState.SCALER_FAILS, *parts_of(trouble))
            elif names := [_name_of(one) for one in self.runners]:
                verdict = Cause(
                    ScalerState.POLICIES_RUN if acts else ScalerState.POLICIES_OBSERVED, policies=names
                )
            else:
                verdict = Cause(ScalerState.NO_POLICY_RUNS)
            self._conclude(verdict, trouble, role="leading" if acts else "observing")

    def close(self) -> None:
        """Counts and state stay. Prometheus' files are restored."""
        self.stop.request()
        with self._lock, ExitStack() as stack:
            stack.enter_context(self.sandbox)
            stack.callback(self._role.resign)
            if going := self._resizer.close(LAST_WORK):
                self._tell(logging.WARNING, Cause(ScalerState.LEFT_TO_NEXT_START, *going))
            for one in self.runners if self._is_leader or not self.runtime.acts else ():  # else another's
                self._attempt(one.save)
                self._attempt(one.uninstall)
            self._is_leader = False

    def _find_state(self) -> None:
        """What is stored by a cluster's id is out of reach until the cluster has told its own."""
        runtime, warnings = self.runtime, []
        try:
            if runtime.store.cluster_id is None and runtime.store.has_others():
                runtime.identify()
            if runtime.store.cluster_id and self.once_identified:
                self.once_identified()
                self.once_identified = None
        except Exception as error:  # noqa: BLE001 (the next round may go better)
            warnings.append(Cause(ScalerState.STATE_NOT_FOUND_YET, reason_of(error)))
        runtime.reporter.warn(warnings, about="state")

    def _work(self) -> list[Reason]:
        self._adopt_new_settings()
        self._resizer.reap()
        runtime, troubles = self.runtime, list[Reason]()
        removals = stored_removals(runtime.store)
        if runtime.acts and (
            self.runners or removals or self._resizer.is_busy or not runtime.reporter.status.verdict
        ):
            self._lead(self.runners, anyway=bool(removals))
            runtime.shared_pauses.follow(self._role.scaled, self.groups)
            runtime.reporter.warn(runtime.shared_pauses.warnings, about="pauses")
            self._resizer.settle(removals)
        else:
            self._step_down(Cause(Resize.SCALER_IDLE))
            self._role.resign()
        self._round([one for one in self.runners if one.policy.following_pods], troubles)
        for one in (one for one in self.runners if not one.policy.following_pods):
            self._round([one], troubles)
        if runtime.clock.monotonic() >= self._prune_at:
            runtime.records.prune(runtime.clock.time() - runtime.settings.daemon.journal_days * DAY)
            self._prune_at = runtime.clock.monotonic() + PRUNE_EVERY
        return troubles

    def _round(self, runners: Sequence[PolicyRunner], troubles: list[Reason]) -> None:
        """Their groups are judged together, so that no node is ordered twice for one pod."""
        readings: dict[PolicyRunner, RoundReading] = {}
        for one in runners:
            with _noting(one, troubles):
                readings[one] = one.read(self._resizer)
        groups = [group for one in runners for group in one.policy.following_pods]
        needs = self._pods.needs(groups, list(readings.values())) if groups else {}
        for one, reading in readings.items():
            with _noting(one, troubles):
                one.decide(reading, needs, self.sandbox, self._resizer, self._decisions, self._confirm)

    def _lead(self, runners: Iterable[PolicyRunner], *, anyway: bool = False) -> None:
        needs = [self._always_leases or self.runtime.needs_kubernetes(one.policy) for one in runners]
        if needs_lease := anyway or any(needs):
            self.runtime.identify()
        self._role.lead_here(self.runtime.store.lock_keys)
        self.runtime.store.migrate()
        if needs_lease:
            self._role.lead_everywhere(master_only=self.runtime.settings.daemon.master_only)
        self.runtime.reporter.warn(self._role.warnings, about="lead")
        if not self._is_leader:
            self._is_leader = True
            if monitoring := self.runtime.clients(False).monitoring:  # a killed process may have left some
                self._attempt(monitoring.restore)

    def _confirm(self) -> None:
        if self._next and self.runtime.acts and not self._next[0].acts_unattended:
            raise Busy("the settings have just turned acting off")
        if self.runtime.acts:
            self._lead(self.runners)

    def _renew_lease(self) -> None:
        with self._lock:
            if self._is_leader and not self._role.renew():
                self.runtime.shared_pauses.follow(self._role.scaled, self.groups)  # for the drains under way

    def _step_down(self, reason: Cause) -> None:
        if self._is_leader:
            self._resizer.call_off(None, reason)
            self._pods.step_down()
            for one in self.runners:
                one.step_down()
                self._decisions.forget(one.policy.stack)
        self._is_leader = False

    def _adopt_new_settings(self) -> None:
        (news, self._next) = self._next, None
        if news is None:
            return
        self.runtime.settings, policies = news
        if policies is None:
            return
        try:
            runners = self._new_runners(policies, self._posted)
        except TrimtabError as error:
            self.refuse_policies(error)
            return
        old = {one.policy.identity: one for one in self._configured}
        self._configured = tuple(old.pop(one.policy.identity, one) for one in runners)
        for one in old.values():
            self._end(one)

    def _new_runners(
        self, policies: Sequence[Sourced], beside: Sequence[PolicyRunner]
    ) -> tuple[PolicyRunner, ...]:
        runners = tuple(PolicyRunner(policy, source, self.runtime) for policy, source in policies)
        owners: dict[tuple[str, str], PolicyRunner] = {}
        for one in (*beside, *runners):
            claims = [("stack", one.policy.stack), *(("node group", each.name) for each in one.policy.nodes)]
            for group in one.policy.services:
                namespace = group.namespace or self.runtime.settings.scaling.namespace
                claims.append(("service", "/".join(filter(None, (namespace, group.workload)))))
            for what, name in claims:
                if (owner := owners.setdefault((what, name), one)) is not one:
                    raise InputError(f"{one.source}: {owner.source} has the {what} {name} already")
        return runners

    def _end(self, one: PolicyRunner) -> None:
        """The next policy of that name inherits nothing."""
        self._resizer.forget([group.name for group in one.policy.nodes])
        self._decisions.forget(one.policy.stack)
        self.runtime.reporter.warn((), about=f"policy/{one.policy.stack}")
        self._attempt(one.uninstall)
        if self._is_leader:
            self._attempt(partial(self.runtime.store.drop, "state", one.policy.stack))
        self._tell(logging.INFO, Cause(ScalerState.POLICY_STOPPED, policy=_name_of(one)), "policy")

    def _attempt(self, chore: Callable[[], object]) -> None:
        try:
            chore()
        except TrimtabError as error:
            self._tell(logging.WARNING, reason_of(error))

    def _conclude(self, verdict: Cause, trouble: Reason, role: str) -> None:
        reporter = self.runtime.reporter
        if verdict != reporter.status.verdict:
            level = logging.ERROR if trouble else logging.INFO
            reporter.tell(level, "scaling", verdict)
        reporter.update(role=role, trouble=trouble, verdict=verdict, verdict_at=self.runtime.clock.time())
        failing = problem("scaling-fails", "", "critical", verdict, Cause(NextStep.RUN_DOCTOR))
        reporter.track("service", [in_layer(failing, "scaling")] if trouble else [])
        if role == "standby":
            self._decisions.hand_over()
        else:
            self._decisions.review()

    def _tell(self, level: int, reason: Reason, event: str = "warning") -> None:
        self.runtime.reporter.tell(level, event, reason)


def _name_of(runner: PolicyRunner) -> str:
    """The default stack means nothing to whoever wrote the policy."""
    return runner.source if runner.policy.stack == DEFAULT_STACK else runner.policy.stack


@contextmanager
def _noting(runner: PolicyRunner, troubles: list[Reason]) -> Iterator[None]:
    try:
        yield
    except Busy:
        raise
    except Exception as error:  # noqa: BLE001 (one policy's trouble stops no other)
        troubles.append(Cause(RoundWarning.IN_POLICY, reason_of(error), file=runner.source))
