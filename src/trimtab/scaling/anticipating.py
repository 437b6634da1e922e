"""A target that looks ahead. Given `capacity`, it spends what the plain one would, but more evenly."""

import math

from trimtab.model.clock import DAY, HOUR
from trimtab.scaling import targeting
from trimtab.scaling.decision import Proposal
from trimtab.scaling.policy import Group, Lookahead, Target
from trimtab.scaling.readings import Reading
from trimtab.scaling.state import GroupState, Savings, Trail

SPENT_OVER, RECENT = 12 * HOUR, HOUR / 2
LONGEST_ROUND = 600  # nothing is saved while trimtab is not running
SURGE = 2  # times the usual count
IDLE_SHARE = 0.01  # of one instance; a forecast is hardly ever exactly 0


def propose(
    group: Group,
    target: Target,
    lookahead: Lookahead,
    read: Reading,
    forecast: float | None,
    count: int,
    past: GroupState,
    now: float,
) -> tuple[Proposal, Trail, Savings | None]:
    savings = _savings(group, target, read, count, past.savings, now) if lookahead.capacity else None
    foreseen = None
    if forecast is not None and isinstance(read.value, float) and not read.remark:
        need = _need(target, lookahead, read.value, forecast, savings)
        wanted = math.ceil(min(need, targeting.MOST) - targeting.ROUNDING)
        said = f"{target.query} is {read.value:.6g} and is expected to reach {forecast:.6g}"
        foreseen = wanted, f"{said}, which needs {wanted}"
    proposal, trail = targeting.propose(group, target, read, count, count, past.trail, now, foreseen)
    proposal.inputs = {**proposal.inputs, "forecast": forecast}
    return proposal, trail, savings


def _need(
    target: Target, lookahead: Lookahead, figure: float, forecast: float, savings: Savings | None
) -> float:
    plain = target.per_instance or 1
    if figure <= target.idle_below and forecast <= max(target.idle_below, IDLE_SHARE * plain):
        return 0
    if not (lookahead.capacity and savings):
        return max(figure, forecast) / plain
    peak = forecast / lookahead.capacity
    busyness = savings.recent_count / savings.usual_count if savings.usual_count else 1
    cushion = savings.instance_seconds / SPENT_OVER * math.sqrt(busyness)  # as the noise of arrivals grows
    cushioned = min(peak + cushion, 2 * savings.count)
    # What ordinary hours saved is too little for a surge. A mere burst is over before new instances are up.
    is_surge = busyness > SURGE and savings.count > SURGE * savings.usual_count
    return max(figure / (plain if is_surge else lookahead.capacity), peak, cushioned)


def _savings(
    group: Group, target: Target, read: Reading, count: int, past: Savings | None, now: float
) -> Savings:
    """Runs the plain target on paper."""
    before = past.count if past else count
    proposal, trail = targeting.propose(
        group, target, read, before, before, past.trail if past else None, now
    )
    if past is None:
        return Savings(proposal.count, trail, 0, usual_count=count, recent_count=count)
    seconds = min(max(now - past.trail.time, 0), LONGEST_ROUND)
    usual = past.usual_count + (before - past.usual_count) * seconds / DAY
    recent = past.recent_count + (before - past.recent_count) * seconds / RECENT
    return Savings(proposal.count, trail, past.instance_seconds + (before - count) * seconds, usual, recent)
