"""The evictions of a drain that a person asks for: real requests, repeated until the pod has gone."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from trimtab.config.kubernetes import MovingSettings
from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.clock import Clock
from trimtab.model.errors import PutOff
from trimtab.model.kinds.drain import DrainStep
from trimtab.model.kinds.kubernetes import EvictionWaits
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.eviction import api
from trimtab.platforms.kubernetes.eviction.replacement import (
    EvictionHandle,
    creation_failure,
    family,
    trail_of,
)
from trimtab.platforms.kubernetes.objects import NOTABLE_SKEW, node_path, pod_path, server_now
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON
from trimtab.platforms.kubernetes.reading.quantities import moment
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod

ASK_AGAIN = 5  # seconds, as with kubectl
BUDGET_LAG = 1  # of its status behind a replacement, which is no reason to go unsteered
QUOTA_FULL = "exceeded quota"  # in the server's message
NOTHING_TO_FOLLOW = EvictionHandle(namespace="", selector="", controller="")


class AskedDrain:
    """Decides when such a drain asks for an eviction, and remembers the answers for one run."""

    def __init__(self, client: KubernetesClient, settings: MovingSettings, clock: Clock) -> None:
        self._client, self._settings, self._clock = client, settings, clock
        self._due: dict[str, float] = {}  # by UID: when to send a real request that a dry run advises against
        self._denials: dict[str, Reason] = {}  # by UID: what a webhook said to the last real one
        self._put_off: dict[str, EvictionHandle] = {}  # by the pod's id
        self._replacing: set[str] = set()  # the controllers that have lost a Ready pod to this drain
        self._most_ready: dict[str, int] = {}  # by controller, as a count may fall between two replacements

    def why_needed(self, reading: KubernetesReading, move: Move, pod: Pod) -> Cause | None:
        """A sibling that is merely sick holds nothing up, as that is for the budgets to decide."""
        if move.outlook == "finishes":
            return Cause(DrainStep.JOB_STILL_RUNS) if self._still_runs(pod) else None
        if not (pod.controller and _is_replica(reading, pod)) or move.outlook == "ends":
            return None
        owner_id = reading.owner_id(pod)
        kin = {one.controller: one for one in reading.pods.values() if reading.owner_id(one) == owner_id}
        pods = [each for one in kin.values() for each in family(self._client, trail_of(reading, one))]
        if [one.uid for one in pods if one.ready and not one.terminating] != [pod.uid]:
            return None
        owner, staying = reading.owner_of(pod), [one for one in pods if not one.terminating]
        if coming := self._on_its_way(
            move, [one for one in (staying if owner else pods) if one.uid != pod.uid]
        ):
            return Cause(DrainStep.LAST_READY_REPLICA, workload=coming.named)
        if not (owner and len(staying) == 1 < owner.replicas):
            return None
        failure = creation_failure(self._client, trail_of(reading, pod))
        # A quota that was full before the drain has room for the next pod only once this one has gone.
        is_untouched = len(pods) == 1 and pod.controller.uid not in self._replacing
        is_full = failure and QUOTA_FULL in failure.message and failure.since < self._cordoned_at(move.source)
        if is_full and is_untouched:
            return None
        return Cause(DrainStep.NO_OTHER_REPLICA, failure.cause if failure else None)

    def why_not_now(self, pod: Pod) -> Reason | None:
        """Whatever a dry run says, a real request is due now and then, as an operator may wait for one."""
        now = self._clock.monotonic()
        if now >= self._due.get(pod.uid, inf):
            return None
        if refusal := self._denials.get(pod.uid) or api.dry_run_refusal(self._client, pod):
            self._due.setdefault(pod.uid, now + BUDGET_LAG)
        return refusal

    def is_worth_steering(self, pod: Pod) -> bool:
        """Not for a request that is bound to be turned down."""
        if pod.uid in self._denials:
            return False
        return not is_kind(api.dry_run_refusal(self._client, pod), EvictionWaits.PDB_EXHAUSTED)

    def trail(
        self, reading: KubernetesReading, move: Move, pod: Pod, siblings: Sequence[Pod], usual: EvictionHandle
    ) -> EvictionHandle:
        is_replica, is_whole = (
            _is_replica(reading, pod),
            all(one.ready for one in siblings if not one.terminating),
        )
        # A StatefulSet may make no pod while another is not Ready.
        is_prompt = reading.owner_of(pod) is not None and (is_whole or not pod.keeps_its_name)
        return replace(
            usual,
            name=usual.name if pod.controller else pod.name,
            outlook=move.outlook,
            awaits_ready=is_replica,
            is_replaced=is_replica and is_prompt and move.outlook == "moves",
            is_unreachable=not reading.nodes[pod.node].ready,
            ready_before=sum(one.ready and not one.terminating for one in siblings) * _is_service(pod),
        )

    def request(self, move: Move, pod: Pod, trail: EvictionHandle) -> None:
        self._most_ready[trail.controller] = max(
            self._most_ready.get(trail.controller, 0), trail.ready_before
        )
        try:
            api.insist(self._client, pod, move.grace_period)
        except PutOff as answer:
            self._due[pod.uid], self._put_off[pod.id] = self._clock.monotonic() + ASK_AGAIN, trail
            self._denials.pop(pod.uid, None)
            if not is_kind(answer.reason, EvictionWaits.PDB_EXHAUSTED):
                self._denials[pod.uid] = answer.reason
            raise
        if trail.awaits_ready and move.outlook in ("moves", "unplaced"):
            self._replacing.add(trail.controller)

    def trail_if_gone(self, reading: KubernetesReading, move: Move) -> EvictionHandle | None:
        """An operator that was asked for its pod may have deleted it, and the replacement is followed."""
        pod, trail = reading.pods.get(move.workload), self._put_off.get(move.workload)
        if pod and pod.node == move.source and pod.is_workload and (not trail or trail.pod == pod.uid):
            return None
        self._put_off.pop(move.workload, None)
        if not (trail and trail.awaits_ready):
            return NOTHING_TO_FOLLOW
        kin = (one for one in reading.placed if one.controller and one.controller.uid == trail.controller)
        ready = [one.uid for one in kin if one.ready and not one.terminating]  # some may replace its siblings
        is_back = len(ready) >= self._most_ready[trail.controller]
        return trail if is_back else replace(trail, known=(*trail.known, *ready))

    def _still_runs(self, pod: Pod) -> bool:
        row = self._client.find(pod_path(pod.id))
        if not row or row["metadata"]["uid"] != pod.uid or row["metadata"].get("deletionTimestamp"):
            return False
        return (row.get("status") or {}).get("phase") not in ("Succeeded", "Failed")

    def _on_its_way(self, move: Move, others: Sequence[Pod]) -> Pod | None:
        """Of pods that are not Ready. What the drain has set off counts however long it takes."""
        if not others:
            return None
        cordoned = self._cordoned_at(move.source) - NOTABLE_SKEW
        young = server_now(self._client, self._clock) - self._settings.ready_timeout
        for pod in others:
            is_stuck = pod.waiting == "Unschedulable" and not pod.nominated_node
            if is_stuck and move.outlook == "waits":
                continue
            is_ours = pod.controller and pod.controller.uid in self._replacing
            is_new = pod.created >= cordoned or (pod.created >= young and not is_stuck)
            if is_ours or pod.terminating or (pod.never_ready and is_new):
                return pod
        return None

    def _cordoned_at(self, node: str) -> float:
        taints = (self._client.get(node_path(node)).get("spec") or {}).get("taints") or ()
        return next((moment(one.get("timeAdded")) for one in taints if one["key"] == CORDON.key), None) or inf


def _is_service(pod: Pod) -> bool:
    return bool(pod.controller and pod.controller.kind != "Job")


def _is_replica(reading: KubernetesReading, pod: Pod) -> bool:
    """Whether it serves, and its replacement could while the rest of the node is still there."""
    own = {volume.name for _, volume in reading.volumes_of(pod) if volume.one_node}
    others = (one for one in reading.placed if one.uid != pod.uid) if own else ()
    is_shared = any(volume.name in own for one in others for _, volume in reading.volumes_of(one))
    return pod.ready and _is_service(pod) and not is_shared
