"""`scan`: one fit for each marker, with the same covariates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import MAX_ROWS, Report, Reported, number
from oddsmith._families import find_family
from oddsmith._glm.markers import NullModel
from oddsmith._glm.table import Table, two_sided, wald_columns
from oddsmith._input import prepare, take_rows
from oddsmith._input.arrays import array_matrix
from oddsmith._input.evaluate import column_title
from oddsmith._input.tables import as_predictor_table
from oddsmith._input.vectors import check_aligned, check_length, float_vector
from oddsmith._kernels.columns import dense_blocks, joined
from oddsmith._kernels.estimate import with_fields
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.scan import Outcome
from oddsmith._kernels.wald import ratios
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Matrix
from oddsmith._results import Frozen, read_only

_BLOCK_VALUES = 4_000_000  # Markers that need converting are converted this many at a time.
_BY_FIRTH = float(Outcome.FITTED_BY_FIRTH)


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

    @lazy
    def names(self) -> tuple[str, ...]:
        """The markers' column names, or x0, x1 and so on."""
        return self._names or tuple(f"x{j}" for j in range(len(self.coef)))

    @lazy
    def statistic(self) -> Floats:
        """Wald's z, or t for the Gaussian family."""
        return read_only(ratios(self.coef, self.se))

    @lazy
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
    null = NullModel(problem, distribution, missing == "drop", threads)
    parts, first, n_rows = [], 0, len(problem.y) + problem.n_dropped
    for block in _blocks(markers, table, n_rows, threads):
        check_length(block.n_rows, n_rows, "markers")
        block = block if problem.rows is None else take_rows(block, problem.rows)
        labels = range(first, first + block.n_columns)
        parts.append(null.fit(block, labels if names is None else names[first : labels.stop]))
        first = labels.stop
    if not first:
        raise ValueError("markers has no columns")
    results = read_only((parts[0] if len(parts) == 1 else np.concatenate(parts)).T.copy())
    fields = {
        "coef": results[0],
        "se": results[1],
        "firth": read_only(results[3] == _BY_FIRTH),
        "df_residual": results[2] if family == "gaussian" else None,
        "family": family,
        "positive": problem.classes[1] if problem.classes and problem.trials is None else None,
        "_names": names,
    }
    return with_fields(Scan, fields)


def _blocks(markers: Any, table: Any, n_rows: int, n_threads: int) -> Iterator[Matrix]:
    """Yield the markers some columns at a time, so that small integers are never widened whole."""
    width = max(_BLOCK_VALUES // n_rows, 256)
    if table is not None and len(table.names) <= width and (whole := table.as_matrix(True)):
        yield whole
    elif table is not None:
        for first in range(0, len(table.names), width):
            columns, count = table.read(table.names[first : first + width])
            blocks = dense_blocks(list(columns.values()), count) or joined(
                [float_vector(column, column_title(name)) for name, column in columns.items()]
            )
            yield Matrix(blocks, count, len(columns))
    elif isinstance(markers, np.ndarray) and markers.ndim == 2:
        for first in range(0, markers.shape[1], width):
            yield array_matrix(markers[:, first : first + width], "markers", n_threads=n_threads)
    else:
        yield array_matrix(markers, "markers")
