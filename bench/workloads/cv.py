"""Ten-fold cross-validation, with a fit to all rows.

Everyone has the same folds and grid, and nobody standardises within a fold, as only some can. An
answer is the mean held-out deviance, then the same solver's path on all rows, to judge accuracy by.
"""

from functools import partial
from typing import Any

import numpy as np
from reference import descent, losses
from scipy import sparse

from bench.spec import Contestant, Data, Entry, Judge, judged_by
from bench.workloads import path

FOLDS = 10


def problem(n: int, p: int, **options: Any) -> Data:
    data = path.problem(n, p, **options)
    data.folds = np.arange(n) % FOLDS
    return data


def ridge_problem(n: int, p: int, **options: Any) -> Data:
    data = problem(n, p, **options)
    data.l1_ratio, data.lam = 0.0, np.geomspace(1e3, 1e-1 if n > p else 1e1, 100)
    return data


def joined(curve: Any, coef: Any) -> Any:
    return np.r_[curve, np.ravel(coef)]


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    def whole() -> Any:
        return om.path(data.X, data.y, **options).coef.toarray()

    options = {"lam": data.lam, "standardize": False, **path.penalty(data)}
    return lambda: om.cv_path(data.X, data.y, folds=data.folds, **options), lambda cv: joined(
        cv.mean, whole()
    )


def by_fold(data: Data, fit: Any) -> Any:
    """Cross-validate `fit(training_mask)`, which returns the intercepts and the slopes."""
    deviance = 0.0
    for fold in range(FOLDS):
        held = data.folds == fold
        intercepts, slopes = fit(~held)
        eta = intercepts + (slopes @ data.X[held].T).T
        deviance += 2 * losses.terms(data.y[held, None], eta, data.family).loss.sum(axis=0)
    return deviance / len(data.y), fit(data.folds >= 0)


def read_folds(result: Any) -> Any:
    curve, (intercepts, slopes) = result
    return joined(curve, np.c_[intercepts, sparse.csr_array(slopes).toarray()])


def ridge_path(X: Any, y: Any, lam: Any) -> Any:
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    slopes = (y - y.mean()) @ left * singular / (singular**2 + len(y) * lam[:, None]) @ right
    return y.mean() - slopes @ X.mean(axis=0), slopes


def reference(data: Data, tol: float) -> Entry:
    def fit(rows: Any) -> Any:
        if data.l1_ratio == 0:
            return ridge_path(data.X[rows], data.y[rows], data.lam)
        options = {"tol": tol, "standardize": False, **path.penalty(data)}
        coef = descent.path(data.X[rows], data.y[rows], data.lam, **options)
        return coef[:, 0], coef[:, 1:]

    return lambda: by_fold(data, fit), read_folds


def adelie(data: Data, tol: float) -> Entry:
    # Its cv_grpnet takes neither folds nor a grid, so this masks rows by weight as that does.
    def fit(rows: Any) -> Any:
        state = path.adelie_path(data, data.X, tol, rows / rows.sum())
        return state.intercepts, state.betas

    return lambda: by_fold(data, fit), read_folds


def sklearn(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    def read(fit: Any) -> Any:
        whole, read_whole = path.sklearn(data, tol)
        return joined(fit.mse_path_.mean(axis=1), read_whole(whole()))

    folds = PredefinedSplit(data.folds)
    model = LassoCV(alphas=data.lam, cv=folds, tol=tol, max_iter=10**6, n_jobs=-1)
    return lambda: model.fit(data.X, data.y), read


# The work of cv.glmnet(parallel = TRUE), without needing a foreach backend.
GLMNET_FOLDS = """
deviance <- function(fold) {
  held <- folds == fold
  path <- fit(X[!held, ], y[!held])
  if (!any(held)) return(path)
  eta <- predict(path, X[held, ])
  colSums(if (family == "gaussian") (eta - y[held])^2 else 2 * (log1p(exp(eta)) - y[held] * eta))
}
cores <- length(parallel::mcaffinity())
list(
  function() parallel::mclapply(-1:max(folds), deviance, mc.cores = cores),
  function(parts) c(Reduce(`+`, parts[-1]) / length(y), as.matrix(coef(parts[[1]])))
)
"""

# glmnet divides a Gaussian ridge penalty by the spread of y.
GLMNET_RIDGE = """
fit <- function(X, y) glmnet::glmnet(
  X, y, alpha = 0, lambda = lam * sqrt(mean((y - mean(y))^2)), standardize = FALSE, thresh = tol,
  maxit = 1e8
)
"""


def exact(data: Data, ask: Any) -> Any:
    curve, coef = np.split(read_folds(reference(data, 1e-9)[0]()), [len(data.lam)])
    return np.array([curve, path.each_lam(descent.objective, data, coef)])


def error(data: Data, truth: Any, answer: Any) -> float:
    curve, coef = np.split(answer, [len(data.lam)])
    return path.excess(data, truth[1], coef) if np.allclose(curve, truth[0], rtol=0.02) else np.inf


JUDGE = Judge("curve within 2%, relative objective excess", 1e-6, exact, error)
OURS = [(Contestant("oddsmith", "oddsmith", oddsmith), 3)]
REFERENCE = Contestant("reference", "numpy", reference, 1e-4)
ADELIE = Contestant("adelie", "adelie", adelie, 1e-10)
GLMNET = Contestant("glmnet", "glmnet", path.GLMNET_FIT + GLMNET_FOLDS, 1e-10)
SKLEARN = Contestant("sklearn", "sklearn", sklearn, 1e-4)
RIDGE = Contestant("glmnet", "glmnet", path.GLMNET_FIT + GLMNET_RIDGE + GLMNET_FOLDS, 1e-10)

gaussian = partial(problem, family="gaussian")
ridge = partial(ridge_problem, family="gaussian")
workload = judged_by(JUDGE, REFERENCE)

WORKLOADS = [
    workload("cv-wide", gaussian, (300, 5_000), (50, 200), OURS, GLMNET, ADELIE, SKLEARN),
    workload("cv-tall", problem, (20_000, 50), (500, 10), OURS, GLMNET, ADELIE),
    workload("cv-logit-wide", problem, (300, 5_000), (50, 200), OURS, GLMNET, ADELIE),
    workload("cv-gaussian-tall", gaussian, (50_000, 100), (500, 10), OURS, SKLEARN, GLMNET, ADELIE),
    workload("cv-ridge-wide", ridge, (300, 5_000), (50, 200), OURS, RIDGE, ADELIE),
    workload("cv-ridge-tall", ridge, (50_000, 100), (500, 10), OURS, RIDGE, ADELIE),
]
