"""Restates ceilings and a goal's `fill` as limits, the only form that the search and the proofs know."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal

from trimtab.model.goal import Goal
from trimtab.model.load import totals
from trimtab.model.snapshot import MODES, Ceilings, Mode, Node, Pin, Snapshot
from trimtab.planning.rules.capacity import demand, has_ceilings, held_by, is_uncommitted, overcommit_marks

Tier = Literal["optional", "drain"]

CROWDED_BY = ("memory", "cpu")


def ceilings_for(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """With the goal's own ceiling, and with no more licence than balancing for a drain that only saves."""
    if goal.ceiling is None and not (goal.only_saves and has_ceilings(snapshot)):
        return snapshot

    def of(node: Node) -> Ceilings:
        usual = node.ceilings or Ceilings()
        own = {} if goal.ceiling is None else _shares(node, goal.ceiling, with_cpu=goal.only_saves)
        if goal.only_saves:
            return replace(usual, optional={**usual.optional, **own}, drain={**usual.optional, **own})
        lower = {name: min(most, usual.optional.get(name, most)) for name, most in own.items()}
        return replace(usual, optional={**usual.optional, **lower}, drain={**usual.drain, **own})

    return replace(snapshot, nodes=tuple(replace(node, ceilings=of(node)) for node in snapshot.nodes))


def all_as_drain(snapshot: Snapshot) -> Snapshot:
    """For a search in which every move serves the drain, those that make room too."""

    def lifted(usual: Ceilings) -> Ceilings:
        return usual if usual.drain == usual.optional else Ceilings(optional=usual.drain, drain=usual.drain)

    nodes = (replace(n, ceilings=lifted(n.ceilings)) if n.ceilings else n for n in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))


def with_ceilings_as_limits(snapshot: Snapshot, tier: Tier) -> Snapshot:
    ceilings = {node.name: getattr(node.ceilings, tier) for node in snapshot.nodes if node.ceilings}
    return _with_limits(snapshot, "used", ceilings)


def within_optional_ceilings(snapshot: Snapshot) -> Snapshot:
    """With all that binds an optional move as limits."""
    bounded = with_ceilings_as_limits(snapshot, "optional")
    return without_overcommit(bounded) if is_uncommitted(snapshot) else bounded


def without_overcommit(snapshot: Snapshot) -> Snapshot:
    return _with_limits(
        snapshot, "assigned", {name: {"memory": most} for name, most in overcommit_marks(snapshot).items()}
    )


def closed_to_arrivals(snapshot: Snapshot, closed: Collection[str]) -> Snapshot:
    """By pins, as a cordon would take these nodes out of the spread."""
    if not closed:
        return snapshot
    others = tuple(name for name in snapshot.node_by_name if name not in closed)
    pins = {name: Pin(nodes=(*others, name), reason="") for name in closed}
    usual = Pin(nodes=others, reason="")
    workloads = (
        replace(w, pins=(*w.pins, pins.get(w.moving_to or w.node, usual))) for w in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def _shares(node: Node, percent: float, *, with_cpu: bool) -> dict[str, float]:
    resources = ("memory", "cpu") if with_cpu else ("memory",)
    return {name: node.capacity[name] * percent / 100 for name in resources if name in node.capacity}


def _with_limits(snapshot: Snapshot, mode: Mode, bounds: Mapping[str, Mapping[str, float]]) -> Snapshot:
    """No limit goes below what its node holds, which would call for relief."""
    if not bounds:
        return snapshot
    held = {
        name: _held(snapshot, mode, name) for name in dict.fromkeys(r for b in bounds.values() for r in b)
    }

    def limited(node: Node) -> Node:
        limits = dict(node.limits.get(mode, {}))
        for resource, most in bounds.get(node.name, {}).items():
            bound = max(most, held[resource][node.name])
            limits[resource] = min(bound, limits.get(resource, bound))
        return replace(node, limits={**node.limits, mode: limits})

    return replace(snapshot, nodes=tuple(map(limited, snapshot.nodes)))


def _held(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float]:
    """As Placement counts it: a moving workload on both of its nodes."""
    held = {node.name: node.known_overhead(mode, resource) for node in snapshot.nodes}
    for workload in snapshot.workloads:
        held[workload.node] += demand(workload, mode, resource) or 0.0
        if workload.moving_to and workload.moving_to != workload.node:
            held[workload.moving_to] += held_by(workload, workload.moving_to, mode, resource)
    return held


def with_fill_limits(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """Writes as limits how full the goal lets nodes get."""
    snapshot = _up_to_fill(snapshot, goal)
    return without_overcommit(snapshot) if goal.only_saves and is_uncommitted(snapshot) else snapshot


def _up_to_fill(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """No limit is below what its node holds, which would call for relief."""
    if goal.fill is None:
        return snapshot
    share = goal.fill / 100

    def limits_of(node: Node, mode: Mode) -> dict[str, float]:
        limits = dict(node.limits.get(mode, {}))
        for resource in CROWDED_BY:
            # Cores are assigned many times over, so only a limit says how many are too many.
            by_capacity = mode == "used" or (mode, resource) == (goal.mode, "memory")
            limit = limits.get(resource, math.inf)
            whole = min(limit, (by_capacity and node.capacity.get(resource)) or math.inf)
            held = totals(snapshot, mode, resource)[node.name]
            if whole < math.inf and held is not None:
                limits[resource] = min(max(share * whole, held), limit)
        return limits

    nodes = (replace(node, limits={mode: limits_of(node, mode) for mode in MODES}) for node in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))
