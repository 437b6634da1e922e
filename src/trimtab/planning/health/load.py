"""Overload, imbalance, and the loss of failover headroom."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.kubernetes import KubernetesWarning
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.problems import NextStep, Trouble
from trimtab.model.load import SPREAD_SLACK, compared_loads, loads, unmeasured_nodes
from trimtab.model.problem import Problem, Severity, problem
from trimtab.model.snapshot import Mode, Node, Workload
from trimtab.planning.contention.overload import CONTENDED
from trimtab.planning.health.scene import Scene
from trimtab.planning.objectives.choice import objective_of
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import over_limit
from trimtab.planning.stages.threshold import goal_past_threshold

RELIEF = 5  # points below the line at which an overload ends, so that a wobble does not end and begin it
OUT_OF_MEMORY = 95  # percent from which the kernel may soon kill something


def overloads(scene: Scene, placement: Placement) -> Iterator[Problem]:
    snapshot = scene.snapshot
    by_resource = {name: loads(snapshot, "used", name) for name in CONTENDED}
    is_guessed = bool(scene.warned(KubernetesWarning.NO_METRICS_SERVER, KubernetesWarning.METRICS_UNREAD))
    for node in (node for node in snapshot.nodes if not (node.is_off or node.failed)):
        found: dict[tuple[Mode, str], Cause] = {}
        for resource, each in by_resource.items():
            subject, load = f"{node.name}/{resource}", each.get(node.name)
            if load is None or node.estimate is not None or is_guessed:
                yield from scene.unchanged("overload", subject)
            elif (
                load > scene.overloaded_at - (RELIEF if scene.was("overload", subject) else 0) + SPREAD_SLACK
            ):
                found["used", resource] = Cause(
                    Wrong.OVERLOADED, node=node.name, resource=resource, load=round(load, 1)
                )
        for overrun in placement.overruns(node.name) if node.state != "maintenance" else ():
            which = overrun.mode, overrun.resource
            found[which] = Cause.all(found.get(which), over_limit(node.name, overrun))
        for (mode, resource), what in found.items():
            yield _overload(scene, node, mode, resource, what)


def _overload(scene: Scene, node: Node, mode: Mode, resource: str, what: Cause) -> Problem:
    amounts = {one.id: one.amounts(mode).get(resource) or 0 for one in scene.residents[node.name]}
    users = sorted(
        (one for one in scene.residents[node.name] if amounts[one.id]), key=lambda w: -amounts[w.id]
    )
    largest = [one.named for one in users[:3]]
    free = [one for one in users if one.moving_to or (one.movable and not one.drain_only)]
    why = Cause(Trouble.LARGEST_USERS, workloads=largest) if users else None
    if users and not free:
        why = Cause(Trouble.HELD_THERE, users[0].reason, workload=users[0].named)
        step = Cause(NextStep.FREE_OR_STOP)
    elif free and (mode == "assigned" or _fits_elsewhere(scene, node, resource, free[-1])):
        step = Cause(NextStep.SEE_RELIEF if resource in CONTENDED else NextStep.SEE_PLAN, resource=resource)
    else:
        why = Cause.all(why, Cause(Trouble.NOWHERE_WITH_ROOM) if users else None)
        step = Cause(NextStep.ADD_CAPACITY)
    load = loads(scene.snapshot, mode, resource).get(node.name) or 0
    is_grave = (mode, resource) == ("used", "memory") and load >= OUT_OF_MEMORY
    severity: Severity = "critical" if is_grave else "warning"
    subject = f"{node.name}/{resource}" + ("" if mode == "used" else f"/{mode}")
    return problem(
        "overload", subject, severity, Cause.all(what, why), step, nodes=[node.name], workloads=largest
    )


def _fits_elsewhere(scene: Scene, node: Node, resource: str, smallest: Workload) -> bool:
    """A node whose load is unknown may well have room."""
    snapshot, amount = scene.snapshot, smallest.used.get(resource) or 0
    return bool(unmeasured_nodes(snapshot, "used")) or any(
        name != node.name
        and load + 100 * amount / snapshot.node_by_name[name].capacity[resource] <= scene.overloaded_at
        for name, load in compared_loads(snapshot, "used", resource).items()
    )


def imbalances(scene: Scene) -> Iterator[Problem]:
    """Pressure is overload as the node itself measures it. A spread alone harms nobody."""
    goal, step = goal_past_threshold(scene.snapshot, scene.goal), Cause(NextStep.SEE_PLAN)
    for found in objective_of(goal).problems(scene.snapshot, goal):
        if found.node:
            subject = f"{found.node}/pressure"
            yield problem("overload", subject, "warning", found.reason, step, nodes=[found.node])
        else:
            facts: Mapping[str, str] = found.reason.facts if isinstance(found.reason, Cause) else {}
            yield problem(
                "imbalance", facts.get("resource", ""), "info", found.reason, Cause(NextStep.NO_HURRY)
            )


def lost_headroom(scene: Scene) -> list[Problem]:
    """Only where the goal asks for headroom. It takes a search, so a daemon does not ask at every poll."""
    snapshot, at_once = scene.snapshot, scene.goal.failover
    if not at_once:
        return []
    if unmeasured_nodes(snapshot, "used"):
        return scene.unchanged("failover")
    from trimtab.planning.failover.headroom import failures_of, nodes_in, smallest, survey  # loads numpy

    off = {node.name for node in snapshot.nodes if node.is_off or node.failed}
    tried = [each for each in failures_of(snapshot, at_once).tried if off.isdisjoint(each)]
    if not (lacks := smallest(survey(snapshot, tried).lacks)):
        return []
    (failure, lack), nodes = next(iter(lacks.items())), nodes_in(lacks)
    reason = Cause.all(
        Cause(Trouble.N_PLUS_ONE_LOST, failover=at_once, nodes=nodes),
        lack.reason if len(nodes) == 1 else Cause(Failover.IF_FAILED, lack.reason, failing=failure),
    )
    found = problem("failover", "", "warning", reason, Cause(NextStep.SEE_HEADROOM), nodes=nodes)
    return [found if scene.rolling is None else replace(found, severity="info")]
