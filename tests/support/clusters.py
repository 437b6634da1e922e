"""Snapshots in a few lines, and random ones. Memory is in GiB, and nodes have 100 unless told."""

import random
from dataclasses import replace

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload

GIB = 2**30


def node(name, gib=100, cores=32, **fields):
    capacity = {"memory": gib * GIB, "cpu": cores}
    return Node(name=name, capacity=capacity, **{"limits": {"used": {"memory": gib * GIB}}} | fields)


def guest(key, on, gib, cores=0, **fields):
    amounts = {"memory": gib * GIB, "cpu": cores}
    return Workload(id=str(key), node=on, **{"used": amounts, "assigned": amounts, "cost": 5 + gib} | fields)


def guests(**sizes):
    """`guests(a=[10, 20])` gives a0 and a1."""
    return [
        guest(f"{name}{index}", name, gib) for name, each in sizes.items() for index, gib in enumerate(each)
    ]


def apart(*members, name="apart", **fields):
    return Rule(name=name, kind="apart", workloads=members, **fields)


def together(*members, name="together", **fields):
    return Rule(name=name, kind="together", workloads=members, **fields)


def cluster(names, *parts):
    """Nodes named in one string. A Node among the parts replaces its namesake."""
    nodes = {name: node(name) for name in names.split()}
    nodes |= {part.name: part for part in parts if isinstance(part, Node)}
    return Snapshot(
        nodes=tuple(nodes.values()),
        workloads=tuple(part for part in parts if isinstance(part, Workload)),
        rules=tuple(part for part in parts if isinstance(part, Rule)),
    )


def random_case(seed, most_nodes=7, most_guests=30):
    """Any mix of states, limits, ties and rules, many of them unmet or impossible to meet."""
    rng = random.Random(seed)
    names = [f"n{index}" for index in range(rng.randint(2, most_nodes))]
    nodes = [_random_node(rng, name) for name in names]
    count = rng.randint(1, most_guests)
    mean = rng.uniform(0.3, 0.9) * sum(each.capacity["memory"] for each in nodes) / GIB / count
    pull = [rng.uniform(0.2, 1) * each.capacity["memory"] for each in nodes]
    workloads = [_random_guest(rng, key, rng.choices(names, pull)[0], mean, names) for key in range(count)]
    rules = [_random_rule(rng, index, workloads) for index in range(rng.randint(0, count // 4))]
    goal = Goal(
        balance=rng.choice([("memory",), ("memory",), ("memory", "cpu"), ()]),
        mode=rng.choice(["used", "used", "assigned"]),
        tolerance=rng.choice([0, 2, 5, 10, 10, 20, 40]),
        repair_rules=rng.random() < 0.9,
        repair_pins=rng.random() < 0.9,
    )
    return Snapshot(nodes=tuple(nodes), workloads=tuple(workloads), rules=tuple(rules)), goal


def with_relations(snapshot, seed):
    """Adds random rules of the kinds that are not plain groups."""
    rng = random.Random(seed)
    keys, names, rules = list(snapshot.workload_by_id), list(snapshot.node_by_name), []
    for index in range(3 if len(keys) >= 6 else 0):
        kind, members = rng.choice(["apart", "near", "spread"]), tuple(rng.sample(keys, rng.randint(3, 6)))
        fields = {"workloads": members[:2], "others": members[2:]}
        if kind == "spread":
            nodes = rng.choice([None, tuple(rng.sample(names, len(names) - 1))])
            fields = {"workloads": members, "max_skew": rng.randint(1, 2), "nodes": nodes}
            fields["min_domains"] = rng.choice([1, 1, 3])
        topology = rng.choice([None, "zone"])
        rules.append(
            Rule(name=f"x{index}", kind=kind, strict=rng.random() < 0.8, topology=topology, **fields)
        )
    return replace(snapshot, rules=(*snapshot.rules[:2], *rules))


def _random_node(rng, name):
    gib = rng.choice([50, 100, 100, 200])
    limits = {"used": {"memory": gib * GIB}} | ({"assigned": {"cpu": 40}} if rng.random() < 0.2 else {})
    return node(
        name,
        gib,
        state=rng.choices(["online", "maintenance", "cordoned", "offline"], [16, 3, 1, 1])[0],
        overhead={"memory": None if rng.random() < 0.03 else rng.choice([0, 2 * GIB])},
        limits=limits if rng.random() < 0.9 else {},
        labels={"zone": rng.choice("xyz")},
    )


def _random_guest(rng, key, on, mean, names):
    gib = max(round(mean * rng.uniform(0.1, 1.9)), 1)
    fields = {}
    if rng.random() < 0.1:
        fields["allowed_nodes"] = tuple(rng.sample(names, rng.randint(1, len(names))))
    if rng.random() < 0.1:
        fields["pins"] = (Pin(nodes=tuple(rng.sample(names, 2)), reason="it prefers them", strict=False),)
    fixed, drain_only = rng.random() < 0.05, rng.random() < 0.1
    return guest(key, on, gib, rng.randint(0, 8), movable=not fixed, drain_only=drain_only, **fields)


def _random_rule(rng, index, workloads):
    return Rule(
        name=f"r{index}",
        kind=rng.choice(["apart", "apart", "together"]),
        workloads=tuple(each.id for each in rng.sample(workloads, rng.randint(2, 4))),
        strict=rng.random() < 0.75,
        topology="zone" if rng.random() < 0.15 else None,
        max_per_domain=rng.choice([1, 1, 1, 2]),
    )


def planted_drain(seed, nodes, fill, sizes=(4, 8, 12, 16, 24, 32)):
    """A drain of n0 that can be done, as it was made by safe moves from a cluster in which n0 is empty."""
    rng = random.Random(seed)
    names = [f"n{index}" for index in range(nodes)]
    held = {name: [] for name in names}
    for name in names[1:]:
        while (room := round(100 * fill) - sum(held[name])) > 0:
            held[name].append(min(rng.choice(sizes) + rng.randint(-2, 2), room))

    def move(source, target):
        gib = rng.choice(held[source] or [101])
        if source != target and sum(held[target]) + gib <= 100:
            held[source].remove(gib)
            held[target].append(gib)

    while sum(held["n0"]) < 60:
        move(rng.choice(names[1:]), "n0")
    for _ in range(30 * nodes):  # towards an even spread of the room, which leaves no large gap
        source, target = sorted(rng.sample(names[1:], 2), key=lambda name: -sum(held[name]))
        move(source, target)
    workloads = [
        guest(f"{name}-{index}", name, gib) for name in names for index, gib in enumerate(held[name])
    ]
    return cluster(" ".join(names), node("n0", state="maintenance"), *workloads)
