"""Gaussian-kernel models. An answer is the linear predictor in some of the rows.

Nyström fits all use the landmarks that oddsmith draws, so that they solve one problem.
"""

from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload
from bench.synthetic import dense_columns

SHOWN = slice(300)


def surface(family: str, n: int, p: int, n_landmarks: int) -> Data:
    rng = np.random.default_rng(0)
    X = np.ascontiguousarray(dense_columns(rng, n, p))
    y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + rng.logistic(size=n)
    y = y if family == "gaussian" else 1.0 * (y > 0)
    data = Data(X=X, y=y, family=family, lam=0.1 / n, gamma=1 / p, centres=X, count=n_landmarks)
    # KernelRidge has no intercept.
    data.intercept = family == "binomial" or n_landmarks < n
    if n_landmarks < n:
        model = oddsmith(data, 0)[0]()
        data.centres = model.centres * model.scale + model.shift
    return data


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    options = {"lam": data.lam, "gamma": data.gamma, "n_landmarks": data.count}
    options |= {"family": data.family, "intercept": bool(data.intercept)}
    return (
        lambda: om.kernel_regression(data.X, data.y, **options),
        lambda model: model.predict(data.X[SHOWN], "link"),
    )


def kernel_ridge(data: Data, tol: float) -> Entry:
    from sklearn.kernel_ridge import KernelRidge

    model = KernelRidge(alpha=data.lam * len(data.y), kernel="rbf", gamma=data.gamma)
    return lambda: model.fit(data.X, data.y), lambda fit: fit.predict(data.X[SHOWN])


def nystroem(solver: str, data: Data, tol: float) -> Entry:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression, Ridge

    alpha, features = (
        data.lam * len(data.y),
        Nystroem(gamma=data.gamma, n_components=len(data.centres)),
    )
    if data.family == "gaussian":
        model = Ridge(alpha, solver=solver, copy_X=False)
    else:
        model = LogisticRegression(C=1 / alpha, solver=solver, tol=tol, max_iter=10_000)
    return (
        lambda: model.fit(features.fit(data.centres).transform(data.X), data.y),
        lambda fit: features.transform(data.X[SHOWN]) @ fit.coef_.ravel() + fit.intercept_,
    )


def reference(data: Data, tol: float) -> Entry:
    from reference.kernels import fit

    arguments = data.X, data.y, data.centres, data.lam, data.family, bool(data.intercept)
    return lambda: fit(*arguments, gamma=data.gamma), lambda function: function(data.X[SHOWN])


def exact(data: Data, ask: object) -> Any:
    call, read = reference(data, 0)
    return read(call())


def workload(name: str, family: str, shape: Any, small: Any, *peers: Contestant) -> Workload:
    judge = Judge("prediction error", 1e-3, exact, lambda _, truth, eta: np.abs(eta - truth).max())
    ours = [(Contestant("oddsmith", "oddsmith", oddsmith), 2)]
    yardstick = Contestant("reference", "numpy", reference)
    return Workload(name, partial(surface, family), shape, small, judge, ours, peers, yardstick)


LOGISTIC = [
    Contestant(f"scikit-learn {solver}", "sklearn", partial(nystroem, solver), 1e-6)
    for solver in ("newton-cholesky", "lbfgs")
]
RIDGE = Contestant("scikit-learn", "sklearn", partial(nystroem, "cholesky"))
KERNEL_RIDGE = Contestant("scikit-learn", "sklearn", kernel_ridge)
MANY, FEW = (50_000, 10, 500), (3_000, 10, 100)

WORKLOADS = [
    workload("kernel-ridge", "gaussian", (3_000, 10, 3_000), (400, 10, 400), KERNEL_RIDGE),
    workload("kernel-logit", "binomial", (2_000, 10, 2_000), (400, 10, 400), *LOGISTIC),
    workload("kernel-ridge-nystrom", "gaussian", MANY, FEW, RIDGE),
    workload("kernel-logit-nystrom", "binomial", MANY, FEW, *LOGISTIC),
]
