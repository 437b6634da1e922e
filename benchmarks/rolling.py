"""Rolls and consolidates seeded clusters, every guest made movable, and has the referee judge each step.

python -m benchmarks.rolling [--seeds N] [--failover K] [--at-once N] [FAMILY ...]
"""

import argparse
import json
import time
from dataclasses import dataclass, replace

from benchmarks.cases import FAMILIES, Family, Json, make_case
from benchmarks.referee import judge
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning import planner
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import Roll, next_step, plan_roll
from trimtab.text.json import to_json


@dataclass
class Rolled:
    roll: Roll
    moves_per_guest: float
    faults: int  # unsafe steps, and guests left on a group
    seconds: float  # of processor time, to find the groups
    halved: int = 0  # groups that no longer fitted in their turn


def movable_case(family: Family, seed: int) -> Json:
    case = make_case(family, seed)
    for workload in case["workloads"]:
        workload["movable"] = True
    return case


def faults(case: Json, before: Snapshot, plan: Plan) -> int:
    closed = {"state": "maintenance"}
    state = case | {
        "nodes": [node | closed if node["name"] in plan.goal.drain else node for node in case["nodes"]],
        "workloads": [each | {"node": before.workload_by_id[each["id"]].node} for each in case["workloads"]],
    }
    verdict = judge(state, to_json(plan), [])
    return int(verdict["faults"] + verdict["open"].get("on_maintenance", 0))


def rolled(case: Json, goal: Goal, at_once: int = 1) -> Rolled:
    snapshot, began = parse_snapshot(json.dumps(case).encode()), time.process_time()
    roll = plan_roll(snapshot, goal, snapshot.node_by_name, at_once)
    result = Rolled(roll, 0, 0, time.process_time() - began)
    groups, done = roll.groups, ()
    while groups:
        step = next_step(
            snapshot, goal, groups, done, lambda goal, seen=snapshot: planner.plan(seen, PlanRequest(goal))
        )
        result.faults += faults(case, snapshot, step.plan) + len(step.objections)
        result.moves_per_guest += len(step.plan.moves) / len(snapshot.workloads)
        result.halved += len(step.groups) - len(groups)
        snapshot = snapshot.with_placement(step.plan.destinations)
        groups, done = step.groups[1:], done + step.groups[0]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=["home", "office", "new-nodes", "datacenter"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--failover", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=1)
    options = parser.parse_args()
    for name in options.families:
        for seed in range(1, options.seeds + 1):
            case, goal = movable_case(FAMILIES[name], seed), Goal(failover=options.failover)
            result = rolled(case, goal, options.at_once)
            snapshot, began = parse_snapshot(json.dumps(case).encode()), time.process_time()
            plan = planner.plan(snapshot, PlanRequest(replace(goal, consolidate=True)))
            seconds = time.process_time() - began
            sizes, blocked = (
                [len(group) for group in result.roll.groups],
                {e.node for e in result.roll.blocked},
            )
            print(
                f"{name} {seed}: {len(sizes)} groups of up to {max(sizes, default=0)} "
                f"in {result.seconds:.1f} s, {len(blocked)} blocked, "
                f"{result.halved} halved, {result.moves_per_guest:.3f} moves per guest, "
                f"{result.faults} faults; "
                f"{len(plan.switch_off or ())} off in {seconds:.1f} s, {faults(case, snapshot, plan)} faults",
                flush=True,
            )


if __name__ == "__main__":
    main()
