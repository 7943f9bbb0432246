"""Maximise a likelihood: at full speed, and with more care once the iterations give cause."""

from __future__ import annotations

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._families import Target
from oddsmith._glm.basis import Basis, orthogonalise, refuse_extreme
from oddsmith._glm.persevere import MAX_INFLATION, persevere, run_damped
from oddsmith._glm.separation import Separation, find_separation
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernels.attempt import Attempt
from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.newton import Status
from oddsmith._kernels.passes import moments
from oddsmith._matrix import Floats, Matrix
from oddsmith._results import read_only

_first = itemgetter(0)


class Estimate(NamedTuple):
    """An optimum in the coordinates of `basis.design`.

    `coef` has a row for each output. `root` has a row for each entry of `coef`, and
    `root @ root.T` is the inverse of the information. `loss` leaves out separated outcomes.
    """

    basis: Basis
    loss: Loss
    coef: Floats
    root: Floats | None
    value: float
    null_value: float
    iterations: int
    separation: Separation | None

    def root_for_user(self, root: Floats) -> Floats:
        """Convert, and perhaps overwrite, a root of the covariance of `coef`."""
        if self.basis.transform is None:
            return self.basis.design.unshift(root, root.shape[1])
        root = self.basis.to_user(root.reshape(*self.coef.shape, -1))
        return root.reshape(root.shape[0] * root.shape[1], -1)


def null_intercepts(target: Target) -> Floats | float:
    """Fit the intercepts alone. Without an offset, the target's start is that fit already."""
    loss = target.loss
    if loss.row_offset is None:
        return target.start
    attempt = Attempt(Design(Matrix((), loss.n_rows, 0), True, 1), loss, target.start)
    attempt.newton.watch_divergence = False
    if not attempt.run(want_root=False):
        raise ConvergenceError("the offset is too extreme: even the intercept cannot be fitted")
    return attempt.coef[:, 0]


def estimate(
    problem: Problem,
    target: Target,
    *,
    firth: bool,
    want_root: bool,
    n_threads: int,
    whole: bool = False,
) -> Estimate:
    """With `whole`, the result's design may be one that cannot read a choice of its columns."""
    matrix, loss, intercept = problem.matrix, target.loss, problem.recipe.intercept
    size = (matrix.n_columns + intercept) * loss.n_outputs
    if size > 1000:
        require_memory(
            48 * size**2,
            f"an unpenalised fit of {size:,} coefficients",
            "; om.path and om.elastic_net need no such matrix",
        )
    design = Design(matrix, intercept, n_threads, True, loss.row_weights, whole)
    basis, separation = Basis(matrix, design), None
    start = null_intercepts(target) if intercept else 0.0
    first = last = Attempt(design, loss, start, firth)
    if not first.run(want_root, target.informative) or first.inflation > MAX_INFLATION:
        refuse_non_finite(matrix, problem.recipe, problem.rows)
        basis, last, separation = _with_care(problem, basis, first, start, firth, want_root)
    return Estimate(
        basis, last.loss, last.coef, last.root, last.value, first.null_value, last.iterations,
        separation,
    )  # fmt: skip


def _with_care(
    problem: Problem,
    first_basis: Basis,
    attempt: Attempt,
    start: Floats | float,
    firth: bool,
    want_root: bool,
) -> tuple[Basis, Attempt, Separation | None]:
    """Deal with aliased columns, ill-conditioning and separation."""
    loss = attempt.loss
    first_basis = first_basis.by_columns(loss.row_weights)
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
        attempt = run_damped(Attempt(basis.design, loss, start, firth), want_root)
    try:
        attempt = persevere(attempt, want_root, without_separated)
    except ConvergenceError:
        refuse_extreme(first_basis, problem.recipe, np.ones(first_basis.design.n_columns, bool))
        raise
    return basis, attempt, separation


def public_coefficients(
    found: Estimate, problem: Problem, level: float
) -> tuple[Floats, Floats | None, Floats | None]:
    """Return a Model's `coef`, `_finite` and `_direction`. `level` belongs to the intercept."""
    coef = finite = found.basis.user_coefficients(found.coef)
    if level:
        finite[:, 0] += level
    direction = None
    if found.separation is not None:
        direction, is_free = limits(found, problem)
        coef = np.where(is_free, np.copysign(np.inf, direction), coef)
    if found.basis.aliased is not None:
        coef = np.where(found.basis.aliased, np.nan, coef)
    pick = np.transpose if found.loss.coupled else _first
    return (
        read_only(pick(coef)),
        None if coef is finite else read_only(pick(finite)),
        None if direction is None else read_only(pick(direction)),
    )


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
