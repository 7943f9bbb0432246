"""Where each row falls on its curve, for the results that need more than class totals."""

from __future__ import annotations

import numpy as np

from oddsmith._evaluate.inputs import Scores
from oddsmith._matrix import Floats, Indices


def points_of_rows(scores: Scores) -> tuple[Floats, Indices]:
    """Return the thresholds of the curve, and the number of the point that each row joins."""
    distinct, ranks = np.unique(scores, return_inverse=True)
    return np.append(np.inf, distinct[::-1] + 0.0), len(distinct) - ranks
