"""Makes soft rules and pins hard, for a search whose moves are no reason for them to yield."""

from collections.abc import Set
from dataclasses import replace

from trimtab.model.snapshot import Snapshot, Workload


def with_hard_preferences(snapshot: Snapshot, within: Set[str] | None = None) -> Snapshot:
    """A pin becomes hard if it is met now or, with `within`, if one of those nodes would meet it."""

    def hard(workload: Workload) -> Workload:
        if all(pin.strict for pin in workload.pins):
            return workload
        homes = {workload.node} if within is None else within
        pins = (
            pin if homes.isdisjoint(snapshot.nodes_of(pin)) else replace(pin, strict=True)
            for pin in workload.pins
        )
        return replace(workload, pins=tuple(pins))

    rules = tuple(rule if rule.strict else replace(rule, strict=True) for rule in snapshot.rules)
    return replace(snapshot, rules=rules, workloads=tuple(map(hard, snapshot.workloads)))
