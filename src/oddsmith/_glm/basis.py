"""The columns that a fit is really solved in, and the way back to the user's coefficients.

Normal equations square the condition number. So a column that earlier ones nearly explain is
replaced by its residual from them, computed from the data: Gram-Schmidt QR, applied only where it
is needed. A residual that is mere rounding marks an aliased column.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._input import Recipe, take_columns
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Block, Floats, Indices, Matrix

_WEAK_PIVOT = 1e-3
_ALIASED = 1e-11  # R's tolerance, on a residual's length as a share of its column's.
_ROUNDING = 2e-15
_RANGE = 1e140  # Beyond this, squares leave the range of a double.
_BATCH = 24


class Basis(NamedTuple):
    """`transform` takes coefficients of `matrix` to the user's; None is the identity.

    The last `n_computed` columns are residuals: unlike the user's, their zeros are not exact.
    """

    matrix: Matrix
    design: Design
    transform: Floats | None = None
    aliased: NDArray[np.bool_] | None = None
    n_computed: int = 0

    def to_user(self, coef: Floats) -> Floats:
        """Convert, and perhaps overwrite, coefficients that lie along the second last axis."""
        coef = np.ascontiguousarray(coef)
        self.design.unshift(coef, coef.shape[-1])
        return coef if self.transform is None else self.transform @ coef


def null_vectors(factor: Floats, gaps: Indices) -> Floats:
    """For each row that `factor_with_gaps` left out, combine it with earlier rows to cancel."""
    from scipy.linalg import solve_triangular

    lower = factor.copy()
    left_out = np.flatnonzero(np.diagonal(factor) == 0)
    lower[left_out] = 0
    lower[left_out, left_out] = 1
    vectors = -solve_triangular(lower, factor[gaps].T, lower=True, trans="T").T
    vectors[np.arange(len(gaps)), gaps] = 1
    return np.ascontiguousarray(vectors)


def orthogonalise(basis: Basis, recipe: Recipe, weights: Floats | None) -> Basis:
    """Return a well-conditioned basis without the aliased columns, or `basis` if it is one."""
    n_columns = basis.design.n_columns
    origin = np.arange(n_columns)  # The user's column that each one stands for.
    for attempt in range(n_columns + 2):
        design, order = basis.design, np.argsort(origin)
        gram = weighted_gram(design, weights, order)
        lengths = np.sqrt(np.diagonal(gram))
        if attempt == 0:
            if not (1 / _RANGE < lengths.min() <= lengths.max() < _RANGE):
                refuse_extreme(basis, recipe, ~((lengths > 1 / _RANGE) & (lengths < _RANGE)))
            spread, size = lengths, np.hypot(lengths, design.shift * lengths[0])
        lost = lengths <= _ROUNDING * size[origin[order]] * (attempt == 0)
        gram[lost, lost] = 0
        factor = factor_with_gaps(gram, _WEAK_PIVOT, design.n_threads)
        weak = np.flatnonzero(np.diagonal(factor) == 0)
        if not len(weak):
            return basis
        ordered = null_vectors(factor, weak[~lost[weak]])
        # Dropping what rounding left behind makes exact dependencies cancel exactly.
        ordered[np.abs(ordered) * lengths < 1e-14 * lengths[weak[~lost[weak]], None]] = 0
        combinations = np.empty_like(ordered)
        combinations[:, order] = ordered
        in_user = basis.to_user(combinations.T.copy())
        replaced = origin[order[weak[~lost[weak]]]]
        noise = np.maximum(_ALIASED * spread[replaced], _ROUNDING * (size @ np.abs(in_user)))
        blocks, is_real = _residuals(design, combinations, weights, noise)
        kept = np.ones(len(origin), np.bool_)
        kept[order[weak]] = False
        origin = np.concatenate([origin[kept], replaced[is_real]])
        matrix = take_columns(basis.matrix, kept[design.intercept :])
        matrix = Matrix(
            (*matrix.blocks, *blocks), matrix.n_rows, len(origin) - int(design.intercept)
        )
        transform = np.eye(n_columns) if basis.transform is None else basis.transform
        basis = Basis(
            matrix,
            Design(matrix, design.intercept, design.n_threads, True, weights),
            np.hstack([transform[:, kept], in_user[:, is_real]]),
            ~np.isin(np.arange(n_columns), origin),
            int(kept[len(kept) - basis.n_computed :].sum() + is_real.sum()),
        )
        if not len(origin):
            raise ValueError(
                "every column is zero and there is no intercept: nothing can be fitted"
            )
    raise ConvergenceError("the columns are too nearly dependent to be told apart")


def _residuals(
    design: Design, combinations: Floats, weights: Floats | None, noise: Floats
) -> tuple[list[Block], NDArray[np.bool_]]:
    """Compute the combinations, and keep those that are longer than their `noise`."""
    blocks: list[Block] = []
    is_real = np.zeros(len(combinations), np.bool_)
    for start in range(0, len(combinations), _BATCH):
        batch = slice(start, start + _BATCH)
        residuals = multiply(design, combinations[batch])
        weighted = residuals if weights is None else residuals * weights
        is_real[batch] = np.sqrt(np.einsum("ki,ki->k", weighted, residuals)) > noise[batch]
        blocks.append(residuals[is_real[batch]].T)
        require_memory(16 * design.n_rows * is_real.sum(), "orthogonalising the columns")
    return blocks, is_real


def refuse_extreme(basis: Basis, recipe: Recipe, suspects: NDArray[np.bool_]) -> None:
    """Raise ValueError for a suspect column whose values cannot be squared."""
    for column in np.flatnonzero(suspects):
        values = multiply(basis.design, np.ones((1, 1)), np.array([column]))
        largest = np.abs(values).max()
        if largest > 1e100 or 0 < largest < 1e-100:
            title = recipe.column_title(int(column) - recipe.intercept)
            raise ValueError(
                f"{title} varies on a scale of {largest:.1e}, outside 1e-100 to 1e100: rescale it"
            )
