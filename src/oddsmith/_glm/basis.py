"""Choose the columns that a fit is really solved in.

Normal equations square the condition number. So a column that earlier ones nearly explain is
replaced by its residual from them, computed from the data: Gram-Schmidt QR, applied only where it
is needed. A residual that is mere rounding marks an aliased column.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._input import Recipe, take_columns
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import Basis
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Block, Floats, Indices, Mask, Matrix

_WEAK_PIVOT = 1e-3
_ALIASED = 1e-11  # R's tolerance, on a residual's length as a share of its column's.
_ROUNDING = 2e-15
_RANGE = 1e140  # Beyond this, squares leave the range of a double.
BATCH = 24  # Combinations that are computed at once.

# Which combinations became columns, and the new matrix, design and Gram matrix.
Rebuilt: TypeAlias = tuple[Mask, Matrix, Design, Floats]


def by_columns(basis: Basis, weights: Floats | None) -> Basis:
    """Return the user's columns in a form that can be read one by one, which CSR is not."""
    block: Any = basis.matrix.blocks[0] if basis.matrix.blocks else None
    if not hasattr(block, "tocsc"):
        return basis
    matrix, design = basis.matrix._replace(blocks=(block.tocsc(),)), basis.design
    if design.by_rows:
        design = Design(matrix, design.intercept, design.n_threads, True, weights)
    return Basis(matrix, design)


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

    def rebuild(old: Basis, kept: Mask, combinations: Floats, noise: Floats) -> Rebuilt:
        design = old.design
        blocks, is_real = _residuals(design, combinations, weights, noise)
        matrix = take_columns(old.matrix, kept[design.intercept :])
        width = matrix.n_columns + int(is_real.sum())
        matrix = Matrix((*matrix.blocks, *blocks), matrix.n_rows, width)
        design = Design(matrix, design.intercept, design.n_threads, True, weights)
        return is_real, matrix, design, weighted_gram(design, weights)

    return eliminate(basis, recipe, weighted_gram(basis.design, weights), rebuild)[0]


def eliminate(
    basis: Basis,
    recipe: Recipe,
    gram: Floats,
    rebuild: Callable[[Basis, Mask, Floats, Floats], Rebuilt],
) -> tuple[Basis, Floats]:
    """Decide which columns to replace or drop; return the last basis and its Gram matrix.

    `rebuild(basis, kept, combinations, noise)` reads the data. Its new columns are the kept ones,
    then the combinations that are longer than their noise.
    """
    spread, width = np.sqrt(gram.diagonal()), len(gram)
    refuse_extreme(basis, recipe, ~((spread > 1 / _RANGE) & (spread < _RANGE)))
    if not np.isfinite(gram).all():
        raise ValueError("a column or weight holds values too large to square: rescale it")
    size = np.hypot(spread, basis.design.shift * spread[0])
    origin = np.arange(width)  # The user's column that each one stands for.
    kept = spread > _ROUNDING * size
    if not kept.any():
        raise ValueError("every column is zero and there is no intercept: nothing can be fitted")
    for _ in range(width + 2):
        order, lengths = np.argsort(origin), np.sqrt(gram.diagonal())
        ordered = (gram * np.outer(kept, kept))[np.ix_(order, order)]
        factor = factor_with_gaps(ordered, _WEAK_PIVOT, basis.design.n_threads)
        weak = np.flatnonzero((factor.diagonal() == 0) & kept[order])
        if kept.all() and not len(weak):
            return basis, gram
        combinations, weak = null_vectors(factor, weak).take(order.argsort(), 1), order[weak]
        # Dropping what rounding left behind makes exact dependencies cancel exactly.
        combinations[np.abs(combinations) * lengths < 1e-14 * lengths[weak, None]] = 0
        in_user = basis.to_user(combinations.T.copy())
        noise = np.maximum(_ALIASED * spread[origin[weak]], _ROUNDING * (size @ np.abs(in_user)))
        kept[weak] = False
        is_real, matrix, design, gram = rebuild(basis, kept, combinations, noise)
        origin = np.concatenate([origin[kept], origin[weak[is_real]]])
        transform = np.eye(width) if basis.transform is None else basis.transform
        basis = Basis(
            matrix,
            design,
            np.hstack([transform[:, kept], in_user[:, is_real]]),
            ~np.isin(np.arange(width), origin),
            int(kept[len(kept) - basis.n_computed :].sum() + is_real.sum()),
        )
        kept = np.ones(len(origin), np.bool_)
    raise ConvergenceError("the columns are too nearly dependent to be told apart")


def _residuals(
    design: Design, combinations: Floats, weights: Floats | None, noise: Floats
) -> tuple[list[Block], Mask]:
    """Compute the combinations, and keep those that are longer than their `noise`."""
    blocks: list[Block] = []
    is_real = np.zeros(len(combinations), np.bool_)
    for start in range(0, len(combinations), BATCH):
        batch = slice(start, start + BATCH)
        residuals = multiply(design, combinations[batch])
        weighted = residuals if weights is None else residuals * weights
        is_real[batch] = np.sqrt(np.einsum("ki,ki->k", weighted, residuals)) > noise[batch]
        blocks.append(residuals[is_real[batch]].T)
        require_memory(16 * design.n_rows * is_real.sum(), "orthogonalising the columns")
    return blocks, is_real


def refuse_extreme(basis: Basis, recipe: Recipe, suspects: Mask) -> None:
    """Raise ValueError for a suspect column whose values cannot be squared."""
    for column in np.flatnonzero(suspects):
        values = multiply(basis.design, np.ones((1, 1)), np.array([column]))
        largest = np.abs(values).max()
        if largest > 1e100 or 0 < largest < 1e-100:
            title = recipe.column_title(int(column) - recipe.intercept)
            raise ValueError(
                f"{title} varies on a scale of {largest:.1e}, outside 1e-100 to 1e100: rescale it"
            )
