import json
from contextlib import ExitStack

import pytest

from tests.support.command import on_terminal, trimtab, trimtab_in_process
from tests.support.simulated import cluster_of, served, vm
from trimtab.simulation.cluster import PASSWORD, ROOT

GIB = 2**30


@pytest.fixture
def lopsided():
    """A snapshot with a at 80%, b at 20% and c at 20%."""
    homes = "aaaaaaaabbcc"
    size = {"memory": 10 * GIB, "cpu": 1}
    return {
        "format": "trimtab-snapshot/1",
        "nodes": [{"name": name, "capacity": {"memory": 100 * GIB, "cpu": 32}} for name in "abc"],
        "workloads": [
            {
                "id": str(number),
                "name": f"vm-{number}",
                "node": node,
                "used": size,
                "assigned": size,
                "cost": 30,
            }
            for number, node in enumerate(homes, 100)
        ],
    }


@pytest.fixture
def saved(tmp_path):
    def saved(document, name="cluster.json"):
        path = tmp_path / name
        path.write_text(json.dumps(document))
        return path

    return saved


class Site:
    """A simulator served over HTTPS, and the program with a config for it."""

    def __init__(self, server, config):
        self.simulator, self.config = server.simulator, config
        self.address = {"hosts": server.hosts, "fingerprints": [server.certificate.fingerprint]}
        self.configure()

    def configure(self, login=None, **sections):
        login = login or {"user": ROOT, "password": PASSWORD}
        self.config.write_text(json.dumps({"proxmox": self.address | login, **sections}))

    def spawn(self, *arguments, **options):
        return trimtab(*arguments, "-c", self.config, **options)

    def run(self, *arguments, **options):
        return trimtab_in_process(*arguments, "-c", self.config, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def terminal(self, *arguments):
        return on_terminal(*arguments, "-c", self.config)

    def on(self, node):
        return {guest.vmid for guest in self.simulator.cluster.guests_on(node)}

    @property
    def migrated(self):
        return sorted((str(one.vmid), one.source, one.target) for one in self.simulator.migrations)

    @property
    def changes(self):
        asked = self.simulator.requests
        return [one.path for one in asked if one.method != "GET" and one.path != "/access/ticket"]


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def serve(*parts, **fields):
            server = stack.enter_context(served(cluster_of("a b c", *parts, **fields), speed=200))
            return Site(server, tmp_path / "trimtab.yaml")

        yield serve


@pytest.fixture
def crowded(serve):
    """a is at 60%, and b and c are empty."""
    return serve(*(vm(vmid, "a", gib=20) for vmid in (100, 101, 102)))
