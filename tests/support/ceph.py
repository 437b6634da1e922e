"""The real client and the gate on a simulated cluster with Ceph."""

from tests.platforms.proxmox.rig import TOKEN_LOGIN
from tests.support.causes import kinds
from tests.support.simulated import Simulated, cluster_of
from trimtab.config.settings import Settings
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.ceph_config import Ceph


class CephRig:
    """Nodes a to g, so that corosync's quorum is never in the way. The options are those of `Ceph.on`."""

    def __init__(self, on="abc", *parts, hosts=1, version="9.2", **options):
        self.ceph = Ceph.on(list(on), **options) if on else None
        self.cluster = cluster_of("a b c d e f g", *parts, version=version, ceph=self.ceph)
        self.sim = Simulated(self.cluster)
        self.clock = self.sim.clock
        login = TOKEN_LOGIN | {"hosts": [f"127.0.0.1:{8006 + host}" for host in range(hosts)]}
        self.settings = Settings(proxmox=login)
        self.connect(self.sim.transport)

    def connect(self, transport):
        self.platform = ProxmoxPlatform(self.settings, self.clock, transport)

    def against(self, nodes, **terms):
        """The gate's causes against the nodes, one to a letter."""
        return why_not_remove(self.platform.observe(), Removal(nodes=tuple(nodes), **terms))

    def kinds(self, nodes, **terms):
        return kinds(self.against(nodes, **terms))

    def free(self, **terms):
        """The nodes that may each go alone."""
        snapshot = self.platform.observe()
        return "".join(
            name
            for name in self.cluster.nodes
            if not why_not_remove(snapshot, Removal(nodes=(name,), **terms))
        )

    def asked(self, route=""):
        return [one for one in self.sim.requests if f"/ceph/{route}" in one.path]
