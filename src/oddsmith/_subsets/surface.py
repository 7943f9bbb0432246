"""Fit a support, and predict which neighbouring supports would do better."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate, moments, multiply
from oddsmith._kernels.subset_scan import best_subsets
from oddsmith._kernels.support_fit import fit_support
from oddsmith._kernels.swap_search import explore, hessian_rows, solve_support
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.objective import Objective

_BATCH = 24  # Rows of the Gram matrix that are fetched in one pass over the data.
_CACHE_VALUES = 1 << 24
_SHORTLIST = 24
_SCAN_SUBSETS = 25_000


class Support(NamedTuple):
    """Sorted columns of the design, with their fit. Unless `finite`, `value` is only approached."""

    columns: Indices
    coef: Floats
    value: float
    finite: bool = True


class Moves(NamedTuple):
    """Predicted changes in value: see `explore`. `columns` are those that could enter."""

    columns: Indices
    entry: Floats
    swap: Floats
    partner: Floats
    exit: Floats


def smallest(values: Floats, count: int) -> list[int]:
    """The places of the least finite values, least first."""
    if count == 1:
        return [int(place)] if values[place := values.argmin()] < math.inf else []
    if len(values) > 8 * count:
        places = values.argpartition(count)[:count]
        places = places[values[places].argsort(kind="stable")]
    else:
        places = values.argsort(kind="stable")[:count]
    finite: list[int] = places[values[places] < math.inf].tolist()
    return finite


def scan_depth(n_columns: int, few: int) -> int:
    """The size up to which every subset is examined: any size, if there are `few` columns."""
    if n_columns <= few:
        return n_columns
    budget = _SCAN_SUBSETS
    for size in range(1, n_columns + 1):
        budget -= math.comb(n_columns, size)
        if budget < 0:
            return size - 1
    return n_columns


class Surface:
    """A Gaussian objective, for which every prediction is exact."""

    tries = 1
    few = 18

    def __init__(self, objective: Objective, l2: float) -> None:
        self.objective, self.design = objective, objective.design
        self.likelihood, self.n_fixed = objective.likelihood, int(self.design.intercept)
        self.ridge = l2 * objective.table[:, 1]
        self.everything = np.arange(self.design.n_columns)
        self.usable = np.flatnonzero(objective.usable)
        self.weights = objective.loss.row_weights
        self.rows: dict[int, Floats] = {}
        self.last: tuple[Support, Moves] | None = None
        self.entry = self.swap = np.full(1, math.inf)  # From the last exploration of all columns.
        self.diagonal = objective.usable * self._squares(self.weights, None)
        fixed = self.everything[: self.n_fixed]
        self.null = self.polish(Support(fixed, objective.start[0, fixed], math.inf))
        if not self.null.finite:
            raise ConvergenceError("the loss overflows: rescale y, the weights or the offset")
        if objective.loss.quadratic:
            self.pull = -correlate(self.design, self.likelihood.slopes)[0]

    def fit(self, columns: Indices, near: Support, to_beat: float) -> Support:
        coef, fall = solve_support(self._rows(columns), columns, self.ridge, self.pull)
        return Support(columns, coef, self.null.value - fall)

    def polish(self, support: Support, to_beat: float = math.inf) -> Support:
        """Fit from the data themselves, which keep digits that their Gram matrix loses."""
        columns, coef = support.columns, support.coef.copy()
        if not len(columns):
            value = self.likelihood.value_at(coef[None], columns)
            return Support(columns, coef, value, math.isfinite(value))
        value, finite = fit_support(self.likelihood, columns, self.ridge[columns], coef, to_beat)
        return Support(columns, coef, value, finite)

    def moves(self, support: Support) -> Moves:
        return self._explore_all(support, self.ridge, self.pull, support.coef, True)

    def scan(self, max_size: int) -> tuple[list[Indices], int]:
        """Return the best support of each small size, and the size up to which that is known."""
        depth = min(scan_depth(len(self.usable) - self.n_fixed, self.few), max_size)
        if depth <= 1:  # The search's first step is the same.
            return [], min(max_size, 1)
        if len(self.usable) > 128:  # Not worth the whole Gram matrix.
            return [], 1
        hessian = np.array(self._rows(self.usable))[:, self.usable]
        return self._scan(hessian, self.pull[self.usable], self.usable, depth), depth

    def distant(self, support: Support) -> list[Indices]:
        """Promising supports of the same size that are more than one swap away."""
        return []

    def ranked_alone(self, support: Support, count: int) -> tuple[list[int], list[int]]:
        """The strongest outsiders and the members, weakest first, if no other coefficient moves."""
        members = support.columns[self.n_fixed :]
        slopes, curvature = self._derivatives(support)
        squares = self._squares(curvature, None) + self.ridge
        gains = np.full(len(squares), math.inf)
        pulls = -(correlate(self.design, slopes[None])[0] ** 2)
        np.divide(pulls, squares, out=gains, where=self.objective.usable & (squares > 0))
        gains[support.columns] = math.inf
        costs = squares[members] * support.coef[self.n_fixed :] ** 2
        return smallest(gains, count), members[costs.argsort()].tolist()

    def _derivatives(self, support: Support) -> tuple[Floats, Floats]:
        eta = multiply(self.design, support.coef[None], support.columns)
        return self.objective.loss.derivatives(eta[0])[1:]

    def _scan(self, hessian: Floats, pull: Floats, columns: Indices, depth: int) -> list[Indices]:
        hessian = hessian + np.diag(self.ridge[columns])
        found = best_subsets(hessian, pull, self.n_fixed, self.n_fixed + depth)
        return [columns[places] for places in found[self.n_fixed :]]

    def _explore_all(
        self, support: Support, ridge: Floats, pull: Floats, coef: Floats, at_zero: bool
    ) -> Moves:
        found = explore(
            self._rows(support.columns), support.columns, ridge, self.diagonal, pull, coef,
            at_zero, self.n_fixed, 1.0, self.design.n_threads,
        )  # fmt: skip
        self.entry, self.swap = found[:2]
        return Moves(self.everything, *found)

    def _squares(self, weights: Floats | None, columns: Indices | None) -> Floats:
        weights = np.ones(self.design.n_rows) if weights is None else weights
        squares: Floats = moments(self.design, weights, columns)[1]
        return squares

    def _rows(self, columns: Indices) -> list[Floats]:
        """Rows of the Gram matrix. Those of the likeliest next entrants are fetched along."""
        ids, rows = columns.tolist(), self.rows
        if lacking := [j for j in ids if j not in rows]:
            if len(rows) > max(2 * len(ids) + _BATCH, _CACHE_VALUES // len(self.everything)):
                rows = self.rows = {j: rows[j].copy() for j in ids if j in rows}
            if len(self.everything) <= 4 * _BATCH or len(lacking) == len(self.everything):
                rows.update(enumerate(weighted_gram(self.design, self.weights)))
            else:
                leading = smallest(self.swap, 3) + smallest(self.entry, 4 * _BATCH)
                likely = [j for j in leading if j not in rows]
                fetched = np.array(sorted({*lacking, *likely[: _BATCH - 1]}), np.intp)
                values = hessian_rows(self.design, self.weights, fetched)
                rows.update(zip(fetched.tolist(), values, strict=True))
        return [rows[j] for j in ids]


class CurvedSurface(Surface):
    """Any other loss. Its quadratic model at a fit proposes moves, and refitting judges them."""

    tries = 4
    few = 16
    discount = 0.8  # Allows for the model's error, so that near misses are refitted too.

    def fit(self, columns: Indices, near: Support, to_beat: float) -> Support:
        known = dict(zip(near.columns.tolist(), near.coef.tolist(), strict=True))
        start = np.array([known.get(j, 0.0) for j in columns.tolist()])
        return self.polish(Support(columns, start, math.inf), to_beat)

    def moves(self, support: Support) -> Moves:
        if self.last is None or self.last[0] is not support:
            self.last = support, self._moves(support)
        return self.last[1]

    def _moves(self, support: Support) -> Moves:
        members, coef = support.columns, support.coef
        slopes, self.curvature = self._derivatives(support)
        self.gradient = correlate(self.design, slopes[None])[0]
        pull, columns = -self.gradient, self.usable
        if len(columns) > len(members) + 2 * _SHORTLIST:
            # With every row at the mean curvature, the cached Gram rows can screen all columns.
            mean = self.curvature.sum() / self.objective.loss.total_weight
            rough = self._explore_all(support, self.ridge / mean, pull / mean, coef, False)
            leading = smallest(rough.entry, _SHORTLIST) + smallest(rough.swap, _SHORTLIST)
            columns = np.array(sorted({*leading, *members.tolist()}), np.intp)
        rows = list(hessian_rows(self.design, self.curvature, members, columns))
        found = explore(
            rows, columns.searchsorted(members), self.ridge[columns],
            self._squares(self.curvature, columns), pull[columns], coef, False, self.n_fixed,
            self.discount, 1,
        )  # fmt: skip
        return Moves(columns, *found)

    def scan(self, max_size: int) -> tuple[list[Indices], int]:
        return [], 0

    def distant(self, support: Support) -> list[Indices]:
        """Scan the model that `moves` last made, which must be this support's."""
        size, columns = len(support.columns) - self.n_fixed, self.usable
        if len(columns) > 2 * _SHORTLIST:
            return []
        if not 1 < size <= scan_depth(len(columns) - self.n_fixed, self.few):
            return []
        hessian = weighted_gram(self.design, self.curvature, columns)
        at_zero = (hessian[:, columns.searchsorted(support.columns)] * support.coef).sum(axis=1)
        return self._scan(hessian, at_zero - self.gradient[columns], columns, size)[size - 1 :]
