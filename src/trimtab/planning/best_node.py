"""Which node a new workload should go to."""

from dataclasses import dataclass, replace
from functools import partial

from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.new_guest.arrival import NOWHERE, Arrival, Newcomer, with_newcomer
from trimtab.planning.rules.node_affinity import unmet_pin
from trimtab.planning.scope import apply_goal


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that a new workload might go to."""

    node: str
    load: float | None  # percent after the arrival, of the balanced resource that is fullest there
    refusal: Reason | None


def rank_nodes(snapshot: Snapshot, goal: Goal, newcomer: Newcomer) -> list[Candidate]:
    """Every node, best first; those that refuse it come last."""
    # A new guest is no move, and the least loaded node is the best even where all are nearly full.
    arrival = Arrival(apply_goal(snapshot, goal), newcomer, ceilings=False)

    def judged(node: Node) -> Candidate:
        load = arrival.load(node, goal)
        unknown = Cause(NodeIs.LOAD_UNKNOWN, nodes=[node.name]) if load is None else None
        return Candidate(node.name, load, arrival.refusal(node) or unknown)

    candidates = [judged(node) for node in snapshot.nodes]
    guest = newcomer.on(NOWHERE)

    def rank(one: Candidate) -> tuple[bool, bool, float, str]:
        is_unwanted = unmet_pin(snapshot, guest, one.node, strict=False) is not None
        return one.refusal is not None, is_unwanted, one.load or 0, one.node

    candidates.sort(key=rank)
    if goal.failover:
        from trimtab.planning.failover.headroom import Baseline  # loads numpy, which only headroom needs

        real = apply_goal(snapshot, Goal(drain=goal.drain))
        given = ((one.node, one.refusal) for one in candidates)
        refusals = dict(Baseline(real, goal.failover).judged(given, partial(with_newcomer, real, newcomer)))
        candidates = sorted((replace(one, refusal=refusals[one.node]) for one in candidates), key=rank)
    return candidates
