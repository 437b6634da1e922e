"""Failure headroom by trying every restart. It shares no logic with the planner."""

import random
from itertools import combinations

from tests.support.clusters import apart, cluster, guest, node, together
from tests.support.judging import domain, is_allowed, passed_limits
from trimtab.model.goal import Goal


def tight_case(seed):
    """Three to five nodes with just about the room to lose one, in gaps of uneven size."""
    rng = random.Random(seed)
    names = "abcde"[: rng.randint(3, 5)]
    parts = [node(name, labels={"zone": rng.choice("xyz")}) for name in names]
    held, workloads = dict.fromkeys(names, 0), []
    room = (len(names) - 1) * rng.randint(65, 95)
    while sum(held.values()) + (gib := rng.choice([8, 12, 17, 23, 30, 44, 55])) <= room:
        name = rng.choices(names, [3, 2, 1, 1, 1][: len(names)])[0]
        if held[name] + gib <= 100:
            held[name] += gib
            fields = {"allowed_nodes": (name, rng.choice(names))} if rng.random() < 0.05 else {}
            workloads.append(guest(len(workloads), name, gib, movable=rng.random() < 0.85, **fields))
    for index in range(rng.randint(0, 2)):
        members = [each.id for each in rng.sample(workloads, 2)]
        topology = "zone" if rng.random() < 0.3 else None
        rule = rng.choice([apart, apart, together])
        parts.append(rule(*members, name=f"r{index}", topology=topology, strict=rng.random() < 0.8))
    return cluster("", *parts, *workloads), Goal(tolerance=rng.choice([10, 20, 40]), failover=1)


def all_failures(snapshot, at_once):
    up = [each.name for each in snapshot.nodes if each.state != "offline"]
    sets = (failure for size in range(2, at_once + 1) for failure in combinations(up, size))
    return [*((each.name,) for each in snapshot.nodes), *sets]


def without_headroom(snapshot, at_once=1):
    return {failure for failure in all_failures(snapshot, at_once) if not can_restart(snapshot, failure)}


def can_restart(snapshot, failure):
    largest_first = sorted(snapshot.workloads, key=lambda each: -each.used["memory"])
    lost = [each.id for each in largest_first if each.node in failure and each.running]

    def extends(restarts):
        if len(restarts) == len(lost):
            return True
        ways = (restarts | {lost[len(restarts)]: name} for name in snapshot.node_by_name)
        return any(_is_valid_so_far(snapshot, failure, way) and extends(way) for way in ways)

    return extends({})


def is_valid_restart(snapshot, failure, restarts):
    lost = {each.id for each in snapshot.workloads if each.node in failure and each.running}
    return set(restarts) == lost and _is_valid_so_far(snapshot, failure, restarts)


def _is_valid_so_far(snapshot, failure, restarts):
    known, nodes = snapshot.workload_by_id, snapshot.node_by_name
    staying = {
        each.id: each.node
        for each in snapshot.workloads
        if each.node not in failure and nodes[each.node].state != "offline"
    }
    for key, name in restarts.items():
        if name in failure or nodes[name].state != "online" or None in nodes[name].overhead.values():
            return False
        present = [known[other] for other, place in (staying | restarts).items() if place == name]
        overfull = any(known[key].amounts(mode).get(of) for mode, of in passed_limits(nodes[name], present))
        if overfull or not is_allowed(known[key], name):
            return False
    return all(_is_obeyed(snapshot, rule, staying, restarts) for rule in snapshot.rules if rule.strict)


def _is_obeyed(snapshot, rule, staying, restarts):
    old, new = (
        [domain(snapshot, rule, where[key]) for key in rule.workloads if key in where]
        for where in (staying, restarts)
    )
    if rule.kind == "apart":
        return all((old + new).count(each) <= rule.max_per_domain for each in new)
    return set(new) <= set(old) if old else len(set(new)) <= 1
