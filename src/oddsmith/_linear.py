"""Linear predictors for new rows, in one pass that also finds the values that are not finite."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input import Recipe, refuse_non_finite
from oddsmith._input.arrays import array_matrix
from oddsmith._input.blocks import split_coded
from oddsmith._input.vectors import as_float64
from oddsmith._kernels.columns import are_complete
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import correlate, multiply
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._kernels.scores import add_coded, multiply_unchecked
from oddsmith._matrix import Codes, Floats, Matrix

# Integers are converted this many at a time, so that the floats stay in the cache.
_BAND_VALUES = 2**16
# For more outputs than this, a sparse array is worth converting.
_FEW_OUTPUTS = 16


def linear_predictors(
    recipe: Recipe, matrix: Matrix, coef: Floats, n_threads: int | None = None
) -> Floats:
    """Return coef X', a row for each row of `coef`, refusing data that is not finite.

    `matrix` may come from `Recipe.matrix(..., once=True)`.
    """
    threads = thread_count(n_threads)
    only: Any = matrix.blocks[0] if len(matrix.blocks) == 1 else None
    if isinstance(only, np.ndarray):
        if only.dtype.kind != "f":
            return _of_integers(only, recipe.intercept, coef, threads)
    elif only is not None and not isinstance(only, Codes):
        quick = _of_compressed(only, recipe.intercept, coef, threads)
        if quick is not None and are_complete([quick]):
            return quick
        matrix = array_matrix(only, "X")
    eta, is_finite = _products(matrix, recipe.intercept, coef, threads)
    if not (is_finite and are_complete([eta])):
        refuse_non_finite(matrix, recipe)
        _refuse_overflow(eta)
    return eta


def _refuse_overflow(eta: Floats) -> None:
    row = np.isfinite(eta).all(axis=0).argmin()
    raise ValueError(f"the linear predictor overflows in row {row}")


def _products(matrix: Matrix, intercept: bool, coef: Floats, threads: int) -> tuple[Floats, bool]:
    """Also say whether the columns that the product does not read are finite."""
    whole = coef
    coded: list[tuple[Codes, slice]] = []
    if Codes in map(type, matrix.blocks):
        matrix, is_rest, coded = split_coded(matrix, intercept)
        coef = coef.compress(is_rest, axis=1)
    design = Design(matrix, intercept, threads)
    eta = multiply(design, coef)
    for block, span in coded:
        add_coded(eta, block, whole[:, span], threads)
    if np.count_nonzero(coef) == coef.size or (is_read := coef.any(axis=0)).all():
        return eta, True
    # Along rows, reading all of the columns is quicker than picking some.
    first = matrix.blocks[0] if matrix.blocks else None
    by_rows = (
        isinstance(first, np.ndarray) and first.shape[1] > 1 and first.strides[1] < first.strides[0]
    )
    unread = None if by_rows else np.flatnonzero(~is_read)
    return eta, are_complete([correlate(design, np.zeros((1, matrix.n_rows)), unread)])


def _of_compressed(X: Any, intercept: bool, coef: Floats, threads: int) -> Floats | None:
    if len(coef) > _FEW_OUTPUTS:
        return None
    values = as_float64(X.data, "X.data") if X.dtype.kind in "iu" else X.data
    coef = coef if intercept else np.hstack([np.zeros((len(coef), 1)), coef])
    return multiply_unchecked(X, values, coef, threads)


def _of_integers(X: NDArray[Any], intercept: bool, coef: Floats, threads: int) -> Floats:
    step = max(_BAND_VALUES // X.shape[1], 64)
    eta = np.empty((len(coef), len(X)))

    def fill(start: int) -> None:
        band = as_float64(X[start : start + step], "X")
        design = Design(Matrix((band,), *band.shape), intercept, 1)
        eta[:, start : start + step] = multiply(design, coef)

    try:
        parallel_map(fill, range(0, len(X), step), threads)
    except ValueError:
        as_float64(X, "X")  # This names the row as the user counts them.
        raise
    if not are_complete([eta]):
        _refuse_overflow(eta)
    return eta
