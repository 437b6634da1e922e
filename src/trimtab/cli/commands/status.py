"""`trimtab status`: the cluster as it stands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from rich.text import Text

from trimtab.cli import inputs, output
from trimtab.cli.options import (
    MEASURING,
    REACHING,
    AddNode,
    AllNamespaces,
    Config,
    Fail,
    Json,
    Namespace,
    NodeSelector,
    SnapshotFile,
    Storage,
    with_setting_flags,
)
from trimtab.cli.views.ceph import ceph_document, ceph_lines
from trimtab.cli.views.layers import inner_heading, places_document, places_lines
from trimtab.cli.views.loads import load_bars, shown_resources
from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause, Reason, on_platform
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.ceph import CephOutlook
from trimtab.model.kinds.failover import Conclusion
from trimtab.model.kinds.roll_status import RollIs
from trimtab.model.load import known_spread, loads
from trimtab.model.plan import Unresolved
from trimtab.model.pressure import pressure_on, severity
from trimtab.model.snapshot import Pressure, Snapshot
from trimtab.model.wording import number_text
from trimtab.planning.layers.plan import inner_goal
from trimtab.planning.power import power_problems
from trimtab.planning.problems import open_problems
from trimtab.planning.removal import ceph_troubles
from trimtab.planning.scope import apply_goal, check_resources
from trimtab.planning.under_pressure import NodePressure

if TYPE_CHECKING:
    from trimtab.execution.context import Context


@with_setting_flags(*REACHING, *MEASURING)
def status(
    overrides: list[Override],
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    storage: Storage = False,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    selector: NodeSelector = None,
    as_json: Json = False,
) -> None:
    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node, storage)
    goal = cluster.settings.goal()
    live = cluster.open_stack() if cluster.is_live and not (cluster.what_if or storage) else None
    observed = apply_goal((live or cluster).observe(), goal)
    check_resources(observed, goal)
    if live and observed.shut_down:
        warnings = dict.fromkeys((*live.still_shut_down(), *observed.warnings))
        observed = replace(observed, warnings=tuple(warnings))
    focus = cluster.focus(namespace, selector)
    problems = power_problems(observed) + focus.problems(observed, open_problems(observed, goal))
    if focus.nodes is not None:
        nodes = tuple(node for node in observed.nodes if focus.has_node(node.name))
        workloads = tuple(one for one in observed.workloads if focus.has_node(one.node))
        observed = replace(observed, nodes=nodes, workloads=workloads)
    output.warn(observed.all_warnings)  # the hosts' troubles come first among them
    document, lines = status_document(observed, goal, problems), [status_lines(observed, goal, problems)]
    if inner := observed.inner:
        goal = inner_goal(goal, inner, balance=cluster.settings.layers.balance_pods)
        problems = open_problems(inner, goal)
        document["inner"] = status_document(inner, goal, problems) | {
            "places": places_document(observed, inner)
        }
        lines += [inner_heading(inner), places_lines(observed, inner), status_lines(inner, goal, problems)]
    elif observed.inner_unread:
        document["inner_unread"] = observed.inner_unread
    if live:
        document["roll"], above = _unfinished_roll(live.outer.context)
        lines.insert(0, above)
    if as_json:
        output.show_json(document)
    else:
        output.show(chain(*lines))


def _unfinished_roll(context: "Context") -> tuple[object, Iterator[Text]]:
    from trimtab.cli.views.roll_status import roll_status_lines  # a saved cluster needs none of this
    from trimtab.workflows.roll.progress import roll_status
    from trimtab.workflows.roll.summary import roll_document

    try:
        if roll := roll_status(context):
            return roll_document(roll), roll_status_lines(roll, context.clock.time())
    except TrimtabError as error:
        output.warn([Cause(RollIs.ROLL_UNREAD, str(error))])
    return None, iter(())


def status_lines(snapshot: Snapshot, goal: Goal, problems: Sequence[Unresolved]) -> Iterator[Text]:
    yield from ceph_lines(snapshot)
    yield from load_bars([snapshot], goal)
    if _fits_by_requests(snapshot) and goal.mode == "used":
        yield from load_bars([snapshot], replace(goal, mode="assigned"), judged=False)
    yield from pressure_lines(snapshot, goal)
    if moving := [workload for workload in snapshot.workloads if workload.moving_to]:
        yield heading("Moving now")
        yield from columns([[one.label, f"{one.node} -> {one.moving_to}"] for one in moving])
        yield line()
    yield from unresolved_lines("Open problems", problems, snapshot)
    yield heading(_verdict(snapshot, problems))


def status_document(snapshot: Snapshot, goal: Goal, problems: Sequence[Unresolved]) -> dict[str, object]:
    by_resource = {name: loads(snapshot, goal.mode, name) for name in shown_resources(snapshot, goal)}
    requested = {name: loads(snapshot, "assigned", name) for name in by_resource}
    hosted = Counter(workload.node for workload in snapshot.workloads)
    return {
        "verdict": _verdict(snapshot, problems),
        "mode": goal.mode,
        "spread": {name: known_spread(snapshot, goal.mode, name) for name in by_resource},
        "nodes": [
            {
                "name": node.name,
                "state": node.state,
                "reason": node.reason,
                "workloads": hosted[node.name],
                "load": {name: load[node.name] for name, load in by_resource.items() if node.name in load},
            }
            | (
                {
                    "requested": {
                        name: load[node.name] for name, load in requested.items() if node.name in load
                    }
                }
                if _fits_by_requests(snapshot)
                else {}
            )
            | ({"pressure": node.pressure} if node.pressure else {})
            | ({"power": node.power} if node.power else {})
            for node in snapshot.nodes
        ],
        "moving": [
            {"workload": workload.id, "from": workload.node, "to": workload.moving_to}
            for workload in snapshot.workloads
            if workload.moving_to
        ],
        "problems": problems,
        "warnings": snapshot.warnings,
        **ceph_document(snapshot),
    }


def _fits_by_requests(snapshot: Snapshot) -> bool:
    """A node can then be full in either way, so both are shown."""
    return snapshot.platform == "kubernetes"


def _verdict(snapshot: Snapshot, problems: Sequence[Unresolved]) -> Reason:
    online = sum(node.state == "online" for node in snapshot.nodes)
    verdict = Cause.all(
        Cause(CephOutlook.CEPH_UNWELL) if ceph_troubles(snapshot) else None,
        Cause(Conclusion.OPEN_PROBLEMS if problems else Conclusion.NO_OPEN_PROBLEM, count=len(problems)),
        Cause(
            Conclusion.CLUSTER_SIZE, online=online, total=len(snapshot.nodes), count=len(snapshot.workloads)
        ),
    )
    return on_platform(verdict, snapshot.platform)


def pressure_lines(snapshot: Snapshot, goal: Goal) -> Iterator[Text]:
    heat = NodePressure(snapshot, goal)
    for resource in heat.resources:
        yield heading(f"{resource} pressure")
        yield from columns(
            [
                [
                    node.name,
                    _figures(pressure_on(node, resource)),
                    ("under pressure" if resource in heat.stalled_resources(node) else "", "red"),
                ]
                for node in snapshot.nodes
            ]
        )
        yield line()


def _figures(pressure: Pressure | None) -> str:
    if pressure is None:
        return "unknown"
    figures = {"some": pressure.some, "full": pressure.full, "spikes": severity(pressure)[0]}
    return ", ".join(
        f"{name} {number_text(value, 2)}%" for name, value in figures.items() if value is not None
    )
