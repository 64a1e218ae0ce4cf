"""Sets of rows, as the bits of an integer: they intersect, count and hash quickly."""

import math
from typing import TypeAlias

import numpy as np

RowSet: TypeAlias = int


def as_set(mask: np.ndarray) -> RowSet:
    """The rows where `mask` (config, source) is true.

    >>> as_mask(as_set(np.eye(2, dtype=bool)) & as_set(np.tri(2, dtype=bool)), (2, 2)).tolist()
    [[True, False], [False, True]]
    """
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def as_mask(rows: RowSet, grid: tuple[int, int]) -> np.ndarray:
    """The boolean array (config, source) of `rows`."""
    size = math.prod(grid)
    packed = np.frombuffer(rows.to_bytes((size + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(bool).reshape(grid)


def evenly_spaced(present: np.ndarray, share: float) -> np.ndarray:
    """A `share` of the true entries of `present`, spread as evenly as whole numbers allow.

    >>> evenly_spaced(np.ones(10, dtype=bool), 0.3).nonzero()[0]
    array([1, 4, 8])
    """
    return np.diff(np.floor(np.r_[0, np.cumsum(present)] * share + 0.5 + 1e-9)) > 0


def by_rows(sets: np.ndarray, columns: np.ndarray) -> list[tuple[RowSet, np.ndarray]]:
    """Group `columns` by their entry of `sets`, in the order of first appearance."""
    # Columns share a few large integers, and hashing each anew would take longer than the estimate.
    identities = np.fromiter(map(id, sets[columns]), np.int64, len(columns))
    _, first, which = np.unique(identities, return_index=True, return_inverse=True)
    groups: dict[RowSet, int] = {}
    group = np.empty_like(first)
    for number in first.argsort():
        group[number] = groups.setdefault(sets[columns[first[number]]], len(groups))
    group = group[which]
    return [(rows, columns[group == number]) for rows, number in groups.items()]
