"""Learns each workload's pattern, so that balancing can plan for the coming hours."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from trimtab.config.daemon import DaemonSettings
from trimtab.control.platform import HasPast, Platform
from trimtab.forecasting.forecaster import Forecaster
from trimtab.forecasting.regression import Question
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.snapshot import Snapshot, Workload

STEP = 1800  # as in the graphs that Proxmox keeps for a month
FORECAST_RESOURCES = ("memory", "cpu")


class Outlook:
    def __init__(self, platform: Platform, goal: Goal, settings: DaemonSettings, clock: Clock) -> None:
        self._platform, self._clock = platform, clock
        applies = settings.forecast and goal.mode == "used" and not goal.pressure
        self._resources = [name for name in goal.balance if applies and name in FORECAST_RESOURCES]
        question = Question(STEP, max(round(settings.forecast / STEP), 1), peak=False)
        self._forecaster = Forecaster[tuple[str, str]](question, clock.time())
        self._recalled: set[str] = set()

    def note(self, snapshot: Snapshot) -> None:
        use = {
            (workload.id, name): amount
            for name in self._resources
            for workload in snapshot.workloads
            # What a stopped one uses says nothing of the hour after its start.
            if workload.running and (amount := workload.used.get(name, 0.0)) is not None
        }
        self._forecaster.note(self._clock.time(), use)

    def recall(self, snapshot: Snapshot, most: int | None = None) -> None:
        """Asks for the past of workloads that are new to it, the largest first. Each costs a request."""
        if not (self._resources and isinstance(self._platform, HasPast)):
            return
        self._recalled &= snapshot.workload_by_id.keys()
        new = [one for one in snapshot.workloads if one.running and one.id not in self._recalled]
        new.sort(key=lambda one: -(one.used.get(self._resources[0]) or 0))
        with suppress(PlatformError):  # it then learns that one by watching
            for workload in new[:most]:
                self._recalled.add(workload.id)
                past = self._platform.past_use(workload)
                for name in self._resources:
                    self._forecaster.recall((workload.id, name), past.get(name, ()))

    def expected(self, snapshot: Snapshot) -> Snapshot:
        """With forecasts in place of present use. The very same snapshot if none has earned trust."""
        if not (forecasts := self._forecaster.forecasts):
            return snapshot

        def expected_use(workload: Workload) -> Mapping[str, float]:
            known = (name for name in self._resources if workload.used.get(name) is not None)
            found = ((name, forecasts.get((workload.id, name))) for name in known)
            return {name: forecast for name, forecast in found if forecast is not None and workload.running}

        workloads = (replace(one, used={**one.used, **expected_use(one)}) for one in snapshot.workloads)
        return replace(snapshot, workloads=tuple(workloads))
