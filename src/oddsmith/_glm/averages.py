"""The mean's derivatives and contrasts, averaged over rows, with their gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddsmith._glm.fit import Fit
from oddsmith._glm.training import fitted_extras
from oddsmith._input.again import read_again
from oddsmith._input.blocks import to_dense
from oddsmith._input.build import build_matrix, sum_offsets
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.factors import Factor
from oddsmith._input.layout import Layout
from oddsmith._input.slopes import matrix_slopes, slopes_of, terms_with
from oddsmith._input.syntax import names_in
from oddsmith._kernels.design import Design
from oddsmith._kernels.means import mean_slopes
from oddsmith._kernels.passes import correlate, moments, multiply
from oddsmith._lazy import lazy
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._streaming.detect import require_in_memory

_BATCH_LEVELS = 24
_BATCH_VALUES = 2**21


class Effects(NamedTuple):
    """A row for each effect: a value for each mean, and its gradient (mean, output, column).

    `state` is the worst among the coefficients that the effect moves.
    """

    value: Floats
    gradient: Floats
    state: Indices


UNMOVED, FINITE, SEPARATED, ALIASED = range(4)

# Some levels of a factor: their codes, their linear predictors, a function that correlates
# derivatives with the factor's own columns, and their states.
_Settings: TypeAlias = tuple[slice, Floats, Callable[[Floats], Floats], Indices | int]


class Rows:
    """The rows to average over. Linear predictors are shaped (output, setting, row)."""

    def __init__(self, fit: Fit, data: Any, weights: Any, offset: Any, n_threads: int) -> None:
        self.fit, self.layout, self.n_threads = fit, fit.recipe.layout, n_threads
        extras = fitted_extras(fit, weights, offset)
        require_in_memory(data)
        again = read_again(fit.recipe, data, None, extras, fit.n_dropped > 0)
        self.matrix, self.offset, self.data, rows = again
        self.n_rows, self.given_offset = self.matrix.n_rows, rows.offset
        self.design = Design(self.matrix, fit.recipe.intercept, n_threads)
        if rows.weights is None:
            self.shares = np.empty(self.n_rows)
            self.shares.fill(1 / self.n_rows)
        else:
            self.shares = rows.weights / rows.weights.sum()
        self.states = np.array([FINITE]).repeat(len(fit.coef))
        if fit._finite is not None:
            coef = fit.coef.reshape(len(fit.coef), -1)
            self.states[np.isinf(coef).any(axis=1)] = SEPARATED
            self.states[np.isnan(coef).any(axis=1)] = ALIASED
        # A separating direction rides along as further outputs.
        self.coef = fit._weights
        if fit._direction is not None:
            self.coef = np.vstack([self.coef, fit._by_output(fit._direction)])
        self.products = linear_predictors(fit.recipe, self.matrix, self.coef, n_threads)

    @lazy
    def evaluator(self) -> Evaluator:
        return Evaluator(self.fit.recipe.read(self.data), self.layout.constants)

    def linear_slopes(self, columns: Indices) -> Effects:
        """Average the derivatives by variables that are columns, which share a few passes."""
        slopes, bends = self._unit_slopes()
        change = self.fit._weights.take(columns, 1)
        gradient = (change.T @ bends.reshape(*slopes.shape, -1)).swapaxes(0, 1)
        gradient = gradient.reshape(len(columns), *bends.shape[1:])
        gradient[np.arange(len(columns)), :, :, columns] += slopes
        return Effects((slopes @ change).T, gradient, self.states[columns])

    def slope(self, name: str, features: set[int]) -> Effects:
        """Average the derivative of the mean by any numeric variable."""
        weights = self.fit._weights
        offsets = [node for node in self.layout.offsets if name in names_in(node)]
        change = np.zeros((len(weights), self.n_rows))
        change += sum(slopes_of(node, self.evaluator, name)[0] for node in offsets)
        parts = [
            self._part(*part)
            for part in matrix_slopes(self.fit.recipe, self.evaluator, self.n_rows, name, features)
        ]
        for design, columns in parts:
            change += multiply(design, weights.take(columns, 1))
        value, gradient = [], []
        for first, second in self._derivatives(change):
            value.append(np.einsum("ki,ki->", first, change))
            gradient.append(correlate(self.design, second))
            for design, columns in parts:
                gradient[-1][:, columns] += correlate(design, first)
        state = max((self._state(*part) for part in parts), default=UNMOVED)
        return Effects(np.array([value]), np.array([gradient]), np.array([state]))

    def contrasts(self, name: str, levels: tuple[Any, ...], features: set[int]) -> Effects:
        """Average the mean with every row at each level, less that with every row at the first."""
        layout, own = terms_with(self.fit.recipe, features)
        nodes = [layout.features[part.feature].node for t in layout.terms for part in t.parts]
        is_alone = set(names_in(*nodes)) == {name} and name not in names_in(*layout.offsets)
        settings = self._shifted if is_alone else self._rebuilt
        columns = own + self.fit.recipe.intercept
        is_other = np.ones(self.design.n_columns, np.bool_)
        is_other[columns] = False
        others = is_other.nonzero()[0]
        rest = multiply(self.design, self.coef.take(others, 1), others)[:, None]
        size = len(self.fit._weights)
        value, state = np.empty((len(levels), size)), np.empty(len(levels), np.intp)
        gradient = np.empty((len(levels), size, *self.fit._weights.shape))
        for codes, eta, by_own_columns, state[codes] in settings(name, levels, layout, own, rest):
            for c, (value[codes, c], first) in enumerate(self._averages(eta)):
                by_others = correlate(self.design, first.reshape(-1, self.n_rows), others)
                target = gradient[codes, c].swapaxes(0, 1)
                target[..., others] = by_others.reshape(*first.shape[:2], len(others))
                target[..., columns] = by_own_columns(first)
        return Effects(
            value[1:] - value[0], gradient[1:] - gradient[0], np.maximum(state[1:], state[0])
        )

    def _shifted(
        self, name: str, levels: tuple[Any, ...], layout: Layout, own: Indices, rest: Floats
    ) -> Iterator[_Settings]:
        """A factor that meets no other variable moves every row alike, so levels go in batches."""
        each_once = Factor(np.arange(len(levels), dtype=np.int32), levels)
        evaluator = Evaluator({name: each_once}, layout.constants)
        table = to_dense(build_matrix(layout, evaluator, len(levels)))
        columns = own + self.fit.recipe.intercept
        shifts = np.einsum("kj,lj->kl", self.coef.take(columns, 1), table)
        states = np.where(table != 0, self.states[columns], UNMOVED).max(axis=1, initial=UNMOVED)
        step = min(max(_BATCH_VALUES // rest.size, 1), _BATCH_LEVELS)
        for start in range(0, len(levels), step):
            codes = slice(start, start + step)
            eta = self._predictors(rest + shifts[:, codes, None], self.offset)
            yield codes, eta, partial(_by_constants, table[codes]), states[codes]

    def _rebuilt(
        self, name: str, levels: tuple[Any, ...], layout: Layout, own: Indices, rest: Floats
    ) -> Iterator[_Settings]:
        for code in range(len(levels)):
            constant = Factor(np.full(self.n_rows, code, np.int32), levels)
            evaluator = Evaluator({**self.evaluator.columns, name: constant}, layout.constants)
            design, columns = self._part(build_matrix(layout, evaluator, self.n_rows), own)
            products = rest + multiply(design, self.coef.take(columns, 1))[:, None]
            eta = self._predictors(products, sum_offsets(layout, evaluator, self.given_offset))
            state = self._state(design, columns)
            yield slice(code, code + 1), eta, partial(_by_columns, design), state

    def _unit_slopes(self) -> tuple[Floats, Floats]:
        """The average derivatives (mean, output) by each output, and their gradients."""
        size = len(self.fit._weights)
        value, gradient = np.zeros((size, size)), np.zeros((size, size, *self.fit._weights.shape))
        for k in range(self.fit._has_baseline, size):
            unit = np.zeros((size, 1))
            unit[k] = 1
            for c, (first, second) in enumerate(self._derivatives(unit)):
                value[c, k], gradient[c, k] = (
                    np.add.reduce(first[k]),
                    correlate(self.design, second),
                )
        return value, gradient

    def _averages(self, eta: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each mean: its average in each setting, and its weighted derivatives by the outputs.

        `eta` is overwritten.
        """
        if self.fit.coef.ndim == 1:
            yield mean_slopes(self.fit.link, eta[0], self.shares, None, self.n_threads), eta
            return
        means = self.fit._family.mean(eta)
        for c, mean in enumerate(means):
            weight = mean * self.shares
            first = -means
            first[c] += 1
            first *= weight
            yield weight.sum(axis=1), first

    def _derivatives(self, change: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each mean: its weighted derivatives by the outputs, and theirs along `change`."""
        eta = self._predictors(self.products[:, None].copy(), self.offset)[:, 0]
        if self.fit.coef.ndim == 1:
            second = np.empty(eta.shape)
            mean_slopes(self.fit.link, eta, self.shares, second, self.n_threads)
            yield eta, second * change
            return
        means = self.fit._family.mean(eta)
        lead = means * (change - (means * change).sum(axis=0))
        for c, unit in enumerate(np.eye(len(means))):
            away, weight = unit[:, None] - means, means[c] * self.shares
            yield away * weight, away * (lead[c] * self.shares) - lead * weight

    def _predictors(self, products: Floats, offset: Floats | None) -> Floats:
        """Add the offset, in place, and follow any separating direction to its end."""
        size = len(self.fit._weights)
        eta = products[:size]
        if offset is not None:
            eta += offset.T[..., None, :]
        return self.fit._at_limit(eta, products[size:] if len(products) > size else None)

    def _part(self, matrix: Matrix, columns: Indices) -> tuple[Design, Indices]:
        return Design(matrix, False, self.n_threads), columns + self.fit.recipe.intercept

    def _state(self, design: Design, columns: Indices) -> int:
        is_filled = moments(design, self.shares)[1] > 0
        return int(self.states[columns].max(initial=UNMOVED, where=is_filled))


def _by_constants(table: Floats, first: Floats) -> Floats:
    products: Floats = first.sum(axis=2, keepdims=True) * table
    return products


def _by_columns(design: Design, first: Floats) -> Floats:
    return correlate(design, first[:, 0])[:, None]
