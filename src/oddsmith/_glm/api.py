"""`glm`: from a user's arguments to a Fit."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from oddsmith._errors import SeparationWarning
from oddsmith._families import Family, count_observations, find_family
from oddsmith._glm.covariance import SANDWICHES, Sandwich, augmented_root, sandwich_root
from oddsmith._glm.estimate import estimate_again, mark_irregular
from oddsmith._glm.fit import Fit
from oddsmith._glm.training import as_sample
from oddsmith._input import Problem, prepare
from oddsmith._input.factors import listed
from oddsmith._kernels.estimate import first_estimate, with_fields
from oddsmith._kernels.firth import Firth
from oddsmith._options import y_or_data
from oddsmith._streaming.detect import is_streamed


def glm(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    firth: bool = False,
    cov: str | None = "model",
    cluster: Any = None,
    weight_kind: str = "frequency",
    n_threads: int | None = None,
) -> Fit:
    """Fit a generalised linear model by maximum likelihood.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
        X is an array, a SciPy sparse array or a frame. For data beyond memory, X or the data may
        be a Dask collection, an Arrow data set, or a function that yields frames or (X, y) pairs.
    data : optional
        A formula's data, by name instead of in second place.
    family : {"binomial", "gaussian", "multinomial", "poisson"}
        The response's distribution.
    link : {"logit", "probit"}, optional
        For the binomial family. The others use their canonical links.
    weights, offset : array, or a column's name
        Weights are counts: a weight of 3 equals three copies of the row.
    intercept : bool
        False leaves the intercept out, as `- 1` does in a formula.
    positive : label, optional
        The class to model; by default the last declared level, or else the larger label.
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out.
    firth : bool
        Maximise Firth's penalised likelihood, whose estimates are finite under separation.
    cov : {"model", "HC0", "HC1", "HC2", "HC3"} or None
        The inverse information, or a sandwich. None skips the standard errors, which saves time
        when there are many columns. With `cluster` or sampling weights, "model" means "HC0".
    cluster : array, or a column's name
        A label for each row. Rows that share one may be correlated.
    weight_kind : {"frequency", "sampling"}
        Sampling (survey or inverse-probability) weights give sandwich errors, and their scale
        does not matter.
    n_threads : int, optional
        By default, the cores that this process may use. Results do not depend on it.
    """
    if data is not None:
        y = y_or_data(X, y, data)
    distribution = find_family(family, link)
    is_plain = cov in ("model", None) and cluster is None and weight_kind == "frequency"
    if not is_plain:
        _check_covariance(cov, cluster, weight_kind)
    if firth and family == "gaussian":
        raise ValueError("firth=True does not apply to family='gaussian', which has no such bias")
    if type(X) is not np.ndarray and is_streamed(X, y, missing, not firth and cluster is None):
        from oddsmith._streaming.glm import streamed_glm
        from oddsmith._streaming.stream import Stream

        if firth or cluster is not None:
            option = "firth=True" if firth else "cluster"
            raise ValueError(f"{option} needs the data in memory: it cannot be read in batches")
        stream = Stream(
            X, y, distribution, n_threads, weights=weights, offset=offset, intercept=intercept,
            positive=positive, missing=missing,
        )  # fmt: skip
        if (problem := stream.whole) is None:
            return with_warning(streamed_glm(stream, cov, weight_kind, weights))
    else:
        problem = prepare(
            X, y, family=family, weights=weights, offset=offset, intercept=intercept,
            positive=positive, missing=missing, keep_rows=is_plain,
            aligned=None if cluster is None else {"cluster": cluster},
        )  # fmt: skip
    sandwich = None
    origin: dict[str, Any] = {}
    if weights is not None:
        origin = {"_weighted": True, "_weights_column": _column_name(weights)}
    if not is_plain:
        origin |= {"weight_kind": weight_kind, "_cluster_column": _column_name(cluster)}
        if weight_kind == "sampling":
            if weights is not None and problem.weights is None:
                raise ValueError(
                    "the weights of proportions are their trials; for sampling weights, give the "
                    "response as successes and failures"
                )
            problem = as_sample(problem)
        if cov is not None:
            sandwich = Sandwich.of(problem, cov, weight_kind)
    fit = fit_problem(problem, distribution, firth, cov is not None, n_threads, sandwich, origin)
    return fit if fit._direction is None else with_warning(fit)


def with_warning(fit: Fit) -> Fit:
    if fit._direction is not None:
        warnings.warn(
            f"the data are separated: {listed(fit.separated)} have no finite estimate, and are "
            "reported as infinite; firth=True gives finite estimates",
            SeparationWarning,
            stacklevel=3,
        )
    return fit


def _check_covariance(cov: Any, cluster: Any, weight_kind: Any) -> None:
    if cov not in ("model", *SANDWICHES, None):
        choices = ", ".join(map(repr, ("model", *SANDWICHES)))
        raise ValueError(f"cov must be {choices} or None, not {cov!r}; for clusters, pass cluster=")
    if weight_kind not in ("frequency", "sampling"):
        raise ValueError(f"weight_kind must be 'frequency' or 'sampling', not {weight_kind!r}")
    if cluster is not None and cov not in ("model", "HC0", "HC1"):
        raise ValueError(f"with cluster, cov must be 'HC0' or 'HC1', not {cov!r}")


def _column_name(argument: Any) -> str | None:
    return argument if isinstance(argument, str) else None


def fit_problem(
    problem: Problem,
    family: Family,
    firth: bool,
    want_cov: bool,
    n_threads: int | None,
    sandwich: Sandwich | None = None,
    origin: dict[str, Any] | None = None,
) -> Fit:
    """Fit data that is already checked. Separation raises no warning here.

    `origin` holds the Fit's fields that say where the weights and clusters came from.
    """
    target = family.target(problem)
    is_robust = sandwich is not None
    found, doubtful = first_estimate(
        problem, target, firth, want_cov, n_threads, not is_robust, is_robust
    )
    if doubtful is not None:
        found = estimate_again(problem, found, doubtful, firth, want_cov)
    floor, n_obs, root = family.floor(problem), count_observations(problem), None
    if origin and origin.get("weight_kind") == "sampling":
        n_obs = round(n_obs)
    if sandwich is not None:
        root = sandwich_root(found, problem, sandwich, n_obs)
    elif firth and want_cov and (family.name, family.link) == ("binomial", "logit"):
        root = augmented_root(found)

    fields = found.fields(problem, family, target.level, floor, n_obs, root)
    fields["loglik"] = family.log_likelihood(problem, floor + fields["deviance"] / 2)
    if not found.is_regular:
        mark_irregular(fields, found, problem)
    if firth:
        loss = Firth(found.basis.design, found.loss).derivatives(found.coef)[0]
        fields |= {"firth": True, "penalised_loglik": family.log_likelihood(problem, loss)}
    if sandwich is not None:
        fields |= {"cov_type": sandwich.kind, "n_clusters": sandwich.n_clusters}
    elif not want_cov:
        fields["cov_type"] = None
    return with_fields(Fit, fields | origin if origin else fields)
