"""Posterior draws, and what is read from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._bayes.predictions import Predictions
from oddsmith._display import MAX_ROWS, Report, heading, number
from oddsmith._errors import require_memory
from oddsmith._families import Family
from oddsmith._glm.table import Table
from oddsmith._input import Recipe
from oddsmith._kernels.pool import thread_count
from oddsmith._lazy import lazy
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Described, Model, check_prediction_type, label_array
from oddsmith._options import check_choice, read_count, read_share
from oddsmith._results import Frozen, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_RHAT = 1.05
MIN_ESS = 100


class MixingWarning(UserWarning):
    """The chains have not explored the posterior well enough to trust their summaries."""


def tails(level: float) -> list[float]:
    return [(1 - read_share(level, "level")) / 2, (1 + level) / 2]


def interval_table(columns: Iterable[Floats], type: str, level: float) -> Table:
    what = {"response": "mean", "link": "linear predictor"}.get(type, type)
    named = dict(zip(("estimate", "se", "low", "high"), columns, strict=True))
    return Table(f"Predicted {what}, with {100 * level:g}% credible intervals", None, named)


def _check_request(type: str, seed: int) -> int:
    check_choice(type, "type", ("response", "link", "outcome"))
    return read_count(seed, "seed", 0)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Frozen, Described):
    """Draws from a regression's posterior. It holds no training rows.

    Attributes
    ----------
    draws : ndarray (chain, draw, term)
        In the data's own units, with the terms aligned with `names`.
    scale, sigma : ndarray (chain, draw)
        The global scale, and the noise's standard deviation (None for the binomial family).
    rhat, ess : ndarray
        Each term's rank-normalised split R-hat and bulk effective sample size.
    prior : str
    thin : int
        The sampler's steps from one draw to the next.
    """

    draws: Floats
    scale: Floats
    sigma: Floats | None
    rhat: Floats
    ess: Floats
    prior: str
    thin: int
    recipe: Recipe
    _family: Family
    _column_sd: Floats

    @lazy
    def coef(self) -> Floats:
        """The posterior means."""
        return read_only(np.asarray(self._pooled.mean(axis=0)))

    @lazy
    def sd(self) -> Floats:
        """The posterior standard deviations."""
        unit = np.ldexp(1.0, np.frexp(np.ptp(self._pooled, axis=0))[1])  # Squares could overflow.
        return read_only(np.asarray(unit * (self._pooled / unit).std(axis=0, ddof=1)))

    @lazy
    def inclusion(self) -> Floats:
        """Under the spike and slab, each term's posterior probability of not being zero."""
        if self.prior != "spike_slab":
            raise AttributeError(f"inclusion needs prior='spike_slab', not {self.prior!r}")
        return read_only(np.asarray((self._pooled != 0).mean(axis=0)))

    @property
    def mixed(self) -> bool:
        """Whether every R-hat is at most 1.05 and every effective sample size at least 100."""
        return bool((self.rhat <= MAX_RHAT).all() and (self.ess >= MIN_ESS).all())

    def interval(self, level: float = 0.95) -> Floats:
        """Return equal-tailed credible intervals at `level`: a row of (low, high) for each term."""
        ends: Floats = np.quantile(self._pooled, tails(level), axis=0).T
        return ends

    def model(self) -> Model:
        """Return a Model with the posterior means as its coefficients, to save or to serve."""
        return Model(self.coef, self.recipe, self._family)

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Return each row's posterior mean prediction.

        A probability is averaged over the draws, so it is less extreme than that of `model()`.

        Parameters
        ----------
        data, type, offset, n_threads
            As for `Model.predict`.
        """
        check_prediction_type(type, self.recipe)
        if type == "link" or self.family == "gaussian":
            return self.model().predict(data, type, offset=offset, n_threads=n_threads)
        mean = self._predictions(data, offset, n_threads).means()
        if type == "response":
            return mean
        labels: NDArray[Any] = label_array(self.recipe.outcome.classes or ())[(mean >= 0.5) * 1]
        return labels

    def predict_interval(
        self,
        data: Any,
        type: str = "response",
        *,
        level: float = 0.95,
        offset: Any = None,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> Table:
        """Return each row's prediction with its equal-tailed credible interval.

        Parameters
        ----------
        data, type, offset, seed, n_threads
            As for `predict_draws`.
        level : float
            The intervals' coverage.

        Returns
        -------
        Table
            `estimate` and `se`, the mean and standard deviation of the draws; `low` and `high`.
        """
        ends, seed = tails(level), _check_request(type, seed)
        found = self._predictions(data, offset, n_threads).summaries(ends, type, seed)
        return interval_table(found, type, level)

    def predict_draws(
        self,
        data: Any,
        type: str = "response",
        *,
        offset: Any = None,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> Floats:
        """Return the prediction under each draw, as (chain, draw, row).

        Parameters
        ----------
        data, offset, n_threads
            As for `Model.predict`.
        type : {"response", "link", "outcome"}
            The mean, the linear predictor, or a new observation simulated with `seed` (for the
            binomial family, 1 for the positive class and 0 for the other).
        seed : int
            For simulated outcomes.
        """
        seed, predictions = _check_request(type, seed), self._predictions(data, offset, n_threads)
        matrix = predictions.matrix
        require_memory(
            8.0 * self.scale.size * matrix.n_rows,
            f"{self.scale.size:,} draws for each of {matrix.n_rows:,} rows",
            "; predict and predict_interval need far less",
        )
        return predictions.draws(type, seed).T.reshape(*self.scale.shape, matrix.n_rows)

    def table(self, level: float = 0.95) -> Table:
        """Tabulate every term, with its credible interval at `level`.

        Returns
        -------
        Table
            `estimate` and `se`, the posterior mean and standard deviation; `low`, `high`, `rhat`,
            `ess` and, under the spike and slab, `inclusion`.
        """
        return self._table(np.arange(len(self.names)), level)

    def summary(self, level: float = 0.95) -> Report:
        """The means, standard deviations, credible intervals at `level` and diagnostics."""
        return self._report(np.arange(len(self.names)), level)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        terms: Sequence[str] | None = None,
        level: float = 0.95,
        standardize: bool = True,
    ) -> Axes:
        """Plot the means with their 50% and `level` credible intervals.

        By default `terms` are up to 30 that stand furthest from zero, without the intercept.
        With `standardize`, each is per standard deviation of its column, so they are comparable.
        `ax` is the Axes to draw on; by default a new one.
        """
        from oddsmith._bayes.plots import plot_intervals

        if isinstance(ax, str | list | tuple):
            raise TypeError(f"ax must be an Axes, not {ax!r}; to choose terms, pass terms=")
        return plot_intervals(self, self._choose(terms, MAX_ROWS), level, standardize, ax)

    def plot_trace(self, terms: Sequence[str] | None = None) -> list[Axes]:
        """Plot each chain's draws, a panel for each term and one for the global scale.

        By default `terms` are the four with the least effective sample size.
        """
        from oddsmith._bayes.plots import plot_trace

        chosen = self.ess.argsort()[:4] if terms is None else self._choose(terms, MAX_ROWS)
        return plot_trace(self, chosen)

    def to_arviz(self) -> Any:
        """Return the draws for ArviZ: `coef`, along the dimension `term`, `scale` and `sigma`."""
        try:
            import arviz
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install 'oddsmith[arviz]'") from error
        values = {"coef": self.draws, "scale": self.scale, "sigma": self.sigma}
        dataset = arviz.dict_to_dataset(  # type: ignore[no-untyped-call, unused-ignore]
            {name: draws.copy() for name, draws in values.items() if draws is not None},
            coords={"term": list(self.names)},
            dims={"coef": ["term"]},
        )
        return arviz.InferenceData(posterior=dataset)

    def __repr__(self) -> str:
        return self._brief().text()

    def _repr_html_(self) -> str:
        return self._brief().html()

    @property
    def _pooled(self) -> Floats:
        return self.draws.reshape(-1, self.draws.shape[2])

    @lazy
    def _by_term(self) -> Floats:
        return np.ascontiguousarray(self._pooled.T)

    def _predictions(self, data: Any, offset: Any, n_threads: int | None) -> Predictions:
        (matrix, offsets), threads = self.recipe.matrix(data, offset), thread_count(n_threads)
        linear_predictors(self.recipe, matrix, self.coef[None], threads)  # Refuses bad values.
        return Predictions(self._by_term, self.sigma, self._family, matrix, offsets, threads)

    def _choose(self, terms: Sequence[str] | None, count: int) -> Indices:
        """Find the named terms, or else the `count` that stand furthest from zero."""
        if terms is None:
            first = int(self.recipe.intercept and len(self.names) > 1)
            strength = np.abs(self.coef) / np.where(self.sd > 0, self.sd, np.inf)
            return first + np.sort(np.argsort(-strength[first:], kind="stable")[:count])
        places = {name: j for j, name in enumerate(self.names)}
        wanted = [terms] if isinstance(terms, str) else list(terms)
        if not wanted:
            raise ValueError("terms is empty")
        for term in wanted:
            if term not in places:
                raise ValueError(f"terms holds {term!r}, which is not among this model's names")
        return np.array([places[term] for term in wanted])

    def _brief(self) -> Report:
        chosen = self._choose(None, MAX_ROWS)
        return self._report(np.union1d(chosen, np.arange(int(self.recipe.intercept))), 0.95)

    def _table(self, chosen: Indices, level: float) -> Table:
        low, high = np.quantile(self._pooled[:, chosen], tails(level), axis=0)
        columns = {"estimate": self.coef[chosen], "se": self.sd[chosen], "low": low, "high": high}
        columns |= {"rhat": self.rhat[chosen], "ess": self.ess[chosen]}
        if self.prior == "spike_slab":
            columns["inclusion"] = self.inclusion[chosen]
        title = f"Coefficients, with {100 * level:g}% credible intervals"
        notes = () if self.mixed else (f"Warning: {self._mixing_note()}.",)
        return Table(title, tuple(self.names[j] for j in chosen), columns, notes)

    def _report(self, chosen: Indices, level: float) -> Report:
        table, names = self._table(chosen, level), self.names
        header = ["", "Mean", "SD", *(f"{100 * end:.6g}%" for end in tails(level)), "R-hat", "ESS"]
        header += ["Inclusion"] * ("inclusion" in table.columns)
        styles = {"rhat": ".3f", "ess": ".0f", "inclusion": ".3f"}
        rows = [
            [names[j], *(format(table[c][i], styles.get(c, ".4g")) for c in table.columns)]
            for i, j in enumerate(chosen)
        ]
        chains, draws = self.scale.shape
        above = [
            *heading("Posterior", self.model()),
            f"Prior: {self.prior}; {chains} x {draws:,} draws",
        ]
        below = [f"Global scale: {number(float(np.median(self.scale)), 4)} (median)"]
        if self.sigma is not None:
            below.append(f"Noise SD: {number(float(np.median(self.sigma)), 4)} (median)")
        if len(rows) < len(names):
            below.append(f"Not shown: {len(names) - len(rows):,} terms nearer zero; see summary().")
        return Report(above, header, rows, [*below, *table.notes])

    def _mixing_note(self) -> str:
        worst, least = self.rhat.argmax(), self.ess.argmin()
        return (
            f"the chains have not mixed: R-hat reaches {self.rhat[worst]:.3f} "
            f"({self.names[worst]!r}) and the effective sample size falls to "
            f"{self.ess[least]:.0f} ({self.names[least]!r}), where at most {MAX_RHAT} and at least "
            f"{MIN_ESS} are wanted; raise draws or thin"
        )
