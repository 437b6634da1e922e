"""Learns from measured migrations how long the next will take. Medians throughout, so outliers do no harm."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from trimtab.model.clock import DAY
from trimtab.model.snapshot import Snapshot
from trimtab.model.transfer import USUAL_PACE, Pace, Transfer

Timing = tuple[Transfer, float]  # with the seconds that it took

KEPT_SECONDS, MOST_TIMINGS = 30 * DAY, 60
ROUNDS = 8
FEWEST_VOTES = 5  # where there are that many
LEAST_BYTES = 2**30  # the time to copy less is lost in that of polling
AT_THE_LIMIT = 1.2  # of the time that a bandwidth limit alone accounts for
QUICKEST = 1 / (12 * 2**30)  # seconds for each byte


def with_learnt_costs(snapshot: Snapshot, timings: Sequence[Timing]) -> Snapshot:
    if (pace := _learnt_once(tuple(timings))) == USUAL_PACE:
        return snapshot
    workloads = (
        replace(one, cost=pace.seconds(one.transfer)) if one.transfer else one for one in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def learn_pace(timings: Sequence[Timing]) -> Pace:
    """Each part in turn gets the time that the others leave. The rates go first, as they differ most."""
    pace = USUAL_PACE
    for _ in range(ROUNDS):
        for part in ("memory", "disk", "set_up", "ha", "restart"):
            # Disks cross the same network.
            usual = max(pace.memory, USUAL_PACE.disk) if part == "disk" else getattr(USUAL_PACE, part)
            pace = replace(pace, **{part: _middle(_votes(timings, pace, part, usual), usual)})
    return pace


_learnt_once = lru_cache(1)(learn_pace)  # a run asks before each move


def _votes(timings: Sequence[Timing], pace: Pace, part: str, usual: float) -> list[float]:
    """What the part must take, going by the migrations in which it counts for most."""
    votes = []
    for transfer, seconds in timings:
        parts, size = pace.parts(transfer), _size(transfer, part)
        if not size:
            continue
        others = sum(parts.values()) - parts[part]
        vote = max(seconds - others, 0) / size
        if part in ("memory", "disk"):
            is_limited = vote < AT_THE_LIMIT * transfer.least_per_byte  # the network may be far quicker
            vote = max(min(vote, usual) if is_limited else vote, QUICKEST)
        votes.append((others / size, vote))
    votes.sort(key=lambda each: each[0])
    return [vote for _, vote in votes[: max(len(votes) // 2, FEWEST_VOTES)]]


def _size(transfer: Transfer, part: str) -> float:
    """How much of the part it has. 0 if that is too little to tell anything."""
    if part == "memory":
        return transfer.memory if transfer.memory >= max(transfer.disk, LEAST_BYTES) else 0
    if part == "disk":
        return transfer.disk if transfer.disk >= LEAST_BYTES else 0
    is_plain = not (transfer.by_ha or transfer.restart)  # or that part would make up for any error
    return {"set_up": is_plain, "ha": transfer.by_ha, "restart": transfer.restart}[part]


def _middle(votes: list[float], usual: float) -> float:
    """The usual value has a vote too, and of two in the middle the one nearer to it wins."""
    ordered = sorted([*votes, usual])
    return min(
        ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], key=lambda vote: abs(vote - usual)
    )
