"""Model evidence, and the posterior probabilities of rival models."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._bayes.conjugate import LinearPosterior
from oddsmith._bayes.priors import positive_number, positive_pair
from oddsmith._bayes.responses import response_facts, response_totals
from oddsmith._bayes.setup import INTERCEPT_SD
from oddsmith._bayes.standard import Standardised
from oddsmith._errors import ConvergenceError
from oddsmith._families import count_observations, find_family, total_weights
from oddsmith._input import prepare, refuse_non_finite
from oddsmith._input.vectors import check_not_negative, numeric_vector
from oddsmith._kernels.design import Design
from oddsmith._kernels.distinct_rows import cell_counts
from oddsmith._kernels.evidence import beta_binomial, posterior_shares
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.support_fit import laplace_integral
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_number, y_or_data
from oddsmith._results import Result
from oddsmith._same_data import Facts, require_same_facts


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
    _facts: Facts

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


_RESULTS = Evidence, LinearPosterior


def model_probabilities(models: Any, *, prior: Any = None) -> ModelProbabilities:
    """Return the posterior probability of each of several models of the same responses.

    Parameters
    ----------
    models : dict or sequence
        Each is an Evidence, a LinearPosterior or a log evidence. Results that differ in their
        number of rows, their family, or their response's name or totals are refused.
    prior : dict or sequence, optional
        Prior probabilities, up to a factor; equal by default.

    Returns
    -------
    ModelProbabilities
    """
    named = dict(models.items() if hasattr(models, "items") else enumerate(models))
    if not named:
        raise ValueError("models is empty")
    results, logs = {}, np.empty(len(named))
    for place, (name, model) in enumerate(named.items()):
        if isinstance(model, _RESULTS):
            results[name] = model
        value = getattr(model, "log_evidence", model)
        if not (isinstance(value, float) and math.isfinite(value)):
            value = read_number(value, f"the log evidence of models[{name!r}]")
        logs[place] = value
    if results:
        _require_same_responses(results)
    if hasattr(prior, "items"):
        if set(prior.keys()) != set(named):
            raise ValueError("prior must have the same names as models")
        prior = [prior[name] for name in named]
    if prior is not None:
        prior = numeric_vector(prior, "prior", len(logs))
        check_not_negative(prior, "prior")
        if not prior.any():
            raise ValueError("prior is zero for every model")
    return ModelProbabilities(tuple(named), logs, *posterior_shares(logs, prior))


def _require_same_responses(results: Mapping[Any, Evidence | LinearPosterior]) -> None:
    counts = [each.n_obs for each in results.values()]
    if not math.isclose(min(counts), max(counts)):
        raise ValueError(
            f"models must describe the same rows, but have from {min(counts):g} to {max(counts):g}"
        )
    require_same_facts((name, _facts_of(each), 0.0) for name, each in results.items())


def _facts_of(result: Evidence | LinearPosterior) -> Facts:
    if isinstance(result, Evidence):
        return result._facts
    return response_facts(result.recipe, result._totals)


def beta_binomial_evidence(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    prior: tuple[float, float] = (1.0, 1.0),
    weights: Any = None,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Evidence:
    """Return the exact evidence of a table whose every cell has a probability of its own.

    Parameters
    ----------
    X, y : predictors and a binary response, or a formula and its data
        Each distinct row of the predictors is a cell; ``"y ~ 1"`` has one cell.
    data : optional
        A formula's data, by name instead of in second place.
    prior : (a, b)
        Each cell's probability of the positive class is Beta(a, b): uniform by default.
    weights, positive, missing, n_threads
        As in `glm`. A table of counts has them as its weights.

    Returns
    -------
    Evidence
    """
    y = y_or_data(X, y, data)
    a, b = positive_pair(prior, "prior")
    problem = prepare(X, y, family="binomial", weights=weights, positive=positive, missing=missing)
    if problem.offset is not None:
        raise ValueError("a beta-binomial table takes no offset")
    design = Design(problem.matrix, False, thread_count(n_threads))
    try:
        counts = cell_counts(design, problem.y, total_weights(problem))
    except FloatingPointError:
        refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
        raise
    value, n_cells = beta_binomial(counts, a, b)
    return Evidence(
        find_family("binomial").log_likelihood(problem, -value),
        "beta-binomial, exact",
        n_cells,
        count_observations(problem),
        response_facts(problem.recipe, response_totals(problem)),
    )


def laplace_evidence(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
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
    data : optional
        A formula's data, by name instead of in second place.
    family : {"binomial", "poisson"}
        For the Gaussian family, `bayes_linear` gives the evidence exactly.
    prior_sd : float
        Of the normal prior on the coefficient of each column, scaled to variance 1.
    intercept_sd : float
        Of the normal prior on the mean linear predictor.
    link, weights, offset, intercept, positive, missing, n_threads
        As in `glm`.

    Returns
    -------
    Evidence
    """
    y = y_or_data(X, y, data)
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
    design, spread, means = standard.coordinates()
    roots, start = spread / sds[1], np.zeros(len(spread))
    start[: standard.intercept] = target.start
    likelihood = Likelihood(design, target.loss)
    value = laplace_integral(likelihood, standard.free, roots * roots, means / sds[0], start)
    if math.isnan(value):
        raise ConvergenceError("the posterior mode was not found: lower prior_sd")
    roots[: standard.intercept] = 1 / sds[0]
    value -= math.fsum(map(math.log, roots.tolist()))
    return Evidence(
        distribution.log_likelihood(problem, value),
        "Laplace",
        len(standard.kept) + standard.intercept,
        count_observations(problem),
        response_facts(problem.recipe, response_totals(problem)),
    )
