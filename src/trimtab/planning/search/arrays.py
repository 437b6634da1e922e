"""Array types and the few generic operations that the search needs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def ints(values: Sequence[int]) -> Ints:
    return np.array(values, dtype=np.intp)


def starts_of(groups: Ints, count: int) -> Ints:
    """Where each group begins once the items are sorted by group; the last entry is the end."""
    return np.concatenate(([0], np.bincount(groups, minlength=count).cumsum()))


def expand(starts: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """The items of these groups: for each, its group's position in `groups`, and its own index."""
    lengths = starts[groups + 1] - starts[groups]
    position = np.arange(len(groups)).repeat(lengths)
    return position, np.arange(len(position)) + (starts[groups] - lengths.cumsum() + lengths)[position]


def look_up(sorted_keys: Ints, keys: Ints) -> tuple[Ints, Flags]:
    """An index for each key, and whether the key is really there. `sorted_keys` must not be empty."""
    index = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return index, sorted_keys[index] == keys


def rows_of(table: Floats, index: Ints) -> Floats:
    """`table[index]`, but ten times quicker."""
    return table.take(index, axis=0)


def sums(groups: Ints, amounts: ArrayLike) -> Floats:
    return np.bincount(groups, amounts).astype(float, copy=False)


def sums_by(groups: Ints, amounts: Floats, count: int) -> Floats:
    """The rows of `amounts` added up by group."""
    totals = np.zeros((count, amounts.shape[1]))
    for column in range(amounts.shape[1]):
        totals[:, column] = np.bincount(groups, amounts[:, column], count)
    return totals
