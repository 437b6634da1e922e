"""Nodes that are down, unmeasured, barred, or stuck on their way into or out of maintenance."""

from collections.abc import Iterator, Mapping, Sequence

from trimtab.model.cause import Cause, Named, Reason, is_kind
from trimtab.model.kinds.kubernetes import KubernetesWarning
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.problems import NextStep, Trouble
from trimtab.model.kinds.proxmox import ProxmoxNode
from trimtab.model.kinds.run import Braked, RunNotice
from trimtab.model.load import unmeasured_nodes
from trimtab.model.problem import Problem, Severity, condition_of, problem
from trimtab.model.snapshot import STORAGES, Node, Workload
from trimtab.planning import ha
from trimtab.planning.health.scene import Scene
from trimtab.planning.power import power_problems

WHY_UNMEASURED = (
    KubernetesWarning.NO_METRICS_SERVER,
    KubernetesWarning.METRICS_UNREAD,
    ProxmoxNode.NODE_UNREAD,
    ProxmoxNode.NO_STATISTICS,
)


def nodes_down(scene: Scene) -> Iterator[Problem]:
    """A host that failed to wake is a problem of power."""
    for node in scene.snapshot.nodes:
        is_expected = node.name in (scene.rolling or ()) or (node.power and node.power.trouble)
        if condition_of(node) == "down" and not is_expected:
            yield _outage(scene, node)


def _outage(scene: Scene, node: Node) -> Problem:
    snapshot, earlier = scene.snapshot, scene.was("node-down", node.name)
    hit = {one.id: one for one in (earlier.workloads if earlier else _running_before(scene, node))}
    down = [one for one in scene.residents[node.name] if one.running and _is_hit(one, hit, scene)]
    hit |= {one.id: one.named for one in down if one.id not in hit}  # the others may have lost their names
    elsewhere = [one for key in hit if (one := snapshot.workload_by_id.get(key)) and one.node != node.name]
    restarted = [one for one in elsewhere if one.running]
    removed = [named for key, named in hit.items() if key not in snapshot.workload_by_id]
    down += [one for one in elsewhere if not one.running]
    since = earlier.since if earlier else node.down_since
    by_ha = [hit[one.id] for one in down if one.restarts and one.ha]
    by_hand = [hit[one.id] for one in down if one.restarts is False]
    reason = Cause.all(
        Cause(Trouble.NODE_IS_DOWN, node.reason, node=node.name, since=since),
        Cause(Trouble.DOWN_WITH_IT, workloads=[hit[one.id] for one in down]) if down else None,
        Cause(
            Trouble.RESTARTED_ELSEWHERE,
            workloads=[hit[one.id] for one in restarted],
            nodes=sorted({one.node for one in restarted}),
        )
        if restarted
        else None,
        Cause(Trouble.REMOVED_FROM_IT, workloads=removed) if removed else None,
    )
    step = Cause.all(
        Cause(
            NextStep.REVIVE_STORAGE if snapshot.platform == STORAGES else NextStep.REVIVE_NODE, node=node.name
        ),
        Cause(NextStep.AWAIT_RESTARTS, workloads=by_ha) if by_ha else None,
        Cause(NextStep.RESTORE_BY_HAND, workloads=by_hand, node=node.name) if by_hand else None,
    )
    # One that is empty, and is joining or was cordoned first, is expected to be down.
    is_closed = isinstance(node.reason, Cause) and node.reason.facts.get("cordoned")
    severity: Severity = "info" if (node.starting or is_closed) and not hit else "critical"
    return problem(
        "node-down", node.name, severity, reason, step, nodes=[node.name], workloads=hit.values(), since=since
    )


def _is_hit(workload: Workload, hit: Mapping[str, Named], scene: Scene) -> bool:
    """After some minutes a dead node's stopped guests look like the others, so what was seen first counts."""
    return workload.id in hit or not (hit and scene.was("node-down", workload.node))


def _running_before(scene: Scene, node: Node) -> list[Named]:
    workloads = scene.before.workloads if scene.before else ()
    return [one.named for one in workloads if one.node == node.name and one.running and not one.moving_to]


def power_troubles(scene: Scene) -> Iterator[Problem]:
    for found in power_problems(scene.snapshot):
        node = scene.snapshot.node_by_name[found.node or ""]
        since = node.power.since if node.power and not node.power.up else None
        step = Cause(NextStep.SEE_POWER)
        yield problem("power", node.name, "warning", found.reason, step, nodes=[node.name], since=since)


