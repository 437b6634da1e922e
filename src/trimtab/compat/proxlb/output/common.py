"""What both generations' outputs say of a cluster and of a run."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from trimtab.daemon.cycle import Cycle
from trimtab.model.snapshot import Workload
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, number
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.ha import in_force
from trimtab.platforms.proxmox.volumes import Volume, volumes_in

RESOURCES = ("cpu", "memory", "disk")


@dataclass(frozen=True, slots=True)
class Inventory:
    """What ProxLB prints of a cluster beyond that which a snapshot holds."""

    guests: Mapping[str, Row] = field(default_factory=dict)  # rows of /cluster/resources, by VMID
    pools: Collection[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    ha_rules: Collection[Row] = ()
    disks: Mapping[str, tuple[Volume, ...]] = field(default_factory=dict)


def of_cluster(client: ProxmoxClient, nodes: Collection[str]) -> Inventory:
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


def of_guests(client: ProxmoxClient, vmids: Collection[str]) -> Inventory:
    guests = _guests(client.rows("/cluster/resources")) if vmids else {}

    def disks(vmid: str) -> tuple[Volume, ...]:
        row = guests[vmid]
        config = client.row(path_of("nodes", row["node"], row["type"], vmid, "config"))
        return tuple(volume for volume in volumes_in(config) if volume.storage and not volume.is_cdrom)

    present = [vmid for vmid in vmids if vmid in guests]
    return Inventory(guests, disks=dict(zip(present, client.each(disks, present), strict=True)))


def _guests(rows: list[Row]) -> dict[str, Row]:
    return {str(row.get("vmid")): row for row in rows if row.get("type") in ("qemu", "lxc")}


def targets(cycle: Cycle | None, *, dry_run: bool) -> dict[str, str]:
    """Where workloads went, so that no failed or running move passes for made; or where they would go."""
    if cycle is None:
        return {}
    if dry_run:
        return cycle.plan.destinations
    ends = {outcome.move.workload: outcome.node for outcome in cycle.report.moves}
    known = cycle.snapshot.workload_by_id
    return {id_: node for id_, node in ends.items() if node and id_ in known and node != known[id_].node}


def by_name(guests: Iterable[Workload]) -> dict[str, Workload]:
    """Names are not unique. A later namesake gets its VMID appended, and does not vanish."""
    named: dict[str, Workload] = {}
    for guest in guests:
        named[guest.label if guest.name in named or not guest.name else guest.name] = guest
    return named


def kind(guest: Workload) -> str:
    return "ct" if guest.kind == "ct" else "vm"


def sizes(guest: Workload, inventory: Inventory) -> dict[str, dict[str, float | None]]:
    """By resource. As in ProxLB, `disk` is the boot disk, wherever it is stored."""
    row = inventory.guests.get(guest.id, {})
    pairs = {resource: (guest.assigned.get(resource), guest.used.get(resource)) for resource in RESOURCES}
    pairs["disk"] = (number(row.get("maxdisk")), number(row.get("disk")))
    return {
        resource: {"total": whole(total), "used": whole(used)} for resource, (total, used) in pairs.items()
    }


def whole(amount: float | None) -> float | None:
    """Scripts do integer arithmetic on byte and core counts."""
    return int(amount) if amount is not None and amount == int(amount) else amount
