"""Which rows each fold trains on and holds out. A weighted row's copies stay together."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._families import total_weights
from oddsmith._input import Problem, take_rows
from oddsmith._kernels.grouping import rows_by_code
from oddsmith._kernels.labels import number_fixed_strings, number_objects
from oddsmith._matrix import Floats, Indices

LEAVE_ONE_OUT = "loo"


class Folds(NamedTuple):
    """Each fold's held-out rows. `train` is None if they partition the rows, as is usual."""

    test: list[Indices]
    train: list[Indices] | None
    n_rows: int

    def counts(self, fold: int) -> Floats:
        """How many times the fold trains on each row."""
        if self.train is not None:
            return np.bincount(self.train[fold], minlength=self.n_rows).astype(np.float64)
        counts = np.empty(self.n_rows)
        counts.fill(1)
        counts[self.test[fold]] = 0
        return counts

    def ids(self) -> Indices:
        """The last fold that holds out each row, or -1."""
        ids = np.full(self.n_rows, -1, np.intp)
        for fold, rows in enumerate(self.test):
            ids[rows] = fold
        return ids

    def sums(self, values: Floats | None) -> Floats:
        """Add up `values` (None is ones) over each fold's held-out rows."""
        sums = [len(rows) if values is None else values[rows].sum() for rows in self.test]
        return np.array(sums, np.float64)


def per_row_inputs(folds: Any, groups: Any) -> dict[str, Any]:
    """Return what `prepare` must read as `aligned`, for `make_folds` to find."""
    is_ids = folds != LEAVE_ONE_OUT if isinstance(folds, str) else not _is_not_ids(folds)
    if is_ids and groups is not None:
        raise ValueError("groups has no effect when folds gives each row's fold: pass only one")
    return {"folds": folds if is_ids else None, "groups": groups}


def make_folds(problem: Problem, folds: Any, seed: Any = 0, stratify: bool = True) -> Folds:
    """Read `folds`: a number, "loo", fold ids, a splitter, or pairs of training and test rows."""
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"seed must be a whole number, 0 or more, not {seed!r}")
    if not isinstance(stratify, (bool, np.bool_)):
        raise TypeError(f"stratify must be True or False, not {stratify!r}")
    groups, n_rows = problem.aligned.get("groups"), len(problem.y)
    if "folds" in problem.aligned:
        result = _partition(numbered(problem.aligned["folds"]))
    elif isinstance(folds, str):
        result = _partition(np.arange(n_rows) if groups is None else numbered(groups))
    elif hasattr(folds, "split"):
        labels = problem.y if problem.classes is None else np.rint(problem.y).astype(np.intp)
        result = _from_pairs(folds.split(np.zeros((n_rows, 1)), labels, groups), n_rows, None)
    elif isinstance(folds, list | tuple | Iterator):
        result = _from_pairs(folds, n_rows, problem.rows)
    elif isinstance(folds, Integral) and not isinstance(folds, bool):
        result = _partition(_deal(problem, int(folds), groups, int(seed), stratify))
    else:
        raise TypeError(
            "folds must be a whole number, 'loo', each row's fold, a scikit-learn splitter or "
            f"a list of (train, test) pairs, not {folds!r}"
        )
    check_folds(result, problem)
    return result


def training_problem(problem: Problem, folds: Folds, fold: int) -> Problem:
    """Give the rows that the fold does not train on a weight of zero. Nothing is copied."""
    counts = folds.counts(fold)
    return problem._replace(weights=counts if problem.weights is None else counts * problem.weights)


def subset(problem: Problem, rows: Indices) -> Problem:
    """Copy some of the rows."""
    weights, offset, trials = (
        None if values is None else values[rows]
        for values in (problem.weights, problem.offset, problem.trials)
    )
    matrix, y = take_rows(problem.matrix, rows), problem.y[rows]
    return Problem(matrix, problem.recipe, y, weights, offset, trials, problem.classes, None, {})


def _is_not_ids(folds: Any) -> bool:
    if isinstance(folds, list | tuple):
        return not folds or (hasattr(folds[0], "__len__") and not isinstance(folds[0], str))
    return not hasattr(folds, "__len__") or getattr(folds, "ndim", 1) == 0


def numbered(labels: NDArray[Any]) -> Indices:
    """Number labels in order of first appearance, so that their spelling does not matter."""
    if labels.dtype.kind in "OT":
        return number_objects(labels)[0].astype(np.intp)
    if labels.dtype.kind == "f":  # Equal numbers get equal bytes.
        labels = labels.astype(np.float64) + 0.0
    data = np.ascontiguousarray(labels).view(np.uint8)
    return number_fixed_strings(data, labels.itemsize, len(labels))[0].astype(np.intp)


def _partition(ids: Indices) -> Folds:
    order, ends = rows_by_code(ids.astype(np.int32), ids.item(ids.argmax()) + 1)
    return Folds([order[start:stop] for start, stop in pairwise(ends.tolist())], None, len(ids))


