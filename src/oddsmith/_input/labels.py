"""Class labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import Column, length, read_column, refuse_missing
from oddsmith._input.factors import Factor, as_factor, listed, plain, without_unused
from oddsmith._input.vectors import check_finite
from oddsmith._kernels.columns import split_two_values
from oddsmith._matrix import Indices


def encode_binary(
    y: Any, positive: Any = None, name: str = "y"
) -> tuple[NDArray[np.bool_], tuple[Any, Any]]:
    """Return a contiguous mask of the positive rows, and the labels (negative, positive).

    The positive class is `positive`, else the last declared level, else the larger label.
    The mask may be the caller's own array: do not write to it.
    """
    return binary_labels(read_column(y, name), positive, name)


def encode_classes(y: Any, name: str = "y") -> tuple[NDArray[np.int32], tuple[Any, ...]]:
    """Return each row's class number, and the two or more classes in declared or sorted order."""
    return class_labels(read_column(y, name), name)


def split_labels(
    column: Column, as_floats: bool = False
) -> tuple[NDArray[Any], tuple[Any, Any]] | None:
    """Mark the rows of the last label, and return both labels, if there are two and no gaps."""
    if not isinstance(column, Factor):
        return split_two_values(column, as_floats)
    split = split_two_values(column.codes, as_floats)
    if split is None or split[1][0] < 0:
        return None
    marks, (first, last) = split
    return marks, (column.levels[first], column.levels[last])


def binary_labels(
    column: Column, positive: Any, name: str, rows: Indices | None = None, advice: str = ""
) -> tuple[NDArray[np.bool_], tuple[Any, Any]]:
    split = split_labels(column)
    if split is None:
        codes, classes = class_labels(column, name, rows)
        if len(classes) > 2:
            row = np.sort(np.unique(codes, return_index=True)[1])[2]
            raise ValueError(
                f"{name} must hold two classes, but holds {listed(classes)}; "
                f"a third label, {classes[codes[row]]!r}, first appears in row "
                f"{row if rows is None else rows[row]}{advice}"
            )
        split = codes == 1, (classes[0], classes[1])
    is_last, (first, last) = split
    if positive is None:
        return split
    if np.ndim(positive) == 0:
        if plain(positive) == last:
            return split
        if plain(positive) == first:
            return ~is_last, (last, first)
    raise ValueError(f"positive={positive!r} is not a label of {name}: {first!r} or {last!r}")


def class_labels(column: Column, name: str, rows: Indices | None = None) -> Factor:
    if not length(column):
        raise ValueError(f"{name} has no rows")
    refuse_missing(column, name)
    if not isinstance(column, Factor) and column.dtype.kind == "f":
        check_finite(column, name, rows)
    factor = without_unused(as_factor(column))
    if len(factor.levels) < 2:
        raise ValueError(f"{name} holds only one class, {factor.levels[0]!r}; two are needed")
    return factor
