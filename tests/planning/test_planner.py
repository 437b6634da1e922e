"""The pipeline: what it takes from a snapshot, what an objective may do, and that every plan is final."""

import json
import random
from dataclasses import replace

import pytest

from tests.planning.test_combinations import BY_PRESSURE, mixed_case
from tests.support.causes import has, kinds, remedies
from tests.support.clusters import GIB, cluster, guest, guests, node, together
from tests.support.judging import faults
from tests.support.planning import make_plan
from tests.support.seeds import seeds
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Held, Summary
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import BrakeState, Exclusion, Replacement
from trimtab.planning.scope import apply_goal
from trimtab.planning.stages.replacement import with_vetting_recorded
from trimtab.text.json import to_json


class QuietNode:
    """An objective that the planner has never heard of: a0 is to leave a."""

    heeds_threshold = False

    def problems(self, snapshot, goal):
        return [Unresolved(workload="a0", reason="it is loud")] * (snapshot.workload_by_id["a0"].node == "a")

    def propose(self, snapshot, request, solve):
        elsewhere = (
            replace(one, allowed_nodes=("b", "c")) if one.id == "a0" else one for one in snapshot.workloads
        )
        return solve(replace(snapshot, workloads=tuple(elsewhere)), request.with_goal(balance=()))


def saved(snapshot):
    return parse_snapshot(json.dumps(to_json(snapshot)).encode())


def test_a_new_objective_gets_every_stage_and_the_verdict():
    snapshot = replace(cluster("a b c", *guests(a=[30, 30, 30], c=[50])), brake=BrakeState(barred=("b",)))
    plan = make_plan(snapshot, Goal(), objective=QuietNode())
    assert plan.destinations == {"a0": "c"}
    assert kinds(plan.verdict) == [Summary.NODES_BARRED, Summary.MOVES_PLANNED]
    assert make_plan(snapshot, Goal(max_moves=0), objective=QuietNode()).cut_short == "budget"


def test_a_saved_pause_stops_all_but_a_drain():
    snapshot = saved(replace(cluster("a b", *guests(a=[20, 20])), brake=BrakeState(paused=True)))
    plan = make_plan(snapshot, Goal())
    assert (plan.moves, kinds(plan.verdict)[0]) == ([], Held.OPTIONAL_MOVES_STOPPED)
    assert len(make_plan(snapshot, Goal(drain=("a",))).moves) == 2


def test_what_the_brake_holds_moves_only_for_a_drain_that_a_person_asks_for():
    snapshot = saved(
        replace(cluster("a b", guest("x", "a", 5, movable=False)), brake=BrakeState(held=("x",)))
    )
    assert make_plan(snapshot, Goal(drain=("a",))).moves == []
    assert make_plan(snapshot, Goal(drain=("a",)), retry_held=True).destinations == {"x": "b"}


def test_a_saved_snapshot_has_its_platforms_budget_and_cooldowns():
    replacement = Replacement(most_moves=1, cooldowns=(Exclusion(workload="a0", reason="it missed"),))
    snapshot = saved(replace(cluster("a b", *guests(a=[15, 10, 10, 10, 10])), replacement=replacement))
    plan = make_plan(snapshot, Goal())
    assert (len(plan.moves), plan.cut_short, "a0" in plan.destinations) == (1, "budget", False)
    assert len(make_plan(snapshot, Goal(max_moves=9)).moves) == 1
    assert len(make_plan(snapshot, Goal(max_moves=9), own_budget=True).moves) == 3
    assert len(make_plan(snapshot, Goal(drain=("a",))).moves) == 5


def test_what_the_live_platform_would_not_steer_is_recorded_for_the_saved_plan():
    def vet(moves, leaving):
        return [Hold(workload="a0", reason="it would come back") for move in moves if move.workload == "a0"]

    snapshot = replace(cluster("a b", *guests(a=[20, 10, 10])), replacement=Replacement(most_moves=9))
    live = make_plan(snapshot, Goal(), vet=vet)
    assert live.destinations.keys() == {"a1", "a2"} != make_plan(snapshot, Goal()).destinations.keys()
    recorded = saved(with_vetting_recorded(snapshot, live))
    assert make_plan(recorded, Goal()) == live
    assert not make_plan(recorded, Goal(drain=("a",))).undrained


