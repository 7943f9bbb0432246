"""Searches over terms, resampling, and tables of fits."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import training_rows
from bench.sweep.spec import Job
from bench.synthetic import by_rows, with_ones
from bench.workloads import selection

REPLICATES = 100
DENSE = ("whole", "binary", "skewed", "sorted", "rare", "correlated")
# The other forms differ from these only in how they are read, which the fitting jobs time.
MAIN_FORMS = ("C", "Fortran", "float32", "pandas", "polars", "formula", "CSC")
SMALL = ((170, 6), (2_300, 13), (23_000, 13))


def rustystats_steps(data: Data, tol: float) -> Entry:
    whole = with_ones(data.X)

    def score(chosen: Any) -> float:
        X = by_rows(whole[:, np.r_[True, chosen]])
        return selection.rustystats_fit(X, data.y, tol).deviance + 2 * X.shape[1]

    def search() -> Any:
        chosen = np.ones(data.X.shape[1], bool)
        value = score(chosen)
        while True:
            neighbours = chosen ^ np.eye(len(chosen), dtype=bool)
            scores = selection.on_threads(score, neighbours)
            if min(scores) >= value:
                return chosen
            chosen, value = neighbours[np.argmin(scores)], min(scores)

    return search, lambda chosen: chosen * 1.0


BACKWARD_LEAPS = Contestant(
    "leaps", "leaps", selection.LEAPS.prepare.replace("nvmax", 'method = "backward", nvmax')
)


def with_folds(data: Data) -> None:
    data.folds = np.arange(len(data.y)) % selection.FOLDS


def validate(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.cross_validate, data.X, data.y, folds=data.folds, family=data.family)
    return call, lambda result: result.scores


def sklearn_gaussian_folds(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_score

    model = Ridge(alpha=0, solver="sparse_cg" if sparse.issparse(data.X) else "cholesky", tol=tol)
    options = {"cv": PredefinedSplit(data.folds), "scoring": "neg_mean_squared_error"}
    return partial(cross_val_score, model, by_rows(data.X), data.y, **options), np.negative


def bootstrap(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.bootstrap, data.X, data.y, replicates=REPLICATES, family=data.family)
    return call, lambda result: result.draws


def rustystats_bootstrap(data: Data, tol: float) -> Entry:
    from rustystats._rustystats import fit_glm_py

    def replicate(seed: int) -> Any:
        rows = np.random.default_rng(seed).integers(len(X), size=len(X))
        return fit_glm_py(data.y[rows], X[rows], data.family, tol=1e-6).params

    X = by_rows(with_ones(data.X))
    return lambda: selection.on_threads(replicate, range(REPLICATES)), np.array


def numpy_bootstrap(data: Data, tol: float) -> Entry:
    def replicates() -> Any:
        rng, n = np.random.default_rng(0), len(X)
        for _ in range(REPLICATES):
            weighted = X.T * np.bincount(rng.integers(n, size=n), minlength=n)
            yield np.linalg.solve(weighted @ X, weighted @ data.y)

    X = np.asfortranarray(with_ones(data.X))
    return lambda: list(replicates()), np.array


def spread_gap(data: Data, ours: Any, answer: Any) -> float:
    """Each contestant draws its own samples, so the draws' quartiles agree only roughly."""
    ours, answer = (np.ptp(np.nanquantile(each, [0.25, 0.75], 0), 0) for each in (ours, answer))
    return float(np.abs(np.log(answer / ours).mean()))


def decompose(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.bias_variance, data.X, data.y, sigma=2.0, replicates=REPLICATES)
    return call, lambda table: np.log([table.bias_squared, table.variance])


def numpy_decompose(data: Data, tol: float) -> Entry:
    """Fit all of the responses at once."""

    def call() -> Any:
        Y = np.random.default_rng(0).normal(data.y, 2.0, (REPLICATES, len(X)))
        fitted = np.linalg.solve(X.T @ X, (Y @ X).T).T @ X.T
        return np.mean((fitted.mean(axis=0) - data.y) ** 2), fitted.var(axis=0, ddof=1).mean()

    X = with_ones(data.X)
    return call, np.log


