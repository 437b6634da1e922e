"""What the daemon says of itself and of its cycles."""

import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.config.settings import Settings
from trimtab.daemon.throttles import Bounds
from trimtab.execution.report import Report, move_text
from trimtab.model.cause import Cause, parts_of
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.placement import Held
from trimtab.model.kinds.verdict import Summary
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, duration_text, listed
from trimtab.planning.problems import open_problems
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS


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


def idle_text(snapshot: Snapshot, goal: Goal, plan: Plan, bounds: Bounds, held_back: str | None) -> str:
    """For a cycle without moves. `held_back` is why the planner was not asked for everything."""
    nothing, stays = Cause(Summary.NOTHING_TO_MOVE), _stays(snapshot, plan.undrained)
    if held_back:
        problems = [one.reason for one in open_problems(snapshot, goal) if one.purpose != "drain"]
        opening = Cause.all(f"holding, as {held_back}", Cause.all(*problems, most=2)) if problems else nothing
        # Those of a limit name their node, and are among the problems.
        hot = [one.reason for one in plan.unresolved if one.purpose == "relieve" and not one.node]
        return say(Cause.all(opening, Cause.all(*hot, most=3), stays), CONFIG_KEYS)
    # A reason opens with the finding, which the verdict has given.
    why = next((parts_of(one.reason)[1:] for one in plan.unresolved if one.purpose == "balance"), ())
    waiting = _waiting(snapshot, bounds) if plan.unresolved else ()
    return say(Cause.all(plan.verdict or nothing, stays, *why, *waiting), CONFIG_KEYS)


def with_stays(verdict: str, snapshot: Snapshot, unresolved: Iterable[Unresolved]) -> str:
    """Adds what stays on a node in maintenance, and why: the daemon's one line is all that is read."""
    stays = _stays(snapshot, unresolved)
    return say(Cause.all(verdict, stays), CONFIG_KEYS) if stays else verdict


def _stays(snapshot: Snapshot, unresolved: Iterable[Unresolved]) -> Cause:
    known = snapshot.workload_by_id
    stuck = (
        Cause(Held.WORKLOAD_STAYS, entry.reason, workload=known[entry.workload].named)
        for entry in unresolved
        if entry.purpose == "drain" and entry.workload and entry.workload in known
    )
    return Cause.all(*stuck, most=2)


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
