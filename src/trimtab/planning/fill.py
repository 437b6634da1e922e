"""Writes a goal's `fill` and `prefer` into the snapshot, as limits and pins for the search to keep."""

from dataclasses import replace

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Pin, Snapshot, Workload
from trimtab.planning.ceilings import with_ceilings_as_limits, with_fill_limits, without_overcommit
from trimtab.planning.packing.packer import pack_drain
from trimtab.planning.rules.capacity import may_fit_uncommitted
from trimtab.planning.search.arrays import Ints
from trimtab.planning.search.duties import shortfall_of
from trimtab.planning.search.problem import Problem

PREFERRED = "trimtab/preferred"


def with_fill_and_prefer(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """`snapshot` is scoped to the goal. Only as many are pinned as are known to fit."""
    snapshot = with_fill_limits(snapshot, goal)
    if not goal.prefer:
        return snapshot
    leaving = tuple(node.name for node in snapshot.nodes if node.state == "maintenance")
    found, preferred = (
        pack_drain(_with_hard_preferences(_within_ceilings(snapshot)), goal.prefer),
        set(goal.prefer),
    )
    pin = Pin(nodes=PREFERRED, reason=Cause(Barred.MOVES_ONLY_ONCE))
    workloads = (
        replace(each, pins=(*each.pins, pin)) if found.get(each.id) in preferred else each
        for each in snapshot.workloads
    )
    node_sets = {**snapshot.node_sets, PREFERRED: (*goal.prefer, *leaving)}
    return replace(snapshot, workloads=tuple(workloads), node_sets=node_sets)


def head_start(problem: Problem) -> Ints:
    """A drain that fills nodes to the brim takes annealing far longer than it takes packing."""
    if problem.goal.fill is None:
        return problem.home
    where = problem.placed(pack_drain(problem.snapshot, problem.goal.prefer))
    before, after = shortfall_of(problem, problem.home), shortfall_of(problem, where)
    moved = np.flatnonzero(where != problem.home)
    is_valid = (
        (problem.movable[moved] & problem.allowed.admits(moved, where[moved])).all()
        and (after.overrun <= before.overrun).all()
        and (after.breach <= before.breach)[problem.rules.strict].all()
    )
    return where if is_valid else problem.home


def _within_ceilings(snapshot: Snapshot) -> Snapshot:
    """So that no pin of ours fills or overcommits a node that the drain alone would spare."""
    bounded = with_ceilings_as_limits(snapshot, "drain")
    return without_overcommit(bounded) if may_fit_uncommitted(snapshot) else bounded


def _with_hard_preferences(snapshot: Snapshot) -> Snapshot:
    """So that no pin of ours violates a preference that the drain alone would keep."""

    def hard(workload: Workload) -> Workload:
        pins = (replace(pin, strict=pin.strict or can_be_met(pin)) for pin in workload.pins)
        return workload if all(pin.strict for pin in workload.pins) else replace(workload, pins=tuple(pins))

    def can_be_met(pin: Pin) -> bool:
        return not online.isdisjoint(snapshot.nodes_of(pin))

    online = {node.name for node in snapshot.nodes if node.state == "online"}
    rules = tuple(rule if rule.strict else replace(rule, strict=True) for rule in snapshot.rules)
    return replace(snapshot, rules=rules, workloads=tuple(map(hard, snapshot.workloads)))
