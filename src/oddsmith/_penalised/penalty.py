"""The user's description of the penalty, checked, and its form for each column of a design."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from oddsmith._input import Recipe
from oddsmith._input.layout import Layout
from oddsmith._matrix import Floats
from oddsmith._options import read_flag, read_number


class Penalty(NamedTuple):
    """`factor`, `lower` and `upper` are single numbers, or have one for each predictor column."""

    l1_ratio: float = 1.0
    factor: Floats | float = 1.0
    lower: Floats | float = -math.inf
    upper: Floats | float = math.inf
    standardize: bool = True

    @property
    def is_bounded(self) -> bool:
        if isinstance(self.lower, float) and isinstance(self.upper, float):
            return not self.upper == -self.lower == math.inf
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())


def read_relax(relax: Any) -> float:
    return (
        float(relax) if isinstance(relax, (bool, np.bool_)) else read_number(relax, "relax", 0, 1)
    )


def read_penalty(
    recipe: Recipe, l1_ratio: Any, factor: Any, lower: Any, upper: Any, standardize: Any
) -> Penalty:
    return Penalty(
        read_number(l1_ratio, "l1_ratio", 0, 1),
        _per_column(factor, "penalty_factor", recipe, 1.0, 1),
        _per_column(lower, "lower", recipe, -math.inf, -1),
        _per_column(upper, "upper", recipe, math.inf, 1),
        read_flag(standardize, "standardize"),
    )


def has_factors(layout: Layout) -> bool:
    return any(map(itemgetter(1), layout.features))


def without_mirrors(penalty: Penalty, recipe: Recipe) -> Penalty:
    """Exclude the first of a factor's two levels wherever the lasso could not tell them apart.

    Beside an intercept, each column is minus the other: any split of their effect is as good.
    """
    layout = recipe.source
    if penalty.l1_ratio < 1 or not recipe.intercept or isinstance(layout, int):
        return penalty
    firsts = [
        span.start
        for term, span in (layout.spans() if has_factors(layout) else ())
        if len(span) == 2 and len(term.parts) == 1
        if len(layout.features[term.parts[0].feature].levels or ()) == 2
    ]
    if not firsts:
        return penalty
    factor, lower, upper = (np.full(recipe.n_columns, values) for values in penalty[1:4])
    for j in firsts:
        if factor[j] == factor[j + 1] and upper[j + 1] == -lower[j + 1] == math.inf:
            factor[j] = math.inf
    return penalty._replace(factor=factor)


def _per_column(given: Any, name: str, recipe: Recipe, default: float, sign: int) -> Floats | float:
    """Read one number, one for each column, or a mapping from names of terms or columns."""
    if given is None:
        return default
    if hasattr(given, "keys") and all(isinstance(key, str) for key in given.keys()):  # noqa: SIM118
        given = _by_name(dict(given), name, recipe, default)
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None
    if values.shape not in ((), (recipe.n_columns,)):
        raise ValueError(
            f"{name} must have one value for each of the {recipe.n_columns:,} columns, without the "
            f"intercept, not shape {values.shape}; a dict by name also works"
        )
    wrong = ~(sign * values >= 0)
    if wrong.any():
        place = f" for {recipe.column_title(int(wrong.argmax()))}" if values.ndim else ""
        raise ValueError(
            f"{name} must be {'at least' if sign > 0 else 'at most'} 0, "
            f"but is {values[wrong].flat[0]}{place}"
        )
    return values if values.ndim else float(values)


def _by_name(given: Mapping[str, Any], name: str, recipe: Recipe, default: float) -> list[Any]:
    values = [default] * recipe.n_columns
    columns = {column: j for j, column in enumerate(recipe.names[recipe.intercept :])}
    # Terms go first, so that a single level can override its factor.
    for key in sorted(given, key=lambda key: key not in recipe.terms):
        if key not in recipe.terms and key not in columns:
            raise ValueError(f"{name} names {key!r}, which is not a term or column of the model")
        for j in recipe.terms.get(key) or [columns[key]]:
            values[j] = given[key]
    return values
