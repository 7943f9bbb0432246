"""Model evidence, and the posterior probabilities of rival models."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._bayes.conjugate import LinearPosterior
from oddsmith._bayes.priors import positive_number, positive_pair
from oddsmith._bayes.setup import INTERCEPT_SD
from oddsmith._bayes.standard import Standardised
from oddsmith._errors import ConvergenceError
from oddsmith._families import find_family, total_weights
from oddsmith._input import prepare, refuse_non_finite, take_columns, to_dense
from oddsmith._input.vectors import check_not_negative, numeric_vector
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Codes, Floats, Indices, Matrix
from oddsmith._options import check_choice, read_number
from oddsmith._results import Result

_MAX_NEWTON_STEPS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Result):
    """The probability of the responses with every parameter integrated out.

    Attributes
    ----------
    log_evidence : float
    method : str
    n_parameters : int
    n_obs : float
        The number of rows, each counted as often as its weight says.
    """

    log_evidence: float
    method: str
    n_parameters: int
    n_obs: float

    @property
    def evidence(self) -> float:
        """It underflows to 0 on large data: compare models by `log_evidence`."""
        return math.exp(self.log_evidence)

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        rows = [
            ["log evidence", f"{self.log_evidence:.3f}"],
            ["parameters", str(self.n_parameters)],
        ]
        return f"Evidence ({self.method})", [["", "value"], *rows]


@dataclass(frozen=True, eq=False, repr=False)
class ModelProbabilities(Result):
    """Rival models, in the order given. Index it by a model's name for its probability.

    Attributes
    ----------
    names : tuple
    log_evidence, prior, probability : ndarray
    """

    names: tuple[Any, ...]
    log_evidence: Floats
    prior: Floats
    probability: Floats

    @property
    def best(self) -> Any:
        """The name of the most probable model."""
        return self.names[self.probability.argmax()]

    def __getitem__(self, name: Any) -> float:
        return float(dict(zip(self.names, self.probability, strict=True))[name])

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        logs = (f"{value:.3f}" for value in self.log_evidence)
        rows = zip(self.names, logs, self.prior, self.probability, strict=True)
        return "Model probabilities", [["model", "log evidence", "prior", "posterior"], *rows]


def model_probabilities(models: Any, *, prior: Any = None) -> ModelProbabilities:
    """Return the posterior probability of each of several models of the same responses.

    Parameters
    ----------
    models : dict or sequence
        Each is an Evidence, a LinearPosterior or a log evidence.
    prior : dict or sequence, optional
        Prior probabilities, up to a factor; equal by default.
    """
    named = dict(models.items() if hasattr(models, "items") else enumerate(models))
    if not named:
        raise ValueError("models is empty")
    results = [each for each in named.values() if isinstance(each, Evidence | LinearPosterior)]
    counts = [each.n_obs for each in results]
    if counts and not math.isclose(min(counts), max(counts)):
        raise ValueError(
            f"models must describe the same rows, but have from {min(counts):g} to {max(counts):g}"
        )
    logs = np.array(
        [
            read_number(
                getattr(each, "log_evidence", each), f"the log evidence of models[{name!r}]"
            )
            for name, each in named.items()
        ]
    )
    if isinstance(prior, Mapping) or hasattr(prior, "items"):
        if set(prior.keys()) != set(named):
            raise ValueError("prior must have the same names as models")
        prior = [prior[name] for name in named]
    shares = np.ones(len(logs)) if prior is None else numeric_vector(prior, "prior", len(logs))
    check_not_negative(shares, "prior")
    if not shares.any():
        raise ValueError("prior is zero for every model")
    odds = shares * np.exp(np.minimum(logs - logs[shares > 0].max(), 0))
    return ModelProbabilities(tuple(named), logs, shares / shares.sum(), odds / odds.sum())


def beta_binomial_evidence(
    X: Any,
    y: Any,
    *,
    prior: tuple[float, float] = (1.0, 1.0),
    weights: Any = None,
    positive: Any = None,
    missing: str = "raise",
) -> Evidence:
    """Return the exact evidence of a table whose every cell has a probability of its own.

    Parameters
    ----------
    X, y : predictors and a binary response, or a formula and its data
        Each distinct row of the predictors is a cell; ``"y ~ 1"`` has one cell.
    prior : (a, b)
        Each cell's probability of the positive class is Beta(a, b): uniform by default.
    weights, positive, missing
        As in `glm`. A table of counts has them as its weights.
    """
    from scipy.special import betaln

    a, b = positive_pair(prior, "prior")
    problem = prepare(X, y, family="binomial", weights=weights, positive=positive, missing=missing)
    if problem.offset is not None:
        raise ValueError("a beta-binomial table takes no offset")
    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    cells, cases = _cells(problem.matrix), total_weights(problem)
    successes, failures = (
        np.bincount(cells, share if cases is None else share * cases)
        for share in (problem.y, 1 - problem.y)
    )
    value = float((betaln(a + successes, b + failures) - betaln(a, b)).sum())
    return Evidence(
        find_family("binomial").log_likelihood(problem, -value),
        "beta-binomial, exact",
        int(np.count_nonzero(successes + failures)),
        len(cells) if problem.weights is None else float(problem.weights.sum()),
    )


def _cells(matrix: Matrix) -> Indices:
    """Number the distinct rows."""
    cells = np.zeros(matrix.n_rows, np.intp)
    for block in matrix.blocks:
        columns: Iterable[Any]
        if isinstance(block, Codes):
            values = (block.codes >= 0) * (1 if block.values is None else block.values)
            columns = np.where(values, block.codes, -1), values
        else:
            alone = Matrix((block,), *block.shape)
            columns = (to_dense(take_columns(alone, [j]))[:, 0] for j in range(alone.n_columns))
        for column in columns:
            levels, codes = np.unique(column, return_inverse=True)
            cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
    return cells


def laplace_evidence(
    X: Any,
    y: Any,
    *,
    family: str = "binomial",
    link: str | None = None,
    prior_sd: float = 2.5,
    intercept_sd: float = INTERCEPT_SD,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Evidence:
    """Return a GLM's evidence by Laplace's approximation at the posterior mode.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    family : {"binomial", "poisson"}
        For the Gaussian family, `bayes_linear` gives the evidence exactly.
    prior_sd : float
        Of the normal prior on the coefficient of each column, scaled to variance 1.
    intercept_sd : float
        Of the normal prior on the mean linear predictor.
    link, weights, offset, intercept, positive, missing, n_threads
        As in `glm`.
    """
    if family == "gaussian":
        raise ValueError("family='gaussian' needs no approximation: use bayes_linear")
    check_choice(family, "family", ("binomial", "poisson"))
    distribution = find_family(family, link)
    sds = positive_number(intercept_sd, "intercept_sd"), positive_number(prior_sd, "prior_sd")
    problem = prepare(
        X,
        y,
        family=family,
        weights=weights,
        offset=offset,
        intercept=intercept,
        positive=positive,
        missing=missing,
        every_level=True,
    )
    cases = total_weights(problem)
    standard = Standardised(problem, cases, thread_count(n_threads))
    if problem.offset is not None and standard.intercept:
        problem = problem._replace(offset=problem.offset - np.average(problem.offset, 0, cases))
    target = distribution.target(problem)
    # An intercept whose prior has no spread is no intercept.
    sd = np.repeat([sds[0] * standard.intercept, sds[1]], [1, len(standard.kept)])
    start = np.zeros(len(sd))
    start[0] = standard.intercept * target.start / sds[0]
    value, hessian = _mode(standard, target.loss, sd, start)
    return Evidence(
        distribution.log_likelihood(problem, value + float(np.linalg.slogdet(hessian)[1]) / 2),
        "Laplace",
        len(standard.kept) + standard.intercept,
        len(problem.y) if problem.weights is None else float(problem.weights.sum()),
    )


def _mode(standard: Standardised, loss: Loss, sd: Floats, z: Floats) -> tuple[float, Floats]:
    """Minimise loss(sd * z) + |z|^2 / 2 by Newton's method; return the minimum and the Hessian."""

    def evaluate(z: Floats) -> tuple[float, Floats, Floats]:
        value, slope, curvature = loss.derivatives(standard.multiply(sd * z))
        return value + float(z @ z) / 2, slope, curvature

    value, slope, curvature = evaluate(z)
    for _ in range(_MAX_NEWTON_STEPS):
        hessian = sd * standard.gram(curvature) * sd[:, None] + np.eye(len(z))
        gradient = sd * standard.correlate(slope) + z
        step = np.linalg.solve(hessian, gradient)
        if 0 <= gradient @ step <= 1e-14:
            return value, hessian
        ceiling = value + 1e-12 * abs(value)
        while not (trial := evaluate(z - step))[0] <= ceiling and np.abs(step).max() > 1e-300:
            step /= 2
        z, (value, slope, curvature) = z - step, trial
    raise ConvergenceError("the posterior mode was not found: lower prior_sd")
