"""Which node a new workload should go to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred, NodeIs
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import SLACK, Shortage
from trimtab.planning.rules.constraint import MOST_NODES, names_of
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.rules.node_affinity import unmet_pin
from trimtab.planning.scope import apply_goal, find_node
from trimtab.planning.user_rules.apply import with_config_and_tags
from trimtab.planning.user_rules.tags import is_unknown, rule_of_tag

NOWHERE = ""  # the newcomer's id, and the node that it comes from; no real one has this name


@dataclass(frozen=True, slots=True, kw_only=True)
class Newcomer:
    """A workload that does not exist yet."""

    size: Mapping[str, float] = field(default_factory=dict)  # assigned, and taken to be used in full
    rules: tuple[str, ...] = ()  # the names of those that it joins; one that does not exist yet binds nothing
    pins: tuple[Pin, ...] = ()

    def on(self, node: str) -> Workload:
        return Workload(id=NOWHERE, node=node, used=self.size, assigned=self.size, pins=self.pins)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that a new workload might go to."""

    node: str
    load: float | None  # percent after the arrival, of the balanced resource that is fullest there
    refusal: Reason | None


def newcomer_in(
    snapshot: Snapshot, size: Mapping[str, float], tags: Sequence[str] = (), name: str = "", pool: str = ""
) -> Newcomer:
    """With the rules and pins that such a guest would have."""
    tags = tuple(tag.lower() for tag in tags)
    if unknown := [tag for tag in tags if is_unknown(tag)]:
        raise InputError(f"--tags: trimtab knows no meaning for {listed(unknown)}")
    for rule in filter(None, map(rule_of_tag, tags)):
        for written in rule.nodes:
            find_node(snapshot, written)
    guest = Workload(id=NOWHERE, node=NOWHERE, name=name, tags=tags, pool=pool or None)
    configured = (rule for rule in snapshot.user_rules or () if rule.source in ("config", "pool"))
    alone = with_config_and_tags(Snapshot(nodes=snapshot.nodes, workloads=(guest,)), configured, ())
    # Without a name, as --relax is no remedy for a guest that nothing forces onto a node.
    pins = (replace(pin, nodes=alone.nodes_of(pin), name="") for pin in alone.workloads[0].pins)
    return Newcomer(size=size, rules=tuple(rule.name for rule in alone.rules), pins=tuple(pins))


def rank_nodes(snapshot: Snapshot, goal: Goal, newcomer: Newcomer) -> list[Candidate]:
    """Every node, best first; those that refuse it come last."""
    arrival = _Arrival(apply_goal(snapshot, goal), newcomer)
    candidates = [
        Candidate(node.name, load := arrival.load(node, goal), arrival.refusal(node, load))
        for node in snapshot.nodes
    ]
    guest = newcomer.on(NOWHERE)

    def rank(one: Candidate) -> tuple[bool, bool, float, str]:
        is_unwanted = unmet_pin(snapshot, guest, one.node, strict=False) is not None
        return one.refusal is not None, is_unwanted, one.load or 0, one.node

    candidates.sort(key=rank)
    if goal.failover:
        real = apply_goal(snapshot, Goal(drain=goal.drain))
        candidates = sorted(_keeping_headroom(real, goal.failover, newcomer, candidates), key=rank)
    return candidates


def _keeping_headroom(
    snapshot: Snapshot, at_once: int, newcomer: Newcomer, best_first: Sequence[Candidate]
) -> Iterator[Candidate]:
    """In a large cluster only the best are judged. Another never comes first for want of that."""
    from trimtab.planning.failover.headroom import Baseline  # loads numpy, which only headroom needs

    baseline, found = Baseline(snapshot, at_once), False
    for index, candidate in enumerate(best_first):
        refusal = candidate.refusal
        if not refusal and index < baseline.affordable:
            refusal = baseline.loss_in(_with_newcomer(snapshot, newcomer, candidate.node))
        elif not refusal and not found:
            refusal = Cause(Failover.BETTER_LOSE_HEADROOM)
        found |= not refusal
        yield replace(candidate, refusal=refusal)


