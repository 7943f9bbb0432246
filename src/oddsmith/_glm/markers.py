"""Fit markers one at a time, each from the fit to the covariates alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith._families import Family, count_observations
from oddsmith._glm.api import fit_problem
from oddsmith._glm.estimate import estimate
from oddsmith._input import Problem
from oddsmith._input.blocks import dense_column
from oddsmith._input.evaluate import column_title
from oddsmith._input.vectors import check_finite
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import moments, multiply
from oddsmith._kernels.scan import (
    Fitter,
    Outcome,
    fit_by_sums,
    fit_markers,
    rows_to_multiply,
    scale_errors,
)
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Matrix

# NumPy takes much longer to compare with an enumeration's member.
_UNSETTLED = int(Outcome.UNSETTLED)


class NullModel:
    """The fit without any marker, from which each marker's fit starts."""

    def __init__(self, problem: Problem, family: Family, drop: bool, n_threads: int) -> None:
        self.problem, self.family, self.drop, self.n_threads = problem, family, drop, n_threads
        target, intercept = family.target(problem), problem.recipe.intercept
        loss, n_rows = target.loss, len(problem.y)
        separated = self.has_mean = False
        if intercept or not _is_all_zero(problem.matrix):
            found = estimate(problem, target, firth=False, want_root=True, n_threads=n_threads)
            assert found.root is not None
            loss, separated = found.loss, found.separation is not None
            # A marker's product with a constant axis is its weighted sum, which comes anyway.
            axes, self.has_mean = rows_to_multiply(
                found.coef, found.root, loss.quadratic and intercept
            )
            rows = multiply(found.basis.design, axes)
        else:
            rows = np.zeros((2, n_rows))
        self.eta, self.covariates = rows[0].copy(), rows[2:]
        self.value, rows[1], rows[0] = loss.derivatives(self.eta, expected=True)
        self.loss, self.information, self.separated = loss, rows[0], separated
        self.rank = len(self.covariates) + self.has_mean + 1
        self.df_residual = count_observations(problem) - self.rank
        # A marker's products with these give its least-squares fit.
        self.probes = rows
        if loss.quadratic and loss.row_weights is not None:
            self.probes = np.concatenate([rows[:2], self.covariates * loss.row_weights])

    @lazy
    def fitters(self) -> list[Fitter]:
        loss, intercept = self.loss, self.problem.recipe.intercept
        offset = self.eta if loss.row_offset is None else self.eta + loss.row_offset
        loss = type(loss)(loss.response, loss.row_weights, offset)
        # Firth's fit uses every row, so it cannot build on covariates that have set some aside.
        ceiling = {"binomial": 1, "poisson": math.inf}.get(self.family.name, math.nan)
        options = self.information, intercept, math.nan if self.separated else ceiling, self.drop
        covariates = self.covariates
        if self.has_mean:
            covariates = np.vstack([np.full(loss.n_rows, loss.total_weight**-0.5), covariates])
        return [Fitter(loss, covariates, *options) for _ in range(self.n_threads)]

    def fit(self, markers: Matrix, labels: Sequence[int | str]) -> Floats:
        """Return a row (coefficient, standard error, degrees of freedom, Outcome) for each."""
        if self.loss.quadratic:
            results, is_settled = self._least_squares(markers)
            if is_settled:
                return results
        else:
            results = fit_markers(Design(markers, False, self.n_threads), self.fitters, None)
        for j in (results[:, 3] == _UNSETTLED).nonzero()[0].tolist():
            results[j] = self._fit_with_care(dense_column(markers, j), labels[j])
        return results

    def _least_squares(self, markers: Matrix) -> tuple[Floats, bool]:
        """Fit from one pass over the markers, and say whether that did for all of them."""
        intercept, weights = self.problem.recipe.intercept, self.loss.row_weights
        centred = Design(markers, intercept, self.n_threads, True, weights, False, True)
        sums = moments(centred, self.probes)
        results, doubtful = fit_by_sums(sums, centred, self.loss, self.value, self.has_mean)
        spare = np.empty(len(results))
        spare.fill(self.df_residual)
        if doubtful:
            design = Design(markers, False, self.n_threads)
            results[doubtful] = fit_markers(design, self.fitters, np.array(doubtful, np.intp))
            for j in np.flatnonzero(np.isnan(sums[-1, intercept:]) & self.drop).tolist():
                problem = self._with(multiply(design, np.ones((1, 1)), np.array([j])).T)
                spare[j] = count_observations(problem) - self.rank
        scale_errors(results, spare)
        return results, not doubtful

    def _with(self, values: Floats) -> Problem:
        """The problem that has a marker as its last column. Gaps in `values` may become 0."""
        problem = self.problem
        if self.drop and (gaps := np.isnan(values[:, 0])).any():
            weights = np.where(gaps, 0.0, 1.0 if problem.weights is None else problem.weights)
            values[gaps], problem = 0, problem._replace(weights=weights)
        blocks, n_rows, n_columns = problem.matrix
        recipe = replace(problem.recipe, source=n_columns + 1)
        return problem._replace(
            matrix=Matrix((*blocks, values), n_rows, n_columns + 1), recipe=recipe
        )

    def _fit_with_care(self, values: Floats, label: int | str) -> tuple[float, ...]:
        problem = self._with(values)
        title = column_title(label) if isinstance(label, str) else f"column {label} of markers"
        check_finite(values[:, 0], title, problem.rows)
        left = problem.y if problem.weights is None else problem.y[problem.weights > 0]
        if self.drop and len(np.unique(left)) < 2:
            return math.nan, math.nan, math.nan, Outcome.CONSTANT
        fit = fit_problem(problem, self.family, False, True, self.n_threads)
        if np.isinf(fit.coef[-1]):
            fit = fit_problem(problem, self.family, True, True, self.n_threads)
        outcome = Outcome.FITTED_BY_FIRTH if fit.firth else Outcome.FITTED
        return fit.coef[-1], fit.se[-1], fit.df_residual, outcome


def _is_all_zero(matrix: Matrix) -> bool:
    return not moments(Design(matrix, False, 1), np.ones(matrix.n_rows))[1].any()
