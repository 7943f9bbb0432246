"""Coefficients along a grid, in the user's units, stored for the columns that are ever used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.standardise import ever_used
from oddsmith._matrix import Floats, Indices, Matrix


class Solutions(NamedTuple):
    """`coef` is by lambda, column and output. `columns` are sorted and count the intercept.

    `df` is a ridge fit's effective number of slopes, and None if that is not known.
    """

    columns: Indices
    coef: Floats
    loss: Floats
    excess: Floats
    df: Floats | None = None

    def part(self, lams: slice) -> Solutions:
        df = None if self.df is None else self.df[lams]
        return Solutions(self.columns, self.coef[lams], self.loss[lams], self.excess[lams], df)

    def in_use(self, intercept: bool) -> NDArray[np.bool_]:
        """Mark the predictors with a nonzero coefficient, at each lambda."""
        return np.asarray(self.coef[:, int(intercept) :].any(axis=2))

    def trimmed(self, intercept: bool) -> Solutions:
        """Leave out the predictors that are zero throughout."""
        used = ever_used(self.coef, intercept)
        if used is None:
            return self
        return Solutions(self.columns[used], self.coef.take(used, axis=1), *self[2:])

    def link(self, design: Design, offset: Floats | None) -> Floats:
        """Return linear predictors by lambda, output and row, from one product."""
        n_lam, n_columns, n_outputs = self.coef.shape
        coef = np.ascontiguousarray(self.coef.swapaxes(1, 2)).reshape(n_lam * n_outputs, n_columns)
        eta = multiply(design, coef, self.columns).reshape(n_lam, n_outputs, design.n_rows)
        if offset is not None:
            eta += offset.T
        return eta


def joined(parts: Sequence[Solutions]) -> Solutions:
    if len(parts) == 1:
        return parts[0]
    last = max(part.columns[-1] if len(part.columns) else 0 for part in parts)
    is_used = np.zeros(last + 1, np.bool_)
    for part in parts:
        is_used[part.columns] = True
    columns, loss = is_used.nonzero()[0], np.concatenate([part.loss for part in parts])
    coef, start = np.zeros((len(loss), len(columns), parts[0].coef.shape[2])), 0
    for part in parts:
        is_whole, stop = len(part.columns) == len(columns), start + len(part.loss)
        places = slice(None) if is_whole else columns.searchsorted(part.columns)
        coef[start:stop, places] = part.coef
        start = stop
    excess, dfs = np.concatenate([part.excess for part in parts]), [part.df for part in parts]
    known = [df for df in dfs if df is not None]
    return Solutions(
        columns, coef, loss, excess, np.concatenate(known) if len(known) == len(dfs) else None
    )


def design_of(array: NDArray[np.floating[Any]], n_threads: int) -> Design:
    """Let the kernels read a plain array. Unlike BLAS, they share the pool's threads."""
    return Design(Matrix((array,), *array.shape), False, n_threads)


def product(left: Floats, right: Floats, n_threads: int) -> Floats:
    """Return left @ right.T."""
    return multiply(design_of(right, n_threads), np.ascontiguousarray(left))
