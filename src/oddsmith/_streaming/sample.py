"""Some rows of the data, as raw columns: a random few, and a witness to every level and class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import Column
from oddsmith._input.factors import Factor, as_factor, listed, recode
from oddsmith._matrix import Indices


class Sample(NamedTuple):
    """`values` holds a column, or a block of them, under its title.

    `marks` holds what must be witnessed: each level of a factor, and the ends and the inside of a
    number's range. `places` has the batch, its start (or -1) and the row. Low `keys` are kept.
    """

    values: dict[str, Any]
    marks: dict[str, Column]
    places: NDArray[np.int64]
    keys: NDArray[np.float64]

    def thinned(self, size: int) -> Sample:
        is_kept = self.keys < np.inf
        if size < len(is_kept):
            is_kept &= self.keys < np.partition(self.keys, size)[size]
        counted = np.flatnonzero(self.keys < np.inf)
        for title, column in self.marks.items():
            # A class is one only if it has weight, but a level is one in any row.
            among = counted if title.startswith("response") else np.arange(len(is_kept))
            is_kept[among[_witnesses(_take(column, among))]] = True
        is_kept[0] = True
        rows = np.flatnonzero(is_kept)
        return Sample(
            {title: _take(values, rows) for title, values in self.values.items()},
            {title: _take(column, rows) for title, column in self.marks.items()},
            self.places[rows],
            self.keys[rows],
        )


def _take(values: Any, rows: Indices) -> Any:
    return Factor(values.codes[rows], values.levels) if isinstance(values, Factor) else values[rows]


def _witnesses(column: Column) -> Indices:
    if isinstance(column, Factor):
        rows = np.full(len(column.levels), -1)
        rows[column.codes] = np.arange(len(column.codes))
        return rows[rows >= 0]
    if not len(column):
        return np.zeros(0, np.intp)
    low, high = column.argmin(), column.argmax()
    return np.array([low, high, ((column > column[low]) & (column < column[high])).argmax()])


def stacked(samples: Sequence[Sample]) -> Sample:
    first = samples[0]
    for other in samples:
        if odd := first.values.keys() ^ other.values.keys():
            raise ValueError(
                f"batches {first.places[0, 0]} and {other.places[0, 0]} have different columns: "
                f"only one of them has {min(odd)}"
            )
    values = {title: _stack([s.values[title] for s in samples], title) for title in first.values}
    return Sample(
        values,
        {title: _stack([s.marks[title] for s in samples], title) for title in first.marks},
        np.concatenate([sample.places for sample in samples]),
        np.concatenate([sample.keys for sample in samples]),
    )


def _stack(pieces: list[Any], title: str) -> Any:
    are_labels = {isinstance(p, Factor) or (p.ndim == 1 and p.dtype == bool) for p in pieces}
    if len(are_labels) > 1:
        raise TypeError(f"{title} holds labels in some batches and numbers in others")
    if True in are_labels:
        factors = [as_factor(piece) for piece in pieces]
        levels = reduce(lambda a, b: _merge_levels(a, b, title), [f.levels for f in factors])
        code_of = {level: code for code, level in enumerate(levels)}
        codes = [recode(f.codes, [code_of[level] for level in f.levels]) for f in factors]
        return Factor(np.concatenate(codes), levels)
    if len(widths := sorted({piece.shape[1:] for piece in pieces})) > 1:
        raise ValueError(
            f"{title} has {widths[0][0]:,} columns in one batch and {widths[1][0]:,} in another"
        )
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(piece) for piece in pieces], format="csr")


def _merge_levels(a: tuple[Any, ...], b: tuple[Any, ...], title: str) -> tuple[Any, ...]:
    """Keep an order that covers both; otherwise sort, unless an order was declared."""
    for longer, shorter in (a, b), (b, a):
        remaining = iter(longer)
        if all(level in remaining for level in shorter):
            return longer
    try:
        if list(a) == sorted(a) and list(b) == sorted(b):
            return tuple(sorted({*a, *b}))
    except TypeError:
        raise TypeError(
            f"{title} mixes values that have no common order: {listed(a)} in one batch and "
            f"{listed(b)} in another; give them one type"
        ) from None
    raise ValueError(
        f"{title} declares the levels {listed(a)} in one batch and {listed(b)} in another, so "
        "their order is unclear; declare the same levels in every batch, or pass plain text"
    )
