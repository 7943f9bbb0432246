"""Shrinkage estimates of many normal means, each observed once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oddsmith._bayes.priors import positive_number
from oddsmith._input.vectors import numeric_vector
from oddsmith._matrix import Floats, Indices
from oddsmith._options import check_choice, read_number

MAX_Z = 1e50
_KNOTS_PER_UNIT = 1024
_LOG_STEP = 0.25
_SCALE_POINTS = 160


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
    values, sd = numeric_vector(y, "y"), positive_number(sd, "sd")
    spent = 2 if towards == "zero" else 3
    if len(values) <= spent:
        raise ValueError(
            f"shrinking towards {towards!r} needs at least {spent + 1} values of y, "
            f"not {len(values)}"
        )
    centre = 0.0 if towards == "zero" else float(values.mean())
    gaps = values - centre
    with np.errstate(over="ignore"):
        squares = float(np.square(gaps / sd).sum())
    return centre + gaps * (1 - (len(values) - spent) / max(squares, len(values) - spent))


def soft_threshold(y: Any, threshold: float | None = None, *, sd: float = 1.0) -> Floats:
    """Move each of `y` towards zero by `threshold`, stopping at zero: the lasso's estimate.

    The default threshold is ``sd * sqrt(2 log p)``, for p values of standard deviation `sd`.
    """
    values, limit = _with_threshold(y, threshold, sd)
    return values - np.clip(values, -limit, limit)


def hard_threshold(y: Any, threshold: float | None = None, *, sd: float = 1.0) -> Floats:
    """Keep the values of `y` that are larger in size than `threshold`; set the rest to zero.

    The default threshold is ``sd * sqrt(2 log p)``, for p values of standard deviation `sd`.
    """
    values, limit = _with_threshold(y, threshold, sd)
    return np.where(np.abs(values) > limit, values, 0.0)


def _with_threshold(y: Any, threshold: float | None, sd: float) -> tuple[Floats, float]:
    values, sd = numeric_vector(y, "y"), positive_number(sd, "sd")
    if threshold is None:
        return values, sd * math.sqrt(2 * math.log(max(len(values), 1)))
    return values, read_number(threshold, "threshold", 0)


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
        low = high = math.log(read_number(positive_number(scale, "scale"), "scale", 1e-12, 1e12))
    if not len(values):
        return values.copy()
    if scale is None:
        low, high = -math.log(len(values)) - 22, math.log(max(largest, 1)) + 12
    knots, counts, places, basis = _interpolation(sizes / sd)
    # The integrands are smooth in the log of a mean's prior sd, where the trapezoid rule excels.
    grid = np.arange(low - 24, max(high, math.log(max(largest, 1))) + 14, _LOG_STEP)
    precision = 1 / (1 + np.exp(2 * grid))
    likelihood = np.sqrt(precision) * np.exp(-0.5 * np.outer(knots * knots, precision))
    while True:
        log_scales = np.linspace(low, high, _SCALE_POINTS if scale is None else 1)
        prior = 1 / np.cosh(grid[:, None] - log_scales)
        marginal = likelihood @ prior
        density = counts @ np.log(marginal) - np.log(np.cosh(log_scales))
        mass = np.exp(density - density.max())
        inside = np.flatnonzero(mass > 1e-11)
        if 2 * len(inside) >= len(mass) or high - low < 1e-6:
            break
        low, high = log_scales[np.clip([inside[0] - 1, inside[-1] + 1], 0, len(mass) - 1)]
    kept = np.exp(2 * grid) * precision
    share = (likelihood @ (kept[:, None] * prior) / marginal) @ mass / mass.sum()
    result: Floats = values * sum(share[places + k] * basis[k] for k in range(4))
    return result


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
