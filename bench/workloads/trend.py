"""Trend filtering of a noisy chirp. An answer is the fitted trend."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload


def chirp(order: int, lam: float, n: int) -> Data:
    signal = np.sin(4 / (np.linspace(0, 1, n) + 0.15))
    return Data(y=signal + 0.3 * np.random.default_rng(0).standard_normal(n), order=order, lam=lam)


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    return lambda: om.trend_filter(data.y, lam=data.lam, order=data.order), lambda fit: fit.fitted


def clarabel(data: Data, tol: float) -> Entry:
    import cvxpy as cp

    def solve() -> Any:
        trend = cp.Variable(len(data.y))
        penalty = data.lam * cp.norm1(cp.diff(trend, data.order + 1))
        problem = cp.Problem(cp.Minimize(cp.sum_squares(data.y - trend) / 2 + penalty))
        problem.solve(cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        return trend.value

    return solve, np.asarray


def reference(data: Data, tol: float) -> Entry:
    from reference import trend

    return lambda: trend.trend_filter(data.y, data.lam, data.order, tol), np.asarray


def objective(data: Data, fitted: Any) -> float:
    penalty = data.lam * np.abs(np.diff(fitted, data.order + 1)).sum()
    return float(np.sum((data.y - fitted) ** 2) / 2 + penalty)


def minimum(data: Data, ask: Callable[..., Any]) -> float:
    return objective(data, ask(replace(CLARABEL, tol=1e-10), replace(REFERENCE, tol=1e-8)))


def duality_gap(data: Data, truth: object, fitted: Any) -> float:
    """The dual point is the residual, summed repeatedly and shrunk until it is feasible."""
    residual = dual = (data.y - fitted).astype(np.longdouble)
    for _ in range(data.order + 1):
        dual = dual.cumsum()
    residual = residual * min(1, data.lam / np.abs(dual).max())
    return abs(1 - float(residual @ data.y - residual @ residual / 2) / objective(data, fitted))


EXCESS = Judge(
    "objective excess", 1e-6, minimum, lambda data, best, fit: objective(data, fit) / best - 1
)
CLARABEL = Contestant("cvxpy Clarabel", "cvxpy", clarabel, 1e-6)
REFERENCE = Contestant("reference", "numpy", reference, 1e-6)
OURS = Contestant("oddsmith", "oddsmith", oddsmith)

WORKLOADS = [
    *(
        Workload(
            f"trend-order-{order}",
            partial(chirp, order, lam),
            (100_000,),
            (2_000,),
            EXCESS,
            [(OURS, 10)],
            [CLARABEL],
            REFERENCE,
        )
        for order, lam in enumerate((30.0, 1e3, 1e4, 1e4))
    ),
    Workload(
        "trend-million",
        partial(chirp, 1, 1e5),
        (1_000_000,),
        (20_000,),
        Judge("duality gap", 1e-6, lambda data, ask: 0, duality_gap, cached=False),
        [(OURS, None)],
        one_thread=False,
    ),
]
