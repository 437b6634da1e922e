"""From a Reading and the storages' figures to a Snapshot of storages and disks. No I/O."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import StorageIs, StorageWarning
from trimtab.model.snapshot import DISK, STORAGES, Node, Snapshot, Workload
from trimtab.model.transfer import SET_UP_SECONDS
from trimtab.planning.user_rules.apply import with_config_and_tags
from trimtab.platforms.proxmox.api_values import words
from trimtab.platforms.proxmox.nodes import Nodes
from trimtab.platforms.proxmox.privileges import holds, lacks
from trimtab.platforms.proxmox.reading import ProxmoxReading
from trimtab.platforms.proxmox.storage.disks import THICK, Disk, DiskConstraints, disks_on
from trimtab.platforms.proxmox.storage.usage import Measure, shared_storages

NAME = STORAGES
BYTES_PER_SECOND = 200 * 2**20
KEPT_FREE = 0.1  # of a storage, for its thin disks to grow into


def snapshot_of(reading: ProxmoxReading, measures: Mapping[str, Measure], settings: Settings) -> Snapshot:
    storages = {name: measure.storage for name, measure in measures.items()}
    constraints = DiskConstraints(reading, settings, Nodes(reading, settings, {}).states(), storages)
    disks = disks_on(reading, storages)
    nodes, workloads = [], []
    for name, measure in measures.items():
        own = [disk for disk in disks if disk.storage == name]
        used = _space_taken(own, measure)
        nodes.append(_node(name, measure, own, sum(used.values()), reading, settings))
        workloads += [_workload(disk, used[disk.id], constraints, reading, settings) for disk in own]
    snapshot = Snapshot(
        platform=NAME,
        nodes=tuple(nodes),
        workloads=tuple(workloads),
        warnings=tuple(_warnings(reading, measures, disks, settings)),
    )
    return with_config_and_tags(snapshot, settings.user_rules(), settings.search.relax)


def _space_taken(disks: list[Disk], measure: Measure) -> dict[str, float]:
    """Disks of which the storage does not say it share the rest of its use, by size."""
    known = {d.id: measure.written[d.volume.name] for d in disks if d.volume.name in measure.written}
    sizes = {disk.id: disk.volume.size for disk in disks if disk.id not in known}
    if measure.trouble or measure.storage.type in THICK:
        return known | sizes
    whole = measure.storage.used or 0
    known = _within(known, whole)  # a server that compresses holds less than it was given
    return known | _within(sizes, max(whole - sum(known.values()), 0))


def _within(amounts: Mapping[str, float], most: float) -> dict[str, float]:
    total = sum(amounts.values())
    return {key: amount * most / total if total > most else amount for key, amount in amounts.items()}


def _node(
    name: str,
    measure: Measure,
    disks: list[Disk],
    taken: float,
    reading: ProxmoxReading,
    settings: Settings,
) -> Node:
    size, used, free = measure.storage.size or 0, measure.storage.used or 0, measure.storage.free
    capacity = {"disk": size} if size else {}
    if measure.trouble:
        return Node(
            name=name, state="offline", reason=measure.trouble, capacity=capacity, overhead={"disk": None}
        )
    overhead = {"disk": max(used - taken, 0)}
    if any(fnmatchcase(name, pattern) for pattern in settings.storage.ignore):
        return Node(
            name=name,
            state="offline",
            reason=Cause(StorageIs.STORAGE_IGNORED),
            capacity=capacity,
            overhead=overhead,
        )
    # A copy may fill in what was thin, so an arrival must fit at its full size.
    room = max((size - used if free is None else free) - KEPT_FREE * size, 0)
    allowed = holds(reading.granted, "Datastore.AllocateSpace", f"/storage/{name}")
    return Node(
        name=name,
        state="online" if allowed else "cordoned",
        reason="" if allowed else lacks(reading.login, "Datastore.AllocateSpace", f"/storage/{name}"),
        capacity=capacity,
        overhead=overhead,
        limits={"assigned": {"disk": sum(disk.volume.size for disk in disks) + room}},
    )


def _workload(
    disk: Disk, used: float, constraints: DiskConstraints, reading: ProxmoxReading, settings: Settings
) -> Workload:
    obstacle = constraints.obstacle(disk)
    rate = min(settings.moves.bandwidth or BYTES_PER_SECOND, BYTES_PER_SECOND)
    return Workload(
        id=disk.id,
        name=reading.name_of(disk.guest),
        node=disk.storage,
        kind=DISK,
        part_of=disk.guest.vmid,
        running=disk.guest.running,
        used={"disk": used},
        assigned={"disk": disk.volume.size},
        cost=round(SET_UP_SECONDS + disk.volume.size / rate, 1),
        movable=not obstacle,
        reason=obstacle or "",
        pins=() if obstacle else tuple(constraints.pins(disk, used)),
        tags=tuple(words(disk.guest.tags)),
        pool=disk.guest.pool or None,
    )


def _warnings(
    reading: ProxmoxReading,
    measures: Mapping[str, Measure],
    disks: list[Disk],
    settings: Settings,
) -> Iterator[Cause]:
    granted = reading.granted
    if len(measures) < 2:
        yield Cause(StorageWarning.TOO_FEW_STORAGES, count=len(measures))
    for name, storage in shared_storages(reading).items():
        if name not in measures:
            yield Cause(StorageWarning.STORAGE_TYPE_UNSUPPORTED, storage=name, type=storage.type)
        elif trouble := measures[name].trouble:
            yield Cause(StorageWarning.STORAGE_UNMEASURED, trouble, storage=name)
    for pattern in settings.storage.ignore:
        if not any(fnmatchcase(name, pattern) for name in shared_storages(reading)):
            yield Cause(Unmatched.UNMATCHED_STORAGE, name=pattern)
    if closed := [n for n in measures if not holds(granted, "Datastore.AllocateSpace", f"/storage/{n}")]:
        why = lacks(reading.login, "Datastore.AllocateSpace", *(f"/storage/{name}" for name in closed))
        yield Cause(StorageWarning.STORAGES_CLOSED, why, nodes=closed)
    vmids = dict.fromkeys(disk.guest.vmid for disk in disks)
    if barred := [vmid for vmid in vmids if not holds(granted, "VM.Config.Disk", f"/vms/{vmid}")]:
        why = lacks(reading.login, "VM.Config.Disk", *(f"/vms/{vmid}" for vmid in barred))
        yield Cause(StorageWarning.DISKS_NOT_PERMITTED, why, workloads=map(reading.named, barred))
    if unread := [vmid for vmid in reading.guests if vmid not in reading.configs]:
        yield Cause(StorageWarning.DISKS_UNREAD, workloads=map(reading.named, unread))
