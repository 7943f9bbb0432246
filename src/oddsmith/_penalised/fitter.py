"""Solve one data set along a grid, by whichever method suits its penalty and shape."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from oddsmith._families import Family
from oddsmith._input import Problem
from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats
from oddsmith._penalised import ridge
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.rotated import Rotated
from oddsmith._penalised.solutions import Solutions, joined
from oddsmith._penalised.solver import Solver

PATH_TOLERANCE = 1e-7
# One more step settles a single fit's coefficients too, and costs little beside reaching it.
SINGLE_TOLERANCE = 1e-13


class Fitter:
    """Each call of `solve` takes falling lambdas, and starts from where the last one ended."""

    def __init__(self, problem: Problem, family: Family, penalty: Penalty, n_threads: int) -> None:
        self.problem, self.family, self.penalty = problem, family, penalty
        self.n_threads = n_threads
        self.objective = Objective(problem, family, penalty, n_threads)

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.objective)

    @property
    def lam_max(self) -> float:
        """Where the default grid starts."""
        top, loss = self.solver.lam_max, self.objective.loss
        if top and self.penalty.l1_ratio == 0 and loss.quadratic:
            # Unlike the lasso's, a ridge lambda means the same in any units of y.
            top /= math.sqrt(2 * self.objective.null_loss / loss.total_weight)
        return top or 1.0

    @cached_property
    def closed_form(self) -> ridge.ClosedForm | None:
        return ridge.ClosedForm(self.objective) if ridge.has_closed_form(self.objective) else None

    @cached_property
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
            is_screened = len(self.objective.free) < len(part.columns) < len(self.objective.kept)
            parts.append(part.trimmed(intercept) if is_screened else part)
        return joined(parts)

    def _follow(self, lams: Floats, tolerance: float) -> Iterator[Solutions]:
        if (method := self._ridge_method(len(lams))) is not None:
            count = np.count_nonzero(method.resolves(lams))
            if count:
                yield method.solve(lams[:count], tolerance)
            if count == len(lams):
                return
            lams = lams[count:]
        for columns, coef, loss, excess in self.solver.follow(lams, tolerance):
            yield Solutions(columns, self.objective.to_user(columns, coef), loss, excess)

    def _ridge_method(self, n_lam: int) -> ridge.ClosedForm | Rotated | None:
        """With more rows than columns, the solver serves all but Gaussian paths."""
        objective = self.objective
        if not ridge.is_reducible(objective):
            return None
        if len(objective.shrunk) > 1.2 * objective.n_counted:
            return self.closed_form or self.rotated
        return self.closed_form if n_lam > 1 or "closed_form" in vars(self) else None
