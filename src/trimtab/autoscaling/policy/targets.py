"""Scaling without code: keeps a query at its target, at a measured pace."""

import math
from collections.abc import Callable
from operator import gt, lt

from trimtab.autoscaling.policy.decision import CountProposal, QueryValue
from trimtab.autoscaling.policy.policy import Group, Pace, Target
from trimtab.autoscaling.policy.state import Marks, RecentCounts
from trimtab.config.daemon import end_text, open_until
from trimtab.model.wording import duration_text

ROUNDING = 1e-9  # 0.3 / 0.1 must not ask for a fourth instance
MOST = 1e9


def demand(target: Target, figure: float, serving: int) -> float:
    """How many instances' worth of work the query's figure stands for."""
    if figure <= target.idle_below:
        return 0
    if target.value:
        return max(serving, 1) * figure / target.value
    return figure / (target.per_instance or 1)


def propose(
    group: Group,
    target: Target,
    read: QueryValue | None,
    count: int,
    serving: int,
    trail: RecentCounts | None,
    now: float,
    foreseen: tuple[int, str] | None = None,
) -> tuple[CountProposal, RecentCounts]:
    """`serving` of the `count` instances are up. `read` is None where there are only schedules."""
    lowest, highest, limited_by = _limits(group, target, now)
    wanted, reason = foreseen or _wanted(target, read, count, serving)
    needed = max(lowest, count if wanted is None else min(wanted, highest))
    trail = _followed(target, trail, count, needed, now)
    if wanted is None:
        proposal = CountProposal(needed, f"{reason}, so nothing is removed", "missing")
    else:
        paced, brake = _paced(target, trail, count)
        proposal = CountProposal(max(lowest, min(paced, highest)), reason, wanted=wanted)
        if proposal.count != needed:
            proposal.hindrance = "waiting"
            proposal.reason += f"; {brake}"
    if proposal.count == lowest and (count if wanted is None else min(wanted, count)) < lowest:
        proposal.reason += f"; the minimum is {lowest}{limited_by}"
    elif proposal.count == highest and wanted is not None and max(wanted, count) > highest:
        proposal.reason += f"; the maximum is {highest}{limited_by}"
    if read and target.query:
        proposal.inputs = {target.query: read.recorded}
    return proposal, trail


def _wanted(target: Target, read: QueryValue | None, count: int, serving: int) -> tuple[int | None, str]:
    if read is None:
        return 0, "there is no query"
    if read.gap in ("empty", "nan") and target.missing == "idle":
        return 0, f"{read.remark}, which counts as idle"
    if read.remark or not isinstance(read.value, float):
        return None, read.remark or f"{target.query} is not a number"
    need = demand(target, read.value, serving)
    if need < count and serving < count:  # those that are still starting are no reason to shrink
        need = min(count, demand(target, read.value, count))
    said = f"{target.query} is {read.value:.6g}"
    if count and abs(need / count - 1) <= target.tolerance + ROUNDING:
        return count, f"{said}, which is within tolerance"
    wanted = max(math.ceil(min(need, MOST) - ROUNDING), int(need > 0))
    return wanted, f"{said}, which needs {wanted}"


def _limits(group: Group, target: Target, now: float) -> tuple[int, int, str]:
    """Where schedules overlap, the tightest limits hold, and a minimum beats a maximum."""
    lowest, highest, ends = group.minimum, group.maximum, []
    for schedule in target.schedules:
        if end := open_until(schedule, now):
            lowest = max(lowest, schedule.min_instances or 0)
            highest = highest if schedule.max_instances is None else min(highest, schedule.max_instances)
            ends.append(end)
    return lowest, max(lowest, highest), f" (a schedule is open {end_text(min(ends))})" if ends else ""


def _followed(
    target: Target, trail: RecentCounts | None, count: int, needed: int, now: float
) -> RecentCounts:
    """A need holds until the next round. With no past to go by, the present count was needed until now."""
    if trail is None or now < trail.time:
        trail = RecentCounts(now, count)
    up, down = target.up, target.down
    return RecentCounts(
        now,
        needed,
        _marked(trail.most_needed, gt, trail.needed, now, down.after),
        _marked(trail.least_needed, lt, trail.needed, now, up.after),
        _marked(trail.most_had, gt, count, now, down.every) if down.by else (),
        _marked(trail.least_had, lt, count, now, up.every) if up.by else (),
    )


def _marked(marks: Marks, beats: Callable[[int, int], bool], count: int, now: float, seconds: float) -> Marks:
    """The first mark is the extreme of the last `seconds`."""
    if not seconds:
        return ()
    return (*(mark for mark in marks if mark[0] > now - seconds and beats(mark[1], count)), (now, count))


def _paced(target: Target, trail: RecentCounts, count: int) -> tuple[int, str]:
    """How far to go towards the need, and what stops it from going further."""
    if trail.needed == count:
        return count, ""
    if trail.needed > count:
        return _towards(trail.needed, count, 1, target.up, trail.least_needed, trail.least_had)
    return _towards(trail.needed, count, -1, target.down, trail.most_needed, trail.most_had)


def _towards(needed: int, count: int, sign: int, pace: Pace, needs: Marks, had: Marks) -> tuple[int, str]:
    step, brake = abs(needed - count), ""
    if needs and (lasting := sign * (needs[0][1] - count)) < step:
        step, brake = lasting, f"the need has not yet lasted {duration_text(pace.after)}"
    if pace.by and (allowed := pace.by - sign * (count - had[0][1])) < step:
        change = "added" if sign > 0 else "removed"
        step, brake = allowed, f"at most {pace.by} may be {change} in {duration_text(pace.every)}"
    return count + sign * max(step, 0), brake
