"""Learn the constants of scale() and poly() from batches.

Both depend only on a column's first few moments. A Gauss quadrature rule has the same moments in
a handful of weighted points, and two rules merge by pooling their points.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._input.functions import options, width
from oddsmith._input.syntax import Node, spell
from oddsmith._matrix import Floats


class Rule(NamedTuple):
    """Points at `origin + points`, which keep moments up to the power `2 * size - 1`."""

    origin: float
    points: Floats
    counts: Floats
    size: int

    @staticmethod
    def of(call: Node, x: Floats) -> Rule:
        return Rule(float(x[0]), x - x[0], np.ones(len(x)), width(call) + 1).reduced()

    def merged(self, other: Rule) -> Rule:
        points = np.concatenate([self.points, other.points + (other.origin - self.origin)])
        counts = np.concatenate([self.counts, other.counts])
        return self._replace(points=points, counts=counts).reduced()

    def reduced(self) -> Rule:
        if len(np.unique(self.points[:1000])) <= self.size:
            points, codes = np.unique(self.points, return_inverse=True)
            counts = np.bincount(codes, self.counts).astype(np.float64)
            self = self._replace(points=points, counts=counts)
            if len(points) <= self.size:
                return self
        centres, norms = self.recurrence(self.size)
        points, vectors = np.linalg.eigh(np.diag(centres) + np.diag(norms[:-1], -1))
        return self._replace(points=points, counts=self.counts.sum() * vectors[0] ** 2)

    def recurrence(self, steps: int) -> tuple[Floats, Floats]:
        """Lanczos' method: the coefficients that generate the orthonormal polynomials."""
        unit = float(np.abs(self.points).max()) or 1.0
        x, basis = self.points / unit, [np.sqrt(self.counts / self.counts.sum())]
        centres, norms = np.zeros((2, steps))
        for k in range(steps):
            following = x * basis[-1]
            centres[k] = (following * basis[-1]).sum()
            for earlier in 2 * basis:
                following -= (following * earlier).sum() * earlier
            norms[k] = math.sqrt(np.square(following).sum())
            basis.append(following / (norms[k] or 1))
        return unit * centres, unit * norms

    def constants(self, call: Node) -> tuple[float, ...]:
        """Return what `learn_constants` would for the whole column."""
        degree, n_rows = self.size - 1, round(float(self.counts.sum()))
        centres, norms = self.recurrence(degree)
        mean = self.origin + float(centres[0])
        if call.value == "poly":
            if len(self.points) <= degree:
                raise ValueError(
                    f"{spell(call)} needs more than {degree} distinct values, "
                    f"but there are {len(self.points)}"
                )
            pairs = np.column_stack([centres - (mean - self.origin), norms])
            return mean, math.sqrt(n_rows), *pairs.ravel().tolist()
        center, scale = options(call).values()
        center = mean if center is True else float(center)
        if scale is True:
            spread = math.hypot(norms[0], centres[0] - (center - self.origin))
            scale = (
                spread * math.sqrt(n_rows / max(n_rows - 1, 1)) * (norms[0] > 0 or center != mean)
            )
        elif scale is False:
            scale = 1.0
        if not 0 < scale < math.inf:
            raise ValueError(f"{spell(call)} needs values with a positive, finite spread")
        return center, float(scale)
