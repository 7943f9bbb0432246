"""Fits to a Dask array on the threaded scheduler, and to a function that yields its batches."""

from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Workload
from bench.synthetic import by_rows, regression, with_ones
from bench.workloads import glm

PARTITIONS = 16


def persisted(values: Any) -> Any:
    import dask.array as da

    return da.from_array(values, (-(-len(values) // PARTITIONS), *values.shape[1:])).persist()


def oddsmith_dask(data: Data, tol: float) -> Entry:
    import oddsmith as om

    X, y = persisted(by_rows(data.X)), persisted(data.y)
    return lambda: om.glm(X, y), glm.estimates


def oddsmith_function(data: Data, tol: float) -> Entry:
    import oddsmith as om

    X, y = (np.array_split(values, PARTITIONS) for values in (by_rows(data.X), data.y))
    return lambda: om.glm(lambda: zip(X, y, strict=True)), glm.estimates


def dask_glm(solver: str, data: Data, tol: float) -> Entry:
    from dask_glm import algorithms

    X, y = persisted(by_rows(with_ones(data.X))), persisted(data.y)
    options = {"regularizer": None} if solver == "lbfgs" else {}
    return lambda: getattr(algorithms, solver)(X, y, tol=tol, max_iter=500, **options), np.ravel


WORKLOADS = [
    Workload(
        name,
        regression,
        shape,
        (20_000, 10),
        glm.JUDGE,
        [
            (Contestant("oddsmith dask", "dask", oddsmith_dask), 2),
            (Contestant("oddsmith function", "oddsmith", oddsmith_function), None),
        ],
        [
            Contestant("dask-glm newton", "dask_glm", partial(dask_glm, "newton"), 1e-4),
            Contestant("dask-glm lbfgs", "dask_glm", partial(dask_glm, "lbfgs"), 1e-7),
        ],
    )
    for name, shape in [("batches-tall", (2_000_000, 50)), ("batches-wide", (200_000, 300))]
]
