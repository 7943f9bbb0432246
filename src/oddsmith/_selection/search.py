"""`all_subsets` and `stepwise`: choose terms by an information criterion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import Report, Reported
from oddsmith._families import find_family
from oddsmith._glm.api import fit_problem, with_warning
from oddsmith._glm.fit import Fit
from oddsmith._glm.table import Table
from oddsmith._glm.training import count_observations
from oddsmith._input import Recipe, prepare, refuse_non_finite, take_columns
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._model import check_prediction_type
from oddsmith._options import check_choice, read_count
from oddsmith._results import Frozen, read_only
from oddsmith._selection.compare import CRITERIA
from oddsmith._selection.refits import Refits
from oddsmith._selection.scope import Scope
from oddsmith._selection.sweeps import Sweeps

MAX_SWEPT_TERMS = 40
MAX_REFITTED_TERMS = 15
_LEAST_GAIN = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Frozen, Reported):
    """The outcome of a search.

    Attributes
    ----------
    fit : Fit
        The chosen model. Its standard errors take no account of the search.
    terms : tuple of str
    columns : ndarray
        Those terms' columns in the whole model's matrix, or in an array X.
    table : Table
        The best models, or the steps taken.
    by_size : Table or None
        From `all_subsets`, the best model with each number of terms.
    n_models : int
        How many were scored. For Gaussian models, bounds rule out most without that.
    """

    fit: Fit
    terms: tuple[str, ...]
    columns: Indices
    table: Table
    by_size: Table | None
    n_models: int
    _whole: Recipe | None

    def predict(self, data: Any, type: str = "response", *, offset: Any = None) -> NDArray[Any]:
        """Predict as `fit` does, except that an array has all of the columns that were searched.

        Parameters
        ----------
        data, type, offset
            As for `Model.predict`.
        """
        check_prediction_type(type, self.fit.recipe)
        return self.fit._predict(*self._matrix(data, offset), type)

    def _matrix(self, data: Any, offset: Any) -> tuple[Matrix, Floats | None]:
        if self._whole is None:
            return self.fit.recipe.matrix(data, offset)
        matrix, offset = self._whole.matrix(data, offset)
        return take_columns(matrix, self.columns), offset

    def _report(self) -> Report:
        report = self.table._report()
        chosen = self.fit.recipe.formula or ", ".join(self.terms) or "no terms"
        return Report(
            report.above, report.header, report.rows, [*report.below, f"Chosen: {chosen}"]
        )


def all_subsets(
    X: Any,
    y: Any,
    *,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    n_best: int = 10,
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **options: Any,
) -> Selection:
    """Find the best subsets of the terms in which each interaction has its margins.

    The limit is 40 terms besides `keep` for a Gaussian model, and 15 for the others and for
    columns that are nearly dependent.

    Parameters
    ----------
    X, y : predictors and response, or the largest formula and its data
    criterion : {"aic", "aicc", "bic"}
        What to rank by; the least is best.
    keep : str or sequence of str
        Terms that every model has.
    n_best : int
        The number of models to tabulate.
    family, link, n_threads, **options
        As for `glm`; the options are `weights`, `offset`, `intercept`, `positive` and `missing`.
    """
    n_best = read_count(n_best, "n_best", 1)
    search = _Search(X, y, criterion, keep, family, link, n_threads, options)
    scope = search.scope
    free = scope.members(scope.everything & ~scope.kept)
    _check_limit(len(free), MAX_SWEPT_TERMS if family == "gaussian" else MAX_REFITTED_TERMS, "")
    solver = search.solver()
    if isinstance(solver, Refits):
        _check_limit(len(free), MAX_REFITTED_TERMS, " when the columns are nearly dependent")
        models, values, ranks = solver.all_models()
        n_models = len(models)
    else:
        models, values, ranks, n_models = solver.leading_models(search.penalty, n_best)
    scores, sizes = search.scores(values, ranks), np.bitwise_count(models)

    def terms_of(at: int) -> int:
        return scope.kept + sum(1 << t for k, t in enumerate(free) if int(models[at]) >> k & 1)

    def tabulate(title: str, rows: Any) -> Table:
        names = [scope.right_side(terms_of(at)) for at in rows]
        return search.table(title, names, values[rows], ranks[rows])

    n_best = min(n_best, len(scores))
    best = np.flatnonzero(scores <= np.partition(scores, n_best - 1)[n_best - 1] + _LEAST_GAIN)
    # Of models that differ by rounding alone, prefer the fewest and the earliest terms.
    excess = np.where(scores[best] <= scores.min() + _LEAST_GAIN, -np.inf, scores[best])
    best = best[np.lexsort((models[best], sizes[best], excess))][:n_best]
    least = np.full(len(free) + 1, np.inf)
    np.minimum.at(least, sizes, scores)
    leaders = np.flatnonzero(scores == least[sizes])
    leaders = leaders[np.unique(sizes[leaders], return_index=True)[1]]
    table = tabulate(f"The best models by {criterion}", best)
    by_size = tabulate("The best model of each size", leaders)
    selection = search.result(terms_of(best[0]), table, by_size, n_models)
    with_warning(selection.fit)
    return selection


def stepwise(
    X: Any,
    y: Any,
    *,
    direction: str = "both",
    start: str | Sequence[str] | None = None,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **options: Any,
) -> Selection:
    """Add or drop the term that most improves the criterion, until none does, as R's `step`.

    An interaction enters after its margins and leaves before them.

    Parameters
    ----------
    X, y : predictors and response, or the largest formula and its data
    direction : {"both", "backward", "forward"}
    start : sequence of str, optional
        The first model's terms. By default all of them, or none if the direction is "forward".
    criterion, keep, family, link, n_threads, **options
        As for `all_subsets`.
    """
    check_choice(direction, "direction", ("both", "backward", "forward"))
    search = _Search(X, y, criterion, keep, family, link, n_threads, options)
    scope, solver = search.scope, search.solver()
    terms = scope.kept if direction == "forward" else scope.everything
    if start is not None:
        terms = scope.kept | scope.read(start, "start")
    names, visited, n_models, seen = ["start"], [solver.move_to(terms)], 1, {terms}
    if visited[0][1] >= search.n_obs and family == "gaussian":
        raise ValueError(
            "the first model has a coefficient for every observation; use direction='forward', "
            "or a smaller start"
        )
    while True:
        drops = [] if direction == "forward" else scope.droppable(terms)
        adds = [] if direction == "backward" else scope.addable(terms)
        if not (changes := [term for term in drops + adds if terms ^ 1 << term not in seen]):
            break
        values, ranks = solver.neighbours(changes)
        n_models += len(changes)
        value, rank = visited[-1]
        scores = search.scores(np.append(values, value), np.append(ranks, rank))
        if idle := [t for t, r in zip(changes, ranks, strict=True) if r == rank and terms >> t & 1]:
            term = idle[-1]
        elif scores.min() < scores[-1] - _LEAST_GAIN:
            term = changes[(scores <= scores.min() + _LEAST_GAIN / 2).argmax()]
        else:
            break
        names.append(f"{'-' if terms >> term & 1 else '+'} {scope.labels[term]}")
        seen.add(terms := terms ^ 1 << term)
        visited.append(solver.move_to(terms))
    table = search.table(f"Steps by {criterion}", names, *np.array(visited).T)
    selection = search.result(terms, table, None, n_models)
    with_warning(selection.fit)
    return selection


def _check_limit(n_terms: int, limit: int, when: str) -> None:
    if n_terms > limit:
        raise ValueError(
            f"all_subsets searches at most {limit} terms of this family{when}, not {n_terms:,}; "
            "fix some with keep=, or use stepwise or cv_path"
        )


class _Search:
    """What both searches share: the checked data, the criterion and the final fit."""

    def __init__(
        self,
        X: Any,
        y: Any,
        criterion: str,
        keep: str | Sequence[str],
        family: str,
        link: str | None,
        n_threads: int | None,
        options: dict[str, Any],
    ) -> None:
        check_choice(criterion, "criterion", CRITERIA)
        if unknown := options.keys() - {"weights", "offset", "intercept", "positive", "missing"}:
            raise TypeError(f"a search has no option {min(unknown)!r}")
        self.criterion, self.family = criterion, find_family(family, link)
        self.n_threads, self.weights = thread_count(n_threads), options.get("weights")
        self.problem = problem = prepare(X, y, family=family, **options)
        self.scope, self.n_obs = Scope(problem, keep), count_observations(problem)

    @cached_property
    def null_loss(self) -> float:
        loss = self.family.target(self.problem).loss
        return loss.derivatives(np.zeros((1, loss.n_rows)))[0]

    def solver(self) -> Sweeps | Refits:
        problem = self.problem
        if self.family.name == "gaussian" and (sweeps := Sweeps.of(self.scope, self.n_threads)):
            return sweeps
        refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
        return Refits(self.scope, self.family, self.n_threads)

    def scores(self, values: Floats, ranks: NDArray[Any]) -> Floats:
        """The criterion, as `Fit` has it, of models with these losses and ranks."""
        n, k = self.n_obs, ranks
        if self.family.name == "gaussian":
            # Exact fits tie, whatever rounding has left of their residuals.
            least = max(1e-24 * self.null_loss, 1e-300)
            misfit = n * np.log(np.maximum(values, least)) + n * (math.log(4 * math.pi / n) + 1)
            misfit[ranks >= n] = np.inf
            k = ranks + 1
        else:
            misfit = 2 * (values - self.family.log_likelihood(self.problem, 0.0))
        misfit += (math.log(n) if self.criterion == "bic" else 2) * k
        if self.criterion == "aicc":
            spare = n - k - 1
            misfit += np.divide(
                2 * k * (k + 1), spare, out=np.full(len(k), np.inf), where=spare > 0
            )
        return misfit

    def penalty(self, ranks: Indices) -> Floats:
        """What a Gaussian model's criterion adds to the log of its loss, on that log's scale."""
        return self.scores(np.full(len(ranks), self.null_loss), ranks) / self.n_obs

    def table(self, title: str, names: list[str], values: Floats, ranks: NDArray[Any]) -> Table:
        deviance = 2 * np.maximum(values - self.family.floor(self.problem), 0)
        columns = {"k": 1.0 * ranks, "deviance": deviance}
        return Table(title, tuple(names), columns | {self.criterion: self.scores(values, ranks)})

    def result(self, terms: int, table: Table, by_size: Table | None, n_models: int) -> Selection:
        scope, recipe = self.scope, self.problem.recipe
        if not (terms or recipe.intercept):
            raise ValueError("the best model has no terms and no intercept; use intercept=True")
        column = self.weights if isinstance(self.weights, str) else None
        origin = {"_weighted": self.weights is not None, "_weights_column": column}
        problem = scope.narrowed(terms)
        fit = fit_problem(problem, self.family, False, True, self.n_threads, None, origin)
        columns = read_only(np.flatnonzero(scope.columns(terms)))
        whole = recipe if isinstance(recipe.source, int) else None
        return Selection(fit, scope.names(terms), columns, table, by_size, n_models, whole)