def _from_pairs(pairs: Any, n_rows: int, kept: Indices | None) -> Folds:
    train, test = [], []
    for fold, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"folds must hold (train, test) pairs, but item {fold} is not one")
        train.append(_row_numbers(pair[0], fold, n_rows, kept))
        test.append(_row_numbers(pair[1], fold, n_rows, kept))
        if len(shared := test[-1][np.isin(test[-1], train[-1])]):
            row = shared[0] if kept is None else kept[shared[0]]
            raise ValueError(f"folds has row {row} in both parts of fold {fold}")
    is_partition = (
        sum(map(len, test)) == n_rows
        and all(
            len(np.unique(np.r_[a, b])) == len(a) + len(b) == n_rows
            for a, b in zip(train, test, strict=True)
        )
        and len(np.unique(np.concatenate(test))) == n_rows
    )
    return Folds(test, None if is_partition else train, n_rows)


def _row_numbers(given: Any, fold: int, n_rows: int, kept: Indices | None) -> Indices:
    rows = np.asarray(given)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0:
        raise ValueError(f"folds must list row numbers, from 0, in both parts of fold {fold}")
    if kept is not None:
        return np.searchsorted(kept, rows[np.isin(rows, kept)])
    if rows.max() >= n_rows:
        raise ValueError(f"folds has row {rows.max()} in fold {fold}, but {n_rows:,} rows are used")
    return rows.astype(np.intp)


def _outcomes(problem: Problem) -> dict[str, NDArray[np.bool_]]:
    """Mark the rows of each kind that a fit cannot do without."""
    y, name, weights = problem.y, problem.recipe.response, total_weights(problem)
    if problem.trials is not None:
        kinds = {"successes": y > 0, "failures": y < 1}
    elif problem.classes is not None:
        kinds = {f"{name} = {label!r}": y == k for k, label in enumerate(problem.classes)}
    elif problem.recipe.outcome.family == "poisson":
        kinds = {f"{name} > 0": y > 0}
    else:
        kinds = {"any weight": np.ones(len(y), np.bool_)}
    return kinds if weights is None else {key: rows & (weights > 0) for key, rows in kinds.items()}


def _deal(
    problem: Problem, n_folds: int, groups: NDArray[Any] | None, seed: int, stratify: bool
) -> Indices:
    """Shuffle the rows or groups, sort them by class and size, and deal them out like cards."""
    weights, n_rows = total_weights(problem), len(problem.y)
    live = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    units = np.arange(len(live)) if groups is None else numbered(groups[live])
    n_units, noun = int(units.max()) + 1, "rows" if groups is None else "groups"
    if not 2 <= n_folds <= n_units:
        raise ValueError(
            f"folds must be from 2 to the number of {noun}, {n_units:,}, not {n_folds}"
        )
    order = np.random.default_rng(seed).permutation(n_units)
    if groups is not None:
        order = order[np.argsort(-np.bincount(units)[order], kind="stable")]
    if stratify and n_folds < n_units and problem.recipe.outcome.family != "gaussian":
        kinds = {key: units[rows[live]] for key, rows in _outcomes(problem).items()}
        strata = np.zeros(n_units, np.min_scalar_type(len(kinds)))
        # A group with several classes goes with the rarest of them.
        by_size = sorted(kinds, key=lambda key: (-len(kinds[key]), kinds[key][0]))
        for stratum, key in enumerate(by_size, 1):
            strata[kinds[key]] = stratum
            count = np.count_nonzero(strata == stratum)
            if count < n_folds and problem.classes is not None:
                raise ValueError(
                    f"too few {noun} for {n_folds} stratified folds: only {count} with {key}; "
                    "use fewer folds, or stratify=False"
                )
        order = order[strata[order].argsort(kind="stable")]
    dealt = np.empty(n_units, np.intp)
    dealt[order] = np.arange(n_units) % n_folds
    # Rows with no weight change nothing, not even the others' folds, but are still predicted.
    ids = np.arange(n_rows) % n_folds
    if groups is not None and len(live) < n_rows:
        codes = numbered(groups)
        ids[codes[live]] = dealt[units]
        return ids[codes]
    ids[live] = dealt[units]
    return ids


def check_folds(folds: Folds, problem: Problem) -> None:
    if (count := np.count_nonzero(folds.sums(total_weights(problem)))) < 2:
        raise ValueError(f"folds must hold out at least 2 sets of rows with weight, not {count}")
    if folds.train is None and problem.recipe.outcome.family == "gaussian":
        return  # Any row with weight will do, and each fold trains on one of those sets.
    ids = folds.ids()
    for key, rows in _outcomes(problem).items():
        if folds.train is None:
            lacking = np.bincount(ids[rows]) == np.count_nonzero(rows)
        else:
            lacking = np.array([not rows[train].any() for train in folds.train])
        if lacking.any():
            raise ValueError(f"fold {lacking.argmax()} leaves no rows with {key} to train on")
