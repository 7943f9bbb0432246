"""Average marginal effects of the raw variables, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from oddsmith._glm.averages import ALIASED, FINITE, Rows
from oddsmith._glm.fit import Fit
from oddsmith._glm.table import Table, wald_columns
from oddsmith._input import Recipe
from oddsmith._input.factors import listed
from oddsmith._input.slopes import features_using
from oddsmith._input.syntax import names_in
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._kernels.pool import thread_count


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
    if not len(names):
        raise ValueError("there are no variables to take the effects of")
    rows = Rows(fit, data, weights, offset, thread_count(n_threads))
    linear, levels_of = _linear_columns(fit.recipe, using), fit.recipe.variables
    parts, labels = [], []
    owners: list[str] = []
    for is_linear, run in groupby(names, linear.__contains__):
        group = list(run)
        if is_linear:
            parts.append(rows.linear_slopes(np.array([linear[name] for name in group])))
        for name in group:
            if (levels := levels_of[name]) is not None:
                parts.append(rows.contrasts(name, levels, using[name]))
                labels += [f"{name}: {label} vs {levels[0]}" for label in levels[1:]]
            else:
                parts += [] if is_linear else [rows.slope(name, using[name])]
                labels.append(name)
            owners += [name] * (len(labels) - len(owners))
    value, gradient, state = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    along = gradient[:, :, fit._has_baseline :].reshape(value.size, len(root)) @ root
    se, notes = row_lengths(along).reshape(value.shape), {}
    for i in (state != FINITE).nonzero()[0]:
        name, se[i] = owners[i], np.nan
        if levels_of[name] is None or state[i] == ALIASED:
            value[i] = np.nan
        notes[name] = f"{name} has aliased or separated columns, or enters only as a step."
    if fit.coef.ndim == 2:
        labels = [f"{outcome}:{label}" for outcome in fit.classes or () for label in labels]
    columns = wald_columns(value.T.ravel(), se.T.ravel(), level, fit._df_of_t)
    title = f"Average marginal effects on the mean, with {100 * level:g}% intervals"
    return Table(title, tuple(labels), columns, (*notes.values(),))


def _linear_columns(recipe: Recipe, using: dict[str, set[int]]) -> dict[str, int]:
    """The numeric variables that have a column of their own, and enter in no other way."""
    layout = recipe.layout
    shared = {part.feature for t in layout.terms if len(t.parts) > 1 for part in t.parts}
    in_offsets, columns = names_in(*layout.offsets), {}
    for term in layout.terms:
        node, levels = layout.features[feature := term.parts[0].feature]
        is_plain = node.kind == "name" and levels is None and feature not in shared
        if is_plain and len(using[node.value]) == 1 and node.value not in in_offsets:
            columns[node.value] = recipe.terms[term.label].start + recipe.intercept
    return columns
