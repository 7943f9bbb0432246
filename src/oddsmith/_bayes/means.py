"""Shrinkage estimates of many normal means, each observed once."""

from __future__ import annotations

import math
from typing import Any

from oddsmith._bayes.priors import positive_number
from oddsmith._input.vectors import check_finite
from oddsmith._kernels import shrink
from oddsmith._kernels.judged import score_vector, threads_for
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_number


def james_stein(
    y: Any, *, sd: float = 1.0, towards: str = "zero", n_threads: int | None = None
) -> Floats:
    """Return the positive-part James-Stein estimate of the means of `y`.

    Parameters
    ----------
    y : vector
        At least 3 values, or 4 for ``towards="mean"``.
    sd : float
        The known standard deviation of each value.
    towards : {"zero", "mean"}
    n_threads : int, optional
        As for `glm`.
    """
    check_choice(towards, "towards", ("zero", "mean"))
    values, sd = score_vector(y, "y", None), positive_number(sd, "sd")
    spent = 2 if towards == "zero" else 3
    if len(values) <= spent:
        raise ValueError(
            f"shrinking towards {towards!r} needs at least {spent + 1} values of y, "
            f"not {len(values)}"
        )
    result, is_finite = shrink.stein(values, sd, towards == "mean", threads_for(n_threads, values))
    if not is_finite:
        check_finite(values, "y")
    return result


def soft_threshold(
    y: Any, threshold: float | None = None, *, sd: float = 1.0, n_threads: int | None = None
) -> Floats:
    """Move each of `y` towards zero by `threshold`, stopping at zero: the lasso's estimate.

    Parameters
    ----------
    y : vector
    threshold : float, optional
        By default ``sd * sqrt(2 log p)``, for p values.
    sd : float
        The known standard deviation of each value.
    n_threads : int, optional
        As for `glm`.
    """
    return _thresholded(y, threshold, sd, True, n_threads)


def hard_threshold(
    y: Any, threshold: float | None = None, *, sd: float = 1.0, n_threads: int | None = None
) -> Floats:
    """Keep the values of `y` that are larger in size than `threshold`; set the rest to zero.

    `y`, `threshold`, `sd` and `n_threads` are as for `soft_threshold`.
    """
    return _thresholded(y, threshold, sd, False, n_threads)


def _thresholded(
    y: Any, threshold: float | None, sd: float, soft: bool, n_threads: int | None
) -> Floats:
    values, sd = score_vector(y, "y", None), positive_number(sd, "sd")
    if threshold is None:
        limit = sd * math.sqrt(2 * math.log(len(values) or 1))
    else:
        limit = read_number(threshold, "threshold", 0)
    result, is_finite = shrink.threshold(values, limit, soft, threads_for(n_threads, values))
    if not is_finite:
        check_finite(values, "y")
    return result
