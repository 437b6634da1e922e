"""A simulated cluster with shared storages, and a Cluster on them."""

from tests.platforms.proxmox.rig import Rig
from tests.support.simulated import Intercepted, vm
from trimtab.cluster.cluster import Cluster
from trimtab.model.plan import Move
from trimtab.platforms.proxmox.storage.platform import StoragePlatform, storage_settings
from trimtab.simulation.cluster import GIB, Storage


def storage(name, used, kind="nfs", **fields):
    """Of 1,000 GiB, so that `used` is in tenths of a percent too."""
    return Storage(name, kind, shared=True, size=1000 * GIB, used=used * GIB, **fields)


def disk(vmid, gib, on="full", number=0, suffix=".qcow2"):
    return f"{on}:{vmid}/vm-{vmid}-disk-{number}{suffix},size={gib}G"


def stored(vmid, gib, on="full", config=None, **fields):
    return vm(vmid, "a", config={"scsi0": disk(vmid, gib, on), **(config or {})}, **fields)


def lopsided(*parts):
    """The storages `full` and `empty`, which moving 200 GiB levels. A part replaces its namesake."""
    return (Storage("shared", disabled=True), storage("full", 600), storage("empty", 200), *parts)


class StorageRig(Rig):
    def __init__(self, *parts, **options):
        self.sent, self.recording = [], Intercepted(self._send)
        super().__init__(*lopsided(*parts), **options)

    def new_process(self, transport=None):
        return StoragePlatform(self.settings, self.clock, transport or self.recording)

    def open_cluster(self, transport=None):
        return Cluster(self.new_process(transport), storage_settings(self.settings), self.clock)

    def plan(self):
        return self.open_cluster().plan().plan

    def disk(self, key="100/scsi0"):
        return self.platform.observe().workload_by_id[key]

    def move(self, key="100/scsi0", target="empty"):
        return Move(workload=key, source="full", target=target, action="move-disk")

    @property
    def posts(self):
        return [one for one in self.sim.requests if one.method == "POST" and "/move_" in one.path]

    def _send(self, request):
        self.sent.append(request)
        return self.sim.transport.handle_request(request)
