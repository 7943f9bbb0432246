"""Maximise a likelihood over batches, in as few passes as the data allows."""

from __future__ import annotations

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._glm.persevere import persevere, run_damped
from oddsmith._glm.separation import Separation
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import MAX_INFLATION, Basis, Estimate
from oddsmith._kernels.newton import Status
from oddsmith._matrix import Floats
from oddsmith._streaming.basis import orthogonalise
from oddsmith._streaming.newton import Attempt, null_fit
from oddsmith._streaming.pieces import Coordinates
from oddsmith._streaming.separation import Proof, prove_separation
from oddsmith._streaming.start import rough_fit
from oddsmith._streaming.stream import Stream


def estimate(stream: Stream) -> tuple[Estimate, Coordinates, Proof | None]:
    """The estimate's basis and loss are those of the sample."""
    sample, loss = stream.sample, stream.target.loss
    size = (sample.matrix.n_columns + sample.recipe.intercept) * loss.n_outputs
    require_memory(96 * size**2, f"an unpenalised fit of {size:,} coefficients")
    design = Design(
        sample.matrix, sample.recipe.intercept, stream.n_threads, True, loss.row_weights
    )
    basis = Basis(sample.matrix, design)
    coordinates = Coordinates(stream.family, design.shift, stream.target.level)
    attempt = Attempt(stream, coordinates, design, _rough_start(stream, basis))
    value = attempt.sums(attempt.coef.ravel(), False)[0]
    null, null_value = null_fit(stream, coordinates)
    if not (loss.quadratic or value <= 1.01 * null_value):
        attempt.coef[:] = null
    proof, separation = None, None
    if not attempt.run() or attempt.inflation > MAX_INFLATION:
        basis, attempt, proof = _with_care(stream, basis, attempt)
    if proof is not None:
        separation = Separation(np.zeros(0, np.bool_), *proof[:3], loss)
    value, iterations = attempt.newton.value, attempt.newton.iterations + 1
    found = Estimate(
        basis, loss, attempt.coef, attempt.root, value, null_value, iterations, separation
    )
    return found, attempt.coordinates, proof


def _rough_start(stream: Stream, basis: Basis) -> Floats:
    return rough_fit(stream.sample._replace(matrix=basis.matrix), stream.family, stream.n_threads)


def _with_care(
    stream: Stream, first: Basis, attempt: Attempt
) -> tuple[Basis, Attempt, Proof | None]:
    """Deal with aliased columns, ill-conditioning and separation."""
    basis, coordinates, squares = orthogonalise(stream, first, attempt.coordinates)
    rounding = 1e-18 * squares * (np.arange(len(squares))[::-1] < basis.n_computed)
    proof: Proof | None = None

    def without_separated(attempt: Attempt) -> Attempt | None:
        nonlocal proof
        if stream.target.loss.quadratic:
            return None
        if (found := prove_separation(stream, attempt.coordinates, attempt.coef, rounding)) is None:
            return None
        # Taking out what the remaining rows cannot see leaves their fit as it is.
        proof, unseen = found, attempt.coef.ravel()[found.frozen] @ found.unidentified
        coef = attempt.coef - unseen.reshape(attempt.coef.shape)
        return Attempt(stream, found.coordinates, basis.design, coef, found.frozen)

    if basis is not first:
        attempt = Attempt(stream, coordinates, basis.design, _rough_start(stream, basis))
        run_damped(attempt, True)
    elif attempt.status == Status.SINGULAR:
        run_damped(attempt, True)
    attempt = persevere(attempt, True, without_separated)
    return basis, attempt, proof
