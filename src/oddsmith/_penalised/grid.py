"""The lambdas to solve: the user's own, or a log-spaced fall from the largest that matters."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from oddsmith._families import total_weights
from oddsmith._input import Problem
from oddsmith._matrix import Floats
from oddsmith._options import read_count, read_number, read_numbers

_MAX_LAMBDAS = 100_000


class OpenRatio(float):
    """A `lam_min_ratio` that the user did not choose, so cross-validation may go below it."""


class Grid(NamedTuple):
    given: Floats | None
    n_lam: int
    min_ratio: float | None
    max_nonzero: int | None
    may_grow: bool = False

    def lams(self, lam_max: float, problem: Problem) -> Floats:
        if self.given is not None:
            return self.given
        ratio, weights = self.min_ratio, total_weights(problem)
        if ratio is None:
            # Copies of a row do not make an exact fit any harder, so they count once.
            n_rows = len(problem.y) if weights is None else np.count_nonzero(weights)
            ratio = 1e-2 if n_rows <= problem.matrix.n_columns else 1e-4
        step = math.log(ratio) / max(self.n_lam - 1, 1)
        return np.asarray(lam_max * np.exp(np.arange(self.n_lam) * step))


def read_grid(lam: Any, n_lam: Any, lam_min_ratio: Any, max_nonzero: Any) -> Grid:
    may_grow = lam is None and (lam_min_ratio is None or isinstance(lam_min_ratio, OpenRatio))
    n_lam = read_count(n_lam, "n_lam", 1, _MAX_LAMBDAS)
    if max_nonzero is not None:
        max_nonzero = read_count(max_nonzero, "max_nonzero", 0)
    if lam_min_ratio is not None:
        lam_min_ratio = read_number(lam_min_ratio, "lam_min_ratio", 0, 1)
        if lam_min_ratio in (0, 1):
            raise ValueError(f"lam_min_ratio must be above 0 and below 1, not {lam_min_ratio:g}")
    if lam is not None:
        if lam_min_ratio is not None or n_lam != 100:
            raise ValueError("n_lam and lam_min_ratio have no effect when lam gives the grid")
        lam = read_numbers(lam, "lam", 0, math.inf)
        if np.count_nonzero(lam[1:] >= lam[:-1]):
            lam = np.unique(lam)[::-1].copy()
    return Grid(lam, n_lam, lam_min_ratio, max_nonzero, may_grow)
