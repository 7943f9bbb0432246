"""The printed summary of a fit."""

from __future__ import annotations

import numpy as np

from oddsmith._display import Report, heading, number
from oddsmith._glm.fit import Fit


def summarise(fit: Fit) -> Report:
    from scipy.special import ndtr, stdtr

    is_gaussian = fit.family == "gaussian"
    coef, se = fit.coef.T.ravel(), fit.se.T.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = coef / se
    p_value = 2 * (stdtr(fit.df_residual, -abs(ratio)) if is_gaussian else ndtr(-abs(ratio)))
    names = list(fit.names)
    if fit.coef.ndim == 2:
        names = [f"{label}:{name}" for label in (fit.classes or ())[1:] for name in names]
    letter = "t" if is_gaussian else "z"
    rows = [
        [name, number(b), number(s), f"{z:.3f}", number(p, 3)]
        for name, b, s, z, p in zip(names, coef, se, ratio, p_value, strict=True)
    ]
    below = [
        f"Null deviance: {fit.null_deviance:.7g} on {fit.df_null:.10g} degrees of freedom",
        f"Residual deviance: {fit.deviance:.7g} on {fit.df_residual:.10g} degrees of freedom",
        f"AIC: {fit.aic:.7g}",
    ]
    header = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    return Report(heading("Fit", fit), header, rows, below)
