"""What a cluster hands back. `text.json.to_json` prints any of these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.model.cause import Cause, Reason, is_kind, parts_of
from trimtab.model.kinds.platforms import TaskResult
from trimtab.model.kinds.run import MoveDetail, MoveEvent, NotMoved, RunSummary
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.platform import Blame, Disruption
from trimtab.model.snapshot import Snapshot

MoveState = Literal[
    "running",  # requested, and not seen to end
    "arrived",
    "failed",  # it began and went wrong
    "refused",  # the platform said no, and nothing began
    "unsent",  # the request never took effect
    "stale",  # it did not pass the check just before its start, and was not requested
]
POWER = {"shut-down": "shutdown", "start": "start"}  # the actions that leave a workload where it is


def tells_place(detail: Reason) -> bool:
    """Whether the detail of a failed move says where its workload is."""
    return any(is_kind(one, MoveDetail.ENDED_ELSEWHERE, TaskResult.GUEST_STATE) for one in parts_of(detail))


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """A plan, with the cluster as it was read for it. `planning.scope.scoped` applies the plan's goal."""

    snapshot: Snapshot
    plan: Plan

    @property
    def warnings(self) -> tuple[Reason, ...]:
        return (*self.snapshot.all_warnings, *(text for layer in self.plan.layers for text in layer.warnings))


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What became of one move."""

    move: Move
    state: MoveState
    node: str | None = None  # where the workload was last seen
    detail: Reason = ""
    seconds: float = 0
    blame: Blame | None = None
    disruption: Disruption | None = None

    @property
    def went_wrong(self) -> bool:
        return self.state in ("failed", "refused")

    @property
    def destination(self) -> str:
        """The node that it went to, or was to."""
        return self.node if self.node and self.node != self.move.source else self.move.target

    @property
    def cost_downtime(self) -> bool:
        """And failed. The other replicas of its owner may have gone on serving."""
        if self.move.owner:
            return self.move.downtime and self.disruption in ("restarted", "down")
        return self.disruption is not None

    @property
    def did_harm(self) -> bool:
        never_started = self.move.owner is not None and self.blame == "node"
        return self.cost_downtime or self.disruption == "down" or never_started

    @property
    def harmed_on_arrival(self) -> bool:
        return self.state == "failed" and (self.node == self.move.target or self.disruption == "down")

    @property
    def cause(self) -> Cause:
        """What became of the move, for a reader who has not been told which move it is."""
        move, state = self.move, self.state
        detail = [" ".join(one.split()) if isinstance(one, str) else one for one in parts_of(self.detail)]
        if move.action in POWER:
            return Cause(
                MoveEvent.POWER_DONE
                if state == "arrived"
                else MoveEvent.POWER_UNCONFIRMED
                if state == "running"
                else MoveEvent.POWER_FAILED,
                *detail,
                action=POWER[move.action],
                workload=move.named,
                node=move.source,
            )
        return Cause(
            MoveEvent.MOVE_ARRIVED
            if state == "arrived"
            else MoveEvent.MOVE_RUNS
            if state == "running"
            else MoveEvent.MOVE_FAILED
            if state == "failed"
            else MoveEvent.MOVE_REFUSED
            if state == "refused"
            else MoveEvent.MOVE_STALE
            if state == "stale"
            else MoveEvent.MOVE_UNSENT,
            *detail,
            *self._aftermath(),
            workload=move.named,
            source=move.source,
            target=move.target,
            seconds=self.seconds if state == "arrived" else None,
            platform=move.platform or None,
        )

    @property
    def trouble(self) -> Cause:
        """Why the workload did not arrive, for a reader who has been told which it is."""
        return Cause(
            NotMoved.ITS_MOVE_FAILED
            if self.state == "failed"
            else NotMoved.ITS_MOVE_REFUSED
            if self.state == "refused"
            else NotMoved.ITS_MOVE_SKIPPED,
            *parts_of(self.detail),
            target=self.move.target,
            platform=self.move.platform or None,
        )

    def _aftermath(self) -> Iterator[Cause]:
        is_elsewhere = self.state == "failed" and self.node not in (None, self.move.source)
        if self.disruption and not self.move.owner:
            yield Cause(
                MoveDetail.LEFT_DOWN if self.disruption == "down" else MoveDetail.RESTARTED, node=self.node
            )
        elif is_elsewhere and not tells_place(self.detail):
            yield Cause(MoveDetail.NOW_ON, node=self.node)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What a run did, and what it left undone."""

    format: Literal["trimtab-report/1"] = "trimtab-report/1"
    verdict: Reason
    ok: bool
    moves: tuple[Outcome, ...] = ()  # in the order they ended; those still running come last
    not_started: tuple[Move, ...] = ()  # what was left of the last plan
    unresolved: tuple[Unresolved, ...] = ()  # with purpose "drain": each workload that stays, and why
    causes: tuple[Cause, ...] | None = None  # why else the drained nodes may not go down
    warnings: tuple[Reason, ...] = ()
    spread_before: Mapping[str, float] | None = None  # as measured before the first move
    spread_after: Mapping[str, float] | None = None  # and after the last

    @property
    def running(self) -> list[Outcome]:
        return [outcome for outcome in self.moves if outcome.state == "running"]

    @classmethod
    def not_begun(cls, plan: Plan, cause: Reason) -> "Report":
        verdict = Cause.all(cause, Cause(RunSummary.NO_MOVE_MADE))
        return cls(verdict=verdict, ok=False, not_started=tuple(plan.moves))

    def adding(self, *causes: Reason | None, ok: bool = True) -> "Report":
        """With more to its verdict. Without `ok` that makes it a failure."""
        return replace(self, verdict=Cause.all(self.verdict, *causes), ok=self.ok and ok)

    def with_inner(self, platform: str, inner: "Report") -> "Report":
        """That of the hosts, and that of the cluster in their guests, as one."""
        return Report(
            verdict=Cause.all(self.verdict, Cause(RunSummary.IN_LAYER, inner.verdict, layer=platform)),
            ok=self.ok and inner.ok,
            moves=self.moves + inner.moves,
            not_started=self.not_started + inner.not_started,
            unresolved=self.unresolved + inner.unresolved,
            causes=(*(self.causes or ()), *(inner.causes or ())) or None,
            warnings=tuple(dict.fromkeys(self.warnings + inner.warnings)),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Undrained:
    """The end of a node's maintenance."""

    node: str
    verdict: Reason
    still_in_maintenance: Reason | None = None  # the reason, where it is not trimtab's to lift
    return_plan: Plan | None = None  # brings back what the drain took off; None if nothing is away
    moves: tuple[Outcome, ...] = ()  # those that HA made as its maintenance ended


@dataclass(frozen=True, slots=True, kw_only=True)
class JournalEntry:
    """One row of the journal. Times are seconds since the epoch."""

    id: int
    cluster: str
    move: Move
    state: MoveState
    node: str | None = None
    detail: Reason = ""
    requested_at: float
    ended_at: float | None = None
    handle: str | None = None  # the platform's name for the task
    blame: Blame | None = None
    disruption: Disruption | None = None
    excused: bool | None = None  # `undrain` has said that its failure no longer counts against the node

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            move=self.move,
            state=self.state,
            node=self.node,
            detail=self.detail,
            blame=self.blame,
            disruption=self.disruption,
        )
