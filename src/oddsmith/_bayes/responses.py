"""What an evidence remembers of its response, to tell it from another's."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._families import total_weights
from oddsmith._input import Problem, Recipe
from oddsmith._kernels.evidence import response_sums
from oddsmith._matrix import Floats
from oddsmith._results import read_only
from oddsmith._same_data import Facts


def response_totals(problem: Problem) -> Floats:
    """They depend neither on the rows' order nor on which class is the positive one."""
    is_binomial = problem.recipe.outcome.family == "binomial"
    # Sums of one sign have only relative rounding errors.
    sums = response_sums(problem.y, total_weights(problem), is_binomial)
    return read_only(np.array([min(sums)] if is_binomial else sums))


def response_facts(recipe: Recipe, totals: Floats | None) -> Facts:
    family = recipe.outcome.family
    facts: dict[tuple[Any, ...], Any] = {("family",): family}
    if recipe.formula:
        facts["response",] = recipe.response
    names = ["rarer class's count"] if family == "binomial" else ["sum of |y|", "sum of sqrt(|y|)"]
    values = [] if totals is None else totals.ravel().tolist()
    return facts | {(name,): value for name, value in zip(names, values, strict=False)}
