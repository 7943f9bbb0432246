"""One set of training rows, scaled, and its kernel fits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._families import Family, total_weights
from oddsmith._input import Problem, refuse_non_finite, to_dense
from oddsmith._kernel_models.exact import ExactSpace
from oddsmith._kernel_models.kernel import Kernel
from oddsmith._kernel_models.newton import Space, minimise
from oddsmith._kernel_models.nystrom import NystromSpace
from oddsmith._kernel_models.results import KernelModel
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_count, read_flag, read_number
from oddsmith._resampling import subset
from oddsmith._results import read_only

_MAX_EXACT_ROWS = 10_000
_DEFAULT_LANDMARKS = 1000


class Settings(NamedTuple):
    """`degree` is None for the Gaussian kernel, and `n_landmarks` for an exact fit."""

    degree: int | None
    coef0: float | None
    n_landmarks: int | None
    standardize: bool
    seed: int
    n_threads: int


def read_settings(
    problem: Problem,
    kernel: Any,
    degree: Any,
    coef0: Any,
    n_landmarks: Any,
    standardize: Any,
    seed: Any,
    n_threads: Any,
) -> Settings:
    check_choice(kernel, "kernel", ("gaussian", "polynomial"))
    if kernel == "polynomial":
        degree = read_count(3 if degree is None else degree, "degree", 1, 100)
        coef0 = read_number(1.0 if coef0 is None else coef0, "coef0", 0, np.inf)
    elif degree is not None or coef0 is not None:
        raise ValueError("degree and coef0 apply only to kernel='polynomial'")
    (_, n_rows, n_columns), weights = problem.matrix, total_weights(problem)
    if not n_columns:
        raise ValueError("a kernel model needs at least one predictor")
    require_memory(24.0 * n_rows * n_columns, f"a dense copy of {n_columns:,} columns")
    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    n_rows = n_rows if weights is None else int(np.count_nonzero(weights))
    if n_landmarks is None:
        n_landmarks = n_rows if n_rows <= _MAX_EXACT_ROWS else _DEFAULT_LANDMARKS
    n_landmarks = read_count(n_landmarks, "n_landmarks", 1)
    return Settings(
        degree,
        coef0,
        n_landmarks if n_landmarks < n_rows else None,
        read_flag(standardize, "standardize"),
        read_count(seed, "seed", 0),
        thread_count(n_threads),
    )


class Training:
    def __init__(self, problem: Problem, family: Family, settings: Settings) -> None:
        weights = total_weights(problem)
        if weights is not None and not weights.all():
            problem = subset(problem, np.flatnonzero(weights))
            weights = total_weights(problem)
        self.problem, self.family, self.settings = problem, family, settings
        self.target, self.weights = family.target(problem), weights
        rows = to_dense(problem.matrix)
        anchor = rows[0].copy()  # By way of one row, a constant column is exactly zero.
        mean = anchor + np.average(rows - anchor, axis=0, weights=weights)
        with np.errstate(over="ignore"):
            variance = np.average((rows - mean) ** 2, axis=0, weights=weights)
        if not np.isfinite(variance).all():
            title = problem.recipe.column_title(int(np.isfinite(variance).argmin()))
            raise ValueError(f"{title} is too large to square: rescale it")
        varies = variance > (2e-15 * mean) ** 2
        # The Gaussian kernel is the same about any origin, and the mean saves the most digits.
        self.shift = read_only(mean * (settings.standardize or settings.degree is None))
        self.scale = read_only(np.sqrt(np.where(varies & settings.standardize, variance, 1)))
        self.rows = np.ascontiguousarray((rows - self.shift) / self.scale)
        self.default_gamma = 1 / (float((variance / self.scale**2)[varies].sum()) or 1)

    def fits(self, gamma: float, lams: Floats) -> Iterator[KernelModel]:
        """Fit at falling lambdas, each starting from the last."""
        settings, loss, recipe = self.settings, self.target.loss, self.problem.recipe
        kernel = Kernel(settings.degree or 0, gamma, settings.coef0 or 0.0)
        if not 0 < kernel.diagonal(self.rows).max() < 1e150:
            raise ValueError("the kernel overflows or is zero throughout: change gamma or degree")
        space = self._space(kernel, float(lams.min()))
        function = space.constant(float(self.target.start) if recipe.intercept else 0.0)
        for lam in lams.tolist():
            function, value = minimise(loss, space, lam * loss.total_weight, function)
            yield KernelModel(
                read_only(space.on_centres(function)),
                float(function.intercept + self.target.level),
                read_only(space.centres),
                self.shift,
                self.scale,
                lam,
                gamma,
                settings.degree,
                settings.coef0,
                2 * max(value - self.family.floor(self.problem), 0),
                isinstance(space, ExactSpace),
                recipe,
                self.family,
            )

    def _space(self, kernel: Kernel, least_lam: float) -> Space:
        settings, rows, weights = self.settings, self.rows, self.weights
        loss, intercept = self.target.loss, self.problem.recipe.intercept
        if settings.n_landmarks is None or settings.n_landmarks >= len(rows):
            return ExactSpace(kernel, rows, loss, intercept, settings.n_threads)
        # The first arrivals of a race are a weighted sample without replacement.
        times = np.random.default_rng(settings.seed).standard_exponential(len(rows))
        times /= 1 if weights is None else weights
        chosen = np.sort(times.argpartition(settings.n_landmarks)[: settings.n_landmarks])
        return NystromSpace(
            kernel, rows, rows[chosen], loss, intercept, least_lam, settings.n_threads
        )
