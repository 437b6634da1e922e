"""Plans that are shown before anything moves, and whether one still does what it was shown to do."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from trimtab.daemon.throttles import Bounds
from trimtab.execution.report import Outcome
from trimtab.execution.saved_plans import why_less_balanced
from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.run import Stale
from trimtab.model.load import spreads
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.problems import open_problems
from trimtab.planning.scope import apply_goal

Subject = Literal["workloads", "inner", "storage", "drain", "return"]  # a cycle makes the first three
State = Literal["idle", "waiting", "running", "observed", "paused", "rejected"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """A plan, with what it was made on."""

    snapshot: Snapshot  # as it was planned on
    goal: Goal  # before the throttles narrowed it
    plan: Plan
    bounds: Bounds
    held_back: Reason | None = None  # why the planner was not asked for everything
    saves_power: bool = False  # it empties a host, or spreads the load again


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingPlan:
    """A draft that is on show, to be approved or rejected, or while it runs."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))  # stands for these moves, and no others
    subject: Subject
    state: State
    draft: Draft
    made_at: float
    checked_at: float
    ended: tuple[Outcome, ...] = ()  # since it began to run, also under the plans that it replaced
    superseded: tuple[Move, ...] = ()  # the moves of those plans

    def takes(self, answer: str) -> bool:
        """Even a daemon that only observes lets a preview be discarded."""
        is_mere_preview = self.subject == "drain" and self.state == "observed"
        return self.state == "waiting" or (is_mere_preview and answer == "reject")


@dataclass(frozen=True, slots=True)
class ReturnOffer:
    """Outlives a return plan that is discarded, lapses or is cut short, so that another can be offered."""

    node: str
    workloads: Collection[str]
    made_at: float


# Sees each plan before it is carried out. To withhold it, returns the cycle's verdict.
Gate = Callable[[Draft], Cause | None]


def replanned(pending: PendingPlan, plan: Plan) -> PendingPlan:
    """After a failure, the executor replaces the plan that is running."""
    if pending.state != "running":
        return pending
    draft, old = replace(pending.draft, plan=plan), (*pending.superseded, *pending.draft.plan.moves)
    return replace(pending, id=secrets.token_hex(6), draft=draft, superseded=old)


def progressed(pending: PendingPlan, outcome: Outcome) -> PendingPlan:
    """A move that an earlier run left in flight may end meanwhile, and is no progress of this plan."""
    known = (*pending.draft.plan.moves, *pending.superseded)
    if pending.state != "running" or all(move.workload != outcome.move.workload for move in known):
        return pending
    return replace(pending, ended=(*pending.ended, outcome))


def same_moves(one: Plan, other: Plan) -> bool:
    def routes(plan: Plan) -> set[tuple[str, str, str]]:
        return {(move.workload, move.source, move.target) for move in plan.moves}

    return routes(one) == routes(other) and one.switch_off == other.switch_off


def why_pointless(draft: Draft, snapshot: Snapshot, goal: Goal) -> Cause | None:
    """A review finds what has become unsafe. This finds what is safe, but no longer what was shown."""
    plan, snapshot = draft.plan, apply_goal(snapshot, Goal(drain=draft.plan.goal.drain))
    drained = {move.source for move in plan.moves if move.purpose == "drain"}
    was_closed = drained & set(apply_goal(draft.snapshot, Goal(drain=plan.goal.drain)).draining)
    if reopened := sorted(was_closed - set(snapshot.draining)):
        return Cause(Stale.MAINTENANCE_OVER, nodes=reopened)
    known = {(one.id, one.node) for one in draft.snapshot.workloads}
    if newcomers := [
        one.named
        for one in snapshot.workloads
        if one.node in plan.goal.drain and (one.id, one.node) not in known
    ]:
        return Cause(Stale.NEWCOMERS, workloads=newcomers, nodes=plan.goal.drain)
    purposes = {move.purpose for move in plan.moves}
    duties = set() if goal.pressure else purposes & {"relieve", "repair"}
    if duties and duties - {problem.purpose for problem in open_problems(snapshot, goal)}:
        return Cause(Stale.DUTY_MET)
    if "balance" not in purposes or goal.pressure or not plan.goal.balance:
        return None
    before = spreads(snapshot, goal.mode, goal.balance)
    if (
        purposes <= {"balance", "make-room"}
        and max(before.values(), default=0) <= goal.tolerance * draft.bounds.aim
    ):
        return Cause(Stale.BALANCED_WITHOUT_IT)
    return why_less_balanced(plan, snapshot, goal)
