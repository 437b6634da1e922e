"""Seeded clusters from 3 to 5,000 nodes, one with real sizes, and one real placement.

`cost` is seconds of migration: five to set up, plus one for each GiB of memory in use or of local disk.
"""

import csv
import gzip
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
GIB = 2**30
GUEST_GIB, GUEST_WEIGHTS = (1, 2, 4, 8, 16, 32, 64), (10, 18, 27, 22, 14, 7, 2)
MIXED_UNITS = {"memory": 4 * GIB, "cpu": 1, "disk": 20 * GIB, "network": 100}  # of a median workload


@dataclass(frozen=True)
class Family:
    nodes: int
    workloads: int
    fill: float = 0.6  # share of all memory in use
    empty: int = 0  # nodes that have just joined
    maintenance: int = 0
    rules: bool = False
    balance: str = "memory"
    tolerance: float = 5


FAMILIES = {
    "home": Family(3, 40),
    "office": Family(8, 300, rules=True),
    "new-nodes": Family(16, 1_000, empty=2),
    "drain": Family(12, 600, fill=0.7, maintenance=2, rules=True),
    "two-resources": Family(16, 1_000, balance="memory,cpu"),
    "datacenter": Family(32, 3_000, rules=True, balance="memory,cpu"),
    "fleet": Family(500, 15_000, rules=True, balance="memory,cpu", tolerance=10),
    "limit": Family(5_000, 150_000, balance="memory,cpu", tolerance=10),
}


def make_case(family: Family, seed: int) -> Json:
    rng = random.Random(seed)
    workloads = [_workload(rng, 100 + index) for index in range(family.workloads)]
    nodes = _nodes(rng, family, workloads)
    _scatter(rng, nodes[: family.nodes - family.empty], workloads)
    for node in nodes[: family.maintenance]:
        node["state"] = "maintenance"
    rules = _add_rules(rng, nodes, workloads) if family.rules else []
    return {"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": workloads, "rules": rules}


