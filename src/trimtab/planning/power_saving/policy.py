"""The power policy: given the cluster and the expected load, which hosts to wake and which could sleep."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.power_saving import Needed, PowerMove, StaysOn
from trimtab.model.snapshot import Snapshot
from trimtab.planning.new_guest.reservations import why_reserved
from trimtab.planning.power_saving.need import Bar, Demand, highest_load, shortfall
from trimtab.planning.removal import Removal, why_never

Motive = Literal["load", "schedule", "room", "failure", "disabled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Sleeper:
    """A sleeping host that can be woken."""

    name: str
    since: float
    by_daemon: bool = True


@dataclass(frozen=True, slots=True)
class Wake:
    """A host to wake, and why."""

    node: str
    motive: Motive
    reason: Cause


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook:
    """The load now, and the most that is expected."""

    now: Demand
    soon: Demand  # until a host that is woken now has taken its share
    later: Demand  # and until one that is switched off now has slept long enough, too


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """All that the policy goes by."""

    snapshot: Snapshot  # in which the sleeping hosts have their sizes
    outlook: Outlook
    now: float
    sleepers: Sequence[Sleeper] = ()
    waking: Collection[str] = ()
    closing: Collection[str] = ()  # hosts whose maintenance window is about to open
    failures: Mapping[str, float] = field(default_factory=dict)  # the hosts that are down, and since when

    @property
    def serving(self) -> list[str]:
        """The hosts that can be counted on."""
        up = (node.name for node in self.snapshot.nodes if node.state == "online" or node.name in self.waking)
        return [name for name in up if name not in self.closing]

    @property
    def own_sleepers(self) -> list[Sleeper]:
        """Those that may be woken for any cause, the longest asleep first."""
        own = (one for one in self.sleepers if one.by_daemon and one.name not in self.closing)
        return sorted(own, key=lambda one: one.since)


@dataclass(frozen=True, slots=True, kw_only=True)
class PowerPolicy:
    """Between the two loads nothing is switched, so that a host is not woken by its own switch-off."""

    wake_above: float
    sleep_below: float
    min_off: float = 0
    min_hosts: int = 1
    failover: int = 0

    def to_wake(self, situation: Situation, new_failures: Collection[str] = ()) -> list[Wake]:
        """One host for each new failure, and then as many as are needed."""
        failure = Cause(Needed.FOR_FAILURE, nodes=sorted(situation.failures)) if situation.failures else None
        bar = Bar(load=self.wake_above, failover=self.failover, min_hosts=self.min_hosts)
        owed, wakes = len(new_failures) - len(situation.waking), list[Wake]()
        for sleeper in _in_order(situation):
            # Only load that is there cuts a short sleep shorter.
            is_rested = failure or situation.now - sleeper.since >= self.min_off
            demand = situation.outlook.soon if is_rested else situation.outlook.now
            hosts = [*situation.serving, *(one.node for one in wakes)]
            lack = shortfall(situation.snapshot, hosts, demand, bar)
            if failure and (lack or len(wakes) < owed):
                wakes.append(Wake(sleeper.name, "failure", Cause.all(failure, lack)))
            elif lack:
                wakes.append(_for_lack(situation, sleeper.name, lack))
        return wakes

    def spare(self, situation: Situation, candidates: Collection[str]) -> dict[str, Cause | None]:
        """For each candidate why it is needed. None means that it can go, if its workloads find room."""
        bar = Bar(load=self.sleep_below, failover=self.failover, min_hosts=self.min_hosts)
        bar = replace(bar, after_failure=100 * self.sleep_below / self.wake_above)
        snapshot, serving = situation.snapshot, situation.serving

        def why_needed(name: str) -> Cause | None:
            others = [other for other in serving if other != name]
            return shortfall(snapshot, others, situation.outlook.later, bar) or next(
                iter(why_never(snapshot, Removal(nodes=(name,), fate="switched-off"))), None
            )

        return {name: why_needed(name) for name in candidates}


def why_unsettled(situation: Situation, but: Collection[str] = ()) -> Cause | None:
    """No host is switched off while another is in trouble or in transit, or while the brake is on.

    Nor while a new guest has yet to show its load, without which neither the need nor N+1 can be judged.
    """
    snapshot = situation.snapshot
    nodes = [node for node in snapshot.nodes if node.name not in but]
    going = (node.name for node in nodes if node.power and node.power.stage in ("draining", "stopping"))
    if busy := sorted({*situation.waking, *going}):
        return Cause(StaysOn.HOSTS_SWITCHING, nodes=busy)
    if unsettled := [
        node.name
        for node in nodes
        if node.name in situation.failures
        or node.state == "maintenance"
        or (node.power and node.power.trouble)
        or (node.state == "online" and node.name in snapshot.unmeasured)
    ]:
        return Cause(StaysOn.HOSTS_UNSETTLED, nodes=unsettled)
    if snapshot.brake and snapshot.brake.paused:
        return Cause(Held.OPTIONAL_MOVES_STOPPED)
    return why_reserved(snapshot)


def why_woken_lately(situation: Situation, min_on: float) -> Cause | None:
    """It holds for all hosts, or another would go in place of the one that was needed."""
    nodes = (node for node in situation.snapshot.nodes if not node.is_off)
    back = [(node.power.since, node.name) for node in nodes if node.power and node.power.since]
    since, name = max(back, default=(-math.inf, ""))
    return (
        Cause(StaysOn.WOKEN_LATELY, node=name, until=since + min_on)
        if situation.now < since + min_on
        else None
    )


def why_spare(situation: Situation, name: str) -> Cause:
    others = [situation.snapshot.node_by_name[other] for other in situation.serving if other != name]
    resource, load = highest_load(others, situation.outlook.later)
    return Cause(PowerMove.HOST_NOT_NEEDED, node=name, resource=resource, load=load, hosts=len(others))


def _in_order(situation: Situation) -> Iterator[Sleeper]:
    """A host that a person switched off is woken only for a failure that came later."""
    yield from situation.own_sleepers
    latest = max(situation.failures.values(), default=None)
    for one in situation.sleepers:
        if latest is not None and not one.by_daemon and one.since <= latest:
            yield one


def _for_lack(situation: Situation, name: str, lack: Cause) -> Wake:
    if away := sorted({*situation.closing, *situation.snapshot.draining} - set(situation.waking)):
        return Wake(name, "room", Cause.all(Cause(Needed.FOR_MAINTENANCE, nodes=away), lack))
    return Wake(name, "load" if lack.kind == Needed.FOR_LOAD else "room", lack)
