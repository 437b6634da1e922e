"""Chooses how a replacement is led to its target. Pure.

The strongest means at hand is always used, so no choice depends on how the scheduler would rank the nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.kinds.steering import Unsteerable
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.selectors import Taint
from trimtab.platforms.kubernetes.reading.specs import DEFAULT_SCHEDULER, Spec
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod

HOSTNAME = "kubernetes.io/hostname"
OUR_TAINT = Taint(marks.STEERING_TAINT, "", "PreferNoSchedule")
ALL_ARE_SCORED = 100  # of more feasible nodes than this, the scheduler scores only a sample
SHORTLIST = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class SteeringMeans:
    """What a run can steer with."""

    webhook: bool
    why_no_taints: Cause | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SteeringPlan:
    """How one replacement is steered. The empty one is for a target that has no rival."""

    tainted: tuple[str, ...] = ()
    webhook: bool = False
    shortlist: tuple[str, ...] = ()  # the only nodes that the webhook allows

    def __str__(self) -> str:
        if not (self.webhook or self.tainted):
            return "left to the scheduler"
        return f"steered by {'the webhook' if self.webhook else 'soft taints'}"


def choose(
    reading: KubernetesReading,
    pod: Pod,
    target: KubernetesNode,
    feasible: Sequence[KubernetesNode],
    means: SteeringMeans,
) -> SteeringPlan | Cause:
    """Or why it cannot be steered there."""
    spec = reading.replacement(pod)
    rivals = [node for node in feasible if node.name != target.name]
    if not rivals:
        return SteeringPlan()
    if spec.scheduler != DEFAULT_SCHEDULER:
        return Cause(Unsteerable.SCHEDULER_UNKNOWN, scheduler=spec.scheduler)
    own = _soft_taints(spec, target)
    if any(_soft_taints(spec, node) < own for node in rivals):
        return Cause(Unsteerable.TARGET_TAINTED, target=target.name)
    is_held_off = _holds_off(reading, pod, target)
    if is_held_off and not all(_holds_off(reading, pod, node) for node in rivals):
        return Cause(Unsteerable.OLD_POD_REPELS, target=target.name)
    if means.webhook:
        return _by_webhook(spec, target, rivals)
    if why := why_no_taints(reading, pod, len(rivals) + 1, means):
        return why
    if is_held_off:
        return Cause(Unsteerable.PLACED_LATE)
    # Taints count in proportion to the most that any node has, so a second one would weaken all the others.
    return SteeringPlan(tainted=tuple(node.name for node in rivals if _soft_taints(spec, node) == own))


def why_no_taints(reading: KubernetesReading, pod: Pod, nodes: int, means: SteeringMeans) -> Cause | None:
    """Whatever its target. `nodes` is the number of those that could take it."""
    if nodes > ALL_ARE_SCORED:
        return Cause(Unsteerable.TOO_MANY_NODES, limit=ALL_ARE_SCORED)
    if reading.replacement(pod).tolerates(OUR_TAINT):
        return Cause(Unsteerable.TOLERATES_ALL_TAINTS)
    owner = reading.owner_of(pod)
    is_prompt = owner and owner.kind in ("ReplicaSet", "ReplicationController")
    if not is_prompt or any(volume.one_pod for _, volume in reading.volumes_of(pod)):
        return Cause(Unsteerable.PLACED_LATE)
    return means.why_no_taints


def _by_webhook(spec: Spec, target: KubernetesNode, rivals: Sequence[KubernetesNode]) -> SteeringPlan | Cause:
    if len(rivals) < ALL_ARE_SCORED:
        return SteeringPlan(webhook=True)
    # Hard spread counts only the nodes of a shortlist. Within one domain that does no harm.
    hard = [each for each in spec.spreads if each.hard and each.honours_affinity]
    if any(each.min_domains > 1 for each in hard):
        return Cause(Unsteerable.MIN_DOMAINS, limit=ALL_ARE_SCORED)
    keys = {each.topology for each in hard} - {HOSTNAME}
    spare = [one.name for one in rivals if all(one.labels.get(key) == target.labels.get(key) for key in keys)]
    if not spare:  # should the target fill up, the pod would stay Pending
        return Cause(Unsteerable.TARGET_ALONE_IN_DOMAIN, limit=ALL_ARE_SCORED, target=target.name)
    return SteeringPlan(webhook=True, shortlist=(target.name, *spare[: SHORTLIST - 1]))


def _soft_taints(spec: Spec, node: KubernetesNode) -> int:
    return sum(not (one.is_hard or one.key == OUR_TAINT.key or spec.tolerates(one)) for one in node.taints)


def _holds_off(reading: KubernetesReading, pod: Pod, node: KubernetesNode) -> bool:
    """Whether the pod's anti-affinity keeps its own replacement off this node for as long as it is ending."""
    home = reading.nodes[pod.node].labels
    return not pod.keeps_its_name and any(
        term.topology in home
        and node.labels.get(term.topology) == home[term.topology]
        and term.matches(pod.namespace, pod.labels, reading.namespaces)
        for term in reading.replacement(pod).apart
    )
