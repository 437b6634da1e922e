"""What the failure of some nodes does, for `check`, for headroom and for `--fail` alike.

Moves under way count as ended. Those restart that `restarts_elsewhere` names. Limits, hard pins and each
hard rule's packing terms bind them; ceilings, holds and bans on moving do not. Where they can land is a
`PackingProblem`. Only to make room for them, by moving others, is a failure restated as a drain.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.planning.packing.packer import Greedy, Packer
from trimtab.planning.packing.problem import Failure, PackingProblem, Room
from trimtab.planning.packing.proofs import Obstacle, why_nowhere
from trimtab.planning.rules.constraint import Confinement, Displacement, survivors_of
from trimtab.planning.rules.kinds import constraint_of, kind_of
from trimtab.planning.rules.mobility import restarts_elsewhere, why_held
from trimtab.planning.search.effort import Effort


def as_drain(snapshot: Snapshot, failure: Collection[str]) -> Snapshot:
    """The stopped workloads of these nodes are left out, and those that are bound to them cannot move."""
    moving = (each for each in snapshot.workloads if each.node in failure or each.moving_to in failure)
    snapshot = snapshot.with_placement({each.id: each.moving_to for each in moving if each.moving_to})
    down = {each.id for each in snapshot.workloads if each.node in failure and not each.running}
    pins = _pins_to_survivors(snapshot, failure)

    def after_failure(workload: Workload) -> Workload:
        if workload.node not in failure:
            return workload
        if not restarts_elsewhere(workload):
            return replace(workload, movable=False, reason=workload.node_bound or "")
        return replace(workload, movable=True, downtime=True, pins=(*workload.pins, *pins[workload.id]))

    return replace(
        snapshot,
        nodes=tuple(
            _failed_node(node) if node.name in failure else _without_ceiling(node) for node in snapshot.nodes
        ),
        workloads=tuple(after_failure(each) for each in snapshot.workloads if each.id not in down),
        rules=tuple(rule.without(down) for rule in snapshot.rules),
        brake=None,  # these three bind only our own moves
        replacement=None,
        moved_ahead=None,
    )


def restart_targets(snapshot: Snapshot, failure: Failure, proposal: Mapping[str, str]) -> dict[str, str]:
    """A node for as many as can restart, and for all if `check` says so. The proposal only guides it."""
    problem = PackingProblem(Room(snapshot), failure)
    where = Greedy(problem).follow(proposal)
    if (where < 0).any() and not isinstance(found := Packer(Effort(0, None)).fit(problem), Obstacle):
        where = found
    return problem.destinations(where)


def why_not_restarted(after: Snapshot, failure: Failure) -> Iterator[tuple[Workload, Reason]]:
    """For each workload that is still on a failed node once the others have restarted."""
    yield from ((one, one.node_bound) for one in after.workloads if one.node in failure and one.node_bound)
    problem = PackingProblem(Room(after), failure)
    for unit, (members, nodes) in enumerate(zip(problem.members, problem.candidates(), strict=True)):
        if not problem.targets.any():
            why = Cause(Failover.NO_NODE_LEFT, workloads=problem.named([unit]))
        elif nodes.any():  # each would do, but for a rule among those that restart
            rules = dict.fromkeys(group.rule.name for group in problem.groups if unit in group.heads)
            why = Cause.all(*(Cause(Failover.RULE_CONFINES, rule=name) for name in rules))
        else:
            why = Cause.all(*why_nowhere(problem, unit).reason.because)
        yield from ((member, why) for member in members)


def _failed_node(node: Node) -> Node:
    return replace(
        _without_ceiling(node), state="maintenance", failed=True, reason=Cause(NodeIs.ASSUMED_FAILED)
    )


def _without_ceiling(node: Node) -> Node:
    return replace(node, ceilings=replace(node.ceilings, drain={})) if node.ceilings else node


def _pins_to_survivors(snapshot: Snapshot, failure: Collection[str]) -> Mapping[str, list[Pin]]:
    """A drain may leave a split group split. A restart must join a survivor, which may be unable to move."""
    known, pins = snapshot.workload_by_id, defaultdict(list)
    for rule in (rule for rule in snapshot.rules if rule.strict and kind_of(rule).shares_domain):
        lost = [key for key in rule.members if known[key].node in failure]
        constraint, survivors = constraint_of(snapshot, rule), survivors_of(snapshot, rule, failure)
        if not (
            lost and constraint.breach(constraint.home) and any(why_held(snapshot, one) for one in survivors)
        ):
            continue
        members = Displacement({key: unit for unit, key in enumerate(lost)}, survivors, snapshot.nodes)
        for term in constraint.packing_terms(members):
            if isinstance(term, Confinement):
                nodes = (name for name in snapshot.node_by_name if constraint.domain(name) in term.domains)
                pins[lost[term.unit]].append(Pin(nodes=tuple(nodes), reason=term.reason))
    return pins
