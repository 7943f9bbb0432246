"""Solve one data set along a grid, by whichever method suits its penalty and shape."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith._families import Family, total_weights
from oddsmith._input import Problem
from oddsmith._kernels.design import Design
from oddsmith._kernels.ridge import ClosedForm, Tall
from oddsmith._lazy import lazy
from oddsmith._matrix import Codes, Floats
from oddsmith._penalised.compress import cross_products
from oddsmith._penalised.objective import Objective, Scales
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.rotated import Rotated, row_space
from oddsmith._penalised.solutions import Solutions, joined
from oddsmith._penalised.solver import Solver

PATH_TOLERANCE = 1e-7
# One more step settles a single fit's coefficients too, and costs little beside reaching it.
SINGLE_TOLERANCE = 1e-13
_MAX_REDUCED = 4000
_MAX_SPARSE_REDUCED = 1500  # Beyond this, passes over sparse columns cost less.
_MAX_BY_ROWS = 600  # Coefficients for which the solver always keeps a Gram matrix.
_SHORT_ROW = 30  # Entries whose outer product costs no more than sorting them into columns.


class Fitter:
    """Each call of `solve` takes falling lambdas, and starts from where the last one ended."""

    def __init__(self, problem: Problem, family: Family, penalty: Penalty, n_threads: int) -> None:
        self.problem, self.family, self.penalty = problem, family, penalty
        self.n_threads = n_threads
        self.is_ridge = penalty.l1_ratio == 0 and not penalty.is_bounded

    @lazy
    def objective(self) -> Objective:
        return Objective(self.problem, self.family, self.penalty, self.n_threads, self._by_rows())

    @lazy
    def scales(self) -> Scales:
        """Those of `objective`, which tall ridge can do without."""
        if not isinstance(tall := vars(self).get("closed_form"), Tall):
            return self.objective
        scales = Scales(self.problem, self.penalty, tall.mean, tall.spread, tall.weight)
        scales.null_loss = tall.null_loss
        return scales

    @lazy
    def solver(self) -> Solver:
        return Solver(self.objective)

    @property
    def lam_max(self) -> float:
        """Where the default grid starts."""
        if (form := self.closed_form) is None:
            top = self.solver.lam_max
        elif isinstance(form, Tall):
            gradient = np.zeros((1, len(self.scales.table)))
            gradient[0, form.shrunk] = form.pulls[0] / form.scales
            top = self.scales.screen(1).top(gradient)
        else:
            top = self.objective.screen(1).top(self.objective.null_gradient)
        if top and self.penalty.l1_ratio == 0 and self.family.name == "gaussian":
            # Unlike the lasso's, a ridge lambda means the same in any units of y.
            top /= math.sqrt(2 * self.scales.null_loss / self.scales.weight)
        return top or 1.0

    @lazy
    def closed_form(self) -> ClosedForm | None:
        if not self.is_ridge or self.family.name != "gaussian":
            return None
        problem = self.problem
        if self._breadth > 1:
            is_plain = self._reduces_rows() and len(self.objective.free) == problem.recipe.intercept
            return row_space(self.objective) if is_plain else None
        if not self._reduces(problem.matrix.n_columns):
            return None
        design, gram = cross_products(problem, self.n_threads)
        tall = Tall(design, gram, problem.recipe.intercept, self.penalty)
        return None if tall.reduced is None else tall

    @lazy
    def rotated(self) -> Rotated:
        return Rotated(self.objective, self.family)

    def plain_design(self) -> Design:
        """The columns as they are, unshifted, for coefficients in the user's terms."""
        return Design(self.problem.matrix, self.problem.recipe.intercept, self.n_threads)

    def solve(self, lams: Floats, tolerance: float, max_nonzero: int | None = None) -> Solutions:
        """Stop short of the first lambda that uses more than `max_nonzero` predictors."""
        intercept, parts = self.problem.recipe.intercept, []
        for part in self._follow(lams, tolerance):
            if max_nonzero is not None:
                too_many = part.in_use(intercept).sum(axis=1) > max_nonzero
                if too_many.any():
                    parts.append(part.part(slice(too_many.argmax())))
                    break
            scales = self.scales
            is_screened = len(scales.free) < len(part.columns) < len(scales.kept)
            parts.append(part.trimmed(intercept) if is_screened else part)
        return joined(parts)

    def _follow(self, lams: Floats, tolerance: float) -> Iterator[Solutions]:
        if (method := self._ridge_method(len(lams))) is not None:
            count = len(lams)
            while count and not method.resolves(lams.item(count - 1)):
                count -= 1
            if count:
                yield self._solve_ridge(method, lams[:count], tolerance)
            if count == len(lams):
                return
            lams = lams[count:]
        for columns, coef, loss, excess in self.solver.follow(lams, tolerance):
            yield Solutions(columns, self.objective.to_user(columns, coef), loss, excess)

    def _solve_ridge(self, method: ClosedForm | Rotated, lams: Floats, tol: float) -> Solutions:
        if isinstance(method, Rotated):
            return method.solve(lams, tol)
        coef, loss, excess, df = method.solve(lams)
        return Solutions(self.scales.kept, coef[:, :, None], loss, excess, df)

    def _ridge_method(self, n_lam: int) -> ClosedForm | Rotated | None:
        """With more rows than columns, the solver serves all but Gaussian paths."""
        if not self.is_ridge:
            return None
        if self._breadth > 1.2 and self._reduces_rows():
            return self.closed_form or self.rotated
        return self.closed_form if n_lam > 1 or "closed_form" in vars(self) else None

    @property
    def _breadth(self) -> float:
        """The columns for each row that has weight."""
        _, n_rows, n_columns = self.problem.matrix
        weights = total_weights(self.problem)
        return n_columns / (n_rows if weights is None else int(np.count_nonzero(weights)))

    def _reduces(self, size: int) -> bool:
        """Whether a matrix of this size is worth reducing."""
        if size > _MAX_REDUCED:
            return False
        if size <= _MAX_SPARSE_REDUCED:
            return size > 0
        return 2 * self.objective.design.n_sparse <= self.objective.design.n_columns

    def _reduces_rows(self) -> bool:
        return self._reduces(self.problem.matrix.n_rows) and len(self.objective.shrunk) > 0

    def _by_rows(self) -> bool:
        """Whether a tall sparse array is best read whole, without picking columns.

        Ridge uses them all, and a Gaussian fit needs just one Gram matrix.
        """
        blocks, n_rows, n_columns = self.problem.matrix
        if len(blocks) != 1 or isinstance(blocks[0], np.ndarray | Codes):
            return False
        X: Any = blocks[0]
        is_cheap = X.format == "csr" and X.nnz <= _SHORT_ROW * n_rows
        return (
            (self.penalty.l1_ratio == 0 or (self.family.name == "gaussian" and is_cheap))
            and self.family.name != "multinomial"
            and n_columns < _MAX_BY_ROWS
            and self._breadth <= 0.25
            and bool(np.all(self.penalty.factor))
        )
