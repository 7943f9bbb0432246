"""The response distributions and their links. Linear predictors have a row for each output."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._kernels import elementwise
from oddsmith._kernels import loss as losses
from oddsmith._kernels.columns import weighted_sum
from oddsmith._kernels.target import Target, binary_target, gaussian_target
from oddsmith._matrix import Floats

if TYPE_CHECKING:
    from oddsmith._input import Problem


def total_weights(problem: Problem) -> Floats | None:
    """Each row's weight in the likelihood: its count times its trials."""
    weights, trials = problem.weights, problem.trials
    if weights is None or trials is None:
        return trials if weights is None else weights
    return weights * trials


def count_observations(problem: Problem) -> float:
    weights, trials = problem.weights, problem.trials
    if trials is not None:
        return float((trials > 0).sum() if weights is None else weights[trials > 0].sum())
    return len(problem.y) if weights is None else float(weights.sum())


@dataclass(frozen=True)
class Family:
    """A distribution with one link. The losses are half the deviance, up to a constant."""

    name: str
    link: str

    def target(self, problem: Problem, baseline: bool = True) -> Target:
        """`baseline=False` gives every class of a multinomial its own coefficients."""
        raise NotImplementedError

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""
        raise NotImplementedError

    def mean_of_one(self, eta: Any) -> Any:
        """`mean` for a single row, as a float; for classes, an array."""
        raise NotImplementedError

    def floor(self, problem: Problem) -> float:
        """The loss of a perfect fit."""
        return 0.0

    def log_likelihood(self, problem: Problem, loss: float) -> float:
        return -loss


class Gaussian(Family):
    def target(self, problem: Problem, baseline: bool = True) -> Target:
        return gaussian_target(problem.y, problem.weights, problem.offset, problem.recipe.intercept)

    def mean(self, eta: Floats) -> Floats:
        return eta

    def mean_of_one(self, eta: float) -> float:
        return eta

    def log_likelihood(self, problem: Problem, loss: float) -> float:
        count = count_observations(problem)
        return -count / 2 * (math.log(4 * math.pi * loss / count) + 1) if loss else math.inf


class Binomial(Family):
    def target(self, problem: Problem, baseline: bool = True) -> Target:
        return binary_target(problem.y, total_weights(problem), problem.offset, self.link)

    def mean(self, eta: Floats) -> Floats:
        return elementwise.logistic(eta) if self.link == "logit" else elementwise.normal_cdf(eta)

    def mean_of_one(self, eta: float) -> float:
        if self.link == "probit":
            return 0.5 * math.erfc(-eta / math.sqrt(2))
        odds = math.exp(-abs(eta))
        return (1 if eta > 0 else odds) / (1 + odds)

    def floor(self, problem: Problem) -> float:
        if problem.trials is None:
            return 0.0
        from scipy.special import entr

        return weighted_sum(entr(problem.y) + entr(1 - problem.y), total_weights(problem))

    def log_likelihood(self, problem: Problem, loss: float) -> float:
        if problem.trials is None:
            return -loss
        from scipy.special import gammaln

        trials, successes = problem.trials, np.rint(problem.y * problem.trials)
        failures = np.rint(trials - successes)
        ways = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        return weighted_sum(ways, problem.weights) - loss


class Poisson(Family):
    def target(self, problem: Problem, baseline: bool = True) -> Target:
        weights, offset = problem.weights, problem.offset
        loss = losses.Poisson(problem.y, weights, offset)
        events = weighted_sum(problem.y, weights)
        if events == 0:
            raise ValueError(f"{problem.recipe.response} is 0 in every row: it has no finite rate")
        start = math.log(events / loss.total_weight)
        if offset is not None:
            top = float(offset.max() if weights is None else offset[weights > 0].max())
            exposure = weighted_sum(self.mean(np.minimum(offset - top, 0)), weights)
            start = math.log(events / exposure) - top
        return Target(loss, start, informative=min(4 * events / loss.total_weight, 1))

    def mean(self, eta: Floats) -> Floats:
        return elementwise.exp(eta)

    def mean_of_one(self, eta: float) -> float:
        return math.exp(eta) if eta <= 709 else math.inf

    def log_likelihood(self, problem: Problem, loss: float) -> float:
        return weighted_sum(elementwise.poisson_peaks(problem.y), problem.weights) - loss


class Multinomial(Family):
    def target(self, problem: Problem, baseline: bool = True) -> Target:
        n_classes = len(problem.classes or ())
        offset = None if problem.offset is None else np.ascontiguousarray(problem.offset.T)
        loss = losses.Multinomial(problem.y, problem.weights, offset, n_classes, baseline)
        shares = np.bincount(problem.y.astype(np.intp), problem.weights, n_classes)
        start = np.log(shares)
        if offset is not None:
            start -= np.average(offset, axis=1, weights=problem.weights)
        start -= start[0]
        informative = min(4 * float(shares.min()) / loss.total_weight, 1)
        return Target(loss, start[baseline:], informative=informative)

    def mean(self, eta: Floats) -> Floats:
        """`eta` has a row for every class."""
        odds = elementwise.exp(eta - eta.max(axis=0))
        odds /= odds.sum(axis=0)
        return odds

    def mean_of_one(self, eta: Floats) -> Floats:
        return self.mean(eta)


# The first link of each family is its default.
_LINKS: dict[str, dict[str, Family]] = {
    "binomial": {link: Binomial("binomial", link) for link in ("logit", "probit")},
    "gaussian": {"identity": Gaussian("gaussian", "identity")},
    "multinomial": {"logit": Multinomial("multinomial", "logit")},
    "poisson": {"log": Poisson("poisson", "log")},
}
_FAMILIES = {
    (name, link): family
    for name, links in _LINKS.items()
    for link, family in [(None, next(iter(links.values()))), *links.items()]
}


def find_family(name: str, link: str | None = None) -> Family:
    try:
        return _FAMILIES[name, link]
    except (KeyError, TypeError):
        pass
    if not isinstance(name, str) or name not in _LINKS:
        raise ValueError(f"family must be one of {', '.join(map(repr, _LINKS))}, not {name!r}")
    allowed = " or ".join(map(repr, _LINKS[name]))
    raise ValueError(f"link must be {allowed} for family={name!r}, not {link!r}")
