"""Unpenalised fits. An answer is the coefficients, then any standard errors, term by term."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from reference import irls
from scipy import sparse

from bench.spec import Contestant, Data, Entry, Judge, Workload, judged_by
from bench.synthetic import by_rows, family_options, regression, with_ones


def estimates(fit: Any) -> Any:
    return np.r_[np.ravel(fit.coef), np.ravel(fit.se)]


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    X, options = by_rows(data.X), family_options(data)
    return lambda: ((fit := om.glm(X, data.y, **options)).coef, fit.se), np.ravel


def oddsmith_without_cov(data: Data, tol: float) -> Entry:
    import oddsmith as om

    X = by_rows(data.X)
    return lambda: om.glm(X, data.y, cov=None).coef, np.ravel


def oddsmith_callers(threads: int, data: Data, tol: float) -> Entry:
    """Make eight single-threaded fits from some Python threads."""
    import oddsmith as om

    X, pool = by_rows(data.X), ThreadPoolExecutor(threads)
    return (
        lambda: list(pool.map(lambda _: om.glm(X, data.y, n_threads=1), range(8))),
        lambda fits: estimates(fits[-1]),
    )


def reference(data: Data, tol: float) -> Entry:
    return lambda: irls.fit(data.X, data.y, **family_options(data)), estimates


def sklearn(solver: str, data: Data, tol: float) -> Entry:
    from sklearn.linear_model import LogisticRegression

    def read(model: Any) -> Any:
        coef = np.c_[model.intercept_, model.coef_]
        return (coef[1:] - coef[0]).T if data.family == "multinomial" else coef

    X, model = by_rows(data.X), LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=9999)
    return lambda: model.fit(X, data.y), read


def glum_model(tol: float, **options: Any) -> Any:
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol, **options)


def intercept_first(model: Any) -> Any:
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def glum(data: Data, tol: float) -> Entry:
    model = glum_model(tol)
    return lambda: model.fit(data.X, data.y), intercept_first


def rustystats(data: Data, tol: float) -> Entry:
    # Its array routine, which is faster than its public interface for frames.
    from rustystats._rustystats import fit_glm_py

    X = by_rows(with_ones(data.X))
    return lambda: fit_glm_py(data.y, X, "binomial", data.link, tol=tol), lambda fit: fit.params


def statsmodels(data: Data, tol: float) -> Entry:
    from statsmodels.discrete.discrete_model import Logit, MNLogit, Probit

    model = MNLogit if data.family == "multinomial" else Probit if data.link == "probit" else Logit
    X = with_ones(data.X)
    return lambda: model(data.y, X, check_rank=False).fit(tol=tol, disp=0), lambda fit: fit.params


def coefficient_error(data: Data, truth: Any, answer: Any) -> float:
    if np.size(answer) not in (len(truth), len(truth) // 2):
        return np.inf
    return float(np.abs(np.ravel(answer) - truth[: np.size(answer)]).max())


JUDGE = Judge(
    "coefficient error",
    1e-7,
    lambda data, ask: estimates(irls.fit(data.X, data.y, **family_options(data))),
    coefficient_error,
)
OURS = Contestant("oddsmith", "oddsmith", oddsmith)
REFERENCE = Contestant("reference", "numpy", reference)
NEWTON = Contestant("sklearn newton-cholesky", "sklearn", partial(sklearn, "newton-cholesky"), 1e-7)
NEWTON_CG = Contestant("sklearn newton-cg", "sklearn", partial(sklearn, "newton-cg"), 1e-8)
LBFGS = Contestant("sklearn lbfgs", "sklearn", partial(sklearn, "lbfgs"), 1e-9)
GLUM = Contestant("glum", "glum", glum, 1e-5)
RUSTYSTATS = Contestant("rustystats", "rustystats", rustystats, 1e-5)
STATSMODELS = Contestant("statsmodels", "statsmodels", statsmodels, 1e-3)
FASTGLM = Contestant(
    "fastglm",
    "fastglm",
    """
    X <- cbind(1, X)
    family <- binomial(link)
    fit <- function() fastglm::fastglmPure(X, y, family, method = 2, tol = tol)
    list(fit, function(result) result$coefficients)
    """,
    1e-5,
)


def with_factors(n: int, *levels: int) -> Data:
    """Add factors to 10 numeric columns. X is the treatment coding of it all, for the reference."""
    rng, numeric = np.random.default_rng(1), regression(n, 10).X
    codes = np.column_stack([rng.integers(count, size=n) for count in levels])
    dummies = [sparse.eye(k, format="csr")[c][:, 1:] for k, c in zip(levels, codes.T, strict=True)]
    X = sparse.hstack([sparse.csc_array(numeric), *dummies], format="csc")
    eta = X @ rng.standard_normal(X.shape[1])
    y = 2 * (eta - eta.mean()) / eta.std() > rng.logistic(size=n)
    return Data(X=X, numeric=numeric, codes=codes, y=y * 1.0, family="binomial", link="logit")


def frame(data: Data) -> Any:
    import pandas as pd

    columns = {f"x{j}": column for j, column in enumerate(data.numeric.T)}
    for j, codes in enumerate(data.codes.T):
        levels = [f"level{code:04}" for code in range(codes.max() + 1)]
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, levels)
    return pd.DataFrame(columns)


def oddsmith_formula(data: Data, tol: float) -> Entry:
    import oddsmith as om

    predictors = frame(data)
    formula, table = "y ~ " + " + ".join(predictors), predictors.assign(y=data.y)
    return lambda: ((fit := om.glm(formula, table)).coef, fit.se), np.ravel


def glum_frame(data: Data, tol: float) -> Entry:
    table, model = frame(data), glum_model(tol, drop_first=True)
    return lambda: model.fit(table, data.y), intercept_first


def rustystats_frame(data: Data, tol: float) -> Entry:
    import polars as pl
    from rustystats import glm_dict

    predictors = frame(data)
    terms = {name: {"type": "linear" if name[0] == "x" else "categorical"} for name in predictors}
    table = pl.from_pandas(predictors.assign(y=data.y))
    return lambda: glm_dict("y", terms, table, family="binomial").fit(tol=tol), lambda f: f.params


def rustystats_multinomial(data: Data, tol: float) -> Entry:
    import polars as pl
    from rustystats import multinomial_dict

    predictors = pl.DataFrame(data.X, orient="row")
    terms = {name: {"type": "linear"} for name in predictors.columns}
    table = predictors.with_columns(y=data.y.astype(int).astype(str))
    return (
        lambda: multinomial_dict("y", table, terms=terms, reference="0").fit(tol=tol),
        lambda fit: fit.params.T,
    )


workload = judged_by(JUDGE, REFERENCE)

# fmt: off
WORKLOADS = [
    workload(
        "glm-small", regression, (1_000, 10), (1_000, 10), [(OURS, 8)],
        RUSTYSTATS, FASTGLM, STATSMODELS, NEWTON, GLUM,
    ),
    workload(
        "glm-tall", regression, (1_000_000, 50), (10_000, 50), [(OURS, 8)],
        GLUM, NEWTON, LBFGS, FASTGLM, RUSTYSTATS,
    ),
    workload(
        "glm-wide", regression, (100_000, 500), (5_000, 100),
        [(OURS, 3), (Contestant("oddsmith cov=None", "oddsmith", oddsmith_without_cov), 5)],
        LBFGS, NEWTON_CG, NEWTON, GLUM,
    ),
    workload(
        "glm-probit", partial(regression, link="probit"), (200_000, 30), (5_000, 30), [(OURS, 3)],
        FASTGLM, STATSMODELS,
    ),
    workload(
        "glm-multinomial", partial(regression, family="multinomial", classes=10),
        (100_000, 50), (3_000, 10), [(OURS, 3)],
        NEWTON_CG, LBFGS, NEWTON,
        Contestant("rustystats", "rustystats", rustystats_multinomial, 1e-5),
    ),
    workload(
        "glm-factors", with_factors, (500_000, 10, 100, 1_000), (10_000, 5, 10, 50),
        [(Contestant("oddsmith", "oddsmith", oddsmith_formula), 3)],
        Contestant("glum", "glum", glum_frame, 1e-5),
        Contestant("rustystats", "rustystats", rustystats_frame, 1e-5),
    ),
    workload(
        "glm-sparse", partial(regression, density=0.01), (200_000, 2_000), (20_000, 200),
        [(OURS, 3)],
        NEWTON_CG, LBFGS, NEWTON, GLUM,
    ),
    workload(
        "glm-rare", partial(regression, intercept=-8.9), (500_000, 20), (30_000, 5), [(OURS, 3)],
        GLUM, NEWTON, LBFGS, FASTGLM, RUSTYSTATS,
    ),
    Workload(
        "glm-two-callers", regression, (100_000, 30), (10_000, 30), JUDGE,
        [(Contestant("oddsmith, two callers", "oddsmith", partial(oddsmith_callers, 2)), 1.7)],
        [Contestant("oddsmith, one caller", "oddsmith", partial(oddsmith_callers, 1))],
        one_thread=False,
    ),
]
# fmt: on