def _workload(rng: random.Random, number: int) -> Json:
    size = rng.choices(GUEST_GIB, GUEST_WEIGHTS)[0]
    cores = max(1, size // rng.choice((2, 4)))
    memory = int(size * GIB * rng.uniform(0.3, 0.95))
    local_disk_gib = rng.choice((32, 64, 128)) if rng.random() < 0.1 else 0
    return {
        "id": str(number),
        "name": f"guest-{number}",
        "used": {"memory": memory, "cpu": round(cores * rng.betavariate(1.2, 4), 3)},
        "assigned": {"memory": size * GIB, "cpu": cores},
        "cost": round(5 + memory / GIB + local_disk_gib, 1),
    }


def _nodes(rng: random.Random, family: Family, workloads: list[Json]) -> list[Json]:
    sizes = [rng.choice((1, 1, 1.5, 2)) for _ in range(family.nodes)]
    memory = sum(w["used"]["memory"] for w in workloads) / family.fill / sum(sizes)
    cores = sum(w["used"]["cpu"] for w in workloads) / 0.45 / sum(sizes)
    nodes = []
    for index, size in enumerate(sizes):
        capacity = {"memory": round(memory * size / GIB) * GIB, "cpu": round(cores * size)}
        nodes.append(
            {
                "name": f"node-{index + 1}",
                "capacity": capacity,
                "overhead": {"memory": 2 * GIB, "cpu": 0.2},
                "limits": {"used": {"memory": capacity["memory"]}},
            }
        )
    return nodes


def _scatter(rng: random.Random, nodes: list[Json], workloads: list[Json]) -> None:
    """Favour some nodes over others, as years of placing by hand do."""
    room = {node["name"]: 0.95 * node["capacity"]["memory"] - 2 * GIB for node in nodes}
    pull = [node["capacity"]["memory"] * rng.uniform(0.5, 1.5) for node in nodes]
    picks = rng.choices(list(room), pull, k=len(workloads))
    for workload, name in zip(workloads, picks, strict=True):
        if room[name] < workload["used"]["memory"]:
            name = max(room, key=room.__getitem__)
        room[name] -= workload["used"]["memory"]
        workload["node"] = name


def _add_rules(rng: random.Random, nodes: list[Json], workloads: list[Json]) -> list[Json]:
    """Each workload gets at most one rule, and some rules start out broken."""
    online = [node["name"] for node in nodes if "state" not in node]
    pool = rng.sample(workloads, len(workloads))
    rules = []
    for index in range(len(workloads) // 25):
        members = [pool.pop()["id"] for _ in range(3)]
        rules.append({"name": f"apart-{index}", "kind": "apart", "workloads": members})
    for index in range(len(workloads) // 100):
        members = [pool.pop()["id"] for _ in range(2)]
        rules.append({"name": f"together-{index}", "kind": "together", "workloads": members})
    for _ in range(len(workloads) // 30):
        pinned, fixed = pool.pop(), pool.pop()
        home = [pinned["node"]] if pinned["node"] in online and rng.random() < 0.9 else []
        pinned["allowed_nodes"] = sorted({*home, *rng.sample(online, 3)})
        fixed["movable"] = fixed["node"] not in online
    return rules


def mixed_case(seed: int, nodes: int = 100, each: int = 10, fill: float = 0.7, skew: float = 1) -> Json:
    """Nodes differ fivefold in size, and workloads a hundredfold. `skew` is the deviation of their logs."""
    rng = random.Random(seed)
    sizes = [rng.lognormvariate(0, skew) for _ in range(nodes * each)]
    needs = [
        {name: round(unit * size * rng.lognormvariate(0, 0.5), 3) for name, unit in MIXED_UNITS.items()}
        for size in sizes
    ]
    shapes = [
        {name: size * rng.choice((0.8, 1, 1.25)) for name in MIXED_UNITS}
        for size in rng.choices((1, 2, 3, 5), k=nodes)
    ]
    scale = {name: _total(needs, name) / fill / _total(shapes, name) for name in MIXED_UNITS}
    return _packed(rng, [{name: one[name] * scale[name] for name in one} for one in shapes], needs)


def real_sizes_case(folder: Path, seed: int, nodes: int = 100, fill: float = 0.7) -> Json:
    """Nodes and pods are drawn from Alibaba's GPU cluster, whose data has no placement."""
    rng = random.Random(seed)

    def amounts(row: dict[str, str]) -> Json:
        return {"memory": int(row["memory_mib"]) * 2**20, "cpu": int(row["cpu_milli"]) / 1000}

    capacities = [amounts(row) for row in rng.sample(_rows(folder / "nodes.csv.gz"), nodes)]
    pods, needs = _rows(folder / "pods.csv.gz"), []
    while _total(needs, "cpu") < fill * _total(capacities, "cpu"):
        needs.append(amounts(rng.choice(pods)))
    return _packed(rng, capacities, needs)


def _total(amounts: list[Json], name: str) -> float:
    return float(sum(one[name] for one in amounts))


def _packed(rng: random.Random, capacities: list[Json], needs: list[Json]) -> Json:
    """Each workload takes some node with room, as from a scheduler. Every resource is a limit."""
    names = [f"node-{index + 1}" for index in range(len(capacities))]
    room = {name: dict(capacity) for name, capacity in zip(names, capacities, strict=True)}
    pull = {name: room[name]["memory"] * rng.uniform(0.5, 1.5) for name in names}
    workloads = []
    for need in needs:
        # One that takes most of a node could keep the cluster from ever being level.
        fitting = [
            name
            for name, capacity in zip(names, capacities, strict=True)
            if all(need[key] <= min(room[name][key], capacity[key] / 2) for key in need)
        ]
        if fitting:
            (name,) = rng.choices(fitting, [pull[name] for name in fitting])
            room[name] = {key: room[name][key] - need[key] for key in need}
            key = str(100 + len(workloads))
            workloads.append({"id": key, "node": name, "used": need, "assigned": need, "cost": 1})
    nodes = [
        {"name": name, "capacity": capacity, "limits": {"assigned": capacity}}
        for name, capacity in zip(names, capacities, strict=True)
    ]
    return {"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": workloads, "rules": []}


def _rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def production_case(folder: Path) -> Json:
    """The data gives requests as shares of the cluster; 96 nodes of 512 GiB and 96 cores set the scale."""

    def amounts(row: dict[str, str]) -> Json:
        return {"memory": round(float(row["mem"]) * 96 * 512 * GIB), "cpu": float(row["cpu"]) * 96 * 96}

    machines = _rows(folder / "machines.csv.gz")
    names = {row["machine"]: f"node-{index + 1}" for index, row in enumerate(machines)}
    nodes = [
        {"name": names[row["machine"]], "capacity": amounts(row), "limits": {"assigned": amounts(row)}}
        for row in machines
    ]
    workloads = [
        {
            "id": str(100 + index),
            "node": names[row["machine"]],
            "used": amounts(row),
            "assigned": amounts(row),
            "cost": 1,
        }
        for index, row in enumerate(_rows(folder / "containers.csv.gz"))
    ]
    return {"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": workloads, "rules": []}
