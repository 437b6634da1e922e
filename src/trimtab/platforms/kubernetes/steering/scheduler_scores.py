"""How the default scheduler profile ranks the nodes for one pod. Pure."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

HOSTNAME = "kubernetes.io/hostname"
FULL = 100
TAINT_WEIGHT = 3
PREFERENCE_WEIGHT = 2  # of node affinity, pod affinity and spread alike


class FeasibleNode(NamedTuple):
    """A node that the pod's required node affinity allows. A tuple, as a plan copies many thousands."""

    name: str
    labels: Mapping[str, str]
    feasible: bool = True  # one that is not still counts towards spread
    shares: tuple[float, ...] = ()  # of CPU and memory that are requested once the pod is there
    exact_shares: tuple[float, ...] = ()  # the same, with no default for pods that request nothing
    soft_taints: int = 0  # that the pod does not tolerate
    node_affinity: int = 0  # the sum of the weights of the preferred terms that match
    pod_affinity: int = 0  # the same, less those of anti-affinity


@dataclass(frozen=True, slots=True, kw_only=True)
class SoftSpread:
    """A topology spread that the scheduler scores and does not enforce."""

    topology: str
    max_skew: int
    peers: Mapping[str, int]  # the pods that it counts, by node
    declared: bool = False  # by the pod, and no default: a node without the label then comes last


def scores(candidates: Sequence[FeasibleNode], spreads: Sequence[SoftSpread]) -> dict[str, float]:
    """For the feasible nodes. Only the differences mean anything."""
    feasible = [node for node in candidates if node.feasible]
    taints = _of_the_highest([node.soft_taints for node in feasible])
    liked = _of_the_highest([node.node_affinity for node in feasible])
    lowest = min((node.pod_affinity for node in feasible), default=0)
    company = _of_the_highest([node.pod_affinity - lowest for node in feasible])
    crowding = _crowding(candidates, spreads)
    return {
        node.name: _room(node)
        - TAINT_WEIGHT * taints[index]
        + PREFERENCE_WEIGHT * (liked[index] + company[index] - crowding[index])
        for index, node in enumerate(feasible)
    }


def _room(node: FeasibleNode) -> float:
    """For being empty, and for being as full of one resource as of the other."""
    shares, exact = node.shares or (1,), node.exact_shares or (1,)
    fullness = sum([min(share, 1) for share in shares]) / len(shares)
    return FULL * (1 - fullness) + FULL * (1 - (min(max(exact), 1) - min(*exact, 1)) / 2)


def _crowding(candidates: Sequence[FeasibleNode], spreads: Sequence[SoftSpread]) -> list[float]:
    feasible = [node for node in candidates if node.feasible]
    sums = [0.0] * len(feasible)
    for spread in spreads:
        counts: Counter[str | None] = Counter()
        for node in candidates:
            counts[_domain(node, spread)] += spread.peers.get(node.name, 0)
        domains = [_domain(node, spread) for node in feasible]
        weight = math.log(len(set(domains)) + 2)
        for index, node in enumerate(feasible):
            if spread.topology in node.labels:
                sums[index] += counts[domains[index]] * weight + spread.max_skew - 1
    needed = {spread.topology for spread in spreads if spread.declared}
    counted = [needed <= node.labels.keys() for node in feasible]
    scaled = _of_the_highest([round(total) * counts for total, counts in zip(sums, counted, strict=True)])
    worst = FULL + min((value for value, counts in zip(scaled, counted, strict=True) if counts), default=0)
    return [value if counts else worst for value, counts in zip(scaled, counted, strict=True)]


def _domain(node: FeasibleNode, spread: SoftSpread) -> str | None:
    return node.name if spread.topology == HOSTNAME else node.labels.get(spread.topology)


def _of_the_highest(values: Sequence[int]) -> list[float]:
    highest = max(values, default=0)
    return [FULL * value / highest if highest else 0 for value in values]
