"""One look at the cluster, and what it means for a move."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice

from trimtab.model.cause import Cause
from trimtab.model.errors import Refused, Transient
from trimtab.model.goal import Hold
from trimtab.model.kinds.steering import Unsteerable
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod
from trimtab.platforms.kubernetes.steering import bystanders, methods
from trimtab.platforms.kubernetes.steering.feasible_nodes import FeasibleNodes
from trimtab.platforms.kubernetes.steering.methods import SteeringMeans, SteeringPlan
from trimtab.platforms.kubernetes.steering.steerer import Steerer
from trimtab.text.say import say

MOST_SILENT = 4  # namespaces in which no webhook answers, before there is taken to be none


class ClusterView:
    """The latest read of a cluster, as evictions consult it."""

    def __init__(
        self,
        reading: KubernetesReading,
        snapshot: Snapshot,
        surging: Collection[str],
        steerer: Steerer,
        *,
        unattended: bool,
    ) -> None:
        self.reading, self.snapshot, self.surging = reading, snapshot, surging
        self._steerer = steerer
        self._unattended = unattended
        self._webhook_answers: dict[str, bool | None] = {}  # by namespace, as it may leave some alone

    def pod(self, move: Move) -> Pod:
        pod = self.reading.pods.get(move.workload)
        if pod is None or pod.node != move.source:
            raise Transient(f"it is no longer on {move.source}")
        return pod

    def steering(self, move: Move) -> SteeringPlan | None:
        """None for a drain that cannot be steered: any other node will do."""
        pod = self.pod(move)
        if any(node.name == move.target for node in self._feasible.of(pod)):
            plan = self._choose(move, unknown=False)
        else:
            plan = Cause(Unsteerable.TARGET_INFEASIBLE, target=move.target)
        if isinstance(plan, SteeringPlan):
            return plan
        if move.purpose != "drain":
            raise Refused(say(plan))
        return None

    @cached_property
    def busy_owner(self) -> Cause | None:
        return bystanders.busy_owner(self.reading)

    def holds_against(self, moves: Sequence[Move], leaving: Collection[str]) -> list[Hold]:
        """One that fails takes its like along, or the planner would try them one by one."""
        judged = {
            move.workload: self._why_back(move) if move.source in leaving else self._why_astray(move)
            for move in moves
        }
        holds = [Hold(workload=key, reason=reason) for key, reason in judged.items() if reason]
        if not holds:
            return []
        means = self._means(self.reading.pods[holds[0].workload], unknown=True)
        if means.webhook or self._answers_elsewhere():
            return holds
        return holds + [
            Hold(workload=workload.id, reason=reason)
            for workload, nodes in self._with_allowed_nodes()
            if workload.id not in judged and workload.node not in leaving
            if (reason := methods.why_no_taints(self.reading, self.reading.pods[workload.id], nodes, means))
        ]

    def _why_back(self, move: Move) -> Cause | None:
        """The cordon turns all other pods away. A person's drain takes the chance, as kubectl's does."""
        spec = self.reading.replacement(self.reading.pods[move.workload])
        if not (self._unattended and spec.tolerates(CORDON) and self._why_astray(move)):
            return None
        return Cause(Unsteerable.WOULD_COME_BACK, Cause(Unsteerable.TOLERATES_CORDON), source=move.source)

    def _why_astray(self, move: Move) -> Cause | None:
        """The target need not have room yet, as earlier moves may make it."""
        plan = self._choose(move, unknown=True)
        return plan if isinstance(plan, Cause) else None

    def _choose(self, move: Move, *, unknown: bool) -> SteeringPlan | Cause:
        pod = self.reading.pods[move.workload]
        if not (target := self.reading.nodes.get(move.target)):
            return Cause(Unsteerable.TARGET_INFEASIBLE, target=move.target)
        means = self._means(pod, unknown=unknown)
        return methods.choose(self.reading, pod, target, self._feasible.of(pod), means)

    def _with_allowed_nodes(self) -> Iterator[tuple[Workload, int]]:
        """Each movable workload, and how many online nodes its pins allow."""
        online = frozenset(node.name for node in self.snapshot.nodes if node.state == "online")
        sets = {name: frozenset(nodes) for name, nodes in self.snapshot.node_sets.items()}
        for workload in self.snapshot.workloads:
            if workload.movable:
                pins = (pin.nodes for pin in workload.pins if pin.strict and not pin.guessed)
                allowed = online.intersection(*(sets[one] if isinstance(one, str) else one for one in pins))
                yield workload, len(allowed)

    def _means(self, pod: Pod, *, unknown: bool) -> SteeringMeans:
        """`unknown`: what to assume of the webhook where the login may not evict, and so only plans."""
        known = self._webhook_answers
        if pod.namespace not in known and not self._has_no_webhook():
            known[pod.namespace] = self._steerer.webhook_answers(pod)
        answers = known.get(pod.namespace, False)
        return self._steerer.means(webhook=unknown if answers is None else answers)

    def _has_no_webhook(self) -> bool:
        answers = self._webhook_answers.values()
        return len(answers) >= MOST_SILENT and all(each is False for each in answers)

    def _answers_elsewhere(self) -> bool:
        pods = (self.reading.pods[one.id] for one in self.snapshot.workloads if one.movable)
        samples = {pod.namespace: pod for pod in pods}.values()
        return any(self._means(pod, unknown=False).webhook for pod in islice(samples, MOST_SILENT))

    @cached_property
    def _feasible(self) -> FeasibleNodes:
        return FeasibleNodes(self.reading, self.snapshot)
