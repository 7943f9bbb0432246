"""Predictions under every draw, for a block of rows at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith._families import Family
from oddsmith._input import take_rows, to_dense
from oddsmith._kernels.draw_predictions import predict_each
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats, Matrix

_DENSE_VALUES = 1 << 20
_SORTED_VALUES = 1 << 17


class Predictions(NamedTuple):
    """`terms` has a row of draws for each coefficient. `sigma` is None unless y is Gaussian."""

    terms: Floats
    sigma: Floats | None
    family: Family
    matrix: Matrix
    offset: Floats | None
    n_threads: int

    def means(self) -> Floats:
        return self._filled(np.empty(self.matrix.n_rows), self.family.link)

    def draws(self, type: str, seed: int) -> Floats:
        """By row and draw."""
        link = "identity" if type == "link" else self.family.link
        values = self._filled(np.empty((self.matrix.n_rows, self.terms.shape[1])), link)
        if type == "outcome":
            parts = self._parts(_SORTED_VALUES, max(self.terms.shape))
            parallel_map(
                lambda rows: self._observe(values[rows], seed, rows), parts, self.n_threads
            )
        return values

    def summaries(self, shares: list[float], type: str, seed: int) -> Floats:
        """The draws' mean, standard deviation and quantiles at `shares`, each by row."""
        n_draws = self.terms.shape[1]
        places = np.array(shares) * (n_draws - 1)
        below = places.astype(np.intp)
        above = np.minimum(below + 1, n_draws - 1)
        link = "identity" if type == "link" else self.family.link
        found = np.empty((2 + len(shares), self.matrix.n_rows))

        def summarise(rows: slice) -> None:
            values = self._fill(rows, np.empty((rows.stop - rows.start, n_draws)), link, 1)
            if type == "outcome":
                self._observe(values, seed, rows)
            values.sort()
            low, high = values[:, below], values[:, above]
            found[2:, rows] = (low + (places - below) * (high - low)).T
            found[0, rows] = mean = np.einsum("ij->i", values) / n_draws
            # Squares could overflow.
            unit = np.maximum(np.abs(values[:, [0, -1]]).max(axis=1), 1e-300)
            values -= mean[:, None]
            values *= 1 / unit[:, None]
            found[1, rows] = unit * np.sqrt(np.vecdot(values, values) / (n_draws - 1))

        parallel_map(summarise, self._parts(_SORTED_VALUES, max(self.terms.shape)), self.n_threads)
        return found

    def _parts(self, n_values: int, width: int) -> list[slice]:
        n_rows, step = self.matrix.n_rows, max(n_values // width, 48)
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def _filled(self, out: Floats, link: str) -> Floats:
        for rows in self._parts(_DENSE_VALUES, len(self.terms)):
            self._fill(rows, out[rows], link, self.n_threads)
        return out

    def _fill(self, rows: slice, out: Floats, link: str, n_threads: int) -> Floats:
        part = self.matrix if len(out) == self.matrix.n_rows else take_rows(self.matrix, rows)
        offset = None if self.offset is None else self.offset[rows]
        return predict_each(to_dense(part).T, offset, self.terms, link, out, n_threads)

    def _observe(self, means: Floats, seed: int, rows: slice) -> None:
        """Replace each mean by a new observation."""
        rng = np.random.default_rng([seed, rows.start])
        if self.sigma is None:
            means[:] = rng.random(means.shape) < means
        else:
            means += self.sigma.ravel() * rng.standard_normal(means.shape)
