"""The lasso and ridge with a budget on the norm (Ivanov) or a target deviance (Morozov).

Both are points on the penalised path, along which the norm grows as the deviance falls.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oddsmith._display import number
from oddsmith._errors import ConvergenceError
from oddsmith._families import find_family
from oddsmith._input import prepare
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.standardise import penalty_of
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Model
from oddsmith._options import read_count, read_flag, read_number, y_or_data
from oddsmith._penalised.fitter import SINGLE_TOLERANCE, Fitter
from oddsmith._penalised.path import model_of
from oddsmith._penalised.penalty import Penalty

_STRIDE = 4.0
_GAUSSIAN_TOLERANCE = 1e-11  # Which its Gram matrix can usually meet without a pass over the data.
_LEAST_RATIO = 1e-11  # Of lambda to its largest useful value.


@dataclass(frozen=True, eq=False, repr=False)
class ConstrainedModel(Model):
    """A `Model` that knows where it lies on the path.

    Attributes
    ----------
    lam : float
        At which `elastic_net` gives the same fit: 0 if a budget is not used up, and infinite if
        only the intercept is left of a ridge fit.
    norm, deviance : float
        Those of this fit.
    """

    lam: float = field(kw_only=True)
    norm: float = field(kw_only=True)
    deviance: float = field(kw_only=True)


class _Point(NamedTuple):
    """A fit, without its coefficients if its norm and deviance can be had without them."""

    lam: float
    norm: float
    deviance: float
    columns: Indices | None = None
    coef: Floats | None = None


class _Route:
    """Solves any lambda, in any order."""

    def __init__(
        self,
        X: Any,
        y: Any,
        norm: Any,
        standardize: Any,
        family: str,
        link: str | None,
        n_threads: int | None,
        **data: Any,
    ) -> None:
        self.power, distribution = read_count(norm, "norm", 1, 2), find_family(family, link)
        penalty = Penalty(2.0 - self.power, standardize=read_flag(standardize, "standardize"))
        problem = prepare(X, y, family=family, every_level=True, **data)
        self.fitter = Fitter(problem, distribution, penalty, thread_count(n_threads))
        self.floor, self.top = distribution.floor(problem), self.fitter.lam_max
        self.solved: dict[float, _Point] = {}
        lam = math.inf if self.power == 2 else self.top
        self.null = _Point(lam, 0.0, self._deviance(self.fitter.scales.null_loss))
        if self.power == 1:
            self.solved[lam] = self.null

    def at(self, lam: float) -> _Point:
        if lam not in self.solved:
            form = self.fitter.closed_form
            if form is not None and form.resolves(lam):
                size, loss = form.measure(lam)
                norm = math.sqrt(size / form.weight)
                self.solved[lam] = _Point(lam, norm, self._deviance(loss))
            else:
                self.solved[lam] = self._solve(lam)
        return self.solved[lam]

    def crossing(self, excess: Callable[[_Point], float]) -> _Point | None:
        """Find where `excess`, which rises as lambda falls, is 0; None if it stays below."""
        from scipy.optimize import brentq

        high = self.top
        while excess(self.at(high)) > 0:
            high *= _STRIDE**2
            if high > 1e100 * self.top:
                return self.null
        while excess(self.at(high / _STRIDE)) < 0:
            high /= _STRIDE
            if high < _LEAST_RATIO * self.top * (1e-3 if self.power == 2 else 1):
                return None
        lam = brentq(lambda lam: excess(self.at(lam)), high / _STRIDE, high, (), 1e-300, 1e-12)
        return self.at(lam)

    def end(self) -> _Point:
        """The unpenalised fit or, where columns outnumber rows, the exact fit of least norm."""
        design = self.fitter.objective.design
        if design.n_columns >= design.n_rows and self.fitter.objective.loss.quadratic:
            return self.solved[min(self.solved)]
        try:
            return self.at(0.0)
        except ConvergenceError:
            raise ConvergenceError(
                "the constraint allows a fit so close to separating the data that it cannot be "
                "found: tighten it"
            ) from None

    def model(self, point: _Point) -> ConstrainedModel:
        if point is self.null:
            objective = self.fitter.objective
            fixed = np.arange(int(objective.design.intercept))
            coef = objective.to_user(fixed, objective.start[None, :, fixed])[0]
            point = point._replace(columns=fixed, coef=coef)
        elif point.coef is None:
            point = self._solve(point.lam)
        assert point.columns is not None and point.coef is not None
        recipe, family = self.fitter.problem.recipe, self.fitter.family
        coef = model_of(point.columns, point.coef, recipe, family).coef
        return ConstrainedModel(
            coef, recipe, family, lam=point.lam, norm=point.norm, deviance=point.deviance
        )

    def _solve(self, lam: float) -> _Point:
        scales = self.fitter.scales
        tolerance = (
            _GAUSSIAN_TOLERANCE if self.fitter.family.name == "gaussian" else SINGLE_TOLERANCE
        )
        found = self.fitter.solve(np.array([lam]), tolerance)
        coef = found.coef[0]
        norm = (penalty_of(scales.table, found.columns, coef) * self.power / scales.weight) ** (
            1 / self.power
        )
        return _Point(lam, norm, self._deviance(found.loss[0]), found.columns, coef)

    def _deviance(self, loss: float) -> float:
        return 2 * max(float(loss) - self.floor, 0)


def ivanov(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    budget: float,
    norm: int = 1,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> ConstrainedModel:
    """Minimise the deviance, subject to a budget on the norm of the coefficients.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    budget : float
        The largest norm allowed (not its square). The intercept is free.
    norm : {1, 2}
        1 is the lasso and 2 is ridge.
    standardize : bool
        Take the norm of the coefficients of columns scaled to variance 1.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    ConstrainedModel
    """
    y = y_or_data(X, y, data)
    budget = read_number(budget, "budget", 0, math.inf)
    route = _Route(
        X, y, norm, standardize, family, link, n_threads, weights=weights, offset=offset,
        intercept=intercept, positive=positive, missing=missing,
    )  # fmt: skip
    if budget == 0:
        return route.model(route.null)
    return route.model(route.crossing(lambda point: point.norm - budget) or route.end())


def morozov(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    deviance: float,
    norm: int = 1,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> ConstrainedModel:
    """Minimise the norm of the coefficients, subject to a limit on the deviance.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    deviance : float
        The largest deviance allowed. For the Gaussian family it is the residual sum of squares,
        and ``n * sigma**2`` is the usual limit for noise of known size.
    norm, standardize
        As for `ivanov`.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    ConstrainedModel

    Raises
    ------
    ValueError
        If no fit has so small a deviance.
    """
    y = y_or_data(X, y, data)
    target = read_number(deviance, "deviance", 0, math.inf)
    route = _Route(
        X, y, norm, standardize, family, link, n_threads, weights=weights, offset=offset,
        intercept=intercept, positive=positive, missing=missing,
    )  # fmt: skip
    if route.null.deviance <= target:
        return route.model(route.null)
    model = route.model(route.crossing(lambda point: target - point.deviance) or route.end())
    if model.deviance > target * (1 + 1e-7) + 1e-12 * route.null.deviance:
        raise ValueError(
            f"deviance is {number(target)}, but no fit gets below {number(model.deviance)}"
        )
    return model
