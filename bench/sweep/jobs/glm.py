"""Unpenalised fits. An answer is the coefficients; oddsmith's time includes standard errors."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import training_rows
from bench.sweep.spec import Job
from bench.synthetic import with_ones
from bench.workloads import glm


def fit(data: Data, **options: Any) -> Entry:
    import oddsmith as om

    def call() -> Any:
        fit = om.glm(data.X, data.y, family=data.family, **options)
        return fit.coef, fit.se

    return call, lambda result: result[0]


def standardised_error(data: Data, ours: Any, answer: Any) -> float:
    """Compare the slopes per standard deviation of their columns (and of a Gaussian y)."""
    if np.size(ours) != np.size(answer):
        return np.inf
    X = data.X
    sd = (
        np.sqrt((X * X).mean(axis=0) - X.mean(axis=0) ** 2) if sparse.issparse(X) else X.std(axis=0)
    )
    ours, answer = np.ravel(ours), np.ravel(answer)
    gap = np.subtract(answer, ours, out=np.zeros(ours.size), where=answer != ours)  # Some are inf.
    gap = gap.reshape(len(sd) + 1, -1)[1:] * sd[:, None]
    return float(np.abs(gap).max() / (data.y.std() if data.family == "gaussian" else 1))


def rustystats(data: Data, tol: float) -> Entry:
    from rustystats._rustystats import fit_glm_py

    X = np.ascontiguousarray(with_ones(data.X))
    return lambda: fit_glm_py(data.y, X, data.family, tol=tol), lambda fit: fit.params


def sklearn_poisson(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import PoissonRegressor

    model = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=tol)
    return lambda: model.fit(data.X, data.y), glm.intercept_first


def sklearn_gaussian(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import Ridge

    model = Ridge(alpha=0, solver="sparse_cg" if sparse.issparse(data.X) else "cholesky", tol=tol)
    return lambda: model.fit(data.X, data.y), glm.intercept_first


def in_our_order(data: Data, coef: Any) -> Any:
    """Read statsmodels' coefficients, whose factors come before the numeric columns."""
    columns = list(data.frame.columns)
    return coef[sorted(coef.index[1:], key=lambda name: columns.index(name.partition("[")[0]))]


def statsmodels_formula(data: Data, tol: float) -> Entry:
    from statsmodels.formula import api

    model = {"binomial": api.logit, "poisson": api.poisson, "gaussian": api.ols}[data.family]
    options = {} if data.family == "gaussian" else {"tol": tol, "disp": 0}
    return (
        lambda: model(data.formula, data.frame).fit(**options).params,
        lambda coef: np.r_[coef.iloc[0], in_our_order(data, coef)],
    )


def rustystats_frame(data: Data, tol: float) -> Entry:
    import polars as pl
    from rustystats import glm_dict

    table = pl.from_pandas(data.frame)
    terms = {
        name: {"type": "linear" if kind.is_numeric() else "categorical"}
        for name, kind in table.drop("y").schema.items()
    }
    return lambda: glm_dict("y", terms, table, family=data.family).fit(tol=tol), lambda f: f.params


RUSTYSTATS = Contestant("rustystats", "rustystats", rustystats, 1e-5)
FASTGLM = Contestant(
    "fastglm",
    "fastglm",
    """
    stopifnot("takes dense X only" = is.matrix(X))
    X <- cbind(1, X)
    family <- get(family)()
    fit <- function() fastglm::fastglmPure(X, y, family, method = 2, tol = tol)
    list(fit, function(result) result$coefficients)
    """,
    1e-5,
)
LOGISTF = Contestant(
    "logistf",
    "logistf",
    """
    control <- logistf::logistf.control(maxit = 100, lconv = tol, gconv = tol, xconv = tol)
    list(function() logistf::logistf(y ~ X, pl = FALSE, control = control), coef)
    """,
    1e-6,
)
BY_FORMULA = (
    Contestant("rustystats", "rustystats", rustystats_frame, 1e-5),
    Contestant("statsmodels", "statsmodels", statsmodels_formula, 1e-4),
)

job = partial(Job, error=standardised_error)

JOBS = [
    job("glm-logit", fit, [glm.NEWTON, RUSTYSTATS, FASTGLM], BY_FORMULA, training_rows),
    job(
        "glm-gaussian",
        fit,
        [Contestant("sklearn", "sklearn", sklearn_gaussian, 1e-8), RUSTYSTATS, FASTGLM],
        BY_FORMULA,
        floor=training_rows,
        family="gaussian",
    ),
    job(
        "glm-poisson",
        fit,
        [Contestant("sklearn", "sklearn", sklearn_poisson, 1e-7), RUSTYSTATS, FASTGLM],
        BY_FORMULA,
        family="poisson",
    ),
    job(
        "glm-multinomial",
        fit,
        [glm.NEWTON, glm.STATSMODELS],
        family="multinomial",
        shapes=[(170, 6), (7_000, 13), (70_000, 13)],
    ),
    job(
        "glm-firth",
        partial(fit, firth=True),
        [LOGISTF],
        shapes=[(170, 6), (2_300, 13), (23_000, 13)],
        forms=["C", "Fortran", "pandas", "formula"],
    ),
]
