"""`trimtab plan`."""

import typer

from trimtab.cli import inputs, output
from trimtab.cli.options import (
    PLANNING,
    REACHING,
    AddNode,
    AllNamespaces,
    Config,
    Consolidate,
    DeleteEmptyDirData,
    Fail,
    Fill,
    Force,
    Json,
    Namespace,
    PodSelector,
    SnapshotFile,
    Storage,
    with_setting_flags,
)
from trimtab.cli.views.plan import plan_lines
from trimtab.config.override import Override
from trimtab.execution.report import Proposal
from trimtab.text.json import to_json

WHAT_IF_FORMAT = "trimtab-what-if/1"


@with_setting_flags(*REACHING, *PLANNING)
def plan(
    overrides: list[Override],
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    storage: Storage = False,
    consolidate: Consolidate = False,
    fill: Fill = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    selector: PodSelector = None,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    as_json: Json = False,
) -> None:
    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node, storage).for_pods(
        namespace, selector
    )
    request = inputs.drain_request(overrides, force, delete_emptydir_data)
    goal = inputs.goal(cluster.settings, consolidate, fill, barred=storage, request=request)
    show_plan(cluster, cluster.plan(goal), as_json)


def show_plan(cluster: inputs.Subject, proposal: Proposal, as_json: bool) -> None:
    output.warn(proposal.warnings)
    if as_json:
        # Under a format of its own, a plan for a cluster that does not exist is one that `apply` refuses.
        output.show_json(
            to_json(proposal.plan) | {"format": WHAT_IF_FORMAT} if cluster.what_if else proposal.plan
        )
    else:
        output.show(plan_lines(proposal, cluster.settings.moves))
    if any(layer.undrained for layer in proposal.plan.layers):
        raise typer.Exit(1)
