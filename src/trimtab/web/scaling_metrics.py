"""The scaling loop for Prometheus. docs/scaling.md lists the names."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:  # a daemon that only balances does not load scaling
    from trimtab.control.scaling.board import Overview

LABELS = ["policy", "kind", "name"]


def scaling_exposition(overview: "Overview", now: float) -> bytes:
    return generate_latest(_Collector(overview, now))


class _Collector(Collector):
    def __init__(self, overview: "Overview", now: float) -> None:
        self._overview, self._now = overview, now

    def collect(self) -> Iterator[Metric]:
        status = self._overview.status
        is_well = status.health(self._now) == "ok"
        yield GaugeMetricFamily("trimtab_scaling_healthy", "1 unless rounds fail or have stalled.", is_well)
        yield GaugeMetricFamily("trimtab_scaling_leading", "1 if this one acts.", status.role == "leading")
        found = GaugeMetricFamily("trimtab_scaling_instances", "As read. Absent if unknown.", labels=LABELS)
        decided = GaugeMetricFamily("trimtab_scaling_decided_instances", "As last decided.", labels=LABELS)
        held = GaugeMetricFamily("trimtab_scaling_held_seconds", "0 if it follows its policy.", labels=LABELS)
        changes = CounterMetricFamily("trimtab_scaling_changes", "That ended.", labels=[*LABELS, "result"])
        for record in self._overview.latest:
            decision = record.decision
            labels = [record.policy, decision.kind, decision.name]
            if decision.before is not None and decision.count is not None:
                found.add_metric(labels, decision.before)
                decided.add_metric(labels, decision.count)
            held.add_metric(labels, max(self._now - (record.held_since or self._now), 0))
            for result in ("done", "failed"):
                count = self._overview.changes.get((record.policy, decision.key, result), 0)
                changes.add_metric([*labels, result], count)
        yield from (found, decided, held, changes)
