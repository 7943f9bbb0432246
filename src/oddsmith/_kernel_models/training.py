"""One set of training rows, scaled, and its kernel fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._families import Family, total_weights
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernel_models.exact import ExactSpace
from oddsmith._kernel_models.kernel import Kernel
from oddsmith._kernel_models.newton import AIM, Fits, Space, inner, minimise
from oddsmith._kernel_models.nystrom import NystromSpace
from oddsmith._kernel_models.results import KernelModel
from oddsmith._kernels.columns import all_at_least
from oddsmith._kernels.design import Design
from oddsmith._kernels.kernel_ridge import ridge_fits
from oddsmith._kernels.kernel_values import scaled_rows, units_of
from oddsmith._kernels.passes import moments
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Matrix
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


def _is_worth_reducing(n_rows: int, n_lams: int) -> bool:
    """Whether reducing the kernel matrix costs less than a solve for each lambda."""
    return n_lams > 1 and n_rows <= min(100 * n_lams, 1000)


class Training:
    def __init__(self, problem: Problem, family: Family, settings: Settings) -> None:
        weights = total_weights(problem)
        if weights is not None and len(live := weights.nonzero()[0]) < len(weights):
            problem = subset(problem, live)
            weights = total_weights(problem)
        self.problem, self.family, self.settings = problem, family, settings
        self.target, self.weights = family.target(problem), weights
        design = Design(problem.matrix, True, settings.n_threads, True, weights)
        sums = moments(design, np.ones(design.n_rows) if weights is None else weights)
        if not all_at_least(sums, -np.inf):
            title = problem.recipe.column_title(int(np.isfinite(sums[1]).argmin()) - 1)
            raise ValueError(f"{title} is too large to square: rescale it")
        # The Gaussian kernel is the same about any origin, and the mean saves the most digits.
        centre = settings.standardize or settings.degree is None
        self.shift, self.scale, self.spread = units_of(design, sums, settings.standardize, centre)
        self.rows = scaled_rows(problem.matrix, self.shift, self.scale)
        self.is_exact = (settings.n_landmarks or len(self.rows)) >= len(self.rows)

    @property
    def default_gamma(self) -> float:
        scaled = self.spread / self.scale
        return 1 / (inner(scaled, scaled) or 1)

    def models(self, gamma: float, lams: Floats) -> list[KernelModel]:
        settings, fits = self.settings, self._fits(self._kernel(gamma), lams)
        centres, floor = read_only(fits.centres), self.family.floor(self.problem)
        return [
            KernelModel(
                read_only(coef),
                float(intercept + self.target.level),
                centres,
                read_only(self.shift),
                read_only(self.scale),
                float(lam),
                gamma,
                settings.degree,
                settings.coef0,
                2 * max(float(loss) - floor, 0),
                self.is_exact,
                self.problem.recipe,
                self.family,
            )
            for lam, coef, intercept, loss in zip(lams, *fits[1:], strict=True)
        ]

    def links(self, gamma: float, lams: Floats, matrix: Matrix) -> Floats:
        """Fit, and return a row of linear predictors for each lambda."""
        kernel = self._kernel(gamma)
        fits, n_threads = self._fits(kernel, lams), self.settings.n_threads
        eta = kernel.apply(matrix, self.shift, self.scale, fits.centres, fits.coef, n_threads)
        eta += (fits.intercepts + self.target.level)[:, None]
        return eta

    def _kernel(self, gamma: float) -> Kernel:
        kernel = Kernel(self.settings.degree or 0, gamma, self.settings.coef0 or 0.0)
        if kernel.degree and not 0 < kernel.diagonal(self.rows).max() < 1e150:
            raise ValueError("the kernel overflows or is zero throughout: change gamma or degree")
        return kernel

    def _fits(self, kernel: Kernel, lams: Floats) -> Fits:
        """Fit at falling lambdas, each starting from the last."""
        loss, intercept = self.target.loss, self.problem.recipe.intercept
        found: list[tuple[Floats, float, float]] = []
        if loss.quadratic and self.is_exact and _is_worth_reducing(len(self.rows), len(lams)):
            n_threads = self.settings.n_threads
            matrix = kernel.matrix(self.rows, self.rows, n_threads)
            direct = ridge_fits(matrix, loss, intercept, lams, AIM, n_threads)
            if len(direct[0]) == len(lams):
                return Fits(self.rows, *direct)
            found += zip(*direct, strict=True)
        space = self._space(kernel, float(lams.min()))
        function = space.constant(float(self.target.start) if intercept else 0.0)
        for lam in lams[len(found) :].tolist():
            function, value = minimise(loss, space, lam * loss.total_weight, function)
            found.append((space.on_centres(function), function.intercept, value))
        return Fits(space.centres, *map(np.array, zip(*found, strict=True)))

    def _space(self, kernel: Kernel, least_lam: float) -> Space:
        settings, rows, weights = self.settings, self.rows, self.weights
        loss, intercept = self.target.loss, self.problem.recipe.intercept
        if self.is_exact or settings.n_landmarks is None:
            return ExactSpace(kernel, rows, loss, intercept, settings.n_threads)
        # The first arrivals of a race are a weighted sample without replacement.
        times = np.random.default_rng(settings.seed).standard_exponential(len(rows))
        times /= 1 if weights is None else weights
        chosen = np.sort(times.argpartition(settings.n_landmarks)[: settings.n_landmarks])
        return NystromSpace(
            kernel, rows, rows[chosen], loss, intercept, least_lam, settings.n_threads
        )
