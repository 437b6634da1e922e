"""`trimtab proxlb` against a simulated cluster, through the real entry point but on a virtual clock."""

import json
import signal
import sys

from tests.support.command import trimtab_in_process
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.simulation.cluster import PASSWORD, ROOT

LOGIN = {"hosts": ["127.0.0.1"], "user": ROOT, "pass": PASSWORD, "ssl_verification": False}

EDGES = ("trimtab.cli", "trimtab.app", "trimtab.compat")  # only these import the real clock


def many(first, count, node, gib, make=vm, **fields):
    return [make(vmid, node, gib, **fields) for vmid in range(first, first + count)]


class Site:
    """Until told otherwise, its config is YAML that balances VMs once."""

    def __init__(self, monkeypatch, config, nodes, *parts, **fields):
        self.sim, self.config = Simulated(cluster_of(nodes, *parts, **fields)), config
        self.started = self.sim.clock.time()
        monkeypatch.setattr("trimtab.platforms.proxmox.client.Network", lambda *_: self.sim.transport)
        for name, module in list(sys.modules.items()):
            if name.startswith(EDGES) and hasattr(getattr(module, "time", None), "monotonic"):
                monkeypatch.setattr(module, "time", self.sim.clock)
        self.yaml()

    def yaml(self, api=LOGIN, cluster=None, service=None, **balancing):
        sections = {
            "proxmox_api": api,
            "proxmox_cluster": cluster,
            "balancing": {"enable": True, "balance_types": ["vm"]} | balancing,
            "service": {"daemon": False} | (service or {}),
        }
        self.config.write_text(json.dumps(sections))
        return self

    def ini(self, balancing="", service="", more="", heading="vm_balancing", password=PASSWORD):
        self.config.write_text(
            f"[proxmox]\napi_host: 127.0.0.1\napi_user: {ROOT}\napi_pass: {password}\nverify_ssl: 0\n"
            f"[{heading}]\n{balancing}\n[service]\ndaemon: 0\n{service}\n{more}"
        )
        return self

    def run(self, *flags, command="proxlb", **options):
        return trimtab_in_process(command, "-c", self.config, *flags, **options)

    def json(self, *flags):
        return json.loads(self.run("-j", *flags).stdout)

    def moves(self, *flags):
        """Runs, and gives every migration so far as (VMID, source, target)."""
        self.log = self.run(*flags).stdout
        return self.migrated

    def serve(self, seconds, events=None, *, command="proxlb", flags=()):
        """Runs as a daemon for so long. `events` are functions by the second at which to call them."""
        due = {**(events or {}), seconds: lambda: signal.raise_signal(signal.SIGTERM)}

        def tick():
            while due and self.sim.clock.monotonic() >= min(due):
                due.pop(min(due))()

        self.sim.clock.after_sleep.append(tick)
        return self.run("--json", *flags, command=command)

    @property
    def migrated(self):
        return [(one.vmid, one.source, one.target) for one in self.sim.migrations]

    @property
    def posts(self):
        return [one for one in self.sim.requests if one.path.endswith("/migrate") and one.method == "POST"]
