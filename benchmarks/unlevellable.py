"""Times the plans for clusters that cannot be levelled, where the search has no goal to stop at."""

import argparse
from collections import Counter

from cases import Json
from plans import Case, header, row


def _by_load(snapshot: Json) -> list[tuple[Json, list[Json]]]:
    """Each node with its guests, the emptiest first."""
    used = Counter[str]()
    for workload in snapshot["workloads"]:
        used[workload["node"]] += workload["used"]["memory"]
    nodes = sorted(snapshot["nodes"], key=lambda node: used[node["name"]] / node["capacity"]["memory"])
    return [(node, [one for one in snapshot["workloads"] if one["node"] == node["name"]]) for node in nodes]


def fixed(snapshot: Json) -> None:
    for guest in _by_load(snapshot)[-1][1]:
        guest["movable"] = False


def pinned(snapshot: Json) -> None:
    node, guests = _by_load(snapshot)[-1]
    for guest in guests:
        guest["allowed_nodes"] = [node["name"]]


def giant(snapshot: Json) -> None:
    snapshot["workloads"][0]["used"]["cpu"] = 0.9 * max(node["capacity"]["cpu"] for node in snapshot["nodes"])


def capped(snapshot: Json) -> None:
    node, guests = _by_load(snapshot)[0]
    node["limits"]["assigned"] = {"cpu": sum(guest["assigned"]["cpu"] for guest in guests) / 3}


CAUSES = {
    "A tolerance of 0": {"tolerance": 0},
    "A tolerance of 0.01": {"tolerance": 0.01},
    "The guests of the fullest node may not move": {"change": fixed},
    "They are pinned to it": {"change": pinned},
    "One guest uses 90% of the largest node's cores": {"change": giant},
    "The emptiest node is limited to a third of the cores assigned on it": {"change": capped},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    seeds = parser.parse_args().seeds
    header("What keeps it from being level", "Time", "Unsafe steps")
    for cause, how in CAUSES.items():
        results = [Case("datacenter", seed, {}, **how).ours() for seed in seeds]
        times = [result.seconds for result in results]
        row(
            cause,
            f"{min(times):.1f} to {max(times):.1f} s",
            sum(one.verdict["faults"] for one in results),
        )


if __name__ == "__main__":
    main()
