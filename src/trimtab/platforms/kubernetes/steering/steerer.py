"""Puts the steering of each move in place just before its eviction, and takes it away again."""

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.cause import Cause, Remedy
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Refused, Transient
from trimtab.model.kinds.steering import Bystanders, Unsteerable
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Answered, Denied, KubernetesClient
from trimtab.platforms.kubernetes.eviction import api
from trimtab.platforms.kubernetes.eviction.replacement import Sighting
from trimtab.platforms.kubernetes.leases import LeaseObjects
from trimtab.platforms.kubernetes.objects import server_now
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.platforms.kubernetes.steering import bystanders, node_marks
from trimtab.platforms.kubernetes.steering.admission import PROBE, WebhookOrder, WebhookOrders, namespace_in
from trimtab.platforms.kubernetes.steering.methods import SteeringMeans, SteeringPlan

PLACING_SECONDS = 60  # for a replacement to be made and given a node, once the old pod has ended
TAINT_SECONDS = 10  # the longest that taints stand after an eviction
PAUSE = 0.02
REFUSAL_SECONDS = 3600  # after which a daemon tries again what the cluster has refused


@dataclass(frozen=True, slots=True, kw_only=True)
class ActiveSteering:
    """The steering that is in force for one eviction."""

    owner: str  # its UID
    target: str
    tainted: tuple[str, ...]
    residents: frozenset[str]  # the UIDs of the target's pods before the taints
    orders: WebhookOrders | None
    label: str  # the key that marks the target for the webhook's pod
    ends: float  # monotonic


class Steerer:
    """Sets and removes the taints and webhook orders that steer a replacement pod."""

    def __init__(self, client: KubernetesClient, settings: KubernetesSettings, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._run = uuid.uuid4().hex[:8]
        self._active: dict[str, ActiveSteering] = {}  # by the pod's id
        self._may_taint, self._may_arm = settings.steering.taints, True
        self._taints_refused: tuple[Cause | None, float] = None, -math.inf  # why, and until when that stands
        self._orders: WebhookOrders | None = None

    def means(self, *, webhook: bool) -> SteeringMeans:
        refusal, until = self._taints_refused
        why = refusal if self._clock.monotonic() < until else None
        if not self._may_taint:
            why = Cause(Unsteerable.TAINTS_OFF, remedies=[Remedy("kubernetes.steering.taints", True)])
        return SteeringMeans(webhook=webhook and self._may_arm, why_no_taints=why)

    def webhook_answers(self, pod: Pod) -> bool | None:
        """Whether the API server asks one about this pod; None if this login may not find out."""
        try:
            api.rehearse(self._client, pod, {PROBE: self._run})
        except Denied:
            return None
        except Answered as error:
            if self._may_arm and (namespace := namespace_in(str(error))):
                self._orders = WebhookOrders(LeaseObjects(self._client, namespace, self._clock), self._now)
                return True
        return False

    def waiting_pod(self) -> Cause | None:
        """One that taints would draw along if they were set now."""
        pods = bystanders.unscheduled(self._client, self._now())
        return Cause(Bystanders.POD_UNSCHEDULED, workload=pods[0].named) if pods else None

    def begin(self, pod: Pod, target: str, plan: SteeringPlan, grace: float) -> Cause | None:
        """Returns why not, if the cluster refuses the taints. Leaves nothing in place if it fails."""
        seconds = PLACING_SECONDS + grace * plan.webhook
        residents = bystanders.pods_on(self._client, target) if plan.tainted else ()
        self._active[pod.id] = active = ActiveSteering(
            owner=pod.controller.uid if pod.controller else "",
            target=target,
            tainted=plan.tainted,
            residents=frozenset(one.uid for one in residents),
            orders=self._orders if plan.webhook else None,
            label=marks.TARGET + uuid.uuid4().hex[:8],
            ends=self._clock.monotonic() + seconds,
        )
        until = self._now() + seconds
        try:
            node_marks.taint(self._client, plan.tainted, self._run, until)
            if active.orders:
                with suppress(Refused):  # the webhook's preference is left
                    node_marks.label(self._client, target, active.label, f"{self._run}.{until:.0f}")
                name = pod.name if pod.keeps_its_name else ""
                order = WebhookOrder(
                    target=target,
                    label=active.label,
                    shortlist=plan.shortlist,
                    namespace=pod.namespace,
                    name=name,
                    until=until,
                )
                active.orders.arm(active.owner, order)
        except PlatformError as error:
            self.abandon(pod.id)
            if isinstance(error, Refused) and plan.tainted:
                why = Cause(Unsteerable.TAINTS_REFUSED, str(error))
                self._taints_refused = why, self._clock.monotonic() + REFUSAL_SECONDS
                return why
            self._may_arm &= not (plan.webhook and isinstance(error, Refused))
            raise Transient(f"its replacement could not be steered: {error}") from error
        return None

    def lift_taints(self, pod_id: str, look: Callable[[], Sighting]) -> list[Pod]:
        """Waits for the replacement to be scheduled, but not beyond the moment that another pod appears.

        Returns the others that came to the target meanwhile. What it cannot remove is left to `end`.
        """
        active = self._active.get(pod_id)
        if not active or not active.tainted:
            return []
        with suppress(PlatformError):
            self._await_scheduling(active, look)
        with suppress(PlatformError):
            self.end(pod_id)
            arrivals, new = self._arrivals(active), look().new
            return [pod for pod in arrivals if not new or pod.uid != new.uid]
        return []

    def end(self, pod_id: str) -> None:
        """If it raises, it can be called again."""
        if not (active := self._active.get(pod_id)):
            return
        node_marks.untaint(self._client, active.tainted, lambda value: value.startswith(self._run))
        if active.orders:
            active.orders.take(lambda owner, _: owner == active.owner)
            node_marks.label(self._client, active.target, active.label, None)
        del self._active[pod_id]

    def end_if_due(self, pod_id: str) -> None:
        """Taints always are, as they outlast the start of a move only if they could not be removed."""
        if (active := self._active.get(pod_id)) and (
            active.tainted or self._clock.monotonic() >= active.ends
        ):
            self.end(pod_id)

    def abandon(self, *pod_ids: str) -> None:
        """All, if none is named. What cannot be removed now is left to the sweep."""
        for pod_id in pod_ids or list(self._active):
            with suppress(PlatformError):
                self.end(pod_id)
            self._active.pop(pod_id, None)

    def _await_scheduling(self, active: ActiveSteering, look: Callable[[], Sighting]) -> None:
        deadline = self._clock.monotonic() + TAINT_SECONDS
        while self._clock.monotonic() < deadline:
            if (new := look().new) and (new.node or new.waiting):
                return
            others = (*bystanders.unscheduled(self._client, self._now()), *self._arrivals(active))
            if any(not pod.controller or pod.controller.uid != active.owner for pod in others):
                return
            self._clock.sleep(PAUSE)

    def _arrivals(self, active: ActiveSteering) -> list[Pod]:
        pods = bystanders.pods_on(self._client, active.target)
        return [pod for pod in pods if pod.uid not in active.residents]

    def _now(self) -> float:
        return server_now(self._client, self._clock)
