"""`trimtab status`: the cluster as it stands."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated

from rich.text import Text
from typer import Exit, Option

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
from trimtab.cli.views.problems import (
    CheckState,
    check_line,
    check_lines,
    check_state,
    problem_entries,
    problem_lines,
)
from trimtab.cli.views.roll_status import roll_status_lines
from trimtab.cli.views.text import columns, heading, line
from trimtab.cluster.state import state_directory
from trimtab.config.override import Override
from trimtab.execution.context import Context
from trimtab.execution.errors import reason_of
from trimtab.model.cause import Cause, Reason, on_platform
from trimtab.model.errors import NoQuorum, TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Conclusion
from trimtab.model.kinds.problems import Trouble
from trimtab.model.kinds.roll_status import RollIs
from trimtab.model.load import compared_loads, known_spread, loads
from trimtab.model.pressure import pressure_on, severity
from trimtab.model.problem import Problem, condition_of, worst_first
from trimtab.model.snapshot import Pressure, Snapshot
from trimtab.model.wording import number_text
from trimtab.planning.contention.overload import CONTENDED
from trimtab.planning.layers.plan import inner_goal
from trimtab.planning.removal import ceph_troubles
from trimtab.planning.scope import apply_goal, check_resources
from trimtab.planning.under_pressure import NodePressure
from trimtab.workflows.problems.finder import Evidence, find_problems
from trimtab.workflows.problems.reading import ProblemNote, recent_moves
from trimtab.workflows.roll.progress import roll_status
from trimtab.workflows.roll.summary import roll_document

Check = Annotated[
    bool,
    Option("--check", help="Be a monitoring check: exit with 0, 1 (warning), 2 (critical) or 3 (unknown)."),
]
DECIDED_LATELY = 5  # rounds of scaling


@dataclass(frozen=True, slots=True)
class _Report:
    """What `status` has found, in all layers."""

    problems: Sequence[Problem]  # worst first
    snapshot: Snapshot
    document: dict[str, object]
    lines: Iterable[Text]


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
    check: Check = False,
    as_json: Json = False,
) -> None:
    with _as_check() if check else nullcontext():
        cluster = inputs.cluster(config, snapshot, overrides, fail, add_node, storage)
        report = _report(cluster, cluster.focus(namespace, selector))
    if as_json:
        output.show_json(report.document)
    elif check:
        verdict = _verdict(report.snapshot, [one for one in report.problems if one.is_trouble])
        output.show(check_lines(report.problems, verdict, _fullest(report.snapshot)))
    else:
        output.show(chain(problem_lines(report.problems), report.lines))
    if check:
        raise Exit(check_state(report.problems))


@contextmanager
def _as_check() -> Iterator[None]:
    """A monitor reads the first line and the exit code, whatever has gone wrong."""
    try:
        yield
    except Exception as error:
        state = CheckState.CRITICAL if isinstance(error, NoQuorum) else CheckState.UNKNOWN
        output.show([check_line(state, reason_of(error))])
        raise Exit(state) from error


def _report(cluster: inputs.Subject, focus: inputs.Focus) -> _Report:
    settings, goal = cluster.settings, cluster.settings.goal()
    live = cluster.open_stack() if cluster.is_live and not (cluster.what_if or cluster.storage) else None
    read = (live or cluster).observe()
    observed = apply_goal(read, goal)
    check_resources(observed, goal)
    if live and observed.shut_down:
        warnings = dict.fromkeys((*live.still_shut_down(), *observed.warnings))
        observed = replace(observed, warnings=tuple(warnings))
    known = Evidence(snapshot=read, goal=goal, overloaded_at=settings.daemon.overload)
    known = _with_records(known, live.outer.context) if live else known
    found = [*find_problems(known), *(one for one in known.earlier if one.kind == "approval")]
    found += _scaling(live.outer.context) if live else ()
    problems = worst_first(one for one in found if focus.shows(observed, one))
    if focus.nodes is not None:
        nodes = tuple(node for node in observed.nodes if focus.has_node(node.name))
        workloads = tuple(one for one in observed.workloads if focus.has_node(one.node))
        observed = replace(observed, nodes=nodes, workloads=workloads)
    output.warn(observed.all_warnings)  # the hosts' troubles come first among them
    document, below = status_document(observed, goal, problems), []
    inside: Sequence[Problem] = ()
    if inner := observed.inner:
        goal_inside = inner_goal(goal, inner, balance=settings.layers.balance_pods)
        moves = recent_moves(live.inner.context) if live and live.inner else ()
        inside = find_problems(replace(known, snapshot=inner, goal=goal_inside, layer="inner", moves=moves))
        document["inner"] = status_document(inner, goal_inside, inside) | {
            "places": places_document(observed, inner)
        }
        below = [
            inner_heading(inner),
            places_lines(observed, inner),
            status_lines(inner, goal_inside, inside),
        ]
    elif observed.inner_unread:
        document["inner_unread"] = observed.inner_unread
    if live:
        document["roll"] = known.roll and roll_document(known.roll)
    roll = roll_status_lines(known.roll, known.now) if known.roll else ()
    lines = chain(roll, status_lines(observed, goal, problems), *below)
    return _Report(worst_first((*problems, *inside)), observed, document, lines)


def _with_records(evidence: Evidence, context: Context) -> Evidence:
    """What the journal, a roll and the daemon know."""
    evidence = replace(
        evidence,
        now=context.clock.time(),
        moves=recent_moves(context),
        move_timeout=context.settings.moves.timeout,
    )
    try:
        evidence = replace(evidence, roll=roll_status(context))
    except TrimtabError as error:
        output.warn([Cause(RollIs.ROLL_UNREAD, str(error))])
        return evidence
    try:
        return replace(evidence, earlier=ProblemNote(context).read_if_kept())
    except TrimtabError as error:
        output.warn([Cause(Trouble.PROBLEMS_UNCHECKED, str(error))])
        return evidence


def _scaling(context: Context) -> list[Problem]:
    """Of a scaler on this machine."""
    settings = context.settings
    if not settings.scaling.model_fields_set:
        return []
    from trimtab.autoscaling.decision_journal import DecisionJournal  # loads all of scaling
    from trimtab.autoscaling.problems import journalled_holds, scaling_problems

    after = context.clock.time() - DECIDED_LATELY * settings.scaling.interval
    return scaling_problems(journalled_holds(DecisionJournal(state_directory(settings)), after))


def status_lines(snapshot: Snapshot, goal: Goal, problems: Sequence[Problem]) -> Iterator[Text]:
    resources = _resources(snapshot, goal)
    yield from ceph_lines(snapshot) if not ceph_troubles(snapshot) else ()  # else it is among the problems
    yield from load_bars([snapshot], goal, resources=resources)
    if _fits_by_requests(snapshot) and goal.mode == "used":
        yield from load_bars([snapshot], replace(goal, mode="assigned"), judged=False, resources=resources)
    yield from pressure_lines(snapshot, goal)
    if moving := [workload for workload in snapshot.workloads if workload.moving_to]:
        yield heading("Moving now")
        yield from columns([[one.label, f"{one.node} -> {one.moving_to}"] for one in moving])
        yield line()
    yield heading(_verdict(snapshot, problems))


def _resources(snapshot: Snapshot, goal: Goal) -> list[str]:
    present = {name for node in snapshot.nodes for name in node.capacity}
    return [name for name in dict.fromkeys((*goal.balance, *CONTENDED)) if name in present]


def _fullest(snapshot: Snapshot) -> dict[str, float]:
    found = {name: compared_loads(snapshot, "used", name) for name in CONTENDED}
    return {name: max(each.values()) for name, each in found.items() if each}


def status_document(snapshot: Snapshot, goal: Goal, problems: Sequence[Problem]) -> dict[str, object]:
    by_resource = {name: loads(snapshot, goal.mode, name) for name in _resources(snapshot, goal)}
    requested = {name: loads(snapshot, "assigned", name) for name in by_resource}
    hosted = Counter(workload.node for workload in snapshot.workloads)
    return {
        "verdict": _verdict(snapshot, problems),
        "mode": goal.mode,
        "spread": {name: known_spread(snapshot, goal.mode, name) for name in shown_resources(snapshot, goal)},
        "nodes": [
            {
                "name": node.name,
                "state": node.state,
                "condition": condition_of(node),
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
        "problems": list(problem_entries(problems)),
        "warnings": snapshot.warnings,
        **ceph_document(snapshot),
    }


def _fits_by_requests(snapshot: Snapshot) -> bool:
    """A node can then be full in either way, so both are shown."""
    return snapshot.platform == "kubernetes"


def _verdict(snapshot: Snapshot, problems: Sequence[Problem]) -> Reason:
    """`problems` are worst first."""
    conditions = {node.name: condition_of(node) for node in snapshot.nodes}
    left_alone = [name for name, condition in conditions.items() if condition == "left-alone"]
    verdict = Cause.all(
        next((one.headline for one in problems if one.is_trouble), None),
        Cause(Conclusion.OPEN_PROBLEMS if problems else Conclusion.NO_OPEN_PROBLEM, count=len(problems)),
        Cause(
            Conclusion.CLUSTER_SIZE,
            online=sum(condition == "online" for condition in conditions.values()),
            total=len(conditions) - len(left_alone),
            count=len(snapshot.workloads),
        ),
        Cause(Trouble.LEFT_OUT_OF_BALANCING, nodes=left_alone) if left_alone else None,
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
