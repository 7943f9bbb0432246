"""Average marginal effects of the raw variables, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, filterfalse
from typing import Any

import numpy as np

from oddsmith._glm.averages import ALIASED, FINITE, Rows
from oddsmith._glm.fit import Fit
from oddsmith._glm.table import Table, wald_columns
from oddsmith._input.factors import listed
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
    root, using = fit._checked_root(), fit.recipe.features_using
    names = [variables] if isinstance(variables, str) else using if variables is None else variables
    for name in filterfalse(using.__contains__, names):
        raise ValueError(f"{name!r} is not among the variables {listed(tuple(using))}")
    if not len(names):
        raise ValueError("there are no variables to take the effects of")
    rows = Rows(fit, data, weights, offset, thread_count(n_threads))
    linear, levels_of = fit.recipe.own_columns, fit.recipe.variables
    labels = list(filter(linear.__contains__, names))
    parts = [rows.linear_slopes(np.array([linear[name] for name in labels]))] if labels else []
    owners = labels.copy()
    for name in filterfalse(linear.__contains__, names):
        if (levels := levels_of[name]) is None:
            parts.append(rows.slope(name, using[name]))
            labels.append(name)
        else:
            parts.append(rows.contrasts(name, levels, using[name]))
            labels += [f"{name}: {label} vs {levels[0]}" for label in levels[1:]]
        owners += [name] * (len(labels) - len(owners))
    value, gradient, state = parts[0]
    if len(parts) > 1:
        # The linear variables went first, together.
        order = np.argsort(list(map(dict(zip(names, count())).__getitem__, owners)), kind="stable")
        value, gradient, state = (np.concatenate(each)[order] for each in zip(*parts, strict=True))
        labels, owners = ([each[i] for i in order] for each in (labels, owners))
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
