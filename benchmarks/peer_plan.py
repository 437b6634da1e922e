"""Has a peer plan a snapshot, and prints its plan in our format. Runs in that peer's own environment.

A peer that gives no safe order gets one wave for each move, as listed. `seconds` is planning time alone.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from referee import Replay

Json = dict[str, Any]
Waves = list[list[Json]]
ABSOLUTE, MAX, MIN = 1, 1, 2  # rebalancer takes its enums as integers


def move(key: str, source: str, target: str) -> Json:
    return {"workload": key, "from": source, "to": target}


def groups_of(snapshot: Json, kind: str) -> dict[str, list[str]]:
    return {rule["name"]: rule["workloads"] for rule in snapshot["rules"] if rule["kind"] == kind}


def proxlb(snapshot: Json, args: argparse.Namespace) -> Waves:
    import logging

    from proxlb.models.calculations import Calculations
    from proxlb.models.groups import Groups
    from proxlb.utils.proxlb_data import ProxLbData as Data

    logging.disable(logging.CRITICAL)
    calm = {f"pressure_{k}_percent": 0 for k in ("some", "full", "some_spikes", "full_spikes")}
    calm["pressure_hot"] = False
    member: dict[tuple[str, str], list[str]] = defaultdict(list)
    for rule in snapshot["rules"]:
        for key in rule["workloads"]:
            member[rule["kind"], key].append(rule["name"])
    replay, waves = Replay(snapshot), []

    def node_metric(node: Json, resource: str) -> Json:
        total, used = round(node["capacity"].get(resource, 1)), replay.total[node["name"], "used", resource]
        share = 100 * used / total
        return dict(
            calm,
            total=total,
            used=used,
            free=total - used,
            assigned=0,
            assigned_percent=0,
            used_percent=share,
            free_percent=100 - share,
        )

    def guest_metric(workload: Json, resource: str) -> Json:
        return dict(
            calm, total=round(workload["assigned"].get(resource, 0)), used=workload["used"].get(resource, 0)
        )

    deadline = time.monotonic() + args.seconds
    for run in range(30):
        resources = ("cpu", "memory", "disk")
        nodes = {
            name: Data.Node(
                name=name,
                pve_version="9.0.0",
                pressure_hot=False,
                maintenance=node.get("state") == "maintenance",
                **{r: node_metric(node, r) for r in resources},
            )
            for name, node in replay.nodes.items()
        }
        guests = {
            key: Data.Guest(
                name=key,
                id=int(key),
                node_current=replay.home[key],
                node_target=replay.home[key],
                processed=False,
                pressure_hot=False,
                tags=[],
                pools=[],
                ha_rules=[],
                type="vm",
                affinity_groups=member["together", key],
                anti_affinity_groups=member["apart", key],
                ignore=not w.get("movable", True),
                node_relationships_strict=True,
                node_relationships=list(w.get("allowed_nodes", [])),
                **{r: guest_metric(w, r) for r in resources},
            )
            for key, w in replay.workloads.items()
        }
        balancing = {
            "enable": True,
            "balanciness": int(args.tolerance),
            "method": args.balance[0],
            "balance_larger_guests_first": args.larger_first,
        }
        meta = Data.Meta(proxmox_api={"hosts": [], "user": ""}, balancing=balancing, cluster_non_pve9=False)
        data = Data(
            meta=meta,
            nodes=nodes,
            guests=guests,
            pools={},
            ha_rules={},
            groups=Groups.get_groups(guests, nodes),
        )
        for step in (
            Calculations.set_node_assignments,
            Calculations.get_most_free_node,
            Calculations.validate_affinity_map,
            Calculations.relocate_guests_on_maintenance_nodes,
            Calculations.get_balanciness,
            Calculations.relocate_guests,
        ):
            step(data)
        moved = [
            [move(k, g.node_current, g.node_target)]
            for k, g in data.guests.items()
            if g.node_current != g.node_target
        ]
        for wave in moved:
            list(replay.run_wave(wave))
        waves += moved
        if not moved or run + 1 == args.runs or time.monotonic() > deadline:
            break
    return waves


def proxlb_solver(snapshot: Json, args: argparse.Namespace) -> Waves:
    from proxlb_solver import models
    from proxlb_solver.solver import solve_reachable

    workloads = snapshot["workloads"]
    cluster = models.Cluster(
        name="case",
        description="",
        expect=models.Expect(),
        balancing=models.Balancing(
            method="global_smart" if len(args.balance) > 1 else args.balance[0],
            balanciness=3,
            cpu_overcommit=100,
        ),
        nodes=[
            models.Node(
                name=n["name"],
                cpu_total=round(n["capacity"]["cpu"]),
                memory_total=n["capacity"]["memory"],
                maintenance=n.get("state") == "maintenance",
            )
            for n in snapshot["nodes"]
        ],
        vms=[
            models.VM(
                name=w["id"],
                node=w["node"],
                cpu=round(w["assigned"]["cpu"]),
                memory=w["used"]["memory"],
                cpu_usage=w["used"]["cpu"],
            )
            for w in workloads
        ],
        constraints=models.Constraints(
            affinity=[{"name": n, "vms": v} for n, v in groups_of(snapshot, "together").items()],
            anti_affinity=[
                {"name": n, "vms": v, "origin": "pve"} for n, v in groups_of(snapshot, "apart").items()
            ],
            pin=[{"vm": w["id"], "nodes": w["allowed_nodes"]} for w in workloads if "allowed_nodes" in w],
            ignore=[w["id"] for w in workloads if not w.get("movable", True)],
        ),
    )
    _, plan = solve_reachable(cluster, total_time_limit_s=args.seconds)
    return [[move(m.vm, m.source, m.target) for m in step.migrations] for step in plan.steps]


def rebalancer(snapshot: Json, args: argparse.Namespace) -> Waves:
    """Goals in order: every node within the band around the mean, then least cost of moves."""
    from rebalancer import ProblemSolver

    replay = Replay(snapshot)
    workloads, names = replay.workloads, list(replay.nodes)
    leaving = [n for n in names if replay.nodes[n].get("state") == "maintenance"]
    online = [n for n in names if n not in leaving]
    placed: dict[str, list[str]] = {name: [] for name in names}
    for key, name in replay.home.items():
        placed[name].append(key)
    solver = ProblemSolver(service_name="bench", service_scope="bench")
    solver.set_object_name("guest").set_container_name("node").set_assignment(placed).set_log_level("ERR")
    for resource in args.balance:
        capacity = {n: replay.nodes[n]["capacity"][resource] for n in names}
        unit = sum(capacity.values()) / len(names)
        mean = sum(replay.total[n, "used", resource] for n in names) / sum(capacity[n] for n in online)
        solver.add_object_dimension(resource, {k: w["used"][resource] / unit for k, w in workloads.items()})
        solver.add_container_dimension(resource, {n: capacity[n] / unit for n in names})
        for bound, share in ((MAX, mean + args.tolerance / 200), (MIN, mean - args.tolerance / 200)):
            limits = {
                n: (share * capacity[n] - replay.nodes[n].get("overhead", {}).get(resource, 0)) / unit
                for n in online
            }
            solver.add_goal(
                {
                    "capacitySpec": {
                        "name": f"{resource}-{bound}",
                        "scope": "node",
                        "dimension": resource,
                        "bound": bound,
                        "filter": {"itemsWhitelist": online},
                        "limit": {"type": ABSOLUTE, "scopeItemLimits": limits},
                    }
                },
                1000.0,
            )
    solver.add_object_dimension("cost", {k: w["cost"] for k, w in workloads.items()})
    if not args.weight:
        solver.add_goal_boundary()
    solver.add_goal(
        {
            "minimizeMovementSpec": {
                "name": "cost",
                "scope": "node",
                "dimension": "cost",
                "magicScaling": False,
                "doNotNormalize": True,
            }
        },
        args.weight or 1.0,
    )
    if leaving:
        solver.add_constraint({"toFreeSpec": {"name": "drain", "containers": leaving}})
    if apart := groups_of(snapshot, "apart"):
        solver.add_partition("apart", apart)
        solver.add_constraint(
            {
                "groupCountSpec": {
                    "name": "apart",
                    "scope": "node",
                    "partitionName": "apart",
                    "limit": {"type": ABSOLUTE, "globalLimit": 1},
                }
            }
        )
    if together := groups_of(snapshot, "together"):
        solver.add_partition("together", together)
        solver.add_constraint(
            {"colocateGroupsSpec": {"name": "together", "scope": "node", "partitionName": "together"}}
        )
    if fixed := [k for k, w in workloads.items() if not w.get("movable", True)]:
        solver.add_constraint({"avoidMovingSpec": {"name": "fixed", "objects": fixed}})
    pins = [
        {"object": k, "scopeItems": [n for n in names if n not in w["allowed_nodes"]]}
        for k, w in workloads.items()
        if "allowed_nodes" in w
    ]
    if pins:
        solver.add_constraint(
            {"avoidAssignmentsSpec": {"name": "pins", "scope": "node", "assignments": pins}}
        )
    kinds = [{"singleMoveTypeSpec": {}}] + ([{"swapMoveTypeSpec": {}}] if args.swaps else [])
    solver.add_solver({"localSearchSolverSpec": {"moveTypeList": kinds, "solveTime": int(args.seconds)}})
    final = solver.solve()["assignment"]
    return [[move(k, replay.home[k], n)] for k, n in final.items() if n != replay.home[k]]


PEERS = {"proxlb": proxlb, "proxlb-solver": proxlb_solver, "rebalancer": rebalancer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("snapshot", type=Path, help="or -, for one on each line of standard input")
    parser.add_argument("--balance", default=["memory"], type=lambda text: text.split(","))
    parser.add_argument("--tolerance", default=5, type=float)
    parser.add_argument("--seconds", default=30, type=float)
    parser.add_argument("--runs", default=30, type=int, help="proxlb: most runs")
    parser.add_argument("--larger-first", action="store_true", help="proxlb: its option of that name")
    parser.add_argument("--weight", default=0, type=float, help="rebalancer: blend cost into the first goal")
    parser.add_argument("--swaps", action="store_true", help="rebalancer: try swaps too")
    args = parser.parse_args()
    for document in sys.stdin if str(args.snapshot) == "-" else [args.snapshot.read_text()]:
        snapshot, started = json.loads(document), time.monotonic()
        waves = PEERS[args.peer](snapshot, args)
        print(json.dumps({"waves": waves, "seconds": round(time.monotonic() - started, 2)}), flush=True)


if __name__ == "__main__":
    main()
