"""Why Proxmox will not begin to move a guest, in its own words and at the stage where it notices."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.simulation.cluster import Cluster, Guest, Node, Replication
from trimtab.simulation.devices import clipboard_blocks, devices_of, local_resources
from trimtab.simulation.guest_config import cpu_type_of
from trimtab.simulation.messages import Row
from trimtab.simulation.volumes import GuestVolume, is_on, volumes_of

NO_QUORUM = "cluster not ready - no quorum?"
NO_SSH = "Can't connect to destination address using public key"


def lock_message(guest: Guest) -> str:
    return f"{guest.label} is locked ({guest.lock})"


def missing_config(node: str, kind: str, vmid: int) -> str:
    folder = "qemu-server" if kind == "qemu" else "lxc"
    return f"Configuration file 'nodes/{node}/{folder}/{vmid}.conf' does not exist"


def storage_map(text: str) -> dict[str, str]:
    """Source storage to target storage. The entry "" is for all others, and `1` keeps every name."""
    entries = text.replace(";", " ").replace(",", " ").split()
    found: dict[str, str] = {}
    for source, _, target in (entry.rpartition(":") for entry in entries if entry != "1"):
        if source in found:
            raise ValueError(
                f"duplicate mapping for source '{source}'"
                if source
                else "default target ID can only be provided once"
            )
        found[source] = target
    if found and "1" in entries:
        raise ValueError("identity mapping cannot be combined with other mappings")
    return found


@dataclass(frozen=True)
class Attempt:
    """A requested migration, to be checked as Proxmox VE would."""

    cluster: Cluster
    guest: Guest
    source: Node
    target: Node
    parameters: Row

    @property
    def storage_map(self) -> dict[str, str]:
        return storage_map(
            self.parameters.get("targetstorage") or self.parameters.get("target-storage") or ""
        )

    @property
    def is_live(self) -> bool:
        return self.guest.kind == "qemu" and self.guest.running

    @property
    def replication(self) -> Replication | None:
        """The job to the target, even if it is disabled."""
        ends = (self.guest.vmid, self.target.name)
        return next((job for job in self.cluster.replications if (job.vmid, job.target) == ends), None)

    def storage_for(self, volume: GuestVolume) -> str:
        name, mapped = volume.storage or "", self.storage_map
        return name if volume.is_shared(self.cluster) else mapped.get(name) or mapped.get("", name)

    def refusals(self) -> Iterator[str]:
        """Answered at once, with no task."""
        guest = self.guest
        if guest.kind == "lxc":
            if guest.running and not (self.parameters.get("online") or self.parameters.get("restart")):
                yield "can't migrate running container without --online or --restart"
            return
        if guest.lock:
            yield lock_message(guest)
        if guest.running and not self.parameters.get("online"):
            yield "can't migrate running VM without --online"
        replicated = any(job.vmid == guest.vmid for job in self.cluster.replications)
        if guest.running and replicated and not self.replication and not self.parameters.get("force"):
            yield (
                f"Cannot live-migrate replicated VM to node '{self.target.name}' - not a replication target. "
                "Use 'force' to override."
            )
        if not self.storage_map:
            yield from self._storage_checks([volume for volume in volumes_of(guest) if volume.attached])

    def failed_checks(self) -> Iterator[str]:
        """Found by the task before it locks the guest, or shuts a container down."""
        guest = self.guest
        if guest.node != self.source.name:
            yield missing_config(self.source.name, guest.kind, guest.vmid)
        if guest.kind == "qemu" and self.replication and self.replication.removing:
            yield "refusing to migrate replicated VM whose replication job is marked for removal"
        if guest.lock:
            yield lock_message(guest)
        yield from self._vm_checks() if guest.kind == "qemu" else self._container_checks()
        if not self.target.online:
            yield NO_SSH

    def device_notes(self) -> Iterator[str]:
        mapped = {device.key for device in devices_of(self.guest) if device.mapping}
        if set(local_resources(self.cluster, self.guest)) - mapped:
            yield "migrating VM which uses local devices"
        if mapped:
            yield "migrating VM which uses mapped local devices"

    def migration_blockers(self) -> Iterator[str]:
        """Found by QEMU itself. Only `force`, which HA always passes, lets such a VM get that far."""
        for key in local_resources(self.cluster, self.guest):
            if key.startswith(("hostpci", "ivshmem", "amd-sev", "intel-tdx")):
                yield f"VM {self.guest.vmid} qmp command 'migrate' failed - {key} does not support migration"

    @property
    def crashes_on_arrival(self) -> bool:
        """Nothing checks the CPU: the task succeeds, and the guest then misses an instruction."""
        source, target = self.source, self.target
        differs = source.cpu_vendor != target.cpu_vendor or set(source.cpu_flags.split()) - set(
            target.cpu_flags.split()
        )
        return self.guest.kind == "qemu" and cpu_type_of(self.guest) in ("host", "max") and bool(differs)

    def _storage_checks(self, volumes: list[GuestVolume]) -> Iterator[str]:
        cluster, is_vm = self.cluster, self.guest.kind == "qemu"
        for volume in volumes:
            if volume.storage is None:
                continue
            content, name = volume.content if is_vm else "rootdir", self.storage_for(volume)
            if problem := cluster.storage_problem(volume.storage, self.source.name):
                yield problem
            elif not is_vm and not cluster.storages[volume.storage].takes(content):
                yield f"content type 'rootdir' is not available on storage '{volume.storage}'"
            elif problem := cluster.storage_problem(name, self.target.name):
                yield problem
            elif not cluster.storages[name].takes(content):
                yield f"{volume.volid}: content type '{content}' is not available on storage '{name}'"

    def _container_checks(self) -> Iterator[str]:
        """Snapshots and pending changes are not looked at yet."""
        if self.guest.running and self.parameters.get("online"):
            yield "lxc live migration is currently not implemented"
        for volume in volumes_of(self.guest):
            if not (volume.attached or volume.unused):
                continue
            if volume.storage is None and not is_on(volume.options.get("shared")):
                yield f"cannot migrate local {volume.mount_type} mount point '{volume.key}'"
            yield from self._storage_checks([volume])

    def _vm_checks(self) -> Iterator[str]:
        cluster, guest, target = self.cluster, self.guest, self.target.name
        mapped = {device.key: device for device in devices_of(guest) if device.mapping}
        local = [key for key in local_resources(cluster, guest) if key not in mapped]
        if local and not self.parameters.get("force"):
            yield f"can't migrate VM which uses local devices: {', '.join(local)}"
        if missing := [key for key, device in mapped.items() if not device.is_mapped_on(cluster, target)]:
            yield f"can't migrate to '{target}': missing mapped devices {', '.join(missing)}"
        bound = [
            f"{key}:{one.mapping}" for key, one in sorted(mapped.items()) if not one.migrates_live(cluster)
        ]
        if guest.running and bound:
            yield f"can't live migrate running VM which uses following mapped devices: {', '.join(bound)}"
        if clipboard_blocks(guest, self.source):
            older = " with QEMU/machine versions older than 10.1" if self.source.release >= (9, 1) else ""
            yield f"VMs with 'clipboard' set to 'vnc' are not live migratable{older}!"
        yield from self._storage_checks(volumes_of(guest))
