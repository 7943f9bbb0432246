"""Judging scores and probabilities. A curve's methods are timed with the sort that makes it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import Call, handing_over, one_copy
from bench.sweep.forms import VECTORS
from bench.sweep.spec import Job
from bench.workloads import roc

REPLICATES = 200


def contestant(module: str, call: Callable[[Any, Data], Any], read: Any = np.asarray) -> Contestant:
    """Time `call(module, data)`, with labels and vectors in the form that the library likes."""
    package = module.partition(".")[0]

    def prepare(data: Data, tol: float) -> Entry:
        library, given = import_module(module), Data(**vars(data))
        given.y = data.y.astype(bool if data.family == "binomial" else int)
        if package == "rapidstats":
            import polars as pl

            vectors = {name: x for name, x in vars(given).items() if np.ndim(x) == 1}
            vars(given).update({name: pl.Series(x) for name, x in vectors.items()})
        return lambda: call(library, given), read

    return Contestant(package, package, prepare)


scors = partial(contestant, "scors")
rapidstats = partial(contestant, "rapidstats.metrics")
sklearn = partial(contestant, "sklearn.metrics")
numpy = partial(contestant, "numpy")


def ours(call: Callable[[Any, Data], Any], read: Any = np.asarray) -> Callable[[Data], Entry]:
    return lambda data: (partial(call, import_module("oddsmith"), data), read)


def with_extras(data: Data) -> None:
    """Add weights, a weaker model's scores, and groups of about 80 rows."""
    rng, n = np.random.default_rng(0), len(data.y)
    data.weights = rng.integers(1, 9, n).astype(float)
    data.rival = expit(logit(data.score) + rng.standard_normal(n))
    data.groups = rng.integers(n // 80, size=n)


def with_scores(change: Callable[[Any], Any], data: Data) -> None:
    data.score = change(data.score).astype(np.float32).astype(float)


def in_order(data: Data) -> None:
    order = np.argsort(data.score)
    data.y, data.score = data.y[order], data.score[order]


def with_classes(data: Data) -> None:
    """Add a probability for each class."""
    observed = data.y[:, None] == np.unique(data.y)
    data.shares = softmax(np.random.default_rng(0).normal(observed), axis=1)


def predicted(data: Data) -> Any:
    """Label a third of the rows with their neighbour's class, in the container that `y` has."""
    rows = np.arange(len(data.y))
    rows[1::3] -= 1
    chosen = data.y.take(rows) if hasattr(data.y, "take") else data.y[rows]
    return chosen.reset_index(drop=True) if hasattr(chosen, "reset_index") else chosen


def with_predictions(data: Data) -> None:
    data.predicted = predicted(data).astype(bool if data.family == "binomial" else int)


def confusion(data: Data) -> Entry:
    import oddsmith as om

    return partial(om.confusion, data.y, predicted(data)), lambda result: result.matrix


def group_aucs(library: Any, data: Data) -> Any:
    order = np.argsort(data.groups)
    ends = np.flatnonzero(np.diff(data.groups[order])) + 1
    parts = zip(np.split(data.y[order], ends), np.split(data.score[order], ends), strict=True)
    return [library.roc_auc(y, score) for y, score in parts]


def column_aucs(library: Any, data: Data) -> Any:
    return [library.roc_auc(data.y, column) for column in data.X.T]


def against_rest(library: Any, data: Data) -> Any:
    columns = np.ascontiguousarray(data.shares.T)
    return np.mean([library.roc_auc(data.y == k, column) for k, column in enumerate(columns)])


def between_pairs(library: Any, data: Data) -> Any:
    areas = []
    for a, b in zip(*np.triu_indices(data.shares.shape[1], 1), strict=True):
        rows = np.flatnonzero((data.y == a) | (data.y == b))
        areas += [library.roc_auc(data.y[rows] == k, data.shares[rows, k]) for k in (a, b)]
    return np.mean(areas)


def curve(library: Any, data: Data) -> Any:
    return library.roc_curve(data.y, data.score, drop_intermediate=False)


def youden(library: Any, data: Data) -> Any:
    fpr, tpr, thresholds = curve(library, data)
    return thresholds[np.argmax(tpr - fpr)]


def best_f1(library: Any, data: Data) -> Any:
    precision, recall, _ = library.precision_recall_curve(data.y, data.score)
    return np.nanmax(2 * precision * recall / (precision + recall))


def delong(_: Any, data: Data, paired: bool = False) -> Any:
    return roc.exact_delong(data if paired else Data(y=data.y, score=data.score), None)


def profits(_: Any, data: Data) -> Any:
    order = np.argsort(data.score)[::-1]
    scores = data.score[order]
    totals = np.where(data.y, data.weights, -0.25 * data.weights)[order].cumsum()
    return np.append(0, totals[np.append(scores[1:] < scores[:-1], True)])


def calibration(library: Any, data: Data) -> Any:
    """The bins and the slope. scikit-learn has no offsets, so it is spared the intercept."""
    from sklearn.linear_model import LogisticRegression

    observed = library.calibration_curve(data.y, data.score, n_bins=10, strategy="quantile")[0]
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    return [*observed, model.fit(logit(data.score)[:, None], data.y).coef_[0, 0]]


def corrected(_: Any, data: Data) -> Any:
    share = data.score * (0.1 / 0.9)
    return share / (share + 1 - data.score)


def bootstrap(library: Any, data: Data) -> Any:
    return library.Bootstrap(REPLICATES, sampling_method="poisson").roc_auc(data.y, data.score)


def reading(data: Data) -> Call:
    return handing_over(data.y, data.score)


AUC = (
    ours(lambda om, d: om.auc(d.y, d.score)),
    [
        scors(lambda m, d: m.roc_auc(d.y, d.score)),
        rapidstats(lambda m, d: m.roc_auc(d.y, d.score)),
    ],
)
SHAPES = [(170, 6), (23_000, 6), (230_000, 6)]
job = partial(Job, forms=VECTORS, shapes=SHAPES, kinds=["whole", "binary", "sorted", "rare"])
# These take their input as the jobs above do, so fewer forms say as much.
brief = partial(job, forms=["C", "pandas"], kinds=["whole", "binary"], real=["HealthInsurance"])
spread = partial(job, forms=["C"], shapes=[*SHAPES[:2], (2_300_000, 2)], kinds=["skewed"], real=[])
classes = partial(brief, family="multinomial", forms=["C", "text labels"], extend=with_classes)

JOBS = [
    job("auc", *AUC, shapes=[(170, 6), (1_300, 6), *SHAPES[1:]], floor=reading),
    spread("auc-half-zero", *AUC, extend=partial(with_scores, lambda p: p * (p > np.median(p)))),
    spread("auc-tiny-scores", *AUC, extend=partial(with_scores, lambda p: p**60)),
    spread("auc-tenths", *AUC, extend=partial(with_scores, lambda p: p.round(1))),
    spread("auc-in-order", *AUC, extend=in_order),
    brief(
        "auc-weighted",
        ours(lambda om, d: om.auc(d.y, d.score, d.weights)),
        [
            scors(lambda m, d: m.roc_auc(d.y, d.score, weights=d.weights)),
            rapidstats(lambda m, d: m.roc_auc(d.y, d.score, d.weights)),
        ],
        floor=reading,
        extend=with_extras,
    ),
    brief(
        "auc-columns",
        ours(lambda om, d: om.auc(d.y, d.X)),
        [scors(column_aucs)],
        forms=["C", "Fortran", "float32", "integer", "pandas", "polars", "pyarrow"],
    ),
    brief(
        "auc-groups",
        ours(lambda om, d: om.auc(d.y, d.score, groups=d.groups), lambda by: np.r_[*by.values()]),
        [scors(group_aucs)],
        extend=with_extras,
    ),
    classes(
        "multiclass-auc",
        ours(lambda om, d: om.multiclass_auc(d.y, d.shares)),
        [scors(against_rest)],
    ),
    classes(
        "multiclass-auc-pairs",
        ours(lambda om, d: om.multiclass_auc(d.y, d.shares, method="ovo")),
        [scors(between_pairs)],
    ),
    job(
        "roc",
        ours(lambda om, d: ((c := om.roc(d.y, d.score)).fpr, c.tpr)),
        [sklearn(curve, lambda result: np.array(result[:2]))],
    ),
    brief(
        "roc-average-precision",
        ours(lambda om, d: om.roc(d.y, d.score).average_precision),
        [
            scors(lambda m, d: m.average_precision(d.y, d.score)),
            rapidstats(lambda m, d: m.average_precision(d.y, d.score)),
        ],
        floor=reading,
    ),
    brief(
        "roc-ks",
        ours(lambda om, d: om.roc(d.y, d.score).ks),
        [rapidstats(lambda m, d: m.max_ks(d.y, d.score))],
    ),
    brief(
        "roc-partial-auc",
        ours(lambda om, d: om.roc(d.y, d.score).partial_auc(0.1, standardize=True)),
        [sklearn(lambda m, d: m.roc_auc_score(d.y, d.score, max_fpr=0.1))],
    ),
    brief(
        "roc-best-youden", ours(lambda om, d: om.roc(d.y, d.score).best_cutoff()), [sklearn(youden)]
    ),
    brief(
        "roc-best-f1",
        ours(lambda om, d: (c := om.roc(d.y, d.score)).at(c.best_cutoff("f1")).f1),
        [sklearn(best_f1)],
    ),
    brief(
        "roc-auc-interval",
        ours(lambda om, d: om.roc(d.y, d.score).auc_interval(), roc.ends),
        [numpy(delong), roc.proc("pROC::ci.auc(curve(score))", "result[c(1, 3)]")],
    ),
    brief(
        "roc-bootstrap",
        ours(lambda om, d: om.roc(d.y, d.score).bootstrap(replicates=REPLICATES), roc.ends),
        [contestant("rapidstats", bootstrap, lambda result: np.array(result)[[0, 2]])],
        shapes=[(170, 6), (2_300, 6), (23_000, 6)],
        error=roc.error_in_widths,
        bar=0.4,
    ),
    brief(
        "compare-auc",
        ours(lambda om, d: om.compare_auc(d.y, d.score, d.rival), roc.ends),
        [
            numpy(partial(delong, paired=True)),
            roc.proc("pROC::roc.test(curve(score), curve(rival))", "result$conf.int"),
        ],
        extend=with_extras,
    ),
    brief(
        "profit-curve",
        ours(
            lambda om, d: om.profit_curve(d.y, d.score, d.weights, gain_tp=1, cost_fp=0.25).profit
        ),
        [numpy(profits)],
        floor=reading,
        extend=with_extras,
    ),
    job(
        "confusion",
        confusion,
        [
            rapidstats(
                lambda m, d: m.confusion_matrix(d.y, d.predicted),
                lambda counts: np.array([counts.tn, counts.fp, counts.fn, counts.tp]),
            ),
            sklearn(lambda m, d: m.confusion_matrix(d.y, d.predicted)),
        ],
        extend=with_predictions,
    ),
    classes(
        "confusion-classes",
        confusion,
        [sklearn(lambda m, d: m.confusion_matrix(d.y, d.predicted))],
        extend=with_predictions,
    ),
    brief(
        "calibration",
        ours(lambda om, d: om.calibration(d.y, d.score), lambda c: np.r_[c.observed, c.slope]),
        [contestant("sklearn.calibration", calibration)],
    ),
    job(
        "log-loss",
        ours(lambda om, d: om.log_loss(d.y, d.score)),
        [sklearn(lambda m, d: m.log_loss(d.y, d.score))],
    ),
    classes(
        "log-loss-classes",
        ours(lambda om, d: om.log_loss(d.y, d.shares)),
        [sklearn(lambda m, d: m.log_loss(d.y, d.shares))],
    ),
    job(
        "brier-score",
        ours(lambda om, d: om.brier_score(d.y, d.score)),
        [
            rapidstats(lambda m, d: m.brier_loss(d.y, d.score)),
            sklearn(lambda m, d: m.brier_score_loss(d.y, d.score)),
        ],
    ),
    job(
        "balanced-weights",
        ours(lambda om, d: om.balanced_weights(d.y)),
        [contestant("sklearn.utils", lambda m, d: m.compute_sample_weight("balanced", d.y))],
    ),
    brief(
        "correct-prevalence",
        ours(lambda om, d: om.correct_prevalence(d.score, trained=0.5, actual=0.1)),
        [numpy(corrected)],
        floor=lambda data: one_copy(data.score),
    ),
]
