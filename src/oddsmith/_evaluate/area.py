"""The area under the ROC curve, without keeping the curve."""

from __future__ import annotations

import math
from itertools import combinations, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._evaluate.inputs import (
    Scores,
    check_class_totals,
    class_columns,
    read_scores,
    refuse_nan,
)
from oddsmith._input.columns import length, read_column, refuse_missing
from oddsmith._input.factors import as_factor, without_unused
from oddsmith._input.vectors import check_length
from oddsmith._kernels import sweep
from oddsmith._kernels.curve_sums import area_ratios
from oddsmith._kernels.grouping import rows_by_code, rows_with
from oddsmith._kernels.judged import binary_rows, class_rows, largest_weight, threads_for
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats, Mask
from oddsmith._options import check_choice

_SAFE_EXPONENT = 100


def auc(
    y: Any,
    score: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    groups: Any = None,
    n_threads: int | None = None,
) -> Any:
    """The chance that a positive row outscores a negative one, with ties counting half.

    Parameters
    ----------
    y : array-like
        Two distinct labels.
    score : array-like, 1-D or 2-D
        Higher means more likely positive. The result is never flipped.
    weights : array-like, optional
        Counts: weight 3 equals three copies of the row.
    positive : label, optional
        By default the last declared level, else the larger label.
    groups : array-like, optional
        A label for each row; each group gets its own AUC.
    n_threads : int, optional
        By default, the cores that this process may use.

    Returns
    -------
    float, ndarray or dict
        A float, or one for each column of a 2-D `score`. With `groups`, a dict from each group to
        that result, which is NaN for a group that has only one class.
    """
    others = {"score": score, "groups": groups}
    is_positive, labels, weights = binary_rows(y, weights, positive, others)
    scores = read_scores(score, "score", len(is_positive))
    n_threads = threads_for(n_threads, scores)
    if weights is not None:
        weights = moderated(weights)[0]
    try:
        if groups is not None:
            return _group_aucs(is_positive, scores, weights, groups, n_threads)
        if scores.ndim == 2:
            return column_aucs(is_positive, scores, weights, n_threads, labels)
        area, n_positive, n_negative = sweep.area(is_positive, scores, weights, n_threads)
    except FloatingPointError:
        refuse_nan(scores, "score")
    return auc_of(area, n_positive, n_negative, labels)


def multiclass_auc(
    y: Any,
    scores: Any,
    weights: Any = None,
    *,
    method: str = "ovr",
    average: str | None = "macro",
    n_threads: int | None = None,
) -> Any:
    """AUC for two or more classes.

    Parameters
    ----------
    y : array-like
        The observed classes.
    scores : array-like, 2-D
        A column for each class, in declared or sorted order. A frame whose column names are the
        classes is matched by name.
    weights : array-like, optional
        Counts.
    method : {"ovr", "ovo"}
        Each class against the rest, or each pair of classes (Hand and Till's measure).
    average : {"macro", "weighted", None}
        The plain mean, the mean weighted by class size, or no mean.
    n_threads : int, optional
        As for `glm`.

    Returns
    -------
    float or dict
        With `average=None`, a dict from each class, or pair of classes, to its AUC.
    """
    check_choice(method, "method", ("ovr", "ovo"))
    check_choice(average, "average", ("macro", "weighted", None))
    codes, classes, weights = class_rows(y, weights, {"scores": scores})
    matrix = class_columns(scores, read_scores(scores, "scores", len(codes)), classes, "scores")
    threads = threads_for(n_threads, matrix)
    weights = None if weights is None else moderated(weights)[0]
    sizes = np.bincount(codes, weights).tolist()
    check_class_totals(sizes, classes)
    find = _against_rest if method == "ovr" else _between_pairs
    try:
        values = find(codes, matrix, weights, threads)
    except FloatingPointError:
        refuse_nan(matrix, "scores")
    if average is None:
        return dict(
            zip(classes if method == "ovr" else combinations(classes, 2), values, strict=True)
        )
    if average == "macro":
        return math.fsum(values) / len(values)
    totals = sizes if method == "ovr" else list(map(sum, combinations(sizes, 2)))
    return float(np.average(values, weights=totals))


def _against_rest(
    codes: NDArray[np.int32], matrix: Scores, weights: Floats | None, n_threads: int
) -> list[float]:
    def of_class(code: int) -> float:
        return auc_of(*sweep.area(rows_with(codes, code), matrix[:, code], weights, n_threads))

    return parallel_map(of_class, range(matrix.shape[1]), n_threads)


def _between_pairs(
    codes: NDArray[np.int32], matrix: Scores, weights: Floats | None, n_threads: int
) -> list[float]:
    order, bounds = rows_by_code(codes, matrix.shape[1])
    columns = matrix.take(order, 0).T if matrix.flags.c_contiguous else matrix.T.take(order, 1)
    weights = None if weights is None else weights[order]

    def of_pair(pair: tuple[tuple[int, slice], ...]) -> float:
        (a, rows_a), (b, rows_b) = pair
        part = None if weights is None else np.concatenate([weights[rows_a], weights[rows_b]])
        scores = [np.concatenate([columns[k, rows_a], columns[k, rows_b]]) for k in (a, b)]
        is_b = np.zeros(len(scores[0]), bool)
        is_b[rows_a.stop - rows_a.start :] = True
        first = auc_of(*sweep.area(~is_b, scores[0], part, n_threads))
        return (first + auc_of(*sweep.area(is_b, scores[1], part, n_threads))) / 2

    members = enumerate(starmap(slice, pairwise(bounds.tolist())))
    return parallel_map(of_pair, combinations(members, 2), n_threads)


def column_aucs(
    is_positive: Mask,
    scores: Scores,
    weights: Floats | None,
    n_threads: int,
    labels: tuple[Any, Any] = (False, True),
) -> Floats:
    """Return the AUC of each column, for checked arrays. Rows of weight 0 are left out."""
    bounds = np.array([0, len(scores)], np.intp)
    totals = sweep.areas(is_positive, scores, weights, bounds, n_threads)[0]
    check_class_totals((totals.item(2), totals.item(1)), labels)
    return area_ratios(totals)


def auc_of(
    area: float, n_positive: float, n_negative: float, labels: tuple[Any, Any] = (False, True)
) -> float:
    """Turn a sweep's doubled area into an AUC, which rounding must not take past 1."""
    if not (n_positive and n_negative):
        check_class_totals((n_negative, n_positive), labels)
    share = area / (2 * n_positive * n_negative)
    return 1.0 if share > 1 else share


def moderated(weights: Floats) -> tuple[Floats, int]:
    """Divide weights whose products could leave float64's range by 2**exponent; return both."""
    exponent = math.frexp(largest_weight(weights))[1]
    if abs(exponent) < _SAFE_EXPONENT:
        return weights, 0
    return np.ldexp(weights, -exponent), exponent


def _group_aucs(
    is_positive: Mask, scores: Scores, weights: Floats | None, groups: Any, n_threads: int
) -> dict[Any, Any]:
    column = read_column(groups, "groups")
    check_length(length(column), len(scores), "groups")
    refuse_missing(column, "groups")
    codes, levels = without_unused(as_factor(column))
    order, bounds = rows_by_code(codes, len(levels))
    matrix = scores[order].reshape(len(scores), -1)
    weights = None if weights is None else weights[order]
    values = area_ratios(sweep.areas(is_positive[order], matrix, weights, bounds, n_threads))
    return dict(zip(levels, values if scores.ndim == 2 else values[:, 0].tolist(), strict=True))
