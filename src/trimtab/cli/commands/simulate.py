"""`trimtab simulate`: its flags, and a server that runs until it is told to stop."""

import os
import signal
import stat
import sys
import threading
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.options import Json
from trimtab.model.errors import InputError

if TYPE_CHECKING:
    from trimtab.simulation.cluster import Cluster
    from trimtab.simulation.server import Server

SLOWEST, FASTEST = 0.001, 1_000_000
VERSIONS = {"8": "8.4", "9": "9.2"}

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


class Major(StrEnum):
    """A major version of Proxmox VE."""

    EIGHT = "8"
    NINE = "9"


@app.command()
def proxmox(
    snapshot: Annotated[
        Path | None,
        typer.Option("--snapshot", metavar="FILE", help="The cluster to serve. Without it: a sample."),
    ] = None,
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")
    ] = 8006,
    latency_ms: Annotated[
        float, typer.Option("--latency-ms", metavar="N", help="Each request holds a worker this long.")
    ] = 0,
    speed: Annotated[
        float, typer.Option("--speed", metavar="N", help="Shorten migrations and the lag of statistics.")
    ] = 1,
    pve: Annotated[Major, typer.Option("--pve", help="The major version of Proxmox VE.")] = Major.NINE,
    ceph: Annotated[bool, typer.Option("--ceph", help="Run Ceph on the nodes.")] = False,
    faults: Annotated[
        list[str] | None,
        typer.Option(
            "--fault",
            metavar="KIND[:KEY=VALUE,...]",
            help="Make something go wrong, such as failed-migration:times=1. Repeatable.",
        ),
    ] = None,
    ha_groups: Annotated[
        bool, typer.Option("--ha-groups", help="Put each running guest under HA, preferring its node.")
    ] = False,
    workers: Annotated[
        bool, typer.Option("--workers", help="Let the node group worker clone the sample's template.")
    ] = False,
    empty_nodes: Annotated[
        int,
        typer.Option("--empty-nodes", metavar="N", min=0, max=100, help="Add empty nodes to the sample."),
    ] = 0,
    as_json: Json = False,
) -> None:
    from tempfile import TemporaryDirectory

    from trimtab.simulation.ceph_config import Ceph
    from trimtab.simulation.faults import BrokenHost, parse_fault
    from trimtab.simulation.ha_rules import prefer_own_nodes
    from trimtab.simulation.sample import add_empty_nodes, prepare_for_workers
    from trimtab.simulation.server import Server
    from trimtab.simulation.simulator import Simulator

    _require_within("--speed", speed, SLOWEST, FASTEST)
    _require_within("--latency-ms", latency_ms, 0, 3_600_000)
    parsed = [parse_fault(text) for text in faults or ()]
    if any(isinstance(fault, BrokenHost) and fault.host for fault in parsed):
        raise InputError("--fault broken-host: there is only host 0")
    if workers and snapshot:
        raise InputError("--workers: only the sample has a template to clone, so leave --snapshot out")
    if empty_nodes and snapshot:
        raise InputError("--empty-nodes: only the sample can grow, so add the nodes to the snapshot instead")
    cluster = _cluster(snapshot, VERSIONS[pve])
    if empty_nodes:
        add_empty_nodes(cluster, empty_nodes)
    if workers:
        prepare_for_workers(cluster)
    if ha_groups:
        prefer_own_nodes(cluster)
    if ceph and not cluster.ceph:
        cluster.ceph = Ceph.on(list(cluster.nodes))
    simulator = Simulator(cluster, time, speed)
    simulator.inject(*parsed)
    simulator.inbox = _show_alert
    # SIGINT too: a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="trimtab-simulated-") as state_dir,
        Server(simulator, [port], latency_ms / 1000) as server,
    ):
        config = config_for(server, state_dir) | (_scaling_of_workers(state_dir) if workers else {})
        _announce(server, config, VERSIONS[pve], as_json)
        threading.Event().wait()


