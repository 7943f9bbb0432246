"""What the chains sample from: standardised columns, a loss and a prior."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._bayes.priors import Prior
from oddsmith._bayes.standard import Standardised
from oddsmith._families import Family, total_weights
from oddsmith._input import Problem
from oddsmith._kernels import loss as losses
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._matrix import Floats, Indices, Matrix

INTERCEPT_SD = 10.0
MAX_PROBIT_CASES = 10**8
# Added to the residual sum of squares, as a share of the total: a perfect fit has a posterior.
NOISE_FLOOR = 1e-14
_PAIR_WINDOW = 2048
_PAIR_CORRELATION = 0.7


class Setup(NamedTuple):
    """A posterior, in the sampler's terms.

    `columns` has a row for each coefficient; the first is the intercept's if `intercept_variance`
    is set. Each row of `pairs` names two look-alike columns and the sign of their correlation.
    `noise` is the error variance, or None to learn it from `n_obs` observations whose squared
    residuals are those of the rows plus `squares`.
    """

    columns: Floats
    loss: losses.Loss
    prior: Prior
    pairs: Indices
    intercept_variance: float | None = None
    start: float = 0.0
    noise: float | None = 1.0
    n_obs: float = 0.0
    squares: float = 0.0
    column_squares: float = 0.0


class Units(NamedTuple):
    """The sampler's linear predictor is the user's less `level`, over `unit`."""

    level: float
    unit: float


def gaussian_setup(
    problem: Problem, family: Family, standard: Standardised, prior: Prior, sigma: float | None
) -> tuple[Setup, Units]:
    """The flat intercept is integrated out, and weights go into the rows."""
    target, weights = family.target(problem), problem.weights
    y, size = target.loss.response, len(standard.kept)
    peak = float(np.abs(y if weights is None else y[weights > 0]).max())
    count = standard.total - standard.intercept
    if sigma is None and (peak == 0 or count < 1):
        cause = (
            "the weights count too few rows" if peak else f"{problem.recipe.response} is constant"
        )
        raise ValueError(f"{cause}, so the noise cannot be learned: give sigma")
    unit = max(peak, sigma or 0)
    if sigma is not None and sigma < 1e-12 * unit:
        raise ValueError(f"sigma is {sigma:g}, under 1e-12 of the response's spread, {peak:g}")
    y = y / unit
    weighted = y if weights is None else weights * y
    total = float((weighted * y).sum())
    squares = NOISE_FLOOR * total
    if len(y) > size:
        # p rows with the same products give the same posterior, whatever n is.
        lower = _factor_with_response(standard, weights, weighted, total)
        columns, y = lower[:size, :size], lower[size, :size].copy()
        squares += max(total - float((y * y).sum()), 0)
    else:
        columns = standard.dense()
        if weights is not None:
            columns *= np.sqrt(weights)
            y *= np.sqrt(weights)
    setup = Setup(
        _on_cache_lines(columns, False),
        losses.Gaussian(y),
        prior,
        look_alike_pairs(columns, prior),
        noise=None if sigma is None else (sigma / unit) ** 2,
        n_obs=count,
        squares=squares,
        column_squares=standard.total,
    )
    return setup, Units(target.level, unit)


def _factor_with_response(
    standard: Standardised, weights: Floats | None, weighted: Floats, total: float
) -> Floats:
    gram = np.roll(standard.gram(weights), -1, (0, 1))
    gram[-1, :-1], gram[-1, -1] = standard.correlate(weighted)[1:], total
    return factor_with_gaps(gram, 1e-13, 1)


def binomial_setup(
    problem: Problem, family: Family, standard: Standardised, prior: Prior
) -> tuple[Setup, Units]:
    columns, y, offset, level = standard.dense(), problem.y, problem.offset, 0.0
    weights = total_weights(problem)
    if weights is not None and family.link == "probit":
        _check_whole_counts(problem, weights)
    if offset is not None and standard.intercept:
        level = -float(np.average(offset, weights=weights))
        offset = offset + level
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        columns, y, weights = columns.take(rows, axis=1), y[rows], weights[rows]
        offset = None if offset is None else offset[rows]
    target = family.target(problem._replace(y=y, weights=weights, trials=None, offset=offset))
    pairs = look_alike_pairs(columns, prior)
    setup = Setup(_on_cache_lines(columns, standard.intercept), target.loss, prior, pairs)
    if standard.intercept:
        setup = setup._replace(
            pairs=pairs + np.array([1, 1, 0]),
            intercept_variance=INTERCEPT_SD**2,
            start=float(np.clip(target.start, -INTERCEPT_SD, INTERCEPT_SD)),
        )
    return setup, Units(level, 1.0)


def _on_cache_lines(columns: Floats, intercept: bool) -> Floats:
    """Copy the columns, after one of ones if there is an intercept, for aligned vector loads."""
    size, n_rows = len(columns) + intercept, columns.shape[1]
    stride = -(-n_rows // 8) * 8
    memory = np.empty(size * stride + 8)
    start = -memory.ctypes.data % 64 // 8
    result = memory[start : start + size * stride].reshape(size, stride)[:, :n_rows]
    result[:intercept], result[intercept:] = 1, columns
    return result


def _check_whole_counts(problem: Problem, weights: Floats) -> None:
    successes = weights * problem.y
    broken = (weights != np.rint(weights)) | (np.abs(successes - np.rint(successes)) > 1e-6)
    if broken.any():
        row = int(broken.argmax())
        raise ValueError(
            "link='probit' needs weights that give whole numbers of cases, but row "
            f"{row if problem.rows is None else problem.rows[row]} has {successes[row]:g} of "
            f"{weights[row]:g}; link='logit' takes any weights"
        )
    if (cases := math.fsum(weights)) > MAX_PROBIT_CASES:
        raise ValueError(
            f"link='probit' draws a variable for each case, and the weights sum to {cases:.3g}, "
            f"over the limit of {MAX_PROBIT_CASES:,}; link='logit' takes any weights"
        )


def look_alike_pairs(columns: Floats, prior: Prior) -> Indices:
    """Pair each column with the one nearby that is most like it, if they are much alike."""
    found = [np.empty((0, 3), np.intp)]
    # A log-concave prior has one mode, so there are none to jump between.
    for start in range(0, 0 if prior.kind == "elastic_net" else len(columns), _PAIR_WINDOW):
        block = columns[start : start + _PAIR_WINDOW].T
        cosine = weighted_gram(Design(Matrix((block,), *block.shape), False, 1), None)
        norms = np.sqrt(cosine.diagonal())
        cosine /= norms
        np.fill_diagonal(cosine, 0)
        own, partner = np.arange(len(norms)), np.abs(cosine).argmax(axis=1)
        best = cosine[own, partner] / norms
        is_repeat = (partner[partner] == own) & (partner < own)
        pairs = np.c_[start + own, start + partner, np.sign(best).astype(np.intp)]
        found.append(pairs[(np.abs(best) > _PAIR_CORRELATION) & ~is_repeat])
    return np.concatenate(found)
