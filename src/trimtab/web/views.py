"""The daemon's status as the API's JSON. docs/page.md describes each key."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from trimtab.daemon.pending_plans import PendingPlan
from trimtab.daemon.requests import DaemonRequest
from trimtab.daemon.status import Point, Status, shown_resources
from trimtab.model.cause import on_platform
from trimtab.model.goal import Goal
from trimtab.model.load import loads, spreads
from trimtab.model.resources import DerivedResource, base_of
from trimtab.model.snapshot import Amounts, Snapshot
from trimtab.planning.explain.summary import cost_summary
from trimtab.planning.forecast import with_copies
from trimtab.planning.scope import apply_goal, find_node
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS
from trimtab.workflows.roll.summary import roll_document

Json = dict[str, Any]

MOST_LINES = 8  # up to this many nodes, the load of each is given


def status_document(status: Status, now: float, requests: Sequence[DaemonRequest]) -> Json:
    def flight(key: str) -> Json:
        since, stage = status.stages[key]
        return {"since": since, **to_json({"stage": stage}, CONFIG_KEYS)}

    return {
        "time": now,
        "role": status.role,
        "health": status.health(now),
        **to_json({"trouble": status.trouble, "verdict": status.verdict}, CONFIG_KEYS),
        "verdict_at": status.verdict_at,
        "looked_at": status.polled_at if status.snapshot else None,
        "ask_first": status.asks,
        "paused_at": status.paused_at,
        "plans": [_summary(pending) for pending in status.pending_plans.values()],
        "moving": [
            {"move": to_json(move, CONFIG_KEYS), **flight(move.workload)} for move in status.in_flight
        ],
        "roll": status.roll
        and {**to_json(roll_document(status.roll), CONFIG_KEYS), "read_at": status.roll_at},
        "moves_ended": sum(status.moves.values()),
        "orders": [
            request_document(request) for request in requests if request.state in ("waiting", "running")
        ],
        **to_json({"warnings": status.snapshot.warnings if status.snapshot else ()}, CONFIG_KEYS),
    }


def request_document(request: DaemonRequest) -> Json:
    return dict(to_json(asdict(request), CONFIG_KEYS))


def plan_document(pending: PendingPlan) -> Json:
    plan = pending.draft.plan
    left = {entry.workload for entry in plan.unresolved}
    return {
        **_summary(pending),
        "plan": to_json(plan, CONFIG_KEYS),
        "cost": say(on_platform(cost_summary(plan), pending.draft.snapshot.platform), CONFIG_KEYS),
        **to_json({"held_back": pending.draft.held_back}, CONFIG_KEYS),
        "names": {one.id: one.name for one in pending.draft.snapshot.workloads if one.id in left},
    }


def present(status: Status, seen: Snapshot) -> Snapshot:
    """The last look, with the moves that have ended since."""
    landed = {key: node for key, node in status.landed.items() if node in seen.node_by_name}
    return apply_goal(seen.with_placement(landed), Goal(drain=status.goal.drain))


def cluster_document(status: Status, seen: Snapshot) -> Json:
    snapshot, mode, in_flight = (
        present(status, seen),
        status.mode,
        {m.workload: m.target for m in status.in_flight},
    )
    resources, balanced = shown_resources(snapshot, status.goal), status.goal.balance
    pending = status.pending_plans.get("workloads")
    if pending and pending.draft.goal.balance != balanced:
        snapshot, balanced = (
            _with_expected(snapshot, pending.draft.snapshot, balanced),
            pending.draft.goal.balance,
        )
        resources += balanced
    by_resource = {name: loads(snapshot, mode, name) for name in resources}
    unmeasured = snapshot.unmeasured

    def shown(amounts: Amounts) -> Json:
        return {name: amounts.get(name, 0) for name in resources}

    nodes = (
        {
            "name": node.name,
            "state": node.state,
            **to_json({"reason": node.reason}, CONFIG_KEYS),
            "measured": node.name not in unmeasured,
            "labels": dict(node.labels),
            "capacity": shown(node.capacity),
            "overhead": shown(node.overhead if mode == "used" else {}),
            "load": {name: each.get(node.name) for name, each in by_resource.items()},
        }
        for node in snapshot.nodes
    )
    workloads = (
        {
            "id": one.id,
            "name": one.name,
            "node": one.node,
            "running": one.running,
            "movable": one.movable,
            "moving_to": in_flight.get(one.id, one.moving_to),
            "amounts": shown(one.amounts(mode)),
        }
        for one in snapshot.workloads
    )
    return {
        "platform": snapshot.platform,
        "mode": mode,
        "resources": resources,
        "balanced": balanced,
        "forecasts": {name: base_of(name) for name in resources if isinstance(name, DerivedResource)},
        "tolerance": status.goal.tolerance,
        "spread": spreads(snapshot, mode, resources),
        "nodes": list(nodes),
        "workloads": list(workloads),
    }


def load_document(status: Status, seen: Snapshot, resource: str, node: str | None) -> Json:
    points = [point for point in status.trend if resource in point.loads]
    names = list(seen.node_by_name) if len(seen.nodes) <= MOST_LINES else []
    if node is not None:
        names = [find_node(seen, node).name]
    return {
        "times": [point.time for point in points],
        "bands": [point.bands.get(resource) for point in points],
        "nodes": [
            {"name": name, "load": [_load_at(point, resource, name) for point in points]} for name in names
        ],
    }


def _load_at(point: Point, resource: str, node: str) -> float | None:
    load = point.loads[resource][point.nodes.index(node)] if node in point.nodes else math.nan
    return None if math.isnan(load) else round(load, 2)


def _summary(pending: PendingPlan) -> Json:
    return {
        "id": pending.id,
        "subject": pending.subject,
        "state": pending.state,
        "moves": len(pending.draft.plan.moves),
        "made_at": pending.made_at,
        "checked_at": pending.checked_at,
    }


def _with_expected(snapshot: Snapshot, planned: Snapshot, resources: Sequence[str]) -> Snapshot:
    """What the last cycle expected of each workload. One that it did not know stays as it is."""
    names, known = {name: DerivedResource("expected", name) for name in resources}, planned.workload_by_id

    def expected(key: str) -> Mapping[str, float | None]:
        return {old: known[key].used.get(new, 0) for old, new in names.items()}

    workloads = (
        replace(one, used=expected(one.id)) if one.id in known else one for one in snapshot.workloads
    )
    return with_copies(snapshot, replace(snapshot, workloads=tuple(workloads)), names)
