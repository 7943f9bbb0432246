"""`compare`: a table of fits to the same data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith._glm.fit import Fit
from oddsmith._glm.hypotheses import require_likelihood
from oddsmith._glm.table import Table
from oddsmith._options import check_choice
from oddsmith._same_data import Facts, require_same_facts

CRITERIA = ("aic", "aicc", "bic")


def compare(*fits: Any, criterion: str = "aic") -> Table:
    """Rank fits to the same data, best first. They need not be nested.

    Parameters
    ----------
    *fits : Fit
        Or one list of them, or one dict that names them.
    criterion : {"aic", "aicc", "bic"}
        What to rank by; the least is best.

    Returns
    -------
    Table
        `k` counts the coefficients, and `deviance` is a Gaussian fit's SSE. `delta` is the
        criterion's excess over the best, and `weight` is exp(-delta / 2) as a share of the total.
    """
    check_choice(criterion, "criterion", CRITERIA)
    named = _named(fits[0] if len(fits) == 1 and not isinstance(fits[0], Fit) else fits)
    require_same_facts((name, _facts(fit), 1e-12 * fit.deviance) for name, fit in named.items())
    ranked = sorted(named.items(), key=lambda item: getattr(item[1], criterion))
    members = {"k": "rank", "df": "df_residual"}
    columns = {
        name: np.array([getattr(fit, members.get(name, name)) for _, fit in ranked], np.float64)
        for name in ("k", "df", "deviance", "r_squared", *CRITERIA)
    }
    scores = columns[criterion]
    delta = np.subtract(scores, scores[0], out=np.zeros(len(scores)), where=scores != scores[0])
    columns |= {"delta": delta, "weight": np.exp(-delta / 2) / np.exp(-delta / 2).sum()}
    return Table(f"Fits by {criterion}, best first", tuple(name for name, _ in ranked), columns)


def _named(given: Any) -> dict[str, Fit]:
    if not isinstance(given, Mapping | list | tuple):
        given = [given]
    fits = list(given.values() if isinstance(given, Mapping) else given)
    if not fits:
        raise ValueError("compare needs at least one fit")
    for at, fit in enumerate(fits):
        if not isinstance(fit, Fit):
            raise TypeError(
                f"compare takes the results of glm, but fit {at} is a {type(fit).__name__}; "
                "cross_validate scores any model"
            )
        require_likelihood(fit, "an information criterion", "cross_validate")
    names = [str(n) for n in given] if isinstance(given, Mapping) else [*map(_formula, fits)]
    if "" in names or len(set(names)) < len(names):
        names = [f"{at}: {name}" if name else f"fit {at}" for at, name in enumerate(names)]
    return dict(zip(names, fits, strict=True))


def _formula(fit: Fit) -> str:
    return fit.recipe.formula or ""


def _facts(fit: Fit) -> Facts:
    recipe = fit.recipe
    facts: dict[Any, Any] = {("family",): fit.family, ("number of observations",): fit.n_obs}
    if recipe.formula:
        facts["response",] = recipe.response
    if fit.family != "gaussian":
        facts["saturated log-likelihood",] = fit.loglik + fit.deviance / 2
    if not (recipe.needs_offset or (recipe.formula and recipe.layout.offsets)):
        facts["null deviance", recipe.intercept] = fit.null_deviance
    return facts
