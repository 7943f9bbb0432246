"""The linear model with a conjugate prior, in closed form."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddsmith._bayes.posterior import interval_table, tails
from oddsmith._bayes.priors import positive_number, positive_pair
from oddsmith._bayes.responses import response_totals
from oddsmith._display import MAX_ROWS, Report, heading, number
from oddsmith._errors import require_memory
from oddsmith._families import count_observations, find_family
from oddsmith._glm.table import Table
from oddsmith._input import Problem, prepare, refuse_non_finite, take_rows, to_dense
from oddsmith._kernels.columns import all_at_least
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.linear_posterior import mix_of, solve_gram, to_scales, to_user
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.spread import predictor_covariances
from oddsmith._lazy import lazy
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Matrix
from oddsmith._model import Model
from oddsmith._options import check_choice, read_count, read_flag, read_number, y_or_data
from oddsmith._results import read_only

_ROWS_PER_BLOCK = 4096
# As `linear_posterior` lays it out, and its sum of squares.
_Solution = tuple[Floats, float]


class Predictive(NamedTuple):
    """Each row's distribution: `mean` plus `scale` times Student's t (normal if `df` is inf)."""

    mean: Floats
    scale: Floats
    df: float

    def interval(self, level: float = 0.95) -> Floats:
        """Return a row of (low, high) for each row."""
        from scipy.special import stdtrit

        ends: Floats = self.mean[:, None] + self.scale[:, None] * stdtrit(self.df, tails(level))
        return ends


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearPosterior(Model):
    """An exact posterior: a Model whose `coef` is the posterior mean. It holds no training rows.

    Attributes
    ----------
    log_evidence : float
        The log density of the response with every parameter integrated out.
    sigma, df : float
        The noise's scale and the posterior's degrees of freedom, infinite if `sigma` was given.
    n_obs : float
        The number of rows, each counted as often as its weight says; 0 with `prior_only`.
    """

    log_evidence: float
    sigma: float
    df: float
    n_obs: float
    _root: Floats  # Its product with its transpose is the posterior's scale matrix.
    _totals: Floats | None = None  # Of the response. A file of format version 1 has none.

    @lazy
    def cov(self) -> Floats:
        """The posterior covariance; infinite when `df` is 2 or less."""
        scale = self._root @ self._root.T
        return read_only(scale * np.where(scale != 0, self._inflation, 0))

    @lazy
    def sd(self) -> Floats:
        """The posterior standard deviations."""
        return read_only(self._sd(self._marginals))

    def interval(self, level: float = 0.95) -> Floats:
        """Return credible intervals at `level`: a row of (low, high) for each term."""
        return self._marginals.interval(level)

    def predictive(
        self, data: Any, type: str = "outcome", *, offset: Any = None, n_threads: int | None = None
    ) -> Predictive:
        """Return the distribution of a new observation ("outcome") or of its mean ("response").

        Parameters
        ----------
        data, offset, n_threads
            As for `Model.predict`.
        type : {"outcome", "response"}
            A new observation's distribution includes the noise.
        """
        check_choice(type, "type", ("outcome", "response"))
        matrix, offsets = self.recipe.matrix(data, offset)
        threads = thread_count(n_threads)
        mean = linear_predictors(self.recipe, matrix, self._weights, threads)[0]
        if offsets is not None:
            mean += offsets
        design = Design(matrix, self.recipe.intercept, threads)
        noise = self.sigma**2 if type == "outcome" else 0.0
        scale = to_scales(predictor_covariances(design, self._root), noise)
        return Predictive(read_only(mean), read_only(scale), self.df)

    def predict_interval(
        self,
        data: Any,
        type: str = "response",
        *,
        level: float = 0.95,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Table:
        """Return each row's prediction with its equal-tailed credible interval.

        Parameters
        ----------
        data, offset, n_threads
            As for `Model.predict`.
        type : {"response", "link", "outcome"}
            The mean, which is also the linear predictor, or a new observation.
        level : float
            The intervals' coverage.

        Returns
        -------
        Table
            `estimate` and `se`, the mean and standard deviation; `low` and `high`.
        """
        check_choice(type, "type", ("response", "link", "outcome"))
        of = "outcome" if type == "outcome" else "response"
        found = self.predictive(data, of, offset=offset, n_threads=n_threads)
        return interval_table((found.mean, self._sd(found), *found.interval(level).T), type, level)

    def sample(self, draws: int = 1000, *, seed: int = 0) -> Floats:
        """Return independent `draws` of the coefficients from this `seed`, a row for each."""
        draws, size = read_count(draws, "draws", 1), len(self.coef)
        require_memory(16.0 * draws * size, f"{draws:,} draws of {size:,} coefficients")
        rng = np.random.default_rng(read_count(seed, "seed", 0))
        moves = rng.standard_normal((draws, size)) @ self._root.T
        if self.df < math.inf:
            # With a df near 0 the divisor can underflow, and 0 / 0 would spoil a fixed coefficient.
            moves /= np.sqrt(np.maximum(rng.chisquare(self.df, (draws, 1)) / self.df, 1e-300))
        moves += self.coef
        return moves

    def predict_draws(
        self,
        data: Any,
        *,
        draws: int = 1000,
        seed: int = 0,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Return the mean of each row under each of `sample`'s draws, as (draw, row).

        Parameters
        ----------
        data, offset, n_threads
            As for `Model.predict`.
        draws, seed
            As for `sample`.
        """
        (matrix, offsets), coef = self.recipe.matrix(data, offset), self.sample(draws, seed=seed)
        n_rows = matrix.n_rows
        require_memory(8.0 * draws * n_rows, f"{draws:,} draws for each of {n_rows:,} rows")
        means = linear_predictors(self.recipe, matrix, coef, n_threads)
        return means if offsets is None else means + offsets

    def table(self, level: float = 0.95) -> Table:
        """Tabulate the means (`estimate`), standard deviations (`se`) and intervals at `level`."""
        low, high = self.interval(level).T
        columns = {"estimate": self.coef, "se": self.sd, "low": low, "high": high}
        return Table(f"Coefficients, with {100 * level:g}% credible intervals", self.names, columns)

    def summary(self, level: float = 0.95) -> Report:
        """The table of means, standard deviations and credible intervals at `level`."""
        return self._report(level, len(self.coef))

    def __repr__(self) -> str:
        return self._report(0.95, MAX_ROWS).text()

    def _repr_html_(self) -> str:
        return self._report(0.95, MAX_ROWS).html()

    @property
    def _inflation(self) -> float:
        return 1 / (1 - 2 / self.df) if self.df > 2 else math.inf

    @property
    def _marginals(self) -> Predictive:
        return Predictive(self.coef, np.sqrt(np.vecdot(self._root, self._root)), self.df)

    def _sd(self, of: Predictive) -> Floats:
        """What has no scale has no spread, however heavy the tails."""
        return of.scale * np.where(of.scale > 0, math.sqrt(self._inflation), 0)

    def _report(self, level: float, count: int) -> Report:
        table = np.column_stack([*self.table(level)._values.values()])[:count]
        rows = [[name, *map(number, row)] for name, row in zip(self.names, table, strict=False)]
        header = ["", "Mean", "SD", *(f"{100 * end:.6g}%" for end in tails(level))]
        below = [f"Noise scale: {number(self.sigma)}", f"Log evidence: {self.log_evidence:.7g}"]
        if count < len(self.coef):
            below.append(f"Not shown: {len(self.coef) - count:,} more; see summary().")
        title = "Conjugate posterior" if self.n_obs else "Conjugate prior"
        return Report(heading(title, self), header, rows, below)