@app.command("ha-manager")
def ha_manager(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="ARGUMENTS", help="crm-command node-maintenance enable|disable NODE"),
    ],
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=1, max=65535, help="That of the simulator.")
    ] = 8006,
    as_json: Json = False,
) -> None:
    import json
    from contextlib import closing

    from trimtab.platforms.http.fetcher import Fetcher
    from trimtab.platforms.http.tls import tls_context
    from trimtab.simulation.server import ADDRESS
    from trimtab.simulation.simulator import HA_MANAGER

    url, body = f"https://{ADDRESS}:{port}{HA_MANAGER}", "\n".join(arguments).encode()
    # Its certificate is new each time, and no secret is sent.
    with closing(Fetcher(time, tls_context(verify=False))) as fetcher:
        page = fetcher.fetch("the simulator", "POST", url, 10, body=body)
    if page.status != 200:
        raise InputError(f"--port: no simulator answers on {ADDRESS}:{port}")
    code, output = json.loads(page.text)
    if as_json:
        typer.echo(json.dumps({"code": code, "output": output}))
    elif output:
        typer.echo(output, err=True)
    raise typer.Exit(code)


def config_for(server: "Server", state_dir: str) -> dict[str, object]:
    """With state of its own, so that simulated moves stay out of the real journal."""
    from trimtab.simulation.cluster import PASSWORD, ROOT

    login: dict[str, object] = {"hosts": server.hosts, "user": ROOT, "password": PASSWORD}
    if (cluster := server.simulator.cluster).ha_groups or cluster.ha_rules:
        arguments = ["-m", "trimtab", "simulate", "ha-manager", "--port", str(server.ports[0])]
        login["ha_command"] = [sys.executable, *arguments]
    return {"proxmox": login | {"fingerprints": [server.certificate.fingerprint]}, "state_dir": state_dir}


def _scaling_of_workers(state_dir: str) -> dict[str, object]:
    from trimtab.simulation.sample import TEMPLATE, WORKER_POLICY, WORKER_POOL

    (policy := Path(state_dir, "workers.yaml")).write_text(WORKER_POLICY)
    groups = {"worker": {"template": TEMPLATE, "pool": WORKER_POOL}}
    return {"scaling": {"policies": [str(policy)], "proxmox": {"groups": groups}}}


def _show_alert(body: str) -> None:
    import json

    from trimtab.cli import output
    from trimtab.cli.views.text import line

    with suppress(ValueError, LookupError, TypeError):
        body = "{title}: {message}".format_map(json.loads(body))  # as apprise posts it
    output.tell([line(f"Alert received: {' '.join(body.split())}")])


def _make_private() -> None:
    """If the config goes to a file, as every command would otherwise warn of the password in it."""
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)


def _require_within(flag: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:  # typer's own ranges let NaN through
        raise InputError(f"{flag}: should be from {least:,} to {most:,}")


def _cluster(path: Path | None, version: str) -> "Cluster":
    from trimtab.cli import inputs, output
    from trimtab.simulation.from_snapshot import cluster_from, differences
    from trimtab.simulation.sample import sample_cluster

    if path is None:
        return sample_cluster(version)
    snapshot = inputs.cluster(None, path, ()).observe()
    cluster = cluster_from(snapshot, version, "standard input" if str(path) == "-" else str(path))
    output.warn(differences(snapshot))
    return cluster


def _announce(server: "Server", config: dict[str, object], version: str, as_json: bool) -> None:
    import json

    import yaml

    from trimtab.cli import output
    from trimtab.cli.views.text import heading, line
    from trimtab.model.wording import counted

    cluster, command = server.simulator.cluster, "run" if "scaling" in config else "plan"
    url = f"https://{server.hosts[0]}"
    if as_json:
        # On one line, as its reader cannot wait for the end of the stream.
        output.show([line(json.dumps({"url": url, "config": config}))])
        return
    size = f"{counted(len(cluster.nodes), 'node')} and {counted(len(cluster.guests), 'guest')}"
    output.tell(
        [
            heading(f"Simulating Proxmox VE {version} with {size} at {url}. Ctrl-C or kill ends it."),
            line(f"With this config saved as simulated.yaml, try: trimtab {command} -c simulated.yaml"),
            line(),
        ]
    )
    _make_private()
    output.show(map(line, yaml.safe_dump(config, sort_keys=False).splitlines()))
