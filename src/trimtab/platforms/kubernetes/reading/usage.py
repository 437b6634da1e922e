"""What pods and nodes use now, from samples that are up to a minute old."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from trimtab.platforms.kubernetes.reading.parser import MEASURED
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, MetricsSample, Pod, Usage, Use

STALE_SECONDS = 300
STARTING = ("", "ContainerCreating", "PodInitializing")  # reasons for waiting that are no fault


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
        self._of_nodes: Mapping[str, MetricsSample] = {}
        self._of_pods: Mapping[str, MetricsSample] = {}

    def usage(
        self,
        reading: KubernetesReading,
        of_nodes: Mapping[str, MetricsSample],
        of_pods: Mapping[str, MetricsSample],
    ) -> Usage:
        """A sample that is missing now is taken from an earlier reading, until it is stale."""
        self._of_nodes = _recent({**self._of_nodes, **of_nodes}, reading.at)
        self._of_pods = _recent({**self._of_pods, **of_pods}, reading.at)
        pods = [pod for pod in reading.pods.values() if pod.node]
        self._note_departures(reading.at, {pod.uid for pod in pods})
        # Samples go by name, and the successor of a StatefulSet's pod has the same.
        measured = {
            pod.id: sample.use
            for pod in pods
            if (sample := self._of_pods.get(pod.id)) and sample.at >= pod.created
        }
        new = [pod for pod in pods if self._is_new(pod, reading.at)]
        typical = _typical(reading, pods, new, measured)
        uses = measured | self._estimates(reading, pods, new, measured, typical)
        current = self._rests(self._of_nodes, pods, measured, uses)
        self._rest = {name: use for name, use in (self._rest | current).items() if name in reading.nodes}
        self._traces = {
            pod.uid: Trace(pod.node, reading.owner_id(pod), uses[pod.id])
            if pod.id in uses
            else self._traces[pod.uid]
            for pod in pods
            if pod.id in uses or pod.uid in self._traces
        }
        rests = {name: _less(use, reading.nodes[name].reserved) for name, use in self._rest.items()}
        guesses = {}
        for pod in (pod for pod in pods if pod.id not in uses):
            guess = self._guess(pod, typical.get(reading.owner_id(pod)), reading.at)
            if pod.node in rests and (sample := self._of_nodes.get(pod.node)) and _is_in(pod, sample):
                guess = {name: min(guess[name], rests[pod.node][name]) for name in MEASURED}
                rests[pod.node] = _less(rests[pod.node], guess)
            guesses[pod.id] = guess
        return Usage(
            pods=uses,
            guesses=guesses,
            rest={name: use for name, use in rests.items() if name in current},
            last_rest={name: use for name, use in rests.items() if name not in current},
        )

    def note_gone(self, uid: str, at: float) -> None:
        """Between readings. The next would date it too late to trust the samples that were waited for."""
        if trace := self._traces.pop(uid, None):
            self._departures.append((at, trace))

    def _note_departures(self, now: float, present: set[str]) -> None:
        self._departures = [(at, trace) for at, trace in self._departures if now - at <= STALE_SECONDS]
        self._departures += [(now, trace) for uid, trace in self._traces.items() if uid not in present]

    def _is_new(self, pod: Pod, now: float) -> bool:
        """The warm-up begins with its containers, however long their images take."""
        is_starting = pod.pending and pod.waiting in STARTING
        return not pod.terminating and (
            is_starting or now - (pod.running_since or pod.started) < self._warm_up
        )

    def _estimates(
        self,
        reading: KubernetesReading,
        pods: Sequence[Pod],
        new: Sequence[Pod],
        measured: Mapping[str, Use],
        typical: Mapping[str, Use],
    ) -> dict[str, Use]:
        """A new pod counts as using no less than its predecessor did or, failing that, its siblings do."""
        leaving = {pod.id: trace for pod in pods if pod.terminating and (trace := self._traces.get(pod.uid))}
        estimates = {key: trace.use for key, trace in leaving.items() if key not in measured}
        gone = (*(trace for _, trace in self._departures), *leaving.values())
        predecessors = {trace.owner: trace.use for trace in gone if trace.owner}
        self._inherited = {
            pod.uid: self._inherited.get(pod.uid, predecessors.get(reading.owner_id(pod))) for pod in new
        }
        for pod in new:
            if least := self._inherited[pod.uid] or typical.get(reading.owner_id(pod)):
                own = measured.get(pod.id, least)
                estimates[pod.id] = {name: max(least[name], own[name]) for name in MEASURED}
        return estimates

    def _guess(self, pod: Pod, typical: Use | None, now: float) -> Use:
        """Of a pod without a sample: its last one, what its siblings use, or what it requests."""
        if not (pod.running or self._is_new(pod, now)):
            return dict.fromkeys(MEASURED, 0.0)  # it cannot start. The little that it uses is in its node's
        if trace := self._traces.get(pod.uid):
            return trace.use
        return typical or {name: pod.spec.requests.get(name, 0.0) for name in MEASURED}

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
            if (sample := samples.get(pod.node)) and pod.id in uses and _is_in(pod, sample):
                if pod.id in measured and (pod.running_since or pod.started) < sample.at:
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
            return round(max(min(max(before, least), most), 0.0), 9)  # whatever the order of the sums

        return {node: {resource: rest(node, resource) for resource in MEASURED} for node in samples}


def _recent(samples: Mapping[str, MetricsSample], now: float) -> dict[str, MetricsSample]:
    return {key: sample for key, sample in samples.items() if now - sample.at <= STALE_SECONDS}


def _is_in(pod: Pod, sample: MetricsSample) -> bool:
    """Whether its node's sample may hold its use."""
    return not pod.pending and pod.started <= sample.at


def _typical(
    reading: KubernetesReading, pods: Sequence[Pod], new: Sequence[Pod], measured: Mapping[str, Use]
) -> dict[str, Use]:
    """What the warm pods use of each owner that also has a new or unmeasured one."""
    cold = {pod.id for pod in new}
    wanted = {reading.owner_id(pod) for pod in pods if pod.id in cold or pod.id not in measured} - {""}
    siblings = defaultdict(list)
    for pod in pods if wanted else ():
        if pod.id in measured and pod.id not in cold and (owner := reading.owner_id(pod)) in wanted:
            siblings[owner].append(measured[pod.id])
    return {owner: _median(uses) for owner, uses in siblings.items()}


def _median(uses: Sequence[Use]) -> Use:
    return {name: median(use[name] for use in uses) for name in MEASURED}


def _less(use: Use, taken: Use) -> Use:
    return {name: max(use[name] - taken[name], 0.0) for name in MEASURED}
