"""Follow a path: pick candidate columns, solve a batch of lambdas on them, check all the rest.

One matrix product checks a whole batch, which costs little more than checking one lambda.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.descent import Descent
from oddsmith._kernels.passes import correlate
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.objective import Objective

_BATCH = 9
_FEW_COLUMNS = 64  # Up to here, or up to this many values, screening costs more than it saves.
_FEW_VALUES = 100_000
_MAX_SLOTS = 1_000_000  # Coefficients held at once.
_LONGEST_STEP = 0.6  # A longer fall in lambda goes by way of rough solutions in between.
_ROUGH = 1e-3
_NULL_TOLERANCE = 1e-13


class Stretch(NamedTuple):
    """Consecutive solutions. `coef` is by lambda, output and column, in the design's terms."""

    columns: Indices
    coef: Floats
    loss: Floats
    excess: Floats


class Solver:
    """Starts at the fit of the unpenalised columns alone, and remembers the last two solutions."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        design, likelihood = objective.design, objective.likelihood
        self.null_loss = objective.null_loss
        self.descent = Descent(likelihood, objective.table)
        self.lams, self.losses = np.zeros(2), np.full(2, self.null_loss)
        self.coef = np.array([objective.start, objective.start])
        self.gradient = np.array([objective.null_gradient, objective.null_gradient])
        self.usable = np.flatnonzero(objective.usable)
        self.free = np.flatnonzero(objective.usable & ~objective.penalised)
        if len(self.free) > design.intercept:
            self._run(self.free, np.zeros(1), np.array([_NULL_TOLERANCE]), check=False)
            likelihood.value_at(self.coef[1].take(self.free, axis=1), self.free)
            self.coef[0], self.losses[0] = self.coef[1], self.losses[1]
            self.gradient[:] = correlate(design, likelihood.slopes)

        # Each column's pull times `reach` is the lambda at which it would enter, as for glmnet
        # with an l1_ratio of at least 0.001.
        l1_ratio, (l1, l2) = objective.penalty.l1_ratio, objective.table[:, :2].T
        if l1_ratio < 1e-3:
            l1 = l2 * 1e-3 / (1 - l1_ratio)
            l1[design.intercept :] /= objective.scale
        screened = objective.usable & objective.penalised
        self.reach = np.divide(1, l1, out=np.zeros(len(l1)), where=screened)
        self.lam_max = float((objective.pull(self.gradient[1]) * self.reach).max())
        self.lams[:] = self.lam_max
        self.is_dense = l1_ratio < 1e-3

    def follow(self, lams: Floats, tolerance: float) -> Iterator[Stretch]:
        """Solve falling lambdas, none above the last one solved unless all are zero there."""
        at_top = 0 if self.is_dense else int(np.count_nonzero(lams >= self.lam_max * (1 - 1e-12)))
        if at_top and self.lams[1] == self.lam_max:
            coef = np.repeat(self.coef[1:, :, self.free], at_top, axis=0)
            yield Stretch(self.free, coef, np.full(at_top, self.losses[1]), np.zeros(at_top))
            lams = lams[at_top:]
        lams, wanted = self._with_waypoints(lams)
        tolerances = np.where(wanted, tolerance, _ROUGH)
        violators = self.free
        while len(lams):
            columns, count = self._plan(lams, wanted, violators)
            stretch, violators = self._solve(columns, lams[:count], tolerances[:count])
            count = len(stretch.loss)
            if wanted[:count].all():
                yield stretch
            else:
                yield Stretch(columns, *(part[wanted[:count]] for part in stretch[1:]))
            lams, wanted, tolerances = lams[count:], wanted[count:], tolerances[count:]

    def _with_waypoints(self, lams: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        starts = np.concatenate([self.lams[1:], lams[:-1]])
        if self.is_dense or (lams >= _LONGEST_STEP * starts).all():
            return lams, np.ones(len(lams), np.bool_)
        route, wanted = [], []
        for start, lam in zip(starts.tolist(), lams.tolist(), strict=True):
            fall = max(lam / start, 1e-6) if start else 1
            steps = math.ceil(math.log(min(fall, 1)) / math.log(_LONGEST_STEP))
            route += [start * fall ** (step / steps) for step in range(1, steps)] + [lam]
            wanted += [False] * (steps - 1) + [True]
        return np.array(route), np.array(wanted)

    def _plan(
        self, lams: Floats, wanted: NDArray[np.bool_], violators: Indices
    ) -> tuple[Indices, int]:
        """Choose the next batch's length, and the columns that may be needed during it."""
        objective, design = self.objective, self.objective.design
        n_rows, n_columns = design.n_rows, design.n_columns
        longest = max(_MAX_SLOTS // self.coef[0].size, _BATCH)
        everything = self.usable, min(len(lams), longest)
        if self.is_dense or n_columns <= _FEW_COLUMNS or n_rows * n_columns <= _FEW_VALUES:
            return everything
        entry = objective.pull(self.gradient[1]) * self.reach
        # One Gram matrix serves a tall Gaussian path whole, if most columns will be needed anyway.
        if (
            objective.loss.quadratic
            and not design.n_sparse
            and n_columns < min(n_rows, 4000 if wanted.sum() > 1 else 1000)
            and 2 * np.count_nonzero(entry > lams[-1]) > n_columns
        ):
            return everything

        count = int(np.flatnonzero(wanted)[:_BATCH][-1]) + 1
        while count > 1 and lams[count - 1] < 0.4 * lams[0] and wanted[: count - 1].any():
            count = int(np.flatnonzero(wanted[: count - 1])[-1]) + 1
        (earlier, now), end = self.lams, max(lams[count - 1], 1e-9 * self.lam_max)
        # Pulls shrink with lambda or hold steady; the last two solutions say which.
        ahead = min((now - end) / (earlier - now), 12) if earlier > now else 0
        forecast = self.gradient[1] + ahead * (self.gradient[1] - self.gradient[0])
        closeness = np.maximum(objective.pull(forecast) * self.reach / end, entry / max(now, end))
        chosen = closeness > 0.95 - 0.25 * (1 - end / max(now, end))
        active = (self.coef != 0).any(axis=(0, 1))
        room = 4 * np.count_nonzero(active) + max(200, n_columns // 50)
        if np.count_nonzero(chosen) > room:
            chosen[np.argpartition(closeness, -room)[:-room]] = False
        chosen |= active
        chosen[violators] = chosen[self.free] = chosen[self.descent.members()] = True
        if np.count_nonzero(chosen) > 0.5 * n_columns and not design.n_sparse:
            return everything
        return np.flatnonzero(chosen), count

    def _solve(self, columns: Indices, lams: Floats, tolerances: Floats) -> tuple[Stretch, Indices]:
        """Return the solutions that hold for all columns, and the columns that spoil the rest."""
        objective = self.objective
        check = len(columns) < len(self.usable)
        before = self.coef[1].copy(), self.gradient[1].copy(), self.lams[1]
        stretch, gradient, residuals = self._run(columns, lams, tolerances, check)
        if not check:
            return stretch, self.free
        checked = np.flatnonzero(tolerances < _ROUGH)
        residuals = residuals[checked] if len(checked) < len(lams) else residuals
        whole = correlate(objective.design, residuals.reshape(-1, residuals.shape[-1]))
        whole = whole.reshape(len(checked), *self.coef.shape[1:])
        whole[:, :, columns] = gradient[checked]
        entry = objective.pull(whole)
        entry *= self.reach
        entry[:, columns] = 0
        spoilt = entry.max(axis=1) > lams[checked]
        last = int(spoilt.argmax()) if spoilt.any() else len(checked) - 1
        # The path resumes from the first spoilt solution, which is still a good start.
        self.coef[0], self.gradient[0], self.lams[0] = before
        for slot, row in enumerate((last - 1, last)):
            if row >= 0:
                self.coef[slot][:, columns] = stretch.coef[checked[row]]
                self.gradient[slot] = whole[row]
                self.lams[slot], self.losses[slot] = lams[checked[row]], stretch.loss[checked[row]]
        if not spoilt.any():
            return stretch, self.free
        closeness = (entry / np.maximum(lams[checked], 1e-9 * self.lam_max)[:, None]).max(axis=0)
        violators = np.flatnonzero((closeness > 0.97) | (entry[last] > lams[checked[last]]))
        if len(violators) > len(columns):
            strongest = np.argpartition(entry[last, violators], -len(columns))[-len(columns) :]
            violators = violators[strongest]
        solved = slice(checked[last])
        return Stretch(columns, *(part[solved] for part in stretch[1:])), violators

    def _run(
        self, columns: Indices, lams: Floats, tolerances: Floats, check: bool
    ) -> tuple[Stretch, Floats, Floats]:
        loss = self.objective.loss
        coef, gradient = np.empty((2, len(lams) + 2, loss.n_outputs, len(columns)))
        coef[:2], gradient[:2] = self.coef.take(columns, 2), self.gradient.take(columns, 2)
        table = np.empty((len(lams) + 2, 4))
        all_lams, asked, losses, excess = table.T
        all_lams[:2], all_lams[2:], asked[2:], losses[:2] = self.lams, lams, tolerances, self.losses
        residuals = np.empty((len(lams) * check, loss.n_outputs, loss.n_rows))
        # With many rows, each addition to the Gram matrix costs a pass: make them all at once.
        n_slots = coef[0].size
        is_tall = loss.n_rows > n_slots * (1 if loss.quadratic and not check else 20)
        eager = n_slots <= _FEW_COLUMNS or (is_tall and not self.objective.design.n_sparse)
        solved = self.descent.run(
            columns, table, coef, gradient, residuals if check else None, eager
        )
        if solved < len(lams):
            raise ConvergenceError(
                f"the fit did not converge at lam={lams[solved]:.6g}: with so little penalty on "
                "some columns, the data may be separated"
            )
        self.coef[:, :, columns], self.gradient[:, :, columns] = coef[-2:], gradient[-2:]
        self.lams, self.losses = all_lams[-2:].copy(), losses[-2:].copy()
        return Stretch(columns, coef[2:], losses[2:], excess[2:]), gradient[2:], residuals
