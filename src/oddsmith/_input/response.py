"""Check the response for its family, and encode it as numbers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddsmith._input.arrays import dense_block
from oddsmith._input.columns import Column, read_column, refuse_missing
from oddsmith._input.evaluate import Evaluator, check_expression
from oddsmith._input.factors import Factor, as_factor, match_levels, recode
from oddsmith._input.functions import is_call
from oddsmith._input.labels import binary_labels, class_labels, split_labels
from oddsmith._input.layout import with_reference
from oddsmith._input.series import is_series
from oddsmith._input.syntax import Node
from oddsmith._input.tables import as_table
from oddsmith._input.vectors import check_finite, check_not_negative, float_vector
from oddsmith._kernels.columns import all_at_least, split_two_values
from oddsmith._matrix import Floats, Indices

FAMILIES = ("binomial", "gaussian", "multinomial", "poisson")
_OTHER_RESPONSES = (
    "; choose family='multinomial', 'gaussian' or 'poisson', or for proportions, "
    "give the trials as weights"
)

# One column, or the successes and the failures.
Observed: TypeAlias = "list[Column]"


class Outcome(NamedTuple):
    """How a fit read its response. `grouped` means binomial counts or proportions."""

    name: str
    family: str | None
    classes: tuple[Any, ...] | None = None
    grouped: bool = False
    node: Node | None = None


# The values, the trials of any counts or proportions, and the classes.
Response: TypeAlias = "tuple[Floats, Floats | None, tuple[Any, ...] | None]"


def read_observed(y: Any, family: str | None) -> Observed:
    if family == "binomial" and not is_series(y) and _n_columns(y) == 2:
        table = as_table(y)
        return list(dense_block(y, "y").T if table is None else table.read(table.names)[0].values())
    return [read_column(y, "y")]


def response_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def _n_columns(y: Any) -> int:
    if isinstance(y, Factor):
        return 1
    shape = getattr(y, "shape", None)
    if shape is not None:
        return shape[1] if len(shape) == 2 else 1
    is_nested = isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | np.ndarray)
    return int(np.size(y[0])) if is_nested else 1


def response_parts(node: Node) -> tuple[Node, ...]:
    parts = node.args if is_call(node, "cbind") else (node,)
    if len(parts) != 1 + is_call(node, "cbind") or any(is_call(p, "poly", "offset") for p in parts):
        raise ValueError("formula's response must be one column, or cbind(successes, failures)")
    return tuple(part.args[0] if part.kind == "=" else part for part in parts)


def evaluate_observed(node: Node, evaluator: Evaluator) -> Observed:
    observed = []
    for part in response_parts(node):
        is_factor = check_expression(part, evaluator.variables)
        if part.kind == "name":
            observed.append(evaluator.columns[part.value])
        elif is_factor:
            observed.append(with_reference(part, evaluator.factor(part)))
        else:
            observed.append(evaluator.values(part))
    return observed


def learn_response(
    observed: Observed,
    name: str,
    family: str,
    positive: Any,
    weights: Floats | None,
    rows: Indices | None,
) -> Response:
    """Encode a training response. Proportions come back with `weights` itself as their trials."""
    column = observed[0]
    is_simple = family == "binomial" and weights is None and positive is None and len(observed) == 1
    if is_simple and (split := split_labels(column, True)):
        return split[0], None, split[1]
    if family != "binomial":
        if positive is not None:
            raise ValueError(f"positive applies to family='binomial', not {family!r}")
        if len(observed) == 2:
            raise ValueError(f"{name} has two columns, which needs family='binomial'")
        if family != "multinomial":
            return _numbers(column, name, family, rows), None, None
        codes, classes = class_labels(without_weightless(column, name, weights), name, rows)
        return codes.astype(np.float64), None, classes

    if len(observed) == 2:
        y, trials = _counts(observed, name, rows)
    elif weights is not None and _holds_proportions(column):
        y, trials = float_vector(column, name), weights
        check_whole(trials, "weights, as the trials of proportions,", rows)
        check_whole(y * trials, f"{name} times weights, as successes,", rows)
    else:
        column = without_weightless(column, name, weights)
        is_positive, labels = binary_labels(column, positive, name, rows, _OTHER_RESPONSES)
        return is_positive.astype(np.float64), None, labels
    if positive is not None:
        raise ValueError(f"positive does not apply to {name}, which holds counts or proportions")
    counted = y[trials > 0 if weights is None else (trials > 0) & (weights > 0)]
    if not counted.any() or (counted == 1).all():
        absent = "failures" if counted.any() else "successes"
        raise ValueError(f"{name} holds only one class: there are no {absent}")
    return y, trials, (0, 1)


def apply_outcome(outcome: Outcome, observed: Observed) -> Response:
    """Encode any rows as the fit encoded its own."""
    name, classes, column = outcome.name, outcome.classes, observed[0]
    if len(observed) == 2:
        return *_counts(observed, name, None), classes
    if classes is None:
        return _numbers(column, name, outcome.family, None), None, None
    if outcome.grouped:
        y = _numbers(column, name, None, None)
        if (outside := (y < 0) | (y > 1)).any():
            row = outside.argmax()
            raise ValueError(f"{name} must hold proportions, but holds {y[row]} in row {row}")
        return y, None, classes
    split = split_labels(column, True)
    if split is not None and split[1] == classes:
        return split[0], None, classes
    refuse_missing(column, name)
    codes = match_levels(as_factor(column), classes, name).codes
    return codes.astype(np.float64), None, classes


def _numbers(column: Column, name: str, family: str | None, rows: Indices | None) -> Floats:
    y = float_vector(column, name)
    check_finite(y, name, rows)
    if family == "poisson":
        check_not_negative(y, name, rows)
    return y


def _counts(observed: Observed, name: str, rows: Indices | None) -> tuple[Floats, Floats]:
    counts = []
    for column, what in zip(observed, ("successes", "failures"), strict=True):
        title = f"{name} ({what})"
        counts.append(_numbers(column, title, "poisson", rows))
        check_whole(counts[-1], title, rows)
    trials = counts[0] + counts[1]
    return np.divide(counts[0], trials, out=np.zeros_like(trials), where=trials > 0), trials


def check_whole(counts: Floats, title: str, rows: Indices | None) -> None:
    # R allows the same slack, for proportions that were rounded when they were written down.
    broken = np.abs(counts - np.rint(counts)) > 1e-3
    if broken.any():
        row = broken.argmax()
        raise ValueError(
            f"{title} must be whole numbers, but row {row if rows is None else rows[row]} "
            f"has {counts[row]:.10g}"
        )


def _holds_proportions(column: Column) -> bool:
    if isinstance(column, Factor) or column.dtype.kind != "f":
        return False
    split = split_two_values(column)
    if split is not None and split[1] == (0, 1):
        return False
    return bool(((column > 0) & (column < 1)).any() and column.min() >= 0 and column.max() <= 1)


def without_weightless(column: Column, name: str, weights: Floats | None) -> Column:
    """Move the rows of any class whose total weight is 0 into a class that has weight."""
    if weights is None or all_at_least(weights, math.ulp(0)):
        return column
    refuse_missing(column, name)
    factor = as_factor(column)
    present = np.bincount(factor.codes, weights, len(factor.levels)) > 0
    if present.sum() == 1:
        raise ValueError(
            f"{name} holds only one class with any weight, "
            f"{factor.levels[present.argmax()]!r}; two are needed"
        )
    new_codes = np.where(present, np.arange(len(present)), present.argmax())
    return Factor(recode(factor.codes, new_codes), factor.levels)
