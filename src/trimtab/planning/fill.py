"""Writes a goal's `fill` and `prefer` into the snapshot, as limits and pins for the search to keep."""

from dataclasses import replace

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Pin, Snapshot
from trimtab.planning.ceilings import with_ceilings_as_limits, with_fill_limits, without_overcommit
from trimtab.planning.packing.packer import pack_drain
from trimtab.planning.rules.capacity import may_fit_uncommitted
from trimtab.planning.rules.preferences import with_hard_preferences
from trimtab.planning.search.arrays import Ints
from trimtab.planning.search.duties import shortfall_of
from trimtab.planning.search.problem import Problem

PREFERRED = "trimtab/preferred"


def with_fill_and_prefer(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """`snapshot` is scoped to the goal. Only as many are pinned as are known to fit."""
    snapshot = with_fill_limits(snapshot, goal)
    if not goal.prefer:
        return snapshot
    online = {node.name for node in snapshot.nodes if node.state == "online"}
    # So that no pin of ours violates a preference that the drain alone would keep.
    firm = with_hard_preferences(_within_ceilings(snapshot), online)
    found, preferred = pack_drain(firm, goal.prefer), set(goal.prefer)
    pin = Pin(nodes=PREFERRED, reason=Cause(Barred.MOVES_ONLY_ONCE))
    workloads = (
        replace(each, pins=(*each.pins, pin)) if found.get(each.id) in preferred else each
        for each in snapshot.workloads
    )
    node_sets = {**snapshot.node_sets, PREFERRED: (*goal.prefer, *snapshot.draining)}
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
