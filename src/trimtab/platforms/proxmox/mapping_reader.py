"""The device mappings that guests use, and the mediated devices that nodes have left."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from trimtab.model.errors import PlatformError
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, flag, number, options
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.guest_config import Device, addresses_in
from trimtab.platforms.proxmox.reading import DeviceMapping


def read_mappings(
    client: ProxmoxClient, devices: Collection[Device], hosts: Collection[str]
) -> dict[str, DeviceMapping]:
    mediated = {device.mapping for device in devices if device.mediated}
    found = {}
    for kind in sorted({device.mapping.partition("/")[0] for device in devices if device.mapping}):
        rows = []
        with suppress(Absent):  # directories came with 8.4
            rows = client.rows(f"/cluster/mapping/{kind}")
        for row in rows:
            name, entries = str(row.get("id")), _entries(kind, row)
            asked = [node for node in entries if node in hosts] if f"{kind}/{name}" in mediated else []
            available, trouble = _available(client, name, asked)
            live = flag(row.get("live-migration-capable"))
            found[f"{kind}/{name}"] = DeviceMapping(entries, live, available, trouble)
    return found


def _entries(kind: str, row: Row) -> dict[str, list[frozenset[str]]]:
    found: dict[str, list[frozenset[str]]] = {}
    for entry in map(options, row.get("map", ())):
        written = f"{entry.get('path', '')};{entry.get('id', '') if kind == 'usb' else ''}"
        found.setdefault(entry.get("node", ""), []).append(addresses_in(kind, written))
    return found


def _available(
    client: ProxmoxClient, name: str, nodes: Iterable[str]
) -> tuple[Mapping[str, Mapping[str, float]], str | None]:
    found, trouble = {}, None
    for node in nodes:
        try:
            rows = client.rows(path_of("nodes", node, "hardware", "pci", name, "mdev"))
        except PlatformError as error:
            trouble = str(error)
        else:
            found[node] = {str(row.get("type")): number(row.get("available")) or 0 for row in rows}
    return found, trouble
