"""Which objective a stored goal names."""

from trimtab.model.goal import Goal
from trimtab.planning.objectives.balance import Balance
from trimtab.planning.objectives.failback import Failback
from trimtab.planning.objectives.pressure import PressureRelief
from trimtab.planning.request import Objective


def objective_of(goal: Goal) -> Objective:
    if goal.consolidate:
        from trimtab.planning.objectives.consolidate import Consolidation  # loads numpy

        return Consolidation()
    if goal.bring_back:
        return Failback()
    return PressureRelief() if goal.pressure else Balance()
