"""A target that looks ahead. Given `capacity`, it spends what the plain one would, but more evenly."""

import math

from trimtab.model.forecast import Forecast
from trimtab.scaling import targeting
from trimtab.scaling.decision import Proposal
from trimtab.scaling.policy import Group, Lookahead, Target
from trimtab.scaling.readings import Reading
from trimtab.scaling.state import GroupState, Savings, Trail

SPENT_OVER = 24 * 3600  # seconds
LONGEST_ROUND = 600  # nothing is saved while trimtab is not running
ERRORS_COVERED = 1.5
IDLE_SHARE = 0.01  # of one instance; a forecast is hardly ever exactly 0


def propose(
    group: Group,
    target: Target,
    lookahead: Lookahead,
    read: Reading,
    forecast: Forecast | None,
    count: int,
    past: GroupState,
    now: float,
) -> tuple[Proposal, Trail, Savings | None]:
    savings = _savings(group, target, read, count, past.savings, now) if lookahead.capacity else None
    foreseen = None
    if forecast and isinstance(read.value, float) and not read.remark:
        need = _need(target, lookahead, read.value, forecast, savings)
        wanted = math.ceil(min(need, targeting.MOST) - targeting.ROUNDING)
        said = f"{target.query} is {read.value:.6g} and is expected to reach {forecast.value:.6g}"
        foreseen = wanted, f"{said}, which needs {wanted}"
    proposal, trail = targeting.propose(group, target, read, count, count, past.trail, now, foreseen)
    proposal.inputs = {**proposal.inputs, "forecast": forecast.value if forecast else None}
    return proposal, trail, savings


def _need(
    target: Target, lookahead: Lookahead, figure: float, forecast: Forecast, savings: Savings | None
) -> float:
    plain = target.per_instance or 1
    if figure <= target.idle_below and forecast.value <= max(target.idle_below, IDLE_SHARE * plain):
        return 0
    if not (lookahead.capacity and savings):
        return max(figure, forecast.value) / plain
    peak = forecast.value / lookahead.capacity
    cushioned = min(peak + savings.instance_seconds / SPENT_OVER, 2 * savings.count)
    # Savings are thin just when a surge begins, so the forecast's error is covered too.
    covered = min(peak + ERRORS_COVERED * forecast.error / lookahead.capacity, figure / plain)
    return max(figure / lookahead.capacity, peak, cushioned, covered)


def _savings(
    group: Group, target: Target, read: Reading, count: int, past: Savings | None, now: float
) -> Savings:
    """Runs the plain target on paper."""
    before, trail, saved = (past.count, past.trail, past.instance_seconds) if past else (count, None, 0.0)
    if trail:
        saved += (before - count) * min(max(now - trail.time, 0), LONGEST_ROUND)
    proposal, trail = targeting.propose(group, target, read, before, before, trail, now)
    return Savings(proposal.count, trail, saved)
