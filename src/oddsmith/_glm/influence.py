"""Each row's score and leverage at an optimum, in the coordinates that it was solved in."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._families import find_family
from oddsmith._glm.estimate import Estimate
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats

_BATCH = 6
CERTAIN = 1 - 1e-10  # A leverage above this is 1, but for rounding.


def predictor_covariances(design: Design, root: Floats) -> Floats:
    """Return the covariance of each row's linear predictors, shaped (output, output, row).

    Summing squares along the root's columns loses half as many digits as x' cov x would.
    """
    n_outputs = len(root) // design.n_columns
    require_memory(32 * n_outputs**2 * design.n_rows, "a covariance for each row")
    total = np.zeros((n_outputs, n_outputs, design.n_rows))
    for start in range(0, root.shape[1], _BATCH):
        directions = np.ascontiguousarray(root[:, start : start + _BATCH].T)
        along = multiply(design, directions.reshape(-1, design.n_columns))
        along = along.reshape(len(directions), n_outputs, design.n_rows)
        total += np.einsum("dki,dmi->kmi", along, along)
    return total


class Influence:
    """`score` has a row for each output, and includes the weights. Separated rows have none."""

    def __init__(self, found: Estimate) -> None:
        assert found.root is not None
        self.design, self.loss, self.root = found.basis.design, found.loss, found.root
        self.eta = multiply(self.design, found.coef)
        _, slope, self.curvature = self.loss.derivatives(self.eta, True)
        self.score = np.negative(slope, out=slope)

    @cached_property
    def spread(self) -> Floats:
        return predictor_covariances(self.design, self.root)

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix; for classes, the trace of each row's block."""
        if not self.loss.coupled:
            trace: Floats = self.curvature[0] * self.spread[0, 0]
            return trace
        root = self._curvature_root()
        traces: Floats = np.einsum("ikc,ikc->i", root, self.spread.transpose(2, 0, 1) @ root)
        return traces

    def inflated_score(self, power: float, share: Floats | float = 1.0) -> Floats:
        """Divide by (1 - `share` * leverage) to the power 1 or 1/2; NaN where that is 0."""
        if not self.loss.coupled:
            return self.score / _complement(self.leverage() * share) ** power
        root = self._curvature_root() * np.sqrt(share * np.ones(self.loss.n_rows))[:, None, None]
        pulled = root.mT @ self.spread.transpose(2, 0, 1)
        leverages, axes = np.linalg.eigh(pulled @ root)
        rest = _complement(leverages)
        # This is ((1 - h)^-power - 1) / h, written so that h = 0 does no harm.
        gain = 1 / (rest if power == 1 else rest + np.sqrt(rest))
        along = axes.mT @ (pulled @ self.score.T[..., None])
        inflated: Floats = self.score + (root @ (axes @ (gain[..., None] * along)))[..., 0].T
        return inflated

    def _curvature_root(self) -> Floats:
        """Return F, shaped (row, output, class), with F F' a row's multinomial information."""
        loss = self.loss
        eta = np.vstack([np.zeros(loss.n_rows), self.eta])
        if loss.row_offset is not None:
            eta += loss.row_offset
        shares = find_family("multinomial").mean(eta).T
        weighted = shares if loss.row_weights is None else shares * loss.row_weights[:, None]
        root: Floats = (np.eye(len(eta))[1:] - shares[:, 1:, None]) * np.sqrt(weighted)[:, None]
        return root


def _complement(leverage: Floats) -> Floats:
    return np.where(leverage < CERTAIN, 1 - leverage, np.nan)
