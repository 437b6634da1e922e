"""The imbalance that is corrected even without a risk of overload: it is wide, and no passing swing."""

from dataclasses import replace

import numpy as np

from trimtab.model.clock import DAY
from trimtab.model.goal import Goal
from trimtab.model.load import SPREAD_SLACK, compared_loads, spread
from trimtab.model.snapshot import Snapshot
from trimtab.planning.contention.history import UseHistory
from trimtab.planning.contention.overload import CONTENDED
from trimtab.planning.stages.threshold import goal_past_threshold

WIDER_BY, NARROWEST = 10, 20  # points: beyond the tolerance, and in all
BUSY = 30  # percent on the fullest node
NEARLY_ALWAYS = 0.9


def with_wide_band(goal: Goal) -> Goal:
    tolerance = max(goal.tolerance + WIDER_BY, NARROWEST)
    return replace(goal, tolerance=tolerance, threshold=max(goal.threshold or 0, BUSY))


def has_lasting_imbalance(snapshot: Snapshot, goal: Goal, history: UseHistory) -> bool:
    """Whether two nodes are beyond the tolerance apart, and with these workloads would have been all day."""
    for resource in goal_past_threshold(snapshot, goal).balance:
        loads = compared_loads(snapshot, "used", resource)
        if spread(loads) <= goal.tolerance + SPREAD_SLACK:
            continue
        if resource not in CONTENDED:
            return True
        fullest, emptiest = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
        workloads = [one for one in snapshot.workloads if one.node in (fullest, emptiest)]
        shares = np.array([100 / snapshot.node_by_name[one.node].capacity[resource] for one in workloads])
        signs = np.array([1 if one.node == fullest else -1 for one in workloads])
        past = history.scenarios(workloads)
        gaps = (shares * signs) @ past.use[:, CONTENDED.index(resource)]
        gaps += spread(loads) - gaps[0]  # the nodes' own use
        seconds = np.where(past.ages <= DAY, past.lengths, 0)
        if seconds @ (gaps > goal.tolerance) >= NEARLY_ALWAYS * seconds.sum():
            return True
    return False
