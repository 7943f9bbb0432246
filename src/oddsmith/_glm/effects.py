"""Average marginal effects of the raw variables, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oddsmith._glm.fit import Fit
from oddsmith._glm.table import Table, wald_columns
from oddsmith._glm.training import fitted_weights
from oddsmith._input.build import build_matrix, sum_offsets
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.factors import Factor, listed
from oddsmith._input.problem import read_again
from oddsmith._input.slopes import features_using, matrix_slopes, slopes_of, terms_with
from oddsmith._input.syntax import names_in
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import correlate, moments, multiply
from oddsmith._kernels.pool import thread_count
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Indices, Matrix


class _Average(NamedTuple):
    """A value for each mean, its gradient (mean, output, column), and the columns it moves."""

    value: Floats
    gradient: Floats
    moved: Indices


def marginal_effects(
    fit: Fit,
    data: Any,
    variables: str | Sequence[str] | None,
    level: float,
    weights: Any,
    offset: Any,
    n_threads: int | None,
) -> Table:
    root, using = fit._checked_root(), features_using(fit.recipe.layout)
    names = [variables] if isinstance(variables, str) else using if variables is None else variables
    for name in names:
        if name not in using:
            raise ValueError(f"{name!r} is not among the variables {listed(tuple(using))}")
    rows = Rows(fit, data, weights, offset, thread_count(n_threads))
    coef = fit.coef.reshape(len(fit.coef), -1)
    labels, estimates, errors, notes = [], [], [], {}
    for name in names:
        levels = fit.recipe.variables[name]
        if levels is None:
            effects = {name: rows.slope(name, using[name])}
        else:
            first, *others = rows.at_each_level(name, levels, using[name])
            effects = {
                f"{name}: {label} vs {levels[0]}": _Average(
                    at.value - first.value,
                    at.gradient - first.gradient,
                    np.r_[at.moved, first.moved],
                )
                for label, at in zip(levels[1:], others, strict=True)
            }
        for label, (value, gradient, moved) in effects.items():
            along = gradient.reshape(len(value), -1) @ root
            se = np.sqrt(np.vecdot(along, along))
            if not (len(moved) and np.isfinite(coef[moved]).all()):
                has_limit = levels is not None and not np.isnan(coef[moved]).any()
                value, se = value if has_limit else value * np.nan, se * np.nan
                notes[name] = f"{name} has aliased or separated columns, or enters only as a step."
            labels.append(label)
            estimates.append(value)
            errors.append(se)
    if fit.family == "multinomial":
        labels = [f"{outcome}:{label}" for outcome in fit.classes or () for label in labels]
    estimate, se = (np.array(values).T.ravel() for values in (estimates, errors))
    title = f"Average marginal effects on the mean, with {100 * level:g}% intervals"
    return Table(
        title, tuple(labels), wald_columns(estimate, se, level, fit._df_of_t), (*notes.values(),)
    )


class Rows:
    """The rows to average over."""

    def __init__(self, fit: Fit, data: Any, weights: Any, offset: Any, n_threads: int) -> None:
        self.fit, self.layout, self.n_threads = fit, fit.recipe.layout, n_threads
        extras = {"weights": fitted_weights(fit, weights), "offset": offset}
        self.data, rows = read_again(fit.recipe, data, None, extras, fit.n_dropped > 0, ())
        self.matrix, self.offset = fit.recipe.matrix(self.data, rows.offset)
        self.n_rows, self.given_offset = self.matrix.n_rows, rows.offset
        self.design = Design(self.matrix, fit.recipe.intercept, n_threads)
        shares = np.ones(self.n_rows) if rows.weights is None else rows.weights
        self.shares = shares / shares.sum()
        # A separating direction rides along as further outputs.
        self.coef = fit._weights
        if fit._direction is not None:
            self.coef = np.vstack([self.coef, fit._by_output(fit._direction)])
        self.products = linear_predictors(fit.recipe, self.matrix, self.coef, n_threads)
        self.eta = self._predictors(self.products, self.offset)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.fit.recipe.read(self.data), self.layout.constants)

    def slope(self, name: str, features: set[int]) -> _Average:
        """Average the derivative of the mean by a numeric variable."""
        weights = self.fit._weights
        offsets = [node for node in self.layout.offsets if name in names_in(node)]
        if len(features) == 1 and not offsets and (column := self._linear.get(name)) is not None:
            return self._linear_slope(column)
        change = np.zeros((len(weights), self.n_rows))
        change += sum(slopes_of(node, self.evaluator, name)[0] for node in offsets)
        parts = [
            self._part(*part)
            for part in matrix_slopes(self.layout, self.evaluator, self.n_rows, name, features)
        ]
        for design, columns in parts:
            change += multiply(design, weights.take(columns, 1))
        value, gradient = [], []
        for first, second in self._derivatives(self.eta, change):
            value.append(np.einsum("ki,ki->", first, change))
            gradient.append(correlate(self.design, second))
            for design, columns in parts:
                gradient[-1][:, columns] += correlate(design, first)
        moved = [np.empty(0, np.intp), *(self._filled(*part) for part in parts)]
        return self._average(value, gradient, np.concatenate(moved))

    def at_each_level(
        self, name: str, levels: tuple[Any, ...], features: set[int]
    ) -> Iterator[_Average]:
        """Average the mean with every row set to each level in turn."""
        layout, own = terms_with(self.layout, features)
        columns = own + self.fit.recipe.intercept
        coef = self.coef.take(columns, 1)
        rest = self.products - multiply(self.design, coef, columns)
        others = np.setdiff1d(np.arange(self.design.n_columns), columns)
        for code in range(len(levels)):
            constant = Factor(np.full(self.n_rows, code, np.int32), levels)
            evaluator = Evaluator({**self.evaluator.columns, name: constant}, layout.constants)
            design = self._part(build_matrix(layout, evaluator, self.n_rows), own)[0]
            offset = sum_offsets(layout, evaluator, self.given_offset)
            eta = self._predictors(rest + multiply(design, coef), offset)
            gradient = []
            for first, _ in self._derivatives(eta, None):
                gradient.append(np.empty(self.fit._weights.shape))
                gradient[-1][:, others] = correlate(self.design, first, others)
                gradient[-1][:, columns] = correlate(design, first)
            value = np.einsum("ki,i->k", self.fit._family.mean(eta), self.shares)
            yield self._average(value, gradient, self._filled(design, columns))

    @cached_property
    def _linear(self) -> dict[str, int]:
        """The variables that have a column of their own, and are in no interaction."""
        layout = self.layout
        shared = {part.feature for t in layout.terms if len(t.parts) > 1 for part in t.parts}
        return {
            node.value: span.start + self.fit.recipe.intercept
            for term, span in layout.spans()
            for node in [layout.features[term.parts[0].feature].node]
            if node.kind == "name" and term.parts[0].feature not in shared
        }

    @cached_property
    def _unit_slopes(self) -> tuple[Floats, Floats]:
        """The average derivatives (mean, output) by each output, and their gradients."""
        size = len(self.fit._weights)
        value, gradient = np.zeros((size, size)), np.zeros((size, size, *self.fit._weights.shape))
        for k in range(self.fit._has_baseline, size):
            for c, (first, second) in enumerate(self._derivatives(self.eta, np.eye(size)[:, [k]])):
                value[c, k], gradient[c, k] = first[k].sum(), correlate(self.design, second)
        return value, gradient

    def _linear_slope(self, column: int) -> _Average:
        """All such variables share the same few passes over the data."""
        (slopes, bends), change = self._unit_slopes, self.fit._weights[:, column]
        gradient = np.einsum("ckmj,k->cmj", bends, change)
        gradient[:, :, column] += slopes
        return self._average(slopes @ change, gradient, np.array([column]))

    def _derivatives(self, eta: Floats, change: Floats | None) -> Iterator[tuple[Floats, Floats]]:
        """For each mean: its weighted derivatives by the outputs, and theirs along `change`."""
        family = self.fit._family
        if family.name != "multinomial":
            first, second = family.mean_slopes(eta)
            yield first * self.shares, second if change is None else second * self.shares * change
            return
        means = family.mean(eta)
        lead = means * (0 if change is None else change - (means * change).sum(axis=0))
        for c, unit in enumerate(np.eye(len(means))):
            away, weight = unit[:, None] - means, means[c] * self.shares
            yield away * weight, away * (lead[c] * self.shares) - lead * weight

    def _predictors(self, products: Floats, offset: Floats | None) -> Floats:
        size = len(self.fit._weights)
        eta = products[:size] + (0 if offset is None else offset.T)
        return self.fit._at_limit(eta, products[size:] if len(products) > size else None)

    def _part(self, matrix: Matrix, columns: Indices) -> tuple[Design, Indices]:
        return Design(matrix, False, self.n_threads), columns + self.fit.recipe.intercept

    def _filled(self, design: Design, columns: Indices) -> Indices:
        return columns.compress(moments(design, self.shares)[1] > 0)

    def _average(self, value: Any, gradient: Any, moved: Indices) -> _Average:
        return _Average(np.array(value), np.array(gradient)[:, self.fit._has_baseline :], moved)
