"""Keeps the steering of each move in place from just before its eviction until its replacement is placed."""

import uuid
from contextlib import suppress
from dataclasses import dataclass

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Transient
from trimtab.platforms.kubernetes.client import Answered, Denied, KubernetesClient
from trimtab.platforms.kubernetes.eviction import api
from trimtab.platforms.kubernetes.leases import LeaseObjects
from trimtab.platforms.kubernetes.objects import server_now
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.platforms.kubernetes.steering import taints
from trimtab.platforms.kubernetes.steering.admission import PROBE, WebhookOrder, WebhookOrders, namespace_in
from trimtab.platforms.kubernetes.steering.methods import SteeringMethod, SteeringPlan
from trimtab.platforms.kubernetes.steering.scheduler_inputs import keeps_its_name


@dataclass(frozen=True, slots=True)
class ActiveSteering:
    """The steering that is in force for one eviction."""

    owner: str  # its UID
    target: str
    tactic: SteeringPlan
    ends: float  # monotonic
    armings: WebhookOrders | None


class Steerer:
    """Sets and removes the taints and webhook orders that steer a replacement pod."""

    def __init__(self, client: KubernetesClient, settings: KubernetesSettings, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._run = uuid.uuid4().hex[:8]
        self._courses: dict[str, ActiveSteering] = {}  # by the pod's id
        self._may_taint, self._may_arm, self._trusts_predictions = settings.steering.taints, True, True
        self._armings: WebhookOrders | None = None

    def means(self, pod: Pod, *, webhook: bool) -> SteeringMethod:
        # A prediction is for now and for one pod: not for a successor that comes later, or beside another.
        trust = self._trusts_predictions and not keeps_its_name(pod) and not self._courses
        return SteeringMethod(taints=self._may_taint, webhook=webhook and self._may_arm, trust=trust)

    def webhook_answers(self, pod: Pod) -> bool | None:
        """Whether the API server reaches one now; None if this login may not find out."""
        self._armings = None
        try:
            api.rehearse(self._client, pod, {PROBE: self._run})
        except Denied:
            return None
        except Answered as error:
            if self._may_arm and (namespace := namespace_in(str(error))):
                self._armings = WebhookOrders(LeaseObjects(self._client, namespace, self._clock), self._now)
        return self._armings is not None

    def in_the_way(self, target: str, tactic: SteeringPlan | None) -> str | None:
        """The pod whose steering would spoil this, or be spoilt by it."""
        for pod_id, other in self._courses.items():
            both = (tactic or SteeringPlan(), other.tactic)
            apart = all(each.preferred and not each.tainted for each in both)
            alike = target == other.target and all(each.preferred or each.tainted for each in both)
            if not (apart or alike):
                return pod_id
        return None

    def begin(self, pod: Pod, target: str, tactic: SteeringPlan, seconds: float) -> None:
        """Leaves nothing in place if it fails. What this login may not do is not tried again."""
        owner, until = pod.controller.uid if pod.controller else "", self._now() + seconds
        armings = self._armings if tactic.preferred else None
        self._courses[pod.id] = ActiveSteering(
            owner, target, tactic, self._clock.monotonic() + seconds, armings
        )
        is_arming = False
        try:
            taints.put(self._client, tactic.tainted, self._run, until)
            if armings:
                is_arming, name = True, pod.name if keeps_its_name(pod) else ""
                armings.arm(
                    owner, WebhookOrder(target=target, shortlist=tactic.shortlist, name=name, until=until)
                )
        except PlatformError as error:
            self.abandon(pod.id)
            if isinstance(error, NotPermitted):
                self._may_arm &= not is_arming
                self._may_taint &= is_arming
            raise Transient(f"its replacement could not be steered: {error}") from error

    def end(self, pod_id: str, landed_on: str | None = None) -> None:
        """If it raises, it can be called again."""
        if not (course := self._courses.get(pod_id)):
            return
        if course.tactic == SteeringPlan() and landed_on not in (None, course.target):
            self._trusts_predictions = False  # this scheduler weighs something that we do not
        needed = {
            node for other in self._courses.values() if other is not course for node in other.tactic.tainted
        }
        free = [node for node in course.tactic.tainted if node not in needed]
        taints.remove(self._client, free, lambda value: value.startswith(self._run))
        if course.armings:
            course.armings.take(lambda owner, _: owner == course.owner)
        del self._courses[pod_id]

    def end_if_expired(self, pod_id: str) -> None:
        if pod_id in self._courses and self._clock.monotonic() >= self._courses[pod_id].ends:
            self.end(pod_id)

    def abandon(self, *pod_ids: str) -> None:
        """All, if none is named. What cannot be removed now is left to the sweep."""
        for pod_id in pod_ids or list(self._courses):
            with suppress(PlatformError):
                self.end(pod_id)
            self._courses.pop(pod_id, None)

    def _now(self) -> float:
        return server_now(self._client, self._clock)
