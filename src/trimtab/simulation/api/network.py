"""A node's interfaces, and the vnets of SDN."""

from trimtab.simulation.api.routes import Call, Route, boolean, one_of
from trimtab.simulation.api.rows import digest
from trimtab.simulation.cluster import Bridge
from trimtab.simulation.messages import Row, present
from trimtab.simulation.startup import USUAL_MTU

ANY_BRIDGE = ("any_bridge", "any_local_bridge")
WITH_VNETS = ("any_bridge", "include_sdn", "vnet")
TYPES = ("bridge", "eth", "bond", "alias", "vlan", "OVSBridge", "OVSBond", "OVSPort", "OVSIntPort")


def _sees(call: Call, bridge: Bridge) -> bool:
    held = call.caller.privileges(f"/sdn/zones/{bridge.zone or 'localnetwork'}/{bridge.name}")
    return bool(held.keys() & {"SDN.Audit", "SDN.Use"})


def interfaces(call: Call) -> list[Row]:
    """As configured. A bridge that is not applied lacks `active`, but a vnet always has it."""
    wanted = call.values.get("type")
    bridges = [one for _, one in sorted(call.cluster.bridges_on(call.node.name).items()) if _sees(call, one)]
    address = call.cluster.address_of(call.node.name)
    card = {"iface": "eno1", "type": "eth", "active": 1, "method": "static"}
    card |= {"address": address, "cidr": f"{address}/24", "netmask": "24"}
    local = [card, *(_bridge(one) for one in bridges if not one.zone)]
    usual = {"autostart": 1, "families": ["inet"], "method": "manual", "method6": "manual"}
    rows = [
        usual | row | {"priority": priority}
        for priority, row in enumerate(local, start=3)
        if wanted in (None, "include_sdn", row["type"]) or (wanted in ANY_BRIDGE and row["type"] != "eth")
    ]
    return rows + [_vnet(one) for one in bridges if one.zone and wanted in WITH_VNETS]


def _bridge(bridge: Bridge) -> Row:
    row: Row = {"iface": bridge.name, "active": 1 if bridge.active else None}
    row["mtu"] = None if bridge.mtu == USUAL_MTU else str(bridge.mtu)
    if bridge.ovs:
        return present(
            row | {"type": "OVSBridge", "ovs_type": "OVSBridge", "ovs_ports": bridge.ports or None}
        )
    row |= {"type": "bridge", "bridge_ports": bridge.ports, "bridge_fd": "0", "bridge_stp": "off"}
    return present(row | {"bridge_vlan_aware": 1 if bridge.vlan_aware else None})


def _vnet(vnet: Bridge) -> Row:
    row = {"iface": vnet.name, "type": "vnet", "active": "1", "comments": None}
    return row | {"ipam": 0, "vlanaware": int(vnet.vlan_aware)}


def _digest(call: Call, name: str | None) -> str | None:
    return None if call.values.get("running") else digest(name)


def _visible_vnets(call: Call) -> list[Bridge]:
    return [one for one in call.cluster.bridges if one.zone and _sees(call, one)]


def vnets(call: Call) -> list[Row]:
    return [
        {"vnet": one.name, "type": "vnet", "zone": one.zone, "digest": _digest(call, one.name)}
        | ({"vlanaware": 1} if one.vlan_aware else {})
        for one in {one.name: one for one in _visible_vnets(call)}.values()
    ]


def zones(call: Call) -> list[Row]:
    return [
        {"zone": one.zone, "type": "simple", "digest": _digest(call, one.zone)}
        | ({} if one.nodes is None else {"nodes": ",".join(sorted(one.nodes))})
        | ({} if one.mtu == USUAL_MTU else {"mtu": one.mtu})
        for one in {one.zone: one for one in _visible_vnets(call)}.values()
    ]


ROUTES = [
    Route(
        "GET",
        "/nodes/{node}/network",
        interfaces,
        optional={"type": one_of(*TYPES, *ANY_BRIDGE, "vnet")},
        optional_on_9={"type": one_of(*TYPES, *ANY_BRIDGE, "vnet", "fabric", "include_sdn")},
    ),
    Route("GET", "/cluster/sdn/vnets", vnets, optional={"running": boolean, "pending": boolean}),
    Route("GET", "/cluster/sdn/zones", zones, optional={"running": boolean, "pending": boolean}),
]
