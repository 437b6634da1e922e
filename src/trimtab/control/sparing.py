"""A drain moves those who must leave, and others only if it needs their room."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Plan


def sparing(others: Iterable[Hold], goal: Goal, plan: Callable[[Goal], Plan]) -> Plan:
    # Balance stays a goal, so that those who must leave land where they level the cluster.
    alone = plan(replace(goal, holds=(*goal.holds, *others)))
    if not alone.undrained:
        return alone
    making_room = plan(replace(goal, balance=(), repair_rules=False, repair_pins=False))
    return min(alone, making_room, key=lambda each: len(each.undrained))
