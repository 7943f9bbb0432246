"""One logistic fit per marker. An answer is the coefficient of every 50th marker."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload
from bench.synthetic import regression
from bench.workloads import glm

STRIDE = 50


def genotypes(n: int, count: int) -> Data:
    rng, data = np.random.default_rng(1), regression(n, 5)
    frequency = rng.uniform(0.05, 0.5, (count, 1))
    data.markers = (rng.random((2, count, n), np.float32) < frequency).sum(axis=0, dtype=float).T
    return data


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    return (
        lambda: ((scan := om.scan(data.markers, data.y, data.X)).coef, scan.se, scan.p_value),
        lambda result: result[0][::STRIDE],
    )


def loop(prepare: Callable[[Data, float], Entry], data: Data, tol: float) -> Entry:
    """Fit each marker in turn, with its design built beforehand."""
    designs = (np.c_[marker, data.X] for marker in data.markers.T[::STRIDE])
    entries = [prepare(Data(**vars(data) | {"X": X}), tol) for X in designs]
    read = entries[0][1]
    return lambda: [call() for call, _ in entries], lambda fits: [read(fit)[1] for fit in fits]


def exact(data: Data, ask: object) -> object:
    call, read = loop(glm.reference, data, 0)
    return read(call())


FASTGLM = f"""
designs <- lapply(seq(1, ncol(markers), {STRIDE}), function(j) cbind(1, markers[, j], X))
family <- binomial()
fit <- function(X) fastglm::fastglmPure(X, y, family, method = 2, tol = tol)$coefficients[2]
list(function() sapply(designs, fit), identity)
"""

WORKLOADS = [
    Workload(
        "scan",
        genotypes,
        (2_000, 10_000),
        (500, 500),
        Judge("coefficient error", 1e-7, exact, lambda _, truth, b: np.abs(b - truth).max()),
        [(Contestant("oddsmith", "oddsmith", oddsmith), 20)],
        [
            Contestant(
                "rustystats loop", "rustystats", partial(loop, glm.rustystats), 1e-5, STRIDE
            ),
            Contestant("fastglm loop", "fastglm", FASTGLM, 1e-5, STRIDE),
            Contestant(
                "statsmodels loop", "statsmodels", partial(loop, glm.statsmodels), 1e-3, STRIDE
            ),
        ],
        Contestant("reference loop", "numpy", partial(loop, glm.reference), parts=STRIDE),
    )
]
