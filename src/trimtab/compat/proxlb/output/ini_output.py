"""The JSON and the dry-run table of ProxLB 1.0, which hold the moved guests only."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from trimtab.compat.proxlb.output import common
from trimtab.compat.proxlb.output.common import Inventory
from trimtab.daemon.cycle import Cycle
from trimtab.model.snapshot import Workload
from trimtab.platforms.proxmox.volumes import Volume

Document = dict[str, Any]

GIB = 2**30
HEADINGS = ("VM", "Current Node", "Rebalanced Node", "Current Storage", "Rebalanced Storage", "VM Type")


class IniOutput:
    """A cycle, as the ProxLB releases with an INI file print it."""

    def __init__(self, cycle: Cycle, *, dry_run: bool, with_storage: bool) -> None:
        self._snapshot, self._with_storage = cycle.snapshot, with_storage
        self._targets = common.targets(cycle, dry_run=dry_run)
        self._disk_moves: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)  # by VMID and key
        if cycle.storage:
            for disk, target in common.targets(cycle.storage, dry_run=dry_run).items():
                vmid, _, key = disk.partition("/")
                self._disk_moves[vmid][key] = (cycle.storage.snapshot.workload_by_id[disk].node, target)
        self.moved = [
            guest.id
            for guest in cycle.snapshot.workloads
            if guest.id in self._targets or guest.id in self._disk_moves
        ]

    def document(self, inventory: Inventory) -> Document:
        guests = common.by_name(self._snapshot.workload_by_id[vmid] for vmid in self.moved)
        return {name: self._guest(guest, inventory) for name, guest in guests.items()}

    def table(self, document: Document) -> Iterator[str]:
        rows = [HEADINGS, *(row for name, guest in document.items() for row in _rows(name, guest))]
        shown = [row if self._with_storage else (*row[:3], row[-1]) for row in rows]
        widths = [max(map(len, column)) + 3 for column in zip(*shown, strict=True)]
        for row in shown if document else ():
            yield "".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))

    def _guest(self, guest: Workload, inventory: Inventory) -> Document:
        groups = {rule.kind: rule.name for rule in self._snapshot.rules if guest.id in rule.workloads}
        sizes = common.sizes(guest, inventory)
        disks = {disk.key: self._disk(guest, disk) for disk in inventory.disks.get(guest.id, ())}
        return {
            "vmid": int(guest.id),
            "type": common.kind(guest),
            "node_parent": guest.node,
            "node_rebalance": self._targets.get(guest.id, guest.node),
            "group_include": groups.get("together"),
            "group_exclude": groups.get("apart"),
            **{f"{resource}_{key}": size for resource in sizes for key, size in sizes[resource].items()},
            **({"storage": disks} if self._with_storage else {}),
        }

    def _disk(self, guest: Workload, disk: Volume) -> Document:
        source, target = self._disk_moves[guest.id].get(disk.key, (disk.storage, disk.storage))
        return {
            "name": disk.key,
            "device_name": PurePosixPath(disk.name).stem,
            "volume": source,
            "storage_parent": source,
            "storage_rebalance": target,
            "size": f"{disk.size / GIB:g}",
        }


def _rows(name: str, guest: Document) -> Iterator[tuple[str, ...]]:
    places = [
        (f"{disk['storage_parent']} ({key})", f"{disk['storage_rebalance']} ({key})")
        for key, disk in guest.get("storage", {}).items()
    ]
    for source, target in places or [("N/A", "N/A")]:
        yield name, guest["node_parent"], guest["node_rebalance"], source, target, guest["type"]
