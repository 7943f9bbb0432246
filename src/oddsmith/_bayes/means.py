"""Shrinkage estimates of many normal means, each observed once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oddsmith._bayes.priors import positive_number
from oddsmith._input.columns import read_column
from oddsmith._input.vectors import check_finite, float_vector, numeric_vector
from oddsmith._kernels import elementwise, shrink
from oddsmith._matrix import Floats, Indices
from oddsmith._options import check_choice, read_number
from oddsmith._penalised.solutions import product

MAX_Z = 1e50
_KNOTS_PER_UNIT = 1024
_LOG_STEP = 0.25
_ROUGH_KNOTS = 8  # Times the fourth root of the count, so that rounding moves the scale little.
_SCALE_POINTS = 40


def james_stein(y: Any, *, sd: float = 1.0, towards: str = "zero") -> Floats:
    """Return the positive-part James-Stein estimate of the means of `y`.

    Parameters
    ----------
    y : vector
        At least 3 values, or 4 for ``towards="mean"``.
    sd : float
        The known standard deviation of each value.
    towards : {"zero", "mean"}
    """
    check_choice(towards, "towards", ("zero", "mean"))
    values, sd = float_vector(read_column(y, "y"), "y"), positive_number(sd, "sd")
    spent = 2 if towards == "zero" else 3
    if len(values) <= spent:
        raise ValueError(
            f"shrinking towards {towards!r} needs at least {spent + 1} values of y, "
            f"not {len(values)}"
        )
    result, is_finite = shrink.stein(values, sd, towards == "mean")
    if not is_finite:
        check_finite(values, "y")
    return result


def soft_threshold(y: Any, threshold: float | None = None, *, sd: float = 1.0) -> Floats:
    """Move each of `y` towards zero by `threshold`, stopping at zero: the lasso's estimate.

    Parameters
    ----------
    y : vector
    threshold : float, optional
        By default ``sd * sqrt(2 log p)``, for p values.
    sd : float
        The known standard deviation of each value.
    """
    return _thresholded(y, threshold, sd, True)


def hard_threshold(y: Any, threshold: float | None = None, *, sd: float = 1.0) -> Floats:
    """Keep the values of `y` that are larger in size than `threshold`; set the rest to zero.

    `y`, `threshold` and `sd` are as for `soft_threshold`.
    """
    return _thresholded(y, threshold, sd, False)


def _thresholded(y: Any, threshold: float | None, sd: float, soft: bool) -> Floats:
    values, sd = float_vector(read_column(y, "y"), "y"), positive_number(sd, "sd")
    if threshold is None:
        limit = sd * math.sqrt(2 * math.log(len(values) or 1))
    else:
        limit = read_number(threshold, "threshold", 0)
    result, is_finite = shrink.threshold(values, limit, soft)
    if not is_finite:
        check_finite(values, "y")
    return result


def horseshoe_mean(y: Any, *, sd: float = 1.0, scale: float | None = None) -> Floats:
    """Return the posterior means under the horseshoe prior, by quadrature.

    Each mean is ``N(0, (sd * scale * local)^2)``, with a half-Cauchy `local` of its own.

    Parameters
    ----------
    y : vector
    sd : float
        The known standard deviation of each value.
    scale : float, optional
        Fixes the global scale, which is otherwise integrated out under a half-Cauchy prior.
    """
    values, sd = numeric_vector(y, "y"), positive_number(sd, "sd")
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0)) / sd
    if largest > MAX_Z:
        raise ValueError(f"y is over {MAX_Z:g} times sd in row {sizes.argmax()}")
    if scale is not None:
        scale = read_number(positive_number(scale, "scale"), "scale", 1e-12, 1e12)
    if not len(values):
        return values.copy()
    sizes, top = sizes / sd, math.log(max(largest, 1))
    if scale is None:
        log_scales = _plausible_scales(sizes, -math.log(len(values)) - 22, top + 12)
    else:
        log_scales = np.array([math.log(scale)])
    if len(sizes) <= _KNOTS_PER_UNIT * math.asinh(largest):
        return values * _Quadrature(sizes, top).shares(np.ones(len(sizes)), log_scales)
    knots, counts, places, basis = _interpolation(sizes)
    share = _Quadrature(knots, top).shares(counts, log_scales)
    result: Floats = values * sum(share[places + k] * basis[k] for k in range(4))
    return result


def _half_cauchy(logs: Floats, log_scales: Floats) -> Floats:
    """The density of the log of a half-Cauchy variable, up to a factor, at each scale."""
    ratio = np.exp(logs)[:, None] * np.exp(-log_scales)
    density: Floats = ratio / (1 + ratio * ratio)
    return density


class _Quadrature:
    """The integrands are smooth in the log of a mean's prior sd, where the trapezoid rule excels.

    Far below the grid's inner points the likelihood is constant, and far above it falls as the sd
    rises, so the rule's points in each tail are summed into one.
    """

    def __init__(self, sizes: Floats, top: float) -> None:
        self.grid = np.arange(-14, top + 14, _LOG_STEP)
        precision = 1 / (1 + np.exp(2 * self.grid))
        exponents = np.log(precision) / 2 - np.outer(sizes * sizes / 2, precision)
        self.likelihood, self.kept = elementwise.exp(exponents), np.exp(2 * self.grid) * precision

    def weigh(self, counts: Floats, log_scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the prior by grid point and scale, each size's marginal, and the scales' mass."""
        below = np.arange(1, (10 - min(log_scales[0], -14)) / _LOG_STEP) * _LOG_STEP
        above = np.arange(1, (24 + max(log_scales[-1] - self.grid[-1], 0)) / _LOG_STEP) * _LOG_STEP
        prior = _half_cauchy(self.grid, log_scales)
        prior[0] += _half_cauchy(self.grid[0] - below, log_scales).sum(axis=0)
        prior[-1] += np.exp(-above) @ _half_cauchy(self.grid[-1] + above, log_scales)
        marginal = product(self.likelihood, prior.T, 1)
        density = counts @ np.log(marginal) - np.log(np.cosh(log_scales))
        return prior, marginal, np.exp(density - density.max())

    def shares(self, counts: Floats, log_scales: Floats) -> Floats:
        """The posterior mean of the share of each size that is kept."""
        prior, marginal, mass = self.weigh(counts, log_scales)
        kept = product(self.likelihood, self.kept * prior.T, 1)
        shares: Floats = (kept / marginal) @ mass / mass.sum()
        return shares


