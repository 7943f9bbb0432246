"""The result of cross-validating a path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from oddsmith._display import Report, Reported
from oddsmith._glm.table import Table
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Model
from oddsmith._penalised.path import Path
from oddsmith._penalised.reports import curve_table, describe_curve
from oddsmith._resampling import Metric, find_metric, one_se_choice
from oddsmith._results import Frozen

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CVPath(Frozen, Reported):
    """Held-out scores along a path. Unless `keep` was set, it holds nothing about single rows.

    Attributes
    ----------
    path : Path
        The fits to all rows.
    mean, se : ndarray
        The metric at each lambda, averaged over the folds by their weight, and its standard error.
    metric : str
    n_folds : int
        The number of splits into training and held-out rows.
    predictions : ndarray or None
        With `keep`, each row's out-of-fold mean response, arranged as by `Path.predict`.
    fold_ids : ndarray or None
        With `keep`, the fold that held out each row, from 0.
    rows : ndarray or None
        With `keep`, the numbers of those rows in the data; `missing="drop"` may leave gaps.
    """

    path: Path
    mean: Floats
    se: Floats
    metric: str
    n_folds: int
    predictions: Floats | None = None
    fold_ids: Indices | None = None
    rows: Indices | None = None
    _candidates: tuple[CVPath, ...] = ()

    @property
    def lam(self) -> Floats:
        """The grid, falling."""
        return self.path.lam

    @property
    def lam_min(self) -> float:
        """The lambda with the best mean score; of several, the largest."""
        return float(self.lam[self._choices[0]])

    @property
    def lam_1se(self) -> float:
        """The largest lambda whose mean score is within one standard error of the best."""
        return float(self.lam[self._choices[1]])

    @property
    def l1_ratio(self) -> float:
        """Of those tried, the one whose curve has the best point."""
        return self.path.l1_ratio

    @property
    def relax(self) -> float:
        """Of those tried, the one whose curve has the best point."""
        return self.path.relax

    @property
    def candidates(self) -> tuple[CVPath, ...]:
        """A curve for each `l1_ratio` and `relax` that was tried, on the same folds."""
        return self._candidates or (self,)

    def model(self, rule: str = "1se") -> Model:
        """Return the fit to all rows at `lam_1se`, or with `rule="min"` at `lam_min`."""
        if rule not in ("1se", "min"):
            raise ValueError(f"rule must be '1se' or 'min', not {rule!r}")
        return self.path._model(self._choices[rule == "1se"])

    def table(self) -> Table:
        """Tabulate `lam`, `mean`, `se` and `n_nonzero`, with a row for each lambda."""
        return curve_table(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean score, its standard error and the two chosen lambdas; return the Axes.

        `ax` is the Axes to draw on; by default a new one.
        """
        from oddsmith._plot.paths import plot_validation

        return plot_validation(self, ax)

    def _report(self) -> Report:
        return describe_curve(self)

    @property
    def _metric(self) -> Metric:
        return find_metric(self.metric, self.path._family)

    @lazy
    def _choices(self) -> tuple[int, int]:
        return one_se_choice(self.mean, self.se, self._metric.sign)
