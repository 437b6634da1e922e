"""Which sets of nodes are tried as failures. The choice does not depend on where workloads are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice
from math import comb

from trimtab.model.snapshot import Snapshot
from trimtab.planning.failover.outage import Failure

MOST_SETS = 1_000  # of several nodes, for all of them to be tried
MOST_FAILED_NODES = 12_000  # in all the sets of a selection


@dataclass(frozen=True, slots=True)
class Failures:
    tried: list[Failure]  # each node alone comes first
    selection: str | None = None  # says which were tried, if not all


def failures_of(snapshot: Snapshot, at_once: int) -> Failures:
    """Smaller sets count too: a group that fails as a whole can be easier to restart than a part of it."""
    alone: list[Failure] = [(node.name,) for node in snapshot.nodes]
    up = [node.name for node in snapshot.nodes if node.state != "offline"]
    size = min(at_once, len(up))
    every = chain.from_iterable(combinations(up, count) for count in range(2, size + 1))
    if len(sets := list(islice(every, MOST_SETS + 1))) <= MOST_SETS:
        return Failures(alone + sets)
    position = {name: index for index, name in enumerate(up)}
    by_size = sorted(up, key=lambda name: -snapshot.node_by_name[name].capacity.get("memory", 0))
    hardest = islice(_hardest(by_size, size), max(MOST_FAILED_NODES // size, 1))
    sets = list(dict.fromkeys(tuple(sorted(each, key=position.__getitem__)) for each in hardest))
    selection = (
        f"there are too many sets of {size:,} nodes to try all: besides each node alone, {len(sets):,} were "
        "tried, made of the nodes with the most memory and of each other node with those"
    )
    return Failures(alone + sets, selection)


def nodes_in(failures: Iterable[Failure]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(failures)))


def _hardest(by_size: list[str], size: int) -> Iterator[Failure]:
    for name in by_size[size - 1 :]:
        yield (*by_size[: size - 1], name)
    largest = size
    while largest < len(by_size) and comb(largest + 1, size) <= MOST_SETS // 2:
        largest += 1
    yield from combinations(by_size[:largest], size)
