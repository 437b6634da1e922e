"""From a Reading and the settings to a Snapshot. Nothing here or below does I/O."""

from collections.abc import Iterator

from trimtab.config.settings import Settings
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.platforms.proxmox.guest_rules import GuestRules
from trimtab.platforms.proxmox.nodes import Nodes
from trimtab.platforms.proxmox.pressure_reader import FIRST_RELEASE
from trimtab.platforms.proxmox.reading import ProxmoxReading
from trimtab.platforms.proxmox.workloads import Workloads

NAME = "proxmox"


def snapshot_of(reading: ProxmoxReading, settings: Settings) -> Snapshot:
    wishes = GuestRules(reading, settings.guests)
    translator = Workloads(reading, settings, wishes)
    workloads = {vmid: translator.of(guest) for vmid, guest in reading.guests.items()}
    nodes, of_nodes = Nodes(reading, settings, workloads).translated()
    quorum = reading.voting.quorum
    return Snapshot(
        platform=NAME,
        nodes=nodes,
        workloads=tuple(workloads.values()),
        rules=(*reading.ha.affinities(), *wishes.rules()),
        quorums=(quorum,) if quorum else (),
        hidden=reading.hidden,
        warnings=(*reading.warnings, *of_nodes, *wishes.warnings(), *_gaps(reading, settings)),
    )


def _gaps(reading: ProxmoxReading, settings: Settings) -> Iterator[str]:
    if reading.hidden:
        yield f"any node may hold guests that the login cannot see, so none counts as empty: {reading.hidden}"
    yield from reading.voting.warnings
    for name, mapping in reading.mappings.items():
        if mapping.trouble:
            yield f"a node's mediated devices of {name} are unread, so it has no spare: {mapping.trouble}"
    if reading.unread:
        cause = reading.unread[min(reading.unread)]
        yield f"the configuration of {listed(sorted(reading.unread))} is unread, which bars a move: {cause}"
    without_history = [name for name in reading.hosts if name not in reading.cpu.overheads]
    if without_history and "cpu" in settings.balance.resources:
        yield f"CPU use on {listed(without_history)} is a single sample, for lack of history"
    if settings.balance.pressure:
        if old := [name for name, host in reading.hosts.items() if host.release < FIRST_RELEASE]:
            yield (
                f"balance.pressure needs Proxmox VE 9, as 8 records no pressure: no load moves to or from "
                f"{listed(old)}. Drains and repairs go on"
            )
        for name, trouble in reading.stalls.troubles.items():
            yield f"the pressure on {name} could not be read: {trouble}"
    if not settings.moves.live:
        yield "moves.live is off, so running VMs stay where they are, even in a drain"
    if settings.moves.bandwidth and reading.ha.resources:
        guests = counted(len(reading.ha.resources), "guest")
        yield f"moves.bandwidth does not hold for the {guests} under HA, which has the datacenter's limit"
