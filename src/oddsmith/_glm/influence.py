"""Each row's score and leverage at an optimum, in the coordinates that it was solved in."""

from __future__ import annotations

import numpy as np

from oddsmith._families import find_family
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import Estimate
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.spread import predictor_covariances
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats

CERTAIN = 1 - 1e-10  # A leverage above this is 1, but for rounding.


class Influence:
    """`score` has a row for each output, and includes the weights. Separated rows have none."""

    def __init__(self, design: Design, loss: Loss, eta: Floats, root: Floats) -> None:
        self.design, self.loss, self.eta, self.root = design, loss, eta, root
        self.value, slope, self.curvature = loss.derivatives(eta, True)
        self.score = np.negative(slope, out=slope)

    @staticmethod
    def at(found: Estimate) -> Influence:
        assert found.root is not None
        design = found.basis.design
        return Influence(design, found.loss, multiply(design, found.coef), found.root)

    @lazy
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
            rest = _complement(self.leverage() * share)
            return self.score / (rest if power == 1 else np.sqrt(rest))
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
    rest = 1 - leverage
    rest[leverage >= CERTAIN] = np.nan
    return rest
