"""Find columns that nearly, but not exactly, equal another.

Moving weight between two such columns gains so slowly that it looks like convergence.
"""

from __future__ import annotations

import numpy as np

from oddsmith._kernels.passes import correlate
from oddsmith._matrix import Mask
from oddsmith._penalised.objective import Objective

_SAME, _NEAR = 5e-8, 3e-4  # Nearer, there is too little to gain; further, a solver sees it.
_CELL = 0.03


def near_twins(objective: Objective) -> Mask:
    """Mark them among the design's columns, by sorting a few random projections of each."""
    design, shrunk, weights = objective.design, objective.shrunk, objective.loss.row_weights
    probes = np.random.default_rng(0).standard_normal((6, design.n_rows))
    if design.intercept:
        probes -= np.average(probes, 1, weights)[:, None]
    points = correlate(design, probes if weights is None else probes * weights).take(shrunk, axis=1)
    points /= np.copysign(np.sqrt(np.einsum("kj,kj->j", points, points)) + 1e-300, points[0])
    cells = np.rint(points[1:4] / _CELL)
    order = np.argsort(points[0] + 2 * (cells[0] + 100 * cells[1] + 10_000 * cells[2]))
    gaps = np.abs(np.diff(points.take(order, axis=1))).max(axis=0)
    groups = np.r_[0, np.cumsum(gaps > _NEAR)]
    is_suspect = np.zeros(len(groups), np.bool_)
    is_suspect[groups[1:][(gaps > _SAME) & (gaps <= _NEAR)]] = True
    marks = np.zeros(design.n_columns, np.bool_)
    marks[shrunk[order]] = is_suspect[groups]
    return marks