def _with_newcomer(snapshot: Snapshot, newcomer: Newcomer, node: str) -> Snapshot:
    workload = newcomer.on(node)
    if newcomer.size.get("disk") or any(set(snapshot.nodes_of(pin)) == {node} for pin in newcomer.pins):
        workload = replace(workload, node_bound=Cause(Failover.BOUND_BY_DISK_OR_PIN))
    rules = (
        replace(rule, workloads=(*rule.workloads, NOWHERE)) if rule.name in newcomer.rules else rule
        for rule in snapshot.rules
    )
    return replace(snapshot, workloads=(*snapshot.workloads, workload), rules=tuple(rules))


class _Arrival:
    def __init__(self, snapshot: Snapshot, newcomer: Newcomer) -> None:
        self._size, self._workload = newcomer.size, newcomer.on(NOWHERE)
        joined = [rule for rule in snapshot.rules if rule.name in newcomer.rules and rule.workloads]
        # Nothing forces a new workload to violate a rule, so each one is strict, and --relax is no remedy.
        rules = tuple(
            replace(rule, workloads=(*rule.workloads, NOWHERE), strict=True, relaxable=False)
            for rule in joined
        )
        nodes, workloads = (
            (*snapshot.nodes, Node(name=NOWHERE, capacity={})),
            (*snapshot.workloads, self._workload),
        )
        self._placement = Placement(replace(snapshot, nodes=nodes, workloads=workloads, rules=rules))
        self._homes = [(rule, self._domains(rule)) for rule in joined if kind_of(rule).shares_domain]

    def load(self, node: Node, goal: Goal) -> float | None:
        if node.name in self._placement.snapshot.unmeasured:
            return None
        loads = (
            100 * (self._placement.total(node.name, goal.mode, name) + self._size.get(name, 0)) / capacity
            for name in goal.balance or ("memory",)
            if (capacity := node.capacity.get(name))
        )
        return max(loads, default=None)

    def refusal(self, node: Node, load: float | None) -> Reason | None:
        # A new guest is no move, and the least loaded node is the best even where all are nearly full.
        objections = [
            one for one in self._placement.objections(self._workload, node.name) if one.kind != "ceiling"
        ]
        if objections and objections[0].kind == "state":
            return objections[0].reason
        reasons = [
            *(each.reason for each in objections),
            *self._partners_elsewhere(node),
            *self._too_small(node),
        ]
        return Cause.all(*reasons) or (
            Cause(NodeIs.LOAD_UNKNOWN, nodes=[node.name]) if load is None else None
        )

    def _partners_elsewhere(self, node: Node) -> Iterator[Cause]:
        for rule, domains in self._homes:
            if node.domain(rule.topology) not in domains:
                yield Cause(
                    Barred.AFFINITY,
                    rule=rule.name,
                    workloads=names_of(self._placement.snapshot, rule.workloads),
                    nodes=list(domains)[:MOST_NODES],
                    nodes_count=len(domains),
                )

    def _too_small(self, node: Node) -> Iterator[Cause]:
        """Where no limit says otherwise, cores can be shared and nothing else can."""
        for resource, amount in self._size.items():
            capacity = node.capacity.get(resource, 0)
            if not amount or resource in node.limits.get("used", {}):
                continue
            if not capacity:
                yield Cause(Barred.NO_SUCH_RESOURCE, node=node.name, resource=resource)
            elif resource == "cpu":
                if amount > capacity:
                    yield Cause(Barred.NODE_TOO_SMALL, node=node.name, resource=resource, capacity=capacity)
            elif (total := self._placement.total(node.name, "used", resource) + amount) > capacity * SLACK:
                yield Shortage("used", resource, total - capacity).on(node.name)

    def _domains(self, rule: Rule) -> dict[str, None]:
        nodes, bound_for = self._placement.snapshot.node_by_name, self._placement.bound_for
        return dict.fromkeys(nodes[bound_for(member)].domain(rule.topology) for member in rule.workloads)
