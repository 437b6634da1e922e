"""Which node a new workload should go to."""

from dataclasses import dataclass

from trimtab.model.goal import Goal
from trimtab.model.load import loads, unmeasured_nodes
from trimtab.model.snapshot import Snapshot
from trimtab.planning.rules import state_text
from trimtab.planning.scope import scoped


@dataclass(frozen=True, slots=True)
class Candidate:
    node: str
    load: float | None  # percent, of the balanced resource that is fullest there
    refusal: str | None


def rank_nodes(snapshot: Snapshot, goal: Goal) -> list[Candidate]:
    """Every node, best first; those that take no arrivals come last."""
    snapshot = scoped(snapshot, goal)
    unmeasured = unmeasured_nodes(snapshot)
    by_resource = [loads(snapshot, goal.mode, resource) for resource in goal.balance or ("memory",)]
    candidates = []
    for node in snapshot.nodes:
        load = max((load for each in by_resource if (load := each.get(node.name)) is not None), default=None)
        refusal = None
        if node.state != "online":
            refusal = state_text(node)
        elif load is None or node.name in unmeasured:
            refusal = f"the load on {node.name} is unknown"
        candidates.append(Candidate(node.name, load, refusal))
    return sorted(candidates, key=lambda each: (each.refusal is not None, each.load or 0, each.node))
