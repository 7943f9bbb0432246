"""Trends through a sample's response, summed so that it wanders. An answer is the trend."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solveh_banded

from bench.spec import Contestant, Data, Entry
from bench.sweep.spec import Job
from bench.workloads import trend

FOLDS, GRID = 5, np.logspace(6, 1, 11)


def as_series(order: int, data: Data) -> None:
    noise = data.y - data.y.mean()
    data.y, data.order, data.lam = noise + np.cumsum(noise[::-1]) / 5, order, 30.0 * 4**order
    data.at = np.random.default_rng(0).uniform(0, len(noise) - 1, len(noise))


def filtered(data: Data) -> Entry:
    return trend.oddsmith(data, 0)


def excess(data: Data, ours: Any, answer: Any) -> float:
    return abs(trend.objective(data, answer) / trend.objective(data, ours) - 1)


def hp(lam: Any, data: Data) -> Entry:
    import oddsmith as om

    return partial(om.hp_filter, data.y, lam), lambda fit: fit.fitted


def banded_hp(y: Any, lam: float, weights: Any = 1.0) -> Any:
    bands = np.empty((3, len(y)))
    bands[0], bands[1], bands[2] = 6 * lam, -4 * lam, lam
    bands[0, [0, -1]], bands[0, [1, -2]], bands[1, [0, -2]] = lam, 5 * lam, -2 * lam
    bands[0] += weights
    return solveh_banded(bands, weights * y, overwrite_ab=True, lower=True)


def scipy_hp(data: Data, tol: float) -> Entry:
    return partial(banded_hp, data.y, 1600.0), np.asarray


def statsmodels_hp(data: Data, tol: float) -> Entry:
    from statsmodels.tsa.filters.hp_filter import hpfilter

    return partial(hpfilter, data.y), lambda parts: parts[1]


def scipy_validated_hp(data: Data, tol: float) -> Entry:
    def call() -> Any:
        errors = np.zeros(len(GRID))
        for fold in range(FOLDS):
            weights, held = np.ones(len(data.y)), slice(1 + fold, -1, FOLDS)
            weights[held] = 0
            for at, lam in enumerate(GRID * weights.mean()):
                errors[at] += np.sum((data.y - banded_hp(data.y, lam, weights))[held] ** 2)
        return banded_hp(data.y, GRID[errors.argmin()])

    return call, np.asarray


def validated(data: Data) -> Entry:
    import oddsmith as om

    return partial(om.trend_filter, data.y, GRID[5:]), lambda fit: fit.fitted


def predict(data: Data) -> Entry:
    return partial(hp(1600.0, data)[0]().predict, data.at), np.asarray


def numpy_predict(data: Data, tol: float) -> Entry:
    x = np.arange(float(len(data.y)))
    return partial(np.interp, data.at, x, banded_hp(data.y, 1600.0)), np.asarray


job = partial(
    Job,
    family="gaussian",
    extend=partial(as_series, 1),
    shapes=[(170, 1), (23_000, 1), (230_000, 1)],
    forms=("C", "strided", "pandas", "polars", "pyarrow"),
    kinds=("whole",),
    real=("Fertility",),
)
SMALL = [(170, 1), (2_300, 1), (23_000, 1)]

JOBS = [
    *(
        job(
            f"trend-order-{order}",
            filtered,
            [trend.REFERENCE],
            extend=partial(as_series, order),
            error=excess,
            bar=1e-6,
            shapes=SMALL,
            forms=("C", "pandas"),
        )
        for order in range(4)
    ),
    job("trend-cv", validated, shapes=SMALL[:2], forms=("C",), real=()),
    job(
        "trend-hp",
        partial(hp, 1600.0),
        [
            Contestant("SciPy banded", "scipy", scipy_hp),
            Contestant("statsmodels", "statsmodels", statsmodels_hp),
        ],
    ),
    job(
        "trend-hp-cv",
        partial(hp, GRID),
        [Contestant("SciPy banded", "scipy", scipy_validated_hp)],
        shapes=SMALL,
        forms=("C",),
    ),
    job("trend-predict", predict, [Contestant("NumPy", "numpy", numpy_predict)], forms=("C",)),
]
