"""Storage replication jobs, which a migration runs before it copies anything."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from trimtab.platforms.proxmox.api_values import Row, flag, number


@dataclass(frozen=True, slots=True)
class Replica:
    """A guest's job to one target."""

    is_current: bool  # only what has changed lately is left to copy
    is_disabled: bool
    is_being_removed: bool
    failures: int  # in a row
    error: str


def replicas_in(jobs: Iterable[Row], states: Iterable[Row]) -> dict[str, dict[str, Replica]]:
    """By guest and target. `states` are what the jobs' source nodes say of them."""
    by_job = {(state.get("id"), state.get("target")): state for state in states}
    found: dict[str, dict[str, Replica]] = defaultdict(dict)
    for job in jobs:
        state = by_job.get((job.get("id"), job.get("target")), {})
        found[str(job.get("guest"))][str(job.get("target"))] = Replica(
            is_current=not flag(job.get("disable")) and number(state.get("last_sync")) != 0,
            is_disabled=flag(job.get("disable")),
            is_being_removed=bool(job.get("remove_job")),
            failures=int(number(state.get("fail_count")) or 0),
            error=str(state.get("error") or "").strip(),
        )
    return dict(found)
