"""Every command's name, flags and help. The work is imported only when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import config_commands, policy_commands, replay_commands, simulate
from trimtab.cli.options import (
    FAILOVER,
    MEASURING,
    MOVING,
    PLANNING,
    REACHING,
    SHUT_DOWN,
    AddNode,
    Config,
    Consolidate,
    Fail,
    Fill,
    Json,
    SnapshotFile,
    Storage,
    Yes,
    with_setting_flags,
)
from trimtab.cli.proxlb.command import proxlb
from trimtab.cli.roll_command import roll
from trimtab.config.override import Override

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(simulate.app, name="simulate")
app.add_typer(config_commands.app, name="config")
app.add_typer(policy_commands.app, name="policy")
app.add_typer(replay_commands.app, name="replay")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"trimtab {version('trimtab')}")
        raise typer.Exit


@app.callback()
def trimtab(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep a cluster level: rebalance and drain it with the cheapest safe moves."""


@app.command()
def demo(
    web: Annotated[bool, typer.Option("--web", help="Do it yourself, on the daemon's page.")] = False,
    as_json: Json = False,
) -> None:
    """Balance and drain a simulated cluster."""
    from trimtab.cli.demo import demo, demo_on_the_page

    (demo_on_the_page if web else demo)(as_json)


@app.command()
def init(
    config: Annotated[
        Path, typer.Option("-c", "--config", metavar="CONFIG", help="The file to write.")
    ] = Path("trimtab.yaml"),
    as_json: Json = False,
) -> None:
    """Write a first config, and print how to make its token."""
    from trimtab.cli.init import init

    init(config, as_json)


@app.command()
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


@app.command()
@with_setting_flags(*REACHING)
def snapshot(
    overrides: list[Override], config: Config = None, storage: Storage = False, as_json: Json = False
) -> None:
    """Print the live cluster as JSON, for --snapshot."""
    from trimtab.cli import inputs, looking

    looking.snapshot(inputs.cluster(config, None, overrides, storage=storage))


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
@with_setting_flags(*REACHING, *PLANNING, *MOVING)
def apply(
    overrides: list[Override],
    config: Config = None,
    plan: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Make exactly the moves saved by `plan --json`."),
    ] = None,
    storage: Storage = False,
    consolidate: Consolidate = False,
    fill: Fill = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Plan, confirm, and make the moves."""
    from trimtab.cli import acting, inputs

    saved = inputs.saved_plan(plan, overrides) if plan else None
    settings = inputs.settings(config, overrides, storage)
    session = acting.Session(settings, yes=yes, as_json=as_json, storage=storage)
    goal = inputs.goal(settings, consolidate, fill, barred=storage or bool(saved))
    session.finish(session.apply(saved, goal))


@app.command()
@with_setting_flags(*REACHING, *PLANNING, *MOVING, SHUT_DOWN)
def drain(
    overrides: list[Override],
    nodes: Annotated[list[str], typer.Argument(metavar="NODE", help="The nodes to empty.")],
    config: Config = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Empty nodes, and keep them in maintenance until undrain."""
    from trimtab.cli import acting, inputs

    settings = inputs.settings(config, [Override("NODE", "search.drain", nodes), *overrides])
    session = acting.Session(settings, yes=yes, as_json=as_json)
    session.finish(session.drain())


@app.command()
@with_setting_flags(*REACHING, *MOVING)
def undrain(
    overrides: list[Override],
    node: Annotated[str, typer.Argument(metavar="NODE", help="A node that `drain` emptied.")],
    config: Config = None,
    no_return: Annotated[bool, typer.Option("--no-return", help="Leave the guests where they are.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End a node's maintenance, and on Proxmox VE offer to bring its guests back."""
    from trimtab.cli import acting, inputs

    session = acting.Session(inputs.settings(config, overrides), yes=yes, as_json=as_json)
    session.finish(session.undrain(node, bring_back=not no_return))


@app.command()
@with_setting_flags(*REACHING)
def cleanup(overrides: list[Override], config: Config = None, as_json: Json = False) -> None:
    """Remove the taints and other marks that a killed run left on Kubernetes."""
    from trimtab.cli import inputs
    from trimtab.cli.cleanup import cleanup

    cleanup(inputs.settings(config, overrides), as_json)


@app.command()
@with_setting_flags(*REACHING)
def run(
    overrides: list[Override],
    config: Config = None,
    listen: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", help="Serve the page, its API, /healthz and /metrics."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Log one JSON object a line.")] = False,
) -> None:
    """Keep balancing and draining, unattended."""
    from trimtab.cli import run as daemon

    raise typer.Exit(daemon.run(config, overrides, listen, as_json=as_json))


@app.command()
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
    from trimtab.cli import inputs, looking

    looking.history(inputs.journal_settings(config), limit, workload, as_json)


@app.command("best-node")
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
    from trimtab.cli import inputs, looking, supposing

    size = supposing.guest_size({"memory": memory, "cpu": cpu, "disk": disk})
    looking.best_node(inputs.cluster(config, snapshot, overrides, fail, add_node), size, tags or (), as_json)


app.command()(roll)
app.command()(proxlb)
app.command()(policy_commands.policy_keeper)
