"""`bias_variance`: split squared error into its three sources, by simulation."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from oddsmith._families import find_family
from oddsmith._glm.api import glm
from oddsmith._glm.estimate import estimate
from oddsmith._glm.table import Table
from oddsmith._input import prepare
from oddsmith._input.columns import read_column
from oddsmith._input.vectors import check_aligned, check_finite, check_length, float_vector
from oddsmith._kernels.columns import weighted_sum
from oddsmith._kernels.design import Design
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._kernels.spread import predictor_covariances
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats
from oddsmith._options import read_count
from oddsmith._selection.learners import links, trainer

_BATCH = 32  # Replicates whose predictions are held at once.


def bias_variance(
    X: Any,
    truth: Any,
    *,
    sigma: float,
    model: Any = glm,
    test: tuple[Any, Any] | None = None,
    replicates: int = 200,
    seed: int = 0,
    n_threads: int | None = None,
) -> Table:
    """Refit to `truth` plus fresh Gaussian noise, and decompose the expected squared error.

    Parameters
    ----------
    X : predictors
    truth : array
        Each row's true mean, without which bias cannot be told from noise.
    sigma : float
        The noise's standard deviation.
    model : function of (X, y), scikit-learn estimator, or a dict of them
        All see the same responses. A function with a `family` argument is given "gaussian".
        `glm` itself is not simulated: its figures are exact.
    test : (X, truth), optional
        The rows at which to judge predictions; by default the training rows.
    replicates, seed, n_threads : int

    Returns
    -------
    Table
        A row for each model: `error` is `noise + bias_squared + variance`. The estimates are
        unbiased, so `bias_squared` can be slightly negative.
    """
    replicates, seed = read_count(replicates, "replicates", 2), read_count(seed, "seed", 0)
    if not (isinstance(sigma, Real) and 0 <= sigma < np.inf):
        raise ValueError(f"sigma must be a finite number, 0 or more, not {sigma!r}")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise TypeError("test must be a pair: predictors, and their true means")
    models = model if isinstance(model, Mapping) else {"model": model}
    if not models:
        raise ValueError("model is an empty dict")
    mean, threads = _means(X, truth, "truth"), thread_count(n_threads)
    new, target = (X, mean) if test is None else (test[0], _means(*test, "test's truth"))
    rivals = {name: each for name, each in models.items() if each is not glm}
    simulated = _simulated(
        list(rivals.values()), X, mean, new, target, sigma, replicates, seed, threads
    )
    found = dict(zip(rivals, simulated, strict=True))
    if len(rivals) < len(models):
        found = dict.fromkeys(models, _least_squares(X, mean, new, target, sigma, threads)) | found
    squared, variance = np.array([found[name] for name in models]).T
    noise = np.full(len(models), float(sigma) ** 2)
    columns = {"noise": noise, "bias_squared": squared, "variance": variance}
    title = "Expected squared error" + f", over {replicates:,} training sets" * bool(rivals)
    return Table(title, tuple(map(str, models)), columns | {"error": noise + squared + variance})


def _simulated(
    models: list[Any],
    X: Any,
    mean: Floats,
    new: Any,
    target: Floats,
    sigma: float,
    replicates: int,
    seed: int,
    n_threads: int,
) -> list[tuple[float, float]]:
    """Return each model's squared bias and variance."""
    if not models:
        return []
    gaussian = find_family("gaussian")
    trainers = [trainer(model, {}, {"family": "gaussian"}) for model in models]

    def errors(replicate: int) -> Floats:
        y = mean + sigma * np.random.default_rng([seed, replicate]).standard_normal(len(mean))
        fits = [train(X, y) for train in trainers]
        predictions = np.vstack([links(fit, new, None, gaussian, None)[1] for fit in fits])
        check_length(len(target), predictions.shape[1], "test's truth")
        return np.asarray(predictions - target)

    bias, scatter = np.zeros((2, len(models), len(target)))
    for start in range(0, replicates, _BATCH):
        batch = parallel_map(errors, range(start, min(start + _BATCH, replicates)), n_threads)
        for count, error in enumerate(batch, start + 1):
            gap = error - bias
            bias += gap / count
            scatter += gap * (error - bias)
    variance = scatter.mean(axis=1) / (replicates - 1)
    # The mean of finitely many fits still has some of their variance.
    return list(zip(np.square(bias).mean(axis=1) - variance / replicates, variance, strict=True))


def _least_squares(
    X: Any, mean: Floats, new: Any, target: Floats, sigma: float, n_threads: int
) -> tuple[float, float]:
    """The fit is linear in the response, so its mean is the fit to the true means."""
    problem = prepare(X, mean, family="gaussian")
    aim, recipe = find_family("gaussian").target(problem), problem.recipe
    found = estimate(problem, aim, firth=False, want_root=True, n_threads=n_threads)
    assert found.root is not None
    matrix = problem.matrix if new is X else recipe.matrix(new, None)[0]
    check_length(len(target), matrix.n_rows, "test's truth")
    coef = found.coefficients(aim.level)
    bias = linear_predictors(recipe, matrix, coef[None], n_threads)[0] - target
    leverage = found.coef.size / len(mean)
    if new is not X:
        design = Design(matrix, recipe.intercept, n_threads)
        leverage = predictor_covariances(design, found.root_for_user(found.root)).mean()
    return weighted_sum(bias, bias) / len(bias), sigma**2 * leverage


def _means(X: Any, truth: Any, name: str) -> Floats:
    check_aligned(X=X, truth=truth)
    values = float_vector(read_column(truth, name), name)
    check_finite(values, name)
    return values
