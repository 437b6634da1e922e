"""On random clusters, with failover, threshold, pressure, fill, consolidation and ceilings in any mix."""

import random
from dataclasses import replace

import pytest

from tests.support.ceilings import overcommitted, overfilled, with_ceilings
from tests.support.clusters import random_case
from tests.support.judging import faults
from tests.support.planning import make_plan
from tests.support.restarts import without_headroom
from tests.support.seeds import seeds
from trimtab.model.pressure import Limits, PressureGoal
from trimtab.model.snapshot import Pressure

BY_PRESSURE = PressureGoal(nodes={"memory": Limits(full=5, some=10, spikes=30)})


def mixed_case(seed):
    rng = random.Random(f"mix {seed}")
    snapshot, goal = random_case(seed, most_nodes=5, most_guests=10)
    shrink, given = rng.choice([0.4, 0.7, 1]), rng.choice([1, 1, 1.5, 3])

    def sized(workload):
        used = {"memory": workload.used["memory"] * shrink, "cpu": workload.used["cpu"] * 2}
        return replace(
            workload, used=used, assigned={**used, "memory": used["memory"] * rng.uniform(1, given)}
        )

    def stalled(node):
        level = rng.choice([0, 1, 40])
        return replace(
            node, pressure={"memory": Pressure(some=level, full=level, some_spikes=level, full_spikes=level)}
        )

    nodes, workloads = tuple(map(stalled, snapshot.nodes)), tuple(map(sized, snapshot.workloads))
    snapshot = replace(snapshot, nodes=nodes, workloads=workloads, quorums=())
    consolidate = rng.random() < 0.35
    goal = replace(
        goal,
        tolerance=max(goal.tolerance, 5),
        failover=rng.choice([0, 1, 1, 2]),
        threshold=rng.choice([None, None, 40, 80]),
        pressure=rng.choice([None, None, BY_PRESSURE]),
        consolidate=consolidate,
        fill=rng.choice([None, 60, 85]),
        max_moves=rng.choice([None, None, None, 1, 2]),
        drain=(rng.choice(nodes).name,) if not consolidate and rng.random() < 0.3 else (),
    )
    return with_ceilings(snapshot) if rng.random() < 0.8 else snapshot, goal


def closed(snapshot, names, state):
    nodes = (
        replace(n, state=state) if n.name in names and n.state != "offline" else n for n in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))


def test_a_consolidation_says_so_if_its_relief_lets_the_next_one_spare_a_node():
    plan = make_plan(*mixed_case(221))
    assert (plan.switch_off, plan.cut_short) == ((), "order")


@pytest.mark.parametrize("seed", seeds(0, 10, 50, 400))
def test_every_mix_of_goals_keeps_every_promise(seed):
    snapshot, goal = mixed_case(seed)
    plan = make_plan(snapshot, goal)
    spared = plan.switch_off or ()
    needed = {
        node.name for node in closed(snapshot, goal.drain, "maintenance").nodes if node.state == "maintenance"
    }
    after = snapshot.with_placement(plan.destinations)

    assert faults(closed(snapshot, (*goal.drain, *spared), "maintenance"), plan) == []
    assert {each.node for each in after.workloads}.isdisjoint(spared)
    assert not [
        m for m in plan.moves if m.source in spared and snapshot.workload_by_id[m.workload].drain_only
    ]
    if snapshot.nodes[0].ceilings:
        assert overfilled(snapshot, plan, () if goal.consolidate else needed) == []
        if not (needed or overcommitted(snapshot)):
            assert overcommitted(after) == set()
    if fill := goal.fill or (80 if spared else None):
        for name in set(plan.destinations.values()):
            before, now = (
                sum(w.used["memory"] for w in one.workloads if w.node == name) for one in (snapshot, after)
            )
            node = snapshot.node_by_name[name]
            assert now <= before or now + node.overhead["memory"] <= node.capacity["memory"] * fill / 100 + 1
    if goal.failover and all(move.purpose in ("balance", "failover") or spared for move in plan.moves):
        lost = without_headroom(closed(after, spared, "offline"), goal.failover)
        assert lost <= without_headroom(
            snapshot if spared else closed(snapshot, goal.drain, "maintenance"), goal.failover
        )
    # Moves leave the recorded pressure as it is.
    if plan.moves and not (plan.cut_short or (goal.pressure and not goal.consolidate)):
        assert make_plan(after, goal).moves == []
