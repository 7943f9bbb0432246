"""`orthogonalise` for data in batches: the same decisions, from sums over all of the rows.

The basis is built on the sample's columns, and each change is recorded for the batches to repeat.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from oddsmith._glm.basis import BATCH, Rebuilt, eliminate
from oddsmith._kernels.estimate import Basis
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats, Mask
from oddsmith._streaming.pieces import Coordinates, Piece, Step
from oddsmith._streaming.stream import Stream


def orthogonalise(
    stream: Stream, basis: Basis, coordinates: Coordinates
) -> tuple[Basis, Coordinates, Floats]:
    """Return a well-conditioned basis, or `basis` if it is one, and its Gram's diagonal."""
    (gram,) = stream.sum(coordinates, _gram)

    def rebuild(old: Basis, kept: Mask, combinations: Floats, noise: Floats) -> Rebuilt:
        nonlocal coordinates, gram
        is_real = np.zeros(0, np.bool_)
        if len(combinations):
            is_real = np.sqrt(stream.sum(coordinates, partial(_squares, combinations))[0]) > noise
        steps = (*coordinates.steps, Step(coordinates.shift, kept, combinations[is_real]))
        shift = np.append(coordinates.shift[kept], np.zeros(is_real.sum()))
        coordinates = coordinates._replace(shift=shift, steps=steps)
        sample = Piece(stream.sample, coordinates, stream.n_threads)
        coordinates = coordinates._replace(shift=sample.design.shift)
        is_known = not is_real.any() and not sample.gap.any()
        gram = gram[np.ix_(kept, kept)] if is_known else stream.sum(coordinates, _gram)[0]
        return is_real, sample.matrix, sample.design, gram

    basis, gram = eliminate(basis, stream.sample.recipe, gram, rebuild)
    return basis, coordinates, gram.diagonal()


def _gram(piece: Piece) -> tuple[Floats]:
    with np.errstate(all="ignore"):  # Columns too large to square are refused later.
        return (piece.shared_square(weighted_gram(piece.design, piece.loss.row_weights)),)


def _squares(combinations: Floats, piece: Piece) -> tuple[Floats]:
    squares, weights = [], piece.loss.row_weights
    for start in range(0, len(combinations), BATCH):
        values = multiply(piece.design, piece.local(combinations[start : start + BATCH]))
        squares.append(
            np.einsum("ki,ki->k", values if weights is None else values * weights, values)
        )
    return (np.concatenate(squares),)
