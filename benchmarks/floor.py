"""Prints a proven lower bound on the cost of solving a snapshot, sharing no code with the planner.

It decides only who leaves: what leaves may arrive anywhere, in any fractions. Needs scipy.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from referee import Replay
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

Json = dict[str, Any]
Row = tuple[dict[int, float], float, float]
WHOLE_UP_TO = 5_000  # workloads; above it, leaving is fractional too


def rule_rows(replay: Replay, column: dict[str, int]) -> Iterator[Row]:
    for rule in replay.rules:
        for a, b in combinations(rule["workloads"], 2):
            beside = replay.home[a] == replay.home[b]
            if beside == (rule["kind"] == "apart"):
                yield {column[a]: 1, column[b]: 1}, 1, np.inf
            elif beside:
                yield {column[a]: 1, column[b]: -1}, 0, 0


def solve(snapshot: Json, balance: list[str], tolerance: float, seconds: float) -> Any:
    """Columns: one `leaves` per workload, then per resource a band's foot and each node's inflow."""
    replay = Replay(snapshot)
    workloads = list(replay.workloads.values())
    column = {workload["id"]: index for index, workload in enumerate(workloads)}
    online = [name for name, node in replay.nodes.items() if node.get("state", "online") == "online"]
    residents = defaultdict(list)
    for workload in workloads:
        residents[workload["node"]].append(workload)
    rows: list[Row] = []

    width = len(workloads)
    for resource in balance:
        foot, width = width, width + 1 + len(online)
        unit = np.mean([replay.nodes[name]["capacity"][resource] for name in online])
        conserved = {column[w["id"]]: -w["used"][resource] / unit for w in workloads}
        for inflow, name in enumerate(online, foot + 1):
            capacity = replay.nodes[name]["capacity"][resource]
            load = replay.total[name, "used", resource] / capacity
            row = {column[w["id"]]: -w["used"][resource] / capacity for w in residents[name]}
            rows.append((row | {inflow: unit / capacity, foot: -1}, -load, tolerance / 100 - load))
            conserved[inflow] = 1
        rows.append((conserved, 0, 0))

    rows += rule_rows(replay, column)
    low, high, cost, whole = np.zeros(width), np.full(width, np.inf), np.zeros(width), np.zeros(width)
    for index, w in enumerate(workloads):
        draining = replay.nodes[w["node"]].get("state") == "maintenance"
        low[index] = draining or w["node"] not in w.get("allowed_nodes", [w["node"]])
        high[index] = w.get("movable", True)
        cost[index], whole[index] = w.get("cost", 1), len(workloads) <= WHOLE_UP_TO
    cells = [(index, col, value) for index, (row, _, _) in enumerate(rows) for col, value in row.items()]
    row_ids, col_ids, values = zip(*cells, strict=True)
    matrix = coo_array((values, (row_ids, col_ids)), shape=(len(rows), width))
    constraint = LinearConstraint(matrix, [row[1] for row in rows], [row[2] for row in rows])
    options = {"time_limit": seconds, "mip_rel_gap": 0.001}
    return milp(cost, constraints=constraint, bounds=Bounds(low, high), integrality=whole, options=options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("--balance", default=["memory"], type=lambda text: text.split(","))
    parser.add_argument("--tolerance", default=5, type=float)
    parser.add_argument("--seconds", default=60, type=float)
    args = parser.parse_args()
    result = solve(json.loads(args.snapshot.read_bytes()), args.balance, args.tolerance, args.seconds)
    bound = result.mip_dual_bound or (result.fun if result.success else None)
    if bound is None:
        raise SystemExit(f"no bound: {result.message}")
    print(json.dumps({"floor": round(bound, 1)}))


if __name__ == "__main__":
    main()
