"""Sandwich covariances, from one more pass."""

from __future__ import annotations

from functools import partial

from oddsmith._glm.covariance import Sandwich
from oddsmith._glm.influence import Influence
from oddsmith._kernels.estimate import Estimate
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.stream import Stream


def sandwich_root(
    stream: Stream, coordinates: Coordinates, found: Estimate, sandwich: Sandwich, n_obs: float
) -> Floats:
    bread, rank = found.root, found.coef.size
    assert bread is not None
    sandwich.check_size(n_obs, rank)
    (meat,) = stream.sum(coordinates, partial(_meat_of, found.coef, bread, sandwich))
    return sandwich.root(bread, meat, n_obs, 1)


def _meat_of(coef: Floats, bread: Floats, sandwich: Sandwich, piece: Piece) -> tuple[Floats]:
    root = piece.local(bread.T).reshape(bread.T.shape).T
    influence = Influence(piece.design, piece.loss, multiply(piece.design, piece.local(coef)), root)
    return (piece.shared_square(sandwich.summed_meat(influence, piece.problem)),)
