"""Random splits and bootstrap samples, of rows or of whole groups."""

from __future__ import annotations

from numbers import Real

import numpy as np

from oddsmith._input import Problem
from oddsmith._matrix import Indices
from oddsmith._resampling.folds import Folds, check_folds, numbered


def units_of(problem: Problem) -> tuple[Indices, Indices]:
    """Return the rows that have weight, and the number of each one's group, or else its own."""
    live = np.arange(len(problem.y)) if problem.weights is None else np.flatnonzero(problem.weights)
    groups = problem.aligned.get("groups")
    units = np.arange(len(live)) if groups is None else numbered(groups[live])
    if not units.any():
        raise ValueError("resampling needs at least 2 rows or groups")
    return live, units


def random_folds(
    problem: Problem, repeats: int, test_size: float | None, seed: int, stratify: bool
) -> Folds:
    """Hold out a share `test_size`, or if it is None, what a bootstrap sample misses."""
    if test_size is not None and not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise ValueError(f"test_size must lie between 0 and 1, not {test_size!r}")
    live, units = units_of(problem)
    strata = [np.arange(units.max() + 1)]
    if stratify and problem.classes and problem.trials is None and "groups" not in problem.aligned:
        strata = [np.flatnonzero(problem.y[live] == k) for k in range(len(problem.classes))]
    if max(map(len, strata)) < 2:
        raise ValueError("every class has one row, so none can be held out")
    rng, counts = np.random.default_rng(seed), np.empty(units.max() + 1, np.intp)
    train: list[Indices] = []
    test: list[Indices] = []
    while len(test) < repeats:
        for members in strata:
            size = len(members)
            if test_size is None:
                counts[members] = np.bincount(rng.integers(size, size=size), minlength=size)
            else:
                held = min(max(round(test_size * size), 1), size - 1)
                counts[members] = rng.permutation(size) >= held
        if not counts.all():
            train.append(live.repeat(counts[units]))
            test.append(live[counts[units] == 0])
    folds = Folds(test, train, len(problem.y))
    check_folds(folds, problem)
    return folds
