"""Plans a drain around Proxmox HA's maintenance mode, in which HA moves guests by itself.

trimtab first moves the HA guests that it can, as HA would put them anywhere. HA then moves those that it
keeps on the node, to targets that are foreseen here. The rest follow, around wherever those have landed.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.kinds.claims import HeldBack
from trimtab.model.kinds.ha import HaPlan
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.plan import Move, Unresolved
from trimtab.model.snapshot import Pin, Snapshot, Workload
from trimtab.planning import ha
from trimtab.planning.explain.temporary import is_temporary
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import find_node, hold_where
from trimtab.planning.user_rules.apply import with_pins

MOST_ROUNDS = 4  # of foreseeing HA's targets, which depend on the moves made before

Waves = tuple[tuple[Move, ...], ...]


def use_ha_maintenance(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """Only where every guest that HA would then move may move, and fits where HA would put it."""
    goal = request.goal
    if not snapshot.ha or goal.only_saves or goal.bring_back:
        return solve(snapshot, request)
    nodes = ha.to_enter(snapshot, {find_node(snapshot, name).name for name in goal.drain})
    if not snapshot.ha.has_command:
        reasons = {one.id: _needs_command(one) for one in ha.homebound(snapshot, nodes)}
        return solve(_held(snapshot, reasons), request)
    explained: dict[str | None, Unresolved] = {}
    while nodes:
        draft, targets = _around_ha(snapshot, nodes, request, solve)
        stuck = [one for one in ha.taken_by_ha(snapshot, nodes) if one.id not in draft.destinations]
        if not stuck:
            break
        given_up = {one.node for one in stuck}
        bound = [one for one in ha.homebound(snapshot, nodes) if one.node in given_up]
        entries = {entry.workload: entry for entry in draft.undrained}
        for one in (one for one in bound if one.movable and one.id in entries):
            choice = _choice(one, targets.get(one.id)) if one in stuck else None
            explained[one.id] = replace(entries[one.id], reason=Cause.all(entries[one.id].reason, choice))
        snapshot = _held(snapshot, {one.id: _would_take_others(one, stuck, entries) for one in bound})
        nodes = tuple(name for name in nodes if name not in given_up)
    else:
        draft = solve(snapshot, request)
    unresolved = (
        explained.get(one.workload, one) if one.purpose == "drain" else one for one in draft.unresolved
    )
    return replace(draft, unresolved=tuple(unresolved))


def _around_ha(
    snapshot: Snapshot, nodes: tuple[str, ...], request: PlanRequest, solve: Solver
) -> tuple[PlanDraft, Mapping[str, str]]:
    """Also where HA would put each guest."""
    bound = {one.id for one in ha.homebound(snapshot, nodes)}
    taken = {one.id for one in ha.taken_by_ha(snapshot, nodes)}
    by_ha, first = bound & taken, taken - bound
    opened = ha.opened(snapshot, nodes)
    targets, chosen = ha.expected_targets(snapshot.without(first), nodes), dict[str, str]()
    for _ in range(MOST_ROUNDS):
        draft = solve(_pinned(opened, by_ha, targets, chosen), request)
        before, handed, after = _in_phases(draft, nodes, by_ha, first) if bound else (draft.waves, (), ())
        made = {move.workload: move.target for wave in before for move in wave}
        foreseen = ha.expected_targets(snapshot.with_placement(made).without(first - made.keys()), nodes)
        if foreseen == targets:
            break
        targets, chosen = foreseen, {key: made[key] for key in first & made.keys()}
    return replace(
        draft,
        waves=tuple(filter(None, (*before, handed, *after))),
        ha_maintenance=nodes,
        warnings=(*draft.warnings, *_announcements(snapshot, nodes, handed)),
    ), targets


def _pinned(
    snapshot: Snapshot, by_ha: Collection[str], targets: Mapping[str, str], chosen: Mapping[str, str]
) -> Snapshot:
    """`chosen` are our own earlier choices, which are kept so that HA's come to rest."""

    def pinned(one: Workload) -> Workload:
        target = targets.get(one.id) or chosen.get(one.id)
        if not (target or one.id in by_ha):
            return one
        pin = Pin(nodes=(one.node, target or one.node), reason=_choice(one, target))
        return with_pins(one, (*one.pins, pin), snapshot.node_sets)

    return replace(snapshot, workloads=tuple(map(pinned, snapshot.workloads)))


def _in_phases(
    draft: PlanDraft, nodes: Collection[str], by_ha: Collection[str], first: Collection[str]
) -> tuple[Waves, tuple[Move, ...], Waves]:
    """A move off a drained node makes room for no other, so it is safe to put off."""
    hops = Counter(move.workload for move in draft.moves)
    handed = tuple(
        replace(move, by_ha=True, reason=Cause(HaPlan.HA_WILL_MOVE, node=move.source))
        for move in draft.moves
        if move.workload in by_ha
    )
    early = {move.group for move in draft.moves if move.workload in first} - {None}

    def can_wait(move: Move) -> bool:
        is_plain = move.source in nodes and hops[move.workload] == 1
        return is_plain and move.workload not in first and move.group not in early

    ours = [[move for move in wave if move.workload not in by_ha] for wave in draft.waves]
    before = tuple(tuple(move for move in wave if not can_wait(move)) for wave in ours)
    after = tuple(tuple(replace(move, after_ha=True) for move in wave if can_wait(move)) for wave in ours)
    return before, handed, after


def _announcements(snapshot: Snapshot, nodes: Collection[str], handed: Collection[Move]) -> Iterator[Cause]:
    yield Cause(HaPlan.HA_MAINTENANCE_PLANNED, nodes=nodes, workloads=[move.named for move in handed])
    if restarted := [move.named for move in handed if move.downtime]:
        yield Cause(HaPlan.HA_RESTARTS_TWICE, workloads=restarted)
    known = snapshot.workload_by_id
    open_ended = [move.named for move in handed if ha.best_nodes(snapshot, known[move.workload], nodes)[1:]]
    if snapshot.ha and snapshot.ha.scheduler != "basic" and open_ended:
        yield Cause(HaPlan.HA_TARGETS_ESTIMATED, scheduler=snapshot.ha.scheduler, workloads=open_ended)


def _choice(guest: Workload, target: str | None) -> Cause:
    if target is None:
        return Cause(HaPlan.HA_HAS_NO_TARGET, node=guest.node)
    return Cause(HaPlan.HA_WILL_CHOOSE, node=guest.node, target=target)


def _held(snapshot: Snapshot, reasons: Mapping[str, Reason]) -> Snapshot:
    return hold_where(snapshot, lambda one: reasons.get(one.id)) if reasons else snapshot


def _needs_command(guest: Workload) -> Cause:
    why = next((pin.reason for pin in guest.pins if is_kind(pin.reason, GuestPin.HA_FAILBACK)), None)
    return Cause(HaPlan.HA_COMMAND_NEEDED, why, node=guest.node)


def _would_take_others(
    guest: Workload, stuck: Collection[Workload], entries: Mapping[str | None, Unresolved]
) -> Cause:
    """It lasts only if one of the others cannot leave for a lasting cause."""
    others = [one.named for one in stuck if one.node == guest.node]
    left = [entries[one.id] for one in others if one.id in entries]
    passes = all(is_temporary(one.reason) and not one.proven for one in left)
    for_now = Cause(HeldBack.HELD_BACK, workloads=others) if left and passes else None
    return Cause(HaPlan.HA_WOULD_TAKE_OTHERS, for_now, node=guest.node, workloads=others)
