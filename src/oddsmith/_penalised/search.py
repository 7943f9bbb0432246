"""The cross-validation curves of one penalty, over a grid that grows while its end scores best."""

from __future__ import annotations

from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats
from oddsmith._penalised.api import require_start
from oddsmith._penalised.curve import CVPath
from oddsmith._penalised.grid import Grid
from oddsmith._penalised.leave_one_out import leave_one_out
from oddsmith._penalised.path import assemble
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.solutions import Solutions, joined
from oddsmith._penalised.trials import Scored, Trials
from oddsmith._resampling import mean_and_se, one_se_choice
from oddsmith._results import read_only

_SMALLEST_RATIO = 1e-12
# An extension that adds less than this share of the whole curve's gain has found its floor.
_FLAT = 1e-5


class Search:
    """Its lists are by amount of relaxing, with a part for each extension of the grid."""

    def __init__(
        self, trials: Trials, penalty: Penalty, grid: Grid, is_loo: bool, bar: Any
    ) -> None:
        self.trials, self.penalty, self.grid, self.is_loo = trials, penalty, grid, is_loo
        self.bar, self.lock = bar, Lock()
        self.whole = trials.whole(penalty)
        self.sizes = trials.folds.sums(trials.weights)
        self.lams = np.empty(0)
        self.found: list[list[Solutions]] = [[] for _ in trials.relaxes]
        self.scores: list[list[Floats]] = [[] for _ in trials.relaxes]
        self.predictions: list[list[Floats]] = [[] for _ in trials.relaxes]

    def curves(self) -> list[CVPath]:
        grid = self.grid
        if (lams := grid.given) is None:
            lams = grid.lams(self.whole.fitter.lam_max, self.trials.problem)
        may_grow = grid.may_grow and len(lams) > 1
        is_whole = self._add(lams)
        require_start(self.lams, grid.max_nonzero)
        while may_grow and is_whole and any(map(self._is_falling, self.scores)):
            more = self.lams[-1] * (lams[1] / lams[0]) ** np.arange(1, max(len(lams) // 4, 1) + 1)
            try:
                is_whole = more[-1] > _SMALLEST_RATIO * lams[0] * 0.99 and self._add(more)
            except ConvergenceError:  # Separable data; the grid ends where it was last solved.
                break
        return [self._curve(which) for which, scores in enumerate(self.scores) if scores]

    def _add(self, lams: Floats) -> bool:
        """Solve and score further lambdas. Return False if `max_nonzero` cut them short."""
        trials, n_wanted, found = self.trials, len(lams), None
        if trials.keep:
            size = (
                16 * len(trials.problem.y) * len(lams) * self.whole.fitter.objective.loss.n_outputs
            )
            require_memory(size * len(trials.relaxes), "keep=True")
        if self.grid.max_nonzero is not None or self._has_closed_form(lams):
            found = self.whole.solve(lams, self.grid.max_nonzero)
            lams = lams[: len(found[0].loss)]
            if not len(lams):
                return False
        if found is not None and self._has_closed_form(lams):
            self._leave_one_out(lams, found[1])
        else:
            self._run_folds(lams, found)
        self.lams = np.concatenate([self.lams, lams])
        return len(lams) == n_wanted

    def _run_folds(self, lams: Floats, found: list[Solutions] | None) -> None:
        trials = self.trials

        def job(fold: int) -> Any:
            result = (
                found or self.whole.solve(lams)
                if fold < 0
                else trials.run(fold, self.penalty, lams)
            )
            if self.bar is not None:
                with self.lock:
                    self.bar.update()
            return result

        if self.bar is not None:
            self.bar.total += len(self.sizes) + 1
        at_once = trials.folds_at_once(self.penalty)
        whole, *by_fold = parallel_map(job, range(-1, len(self.sizes)), at_once)
        for which, scored in enumerate(zip(*by_fold, strict=True)):
            count = min(len(whole[1 + which].loss), *(len(part.scores) for part in scored))
            # A relaxed curve that has ended stays ended.
            if count and sum(len(part.loss) for part in self.found[which]) == len(self.lams):
                self.found[which].append(whole[1 + which].part(slice(count)))
                self.scores[which].append(np.array([part.scores[:count] for part in scored]))
                if trials.keep:
                    self.predictions[which].append(self._gather(scored, count))

    def _gather(self, scored: tuple[Scored, ...], count: int) -> Floats:
        """Average each row's predictions over the folds that held it out; NaN if none did."""
        folds = self.trials.folds
        parts = [part.predictions[:, :count] for part in scored if part.predictions is not None]
        total, times = np.zeros((folds.n_rows, *parts[0].shape[1:])), np.zeros(folds.n_rows)
        for rows, part in zip(folds.test, parts, strict=True):
            total[rows] += part
            times[rows] += 1
        total.T[:] /= np.where(times, times, np.nan)
        return total

    def _has_closed_form(self, lams: Floats) -> bool:
        trials = self.trials
        if not (self.is_loo and self.penalty.l1_ratio == 0 and trials.relaxes == [0]):
            return False
        if trials.metric.name == "r2":  # It is no mean over rows, and one row has none.
            return False
        form = None if "groups" in trials.problem.aligned else self.whole.fitter.closed_form
        return form is not None and form.can_leave_out(lams[-1])

    def _leave_one_out(self, lams: Floats, found: Solutions) -> None:
        trials, fitter = self.trials, self.whole.fitter
        assert fitter.closed_form is not None
        residuals = leave_one_out(fitter.closed_form, fitter.problem, lams).T
        if trials.keep:
            predictions = trials.problem.y[:, None] - residuals
            unused = np.flatnonzero(self.sizes == 0)
            eta = found.link(fitter.plain_design(), trials.problem.offset)[:, 0]
            predictions[unused] = eta.T[unused]
            self.predictions[0].append(predictions)
        self.found[0].append(found)
        self.scores[0].append(np.abs(residuals) if trials.metric.name == "mae" else residuals**2)

    def _is_falling(self, scores: list[Floats]) -> bool:
        if sum(part.shape[1] for part in scores) < len(self.lams):
            return False
        mean, se = mean_and_se(np.concatenate(scores, 1), self.sizes)
        if one_se_choice(mean, se, self.trials.metric.sign)[0] < len(mean) - 1:
            return False
        gain = abs(mean[-1] - mean[-1 - scores[-1].shape[1]]) if len(scores) > 1 else np.inf
        return bool(
            gain > _FLAT * min(abs(mean[-1] - mean[0]), abs(mean[-1]) + _FLAT * abs(mean[0]))
        )

    def _curve(self, which: int) -> CVPath:
        trials, problem = self.trials, self.trials.problem
        path = assemble(
            problem,
            trials.family,
            self.lams,
            joined(self.found[which]),
            self.whole.fitter.scales,
            trials.relaxes[which],
        )
        mean, se = map(read_only, mean_and_se(np.concatenate(self.scores[which], 1), self.sizes))
        curve = CVPath(path, mean, se, trials.metric.name, len(self.sizes))
        if not trials.keep:
            return curve
        return replace(
            curve,
            predictions=read_only(np.hstack(self.predictions[which])),
            fold_ids=read_only(trials.folds.ids()),
            rows=read_only(np.arange(len(problem.y)) if problem.rows is None else problem.rows),
        )
