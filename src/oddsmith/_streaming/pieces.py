"""One batch in the coordinates that all batches share, so that their sums can be added."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._families import Family, total_weights
from oddsmith._glm.separation import ClassMargins, RowMargins
from oddsmith._input import Problem, take_columns
from oddsmith._kernels import loss as losses
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats, Matrix

_LOSSES = {
    "identity": losses.Gaussian,
    "logit": losses.Logit,
    "probit": losses.Probit,
    "log": losses.Poisson,
}


class Step(NamedTuple):
    """A change of basis: keep some columns, and append combinations of them, less `shift`."""

    shift: Floats
    kept: NDArray[np.bool_]
    combinations: Floats


class Coordinates(NamedTuple):
    """The columns after `steps`, less `shift`, and the response less `level`.

    Outcomes whose margin along `separating` is over 1 are left out of the loss.
    """

    family: Family
    shift: Floats
    level: float
    baseline: bool = True
    steps: tuple[Step, ...] = ()
    separating: Floats | None = None

    def loss_of(self, problem: Problem) -> losses.Loss:
        """Unlike `Family.target`, this accepts rows that are all of one class."""
        y, weights, offset = problem.y, total_weights(problem), problem.offset
        if self.family.name == "multinomial":
            offset = None if offset is None else np.ascontiguousarray(offset.T)
            return losses.Multinomial(y, weights, offset, len(problem.classes or ()), self.baseline)
        if self.family.name == "gaussian":
            y, offset = (y if offset is None else y - offset) - self.level, None
        return _LOSSES[self.family.link](y, weights, offset)


class Piece:
    """A batch's design chooses its own shifts; `local` and `shared` convert to and from them."""

    def __init__(self, problem: Problem, coordinates: Coordinates, n_threads: int) -> None:
        self.problem, self.n_threads = problem, n_threads
        self.loss = self.whole_loss = coordinates.loss_of(problem)
        matrix = problem.matrix
        for shift, kept, combinations in coordinates.steps:
            strong = take_columns(matrix, kept[problem.recipe.intercept :])
            if len(combinations):
                self._read(matrix, shift)
                added = multiply(self.design, self.local(combinations)).T
                width = strong.n_columns + len(combinations)
                strong = Matrix((*strong.blocks, added), matrix.n_rows, width)
            matrix = strong
        self._read(matrix, coordinates.shift)
        if coordinates.separating is not None:
            outcomes = self.margins(coordinates.separating) > 1
            self.loss = self.outcomes.without(outcomes, keep_offset=True)

    @property
    def outcomes(self) -> ClassMargins | RowMargins:
        return ClassMargins(self.loss) if self.loss.coupled else RowMargins(self.loss)

    def margins(self, direction: Floats) -> Floats:
        return self.outcomes.margins(multiply(self.design, self.local(direction)))

    def _read(self, matrix: Matrix, shift: Floats) -> None:
        intercept, weights = self.problem.recipe.intercept, self.loss.row_weights
        self.matrix, self.design = matrix, Design(matrix, intercept, self.n_threads, True, weights)
        self.gap = self.design.shift - shift

    def local(self, coef: Floats) -> Floats:
        """Convert coefficients, to a row for each output of each point."""
        rows = np.array(coef.reshape(-1, len(self.gap)), order="C")
        rows[:, 0] += (rows * self.gap).sum(axis=1)
        return rows

    def shared(self, products: Floats) -> Floats:
        """Convert products with the columns, which lie along the last axis, output by output."""
        if not self.gap.any():
            return products
        rows = products.reshape(-1, len(self.gap))
        return np.asarray(rows + rows[:, :1] * self.gap).reshape(products.shape)

    def shared_square(self, gram: Floats) -> Floats:
        return self.shared(self.shared(gram).T) if self.gap.any() else gram
