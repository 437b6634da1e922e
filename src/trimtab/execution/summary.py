"""Sums a run up in one line, and says whether it counts as a success."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from trimtab.execution.report import Outcome, Report, move_text
from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import counted, listed
from trimtab.planning.scope import find_node
from trimtab.text.say import say


def drained_nodes(snapshot: Snapshot, goal: Goal) -> list[str]:
    return list(dict.fromkeys(find_node(snapshot, name).name for name in goal.drain))


def staying(snapshot: Snapshot, nodes: Collection[str]) -> list[Workload]:
    """Those on the nodes, and those on their way there."""
    return [w for w in snapshot.workloads if w.node in nodes or w.moving_to in nodes]


@dataclass(kw_only=True)
class Ending:
    """What is known about a run besides its moves."""

    idle_verdict: str
    warnings: list[Reason]
    cause: str = ""  # why it ended early
    not_started: tuple[Move, ...] = ()
    nodes_to_empty: list[str] = field(default_factory=list)
    drain_requested: bool = False
    stays: dict[str, Unresolved] = field(default_factory=dict)  # by the workload's label
    causes: tuple[Cause, ...] = ()  # what else the gate has against those nodes
    split: list[Unresolved] = field(default_factory=list)
    others: list[Unresolved] = field(default_factory=list)
    spread_before: dict[str, float] = field(default_factory=dict)  # both as measured
    spread_after: dict[str, float] = field(default_factory=dict)
    tells_spread: bool = False  # in the verdict

    def note_staying(self, snapshot: Snapshot, plan: Plan, outcomes: Sequence[Outcome]) -> None:
        reasons: dict[str, Reason] = {move.workload: "its move was not started" for move in self.not_started}
        for outcome in outcomes:
            if outcome.state not in ("arrived", "running"):
                reasons[outcome.move.workload] = f"its move to {outcome.move.target} {outcome.trouble}"
        reasons |= {entry.workload: entry.reason for entry in plan.undrained if entry.workload}
        for workload in staying(snapshot, self.nodes_to_empty):
            reason = reasons.get(workload.id) or workload.reason or "the plan has no move for it"
            if workload.moving_to:
                reason = f"it is still moving to {workload.moving_to}"
            node = workload.node if workload.node in self.nodes_to_empty else workload.moving_to
            self.stays[workload.label] = Unresolved(
                workload=workload.id, node=node, reason=reason, purpose="drain"
            )


def conclude(outcomes: Sequence[Outcome], ending: Ending) -> Report:
    unfinished = ending.cause or ending.not_started or ending.stays or ending.split
    barred = any(ending.drain_requested or outcomes or means_not_empty(cause) for cause in ending.causes)
    running = any(outcome.state == "running" for outcome in outcomes)
    # A drain that got there by another way has done what was asked, unless an arrival came to harm.
    harmed = any(outcome.harmed_on_arrival for outcome in outcomes)
    failed = harmed or (any(outcome.went_wrong for outcome in outcomes) and not ending.drain_requested)
    split = {entry.rule for entry in ending.split}
    others = (entry for entry in ending.others if entry.rule not in split)
    return Report(
        verdict=" ".join("; ".join(_clauses(outcomes, ending)).split()),
        ok=not (unfinished or barred or running or failed),
        moves=tuple(outcomes),
        not_started=ending.not_started,
        unresolved=(*ending.stays.values(), *ending.split, *others),
        causes=ending.causes or None,
        warnings=tuple(dict.fromkeys(ending.warnings)),
        spread_before=ending.spread_before or None,
        spread_after=ending.spread_after or None,
    )


def _clauses(outcomes: Sequence[Outcome], ending: Ending) -> Iterator[str]:
    if ending.cause:
        yield ending.cause
    yield from _drain_clause(ending)
    made = sum(outcome.state == "arrived" for outcome in outcomes)
    evicted = sum(bool(outcome.move.owner and outcome.disruption) for outcome in outcomes)
    if made:
        yield f"{counted(made, 'move')} made"
        if astray := sum(one.state == "arrived" and one.node != one.move.target for one in outcomes):
            yield f"{astray:,} of them to another node than planned"
        for name, points in ending.spread_after.items() if ending.tells_spread else ():
            yield f"{name} spread is now {points:.1f} points"
    elif evicted:
        yield "no move completed"
    elif outcomes or ending.cause or ending.not_started or ending.nodes_to_empty:
        yield "no move made"
    else:
        yield ending.idle_verdict or "nothing to move"
    if evicted:
        yield f"{counted(evicted, 'pod')} evicted in vain"
    for state, word in (("failed", "failed"), ("refused", "refused"), ("running", "still running")):
        if texts := [_outcome_text(outcome) for outcome in outcomes if outcome.state == state]:
            yield f"{len(texts):,} {word}: {listed(texts, most=4)}"
    if stale := sum(outcome.state == "stale" for outcome in outcomes):
        yield f"{stale:,} skipped as stale"
    if ending.not_started:
        yield f"{len(ending.not_started):,} not started"
    yield from (say(entry.reason) for entry in ending.split)


def _drain_clause(ending: Ending) -> Iterator[str]:
    if ending.stays:
        nodes = dict.fromkeys(entry.node or "" for entry in ending.stays.values())
        yield f"{listed(ending.stays)} {'stays' if len(ending.stays) == 1 else 'stay'} on {listed(nodes)}"
    elif ending.nodes_to_empty and not any(means_not_empty(cause) for cause in ending.causes):
        empty = f"{listed(ending.nodes_to_empty)} {'is' if len(ending.nodes_to_empty) == 1 else 'are'} empty"
        yield f"{empty}, but may not go down" if ending.causes else empty
    if ending.causes:
        yield str(Cause.all(*ending.causes, most=3))


def _outcome_text(outcome: Outcome) -> str:
    notes = [outcome.detail] if outcome.detail else []
    if outcome.state == "failed" and outcome.node not in (None, outcome.move.source):
        notes.append(f"now on {outcome.node}")
    if outcome.disruption and not outcome.move.owner:
        notes.append("left down" if outcome.disruption == "down" else "restarted")
    return move_text(outcome.move) + (f" ({', '.join(notes)})" if notes else "")
