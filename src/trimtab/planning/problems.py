"""What is wrong with a cluster as it stands, measured against a goal."""

from dataclasses import replace

from trimtab.model.cause import on_platform
from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.objectives.choice import objective_of
from trimtab.planning.placement import Placement
from trimtab.planning.stages.threshold import goal_past_threshold
from trimtab.planning.unmet_goals import findings


def open_problems(snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
    """Most urgent first. Each reason states the problem; a plan adds why it stays."""
    goal = goal_past_threshold(snapshot, goal)
    duties = (finding.entry for finding in findings(Placement(snapshot), replace(goal, balance=())))
    found = (*duties, *objective_of(goal).problems(snapshot, goal))
    return [replace(entry, reason=on_platform(entry.reason, snapshot.platform)) for entry in found]
