"""Fits to data in batches, beside NumPy loops that also hold one batch at a time."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from bench.spec import Contestant, Data, Entry
from bench.sweep.jobs.estimators import add_grid
from bench.sweep.jobs.glm import standardised_error
from bench.sweep.jobs.scoring import folder
from bench.sweep.spec import Job
from bench.workloads.batches import dask_glm

BATCH_ROWS = 40_000
Batches = Callable[[], Iterable[tuple[Any, Any]]]


def in_memory(data: Data) -> Batches:
    rows = [slice(start, start + BATCH_ROWS) for start in range(0, data.X.shape[0], BATCH_ROWS)]
    pairs = [(data.X[part], data.y[part]) for part in rows]
    return lambda: pairs


def parquet_file(data: Data) -> Any:
    import pyarrow as pa
    from pyarrow import parquet

    path = Path(folder().name, "rows.parquet")
    table = pa.table({f"x{j}": column for j, column in enumerate(data.X.T)} | {"y": data.y})
    parquet.write_table(table, path, row_group_size=BATCH_ROWS)
    return parquet.ParquetFile(path)


def on_disk(data: Data) -> Batches:
    file = parquet_file(data)

    def batches() -> Iterable[tuple[Any, Any]]:
        for batch in file.iter_batches(BATCH_ROWS):
            *columns, y = (column.to_numpy() for column in batch.columns)
            yield np.array(columns).T, y

    return batches


def fit(data: Data) -> Entry:
    import oddsmith as om

    return partial(om.glm, in_memory(data), family=data.family), lambda fit: fit.coef


def fit_parquet(data: Data) -> Entry:
    import oddsmith as om

    return partial(om.glm, "y ~ .", parquet_file(data)), lambda fit: fit.coef


def path(data: Data) -> Entry:
    import oddsmith as om

    options = {"family": "gaussian", "lam": data.grid, "standardize": False}
    return partial(om.path, in_memory(data), **options), lambda path: path.at(path.lam[-1]).coef


def products(X: Any, weights: Any, values: Any) -> tuple[Any, Any]:
    """Return X'WX and X'values, with a column of ones before X."""
    if weights is None:
        weighted, total = X, X.shape[0]
    else:
        weighted, total = X * weights[:, None], weights.sum()
    gram, sums = X.T @ weighted, (np.ones(total) if weights is None else weights) @ X
    whole = np.block([[np.array([[total]]), sums[None]], [sums[:, None], gram]])
    return whole, np.append(values.sum(), values @ X)


def numpy_newton(source: Callable[[Data], Batches], data: Data, tol: float) -> Entry:
    batches = source(data)

    def call() -> Any:
        coef = np.zeros(data.X.shape[1] + 1)
        for _ in range(50):
            hessian = gradient = 0
            for X, y in batches():
                mean = expit(X @ coef[1:] + coef[0])
                curvature, slope = products(X, mean * (1 - mean), y - mean)
                hessian, gradient = hessian + curvature, gradient + slope
            step = np.linalg.solve(hessian, gradient)
            coef += step
            if step @ gradient < tol * len(data.y):
                break
        return coef

    return call, np.ravel


def gaussian_sums(batches: Batches) -> Any:
    return map(sum, zip(*(products(X, None, y) for X, y in batches()), strict=True))


def numpy_squares(data: Data, tol: float) -> Entry:
    batches = in_memory(data)
    return lambda: np.linalg.solve(*gaussian_sums(batches)), np.ravel


def sklearn_path(data: Data, tol: float) -> Entry:
    """Sum the cross-products, and give scikit-learn a square matrix that has the same ones."""
    from sklearn.linear_model import lasso_path

    batches = in_memory(data)

    def call() -> Any:
        gram, target = gaussian_sums(batches)
        root = np.linalg.cholesky(gram).T
        X, y = root[1:, 1:], np.linalg.solve(root.T, target)[1:]
        return lasso_path(X, y, alphas=data.grid * gram[0, 0] / len(y), tol=tol, max_iter=10**6)

    return call, lambda result: np.append(0, result[1][:, -1])


job = partial(
    Job,
    error=standardised_error,
    shapes=[(23_000, 6), (230_000, 19), (920_000, 19)],
    forms=["C", "float32", "polars"],
    kinds=["whole", "rare"],
    real=[],
)

JOBS = [
    job(
        "batches-logit",
        fit,
        [
            Contestant("numpy", "numpy", partial(numpy_newton, in_memory), 1e-8),
            Contestant("dask-glm", "dask_glm", partial(dask_glm, "newton"), 1e-4),
        ],
    ),
    job("batches-gaussian", fit, [Contestant("numpy", "numpy", numpy_squares)], family="gaussian"),
    job(
        "batches-parquet",
        fit_parquet,
        [Contestant("numpy", "pyarrow", partial(numpy_newton, on_disk), 1e-8)],
        forms=["C"],
    ),
    job(
        "batches-path",
        path,
        [Contestant("sklearn", "sklearn", sklearn_path, 1e-6)],
        family="gaussian",
        extend=add_grid,
        bar=1e-4,
        forms=["C"],
    ),
]