def test_a_group_that_our_own_move_split_is_reunited_even_with_repairs_off():
    snapshot, goal = cluster("a b", *guests(a=[5], b=[5]), together("a0", "b0")), Goal(repair_rules=False)
    assert make_plan(snapshot, goal).moves == []
    plan = make_plan(saved(replace(snapshot, moved_ahead=("b0",))), goal)
    assert (len(plan.moves), plan.goal) == (1, goal)
    assert has(plan.verdict, Summary.REUNITES, rules=["together"])


def test_a_consolidation_that_leaves_more_for_the_next_plan_is_cut_short():
    snapshot = replace(cluster("a b c d", *guests(a=[8], b=[8], c=[8], d=[8])), quorums=())
    plan = make_plan(snapshot, Goal(consolidate=True, max_moves=1))
    assert (len(plan.moves), plan.cut_short) == (1, "budget")
    assert remedies(plan.verdict) == [("search.max_moves", None)]
    assert make_plan(snapshot, Goal(consolidate=True, max_moves=3)).cut_short is None


def unequal_case(seed):
    """Nodes of many sizes, on which the first choice of nodes to spare is often not the last."""
    rng = random.Random(f"unequal {seed}")
    nodes = [
        node(f"n{index}", rng.choice([32, 64, 128, 256]), rng.choice([4, 16, 32]))
        for index in range(rng.randint(4, 7))
    ]
    parts = [
        guest(
            f"{one.name}-{index}",
            one.name,
            round(one.capacity["memory"] / GIB * rng.uniform(0.03, 0.25)),
            rng.choice([0, 0.5, 1]),
        )
        for one in nodes
        for index in range(rng.randint(1, 3))
    ]
    return replace(cluster("", *nodes, *parts), quorums=())


def test_a_consolidation_is_cut_short_also_where_the_next_plan_could_not_afford_more():
    snapshot = replace(cluster("a b c", *guests(a=[8, 8], b=[8, 8], c=[8])), quorums=())
    plan = make_plan(snapshot, Goal(consolidate=True, max_moves=1))
    assert (plan.switch_off, plan.cut_short) == (("c",), "budget")


def test_a_consolidation_takes_in_the_next_plan_and_trades_no_empty_node_for_another():
    snapshot, goal = unequal_case(3131), Goal(consolidate=True, fill=70, failover=1)
    plan = make_plan(snapshot, goal)
    assert plan.switch_off == ("n3", "n4", "n6")
    # Only once they are empty would these nodes be missed in a failure.
    assert sorted(move.purpose for move in plan.moves) == ["drain"] * 4 + ["failover"]
    assert make_plan(snapshot.with_placement(plan.destinations), goal).moves == []


def case_for(objective, seed):
    snapshot, goal = mixed_case(seed)
    goal = replace(goal, consolidate=False, pressure=None)
    if objective == "consolidate":
        return unequal_case(seed), Goal(
            consolidate=True, fill=70, failover=seed % 3 // 2, max_moves=goal.max_moves
        )
    if objective == "failback":
        rng = random.Random(seed)
        away = {one.id: rng.choice(snapshot.nodes).name for one in snapshot.workloads[::2]}
        return snapshot, replace(goal, drain=(), bring_back=away)
    return snapshot, replace(goal, pressure=BY_PRESSURE) if objective == "pressure" else goal


@pytest.mark.parametrize("seed", seeds(0, 6, 18, 150))
@pytest.mark.parametrize("objective", ["balance", "pressure", "consolidate", "failback"])
def test_a_second_plan_has_no_moves_unless_the_first_was_cut_short(objective, seed):
    snapshot, goal = case_for(objective, seed)
    plan = make_plan(snapshot, goal)
    assert faults(apply_goal(snapshot, plan.goal), plan) == []
    # Pressure cannot be worked out. Where a move has changed it, it is unknown until it is measured again.
    changed = {name for move in plan.moves for name in (move.source, move.target)}
    nodes = tuple(replace(one, pressure=None) if one.name in changed else one for one in snapshot.nodes)
    if plan.moves and not plan.cut_short:
        assert make_plan(replace(snapshot.with_placement(plan.destinations), nodes=nodes), goal).moves == []
