"""What ProxLB's JSON tells of a cluster, though no plan depends on it and so no snapshot holds it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from trimtab.platforms.proxmox.client import Absent, Client
from trimtab.platforms.proxmox.guest_config import Volume, parse_config
from trimtab.platforms.proxmox.ha import in_force
from trimtab.platforms.proxmox.wire import Row
from trimtab.platforms.quoting import path_of


@dataclass(frozen=True, slots=True)
class Inventory:
    guests: Mapping[str, Row] = field(default_factory=dict)  # rows of /cluster/resources, by VMID
    pools: Collection[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    ha_rules: Collection[Row] = ()
    disks: Mapping[str, tuple[Volume, ...]] = field(default_factory=dict)


def of_cluster(client: Client, nodes: Collection[str]) -> Inventory:
    rows = client.rows("/cluster/resources")
    versions = client.each(
        lambda node: str(client.row(path_of("nodes", node, "version")).get("version")), nodes
    )
    try:
        rules = in_force(client.rows("/cluster/ha/rules"))
    except Absent:
        rules = []
    pools = [str(row.get("pool")) for row in rows if row.get("type") == "pool"]
    return Inventory(_guests(rows), pools, dict(zip(nodes, versions, strict=True)), rules)


def of_guests(client: Client, vmids: Collection[str]) -> Inventory:
    guests = _guests(client.rows("/cluster/resources")) if vmids else {}

    def disks(vmid: str) -> tuple[Volume, ...]:
        row = guests[vmid]
        config = client.row(path_of("nodes", row["node"], row["type"], vmid, "config"))
        volumes = parse_config(config, is_vm=row["type"] == "qemu").volumes
        return tuple(volume for volume in volumes if volume.storage and not volume.is_cdrom)

    present = [vmid for vmid in vmids if vmid in guests]
    return Inventory(guests, disks=dict(zip(present, client.each(disks, present), strict=True)))


def _guests(rows: list[Row]) -> dict[str, Row]:
    return {str(row.get("vmid")): row for row in rows if row.get("type") in ("qemu", "lxc")}
