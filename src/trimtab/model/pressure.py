"""When stalls count as hot. Pressure does not add up, so it is only ever compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trimtab.model.snapshot import Amount, Node, Pressure, Workload


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The stalls, in percent of time, from which one resource counts as under pressure."""

    full: Amount
    some: Amount
    spikes: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class PressureGoal:
    """The limits on stalls, for nodes and for their workloads."""

    nodes: Mapping[str, Limits] = field(default_factory=dict)  # by resource
    guests: Mapping[str, Limits] = field(default_factory=dict)

    def watched(self, balanced: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in balanced if name in self.nodes or name in self.guests)


def pressure_on(subject: Node | Workload, resource: str) -> Pressure | None:
    """None unless enough is known to judge it."""
    found = (subject.pressure or {}).get(resource)
    return found if found and found.some is not None and found.some_spikes is not None else None


def is_hot(pressure: Pressure | None, limits: Limits | None) -> bool:
    if pressure is None or limits is None:
        return False
    spikes, full, _, some = severity(pressure)
    return spikes >= limits.spikes or (full >= limits.full and some >= limits.some)


def severity(pressure: Pressure) -> tuple[float, float, float, float]:
    """Orders pressures. A whole node's CPU has no `full`, so there `some` stands in for it."""
    some, some_spikes = pressure.some or 0, pressure.some_spikes or 0
    return (
        some_spikes if pressure.full_spikes is None else pressure.full_spikes,
        some if pressure.full is None else pressure.full,
        some_spikes,
        some,
    )
