"""Follow a path: pick candidate columns, solve a batch of lambdas on them, check all the rest.

One matrix product checks a whole batch, which costs little more than checking one lambda.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.descent import Descent
from oddsmith._kernels.passes import correlate
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.twins import near_twins

_BATCH = 9
_FEW_COLUMNS = 64  # Up to here, or up to this many values, screening costs more than it saves.
_FEW_VALUES = 100_000
_MAX_SLOTS = 1_000_000  # Coefficients held at once.
_MAX_GRADIENTS = 4_000_000  # Values held while a batch is checked.
_LONGEST_STEP = 0.6  # A longer fall in lambda goes by way of rough solutions in between.
_ROUGH = 1e-3
_NULL_TOLERANCE = 1e-13
_FAR = 2.5  # A column that pulls at this multiple of lambda should have entered long before.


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
        design, likelihood, free = objective.design, objective.likelihood, objective.free
        self.descent = Descent(likelihood, objective.table)
        # Only a pure lasso that outgrows its Gram matrix stops on an estimate.
        most = min(len(objective.shrunk), design.n_rows) * objective.loss.n_outputs
        if most > (300 if design.n_sparse else 2000) and objective.penalty.l1_ratio == 1:
            twins = near_twins(objective)
            if twins.any():
                self.descent.beware(twins)
        self.screen = objective.screen(objective.loss.n_outputs)
        self.everything = np.arange(design.n_columns) if design.by_rows else objective.kept
        self.lams, self.losses = [0.0, 0.0], [objective.null_loss] * 2
        self.coef = np.array([objective.start] * 2)
        self.gradient = np.array([objective.null_gradient] * 2)
        if len(free) > design.intercept:
            self._run(free, np.zeros(1), np.array([_NULL_TOLERANCE]), check=False)
            likelihood.value_at(self.coef[1].take(free, axis=1), free)
            self.coef[0], self.losses[0] = self.coef[1], self.losses[1]
            self.gradient[:] = correlate(design, likelihood.slopes)
        self.lam_max = self.screen.top(self.gradient[1])
        self.lams, self.checks_waypoints = [self.lam_max] * 2, False

    def follow(self, lams: Floats, tolerance: float) -> Iterator[Stretch]:
        """Solve falling lambdas, starting from the last one solved."""
        free, top = self.objective.free, self.lam_max * (1 - 1e-12)
        if lams[0] >= top and self.lams[1] == self.lam_max and not self.screen.is_dense:
            count = int(np.count_nonzero(lams >= top))
            coef = self.coef[1:].take(free, axis=2).repeat(count, axis=0)
            yield Stretch(free, coef, np.array(self.losses[1:] * count), np.zeros(count))
            lams = lams[count:]
        n_wanted, violators = len(lams), free
        lams, tolerances = self._with_waypoints(lams, tolerance)
        while n_wanted:
            columns, count = self._plan(lams, tolerances, violators)
            stretch, violators = self._solve(columns, lams[:count], tolerances[:count])
            _, coef, loss, excess = stretch
            if len(lams) > n_wanted:
                wanted = (tolerances[: len(loss)] < _ROUGH).nonzero()[0]
                stretch = Stretch(columns, coef.take(wanted, 0), loss[wanted], excess[wanted])
            yield stretch
            n_wanted -= len(stretch.loss)
            lams, tolerances = lams[len(loss) :], tolerances[len(loss) :]

    def _with_waypoints(self, lams: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Return the lambdas to solve, and the tolerance of each."""
        is_close = len(lams) > 1 and (lams[1:] >= _LONGEST_STEP * lams[:-1]).all()
        if self.screen.is_dense or (is_close and lams[0] >= _LONGEST_STEP * self.lams[1]):
            return lams, np.full(len(lams), tolerance)
        route, tolerances, start = [], [], self.lams[1]
        for lam in lams.tolist():
            fall = max(lam / start, 1e-6) if start else 1
            steps = math.ceil(math.log(min(fall, 1)) / math.log(_LONGEST_STEP))
            route += [start * fall ** (step / steps) for step in range(1, steps)] + [lam]
            tolerances += [_ROUGH] * (steps - 1) + [tolerance]
            start = lam
        return np.array(route), np.array(tolerances)

    def _plan(self, lams: Floats, tolerances: Floats, violators: Indices) -> tuple[Indices, int]:
        """Choose the next batch's length, and the columns that may be needed during it."""
        objective, design, screen = self.objective, self.objective.design, self.screen
        n_rows, n_columns, n_slots = design.n_rows, design.n_columns, objective.start.size
        batch = min(max(_MAX_GRADIENTS // max(n_slots, 1), 3), _BATCH)
        everything = self.everything, min(len(lams), max(_MAX_SLOTS // max(n_slots, 1), batch))
        is_small = n_columns <= _FEW_COLUMNS or n_rows * n_columns <= _FEW_VALUES
        if screen.is_dense or is_small or design.by_rows:
            return everything
        wanted = self._to_check(tolerances)
        # One Gram matrix serves a tall Gaussian path whole, if most columns will be needed anyway.
        if (
            objective.loss.quadratic
            and not design.n_sparse
            and n_columns < min(n_rows, 4000 if len(wanted) > 1 else 1000)
            and 2 * np.count_nonzero(screen.entries(self.gradient[1]) > lams[-1]) > n_columns
        ):
            return everything

        ends = wanted[:batch].tolist()
        while len(ends) > 1 and lams[ends[-1]] < 0.4 * lams[0]:
            ends.pop()
        (earlier, now), end = self.lams, max(float(lams[ends[-1]]), 1e-9 * self.lam_max, 1e-300)
        # Pulls shrink with lambda or hold steady; the last two solutions say which.
        ahead = min(max((now - end) / (earlier - now), -1), 12) if earlier > now else 0
        closeness = screen.closeness(self.coef, self.gradient, now, end, ahead)
        chosen = closeness > 0.95 - 0.25 * (1 - end / max(now, end))
        room = 5 * np.count_nonzero(closeness == np.inf) + max(200, n_columns // 50)
        if np.count_nonzero(chosen) > room:
            chosen[np.argpartition(closeness, -room)[:-room]] = False
        chosen[violators] = chosen[objective.free] = chosen[self.descent.members()] = True
        columns = chosen.nonzero()[0]
        if len(columns) > 0.5 * n_columns:
            return everything
        return columns, ends[-1] + 1

    def _solve(self, columns: Indices, lams: Floats, tolerances: Floats) -> tuple[Stretch, Indices]:
        """Return the solutions that hold for all columns, and the columns that spoil the rest."""
        objective = self.objective
        if len(columns) == len(self.everything):
            return self._run(columns, lams, tolerances, check=False)[0], objective.free
        before = self.coef[1].copy(), self.gradient[1].copy(), self.lams[1]
        stretch, gradient, residuals = self._run(columns, lams, tolerances, check=True)
        checked = self._to_check(tolerances)
        whole = self._gradients(residuals, checked)
        n_sound = self.screen.count_sound(whole, lams[checked], columns)
        if n_sound < len(checked) < len(lams):
            pulls = self.screen.entries(whole[n_sound])
            if np.count_nonzero(pulls > _FAR * lams[checked[n_sound]]) > len(columns):
                # So many columns were missing that this is no start at all.
                self.checks_waypoints, checked = True, np.arange(len(lams))
                whole = self._gradients(residuals, checked)
                n_sound = self.screen.count_sound(whole, lams, columns)
        # The path resumes from the first spoilt solution, which is still a good start.
        last = min(n_sound, len(checked) - 1)
        self.coef[0], self.gradient[0], self.lams[0] = before
        for slot, row in enumerate((last - 1, last)):
            if row >= 0:
                at = checked[row]
                self.gradient[slot] = whole[row]
                self.coef[slot][:, columns] = stretch.coef[at]
                self.gradient[slot][:, columns] = gradient[at]
                self.lams[slot], self.losses[slot] = float(lams[at]), float(stretch.loss[at])
        if n_sound == len(checked):
            return stretch, objective.free
        solved = Stretch(columns, *(part[: checked[last]] for part in stretch[1:]))
        return solved, self._violators(whole[last:], lams[checked[last:]], columns)

    def _to_check(self, tolerances: Floats) -> Indices:
        return ((tolerances < _ROUGH) | self.checks_waypoints).nonzero()[0]

    def _gradients(self, residuals: Floats, rows: Indices) -> Floats:
        residuals = residuals[rows] if len(rows) < len(residuals) else residuals
        whole = correlate(self.objective.design, residuals.reshape(-1, residuals.shape[-1]))
        return whole.reshape(len(rows), *self.coef.shape[1:])

    def _violators(self, gradients: Floats, lams: Floats, columns: Indices) -> Indices:
        """The other columns that enter, or nearly do; of a crowd, those that pull hardest first."""
        first = self.screen.entries(gradients[0])
        is_near = first > 0.97 * lams[0]
        for gradient, lam in zip(gradients[1:], lams[1:], strict=True):
            is_near |= self.screen.entries(gradient) > 0.97 * lam
        is_near[columns] = False
        near, room = is_near.nonzero()[0], max(len(columns), 1)
        if len(near) > room:
            near = near[np.argpartition(first[near], -room)[-room:]]
        return np.asarray(near)

    def _run(
        self, columns: Indices, lams: Floats, tolerances: Floats, check: bool
    ) -> tuple[Stretch, Floats, Floats]:
        loss = self.objective.loss
        # With many rows, each addition to the Gram matrix costs a pass: make them all at once.
        n_slots = loss.n_outputs * len(columns)
        is_tall = loss.n_rows > n_slots * (1 if loss.quadratic and not check else 20)
        design = self.objective.design
        eager = n_slots <= _FEW_COLUMNS or design.by_rows or (is_tall and not design.n_sparse)
        past = self.lams, self.losses, self.coef, self.gradient
        losses, excess, coef, gradient, residuals, solved = self.descent.run(
            columns, lams, tolerances, past, check, eager
        )
        if solved < len(lams):
            raise ConvergenceError(
                f"the fit did not converge at lam={lams[solved]:.6g}: with so little penalty on "
                "some columns, the data may be separated"
            )
        return Stretch(columns, coef, losses, excess), gradient, residuals
