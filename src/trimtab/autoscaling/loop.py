"""The scaling loop: hosts the config's policies and the one that was posted, and runs their rounds."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from trimtab.autoscaling.decisions import DecisionReporter
from trimtab.autoscaling.node_groups import Resizer, Spawn, in_a_thread
from trimtab.autoscaling.policy.policy import Policy
from trimtab.autoscaling.policy.sandbox import Sandbox
from trimtab.autoscaling.runner import PolicyRunner
from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.autoscaling.scale_in import stored_removals
from trimtab.cluster.election import ScalerRole
from trimtab.config.settings import Settings
from trimtab.daemon.service import ServiceLoop
from trimtab.daemon.summary import error_text
from trimtab.execution.errors import Busy
from trimtab.execution.poll import STOP_CHECK, Periodic
from trimtab.execution.stop import Stop
from trimtab.model.clock import DAY
from trimtab.model.errors import InputError, Transient, TrimtabError
from trimtab.model.scaling import AlertNotice
from trimtab.model.wording import listed

Sourced = tuple[Policy, str]  # with the name of its file

RENEW_EVERY, PRUNE_EVERY = 10, 600
LAST_WORK = 25  # seconds for a drain to be undone at the end


class Scaler:
    """Safe from several threads. `overview`, `fire`, `reset` and `reconfigure` never wait for a round."""

    def __init__(
        self,
        site: ScalingRuntime,
        policies: Sequence[Sourced],
        *,
        always_leases: bool,
        spawn: Spawn = in_a_thread,
    ) -> None:
        """Without `always_leases`, policies that need no cluster do not ask one who leads."""
        self.site, self.stop, self.sandbox = site, Stop(), Sandbox()
        self._always_leases = always_leases
        self._board, self._lead = DecisionReporter(site), ScalerRole(site.directory, site.clock, site.connect)
        self._resizer = Resizer(site, self._board, spawn)
        self.overview = self._board.overview
        self.once_identified: Callable[[], object] | None = None  # called between rounds
        self._turn = threading.RLock()
        self._configured = self._hosting(policies, ())
        self._posted: tuple[PolicyRunner, ...] = ()
        self._next: tuple[Settings, Sequence[Sourced] | None] | None = None
        self._leads = self._is_woken = False
        self._prune_at, self._renew = site.clock.monotonic(), Periodic(site.clock, RENEW_EVERY)
        site.prepare()

    @property
    def hosted(self) -> tuple[PolicyRunner, ...]:
        return self._configured + self._posted

    def fire(self, notices: Sequence[AlertNotice]) -> None:
        for one in self.hosted:
            one.inbox.add(notices)

    def reset(self) -> None:
        for one in self.hosted:
            one.inbox.reset()

    def reconfigure(self, settings: Settings, policies: Sequence[Sourced] | None) -> None:
        """From the next round on, which is at once. None keeps the policies."""
        self._next, self._is_woken = (settings, policies), True

    def start_posted(self, policy: Policy, source: str, *, insist: bool = False) -> None:
        """Unless it `insist`s, it is refused where it could not work."""
        with self._turn:
            (new,) = self._hosting([(policy, source)], self._configured)
            if self.site.acts and not insist:
                with suppress(Transient):  # the rounds try again
                    self._require_lead([new])
                    new.install()
            self._posted, self._is_woken = (new,), True
            self._tell(logging.INFO, f"started the policy {policy.stack}", "policy")

    def stop_posted(self) -> None:
        with self._turn:
            ending, self._posted = self._posted, ()
            for one in ending:
                self._end(one)

    def run(self, attend: Callable[[], None] = lambda: None) -> None:
        """Until `stop` is requested. A slow round delays the next, and none is made up for."""
        clock = self.site.clock

        def timed_round() -> float:
            self._is_woken, began = False, clock.monotonic()
            self.tick()
            return max(began + self.site.settings.scaling.interval - clock.monotonic(), 0.001)

        def meanwhile() -> None:
            self._renew(self._keep_lead)
            attend()

        loop = ServiceLoop(
            clock, self.stop, self.site.reporter, meanwhile, lambda: self._is_woken, STOP_CHECK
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
        with self._turn:
            if self.stop.for_good:
                return
            try:
                troubles = self._work()
            except Busy as busy:
                self._step_down(str(busy))
                self._say(f"not scaling, as {busy}", "", role="standby")
                return
            except Exception as error:  # noqa: BLE001 (the next round may go better)
                troubles = [error_text(error)]
            trouble = listed(troubles, most=3)
            stacks = listed(one.policy.stack for one in self.hosted)
            doing = (
                f"{'scaling by' if self.site.acts else 'only observing'} {stacks}"
                if stacks
                else "no policy runs"
            )
            verdict = f"not scaling: {trouble}" if trouble else doing
            self._say(verdict, trouble, role="leading" if self.site.acts else "observing")

    def close(self) -> None:
        """Counts and state stay. Prometheus' files are restored."""
        self.stop.request()
        with self._turn, ExitStack() as stack:
            stack.enter_context(self.sandbox)
            stack.callback(self._lead.resign)
            if going := self._resizer.close(LAST_WORK):
                self._tell(logging.WARNING, f"still under way, and left to the next start: {listed(going)}")
            for one in self.hosted if self._leads or not self.site.acts else ():  # else another's
                self._attempt(one.save)
                self._attempt(one.uninstall)
            self._leads = False

    def _find_state(self) -> None:
        """What is stored by a cluster's id is out of reach until the cluster has told its own."""
        site, warnings = self.site, []
        try:
            if site.store.cluster_id is None and site.store.has_others():
                site.identify()
            if site.store.cluster_id and self.once_identified:
                self.once_identified()
                self.once_identified = None
        except Exception as error:  # noqa: BLE001 (the next round may go better)
            warnings.append(f"stored policies and removals are not taken up yet: {error_text(error)}")
        site.reporter.warn(warnings, about="state")

    def _work(self) -> list[str]:
        self._adopt_new_settings()
        self._resizer.reap()
        site, troubles = self.site, []
        removals = stored_removals(site.store)
        if site.acts and (
            self.hosted or removals or self._resizer.is_busy or not site.reporter.status.verdict
        ):
            self._require_lead(self.hosted, anyway=bool(removals))
            self._resizer.settle(removals)
        else:
            self._step_down("nothing is to be changed")
            self._lead.resign()
        for one in self.hosted:
            try:
                one.round(self.sandbox, self._resizer, self._board, self._confirm)
            except Busy:
                raise
            except Exception as error:  # noqa: BLE001 (one policy's trouble stops no other)
                troubles.append(f"{one.source}: {error_text(error)}")
        if site.clock.monotonic() >= self._prune_at:
            site.records.prune(site.clock.time() - site.settings.daemon.journal_days * DAY)
            self._prune_at = site.clock.monotonic() + PRUNE_EVERY
        return troubles

    def _require_lead(self, hosted: Iterable[PolicyRunner], *, anyway: bool = False) -> None:
        needs = [self._always_leases or self.site.needs_kubernetes(one.policy) for one in hosted]
        if needs_lease := anyway or any(needs):
            self.site.identify()
        self._lead.lead_here(self.site.store.lock_keys)
        self.site.store.migrate()
        if needs_lease:
            self._lead.lead_everywhere(master_only=self.site.settings.daemon.master_only)
        self.site.reporter.warn(self._lead.warnings, about="lead")
        if not self._leads:
            self._leads = True
            if monitoring := self.site.components(False).monitoring:  # a killed process may have left some
                self._attempt(monitoring.restore)

    def _confirm(self) -> None:
        if self._next and self.site.acts and not self._next[0].acts_unattended:
            raise Busy("the settings have just turned acting off")
        if self.site.acts:
            self._require_lead(self.hosted)

    def _keep_lead(self) -> None:
        with self._turn:
            if self._leads:
                self._lead.renew()

    def _step_down(self, reason: str) -> None:
        if self._leads:
            self._resizer.call_off(None, reason)
            for one in self.hosted:
                one.step_down()
                self._board.forget(one.policy.stack)
        self._leads = False

    def _adopt_new_settings(self) -> None:
        (news, self._next) = self._next, None
        if news is None:
            return
        self.site.settings, policies = news
        if policies is None:
            return
        try:
            hosted = self._hosting(policies, self._posted)
        except TrimtabError as error:
            self.site.reporter.tell(logging.ERROR, "reload", f"keeping the old policies: {error}", alert=True)
            return
        old = {one.policy.identity: one for one in self._configured}
        self._configured = tuple(old.pop(one.policy.identity, one) for one in hosted)
        for one in old.values():
            self._end(one)

    def _hosting(
        self, policies: Sequence[Sourced], beside: Sequence[PolicyRunner]
    ) -> tuple[PolicyRunner, ...]:
        hosted = tuple(PolicyRunner(policy, source, self.site) for policy, source in policies)
        owners: dict[str, PolicyRunner] = {}
        for one in (*beside, *hosted):
            claims = [
                f"the stack {one.policy.stack}",
                *(f"the node group {g.name}" for g in one.policy.nodes),
            ]
            for group in one.policy.services:
                namespace = group.namespace or self.site.settings.scaling.namespace
                claims.append(f"the service {'/'.join(filter(None, (namespace, group.workload)))}")
            for claim in claims:
                if (owner := owners.setdefault(claim, one)) is not one:
                    raise InputError(f"{one.source}: {owner.source} has {claim} already")
        return hosted

    def _end(self, one: PolicyRunner) -> None:
        """The next policy of that name inherits nothing."""
        self._resizer.forget([group.name for group in one.policy.nodes])
        self._board.forget(one.policy.stack)
        self.site.reporter.warn((), about=f"policy {one.policy.stack}")
        self._attempt(one.uninstall)
        if self._leads:
            self._attempt(partial(self.site.store.drop, "state", one.policy.stack))
        self._tell(logging.INFO, f"stopped the policy {one.policy.stack}", "policy")

    def _attempt(self, chore: Callable[[], object]) -> None:
        try:
            chore()
        except TrimtabError as error:
            self._tell(logging.WARNING, str(error))

    def _say(self, verdict: str, trouble: str, role: str) -> None:
        reporter = self.site.reporter
        if verdict != reporter.status.verdict:
            level = logging.ERROR if trouble else logging.INFO
            reporter.tell(level, "scaling", verdict, alert=bool(trouble) != bool(reporter.status.trouble))
        reporter.update(role=role, trouble=trouble, verdict=verdict, verdict_at=self.site.clock.time())

    def _tell(self, level: int, text: str, event: str = "warning") -> None:
        self.site.reporter.tell(level, event, text)
