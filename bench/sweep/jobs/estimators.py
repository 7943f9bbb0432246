"""The scikit-learn classes beside scikit-learn's own, set up to solve the same problems."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Contestant, Data, Entry
from bench.sweep.forms import FORMS
from bench.sweep.jobs.glm import standardised_error
from bench.sweep.jobs.scoring import add_coef, class_numbers, sklearn_predict
from bench.sweep.spec import Job
from bench.workloads import glm

FOLDS = 5


def estimator(name: str, **params: Any) -> Any:
    import oddsmith.sklearn

    return getattr(oddsmith.sklearn, name)(**params)


def fitting(make: Callable[[Data], Any], data: Data) -> Entry:
    return partial(make(data).fit, data.X, data.y), glm.intercept_first


def peer(name: str, make: Callable[[Data, float], Any], tol: float | None) -> Contestant:
    return Contestant(name, "sklearn", lambda data, tol: fitting(partial(make, tol=tol), data), tol)


def add_grid(data: Data) -> None:
    """Add folds, and 100 penalties from the one at which the lasso's first column enters."""
    rows = np.arange(len(data.y))
    data.folds = [(rows[rows % FOLDS != k], rows[k::FOLDS]) for k in range(FOLDS)]
    top = np.abs((data.y - data.y.mean()) @ data.X).max() / len(data.y)
    data.grid = top * np.geomspace(1, 1e-3, 100)


def ridge(data: Data) -> Any:
    return estimator("LogisticRegression", lam=1 / len(data.y), l1_ratio=0, standardize=False)


def sklearn_ridge(solver: str, data: Data, tol: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(solver=solver, tol=tol, max_iter=9999)


def ridge_cv(data: Data) -> Any:
    lam = data.grid[::11]
    return estimator("LogisticRegressionCV", lam=lam, l1_ratio=0, standardize=False, cv=data.folds)


def sklearn_ridge_cv(solver: str, data: Data, tol: float) -> Any:
    from sklearn.linear_model import LogisticRegressionCV

    Cs = 1 / (data.grid[::11] * len(data.y))
    options = {"l1_ratios": (0,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    return LogisticRegressionCV(Cs=Cs, cv=data.folds, solver=solver, max_iter=9999, **options)


def net(data: Data) -> Any:
    return estimator("ElasticNet", lam=data.grid[66], l1_ratio=0.5, standardize=False)


def sklearn_net(data: Data, tol: float) -> Any:
    from sklearn.linear_model import ElasticNet

    gram = not sparse.issparse(data.X)
    return ElasticNet(data.grid[66], l1_ratio=0.5, precompute=gram, tol=tol, max_iter=10**6)


def net_cv(data: Data) -> Any:
    return estimator("ElasticNetCV", lam=data.grid, standardize=False, cv=data.folds)


def sklearn_net_cv(data: Data, tol: float) -> Any:
    from sklearn.linear_model import LassoCV

    return LassoCV(alphas=data.grid, cv=data.folds, tol=tol, max_iter=10**6)


def deviance_gap(data: Data, ours: Any, answer: Any) -> float:
    """scikit-learn keeps C across folds of fewer rows, so its choice can be a neighbour of ours."""
    sign = 1 - 2 * data.y
    own, other = (np.logaddexp(0, sign * (b[0] + data.X @ b[1:])).mean() for b in (ours, answer))
    return float(abs(other / own - 1))


def classify(method: str, data: Data) -> Entry:
    call = getattr(estimator("LogisticRegression").fit(data.X, data.y), method)
    return partial(call, data.rows), class_numbers if method == "predict" else lambda p: p[:, 1]


def regress(data: Data) -> Entry:
    return partial(estimator("ElasticNet", lam=0).fit(data.X, data.y).predict, data.rows), np.ravel


def sklearn_regress(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import ElasticNet

    model = ElasticNet()
    model.intercept_, model.coef_ = data.coef[0], data.coef[1:]
    model.n_features_in_ = len(model.coef_)
    return partial(model.predict, data.X.tocsr() if sparse.issparse(data.X) else data.X), np.ravel


def method_job(method: str, type: str) -> Job:
    theirs = Contestant("sklearn", "sklearn", partial(sklearn_predict, type))
    return few(f"sklearn-{method}", partial(classify, method), [theirs], extend=add_coef)


few = partial(Job, forms=["C", "pandas", "CSR"], kinds=["whole", "sparse"], real=[])
fit_job = partial(few, extend=add_grid, error=standardised_error, bar=1e-4, real=["Mroz"])
SMALLER = [(170, 6), (2_300, 19), (23_000, 19)]
SOLVERS = "newton-cholesky", "lbfgs"

JOBS = [
    Job(
        "sklearn-logit",
        partial(fitting, lambda data: estimator("LogisticRegression")),
        [glm.NEWTON],
        error=standardised_error,
        forms=[form for form in FORMS if form != "formula"],
        kinds=["whole", "sparse"],
    ),
    fit_job(
        "sklearn-ridge",
        partial(fitting, ridge),
        [peer(solver, partial(sklearn_ridge, solver), 1e-5) for solver in SOLVERS],
    ),
    fit_job(
        "sklearn-ridge-cv",
        partial(fitting, ridge_cv),
        [peer(solver, partial(sklearn_ridge_cv, solver), None) for solver in SOLVERS],
        error=deviance_gap,
        bar=0.05,
        shapes=SMALLER,
    ),
    fit_job(
        "sklearn-net",
        partial(fitting, net),
        [peer("sklearn", sklearn_net, 1e-5)],
        family="gaussian",
    ),
    fit_job(
        "sklearn-net-cv",
        partial(fitting, net_cv),
        [peer("sklearn", sklearn_net_cv, 1e-5)],
        family="gaussian",
        shapes=SMALLER,
    ),
    method_job("predict_proba", "response"),
    method_job("predict", "class"),
    few(
        "sklearn-net-predict",
        regress,
        [Contestant("sklearn", "sklearn", sklearn_regress)],
        family="gaussian",
        extend=add_coef,
    ),
]
