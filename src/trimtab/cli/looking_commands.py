"""The flags and help of the commands that change nothing."""

from typing import Annotated

import typer

from trimtab.cli.options import (
    FAILOVER,
    MEASURING,
    PLANNING,
    REACHING,
    AddNode,
    Config,
    Consolidate,
    Fail,
    Fill,
    Json,
    SnapshotFile,
    Storage,
    with_setting_flags,
)
from trimtab.config.override import Override


@with_setting_flags(*REACHING, *MEASURING)
def status(
    overrides: list[Override],
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    storage: Storage = False,
    as_json: Json = False,
) -> None:
    """Show each node's load, and what is wrong now."""
    from trimtab.cli import inputs, looking

    looking.status(inputs.cluster(config, snapshot, overrides, fail, add_node, storage), as_json)


@with_setting_flags(*REACHING)
def snapshot(
    overrides: list[Override], config: Config = None, storage: Storage = False, as_json: Json = False
) -> None:
    """Print the live cluster as JSON, for --snapshot."""
    from trimtab.cli import inputs, looking

    looking.snapshot(inputs.cluster(config, None, overrides, storage=storage))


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
    as_json: Json = False,
) -> None:
    """Show the moves that would be made, and why."""
    from trimtab.cli import inputs, looking

    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node, storage)
    looking.plan(cluster, as_json, inputs.goal(cluster.settings, consolidate, fill, barred=storage))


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
    """Say why a guest or pod moves or stays in the plan, node by node."""
    from trimtab.cli import inputs, looking

    looking.why(inputs.cluster(config, snapshot, overrides, fail, add_node), workload, to, as_json)


@with_setting_flags(*REACHING, FAILOVER)
def check(
    overrides: list[Override],
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    as_json: Json = False,
) -> None:
    """Say which node failures the cluster could absorb, and which rules are broken."""
    from trimtab.cli import inputs
    from trimtab.cli.check import check

    check(inputs.cluster(config, snapshot, overrides, fail, add_node), as_json)


def history(
    config: Config = None,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", min=1, max=10**9, help="Show this many moves.")
    ] = 50,
    workload: Annotated[
        str | None, typer.Option("--workload", metavar="ID|NAME", help="Only this guest, pod or owner.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the moves made from this machine, newest first."""
    from trimtab.app.settings import journal_settings
    from trimtab.cli import looking

    looking.history(journal_settings(config), limit, workload, as_json)


@with_setting_flags(*REACHING, *MEASURING)
def best_node(
    overrides: list[Override],
    memory: Annotated[
        str | None, typer.Option("--memory", metavar="SIZE", help="Its memory, such as 8GiB.")
    ] = None,
    cpu: Annotated[str | None, typer.Option("--cpu", metavar="CORES", help="Its cores.")] = None,
    disk: Annotated[
        str | None, typer.Option("--disk", metavar="SIZE", help="Its disks on local storage.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tags", metavar="TAGS", help="Its plb_* tags, with commas.")
    ] = None,
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    as_json: Json = False,
) -> None:
    """Print the name of the best node for a new guest."""
    from trimtab.cli import inputs, looking, what_if

    size = what_if.guest_size({"memory": memory, "cpu": cpu, "disk": disk})
    looking.best_node(inputs.cluster(config, snapshot, overrides, fail, add_node), size, tags or (), as_json)