def bayes_linear(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    prior_cov: Any,
    prior_mean: Any = 0.0,
    sigma: float | None = None,
    noise_prior: tuple[float, float] | None = None,
    prior_only: bool = False,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    n_threads: int | None = None,
) -> LinearPosterior:
    """Return the exact posterior of a linear model with a normal prior.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    prior_cov : float, vector of variances, or matrix
    prior_mean : float or vector
        Both are in the data's own units and ordered as `names`, the intercept included.
    sigma : float, optional
        The noise's standard deviation. Give either this or `noise_prior`.
    noise_prior : (shape, rate), optional
        An inverse-gamma prior on the noise variance. The coefficients' prior covariance is then
        `prior_cov` times that variance, and the posterior is Student's t.
    prior_only : bool
        Return the prior in the same form, to see what it implies. The data only lay out the terms.
    weights, offset, intercept, missing, n_threads
        As in `glm`.

    Returns
    -------
    LinearPosterior
    """
    y = y_or_data(X, y, data)
    if (sigma is None) == (noise_prior is None):
        raise ValueError("give either sigma, if the noise is known, or noise_prior=(shape, rate)")
    unit = 1.0 if sigma is None else positive_number(sigma, "sigma")
    noise = None if noise_prior is None else positive_pair(noise_prior, "noise_prior")
    problem = prepare(
        X,
        y,
        family="gaussian",
        weights=weights,
        offset=offset,
        intercept=intercept,
        missing=missing,
    )
    size = problem.recipe.n_columns + problem.recipe.intercept
    require_memory(64.0 * size * size, f"the covariance of {size:,} coefficients")
    mean = _read_prior(prior_mean, "prior_mean", size, 1)
    root = _covariance_root(_read_prior(prior_cov, "prior_cov", size, 2), size)
    mix, threads = mix_of(root, mean, size), thread_count(n_threads)
    if read_flag(prior_only, "prior_only"):
        count, solution, squares = 0.0, np.diag(np.append(np.ones(size), -1)), 0.0
    else:
        count = count_observations(problem)
        solution, squares = _by_gram(problem, mix, unit, threads) or _by_qr(problem, mix / unit)
    log_evidence, df = -count * math.log(unit * math.sqrt(2 * math.pi)), math.inf
    if noise is None:
        log_evidence -= squares / 2
    else:
        shape, rate = noise[0] + count / 2, noise[1] + squares / 2
        log_evidence += noise[0] * math.log(noise[1]) - math.lgamma(noise[0])
        log_evidence -= shape * math.log(rate) - math.lgamma(shape)
        df, unit = 2 * shape, math.sqrt(rate / shape)
    coef, spread, log_determinant = to_user(mix, solution, 1.0 if noise is None else unit)
    return LinearPosterior(
        read_only(coef),
        problem.recipe,
        find_family("gaussian"),
        log_evidence=log_evidence + log_determinant,
        sigma=unit,
        df=df,
        n_obs=count,
        _root=read_only(spread),
        _totals=response_totals(problem),
    )


