"""Follows a move to its end. Only for a move that this process began does a look change anything."""

from dataclasses import replace

from trimtab.config.kubernetes import MovingSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import Refused
from trimtab.model.kinds.drain import DrainStep
from trimtab.model.kinds.platforms import EvictionResult, EvictionStage
from trimtab.model.plan import Move
from trimtab.model.platform import Progress
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.eviction import api, surge
from trimtab.platforms.kubernetes.eviction.replacement import (
    TRAIL,
    EvictionHandle,
    Sighting,
    creation_failure,
    family,
    look,
    sighting,
)
from trimtab.platforms.kubernetes.eviction.start import USUAL_GRACE, Passage, is_as_judged
from trimtab.platforms.kubernetes.objects import APPS, NOTABLE_SKEW, path_in, server_now
from trimtab.platforms.kubernetes.reading.reader import KubernetesReader
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.platforms.kubernetes.steering.steerer import Steerer
from trimtab.text.say import say

IN_TRANSIT_SECONDS = 3  # then a lost request counts as void; should it still come, the UID makes it harmless


class EvictionFollower:
    """Tells how far an eviction and its replacement pod have come."""

    def __init__(
        self,
        client: KubernetesClient,
        settings: MovingSettings,
        clock: Clock,
        steerer: Steerer,
        passages: dict[str, Passage],
        reader: KubernetesReader,
    ) -> None:
        self._client, self._settings, self._clock = client, settings, clock
        self._steerer, self._passages, self._reader = steerer, passages, reader
        self._gone_at: dict[str, float] = {}  # by UID

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        passage, age = self._passages.get(move.workload), self._clock.time() - requested_at
        trail = passage.trail if passage else TRAIL.validate_json(handle) if handle else None
        if trail and not trail.pod:
            return Progress("left", detail=Cause(DrainStep.LEFT_BY_ITSELF))
        seen = look(self._client, self._clock, trail, move.target) if trail else self._search(move, age)
        patience = self._settings.ready_timeout + seen.min_ready + (trail.grace if trail else USUAL_GRACE)
        progress = seen.progress
        if passage:
            self._attend(move, passage, seen)
        if seen.old and not seen.old.terminating:
            progress = self._while_it_stays(move, passage, seen, age, answered=bool(handle))
        elif departure := self._departure(move, trail, seen):
            progress = departure
        elif passage and not (seen.old or seen.new) and self._wants_no_more(passage):
            detail = Cause(EvictionResult.REPLICA_SET_SCALED_DOWN)
            removed = Progress("failed", None, detail, "workload", "removed")
            progress = Progress("left", detail=detail) if move.outlook else removed
        if progress.state == "running" and age > patience:
            failure = creation_failure(self._client, trail) if trail and not seen.new else None
            why = failure.cause if failure else None
            detail = Cause(EvictionResult.EVICTION_TIMED_OUT, progress.detail, why, seconds=patience)
            progress = seen.failure(detail, move.source, was_ready=not trail or trail.was_ready)
        if passage and progress.state != "running":
            self._finish(move, passage, seen, progress)
            if passage.drawn:
                progress = replace(progress, detail=Cause.all(progress.detail, passage.drawn))
        return progress

    def _departure(self, move: Move, trail: EvictionHandle | None, seen: Sighting) -> Progress | None:
        if not trail and not move.target:  # a kill left no handle, so only the last replica's guard is left
            return None if seen.old else Progress("left")
        if not (trail and trail.outlook) or (seen.old and not trail.is_unreachable):
            return None
        now = self._clock.monotonic()
        if progress := seen.departure(trail, move.source, now - self._gone_at.setdefault(trail.pod, now)):
            del self._gone_at[trail.pod]
        return progress

    def _attend(self, move: Move, passage: Passage, seen: Sighting) -> None:
        if not seen.old:
            self._reader.meter.note_gone(passage.pod.uid, server_now(self._client, self._clock))
        if seen.new and seen.new.node:
            self._steerer.end(move.workload)
        self._steerer.end_if_due(move.workload)
        if passage.is_surging and (not seen.old or seen.old.terminating):  # something else has ended it
            self._scale_down(move, passage, None)

    def _wants_no_more(self, passage: Passage) -> bool:
        """An autoscaler or a rollout may take the replacement's place away."""
        pod, trail = passage.pod, passage.trail
        if not pod.controller or pod.controller.kind != "ReplicaSet":
            return False
        row = self._client.find(path_in(pod.namespace, "replicasets", pod.controller.name, group=APPS))
        older = [one for one in family(self._client, trail) if not (one.terminating or trail.is_new(one))]
        return not row or row["spec"].get("replicas", 1) <= len(older)

    def _while_it_stays(
        self, move: Move, passage: Passage | None, seen: Sighting, age: float, *, answered: bool
    ) -> Progress:
        if passage and passage.trail.surge and (answered or seen.new):
            return self._surge(move, passage, seen)
        if age < IN_TRANSIT_SECONDS:
            return Progress("running", detail=Cause(EvictionStage.REQUEST_IN_TRANSIT))
        return Progress("absent", detail=Cause(EvictionResult.POD_STILL_THERE))

    def _surge(self, move: Move, passage: Passage, seen: Sighting) -> Progress:
        old, new = seen.old, seen.new
        if not passage.is_surging and not new:
            return Progress("failed", move.source, Cause(EvictionResult.NEW_POD_SCALED_DOWN))
        if not (passage.is_surging and old and new and seen.is_available):
            return seen.progress
        if new.node == move.source:
            self._scale_down(move, passage, new)
            return Progress("failed", move.source, Cause(EvictionResult.REPLACEMENT_ON_SOURCE))
        try:
            if not is_as_judged(old, passage.pod):
                raise Refused("the pod has changed since it was read")
            # A scale-down ignores budgets, so they are asked first.
            if obstacle := api.obstacle(self._client, old):
                return Progress("running", detail=obstacle)
            self._scale_down(move, passage, old)
        except Refused as error:
            return Progress("failed", move.source, str(error))
        return seen.progress

    def _scale_down(self, move: Move, passage: Passage, leaver: Pod | None) -> None:
        surge.scale_down(self._client, self._clock, move.owner or "", leaver)
        passage.is_surging = False

    def _finish(self, move: Move, passage: Passage, seen: Sighting, progress: Progress) -> None:
        self._steerer.end(move.workload)
        if passage.is_surging:
            surge.give_up(self._client, self._clock, move.owner or "", seen.old, seen.new)
        del self._passages[move.workload]
        if seen.new and progress.state != "absent":
            is_right = (
                progress == Progress("arrived", move.target) if move.target else progress.state != "failed"
            )
            how = say(progress.detail) or f"it was meant for {move.target}, and is on {progress.node}"
            message = f"Replaces {passage.pod.name} of {move.source}" + ("" if is_right else f": {how}")
            reason = "Moved" if is_right else "MoveMissed"
            api.tell(self._client, seen.new, reason, message, self._clock.time(), warning=not is_right)

    def _search(self, move: Move, age: float) -> Sighting:
        """After a kill that left no handle, only the owner and the time tell the replacement."""
        reading = self._reader.read()
        requested = server_now(self._client, self._clock) - age
        old = reading.pods.get(move.workload)
        if old and (old.node != move.source or old.created > requested):
            old = None
        trail = EvictionHandle(namespace="", selector="", controller="", pod=old.uid if old else "")
        recent = (
            pod
            for pod in reading.pods.values()
            if reading.owner_id(pod) == move.owner and pod.created >= requested - NOTABLE_SKEW
        )
        new = sighting(trail, recent, move.target, reading.at).new
        owner = reading.owner_of(new) if new else None
        return Sighting(old, new, owner.min_ready if owner else 0, reading.at)
