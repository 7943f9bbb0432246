"""Line up the inputs that have a value in each row, and refuse or drop the incomplete rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.blocks import take_rows
from oddsmith._input.columns import Column, length, missing_rows, read_column, refuse_missing, take
from oddsmith._input.evaluate import column_title
from oddsmith._input.factors import Factor, factor_of_objects, values_of
from oddsmith._input.recipe import read_offset
from oddsmith._input.response import Observed
from oddsmith._input.vectors import (
    DROP_HINT,
    check_finite,
    check_length,
    check_weights,
    float_vector,
)
from oddsmith._kernels.columns import are_complete
from oddsmith._matrix import Floats, Indices, Matrix


class Rows:
    """Everything but the predictors that has a value in each row."""

    count: int
    given: int
    observed: Observed
    kept: Indices | None = None
    weights: Floats | None = None
    offset: Floats | None = None

    def __init__(self, family: str, drop: bool) -> None:
        self.family = family
        self.drop = drop
        self.aligned: dict[str, NDArray[Any]] = {}

    def complete(
        self,
        n_rows: int,
        columns: dict[str, Column],
        observed: Observed,
        extras: dict[str, Any],
        incomplete: NDArray[np.bool_] | None = None,
    ) -> dict[str, Column]:
        """Check every length, refuse or drop missing values, and return the kept `columns`."""
        if not n_rows:
            raise ValueError("the data has no rows")
        for column in observed:
            if len(column) != n_rows or type(column) is not np.ndarray:
                check_length(length(column), n_rows, "y")
        self.given, self.count, self.observed = n_rows, n_rows, observed
        if not (extras or self.drop) and (not columns or are_complete(list(columns.values()))):
            return columns

        if "offset" in extras:
            self.offset = read_offset(extras.pop("offset"), self.family, n_rows)
        others = {key: _read_extra(values, key) for key, values in extras.items()}
        for key, column in others.items():
            check_length(length(column), n_rows, key)
        if self.drop:
            offsets = [] if self.offset is None else list(self.offset.reshape(n_rows, -1).T)
            self._find_kept([*columns.values(), *others.values(), *observed, *offsets], incomplete)
        if (kept := self.kept) is not None:
            columns = {name: take(column, kept) for name, column in columns.items()}
            others = {key: take(column, kept) for key, column in others.items()}
            self.observed = [take(column, kept) for column in observed]
            self.offset = None if self.offset is None else self.offset[kept]

        if not are_complete(list(columns.values())):
            for name, column in columns.items():
                self._check(column, column_title(name))
        for key, column in others.items():
            self._check(column, key)
        for column in () if self.offset is None else self.offset.reshape(self.count, -1).T:
            self._check(column, "offset")
        if "weights" in others:
            self.weights = float_vector(others.pop("weights"), "weights")
            self.check_weights(self.weights)
        self.aligned = {key: _as_values(column) for key, column in others.items()}
        return columns

    def check_weights(self, weights: Floats) -> None:
        check_weights(weights, self.kept)

    def keep(self, matrix: Matrix) -> Matrix:
        return matrix if self.kept is None else take_rows(matrix, self.kept)

    def _find_kept(self, columns: list[Column], incomplete: NDArray[np.bool_] | None) -> None:
        if incomplete is None:
            incomplete = np.zeros(self.count, np.bool_)
        for marks in (missing_rows(c) for c in columns if not are_complete([c])):
            if marks is not None:
                incomplete |= marks
        if incomplete.all():
            raise ValueError("no rows are left: every row has a missing value")
        if incomplete.any():
            self.kept = np.flatnonzero(~incomplete)
            self.count = len(self.kept)

    def _check(self, column: Column, title: str) -> None:
        if are_complete([column]):
            return
        refuse_missing(column, title, DROP_HINT)
        if not isinstance(column, Factor):
            check_finite(column, title, self.kept)


def _read_extra(values: Any, key: str) -> Column:
    """Read a per-row input. Dates are allowed as identifiers, such as those of clusters."""
    try:
        return read_column(values, key)
    except TypeError:
        dates = np.asarray(values)
        if key == "weights" or dates.ndim != 1:
            raise
        if dates.dtype.kind not in "mM":
            return factor_of_objects(dates.tolist(), key)
        distinct, codes = np.unique(dates, return_inverse=True)
        return Factor(np.where(np.isnat(dates), -1, codes).astype(np.int32), tuple(distinct))


def _as_values(column: Column) -> NDArray[Any]:
    if not isinstance(column, Factor):
        return column
    if set(map(type, column.levels)) in ({str}, {int}, {float}, {bool}):
        return np.array(column.levels)[column.codes]
    return values_of(column)
