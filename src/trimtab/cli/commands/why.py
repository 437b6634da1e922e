"""`trimtab why`: why one workload moves or stays, node by node."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import typer
from rich.text import Text

from trimtab.cli import inputs, output
from trimtab.cli.options import (
    PLANNING,
    REACHING,
    AddNode,
    AllNamespaces,
    Config,
    DeleteEmptyDirData,
    Fail,
    Force,
    Json,
    Namespace,
    PodSelector,
    SnapshotFile,
    with_setting_flags,
)
from trimtab.cli.views.loads import MOST_NODES
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.names import is_typed_owner
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import counted, duration_text, listed, number_text
from trimtab.planning.explain.why import Account, Option, account_of, find_workloads
from trimtab.planning.layers.plan import layer_of
from trimtab.text.json import to_json
from trimtab.text.voice import COMMAND_VOICE

COLOURS = {"chosen": "bold green", "allowed": "green", "barred": "red"}
MOST_ACCOUNTS, MOST_TABLES = 100, 5  # of an owner's pods; those that move come first


@with_setting_flags(*REACHING, *PLANNING)
def why(
    overrides: list[Override],
    workload: Annotated[
        str | None,
        typer.Argument(
            metavar="WORKLOAD", help="A guest or pod by id or name, or an owner such as deploy/web."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="After a kind, as in: deployment web.")
    ] = None,
    to: Annotated[str | None, typer.Option("--to", metavar="NODE", help="Show only this node.")] = None,
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    selector: PodSelector = None,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    as_json: Json = False,
) -> None:
    workload = f"{workload}/{name}" if name else workload
    if (workload is None) == (selector is None):
        raise InputError("give either a WORKLOAD or -l SELECTOR")
    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node)
    labelled = None if selector is None else cluster.selected("pods", selector)
    request = inputs.drain_request(overrides, force, delete_emptydir_data)
    proposal = cluster.plan(inputs.goal(cluster.settings, False, None, barred=False, request=request))
    output.warn(proposal.warnings)
    whole = proposal.snapshot
    if namespace and whole.platform != "kubernetes" and not whole.inner:
        raise InputError("-n is for Kubernetes only")
    home = None if everywhere else namespace or _usual_namespace(cluster)
    if labelled is None:
        observed, planned = layer_of(whole, proposal.plan, workload or "", inner_only=bool(namespace))
        found = find_workloads(
            observed, workload or "", home, only_there=bool(namespace), anywhere=everywhere
        )
    else:
        observed, planned = layer_of(whole, proposal.plan, "", inner_only=True)
        found = _labelled(observed, labelled, home)
    found.sort(key=lambda one: one.id not in planned.destinations)
    accounts = [account_of(observed, planned, one.id, to) for one in found[:MOST_ACCOUNTS]]
    if as_json:
        documents = [to_json(one, COMMAND_VOICE.get()) | {"target": one.target} for one in accounts]
        # The shape must not change with the number of replicas.
        is_list = len(found) > 1 or workload is None or is_typed_owner(workload, observed)
        output.show_json({"count": len(found), "workloads": documents} if is_list else documents[0])
    else:
        output.show(_lines(accounts, len(found), planned, observed))


def _usual_namespace(cluster: inputs.Subject) -> str | None:
    if not (cluster.is_live and cluster.settings.kubernetes):
        return None
    from trimtab.platforms.kubernetes.login import KubernetesLogin

    with suppress(InputError):  # below Proxmox VE, the plan has warned of it
        return KubernetesLogin(cluster.settings.kubernetes, time).namespace()
    return None


def _labelled(snapshot: Snapshot, ids: Sequence[str], namespace: str | None) -> list[Workload]:
    known, focus = snapshot.workload_by_id, inputs.Focus(namespace)
    if found := [known[key] for key in ids if key in known and focus.has_workload(known[key])]:
        return found
    where = f" in the namespace {namespace}; -A looks in all" if namespace else ""
    raise InputError(f"-l: selects no pod that could be moved{where}")


def _lines(accounts: Sequence[Account], count: int, plan: Plan, snapshot: Snapshot) -> Iterator[Text]:
    for index, account in enumerate(accounts):
        if 0 < index <= MOST_TABLES:
            yield line()
        yield from account_lines(
            account if index < MOST_TABLES else replace(account, nodes=()), plan, snapshot
        )
    if count > MOST_TABLES:
        hidden = f"{counted(count - len(accounts), 'more pod')} not shown. " * (count > len(accounts))
        yield line((f"{hidden}Name one pod to see what each node would mean for it.", "dim"))


def account_lines(account: Account, plan: Plan, snapshot: Snapshot) -> Iterator[Text]:
    known = snapshot.workload_by_id
    fate = f"moves from {account.node} to {account.target}" if account.target else f"stays on {account.node}"
    if account.outlook and not account.target:
        fate = f"leaves {account.node}"
    yield line(heading(f"{known[account.workload].label} {fate}"), ". ", account.reason)
    if account.group:
        yield line(f"It goes only together with {listed(known[key].label for key in account.group)}.")
    barred = [option for option in account.nodes if option.verdict == "barred"]
    others = [option for option in account.nodes if option.verdict != "barred"]
    shown = others[: max(MOST_NODES - len(barred), MOST_NODES // 2)]
    shown += barred[: MOST_NODES - len(shown)]
    yield from columns([_row(option, account, plan) for option in shown])
    if hidden := len(account.nodes) - len(shown):
        yield line((f"  and {counted(hidden, 'more node')}; --to shows any one, and --json all", "dim"))


def _row(option: Option, account: Account, plan: Plan) -> list[Part]:
    node = f"{option.node} (now)" if option.node == account.node else option.node
    return [
        node,
        (option.verdict, COLOURS[option.verdict]),
        Cause.all(_effect(option, plan), *option.reasons),
    ]


def _effect(option: Option, plan: Plan) -> str:
    if option.spread is None or option.cost is None:
        return ""
    effects = [
        f"{name} spread {number_text(points)}{_change(points - plan.spread_after[name], number_text)}"
        for name, points in option.spread.items()
        if name in plan.spread_after
    ]
    cost = f"plan cost {duration_text(option.cost)}{_change(option.cost - plan.cost, duration_text)}"
    return ", ".join([*effects, cost])


def _change(difference: float, text: Callable[[float], str]) -> str:
    size = text(abs(difference))
    return "" if size == text(0) else f" ({'+' if difference > 0 else '-'}{size})"
