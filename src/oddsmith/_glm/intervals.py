"""Confidence intervals for coefficients and for predicted means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith._glm.fit import Fit
from oddsmith._glm.hypotheses import positions_of, require_likelihood
from oddsmith._glm.profile import Profile
from oddsmith._glm.table import Table, critical_value, two_sided, wald_columns
from oddsmith._glm.training import Training
from oddsmith._kernels.design import Design
from oddsmith._kernels.means import mean_intervals
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.spread import predictor_covariances
from oddsmith._matrix import Floats
from oddsmith._options import check_choice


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
    check_choice(type, "type", ("response", "link"))
    root, z, threads = (
        fit._checked_root(),
        critical_value(level, fit._df_of_t),
        thread_count(n_threads),
    )
    matrix, offsets = fit.recipe.matrix(data, offset)
    is_multinomial, link = fit.coef.ndim == 2, fit.link if type == "response" else "identity"
    of_shares = is_multinomial and type == "response"
    predicted = fit._predict(matrix, offsets, "response" if of_shares else "link", threads).T
    spread = predictor_covariances(Design(matrix, fit.recipe.intercept, threads), root)
    if of_shares:
        eta, variance = _log_odds_of_each_class(predicted, spread)
    else:
        eta, variance = predicted, np.ascontiguousarray(spread.diagonal().T)
    found = mean_intervals(link, np.ascontiguousarray(eta), variance, z, threads)
    if of_shares:
        found[0] = predicted
    columns = {name: found[k].T for k, name in enumerate(("estimate", "se", "low", "high"))}
    classes = (fit.classes or ())[-len(eta) :] if is_multinomial else None
    what = "mean" if type == "response" else "linear predictor"
    return Table(f"Predicted {what}, with {100 * level:g}% intervals", None, columns, (), classes)


def _log_odds_of_each_class(shares: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Return each class's log odds against all of the others, and their variances."""
    log_odds, variances = np.empty((2, *shares.shape))
    with np.errstate(divide="ignore", invalid="ignore"):
        for k, share in enumerate(shares):
            rest = np.delete(shares, k, axis=0).sum(axis=0)
            gradient = -shares / rest
            gradient[k] = 1
            log_odds[k] = np.log(share) - np.log(rest)
            variances[k] = np.einsum("ki,kmi,mi->i", gradient[1:], spread, gradient[1:])
    return log_odds, np.maximum(variances, 0)
