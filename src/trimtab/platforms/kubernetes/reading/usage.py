"""What pods and nodes use now, from samples that are up to a minute old."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from trimtab.platforms.kubernetes.reading.parser import MEASURED
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, MetricsSample, Pod, Usage, Use

STALE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Trace:
    """A pod as it was last seen."""

    node: str
    owner: str
    use: Use


class Meter:
    """Remembers earlier readings, as a node's sample still holds the pods that have just left it."""

    def __init__(self, warm_up: float) -> None:
        self._warm_up = warm_up
        self._traces: dict[str, Trace] = {}  # by UID
        self._inherited: dict[str, Use | None] = {}  # by UID: what a new pod's predecessor used
        self._departures: list[tuple[float, Trace]] = []  # with when each was first missed
        self._rest: dict[str, Use] = {}

    def usage(
        self,
        reading: KubernetesReading,
        of_nodes: Mapping[str, MetricsSample],
        of_pods: Mapping[str, MetricsSample],
    ) -> Usage:
        of_nodes, of_pods = (
            {key: sample for key, sample in samples.items() if reading.at - sample.at <= STALE_SECONDS}
            for samples in (of_nodes, of_pods)
        )
        pods = [pod for pod in reading.pods.values() if pod.node]
        self._note_departures(reading.at, {pod.uid for pod in pods})
        # Samples go by name, and the successor of a StatefulSet's pod has the same.
        measured = {
            pod.id: sample.use for pod in pods if (sample := of_pods.get(pod.id)) and sample.at >= pod.created
        }
        uses = measured | self._estimates(reading, pods, measured)
        self._rest = self._rests(of_nodes, pods, measured, uses)
        self._traces = {
            pod.uid: Trace(pod.node, reading.owner_id(pod), uses[pod.id]) for pod in pods if pod.id in uses
        }
        rest = {
            name: _less(use, reading.nodes[name].reserved)
            for name, use in self._rest.items()
            if name in reading.nodes
        }
        return Usage(pods=uses, rest=rest)

    def note_gone(self, uid: str, at: float) -> None:
        """Between readings. The next would date it too late to trust the samples that were waited for."""
        if trace := self._traces.pop(uid, None):
            self._departures.append((at, trace))

    def _note_departures(self, now: float, present: set[str]) -> None:
        self._departures = [(at, trace) for at, trace in self._departures if now - at <= STALE_SECONDS]
        self._departures += [(now, trace) for uid, trace in self._traces.items() if uid not in present]

    def _estimates(
        self, reading: KubernetesReading, pods: Sequence[Pod], measured: Mapping[str, Use]
    ) -> dict[str, Use]:
        """A new pod counts as using no less than its predecessor did or, failing that, its siblings do."""
        leaving = {pod.id: trace for pod in pods if pod.terminating and (trace := self._traces.get(pod.uid))}
        estimates = {key: trace.use for key, trace in leaving.items() if key not in measured}
        gone = (*(trace for _, trace in self._departures), *leaving.values())
        predecessors = {trace.owner: trace.use for trace in gone if trace.owner}
        new, siblings = [], defaultdict(list)
        for pod in pods:
            if not pod.terminating and reading.at - pod.started < self._warm_up:
                new.append(pod)
            elif pod.id in measured and pod.controller:
                siblings[reading.owner_id(pod)].append(measured[pod.id])
        self._inherited = {
            pod.uid: self._inherited.get(pod.uid, predecessors.get(reading.owner_id(pod))) for pod in new
        }
        typical = {owner: _median(siblings[owner]) for owner in siblings.keys() & map(reading.owner_id, new)}
        for pod in new:
            if least := self._inherited[pod.uid] or typical.get(reading.owner_id(pod)):
                own = measured.get(pod.id, least)
                estimates[pod.id] = {name: max(least[name], own[name]) for name in MEASURED}
        return estimates

    def _rests(
        self,
        samples: Mapping[str, MetricsSample],
        pods: Sequence[Pod],
        measured: Mapping[str, Use],
        uses: Mapping[str, Use],
    ) -> dict[str, Use]:
        """Where a pod may or may not be in a node's sample, the rest is taken to have changed least."""
        surely_in, perhaps_in = defaultdict(list), defaultdict(list)
        for pod in pods:
            if (sample := samples.get(pod.node)) and pod.id in uses and pod.started <= sample.at:
                if pod.id in measured and pod.started < sample.at:
                    surely_in[pod.node].append(measured[pod.id])
                else:
                    perhaps_in[pod.node].append(measured.get(pod.id) or uses[pod.id])
        for missed_at, trace in self._departures:
            if (sample := samples.get(trace.node)) and sample.at <= missed_at:
                perhaps_in[trace.node].append(trace.use)

        def rest(node: str, resource: str) -> float:
            most = samples[node].use[resource] - sum(use[resource] for use in surely_in[node])
            least = most - sum(use[resource] for use in perhaps_in[node])
            before = self._rest[node][resource] if node in self._rest else least
            return max(min(max(before, least), most), 0.0)

        return {node: {resource: rest(node, resource) for resource in MEASURED} for node in samples}


def _median(uses: Sequence[Use]) -> Use:
    return {name: median(use[name] for use in uses) for name in MEASURED}


def _less(use: Use, taken: Use) -> Use:
    return {name: max(use[name] - taken[name], 0.0) for name in MEASURED}
