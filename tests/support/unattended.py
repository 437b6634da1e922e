"""Daemons on a simulated cluster and its virtual clock."""

from contextlib import ExitStack

from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.cluster.cluster import Cluster, history
from trimtab.config.settings import Settings
from trimtab.daemon.loop import Daemon
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.platforms.proxmox.storage.platform import StoragePlatform, storage_settings
from trimtab.simulation.cluster import User

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}
# Without pools, drains and notes are kept in the state directory alone.
OLD_USER = User(
    "old@pve", "demo", privileges={"/": {"Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Migrate"}}
)
OLD_LOGIN = LOGIN | {"user": "old@pve"}


def crowd(node="a", count=6, gib=10, first=100, **fields):
    return [vm(vmid, node, gib, **fields) for vmid in range(first, first + count)]


def evenly(nodes, count=4, first=100, **fields):
    """A crowd on each node, with VMIDs from 100, 200 and so on."""
    return [
        one for at, node in enumerate(nodes) for one in crowd(node, count, first=first + 100 * at, **fields)
    ]


class Instance:
    def __init__(self, sim, state_dir, sections):
        self.sim, self.alerts, self.cycles = sim, [], []
        self.sections = {"proxmox": LOGIN, "state_dir": state_dir, **sections}
        self.beats = []
        self.daemon = Daemon(
            self.settings,
            self.connect,
            sim.clock,
            alert=self.alerts.append,
            after_cycle=self.cycles.append,
            heartbeat=lambda status: self.beats.append(sim.clock.monotonic()),
        )

    def settings(self):
        return Settings(**self.sections)

    def connect(self, settings):
        reach = (settings, self.sim.clock, self.sim.transport)
        storage = [(StoragePlatform(*reach), storage_settings(settings))] if settings.storage.balance else []
        return [(ProxmoxPlatform(*reach), settings), *storage]

    @property
    def status(self):
        return self.daemon.reporter.status

    def tick(self):
        self.daemon.tick()
        return self.status.verdict

    def after(self, seconds):
        """One poll after that time, which is much cheaper than all those in between."""
        self.sim.clock.sleep(seconds)
        return self.tick()

    def run(self, seconds):
        end = self.sim.clock.monotonic() + seconds
        while self.sim.clock.monotonic() < end:
            self.sim.clock.sleep(self.daemon.tick())
        return self.status.verdict

    def open_cluster(self, **options):
        """For a one-off command with the same settings."""
        [(platform, settings)] = self.connect(self.settings())
        return Cluster(platform, settings, self.sim.clock, **options)

    def rows(self):
        return list(reversed(history(self.settings())))


class World(ExitStack):
    def __init__(self, directory, nodes, *parts, **fields):
        super().__init__()
        self._directory = directory
        self.sim = Simulated(cluster_of(nodes, *parts, **fields))
        self.cluster, self.clock = self.sim.cluster, self.sim.clock

    def start(self, machine="one", **sections):
        instance = Instance(self.sim, self._directory / machine, sections)
        self.callback(instance.daemon.close)
        return instance

    @property
    def moved(self):
        return [migration.vmid for migration in self.sim.migrations]

    def on(self, node):
        return sorted(guest.vmid for guest in self.cluster.guests_on(node))

    @property
    def leases(self):
        return [name for name in self.cluster.pools if "/lease-" in name]

    def use(self, vmid, gib):
        guest = self.cluster.guests[vmid]
        guest.memory = guest.memory_used = round(gib * 2**30)
        self.sim.advance()

    def maintain(self, node):
        self.cluster.nodes[node].maintenance = True
        self.sim.advance()
