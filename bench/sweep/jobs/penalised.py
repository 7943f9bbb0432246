"""Lasso, elastic net and ridge. The data is in raw units, so a peer's time includes standardising.

An answer has a row of coefficients per lambda, after the held-out curve if there is one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from reference import descent
from scipy import optimize, special

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import handing_over, together
from bench.sweep.spec import Job
from bench.workloads import cv, path
from bench.workloads.glm import intercept_first


def grid(l1_ratio: float, at: float | None = None) -> Callable[[Data], None]:
    """Add folds, and the default grid or one lambda `at` a fraction of its largest."""

    def extend(data: Data) -> None:
        (n, p), data.l1_ratio = data.X.shape, l1_ratio
        top = descent.lam_max(data.X, data.y, family=data.family, l1_ratio=l1_ratio or 1e-3)
        top /= data.y.std() if l1_ratio == 0 and data.family == "gaussian" else 1
        data.lam = top * (np.array([at]) if at else np.geomspace(1, 1e-2 if n <= p else 1e-4, 100))
        data.folds = np.random.default_rng(0).permutation(n) % cv.FOLDS

    return extend


def excess(data: Data, ours: Any, answer: Any) -> float:
    """Compare the objectives at every ninth lambda."""
    if np.size(ours) != np.size(answer):
        return np.inf
    coef = [np.reshape(each, (len(data.lam), -1))[::9] for each in (ours, answer)]
    if np.allclose(*coef, rtol=1e-9, atol=0):
        return 0.0
    lam, options = np.tile(data.lam[::9], 2), path.penalty(data)
    best, reached = np.split(descent.objective(data.X, data.y, np.vstack(coef), lam, **options), 2)
    return float(np.abs(reached / best - 1).max())


def curve_and_excess(data: Data, ours: Any, answer: Any) -> float:
    """Some peers standardise once for all folds, so the curves need only be close."""
    (curve, coef), (other, reached) = (np.split(each, [len(data.lam)]) for each in (ours, answer))
    return excess(data, coef, reached) if np.allclose(curve, other, rtol=0.05) else np.inf


def coefficients(fit: Any) -> Any:
    return fit.coef.toarray()


def single(data: Data) -> Entry:
    return path.oddsmith_single(data, 0)


def whole_path(data: Data) -> Entry:
    import oddsmith as om

    return lambda: om.path(data.X, data.y, lam=data.lam, **path.penalty(data)), coefficients


def validated(data: Data, folds: str | None = None) -> Entry:
    import oddsmith as om

    options = {"lam": data.lam, "folds": folds or data.folds, **path.penalty(data)}
    return (
        lambda: om.cv_path(data.X, data.y, **options),
        lambda curve: cv.joined(curve.mean, coefficients(curve.path)),
    )


def standardised(data: Data) -> tuple[Data, Callable[[Any], Any]]:
    """Return the scaled sample, and a function that takes its coefficients to the data's units."""
    centre, level = data.X.mean(axis=0), data.y.mean() * (data.family == "gaussian")
    X = data.X - centre
    sd = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    sd[sd == 0] = 1
    X /= sd

    def restore(coef: Any) -> Any:
        coef = np.reshape(coef, (-1, 1 + len(sd)))
        return np.c_[level + coef[:, 0] - coef[:, 1:] @ (centre / sd), coef[:, 1:] / sd]

    return Data(**vars(data) | {"X": X, "y": data.y - level}), restore


def scaling(peer: Contestant, curve: bool = False) -> Contestant:
    """Make a peer that cannot standardise do so within its timed call."""
    return replace(peer, prepare=partial(_scaled_entry, peer.prepare, curve))


def _scaled_entry(prepare: Any, curve: bool, data: Data, tol: float) -> Entry:
    def call() -> Any:
        scaled, restore = standardised(data)
        fit, read = prepare(scaled, tol)
        return fit(), read, restore

    def read(results: Any) -> Any:
        result, read_scaled, restore = results
        scores, coef = np.split(np.ravel(read_scaled(result)), [len(data.lam) * curve])
        return cv.joined(scores, restore(coef))

    return call, read


