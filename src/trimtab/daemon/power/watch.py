"""Wakes hosts at any poll. That undoes a switch-off or answers a failure, so no throttle holds it up."""

import logging
import math

from trimtab.cluster.stack import Stack
from trimtab.daemon.power.demand import DemandMonitor
from trimtab.daemon.power.hours import closing, why_all_on
from trimtab.daemon.power.waker import Waker
from trimtab.daemon.reporter import Reporter
from trimtab.model.cause import Cause, is_kind
from trimtab.model.errors import NoQuorum, PlatformError
from trimtab.model.kinds.power import PowerTrouble
from trimtab.model.kinds.power_saving import Needed
from trimtab.model.snapshot import Snapshot
from trimtab.planning.power_saving.policy import Motive, PowerPolicy, Situation, Wake
from trimtab.workflows.power.steps import HostPower
from trimtab.workflows.power.switching_off import power_goal

USUAL_FILL_TIME, LONGEST_FILL_TIME = 300, 3600  # seconds, for a woken host to take its share
BLIND_PATIENCE = 120


class PowerWatch:
    """Knows the situation as of the last poll, and wakes the hosts that it calls for."""

    def __init__(self, stack: Stack, hosts: HostPower, reporter: Reporter) -> None:
        self._settings, self._clock = settings, clock = stack.settings, stack.outer.context.clock
        self._platform, self._hosts, self._reporter = stack.outer.platform, hosts, reporter
        self._saving = saving = settings.power.saving
        self.policy = PowerPolicy(
            wake_above=saving.wake_above,
            sleep_below=saving.sleep_below,
            min_off=saving.min_off,
            min_hosts=saving.min_hosts,
            failover=power_goal(settings).failover,
        )
        self.lead = saving.boot_time + USUAL_FILL_TIME  # seconds from a wake until the host has its share
        self.demand = DemandMonitor(self._platform, clock, soon=self.lead, later=self.lead + saving.min_off)
        self.waker = Waker(
            hosts, reporter, clock, patience=settings.power.wake_timeout, acts=settings.acts_unattended
        )
        self.situation: Situation | None = None  # None while no host has anything to do with power
        self._seen_at = clock.monotonic()

    def note(self, snapshot: Snapshot, *, only_failures: bool = False) -> None:
        """After each poll, also while moves run."""
        self._seen_at = self._clock.monotonic()
        if not (self._saving.enabled or any(node.power for node in snapshot.nodes)):
            self.situation = None
            return
        if self._saving.enabled and self.situation:  # the first poll is heavy enough
            self.demand.recall(snapshot, most=len(snapshot.nodes))
        self.demand.note(snapshot)
        self.lead = self._saving.boot_time + self._fill_time(snapshot)
        outlook, due = self.demand.outlook(self.lead), self.closing(snapshot, self.lead)
        for _ in snapshot.nodes:  # again after each, as one that cannot be woken makes way for the next
            self.situation = self.waker.note(snapshot, outlook, due)
            wake = next(iter(self._wakes(self.situation)), None)
            if wake is None or (only_failures and wake.motive != "failure"):
                break
            self.waker.wake(wake)

    def note_alone(self, *, only_failures: bool) -> None:
        """In place of a poll that was not made. It needs no lead, journal or quorum."""
        if not self._settings.power.hosts:
            return
        try:
            snapshot = self._platform.observe()
        except NoQuorum:
            self.waker.wake_unseen(Cause(Needed.QUORUM_IS_LOST), also_of_persons=True)
        except PlatformError:  # whatever keeps the cluster from answering, sleeping hosts cannot help it
            if (unseen := self._clock.monotonic() - self._seen_at) >= BLIND_PATIENCE:
                self.waker.wake_unseen(Cause(Needed.CLUSTER_UNSEEN, seconds=round(unseen)))
        else:
            self.note(snapshot, only_failures=only_failures)

    def follow(self, snapshot: Snapshot) -> bool:
        """Ends the power cycles that are under way, or that a kill left. Returns whether anything changed."""
        steps = self._hosts.follow(snapshot)
        for step in steps:
            level = logging.INFO if step.ok else logging.ERROR
            lasts = is_kind(step.cause, PowerTrouble.DID_NOT_WAKE, PowerTrouble.STILL_POWERED)  # as a problem
            self._reporter.tell(level, "power", step.cause, alert=not (step.ok or lasts), node=step.node)
        return bool(steps)

    def closing(self, snapshot: Snapshot, within: float) -> set[str]:
        return closing(snapshot, self._settings.nodes.maintenance_windows, self._clock.time(), within)

    def _wakes(self, situation: Situation) -> list[Wake]:
        wakes = self.policy.to_wake(situation, self.waker.unanswered)
        motive: Motive = "schedule" if self._saving.enabled else "disabled"
        if why := why_all_on(self._saving, situation.now, self.lead):
            wakes += [Wake(one.name, motive, why) for one in situation.own_sleepers]
        return wakes

    def _fill_time(self, snapshot: Snapshot) -> float:
        hosts, pace = sum(not node.is_off for node in snapshot.nodes) + 1, self._settings.moves
        at_once = min(pace.parallel, pace.parallel_per_node, pace.arrivals_per_node or math.inf)
        seconds = sum(one.cost for one in snapshot.workloads if one.running and one.movable) / hosts / at_once
        return min(max(seconds, USUAL_FILL_TIME), LONGEST_FILL_TIME)
