"""Mapped PCI and USB devices, and directories."""

from collections import Counter
from functools import partial

from trimtab.simulation.api.routes import SYS_AUDIT, Call, Route, text
from trimtab.simulation.api.rows import digest
from trimtab.simulation.cluster import Mapping
from trimtab.simulation.devices import devices_of
from trimtab.simulation.messages import Row


def mappings(kind: str, call: Call) -> list[Row]:
    return [
        {"id": mapping.name, "map": _entries(mapping), "type": kind, "digest": digest(mapping.name)}
        | ({"live-migration-capable": 1} if mapping.live_migration else {})
        | ({"mdev": 1} if mapping.mediated else {})
        | _checks(mapping, call.values.get("check-node"))
        for mapping in call.cluster.mappings
        if mapping.kind == kind and call.caller.may("Mapping.Audit", f"/mapping/{kind}/{mapping.name}")
    ]


def _checks(mapping: Mapping, node: str | None) -> Row:
    found = (
        [] if node in mapping.nodes else [{"severity": "warning", "message": f"No mapping for node {node}."}]
    )
    return {"errors" if mapping.kind == "usb" else "checks": found} if node else {}


def _entries(mapping: Mapping) -> list[str]:
    if mapping.kind == "dir":
        return [f"node={node},path=/srv/{mapping.name}" for node in sorted(mapping.nodes)]
    return [
        f"node={node},path=0000:{bus:02x}:00.0,id=10de:20b5"
        if mapping.kind == "pci"
        else f"node={node},id=0529:{bus:04x}"
        for node in sorted(mapping.nodes)
        for bus in range(mapping.first_bus, mapping.first_bus + mapping.devices.get(node, 1))
    ]


def mediated_types(call: Call) -> list[Row]:
    """Of the node's first device only, which is filled first, and holds one type at a time."""
    name, node = call.values["mapping"], call.node.name
    running = (guest for guest in call.cluster.guests_on(node) if guest.running)
    used = Counter(one.mdev for guest in running for one in devices_of(guest) if one.mapping == name)
    return [
        {"type": kind, "available": max(most - used[kind], 0) if used.keys() <= {kind} else 0}
        | {"description": ""}
        for mapping in call.cluster.mappings
        if (mapping.kind, mapping.name) == ("pci", name) and node in mapping.nodes
        for kind, most in mapping.mediated.items()
    ]


ROUTES = [
    Route("GET", "/cluster/mapping/pci", partial(mappings, "pci"), optional={"check-node": text}),
    Route("GET", "/cluster/mapping/usb", partial(mappings, "usb"), optional={"check-node": text}),
    Route("GET", "/cluster/mapping/dir", partial(mappings, "dir"), optional={"check-node": text}),
    Route("GET", "/nodes/{node}/hardware/pci/{mapping}/mdev", mediated_types, SYS_AUDIT),
]
