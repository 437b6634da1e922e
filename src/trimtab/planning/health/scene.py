"""What problems are found in: a snapshot, and what else is known of its cluster."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from trimtab.model.cause import Cause, Kind, Reason
from trimtab.model.goal import Goal
from trimtab.model.problem import Problem, ProblemKind, key_of
from trimtab.model.snapshot import Snapshot, Workload


@dataclass(frozen=True, kw_only=True)
class Scene:
    """One layer of a cluster. Only the first three fields are needed, as for a saved snapshot."""

    snapshot: Snapshot  # with the goal applied
    goal: Goal
    overloaded_at: float  # percent
    earlier: Mapping[str, Problem] = field(default_factory=dict)  # by their keys within the layer
    before: Snapshot | None = None  # of the last poll
    rolling: Collection[str] | None = None  # the nodes that a running roll is at
    undrained: Mapping[str, Reason] | None = None  # what the last plan could not drain, and why

    @cached_property
    def residents(self) -> Mapping[str, list[Workload]]:
        by_node = defaultdict(list)
        for workload in self.snapshot.workloads:
            by_node[workload.node].append(workload)
        return by_node

    def warned(self, *kinds: Kind) -> list[Cause]:
        """The causes of these kinds in the snapshot's warnings, however deep."""
        warnings = (one for one in self.snapshot.warnings if isinstance(one, Cause))
        return [cause for one in warnings for cause in one.walk() if cause.kind in kinds]

    def was(self, kind: ProblemKind, subject: str = "") -> Problem | None:
        return self.earlier.get(key_of(kind, subject))

    def unchanged(self, kind: ProblemKind, subject: str = "") -> list[Problem]:
        """For what cannot be judged now, which is not to pass for resolved."""
        return [one] if (one := self.was(kind, subject)) else []
