"""`orthogonalise` for data in batches: the same decisions, from sums over all of the rows.

The basis is built on the sample's columns, and each change is recorded for the batches to repeat.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._glm import basis as in_memory
from oddsmith._glm.basis import Basis, null_vectors, refuse_extreme
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats
from oddsmith._streaming.pieces import Coordinates, Piece, Step
from oddsmith._streaming.stream import Stream


def orthogonalise(
    stream: Stream, basis: Basis, coordinates: Coordinates
) -> tuple[Basis, Coordinates, Floats]:
    """Return a well-conditioned basis, or `basis` if it is one, and its Gram's diagonal."""
    (gram,) = stream.sum(coordinates, _gram)
    spread, width = np.sqrt(gram.diagonal()), len(gram)
    refuse_extreme(basis, stream.sample.recipe, ~((spread > 1e-140) & (spread < 1e140)))
    if not np.isfinite(gram).all():
        raise ValueError("a column holds values too large to square: rescale it")
    size = np.hypot(spread, coordinates.shift * spread[0])
    origin, transform = np.arange(width), np.eye(width)
    kept = spread > in_memory._ROUNDING * size
    for _ in range(width + 2):
        order = np.argsort(origin)
        ordered = (gram * np.outer(kept, kept))[np.ix_(order, order)]
        factor = factor_with_gaps(ordered, in_memory._WEAK_PIVOT, stream.n_threads)
        weak = np.flatnonzero((factor.diagonal() == 0) & kept[order])
        if kept.all() and not len(weak):
            return basis, coordinates, gram.diagonal()
        combinations, lengths = (
            null_vectors(factor, weak)[:, order.argsort()],
            gram.diagonal() ** 0.5,
        )
        weak = order[weak]
        # Dropping what rounding left behind makes exact dependencies cancel exactly.
        combinations[np.abs(combinations) * lengths < 1e-14 * lengths[weak, None]] = 0
        in_user = basis.to_user(combinations.T.copy())
        noise = np.maximum(
            in_memory._ALIASED * spread[origin[weak]], in_memory._ROUNDING * size @ np.abs(in_user)
        )
        squares = (
            stream.sum(coordinates, partial(_squares, combinations))[0] if len(weak) else noise
        )
        is_real = np.sqrt(squares) > noise
        kept[weak] = False
        origin = np.concatenate([origin[kept], origin[weak[is_real]]])
        if not len(origin):
            raise ValueError(
                "every column is zero and there is no intercept: nothing can be fitted"
            )
        steps = (*coordinates.steps, Step(coordinates.shift, kept, combinations[is_real]))
        shift = np.append(coordinates.shift[kept], np.zeros(is_real.sum()))
        coordinates = coordinates._replace(shift=shift, steps=steps)
        sample = Piece(stream.sample, coordinates, stream.n_threads)
        coordinates = coordinates._replace(shift=sample.design.shift)
        transform = np.hstack([transform[:, kept], in_user[:, is_real]])
        n_computed = int(kept[len(kept) - basis.n_computed :].sum() + is_real.sum())
        aliased = ~np.isin(np.arange(width), origin)
        basis = Basis(sample.matrix, sample.design, transform, aliased, n_computed)
        is_known = not is_real.any() and not sample.gap.any()
        gram = gram[np.ix_(kept, kept)] if is_known else stream.sum(coordinates, _gram)[0]
        kept = np.ones(len(origin), np.bool_)
    raise ConvergenceError("the columns are too nearly dependent to be told apart")


def _gram(piece: Piece) -> tuple[Floats]:
    with np.errstate(all="ignore"):  # Columns too large to square are refused later.
        return (piece.shared_square(weighted_gram(piece.design, piece.loss.row_weights)),)


def _squares(combinations: Floats, piece: Piece) -> tuple[Floats]:
    squares, weights = [], piece.loss.row_weights
    for start in range(0, len(combinations), in_memory._BATCH):
        values = multiply(piece.design, piece.local(combinations[start : start + in_memory._BATCH]))
        squares.append(
            np.einsum("ki,ki->k", values if weights is None else values * weights, values)
        )
    return (np.concatenate(squares),)
