"""Searches over terms, cross-validation of one model, and the coefficient bootstrap."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from reference import irls, losses

from bench.spec import Contestant, Data, Entry, Judge, Workload
from bench.synthetic import by_rows, regression, with_ones

FOLDS, REPLICATES = 10, 1000


def half_noise(n: int, p: int, **options: Any) -> Data:
    data = regression(n, p // 2, **options)
    data.X = np.asfortranarray(np.c_[data.X, np.random.default_rng(1).normal(size=(n, p - p // 2))])
    data.folds = np.arange(n) % FOLDS
    return data


def on_threads(function: Any, items: Any) -> list[Any]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def rustystats_fit(X: Any, y: Any, tol: float) -> Any:
    from rustystats._rustystats import fit_glm_py

    return fit_glm_py(y, X, "binomial", "logit", tol=tol)


# A search's answer marks the chosen columns.
def search(name: str, data: Data, tol: float) -> Entry:
    import oddsmith as om

    return (
        lambda: getattr(om, name)(data.X, data.y, family=data.family),
        lambda found: np.isin(np.arange(data.X.shape[1]), found.columns) * 1.0,
    )


def aic(data: Data, chosen: Any) -> float:
    X = with_ones(data.X[:, np.asarray(chosen) > 0])
    if data.family == "gaussian":
        return len(X) * np.log(np.linalg.lstsq(X, data.y)[1][0]) + 2 * X.shape[1]
    eta = X @ irls.fit(X[:, 1:], data.y).coef
    return 2 * losses.terms(data.y, eta, data.family).loss.sum() + 2 * X.shape[1]


def rustystats_subsets(data: Data, tol: float) -> Entry:
    def score(chosen: Any) -> float:
        X = by_rows(with_ones(data.X[:, chosen]))
        return rustystats_fit(X, data.y, tol).deviance + 2 * X.shape[1]

    masks = np.array(list(product([False, True], repeat=data.X.shape[1])))
    return lambda: masks[np.argmin(on_threads(score, masks))], lambda mask: mask * 1.0


STEP = Contestant(
    "R step",
    "stats",
    """
    frame <- data.frame(X, y = y)
    search <- function() step(
      if (family == "gaussian") lm(y ~ ., frame) else glm(y ~ ., binomial, frame),
      scope = reformulate(names(frame)[seq_len(ncol(X))]), trace = 0
    )
    list(search, function(fit) names(frame)[seq_len(ncol(X))] %in% names(coef(fit)))
    """,
)
LEAPS = Contestant(
    "leaps",
    "leaps",
    """
    search <- function() {
      best <- summary(leaps::regsubsets(X, y, nvmax = ncol(X)))
      best$which[which.min(length(y) * log(best$rss) + 2 * rowSums(best$which)), -1]
    }
    list(search, as.numeric)
    """,
)
SUBSETS = Contestant("rustystats loop", "rustystats", rustystats_subsets, 1e-5)


def as_good_as(peer: Contestant) -> Judge:
    return Judge(
        f"AIC excess over {peer.name}",
        1e-6,
        lambda data, ask: np.array([aic(data, ask(peer))]),
        lambda data, truth, answer: max(aic(data, answer) - truth[0], 0),
    )


def validate(data: Data, tol: float) -> Entry:
    import oddsmith as om

    return lambda: om.cross_validate(data.X, data.y, folds=data.folds).scores, np.ravel


def fold_deviance(data: Data, fit: Any, fold: int) -> float:
    held = data.folds == fold
    coef = fit(data.X[~held], data.y[~held])
    eta = coef[0] + data.X[held] @ coef[1:]
    return 2 * losses.terms(data.y[held], eta, data.family).loss.mean()


def exact_folds(data: Data, ask: Any) -> Any:
    return np.array([fold_deviance(data, lambda *a: irls.fit(*a).coef, k) for k in range(FOLDS)])


def rustystats_folds(data: Data, tol: float) -> Entry:
    def fit(X: Any, y: Any) -> Any:
        return rustystats_fit(by_rows(with_ones(X)), y, tol).params

    return lambda: on_threads(partial(fold_deviance, data, fit), range(FOLDS)), np.ravel


def sklearn_folds(solver: str, data: Data, tol: float) -> Entry:
    from joblib import parallel_config
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_score

    X, model = by_rows(data.X), LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=9999)
    options = {"cv": PredefinedSplit(data.folds), "scoring": "neg_log_loss", "n_jobs": -1}

    def call() -> Any:
        # Threads, since joblib's worker processes would outlive the call.
        with parallel_config(backend="threading"):
            return cross_val_score(model, X, data.y, **options)

    return call, lambda scores: -2 * scores


def bootstrap(data: Data, tol: float) -> Entry:
    import oddsmith as om

    return lambda: om.bootstrap(data.X, data.y, replicates=REPLICATES).se, np.ravel


def rustystats_bootstrap(data: Data, tol: float) -> Entry:
    def replicate(seed: int) -> Any:
        rows = np.random.default_rng(seed).integers(len(X), size=len(X))
        return rustystats_fit(X[rows], data.y[rows], tol).params

    X = by_rows(with_ones(data.X))
    return lambda: np.std(on_threads(replicate, range(REPLICATES)), axis=0), np.ravel


def relative_error(data: Data, truth: Any, answer: Any) -> float:
    return float(np.abs(answer / truth - 1).max())


def ours(prepare: Any) -> list[tuple[Contestant, float | None]]:
    return [(Contestant("oddsmith", "oddsmith", prepare), 2)]


STEPWISE, EXHAUSTIVE = ours(partial(search, "stepwise")), ours(partial(search, "all_subsets"))
# Each contestant draws its own samples, so standard errors agree only as far as chance allows.
SPREAD = Judge(
    "gap to the model's standard errors",
    0.25,
    lambda data, ask: irls.fit(data.X, data.y).se,
    relative_error,
)
gaussian = partial(half_noise, family="gaussian")

# fmt: off
WORKLOADS = [
    Workload("step-gaussian", gaussian, (5_000, 40), (200, 6), as_good_as(STEP), STEPWISE, [STEP]),
    Workload("step-logit", half_noise, (2_000, 20), (200, 6), as_good_as(STEP), STEPWISE, [STEP]),
    Workload(
        "subsets-gaussian", gaussian, (5_000, 20), (200, 6), as_good_as(LEAPS), EXHAUSTIVE, [LEAPS],
    ),
    Workload(
        "subsets-logit", half_noise, (1_000, 10), (200, 4), as_good_as(SUBSETS), EXHAUSTIVE,
        [SUBSETS],
    ),
    Workload(
        "validate-glm", half_noise, (50_000, 30), (1_000, 6),
        Judge("relative error of a fold's deviance", 1e-7, exact_folds, relative_error),
        ours(validate),
        [
            Contestant(
                "sklearn newton", "sklearn", partial(sklearn_folds, "newton-cholesky"), 1e-6,
            ),
            Contestant("sklearn lbfgs", "sklearn", partial(sklearn_folds, "lbfgs"), 1e-8),
            Contestant("rustystats loop", "rustystats", rustystats_folds, 1e-5),
        ],
    ),
    Workload(
        "bootstrap-glm", half_noise, (2_000, 10), (1_000, 4), SPREAD, ours(bootstrap),
        [Contestant("rustystats loop", "rustystats", rustystats_bootstrap, 1e-5)],
    ),
]
# fmt: on
