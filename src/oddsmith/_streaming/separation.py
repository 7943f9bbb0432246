"""Prove separation in three passes, by checking the way that the iterations were heading."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._glm.basis import null_vectors
from oddsmith._glm.separation import MARGIN_NOISE
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.passes import moments, multiply
from oddsmith._matrix import Floats, Mask
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.stream import Stream, added


class Proof(NamedTuple):
    """As `Separation`. `coordinates` leave out the separated outcomes, and `squares` holds the
    sum of squares of each of the user's columns."""

    direction: Floats
    unidentified: Floats
    frozen: Mask
    coordinates: Coordinates
    squares: Floats


def prove_separation(
    stream: Stream, coordinates: Coordinates, coef: Floats, rounding: Floats
) -> Proof | None:
    """Return None if the data are certainly not separated; raise if that cannot be decided.

    `rounding` is the sum of squares below which each column counts as zero.
    """
    rounding = np.tile(rounding, len(coef))
    (hessian,) = stream.sum(coordinates, partial(_unsuspected, coef))
    directions, gaps = _unseen(hessian, rounding, stream.n_threads)
    if not gaps.any():
        return None
    direction = coef.ravel()[gaps] @ directions
    widest = stream.sum(coordinates, partial(_widest, direction), max)
    check = partial(_certify, coef, direction, MARGIN_NOISE * widest)
    hessian, squares, least, residue = stream.sum(coordinates, check, _merge)
    if coordinates.separating is not None or least == np.inf or residue > MARGIN_NOISE * widest:
        raise ConvergenceError(
            "the data seem to be separated, in a way that cannot be resolved in batches; merge "
            "rare levels, add a penalty with om.elastic_net, or fit in memory"
        )
    direction /= np.sqrt(least * max(residue, 1e-15 * widest))
    directions, gaps = _unseen(hessian, rounding, stream.n_threads)
    return Proof(direction, directions, gaps, coordinates._replace(separating=direction), squares)


def _unseen(hessian: Floats, rounding: Floats, n_threads: int) -> tuple[Floats, Mask]:
    vanished = hessian.diagonal() <= rounding
    hessian = hessian * np.outer(~vanished, ~vanished)
    factor = factor_with_gaps(hessian, 1e-11, n_threads)
    gaps = np.diagonal(factor) == 0
    return null_vectors(factor, np.flatnonzero(gaps)), gaps


def _hessian_without(outcomes: Mask, piece: Piece) -> Floats:
    likelihood = Likelihood(piece.design, piece.outcomes.without(outcomes, keep_offset=False))
    return piece.shared_square(
        likelihood.derivatives(np.zeros(piece.loss.n_outputs * len(piece.gap)))[2]
    )


def _suspects(coef: Floats, piece: Piece) -> Mask:
    return piece.outcomes.vanishing(multiply(piece.design, piece.local(coef)))


def _unsuspected(coef: Floats, piece: Piece) -> tuple[Floats]:
    return (_hessian_without(_suspects(coef, piece), piece),)


def _widest(direction: Floats, piece: Piece) -> float:
    return float(piece.margins(direction).max())


def _certify(coef: Floats, direction: Floats, noise: float, piece: Piece) -> Any:
    margins, problem = piece.margins(direction), piece.problem
    outcomes = _suspects(coef, piece) & (margins > noise)
    raw = Design(problem.matrix, problem.recipe.intercept, piece.n_threads)
    counted = np.ones(raw.n_rows) if problem.weights is None else np.sign(problem.weights)
    return (
        _hessian_without(outcomes, piece),
        moments(raw, counted)[1],
        margins[outcomes].min(initial=np.inf),
        np.abs(margins[~outcomes]).max(initial=0),
    )


def _merge(left: Any, right: Any) -> Any:
    return *added(left[:2], right[:2]), min(left[2], right[2]), max(left[3], right[3])
