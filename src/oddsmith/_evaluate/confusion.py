"""Confusion matrices and the rates that follow from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from oddsmith._input.columns import length, read_column, refuse_missing
from oddsmith._input.factors import Factor, as_factor, listed, without_unused
from oddsmith._input.vectors import check_aligned, check_length, weight_vector
from oddsmith._kernels.judged import is_single
from oddsmith._kernels.labels import count_pairs
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats
from oddsmith._options import read_number
from oddsmith._results import Result, cell

MAX_CLASSES = 5000
_ROWS_FOR_THREADS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Result):
    """Weighted counts and rates at a cutoff: floats, or arrays for an array of cutoffs.

    A rate whose denominator is zero is NaN, except `mcc`, which is then 0.

    Attributes
    ----------
    cutoff : float or ndarray
        Scores at or above it predict the positive class.
    tp, fp, fn, tn : float or ndarray
        True and false positives, false and true negatives.
    labels : tuple
        The negative and the positive label.
    """

    cutoff: Any
    tp: Any
    fp: Any
    fn: Any
    tn: Any
    labels: tuple[Any, Any]

    @property
    def matrix(self) -> Floats:
        """`[[tn, fp], [fn, tp]]` in the last two axes: rows are observed, columns predicted."""
        cells = np.stack([self.tn, self.fp, self.fn, self.tp], axis=-1)
        return cells.reshape(*cells.shape[:-1], 2, 2)

    @property
    def accuracy(self) -> Any:
        """The share of rows that are classified correctly."""
        return _share(self.tp + self.tn, self.fp + self.fn)

    @property
    def balanced_accuracy(self) -> Any:
        """The mean of sensitivity and specificity."""
        return (self.sensitivity + self.specificity) / 2

    @property
    def sensitivity(self) -> Any:
        """The share of positives that are found; also `recall` and `tpr`."""
        return _share(self.tp, self.fn)

    recall = tpr = sensitivity

    @property
    def specificity(self) -> Any:
        """The share of negatives that are cleared; also `tnr`."""
        return _share(self.tn, self.fp)

    tnr = specificity

    @property
    def fpr(self) -> Any:
        """The false positive rate, 1 - specificity."""
        return _share(self.fp, self.tn)

    @property
    def fnr(self) -> Any:
        """The false negative rate, 1 - sensitivity."""
        return _share(self.fn, self.tp)

    @property
    def precision(self) -> Any:
        """The share of predicted positives that are positive."""
        return _share(self.tp, self.fp)

    @property
    def npv(self) -> Any:
        """The negative predictive value: the share of predicted negatives that are negative."""
        return _share(self.tn, self.fn)

    @property
    def youden(self) -> Any:
        """Youden's J, sensitivity + specificity - 1."""
        return self.sensitivity - self.fpr

    @property
    def f1(self) -> Any:
        """The harmonic mean of precision and recall."""
        return self.f_beta(1)

    def f_beta(self, beta: float) -> Any:
        """The F score that counts recall `beta` times as much as precision."""
        squared = read_number(beta, "beta", 0, 1e100) ** 2
        return _share((1 + squared) * self.tp, squared * self.fn + self.fp)

    @property
    def mcc(self) -> Any:
        """Matthews' correlation between the observed and the predicted class."""
        rates = self.sensitivity * self.specificity * self.precision * self.npv
        errors = self.fnr * self.fpr * _share(self.fp, self.tp) * _share(self.fn, self.tn)
        return _plain(np.nan_to_num(np.sqrt(rates) - np.sqrt(errors)))

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        negative, positive = self.labels
        rates = ["accuracy", "sensitivity", "specificity", "precision", "f1", "mcc"]
        if np.ndim(self.cutoff):
            names = ["cutoff", "tp", "fp", "fn", "tn", *rates]
            columns = [np.ravel(getattr(self, name)) for name in names]
            return f"Positive class {positive!r}", chain([names], zip(*columns, strict=True))
        return f"Cutoff {cell(self.cutoff)}, positive class {positive!r}", [
            ["", f"predicted {negative}", f"predicted {positive}"],
            [f"observed {negative}", self.tn, self.fp],
            [f"observed {positive}", self.fn, self.tp],
            *([name, getattr(self, name), ""] for name in rates),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMatrix(Result):
    """Observed against predicted classes. Rates are arrays with an entry for each class.

    Attributes
    ----------
    matrix : ndarray
        Weighted counts: rows are observed, columns predicted.
    classes : tuple
        The classes, in the order of the rows and columns.
    """

    matrix: Floats
    classes: tuple[Any, ...]

    @property
    def accuracy(self) -> float:
        """The share of rows that are classified correctly."""
        return float(self.matrix.trace() / self.matrix.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean sensitivity of the classes that were observed."""
        return float(np.nanmean(self.sensitivity))

    @property
    def sensitivity(self) -> Any:
        """The share of each class that is found; also `recall`."""
        return self._against_rest().sensitivity

    recall = sensitivity

    @property
    def specificity(self) -> Any:
        """The share of the other classes' rows that is not assigned to each class."""
        return self._against_rest().specificity

    @property
    def precision(self) -> Any:
        """The share of each class's predictions that is right."""
        return self._against_rest().precision

    @property
    def f1(self) -> Any:
        """Each class's harmonic mean of precision and recall."""
        return self._against_rest().f1

    @property
    def mcc(self) -> float:
        """Matthews' correlation, in Gorodkin's form for any number of classes."""
        shares = self.matrix / self.matrix.sum()
        observed, predicted = shares.sum(axis=1), shares.sum(axis=0)
        if min(np.count_nonzero(observed), np.count_nonzero(predicted)) < 2:
            return 0.0
        spread = (observed @ (1 - observed)) * (predicted @ (1 - predicted))
        return float((shares.trace() - observed @ predicted) / np.sqrt(spread))

    def _against_rest(self) -> Confusion:
        tp = self.matrix.diagonal()
        fp, fn = self.matrix.sum(axis=0) - tp, self.matrix.sum(axis=1) - tp
        tn = np.maximum(self.matrix.sum() - tp - fp - fn, 0)
        return Confusion(None, tp, fp, fn, tn, (False, True))

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        title = f"Observed (rows) against predicted (columns); accuracy {cell(self.accuracy)}"
        rows = zip(self.classes, self.matrix, self.sensitivity, self.precision, strict=True)
        body = ([label, *counts, found, right] for label, counts, found, right in rows)
        return title, chain([["", *self.classes, "sensitivity", "precision"]], body)


def confusion(
    y: Any, predicted: Any, weights: Any = None, *, n_threads: int | None = None
) -> ConfusionMatrix:
    """Count observed against predicted classes, for any number of classes.

    Parameters
    ----------
    y, predicted : array-like
        Class labels. For scores and a cutoff, use `roc(y, score).at(cutoff)`.
    weights : array-like, optional
        Counts.
    n_threads : int, optional
        By default, the cores that this process may use.

    Returns
    -------
    ConfusionMatrix
        Its classes are those of `y` in declared or sorted order, then any that were only predicted.
    """
    check_aligned(y=y, predicted=predicted, weights=weights)
    n_threads = thread_count(n_threads)
    (codes, classes), (guesses, guessed) = parallel_map(
        lambda named: _labels(*named),
        [(y, "y"), (predicted, "predicted")],
        n_threads if not is_single(y) and len(y) > _ROWS_FOR_THREADS else 1,
    )
    check_length(len(guesses), len(codes), "predicted")
    weights = None if weights is None else weight_vector(weights, len(codes))
    code_of = {label: code for code, label in enumerate(dict.fromkeys(classes + guessed))}
    size = len(code_of)
    if size == len(classes) + len(guessed) and len(classes) > 1:
        raise ValueError(
            f"predicted ({listed(guessed)}) shares no label with y ({listed(classes)})"
        )
    if size > MAX_CLASSES:
        raise ValueError(f"y and predicted hold {size:,} classes; the limit is {MAX_CLASSES:,}")
    found = count_pairs(codes, guesses, weights, len(classes), len(guessed))
    counts = np.zeros((size, size))
    counts[: len(classes), [code_of[label] for label in guessed]] = found
    return ConfusionMatrix(counts, tuple(code_of))


def _labels(values: Any, name: str) -> Factor:
    column = read_column(values, name)
    if not length(column):
        raise ValueError(f"{name} has no rows")
    refuse_missing(column, name)
    if not isinstance(column, Factor) and column.dtype.kind == "f":
        fractional = column != np.floor(column)
        if np.count_nonzero(fractional):
            raise ValueError(
                f"{name} must hold class labels, but holds {column[fractional.argmax()]} in row "
                f"{fractional.argmax()}; for scores, use roc(y, score).at(cutoff)"
            )
    return without_unused(as_factor(column))


def _share(part: Any, rest: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return _plain(np.divide(part, part + rest))


def _plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)
