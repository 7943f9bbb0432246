"""Maximise a likelihood: at full speed, and with more care once the iterations give cause."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError
from oddsmith._glm.basis import by_columns, orthogonalise, refuse_extreme
from oddsmith._glm.persevere import persevere, run_damped
from oddsmith._glm.separation import Separation, find_separation
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernels.attempt import Attempt
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import Basis, Estimate, first_estimate
from oddsmith._kernels.newton import Status
from oddsmith._kernels.passes import moments
from oddsmith._kernels.target import Target
from oddsmith._matrix import Floats
from oddsmith._results import read_only


def estimate(
    problem: Problem, target: Target, *, firth: bool, want_root: bool, n_threads: int
) -> Estimate:
    """Return an estimate whose design can read any choice of its columns."""
    found, doubtful = first_estimate(problem, target, firth, want_root, n_threads, False, False)
    return found if doubtful is None else estimate_again(problem, found, doubtful, firth, want_root)


def estimate_again(
    problem: Problem, found: Estimate, doubtful: Attempt, firth: bool, want_root: bool
) -> Estimate:
    """Go on from what `first_estimate` could not vouch for."""
    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    basis, last, separation = _with_care(problem, found.basis, doubtful, firth, want_root)
    return Estimate(
        basis, last.loss, last.coef, last.root, last.value, found.null_value, last.iterations,
        separation,
    )  # fmt: skip


def _with_care(
    problem: Problem, first_basis: Basis, attempt: Attempt, firth: bool, want_root: bool
) -> tuple[Basis, Attempt, Separation | None]:
    """Deal with aliased columns, ill-conditioning and separation."""
    loss = attempt.loss
    first_basis = by_columns(first_basis, loss.row_weights)
    basis = orthogonalise(first_basis, problem.recipe, loss.row_weights)
    separation: Separation | None = None

    def without_separated(attempt: Attempt) -> Attempt | None:
        nonlocal separation
        if loss.quadratic or firth:
            return None
        if (found := find_separation(basis, loss, attempt.coef, separation)) is None:
            return None
        separation = found
        return Attempt(basis.design, found.loss, 0.0, firth, found.frozen)

    if basis.design is not attempt.likelihood.design or attempt.status == Status.SINGULAR:
        attempt = run_damped(Attempt(basis.design, loss, attempt.start, firth), want_root)
    try:
        attempt = persevere(attempt, want_root, without_separated)
    except ConvergenceError:
        refuse_extreme(first_basis, problem.recipe, np.ones(first_basis.design.n_columns, bool))
        raise
    return basis, attempt, separation


def mark_irregular(fields: dict[str, Any], found: Estimate, problem: Problem) -> None:
    """Among a Fit's fields, make aliased coefficients NaN and separated ones infinite."""
    fields["_finite"] = coef = fields["coef"]
    if found.separation is not None:
        direction, is_free = (each.T.reshape(coef.shape) for each in limits(found, problem))
        coef = np.where(is_free, np.copysign(np.inf, direction), coef)
        fields["_direction"] = read_only(direction)
    if found.basis.aliased is not None:
        coef = np.where(found.basis.aliased, np.nan, coef.T).T
    fields["coef"] = read_only(coef)


def limits(found: Estimate, problem: Problem) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the separating direction in the user's terms, and which coefficients it frees."""
    assert found.separation is not None
    separation, n_outputs = found.separation, len(found.coef)
    vectors = np.vstack([separation.direction, separation.unidentified])
    vectors = found.basis.to_user(vectors.T.reshape(n_outputs, -1, len(vectors)).copy())
    raw = Design(problem.matrix, problem.recipe.intercept, found.basis.design.n_threads)
    counted = np.ones(raw.n_rows) if problem.weights is None else np.sign(problem.weights)
    sizes = np.abs(vectors) * np.sqrt(moments(raw, counted)[1])[:, None]
    is_free = (sizes[..., 1:] > 1e-9 * sizes[..., 1:].max(axis=(0, 1))).any(axis=2)
    return np.where(is_free, vectors[..., 0], 0), is_free
