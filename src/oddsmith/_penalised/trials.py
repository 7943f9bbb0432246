"""Fit each fold's training rows along a grid, and score its held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from oddsmith._families import Family, total_weights
from oddsmith._input import Problem, take_rows
from oddsmith._kernels.design import Design
from oddsmith._kernels.pool import parallel_map
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.compress import Moments, compress, is_sound, moments_of, restore
from oddsmith._penalised.fitter import PATH_TOLERANCE, Fitter
from oddsmith._penalised.path import by_row
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.relax import relaxed
from oddsmith._penalised.solutions import Solutions
from oddsmith._resampling import Folds, Metric, subset, training_problem

_MAX_PREDICTIONS = 1 << 18  # Linear predictors held at once, so that they stay in cache.
_MAX_COMPRESSED_COLUMNS = 2000
_FEW_VALUES, _FEW_FOR_RIDGE = 1600, 30_000


class Training:
    """One set of training rows. It is solved by way of its moments, if that keeps the digits."""

    def __init__(
        self,
        make_problem: Callable[[], Problem],
        moments: Moments | None,
        trials: Trials,
        penalty: Penalty,
    ) -> None:
        self.make_problem, self.moments = make_problem, moments
        self.trials, self.penalty = trials, penalty

    @lazy
    def fitter(self) -> Fitter:
        trials, threads = self.trials, self.trials.n_threads
        if self.moments is None:
            return Fitter(self.make_problem(), trials.family, self.penalty, threads)
        problem = compress(self.moments, trials.problem.recipe, threads)
        return Fitter(problem, trials.family, self.penalty, threads)

    def solve(self, lams: Floats, max_nonzero: int | None = None) -> list[Solutions]:
        """Return the plain solutions, then those for each amount of relaxing."""
        plain = self.fitter.solve(lams, PATH_TOLERANCE, max_nonzero)
        found = [plain, *relaxed(self.fitter, plain, self.trials.relaxes)]
        moments, intercept = self.moments, self.trials.problem.recipe.intercept
        if moments is None:
            return found
        distinct = {id(part): part for part in found}
        if all(is_sound(part, moments, intercept, PATH_TOLERANCE) for part in distinct.values()):
            distinct = {key: restore(part, moments, intercept) for key, part in distinct.items()}
            return [distinct[id(part)] for part in found]
        self.moments = None
        del self.fitter
        return self.solve(lams, max_nonzero)


class Scored(NamedTuple):
    """By lambda, as far as the fit goes. `predictions` has the held-out rows first."""

    scores: Floats
    predictions: Floats | None


def _links(found: Solutions, design: Design) -> Iterator[Floats]:
    n_lam, _, n_outputs = found.coef.shape
    step = max(_MAX_PREDICTIONS // (max(design.n_rows, 1) * n_outputs), 12)
    for first in range(0, max(n_lam, 1), step):
        yield found.part(slice(first, first + step)).link(design, None)


class Trials:
    """The data and folds that all candidates share.

    `recode` rebuilds a problem's columns from its weighted rows alone, if a formula learnt them.
    """

    def __init__(
        self,
        problem: Problem,
        family: Family,
        folds: Folds,
        metric: Metric,
        relaxes: Sequence[float],
        keep: bool,
        n_threads: int,
        recode: Callable[[Problem], Problem] | None,
    ) -> None:
        self.problem, self.family, self.folds, self.metric = problem, family, folds, metric
        self.relaxes, self.keep, self.n_threads, self.recode = relaxes, keep, n_threads, recode
        self.weights = total_weights(problem)
        self.held = self._held_moments() if self._is_compressible() else []
        # A fold trains on those before it and those after it.
        self.before = list(accumulate(self.held, Moments.merged))
        self.after = list(accumulate(self.held[::-1], Moments.merged))[::-1]

    def folds_at_once(self, penalty: Penalty) -> int:
        """Threads only queue for the interpreter if a fold's arithmetic takes next to no time."""
        _, n_rows, n_columns = self.problem.matrix
        is_summarised = self.held and self._scores_moments
        n_values = (n_columns if is_summarised else n_rows) * n_columns
        few = _FEW_VALUES if penalty.l1_ratio else _FEW_FOR_RIDGE
        return 1 if self.family.name == "gaussian" and n_values < few else self.n_threads

    @property
    def _scores_moments(self) -> bool:
        return self.metric.name in ("deviance", "mse") and not self.keep

    def whole(self, penalty: Penalty) -> Training:
        return Training(lambda: self.problem, self.before[-1] if self.held else None, self, penalty)

    def run(self, fold: int, penalty: Penalty, lams: Floats) -> list[Scored]:
        """Return the fold's scores for each amount of relaxing."""
        problem, moments = self.problem, None
        if self.recode is not None:
            problem = self.recode(training_problem(problem, self.folds, fold))
            problem = problem._replace(weights=self.problem.weights)
        elif self.held:
            first, *rest = self.before[:fold][-1:] + self.after[fold + 1 :][:1]
            moments = first.merged(rest[0] if rest else None)
        training = Training(
            lambda: training_problem(problem, self.folds, fold), moments, self, penalty
        )
        rows = self.folds.test[fold]
        form = training.fitter.closed_form if moments is None and not any(self.relaxes) else None
        if form is not None and form.resolves(lams.item(-1)):
            return [self._score([form.predict(rows, lams)[:, None]], rows)]
        found, intercept = training.solve(lams)[1:], problem.recipe.intercept
        if training.moments is not None and self._scores_moments and self.held[fold].weight:
            held = self.held[fold]
            return [
                Scored(held.mean_squared_error(part, intercept, self.n_threads), None)
                for part in found
            ]
        del training
        design = Design(take_rows(problem.matrix, rows), intercept, self.n_threads)
        return [self._score(_links(part.trimmed(intercept), design), rows) for part in found]

    def _score(self, links: Iterable[Floats], rows: Indices) -> Scored:
        """`links` are the rows' linear predictors, without offset, for some lambdas at a time."""
        y, offset, weights = self.problem.y[rows], self.problem.offset, self.weights
        weights = None if weights is None else weights[rows]
        is_scored = len(rows) and (weights is None or weights.any())
        scores, predictions = [], []
        for eta in links:
            if offset is not None:
                eta += offset[rows].T
            scores.append(
                self.metric.score(self.family, y, weights, eta) if is_scored else np.zeros(len(eta))
            )
            if self.keep:
                predictions.append(by_row(eta, self.family))
        return Scored(
            scores[0] if len(scores) == 1 else np.concatenate(scores),
            np.concatenate(predictions, axis=1) if self.keep else None,
        )

    def _is_compressible(self) -> bool:
        """Whether the folds' moments take less room than the rows."""
        _, n_rows, n_columns = self.problem.matrix
        return (
            self.family.name == "gaussian"
            and self.folds.train is None
            and self.recode is None
            and 0 < n_columns <= _MAX_COMPRESSED_COLUMNS
            and n_rows >= 3 * len(self.folds.test) * (n_columns + 2)
        )

    def _held_moments(self) -> list[Moments]:
        def summarise(rows: np.ndarray) -> Moments:
            return moments_of(subset(self.problem, rows), self.n_threads)

        held = parallel_map(summarise, self.folds.test, self.n_threads)
        # The rows' own route names whatever is wrong with such data.
        squares = np.array([part.scatter.diagonal() / (part.weight or 1) for part in held])
        means = np.array([part.origin + part.mean for part in held])
        with np.errstate(over="ignore"):
            is_ordinary = (squares < 1e150) & (
                (squares > 1e-150) | (squares == 0) & ((means == 0) | (np.abs(means) > 1e-75))
            )
        return held if is_ordinary.all() else []
