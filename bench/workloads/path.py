"""Penalised fits. An answer has a row per lambda, intercept first (then by class, if several)."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from reference import descent
from scipy import sparse

from bench.spec import Contestant, Data, Entry, Judge, Workload, judged_by
from bench.synthetic import by_rows, regression
from bench.workloads.glm import intercept_first


def problem(n: int, p: int, *, l1_ratio: float = 1.0, at: Any = None, **options: Any) -> Data:
    """Make data with the default grid, or with one lambda `at` a fraction of the largest."""
    data = regression(n, p, **options)
    data.l1_ratio = l1_ratio
    fractions = [at] if at else np.geomspace(1, 1e-2 if n <= p else 1e-4, 100)
    data.lam = descent.lam_max(data.X, data.y, **penalty(data)) * np.array(fractions)
    return data


def penalty(data: Data) -> dict[str, Any]:
    return {"family": data.family, "l1_ratio": data.l1_ratio}


def oddsmith(data: Data, tol: float, rows: bool = False) -> Entry:
    import oddsmith as om

    def read(path: Any) -> Any:
        return (
            [path.at(lam).coef for lam in data.lam] if data.family == "multinomial" else path.coef
        )

    X, options = by_rows(data.X) if rows else data.X, penalty(data)
    return lambda: om.path(X, data.y, lam=data.lam, **options), read


def oddsmith_single(data: Data, tol: float) -> Entry:
    import oddsmith as om

    return lambda: om.elastic_net(data.X, data.y, lam=data.lam[0], **penalty(data)).coef, np.ravel


def reference(data: Data, tol: float) -> Entry:
    return lambda: descent.path(data.X, data.y, data.lam, tol=tol, **penalty(data)), np.asarray


def adelie_path(data: Data, X: Any, tol: float, weights: Any = None) -> Any:
    import adelie as ad

    return ad.grpnet(
        X,
        getattr(ad.glm, data.family)(data.y, weights=weights),
        alpha=data.l1_ratio,
        lmda_path=data.lam,
        tol=tol,
        irls_tol=max(tol, 1e-7),
        max_iters=10**8,
        early_exit=False,
        progress_bar=False,
        n_threads=len(os.sched_getaffinity(0)),
    )


def adelie(data: Data, tol: float) -> Entry:
    X = sparse.csc_matrix(data.X) if sparse.issparse(data.X) else data.X

    def call() -> Any:
        from adelie import matrix

        threads = len(os.sched_getaffinity(0))
        wrapped = matrix.sparse(X, n_threads=threads) if sparse.issparse(X) else X
        return adelie_path(data, wrapped, tol)

    return call, lambda state: np.c_[state.intercepts, state.betas.toarray()]


def zero_intercept_first(result: Any) -> Any:
    """Read a Gaussian path that was fitted with no intercept, X and y being centred."""
    return np.insert(result[1].T, 0, 0.0, axis=1)


def sklearn(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import enet_path

    options = {"alphas": data.lam, "l1_ratio": data.l1_ratio, "tol": tol, "max_iter": 10**6}
    return lambda: enet_path(data.X, data.y, copy_X=False, **options), zero_intercept_first


def celer(data: Data, tol: float) -> Entry:
    from celer import celer_path

    options = {"alphas": data.lam, "l1_ratio": data.l1_ratio, "tol": tol, "max_iter": 100}
    return lambda: celer_path(data.X, data.y, "lasso", prune=1, **options), zero_intercept_first


def skglm_single(data: Data, tol: float) -> Entry:
    from skglm import Lasso, SparseLogisticRegression

    if data.family == "gaussian":
        model = Lasso(data.lam[0], tol=tol, fit_intercept=False)
    else:
        model = SparseLogisticRegression(data.lam[0], tol=tol, max_iter=100)
    return lambda: model.fit(data.X, data.y), intercept_first


GLMNET_FIT = """
glmnet::glmnet.control(fdev = 0, devmax = 1)
fit <- function(X, y) glmnet::glmnet(
  X, y, family, alpha = l1_ratio, lambda = lam, standardize = FALSE, thresh = tol, maxit = 1e8
)
"""
GLMNET_PATH = """
read <- function(path) {
  if (family != "multinomial") return(as.matrix(coef(path)))
  aperm(simplify2array(lapply(coef(path), as.matrix)), c(3, 1, 2))
}
list(function() fit(X, y), read)
"""


def each_lam(measure: Any, data: Data, answer: Any) -> Any:
    """Apply one of the reference's checks to an answer; a path that stops short fails."""
    classes = len(np.unique(data.y)) if data.family == "multinomial" else 1
    if np.prod(np.shape(answer)) != len(data.lam) * (1 + data.X.shape[1]) * classes:
        return np.inf
    coef = answer.reshape((len(data.lam), -1))
    return measure(data.X, data.y, coef, data.lam, **penalty(data))


