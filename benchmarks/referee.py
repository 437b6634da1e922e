"""Replays a plan on a snapshot and judges it, sharing no code with the planner."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

Json = dict[str, Any]
SLACK = 1 + 1e-9  # sums of floats differ with their order


class Replay:
    """A cluster whose placement changes wave by wave."""

    def __init__(self, snapshot: Json) -> None:
        self.nodes = {node["name"]: node for node in snapshot["nodes"]}
        self.workloads = {workload["id"]: workload for workload in snapshot["workloads"]}
        self.rules = snapshot.get("rules", [])
        self.home = {key: workload["node"] for key, workload in self.workloads.items()}
        self.strict_apart: dict[str, list[Json]] = defaultdict(list)
        for rule in self.rules:
            if rule["kind"] == "apart" and rule.get("strict", True):
                for key in rule["workloads"]:
                    self.strict_apart[key].append(rule)
        self.total: dict[tuple[str, str, str], float] = defaultdict(float)
        for name, node in self.nodes.items():
            for resource, amount in node.get("overhead", {}).items():
                self.total[name, "used", resource] = amount
        for key, name in self.home.items():
            self._book(key, name, +1)

    def run_wave(self, wave: list[Json]) -> Iterator[str]:
        """Moves in a wave overlap, so a workload holds both of its nodes until the wave ends."""
        arriving: dict[str, str] = {}
        for move in wave:
            key, target = move["workload"], move["to"]
            if key not in self.workloads or target not in self.nodes or key in arriving:
                yield f"{key} -> {target}: unknown, or moved twice in one wave"
                continue
            self._book(key, target, +1)
            for fault in self._faults(move, arriving):
                yield f"{key} -> {target}: {fault}"
            arriving[key] = target
        for key, target in arriving.items():
            self._book(key, self.home[key], -1)
            self.home[key] = target

    def spread(self, mode: str, resource: str) -> float:
        """Percentage points between the fullest and the emptiest online node."""
        loads = [
            100 * self.total[name, mode, resource] / node["capacity"][resource]
            for name, node in self.nodes.items()
            if self._state(name) == "online" and node["capacity"].get(resource)
        ]
        return max(loads, default=0) - min(loads, default=0)

    def is_broken(self, rule: Json) -> bool:
        hosts = {self.home[key] for key in rule["workloads"]}
        return len(hosts) > 1 if rule["kind"] == "together" else len(hosts) < len(rule["workloads"])

    def open_problems(self) -> dict[str, int]:
        found: Counter[str] = Counter()
        for key, name in self.home.items():
            found["on_maintenance"] += self._state(name) == "maintenance"
            found["misplaced"] += name not in self.workloads[key].get("allowed_nodes", [name])
        found["broken_rules"] = sum(map(self.is_broken, self.rules))
        found["over_limit"] = sum(any(self._exceeded(name)) for name in self.nodes)
        return dict(+found)

    def _faults(self, move: Json, arriving: dict[str, str]) -> Iterator[str]:
        key, target = move["workload"], move["to"]
        workload = self.workloads[key]
        if move["from"] != self.home[key] or target == self.home[key]:
            yield f"it is on {self.home[key]}"
        if not workload.get("movable", True) or self._state(self.home[key]) == "offline":
            yield "it may not move"
        if self._state(target) != "online":
            yield f"the target is {self._state(target)}"
        if target not in workload.get("allowed_nodes", [target]):
            yield "the target is not allowed"
        for mode, resource in self._exceeded(target):
            if workload.get(mode, {}).get(resource, 0) > 0:
                yield f"{mode} {resource} passes the limit"
        for rule in self.strict_apart[key]:
            partners = (other for other in rule["workloads"] if other != key)
            if any(target in (self.home[other], arriving.get(other)) for other in partners):
                yield f"it meets a partner of rule {rule['name']}"

    def _exceeded(self, name: str) -> Iterator[tuple[str, str]]:
        for mode, limits in self.nodes[name].get("limits", {}).items():
            for resource, limit in limits.items():
                if self.total[name, mode, resource] > limit * SLACK:
                    yield mode, resource

    def _state(self, name: str) -> str:
        return str(self.nodes[name].get("state", "online"))

    def _book(self, key: str, name: str, sign: int) -> None:
        for mode in ("used", "assigned"):
            for resource, amount in self.workloads[key].get(mode, {}).items():
                self.total[name, mode, resource] += sign * amount


def judge(snapshot: Json, plan: Json, balance: Sequence[str], mode: str = "used") -> Json:
    replay = Replay(snapshot)
    before = {resource: round(replay.spread(mode, resource), 3) for resource in balance}
    held = [r for r in replay.rules if r.get("strict", True) and not replay.is_broken(r)]
    faults = [fault for wave in plan["waves"] for fault in replay.run_wave(wave)]
    faults += [f"rule {rule['name']} held and is now broken" for rule in held if replay.is_broken(rule)]
    moved = [replay.workloads.get(move["workload"], {}) for wave in plan["waves"] for move in wave]
    return {
        "faults": len(faults),
        "first_faults": faults[:5],
        "open": replay.open_problems(),
        "spread_before": before,
        "spread_after": {resource: round(replay.spread(mode, resource), 3) for resource in balance},
        "moves": len(moved),
        "cost": round(sum(workload.get("cost", 1) for workload in moved), 1),
        "waves": len(plan["waves"]),
    }
