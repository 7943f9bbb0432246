"""Find out whether the likelihood has no finite maximum, and prove it.

A *margin* is how far a direction in coefficient space moves a row towards its observed outcome
and away from one other. The data are separated if some direction has no negative margin and at
least one positive. Those outcomes then get probability zero in the limit, and the rest of the data
decides every coefficient that it can.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith._glm.basis import null_vectors
from oddsmith._kernels import loss as losses
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.estimate import Basis
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.passes import moments, multiply
from oddsmith._matrix import Floats, Mask

_VANISHING = 1e-4  # A fitted probability below this may be on its way to zero.
_IMPOSSIBLE = -1e30  # An offset that rules a class out.
MARGIN_NOISE = 1e-9


class Separation(NamedTuple):
    """Directions are flat coefficient vectors. `direction` moves separated rows by well over 1."""

    outcomes: Mask
    direction: Floats
    unidentified: Floats  # A row for each direction that the remaining data does not see.
    frozen: Mask  # Coordinates that, held at zero, leave the rest identified.
    loss: losses.Loss  # Of the remaining data.


class RowMargins:
    """Each row has one margin. A row that is not at an end of the range must not move at all."""

    def __init__(self, loss: losses.Loss) -> None:
        self.loss = loss
        y = loss.response
        rises = (y == 1) & (not isinstance(loss, losses.Poisson))
        self.sign = np.where(rises, 1.0, -1.0)
        self.counted = (
            np.ones(len(y), np.bool_) if loss.row_weights is None else loss.row_weights > 0
        )
        self.movable: Mask = (self.counted & (rises | (y == 0)))[None]

    def margins(self, moves: Floats) -> Floats:
        return moves * self.sign * self.counted

    def vanishing(self, eta: Floats) -> Mask:
        unweighted = type(self.loss)(self.loss.response, None, self.loss.row_offset)
        is_tiny: Mask = np.abs(unweighted.derivatives(eta)[1]) < _VANISHING
        return self.movable & is_tiny

    def without(self, outcomes: Mask, keep_offset: bool) -> losses.Loss:
        loss = self.loss
        weights = np.where(outcomes[0], 0.0, 1.0 if loss.row_weights is None else loss.row_weights)
        return type(loss)(loss.response, weights, loss.row_offset if keep_offset else None)


class ClassMargins:
    """Each row has a margin against every class."""

    def __init__(self, loss: losses.Loss) -> None:
        self.loss = loss
        self.observed = loss.response.astype(np.intp)[None]
        self.movable: Mask = np.arange(loss.n_outputs + 1)[:, None] != self.observed
        if loss.row_weights is not None:
            self.movable &= loss.row_weights > 0

    def margins(self, moves: Floats) -> Floats:
        moves = np.vstack([np.zeros(moves.shape[1]), moves])
        return np.where(self.movable, np.take_along_axis(moves, self.observed, 0) - moves, 0)

    def vanishing(self, eta: Floats) -> Mask:
        eta = np.vstack([np.zeros(eta.shape[1]), eta])
        if self.loss.row_offset is not None:
            eta += self.loss.row_offset
        is_tiny: Mask = eta - eta.max(axis=0) < np.log(_VANISHING)
        return self.movable & is_tiny

    def without(self, outcomes: Mask, keep_offset: bool) -> losses.Loss:
        loss = self.loss
        offset = loss.row_offset if keep_offset and loss.row_offset is not None else 0.0
        ruled_out = np.where(outcomes, _IMPOSSIBLE, offset)
        return losses.Multinomial(loss.response, loss.row_weights, ruled_out, len(outcomes), True)


class _Search:
    def __init__(self, basis: Basis, loss: losses.Loss) -> None:
        design = self.design = basis.design
        self.shape = loss.n_outputs, design.n_columns
        weights = np.ones(design.n_rows) if loss.row_weights is None else loss.row_weights
        rounding = 1e-18 * moments(design, weights)[1]
        rounding[: design.n_columns - basis.n_computed] = 0
        self.rounding = np.tile(rounding, loss.n_outputs)
        self.rows = ClassMargins(loss) if loss.coupled else RowMargins(loss)

    def margins(self, direction: Floats) -> Floats:
        return self.rows.margins(multiply(self.design, direction.reshape(self.shape)))

    def unseen(self, outcomes: Mask) -> tuple[Floats, Mask]:
        """Find the directions that move nothing but `outcomes`, and a coordinate for each."""
        likelihood = Likelihood(self.design, self.rows.without(outcomes, keep_offset=False))
        hessian = likelihood.derivatives(np.zeros(self.shape))[2]
        vanished = np.diagonal(hessian) <= self.rounding
        hessian[vanished] = hessian[:, vanished] = 0
        factor = factor_with_gaps(hessian, 1e-11, self.design.n_threads)
        gaps = np.diagonal(factor) == 0
        return null_vectors(factor, np.flatnonzero(gaps)), gaps

    def certified(self, direction: Floats, suspects: Mask) -> tuple[Mask, Floats] | None:
        """Check a direction against all of the data, and return the outcomes it separates."""
        margins = self.margins(direction)
        noise = MARGIN_NOISE * margins.max()
        outcomes = suspects & (margins > noise)
        residue = np.abs(margins[~outcomes]).max(initial=0)
        if not outcomes.any() or residue > noise:
            return None
        least = margins[outcomes].min()
        return outcomes, direction / np.sqrt(least * max(residue, 1e-15 * margins.max()))

    def widest_direction(self, directions: Floats, suspects: Mask) -> Floats:
        """Combine `directions` to give as many suspects as possible a margin of 1."""
        from scipy import sparse
        from scipy.optimize import linprog

        columns, scales = [], np.empty(len(directions))
        for j, direction in enumerate(directions):
            margins = self.margins(direction)[suspects]
            scales[j] = np.abs(margins).max() or 1
            margins[np.abs(margins) < 1e-12 * scales[j]] = 0
            columns.append(sparse.csc_array(margins[:, None] / scales[j]))
        table = sparse.hstack(columns, format="csr")
        table = table[np.diff(table.indptr) > 0]
        n_rows, n_free = table.shape
        result = linprog(  # type: ignore[call-overload]  # The stubs lack sparse matrices.
            np.repeat([0.0, -1.0], [n_free, n_rows]),
            A_ub=sparse.hstack([-table, sparse.eye_array(n_rows)]),
            b_ub=np.zeros(n_rows),
            bounds=np.repeat([[-np.inf, np.inf], [0, 1]], [n_free, n_rows], axis=0),
        )
        found = result.x is not None and result.fun < -0.5
        widest: Floats = (result.x[:n_free] / scales if found else 0 * scales) @ directions
        return widest


def find_separation(
    basis: Basis, loss: losses.Loss, coef: Floats, known: Separation | None
) -> Separation | None:
    """Examine the outcomes that `coef`, from a fit that did not settle, nearly rules out."""
    search = _Search(basis, loss)
    suspects = search.rows.vanishing(multiply(basis.design, coef))
    if known is not None:
        suspects |= known.outcomes
    directions, gaps = search.unseen(suspects)
    if not gaps.any():
        return None
    # The way that the iterations were heading is usually a certificate already.
    found = search.certified(coef.ravel()[gaps] @ directions, suspects)
    if found is None or (known is not None and (known.outcomes & ~found[0]).any()):
        found = search.certified(search.widest_direction(directions, suspects), suspects)
    if found is None or (known is not None and (found[0] == known.outcomes).all()):
        return None
    outcomes, direction = found
    if (outcomes != suspects).any():
        directions, gaps = search.unseen(outcomes)
    return Separation(outcomes, direction, directions, gaps, search.rows.without(outcomes, True))
