"""A kernel function, and the features that a set of landmarks spans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith._input import take_rows
from oddsmith._kernels.columns import all_at_least
from oddsmith._kernels.kernel_algebra import Factor, independent_rows
from oddsmith._kernels.kernel_values import kernel_values, scaled_rows
from oddsmith._matrix import Floats, Matrix
from oddsmith._penalised.solutions import product

_CHUNK_VALUES = 1 << 21
_DEPENDENT = 1e-10  # A landmark that adds less than this would add mostly rounding.


class Kernel(NamedTuple):
    """exp(-gamma |a - b|^2) if `degree` is 0, else (gamma a'b + coef0)^degree."""

    degree: int
    gamma: float
    coef0: float

    def matrix(self, rows: Floats, centres: Floats | None, n_threads: int) -> Floats:
        """Without `centres`, the packed lower triangle of the rows' own matrix."""
        return kernel_values(rows, centres, *self, None, n_threads)

    def apply(
        self,
        matrix: Matrix,
        shift: Floats,
        scale: Floats,
        centres: Floats,
        coef: Floats,
        n_threads: int,
    ) -> Floats:
        """Evaluate the function that each row of `coef` gives, at rows not yet scaled."""
        values, step = np.empty((len(coef), matrix.n_rows)), max(_CHUNK_VALUES // len(scale), 1)
        for start in range(0, matrix.n_rows, step):
            part = slice(start, start + step)
            chunk = matrix if step >= matrix.n_rows else take_rows(matrix, part)
            rows = scaled_rows(chunk, shift, scale)
            values[:, part] = kernel_values(rows, centres, *self, coef, n_threads)
        if not all_at_least(values, -np.inf):
            raise ValueError(f"the kernel overflows in row {np.isfinite(values).all(0).argmin()}")
        return values

    def diagonal(self, rows: Floats) -> Floats:
        if not self.degree:
            return np.ones(len(rows))
        with np.errstate(over="ignore"):
            values: Floats = (self.gamma * (rows * rows).sum(axis=1) + self.coef0) ** self.degree
        return values


class Landmarks:
    """Those of some rows whose kernel functions are independent, and their own kernel matrix.

    `independence` is about the reciprocal of that matrix's condition number.
    """

    def __init__(self, kernel: Kernel, candidates: Floats, n_threads: int) -> None:
        self.kernel, self.n_threads = kernel, n_threads
        matrix = kernel.matrix(candidates, candidates, n_threads)
        kept, self.independence = independent_rows(matrix, _DEPENDENT)
        self.rows, self.matrix = candidates[kept], matrix.take(kept, 0).take(kept, 1)

    def features(self, rows: Floats) -> Floats:
        """Each landmark's kernel function at `rows`, a row for each landmark."""
        return self.kernel.matrix(self.rows, rows, self.n_threads)

    def orthonormal_features(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return orthonormal functions at `rows`, and the coefficients of each on the landmarks."""
        root = Factor(self.matrix, np.zeros(len(self.rows)), self.n_threads).inverse_root().T
        features = np.empty((len(root), len(rows)))
        for start in range(0, len(rows), 4000):
            part = slice(start, start + 4000)
            features[:, part] = product(root, self.features(rows[part]).T, self.n_threads)
        return features, root
