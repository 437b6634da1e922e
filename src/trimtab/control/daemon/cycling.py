"""Looks and cycles across all of a station's platforms, and when the next balancing is due."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from trimtab.control.daemon.cycle import Cycle
from trimtab.control.daemon.keeper import Keeper
from trimtab.control.daemon.obeying import Obedience
from trimtab.control.daemon.reporting import Reporter
from trimtab.control.daemon.station import Station
from trimtab.control.report import Report
from trimtab.control.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import TrimtabError
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot

BLIND_AFTER = 120  # seconds without a look, after which what was seen before proves nothing


class Cycler:
    """It outlives a reload, so each call is given the station."""

    def __init__(
        self,
        obedience: Obedience,
        reporter: Reporter,
        stop: Stop,
        clock: Clock,
        after_cycle: Callable[[Cycle], None],
    ) -> None:
        self._obedience, self._reporter, self._stop = obedience, reporter, stop
        self._clock, self._after_cycle = clock, after_cycle
        self._balanced_at = self._looked_at = -math.inf

    def until_due(self, station: Station) -> float:
        return self._balanced_at + station.settings.daemon.interval - self._clock.monotonic()

    def heed_wish(self, station: Station) -> None:
        if self._obedience.wants_cycle:
            self._obedience.wants_cycle, self._balanced_at = False, -math.inf
            station.workloads.retry_at_once()

    def look(self, station: Station) -> Snapshot:
        if self._clock.monotonic() - self._looked_at > BLIND_AFTER:
            station.workloads.watch.forget()
        snapshot = station.workloads.look()
        if station.inner:
            station.inner.note(snapshot, after_gap=self._clock.monotonic() - self._looked_at > BLIND_AFTER)
        self._looked_at = self._clock.monotonic()
        self._reporter.see(snapshot)
        self._reporter.warn((*snapshot.warnings, *station.leadership.warnings))
        return snapshot

    def cycle(self, station: Station, snapshot: Snapshot, *, balancing: bool) -> Cycle:
        began = self._clock.monotonic()
        cycle = self._obedience.cycle("workloads", station.workloads, snapshot, balancing=balancing)
        if station.inner and not self._stop.requested:
            act = partial(self._obedience.cycle, "inner", balancing=balancing)
            cycle = replace(cycle, inner=station.inner.cycle(snapshot, act, self._reporter))
        if balancing and station.storage and not self._stop.requested:
            cycle = replace(cycle, storage=self._storage_cycle(station.storage))
        if self._stop.requested:
            station.workloads.retry_at_once()  # and a balancing cycle stays due
        elif balancing:
            self._balanced_at = began
        self._reporter.conclude_cycle(cycle)
        if balancing:
            self._after_cycle(cycle)
        return cycle

    def _storage_cycle(self, keeper: Keeper) -> Cycle:
        """Its trouble must not hide what became of the workloads."""
        try:
            snapshot = keeper.look()
            self._reporter.warn(snapshot.warnings, about="storage")
            return self._obedience.cycle("storage", keeper, snapshot, balancing=True)
        except TrimtabError as error:
            report = Report(verdict=str(error), ok=False)
            return Cycle(snapshot=Snapshot(nodes=()), plan=Plan(waves=()), report=report)
