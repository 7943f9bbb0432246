"""`bayes`: from a user's arguments to a Posterior."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from oddsmith._bayes.chains import default_thin, run_chains
from oddsmith._bayes.diagnostics import diagnose
from oddsmith._bayes.posterior import MixingWarning, Posterior
from oddsmith._bayes.priors import make_prior, positive_number
from oddsmith._bayes.setup import binomial_setup, gaussian_setup
from oddsmith._bayes.standard import Standardised
from oddsmith._errors import ConvergenceError
from oddsmith._families import find_family, total_weights
from oddsmith._input import prepare
from oddsmith._kernels.pool import thread_count
from oddsmith._options import check_choice, read_count, y_or_data
from oddsmith._results import read_only

MAX_CHAINS = 1024
MAX_STEPS = 10**9


def bayes(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    family: str = "binomial",
    link: str | None = None,
    prior: str = "horseshoe",
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    warmup: int = 500,
    thin: int | None = None,
    l1_ratio: float | None = None,
    exponent: float | None = None,
    expected_size: float | None = None,
    scale: float | None = None,
    sigma: float | None = None,
    tail_scale: float | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    progress: bool = False,
    n_threads: int | None = None,
) -> Posterior:
    """Sample the posterior of a regression with a shrinkage prior.

    The prior is on ``u = b / (sigma * scale)``, where b is the coefficient of a column scaled to
    variance 1, and sigma is the noise's standard deviation (1 for the binomial family).

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    family : {"binomial", "gaussian"}
    link : {"logit", "probit"}, optional
    prior : {"horseshoe", "normal", "lasso", "elastic_net", "bridge", "spike_slab"}
    draws, chains, warmup : int
        Each chain discards `warmup` draws and then keeps `draws`.
    seed : int
    thin : int, optional
        Steps from one draw to the next; by default 1 or 2, by the data's shape.
    l1_ratio : float, default 0.5
        The a in the elastic net's density, ``exp(-a |u| - (1 - a) u^2 / 2)``.
    exponent : float, default 0.5
        The q in the bridge's density, ``exp(-|u|^q)``; from 0.1 to below 2.
    expected_size : float, optional
        For the horseshoe and the spike and slab, how many columns are expected to matter: by
        default half of them, up to 10.
    scale : float, optional
        Fixes the global scale, which is otherwise learned under a half-Cauchy prior.
    sigma : float, optional
        Fixes the Gaussian noise, which is otherwise learned under a flat prior on its log.
    tail_scale : float, default 5
        For the binomial family, the prior is multiplied by ``exp(-b^2 / (2 tail_scale^2))``, so
        that separated data have a posterior mean. ``inf`` leaves that out.
    weights, offset, intercept, positive, missing, n_threads
        As in `glm`. The probit link needs whole-number weights.
    progress : bool
        Show a progress bar. It needs tqdm.

    Warns
    -----
    MixingWarning
        If a coefficient's R-hat is over 1.05 or its effective sample size is under 100.
    """
    y = y_or_data(X, y, data)
    check_choice(family, "family", ("binomial", "gaussian"))
    distribution, n_threads = find_family(family, link), thread_count(n_threads)
    draws = read_count(draws, "draws", 4, MAX_STEPS)
    warmup = read_count(warmup, "warmup", 0, MAX_STEPS)
    chains = read_count(chains, "chains", 1, MAX_CHAINS)
    thin = None if thin is None else read_count(thin, "thin", 1, MAX_STEPS)
    *seeds, last_seed = np.random.SeedSequence(read_count(seed, "seed", 0)).spawn(chains + 1)
    if sigma is not None and family != "gaussian":
        raise ValueError(f"sigma applies to family='gaussian', not to {family!r}")
    sigma = None if sigma is None else positive_number(sigma, "sigma")
    problem = prepare(
        X,
        y,
        family=family,
        weights=weights,
        offset=offset,
        intercept=intercept,
        positive=positive,
        missing=missing,
        every_level=True,
    )
    standard = Standardised(problem, total_weights(problem), n_threads)
    density = make_prior(
        prior,
        family,
        len(standard.kept),
        standard.total,
        scale=scale,
        tail_scale=tail_scale,
        l1_ratio=l1_ratio,
        exponent=exponent,
        expected_size=expected_size,
    )
    if family == "gaussian":
        setup, units = gaussian_setup(problem, distribution, standard, density, sigma)
    else:
        setup, units = binomial_setup(problem, distribution, standard, density)
    thin = thin or default_thin(setup)
    with _progress_bar(progress, chains * (warmup + draws)) as report:
        values = run_chains(setup, seeds, warmup, draws, thin, n_threads, report)

    if not np.isfinite(values).all():
        raise ConvergenceError("a chain overflowed: the prior is too vague for these data")
    scales, noise = values[..., -2].copy(), units.unit * values[..., -1]
    if family == "gaussian":
        values *= units.unit
        errors = np.random.default_rng(last_seed).standard_normal(noise.shape)
        level = units.level + noise * errors / math.sqrt(standard.total)
    else:
        level = units.level + values[..., 0]
    coef = standard.to_user(level, values[..., setup.intercept_variance is not None : -2])
    del values
    rhat, ess = diagnose(coef, n_threads)
    posterior = Posterior(
        read_only(coef),
        read_only(scales),
        read_only(noise) if family == "gaussian" else None,
        read_only(rhat),
        read_only(ess),
        prior=prior,
        thin=thin,
        recipe=problem.recipe,
        _family=distribution,
        _column_sd=read_only(standard.column_sd),
    )
    if not posterior.mixed:
        warnings.warn(posterior._mixing_note(), MixingWarning, stacklevel=2)
    return posterior


@contextmanager
def _progress_bar(wanted: bool, total: int) -> Iterator[Callable[[int], object]]:
    if not wanted:
        yield lambda count: None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'oddsmith[progress]'") from error
    lock = Lock()

    def report(count: int) -> None:
        with lock:
            bar.update(count)

    with tqdm(total=total, desc="Sampling", unit="draw") as bar:
        yield report
