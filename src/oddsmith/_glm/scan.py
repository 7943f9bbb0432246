"""`scan`: one fit for each marker, with the same covariates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import MAX_ROWS, Report, Reported, number
from oddsmith._families import Family, find_family
from oddsmith._glm.api import fit_problem
from oddsmith._glm.estimate import estimate
from oddsmith._glm.table import Table, two_sided, wald_columns
from oddsmith._glm.training import count_observations
from oddsmith._input import Problem, prepare, take_rows
from oddsmith._input.arrays import array_matrix
from oddsmith._input.columns import length, read_column
from oddsmith._input.evaluate import column_title
from oddsmith._input.tables import as_predictor_table
from oddsmith._input.vectors import check_aligned, check_finite, check_length, float_vector
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import correlate, moments, multiply
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.scan import Fitter, Outcome, fit_markers
from oddsmith._matrix import Floats, Matrix
from oddsmith._results import Frozen, read_only

_BLOCK_VALUES = 4_000_000  # Markers that need converting are converted this many at a time.


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Frozen, Reported):
    """Each marker's coefficient in a model of its own with the covariates.

    Attributes
    ----------
    coef, se : ndarray
        NaN for a marker that is constant, or that the covariates explain exactly.
    firth : ndarray of bool
        Marks the markers that separate the data, whose fits are Firth's.
    family : str
        As it was given.
    positive : label or None
        The class that a binomial scan models.
    df_residual : ndarray or None
        The degrees of freedom of the t tests, for the Gaussian family.
    """

    coef: Floats
    se: Floats
    firth: NDArray[np.bool_]
    df_residual: Floats | None
    family: str
    positive: Any
    _names: tuple[str, ...] | None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The markers' column names, or x0, x1 and so on."""
        return self._names or tuple(f"x{j}" for j in range(len(self.coef)))

    @cached_property
    def statistic(self) -> Floats:
        """Wald's z, or t for the Gaussian family."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return read_only(self.coef / self.se)

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided, and not adjusted for the number of markers."""
        return read_only(two_sided(self.statistic, self.df_residual))

    def table(self, level: float = 0.95) -> Table:
        """The results with Wald intervals at `level`, convertible to a data frame."""
        columns = wald_columns(self.coef, self.se, level, self.df_residual)
        return Table(self._title(), self.names, {**columns, "firth": self.firth.astype(np.float64)})

    def _title(self) -> str:
        positive = "" if self.positive is None else f", positive class {self.positive!r}"
        return f"Scan of {len(self.coef):,} markers: {self.family} family{positive}"

    def _report(self) -> Report:
        strongest = np.argsort(-np.abs(self.statistic), kind="stable")[: MAX_ROWS // 3]
        rows = [
            [self.names[j], number(self.coef[j]), number(self.se[j]), number(self.p_value[j], 3)]
            for j in strongest
        ]
        below = [
            f"Strongest first. Fitted by Firth's method: {self.firth.sum():,}. "
            f"Constant or aliased: {np.isnan(self.coef).sum():,}."
        ]
        return Report([self._title()], ["", "Estimate", "Std. Error", "p"], rows, below)


def scan(
    markers: Any,
    y: Any,
    covariates: Any = None,
    *,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Scan:
    """Fit `y` on the covariates and one marker, for each column of `markers`.

    Each fit equals `glm`'s, with `firth=True` where the marker separates the data.

    Parameters
    ----------
    markers : array, sparse array or frame of numbers
    covariates : array, sparse array or frame, optional
    family : {"binomial", "gaussian", "poisson"}
    missing : {"raise", "drop"}
        With "drop", a row that lacks a marker is left out of that marker's fit alone.
    link, weights, offset, intercept, positive, n_threads
        As for `glm`.
    """
    distribution, threads = find_family(family, link), thread_count(n_threads)
    if family == "multinomial":
        raise ValueError("scan fits one coefficient for each marker: family='multinomial' has more")
    check_aligned(markers=markers, y=y, covariates=covariates, weights=weights, offset=offset)
    if covariates is None:
        # A column of zeros is aliased, so it stands for none even without an intercept.
        covariates = np.zeros((len(y), 0 if intercept else 1))
    problem = prepare(
        covariates,
        y,
        family=family,
        weights=weights,
        offset=offset,
        intercept=intercept,
        positive=positive,
        missing=missing,
    )
    table = as_predictor_table(markers)
    names = None if table is None else table.names
    null = _NullModel(problem, distribution, missing == "drop", threads)
    parts, first = [], 0
    for block in _blocks(markers, table):
        check_length(block.n_rows, len(problem.y) + problem.n_dropped, "markers")
        block = block if problem.rows is None else take_rows(block, problem.rows)
        labels = range(first, first + block.n_columns)
        parts.append(null.fit(block, labels if names is None else names[first : labels.stop]))
        first = labels.stop
    if not first:
        raise ValueError("markers has no columns")
    coef, se, df_residual, outcome = np.concatenate(parts).T.copy()
    return Scan(
        read_only(coef),
        read_only(se),
        read_only(outcome == Outcome.FITTED_BY_FIRTH),
        read_only(df_residual) if family == "gaussian" else None,
        family,
        problem.classes[1] if problem.classes and problem.trials is None else None,
        names,
    )


def _blocks(markers: Any, table: Any) -> Iterator[Matrix]:
    """Yield the markers some columns at a time, so that small integers are never widened whole."""
    if table is not None:
        columns: list[NDArray[Any]] = []
        for name in table.names:
            title = column_title(name)
            columns.append(float_vector(read_column(table.raw(name), title), title)[:, None])
            check_length(length(columns[-1]), len(columns[0]), title)
            if len(columns) * len(columns[0]) > _BLOCK_VALUES or name == table.names[-1]:
                yield Matrix(tuple(columns), len(columns[0]), len(columns))
                columns = []
    elif isinstance(markers, np.ndarray) and markers.ndim == 2:
        width = max(_BLOCK_VALUES // max(len(markers), 1), 256)
        for first in range(0, markers.shape[1], width):
            yield array_matrix(markers[:, first : first + width], "markers")
    else:
        yield array_matrix(markers, "markers")


class _NullModel:
    """The fit without any marker, from which each marker's fit starts."""

    def __init__(self, problem: Problem, family: Family, drop: bool, n_threads: int) -> None:
        self.problem, self.family, self.drop, self.n_threads = problem, family, drop, n_threads
        target, intercept = family.target(problem), problem.recipe.intercept
        loss, n_rows = target.loss, len(problem.y)
        eta, covariates, separated = np.zeros((1, n_rows)), np.zeros((0, n_rows)), False
        if intercept or not _is_all_zero(problem.matrix):
            found = estimate(problem, target, firth=False, want_root=True, n_threads=n_threads)
            assert found.root is not None
            loss, separated = found.loss, found.separation is not None
            eta = multiply(found.basis.design, found.coef)
            covariates = multiply(found.basis.design, found.root.T[found.root.any(axis=0)])
        information = loss.derivatives(eta[0], expected=True)[2]
        offset = eta[0] if loss.row_offset is None else eta[0] + loss.row_offset
        loss = type(loss)(loss.response, loss.row_weights, offset)
        # Firth's fit uses every row, so it cannot build on covariates that have set some aside.
        ceiling = {"binomial": 1, "poisson": math.inf}.get(family.name, math.nan)
        options = information, intercept, math.nan if separated else ceiling, drop
        self.fitters = [Fitter(loss, covariates, *options) for _ in range(n_threads)]
        self.rank = len(covariates) + 1

    def fit(self, markers: Matrix, labels: Sequence[int | str]) -> Floats:
        """Return a row (coefficient, standard error, degrees of freedom, Outcome) for each."""
        design = Design(markers, False, self.n_threads)
        results = fit_markers(design, self.fitters)
        loss, outcome = results[:, 2].copy(), results[:, 3]
        results[:, 2] = count_observations(self.problem) - self.rank
        if self.family.name == "gaussian":
            if self.drop:
                gaps = ~np.isfinite(correlate(design, np.ones((1, design.n_rows)))[0])
                for j in np.flatnonzero(gaps).tolist():
                    results[j, 2] = count_observations(self._with(design, j)) - self.rank
            spare = np.where(results[:, 2] > 0, results[:, 2], np.nan)
            results[:, 1] *= np.sqrt(2 * np.maximum(loss, 0) / spare)
        for j in np.flatnonzero(outcome == Outcome.UNSETTLED).tolist():
            results[j] = self._fit_with_care(design, j, labels[j])
        return results

    def _with(self, markers: Design, j: int) -> Problem:
        """The problem that has marker j as its last column."""
        problem = self.problem
        values = multiply(markers, np.ones((1, 1)), np.array([j])).T
        if self.drop and (gaps := np.isnan(values[:, 0])).any():
            weights = np.where(gaps, 0.0, 1.0 if problem.weights is None else problem.weights)
            values[gaps], problem = 0, problem._replace(weights=weights)
        blocks, n_rows, n_columns = problem.matrix
        recipe = replace(problem.recipe, source=n_columns + 1)
        return problem._replace(
            matrix=Matrix((*blocks, values), n_rows, n_columns + 1), recipe=recipe
        )

    def _fit_with_care(self, markers: Design, j: int, label: int | str) -> tuple[float, ...]:
        problem = self._with(markers, j)
        title = column_title(label) if isinstance(label, str) else f"column {label} of markers"
        values: Any = problem.matrix.blocks[-1]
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
