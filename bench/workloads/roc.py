"""Judging scores. An answer is the AUC, the curve's rates as rows, or an interval's ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload

REPLICATES = 2000
PARTS = 5
Z_95 = 1.959963984540054


def scores(n: int) -> Data:
    """Draw calibrated probabilities, from a linear predictor of sd 2."""
    rng = np.random.default_rng(0)
    score = 1 / (1 + np.exp(-2 * rng.standard_normal(n)))
    return Data(y=rng.random(n) < score, score=score)


def weighted(n: int) -> Data:
    return Data(**vars(scores(n)), weights=np.random.default_rng(1).exponential(size=n))


def single_precision(n: int) -> Data:
    data = scores(n)
    return Data(y=data.y, score=data.score.astype(np.float32))


def tied(n: int) -> Data:
    """Whole percentages."""
    data = scores(n)
    return Data(y=data.y, score=data.score.round(2))


def presorted(n: int) -> Data:
    data = scores(n)
    order = np.argsort(data.score)
    return Data(y=data.y[order], score=data.score[order])


def columns(n: int, p: int) -> Data:
    """Models from useless to good, a column each."""
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.5
    return Data(y=y, score=(rng.standard_normal((p, n)) + np.linspace(0, 2, p)[:, None] * y).T)


def two_models(n: int) -> Data:
    data = scores(n)
    return Data(**vars(data), rival=data.score + np.random.default_rng(1).normal(0, 0.01, n))


def weights_of(data: Data) -> Any:
    return getattr(data, "weights", None)


def each_column(data: Data, auc: Callable[[Any], float], convert: Any = np.asarray) -> Entry:
    if data.score.ndim == 1:
        score = convert(data.score)
        return lambda: auc(score), float
    vectors = [convert(np.ascontiguousarray(column)) for column in data.score.T]
    return lambda: [auc(vector) for vector in vectors], np.array


def ends(interval: Any) -> Any:
    return np.array([interval.low, interval.high])


def oddsmith_auc(data: Data, tol: float) -> Entry:
    from oddsmith import auc

    weights = weights_of(data)
    return lambda: auc(data.y, data.score, weights), np.array


def oddsmith_auc_by_rows(data: Data, tol: float) -> Entry:
    return oddsmith_auc(Data(y=data.y, score=np.ascontiguousarray(data.score)), tol)


def oddsmith_curve(data: Data, tol: float) -> Entry:
    from oddsmith import roc

    return lambda: ((curve := roc(data.y, data.score)).fpr, curve.tpr), np.array


def oddsmith_delong(data: Data, tol: float) -> Entry:
    from oddsmith import roc

    return lambda: roc(data.y, data.score).auc_interval(), ends


def oddsmith_paired(data: Data, tol: float) -> Entry:
    from oddsmith import compare_auc

    return lambda: compare_auc(data.y, data.score, data.rival), ends


def oddsmith_bootstrap(data: Data, tol: float) -> Entry:
    from oddsmith import roc

    return lambda: roc(data.y, data.score).bootstrap(replicates=REPLICATES), ends


def reference_auc(data: Data, tol: float) -> Entry:
    from reference.roc import auc

    return each_column(data, lambda score: auc(data.y, score, weights_of(data)))


def reference_curve(data: Data, tol: float) -> Entry:
    from reference.roc import roc

    return lambda: roc(data.y, data.score)[1:], np.array


def sklearn_auc(data: Data, tol: float) -> Entry:
    from sklearn.metrics import roc_auc_score

    weights = weights_of(data)
    return each_column(data, lambda score: roc_auc_score(data.y, score, sample_weight=weights))


def sklearn_curve(data: Data, tol: float) -> Entry:
    from sklearn.metrics import roc_curve

    return lambda: roc_curve(data.y, data.score, drop_intermediate=False)[:2], np.array


def rapidstats(data: Data, tol: float) -> Entry:
    import polars as pl
    from rapidstats.metrics import roc_auc

    y, weights = pl.Series(data.y), None if weights_of(data) is None else pl.Series(data.weights)
    return each_column(data, lambda score: roc_auc(y, score, weights), pl.Series)


def rapidstats_bootstrap(data: Data, tol: float) -> Entry:
    """Its fastest scheme, Poisson weights, in part: version 0.4.2 crashes on the whole job."""
    import polars as pl
    from rapidstats import Bootstrap

    y, score = pl.Series(data.y), pl.Series(data.score)
    bootstrap = Bootstrap(REPLICATES // PARTS, sampling_method="poisson", seed=0)
    return lambda: bootstrap.roc_auc(y, score), lambda result: np.array(result)[[0, 2]]


def scors(data: Data, tol: float) -> Entry:
    from scors import roc_auc

    weights = weights_of(data)
    return each_column(data, lambda score: roc_auc(data.y, score, weights=weights))


def exact_curve(data: Data, ask: Any) -> Any:
    """Sweep the scores, which are distinct, from the top."""
    y = data.y[np.argsort(-data.score)]
    counts = np.array([np.cumsum(~y), np.cumsum(y)])
    return counts / counts[:, -1:]


def placements(y: Any, score: Any, weights: Any = None) -> list[Any]:
    """For the positives, then the negatives: the share of the other class that each row beats."""
    weights = np.ones(len(y)) if weights is None else weights
    ranks = np.unique(score, return_inverse=True)[1]
    negatives, positives = (np.bincount(ranks, weights * rows) for rows in (~y, y))
    below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    return [below[ranks[y]], above[ranks[~y]]]


def exact_auc(data: Data, ask: Any) -> Any:
    weights = weights_of(data)
    shares = None if weights is None else weights[data.y]
    return np.array([
        np.average(placements(data.y, score, weights)[0], weights=shares)
        for score in np.atleast_2d(data.score.T)
    ])  # fmt: skip


def exact_delong(data: Data, ask: Any) -> Any:
    classes = placements(data.y, data.score)
    if hasattr(data, "rival"):
        classes = [a - b for a, b in zip(classes, placements(data.y, data.rival), strict=True)]
    se = np.sqrt(sum(each.var(ddof=1) / len(each) for each in classes))
    return classes[0].mean() + np.array([-Z_95, Z_95]) * se


def largest_error(data: Data, truth: Any, answer: Any) -> float:
    return float(np.abs(answer - truth).max())


def error_in_widths(data: Data, truth: Any, answer: Any) -> float:
    return largest_error(data, truth, answer) / (truth[1] - truth[0])


def curve_error(data: Data, truth: Any, answer: Any) -> float:
    points = answer[:, answer.any(axis=0)]
    return largest_error(data, truth, points) if points.shape == truth.shape else np.inf


AUC = Judge("error", 1e-9, exact_auc, largest_error)
CURVE = Judge("error of the rates", 1e-9, exact_curve, curve_error, cached=False)
DELONG = Judge("error of the ends", 1e-9, exact_delong, largest_error)
BOOTSTRAP = Judge("distance from DeLong's ends, in widths", 0.1, exact_delong, error_in_widths)

REFERENCE = Contestant("reference", "numpy", reference_auc)
RAPIDSTATS = Contestant("rapidstats", "rapidstats", rapidstats)
SCORS = Contestant("scors", "scors", scors)
SKLEARN = Contestant("sklearn", "sklearn", sklearn_auc)
PEERS = [RAPIDSTATS, SCORS, SKLEARN]
LARGE, SMALL = (10_000_000,), (100_000,)


def ours(prepare: Any, target: float, name: str = "oddsmith") -> list[tuple[Contestant, float]]:
    return [(Contestant(name, "oddsmith", prepare), target)]


def proc(call: str, read: str, parts: int = 1) -> Contestant:
    curve = 'function(score) pROC::roc(y, score, levels = 0:1, direction = "<")'
    code = f"curve <- {curve}; list(function() {call}, function(result) {read})"
    return Contestant("pROC", "pROC", code, parts=parts)


# fmt: off
WORKLOADS = [
    Workload("auc-large", scores, LARGE, SMALL, AUC, ours(oddsmith_auc, 6), PEERS, REFERENCE),
    Workload(
        "auc-small", scores, (1_000,), (1_000,), AUC, ours(oddsmith_auc, 2),
        [SCORS, RAPIDSTATS, SKLEARN], REFERENCE,
    ),
    *(
        Workload(f"auc-{name}", make, LARGE, SMALL, AUC, ours(oddsmith_auc, 3), PEERS, REFERENCE)
        for name, make in [
            ("weighted", weighted), ("float32", single_precision),
            ("tied", tied), ("sorted", presorted),
        ]
    ),
    Workload(
        "auc-columns", columns, (10_000, 1_000), (10_000, 20), AUC,
        ours(oddsmith_auc, 3) + ours(oddsmith_auc_by_rows, 3, "oddsmith, row-major"),
        [SCORS, RAPIDSTATS, SKLEARN], REFERENCE,
    ),
    Workload(
        "auc-delong", scores, (1_000_000,), (20_000,), DELONG, ours(oddsmith_delong, 3),
        [proc("pROC::ci.auc(curve(score))", "result[c(1, 3)]")],
    ),
    Workload(
        "auc-delong-paired", two_models, (1_000_000,), (20_000,), DELONG, ours(oddsmith_paired, 3),
        [proc("pROC::roc.test(curve(score), curve(rival))", "result$conf.int")],
    ),
    Workload(
        "auc-bootstrap", scores, (100_000,), (2_000,), BOOTSTRAP, ours(oddsmith_bootstrap, 3),
        [
            Contestant("rapidstats", "rapidstats", rapidstats_bootstrap, parts=PARTS),
            proc(
                f'pROC::ci.auc(curve(score), method = "bootstrap", boot.n = {REPLICATES // PARTS})',
                "result[c(1, 3)]", PARTS,
            ),
        ],
    ),
    Workload(
        "roc-curve", scores, LARGE, SMALL, CURVE, ours(oddsmith_curve, 10),
        [Contestant("sklearn", "sklearn", sklearn_curve)],
        Contestant("reference", "numpy", reference_curve),
    ),
]
# fmt: on
