"""A client written against real clusters takes the simulator for one. ProxLB (GPL) is run, never imported."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.simulated import cluster_of, ct, served, vm
from trimtab.simulation.cluster import GIB

RELEASE = "2.3.0"
HOME = Path(__file__).parents[2] / ".peers" / f"proxlb-{RELEASE}"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def python():
    program, ready = HOME / "bin" / "python", HOME / ".ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", HOME], check=True)
        pip = [sys.executable, "-m", "pip", "--python", program]
        subprocess.run([*pip, "install", "--quiet", f"proxlb=={RELEASE}"], check=True, timeout=240)
        ready.touch()
    return program


def test_proxlb_balances_the_simulated_cluster(python, tmp_path):
    crowded = [vm(100 + number, "a", gib=20, cores=1) for number in range(4)]
    cluster = cluster_of("a b c", *crowded, ct(200, "b", pool="web"))
    with served(cluster) as server:
        settings = {
            "proxmox_api": {
                "hosts": server.hosts,
                "user": "root@pam",
                "pass": "demo",
                "ssl_verification": False,
                "timeout": 10,
            },
            "balancing": {"enable": True, "method": "memory", "mode": "used", "balance_types": ["vm"]},
            "service": {"daemon": False},
        }
        config = tmp_path / "proxlb.yaml"
        config.write_text(json.dumps(settings))
        command = [python, "-m", "proxlb", "-c", config]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
        migrations, requests = server.simulator.migrations, server.simulator.requests
    assert result.returncode == 0, result.stdout + result.stderr
    assert [request for request in requests if request.status != 200] == []
    assert {migration.status for migration in migrations} == {"OK"}
    used = [sum(guest.memory_used for guest in cluster.guests_on(name)) / GIB for name in cluster.nodes]
    assert max(used) - min(used) <= 21
