"""One look at the cluster, and what it means for a move."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from trimtab.model.cause import Cause
from trimtab.model.errors import Refused, Transient
from trimtab.model.goal import Hold
from trimtab.model.kinds.kubernetes import Unsteerable
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.planning.placement import Placement
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod
from trimtab.platforms.kubernetes.steering import methods
from trimtab.platforms.kubernetes.steering.methods import SchedulerInput, SteeringMethod, SteeringPlan
from trimtab.platforms.kubernetes.steering.scheduler_inputs import SchedulerInputs, heeds_taints
from trimtab.platforms.kubernetes.steering.steerer import Steerer
from trimtab.text.say import say


class ClusterView:
    """The latest read of a cluster, as evictions consult it."""

    def __init__(
        self, reading: KubernetesReading, snapshot: Snapshot, surging: Collection[str], steerer: Steerer
    ) -> None:
        self.reading, self.snapshot, self.surging = reading, snapshot, surging
        self._steerer = steerer
        self._contest_of: dict[tuple[object, ...], SchedulerInput] = {}
        self._has_probed = False
        self._webhook_answers: bool | None = None

    def pod(self, move: Move) -> Pod:
        pod = self.reading.pods.get(move.workload)
        if pod is None or pod.node != move.source:
            raise Transient(f"it is no longer on {move.source}")
        return pod

    def tactic(self, move: Move) -> SteeringPlan | None:
        """None for a drain that cannot be steered: any other node will do."""
        pod = self.pod(move)
        contest, means = self._contest(pod), self._means(pod, unknown=False)
        if tactic := methods.choose(contest, move.target, means):
            return tactic
        if move.purpose != "drain":
            raise Refused(say(methods.why_none(contest, move.target, means)))
        if move.source in methods.leaders(contest):
            raise Refused(say(Cause(Unsteerable.WOULD_COME_BACK, source=move.source)))
        return None

    def holds_against(self, moves: Sequence[Move], leaving: Collection[str]) -> list[Hold]:
        """One that fails takes its like along, or the planner would try them one by one."""
        judged: dict[str, Cause | None] = {}
        earlier: dict[str, list[Move]] = defaultdict(list)  # by owner, whose pods move in turn
        for move in moves:
            siblings = earlier[self.reading.owner_id(self.reading.pods[move.workload])]
            reason = self._why_back(move) if move.source in leaving else self._why_astray(move, siblings)
            judged[move.workload] = reason
            siblings += [] if reason else [move]
        failed = {key: reason for key, reason in judged.items() if reason}
        if not failed:
            return []
        means = self._means(self.reading.pods[next(iter(failed))], unknown=True)
        holds = [Hold(workload=key, reason=reason) for key, reason in failed.items()]
        if means.webhook:
            return holds
        why_hopeless = self._hopeless(means)
        return holds + [
            Hold(workload=workload.id, reason=reason)
            for workload in self.snapshot.workloads
            if workload.id not in judged and workload.node not in leaving
            if workload.movable and (reason := why_hopeless(self.reading.pods[workload.id]))
        ]

    def _why_back(self, move: Move) -> Cause | None:
        """The cordon turns all other pods away."""
        pod = self.reading.pods[move.workload]
        if not (self.reading.replacement(pod).tolerates(CORDON) and self._why_astray(move)):
            return None
        if move.source not in methods.leaders(self._contest(pod)):
            return None
        return Cause(Unsteerable.WOULD_COME_BACK, Cause(Unsteerable.TOLERATES_CORDON), source=move.source)

    def _why_astray(self, move: Move, after: Sequence[Move] = ()) -> Cause | None:
        pod = self.reading.pods[move.workload]
        contest = self._contest(pod, after).with_room_on(move.target)  # earlier moves may have to make it
        if methods.choose(contest, move.target, self._steerer.means(pod, webhook=False)):
            return None
        means = self._means(pod, unknown=True)
        if means.webhook and methods.choose(contest, move.target, means):
            return None
        return methods.why_none(contest, move.target, means)

    def _hopeless(self, means: SteeringMethod) -> Callable[[Pod], Cause | None]:
        online = frozenset(node.name for node in self.snapshot.nodes if node.state == "online")
        sets: Mapping[str, frozenset[str]] = {
            name: frozenset(nodes) for name, nodes in self.snapshot.node_sets.items()
        }

        def why(pod: Pod) -> Cause | None:
            pins = (pin.nodes for pin in self.snapshot.workload_by_id[pod.id].pins if pin.strict)
            allowed = online.intersection(*(sets[one] if isinstance(one, str) else one for one in pins))
            if len(allowed) > methods.ALL_ARE_SCORED:
                return methods.TOO_MANY
            if means.taints and not heeds_taints(self.reading.replacement(pod)):
                return methods.TOLERATES_ALL
            return None

        return why

    def _means(self, pod: Pod, *, unknown: bool) -> SteeringMethod:
        """`unknown`: what to assume of the webhook where the login may not evict, and so only plans."""
        if not self._has_probed:
            self._webhook_answers, self._has_probed = self._steerer.webhook_answers(pod), True
        answers = self._webhook_answers
        return self._steerer.means(pod, webhook=unknown if answers is None else answers)

    def _contest(self, pod: Pod, after: Sequence[Move] = ()) -> SchedulerInput:
        key = (pod.id, *((move.workload, move.target) for move in after))
        if key not in self._contest_of:
            stays = pod.id in self.surging
            self._contest_of[key] = self._contests.of(pod, self._barred(pod), stays=stays, after=after)
        return self._contest_of[key]

    def _barred(self, pod: Pod) -> set[str]:
        workload = self.snapshot.workload_by_id.get(pod.id)
        if not workload or not (workload.pins or self._placement.rules_of(pod.id)):
            return set()
        return {
            node.name
            for node in self.snapshot.nodes
            if node.name != pod.node
            if any(one.kind in ("rule", "pin") for one in self._placement.objections(workload, node.name))
        }

    @cached_property
    def _contests(self) -> SchedulerInputs:
        return SchedulerInputs(self.reading)

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self.snapshot)
