"""What both generations' outputs say of a run."""

from collections.abc import Iterable

from trimtab.cli.proxlb.inventory import Inventory
from trimtab.control.daemon.cycle import Cycle
from trimtab.model.snapshot import Workload
from trimtab.platforms.proxmox.wire import number

RESOURCES = ("cpu", "memory", "disk")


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
