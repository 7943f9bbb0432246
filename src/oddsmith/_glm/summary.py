"""The printed summary of a fit."""

from __future__ import annotations

import math
from collections.abc import Iterator

from oddsmith._display import Report, heading, number
from oddsmith._glm.fit import Fit
from oddsmith._glm.table import wald_columns
from oddsmith._input.factors import listed

_STARS = {"***": 0.001, "**": 0.01, "*": 0.05, ".": 0.1}


def summarise(fit: Fit) -> Report:
    coef = fit.coef.T.ravel()
    header = ["", "Estimate"]
    rows = [[name, number(value)] for name, value in zip(fit._labels, coef, strict=True)]
    below = []
    if fit.cov_type is not None:
        letter = "z" if fit._df_of_t is None else "t"
        header += ["Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
        wald = wald_columns(coef, fit.se.T.ravel(), 0.95, fit._df_of_t)
        for row, se, z, p in zip(rows, wald["se"], wald["statistic"], wald["p_value"], strict=True):
            stars = next((stars for stars, limit in _STARS.items() if p < limit), "")
            row += number(se), f"{z:.3f}", "<1e-300" if p < 1e-300 else number(p, 3), f"{stars:3}"
        below += ["Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1", ""]
    below += _statistics(fit)
    if notes := list(_notes(fit)):
        below += ["", *notes]
    return Report(heading("Fit", fit), header, rows, below)


def _statistics(fit: Fit) -> Iterator[str]:
    yield f"Null deviance: {fit.null_deviance:.7g} on {fit.df_null:.10g} degrees of freedom"
    yield f"Residual deviance: {fit.deviance:.7g} on {fit.df_residual:.10g} degrees of freedom"
    if fit.family == "gaussian":
        yield f"Residual standard error: {math.sqrt(fit.dispersion):.5g}"
        yield f"R-squared: {fit.r_squared:.4g}, adjusted: {fit.adjusted_r_squared:.4g}"
        if fit.cov_type == "model" and fit.rank > fit.recipe.intercept and fit.dispersion > 0:
            from scipy.special import fdtrc

            df = fit.rank - fit.recipe.intercept
            ratio = max(fit.null_deviance - fit.deviance, 0) / df / fit.dispersion
            yield (
                f"F-statistic: {ratio:.5g} on {df} and {fit.df_residual:.10g} degrees of freedom, "
                f"p-value: {fdtrc(df, fit.df_residual, ratio):.3g}"
            )
    else:
        yield f"Share of the deviance explained: {fit.r_squared:.4g}"
    yield f"Log-likelihood: {fit.loglik:.7g}, AIC: {fit.aic:.7g}, BIC: {fit.bic:.7g}"
    yield f"Observations: {fit.n_obs:,.10g}, iterations: {fit.iterations}"


def _notes(fit: Fit) -> Iterator[str]:
    if fit.n_dropped:
        yield f"Rows dropped for missing values: {fit.n_dropped:,}."
    if fit.aliased:
        yield f"Aliased with earlier columns, so not estimated: {listed(fit.aliased)}."
    if fit.separated:
        yield f"Separated, so with no finite estimate: {listed(fit.separated)}."
        yield "firth=True gives finite estimates; profile intervals give one-sided limits."
    if fit.firth:
        yield f"Firth's penalised log-likelihood: {fit.penalised_loglik:.7g}."
        yield "These are Wald tests; table(data, interval='profile') is more accurate."
    if fit.weight_kind == "sampling":
        yield "Sampling weights, rescaled to a mean of 1: AIC and BIC are only a rough guide."
    if fit.n_clusters:
        yield f"Standard errors: clustered ({fit.cov_type}), from {fit.n_clusters:,} clusters."
    elif fit.cov_type is None:
        yield "Standard errors: not computed (cov=None)."
    elif fit.cov_type != "model":
        yield f"Standard errors: robust ({fit.cov_type})."
    if fit.family == "gaussian" and fit.df_residual <= 0:
        yield "No degrees of freedom are left to estimate the variance."
