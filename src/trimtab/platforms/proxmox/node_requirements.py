"""What a guest needs to run on a node, and which nodes have it. Proxmox checks little of this first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.proxmox.bridges import NetworkCard, has_mtu, mtu_needed
from trimtab.platforms.proxmox.cpu_models import VirtualCpu, cpu_pins
from trimtab.platforms.proxmox.guest_config import NEW_SETTINGS, GuestConfig, Snippet
from trimtab.platforms.proxmox.reading import Guest, Host, ProxmoxReading

VIRTUALIZATION_FLAGS = frozenset({"vmx", "svm"})
KEEPS_MTU_FROM = (9, 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeRequirements:
    """Most guests of a node have the same, so their pins are worked out once."""

    node: str
    live: bool
    running: bool
    cards: frozenset[NetworkCard]
    mappings: frozenset[str]
    snippets: frozenset[Snippet]
    host_files: tuple[str, ...]
    threads: float
    numa_nodes: int
    needs_kvm: bool
    machine: tuple[int, int] | None
    cpu: VirtualCpu
    newest_setting: str | None


def needs_of(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> NodeRequirements:
    """A template never runs, but its clones begin on its node with its cards and snippets."""
    runs = not reading.is_template(guest)
    runs_qemu, known = runs and guest.is_vm, reading.machines.get(guest.node)
    machine = config.machine or (known.newest if known and guest.moves_live else None)
    return NodeRequirements(
        node=guest.node,
        live=guest.moves_live,
        running=guest.running,
        cards=config.cards,
        mappings=frozenset(device.mapping for device in config.devices if device.mapping),
        snippets=config.snippets,
        host_files=config.host_files,
        threads=config.threads if runs else 0,
        numa_nodes=config.numa_nodes if runs else 0,
        needs_kvm=runs_qemu and config.needs_kvm,
        machine=machine if runs_qemu else None,
        cpu=config.cpu if runs_qemu else VirtualCpu(),
        newest_setting=config.newest_setting,
    )


def pins_for(reading: ProxmoxReading, needs: NodeRequirements) -> tuple[Pin, ...]:
    """A pin has a name, and so can be relaxed, where the migration may work against it."""
    return reading.binding(
        *_network_pins(reading, needs),
        *_file_pins(reading, needs),
        *_hardware_pins(reading, needs),
        *_version_pins(reading, needs),
        *cpu_pins(needs.cpu, needs.node, reading.hosts, live=needs.live),
    )


def _network_pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    source = reading.hosts[needs.node]
    if reading.off_migration_network:
        nodes = reading.with_own(needs.node, reading.hosts.keys() - reading.off_migration_network)
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_MIGRATION_NETWORK, nodes=nodes), name="network")
    for card in sorted(needs.cards, key=repr):
        name = card.bridge
        found = {n: host.bridges[name] for n, host in reading.hosts.items() if name in host.bridges}
        if not found:  # it is hidden from us
            continue
        present = found.get(needs.node) or found[min(found)]
        unapplied = sorted(node for node, bridge in found.items() if not bridge.active and node != needs.node)
        usable = {node: bridge for node, bridge in found.items() if bridge.active}
        others, relaxable = reading.hosts.keys() - usable.keys(), "" if needs.running else "network"

        nodes = reading.with_own(needs.node, usable)
        why = Cause(GuestPin.BRIDGE_NOT_APPLIED, nodes=unapplied) if unapplied else None
        yield Pin(
            nodes=nodes, reason=Cause(GuestPin.NEEDS_BRIDGE, why, nodes=nodes, bridge=name), name=relaxable
        )

        mtu = mtu_needed(card, present, live=needs.live, keeps_mtu=source.release >= KEEPS_MTU_FROM)
        nodes = reading.with_own(needs.node, others | {n for n in usable if has_mtu(usable[n], mtu, present)})
        reason = Cause(GuestPin.NEEDS_MTU, nodes=nodes, bridge=name, mtu=int(mtu))
        yield Pin(nodes=nodes, reason=reason, name=relaxable)

        if card.vlan and present.carries(card.vlan):
            nodes = reading.with_own(needs.node, others | {n for n in usable if usable[n].carries(card.vlan)})
            reason = Cause(GuestPin.NEEDS_VLAN, nodes=nodes, bridge=name, vlan=card.vlan)
            yield Pin(nodes=nodes, reason=reason, name="network")
        if card.has_trunks and present.takes_trunks:
            nodes = reading.with_own(needs.node, others | {n for n in usable if usable[n].takes_trunks})
            reason = Cause(GuestPin.NEEDS_TRUNKS, nodes=nodes, bridge=name)
            yield Pin(nodes=nodes, reason=reason, name="network")


def _file_pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    own = reading.storages.get(needs.node, {})
    for snippet in sorted(needs.snippets):
        storage, volume = snippet.storage, f"{snippet.storage}:{snippet.name}"
        if storage in own and own[storage].shared:
            nodes = reading.with_own(needs.node, (n for n in reading.hosts if reading.is_active(n, storage)))
            yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_STORAGE, nodes=nodes, storage=storage))
            continue
        seen = [node for node in reading.hosts if snippet.name in reading.listings.get((node, storage), {})]
        nodes = reading.with_own(needs.node, seen)
        if seen:
            reason = Cause(GuestPin.NEEDS_SNIPPET, nodes=nodes, setting=snippet.key, volume=volume)
        else:
            reason = Cause(GuestPin.SNIPPET_UNSEEN, setting=snippet.key, volume=volume, storage=storage)
        yield Pin(nodes=nodes, reason=reason, name="host-files")
    if needs.host_files:
        reason = Cause(GuestPin.NEEDS_HOST_FILES, settings=needs.host_files)
        yield Pin(nodes=(needs.node,), reason=reason, name="host-files")


def _hardware_pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    source, where = reading.hosts[needs.node], partial(_where, reading, needs)
    for mapping in sorted(needs.mappings & reading.mappings.keys()):
        nodes = reading.with_own(needs.node, reading.mappings[mapping].devices)
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_MAPPING, nodes=nodes, mapping=mapping))

    nodes = where(lambda host: host.threads >= needs.threads)
    reason = Cause(GuestPin.NEEDS_CPUS, nodes=nodes, cpus=int(needs.threads))
    yield Pin(nodes=nodes, reason=reason, name="" if needs.running else "cpus")

    # The API shows sockets only. One may have several NUMA nodes, and then so has another of its model.
    nodes = where(
        lambda host: (
            host.sockets >= needs.numa_nodes
            or (host.cpu_model == source.cpu_model and host.sockets >= source.sockets)
        )
    )
    yield Pin(
        nodes=nodes, reason=Cause(GuestPin.NEEDS_NUMA, nodes=nodes, count=needs.numa_nodes), name="numa"
    )

    if needs.needs_kvm and source.cpu_flags & VIRTUALIZATION_FLAGS:
        nodes = where(lambda host: bool(host.cpu_flags & VIRTUALIZATION_FLAGS))
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_KVM, nodes=nodes))


def _version_pins(reading: ProxmoxReading, needs: NodeRequirements) -> Iterator[Pin]:
    if needs.live:
        release = reading.hosts[needs.node].release
        nodes = _where(reading, needs, lambda host: host.release >= release)
        reason = Cause(GuestPin.NEEDS_VERSION, nodes=nodes, version="{}.{}".format(*release))
        yield Pin(nodes=nodes, reason=reason, name="version")
    if setting := needs.newest_setting:
        first = min(NEW_SETTINGS[setting], reading.hosts[needs.node].release)
        nodes, version = _where(reading, needs, lambda host: host.release >= first), "{}.{}".format(*first)
        reason = Cause(GuestPin.SETTING_NEEDS_VERSION, nodes=nodes, version=version, setting=setting)
        yield Pin(nodes=nodes, reason=reason, name="version")
    if machine := needs.machine:
        known, version, name = reading.machines, "{}.{}".format(*machine), "" if needs.live else "version"
        nodes = reading.with_own(
            needs.node, reading.hosts.keys() - {n for n in known if known[n].newest < machine}
        )
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_MACHINE, nodes=nodes, version=version), name=name)
        dropped = {node for node in known if known[node].oldest > machine}
        if needs.node not in dropped:  # or the lists do not show all that QEMU runs
            nodes = reading.with_own(needs.node, reading.hosts.keys() - dropped)
            reason = Cause(GuestPin.MACHINE_DROPPED, nodes=nodes, version=version)
            yield Pin(nodes=nodes, reason=reason, name=name)


def _where(
    reading: ProxmoxReading, needs: NodeRequirements, suits: Callable[[Host], bool]
) -> tuple[str, ...]:
    return reading.with_own(needs.node, (node for node, host in reading.hosts.items() if suits(host)))
