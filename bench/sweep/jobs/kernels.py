"""Gaussian-kernel models. An answer is the linear predictor in the first rows."""

from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry
from bench.sweep.jobs.bayes import standardised
from bench.sweep.jobs.selection import MAIN_FORMS
from bench.sweep.spec import Job
from bench.workloads import kernels

FOLDS, GRID = 5, np.logspace(-1, -5, 9)


def with_kernel(n_landmarks: int | None, data: Data) -> None:
    """The peers get scaled columns, and the landmarks that oddsmith draws."""
    n, p = data.X.shape
    data.lam, data.gamma, data.count = 0.1 / n, 1 / p, n_landmarks or n
    data.intercept = data.family == "binomial" or data.count < n  # KernelRidge has none.
    data.X = np.asfortranarray(standardised(data.X).astype(np.float32), float)
    data.y = standardised(data.y) if data.family == "gaussian" else data.y
    data.folds, data.centres = np.arange(n) % FOLDS, data.X
    if data.count < n:
        model = kernels.oddsmith(data, 0)[0]()
        data.centres = model.centres * model.scale + model.shift


def fit(data: Data) -> Entry:
    call = kernels.oddsmith(data, 0)[0]
    return call, lambda model: model.predict(data.rows, "link")[kernels.SHOWN]


def predict(data: Data) -> Entry:
    return partial(fit(data)[0]().predict, data.rows), np.asarray


def sklearn_predict(data: Data, tol: float) -> Entry:
    return partial(kernels.kernel_ridge(data, tol)[0]().predict, data.X), np.asarray


def validated(data: Data) -> Entry:
    import oddsmith as om

    options = {"family": data.family, "intercept": bool(data.intercept), "standardize": False}
    options |= {"lam": GRID, "gamma": data.gamma, "folds": data.folds}
    return partial(om.cv_kernel_regression, data.X, data.y, **options), lambda curve: curve.mean


def numpy_validated(data: Data, tol: float) -> Entry:
    """One eigendecomposition serves a fold's whole grid."""
    from sklearn.metrics.pairwise import rbf_kernel

    def call() -> Any:
        matrix, errors = rbf_kernel(data.X, gamma=data.gamma), 0
        for fold in range(FOLDS):
            kept = data.folds != fold
            values, vectors = np.linalg.eigh(matrix[np.ix_(kept, kept)])
            coef = vectors @ ((data.y[kept] @ vectors) / (values + GRID[:, None] * kept.sum())).T
            errors += np.square(matrix[np.ix_(~kept, kept)] @ coef - data.y[~kept, None]).sum(0)
        best = GRID[errors.argmin()] * len(matrix) * np.eye(len(matrix))
        return errors / len(matrix), np.linalg.solve(matrix + best, data.y)

    return call, lambda result: result[0]


job = partial(
    Job,
    extend=partial(with_kernel, None),
    bar=1e-3,
    shapes=[(70, 4), (430, 9), (1_300, 9)],
    forms=MAIN_FORMS[:-1],
    kinds=("whole", "binary", "skewed", "correlated"),
    real=("Mroz",),
    factors=False,
)
nystrom = partial(
    job,
    extend=partial(with_kernel, 60),
    shapes=[(170, 6), (2_300, 9), (23_000, 9)],
    forms=("C", "pandas"),
    kinds=("whole", "skewed"),
)

JOBS = [
    job("kernel-ridge", fit, [kernels.KERNEL_RIDGE], family="gaussian"),
    job(
        "kernel-logit",
        fit,
        kernels.LOGISTIC[:1],
        forms=("C", "pandas"),
        shapes=[(70, 4), (330, 9), (700, 9)],
    ),
    nystrom("kernel-ridge-nystrom", fit, [kernels.RIDGE], family="gaussian"),
    nystrom("kernel-logit-nystrom", fit, kernels.LOGISTIC[:1]),
    job(
        "kernel-predict",
        predict,
        [Contestant("scikit-learn", "sklearn", sklearn_predict)],
        family="gaussian",
        kinds=("whole",),
    ),
    job(
        "kernel-cv",
        validated,
        [Contestant("NumPy", "sklearn", numpy_validated)],
        family="gaussian",
        shapes=[(70, 4), (430, 9), (900, 9)],
        forms=("C",),
        kinds=("whole", "correlated"),
    ),
]