def compare(data: Data) -> Entry:
    import oddsmith as om

    fits = [om.glm(data.X[:, : 1 + j], data.y) for j in range(data.X.shape[1])]
    return partial(om.compare, fits), lambda table: table.weight


def statsmodels_compare(data: Data, tol: float) -> Entry:
    import pandas as pd
    from statsmodels.api import Logit

    def call() -> Any:
        table = pd.DataFrame([{"df": f.df_resid, "aic": f.aic, "bic": f.bic} for f in fits])
        table = table.sort_values("aic")
        odds = np.exp((table.aic.iloc[0] - table.aic) / 2)
        return table.assign(weight=odds / odds.sum())

    X = with_ones(data.X)
    fits = [Logit(data.y, X[:, : 1 + j]).fit(disp=0) for j in range(1, X.shape[1])]
    return call, lambda table: table.weight.to_numpy()


def search(name: str, data: Data) -> Entry:
    return selection.search(name, data, 0)[
        0
    ], lambda found: 1.0 * np.isin(np.arange(data.width), found.columns)


def with_width(data: Data) -> None:
    data.width = data.X.shape[1]


job = partial(Job, shapes=SMALL, forms=MAIN_FORMS, kinds=DENSE, factors=False, extend=with_width)
in_r = {"family": "gaussian", "kinds": ("whole", "correlated"), "real": ("HealthInsurance",)}
resampled = partial(job, error=spread_gap, bar=0.25, kinds=("whole", "sorted", "correlated"))

JOBS = [
    job(
        "stepwise-logit",
        partial(search, "stepwise"),
        [Contestant("rustystats loop", "rustystats", rustystats_steps, 1e-5)],
        shapes=[(170, 6), (1_100, 13), (11_000, 9)],
    ),
    job(
        "stepwise-gaussian",
        partial(search, "stepwise"),
        [BACKWARD_LEAPS],
        floor=training_rows,
        **in_r,
    ),
    job(
        "all-subsets-logit",
        partial(search, "all_subsets"),
        [selection.SUBSETS],
        shapes=[(170, 4), (1_100, 7), (11_000, 5)],
        real=("Mroz",),
    ),
    job(
        "all-subsets-gaussian",
        partial(search, "all_subsets"),
        [selection.LEAPS],
        floor=training_rows,
        **in_r,
    ),
    job(
        "cross-validate-logit",
        validate,
        [Contestant("rustystats loop", "rustystats", selection.rustystats_folds, 1e-5)],
        extend=with_folds,
    ),
    job(
        "cross-validate-gaussian",
        validate,
        [Contestant("sklearn", "sklearn", sklearn_gaussian_folds, 1e-8)],
        family="gaussian",
        extend=with_folds,
        kinds=("whole", "correlated", "sparse"),
    ),
    resampled(
        "bootstrap-logit",
        bootstrap,
        [Contestant("rustystats loop", "rustystats", rustystats_bootstrap)],
        shapes=[(170, 6), (1_100, 13), (5_000, 13)],
        real=("Mroz",),
    ),
    resampled(
        "bootstrap-gaussian",
        bootstrap,
        [Contestant("NumPy", "numpy", numpy_bootstrap)],
        family="gaussian",
    ),
    job(
        "bias-variance",
        decompose,
        [Contestant("NumPy", "numpy", numpy_decompose)],
        family="gaussian",
        bar=0.25,
        forms=("C", "Fortran", "pandas"),
        kinds=("whole", "correlated"),
    ),
    job(
        "compare",
        compare,
        [Contestant("statsmodels and pandas", "statsmodels", statsmodels_compare)],
        shapes=SMALL[:2],
        forms=("C",),
        kinds=("whole",),
        real=(),
    ),
]
