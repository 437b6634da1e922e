"""What a plan is asked to achieve, and within which bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from trimtab.model.cause import Reason
from trimtab.model.pressure import PressureGoal
from trimtab.model.snapshot import Amount, Count, DrainFlag, Mode

Fate = Literal["returns", "switched-off", "destroyed"]  # of a node, once it is empty


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold:
    """Keeps a workload where it is or, with `node`, away from that one node."""

    workload: str
    reason: Reason
    node: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DrainRequest:
    """What a person who asks for a drain allows it, as kubectl's flags of these names do."""

    force: bool = False
    delete_emptydir_data: bool = False
    timeout: Amount | None = None  # seconds; by default the platform's
    grace_period: Count | None = None  # seconds; by default each pod's own

    def allows(self, flag: DrainFlag) -> bool:
        return self.force if flag == "force" else self.delete_emptydir_data


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """What a plan is to achieve, and its bounds. Plans store it, so its keys are a released format."""

    balance: tuple[str, ...] = ("memory",)  # empty: make no move for balance
    mode: Mode = "used"
    tolerance: Amount = 10  # points of spread
    threshold: Amount | None = None  # percent that some node must reach before a resource is balanced
    trigger: Amount | None = None  # percent from which a node is relieved even within the tolerance
    pressure: PressureGoal | None = None  # balance by stalls, and not by spread
    repair_rules: bool = True
    repair_pins: bool = True
    repair_pins_on_imbalance: bool = False  # where `repair_pins` is off
    drain: tuple[str, ...] = ()  # nodes to empty, besides those the snapshot has in maintenance
    fate: Fate = "returns"  # of those nodes
    asked: DrainRequest | None = None  # only with it do the workloads' `drain_terms` apply
    leave_stopped: bool | None = None  # a stopped guest that cannot leave does not hold them
    beyond_drain: bool = False  # also balance and repair; otherwise a drain moves only what it needs to
    ceiling: Amount | None = None  # percent at which the drain stops, in place of the snapshot's ceilings
    relax: tuple[str, ...] = ()  # rules, pins and quorums that may bend for a drain or an overload
    holds: tuple[Hold, ...] = ()
    bring_back: Mapping[str, str] = field(default_factory=dict)  # workload to node: only these moves
    consolidate: bool = False  # also empty as many nodes as can be spared, in place of balancing
    fill: Amount | None = None  # percent of memory and CPU above which a node takes no arrivals
    prefer: tuple[str, ...] = ()  # nodes that get what a drain moves, as far as they can
    failover: Annotated[int, Field(ge=0)] = 0  # nodes that may fail at once
    max_moves: Annotated[int, Field(ge=0)] | None = None
    max_cost: Amount | None = None
    seed: Annotated[int, Field(ge=0)] = 0

    @property
    def only_saves(self) -> bool:
        """Its drain serves only to save power or money, so it has no more licence than balancing."""
        return self.fate != "returns"

    @property
    def only_drains(self) -> bool:
        return bool(self.drain) and not (self.beyond_drain or self.bring_back)

    @property
    def has_budget(self) -> bool:
        return self.max_moves is not None or self.max_cost is not None

    def affords(self, moves: float, cost: float) -> bool:
        return (self.max_moves is None or moves <= self.max_moves) and (
            self.max_cost is None or cost <= self.max_cost
        )

    def less_spent(self, costs: Sequence[float]) -> "Goal":
        """With the budget that is left after moves of these costs."""
        return replace(
            self,
            max_moves=None if self.max_moves is None else max(self.max_moves - len(costs), 0),
            max_cost=None if self.max_cost is None else max(self.max_cost - sum(costs), 0),
        )
