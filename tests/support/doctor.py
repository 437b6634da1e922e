"""Reads what `doctor --json` prints, and compares a cluster with its replay."""

import json

from tests.support.causes import kinds
from tests.support.command import trimtab_in_process
from trimtab.cli import inputs
from trimtab.text.json import to_json


def results(report, check, status=None):
    return [one for one in report["checks"] if one["check"] == check and status in (None, one["status"])]


def statuses(report, check):
    return {one["status"] for one in results(report, check)}


def found(report, check):
    return kinds([one["cause"] for one in results(report, check) if "cause" in one])


def commands(report, check):
    return [command for one in results(report, check) for command in one["commands"]]


def nameless(snapshot, *plans):
    """What must be the same in disguise. Nodes and workloads go by their place in the snapshot."""
    nodes = {node["name"]: at for at, node in enumerate(snapshot["nodes"])}
    ids = {one["id"]: at for at, one in enumerate(snapshot["workloads"])}

    def places(named):
        return sorted(
            nodes[name] for name in (snapshot["node_sets"][named] if isinstance(named, str) else named)
        )

    def workload(one):
        pins = [(places(pin["nodes"]), pin["strict"], kinds(pin.get("cause"))) for pin in one["pins"]]
        amounts = [list(one[mode].values()) for mode in ("used", "assigned")]
        return (
            nodes[one["node"]],
            one["movable"],
            one["drain_only"],
            one["cost"],
            kinds(one.get("cause")),
            amounts,
            pins,
        )

    def moves(plan):
        return [[(ids[one["workload"]], nodes[one["to"]]) for one in wave] for wave in plan["waves"]]

    return {
        "nodes": [
            (one["state"], list(one["capacity"].values()), one["overhead"]) for one in snapshot["nodes"]
        ],
        "workloads": list(map(workload, snapshot["workloads"])),
        "rules": sorted(
            (one["kind"], one["strict"], sorted(map(ids.get, one["workloads"]))) for one in snapshot["rules"]
        ),
        "warnings": sorted(kinds(snapshot.get("warning_causes"))),
        "plans": list(map(moves, plans)),
    }


def replay(bundle, *arguments, **options):
    return json.loads(trimtab_in_process(*arguments, "--snapshot", bundle, "--json", **options).stdout)


def saved_snapshot(bundle):
    return to_json(inputs.cluster(None, bundle, ()).observe())
