"""Takes machines out of a node group, one at a time: choose, prove, drain, destroy.

A removal is stored before its node is cordoned, and again before its machine is destroyed. After a kill
`settle` undoes one that had not got that far, and finishes one that had.
"""

import logging
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from trimtab.control.errors import Busy
from trimtab.control.operator import Operator
from trimtab.control.scaling.choosing import cheapest_to_empty, require_spare
from trimtab.control.scaling.ports import Components, Nodes, Orchestrator
from trimtab.control.scaling.site import Site
from trimtab.control.stop import Stop
from trimtab.control.verdict import staying
from trimtab.model.errors import PlatformError, Refused, Transient, TrimtabError, Uncertain
from trimtab.model.plan import Plan
from trimtab.model.scaling import Machine, Pool
from trimtab.model.wording import counted, duration_text, listed

GONE_WITHIN = 600  # seconds, for an orchestrator that only queues
LOOK_EVERY = 2
TURN_SECONDS = 3600


class NotDrained(TrimtabError):
    """The drain began and did not end, so workloads may have been disturbed for nothing."""

    def __init__(self, node: str, cause: str) -> None:
        super().__init__(f"{node} is kept: {cause}")
        self.node = node


@dataclass(frozen=True, slots=True)
class Removal:
    orchestrator: str
    machine: str
    node: str
    drained: bool = False


