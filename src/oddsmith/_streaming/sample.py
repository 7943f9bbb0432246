"""Some rows of the data, as raw columns: a random few, and a witness to every level and class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import Column, take
from oddsmith._input.factors import Factor, as_factor, listed, recode
from oddsmith._input.rows import Rows
from oddsmith._matrix import Indices
from oddsmith._streaming.sources import Batch

_FEW_ROWS = 2000


class Sample(NamedTuple):
    """`values` holds a column, or a block of them, under its title.

    `marks` holds what must be witnessed: each level of a factor, and the ends and the inside of a
    number's range. `places` has the batch, its start (or -1) and the row. Low `keys` are kept.
    """

    values: dict[str, Any]
    marks: dict[str, Column]
    places: NDArray[np.int64]
    keys: NDArray[np.float64]

    @staticmethod
    def of_batch(
        values: dict[str, Any], marks: dict[str, Column], rows: Rows, batch: Batch, size: int
    ) -> Sample:
        """Keep about `size` rows, with keys as low as if every row had drawn one."""
        rng = np.random.default_rng(batch.number)
        counted = None if rows.weights is None else np.flatnonzero(rows.weights)
        n_counted = rows.count if counted is None else len(counted)
        if size >= n_counted and counted is None:
            kept, keys = np.arange(n_counted), rng.random(n_counted)
        else:
            drawn = _spread_out(min(size, n_counted), n_counted, rng)
            drawn = drawn if counted is None else counted[drawn]
            kept = _with_witnesses(drawn, marks, counted, rows.count)
            is_drawn = np.zeros(rows.count, np.bool_)
            is_drawn[drawn] = True
            share = len(drawn) / max(n_counted, 1)
            keys = np.where(is_drawn[kept], share * rng.random(len(kept)), 1.0)
        if rows.weights is not None:
            keys[rows.weights[kept] == 0] = np.inf
        places = np.empty((len(kept), 3), np.int64)
        places[:, 0], places[:, 1] = batch.number, -1 if batch.start is None else batch.start
        places[:, 2] = kept if rows.kept is None else rows.kept[kept]
        return Sample(_taken(values, kept), _taken(marks, kept), places, keys)

    def below(self, bound: float) -> Sample:
        """Keep the rows whose keys are under `bound`, and the witnesses."""
        keys = self.keys
        if keys.max() < bound:
            return self
        low, counted = np.flatnonzero(keys < bound), np.flatnonzero(keys < np.inf)
        rows = _with_witnesses(low, self.marks, counted, len(keys))
        places = self.places.take(rows, axis=0)
        return Sample(_taken(self.values, rows), _taken(self.marks, rows), places, keys[rows])


def pooled(samples: Sequence[Sample], size: int) -> Sample:
    """Keep the `size` rows with the lowest keys, and the witnesses."""
    keys = np.concatenate([sample.keys for sample in samples])
    bound = np.partition(keys, size)[size] if size < len(keys) else np.inf
    if size < _FEW_ROWS:
        return _stacked(samples).below(bound)
    # Thinning first copies less, but leaves every sample's own witnesses.
    whole = _stacked([sample.below(bound) for sample in samples])
    return whole.below(bound) if len(whole.keys) > 1.05 * size else whole


def _spread_out(size: int, n_rows: int, rng: np.random.Generator) -> Indices:
    """Draw one row from each of `size` stretches, so that the draws come in order."""
    edges = np.arange(size + 1) * n_rows // max(size, 1)
    return edges[:-1] + ((edges[1:] - edges[:-1]) * rng.random(size)).astype(np.intp)


def _with_witnesses(
    rows: Indices, marks: dict[str, Column], counted: Indices | None, n_rows: int
) -> Indices:
    """Add the first row and the witnesses. `counted` lists the rows with weight, if not all."""
    is_kept = np.zeros(n_rows, np.bool_)
    is_kept[rows] = is_kept[0] = True
    for title, column in marks.items():
        # A class is one only if it has weight, but a level is one in any row.
        if title.startswith("response") and counted is not None and len(counted) < n_rows:
            is_kept[counted[_witnesses(_take(column, counted))]] = True
        else:
            is_kept[_witnesses(column)] = True
    return np.flatnonzero(is_kept)


def _taken(columns: dict[str, Any], rows: Indices) -> dict[str, Any]:
    return {title: _take(values, rows) for title, values in columns.items()}


def _take(values: Any, rows: Indices) -> Any:
    if isinstance(values, Factor):
        return take(values, rows)
    is_row_major = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return values.take(rows, axis=0) if is_row_major else values[rows]


def _witnesses(column: Column) -> Indices:
    if isinstance(column, Factor):
        rows = np.full(len(column.levels), -1)
        rows[column.codes] = np.arange(len(column.codes))
        return rows[rows >= 0]
    if not len(column):
        return np.zeros(0, np.intp)
    low, high = column.argmin(), column.argmax()
    return np.array([low, high, ((column > column[low]) & (column < column[high])).argmax()])


def _stacked(samples: Sequence[Sample]) -> Sample:
    first = samples[0]
    if len(samples) == 1:
        return first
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
