"""The best subsets of each size, and their held-out scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import MAX_ROWS, Report, Reported, heading, number
from oddsmith._families import Family
from oddsmith._glm.table import Table
from oddsmith._input import Recipe
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Described, Model, check_prediction_type
from oddsmith._options import check_choice, read_count
from oddsmith._plot.canvas import axes_or_new
from oddsmith._resampling import find_metric, one_se_choice
from oddsmith._results import Frozen, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class SubsetPath(Frozen, Described, Reported):
    """The best model found of each size, from 0. It holds no training rows.

    Attributes
    ----------
    l2 : float
        As it was given.
    deviance, objective : ndarray
        On the training data. The objective is the mean loss plus the ridge term.
    proven : ndarray of bool
        Whether every subset of that size was examined.
    """

    recipe: Recipe
    l2: float
    deviance: Floats
    objective: Floats
    proven: NDArray[np.bool_]
    _family: Family
    _columns: Indices  # Those that any size uses, and their coefficients at each size.
    _values: Floats

    @property
    def size(self) -> Indices:
        """The number of predictors in each model, the intercept aside."""
        return np.arange(len(self.deviance))

    @property
    def null_deviance(self) -> float:
        """Of the fit with no predictors."""
        return float(self.deviance[0])

    @property
    def deviance_explained(self) -> Floats:
        """The share of the null deviance that each size removes: R squared, for Gaussian."""
        if not self.null_deviance:
            return np.zeros(len(self.deviance))
        return np.maximum(1 - self.deviance / self.null_deviance, 0)

    @property
    def coef(self) -> csr_array[np.float64]:
        """A row per size, aligned with `names`."""
        from scipy.sparse import csr_array

        rows, places = self._values.nonzero()
        entries = self._values[rows, places], (rows, self._columns[places])
        return csr_array(entries, shape=(len(self._values), self._width))

    @property
    def selected(self) -> tuple[tuple[str, ...], ...]:
        """The names of the predictors at each size."""
        used = (self._columns[row != 0] for row in self._values)
        return tuple(
            tuple(self.names[j] for j in row if j >= self.recipe.intercept) for row in used
        )

    def at(self, size: int) -> Model:
        """Return the model with `size` predictors."""
        coef = np.zeros(self._width)
        coef[self._columns] = self._values[read_count(size, "size", 0, len(self._values) - 1)]
        return Model(read_only(coef), self.recipe, self._family)

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Predict with a column for each size.

        Parameters
        ----------
        data, type, offset, n_threads
            As for `Model.predict`.
        """
        check_prediction_type(type, self.recipe)
        matrix, offsets = self.recipe.matrix(data, offset)
        coef = np.zeros((len(self._values), self._width))
        coef[:, self._columns] = self._values
        eta = linear_predictors(self.recipe, matrix, coef, n_threads)
        if offsets is not None:
            eta += offsets
        flat = self.at(0)._from_link(eta.reshape(1, -1), None, type)
        return flat.reshape(eta.shape).T

    def table(self) -> Table:
        """Tabulate each `size` with its `deviance` and `deviance_explained`."""
        columns = {"size": self.size.astype(np.float64), "deviance": self.deviance}
        columns["deviance_explained"] = self.deviance_explained
        return Table("Best subsets", None, columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the training deviance against the size, and return the Axes.

        `ax` is the Axes to draw on; by default a new one.
        """
        ax = _size_axes(ax, "Deviance")
        ax.plot(self.size, self.deviance, "o-", markersize=4)
        return ax

    @property
    def _width(self) -> int:
        return self.recipe.n_columns + self.recipe.intercept

    def _report(self) -> Report:
        rows, before = [], dict[str, None]()
        for size, names in enumerate(self.selected[: MAX_ROWS + 1]):
            changes = [f"+{name}" for name in names if name not in before]
            changes += [f"-{name}" for name in before if name not in names]
            listed = " ".join(changes[:5]) + " ..." * (len(changes) > 5)
            rows.append([str(size), number(self.deviance[size]), listed])
            before = dict.fromkeys(names)
        proven = int(self.proven.sum()) - 1
        below = [f"Every subset was examined up to size {proven}."] * (proven > 1)
        below += [f"Not shown: sizes up to {self.size[-1]}."] * (len(rows) < len(self.size))
        above = heading("Best subsets", self.at(0))
        return Report(above, ["Size", "Deviance", "Change"], rows, below)


@dataclass(frozen=True, eq=False, repr=False)
class CVSubsetPath(Frozen, Reported):
    """Held-out scores of the search at each size, which each fold repeats on its own rows.

    Attributes
    ----------
    path : SubsetPath
        The fits to all rows.
    mean, se : ndarray
        The metric at each size, averaged over the folds by their weight, and its standard error.
    metric : str
    n_folds : int
        The number of splits into training and held-out rows.
    """

    path: SubsetPath
    mean: Floats
    se: Floats
    metric: str
    n_folds: int

    @property
    def size(self) -> Indices:
        """The sizes that were scored, from 0."""
        return np.arange(len(self.mean))

    @property
    def size_min(self) -> int:
        """The size with the best mean score; of several, the smallest."""
        return self._choices[0]

    @property
    def size_1se(self) -> int:
        """The smallest size whose mean score is within one standard error of the best."""
        return self._choices[1]

    def model(self, rule: str = "1se") -> Model:
        """Return the fit to all rows at `size_1se`, or with `rule="min"` at `size_min`."""
        check_choice(rule, "rule", ("1se", "min"))
        return self.path.at(self._choices[rule == "1se"])

    def table(self) -> Table:
        """Tabulate each `size` with its `mean` and `se`."""
        columns = {"size": self.size.astype(np.float64), "mean": self.mean, "se": self.se}
        return Table(f"Best subsets: {self.metric} over {self.n_folds:,} folds", None, columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean score, its standard error and the two chosen sizes; return the Axes.

        `ax` is the Axes to draw on; by default a new one.
        """
        ax = _size_axes(ax, find_metric(self.metric, self.path._family).label)
        ax.errorbar(self.size, self.mean, self.se, fmt="o", markersize=4, ecolor="0.7")
        ax.axvline(self.size_min, color="0.3", linestyle="--", label=f"min: {self.size_min}")
        ax.axvline(self.size_1se, color="0.3", linestyle=":", label=f"1se: {self.size_1se}")
        ax.legend()
        return ax

    @property
    def _choices(self) -> tuple[int, int]:
        return one_se_choice(self.mean, self.se, find_metric(self.metric, self.path._family).sign)

    def _report(self) -> Report:
        rows = [
            [rule, str(size), number(self.mean[size]), number(self.se[size], 3)]
            for rule, size in zip(("min", "1se"), self._choices, strict=True)
        ]
        above = heading(f"Best subsets, {self.n_folds} folds", self.path.at(0))
        return Report(above, ["Rule", "Size", self.metric, "SE"], rows)


def _size_axes(ax: Axes | None, label: str) -> Axes:
    ax = axes_or_new(ax)
    ax.set(xlabel="Predictors", ylabel=label)
    ax.locator_params(axis="x", integer=True)
    return ax
