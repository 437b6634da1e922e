"""Why a pod must not be evicted at all, or only for a drain."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain
from math import inf

from trimtab.config.kubernetes import KubernetesSettings, Risk
from trimtab.model.cause import MOST_LISTED, Cause, Remedy
from trimtab.model.kinds.kubernetes import EvictionRisk, NoEviction
from trimtab.platforms.kubernetes.reading.quantities import duration
from trimtab.platforms.kubernetes.reading.selectors import Labels
from trimtab.platforms.kubernetes.reading.specs import DEFAULT_SCHEDULER
from trimtab.platforms.kubernetes.reading.values import (
    OWNER_KINDS,
    REVISION,
    DisruptionBudget,
    KubernetesReading,
    Pod,
)

CRITICAL_PRIORITY = 2_000_000_000
NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
EVICT = "descheduler.alpha.kubernetes.io/evict"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DISPOSABLE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_EVICT = "karpenter.sh/do-not-evict"
NODE_OPT_OUTS = (DO_NOT_DISRUPT, NO_SCALE_DOWN, "karpenter.sh/do-not-consolidate")


def matches_any(text: str | None, patterns: Sequence[str]) -> bool:
    return text is not None and any(fnmatchcase(text, pattern) for pattern in patterns)


def unmatched_label(labels: Labels, wanted: Mapping[str, Sequence[str]]) -> str | None:
    return next((key for key, values in wanted.items() if not matches_any(labels.get(key), values)), None)


def undisrupted_for(pod: Pod, now: float) -> float:
    """The seconds for which Karpenter's annotation still protects it."""
    if (written := pod.annotations.get(DO_NOT_DISRUPT, "false").lower()) == "false":
        return 0
    seconds = duration(written)  # None for "true", or a slip in a wish to be left alone
    return inf if seconds is None else pod.started + seconds - now


def opt_outs(pod: Pod, now: float) -> Iterator[Cause]:
    notes = pod.annotations
    if NO_EVICTION in notes:
        yield Cause(NoEviction.ANNOTATED, annotation=NO_EVICTION)
    for key, value in ((SAFE_TO_EVICT, "false"), (DO_NOT_EVICT, "true")):
        if notes.get(key, "").lower() == value:
            yield Cause(NoEviction.ANNOTATED, annotation=key, value=value)
    if (left := undisrupted_for(pod, now)) == inf:
        yield Cause(NoEviction.ANNOTATED, annotation=DO_NOT_DISRUPT)
    elif left > 0:
        yield Cause(NoEviction.ANNOTATED_FOR_A_TIME, annotation=DO_NOT_DISRUPT, seconds=round(left))


def kept_volumes(pod: Pod, settings: KubernetesSettings) -> list[tuple[str, str]]:
    """The names and kinds of its local volumes whose loss nobody has accepted."""
    notes = pod.annotations
    if "local-storage" in settings.evict or EVICT in notes or notes.get(SAFE_TO_EVICT) == "true":
        return []
    disposable = [name.strip() for name in notes.get(DISPOSABLE_VOLUMES, "").split(",")]
    return [(name, kind) for name, kind in pod.spec.local_volumes if name not in disposable]


