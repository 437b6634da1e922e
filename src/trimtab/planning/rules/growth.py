"""Workloads that take more memory after a move. Each has a bound, and those of one node share another."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Growth, Mode, Workload

USED_MEMORY: tuple[Mode, str] = ("used", "memory")


def margin(moved: Iterable[Workload]) -> float:
    """How much more than is likely these may grow by, together."""
    return sum(
        max(_most(growths) - sum(one.likely for one in growths), 0) for growths in _by_origin(moved).values()
    )


def have_moved(workloads: Iterable[Workload]) -> list[Workload]:
    """Those whose use is only what it is likely to have grown to."""
    return [one for one in workloads if one.growth and one.growth.counted]


def growth_notes(workloads: Iterable[Workload]) -> Iterator[Cause]:
    for one in workloads:
        if one.growth and not one.growth.counted:
            yield Cause(Barred.GROWS, workload=one.named, size=one.growth.most, node=one.growth.node)


@dataclass(frozen=True, slots=True)
class LinearGrowth:
    """A bound on growth as sums, for searches that know nothing else."""

    extra: Mapping[str, float]  # by workload: on top of its use, wherever it goes
    reserve: Mapping[str, float]  # by node: kept free, whoever comes


def linear_growth(
    movers: Iterable[Workload],
    leaving: Container[str],
    free: Mapping[str, float],
    arrived: Mapping[str, Sequence[Workload]],
) -> LinearGrowth:
    """Each mover takes its own bound along. Or, if that wastes less, each target keeps the common one free.

    Only the workloads of nodes in `leaving` are sure to move. `free` and `arrived` are by target.
    """
    by_origin: dict[str, dict[str, Growth]] = defaultdict(dict)
    used: dict[str, float] = defaultdict(float)
    for one in movers:
        if one.growth:
            by_origin[one.growth.node][one.id] = one.growth
            used[one.growth.node] += one.used.get("memory") or 0
    extra: dict[str, float] = {}
    reserve = dict.fromkeys(free, 0.0)
    for origin, growths in by_origin.items():
        own = {key: max(_most([one]) - (one.likely if one.counted else 0), 0) for key, one in growths.items()}
        if origin in leaving:
            there = {node: _by_origin(arrived.get(node, ())).get(origin, []) for node in free}
            common = {node: _most([*growths.values(), *each]) - _most(each) for node, each in there.items()}
            left = {node: max(free[node] - reserve[node], 0) for node in free}
            kept, taken = sum(min(common[node], left[node]) for node in free), sum(own.values())
            # Where not all fit, what counts is the share of the room that goes to growth.
            if kept < taken and kept * (taken + used[origin]) < taken * sum(left.values()):
                reserve = {node: reserve[node] + common[node] for node in free}
                continue
        extra |= own
    return LinearGrowth(extra, reserve)


def _by_origin(workloads: Iterable[Workload]) -> dict[str, list[Growth]]:
    found = defaultdict(list)
    for one in workloads:
        if one.growth:
            found[one.growth.node].append(one.growth)
    return found


def _most(growths: Sequence[Growth]) -> float:
    in_all = max((math.inf if one.most_in_all is None else one.most_in_all for one in growths), default=0)
    return min(sum(one.most for one in growths), in_all)
