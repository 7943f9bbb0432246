"""Penalised fits along a grid of lambdas."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import Report, Reported
from oddsmith._families import Family, count_observations
from oddsmith._glm.table import Table
from oddsmith._input import Problem, Recipe, refuse_non_finite
from oddsmith._kernels.columns import are_complete
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.path_losses import deviances
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Model, check_prediction_type, label_array
from oddsmith._options import read_number
from oddsmith._penalised.objective import Scales
from oddsmith._penalised.penalty import has_factors
from oddsmith._penalised.rank import ranks
from oddsmith._penalised.solutions import Solutions
from oddsmith._results import Frozen, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array

_CACHED_VALUES = 1 << 15


@dataclass(frozen=True, eq=False, repr=False)
class Path(Frozen, Reported):
    """A solution for each lambda. It holds no training rows.

    Attributes
    ----------
    lam : ndarray
        The grid, falling.
    l1_ratio, relax : float
        As they were given.
    deviance : ndarray
        On the training data, at each lambda.
    null_deviance : float
        Of the fit with no predictors.
    optimality : ndarray
        The solver's estimate of how far each objective is above its minimum, relatively.
    n_obs : float
        The number of rows, each counted by its weight.
    """

    lam: Floats
    recipe: Recipe
    l1_ratio: float
    relax: float
    deviance: Floats
    null_deviance: float
    optimality: Floats
    n_obs: float
    _family: Family
    _columns: Indices
    _coef: Floats
    _ridge_df: Floats | None
    _saturated_loglik: float
    _empty: Indices

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, with the intercept first."""
        return self.recipe.names

    @lazy
    def coef(self) -> csr_array[np.float64]:
        """A row per lambda, aligned with `names`. Multinomial: each name's classes in turn."""
        from scipy.sparse import csr_array

        n_lam, _, n_outputs = self._coef.shape
        used = csr_array(self._coef.reshape(n_lam, -1))
        positions = (self._columns[:, None] * n_outputs + np.arange(n_outputs)).ravel()
        shape = n_lam, (self.recipe.n_columns + self.recipe.intercept) * n_outputs
        coef = csr_array((used.data, positions[used.indices], used.indptr), shape=shape)
        coef.sum_duplicates()  # SciPy would otherwise try to do so in place, later.
        for array in (coef.data, coef.indices, coef.indptr):
            read_only(array)
        return coef

    @property
    def n_nonzero(self) -> Indices:
        """How many predictor columns each lambda uses. The intercept is not counted."""
        return np.asarray(self._solutions.in_use(self.recipe.intercept).sum(axis=1))

    @property
    def deviance_explained(self) -> Floats:
        """The share of the null deviance that each lambda removes: R squared, for Gaussian."""
        if not self.null_deviance:
            return np.zeros(len(self.lam))
        return np.maximum(1 - self.deviance / self.null_deviance, 0)

    @lazy
    def df(self) -> Floats:
        """Degrees of freedom: the rank of the columns in use, or ridge's hat matrix's trace."""
        start, n_outputs = int(self.recipe.intercept), self._coef.shape[2]
        if self._ridge_df is not None:
            return read_only(self._ridge_df + start)
        if self.l1_ratio == 0:
            raise ValueError(
                "ridge has degrees of freedom, AICc and BIC only on a Gaussian path solved in "
                "closed form; om.cv_path chooses lambda for any fit"
            )
        most, used = max(n_outputs - 1, 1), self._coef[:, start:] != 0
        layout = self.recipe.source
        if isinstance(layout, int) or not has_factors(layout):
            # Only differences between classes count.
            slopes = np.minimum(used.sum(axis=2, dtype=np.float64), most).sum(axis=1)
        else:
            slopes = ranks(layout, bool(start), self._columns[start:] - start, used, self._empty)
        return read_only(np.asarray(slopes + start * most))

    @property
    def loglik(self) -> Floats:
        """The log-likelihood at each lambda."""
        if self._family.name != "gaussian":
            return self._saturated_loglik - self.deviance / 2
        with np.errstate(divide="ignore"):
            spread: Floats = np.log(2 * math.pi * self.deviance / self.n_obs)
        return -self.n_obs / 2 * (spread + 1)

    @property
    def aic(self) -> Floats:
        """Akaike's criterion, from `df`. A Gaussian variance counts as one more parameter."""
        return 2 * self._n_parameters - 2 * self.loglik

    @property
    def aicc(self) -> Floats:
        """`aic` corrected for small samples; infinite where the parameters use up the rows."""
        count = self._n_parameters
        spare = self.n_obs - count - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(spare > 0, self.aic + 2 * count * (count + 1) / spare, np.inf)

    @property
    def bic(self) -> Floats:
        """The Bayesian information criterion, from `df`."""
        return math.log(self.n_obs) * self._n_parameters - 2 * self.loglik

    def at(self, lam: float) -> Model:
        """Return the model at `lam`, which must be on the grid. Nothing is interpolated."""
        lam = read_number(lam, "lam", 0, np.inf)
        nearest = int(np.abs(self.lam - lam).argmin())
        if abs(self.lam[nearest] - lam) > 1e-9 * lam:
            raise ValueError(
                f"lam={lam!r} is not on the path; the nearest is {float(self.lam[nearest])!r}. "
                "om.elastic_net fits any lambda"
            )
        return self._model(nearest)

    def best_lam(self, rule: str = "aicc") -> float:
        """Return the lambda that is best by `rule`: "aicc", "aic" or "bic"."""
        if rule not in ("aicc", "aic", "bic"):
            raise ValueError(f"rule must be 'aicc', 'aic' or 'bic', not {rule!r}")
        return float(self.lam[getattr(self, rule).argmin()])

    def model(self, rule: str = "aicc") -> Model:
        """Return the model at the lambda that `best_lam` chooses by `rule`."""
        return self.at(self.best_lam(rule))

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Predict at every lambda.

        Parameters
        ----------
        data, type, offset, n_threads
            As for `Model.predict`.

        Returns
        -------
        ndarray
            By row and lambda; for a multinomial's probabilities or links, then by class.
        """
        check_prediction_type(type, self.recipe)
        matrix, offsets = self.recipe.matrix(data, offset)
        design = Design(matrix, self.recipe.intercept, thread_count(n_threads))
        eta = self._solutions.link(design, offsets)
        if not are_complete([multiply(design, self._probe)]):
            refuse_non_finite(matrix, self.recipe)
            if not (is_finite := np.isfinite(eta).all(axis=(0, 1))).all():
                raise ValueError(f"the linear predictor overflows in row {is_finite.argmin()}")
        if type == "class":
            chosen = eta.argmax(axis=1) if eta.shape[1] > 1 else (eta[:, 0] >= 0).astype(np.intp)
            return np.asarray(label_array(self.recipe.outcome.classes or ())[chosen.T])
        return by_row(eta, self._family if type == "response" else None, design.n_threads)

    def table(self) -> Table:
        """Tabulate `lam`, `n_nonzero` and `deviance_explained`, with a row for each lambda."""
        from oddsmith._penalised.reports import path_table

        return path_table(self)

    def plot(self, ax: Axes | None = None, *, n_labels: int = 10, label: Any = None) -> Axes:
        """Draw each coefficient against lambda, and return the Axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        n_labels : int
            How many lines to colour and name: the first to enter, and of those the largest.
        label : class label, optional
            The class of a multinomial path to draw; by default the last.
        """
        from oddsmith._plot.paths import plot_path

        return plot_path(self, ax, n_labels, label)

    def _report(self) -> Report:
        from oddsmith._penalised.reports import describe_path

        return describe_path(self)

    @lazy
    def _solutions(self) -> Solutions:
        return Solutions(self._columns, self._coef, self.deviance, self.optimality)

    @lazy
    def _probe(self) -> Floats:
        """An exaggerated fit, which uses every column: where it is finite, all real ones are."""
        size = 1e20 * float(np.abs(self._coef).max(initial=1))
        return np.full((1, self.recipe.n_columns + self.recipe.intercept), size)

    @property
    def _n_parameters(self) -> Floats:
        return self.df + (self._family.name == "gaussian")

    def _model(self, index: int) -> Model:
        return model_of(self._columns, self._coef[index], self.recipe, self._family)


def model_of(columns: Indices, values: Floats, recipe: Recipe, family: Family) -> Model:
    coef = np.zeros((recipe.n_columns + recipe.intercept, values.shape[1]))
    coef[columns] = values
    return Model(read_only(coef if family.name == "multinomial" else coef[:, 0]), recipe, family)


def by_row(eta: Floats, family: Family | None, n_threads: int = 1) -> Floats:
    """Put the rows first in linear predictors by lambda and output; with a family, as means.

    `eta` may be overwritten.
    """
    values = eta.swapaxes(0, 1)
    if family is not None and family.name != "gaussian":
        step = max(_CACHED_VALUES // max(eta[0].size, 1), 1)

        def convert(first: int) -> None:
            part = values[:, first : first + step]
            part[:] = family.mean(np.ascontiguousarray(part))

        parallel_map(convert, range(0, len(eta), step), n_threads)
    return values.T if len(values) > 1 else values[0].T


def assemble(
    problem: Problem,
    family: Family,
    lams: Floats,
    found: Solutions,
    scales: Scales,
    relax: float,
) -> Path:
    """Wrap the solutions for the first of `lams`."""
    found, floor = found.trimmed(problem.recipe.intercept), family.floor(problem)
    return Path(
        read_only(lams[: len(found.loss)]),
        problem.recipe,
        scales.penalty.l1_ratio,
        relax,
        read_only(deviances(found.loss, floor)),
        2 * max(scales.null_loss - floor, 0),
        read_only(found.excess),
        count_observations(problem),
        family,
        found.columns,
        found.coef,
        found.df,
        family.log_likelihood(problem, floor),
        scales.empty,
    )
