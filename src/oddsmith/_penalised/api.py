"""`elastic_net` and `path`: from a user's arguments to a result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from oddsmith._families import Family, find_family
from oddsmith._input import prepare
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats
from oddsmith._model import Model, read_only
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.path import Path
from oddsmith._penalised.penalty import read_number, read_penalty
from oddsmith._penalised.solver import Solver, Stretch

PATH_TOLERANCE = 1e-7
# One more step settles a single fit's coefficients too, and costs little beside reaching it.
SINGLE_TOLERANCE = 1e-13


def elastic_net(
    X: Any,
    y: Any,
    *,
    lam: float,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **data: Any,
) -> Model:
    """Fit at one lambda."""
    distribution, lam = find_family(family, link), read_number(lam, "lam", 0, np.inf)
    problem = prepare(X, y, family=family, every_level=True, **data)
    penalty = read_penalty(problem.recipe, l1_ratio, penalty_factor, lower, upper, standardize)
    solver = Solver(Objective(problem, distribution, penalty, thread_count(n_threads)))
    lams = np.array([lam])
    return assemble(solver, distribution, lams, solver.follow(lams, SINGLE_TOLERANCE))._model(0)


def path(
    X: Any,
    y: Any,
    *,
    lam: Any = None,
    n_lam: int = 100,
    lam_min_ratio: float | None = None,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **data: Any,
) -> Path:
    """Fit along a grid of lambdas."""
    distribution = find_family(family, link)
    problem = prepare(X, y, family=family, every_level=True, **data)
    penalty = read_penalty(problem.recipe, l1_ratio, penalty_factor, lower, upper, standardize)
    solver = Solver(Objective(problem, distribution, penalty, thread_count(n_threads)))
    if lam is None:
        if lam_min_ratio is None:
            lam_min_ratio = 1e-2 if problem.matrix.n_rows <= problem.matrix.n_columns else 1e-4
        lams = (solver.lam_max or 1.0) * lam_min_ratio ** (np.arange(n_lam) / max(n_lam - 1, 1))
    else:
        lams = np.unique(np.asarray(lam, np.float64))[::-1].copy()
    return assemble(solver, distribution, lams, solver.follow(lams, PATH_TOLERANCE))


def assemble(solver: Solver, family: Family, lams: Floats, stretches: Iterable[Stretch]) -> Path:
    objective = solver.objective
    problem, n_outputs = objective.problem, objective.loss.n_outputs
    parts = []
    for columns, coef, loss, excess in stretches:
        rows = objective.to_user(columns, coef).reshape(len(loss), len(columns) * n_outputs)
        is_nonzero = rows != 0
        positions = (columns[:, None] * n_outputs + np.arange(n_outputs)).ravel()
        positions = np.broadcast_to(positions, rows.shape)[is_nonzero]
        parts.append((rows[is_nonzero], positions, is_nonzero.sum(axis=1), loss, excess))
    values, positions, counts, loss, excess = map(np.concatenate, zip(*parts, strict=True))
    floor = family.floor(problem)
    return Path(
        read_only(lams),
        problem.recipe,
        objective.penalty.l1_ratio,
        read_only(2 * np.maximum(loss - floor, 0)),
        2 * max(solver.null_loss - floor, 0),
        read_only(excess),
        family,
        read_only(values),
        read_only(positions),
        read_only(np.concatenate([[0], counts.cumsum()])),
    )
