"""An unpenalised fit with its inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._glm import diagnostics
from oddsmith._glm.training import Training
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats
from oddsmith._model import Model
from oddsmith._results import read_only

if TYPE_CHECKING:
    from oddsmith._display import Report
    from oddsmith._glm.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Model):
    """A maximum-likelihood model with standard errors. It holds no training rows.

    Methods that need those rows take them again: `data` for a formula, or `data` (X) and `y`, with
    `weights` and `offset` if they were arrays. They refuse data that is not what was fitted.

    Attributes
    ----------
    deviance, null_deviance, loglik : float
        For the Gaussian family the deviance is the residual sum of squares.
    n_obs : float
        The number of rows, each counted as often as its weight says.
    rank : int
        The number of coefficients that are not aliased.
    dispersion : float
        The residual variance for the Gaussian family, and 1 for the others.
    iterations : int
        The number of Newton steps.
    firth, weight_kind
        As they were given to `glm`.
    cov_type : {"model", "HC0", "HC1", "HC2", "HC3"} or None
        The kind of `cov`.
    n_clusters : int or None
        The number of clusters, if `cluster` was given.
    n_dropped : int
        The number of rows left out for their missing values.
    penalised_loglik : float or None
        What Firth's method maximises. `loglik` and the criteria never include the penalty.
    """

    deviance: float
    null_deviance: float
    loglik: float
    n_obs: float
    rank: int
    dispersion: float
    iterations: int
    firth: bool
    # A row for each coefficient, class by class; its product with its transpose is `cov`.
    _root: Floats | None
    cov_type: str | None = "model"
    n_clusters: int | None = None
    n_dropped: int = 0
    penalised_loglik: float | None = None
    weight_kind: str = "frequency"
    _weighted: bool = False
    _weights_column: str | None = None
    _cluster_column: str | None = None

    @lazy
    def se(self) -> Floats:
        """Standard errors, shaped as `coef`: NaN where aliased, infinite where separated."""
        se = row_lengths(self._checked_root())
        if self.coef.ndim == 2:
            se = se.reshape(self.coef.T.shape).T
        if self._finite is not None:
            se = np.where(np.isfinite(self.coef), se, np.abs(self.coef))
        return read_only(se)

    @lazy
    def cov(self) -> Floats:
        """The coefficients' covariance, class by class; NaN where there is no finite estimate."""
        root = self._checked_root()
        cov = root @ root.T
        unknown = ~np.isfinite(self.coef.T.ravel())
        cov[unknown] = cov[:, unknown] = np.nan
        return read_only(cov)

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that earlier columns explain exactly. Their coefficients are NaN."""
        return self._names_where(np.isnan(self.coef))

    @property
    def separated(self) -> tuple[str, ...]:
        """The columns whose coefficients have no finite estimate."""
        return self._names_where(np.isinf(self.coef))

    @property
    def df_residual(self) -> float:
        """`n_obs` less `rank`."""
        return self.n_obs - self.rank

    @property
    def df_null(self) -> float:
        """The degrees of freedom of `null_deviance`."""
        return self.n_obs - self.recipe.intercept * (self.coef.size // len(self.coef))

    @property
    def n_parameters(self) -> int:
        """The rank, plus one for a Gaussian model's variance, as R counts."""
        return self.rank + (self.family == "gaussian")

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice `n_parameters` less twice `loglik`."""
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def aicc(self) -> float:
        """`aic` corrected for small samples; infinite if the parameters use up the rows."""
        k, spare = self.n_parameters, self.n_obs - self.n_parameters - 1
        return self.aic + 2 * k * (k + 1) / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with `n_obs` as the sample size."""
        return math.log(self.n_obs) * self.n_parameters - 2 * self.loglik

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that is explained: R², or McFadden's for labels."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def adjusted_r_squared(self) -> float:
        """`r_squared` with each deviance divided by its degrees of freedom."""
        spare = self.df_residual
        return 1 - (1 - self.r_squared) * self.df_null / spare if spare > 0 else math.nan

    def pseudo_r_squared(self, kind: str = "mcfadden") -> float:
        """Compare with the null model. `kind` is "mcfadden", "cox_snell" or "nagelkerke"."""
        if kind not in ("mcfadden", "cox_snell", "nagelkerke"):
            raise ValueError(f"kind must be 'mcfadden', 'cox_snell' or 'nagelkerke', not {kind!r}")
        if self.family == "gaussian":
            raise ValueError("a Gaussian fit has r_squared itself")
        gain = self.null_deviance - self.deviance
        null = gain - 2 * self.loglik
        if kind == "mcfadden":
            return gain / null
        ceiling = -math.expm1(-null / self.n_obs) if kind == "nagelkerke" else 1
        return -math.expm1(-gain / self.n_obs) / ceiling

    def summary(self) -> Report:
        """The coefficient table and the fit's statistics, as R prints them."""
        from oddsmith._glm.summary import summarise

        return summarise(self)

    def table(
        self,
        data: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        interval: str = "wald",
        terms: str | Sequence[str] | None = None,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Table:
        """Tabulate the coefficients with tests, intervals, and odds or rate ratios.

        Parameters
        ----------
        data, y, weights, offset
            The training data, which only profile intervals need.
        level : float
            The intervals' coverage.
        interval : {"wald", "profile"}
            With "profile", `statistic` and `p_value` are those of likelihood-ratio tests too.
        terms : str or sequence of str, optional
            The terms or coefficients to show; by default all.
        n_threads : int, optional
            For profile intervals.
        """
        from oddsmith._glm.intervals import coefficient_table

        if interval not in ("wald", "profile"):
            raise ValueError(f"interval must be 'wald' or 'profile', not {interval!r}")
        if interval == "wald":
            return coefficient_table(self, level, terms, None)
        if data is None:
            raise ValueError("interval='profile' needs the data that was fitted: pass it first")
        training = Training(self, data, y, weights, offset, n_threads)
        return coefficient_table(self, level, terms, training)

    def wald_test(self, terms: str | Sequence[str] | None = None) -> Table:
        """Test jointly that the named `terms` or coefficients are zero, using `cov`.

        By default, test in turn each term that no interaction contains.
        """
        from oddsmith._glm.hypotheses import wald_test

        return wald_test(self, terms)

    def lr_test(
        self,
        data: Any,
        y: Any = None,
        *,
        terms: str | Sequence[str] | None = None,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Table:
        """Like `wald_test`, but by refitting the training data without the terms.

        Parameters
        ----------
        data, y, weights, offset
            The training data: the frame of a formula, or X and y. Weights and offsets are needed
            if they were arrays. The rows must be in memory, even if the fit read them in batches.
        terms : str or sequence of str, optional
            As for `wald_test`.
        n_threads : int, optional
            As for `glm`.
        """
        from oddsmith._glm.hypotheses import lr_test

        return lr_test(Training(self, data, y, weights, offset, n_threads), terms)

    def compare(self, other: Fit) -> Table:
        """Test this fit against `other` by their likelihood ratio. Either may be the smaller."""
        from oddsmith._glm.hypotheses import compare

        return compare(self, other)

    def predict_interval(
        self,
        data: Any,
        type: str = "response",
        *,
        level: float = 0.95,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Table:
        """Predict the mean (or the "link") of any rows, with `se` and limits `low` and `high`.

        The interval is symmetric on the link's scale, so it stays within the mean's range.

        Parameters
        ----------
        data, offset, n_threads
            As for `Model.predict`.
        type : {"response", "link"}
            The mean, or the linear predictor.
        level : float
            The intervals' coverage.
        """
        from oddsmith._glm.intervals import predict_interval

        return predict_interval(self, data, level, type, offset, n_threads)

    def marginal_effects(
        self,
        data: Any,
        *,
        variables: str | Sequence[str] | None = None,
        level: float = 0.95,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Table:
        """Average each raw variable's effect on the mean over the rows of any `data`.

        A number's effect is a derivative; a factor's is the difference between setting every row
        to a level and to the first level. Interactions and transforms follow.

        Parameters
        ----------
        data : array, sparse array or frame
            The rows to average over.
        variables : str or sequence of str, optional
            By default all.
        level : float
            The intervals' coverage.
        weights, offset : array, optional
            Of these rows. If the fit's were columns, they are read from `data`.
        n_threads : int, optional
            As for `glm`.
        """
        from oddsmith._glm.effects import marginal_effects

        return marginal_effects(self, data, variables, level, weights, offset, n_threads)

    def residuals(
        self,
        data: Any,
        y: Any = None,
        *,
        type: str = "deviance",
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Return the training rows' "deviance", "pearson", "response" or "working" residuals.

        Parameters
        ----------
        data, y, weights, offset
            The training data: the frame of a formula, or X and y. Weights and offsets are needed
            if they were arrays.
        type : {"deviance", "pearson", "response", "working"}
            As in R.
        n_threads : int, optional
            As for `glm`.
        """
        return diagnostics.residuals(Training(self, data, y, weights, offset, n_threads), type)

    def leverage(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Return the training rows' hat values.

        Parameters
        ----------
        data, y, weights, offset
            The training data: the frame of a formula, or X and y. Weights and offsets are needed
            if they were arrays.
        n_threads : int, optional
            As for `glm`.
        """
        return diagnostics.leverage(Training(self, data, y, weights, offset, n_threads))

    def cooks_distance(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Return how far leaving out each training row moves the fit; NaN at leverage 1.

        Parameters
        ----------
        data, y, weights, offset
            The training data: the frame of a formula, or X and y. Weights and offsets are needed
            if they were arrays.
        n_threads : int, optional
            As for `glm`.
        """
        return diagnostics.cooks_distance(Training(self, data, y, weights, offset, n_threads))

    @lazy
    def _labels(self) -> tuple[str, ...]:
        """A name for each row of `cov`."""
        if self.coef.ndim == 1:
            return self.names
        return tuple(f"{label}:{name}" for label in (self.classes or ())[1:] for name in self.names)

    @property
    def _df_of_t(self) -> float | None:
        """The degrees of freedom of t and F tests; None where the normal distribution applies."""
        if self.family != "gaussian":
            return None
        return self.n_clusters - 1 if self.n_clusters else self.df_residual

    @lazy
    def _cancels(self) -> bool:
        """Whether the terms cancel so far that their sum loses digits, as raw powers do.

        With many coefficients it costs too much to tell. A wrong deviance usually shows it too.
        """
        root = self._root
        if root is None or len(root) > 64 or not np.isfinite(lengths := row_lengths(root)).all():
            return False
        rows = root[lengths > 0] / lengths[lengths > 0, None]
        return len(rows) > 1 and bool(np.linalg.cond(rows) > 1e6)

    def _checked_root(self) -> Floats:
        if self._root is None:
            raise ValueError("this model was fitted with cov=None, so it has no standard errors")
        if self._weighted and self.dispersion != self.dispersion:
            raise ValueError(
                f"the weights count {self.n_obs:g} observations for {self.rank:,} coefficients, "
                "which leaves none for the variance; if they are not counts, use "
                "weight_kind='sampling', or rescale them to sum to the number of rows"
            )
        return self._root

    def _names_where(self, marks: NDArray[np.bool_]) -> tuple[str, ...]:
        return tuple(self.names[j] for j in np.flatnonzero(marks.reshape(len(marks), -1).any(1)))
