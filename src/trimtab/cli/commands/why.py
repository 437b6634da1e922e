"""`trimtab why`: why one workload moves or stays, node by node."""

from collections.abc import Callable, Iterator
from typing import Annotated

import typer
from rich.text import Text

from trimtab.cli import inputs, output
from trimtab.cli.options import (
    PLANNING,
    REACHING,
    AddNode,
    Config,
    Fail,
    Json,
    SnapshotFile,
    with_setting_flags,
)
from trimtab.cli.views.loads import MOST_NODES
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, duration_text, listed, number_text
from trimtab.planning.explain.why import Account, Option, account_of
from trimtab.planning.layers.plan import layer_of
from trimtab.text.json import to_json
from trimtab.text.voice import COMMAND_VOICE

COLOURS = {"chosen": "bold green", "allowed": "green", "barred": "red"}


@with_setting_flags(*REACHING, *PLANNING)
def why(
    overrides: list[Override],
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", help="A guest or pod, by id or name.")],
    to: Annotated[str | None, typer.Option("--to", metavar="NODE", help="Show only this node.")] = None,
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    as_json: Json = False,
) -> None:
    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node)
    proposal = cluster.plan()
    output.warn(proposal.warnings)
    observed, planned = layer_of(proposal.snapshot, proposal.plan, workload)
    account = account_of(observed, planned, workload, to)
    if as_json:
        output.show_json(to_json(account, COMMAND_VOICE.get()) | {"target": account.target})
    else:
        output.show(account_lines(account, planned, observed))


def account_lines(account: Account, plan: Plan, snapshot: Snapshot) -> Iterator[Text]:
    known = snapshot.workload_by_id
    fate = f"moves from {account.node} to {account.target}" if account.target else f"stays on {account.node}"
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
    ]
    cost = f"plan cost {duration_text(option.cost)}{_change(option.cost - plan.cost, duration_text)}"
    return ", ".join([*effects, cost])


def _change(difference: float, text: Callable[[float], str]) -> str:
    size = text(abs(difference))
    return "" if size == text(0) else f" ({'+' if difference > 0 else '-'}{size})"