class Protections:
    """`surges` tells the pods whose replacement starts first, so that their going costs no availability."""

    def __init__(
        self, reading: KubernetesReading, settings: KubernetesSettings, surges: Callable[[Pod], bool]
    ) -> None:
        self._reading = reading
        self._settings = settings
        self._surges = surges
        self._ready: Counter[str] = Counter()  # by owner
        self._generations: dict[str, set[str]] = defaultdict(set)  # by owner: its controllers with pods
        self._users: dict[str, list[Pod]] = defaultdict(list)  # by volume
        self._healthy: Counter[str] = Counter()  # by budget
        self._budgets: dict[str, list[DisruptionBudget]] = {}  # by pod
        self._namespace_bar = cache(self._find_namespace_bar)
        for pod in reading.placed:
            if pod.terminating:
                continue
            self._budgets[pod.id] = reading.budgets_of(pod)
            for budget in self._budgets[pod.id]:
                self._healthy[budget.id] += pod.ready
            for _, volume in reading.volumes_of(pod):
                self._users[volume.name].append(pod)
            if pod.controller:
                self._ready[owner := reading.owner_id(pod)] += pod.ready
                self._generations[owner].add(pod.controller.uid)

    def bar(self, pod: Pod) -> Cause | None:
        """Why not even a drain evicts it, budgets aside."""
        opted_out = opt_outs(pod, self._reading.at)
        return next(chain(self._filters(pod), opted_out, self._no_successor(pod), self._data(pod)), None)

    def budget_bar(self, pod: Pod) -> Cause | None:
        budgets = self._budgets[pod.id]
        if not budgets or pod.pending or self._surges(pod):
            return None
        if len(budgets) > 1:
            return Cause(NoEviction.SEVERAL_PDBS, pdbs=(budget.id for budget in budgets))
        [budget] = budgets
        if not pod.ready and (budget.lets_unready_go or budget.healthy >= budget.desired > 0):
            return None
        if not budget.current:
            return Cause(NoEviction.PDB_NOT_COUNTED, pdb=budget.id)
        # Its status trails a replacement's readiness by a moment. The eviction itself has the last word.
        catching_up = self._healthy[budget.id] > max(budget.healthy, budget.desired) and budget.desired > 0
        if budget.allowed > 0 or catching_up:
            return None
        could_surge = budget.healthy == budget.desired == 1 and self._is_lone_in_deployment(pod)
        remedies = [Remedy("kubernetes.surge", True)] if could_surge and not self._settings.surge else []
        return Cause(
            NoEviction.PDB_BLOCKS,
            pdb=budget.id,
            healthy=budget.healthy,
            needed=budget.desired,
            remedies=remedies,
        )

    def caution(self, pod: Pod) -> Cause | None:
        """Why only a drain evicts it."""
        return next((reason for check in (self._unsettled, self._risks) for reason in check(pod)), None)

    def causes_downtime(self, pod: Pod) -> bool:
        return pod.ready and self._ready[self._reading.owner_id(pod)] == 1 and not self._surges(pod)

    def _is_lone_in_deployment(self, pod: Pod) -> bool:
        top = self._reading.top_controller(pod)
        return top is not None and top.kind == "Deployment" and self.causes_downtime(pod)

    def _accepts(self, risk: Risk, pod: Pod) -> bool:
        return risk in self._settings.evict or EVICT in pod.annotations

    def _filters(self, pod: Pod) -> Iterator[Cause]:
        if pod.id == self._reading.own_pod:
            yield Cause(NoEviction.OWN_POD)
        if reason := self._namespace_bar(pod.namespace):
            yield reason
        if key := unmatched_label(pod.labels, self._settings.labels):
            yield Cause(NoEviction.LABEL_NOT_MATCHED, label=key, setting="kubernetes.labels")
        for key, values in self._settings.ignore_labels.items():
            if matches_any(pod.labels.get(key), values):
                yield Cause(NoEviction.LABEL_IGNORED, label=key)

    def _find_namespace_bar(self, namespace: str) -> Cause | None:
        if self._settings.namespaces and not matches_any(namespace, self._settings.namespaces):
            return Cause(NoEviction.NAMESPACE_NOT_LISTED, namespace=namespace)
        if matches_any(namespace, self._settings.ignore_namespaces):
            return Cause(NoEviction.NAMESPACE_IGNORED, namespace=namespace)
        return None

    def _no_successor(self, pod: Pod) -> Iterator[Cause]:
        owner, spec = self._reading.owner_of(pod), self._reading.replacement(pod)
        if not pod.controller:
            yield Cause(NoEviction.NO_CONTROLLER)
        elif pod.controller.kind in OWNER_KINDS and (not owner or owner.deleting):
            yield Cause(NoEviction.CONTROLLER_GONE, controller=pod.controller.kind)
        if owner and owner.template_node:
            yield Cause(NoEviction.TEMPLATE_NODE_NAME, node=owner.template_node)
        if spec.scheduler != DEFAULT_SCHEDULER:
            yield Cause(NoEviction.OTHER_SCHEDULER, scheduler=spec.scheduler)
        if spec.unknown_fit:
            yield Cause(NoEviction.FIT_UNKNOWN, field=spec.unknown_fit)

    def _data(self, pod: Pod) -> Iterator[Cause]:
        volumes = dict(self._reading.volumes_of(pod))
        for name in pod.claims:
            claim, volume = self._reading.claims.get(f"{pod.namespace}/{name}"), volumes.get(name)
            if not claim or not volume or claim.deleting:
                yield Cause(NoEviction.CLAIM_UNBOUND, claim=name)
            elif volume.local:
                yield Cause(NoEviction.LOCAL_VOLUME, claim=name, node=pod.node)
            elif volume.one_node and (others := [one for one in self._users[volume.name] if one is not pod]):
                yield Cause(
                    NoEviction.VOLUME_SHARED,
                    claim=name,
                    workloads=[one.named for one in others[:MOST_LISTED]],
                    workloads_count=len(others),
                )
        for name, kind in kept_volumes(pod, self._settings):
            yield Cause(
                NoEviction.LOCAL_STORAGE, type=kind, volume=name, remedies=_acceptance("local-storage")
            )

    def _unsettled(self, pod: Pod) -> Iterator[Cause]:
        notes, owner = self._reading.nodes[pod.node].annotations, self._reading.owner_of(pod)
        for key in (DO_NOT_DISRUPT, NO_SCALE_DOWN):
            if notes.get(key) == "true":
                yield Cause(EvictionRisk.NODE_ANNOTATED, annotation=key)
        if pod.priority >= CRITICAL_PRIORITY and "system-critical" not in self._settings.evict:
            yield Cause(EvictionRisk.SYSTEM_CRITICAL, remedies=_acceptance("system-critical"))
        if not pod.ready:
            yield Cause(EvictionRisk.POD_NOT_READY)
        if not owner:
            return
        outdated = owner.revision not in ("", pod.labels.get(REVISION, owner.revision))
        if outdated or not owner.template_labels.items() <= pod.labels.items():
            yield Cause(EvictionRisk.TEMPLATE_CHANGED)
        if len(self._generations[self._reading.owner_id(pod)]) > 1:
            yield Cause(EvictionRisk.ROLLOUT_UNDER_WAY)

    def _risks(self, pod: Pod) -> Iterator[Cause]:
        owner = self._reading.owner_of(pod)
        if pod.namespace == "kube-system" and not self._accepts("kube-system", pod):
            yield Cause(EvictionRisk.KUBE_SYSTEM, remedies=_acceptance("kube-system"))
        if pod.controller and not owner and EVICT not in pod.annotations:
            yield Cause(EvictionRisk.CONTROLLER_UNKNOWN, controller=pod.controller.kind)
        if owner and owner.kind == "Job":
            if not self._accepts("jobs", pod):
                yield Cause(EvictionRisk.JOB_LOSES_WORK, remedies=_acceptance("jobs"))
        elif self.causes_downtime(pod) and not self._accepts("single-replicas", pod):
            yield Cause(EvictionRisk.SINGLE_REPLICA, remedies=_acceptance("single-replicas"))


@cache
def _acceptance(risk: Risk) -> tuple[Remedy]:
    return (Remedy("kubernetes.evict", risk),)
