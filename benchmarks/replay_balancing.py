"""Replays public VM traces under the daemon, beside ProxLB, a model of Proxmox's balancer, and nothing."""

import argparse
import json
import math
import subprocess
from pathlib import Path

import numpy as np
import traces
from environments import HERE, python_with
from plans import header, row

from trimtab.cli.commands.replay.balancing import variant
from trimtab.config.settings import Settings
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.replay.balancing import Deeds, ReplayedCluster, VirtualClock, replay_balancing
from trimtab.replay.scores import scored
from trimtab.replay.sources import Usage
from trimtab.text.json import to_json

TRACES = {"bitbrains": traces.bitbrains, "google": traces.google}
HOUR, TOLERANCE = 3600, 10
THRESHOLD, MARGIN, HOLD_SECONDS = 0.3, 0.1, 30  # the defaults of Proxmox VE 9.2


def proxlb(snapshot: Snapshot, usage: Usage, resource: str, start: float) -> Deeds:
    """One run an hour, on the latest sample. All its migrations run at once."""
    clock = VirtualClock(start)
    cluster = ReplayedCluster(snapshot, usage, clock)
    flags = ["--balance", resource, "--tolerance", str(TOLERANCE), "--runs", "1"]
    command = [python_with("proxlb"), HERE / "peer_plan.py", "proxlb", "-", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        while clock.now < usage.end:
            document = {"rules": [], **to_json(cluster.observe())}
            print(json.dumps(document), file=peer.stdin, flush=True)
            for (move,) in json.loads(peer.stdout.readline())["waves"]:
                cluster.start(Move(workload=move["workload"], source=move["from"], target=move["to"]))
            clock.sleep(HOUR)
    return Deeds(cluster.migrations)


def proxmox_model(snapshot: Snapshot, usage: Usage, start: float) -> Deeds:
    """Written from its documented behaviour, with every guest under HA. It is not Proxmox's code."""
    clock = VirtualClock(start)
    cluster = ReplayedCluster(snapshot, usage, clock)
    while clock.now < usage.end:
        if move := _best_single_move(cluster.observe()):
            clock.sleep(HOLD_SECONDS)
            cluster.start(move)
            clock.now = cluster.migrations[-1].ended
        else:
            clock.now = usage.start + (usage.index(clock.now) + 1) * usage.step
    return Deeds(cluster.migrations)


def _best_single_move(snapshot: Snapshot) -> Move | None:
    names, size = list(snapshot.node_by_name), snapshot.nodes[0].capacity
    shares = np.array([sum(one.used[name] / size[name] for name in size) / 2 for one in snapshot.workloads])
    homes, unit = [names.index(one.node) for one in snapshot.workloads], np.eye(len(names))
    loads = np.bincount(homes, shares, len(names))
    after = loads + shares[:, None, None] * (unit[None, :, :] - unit[homes][:, None, :])
    now, then = (one.std(axis=-1) / loads.mean() / math.sqrt(len(names) - 1) for one in (loads, after))
    if now < THRESHOLD or then.min() > now * (1 - MARGIN):
        return None
    guest, node = np.unravel_index(then.argmin(), then.shape)
    return Move(workload=snapshot.workloads[guest].id, source=names[homes[guest]], target=names[node])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the traces")
    parser.add_argument("--half", type=int, choices=(1, 2), default=2)
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=list(TRACES))
    parser.add_argument("--resources", nargs="+", choices=("cpu", "memory"), default=["cpu", "memory"])
    parser.add_argument("--nodes", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1, help="of the first placement")
    parser.add_argument("--try", dest="tries", action="append", default=[], help="as for trimtab replay")
    args = parser.parse_args()
    header("Trace", "Balancer", "Migrations", "GiB moved", "Bounces", "Node-minutes above 90%", "Mean spread")
    for name in args.traces:
        whole, sizes = TRACES[name](args.data)
        usage, start = traces.part(whole, args.half)
        for resource in args.resources:
            snapshot = traces.cluster_for(usage, sizes, resource, args.nodes, start, args.seed)
            for label, deeds in _runs(snapshot, usage, resource, start, args.tries):
                score = scored(snapshot, usage, [resource], deeds, start)[0]
                counts = (
                    score.migrations,
                    score.bytes_moved / 2**30,
                    score.bounces,
                    score.overloaded_node_minutes,
                )
                row(
                    f"{name}, {resource}",
                    label,
                    *(f"{one:,.0f}" for one in counts),
                    f"{score.mean_spread[resource]:.1f}",
                )


def _runs(snapshot: Snapshot, usage: Usage, resource: str, start: float, tries: list[str]):
    yield "nothing", Deeds()
    yield "model of Proxmox's", proxmox_model(snapshot, usage, start)
    yield "ProxLB, hourly", proxlb(snapshot, usage, resource, start)
    settings = Settings(balance={"resources": [resource], "tolerance": TOLERANCE})
    yield "trimtab", replay_balancing(snapshot, usage, settings, start)
    for changes in tries:
        yield f"trimtab, `{changes}`", replay_balancing(snapshot, usage, variant(settings, changes), start)


if __name__ == "__main__":
    main()
