"""Writes a goal's drains, relaxations and holds into the snapshot, so that they need no path of their own."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container
from dataclasses import replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.planning import Held, NodeIs
from trimtab.model.load import totals
from trimtab.model.names import match_node
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.model.wording import listed, suggestion
from trimtab.planning.ceilings import ceilings_for
from trimtab.planning.placement import Placement
from trimtab.planning.removal import REPLICAS, relaxable
from trimtab.planning.rules.drain_terms import on_drain_terms
from trimtab.planning.rules.mobility import is_drained
from trimtab.planning.rules.passive import binding_drains


def apply_goal(snapshot: Snapshot, goal: Goal) -> Snapshot:
    if goal.drain:
        draining = {find_node(snapshot, name).name for name in goal.drain}
        nodes = tuple(_to_be_drained(node) if node.name in draining else node for node in snapshot.nodes)
        snapshot = replace(snapshot, nodes=nodes)
        snapshot = binding_drains(_only_harmless_leave(snapshot, draining)) if goal.only_saves else snapshot
        if goal.asked and (asked := asked_nodes(snapshot, goal)):
            snapshot = on_drain_terms(snapshot, asked, goal.asked)
    if (goal.drain or goal.bring_back) and not goal.only_saves:
        snapshot = _by_estimates(snapshot, goal)
    snapshot = ceilings_for(snapshot, goal)
    if goal.relax:
        snapshot = _with_soft_rules(snapshot, goal.relax)
    if goal.holds:
        snapshot = _with_holds(snapshot, goal.holds)
    if goal.bring_back:  # what a drain may move, it may also bring back
        workloads = (
            replace(w, drain_only=False) if w.id in goal.bring_back else w for w in snapshot.workloads
        )
        snapshot = replace(snapshot, workloads=tuple(workloads))
    return snapshot


def _to_be_drained(node: Node) -> Node:
    is_assumed = node.state != "maintenance"
    return node.put_in_maintenance(Cause(Assumed.TO_BE_DRAINED, node=node.name) if is_assumed else "")


def asked_nodes(snapshot: Snapshot, goal: Goal) -> set[str]:
    """Those whose workloads leave on their drain terms, as a person has asked for it."""
    applies = snapshot.evicts and goal.asked and not (goal.only_saves or goal.consolidate)
    return {find_node(snapshot, name).name for name in goal.drain} if applies else set()


def with_held(snapshot: Snapshot, keys: Container[str]) -> Snapshot:
    """For a search alone, as it gives no reason."""
    workloads = (replace(each, movable=False) if each.id in keys else each for each in snapshot.workloads)
    return replace(snapshot, workloads=tuple(workloads))


def hold_where(snapshot: Snapshot, why: Callable[[Workload], Reason | None]) -> Snapshot:
    """With each workload held in place for which there is a reason."""
    workloads = (
        replace(workload, movable=False, reason=reason)
        if workload.movable and (reason := why(workload))
        else workload
        for workload in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def nodes_to_leave(snapshot: Snapshot, goal: Goal) -> set[str]:
    return set(apply_goal(snapshot, goal).draining)


def check_resources(snapshot: Snapshot, goal: Goal) -> None:
    """A misspelt resource must not pass for a balanced one."""
    known = {name: None for node in snapshot.nodes for name in node.capacity}
    by_pressure = goal.pressure.watched(goal.balance) if goal.pressure else ()  # that needs no capacity
    for name in goal.balance:
        if known and name not in known and name not in by_pressure:
            hint = suggestion(name, known) or f"; the nodes have {listed(known)}"
            raise InputError(f"no node has a capacity of '{name}' to balance{hint}")


def find_node(snapshot: Snapshot, written: str) -> Node:
    names = snapshot.node_by_name
    name = match_node(written, names)
    if name is None:
        hint = suggestion(written, names) or f"; the nodes are {listed(names, most=8)}"
        raise InputError(f"there is no node '{written}'{hint}")
    return names[name]


def _by_estimates(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """Opens the unmeasured nodes that have estimates to a drain and to its return, and to nothing else."""
    opened = {node.name for node in snapshot.nodes if node.estimate is not None} & snapshot.unmeasured
    if not opened:
        return snapshot
    why = Cause(NodeIs.LOAD_UNKNOWN, nodes=sorted(opened))
    off_them = Pin(nodes=tuple(name for name in snapshot.node_by_name if name not in opened), reason=why)

    def opened_node(node: Node) -> Node:
        """The limits hold. A margin below them is not worth refusing a drain for, where all is a guess."""
        ceilings = node.ceilings and replace(node.ceilings, drain={})
        return replace(node, overhead=node.estimate or {}, ceilings=ceilings)

    def estimated(workload: Workload) -> Workload:
        if workload.estimate is not None:
            workload = replace(workload, used=workload.estimate)
        if not goal.beyond_drain or is_drained(snapshot, workload):
            return workload
        if workload.node in opened:
            return replace(workload, drain_only=True, reason=workload.reason or why)
        return replace(workload, pins=(*workload.pins, off_them))

    nodes = tuple(opened_node(node) if node.name in opened else node for node in snapshot.nodes)
    return replace(snapshot, nodes=nodes, workloads=tuple(map(estimated, snapshot.workloads)))


def _only_harmless_leave(snapshot: Snapshot, nodes: Collection[str]) -> Snapshot:
    workloads = (
        replace(each, movable=False, reason=each.reason or Cause(Held.ASKED_DRAIN_ONLY))
        if each.node in nodes and each.movable and not each.may_leave_to_save
        else each
        for each in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def _with_soft_rules(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    known = relaxable(snapshot) | {rule.name for rule in snapshot.rules}
    known |= {pin.name for workload in snapshot.workloads for pin in workload.pins if pin.name}
    for stated in snapshot.user_rules or ():
        if stated.source == "ha" and stated.name in names:
            raise InputError(f"rule {stated.name} cannot be relaxed: the cluster itself enforces it")
        if stated.source == "config" or stated.kind in ("ignore", "drain-only"):  # even one without guests
            known.add(stated.name)
    for name in names:
        if name not in known:
            raise InputError(f"there is no rule or pin '{name}' to relax{suggestion(name, known)}")
    for rule in snapshot.rules:
        if rule.name in names and not rule.relaxable:
            raise InputError(f"rule {rule.name} cannot be relaxed: the cluster itself enforces it")
    rules = tuple(
        replace(rule, strict=False) if rule.name in names else rule
        for rule in snapshot.rules
        if not (rule.inferred == "owner" and REPLICAS in names) and not (rule.passive and rule.name in names)
    )
    # A pin may stand for a risk to the workload, which nobody is to run just to make room for another.
    placement = Placement(snapshot)
    pressed = {
        node.name
        for node in snapshot.nodes
        if node.state == "maintenance" or any(placement.overruns(node.name))
    }
    workloads = tuple(
        _with_soft_pins(snapshot, w, names) if w.node in pressed else w for w in snapshot.workloads
    )
    return replace(snapshot, rules=rules, workloads=workloads)


def _with_soft_pins(snapshot: Snapshot, workload: Workload, names: Collection[str]) -> Workload:
    if not any(pin.name in names for pin in workload.pins):
        return workload
    pins = tuple(replace(pin, strict=False) if pin.name in names else pin for pin in workload.pins)
    strict = [set(snapshot.nodes_of(pin)) for pin in workload.pins if pin.strict]
    sums_them_up = bool(strict) and set(workload.allowed_nodes or ()) == set.intersection(*strict)
    return replace(workload, pins=pins, allowed_nodes=None if sums_them_up else workload.allowed_nodes)


def without_bottomless_nodes(snapshot: Snapshot, goal: Goal) -> Snapshot:
    """A node with none of a balanced resource is left out of its spread, and must not soak that up."""
    present = [name for name in goal.balance if any(node.capacity.get(name) for node in snapshot.nodes)]
    nodes = list(snapshot.nodes)
    for index, node in enumerate(nodes):
        if lacking := [name for name in present if not node.capacity.get(name) and node.state == "online"]:
            held = {name: totals(snapshot, goal.mode, name)[node.name] or 0.0 for name in lacking}
            limits = {**node.limits, goal.mode: {**held, **node.limits.get(goal.mode, {})}}
            nodes[index] = replace(node, limits=limits)
    return snapshot if nodes == list(snapshot.nodes) else replace(snapshot, nodes=tuple(nodes))


def _with_holds(snapshot: Snapshot, holds: Collection[Hold]) -> Snapshot:
    by_workload = defaultdict(list)
    for hold in holds:
        by_workload[hold.workload].append(hold)
    barred = {hold.node for hold in holds} - {None}
    all_but = {node: tuple(name for name in snapshot.node_by_name if name != node) for node in barred}
    workloads = []
    for workload in snapshot.workloads:
        for hold in by_workload.get(workload.id, ()):
            if hold.node is None and workload.movable:
                workload = replace(workload, movable=False, reason=hold.reason)
            elif hold.node not in (None, workload.node):
                pin = Pin(nodes=all_but[hold.node], reason=hold.reason)
                workload = replace(workload, pins=(*workload.pins, pin))
        workloads.append(workload)
    return replace(snapshot, workloads=tuple(workloads))
