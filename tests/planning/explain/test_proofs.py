"""What a plan calls impossible, no sequence of safe moves achieves."""

import random
from dataclasses import replace
from itertools import combinations, product

import pytest

from tests.support.causes import has, kinds
from tests.support.clusters import cluster, guest, node, random_case
from tests.support.judging import heads, is_allowed, is_broken, move_faults, passed_limits, split_rules
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Left, Wrong
from trimtab.model.load import compared_loads, spread
from trimtab.model.snapshot import Rule
from trimtab.planning.explain.unresolved import leftovers


def reachable(snapshot):
    """Every placement that safe moves lead to, of one guest or of part of a `together` rule."""
    start = {each.id: each.node for each in snapshot.workloads}
    groups = [(key,) for key in start]
    for rule in snapshot.rules:
        if rule.kind == "together":
            groups += [part for size in (2, 3, 4) for part in combinations(rule.workloads, size)]
    seen, queue = {tuple(start.values()): start}, [start]
    for where in queue:
        for group, target in product(groups, snapshot.node_by_name):
            arriving = dict.fromkeys(group, target)
            if (key := tuple((after := where | arriving).values())) in seen:
                continue
            unsafe = any(any(move_faults(snapshot, where, arriving, each)) for each in group)
            if not unsafe and not split_rules(snapshot, where, after):
                seen[key] = after
                queue.append(after)
    return queue


def on(snapshot, where, host):
    return [each for each in snapshot.workloads if where[each.id] == host.name]


def prefers(workload, name):
    return all(name in pin.nodes for pin in workload.pins)


def keeps(snapshot, planned, other, loose):
    """No drain, limit, rule or pin is worse than in the planned placement."""
    for each in snapshot.workloads:
        here, there = planned[each.id], other[each.id]
        closed = snapshot.node_by_name[there].state == "maintenance" or not is_allowed(each, there)
        if here != there and (closed or (loose and prefers(each, here) and not prefers(each, there))):
            return False
    for host in snapshot.nodes:
        for mode, resource in passed_limits(host, on(snapshot, other, host)):
            then, now = (
                sum(w.amounts(mode)[resource] for w in on(snapshot, x, host)) for x in (planned, other)
            )
            if now > then:
                return False
    return not any(
        is_worse(snapshot, rule, planned, other) for rule in snapshot.rules if rule.strict or loose
    )


def is_worse(snapshot, rule, planned, other):
    if rule.kind == "apart" and rule.strict:
        before = heads(snapshot, rule, planned)
        return any(
            n > max(before[key], rule.max_per_domain) for key, n in heads(snapshot, rule, other).items()
        )
    return is_broken(snapshot, rule, other) and not is_broken(snapshot, rule, planned)


def request_of(snapshot, goal, entry):
    """Whether a placement does what the entry leaves undone, and whether loose rules and pins count."""
    if entry.rule:
        rule = next(rule for rule in snapshot.rules if rule.name == entry.rule)
        return lambda where: not is_broken(snapshot, rule, where), not rule.strict
    if entry.workload and has(entry.reason, Wrong.NOT_PREFERRED):
        return lambda where: prefers(snapshot.workload_by_id[entry.workload], where[entry.workload]), True
    if entry.workload:
        return lambda where: where[entry.workload] != entry.node, False
    if entry.node:
        host = snapshot.node_by_name[entry.node]
        overrun = entry.reason.find(Wrong.OVER_LIMIT)
        limit = overrun["mode"], overrun["resource"]
        return lambda where: limit not in passed_limits(host, on(snapshot, where, host)), False

    def is_balanced(where):
        own = [entry.reason.find(Wrong.IMBALANCE)["resource"]]
        resources = goal.balance if has(entry.reason, Left.IMPOSSIBLE_WITH_OTHERS) else own
        after = snapshot.with_placement(where)
        return all(spread(compared_loads(after, goal.mode, name)) <= goal.tolerance for name in resources)

    return is_balanced, True


def tangled_case(seed):
    """Tiny, with more rules than a sensible cluster has."""
    snapshot, goal = random_case(seed, most_nodes=3, most_guests=5)
    rng, keys = random.Random(seed), list(snapshot.workload_by_id)
    rules = [
        Rule(
            name=f"t{index}",
            kind=rng.choice(["apart", "apart", "together"]),
            workloads=tuple(rng.sample(keys, rng.randint(2, min(len(keys), 3)))),
            strict=rng.random() < 0.8,
            topology="zone" if rng.random() < 0.2 else None,
        )
        for index in range(rng.randint(0, 3) if len(keys) > 1 else 0)
    ]
    return replace(snapshot, rules=(*snapshot.rules, *rules)), goal


def refuted(snapshot, goal, planned, entries, placements):
    for entry in entries:
        assert entry.proven == bool({Left.IMPOSSIBLE, Left.IMPOSSIBLE_WITH_OTHERS} & {*kinds(entry.reason)})
        is_done, loose = request_of(snapshot, goal, entry)
        if entry.proven and any(is_done(one) and keeps(snapshot, planned, one, loose) for one in placements):
            yield entry.reason


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (100, 200, 300))])
def test_no_proof_is_refuted_wherever_a_plan_ends(first):
    """A random reachable placement stands for a plan that missed what can be done."""
    verdicts = []
    for seed in range(first, first + 100):
        snapshot, goal = tangled_case(seed)
        placements = reachable(snapshot)
        for planned in (placements[0], random.Random(seed).choice(placements)):
            entries = leftovers(snapshot.with_placement(planned), goal, never_balanced=False, cut_short=None)
            assert list(refuted(snapshot, goal, planned, entries, placements)) == [], seed
            verdicts += [entry.proven for entry in entries]
    assert min(verdicts.count(True), verdicts.count(False)) > 50


@pytest.mark.parametrize("first", [1000, pytest.param(1020, marks=pytest.mark.slow)])
def test_no_proof_in_a_real_plan_is_refuted(first):
    for seed in range(first, first + 20):
        snapshot, goal = tangled_case(seed)
        plan, placements = make_plan(snapshot, goal), reachable(snapshot)
        planned = placements[0] | plan.destinations
        assert list(refuted(snapshot, goal, planned, plan.unresolved, placements)) == [], seed


@pytest.mark.parametrize(
    "parts",
    [
        [guest("moved", "a", 12, drain_only=True), guest("rest", "c", 85, movable=False)],
        [guest("moved", "c", 12), node("c", state="cordoned")],
    ],
)
def test_a_move_that_cannot_be_taken_back_proves_nothing_about_other_plans(parts):
    stay = [node("a", state="maintenance"), guest("left", "a", 50), guest("held", "b", 45, movable=False)]
    snapshot = cluster("b c", *stay, *parts)
    assert any("a" not in where.values() for where in reachable(snapshot))
    after = snapshot.with_placement({"moved": "b"})
    [entry] = leftovers(after, Goal(balance=()), never_balanced=False, cut_short=None)
    assert (entry.workload, entry.proven) == ("left", False)
