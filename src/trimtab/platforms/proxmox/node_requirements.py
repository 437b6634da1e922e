"""What a guest needs of a node, and which nodes have it. Proxmox checks only some of this beforehand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.proxmox.cpu_models import VirtualCpu, cpu_pins
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.reading import Guest, Host, ProxmoxReading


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
    cpu: VirtualCpu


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
        cpu=VirtualCpu() if reading.is_template(guest) else config.cpu,
    )


def pins_for(reading: ProxmoxReading, needs: NodeRequirements) -> tuple[Pin, ...]:
    """What bars no node is no pin."""
    pins = (*_pins(reading, needs), *(_live_pins(reading, needs) if needs.live else ()))
    pins += tuple(cpu_pins(needs.cpu, needs.node, reading.hosts, live=needs.live))
    return tuple(dict.fromkeys(pin for pin in pins if reading.hosts.keys() - pin.nodes))


def _pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    hosts, among = reading.hosts, partial(_with_own_node, reading, needs)
    for storage, content in sorted(needs.storages):
        nodes = among(node for node in hosts if _stores(reading, node, storage, content))
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_STORAGE, nodes=nodes, storage=storage))
    # A bridge that does not show on the guest's own node is hidden from us on every node.
    for bridge in sorted(needs.bridges & hosts[needs.node].bridges):
        nodes = among(node for node, host in hosts.items() if bridge in host.bridges)
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_BRIDGE, nodes=nodes, bridge=bridge))
    for mapping in sorted(needs.mappings & reading.mappings.keys()):
        nodes = among(reading.mappings[mapping].devices)
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_MAPPING, nodes=nodes, mapping=mapping))
    nodes = among(node for node, host in hosts.items() if host.threads >= needs.threads)
    yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_CPUS, nodes=nodes, cpus=int(needs.threads)))
    if needs.replicas:
        nodes, name = among(needs.replicas), "" if needs.live else "replication"
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_REPLICA, nodes=nodes), name=name)


def _live_pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    """A migration against one with a name may work, but can fail or crash the guest."""
    source = reading.hosts[needs.node]

    def where(suits: Callable[[Host], bool]) -> tuple[str, ...]:
        return _with_own_node(reading, needs, (node for node, host in reading.hosts.items() if suits(host)))

    nodes = where(lambda host: host.release >= source.release)
    reason = Cause(GuestPin.NEEDS_VERSION, nodes=nodes, version="{}.{}".format(*source.release))
    yield Pin(nodes=nodes, reason=reason, name="version")


def _with_own_node(reading: ProxmoxReading, needs: NodeRequirements, nodes: Iterable[str]) -> tuple[str, ...]:
    """The guest's own node always passes, or the planner would move it off."""
    allowed = {*nodes, needs.node}
    return tuple(node for node in reading.nodes if node in allowed)


def _stores(reading: ProxmoxReading, node: str, name: str, content: str) -> bool:
    storage = reading.storages.get(node, {}).get(name)
    if storage is None or (content and content not in storage.content):
        return False
    return (
        storage.active or reading.nodes[node].get("status") != "online"
    )  # without statistics none is active