def _plausible_scales(sizes: Floats, low: float, high: float) -> Floats:
    """Narrow a range of log scales to where the posterior lies, judging by rounded sizes."""
    counts = np.bincount(
        np.rint(np.arcsinh(sizes) * _ROUGH_KNOTS * len(sizes) ** 0.25).astype(np.intp)
    )
    used = counts.nonzero()[0]
    rough = _Quadrature(np.sinh(used / _ROUGH_KNOTS / len(sizes) ** 0.25), high - 12)
    while True:
        log_scales = np.linspace(low, high, _SCALE_POINTS)
        inside = (rough.weigh(counts[used].astype(np.float64), log_scales)[2] > 1e-13).nonzero()[0]
        low, high = (
            log_scales[max(inside[0] - 1, 0)],
            log_scales[min(inside[-1] + 1, _SCALE_POINTS - 1)],
        )
        if 4 * len(inside) >= _SCALE_POINTS or high - low < 1e-6:
            return np.linspace(low, high, max(_SCALE_POINTS, int((high - low) / _LOG_STEP)))


def _interpolation(sizes: Floats) -> tuple[Floats, Floats, Indices, list[Floats]]:
    """Express smooth functions of many sizes by cubics through a few knots.

    Returns the knots, their weights in a sum over the sizes, each size's first knot, and its
    weights on that knot and the next three.
    """
    position = np.arcsinh(sizes) * _KNOTS_PER_UNIT
    first = position.astype(np.intp)
    t = position - first
    inner, outer = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    basis = [inner * (2 - t), outer * (t - 1), -outer * t, inner * (t + 1)]
    is_used = np.convolve(np.bincount(first), np.ones(4)) > 0
    used = np.flatnonzero(is_used)
    places = (np.cumsum(is_used) - 1)[first]
    counts = np.sum([np.bincount(places + k, basis[k], len(used)) for k in range(4)], axis=0)
    return np.sinh((used - 1) / _KNOTS_PER_UNIT), counts, places, basis
