"""Penalised fits along a grid of lambdas."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._families import Family
from oddsmith._input import Recipe
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Frozen, Model, read_only
from oddsmith._penalised.penalty import read_number

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Path(Frozen):
    """A solution for each lambda. It holds no training rows.

    Attributes
    ----------
    lam : ndarray
        The grid, falling.
    deviance : ndarray
        On the training data, at each lambda.
    optimality : ndarray
        The solver's estimate of how far each objective is above its minimum, relatively.
    """

    lam: Floats
    recipe: Recipe
    l1_ratio: float
    deviance: Floats
    null_deviance: float
    optimality: Floats
    _family: Family
    # The arrays of `coef`, which is assembled on demand so that fitting does not load SciPy.
    _values: Floats
    _positions: Indices
    _starts: Indices

    @property
    def names(self) -> tuple[str, ...]:
        return self.recipe.names

    @cached_property
    def coef(self) -> csr_array[np.float64]:
        """A row per lambda, aligned with `names`. Multinomial: each name's classes in turn."""
        from scipy.sparse import csr_array

        shape = len(self.lam), int(np.prod(self._shape))
        coef = csr_array((self._values, self._positions, self._starts), shape=shape)
        for array in (coef.data, coef.indices, coef.indptr):
            read_only(array)
        return coef

    def at(self, lam: float) -> Model:
        """Return the model at a lambda of the grid. Nothing is interpolated."""
        lam = read_number(lam, "lam", 0, np.inf)
        nearest = int(np.abs(self.lam - lam).argmin())
        if abs(self.lam[nearest] - lam) > 1e-9 * lam:
            raise ValueError(
                f"lam={lam!r} is not on the path; the nearest is {float(self.lam[nearest])!r}. "
                "om.elastic_net fits any lambda"
            )
        return self._model(nearest)

    def predict(self, data: Any, type: str = "response") -> NDArray[Any]:
        return np.stack([self._model(i).predict(data, type) for i in range(len(self.lam))], axis=1)

    @property
    def _shape(self) -> tuple[int, ...]:
        width = self.recipe.n_columns + self.recipe.intercept
        is_multinomial = self._family.name == "multinomial"
        return (width, len(self.recipe.outcome.classes or ())) if is_multinomial else (width,)

    def _model(self, index: int) -> Model:
        coef, row = np.zeros(self._shape), slice(*self._starts[index : index + 2])
        coef.flat[self._positions[row]] = self._values[row]
        return Model(read_only(coef), self.recipe, self._family)
