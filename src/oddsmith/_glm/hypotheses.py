"""Wald and likelihood-ratio tests of terms, and of nested fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith._glm.estimate import estimate
from oddsmith._glm.fit import Fit
from oddsmith._glm.profile import Profile
from oddsmith._glm.table import Table
from oddsmith._glm.training import Training
from oddsmith._input import take_columns
from oddsmith._input.factors import listed
from oddsmith._matrix import Indices

Terms = str | Sequence[str] | None


def positions_of(fit: Fit, terms: str | Sequence[str]) -> Indices:
    """Find terms' or coefficients' places among all of the coefficients, class by class."""
    recipe, columns = fit.recipe, set()
    for name in [terms] if isinstance(terms, str) else terms:
        if name in recipe.terms:
            columns |= {recipe.intercept + j for j in recipe.terms[name]}
        elif name in fit.names:
            columns.add(fit.names.index(name))
        else:
            raise ValueError(
                f"{name!r} is neither a term nor a coefficient; the terms are "
                f"{listed(tuple(recipe.terms))}"
            )
    if not columns:
        raise ValueError("terms is empty")
    starts = np.arange(0, fit.coef.size, len(fit.coef))
    return np.add.outer(starts, sorted(columns)).ravel()


def require_likelihood(fit: Fit, what: str, instead: str) -> None:
    if fit.cov_type not in ("model", None) or fit.weight_kind == "sampling":
        raise ValueError(
            f"{what} trusts the likelihood, which a fit with robust or clustered errors or "
            f"sampling weights does not; use {instead}"
        )


def wald_test(fit: Fit, terms: Terms) -> Table:
    root, coef = fit._checked_root(), fit.coef.T.ravel()
    results = {}
    for name, positions in _hypotheses(fit, terms).items():
        positions = positions[~np.isnan(coef[positions])]
        rows, values, statistic = root[positions], coef[positions], math.nan
        lengths = np.sqrt(np.vecdot(rows, rows))
        if len(rows) and np.isfinite(values).all() and (lengths > 0).all():
            # The shortest solution of root @ z = coef has the statistic as its squared length.
            z, _, rank, _ = np.linalg.lstsq(rows / lengths[:, None], values / lengths, 1e-14)
            statistic = float(z @ z) if rank == len(rows) else math.nan
        results[name] = len(rows), statistic
    note = "A term has no test if it is aliased or separated, or if there are too few clusters."
    has_gaps = any(math.isnan(statistic) for _, statistic in results.values())
    return _tests("Wald", results, fit._df_of_t, (note,) * has_gaps)


def lr_test(training: Training, terms: Terms) -> Table:
    fit = training.fit
    require_likelihood(fit, "a likelihood-ratio test", "wald_test")
    hypotheses, results = _hypotheses(fit, terms), {}
    found, profile = training.found, Profile(training) if fit.firth else None
    for name, positions in hypotheses.items():
        if profile is None:
            rank, value = _refit_without(training, positions[positions < len(fit.coef)])
            results[name] = fit.rank - rank, _scaled(fit, 2 * (value - found.value))
        else:
            positions = positions[~np.isnan(fit.coef.T.ravel()[positions])]
            results[name] = len(positions), profile.drop(positions) if len(positions) else 0.0
    return _tests(
        "Penalised likelihood-ratio" if fit.firth else "Likelihood-ratio", results, fit._df_of_t
    )


def compare(one: Fit, other: Fit) -> Table:
    if not isinstance(other, Fit):
        raise TypeError(f"other must be a Fit, not {type(other).__name__}")
    small, large = sorted((one, other), key=lambda fit: fit.rank)
    for fit in small, large:
        require_likelihood(fit, "a likelihood-ratio test", "wald_test")
        if fit.firth:
            raise ValueError("two Firth fits have different penalties; use the larger's lr_test")
    if (small._family, small.recipe.response) != (large._family, large.recipe.response):
        raise ValueError("the fits differ in their family, link or response")
    recipes = small.recipe, large.recipe
    same_null = recipes[0].intercept == recipes[1].intercept and not any(
        recipe.needs_offset or (recipe.formula and recipe.layout.offsets) for recipe in recipes
    )
    if not math.isclose(small.n_obs, large.n_obs) or (
        same_null and not math.isclose(small.null_deviance, large.null_deviance)
    ):
        raise ValueError(
            f"the fits are to different data: {small.n_obs:,.10g} and {large.n_obs:,.10g} "
            f"observations, null deviance {small.null_deviance:.10g} and {large.null_deviance:.10g}"
        )
    gain = small.deviance - large.deviance
    is_named = not any(isinstance(recipe.source, int) for recipe in recipes)
    if (
        small.rank == large.rank
        or gain < -1e-9 * large.null_deviance
        or (is_named and not recipes[0].variables.keys() <= recipes[1].variables.keys())
    ):
        raise ValueError("neither fit is nested in the other; compare their aic or bic instead")
    result = large.rank - small.rank, _scaled(large, gain)
    return _tests("Likelihood-ratio", {"larger model": result}, large._df_of_t)


def _hypotheses(fit: Fit, terms: Terms) -> dict[str, Indices]:
    """One joint hypothesis, or by default one for each term that no interaction contains."""
    if terms is not None:
        positions = positions_of(fit, terms)
        return {terms if isinstance(terms, str) else " + ".join(terms): positions}
    parts = {t.label: {part.feature for part in t.parts} for t in fit.recipe.layout.terms}
    interactions = [features for features in parts.values() if len(features) > 1]
    return {
        name: positions_of(fit, name)
        for name, features in parts.items()
        if not any(features < larger for larger in interactions)
    }


def _refit_without(training: Training, columns: Indices) -> tuple[int, float]:
    """Return the rank and the least loss of the model that lacks these columns."""
    problem, recipe = training.problem, training.problem.recipe
    kept = ~np.isin(np.arange(len(recipe.names)), columns)
    problem = problem._replace(
        matrix=take_columns(problem.matrix, kept[recipe.intercept :]),
        recipe=replace(recipe, intercept=bool(recipe.intercept and kept[0])),
    )
    target = training.fit._family.target(problem)
    if not kept.any():
        return 0, target.loss.derivatives(np.zeros((target.loss.n_outputs, len(problem.y))))[0]
    found = estimate(problem, target, firth=False, want_root=False, n_threads=training.n_threads)
    return found.coef.size, found.value


def _scaled(fit: Fit, deviance: float) -> float:
    return max(deviance, 0) / fit.dispersion if fit.dispersion else math.nan


def _tests(
    kind: str,
    results: dict[str, tuple[int, float]],
    df_residual: float | None,
    notes: tuple[str, ...] = (),
) -> Table:
    """Tabulate (df, chi-squared) pairs; as F tests if a variance was estimated."""
    from scipy.special import chdtrc, fdtrc

    df, statistic = np.array(list(results.values()), np.float64).reshape(-1, 2).T.copy()
    statistic[df == 0] = np.nan
    if df_residual is None:
        title, p_value = f"{kind} chi-squared tests", chdtrc(df, statistic)
    else:
        statistic /= df
        title = f"{kind} F tests, on {df_residual:.10g} residual degrees of freedom"
        p_value = np.asarray(fdtrc(df, df_residual, statistic), np.float64)
    return Table(
        title, tuple(results), {"df": df, "statistic": statistic, "p_value": p_value}, notes
    )
