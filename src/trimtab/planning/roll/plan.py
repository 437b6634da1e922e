"""Plans a roll: which nodes are emptied together, in what order, and which cannot be."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from trimtab.model.cause import Cause, Reason, Remedy, on_platform
from trimtab.model.goal import Goal
from trimtab.model.kinds.ha import HaMaintenance, HaPlan
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import RollPlan
from trimtab.model.plan import Plan, Purpose, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning import ha, planner
from trimtab.planning.explain.temporary import is_temporary
from trimtab.planning.packing.spare_nodes import Nodes, Picker
from trimtab.planning.removal import Allowance, Removal, allowances, why_never, why_not_remove
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.groups import GroupSearch
from trimtab.planning.rules.drain_terms import takes_no_room, terms_of, with_terms
from trimtab.planning.rules.mobility import state_of, why_fixed
from trimtab.planning.scope import apply_goal

USUAL_FILL = 95  # yields to the drain's ceiling where even one node could not go otherwise
OUT = ("offline", "sleeping", "maintenance")  # of service
DRIFT = 2  # points of the usual fill by which a group may have outgrown its plan
REHEARSED = 60_000  # workloads in all the plans that are made for nodes that the quick packing cannot empty


@dataclass(frozen=True, slots=True, kw_only=True)
class Roll:
    """The groups of nodes that a roll empties in turn, and the nodes that it cannot take."""

    format: Literal["trimtab-roll/1"] = "trimtab-roll/1"
    verdict: Reason
    groups: tuple[Nodes, ...]
    blocked: tuple[Unresolved, ...] = ()  # what keeps a node out of every group
    left_out: Mapping[str, Reason] = field(default_factory=dict)  # nodes that are not in service, and why
    shutdowns: tuple[str, ...] | None = None  # workloads that are shut down while their node is out


@dataclass(frozen=True, slots=True)
class RollStep:
    """The drain of a roll's next group, or why it must not begin."""

    groups: tuple[Nodes, ...]  # those left; the plan is for the first
    plan: Plan
    objections: list[Unresolved]  # if there are any, it must not be carried out
    causes: list[Cause]  # those of them that the gate has before any plan is made


def group_goal(goal: Goal, groups: Sequence[Nodes], done: Nodes) -> Goal:
    """Empties the first of `groups`, and no more. Until a node is done, the last group is the best place."""
    return replace(
        goal,
        drain=groups[0] if groups else (),
        prefer=done or (groups[-1] if len(groups) > 1 else ()),
        fill=USUAL_FILL if goal.fill is None else goal.fill,
        ceiling=goal.ceiling if goal.fill is None else goal.fill,
        leave_stopped=True,
        balance=(),
        threshold=None,
        pressure=None,
        repair_rules=False,
        repair_pins=False,
        max_moves=None,
        max_cost=None,
    )


def removal_of(goal: Goal, group: Nodes) -> Removal:
    return Removal(nodes=group, relax=goal.relax, failover=goal.failover)


def next_step(
    snapshot: Snapshot, goal: Goal, groups: tuple[Nodes, ...], done: Nodes, plan_for: Callable[[Goal], Plan]
) -> RollStep:
    """Plans the drain of the first group. One that no longer fits is halved, unless its drain has begun."""
    group, wanted = groups[0], group_goal(goal, groups, done)
    may_halve = len(group) > 1 and all(snapshot.node_by_name[name].state not in OUT for name in group)
    causes = why_never(snapshot, removal_of(goal, group))
    plan, objections = Plan(waves=()), _entries(causes)
    if not objections:
        usual = (USUAL_FILL, USUAL_FILL + DRIFT if may_halve else None)
        for fill in usual if goal.fill is None else (goal.fill,):
            plan = plan_for(replace(wanted, fill=fill))
            if not (objections := _objections(snapshot, plan)):
                break
    if objections and may_halve:
        half = len(group) // 2
        return next_step(snapshot, goal, (group[:half], group[half:], *groups[1:]), done, plan_for)
    return RollStep(groups, plan, objections, causes)


def plan_roll(
    observed: Snapshot, asked: Goal, nodes: Collection[str], at_once: int = 1, apart: Sequence[Allowance] = ()
) -> Roll:
    """`apart` bounds the groups, besides what the gate does."""
    goal = group_goal(asked, (), ())
    snapshot = _rollable(observed, goal)
    wanted = [node for node in snapshot.nodes if node.name in nodes]
    by_hand = [node.name for node in wanted if node.in_manual_maintenance]
    left_out = {
        node.name: state_of(node) for node in wanted if node.state in OUT and node.name not in by_hand
    }
    names = [node.name for node in wanted if node.name not in left_out]
    blocked = list(_held(snapshot, names, asked))
    held, picker = {entry.node for entry in blocked}, Picker(snapshot, goal)
    # Replicas that wait for their nodes must not be down together.
    held_or_waited_for = held | {
        each.node for each in snapshot.workloads if terms_of(each).outlook == "waits"
    }
    alone = held_or_waited_for.union(by_hand)
    sociable = [name for name in names if name not in alone and picker.can_go_alone(name)]
    doubtful = [name for name in names if name not in held and name not in sociable]
    unable = list(_unable(observed, replace(goal, fill=asked.fill), doubtful))
    blocked += unable
    able = [name for name in doubtful if all(entry.node != name for entry in blocked)]
    loners = [name for name in able if name not in by_hand]

    caps = allowances(snapshot, removal_of(asked, tuple(names)))
    grouping = GroupSearch(picker, [*caps, *apart, Allowance(dict.fromkeys(names, 1), at_once)])
    found = grouping.best(sociable, loners, goal.seed) if at_once > 1 else grouping.singly(sociable + loners)
    position = picker.room.number.__getitem__
    groups = tuple(tuple(sorted(each, key=position)) for each in found)
    moves = grouping.moves(groups) + sum(one.node in by_hand for one in snapshot.workloads)
    groups = (
        *((name,) for name in by_hand if name in able),
        *groups,
    )  # they stay closed to the others' guests
    verdict = Cause.all(
        _verdict(snapshot, groups, moves, blocked, asked.fill if unable else None),
        _ha_note(snapshot, [name for group in groups for name in group if name not in by_hand]),
        *(Cause(HaMaintenance.HA_LEFT_AS_FOUND, node=name) for name in by_hand),
    )
    return Roll(verdict=verdict, groups=groups, blocked=tuple(blocked), left_out=left_out)