def _by_gram(problem: Problem, mix: Floats, sigma: float, n_threads: int) -> _Solution | None:
    """Solve the normal equations, unless that would cost more than six digits."""
    blocks, n_rows, n_columns = problem.matrix
    y = problem.y if problem.offset is None else problem.y - problem.offset
    matrix = Matrix((*blocks, y[:, None]), n_rows, n_columns + 1)
    gram = weighted_gram(Design(matrix, problem.recipe.intercept, n_threads), problem.weights)
    return solve_gram(gram, mix, sigma, n_threads)


def _by_qr(problem: Problem, mix: Floats) -> _Solution:
    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    upper = _stacked_triangle(_triangle(problem) @ mix, np.eye(len(mix) - 1, len(mix)))
    if not np.isfinite(upper).all():
        raise ValueError("the data times the prior's spread overflows: rescale the columns")
    inverse = np.asarray(np.linalg.inv(upper[:-1, :-1]), np.float64)
    solution = -np.eye(len(mix))
    solution[:-1, :-1], solution[:-1, -1] = inverse, inverse @ upper[:-1, -1]
    return solution, float(upper[-1, -1]) ** 2


def _stacked_triangle(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([top, bottom]), "r"))


def _triangle(problem: Problem) -> Floats:
    """The R of the weighted [1, X, y], a block of rows at a time."""
    y = problem.y if problem.offset is None else problem.y - problem.offset
    upper: Floats = np.empty((0, len(problem.recipe.names) + 1))
    for start in range(0, len(y), _ROWS_PER_BLOCK):
        rows = slice(start, start + _ROWS_PER_BLOCK)
        ones = np.ones((len(y[rows]), int(problem.recipe.intercept)))
        block = np.c_[ones, to_dense(take_rows(problem.matrix, rows)), y[rows]]
        if problem.weights is not None:
            block *= np.sqrt(problem.weights[rows, None])
        upper = _stacked_triangle(upper, block)
    return upper


def _read_prior(value: Any, name: str, size: int, max_dimensions: int) -> Floats | float:
    """Return one value, or one for each coefficient, or for each pair of them."""
    if isinstance(value, (float, int)):
        return read_number(value, name)
    array = np.asarray(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim > max_dimensions or set(array.shape) - {size}:
        raise ValueError(
            f"{name} has shape {array.shape}, but there are {size:,} coefficients, "
            "counting any intercept"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return np.full(array.shape or size, array, np.float64)


def _covariance_root(cov: Floats | float, size: int) -> Floats | float:
    """Return a matrix whose product with its transpose is `cov`; for variances, its diagonal."""
    if isinstance(cov, float) and cov >= 0:
        return math.sqrt(cov)
    cov = np.atleast_1d(cov)
    variances = cov.diagonal().copy() if cov.ndim == 2 else cov
    if not all_at_least(variances, 0):
        raise ValueError(f"prior_cov has a negative variance in place {variances.argmin()}")
    sd = np.sqrt(variances)
    if cov.ndim < 2:
        return sd
    # As correlations, the checks do not depend on the columns' units.
    divisor = np.where(sd > 0, sd, 1)
    correlation = cov / divisor / divisor[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > 1e-8 or values[0] < -1e-10 * size:
        raise ValueError("prior_cov must be symmetric and positive semi-definite")
    return np.ascontiguousarray(sd[:, None] * vectors * np.sqrt(np.maximum(values, 0)))
