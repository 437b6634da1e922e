"""A plan as a person reviews it."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from trimtab.cli.views.layers import inner_heading
from trimtab.cli.views.loads import load_bars
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.config.settings import MoveSettings
from trimtab.execution.report import POWER, Proposal
from trimtab.model.cause import on_platform
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Outlook, Snapshot
from trimtab.model.wording import amount_text, counted, duration_text, listed
from trimtab.planning.explain.summary import cost_summary
from trimtab.planning.layers.plan import inner_after
from trimtab.planning.scope import apply_goal

WITHOUT_TARGET: dict[Outlook | None, str] = {
    "unplaced": "any node",
    "waits": "pending",
    "returns": "comes back",
    "ends": "gone",
    "finishes": "finishes",
}


def plan_lines(proposal: Proposal, limits: MoveSettings) -> Iterator[Text]:
    plan, snapshot = proposal.plan, apply_goal(proposal.snapshot, proposal.plan.goal)
    if spared := plan.switch_off:  # nothing records their maintenance
        nodes = (replace(n, reason="in this plan only") if n.name in spared else n for n in snapshot.nodes)
        snapshot = replace(snapshot, nodes=tuple(nodes))
    stages = [snapshot, plan.applied_to(snapshot)] if plan.moves else [snapshot]
    yield from load_bars(stages, plan.goal)
    failed = {node.name for node in snapshot.nodes if node.failed}
    if plan.moves:
        yield from _moves(plan, failed)
        if not failed:
            yield _estimate(plan, limits)
        yield line()
    yield from unresolved_lines("Left undone", plan.unresolved, snapshot)
    if plan.switch_off:
        yield line(("Could be switched off: ", "bold"), " ".join(plan.switch_off))
    if plan.moves and not failed:  # times and costs are those of migrations, and say nothing of a restart
        yield line(on_platform(cost_summary(plan), snapshot.platform))
    yield heading(plan.verdict)
    if plan.inner and snapshot.inner:
        inner = inner_after(proposal.snapshot, snapshot.inner, plan)
        yield from inner_heading(inner)
        yield from plan_lines(Proposal(snapshot=inner, plan=plan.inner), limits)


def unresolved_lines(title: str, entries: Sequence[Unresolved], snapshot: Snapshot | None) -> Iterator[Text]:
    if entries:
        yield line((title, "bold yellow"))
        yield from columns(list(_unresolved_rows(entries, snapshot)))
        yield line()


def _unresolved_rows(entries: Sequence[Unresolved], snapshot: Snapshot | None) -> Iterator[list[Part]]:
    """A cause that several share is told once."""
    alike = defaultdict(list)
    for entry in entries:
        alike[entry.reason].append(_subject(entry, snapshot))
    for reason, (first, *others) in alike.items():
        yield [first, reason]
        if others:
            yield ["", f"The same holds for {listed(others, most=len(others))}."]


def route(move: Move) -> str:
    if move.action in POWER:
        return f"{POWER[move.action]} on {move.source}"
    return f"{move.source} -> {move.target or WITHOUT_TARGET.get(move.outlook, 'evicted')}"


def why(move: Move) -> Text:
    copied = (
        f" It copies {amount_text('disk', move.copied_bytes)} of local disk." if move.copied_bytes else ""
    )
    return line(("DOWNTIME: ", "bold red") if move.downtime else "", move.explanation, copied)


def _moves(plan: Plan, failed: Container[str]) -> Iterator[Text]:
    rows = columns([_move_row(move, is_restart=move.source in failed) for move in plan.moves])
    for number, wave in enumerate(plan.waves, 1):
        yield heading(f"Wave {number}" if len(plan.waves) > 1 else "Moves")
        yield from (next(rows) for _ in wave)


def _estimate(plan: Plan, limits: MoveSettings) -> Text:
    seconds = sum(_wave_seconds(wave, limits) for wave in plan.waves)
    restarts = sum(move.downtime for move in plan.moves)
    downtime = f"; {counted(restarts, 'move')} with downtime" if restarts else ""
    downtime += ", one at a time" if restarts > 1 else ""
    pace = f"up to {counted(limits.parallel, 'move')} at a time"
    return line(f"Estimated time: {duration_text(seconds)}, {pace}", (downtime, "red"))


def _move_row(move: Move, *, is_restart: bool) -> list[Part]:
    return [
        move.label,
        route(move),
        ("restart" if is_restart else duration_text(move.cost), "dim"),
        why(move),
    ]


def _wave_seconds(wave: Sequence[Move], limits: MoveSettings) -> float:
    """Whichever takes longest: one move, those of the busiest node or owner, those with downtime, or all."""
    by_node: defaultdict[str, float] = defaultdict(float)
    by_owner: defaultdict[str, float] = defaultdict(float)
    for move in wave:
        by_owner[move.subject] += move.cost
        by_node[move.source] += move.cost
        by_node[move.target] += move.cost
    return max(
        sum(move.cost for move in wave) / limits.parallel,
        max(by_node.values(), default=0) / limits.parallel_per_node,
        max(by_owner.values(), default=0),
        sum(move.cost for move in wave if move.downtime),
    )


def _subject(entry: Unresolved, snapshot: Snapshot | None) -> str:
    if entry.workload:
        workload = snapshot.workload_by_id.get(entry.workload) if snapshot else None
        return workload.label if workload else entry.workload
    return entry.node or entry.purpose  # the reason names the rule, if there is one
