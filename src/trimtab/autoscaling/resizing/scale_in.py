"""Takes machines out of a node group: choose, drain them together, and destroy them one by one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from trimtab.autoscaling.errors import NotDrained, NotRemoved, ResizeError
from trimtab.autoscaling.machine_gate import against_nodeless
from trimtab.autoscaling.machines import Matching
from trimtab.autoscaling.resizing.candidates import choose_nodes, why_none_goes, why_out
from trimtab.autoscaling.resizing.group import ResizedGroup
from trimtab.autoscaling.resizing.removals import Removals, ScaleInState
from trimtab.cluster.cluster import Cluster
from trimtab.config.kubernetes import AssumedKubernetes
from trimtab.execution.errors import Busy, reason_of
from trimtab.model.cause import Cause, Reason, parts_of
from trimtab.model.errors import PlatformError, Refused, Transient, TrimtabError
from trimtab.model.kinds.scaling import (
    Shrink,
    ShrinkObstacle,
)
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.kubernetes.kubeconfig import sign_of_cluster


@dataclass(frozen=True, slots=True)
class ScaleIn:
    """One shrinking of one node group."""

    group: ResizedGroup
    passed_over: list[Cause] = field(default_factory=list)  # why other nodes did not go instead

    def shrink(self, count: int, named: Sequence[str], preference: Mapping[str, float]) -> Iterator[Cause]:
        """Yields a cause for each node or machine that has gone."""
        yield from self._removals.settle()
        left = list(named)
        while (surplus := self.group.surplus(pool := self.group.pool(), count)) > 0:
            self.group.go_on()
            matching, _ = self.group.match(pool)
            nodeless = {} if named else self._nodeless(matching)
            if free := next((key for key, cause in nodeless.items() if not cause), None):
                try:
                    self.group.destroy(free)
                except (Refused, Transient):  # the next try goes on without it, and healing sees to it
                    self.group.registry.amend(free, superseded=True)
                    raise
                yield Cause(Shrink.NODELESS_REMOVED, machine=free)
                continue
            machines = self._machines_by_node(matching, left[:surplus])
            kept = list(filter(None, nodeless.values()))
            for removed in self._remove(machines, surplus, 0 if named else count, kept, preference):
                left = [name for name in left if name not in removed["nodes"]]
                yield removed
            if named and not left:
                return

    def shrink_without_cluster(self, count: int) -> Iterator[Cause]:
        """With k8s in m_dryrun. Only where nothing points to a cluster are machines taken to be no nodes."""
        kubernetes = self.group.runtime.settings.kubernetes
        if kubernetes and not isinstance(kubernetes, AssumedKubernetes):
            raise ResizeError(Cause(ShrinkObstacle.DRY_RUN_HIDES_NODES))
        if sign := sign_of_cluster():
            raise ResizeError(Cause(ShrinkObstacle.DRY_RUN_MAY_HIDE_NODES, sign=sign))
        if self.group.asks_first:
            raise ResizeError(Cause(ShrinkObstacle.DRY_RUN_NEEDS_APPROVAL))
        for machine in reversed(self.group.pool().machines[count:]):  # the last first, as under Policy Keeper
            self.group.go_on()
            self.group.destroy(machine.id)
            yield Cause(Shrink.REMOVED_UNDRAINED, machine=machine.id)

    def _remove(
        self,
        machines: Mapping[str, str],
        most: int,
        working: int,
        nodeless: Sequence[Cause],
        preference: Mapping[str, float],
    ) -> Iterator[Cause]:
        """Up to `most` of these nodes, of which `working` must stay and work."""
        relief = self.group.runtime.relief_of_hosts() if len(machines) > most else {}
        # Relief is below 1, so a failed drain outweighs it.
        preference = {node: preference.get(node, 0) + relief.get(node, 0) for node in machines}
        with self.group.open_cluster() as cluster:
            snapshot = cluster.observe()
            most = min(most, _spare(snapshot, list(machines), working, nodeless))
            barred = sorted(machines.keys() & cluster.barred(snapshot))
            # One that the brake has barred takes no pods, so no node that works goes in its place.
            nodes, _ = self._choose(cluster, snapshot, barred or list(machines), most, preference)
            self.passed_over.extend(nodeless)
            self._require_droppable({node: machines[node] for node in nodes})
            with cluster.locked():
                cluster.adopt()
                cluster.tidy()
                # The checks and the lock took their time.
                nodes, plan = self._choose(cluster, cluster.observe(), nodes, len(nodes), preference)
                self.group.go_on()
                removals = [
                    ScaleInState(self.group.orchestrator_name, machines[node], node) for node in nodes
                ]
                self._drain(cluster, removals, plan)
        yield from self._destroy_drained(removals)

    def _require_droppable(self, machines: Mapping[str, str]) -> None:
        """Names the nodes whose machines are not, so that others go first the next time."""
        try:
            self.group.orchestrator.check_drop(self.group.name, list(machines.values()))
        except (Refused, Transient) as error:
            nodes = [
                node for node, key in machines.items() if len(machines) == 1 or self.group.why_no_drop(key)
            ]
            raise NotRemoved(nodes or list(machines), reason_of(error)) from error

    def _choose(
        self,
        cluster: Cluster,
        snapshot: Snapshot,
        nodes: Sequence[str],
        most: int,
        preference: Mapping[str, float],
    ) -> tuple[Sequence[str], Plan]:
        if self.group.asks_first:
            empty = set(nodes) - {workload.node for workload in snapshot.workloads}
            preference, most = {**preference, **dict.fromkeys(empty, math.inf)}, 1
        goal, plan_for = self.group.settings.for_inner().goal(), partial(cluster.plan_on, snapshot)
        choice = choose_nodes(snapshot, goal, nodes, most, plan_for, preference)
        if (plan := choice.plan) is None:
            self.passed_over.clear()  # the error names them
            raise ResizeError(why_none_goes(choice.obstacles))
        if self.group.asks_first and plan.moves:
            raise ResizeError(
                Cause(
                    ShrinkObstacle.REMOVAL_NEEDS_APPROVAL,
                    nodes=choice.nodes,
                    moves=len(plan.moves),
                    platform=snapshot.platform,
                )
            )
        self.passed_over.extend(choice.causes)
        return choice.nodes, plan

    def _drain(self, cluster: Cluster, removals: Sequence[ScaleInState], plan: Plan) -> None:
        for removal in removals:
            self._removals.store(removal)
        nodes = blamed = [one.node for one in removals]
        self.group.tell(Cause(Shrink.DRAINING_TO_SHRINK, nodes=nodes, group=self.group.name))
        try:
            report = cluster.drain(plan, replan=not self.group.asks_first)
            staying = [entry for entry in report.unresolved if entry.purpose == "drain"]
            why: list[Reason] = [] if report.ok else [report.verdict, *(one.reason for one in staying[:1])]
            why = [self.group.stop.reason] if self.group.stop.requested else why
            blamed = [node for node in nodes if any(entry.node == node for entry in staying)] or nodes
        except TrimtabError as error:
            why = [reason_of(error)]
        if why:
            with suppress(PlatformError, Busy):  # the removals then stay stored, and are settled later
                self._removals.keep(cluster, removals)
            raise NotDrained(blamed, *why)

    def _destroy_drained(self, removals: Sequence[ScaleInState]) -> Iterator[Cause]:
        try:
            for removal in removals:
                if why := self._removals.why_not_now(removal):
                    raise NotDrained([removal.node], why)
                self.group.go_on()
                self._removals.store(replace(removal, drained=True))
                yield self._removals.finish(removal, is_retry=False)
        except TrimtabError:
            with suppress(PlatformError, Busy):  # they are settled later
                self._removals.give_back([one for one in self._removals.stored() if not one.drained])
            raise

    def _nodeless(self, matching: Matching) -> dict[str, Cause | None]:
        """By machine that failed to join or was lost, broken ones first: why it must stay, if it must."""
        counted = (one for one in matching.pool.machines if not matching.record_of(one).superseded)
        spare = sorted(filter(matching.has_no_node, counted), key=lambda one: not one.broken)
        if not spare:
            return {}
        snapshot = self.group.observe()
        return {
            one.id: against_nodeless(self.group.nodes, snapshot, one, matching.record_of(one))
            for one in spare
        }

    def _machines_by_node(self, matching: Matching, named: Sequence[str]) -> dict[str, str]:
        if found := {
            one.name: key for key, one in matching.node_of.items() if one.name in named or not named
        }:
            return found
        if not matching.nodes:
            raise ResizeError(Cause(ShrinkObstacle.NO_NODE_FOUND, group=self.group.name))
        names = named or [one.name for one in matching.nodes]
        raise ResizeError(Cause(ShrinkObstacle.NO_MACHINE_MATCHES, group=self.group.name, nodes=names))

    @property
    def _removals(self) -> Removals:
        return Removals(self.group)


def _spare(snapshot: Snapshot, nodes: Sequence[str], count: int, nodeless: Sequence[Cause]) -> int:
    """A machine that is out counts for the orchestrator, but must not take the place of one that works."""
    out = [why for name in sorted(nodes) if (why := why_out(snapshot, name))]
    working = len(nodes) - len(out)
    if not ((out or nodeless) and working):
        return len(nodes)
    if working <= count:
        given = Cause.all(*out, *nodeless, most=3)
        raise ResizeError(Cause(ShrinkObstacle.TOO_FEW_WORKING, *parts_of(given), count=count))
    return working - count
