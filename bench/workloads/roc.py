"""Judging scores. An answer is the AUC, or the curve's false and true positive rates as rows."""

from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload


def scores(n: int) -> Data:
    """Draw calibrated probabilities, from a linear predictor of sd 2."""
    rng = np.random.default_rng(0)
    score = 1 / (1 + np.exp(-2 * rng.standard_normal(n)))
    return Data(y=rng.random(n) < score, score=score)


def oddsmith_auc(data: Data, tol: float) -> Entry:
    from oddsmith import auc

    return lambda: auc(data.y, data.score), float


def oddsmith_curve(data: Data, tol: float) -> Entry:
    from oddsmith import roc

    def call() -> Any:
        curve = roc(data.y, data.score)
        return curve.thresholds, curve.fpr, curve.tpr

    return call, lambda result: np.array(result[1:])


def reference_auc(data: Data, tol: float) -> Entry:
    from reference.roc import auc

    return lambda: auc(data.y, data.score), float


def reference_curve(data: Data, tol: float) -> Entry:
    from reference.roc import roc

    return lambda: roc(data.y, data.score)[1:], np.array


def sklearn_auc(data: Data, tol: float) -> Entry:
    from sklearn.metrics import roc_auc_score

    return lambda: roc_auc_score(data.y, data.score), float


def sklearn_curve(data: Data, tol: float) -> Entry:
    from sklearn.metrics import roc_curve

    return lambda: roc_curve(data.y, data.score, drop_intermediate=False)[:2], np.array


def rapidstats(data: Data, tol: float) -> Entry:
    import polars as pl
    from rapidstats.metrics import roc_auc

    y, score = pl.Series(data.y), pl.Series(data.score)
    return lambda: roc_auc(y, score), float


def scors(data: Data, tol: float) -> Entry:
    from scors import roc_auc

    return lambda: roc_auc(data.y, data.score), float


def exact_curve(data: Data, ask: Any) -> Any:
    """Sweep the scores, which are distinct, from the top."""
    y = data.y[np.argsort(-data.score)]
    counts = np.array([np.cumsum(~y), np.cumsum(y)])
    return counts / counts[:, -1:]


def exact_auc(data: Data, ask: Any) -> float:
    fpr, tpr = exact_curve(data, ask)
    return float(np.sum(np.diff(fpr, prepend=0) * tpr))


def curve_error(data: Data, truth: Any, answer: Any) -> float:
    points = answer[:, answer.any(axis=0)]
    return float(np.abs(points - truth).max()) if points.shape == truth.shape else np.inf


AUC = Judge("error", 1e-9, exact_auc, lambda data, truth, answer: abs(answer - truth))
CURVE = Judge("error of the rates", 1e-9, exact_curve, curve_error, cached=False)
OURS = Contestant("oddsmith", "oddsmith", oddsmith_auc)
REFERENCE = Contestant("reference", "numpy", reference_auc)
RAPIDSTATS = Contestant("rapidstats", "rapidstats", rapidstats)
SCORS = Contestant("scors", "scors", scors)
SKLEARN = Contestant("sklearn", "sklearn", sklearn_auc)

# fmt: off
WORKLOADS = [
    Workload(
        "auc-large", scores, (10_000_000,), (100_000,), AUC, [(OURS, 6)],
        [RAPIDSTATS, SCORS, SKLEARN], REFERENCE,
    ),
    Workload(
        "auc-small", scores, (1_000,), (1_000,), AUC, [(OURS, 2)],
        [SCORS, RAPIDSTATS, SKLEARN], REFERENCE,
    ),
    Workload(
        "roc-curve", scores, (10_000_000,), (100_000,), CURVE,
        [(Contestant("oddsmith", "oddsmith", oddsmith_curve), 10)],
        [Contestant("sklearn", "sklearn", sklearn_curve)],
        Contestant("reference", "numpy", reference_curve),
    ),
]
# fmt: on
