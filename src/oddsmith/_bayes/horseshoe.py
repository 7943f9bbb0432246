"""Many normal means, each observed once, under the horseshoe prior."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oddsmith._bayes.priors import positive_number
from oddsmith._input.vectors import numeric_vector
from oddsmith._kernels.horseshoe import weigh_scales
from oddsmith._matrix import Floats, Indices
from oddsmith._options import read_number

MAX_Z = 1e50
_KNOTS_PER_UNIT = 1024
_LOG_STEP = 0.25
_ROUGH_KNOTS = 8  # Times the fourth root of the count, so that rounding moves the scale little.
_SCALE_POINTS = 40
_MAX_NEWTON_STEPS = 100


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
    values, sizes, scale = _read(y, sd, scale)
    if not len(values):
        return values.copy()
    return values * _posterior(sizes, scale)[0]


def horseshoe_mode(y: Any, *, sd: float = 1.0, scale: float | None = None) -> Floats:
    """Return each mean's posterior mode away from zero, or zero where it has no such mode.

    The prior is that of `horseshoe_mean`. Its density is infinite at zero, which is therefore
    always a mode; only a value that is large enough has a second one.

    Parameters
    ----------
    y : vector
    sd : float
        The known standard deviation of each value.
    scale : float, optional
        The global scale; by default its posterior geometric mean.
    """
    values, sizes, scale = _read(y, sd, scale)
    if not len(values):
        return values.copy()
    scale = scale or _posterior(sizes, None)[1]
    shares, rows = np.zeros(len(sizes)), sizes.nonzero()[0]
    modes = sizes[rows]
    # A mode plus the prior's pull is the size. That sum is convex, so Newton's method falls to its
    # larger root, or else passes its minimum.
    for _ in range(_MAX_NEWTON_STEPS):
        pull, slope = _pull(modes, scale)
        with np.errstate(all="ignore"):
            steps = (modes - sizes[rows] + pull) / (1 + slope)
        goes_on, modes = (slope > -1) & (steps < modes), modes - steps
        shares[rows] = np.where(goes_on, modes / sizes[rows], 0)
        goes_on &= steps > 1e-12 * modes
        rows, modes = rows[goes_on], modes[goes_on]
        if not len(rows):
            break
    return values * shares + 0.0


@np.errstate(all="ignore")
def _pull(means: Floats, scale: float) -> tuple[Floats, Floats]:
    """The first two derivatives of -log density, which is -u - log E1(u) up to a constant."""
    from scipy.special import exp1

    u = np.square(means / scale) / 2
    # `lack` is u + 1 - exp(-u) / E1(u). For a large u that cancels, but its continued fraction
    # converges quickly.
    lack, near = np.zeros(len(u)), u < 20
    for k in range(12, 0, -1):
        lack = k * k / (u + (2 * k + 1) - lack)
    share = 1 - lack
    share[near] = np.exp(-u[near]) / exp1(u[near]) - u[near]
    lack[near] = 1 - share[near]
    return 2 * share / means, (4 * (share * share - u * lack) - 2 * share) / (means * means)


def _read(y: Any, sd: float, scale: float | None) -> tuple[Floats, Floats, float | None]:
    """Return the values, their sizes in standard deviations, and the scale."""
    values, sd = numeric_vector(y, "y"), positive_number(sd, "sd")
    sizes = np.abs(values)
    if len(sizes) and sizes.item(row := sizes.argmax()) / sd > MAX_Z:
        raise ValueError(f"y is over {MAX_Z:g} times sd in row {row}")
    if scale is not None:
        scale = read_number(positive_number(scale, "scale"), "scale", 1e-12, 1e12)
    return values, sizes / sd, scale


def _posterior(sizes: Floats, scale: float | None) -> tuple[Floats, float]:
    """Return the mean share of each size that is kept, and the geometric mean of the scale."""
    largest = sizes.item(sizes.argmax())
    top = math.log(max(largest, 1))
    log_scales = _plausible_scales(sizes, top) if scale is None else np.array([math.log(scale)])
    if len(sizes) <= _KNOTS_PER_UNIT * math.asinh(largest):
        mass, kept = weigh_scales(sizes, np.ones(len(sizes)), top, log_scales, True)
        shares = np.vecdot(kept, mass)
    else:
        knots, counts, places, basis = _interpolation(sizes)
        mass, kept = weigh_scales(knots, counts, top, log_scales, True)
        at_knots = np.vecdot(kept, mass)
        shares = sum(at_knots[places + k] * basis[k] for k in range(4))
    return shares, math.exp(mass.dot(log_scales))


def _spaced(low: float, high: float, count: int) -> Floats:
    return low + np.arange(float(count)) * ((high - low) / (count - 1))


def _plausible_scales(sizes: Floats, top: float) -> Floats:
    """Narrow the range of log scales to where the posterior lies, judging by rounded sizes."""
    low, high, density = -math.log(len(sizes)) - 22, top + 12, _ROUGH_KNOTS * len(sizes) ** 0.25
    counts = np.bincount(np.rint(np.arcsinh(sizes) * density).astype(np.intp))
    used = counts.nonzero()[0]
    knots, repeats = np.sinh(used / density), counts[used].astype(np.float64)
    while True:
        log_scales = _spaced(low, high, _SCALE_POINTS)
        mass = weigh_scales(knots, repeats, top, log_scales, False)[0]
        inside = (mass > 1e-13 * mass.item(mass.argmax())).nonzero()[0].tolist()
        low = log_scales.item(max(inside[0] - 1, 0))
        high = log_scales.item(min(inside[-1] + 1, _SCALE_POINTS - 1))
        if 4 * len(inside) >= _SCALE_POINTS or high - low < 1e-6:
            return _spaced(low, high, max(_SCALE_POINTS, int((high - low) / _LOG_STEP)))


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
