"""The real client on a simulated cluster."""

from tests.support.simulated import Simulated, cluster_of
from trimtab.config.settings import Settings
from trimtab.model.plan import Move
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import ROOT, TOKEN_ID, TOKEN_SECRET

PASSWORD_LOGIN = {"hosts": ["127.0.0.1"], "user": ROOT, "password": "demo"}
TOKEN_LOGIN = {"hosts": ["127.0.0.1"], "user": ROOT, "token_id": TOKEN_ID, "token_secret": TOKEN_SECRET}
PROXLB_PRIVILEGES = {"Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Migrate"}


class Rig:
    """Nodes a, b and c. Further options are sections of the settings."""

    def __init__(self, *parts, version="9.2", ha=None, privileges=None, speed=1, **options):
        self.cluster = cluster_of("a b c", *parts, version=version, ha=ha or {})
        if privileges is not None:
            self.cluster.users[ROOT].privileges = privileges
        self.sim = Simulated(self.cluster, speed)
        self.clock = self.sim.clock
        self.settings = Settings(**{"proxmox": TOKEN_LOGIN, **options})
        self.platform = self.new_process()

    def new_process(self, transport=None):
        return ProxmoxPlatform(self.settings, self.clock, transport or self.sim.transport)

    def guest(self, vmid):
        return self.platform.observe().workload_by_id[str(vmid)]

    def node(self, name):
        return self.platform.observe().node_by_name[name]

    def warnings(self):
        return self.platform.observe().warnings

    def move(self, vmid, target):
        return Move(workload=str(vmid), source=self.cluster.guests[vmid].node, target=target)

    def carry_out(self, vmid, target):
        move, now = self.move(vmid, target), self.clock.time()
        return self.follow(move, self.platform.start(move), now)

    def follow(self, move, handle, requested_at, platform=None):
        for _ in range(300):
            progress = (platform or self.platform).progress(move, handle, requested_at)
            if progress.state != "running":
                return progress
            self.clock.sleep(1 / self.sim.speed)
        raise AssertionError(f"it does not end: {progress}")

    @property
    def posts(self):
        return [one for one in self.sim.requests if one.method == "POST" and one.path.endswith("/migrate")]
