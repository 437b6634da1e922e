"""The Proxmox cluster that a snapshot stands for."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from trimtab.model import snapshot as model
from trimtab.model.load import loads
from trimtab.model.validation import input_error
from trimtab.model.wording import listed
from trimtab.simulation.ceph_config import Ceph, CephPool
from trimtab.simulation.cluster import GIB, MIB, Cluster, Guest, Node, Storage, Usage
from trimtab.simulation.messages import plain_number

VMID = re.compile(r"[1-9][0-9]{2,8}")
NODE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
RESOURCES = {"memory", "cpu", "disk"}
RULE_PREFIXES = {"together": "plb_affinity_", "apart": "plb_anti_affinity_"}
LOCAL_STORAGE = "local-lvm"
# For what the snapshot leaves out.
SPARE_THREADS = 64
SPARE_MEMORY = 1024 * GIB


def cluster_from(snapshot: model.Snapshot, version: str = "9.2", source: str = "snapshot") -> Cluster:
    if problems := _problems(snapshot):
        raise input_error(source, problems)
    widest = max((math.ceil(w.assigned.get("cpu") or 0) for w in snapshot.workloads), default=0)
    unmeasured = snapshot.unmeasured
    nodes = [
        _node(node, version, max(SPARE_THREADS, widest), node.name in unmeasured) for node in snapshot.nodes
    ]
    threads = {node.name: node.whole_threads for node in nodes}
    fewest_threads = min(threads.values())
    rule_tags = _rule_tags(snapshot)
    guests = [
        _guest(
            workload,
            _vcpus(workload, threads[workload.node], fewest_threads),
            rule_tags[workload.id] + _own_tags(snapshot, workload),
        )
        for workload in snapshot.workloads
    ]
    cluster = Cluster(ceph=_ceph(snapshot)).add(*nodes, *guests)
    if any(node.capacity.get("disk") for node in snapshot.nodes):
        _add_local_disks(snapshot, cluster)
    return cluster


def _ceph(snapshot: model.Snapshot) -> Ceph | None:
    if (ceph := snapshot.ceph) is None or not ceph.daemons:
        return None
    on = defaultdict(list)
    for daemon in ceph.daemons:
        if daemon.node and daemon.node in snapshot.node_by_name and not daemon.out:
            on[daemon.service].append(daemon.node)
    pools = [
        CephPool(
            one.name, one.size, one.min_size, "osd" if max(one.copies.values(), default=0) > 1 else "host"
        )
        for one in ceph.pools or ()
    ]
    flags = {"noout"} if ceph.noout else set()
    return Ceph(Counter(on["osd"]), on["mon"], on["mgr"], on["mds"], pools or [CephPool("vms")], flags=flags)


def _add_local_disks(snapshot: model.Snapshot, cluster: Cluster) -> None:
    """`disk` is the space that moves can change: that of guests' disks on each node's own storage."""
    sizes = {node.name: math.ceil(size) for node in snapshot.nodes if (size := node.capacity.get("disk"))}
    used = {name: round(snapshot.node_by_name[name].overhead.get("disk") or 0) for name in sizes}
    for workload in snapshot.workloads:
        if workload.node in sizes and (size := _disk_size(workload)):
            guest = cluster.guests[int(workload.id)]
            key = "scsi0" if guest.kind == "qemu" else "rootfs"
            guest.disk, guest.config[key] = size, f"{LOCAL_STORAGE}:vm-{guest.vmid}-disk-0,size={size}"
            used[workload.node] += size
    cluster.add(Storage(LOCAL_STORAGE, "lvmthin", nodes=set(sizes), size_on=sizes, used_on=used))


def _disk_size(workload: model.Workload) -> int:
    return round(workload.used.get("disk") or workload.assigned.get("disk") or 0)


def differences(snapshot: model.Snapshot) -> Iterator[str]:
    """Where the simulated cluster is not quite what the snapshot says."""
    nodes, workloads, rules = snapshot.nodes, snapshot.workloads, snapshot.rules
    threads = {node.name: math.ceil(node.capacity.get("cpu") or 0) or math.inf for node in nodes}
    found = {
        "Proxmox cannot cordon a node, so these are online": [n.name for n in nodes if n.state == "cordoned"],
        "Proxmox does not report these resources": sorted({r for n in nodes for r in n.capacity} - RESOURCES),
        "a node cannot use more than it has, so these show 100%": sorted(
            {
                name
                for r in ("memory", "cpu")
                for name, load in loads(snapshot, "used", r).items()
                if (load or 0) > 100
            }
        ),
        "no VM can have more vCPUs than its node has threads, so the config of these has fewer": [
            w.label for w in workloads if (w.assigned.get("cpu") or 0) > threads[w.node]
        ],
        "a tag holds strictly and between single nodes, so these rules now do": [
            rule.name for rule in rules if not rule.strict or rule.topology or rule.max_per_domain > 1
        ],
        "a tag cannot say 'preferably' or 'only for a drain', so that is dropped for": [
            w.label
            for w in workloads
            if (w.drain_only and w.kind != "ct") or not all(p.strict for p in w.pins)
        ],
        "a local disk has one size, so the assigned disk of these is what they use": [
            w.label for w in workloads if round(w.assigned.get("disk") or 0) not in (0, _disk_size(w))
        ],
        "Ceph begins healthy, so these are up": [
            one.name for one in (snapshot.ceph.daemons if snapshot.ceph else ()) if not (one.up or one.out)
        ],
        "moves under way are dropped for": [w.label for w in workloads if w.moving_to],
    }
    return (f"{what}: {listed(names)}" for what, names in found.items() if names)


def _problems(snapshot: model.Snapshot) -> list[str]:
    problems = [] if snapshot.nodes else ["nodes: a Proxmox cluster needs at least one"]
    problems += [
        f"rules[{index}]: a tag can only keep one group together or apart"
        for index, rule in enumerate(snapshot.rules)
        if not rule.is_plain
    ]
    problems += [
        f"nodes[{index}].name: '{node.name}' cannot name a Proxmox node: use letters, digits and hyphens"
        for index, node in enumerate(snapshot.nodes)
        if not NODE_NAME.fullmatch(node.name)
    ]
    first_spelling = {node.name.lower(): node.name for node in reversed(snapshot.nodes)}
    problems += [
        f"nodes[{index}].name: '{node.name}' and '{other}' are the same host name"
        for index, node in enumerate(snapshot.nodes)
        if (other := first_spelling[node.name.lower()]) != node.name
    ]
    return problems + [
        f"workloads[{index}].id: '{workload.id}' cannot be a VMID, which is a number from 100 to 999999999"
        for index, workload in enumerate(snapshot.workloads)
        if not VMID.fullmatch(workload.id)
    ]


def _node(node: model.Node, version: str, spare_threads: int, unmeasured: bool) -> Node:
    return Node(
        node.name,
        version=version,
        memory=math.ceil(node.capacity.get("memory") or SPARE_MEMORY),
        threads=plain_number(node.capacity.get("cpu") or spare_threads),
        memory_overhead=node.overhead.get("memory") or 0,
        cpu_overhead=node.overhead.get("cpu") or 0,
        online=not node.is_off,
        maintenance=node.state == "maintenance",
        stalled=unmeasured,
        pressure=_stalls(node),
    )


def _stalls(subject: model.Node | model.Workload) -> dict[str, Usage]:
    return {
        f"{'io' if resource == 'disk' else resource}{kind}": percent or 0
        for resource, pressure in (subject.pressure or {}).items()
        for kind, percent in (("some", pressure.some), ("full", pressure.full))
    }


def _vcpus(workload: model.Workload, own_threads: int, fewest_threads: int) -> float:
    """A size that we have to make up must not keep the guest off any node."""
    if assigned := workload.assigned.get("cpu"):
        return assigned if assigned <= own_threads else fewest_threads
    return min(max(1, math.ceil(workload.used.get("cpu") or 0)), fewest_threads)


def _guest(workload: model.Workload, vcpus: float, tags: list[str]) -> Guest:
    cpu_used, memory_used = workload.used.get("cpu") or 0, workload.used.get("memory") or 0
    return Guest(
        int(workload.id),
        workload.node,
        name=workload.name or workload.id,
        kind="lxc" if workload.kind == "ct" else "qemu",
        running=workload.running,
        template=workload.kind == "template",
        vcpus=vcpus,
        max_cpu=workload.assigned.get("cpu"),
        memory=math.ceil(workload.assigned.get("memory") or max(1, math.ceil(memory_used / MIB)) * MIB),
        cpu_used=cpu_used,
        memory_used=memory_used,
        pressure=_stalls(workload),
        tags=tags,
        migration_seconds=workload.cost,
    )


def _rule_tags(snapshot: model.Snapshot) -> defaultdict[str, list[str]]:
    tags = defaultdict(list)
    taken = set()
    for index, rule in enumerate(snapshot.rules):
        prefix = RULE_PREFIXES[rule.kind]
        tag = prefix + re.sub(r"[^a-z0-9_+.-]", "_", rule.name.lower()).removeprefix(prefix)
        while tag in taken:  # two names may differ only in what a tag cannot hold
            tag += f"_{index}"
        taken.add(tag)
        for member in rule.workloads:
            tags[member].append(tag)
    return tags


def _own_tags(snapshot: model.Snapshot, workload: model.Workload) -> list[str]:
    limits = [snapshot.nodes_of(pin) for pin in workload.pins if pin.strict]
    if workload.allowed_nodes is not None:
        limits.append(workload.allowed_nodes)
    allowed = set(snapshot.node_by_name).intersection(*limits) if limits else set()
    tags = [f"plb_pin_{name.lower()}" for name in sorted(allowed)]
    nowhere = limits and not allowed
    return [*tags, "plb_ignore"] if nowhere or not workload.movable else tags
