"""Checks a pod one last time, steers, and evicts it or starts its replacement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trimtab.config.kubernetes import MovingSettings
from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient, Uncertain
from trimtab.model.kinds.kubernetes import EvictionWaits
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.eviction import api, cordons
from trimtab.platforms.kubernetes.eviction.cluster_view import ClusterView
from trimtab.platforms.kubernetes.eviction.replacement import EvictionHandle, family, trail_of, youngest
from trimtab.platforms.kubernetes.eviction.replicas import shortfall
from trimtab.platforms.kubernetes.eviction.surge import check_markable, scale_up
from trimtab.platforms.kubernetes.objects import pod_path, server_now
from trimtab.platforms.kubernetes.reading.parser import pod_of
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.platforms.kubernetes.steering.scheduler_inputs import keeps_its_name
from trimtab.platforms.kubernetes.steering.steerer import Steerer
from trimtab.text.say import say

PLACING_SECONDS = 60  # for a replacement to be made and given a node
USUAL_GRACE = 30


@dataclass(slots=True)
class Passage:
    """A move that this process began."""

    trail: EvictionHandle
    pod: Pod
    is_surging: bool  # the extra replica is there


class EvictionStarter:
    """Checks, steers and requests an eviction."""

    def __init__(
        self, client: KubernetesClient, settings: MovingSettings, clock: Clock, steerer: Steerer
    ) -> None:
        self._client, self._settings, self._clock, self._steerer = client, settings, clock, steerer
        self.passages: dict[str, Passage] = {}  # by the pod's id

    def hindrance(self, scene: ClusterView, move: Move) -> Reason | None:
        pod = scene.reading.pods.get(move.workload)
        if pod is None or pod.node != move.source or not pod.is_workload:
            return None  # it is stale, which is for the executor to find
        if (target := scene.reading.nodes.get(move.target)) and cordons.lingers(self._client, target):
            return Cause(EvictionWaits.CORDON_TAINT_LINGERS, node=move.target)
        if other := self._steerer.in_the_way(move.target, scene.tactic(move)):
            return Cause(EvictionWaits.OTHER_POD_STEERED, workload=Named(other))
        if pod.id in scene.surging:
            return None
        siblings = family(self._client, trail_of(scene.reading, pod))
        return _why_needed(scene, pod, siblings) or api.obstacle(self._client, pod)

    def start(self, scene: ClusterView, move: Move) -> EvictionHandle:
        pod, tactic = scene.pod(move), scene.tactic(move)
        grace = self._read_again(pod)["spec"].get("terminationGracePeriodSeconds", USUAL_GRACE)
        if pod.id not in scene.surging and (obstacle := api.obstacle(self._client, pod)):
            raise Transient(say(obstacle))  # before any mark is set
        if tactic:
            self._steerer.begin(pod, move.target, tactic, PLACING_SECONDS + grace * keeps_its_name(pod))
        try:
            self._begin(scene, pod, grace)
        except Uncertain:
            raise  # it may yet take effect, so the steering stays until a look can tell
        except PlatformError:
            self._steerer.abandon(pod.id)
            self.passages.pop(pod.id, None)
            raise
        verb = "Replacing" if pod.id in scene.surging else "Evicted"
        route = f"from {move.source} to {move.target}, {tactic or 'unsteered'}"
        message = f"{verb} to move it {route}: {say(move.reason)}"
        api.tell(self._client, pod, "Moving", message, self._clock.time())
        return self.passages[pod.id].trail

    def _begin(self, scene: ClusterView, pod: Pod, grace: float) -> None:
        trail, surge = trail_of(scene.reading, pod), pod.id in scene.surging
        siblings = family(self._client, trail)
        if not surge and (reason := _why_needed(scene, pod, siblings)):
            raise Transient(say(reason))
        newest, known = youngest([pod, *siblings])
        name = pod.name if keeps_its_name(pod) else ""
        trail = replace(trail, pod=pod.uid, name=name, newest=newest, known=known, grace=grace, surge=surge)
        trail = replace(trail, was_ready=pod.ready)
        self._read_again(pod)  # steering took a while, and a wrong UID would still spend budget
        self.passages[pod.id] = Passage(trail, pod, surge)
        if surge:
            check_markable(self._client, pod)
            until = server_now(self._client, self._clock) + self._settings.ready_timeout + grace
            scale_up(self._client, scene.reading.owner_id(pod), until)
        else:
            api.evict(self._client, pod)

    def _read_again(self, pod: Pod) -> Row:
        row = self._client.find(pod_path(pod.id))
        if row is None or not is_as_judged(pod_of(row), pod):
            raise Transient("the pod has changed since it was read")
        return row


def _why_needed(scene: ClusterView, pod: Pod, siblings: Sequence[Pod]) -> Cause | None:
    return shortfall(scene.reading.owner_of(pod), siblings) if pod.ready else None


def is_as_judged(now: Pod, then: Pod) -> bool:
    fields = ("uid", "node", "labels", "annotations", "controller", "spec", "ready", "terminating")
    return all(getattr(now, field) == getattr(then, field) for field in fields)
