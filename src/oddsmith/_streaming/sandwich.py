"""Sandwich covariances, from one more pass."""

from __future__ import annotations

from functools import partial

import numpy as np

from oddsmith._glm.basis import Basis
from oddsmith._glm.covariance import Sandwich, summed_meat
from oddsmith._glm.estimate import Estimate
from oddsmith._glm.influence import Influence
from oddsmith._matrix import Floats
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.stream import Stream


def sandwich_root(
    stream: Stream, coordinates: Coordinates, found: Estimate, sandwich: Sandwich, n_obs: float
) -> Floats:
    bread, rank = found.root, found.coef.size
    assert bread is not None
    if n_obs <= rank:
        raise ValueError(f"cov={sandwich.kind!r} needs more observations than coefficients")
    (meat,) = stream.sum(coordinates, partial(_meat_of, found.coef, bread, sandwich))
    values, axes = np.linalg.eigh(bread.T @ meat @ bread)
    values[values < 1e-14 * values[-1]] = 0
    scale = n_obs / (n_obs - rank) if sandwich.kind == "HC1" else 1
    return np.asarray(bread @ (axes * np.sqrt(scale * values)))


def _meat_of(coef: Floats, bread: Floats, sandwich: Sandwich, piece: Piece) -> tuple[Floats]:
    basis, problem = Basis(piece.matrix, piece.design), piece.problem
    root = piece.local(bread.T).reshape(bread.T.shape).T
    influence = Influence(Estimate(basis, piece.loss, piece.local(coef), root, 0, 0, 0, None))
    score, weights = influence.score, problem.weights
    share: Floats | float = 1.0
    if sandwich.copies and weights is not None:
        share = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
    if sandwich.kind in ("HC2", "HC3"):
        score = influence.inflated_score(0.5 if sandwich.kind == "HC2" else 1, share)
        for row in np.flatnonzero(np.isnan(score).any(axis=0)):
            raise ValueError(
                f"cov={sandwich.kind!r} is undefined, because row "
                f"{row if problem.rows is None else problem.rows[row]} has leverage 1; "
                "'HC0' and 'HC1' are defined"
            )
    return (piece.shared_square(summed_meat(piece.design, score, share)),)
