"""The Proxmox cluster that a snapshot stands for."""

import math
import re
from collections import defaultdict

from trimtab.model import snapshot as model
from trimtab.model.load import unmeasured_nodes
from trimtab.model.validation import input_error
from trimtab.simulation.cluster import GIB, MIB, Cluster, Guest, Node

VMID = re.compile(r"[1-9][0-9]{2,8}")
NODE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?")
RULE_PREFIXES = {"together": "plb_affinity_", "apart": "plb_anti_affinity_"}
# For what the snapshot leaves out.
SPARE_THREADS = 64
SPARE_MEMORY = 1024 * GIB


def cluster_from(snapshot: model.Snapshot, version: str = "9.2", source: str = "snapshot") -> Cluster:
    if problems := _problems(snapshot):
        raise input_error(source, problems)
    widest = max((math.ceil(w.assigned.get("cpu") or 0) for w in snapshot.workloads), default=0)
    unmeasured = unmeasured_nodes(snapshot)
    nodes = [
        _node(node, version, max(SPARE_THREADS, widest), node.name in unmeasured) for node in snapshot.nodes
    ]
    fewest_threads = min(node.threads for node in nodes)
    rule_tags = _rule_tags(snapshot)
    guests = [
        _guest(workload, fewest_threads, rule_tags[workload.id] + _own_tags(snapshot, workload))
        for workload in snapshot.workloads
    ]
    return Cluster().add(*nodes, *guests)


def _problems(snapshot: model.Snapshot) -> list[str]:
    problems = [] if snapshot.nodes else ["nodes: a Proxmox cluster needs at least one"]
    problems += [
        f"nodes[{index}].name: '{node.name}' cannot be a host name"
        for index, node in enumerate(snapshot.nodes)
        if not NODE_NAME.fullmatch(node.name)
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
        threads=math.ceil(node.capacity.get("cpu") or spare_threads),
        disk=math.ceil(node.capacity.get("disk") or Node.disk),
        memory_overhead=node.overhead.get("memory") or 0,
        cpu_overhead=node.overhead.get("cpu") or 0,
        disk_used=round(node.overhead.get("disk") or 0),
        online=node.state != "offline",
        maintenance=node.state == "maintenance",
        stalled=unmeasured,
    )


def _guest(workload: model.Workload, fewest_threads: int, tags: list[str]) -> Guest:
    cpu_used, memory_used = workload.used.get("cpu") or 0, workload.used.get("memory") or 0
    # A size that the snapshot does not give must not keep the guest off any node.
    vcpus = workload.assigned.get("cpu") or min(max(1, math.ceil(cpu_used)), fewest_threads)
    return Guest(
        int(workload.id),
        workload.node,
        name=workload.name or workload.id,
        kind="lxc" if workload.kind == "ct" else "qemu",
        running=workload.running,
        template=workload.kind == "template",
        vcpus=vcpus,
        memory=math.ceil(workload.assigned.get("memory") or max(1, math.ceil(memory_used / MIB)) * MIB),
        disk=math.ceil(workload.assigned.get("disk") or Guest.disk),
        cpu_used=cpu_used,
        memory_used=memory_used,
        disk_used=round(workload.used.get("disk") or 0),
        tags=tags,
        migration_seconds=workload.cost,
    )


def _rule_tags(snapshot: model.Snapshot) -> defaultdict[str, list[str]]:
    tags = defaultdict(list)
    taken = set()
    for index, rule in enumerate(snapshot.rules):
        tag = RULE_PREFIXES[rule.kind] + re.sub(r"[^a-z0-9_+.-]", "_", rule.name.lower())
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
