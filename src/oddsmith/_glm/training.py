"""The data that a Fit was fitted to, passed in again and checked against it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._families import count_observations
from oddsmith._glm.estimate import estimate
from oddsmith._glm.influence import Influence
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._input.again import prepare_again
from oddsmith._input.arrays import for_solvers
from oddsmith._kernels.design import Design
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._kernels.estimate import Estimate
from oddsmith._kernels.passes import moments, multiply
from oddsmith._kernels.pool import thread_count
from oddsmith._lazy import lazy
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats
from oddsmith._streaming.detect import require_in_memory

if TYPE_CHECKING:
    from oddsmith._glm.fit import Fit

# Columns as given, not centred, cost a leverage the root of their variance inflation in accuracy.
_MAX_INFLATION = 1e8
_Result = TypeVar("_Result")


def as_sample(problem: Problem) -> Problem:
    """Rescale sampling weights to a mean of 1 over the rows that count."""
    if problem.weights is None:
        return problem
    weights = problem.weights / problem.weights.max()
    counted = count_observations(problem._replace(weights=(weights > 0) * 1.0))
    weights *= counted / count_observations(problem._replace(weights=weights))
    return problem._replace(weights=weights)


def fitted_extras(fit: Fit, weights: Any, offset: Any) -> dict[str, Any]:
    """Return those that are given; for the weights, else the column that the fit took them from."""
    extras = {} if offset is None else {"offset": offset}
    if weights is not None or fit._weighted:
        if weights is None and fit._weights_column is None:
            raise ValueError("the model was fitted with an array of weights: pass weights= too")
        extras["weights"] = fit._weights_column if weights is None else weights
    return extras


class Training:
    """Raises ValueError unless the data reproduce the fit. The rows may come in any order."""

    def __init__(
        self,
        fit: Fit,
        data: Any,
        y: Any,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> None:
        require_in_memory(data)
        self.fit, self.n_threads = fit, thread_count(n_threads)
        extras = fitted_extras(fit, weights, offset)
        if fit.n_dropped and fit._cluster_column is not None:
            extras["cluster"] = fit._cluster_column
        drop = fit.n_dropped > 0
        problem, self.n_given = prepare_again(fit.recipe, data, y, extras, drop, self.n_threads)
        # Its matrix is only for `linear_predictors`, which takes more kinds than a solver does.
        self.given = problem = as_sample(problem) if fit.weight_kind == "sampling" else problem
        self._require("number of observations", count_observations(problem), fit.n_obs)
        self.target, self.floor = fit._family.target(problem), fit._family.floor(problem)

    @lazy
    def problem(self) -> Problem:
        matrix = for_solvers(self.given.matrix)
        return self.given if matrix is self.given.matrix else self.given._replace(matrix=matrix)

    @lazy
    def found(self) -> Estimate:
        """The optimum, found again in coordinates that keep its digits."""
        fit = self.fit
        try:
            found = estimate(
                self.problem, self.target, firth=fit.firth, want_root=True, n_threads=self.n_threads
            )
        except ConvergenceError:
            self._require("deviance", math.nan, fit.deviance)
        self._require("deviance", 2 * max(found.value - self.floor, 0), fit.deviance, 1e-7)
        # Columns that were rescaled or swapped leave the deviance as it was.
        coef, fitted = found.coefficients(self.target.level).T.ravel(), fit.coef.T.ravel()
        assert found.root is not None
        spread = row_lengths(found.root_for_user(found.root.copy()))
        unit = math.sqrt(fit.null_deviance) if fit.family == "gaussian" else 1.0
        slack = 1e-6 * (np.abs(coef) + unit * spread)
        for j in np.flatnonzero(np.isfinite(fitted) & (np.abs(coef - fitted) > slack)):
            self._require(f"coefficient of {fit._labels[j]}", coef[j], fitted[j])
        return found

    def evaluated(self, evaluate: Callable[[Floats], tuple[float, _Result]]) -> _Result:
        """Call a function of the linear predictors as the loss takes them, without the offset.

        It returns their deviance, which shows whether they are the fit's, and its result.
        """
        deviance, result = evaluate(self._products())
        if self._is_fitted(deviance) and not self.fit._cancels:
            return result
        # Other data, separation, or coefficients too ill-conditioned to reproduce the fit.
        return evaluate(multiply(self.found.basis.design, self.found.coef))[1]

    def moves(self) -> Floats | None:
        """How far each row moves along the separating direction, if there is one."""
        return self.fit._moves(self.given.matrix, self.n_threads)

    def influence(self) -> Influence:
        """Use the fit's own covariance where that keeps its digits, and otherwise fit again."""
        fit = self.fit
        if fit.cov_type == "model" and fit._finite is None and not fit.firth and fit.dispersion > 0:
            design = Design(for_solvers(self.given.matrix), fit.recipe.intercept, self.n_threads)
            root = fit._checked_root() / math.sqrt(fit.dispersion)
            influence = Influence(design, self.target.loss, self._products(), root)
            if self._is_fitted(2 * (influence.value - self.floor)):
                information = [moments(design, weights)[1] for weights in influence.curvature]
                if np.vdot(information, row_lengths(root) ** 2) < _MAX_INFLATION:
                    return influence
        return Influence.at(self.found)

    def _products(self) -> Floats:
        fit, problem = self.fit, self.given
        if problem.rows is not None:
            refuse_non_finite(problem.matrix, fit.recipe, problem.rows)
        coef = fit._weights[fit._has_baseline :]
        eta = linear_predictors(fit.recipe, problem.matrix, coef, self.n_threads)
        if self.target.level:
            eta -= self.target.level
        return eta

    def _is_fitted(self, deviance: float) -> bool:
        return math.isclose(deviance, self.fit.deviance, rel_tol=1e-11)

    def in_place(self, values: Floats) -> Floats:
        """Give the rows that were dropped NaN, so that the result lines up with the data."""
        if self.given.rows is None:
            return values
        padded = np.full((self.n_given, *values.shape[1:]), np.nan)
        padded[self.given.rows] = values
        return padded

    def _require(self, what: str, given: float, fitted: float, tolerance: float = 1e-9) -> None:
        noise = 1e-14 * self.fit.null_deviance if what == "deviance" else 0
        if not math.isclose(given, fitted, rel_tol=tolerance, abs_tol=noise):
            raise ValueError(
                f"this is not the data that was fitted: its {what} is {given:.10g}, but the "
                f"fit's is {fitted:.10g}; pass the same rows, weights and offset"
            )
