"""Rules and pins that are violated. One that is only a preference is no trouble, unless it costs a backup."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from trimtab.model.cause import Cause, Named, Reason, is_kind
from trimtab.model.kinds.backups import BackupIs
from trimtab.model.kinds.problems import NextStep, Trouble
from trimtab.model.problem import Problem, problem
from trimtab.model.snapshot import Pin, Rule, Snapshot
from trimtab.planning.health.scene import Scene
from trimtab.planning.placement import Placement
from trimtab.planning.unmet_goals import findings


def broken_rules(scene: Scene, placement: Placement) -> Iterator[Problem]:
    known, step = scene.snapshot.workload_by_id, Cause(NextStep.SEE_REPAIR)
    off = {node.name for node in scene.snapshot.nodes if node.is_off}  # an outage says all
    misplaced: dict[tuple[str, bool], dict[Named, Reason]] = defaultdict(dict)
    for found in findings(placement, replace(scene.goal, balance=())):
        entry, subject = found.entry, found.subject
        if isinstance(subject, Rule):
            members = [known[key] for key in subject.members if key in known]
            yield problem(
                "rule-broken",
                subject.name,
                "warning" if subject.strict else "info",
                entry.reason,
                step,
                nodes=sorted({one.node for one in members}),
                workloads=(one.named for one in members),
            )
        elif isinstance(subject, Pin) and entry.workload and entry.node and entry.node not in off:
            is_trouble = subject.strict or _costs_backup(scene.snapshot, subject)
            misplaced[entry.node, is_trouble][known[entry.workload].named] = entry.reason
    for (node, is_trouble), whys in misplaced.items():
        what = Cause(Trouble.ON_WRONG_NODE, workloads=whys, node=node)
        yield problem(
            "rule-broken",
            f"{'pins' if is_trouble else 'preferences'}/{node}",
            "warning" if is_trouble else "info",
            Cause.all(what, Cause.all(*whys.values(), most=1)),
            step,
            nodes=[node],
            workloads=whys,
        )


def _costs_backup(snapshot: Snapshot, pin: Pin) -> bool:
    """While the nodes of its jobs are out of service, that is part of their maintenance."""
    nodes = (node for node in snapshot.nodes if node.name in snapshot.nodes_of(pin))
    return is_kind(pin.reason, BackupIs.BACKUP_ON_SOME_NODES) and any(one.state == "online" for one in nodes)
