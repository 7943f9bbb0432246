"""Confidence intervals for coefficients and for predicted means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oddsmith._glm.fit import Fit
from oddsmith._glm.hypotheses import positions_of, require_likelihood
from oddsmith._glm.influence import predictor_covariances
from oddsmith._glm.profile import Profile
from oddsmith._glm.table import Table, critical_value, two_sided, wald_columns
from oddsmith._glm.training import Training
from oddsmith._kernels import elementwise
from oddsmith._kernels.design import Design
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats


def coefficient_table(
    fit: Fit, level: float, terms: str | Sequence[str] | None, training: Training | None
) -> Table:
    """With `training`, the limits and tests come from the profile likelihood."""
    chosen = np.arange(fit.coef.size) if terms is None else positions_of(fit, terms)
    estimate = fit.coef.T.ravel()[chosen]
    columns = wald_columns(estimate, fit.se.T.ravel()[chosen], level, fit._df_of_t)
    if training is not None:
        require_likelihood(fit, "interval='profile'", "interval='wald'")
        profile, z = Profile(training), critical_value(level, None)
        # Student's intervals are the Gaussian profile's, calibrated exactly.
        for i in np.flatnonzero(~np.isnan(estimate) & (fit.family != "gaussian")):
            columns["low"][i], columns["high"][i] = profile.limits(chosen[i], z)
            columns["statistic"][i] = np.sign(estimate[i]) * profile.drop(chosen[[i]]) ** 0.5
        columns["p_value"] = two_sided(columns["statistic"], fit._df_of_t)
    if ratio := {"logit": "odds_ratio", "log": "rate_ratio"}.get(fit.link):
        with np.errstate(over="ignore"):
            for suffix, source in ("", "estimate"), ("_low", "low"), ("_high", "high"):
                columns[ratio + suffix] = np.exp(columns[source])
    method = "Wald" if training is None else "penalised " * fit.firth + "profile-likelihood"
    title = f"Coefficients, with {method} tests and {100 * level:g}% intervals"
    return Table(title, tuple(fit._labels[j] for j in chosen), columns)


def predict_interval(
    fit: Fit, data: Any, level: float, type: str, offset: Any, n_threads: int | None
) -> Table:
    if type not in ("response", "link"):
        raise ValueError(f"type must be 'response' or 'link', not {type!r}")
    root, z = fit._checked_root(), critical_value(level, fit._df_of_t)
    matrix, offsets = fit.recipe.matrix(data, offset)
    eta = fit._predict(matrix, offsets, "link", n_threads).T.reshape(-1, matrix.n_rows)
    design = Design(matrix, fit.recipe.intercept, thread_count(n_threads))
    spread = predictor_covariances(design, root)
    is_multinomial, classes = fit.family == "multinomial", None
    mean: Callable[[Floats], Floats]
    if is_multinomial and type == "response":
        shares = fit._predict(matrix, offsets, "response", n_threads).T
        eta, se = _log_odds_of_each_class(shares, spread)
        estimate, slope, classes = shares, shares * (1 - shares), fit.classes
        mean = elementwise.logistic
    else:
        se = np.sqrt(np.einsum("kki->ki", spread))
        classes = (fit.classes or ())[1:] if is_multinomial else None
        mean = fit._family.mean if type == "response" else np.array
        estimate = mean(eta)
        slope = fit._family.mean_slopes(eta)[0] if type == "response" else np.ones(1)
    se[np.isinf(eta)] = np.nan
    low, high = (mean(np.ascontiguousarray(eta + side * se)) for side in (-z, z))
    columns = {"estimate": estimate, "se": se * slope, "low": low, "high": high}
    for end in low, high:
        end[np.isnan(se)] = np.nan
    columns = {name: values.T if is_multinomial else values[0] for name, values in columns.items()}
    what = "mean" if type == "response" else "linear predictor"
    return Table(f"Predicted {what}, with {100 * level:g}% intervals", None, columns, (), classes)


def _log_odds_of_each_class(shares: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Return each class's log odds against all of the others, and their standard errors."""
    log_odds, variances = np.empty((2, *shares.shape))
    with np.errstate(divide="ignore", invalid="ignore"):
        for k, share in enumerate(shares):
            rest = np.delete(shares, k, axis=0).sum(axis=0)
            gradient = -shares / rest
            gradient[k] = 1
            log_odds[k] = np.log(share) - np.log(rest)
            variances[k] = np.einsum("ki,kmi,mi->i", gradient[1:], spread, gradient[1:])
    return log_odds, np.sqrt(np.maximum(variances, 0))
