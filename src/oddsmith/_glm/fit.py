"""An unpenalised fit with its inference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oddsmith._matrix import Floats
from oddsmith._model import Model, read_only

if TYPE_CHECKING:
    from oddsmith._display import Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Model):
    """A maximum-likelihood model with standard errors. It holds no training rows.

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

    @cached_property
    def se(self) -> Floats:
        """Standard errors, shaped as `coef`: NaN where aliased, infinite where separated."""
        root = self._checked_root()
        se = np.sqrt(np.vecdot(root, root)).reshape(self.coef.T.shape).T
        if self._finite is not None:
            se = np.where(np.isfinite(self.coef), se, np.abs(self.coef))
        return read_only(se)

    @cached_property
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
        return self.n_obs - self.rank

    @property
    def df_null(self) -> float:
        return self.n_obs - self.recipe.intercept * self.coef[0].size

    @property
    def n_parameters(self) -> int:
        """The rank, plus one for a Gaussian model's variance, as R counts."""
        return self.rank + (self.family == "gaussian")

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def aicc(self) -> float:
        k, spare = self.n_parameters, self.n_obs - self.n_parameters - 1
        return self.aic + 2 * k * (k + 1) / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self.n_parameters - 2 * self.loglik

    def summary(self) -> Report:
        """The coefficient table and the fit's statistics, as R prints them."""
        from oddsmith._glm.summary import summarise

        return summarise(self)

    def _checked_root(self) -> Floats:
        if self._root is None:
            raise ValueError("this model was fitted with cov=None, so it has no standard errors")
        return self._root

    def _names_where(self, marks: NDArray[np.bool_]) -> tuple[str, ...]:
        return tuple(self.names[j] for j in np.flatnonzero(marks.reshape(len(marks), -1).any(1)))
