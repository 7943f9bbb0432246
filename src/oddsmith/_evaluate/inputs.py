"""Checked labels, scores, probabilities and options for the evaluation functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import library_of
from oddsmith._input.factors import listed
from oddsmith._input.objects import as_array
from oddsmith._input.series import is_series
from oddsmith._input.tables import as_table
from oddsmith._input.vectors import (
    as_float64,
    check_length,
    refuse_value,
)
from oddsmith._kernels.columns import is_kernel_ready
from oddsmith._kernels.judged import score_vector
from oddsmith._matrix import Floats

# Aligned float32 or float64 with any strides. Infinities are scores; the kernels find NaN.
Scores: TypeAlias = NDArray[np.floating[Any]]

SUM_TOLERANCE = 1e-3


def check_class_totals(totals: Sequence[float] | Floats, labels: Sequence[Any]) -> None:
    if not all(totals):
        label = labels[list(totals).index(0)]
        raise ValueError(f"weights are zero for every row of class {label!r}")


def read_scores(values: Any, name: str, n_rows: int | None) -> Scores:
    """Read a vector, or a matrix with a column of scores for each model or class."""
    if values.ndim == 1 if type(values) is np.ndarray else is_series(values):
        return score_vector(values, name, n_rows)
    if type(values) is not np.ndarray and not library_of(values) and not np.ma.isMA(values):
        values = as_array(values, name)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) != 2:
        return score_vector(values, name, n_rows)
    if n_rows is not None:
        check_length(shape[0], n_rows, name)
    if library_of(values) == "scipy":
        raise TypeError(f"{name} must be dense, not a sparse array")
    if not shape[1]:
        raise ValueError(f"{name} has no columns")
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values if is_kernel_ready(values) else as_float64(values, name)
    named: Iterable[tuple[Any, Any]]
    if type(values) is not np.ndarray and (table := as_table(values)) and table.has_plain_names:
        if (whole := table.as_matrix(True)) and len(whole.blocks) == 1:
            return np.asarray(whole.blocks[0])
        named = table.read(table.names)[0].items()
    else:
        named = _columns(values)
    return np.array([score_vector(part, f"{name} column {key!r}", None) for key, part in named]).T


def class_columns(values: Any, scores: Scores, classes: Sequence[Any], name: str) -> Scores:
    """Check for a column per class. A frame whose columns name the classes is matched by name."""
    if scores.ndim != 2 or scores.shape[1] != len(classes):
        raise ValueError(
            f"{name} needs a column for each class of y ({listed(classes)}), "
            f"but has shape {scores.shape}"
        )
    if library_of(values):
        names = [str(key) for key, _ in _columns(values)]
        wanted = [str(label) for label in classes]
        if sorted(names) == sorted(wanted):
            return scores[:, [names.index(label) for label in wanted]]
    return scores


def check_no_nan(scores: Scores, name: str) -> None:
    if np.isnan(scores).any():
        refuse_nan(scores, name)


def refuse_nan(scores: Scores, name: str) -> NoReturn:
    row, *column = np.argwhere(np.isnan(scores))[0]
    try:
        refuse_value(math.nan, f"{name} column {column[0]}" if column else name, row)
    except ValueError as error:
        raise error from None


def refuse_probabilities(scores: Scores, name: str) -> NoReturn:
    """Say why these are not probabilities: a value, or else the sum of a row."""
    check_no_nan(scores, name)
    for place in np.argwhere((scores < 0) | (scores > 1))[:1]:
        column = f", column {place[1]}" if len(place) == 2 else ""
        raise ValueError(
            f"{name} must lie between 0 and 1, but holds {scores[tuple(place)]} in row "
            f"{place[0]}{column}"
        ) from None
    sums = np.add.reduce(np.ascontiguousarray(scores.T, np.float64))
    row = np.argmax(abs(sums - 1) > SUM_TOLERANCE)
    raise ValueError(
        f"{name} has a column for each class, so its rows must sum to 1, "
        f"but row {row} sums to {sums[row]:g}"
    ) from None


def _columns(table: Any) -> list[tuple[Any, Any]]:
    if isinstance(table, np.ndarray):
        return list(enumerate(np.asarray(table).T if isinstance(table, np.matrix) else table.T))
    import narwhals.stable.v2 as nw

    frame = nw.from_native(table, eager_only=True)
    return [(column.name, column.to_native()) for column in frame.iter_columns()]
