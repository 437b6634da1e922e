"""Checks a pod one last time, steers, and evicts it or starts its replacement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, PutOff, Refused, Transient, Uncertain
from trimtab.model.kinds.kubernetes import EvictionWaits
from trimtab.model.kinds.steering import Bystanders
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.eviction import api, cordons
from trimtab.platforms.kubernetes.eviction.asked_drain import AskedDrain
from trimtab.platforms.kubernetes.eviction.cluster_view import ClusterView
from trimtab.platforms.kubernetes.eviction.replacement import EvictionHandle, family, look, trail_of, youngest
from trimtab.platforms.kubernetes.eviction.replicas import shortfall
from trimtab.platforms.kubernetes.eviction.surge import check_markable, scale_up
from trimtab.platforms.kubernetes.objects import pod_path, server_now
from trimtab.platforms.kubernetes.reading.parser import pod_of
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.platforms.kubernetes.steering.methods import SteeringPlan
from trimtab.platforms.kubernetes.steering.steerer import Steerer
from trimtab.text.say import say

QUIET_SECONDS = 10  # that a drain waits for other pods to be scheduled, before it goes on unsteered
USUAL_GRACE = 30


@dataclass(slots=True)
class Passage:
    """A move that this process began."""

    trail: EvictionHandle
    pod: Pod
    is_surging: bool  # the extra replica is there
    drawn: Cause | None = None  # the other pods that came to the target under its taints


class EvictionStarter:
    """Checks, steers and requests an eviction."""

    def __init__(
        self, client: KubernetesClient, settings: KubernetesSettings, clock: Clock, steerer: Steerer
    ) -> None:
        self._client, self._settings, self._clock, self._steerer = client, settings, clock, steerer
        self.passages: dict[str, Passage] = {}  # by the pod's id
        self._busy_since: float | None = None
        self._drain = AskedDrain(client, settings.moving, clock)

    def forget(self) -> None:
        """At the end of a run."""
        self.passages.clear()
        self._drain = AskedDrain(self._client, self._settings.moving, self._clock)

    def hindrance(self, scene: ClusterView, move: Move) -> Reason | None:
        pod = scene.reading.pods.get(move.workload)
        if pod is None or pod.node != move.source or not pod.is_workload:
            return None  # it is stale, which is for the executor to find
        if (target := scene.reading.nodes.get(move.target)) and cordons.lingers(self._client, target):
            return Cause(EvictionWaits.CORDON_TAINT_LINGERS, node=move.target)
        if (others := self._bystander(scene, scene.steering(move))) and self._waits_for_others(move):
            return others
        if pod.id in scene.surging:
            return None
        if move.outlook:
            return self._drain.why_needed(scene.reading, move, pod) or self._drain.why_not_now(pod)
        siblings = family(self._client, trail_of(scene.reading, pod))
        return self._why_needed(scene, pod, siblings) or api.obstacle(self._client, pod)

    def start(self, scene: ClusterView, move: Move) -> EvictionHandle:
        if move.outlook and (trail := self._drain.trail_if_gone(scene.reading, move)):
            return trail
        pod, plan = scene.pod(move), scene.steering(move)
        grace = self._read_again(pod)["spec"].get("terminationGracePeriodSeconds", USUAL_GRACE)
        if move.outlook and pod.id not in scene.surging:
            grace = grace if move.grace_period is None else move.grace_period
            plan = plan if plan and self._drain.is_worth_steering(pod) else None
        elif pod.id not in scene.surging and (obstacle := api.obstacle(self._client, pod)):
            raise Transient(say(obstacle))  # before any mark is set
        plan = self._steer(scene, move, plan, grace)
        try:
            self._begin(scene, move, pod, grace)
        except Uncertain:
            self._lift_taints(move)
            raise  # it may yet take effect, so the webhook stays armed until a look can tell
        except PlatformError:
            self._steerer.abandon(pod.id)
            self.passages.pop(pod.id, None)
            raise
        self._lift_taints(move)
        verb = "Replacing" if pod.id in scene.surging else "Evicted"
        route = f"from {move.source} to {move.target or 'no set node'}, {plan or 'unsteered'}"
        message = f"{verb} to move it {route}: {say(move.reason)}"
        api.tell(self._client, pod, "Moving", message, self._clock.time())
        return self.passages[pod.id].trail

    def _steer(
        self, scene: ClusterView, move: Move, plan: SteeringPlan | None, grace: float
    ) -> SteeringPlan | None:
        """Returns what is in place. A drain goes on without it."""
        if others := self._bystander(scene, plan):
            if self._waits_for_others(move):
                raise Transient(say(others))
            return None
        if plan and (refusal := self._steerer.begin(scene.pod(move), move.target, plan, grace)):
            if move.purpose != "drain":
                raise Refused(say(refusal))
            return None
        return plan

    def _bystander(self, scene: ClusterView, plan: SteeringPlan | None) -> Cause | None:
        """Why taints must not be set now."""
        if not (plan and plan.tainted):
            return None
        if not (why := scene.busy_owner or self._steerer.waiting_pod()):
            self._busy_since = None
        elif self._busy_since is None:
            self._busy_since = self._clock.monotonic()
        return why

    def _waits_for_others(self, move: Move) -> bool:
        return move.purpose != "drain" or self._clock.monotonic() - (self._busy_since or 0) < QUIET_SECONDS

    def _lift_taints(self, move: Move) -> None:
        if not (passage := self.passages.get(move.workload)):
            self._steerer.abandon(move.workload)
            return
        sighting = partial(look, self._client, self._clock, passage.trail, move.target)
        if drawn := self._steerer.lift_taints(move.workload, sighting):
            names = (pod.named for pod in drawn)
            passage.drawn = Cause(Bystanders.DRAWN_ALONG, workloads=names, target=move.target)
        for pod in drawn:
            message = (
                f"Was scheduled while taints steered the replacement of {move.workload} to {move.target}"
            )
            api.tell(self._client, pod, "DrawnAlong", message, self._clock.time(), warning=True)

    def _begin(self, scene: ClusterView, move: Move, pod: Pod, grace: float) -> None:
        trail, surge = trail_of(scene.reading, pod), pod.id in scene.surging
        siblings = family(self._client, trail)
        is_asked = bool(move.outlook) and not surge
        if is_asked and (reason := self._drain.why_needed(scene.reading, move, pod)):
            raise PutOff(say(reason), reason)
        if not (surge or is_asked) and (reason := self._why_needed(scene, pod, siblings)):
            raise Transient(say(reason))
        newest, known = youngest([pod, *siblings])
        name = pod.name if pod.keeps_its_name else ""
        trail = replace(trail, pod=pod.uid, name=name, newest=newest, known=known, grace=grace, surge=surge)
        trail = replace(trail, was_ready=pod.ready)
        if is_asked:
            trail = self._drain.trail(scene.reading, move, pod, siblings, trail)
        self._read_again(pod)  # steering took a while, and a wrong UID would still spend budget
        self.passages[pod.id] = Passage(trail, pod, surge)
        if surge:
            check_markable(self._client, pod)
            seconds = self._settings.moving.ready_timeout + trail.min_ready + grace
            until = server_now(self._client, self._clock) + seconds
            scale_up(self._client, scene.reading.owner_id(pod), until, self._settings.surge_under_gitops)
        elif is_asked:
            self._drain.request(move, pod, trail)
        else:
            api.evict(self._client, pod)

    def _read_again(self, pod: Pod) -> Row:
        row = self._client.find(pod_path(pod.id))
        if row is None or not is_as_judged(pod_of(row), pod):
            raise Transient("the pod has changed since it was read")
        return row

    def _why_needed(self, scene: ClusterView, pod: Pod, siblings: Sequence[Pod]) -> Cause | None:
        now = server_now(self._client, self._clock)
        return shortfall(scene.reading.owner_of(pod), siblings, now) if pod.ready else None


def is_as_judged(now: Pod, then: Pod) -> bool:
    fields = ("uid", "node", "labels", "annotations", "controller", "spec", "ready", "terminating")
    return all(getattr(now, field) == getattr(then, field) for field in fields)
