"""How many more workloads of one size fit, if any K nodes may fail and all must then restart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimtab.model.capacity import UNTAINTED
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.kinds.capacity import Capacity
from trimtab.model.kinds.failover import Failover
from trimtab.model.snapshot import Pin, Snapshot
from trimtab.model.wording import listed
from trimtab.planning.capacity.exact import more_than
from trimtab.planning.capacity.reserve import Reserve
from trimtab.planning.capacity.space import Space
from trimtab.planning.failover.check import down_nodes, lacks_besides_room
from trimtab.planning.failover.headroom import Failures, Lack, failures_of, nodes_in, smallest
from trimtab.planning.new_guest.arrival import Newcomer, newcomer_in
from trimtab.planning.packing.problem import Failure
from trimtab.planning.rules.capacity import Dimension
from trimtab.planning.rules.drain_terms import terms_of
from trimtab.planning.rules.mobility import restarts_elsewhere

LEAST_CORES = 0.001


@dataclass(frozen=True, slots=True, kw_only=True)
class Count:
    """So many fit. The true most lies between that and `at_most`."""

    fits: int
    at_most: int | None  # unknown where the load of a node is
    by_node: Mapping[str, int]  # one way to place them
    first: Dimension | None  # what runs out first
    trouble: Cause | None  # why none fit, if that is not for want of room for them
    warnings: Sequence[Cause]


def count_fitting(snapshot: Snapshot, size: Mapping[str, float], at_once: int) -> Count:
    """No workload of today moves to make room."""
    if size.get("cpu", 1) < LEAST_CORES:
        raise InputError(f"cpu: should be at least {LEAST_CORES} cores")
    preempted = {each.id for each in snapshot.workloads if terms_of(each).placeholder}
    snapshot = snapshot.without(preempted).once_arrived()
    newcomer = _newcomer(snapshot, size)
    if snapshot.platform == "kubernetes":  # its scheduler knows no ceilings
        snapshot = replace(snapshot, nodes=tuple(replace(node, ceilings=None) for node in snapshot.nodes))
    failures = failures_of(snapshot, at_once) if at_once else Failures([])
    vacated = _to_be_vacated(snapshot)
    is_known = snapshot.unmeasured.isdisjoint(_online(snapshot))

    def none_fits(trouble: Cause, *, proven: bool = True) -> Count:
        at_most, warnings = 0 if is_known and proven else None, [*_left_out(snapshot, failures, vacated)]
        return Count(fits=0, at_most=at_most, by_node={}, first=None, trouble=trouble, warnings=warnings)

    if not snapshot.nodes or not (space := Space(snapshot, newcomer)).allowed.any():
        return none_fits(Cause(Capacity.NO_NODE_TAKES_ONE))
    if at_once >= (open_nodes := int(space.allowed.sum())):
        return none_fits(Cause(Capacity.TOO_FEW_NODES, count=open_nodes))
    tried = _on_top_of(vacated, failures.tried, space.room.number)
    reserve = Reserve(space, tried, space.most)
    if lack := reserve.make():
        failure, obstacle = lack
        trouble = Cause(Capacity.NO_HEADROOM_TODAY, obstacle.reason, nodes=failure)
        return none_fits(trouble, proven=obstacle.proven)
    counts, bounds = reserve.counts, space.upper_bounds(tried)
    at_most = min(int(space.most.sum()), *bounds.values())
    if counts.sum() < at_most:
        better, proven = more_than(space, tried, int(counts.sum()))
        at_most = at_most if proven is None else min(proven, at_most)
        if better is not None and (reserve := Reserve(space, tried, better)).make() is None:
            counts = max(counts, reserve.counts, key=np.sum)
    return Count(
        fits=int(counts.sum()),
        at_most=max(at_most, int(counts.sum())) if is_known else None,
        by_node={
            name: count for name, count in zip(space.room.number, counts.tolist(), strict=True) if count
        },
        first=min(bounds, key=lambda key: (bounds[key], key[0] != "used")),
        trouble=None,
        warnings=[*_not_covered(snapshot, failures, at_once, space), *_left_out(snapshot, failures, vacated)],
    )


def _newcomer(snapshot: Snapshot, size: Mapping[str, float]) -> Newcomer:
    if snapshot.platform == "kubernetes":
        pins = (Pin(nodes=UNTAINTED, reason=""),) if UNTAINTED in snapshot.node_sets else ()
        has_most_pods = any("pods" in node.capacity for node in snapshot.nodes)
        return Newcomer(size={**size, "pods": 1} if has_most_pods else size, pins=pins)
    newcomer = newcomer_in(snapshot, size, name=" ")  # which only `*` selects
    if newcomer.rules:
        raise InputError(
            f"every new guest would be a member of rule {listed(newcomer.rules)}, and only guests without "
            "affinity or anti-affinity can be counted; have the rule select its guests by tag, pool or name"
        )
    return newcomer


def _online(snapshot: Snapshot) -> list[str]:
    return [node.name for node in snapshot.nodes if node.state == "online"]


def _to_be_vacated(snapshot: Snapshot) -> list[str]:
    """The nodes whose running workloads are about to need room on the others."""
    out = {*down_nodes(snapshot), *snapshot.draining}
    homes = (each.node for each in snapshot.workloads if each.node in out and restarts_elsewhere(each))
    return list(dict.fromkeys(homes))


def _on_top_of(vacated: Sequence[str], failures: list[Failure], order: Mapping[str, int]) -> list[Failure]:
    """The failures as `check` tries them today, and as it will once those nodes are empty."""
    later = (tuple(sorted({*vacated, *each}, key=order.__getitem__)) for each in ((), *failures))
    return list(dict.fromkeys([*failures, *later])) if vacated else failures


def _not_covered(snapshot: Snapshot, failures: Failures, at_once: int, space: Space) -> Iterator[Cause]:
    """The failures that no room would help to absorb."""
    lacks = {failure: Lack(why, (), True, True) for failure, why in space.stranded.items()}
    lacks |= lacks_besides_room(snapshot, failures.tried, at_once) if at_once else {}
    online = {*_online(snapshot)}
    if lacks := {key: lack for key, lack in smallest(lacks).items() if online.issuperset(key)}:
        yield Cause(
            Capacity.ONLY_ROOM_COUNTED, next(iter(lacks.values())).reason, nodes=sorted(nodes_in(lacks))
        )


def _left_out(snapshot: Snapshot, failures: Failures, vacated: Sequence[str]) -> Iterator[Cause]:
    closed = {node.name: node.state for node in snapshot.nodes if node.state != "online"}
    if unknown := [name for name in _online(snapshot) if name in snapshot.unmeasured]:
        yield Cause(Capacity.UNKNOWN_NOT_COUNTED, nodes=unknown)
    if asleep := [name for name, state in closed.items() if state == "sleeping"]:
        yield Cause(Capacity.ASLEEP_NOT_COUNTED, nodes=asleep)
    if others := [name for name, state in closed.items() if state != "sleeping"]:
        yield Cause(Capacity.CLOSED_NOT_COUNTED, nodes=others, vacated=vacated)
    if stopped := sum(not each.running and each.kind != "template" for each in snapshot.workloads):
        yield Cause(Capacity.STOPPED_NOT_COUNTED, count=stopped)
    if snapshot.hidden:
        yield Cause(Failover.HIDDEN_LEFT_OUT)
    if failures.selection:
        yield failures.selection
