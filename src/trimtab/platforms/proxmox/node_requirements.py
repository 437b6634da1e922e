"""What a guest needs of a node, and which nodes have it. Proxmox checks only some of this beforehand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from trimtab.model.snapshot import Pin
from trimtab.model.wording import listed, number_text
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.reading import Guest, Host, ProxmoxReading

PASSES_HOST_CPU = ("host", "max")
FLAGS_OF_TYPE = {
    "x86-64-v2": {"sse4_2", "popcnt"},
    "x86-64-v2-AES": {"sse4_2", "popcnt", "aes"},
    "x86-64-v3": {"aes", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    "x86-64-v4": {"aes", "avx2", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeRequirements:
    """Most guests of a node have the same, so their pins are worked out once."""

    node: str
    live: bool
    storages: frozenset[tuple[str, str]]  # each with the content that it must take; none for a disc
    bridges: frozenset[str]
    mappings: frozenset[str]
    replicas: frozenset[str]
    threads: float
    cpu_type: str


def needs_of(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> NodeRequirements:
    content = "images" if guest.is_vm else "rootdir"
    return NodeRequirements(
        node=guest.node,
        live=guest.moves_live,
        storages=frozenset(
            (one.storage, "" if one.is_disc else content) for one in config.volumes if one.storage
        ),
        bridges=config.bridges,
        mappings=frozenset(device.mapping for device in config.devices if device.mapping),
        replicas=frozenset(reading.replicas.get(guest.vmid, ())),
        threads=config.vcpus or 0 if guest.is_vm and not reading.is_template(guest) else 0,
        cpu_type=config.cpu_type,
    )


def pins_for(reading: ProxmoxReading, needs: NodeRequirements) -> tuple[Pin, ...]:
    """The guest's own node always passes, or the planner would evict it. What bars no node is no pin."""
    pins = []
    for having, what, name in _conditions(reading, needs):
        allowed = {*having, needs.node}
        if not allowed >= reading.hosts.keys():
            nodes = tuple(node for node in reading.nodes if node in allowed)
            verb = "has" if len(nodes) == 1 else "have"
            pins.append(Pin(nodes=nodes, reason=f"only {listed(nodes)} {verb} {what}", name=name))
    return tuple(dict.fromkeys(pins))


Condition = tuple[Iterable[str], str, str]  # the nodes that meet it, what they have, and its name for --relax


def _conditions(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Condition]:
    hosts = reading.hosts
    for storage, content in sorted(needs.storages):
        yield [node for node in hosts if _stores(reading, node, storage, content)], f"storage {storage}", ""
    # A bridge that does not show on the guest's own node is hidden from us on every node.
    for bridge in sorted(needs.bridges & hosts[needs.node].bridges):
        yield [node for node, host in hosts.items() if bridge in host.bridges], f"bridge {bridge}", ""
    for mapping in sorted(needs.mappings & reading.mappings.keys()):
        yield reading.mappings[mapping].devices, f"the mapped device {mapping}", ""
    large_enough = [node for node, host in hosts.items() if host.threads >= needs.threads]
    yield large_enough, f"the {number_text(needs.threads)} CPUs it needs", ""
    if needs.replicas:
        yield needs.replicas, "a replica of its disks", "" if needs.live else "replication"
    if needs.live:
        yield from _live_conditions(reading, hosts[needs.node], needs.cpu_type)


def _live_conditions(reading: ProxmoxReading, source: Host, cpu_type: str) -> Iterator[Condition]:
    """A move against one with a name may work, but can fail or crash the guest."""

    def where(suits: Callable[[Host], bool]) -> list[str]:
        return [node for node, host in reading.hosts.items() if suits(host)]

    version = "Proxmox VE {}.{} or later, on which it runs".format(*source.release)
    yield where(lambda host: host.release >= source.release), version, "version"
    as_host = cpu_type in PASSES_HOST_CPU
    make = f"a CPU of the make that it runs on ({source.cpu_vendor or 'unknown'})"
    yield (
        where(lambda host: host.cpu_vendor == source.cpu_vendor),
        make,
        "cpu-type" if as_host else "cpu-vendor",
    )
    flags = source.cpu_flags if as_host else source.cpu_flags & FLAGS_OF_TYPE.get(cpu_type, set())
    features = f"every feature of its CPU type ({cpu_type})"
    yield where(lambda host: host.cpu_flags >= flags), features, "cpu-type" if as_host else ""


def _stores(reading: ProxmoxReading, node: str, name: str, content: str) -> bool:
    storage = reading.storages.get(node, {}).get(name)
    if storage is None or (content and content not in storage.content):
        return False
    return (
        storage.active or reading.nodes[node].get("status") != "online"
    )  # without statistics none is active
