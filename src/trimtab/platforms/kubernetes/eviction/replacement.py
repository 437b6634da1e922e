"""How a move is followed: the trail to its replacement, and what the pods on it show."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from pydantic import TypeAdapter

from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.drain import DrainStep
from trimtab.model.kinds.platforms import EvictionResult, EvictionStage
from trimtab.model.plan import Move
from trimtab.model.platform import Blame, Disruption, Progress
from trimtab.model.snapshot import Outlook
from trimtab.platforms.escape import one_line
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import APPS, path_in, server_now
from trimtab.platforms.kubernetes.reading.parser import pod_of
from trimtab.platforms.kubernetes.reading.quantities import moment
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod


@dataclass(frozen=True, slots=True, kw_only=True)
class EvictionHandle:
    """As JSON, it is the move's handle."""

    format: Literal["trimtab-trail/1"] = "trimtab-trail/1"
    namespace: str
    selector: str
    controller: str  # UIDs
    pod: str = ""
    name: str = ""  # that the replacement must have
    newest: float = 0  # when the youngest pod from before the move was created
    known: tuple[str, ...] = ()  # the pods of that very second
    grace: float = 0
    min_ready: float = 0
    surge: bool = False
    was_ready: bool = True  # the old pod
    # The rest is for a drain that a person asked for.
    outlook: Outlook | None = None
    awaits_ready: bool = True  # otherwise it is enough that the replacement has a node
    is_replaced: bool = True  # for certain, and at once
    is_unreachable: bool = False  # its node, so nothing may ever confirm that the old pod has ended
    ready_before: int = 0  # the pods of its controller

    def __str__(self) -> str:
        return TRAIL.dump_json(self).decode()

    def is_new(self, pod: Pod) -> bool:
        is_later = pod.created >= self.newest and pod.uid not in (self.pod, *self.known)
        return is_later and not pod.terminating and self.name in ("", pod.name)


TRAIL = TypeAdapter(EvictionHandle)
BRIEF_WAIT = 5  # seconds, for a replacement that may never be made or scheduled
# Reasons for waiting that lie in the pod's own spec, or in a Secret or ConfigMap that it names.
OF_THE_POD = ("CreateContainerConfigError", "InvalidImageName")


@dataclass(frozen=True, slots=True)
class Sighting:
    """An evicted pod and its replacement at one poll."""

    old: Pod | None
    new: Pod | None
    min_ready: float = 0
    at: float = 0  # by the API server's clock

    @property
    def is_available(self) -> bool:
        return bool(self.new and self.new.is_available(self.min_ready, self.at))

    @property
    def progress(self) -> Progress:
        """A terminating pod still holds its room, so the move lasts until it has gone."""
        old, new = self.old, self.new
        if new and new.node and self.is_available and not old:
            return Progress("arrived", new.node)
        if new and not new.node:
            stage = Cause(EvictionStage.REPLACEMENT_UNSCHEDULED, new.waiting, pod=new.name)
        elif new and not new.ready:
            stage = Cause(EvictionStage.REPLACEMENT_NOT_READY, new.waiting, pod=new.name, node=new.node)
        elif new and not self.is_available:
            stage = Cause(
                EvictionStage.REPLACEMENT_NOT_AVAILABLE, pod=new.name, node=new.node, seconds=self.min_ready
            )
        else:
            stage = Cause(EvictionStage.OLD_POD_REMAINS if old else EvictionStage.NO_REPLACEMENT_YET)
        return Progress("running", detail=stage)

    def departure(self, trail: EvictionHandle, source: str, waited: float) -> Progress | None:
        """The end of a drain's eviction that is no plain arrival. The old pod went `waited` seconds ago."""
        new, is_late = self.new, waited >= BRIEF_WAIT
        if trail.outlook in ("ends", "finishes"):
            return Progress("left")
        if not new:
            return (
                Progress("left", detail=Cause(DrainStep.NOT_REPLACED))
                if is_late and not trail.is_replaced
                else None
            )
        if not new.node:
            is_expected = (trail.outlook == "waits" and new.waiting) or (is_late and not trail.is_replaced)
            pending = Progress("left", detail=Cause(DrainStep.REPLACEMENT_PENDING, new.waiting, pod=new.name))
            return pending if is_expected and not new.nominated_node else None
        if trail.awaits_ready and not self.is_available:
            return None
        if new.node == source:
            return Progress("left", source, Cause(DrainStep.CAME_BACK, node=source))
        return Progress("arrived", new.node)

    def failure(self, detail: Cause, source: str, *, was_ready: bool) -> Progress:
        """Of a move whose time has run out."""
        old, new = self.old, self.new
        is_well = self.is_available
        disruption: Disruption | None = None
        if not old or old.terminating:
            disruption = "restarted" if is_well or not was_ready else "down"
        blame: Blame | None = None
        if is_well or not was_ready or (new and new.waiting in OF_THE_POD):
            blame = "workload"
        # Once its containers have started, a crash or a failing probe may be the fault of either.
        elif new and new.pending and new.node not in ("", source) and new.waiting != "CrashLoopBackOff":
            blame = "node"
        return Progress("failed", (new and new.node) or None, detail, blame, disruption)


