"""Gives a run its verdict, and says whether it counts as a success."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from trimtab.execution.report import Outcome, Report
from trimtab.model.cause import Cause, Named, Reason, is_kind, on_platform
from trimtab.model.goal import Goal
from trimtab.model.kinds.backups import DrainAndBackup
from trimtab.model.kinds.drain import DrainStep, DrainSummary
from trimtab.model.kinds.planning import Summary
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.kinds.run import NotMoved, RunSummary
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.scope import find_node

MOST_NAMED = 2  # of the moves that went wrong, and again of those still running
NOT_RUNNING = (DrainStep.REPLACEMENT_PENDING, DrainStep.NOT_REPLACED)


def drained_nodes(snapshot: Snapshot, goal: Goal) -> list[str]:
    return list(dict.fromkeys(find_node(snapshot, name).name for name in goal.drain))


def staying(snapshot: Snapshot, nodes: Collection[str]) -> list[Workload]:
    """Those on the nodes, and those on their way there."""
    return [w for w in snapshot.workloads if w.node in nodes or w.moving_to in nodes]


@dataclass(kw_only=True)
class Ending:
    """What is known about a run besides its moves."""

    platform: str
    idle_verdict: Reason
    warnings: list[Reason]
    cause: Cause | None = None  # why it ended early
    not_started: tuple[Move, ...] = ()
    nodes_to_empty: list[str] = field(default_factory=list)
    drain_requested: bool = False
    stays: dict[Named, Unresolved] = field(default_factory=dict)
    returned: list[Workload] = field(default_factory=list)  # through the cordon, after their eviction
    causes: tuple[Cause, ...] = ()  # what else the gate has against those nodes
    split: list[Unresolved] = field(default_factory=list)
    others: list[Unresolved] = field(default_factory=list)
    spread_before: dict[str, float] = field(default_factory=dict)  # both as measured
    spread_after: dict[str, float] = field(default_factory=dict)
    tells_spread: bool = False  # in the verdict

    def note_staying(self, snapshot: Snapshot, plan: Plan, outcomes: Sequence[Outcome]) -> None:
        reasons: dict[str, Reason] = {
            move.workload: Cause(NotMoved.ITS_MOVE_NOT_STARTED) for move in self.not_started
        }
        for outcome in outcomes:
            if outcome.state not in ("arrived", "running"):
                reasons[outcome.move.workload] = outcome.trouble
        reasons |= {entry.workload: entry.reason for entry in plan.undrained if entry.workload}
        # A later plan knows only that the run holds the workload.
        reasons |= {
            one.move.workload: one.detail
            for one in outcomes
            if is_kind(one.detail, DrainAndBackup.BACKUP_OUTLASTED_WAIT)
        }
        for workload in staying(snapshot, self.nodes_to_empty):
            reason = reasons.get(workload.id) or workload.reason or Cause(NotMoved.NO_MOVE_PLANNED)
            if workload.moving_to:
                reason = Cause(NotMoved.STILL_MOVING, target=workload.moving_to)
            node = workload.node if workload.node in self.nodes_to_empty else workload.moving_to
            self.stays[workload.named] = Unresolved(
                workload=workload.id, node=node, reason=on_platform(reason, self.platform), purpose="drain"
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
        verdict=_verdict(outcomes, ending),
        ok=not (unfinished or barred or running or failed),
        moves=tuple(outcomes),
        not_started=ending.not_started,
        unresolved=(*ending.stays.values(), *ending.split, *others),
        causes=ending.causes or None,
        warnings=tuple(dict.fromkeys(ending.warnings)),
        spread_before=ending.spread_before or None,
        spread_after=ending.spread_after or None,
    )


def _verdict(outcomes: Sequence[Outcome], ending: Ending) -> Cause:
    """Trouble first."""
    wrong, running = (
        [one.cause for one in outcomes if one.state in states]
        for states in (("failed", "refused"), ("running",))
    )
    is_idle = not (outcomes or ending.cause or ending.not_started or ending.nodes_to_empty)
    return Cause.all(
        ending.cause,
        Cause.all(*wrong, most=MOST_NAMED),
        Cause.all(*running, most=MOST_NAMED),
        *(entry.reason for entry in ending.split),
        _drain_result(ending),
        Cause.all(*ending.causes, most=3),
        (ending.idle_verdict or Cause(Summary.NOTHING_TO_MOVE))
        if is_idle
        else on_platform(Cause.all(*_counts(outcomes, ending)), ending.platform),
    )


def _counts(outcomes: Sequence[Outcome], ending: Ending) -> Iterator[Cause]:
    made = [outcome for outcome in outcomes if outcome.state == "arrived"]
    evicted = sum(bool(outcome.move.owner and outcome.disruption) for outcome in outcomes)
    if evicted:
        yield Cause(RunSummary.EVICTED_IN_VAIN, count=evicted)
    if made:
        astray = sum(bool(one.move.target and one.node) and one.node != one.move.target for one in made)
        yield Cause(RunSummary.MOVES_MADE, moves=len(made), astray=astray or None)
        details = [one.detail for one in made if isinstance(one.detail, Cause)]
        if waiting := sum(any(map(detail.find, NOT_RUNNING)) for detail in details):
            yield Cause(DrainSummary.PODS_NOT_RUNNING, count=waiting)
        for name, points in ending.spread_after.items() if ending.tells_spread else ():
            yield Cause(RunSummary.SPREAD_CHANGE, resource=name, after=points)
    else:
        has_begun = any(outcome.state in ("failed", "running") for outcome in outcomes)
        yield Cause(RunSummary.NO_MOVE_COMPLETED if has_begun else RunSummary.NO_MOVE_MADE)
    if stale := sum(outcome.state == "stale" for outcome in outcomes):
        yield Cause(RunSummary.MOVES_STALE, moves=stale)
    if ending.not_started:
        yield Cause(RunSummary.MOVES_NOT_STARTED, moves=len(ending.not_started))


def _drain_result(ending: Ending) -> Cause | None:
    if ending.stays:
        nodes = dict.fromkeys(entry.node or "" for entry in ending.stays.values())
        return Cause(RunSummary.WORKLOADS_STAY, workloads=ending.stays, nodes=nodes)
    if not ending.nodes_to_empty or any(map(means_not_empty, ending.causes)):
        return None
    if ending.returned:
        workloads = (one.named for one in ending.returned)
        return Cause(DrainSummary.PODS_CAME_BACK, nodes=ending.nodes_to_empty, workloads=workloads)
    return Cause(
        RunSummary.EMPTY_BUT_NEEDED if ending.causes else RunSummary.NODES_EMPTY, nodes=ending.nodes_to_empty
    )