def _ha_note(snapshot: Snapshot, nodes: Collection[str]) -> Cause | None:
    if not (nodes and snapshot.ha and snapshot.ha.has_command):
        return None
    bound = (one for name in nodes for one in ha.homebound(snapshot, [name]) if one.running)
    return Cause(HaPlan.HA_MAINTENANCE_IN_TURN, workloads=[one.named for one in bound])


def _rollable(observed: Snapshot, goal: Goal) -> Snapshot:
    """With each workload as the drain of its own node would find it."""
    snapshot = apply_goal(observed, goal)
    if not (snapshot.evicts and goal.asked):
        return snapshot
    return replace(snapshot, workloads=tuple(with_terms(each, goal.asked) for each in snapshot.workloads))


def _objections(snapshot: Snapshot, plan: Plan) -> list[Unresolved]:
    """Those who would stay on the nodes that the plan drains, or else the headroom that it would lose."""
    running = (entry for entry in plan.undrained if entry.workload not in (plan.shutdowns or ()))
    if staying := [entry for entry in running if entry.node in plan.goal.drain]:
        return staying
    causes = why_not_remove(snapshot, removal_of(plan.goal, plan.goal.drain), plan.destinations)
    return _entries([cause for cause in causes if cause.kind == Gate.HEADROOM][:1])


def _entries(causes: Iterable[Cause]) -> list[Unresolved]:
    entries = []
    for cause in causes:
        is_headroom = cause.kind == Gate.HEADROOM
        purpose: Purpose = "failover" if is_headroom else "drain"
        entries += [
            Unresolved(node=name, reason=cause, purpose=purpose, proven=not is_headroom)
            for name in cause["nodes"]
        ]
    return entries


def _held(snapshot: Snapshot, names: Sequence[str], goal: Goal) -> Iterator[Unresolved]:
    caps = allowances(snapshot, removal_of(goal, tuple(names)))
    for name in names:
        if snapshot.hidden or any(cap.weights.get(name, 0) > cap.most for cap in caps):
            yield from _entries(why_never(snapshot, removal_of(goal, (name,))))
    draining = {name: replace(snapshot.node_by_name[name], state="maintenance") for name in names}
    for each in snapshot.workloads:
        if each.node in draining and (reason := why_fixed(each, draining[each.node])):
            proven = not is_temporary(reason)
            yield Unresolved(workload=each.id, node=each.node, reason=reason, purpose="drain", proven=proven)


def _unable(observed: Snapshot, goal: Goal, names: Sequence[str]) -> Iterator[Unresolved]:
    """The planner can also move others out of the way, and explain. It is asked where packing fails."""
    if not names:
        return
    snapshot = _rollable(observed, goal)
    picker = Picker(snapshot.without({each.id for each in snapshot.workloads if takes_no_room(each)}), goal)
    plans_left = max(REHEARSED // max(len(observed.workloads), 1), 1)
    for name in names:
        if snapshot.node_by_name[name].state != "maintenance" and picker.can_go_alone(name):
            continue
        # Packing knows nothing of HA's maintenance.
        if (plans_left := plans_left - 1) < 0 and not ha.homebound(snapshot, [name]):
            yield from picker.stranded(name)
            continue
        request = PlanRequest(replace(goal, drain=(name,)), layers="one")
        yield from _objections(observed, planner.plan(observed, request))


def _verdict(
    snapshot: Snapshot,
    groups: Sequence[Nodes],
    moves: float,
    blocked: Sequence[Unresolved],
    fill: float | None,
) -> Reason:
    """`fill` is the user's, if it may be what blocks a node."""
    nodes = {name for group in groups for name in group}
    split = Cause(
        RollPlan.ROLL_SINGLY if len(groups) == len(nodes) else RollPlan.ROLL_IN_GROUPS,
        nodes_rolled=len(nodes),
        groups=len(groups),
        moves=round(moves),
        count=sum(each.node in nodes for each in snapshot.workloads),
    )
    stuck = dict.fromkeys(entry.node or "" for entry in blocked)
    verdict = Cause.all(
        split if groups else Cause(RollPlan.NO_NODE_TO_ROLL),
        Cause(RollPlan.NODES_BLOCKED, nodes=stuck) if stuck else None,
        None
        if fill is None
        else Cause(RollPlan.FILL_LIMITS_ROLL, fill=fill, remedies=[Remedy("moves.drain_ceiling")]),
    )
    return on_platform(verdict, snapshot.platform)
