"""`all_subsets` and `stepwise`: choose terms by an information criterion."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from numpy.typing import NDArray

from oddsmith._display import Report, Reported
from oddsmith._families import Family, count_observations, find_family
from oddsmith._glm.api import fit_problem, with_warning
from oddsmith._glm.fit import Fit
from oddsmith._glm.table import Table
from oddsmith._input import Problem, Recipe, prepare, refuse_non_finite, take_columns
from oddsmith._kernels.criterion import Criterion
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.subset_sweeps import Sweeps, sweeps_of
from oddsmith._kernels.term_sets import members
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._model import check_prediction_type
from oddsmith._options import check_choice, read_count, y_or_data
from oddsmith._penalised.compress import cross_products
from oddsmith._results import Frozen, read_only
from oddsmith._selection.compare import CRITERIA
from oddsmith._selection.refits import Refits
from oddsmith._selection.scope import Scope

MAX_SWEPT_TERMS = 40
MAX_REFITTED_TERMS = 15
_MAX_SWEPT_COLUMNS = 3000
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
    by_size : Table or None
        From `all_subsets`, the best model with each number of terms.
    n_models : int
        How many were scored. For Gaussian models, bounds rule out most without that.
    """

    fit: Fit
    terms: tuple[str, ...]
    columns: Indices
    _table: Table
    by_size: Table | None
    n_models: int
    _whole: Recipe | None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the chosen model's coefficients."""
        return self.fit.names

    @property
    def coef(self) -> Floats:
        """The chosen model's coefficients."""
        return self.fit.coef

    def table(self) -> Table:
        """Tabulate the best models, or the steps taken: `k`, `deviance` and the criterion."""
        return self._table

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Predict as `fit` does, except that an array has all of the columns that were searched.

        Parameters
        ----------
        data, type, offset, n_threads
            As for `Model.predict`.
        """
        check_prediction_type(type, self.fit.recipe)
        return self.fit._predict(*self._matrix(data, offset), type, n_threads)

    def _matrix(self, data: Any, offset: Any) -> tuple[Matrix, Floats | None]:
        if self._whole is None:
            return self.fit.recipe.matrix(data, offset)
        matrix, offset = self._whole.matrix(data, offset)
        refuse_non_finite(matrix, self._whole)
        return take_columns(matrix, self.columns), offset

    def _report(self) -> Report:
        report = self._table._report()
        chosen = self.fit.recipe.formula or ", ".join(self.terms) or "no terms"
        return Report(
            report.above, report.header, report.rows, [*report.below, f"Chosen: {chosen}"]
        )


def all_subsets(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    n_best: int = 10,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Selection:
    """Find the best subsets of the terms in which each interaction has its margins.

    The limit is 40 terms besides `keep` for a Gaussian model, and 15 for the others and for
    columns that are nearly dependent.

    Parameters
    ----------
    X, y : predictors and response, or the largest formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    criterion : {"aic", "aicc", "bic"}
        What to rank by; the least is best.
    keep : str or sequence of str
        Terms that every model has.
    n_best : int
        The number of models to tabulate.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    Selection
    """
    y = y_or_data(X, y, data)
    n_best = read_count(n_best, "n_best", 1)
    distribution = find_family(family, link)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing,
    )  # fmt: skip
    search = _Search(problem, distribution, criterion, keep, weights, n_threads)
    scope = search.scope
    free = members(scope.everything & ~scope.kept)
    _check_limit(len(free), MAX_SWEPT_TERMS if family == "gaussian" else MAX_REFITTED_TERMS, "")
    solver, measure = search.solver()
    if isinstance(solver, Refits):
        _check_limit(len(free), MAX_REFITTED_TERMS, " when the columns are nearly dependent")
        n_models = len(models := solver.all_models())
    else:
        models, n_models = solver.leading_models(free, measure, n_best)
    ranked = measure.ranked(models)
    leaders = {row[1]: row for row in reversed(ranked)}
    # Of models that differ by rounding alone, prefer the fewest and the earliest terms.
    n_tied = bisect(ranked, (ranked[0][0] + _LEAST_GAIN, math.inf))
    ranked[:n_tied] = sorted(ranked[:n_tied], key=itemgetter(1, 2))

    def tabulate(title: str, rows: list[tuple[float, int, int, float, int]]) -> Table:
        _, _, terms, losses, ranks = zip(*rows, strict=True)
        return Table(title, tuple(map(scope.right_side, terms)), measure.columns(losses, ranks))

    table = tabulate(f"The best models by {criterion}", ranked[:n_best])
    by_size = tabulate("The best model of each size", [leaders[size] for size in sorted(leaders)])
    selection = search.result(ranked[0][2], table, by_size, n_models)
    with_warning(selection.fit)
    return selection


def stepwise(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    direction: str = "both",
    start: str | Sequence[str] | None = None,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Selection:
    """Add or drop the term that most improves the criterion, until none does, as R's `step`.

    An interaction enters after its margins and leaves before them.

    Parameters
    ----------
    X, y : predictors and response, or the largest formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    direction : {"both", "backward", "forward"}
    start : sequence of str, optional
        The first model's terms. By default all of them, or none if the direction is "forward".
    criterion, keep
        As for `all_subsets`.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    Selection
    """
    y = y_or_data(X, y, data)
    check_choice(direction, "direction", ("both", "backward", "forward"))
    distribution = find_family(family, link)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing,
    )  # fmt: skip
    search = _Search(problem, distribution, criterion, keep, weights, n_threads)
    scope, (solver, measure) = search.scope, search.solver()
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
        scores, rank = list(map(measure.score, values, ranks)), visited[-1][1]
        if idle := [t for t, r in zip(changes, ranks, strict=True) if r == rank and terms >> t & 1]:
            term = idle[-1]
        elif (least := min(scores)) < measure.score(*visited[-1]) - _LEAST_GAIN:
            term = changes[[score <= least + _LEAST_GAIN / 2 for score in scores].index(True)]
        else:
            break
        names.append(f"{'-' if terms >> term & 1 else '+'} {scope.labels[term]}")
        seen.add(terms := terms ^ 1 << term)
        visited.append(solver.move_to(terms))
    losses, sizes = zip(*visited, strict=True)
    table = Table(f"Steps by {criterion}", tuple(names), measure.columns(losses, sizes))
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
        problem: Problem,
        family: Family,
        criterion: str,
        keep: str | Sequence[str],
        weights: Any,
        n_threads: int | None,
    ) -> None:
        check_choice(criterion, "criterion", CRITERIA)
        self.problem, self.family, self.criterion = problem, family, criterion
        self.n_threads, self.weights = thread_count(n_threads), weights
        self.scope, self.n_obs = Scope(problem, keep), count_observations(problem)

    def solver(self) -> tuple[Sweeps | Refits, Criterion]:
        problem, family, n_threads = self.problem, self.family, self.n_threads
        (_, n_rows, n_columns), intercept = problem.matrix, problem.recipe.intercept
        solver: Sweeps | Refits | None = None
        base = None if family.name == "gaussian" else family.log_likelihood(problem, 0.0)
        if base is None and n_columns < min(n_rows, _MAX_SWEPT_COLUMNS):
            design, products = cross_products(problem, n_threads)
            solver = sweeps_of(self.scope, products, design.shift, intercept, n_threads)
        if solver is None:
            refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
            solver = Refits(self.scope, family, n_threads)
        floor = family.floor(problem)
        return solver, Criterion(self.criterion, self.n_obs, base, floor, solver.null_loss)

    def result(self, terms: int, table: Table, by_size: Table | None, n_models: int) -> Selection:
        scope, recipe = self.scope, self.problem.recipe
        if not (terms or recipe.intercept):
            raise ValueError("the best model has no terms and no intercept; use intercept=True")
        column = self.weights if isinstance(self.weights, str) else None
        origin = {"_weighted": self.weights is not None, "_weights_column": column}
        columns = read_only(scope.columns(terms))
        problem = scope.narrowed(terms, columns)
        fit = fit_problem(problem, self.family, False, True, self.n_threads, None, origin)
        whole = recipe if isinstance(recipe.source, int) else None
        return Selection(fit, scope.names(terms), columns, table, by_size, n_models, whole)
