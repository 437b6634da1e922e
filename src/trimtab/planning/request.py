"""What the planner is asked, and what the stages of its pipeline hand to one another."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Snapshot

# "outer" leaves to the inner cluster what is cheaper there, but has no plan for it. "one" ignores it.
Layers = Literal["both", "outer", "one"]
# Given moves and the nodes being emptied: holds for the workloads that would not land as planned.
Vet = Callable[[Sequence[Move], Collection[str]], Sequence[Hold]]


@dataclass(frozen=True, slots=True)
class PlanRequest:
    """A goal with one objective, and the terms on which it is planned."""

    goal: Goal
    objective: "Objective | None" = None  # by default the one that the goal names
    time_left: Callable[[], float] | None = None  # seconds
    own_budget: bool = False  # the user has set `max_moves`, which then lifts the platform's default
    retry_held: bool = (
        False  # a person asks for the drain, so moves that cost downtime and failed are retried
    )
    vet: Vet | None = None  # a live platform's; otherwise what the snapshot has recorded is used
    destinations: Mapping[str, str] | None = None  # an objective's own moves, to be ordered without a search
    layers: Layers = "both"
    balance_inner: bool = True
    # Which of the guests that cannot leave a drained host: "nodes" are those of the inner cluster.
    shut_down: Literal["none", "nodes", "all"] = "none"
    own_guest: str | None = None  # the one that trimtab runs in

    def with_goal(self, **changes: Any) -> "PlanRequest":
        return replace(self, goal=replace(self.goal, **changes))

    def with_holds(self, holds: Iterable[Hold]) -> "PlanRequest":
        return self.with_goal(holds=(*self.goal.holds, *holds))


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanDraft(Plan):
    """A plan on its way through the pipeline. It has no verdict yet, only the data for one."""

    judged: tuple[str, ...] = ()  # the resources whose spread is held against the tolerance
    closed: tuple[str, ...] = ()  # the nodes that take nothing for now, and so are not in those spreads
    notes: tuple[Cause, ...] = ()  # what stages and the objective add to the verdict

    def with_notes(self, *notes: Cause) -> "PlanDraft":
        return replace(self, notes=(*self.notes, *notes))


class Solver(Protocol):
    """The rest of the pipeline, as a stage or an objective calls it."""

    def __call__(self, snapshot: Snapshot, request: PlanRequest, /) -> PlanDraft: ...


class Objective(Protocol):
    """What a plan is for, besides drains and repairs."""

    @property
    def heeds_threshold(self) -> bool:
        """Whether it moves load for `goal.balance`, and so waits for `goal.threshold`."""

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        """What it would mend, without planning. It must not load numpy, as `status` calls it."""

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        """Restates the objective for `solve`, as often as it needs to, and returns the best draft."""
