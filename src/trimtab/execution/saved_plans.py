"""Checks a saved plan, as a whole, against the cluster as it is now."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from trimtab.execution.dispatch import groups_of, has_left, objection, placement_for, why_not_evict
from trimtab.execution.errors import StalePlan
from trimtab.execution.report import POWER
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Summary
from trimtab.model.kinds.run import Stale
from trimtab.model.load import spreads
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import DISK, Snapshot
from trimtab.planning import ha
from trimtab.planning.explain.summary import brake_notes, verdict_of
from trimtab.planning.placement import Placement
from trimtab.planning.removal import causes_against
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.scope import apply_goal, asked_nodes

Waves = Sequence[Sequence[Move]]


def reviewed(plan: Plan, observed: Snapshot, platform: str) -> Plan:
    """The moves that are still to be made, with what a minimal file leaves out. Raises StalePlan."""
    if plan.inner and plan.inner.moves:
        raise InputError("plan: inner: has moves for a second layer, and the config names only one cluster")
    asked = asked_nodes(observed, plan.goal)
    _check_form(plan.waves, platform, asked)
    snapshot = apply_goal(ha.opened(observed, plan.ha_maintenance or ()), plan.goal)
    placement = placement_for(snapshot, plan.moves)
    to_make = [[move for move in wave if not has_left(snapshot, move)] for wave in plan.waves]
    waves = tuple(
        tuple(_described(move, snapshot) for move in _grouped(wave, snapshot))
        for wave in _still_to_make(to_make, snapshot)
    )
    for wave in waves:
        _replay(wave, placement)
    left, goal = replace(plan, waves=waves), plan.goal
    if goal.failover:
        _check_headroom(left, apply_goal(observed, Goal(drain=goal.drain)))
    before, after = (
        spreads(each, goal.mode, goal.balance)
        for each in (snapshot, snapshot.with_placement(left.destinations))
    )
    unbalances = any(move.purpose == "balance" for move in left.moves) and any(
        after[r] > before.get(r, 0) for r in after
    )
    if (goal.bring_back or unbalances) and (why := why_less_balanced(left, snapshot, goal)):
        raise StalePlan(Cause(Stale.PLAN_STALE, why))
    left = replace(left, spread_before=before, spread_after=after, cost=sum(move.cost for move in left.moves))
    left = replace(left, causes=causes_against(observed, goal, left.destinations))
    if made := len(plan.moves) - len(left.moves):
        progress = Cause(Summary.ALREADY_MADE, made=made, moves=len(plan.moves))
        return replace(left, verdict=Cause.all(*brake_notes(snapshot, goal), progress))
    return replace(left, verdict=verdict_of(left, snapshot, goal.balance))


def why_less_balanced(plan: Plan, snapshot: Snapshot, goal: Goal) -> Cause | None:
    """Whether its moves would now end far from the spread that it was shown with."""
    after = spreads(snapshot.with_placement(plan.destinations), goal.mode, plan.spread_after)
    for name, shown in plan.spread_after.items():
        if name in after and after[name] > max(goal.tolerance, shown + max(goal.tolerance / 2, 1)):
            return Cause(Stale.SPREAD_WORSE, resource=name, after=after[name], shown=shown)
    return None


def _check_headroom(plan: Plan, snapshot: Snapshot) -> None:
    """Only the nodes that the reviewed plan named may end without headroom."""
    from trimtab.planning.failover.headroom import (
        failures_of,  # these load numpy
        survey,
    )

    named = {entry.node for entry in plan.unresolved if entry.purpose == "failover"}
    safe = survey(snapshot, failures_of(snapshot, plan.goal.failover).tried).restarts
    for failure, lack in survey(snapshot.with_placement(plan.destinations), safe).lacks.items():
        if named.isdisjoint(failure):
            lost = Cause(Failover.LOSES_HEADROOM, lack.reason, nodes=failure)
            raise StalePlan(Cause(Stale.PLAN_STALE, lost, platform=snapshot.platform or None))


def _check_form(waves: Waves, platform: str, asked: Collection[str]) -> None:
    for index, wave in enumerate(waves):
        counts = Counter(move.workload for move in wave)
        for move in wave:
            malformed = partial(_MalformedMove, index, move)
            if move.platform not in ("", platform):
                raise malformed(f"is for {move.platform}, and this cluster is {platform}")
            if move.action in POWER:
                raise malformed(f"has the action {move.action}, which only drain and undrain take")
            if move.outlook and move.source not in asked:
                raise malformed("has an outlook, which only the drain in goal.asked gives it")
            if len({not move.target, move.action == "evict", move.outlook not in (None, "moves")}) > 1:
                raise malformed("needs either a target, or the action evict and an outlook without one")
            if move.source == move.target:
                raise malformed("goes nowhere")
            if counts[move.workload] > 1:
                raise malformed("is not the only move of that workload in its wave")


class _MalformedMove(InputError):
    def __init__(self, wave: int, move: Move, fault: str) -> None:
        super().__init__(
            f"plan: waves[{wave}]: the move of {move.label} from {move.source} "
            f"to {move.target or 'no node'} {fault}"
        )


def _still_to_make(waves: Waves, snapshot: Snapshot) -> list[list[Move]]:
    """A plan that was interrupted can be given again."""
    stops: dict[str, list[tuple[int, str]]] = defaultdict(list)  # each wave and the node after it
    for index, wave in enumerate(waves):
        for move in wave:
            stops[move.workload] = stops[move.workload] or [(-1, move.source)]
            stops[move.workload].append((index, move.target))
    fits = {
        key: [index for index, node in route if workload and node == workload.node] or [-1]
        for key, route in stops.items()
        for workload in [snapshot.workload_by_id.get(key)]
    }
    # One that steps aside and comes back is at home before and after: how far the others are tells which.
    next_waves = (
        next((index for index, _ in stops[key] if index > found[0]), len(waves))
        for key, found in fits.items()
        if len(found) == 1
    )
    reached = min(next_waves, default=0)
    done = {key: max((i for i in found if i < reached), default=found[0]) for key, found in fits.items()}
    left = ([move for move in wave if index > done[move.workload]] for index, wave in enumerate(waves))
    return [wave for wave in left if wave]


def _grouped(wave: Sequence[Move], snapshot: Snapshot) -> list[Move]:
    """Members of a `together` rule that move in one wave go as one, whether or not the file says so."""
    moves = {move.workload: move for move in wave}
    for rule in snapshot.rules:
        members = [moves[key] for key in rule.workloads if key in moves]
        if not kind_of(rule).shares_domain or not rule.strict or len(members) < 2:
            continue
        joined = {move.group for move in members if move.group}
        name = min(joined, default=rule.name)
        for key, move in moves.items():
            if key in rule.workloads or move.group in joined:
                moves[key] = replace(move, group=name)
    return list(moves.values())


def _described(move: Move, snapshot: Snapshot) -> Move:
    workload = snapshot.workload_by_id.get(move.workload)
    if workload is None:
        return move
    owner = workload.owner or None
    action = "move-disk" if workload.kind == DISK else move.action
    move = replace(move, action=action, name=workload.name, owner=owner, cost=workload.cost)
    return replace(move, downtime=workload.downtime, copied_bytes=workload.copied_bytes or None)


def _replay(wave: Sequence[Move], placement: Placement) -> None:
    for move in wave:
        if move.outlook and (why := why_not_evict(placement.snapshot, move)):
            raise StalePlan(stale_at(move, why))
    wave = [move for move in wave if move.target]
    for group in groups_of(wave):
        if found := objection(placement, group):
            raise StalePlan(stale_at(found[0], found[1].reason))
        for move in group:
            placement.begin(move.workload, move.target)
    for move in wave:
        placement.finish(move.workload)


def stale_at(move: Move, reason: Reason) -> Cause:
    return Cause(
        Stale.PLAN_STALE,
        reason,
        workload=move.named,
        source=move.source,
        target=move.target,
        platform=move.platform or None,
    )
