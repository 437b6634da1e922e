"""What the daemon says of itself and of its cycles."""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trimtab.config.settings import Settings
from trimtab.daemon.throttles import Bounds
from trimtab.execution.report import Report, move_text
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import STORAGES, Snapshot
from trimtab.model.wording import counted, duration_text, listed
from trimtab.planning.problems import open_problems

KEYS_FOR_FLAGS = {
    "--tolerance": "balance.tolerance:",
    "--relax": "search.relax:",
    "--fill": "moves.drain_ceiling",
    "--seconds": "search.seconds",
    "--max-moves": "daemon.moves_per_hour or search.max_moves",
    "--max-cost": "search.max_cost",
}
FLAG = re.compile(rf"(?<=[ (])({'|'.join(KEYS_FOR_FLAGS)})(?=[ );]|$)")


def start_text(settings: Settings) -> str:
    daemon = settings.daemon
    first = f", the first in {duration_text(daemon.delay)}" if daemon.delay else ""
    if not settings.moves.enabled:
        mode = "observing only: nothing will be moved, as moves.enabled is off"
    elif daemon.observe_only:
        mode = "observing only: nothing will be moved until a config has daemon.observe_only: false"
    elif daemon.ask_first:
        mode = "acting on approval: daemon.ask_first is set, so each plan waits for it"
    else:
        mode = "acting: it moves workloads without asking"
    return f"started, {mode}; a cycle every {duration_text(daemon.interval)}{first}"


def stop_text(in_flight: Sequence[Move]) -> str:
    return f"stopped; still running: {listed(map(move_text, in_flight))}" if in_flight else "stopped"


def error_text(error: Exception) -> str:
    """Leaves out the text of an unexpected one, which a library may have built from a secret."""
    if isinstance(error, TrimtabError):
        return "; ".join(str(error).splitlines())
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}:{frame.lineno}"
    return f"unexpected {type(error).__name__} at {where}; this is a bug in trimtab"


def advising_keys(plan: Plan, snapshot: Snapshot) -> Plan:
    """The planner's advice names flags, which the daemon does not take."""
    keys = KEYS_FOR_FLAGS | ({"--tolerance": "storage.tolerance:"} if snapshot.platform == STORAGES else {})
    unresolved = (
        replace(entry, reason=FLAG.sub(lambda flag: keys[flag[0]], entry.reason)) for entry in plan.unresolved
    )
    return replace(plan, unresolved=tuple(unresolved))


def idle_text(snapshot: Snapshot, goal: Goal, plan: Plan, bounds: Bounds, held_back: str | None) -> str:
    """For a cycle without moves. `held_back` is why the planner was not asked for everything."""
    if held_back:
        problems = [one.reason for one in open_problems(snapshot, goal) if one.purpose != "drain"]
        opening = f"holding, as {held_back}: {listed(problems, most=3)}" if problems else "nothing to move"
        # Those of a limit name their node, and are among the problems.
        hot = [one.reason for one in plan.unresolved if one.purpose == "relieve" and not one.node]
        opening = "; ".join(filter(None, (opening, listed(hot, most=3))))
    else:
        opening = plan.verdict or "nothing to move"
    clauses = [with_stays(opening, snapshot, plan.undrained)]
    if plan.unresolved and not held_back:
        # A reason opens with the finding, which the verdict has given.
        causes = [entry.reason.partition("; ")[2] for entry in plan.unresolved if entry.purpose == "balance"]
        clauses += [*causes[:1], *_waiting(snapshot, bounds)]
    return "; ".join(filter(None, clauses))


def with_stays(verdict: str, snapshot: Snapshot, unresolved: Iterable[Unresolved]) -> str:
    """Adds what stays on a node in maintenance, and why: the daemon's one line is all that is read."""
    known = snapshot.workload_by_id
    stuck = [
        f"{known[entry.workload].label} stays: {entry.reason}"
        for entry in unresolved
        if entry.purpose == "drain" and entry.workload and entry.workload in known
    ]
    return "; ".join(filter(None, (verdict, listed(stuck, most=3))))


def preview_text(plan: Plan) -> str:
    return withheld_text("observing only", plan)


def withheld_text(why: str, plan: Plan) -> str:
    return "; ".join(
        (
            f"{why}: would make {counted(len(plan.moves), 'move')}",
            *_changes(plan.spread_before, plan.spread_after),
        )
    )


def outcome_text(plan: Plan, report: Report) -> str:
    if not report.ok:
        return report.verdict
    cut = [f"cut short by the {plan.cut_short}"] if plan.cut_short else []
    return "; ".join((report.verdict, *_changes(report.spread_before or {}, report.spread_after or {}), *cut))


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> Iterator[str]:
    for resource, points in before.items():
        yield f"{resource} spread {points:.1f} -> {after[resource]:.1f} points"


def _waiting(snapshot: Snapshot, bounds: Bounds) -> Iterator[str]:
    known = snapshot.workload_by_id
    for holds, state in (
        (bounds.cooling_down, "resting after a move"),
        (bounds.backing_off, "paused after a failure"),
    ):
        if labels := [known[hold.workload].label for hold in holds]:
            yield f"{state}: {listed(labels, most=3)}"