def trail_of(reading: KubernetesReading, pod: Pod) -> EvictionHandle:
    """To the pods of its owner."""
    selector = owner.selector if (owner := reading.owner_of(pod)) else None
    return EvictionHandle(
        namespace=pod.namespace,
        selector=str(selector) if selector and selector.requirements else "",
        controller=pod.controller.uid if pod.controller else "",
        min_ready=owner.min_ready if owner else 0,
    )


def family(client: KubernetesClient, trail: EvictionHandle) -> list[Pod]:
    """A Job's pod that has done its work counts as Ready. Others that have ended are left out."""

    def keep(row: Row) -> Pod | None:
        pod, phase = pod_of(row), (row.get("status") or {}).get("phase")
        if phase == "Succeeded" and pod.controller and pod.controller.kind == "Job":
            return replace(pod, ready=True)
        return None if phase in ("Succeeded", "Failed") else pod

    pods = client.items(path_in(trail.namespace, "pods"), keep, {"labelSelector": trail.selector})
    return [pod for pod in pods if pod and (pod.controller.uid if pod.controller else "") == trail.controller]


@dataclass(frozen=True, slots=True)
class CreationFailure:
    """Why admission or a quota refuses the pods of a ReplicaSet, and since when."""

    message: str
    since: float

    @property
    def cause(self) -> Cause:
        return Cause(EvictionResult.REPLICA_FAILURE, self.message)


def creation_failure(client: KubernetesClient, trail: EvictionHandle) -> CreationFailure | None:
    with suppress(PlatformError):
        path = path_in(trail.namespace, "replicasets", group=APPS)
        for row in client.items(path, lambda row: row, {"labelSelector": trail.selector}):
            for condition in (row.get("status") or {}).get("conditions") or ():
                if row["metadata"]["uid"] == trail.controller and condition["type"] == "ReplicaFailure":
                    since = moment(condition.get("lastTransitionTime")) or inf
                    return CreationFailure(one_line(str(condition.get("message"))), since)
    return None


def youngest(pods: Sequence[Pod]) -> tuple[float, tuple[str, ...]]:
    newest = max(pod.created for pod in pods)
    return newest, tuple(pod.uid for pod in pods if pod.created == newest)


def sighting(trail: EvictionHandle, pods: Iterable[Pod], target: str, now: float) -> Sighting:
    """If the owner has grown meanwhile, any new pod on the target will do."""
    by_uid = {pod.uid: pod for pod in pods}
    new = filter(trail.is_new, by_uid.values())
    best = max(new, key=lambda pod: (pod.node == target, pod.ready, pod.created), default=None)
    return Sighting(by_uid.get(trail.pod), best, trail.min_ready, now)


def look(client: KubernetesClient, clock: Clock, trail: EvictionHandle, target: str) -> Sighting:
    return sighting(trail, family(client, trail), target, server_now(client, clock))


def why_not_back(reading: KubernetesReading, move: Move, trail: EvictionHandle) -> Cause | None:
    """Whether its owner has fewer Available pods than before, and wants more. An operator may not."""
    owner = reading.owners.get(trail.controller)
    pods = [pod for pod in reading.pods.values() if pod.controller and pod.controller.uid == trail.controller]
    ready = sum(pod.is_available(trail.min_ready, reading.at) and not pod.terminating for pod in pods)
    before = min(trail.ready_before, owner.replicas if owner else len(pods))
    return (
        Cause(DrainStep.REPLICAS_NOT_BACK, owner=move.subject, ready=ready, before=before)
        if ready < before
        else None
    )
