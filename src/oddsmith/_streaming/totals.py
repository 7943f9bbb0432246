"""Sums that describe the response, and the fit of the intercepts alone that they give."""

from __future__ import annotations

import math
from operator import add
from typing import NamedTuple

import numpy as np

from oddsmith._families import Family, count_observations
from oddsmith._input import Problem
from oddsmith._matrix import Floats, Matrix
from oddsmith._penalised.compress import Moments
from oddsmith._streaming.pieces import Coordinates, Piece


class Totals(NamedTuple):
    """`response` is its weighted sum, or each class's weight. `value` and `slope` are the loss and
    its derivative at the sample's intercepts. `constant` is the log-likelihood at a loss of 0."""

    n_obs: float
    n_counted: int
    weight: float
    floor: float
    constant: float
    response: Floats
    value: float
    slope: float

    def merged(self, other: Totals) -> Totals:
        return Totals(*map(add, self, other))

    def log_likelihood(self, sample: Problem, family: Family, loss: float) -> float:
        if family.name == "gaussian":
            return family.log_likelihood(sample._replace(weights=np.array([self.n_obs])), loss)
        return self.constant - loss


def by_output(intercepts: Floats | float, n_outputs: int) -> Floats:
    """Return a column of intercepts, after a zero if the first class has an output."""
    return np.append(0.0, intercepts)[-n_outputs:, None]


def totals_of(piece: Piece, family: Family, start: Floats | float) -> Totals:
    problem, loss = piece.problem, piece.whole_loss
    y, weights = loss.response, loss.row_weights
    eta = by_output(start, loss.n_outputs).repeat(loss.n_rows, axis=1)
    value, slopes, _ = loss.derivatives(eta * problem.recipe.intercept)
    if loss.coupled:
        classes = np.bincount(y.astype(np.intp), weights, len(problem.classes or ()))
        response = classes.astype(np.float64)
    else:
        response = np.array([(y if weights is None else y * weights).sum()])
    n_counted = loss.n_rows if weights is None else int(np.count_nonzero(weights))
    constant = 0.0 if loss.quadratic else family.log_likelihood(problem, 0.0)
    return Totals(
        count_observations(problem), n_counted, loss.total_weight, family.floor(problem), constant,
        response, value, float(slopes.sum()),
    )  # fmt: skip


def totals_of_moments(moments: Moments, n_counted: int, level: float) -> Totals:
    weight, mean = moments.weight, float(moments.origin[-1] - level + moments.mean[-1])
    value = (float(moments.scatter[-1, -1]) + weight * mean**2) / 2
    n_obs = n_counted if weight == n_counted else weight
    return Totals(n_obs, n_counted, weight, 0, 0, np.array([weight * mean]), value, -weight * mean)


def null_from_totals(
    totals: Totals, sample: Problem, coordinates: Coordinates, start: Floats | float
) -> tuple[Floats, float] | None:
    """Return the best intercepts and their loss, or None if an offset calls for iterations.

    A loss is linear in the response, up to a constant. So as the intercepts vary, it changes as
    that of one row does, which holds the mean response (or of one row for each class).
    """
    family, offset = coordinates.family, None
    y, weights = totals.response / totals.weight, np.array([totals.weight])
    if family.name == "gaussian":
        return y[:, None], totals.value - totals.weight * float(y[0]) ** 2 / 2
    if family.name == "multinomial":
        y, weights = np.arange(len(y), dtype=np.float64), totals.response
    if sample.offset is not None:
        if family.name != "poisson" or not math.isfinite(totals.value):
            return None
        offset = np.log(totals.slope / totals.weight + y) - start
    rows = Problem(
        Matrix((), len(y), 0), sample.recipe, y, weights, offset, None, sample.classes, None, {}
    )
    loss = coordinates.loss_of(rows)
    first, best = (by_output(b, loss.n_outputs) for b in (start, family.target(rows).start))
    before, after = (loss.derivatives(b.repeat(len(y), axis=1))[0] for b in (first, best))
    return best, totals.value - (before - after)