def missing_metrics(scene: Scene) -> Iterator[Problem]:
    snapshot = scene.snapshot
    nodes = [name for name in unmeasured_nodes(snapshot, "used") if name not in (scene.rolling or ())]
    whys = scene.warned(*WHY_UNMEASURED)
    # The last samples may still stand in for those that cannot be read.
    if not (nodes or scene.warned(KubernetesWarning.METRICS_UNREAD)):
        return
    step = Cause(
        NextStep.CHECK_METRICS_SERVER
        if snapshot.platform == "kubernetes"
        else NextStep.CHECK_STATISTICS
        if snapshot.platform == "proxmox"
        else NextStep.RUN_DOCTOR,
        nodes=nodes,
    )
    reason = Cause.all(Cause(Trouble.LOAD_NOT_KNOWN, nodes=nodes), Cause.all(*whys, most=1))
    is_unwanted = scene.goal.mode == "assigned" and snapshot.platform == "kubernetes"
    yield problem("metrics-missing", "", "info" if is_unwanted else "warning", reason, step, nodes=nodes)


def unread_journal(scene: Scene) -> Iterator[Problem]:
    """The error says how to mend it."""
    for why in scene.warned(RunNotice.JOURNAL_SKIPPED):
        yield problem("daemon", "journal", "warning", why, Cause(NextStep.RUN_DOCTOR))


def brakes(scene: Scene) -> Iterator[Problem]:
    for why in scene.snapshot.warnings:
        step = Cause(NextStep.SEE_FAILURES)
        if is_kind(why, Braked.STOPPED_WHILE_DOWN):
            yield problem("brake", "", "critical", why, step)
        elif is_kind(why, Braked.STOPPED_WHILE_LOCKED):
            yield problem("brake", "", "warning", why, step)
        elif isinstance(why, Cause) and is_kind(why, Braked.NODE_BARRED, Braked.NODE_BARRED_FOR_HARM):
            yield problem("brake", why["node"], "warning", why, step, nodes=[why["node"]])


def drains(scene: Scene) -> Iterator[Problem]:
    for node in scene.snapshot.nodes:
        if condition_of(node) == "maintenance" and not node.is_off:
            shut_down = scene.snapshot.shut_down or ()
            if left := [one for one in scene.residents[node.name] if one.id not in shut_down]:
                yield _drain(scene, node.name, left)


def _drain(scene: Scene, node: str, left: Sequence[Workload]) -> Problem:
    stuck = _why_stuck(scene, node, [one for one in left if not one.moving_to])
    if not stuck:
        named = [one.named for one in left]
        reason = Cause(Trouble.DRAIN_GOES_ON, node=node, workloads=named)
        step = Cause(NextStep.FINISH_DRAIN, node=node)
        return problem("draining", node, "info", reason, step, nodes=[node], workloads=named)
    whys = (Cause(Held.WORKLOAD_STAYS, why, workload=named) for named, why in stuck.items() if why)
    reason = Cause.all(Cause(Trouble.DRAIN_IS_STUCK, node=node, workloads=stuck), Cause.all(*whys, most=1))
    step = Cause(NextStep.UNBLOCK_DRAIN, node=node)
    return problem("drain-stuck", node, "warning", reason, step, nodes=[node], workloads=stuck)


def _why_stuck(scene: Scene, node: str, left: Sequence[Workload]) -> dict[Named, Reason]:
    """Without a plan, only what may not move is known to be stuck, and what a daemon has found to be."""
    if scene.undrained is not None:
        return {one.named: scene.undrained[one.id] for one in left if one.id in scene.undrained}
    known = {one.id for earlier in scene.unchanged("drain-stuck", node) for one in earlier.workloads}
    return {
        one.named: "" if one.movable else one.reason
        for one in left
        if one.id in known or not (one.movable or scene.rolling is not None)
    }


def lingering_ha_maintenance(scene: Scene) -> Iterator[Problem]:
    for name in ha.to_leave(scene.snapshot):
        if scene.snapshot.node_by_name[name].ha_only and scene.rolling is None:
            reason = Cause(Trouble.HA_MAINTENANCE_LINGERS, node=name)
            step = Cause(NextStep.END_HA_MAINTENANCE, node=name)
            yield problem("ha-maintenance", name, "warning", reason, step, nodes=[name])
