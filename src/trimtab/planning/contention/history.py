"""What each workload has used of memory and CPU. Each moment of that past is a scenario for the future."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trimtab.model.clock import DAY, HOUR
from trimtab.model.platform import Samples
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.contention.overload import CONTENDED

Uses = NDArray[np.float32]

FINE_STEP = 300
# Each tier has one sample for each of its steps, and spans so many seconds. Means would hide the peaks.
TIERS = ((20, 60), (FINE_STEP, DAY), (1800, 7 * DAY))
STEPS = np.concatenate([np.full(int(span // step), step) for step, span in TIERS])
SPANS = np.concatenate([np.full(int(span // step), span) for step, span in TIERS])
NEXT_FINER_SPANS = np.select([span == SPANS for _, span in TIERS], [0, *(span for _, span in TIERS[:-1])])
LONGEST_GAP = HOUR  # that a recalled sample may stand for


@dataclass(frozen=True, slots=True)
class Scenarios:
    """Moments of the past, with what some workloads used then."""

    use: Uses  # workloads by resources by scenarios. The first scenario is the snapshot itself
    ages: NDArray[np.float64]  # seconds
    lengths: NDArray[np.float64]  # the seconds that each stands for; 0 for the polls of the last minute


class UseHistory:
    """A week of samples for each workload that still exists, in 5 kB each."""

    def __init__(self) -> None:
        self._use: Uses = np.empty((0, len(CONTENDED), len(STEPS)), np.float32)  # NaN is unknown
        self._rows: dict[str, int] = {}
        self._owners: dict[str, str] = {}
        self._free: list[int] = []
        self._periods = np.full(len(STEPS), -1)  # which step since the epoch each column holds
        self._moments = np.full(len(STEPS), np.nan)  # of its samples, if it has any
        self._now = 0.0

    def note(self, now: float, snapshot: Snapshot) -> None:
        """Takes in one poll. What a stopped workload uses says nothing of the time after its start."""
        self._follow(snapshot)
        self._advance(now)
        columns = np.flatnonzero((self._periods == now // STEPS) & np.isnan(self._moments))
        running = [one for one in snapshot.workloads if one.running]
        if len(columns) and running:
            rows = np.array([self._rows[one.id] for one in running])
            self._use[rows[:, None], :, columns] = present_use(running)[:, None, :]
            self._moments[columns] = now

    def recall(self, workload_id: str, past: Mapping[str, Samples], now: float) -> None:
        """Fills the gaps from the platform's own records, in which each sample ends the time it covers."""
        self._advance(now)
        row, middles = self._row(workload_id), (self._periods + 0.5) * STEPS
        for index, resource in enumerate(CONTENDED):
            if not (samples := past.get(resource)):
                continue
            moments, values = np.array(sorted(samples), dtype=float).T
            covering = np.searchsorted(moments, middles).clip(max=len(moments) - 1)
            wait, kept = moments[covering] - middles, self._use[row, index]
            gaps = (wait >= 0) & (wait < LONGEST_GAP) & (NEXT_FINER_SPANS > 0) & np.isnan(kept)
            kept[gaps] = values[covering[gaps]]
            np.copyto(self._moments, middles, where=gaps & np.isnan(self._moments))

    def scenarios(self, workloads: Sequence[Workload]) -> Scenarios:
        """Where a workload's past is unknown, its present use stands in. A stopped one stays stopped."""
        return self._selected(self._filled(workloads))

    def totals(self, groups: Iterable[Sequence[Workload]]) -> Scenarios:
        """The same for the sum of each group, which is far cheaper than a row for each workload."""
        return self._selected(np.array([self._filled(group).sum(axis=0) for group in groups]))

    def _filled(self, workloads: Sequence[Workload]) -> Uses:
        """With every column, and with the present in place of the latest poll."""
        rows = np.array([self._rows.get(one.id, -1) if one.running else -1 for one in workloads], dtype=int)
        use = self._use[rows] if len(self._use) else np.empty((len(rows), *self._use.shape[1:]), np.float32)
        use[rows < 0] = use[:, :, self._latest] = np.nan
        np.copyto(use, np.nan_to_num(present_use(workloads))[:, :, None], where=np.isnan(use))
        return use

    def _selected(self, use: Uses) -> Scenarios:
        ages = self._now - self._moments
        ages[self._latest] = np.nan
        columns = np.flatnonzero(ages > NEXT_FINER_SPANS)
        lengths = np.where(NEXT_FINER_SPANS > 0, STEPS, 0.0)
        use = use.take(np.append(self._latest, columns), axis=2)
        return Scenarios(use, np.append(0.0, ages[columns]), np.append(0.0, lengths[columns]))

    @property
    def _latest(self) -> int:
        """The column of the latest poll."""
        return int(self._periods[NEXT_FINER_SPANS == 0].argmax())

    def _advance(self, now: float) -> None:
        """Each tier is a ring. A column is emptied when its turn comes again, or the clock is put back."""
        latest, sizes = (now // STEPS).astype(int), (SPANS // STEPS).astype(int)
        periods = latest - (latest - np.arange(len(STEPS))) % sizes
        stale = (periods != self._periods) | (self._moments > now)
        self._use[:, :, stale & ~np.isnan(self._moments)] = np.nan
        self._moments[stale] = np.nan
        self._periods, self._now = periods, now

    def _follow(self, snapshot: Snapshot) -> None:
        """Where a move replaces a workload, the successor takes over the past of one that has gone."""
        known = snapshot.workload_by_id
        if self._rows.keys() == known.keys():
            return
        left: dict[str, list[int]] = defaultdict(list)
        for key in [key for key in self._rows if key not in known]:
            left[self._owners.get(key, "")].append(self._rows.pop(key))
        self._owners = {one.id: one.owner for one in snapshot.workloads if one.owner}
        for key, owner in self._owners.items():
            if key not in self._rows and left[owner]:
                self._rows[key] = left[owner].pop()
        self._free += (row for rows in left.values() for row in rows)
        self._reserve(len(known) - len(self._rows))
        for key in known:
            self._row(key)

    def _row(self, key: str) -> int:
        if key not in self._rows:
            self._reserve(1)
            self._rows[key] = self._free.pop()
            self._use[self._rows[key]] = np.nan
        return self._rows[key]

    def _reserve(self, rows: int) -> None:
        if (lacking := rows - len(self._free)) > 0:
            had, more = len(self._use), max(lacking, len(self._use) // 8)
            self._use = np.pad(self._use, ((0, more), (0, 0), (0, 0)))
            self._free += range(had, had + more)


def present_use(workloads: Sequence[Workload]) -> Uses:
    """Workloads by resources. NaN is unknown."""
    return np.array([[one.used.get(name, 0.0) for one in workloads] for name in CONTENDED], np.float32).T