@dataclass(frozen=True, slots=True)
class Shrinker:
    site: Site
    group: str
    components: Components
    orchestrator_name: str
    stop: Stop
    turn: threading.Lock  # among this process's jobs that move workloads

    def shrink(self, count: int, named: Sequence[str], preference: Mapping[str, float]) -> Iterator[str]:
        """Yields the name of each that has gone."""
        yield from self.settle()
        left = list(named)
        while (pool := self._pool()).target > max(count, pool.minimum) and (left or not named):
            self._go_on()
            if not named and (machine := self._nodeless(pool)):
                self._destroy(machine.id)
                yield f"the machine {machine.id}, which had no node"
            else:
                yield self._remove(pool, count, left.pop(0) if named else None, preference)

    def shrink_blindly(self, count: int) -> Iterator[str]:
        """With k8s in m_dryrun there is nothing to drain. The last go first, as under Policy Keeper."""
        if self._asks_first:
            raise Refused("with k8s in m_dryrun no node is known to be empty, and daemon.ask_first is set")
        for machine in reversed(self._pool().machines[count:]):
            self._go_on()
            self._destroy(machine.id)
            yield f"the machine {machine.id}, undrained as k8s is in m_dryrun"

    def settle(self) -> Iterator[str]:
        if not (stored := self.site.store.all("removal").get(self.group)):
            return
        removal = Removal(**stored)
        if self._exists(removal.machine) or not removal.drained:
            with self._operator() as operator, operator.acting():
                operator.adopt()
                operator.tidy()
                if not removal.drained or self._why_in_use(operator, removal.node):
                    self._keep(operator, removal)
                    return
            self._go_on()
        yield self._finish(removal, is_retry=True)

    def grow(self, count: int) -> Iterator[str]:
        """A new machine may get the id of one that is gone, so no removal may still name that."""
        stored = self.site.store.all("removal").get(self.group)
        if stored and not self._exists(stored["machine"]):
            yield from self.settle()
        self._go_on()
        self._orchestrator.grow(self.group, count)

    def _remove(self, pool: Pool, count: int, named: str | None, preference: Mapping[str, float]) -> str:
        machines = self._machines_by_node(pool, named)
        relief = {} if named else self.site.relief_of_hosts()  # below 1, so a failed drain outweighs it
        preference = {node: preference.get(node, 0) + relief.get(node, 0) for node in machines}
        with self._operator() as operator:
            node, _ = self._choose(operator, list(machines), preference, keep=count)
            self._orchestrator.check_drop(self.group, [machines[node]])
            removal = Removal(self.orchestrator_name, machines[node], node)
            with operator.acting():
                operator.adopt()
                operator.tidy()
                _, plan = self._choose(operator, [node], {})  # the checks and the turn took their time
                self._go_on()
                self._drain(operator, removal, plan)
        return self._finish(removal, is_retry=False)

    def _choose(
        self, operator: Operator, nodes: Sequence[str], preference: Mapping[str, float], keep: int = 0
    ) -> tuple[str, Plan]:
        snapshot = operator.observe()
        require_spare(snapshot, nodes, keep)
        goal = replace(self.site.settings.for_inner().goal(), repair_rules=False, repair_pins=False, relax=())
        if self._asks_first:
            empty = set(nodes) - {workload.node for workload in snapshot.workloads}
            preference = {**preference, **dict.fromkeys(empty, math.inf)}
        node, plan = cheapest_to_empty(
            snapshot, nodes, lambda node: operator.plan_on(snapshot, replace(goal, drain=(node,))), preference
        )
        if self._asks_first and plan.moves:
            raise Refused(
                f"removing {node} takes {counted(len(plan.moves), 'move')}, and daemon.ask_first is set; "
                "drain it and then undrain it, and it goes while it is empty"
            )
        return node, plan

    def _drain(self, operator: Operator, removal: Removal, plan: Plan) -> None:
        self.site.store.put("removal", self.group, asdict(removal))
        self._tell(f"draining {removal.node}, to remove it from {self.group}")
        try:
            report = operator.drain(plan, replan=not self._asks_first)
            reasons = [entry.reason for entry in report.unresolved if entry.purpose == "drain"]
            cause = None if report.ok else "; ".join([report.verdict, *reasons[:1]])
            cause = self.stop.reason if self.stop.requested else cause
            cause = cause or self._why_in_use(operator, removal.node)
        except TrimtabError as error:
            cause = str(error)
        if cause:
            with suppress(PlatformError, Busy):  # the removal then stays stored, and is settled later
                self._keep(operator, removal)
            raise NotDrained(removal.node, cause)
        self.site.store.put("removal", self.group, asdict(replace(removal, drained=True)))

    def _finish(self, removal: Removal, *, is_retry: bool) -> str:
        try:
            self._destroy(removal.machine)
        except (Refused, Transient) as error:
            if is_retry and isinstance(error, Transient):  # the first request may still be at work
                raise
            with self._operator() as operator:
                self._keep(operator, removal)
            raise NotDrained(removal.node, str(error)) from error
        try:
            self._nodes.remove_destroyed(self.group, removal.node)
        except Refused as error:
            self._tell(f"the Node object of {removal.node} stays: {error}", logging.WARNING)
        with self._operator(moving=False) as operator:
            operator.journal.mark_drain(removal.node, "ended")
        self.site.store.drop("removal", self.group)
        return removal.node

    def _keep(self, operator: Operator, removal: Removal) -> None:
        if removal.node in operator.observe().node_by_name:
            operator.undrain(removal.node)
            self._tell(f"{removal.node} stays in {self.group}, and its drain is undone")
        self.site.store.drop("removal", self.group)

    def _destroy(self, machine: str) -> None:
        clock = self.site.clock
        self._orchestrator.drop(self.group, [machine])
        deadline = clock.monotonic() + GONE_WITHIN
        while clock.monotonic() < deadline and not self.stop.for_good:
            with suppress(PlatformError):
                if not self._exists(machine):
                    return
            clock.sleep(LOOK_EVERY)
        waited = duration_text(clock.monotonic() - deadline + GONE_WITHIN)
        raise Uncertain(f"the machine {machine} is still there {waited} after it was dropped")

    def _machines_by_node(self, pool: Pool, named: str | None) -> dict[str, str]:
        """A machine that two nodes claim belongs to neither."""
        pairs = [(one.name, pool.machine_of(one)) for one in self._nodes.registered(self.group)]
        claims = [machine for _, machine in pairs]
        found = {name: one.id for name, one in pairs if one and claims.count(one) == 1}
        if found := {name: key for name, key in found.items() if named in (None, name)}:
            return found
        if not pairs:
            label = self.site.settings.scaling.node_label
            raise Refused(f"no node has the label {label}={self.group}, so none can be drained")
        names = listed([named] if named else [name for name, _ in pairs], "or")
        raise Refused(f"no one machine of {self.group} has the name or address of {names}")

    def _nodeless(self, pool: Pool) -> Machine | None:
        """One that failed to join or was lost. That no node fits proves it only where matching works."""
        own = [pool.machine_of(member) for member in self._nodes.registered(self.group)]
        spare = [one for one in pool.machines if one not in own]
        if not (spare := [one for one in spare if one.broken or (one.aliases and own)] if all(own) else []):
            return None
        taken = {name for one in self._nodes.everyone() for name in (one.name, one.address, *one.aliases)}
        spare = [one for one in spare if taken.isdisjoint(one.aliases)]
        return max(spare, key=lambda one: one.broken, default=None)

    def _why_in_use(self, operator: Operator, node: str) -> str | None:
        snapshot = operator.observe()
        if (found := snapshot.node_by_name.get(node)) and found.state == "online":
            return "somebody has lifted its cordon"
        left = [workload.id for workload in staying(snapshot, [node])]
        return f"it still has {listed(left)}" if left else None

    @contextmanager
    def _operator(self, *, moving: bool = True) -> Iterator[Operator]:
        site = self.site
        if moving and not self.turn.acquire(timeout=TURN_SECONDS):
            raise Busy("another node group is still being drained")
        try:
            with site.operator(site.settings, self.stop) as (_, operator):
                yield operator
        finally:
            if moving:
                self.turn.release()

    @property
    def _asks_first(self) -> bool:
        return self.site.settings.daemon.ask_first

    @property
    def _nodes(self) -> Nodes:
        if not (nodes := self.components.nodes):
            raise Refused("the config has no kubernetes section")
        return nodes

    @property
    def _orchestrator(self) -> Orchestrator:
        if not (found := self.components.orchestrators.get(self.orchestrator_name)):
            raise Refused(f"the config has no section scaling.{self.orchestrator_name}")
        return found

    def _pool(self) -> Pool:
        return self._orchestrator.pool(self.group)

    def _exists(self, machine: str) -> bool:
        return any(one.id == machine for one in self._pool().machines)

    def _go_on(self) -> None:
        if self.stop.requested:
            raise Busy(self.stop.reason)

    def _tell(self, text: str, level: int = logging.INFO) -> None:
        self.site.reporter.tell(level, "shrinking", text)
