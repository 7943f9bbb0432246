"""The area under the ROC curve, without keeping the curve."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._evaluate.inputs import (
    Scores,
    binary_rows,
    check_class_totals,
    check_no_nan,
    class_columns,
    class_rows,
    read_scores,
    refuse_nan,
)
from oddsmith._input.columns import length, read_column, refuse_missing
from oddsmith._input.factors import as_factor, without_unused
from oddsmith._input.vectors import check_length
from oddsmith._kernels import sweep
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats, Indices, Mask
from oddsmith._options import check_choice

_SAFE_EXPONENT = 100
_VALUES_FOR_THREADS = 8000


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
    is_positive, labels, weights = binary_rows(y, weights, positive, score=score, groups=groups)
    scores = read_scores(score, "score", len(is_positive))
    n_threads = thread_count(n_threads)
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
    codes, classes, weights = class_rows(y, weights, scores=scores)
    matrix = class_columns(scores, read_scores(scores, "scores", len(codes)), classes, "scores")
    check_no_nan(matrix, "scores")
    threads = thread_count(n_threads)
    threads = threads if matrix.size > _VALUES_FOR_THREADS else 1
    weights = None if weights is None else moderated(weights)[0]
    sizes = np.bincount(codes, weights)
    check_class_totals(sizes.tolist(), classes)

    def against_rest(code: int, rows: slice | Indices = slice(None)) -> float:
        part = None if weights is None else weights[rows]
        return auc_of(*sweep.area(codes[rows] == code, matrix[rows, code], part, threads))

    if method == "ovr":
        keys: list[Any] = list(classes)
        values = parallel_map(against_rest, range(len(classes)), threads)
    else:
        order, bounds = _rows_by_code(codes)
        members = np.split(order, bounds[1:-1])

        def between(pair: tuple[int, int]) -> float:
            rows = np.concatenate([members[code] for code in pair])
            return (against_rest(pair[0], rows) + against_rest(pair[1], rows)) / 2

        pairs = list(combinations(range(len(classes)), 2))
        keys = list(combinations(classes, 2))
        values = parallel_map(between, pairs, threads)
        sizes = sizes[np.array(pairs)].sum(axis=1)
    if average is None:
        return dict(zip(keys, values, strict=True))
    return float(np.average(values, weights=sizes if average == "weighted" else None))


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
    check_class_totals(totals[0, :0:-1], labels)
    return _ratios(totals)


def auc_of(
    area: float, n_positive: float, n_negative: float, labels: tuple[Any, Any] = (False, True)
) -> float:
    """Turn a sweep's doubled area into an AUC, which rounding must not take past 1."""
    if not (n_positive and n_negative):
        check_class_totals((n_negative, n_positive), labels)
    return min(area / (2 * n_positive * n_negative), 1.0)


def moderated(weights: Floats) -> tuple[Floats, int]:
    """Divide weights whose products could leave float64's range by 2**exponent; return both."""
    exponent = math.frexp(weights.max())[1]
    if abs(exponent) < _SAFE_EXPONENT:
        return weights, 0
    return np.ldexp(weights, -exponent), exponent


def _ratios(totals: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.minimum(totals[..., 0] / (2 * totals[..., 1] * totals[..., 2]), 1.0)


def _rows_by_code(codes: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """Return the rows in order of their codes, and where each code's rows begin and end."""
    # Sorting code and row as one number is several times faster than a stable argsort.
    row_bits = len(codes).bit_length()
    keys = codes.astype(np.intp) << row_bits
    keys += np.arange(len(codes))
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys, np.append(0, np.bincount(codes).cumsum())


def _group_aucs(
    is_positive: Mask, scores: Scores, weights: Floats | None, groups: Any, n_threads: int
) -> dict[Any, Any]:
    column = read_column(groups, "groups")
    check_length(length(column), len(scores), "groups")
    refuse_missing(column, "groups")
    codes, levels = without_unused(as_factor(column))
    order, bounds = _rows_by_code(codes)
    matrix = scores[order].reshape(len(scores), -1)
    weights = None if weights is None else weights[order]
    values = _ratios(sweep.areas(is_positive[order], matrix, weights, bounds, n_threads))
    return dict(zip(levels, values if scores.ndim == 2 else values[:, 0].tolist(), strict=True))
