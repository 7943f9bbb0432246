"""`bootstrap`: intervals for coefficients, by refitting to resampled rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._display import Report, Reported
from oddsmith._families import find_family
from oddsmith._glm.api import fit_problem, glm, with_warning
from oddsmith._glm.table import Table
from oddsmith._input import Problem, prepare
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import moments, multiply
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._kernels.replicates import tally
from oddsmith._matrix import Floats
from oddsmith._model import Model
from oddsmith._options import check_choice, read_count, read_share, y_or_data
from oddsmith._results import Frozen, read_only
from oddsmith._selection.learners import is_estimator, trainer, without_columns
from oddsmith._selection.reweighted import Reweighted, batch_size
from oddsmith._selection.splits import units_of


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Frozen, Reported):
    """Coefficients refitted to resampled data.

    Attributes
    ----------
    names : tuple of str
    coef : ndarray
        Fitted to all of the rows.
    draws : ndarray
        `coef` for each replicate: infinite where it is separated, NaN where its rows do not
        identify it.
    """

    names: tuple[str, ...]
    coef: Floats
    draws: Floats
    _classes: tuple[Any, ...] | None

    @property
    def se(self) -> Floats:
        """The draws' standard deviation, which is infinite if any of them is."""
        se = np.ma.masked_invalid(self.draws).std(axis=0, ddof=1).filled(np.nan)
        return np.where(np.isinf(self.draws).any(axis=0), np.inf, se)

    def table(self, level: float = 0.95) -> Table:
        """Tabulate the estimates with percentile intervals at `level`, `low` to `high`."""
        level = read_share(level, "level")
        ordered, count = np.sort(self.draws, axis=0), (~np.isnan(self.draws)).sum(axis=0)
        # Order statistics, since nothing can be interpolated towards an infinite draw.
        tail = np.maximum(np.floor((count + 1) * (1 - level) / 2 + 1e-9).astype(np.intp), 1)
        low, high = np.take_along_axis(ordered, np.array([tail - 1, count - tail]), axis=0)
        faults = {
            "separated, and count as infinite": np.isinf(self.draws),
            "unable to estimate a coefficient, and are left out of its row": np.isnan(self.draws)
            & ~np.isnan(self.coef),
        }
        notes = tuple(
            f"{marks.reshape(len(marks), -1).any(axis=1).sum():,} replicates are {what}."
            for what, marks in faults.items()
            if marks.any()
        )
        title = f"{100 * level:g}% percentile intervals from {len(self.draws):,} replicates"
        columns = {"estimate": self.coef, "se": self.se, "low": low, "high": high}
        return Table(title, self.names, columns, notes, self._classes)

    def summary(self, level: float = 0.95) -> Report:
        """`table` at `level`, for printing."""
        return self.table(level)._report()

    def _report(self) -> Report:
        return self.summary()


