"""How disks, devices, networks and processors tie a guest down. Proxmox checks only some of it beforehand."""

from collections.abc import Callable, Iterator

from trimtab.model.snapshot import Pin
from trimtab.model.wording import listed, number_text
from trimtab.platforms.proxmox.guest_config import GuestConfig, Volume
from trimtab.platforms.proxmox.reading import Guest, Host, Reading

PASSES_HOST_CPU = ("host", "max")
FLAGS_OF_TYPE = {
    "x86-64-v2": {"sse4_2", "popcnt"},
    "x86-64-v2-AES": {"sse4_2", "popcnt", "aes"},
    "x86-64-v3": {"aes", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    "x86-64-v4": {"aes", "avx2", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


def local_disks(reading: Reading, guest: Guest) -> list[Volume]:
    config, storages = reading.configs.get(guest.vmid), reading.storages.get(guest.node, {})
    return [
        volume
        for volume in (config.volumes if config else ())
        if (storage := storages.get(volume.storage or "")) and not storage.shared and not volume.is_disc
    ]


def copied_disks(reading: Reading, guest: Guest) -> list[Volume]:
    """A replicated guest's disks are on its targets already."""
    jobs = reading.replicas.get(guest.vmid)
    return [] if jobs and all(jobs.values()) else local_disks(reading, guest)


class Hardware:
    """Of one guest whose configuration and node could be read."""

    def __init__(self, reading: Reading, guest: Guest, config: GuestConfig, source: Host) -> None:
        self._reading = reading
        self._guest = guest
        self._config = config
        self._source = source
        self._live = guest.is_vm and guest.running

    def obstacles(self) -> Iterator[str]:
        """Why it can go nowhere."""
        yield from self._disk_obstacles()
        for device in self._config.devices:
            if device.mapping is None:
                yield f"it uses a device of its host ({device.key})"
            elif (mapping := self._reading.mappings.get(device.mapping)) is None:
                yield f"its device mapping {device.mapping} is gone, or hidden for lack of Mapping.Audit"
            elif self._live and not mapping.live:
                yield f"its mapped device ({device.key}) cannot move while it runs"
        if self._live and self._config.not_live:
            yield f"it cannot move while it runs, as it uses {listed(self._config.not_live)}"
        if self._live and self._config.vnc_clipboard and self._source.release < (9, 1):
            yield "it cannot move while it runs, as it uses the VNC clipboard"

    def pins(self) -> Iterator[Pin]:
        config = self._config
        yield from self._storage_pins()
        # A bridge that does not show on the guest's own node is hidden from us on every node.
        for bridge in sorted(config.bridges & self._source.bridges):
            yield from self._only(
                {n for n, host in self._hosts() if bridge in host.bridges}, f"bridge {bridge}"
            )
        for device in config.devices:
            if mapping := self._reading.mappings.get(device.mapping or ""):
                yield from self._only(set(mapping.nodes), f"the mapped device {device.mapping}")
        if self._guest.is_vm and (vcpus := config.vcpus) and not self._reading.is_template(self._guest):
            yield from self._where(
                lambda host: host.threads >= vcpus, f"the {number_text(vcpus)} CPUs it needs"
            )
        if jobs := self._reading.replicas.get(self._guest.vmid):
            yield from self._only(set(jobs), "a replica of its disks", "" if self._live else "replication")
        if self._live:
            yield from self._live_pins()

    def _disk_obstacles(self) -> Iterator[str]:
        storages = self._reading.storages.get(self._guest.node, {})
        for volume in self._config.volumes:
            if volume.storage is None:
                yield f"its {volume.key} is {'the drive' if volume.is_disc else volume.name} of its host"
            elif volume.storage not in storages:
                yield f"its storage {volume.storage} is disabled, or hidden for lack of Datastore.Audit"
            elif storages[volume.storage].shared:
                continue
            elif volume.is_disc:
                yield f"its {volume.key} holds a local image ({volume.storage}:{volume.name}); eject it"
            elif volume.is_linked_clone:
                yield f"its {volume.key} is a linked clone on the local storage {volume.storage}"
        replicated = self._guest.vmid in self._reading.replicas
        local = any(not volume.is_cloud_init for volume in local_disks(self._reading, self._guest))
        if self._live and self._config.has_snapshots and local and not replicated:
            yield "it cannot move while it runs, as its local disks have snapshots"

    def _storage_pins(self) -> Iterator[Pin]:
        content = "images" if self._guest.is_vm else "rootdir"
        volumes = self._config.volumes
        for name in sorted({volume.storage for volume in volumes if volume.storage}):
            only_discs = all(volume.is_disc for volume in volumes if volume.storage == name)
            having = {
                node
                for node, storages in self._reading.storages.items()
                if (storage := storages.get(name))
                and (storage.active or self._reading.nodes.get(node, {}).get("status") != "online")
                and (only_discs or content in storage.content)
            }
            yield from self._only(having, f"storage {name}")

    def _live_pins(self) -> Iterator[Pin]:
        """These moves may work, but can fail or crash the guest, so they are left to `--relax`."""
        source, kind = self._source, self._config.cpu_type
        version = "Proxmox VE {}.{} or later, on which it runs".format(*source.release)
        yield from self._where(lambda host: host.release >= source.release, version, "version")
        maker = f"a CPU of the make that it runs on ({source.cpu_vendor or 'unknown'})"
        name = "cpu-type" if kind in PASSES_HOST_CPU else "cpu-vendor"
        yield from self._where(lambda host: host.cpu_vendor == source.cpu_vendor, maker, name)
        features = f"every feature of its CPU type ({kind})"
        if kind in PASSES_HOST_CPU:
            yield from self._where(lambda host: host.cpu_flags >= source.cpu_flags, features, name)
        elif needed := source.cpu_flags & FLAGS_OF_TYPE.get(kind, set()):
            yield from self._where(lambda host: host.cpu_flags >= needed, features)

    def _hosts(self) -> Iterator[tuple[str, Host]]:
        return iter(self._reading.hosts.items())

    def _where(self, suits: Callable[[Host], bool], what: str, name: str = "") -> Iterator[Pin]:
        return self._only({node for node, host in self._hosts() if suits(host)}, what, name)

    def _only(self, having: set[str], what: str, name: str = "") -> Iterator[Pin]:
        """No pin where it would bar no node. Its own node always does, or the planner would evict it."""
        allowed = having | {self._guest.node}
        if allowed >= self._reading.hosts.keys():
            return
        nodes = tuple(node for node in self._reading.nodes if node in allowed)
        yield Pin(
            nodes=nodes,
            reason=f"only {listed(nodes)} {'has' if len(nodes) == 1 else 'have'} {what}",
            name=name,
        )
