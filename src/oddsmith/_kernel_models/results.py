"""A fitted kernel model, and the held-out scores of a grid of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import Report, Reported, heading, number
from oddsmith._families import Family
from oddsmith._glm.table import Table
from oddsmith._input import Recipe, refuse_non_finite
from oddsmith._input.scorer import matrix_of_row
from oddsmith._kernel_models.kernel import Kernel
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Matrix
from oddsmith._model import Described, Model, check_prediction_type
from oddsmith._options import check_choice
from oddsmith._plot.canvas import axes_or_new
from oddsmith._resampling import find_metric
from oddsmith._results import Frozen

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class KernelModel(Frozen, Described, Reported):
    """`intercept` plus the sum of `coef` times the kernel between a row and each of `centres`.

    Unlike every other result, it holds training predictors: the centres are some or all of them.

    Attributes
    ----------
    coef : ndarray
        One for each centre.
    intercept : float
    centres : ndarray
        A row for each centre, and a column for each of `names`.
    shift, scale : ndarray
        The centres had `shift` subtracted and were then divided by `scale`, as new rows are.
    lam, gamma : float
    degree, coef0 : int and float, or None
        Of a polynomial kernel.
    deviance : float
        On the training data.
    exact : bool
        False for a Nyström approximation.
    """

    coef: Floats
    intercept: float
    centres: Floats
    shift: Floats
    scale: Floats
    lam: float
    gamma: float
    degree: int | None
    coef0: float | None
    deviance: float
    exact: bool
    recipe: Recipe
    _family: Family

    @property
    def kernel(self) -> str:
        """Either "gaussian" or "polynomial"."""
        return "gaussian" if self.degree is None else "polynomial"

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of `centres`."""
        return self.recipe.names[self.recipe.intercept :]

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Predict for each row of `data`, in order.

        Parameters
        ----------
        data, type, offset, n_threads
            As for `Model.predict`.
        """
        check_prediction_type(type, self.recipe)
        return self._predict(*self.recipe.matrix(data, offset), type, thread_count(n_threads))

    def predict_one(
        self, row: Mapping[str, Any], type: str = "response", *, offset: Any = None
    ) -> Any:
        """Predict for one row, given as a dict of single values.

        Parameters
        ----------
        row, type, offset
            As for `Model.predict_one`.
        """
        check_prediction_type(type, self.recipe)
        return self._predict(*matrix_of_row(self.recipe, row, offset), type, 1).tolist()[0]

    def _predict(
        self, matrix: Matrix, offsets: Floats | None, type: str, n_threads: int
    ) -> NDArray[Any]:
        eta = self._link(matrix, n_threads) + (0 if offsets is None else offsets)
        return self._outline._from_link(eta[None], None, type)

    @property
    def _outline(self) -> Model:
        """A linear model with the same response, which knows its labels and link."""
        return Model(np.zeros(0), self.recipe, self._family)

    def _link(self, matrix: Matrix, n_threads: int) -> Floats:
        refuse_non_finite(matrix, self.recipe)
        kernel = Kernel(self.degree or 0, self.gamma, self.coef0 or 0.0)
        eta = kernel.apply(matrix, self.shift, self.scale, self.centres, self.coef[None], n_threads)
        result: Floats = self.intercept + eta[0]
        return result

    def _report(self) -> Report:
        settings = {name: getattr(self, name) for name in ("lam", "gamma", "degree", "coef0")}
        rows = [[name, number(value)] for name, value in settings.items() if value is not None]
        rows.append(["Centres" if self.exact else "Landmarks", f"{len(self.centres):,}"])
        rows.append(["Deviance", number(self.deviance)])
        above = heading(f"{self.kernel.capitalize()} kernel", self._outline)
        return Report(above, ["", "Value"], rows)


@dataclass(frozen=True, eq=False, repr=False)
class CVKernel(Frozen, Reported):
    """Held-out scores over a grid.

    Attributes
    ----------
    gamma, lam : ndarray
        The grids; `lam` falls.
    mean, se : ndarray
        The metric and its standard error, with a row for each gamma and a column for each lambda.
    metric : str
    n_folds : int
        The number of splits into training and held-out rows.
    """

    gamma: Floats
    lam: Floats
    mean: Floats
    se: Floats
    metric: str
    n_folds: int
    _models: tuple[KernelModel, KernelModel]

    @property
    def gamma_min(self) -> float:
        """The gamma at which the mean score is best."""
        return self._models[0].gamma

    @property
    def lam_min(self) -> float:
        """The lambda at which the mean score is best."""
        return self._models[0].lam

    @property
    def lam_1se(self) -> float:
        """The largest lambda that, at `gamma_min`, scores within a standard error of the best."""
        return self._models[1].lam

    def model(self, rule: str = "1se") -> KernelModel:
        """Return the fit to all rows at `lam_1se`, or with `rule="min"` at `lam_min`."""
        check_choice(rule, "rule", ("1se", "min"))
        return self._models[rule == "1se"]

    def table(self) -> Table:
        """Tabulate each pair of `gamma` and `lam` with its `mean` and `se`."""
        grids = np.meshgrid(self.gamma, self.lam, indexing="ij")
        parts = zip(("gamma", "lam", "mean", "se"), (*grids, self.mean, self.se), strict=True)
        title = f"Kernel models: {self.metric} over {self.n_folds:,} folds"
        return Table(title, None, {name: values.ravel() for name, values in parts})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean score against lambda for each gamma, and return the Axes.

        `ax` is the Axes to draw on; by default a new one.
        """
        ax = axes_or_new(ax)
        for gamma, mean, se in zip(self.gamma, self.mean, self.se, strict=True):
            ax.errorbar(self.lam, mean, se, fmt="o-", markersize=3, label=f"gamma = {gamma:.3g}")
        ax.axvline(self.lam_min, color="0.3", linestyle="--", label="min")
        ax.axvline(self.lam_1se, color="0.3", linestyle=":", label="1se")
        label = find_metric(self.metric, self._models[0]._family).label
        ax.set(xscale="log", xlabel="λ", ylabel=label)
        ax.legend()
        return ax

    def _report(self) -> Report:
        rows, row = [], self.gamma.tolist().index(self.gamma_min)
        for rule, model in zip(("min", "1se"), self._models, strict=True):
            at = row, self.lam.tolist().index(model.lam)
            scores = number(self.mean[at]), number(self.se[at], 3)
            rows.append([rule, number(model.gamma), number(model.lam), *scores])
        above = heading(f"{model.kernel.capitalize()} kernel, {self.n_folds} folds", model._outline)
        return Report(above, ["Rule", "gamma", "lam", self.metric, "SE"], rows)
