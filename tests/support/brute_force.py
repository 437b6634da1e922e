"""The cheapest safe way to solve a tiny cluster, by trying every sequence of moves."""

import heapq
import random
from itertools import count

from tests.support.clusters import apart, cluster, guest, node, together
from tests.support.judging import is_allowed, is_broken, move_faults, passed_limits, split_rules
from trimtab.model.goal import Goal


def tiny_case(seed):
    """Three or four tight nodes with up to six guests. No guest is in two `together` rules."""
    rng = random.Random(seed)
    names = "abcd"[: rng.choice([3, 3, 4])]
    parts = [guest(key, rng.choice(names), rng.randint(10, 55)) for key in range(rng.randint(4, 6))]
    keys = [each.id for each in parts]
    if rng.random() < 0.3:
        parts.append(node("a", state="maintenance"))
    if rng.random() < 0.3:
        parts.append(together(*rng.sample(keys, 2)))
    parts += [apart(*rng.sample(keys, 2), name=f"apart-{index}") for index in range(rng.randint(0, 2))]
    return cluster(" ".join(names), *parts), Goal(tolerance=rng.choice([15, 25, 40]))


def pinned_case(seed):
    """As small, with pins and up to three `apart` rules that get in each other's way."""
    rng = random.Random(seed)
    names = "abcd"[: rng.choice([3, 3, 4])]

    def pin():
        return tuple(rng.sample(names, rng.randint(1, len(names) - 1))) if rng.random() < 0.4 else None

    parts = [
        guest(key, rng.choice(names), rng.randint(5, 45), allowed_nodes=pin())
        for key in range(rng.randint(4, 6))
    ]
    keys = [each.id for each in parts]
    if rng.random() < 0.3:
        parts.append(node("a", state="maintenance"))
    for index in range(rng.randint(1, 3)):
        parts.append(apart(*rng.sample(keys, rng.choice([2, 2, 3])), name=f"apart-{index}"))
    return cluster(" ".join(names), *parts), Goal(tolerance=rng.choice([25, 40, 100]))


def least_cost(snapshot, goal):
    """None if no sequence reaches every goal."""
    order = count()
    queue = [(0, next(order), {each.id: each.node for each in snapshot.workloads})]
    seen = set()
    while queue:
        cost, _, where = heapq.heappop(queue)
        if tuple(where.values()) in seen:
            continue
        seen.add(tuple(where.values()))
        if is_solved(snapshot, goal, where):
            return cost
        for arriving in _safe_steps(snapshot, where):
            price = sum(snapshot.workload_by_id[key].cost for key in arriving)
            heapq.heappush(queue, (cost + price, next(order), where | arriving))
    return None


def is_solved(snapshot, goal, where):
    loads = []
    for each in snapshot.nodes:
        present = [workload for workload in snapshot.workloads if where[workload.id] == each.name]
        if (present and each.state == "maintenance") or any(passed_limits(each, present)):
            return False
        if each.state == "online":
            loads.append(100 * sum(workload.used["memory"] for workload in present) / each.capacity["memory"])
    return (
        max(loads) - min(loads) <= goal.tolerance + 1e-7
        and all(is_allowed(each, where[each.id]) for each in snapshot.workloads)
        and not any(is_broken(snapshot, rule, where) for rule in snapshot.rules)
    )


def _safe_steps(snapshot, where):
    groups = [[key] for key in where] + [rule.workloads for rule in snapshot.rules if rule.kind == "together"]
    for group in groups:
        for target in snapshot.node_by_name:
            arriving = {key: target for key in group if where[key] != target}
            unsafe = any(fault for key in arriving for fault in move_faults(snapshot, where, arriving, key))
            if arriving and not unsafe and not split_rules(snapshot, where, where | arriving):
                yield arriving