def excess(data: Data, minimum: Any, answer: Any) -> float:
    # Two-sided, so that a loose yardstick cannot pass unnoticed.
    return float(np.abs(each_lam(descent.objective, data, answer) / minimum - 1).max())


def minimum(data: Data, ask: Any) -> Any:
    """Solve tightly, and check optimality before anyone is judged by the result."""
    if sparse.issparse(data.X):  # Too many nonzero coefficients for the reference.
        answer = ask(replace(GLMNET, tol=1e-13), replace(ADELIE, tol=1e-14))
    else:
        answer = descent.path(data.X, data.y, data.lam, tol=1e-9, **penalty(data))
    if (residual := np.max(each_lam(descent.kkt_residual, data, answer))) > 1e-6:
        raise RuntimeError(f"the yardstick's KKT residual is {residual:.1e}")
    return each_lam(descent.objective, data, answer)


def sampled_residual(data: Data, truth: Any, answer: Any) -> float:
    lam, coef = data.lam[::11], sparse.csr_array(answer)[::11]
    return float(np.max(descent.kkt_residual(data.X, data.y, coef, lam, **penalty(data)) / lam))


JUDGE = Judge("relative objective excess", 1e-6, minimum, excess)
KKT = Judge("KKT residual over lambda", 0.1, lambda data, ask: None, sampled_residual, cached=False)
OURS = Contestant("oddsmith", "oddsmith", oddsmith)
C_ORDER = Contestant("oddsmith, C order", "oddsmith", partial(oddsmith, rows=True))
SINGLE = Contestant("oddsmith", "oddsmith", oddsmith_single)
REFERENCE = Contestant("reference", "numpy", reference, 1e-5)
ADELIE = Contestant("adelie", "adelie", adelie, 1e-9)
GLMNET = Contestant("glmnet", "glmnet", GLMNET_FIT + GLMNET_PATH, 1e-9)
SKLEARN = Contestant("sklearn", "sklearn", sklearn, 1e-4)
CELER = Contestant("celer", "celer", celer, 1e-5)
SKGLM = Contestant("skglm", "skglm", skglm_single, 1e-4)

gaussian = partial(problem, family="gaussian")


workload = judged_by(JUDGE, REFERENCE)

# fmt: off
WORKLOADS = [
    workload(
        "path-gaussian-wide", gaussian, (500, 20_000), (100, 1_000), [(OURS, 3)],
        ADELIE, GLMNET, CELER, SKLEARN,
    ),
    workload(
        "path-gaussian-tall", gaussian, (100_000, 200), (2_000, 30), [(OURS, 2), (C_ORDER, 2)],
        SKLEARN, ADELIE, GLMNET,
    ),
    workload(
        "path-gaussian-correlated", partial(gaussian, correlation=0.95), (2_000, 1_000), (200, 50),
        [(OURS, 3)],
        SKLEARN, GLMNET, ADELIE,
    ),
    workload(
        "path-logit-wide", problem, (1_000, 10_000), (100, 1_000), [(OURS, 3), (C_ORDER, 3)],
        ADELIE, GLMNET,
    ),
    workload("path-logit-tall", problem, (100_000, 200), (2_000, 30), [(OURS, 4)], ADELIE, GLMNET),
    Workload(
        "path-logit-sparse", lambda n, p: problem(n, p, density=40 / n), (20_000, 20_000),
        (500, 500), JUDGE, [(OURS, 3)], [GLMNET, ADELIE],
    ),
    workload(
        "path-multinomial", partial(problem, family="multinomial", classes=5), (5_000, 100),
        (500, 10), [(OURS, 3)],
        GLMNET,
    ),
    workload(
        "path-elastic-net", partial(problem, l1_ratio=0.5), (1_000, 10_000), (100, 500),
        [(OURS, 3)],
        ADELIE, GLMNET,
    ),
    workload("path-tiny", gaussian, (100, 20), (100, 20), [(OURS, 3)], GLMNET, ADELIE, SKLEARN),
    workload(
        "single-gaussian", partial(gaussian, at=0.05), (1_000, 20_000), (100, 1_000), [(SINGLE, 3)],
        CELER, ADELIE, SKGLM, SKLEARN, GLMNET,
    ),
    workload(
        "single-logit", partial(problem, at=0.1), (1_000, 10_000), (100, 1_000), [(SINGLE, 3)],
        ADELIE, SKGLM, GLMNET,
    ),
    # Here to show memory. No tight solution is affordable, so optimality is checked directly.
    Workload(
        "path-memory", lambda n, p: problem(n, p, density=5 / n), (100_000, 1_000_000),
        (300, 3_000), KKT, [(OURS, None)], one_thread=False,
    ),
]
# fmt: on