def sklearn_path(data: Data, tol: float) -> Entry:
    """With its checks off and a Gram matrix when tall, this is scikit-learn at its quickest."""
    from sklearn.linear_model import enet_path

    def call() -> Any:
        X, y = data.X, data.y
        gram = {"precompute": X.T @ X, "Xy": y @ X} if len(X) > X.shape[1] else {}
        return enet_path(X, y, check_input=False, **{"precompute": False} | gram, **options)

    options = {"alphas": data.lam, "l1_ratio": data.l1_ratio, "tol": tol, "max_iter": 10**6}
    return call, path.zero_intercept_first


def sklearn_single(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

    lam, (n, p) = data.lam[0], data.X.shape
    if data.family != "gaussian":
        model = LogisticRegression(C=1 / (lam * n), tol=tol, max_iter=10**4)
    elif data.l1_ratio:
        options = {"precompute": n > p, "tol": tol, "max_iter": 10**6, "l1_ratio": data.l1_ratio}
        model = ElasticNet(lam, fit_intercept=False, copy_X=False, **options)
    else:
        model = Ridge(lam * n, fit_intercept=False, copy_X=False)
    return lambda: model.fit(data.X, data.y), intercept_first


def ridge_slopes(X: Any, y: Any, lam: Any) -> Any:
    """Decompose the smaller matrix of cross-products of centred columns."""
    is_tall = len(X) > X.shape[1]
    values, vectors = np.linalg.eigh(X.T @ X if is_tall else X @ X.T)
    solved = (y @ X if is_tall else y) @ vectors / (values + len(y) * lam[:, None]) @ vectors.T
    return solved if is_tall else solved @ X


def numpy_ridge(data: Data, tol: float) -> Entry:
    return lambda: ridge_slopes(data.X, data.y, data.lam), lambda b: np.insert(b, 0, 0, axis=1)


def numpy_ridge_folds(data: Data, tol: float) -> Entry:
    def fit(rows: Any) -> Any:
        X, y = data.X[rows], data.y[rows]
        centre = X.mean(axis=0)
        slopes = ridge_slopes(X - centre, y - y.mean(), data.lam)
        return y.mean() - slopes @ centre, slopes

    return lambda: cv.by_fold(data, fit), cv.read_folds


def sklearn_leave_one_out(data: Data, tol: float) -> Entry:
    from sklearn.linear_model import RidgeCV

    def read(fit: Any) -> Any:
        slopes = ridge_slopes(data.X, data.y, data.lam)
        return cv.joined(fit.cv_results_.mean(axis=0), np.insert(slopes, 0, 0, axis=1))

    model = RidgeCV(data.lam * (len(data.y) - 1), store_cv_results=True)
    return lambda: model.fit(data.X, data.y), read


def with_path(data: Data) -> None:
    import oddsmith as om

    grid(1)(data)
    data.coef = coefficients(om.path(data.X, data.y, lam=data.lam, family=data.family))


def predict(data: Data) -> Entry:
    fit = whole_path(data)[0]()
    return lambda: fit.predict(data.rows), lambda means: means[::97]


def predict_floor(data: Data) -> Callable[[], Any]:
    """Get the rows, and write a number for each row and lambda."""
    write = partial(np.full, (len(data.y), len(data.lam)), 1.0)
    return together(handing_over(data.rows), write)


def numpy_predict(data: Data, tol: float) -> Entry:
    def call() -> Any:
        eta = data.X @ data.coef[:, 1:].T
        eta += data.coef[:, 0]
        return eta if data.family == "gaussian" else special.expit(eta, out=eta)

    return call, lambda means: means[::97]


def with_limits(l1_ratio: float, at: float) -> Callable[[Data], None]:
    """Add the norm and deviance of the fit at one lambda, which the constrained fits must find."""

    def extend(data: Data) -> None:
        grid(l1_ratio, at)(data)
        coef = descent.path(data.X, data.y, data.lam, **path.penalty(data))[0]
        data.norm = int(2 - l1_ratio)
        data.budget = np.linalg.norm(coef[1:] * data.X.std(axis=0), data.norm)
        data.deviance = np.sum((data.y - coef[0] - data.X @ coef[1:]) ** 2)

    return extend


def constrained(name: str, limit: str, data: Data) -> Entry:
    import oddsmith as om

    options = {limit: getattr(data, limit), "norm": data.norm, "family": data.family}
    return lambda: getattr(om, name)(data.X, data.y, **options), lambda model: model.coef


def sklearn_lars(data: Data, tol: float) -> Entry:
    """The lasso path is straight between the knots that LARS finds."""
    from sklearn.linear_model import lars_path

    def call() -> Any:
        knots = lars_path(data.X, data.y, Gram="auto", method="lasso", copy_X=False)[2]
        place = np.interp(data.budget, np.abs(knots).sum(axis=0), np.arange(knots.shape[1]))
        return knots[:, int(place) : int(place) + 2] @ [1 - place % 1, place % 1]

    return call, lambda slopes: np.r_[0, slopes]


def scipy_morozov(data: Data, tol: float) -> Entry:
    def call() -> Any:
        values, vectors = np.linalg.eigh(data.X.T @ data.X)
        pulls, gain = data.y @ data.X @ vectors, data.y @ data.y - data.deviance

        def surplus(log_lam: float) -> float:
            spread = values + np.exp(log_lam)
            return np.sum(pulls**2 * (2 * spread - values) / spread**2) - gain

        return vectors @ (pulls / (values + np.exp(optimize.brentq(surplus, -20, 40))))

    return call, lambda slopes: np.r_[0, slopes]


def glmnet(code: str) -> Contestant:
    return Contestant("glmnet", "glmnet", GLMNET_FIT + code, 1e-9)


# It rescales a Gaussian ridge term, so the Gaussian jobs ask it for the lasso only.
GLMNET_FIT = path.GLMNET_FIT.replace("standardize = FALSE", "standardize = TRUE")
GLMNET = glmnet(path.GLMNET_PATH)
GLMNET_FOLDS = glmnet(cv.GLMNET_FOLDS)
SKLEARN_PATH = scaling(Contestant("sklearn", "sklearn", sklearn_path, 1e-4))
SKLEARN_SINGLE = scaling(Contestant("sklearn", "sklearn", sklearn_single, 1e-4))
SKLEARN_RIDGE = replace(SKLEARN_SINGLE, tol=None)
SKLEARN_FOLDS = scaling(cv.SKLEARN, curve=True)
SKLEARN_LOO = scaling(Contestant("sklearn", "sklearn", sklearn_leave_one_out), curve=True)
CELER = scaling(path.CELER)
NUMPY_RIDGE = scaling(Contestant("numpy", "numpy", numpy_ridge))
NUMPY_FOLDS = scaling(Contestant("numpy", "numpy", numpy_ridge_folds), curve=True)
NUMPY_PREDICT = Contestant("numpy", "numpy", numpy_predict)
LARS = scaling(Contestant("sklearn", "sklearn", sklearn_lars))
SCIPY = scaling(Contestant("scipy", "scipy", scipy_morozov))

DENSE = ("whole", "binary", "skewed", "sorted", "correlated")
TALL = {"shapes": [(170, 6), (7_000, 23), (70_000, 23)], "kinds": DENSE}
FEW_FORMS = {"forms": ["C", "Fortran", "pandas"]}
# A peer in another process takes seconds to start, so these jobs have few samples.
BRIEF = {"shapes": [(170, 6), (7_000, 23)], "kinds": ["whole"], "real": []} | FEW_FORMS
WIDE = {"shapes": [(60, 300), (230, 3_100)], "kinds": ["whole"], "real": []} | FEW_FORMS
ONE_WIDE = WIDE | {"shapes": [(230, 3_100)]}
SPARSE = {"shapes": [(2_300, 130)], "kinds": ["sparse"], "forms": ["CSR", "CSC"], "real": []}


def job(name: str, ours: Any, extend: Any, peers: Any, samples: Any, **options: Any) -> Job:
    family = next((f for f in ("poisson", "multinomial") if f in name), "gaussian")
    error = curve_and_excess if name.startswith("cv_path") else excess
    defaults = {"family": "binomial" if "logit" in name else family, "error": error, "bar": 1e-6}
    return Job(name, ours, peers, extend=extend, factors=False, **defaults | samples | options)


# Each form's path is its own, to 1e-7 in objective.
PREDICTED = {"error": Job.error, "bar": 1e-3, "floor": predict_floor}
leave_one_out = partial(validated, folds="loo")
ivanov, morozov = (
    partial(constrained, "ivanov", "budget"),
    partial(constrained, "morozov", "deviance"),
)

JOBS = [
    job("elastic_net-gaussian", single, grid(0.5, 0.02), [SKLEARN_SINGLE], TALL),
    job("elastic_net-wide", single, grid(1, 0.1), [CELER, SKLEARN_SINGLE], WIDE),
    job("elastic_net-ridge", single, grid(0, 1e-4), [SKLEARN_RIDGE], TALL | FEW_FORMS),
    job("elastic_net-ridge-wide", single, grid(0, 1e-2), [SKLEARN_RIDGE], WIDE),
    job("elastic_net-logit", single, grid(1, 0.02), [GLMNET], BRIEF),
    job("elastic_net-logit-ridge", single, grid(0, 1e-4), [SKLEARN_SINGLE], TALL | FEW_FORMS),
    job("elastic_net-logit-wide", single, grid(0, 1e-2), [SKLEARN_SINGLE], WIDE),
    job("path-gaussian", whole_path, grid(1), [SKLEARN_PATH], TALL),
    job("path-wide", whole_path, grid(1), [GLMNET], ONE_WIDE),
    job("path-sparse", whole_path, grid(1), [GLMNET], SPARSE),
    job("path-ridge", whole_path, grid(0), [NUMPY_RIDGE], TALL | FEW_FORMS),
    job("path-ridge-wide", whole_path, grid(0), [NUMPY_RIDGE], WIDE),
    job("path-logit", whole_path, grid(1), [GLMNET], BRIEF, kinds=["whole", "rare"]),
    job("path-logit-wide", whole_path, grid(0.5), [GLMNET], ONE_WIDE),
    job("path-logit-sparse", whole_path, grid(0.5), [GLMNET], SPARSE),
    job("path-logit-ridge-wide", whole_path, grid(0), [GLMNET], ONE_WIDE),
    job("path-poisson", whole_path, grid(0.5), [GLMNET], BRIEF),
    job("path-multinomial", whole_path, grid(1), [GLMNET], BRIEF, shapes=[(170, 6), (2_300, 13)]),
    job("path-multinomial-wide", whole_path, grid(1), [GLMNET], ONE_WIDE),
    job("cv_path-gaussian", validated, grid(1), [SKLEARN_FOLDS], BRIEF),
    job("cv_path-wide", validated, grid(1), [GLMNET_FOLDS], WIDE, shapes=[(90, 1_100)]),
    job("cv_path-ridge", validated, grid(0), [NUMPY_FOLDS], BRIEF),
    job("cv_path-ridge-wide", validated, grid(0), [NUMPY_FOLDS], WIDE),
    job("cv_path-ridge-loo", leave_one_out, grid(0), [SKLEARN_LOO], BRIEF),
    job("cv_path-ridge-loo-wide", leave_one_out, grid(0), [SKLEARN_LOO], WIDE),
    job("cv_path-logit", validated, grid(1), [GLMNET_FOLDS], BRIEF),
    job("Path.predict-logit", predict, with_path, [NUMPY_PREDICT], BRIEF, **PREDICTED),
    job("Path.predict-gaussian", predict, with_path, [NUMPY_PREDICT], BRIEF, **PREDICTED),
    job("Path.predict-wide", predict, with_path, [NUMPY_PREDICT], ONE_WIDE, **PREDICTED),
    job("ivanov", ivanov, with_limits(1, 0.2), [LARS], TALL | FEW_FORMS, real=[]),
    job("morozov", morozov, with_limits(0, 1e-3), [SCIPY], TALL | FEW_FORMS, real=[]),
]
