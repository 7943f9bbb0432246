"""Read one column, from any library, as an array of numbers or as a factor."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.factors import Factor, factor_of_objects
from oddsmith._input.objects import Column as Column
from oddsmith._input.objects import LargeIntegers, as_array, from_labels, with_missing
from oddsmith._input.series import series_reader
from oddsmith._kernels.columns import are_complete
from oddsmith._kernels.libraries import library_of as library_of


def read_column(values: Any, name: str) -> Column:
    """Read a vector, or a table with one column. Numbers are not copied."""
    if type(values) is not np.ndarray:
        if reader := series_reader(type(values)):  # type: ignore[arg-type]
            return reader(values, name)
        if isinstance(values, Factor):
            return values
        if isinstance(values, list | tuple) and values and isinstance(values[0], str):
            return factor_of_objects(values, name)
        library = library_of(values)
        if library == "narwhals":
            return read_column(values.to_native(), name)
        if library == "scipy":
            raise TypeError(f"{name} must be a dense vector, not a sparse array")
        if library and len(getattr(values, "shape", ())) == 2:
            _check_one_column(values.shape, name)
            return read_column(_only_column(values, library), name)
        if isinstance(values, np.ma.MaskedArray):
            return with_missing(read_column(values.data, name), np.ma.getmaskarray(values).ravel())
        values = as_array(values, name)
    if values.ndim != 1:
        _check_one_column(values.shape, name)
        values = values[:, 0]
    return values if values.dtype.kind in "biuf" else from_labels(values, name)


def length(column: Column) -> int:
    return len(column.codes if isinstance(column, Factor) else column)


def take(column: Column, rows: NDArray[np.intp]) -> Column:
    if not isinstance(column, Factor):
        return column[rows]
    codes, levels = column.codes[rows], column.levels
    if type(column) is LargeIntegers and codes.min(initial=0) >= 0:
        return np.array(levels, np.int64 if levels[-1] < 2**63 else np.uint64)[codes]
    return column._replace(codes=codes)


def missing_rows(column: Column) -> NDArray[np.bool_] | None:
    """Mark the missing values, or return None if there are none."""
    if isinstance(column, Factor):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else None
    if column.dtype.kind != "f":
        return None
    marks: NDArray[np.bool_] = np.isnan(column)
    return marks if np.count_nonzero(marks) else None


def refuse_missing(column: Column, name: str, advice: str = "") -> None:
    marks = None if are_complete([column]) else missing_rows(column)
    if marks is not None:
        raise ValueError(
            f"{name} has a missing value (NaN or null) in row {marks.argmax()}{advice}"
        )


def _check_one_column(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or shape[1] != 1:
        raise ValueError(f"{name} must hold one value for each row, but has shape {shape}")


def _only_column(table: Any, library: str) -> Any:
    if library == "pandas":
        return table.iloc[:, 0]
    return table.to_series(0) if library == "polars" else table.column(0)
