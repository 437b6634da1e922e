"""Keeps a search from undoing restarts that work, by writing them into the snapshot as limits and holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from trimtab.model.goal import Goal, Hold
from trimtab.model.snapshot import Mode, Node, Snapshot
from trimtab.planning.failover.outage import Failure
from trimtab.planning.placement import Placement
from trimtab.planning.rules import demand
from trimtab.planning.scope import scoped

REASON = "that keeps failover headroom"


class Reservations:
    """Failures are alternatives, so a node keeps free the most that one of them needs, not their sum."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._placement = snapshot, Placement(snapshot)
        self._room: dict[tuple[str, Mode, str], float] = {}
        self._holds: dict[Hold, None] = {}
        self._strikes: Counter[Failure] = Counter()

    def protect(
        self, failure: Failure, restarts: Mapping[str, str], stranded: Iterable[str], moves: Mapping[str, str]
    ) -> None:
        """`restarts` work now, and `moves` would strand some workloads.

        Only those are provided for at first, which leaves the search freest. If the same failure is lost
        again, all of its restarts are.
        """
        self._strikes[failure] += 1
        keys = list(stranded)
        if self._strikes[failure] > 1:
            keys += [*restarts, *(key for key, node in moves.items() if node in failure)]
        keys = list(dict.fromkeys(keys))
        self._keep_room({key: restarts[key] for key in keys if key in restarts})
        for key in keys:
            if key not in restarts and key in moves:
                self._holds[Hold(workload=key, node=moves[key], reason=REASON)] = None
            rules = (rule for rule in self._placement.rules_of(key) if rule.strict and key in restarts)
            for partner in (each for rule in rules for each in rule.members if each in moves):
                self._holds[Hold(workload=partner, node=moves[partner], reason=REASON)] = None

    def applied(self) -> Snapshot:
        snapshot = replace(self._snapshot, nodes=tuple(map(self._lowered, self._snapshot.nodes)))
        return scoped(snapshot, Goal(holds=tuple(self._holds)))

    def _keep_room(self, restarts: Mapping[str, str]) -> None:
        needed: dict[tuple[str, Mode, str], float] = {}
        for key, node in restarts.items():
            for mode, limits in self._snapshot.node_by_name[node].limits.items():
                for resource in limits:
                    amount = demand(self._snapshot.workload_by_id[key], mode, resource) or 0.0
                    needed[node, mode, resource] = needed.get((node, mode, resource), 0.0) + amount
        for place, amount in needed.items():
            self._room[place] = max(self._room.get(place, 0.0), amount)

    def _lowered(self, node: Node) -> Node:
        def limit_of(mode: Mode, resource: str, limit: float) -> float:
            if not (kept := self._room.get((node.name, mode, resource))):
                return limit
            # Never below what it holds, or the search would set out to relieve it.
            return min(max(limit - kept, self._placement.total(node.name, mode, resource)), limit)

        limits = {
            mode: {resource: limit_of(mode, resource, limit) for resource, limit in each.items()}
            for mode, each in node.limits.items()
        }
        return replace(node, limits=limits)
