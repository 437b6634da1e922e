"""Times a cold read of a simulated cluster by trimtab and by ProxLB, and counts their requests."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import Family, make_case
from environments import python_with
from plans import header, row

from trimtab.model.documents import parse_snapshot
from trimtab.simulation.from_snapshot import cluster_from
from trimtab.simulation.server import Server
from trimtab.simulation.simulator import Simulator

NODES, LATENCY = 16, 0.02


def read(guests: int, hosts: int, program: list[object]) -> tuple[float, int]:
    """Both programs get the same ProxLB config, and are asked for the best node: a read and nothing else."""
    snapshot = parse_snapshot(json.dumps(make_case(Family(NODES, guests), 1)).encode())
    simulator = Simulator(cluster_from(snapshot), time)
    with Server(simulator, [0] * hosts, LATENCY) as server, tempfile.TemporaryDirectory() as folder:
        login = {
            "hosts": server.hosts,
            "user": "root@pam",
            "pass": "demo",
            "ssl_verification": False,
            "timeout": 10,
        }
        config = Path(folder, "proxlb.yaml")
        config.write_text(json.dumps({"proxmox_api": login, "service": {"daemon": False}}))
        started = time.monotonic()
        command = [str(part) for part in (*program, "-c", config, "--best-node")]
        subprocess.run(command, check=True, capture_output=True, timeout=3600)
        return time.monotonic() - started, len(simulator.requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guests", type=int, default=1000)
    parser.add_argument("--hosts", nargs="+", type=int, default=[1, 4], help="how many the config lists")
    args = parser.parse_args()
    header("Hosts listed", "trimtab", "ProxLB", "Times faster")
    for hosts in args.hosts:
        ours = read(args.guests, hosts, [sys.executable, "-m", "trimtab", "proxlb"])
        theirs = read(args.guests, hosts, [python_with("proxlb"), "-m", "proxlb"])
        cells = (f"{seconds:,.1f} s, {requests:,} requests" for seconds, requests in (ours, theirs))
        row(hosts, *cells, f"{theirs[0] / ours[0]:.0f}")


if __name__ == "__main__":
    main()
