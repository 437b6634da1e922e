"""How far `spread` rules are from even. Each domain is measured from its rule's emptiest."""

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints


class Skews:
    def __init__(self, rule: Ints, heads: Floats, domains: Ints, too_few: Flags, skew: Ints) -> None:
        """`rule` and `heads` are by counted domain that has any member; the others are by rule."""
        count = len(domains)
        empty = domains - np.bincount(rule, minlength=count)
        least = np.where((empty > 0) | too_few | (domains == 0), 0, np.inf)
        np.minimum.at(least, rule, heads)
        self._least, self._most = least, least + skew
        above = heads - self._most[rule]
        self.breach: Floats = np.bincount(rule, np.maximum(above, 0), count).astype(float)
        self._at_most, self._over = np.bincount(rule, above >= 0, count), np.bincount(rule, above > 0, count)
        self._lone_least = (empty + np.bincount(rule, heads == least[rule], count) == 1) & ~too_few

    def change(self, rule: Ints, source: Floats, target: Floats, heads: Floats) -> Floats:
        """In breach, given each domain's members now, or NaN if it is not counted. Exact for one head."""
        least = self._least[rule]
        falls = source - heads < least
        rises = (target == least) & self._lone_least[rule] & ~(source - heads <= least)
        most = self._most[rule] - falls + rises
        change: Floats = self._at_most[rule] * falls - self._over[rule] * rises
        for before, after in ((source, source - heads), (target, target + heads)):
            change = change + np.fmax(after - most, 0) - np.fmax(before - most, 0)
        return change
