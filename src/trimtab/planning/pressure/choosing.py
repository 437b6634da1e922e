"""Picks one move off a source. What pressure bars is written into the snapshot, and Placement judges."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.pressure import pressure_on, severity
from trimtab.model.snapshot import Node, Pressure, Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.placement import Placement
from trimtab.planning.pressure.heat import Heat, Source, by_suffering
from trimtab.planning.problems import why_held
from trimtab.planning.rules import breach, state_text, unmet_pin

MOST_VETOES = 20

Veto = Callable[[Workload, str], str | None]  # a last, dear check of a move to a node


def choose(
    snapshot: Snapshot, heat: Heat, source: Source, touched: Collection[str], veto: Veto
) -> tuple[Workload, Node] | str:
    """The move, or why there is none. The plan already changes the `touched` nodes."""
    bars = {node.name: _bar(heat, source, node, touched) for node in snapshot.nodes if node.state == "online"}
    placement = Placement(_cordoned(snapshot, bars))
    others = [node for node in placement.snapshot.nodes if node.name != source.node.name]
    targets = [node for node in others if node.state == "online"]
    if not targets:
        causes = (bars.get(node.name) or state_text(node) for node in others)
        return f"there is nowhere to go: {listed(causes, most=4) or 'it is the only node'}"
    targets.sort(
        key=lambda node: (severity(_pressure(node, source)), _share(placement, node, source.resource))
    )
    causes_by_workload: dict[str, str] = {}
    vetoes = 0
    for workload in _candidates(placement, source):
        for target in targets:
            cause = why_held(snapshot, workload) or _objection(placement, workload, target.name)
            if cause is None and vetoes < MOST_VETOES:
                if (cause := veto(workload, target.name)) is None:
                    return workload, target
                vetoes += 1
            causes_by_workload.setdefault(workload.label, "it was not tried" if cause is None else cause)
    causes = (f"{label} stays, as {cause}" for label, cause in causes_by_workload.items())
    return f"nothing can leave: {listed(causes, most=3) or 'no workload runs there'}"


def _bar(heat: Heat, source: Source, node: Node, touched: Collection[str]) -> str | None:
    if any(not pressure_on(node, name) for name in heat.resources):
        return f"the pressure on {node.name} is unknown"
    if heat.hot_resources(node):
        return f"{node.name} is hot too"
    if node.name in touched:
        return f"the pressure on {node.name} is unknown after this plan's other moves"
    there, here = severity(_pressure(node, source)), severity(source.pressure)
    # A workload may stall on a limit of its own, which it would take along. Noise must not move it for ever.
    if not source.is_hot and not (2 * there[0] < here[0] or (there[0] <= here[0] and 2 * there[3] < here[3])):
        return f"{node.name} is not clearly calmer than {source.node.name}"
    return None


def _cordoned(snapshot: Snapshot, bars: Mapping[str, str | None]) -> Snapshot:
    nodes = (
        replace(node, state="cordoned", reason=bar) if (bar := bars.get(node.name)) else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))


def _pressure(node: Node, source: Source) -> Pressure:
    return pressure_on(node, source.resource) or Pressure()


def _share(placement: Placement, node: Node, resource: str) -> float:
    return placement.total(node.name, "used", resource) / (node.capacity.get(resource) or 1)


def _candidates(placement: Placement, source: Source) -> Iterator[Workload]:
    """Off a hot node even one that does not suffer brings relief."""
    yield from source.hot_workloads
    if source.is_hot:
        hot = {workload.id for workload in source.hot_workloads}
        rest = [one for one in placement.residents(source.node.name) if one.running and one.id not in hot]
        yield from by_suffering(rest, source.resource)


def _objection(placement: Placement, workload: Workload, target: str) -> str | None:
    """Preferences count too, or the next plan would repair them by moving it back."""
    snapshot = placement.snapshot
    if refusal := placement.group_refusal({workload.id: target}):
        return refusal.reason
    if pin := unmet_pin(snapshot, workload, target, strict=False):
        return pin.reason

    def after(member: str) -> str:
        return target if member == workload.id else placement.bound_for(member)

    for rule in placement.rules_of(workload.id):
        if breach(snapshot, rule, after) > breach(snapshot, rule, placement.bound_for):
            return f"it would break rule {rule.name}"
    return None
