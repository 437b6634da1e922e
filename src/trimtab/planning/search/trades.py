"""Tries every subset of each pool at once: a wall's charge is linear in the subset, but never below 0."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.planning.search.arrays import Flags, Floats, Ints, rows_of
from trimtab.planning.search.walk import Walk

POOL = 8
CELLS_AT_ONCE = 2**16  # keeps the table of charges in the processor's cache


def best_trades(
    walk: Walk, pairs: Ints, units: Ints, side: Ints, change: Floats, *, precise: bool
) -> tuple[Ints, Floats]:
    """For each pair, the best subset as bits, and what it gains. `change` is each unit's own part."""
    dtype = np.dtype(np.float64 if precise else np.float32)
    possible = change < np.inf
    lines = _lines(walk, pairs, units, (2 * side - 1) * possible).astype(dtype)
    own = np.where(possible, change, 1).astype(dtype)
    subsets, squared = _subsets(POOL, dtype), len(lines) - 2 * walk.terms.squared
    step = max(CELLS_AT_ONCE // (max(len(lines), 1) << POOL), 1)
    total = own @ subsets[:POOL]
    for start in range(0, len(pairs) if len(lines) else 0, step):
        charges = (lines[:, start : start + step].reshape(-1, POOL + 1) @ subsets).reshape(len(lines), -1)
        # Against an array this is several times quicker than against the number 0.
        np.maximum(
            charges,
            _zeros(step * len(lines) << POOL, dtype)[: charges.size].reshape(charges.shape),
            out=charges,
        )
        charges[squared:] **= 2
        total[start : start + step] += charges.sum(axis=0).reshape(-1, 1 << POOL)
    best = total.argmin(axis=1)
    return best, (total[:, 0] - total[np.arange(len(best)), best]).astype(float)


def disjoint(pairs: Ints, gains: Floats) -> Flags:
    """The trades to make: the greatest gains first, and no node in two of them."""
    order = (-gains).argsort(kind="stable")[: np.count_nonzero(gains)]
    made = np.zeros(len(pairs), dtype=bool)
    busy: set[int] = set()
    for index, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if busy.isdisjoint(pair):
            busy.update(pair)
            made[index] = True
    return made


def _lines(walk: Walk, pairs: Ints, units: Ints, direction: Ints) -> Floats:
    """By wall and side, then by pair: what each unit adds to the weighted excess, and that excess now."""
    terms = walk.terms
    walls = terms.use.shape[1]
    inflow = rows_of(terms.use, units).transpose(2, 0, 1) * direction
    weight = rows_of(terms.weight, pairs).T
    weight[walls - terms.squared :] **= 0.5
    lines = np.empty((walls, 2, len(pairs), POOL + 1))
    lines[:, 0, :, :POOL], lines[:, 1, :, :POOL] = inflow, -inflow
    lines[..., POOL] = rows_of(walk.excess, pairs).T
    lines *= weight[..., None]
    return lines.reshape(2 * walls, len(pairs), POOL + 1)


@cache
def _subsets(pool: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One column for each subset, and a last row of ones."""
    return np.vstack((np.arange(1 << pool) >> np.arange(pool)[:, None] & 1, np.ones(1 << pool))).astype(dtype)


@cache
def _zeros(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.zeros(count, dtype)