def bootstrap(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    model: Any = glm,
    replicates: int = 1000,
    seed: int = 0,
    groups: Any = None,
    weight_kind: str = "frequency",
    n_threads: int | None = None,
    **options: Any,
) -> Bootstrap:
    """Refit a model to rows drawn with replacement, in parallel.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    model : function
        One that takes `weights` and returns a `Model`, such as `glm` or `elastic_net`.
    replicates, seed : int
    groups : array or column name, optional
        Draw whole groups, for rows that are correlated within them.
    weight_kind : {"frequency", "sampling"}
        The copies that a frequency weight counts are drawn singly. A row with a sampling weight is
        drawn whole.
    n_threads : int, optional
        As for `glm`.
    **options
        Passed to `model`: `family`, `link`, `weights`, `offset`, `intercept`, `positive`,
        `missing`, `lam` and so on.

    Returns
    -------
    Bootstrap
    """
    y = y_or_data(X, y, data)
    replicates, seed = read_count(replicates, "replicates", 2), read_count(seed, "seed", 0)
    check_choice(weight_kind, "weight_kind", ("frequency", "sampling"))
    if is_estimator(model):
        raise TypeError("model must be a function that returns a Model, such as om.elastic_net")
    threads, options = thread_count(n_threads), getattr(model, "keywords", {}) | options
    shared = {"family", "weights", "offset", "intercept", "positive", "missing"}
    reading = {"family": "binomial"} | {key: options[key] for key in options.keys() & shared}
    problem = prepare(X, y, aligned={"groups": groups}, **reading)  # type: ignore[arg-type]
    family, firth = find_family(reading["family"], options.get("link")), options.get("firth", False)
    is_direct = model is glm and options.keys() <= {*shared, "link", "firth"}
    is_direct &= not (firth and family.name == "gaussian")
    live, units = units_of(problem)
    n_units, given = int(units.max()) + 1, problem.weights
    has_copies = given is not None and groups is None and weight_kind == "frequency"
    if given is not None and has_copies and (given % 1).any():
        raise ValueError(
            f"weights count rows, but one is {given[(given % 1).argmax()]:g}; to draw each row "
            "whole, pass weight_kind='sampling'"
        )
    if is_direct:
        whole = with_warning(fit_problem(problem, family, firth, False, threads))
        quick = Reweighted.of(problem, whole)
    else:
        X, y = without_columns(X, y, problem, options.get("weights"), groups)
        train, quick = trainer(model, options, {}), None

    def refit(weights: Floats) -> Any:
        if is_direct:
            return fit_problem(problem._replace(weights=weights), family, firth, False, 1)
        if options.get("weights") is not None and given is None:
            weights = weights * problem.trials  # type: ignore[operator]
        padded = np.full(len(weights) + problem.n_dropped, np.nan)
        padded[slice(None) if problem.rows is None else problem.rows] = weights
        return train(X, y, weights=padded)

    def resample(rng: np.random.Generator, count: int) -> Floats:
        if given is not None and has_copies:
            return rng.multinomial(int(given.sum()), given / given.sum(), count).astype(np.float64)
        counts = tally(rng.bit_generator.random_raw(count), n_units)
        if given is None and groups is None:
            return counts
        weights = np.zeros((count, len(problem.y)))
        weights[:, live] = counts[:, units]
        return weights if given is None else weights * given

    def draw(weights: Floats) -> Floats:
        if problem.classes and _lacks_a_class(problem, weights):
            return np.full(whole.coef.shape, np.nan)
        coef: Floats = refit(weights).coef
        if np.isnan(coef).any() and whole.names == problem.recipe.names:
            coef = _identified(coef, whole.coef, problem._replace(weights=weights))
        return coef

    def batch(start: int) -> Floats:
        weights = resample(np.random.default_rng([seed, start]), min(step, replicates - start))
        if quick is None:
            return np.array([draw(each) for each in weights])
        coef = quick.coefficients(weights)
        for at in np.isnan(coef.reshape(len(coef), -1)[:, 0]).nonzero()[0]:
            coef[at] = draw(weights[at])
        return coef

    if not is_direct:
        whole = train(X, y) if given is None else refit(given)
    if not isinstance(whole, Model):
        raise TypeError(f"model must return a Model, not a {type(whole).__name__}")
    step = batch_size(len(problem.y))
    draws = np.concatenate(parallel_map(batch, range(0, replicates, step), threads))
    classes = (whole.classes or ())[-whole.coef.shape[1] :] if whole.coef.ndim == 2 else None
    return Bootstrap(whole.names, whole.coef, read_only(draws), classes)


def _lacks_a_class(problem: Problem, weights: Floats) -> bool:
    if problem.recipe.outcome.family == "binomial":
        return not 0 < (weights * problem.y).sum() < weights.sum()
    return not np.bincount(problem.y.astype(np.intp), weights).all()


def _identified(coef: Floats, whole: Floats, replicate: Problem) -> Floats:
    """Put NaN for the coefficients that took up the effect of a column that a replicate aliases.

    If it lacks a factor's first level, say, the other levels' are contrasts with the last.
    """
    is_lost = (np.isnan(coef) & ~np.isnan(whole)).reshape(len(coef), -1).any(axis=1)
    if not is_lost.any():
        return coef
    design = Design(replicate.matrix, replicate.recipe.intercept, 1)
    size = np.sqrt(moments(design, np.ones(design.n_rows))[-1])
    # Unequal shares keep the lost columns from cancelling.
    shares = np.divide(np.cumsum(is_lost) ** 0.5, size, np.zeros(len(size)), where=is_lost)
    lost = multiply(design, shares[None])[0]
    if not (lost * replicate.weights).any():
        return coef
    blend = replicate._replace(y=lost, offset=None, trials=None, classes=None)
    taken = fit_problem(blend, find_family("gaussian"), False, False, 1).coef
    return np.where(np.abs(taken) * size > 1e-7, np.nan, coef.T).T
