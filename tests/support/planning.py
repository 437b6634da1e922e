from trimtab.planning import planner
from trimtab.planning.request import PlanRequest


def make_plan(snapshot, goal, time_left=None, **terms):
    return planner.plan(snapshot, PlanRequest(goal, time_left=time_left, **terms))
