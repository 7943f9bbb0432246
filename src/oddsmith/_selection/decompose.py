"""`bias_variance`: split squared error into its three sources, by simulation."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from oddsmith._families import find_family
from oddsmith._glm.api import glm
from oddsmith._glm.table import Table
from oddsmith._input.columns import read_column
from oddsmith._input.vectors import check_aligned, check_finite, check_length, float_vector
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats
from oddsmith._options import read_count
from oddsmith._selection.learners import links, train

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
    gaussian = find_family("gaussian")

    def errors(replicate: int) -> Floats:
        y = mean + sigma * np.random.default_rng([seed, replicate]).standard_normal(len(mean))
        fits = [train(each, X, y, {}, {"family": "gaussian"}) for each in models.values()]
        predictions = np.vstack([links(fit, new, None, gaussian, None)[1] for fit in fits])
        check_length(len(target), predictions.shape[1], "test's truth")
        return np.asarray(predictions - target)

    bias, scatter = np.zeros((2, len(models), len(target)))
    for start in range(0, replicates, _BATCH):
        batch = parallel_map(errors, range(start, min(start + _BATCH, replicates)), threads)
        for count, error in enumerate(batch, start + 1):
            gap = error - bias
            bias += gap / count
            scatter += gap * (error - bias)
    variance = scatter.mean(axis=1) / (replicates - 1)
    # The mean of finitely many fits still has some of their variance.
    squared = np.square(bias).mean(axis=1) - variance / replicates
    noise = np.full(len(models), float(sigma) ** 2)
    columns = {"noise": noise, "bias_squared": squared, "variance": variance}
    title = f"Expected squared error, over {replicates:,} training sets"
    return Table(title, tuple(map(str, models)), columns | {"error": noise + squared + variance})


def _means(X: Any, truth: Any, name: str) -> Floats:
    check_aligned(X=X, truth=truth)
    values = float_vector(read_column(truth, name), name)
    check_finite(values, name)
    return values
