"""Cross-validation of any family of fits that have one linear predictor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith._families import Family, find_family, total_weights
from oddsmith._input import Problem
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats, Matrix
from oddsmith._resampling import Folds, Metric, mean_and_se, subset, training_problem
from oddsmith._resampling.recode import recoder


def single_output_family(name: str, link: str | None) -> Family:
    family = find_family(name, link)
    if family.name == "multinomial":
        raise ValueError("family must be 'binomial', 'gaussian' or 'poisson' for this method")
    return family


def held_out_scores(
    problem: Problem,
    data: Any,
    family: Family,
    folds: Folds,
    metric: Metric,
    predict: Callable[[Problem, Matrix], Floats],
    folds_at_once: int,
) -> tuple[Floats, Floats]:
    """Return the mean and standard error of each fit that every fold reached.

    `predict(training, held_out)` gives a row of linear predictors, without offset, for each fit.
    """
    recode, sizes = recoder(problem, data), folds.sums(total_weights(problem))

    def score(fold: int) -> Floats:
        training = training_problem(problem, folds, fold)
        coded = problem
        if recode is not None:
            training = recode(training)
            coded = training._replace(weights=problem.weights)
        test = subset(coded, folds.test[fold])
        eta = predict(training, test.matrix)
        eta = eta if test.offset is None else eta + test.offset
        return metric.score(family, test.y, total_weights(test), eta[:, None])

    scores = parallel_map(score, np.flatnonzero(sizes).tolist(), folds_at_once)
    reached = min(map(len, scores))
    return mean_and_se(np.array([row[:reached] for row in scores]), sizes[sizes > 0])
