"""Seeded, lopsided clusters on the test bed, whose use of memory is unrelated to their requests."""

import random
from dataclasses import dataclass

from tests.platforms.kubernetes.bed import Bed

NODE_MEBIBYTES, OVERHEAD_MEBIBYTES = 32 * 1024, 1024
ZONE = "topology.kubernetes.io/zone"
FULLEST = 0.9
START_SECONDS = 0.5  # long enough for a second eviction to breach a budget


@dataclass(frozen=True)
class Service:
    name: str
    nodes: list[str]
    request: int  # MiB
    use: int
    spec: dict


@dataclass(frozen=True)
class Case:
    nodes: list[str]
    services: list[Service]

    def build(self, bed: Bed) -> None:
        """Every service has a budget that lets one pod be away."""
        bed.reset()
        for zone in range(3):
            bed.nodes(
                *self.nodes[zone::3],
                memory=f"{NODE_MEBIBYTES}Mi",
                cpu=16,
                labels={ZONE: f"zone-{zone}"},
                overhead={"memory": f"{OVERHEAD_MEBIBYTES}Mi"},
            )
        for each in self.services:
            request, uses = f"{each.request}Mi", {"memory": f"{each.use}Mi"}
            bed.deployment(each.name, on=each.nodes, memory=request, uses=uses, spec=each.spec, wait=False)
        bed.settle(seconds=900)
        for each in self.services:
            bed.budget(each.name, maxUnavailable=1)
        bed.kubelet.start_delay["*"] = START_SECONDS
        bed.record.clear()

    def breaches(self, bed: Bed) -> int:
        """How many services ever had two pods away at once, as a watch on the API server saw it."""
        lows = bed.record.lows()
        return sum(lows[each.name] < len(each.nodes) - 1 for each in self.services)


def gap(bed: Bed) -> float:
    """In points, from what the pods really use, whatever trimtab believes."""
    used = [amounts["memory"] for amounts in bed.metrics.node_use().values()]
    return 100 * (max(used) - min(used)) / 2**20 / NODE_MEBIBYTES


def lopsided(seed: int) -> Case:
    """Six nodes and 16 services of 2 to 5 pods, drawn again until the gap is 40 points or more."""
    chance, nodes = random.Random(seed), [f"node-{number}" for number in range(6)]
    while True:
        weights = [chance.uniform(0.1, 1) for _ in nodes]
        services = [
            _service(chance, number, chance.choices(nodes, weights, k=chance.randint(2, 5)), 1400)
            for number in range(16)
        ]
        loads = [_load(services, node) for node in nodes]
        if max(loads) - min(loads) >= 0.4 and max(loads) <= FULLEST:
            return Case(nodes, services)


def wide(seed: int, nodes: int, pods: int) -> Case:
    """Services of 10 pods, dealt out evenly; then a tenth of the nodes give half their pods to another."""
    chance, names = random.Random(seed), [f"node-{number}" for number in range(nodes)]
    seats = [number % nodes for number in range(pods)]
    tenth = nodes // 10
    seats = [seat + tenth if seat < tenth and chance.random() < 0.5 else seat for seat in seats]
    chance.shuffle(seats)
    typical = int(NODE_MEBIBYTES * 0.4 * nodes / pods)
    dealt = [[names[seat] for seat in seats[first : first + 10]] for first in range(0, pods, 10)]
    return Case(names, [_service(chance, number, on, typical) for number, on in enumerate(dealt)])


def _service(chance: random.Random, number: int, nodes: list[str], typical: int) -> Service:
    """Of ten services, two prefer to be apart, one prefers a zone, and one tolerates every taint."""
    name = f"service-{number}"
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
    zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [f"zone-{chance.randrange(3)}"]}]}
    specs = [
        _preferring("podAntiAffinity", {"podAffinityTerm": apart}),
        _preferring("nodeAffinity", {"preference": zone}),
        {"tolerations": [{"operator": "Exists"}]},
        {},
    ]
    spec = chance.choices(specs, [2, 1, 1, 6])[0]
    request, use = typical // chance.choice([1, 2, 4, 8]), int(typical * chance.uniform(0.15, 1.85))
    return Service(name, nodes, request, use, spec)


def _preferring(kind: str, term: dict) -> dict:
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100} | term]}}}


def _load(services: list[Service], node: str) -> float:
    return (OVERHEAD_MEBIBYTES + sum(each.use * each.nodes.count(node) for each in services)) / NODE_MEBIBYTES
