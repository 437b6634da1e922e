"""Only the band's width is given, so a bound for one position of it proves nothing. The least of all does."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

from trimtab.planning.search.effort import Effort

Span = tuple[float, float]  # the lowest and the highest foot, as shares of capacity
Region = tuple[Span, ...]  # by balanced dimension

FINEST = 1 / 256  # of all the feet that are possible


@dataclass(frozen=True)
class Positions:
    """Where the band's foot can be."""

    possible: Region
    likely: tuple[float, ...]

    def in_dimension(self, index: int) -> "Positions":
        return Positions((self.possible[index],), (self.likely[index],))

    def least(self, bound: Callable[[Region], float], known: float, splits: int, effort: Effort) -> float:
        """`bound` holds for every foot in a region. The region with the least is halved, again and again.

        The regions always cover all that is possible, so the result holds however early this ends.
        """
        if bound(tuple((foot, foot) for foot in self.likely)) <= known:
            return known
        regions = [(known, 0, self.possible)]
        for _ in effort.progress(splits, 0.1, evenly=False):
            value, depth, region = regions[0]
            rounds, index = divmod(-depth, len(region))
            if 0.5**rounds <= FINEST or value == float("inf"):
                break
            heapq.heappop(regions)
            low, high = region[index]
            for half in ((low, (low + high) / 2), ((low + high) / 2, high)):
                part = (*region[:index], half, *region[index + 1 :])
                heapq.heappush(regions, (max(bound(part), value), depth - 1, part))
        return regions[0][0]
