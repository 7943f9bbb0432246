"""The ways that a user may hold a sample.

A form converts `X`, `y` and `score`, and sets `rows`: what to pass to `predict`. With a formula,
`X` is the formula and `y` the frame, which are a fitting function's first two arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Data


def _changed(data: Data, X: Any, vector: Callable[[Any], Any] = np.asarray) -> Data:
    return Data(
        **vars(data) | {"X": X, "rows": X, "y": vector(data.y), "score": vector(data.score)}
    )


def _single(data: Data) -> Data:
    changed = _changed(data, np.ascontiguousarray(data.X, np.float32))
    changed.score = data.score.astype(np.float32)
    if data.family != "gaussian":
        changed.y = data.y.astype(np.float32)
    return changed


def _integer(data: Data) -> Data:
    changed = _changed(data, np.ascontiguousarray(data.X, np.int64))
    if data.family != "gaussian":
        changed.y = data.y.astype(np.int64)
    return changed


def _every_other(values: Any) -> Any:
    return np.repeat(np.ascontiguousarray(values), 2, axis=-1)[..., ::2]


def _columns(data: Data) -> dict[str, Any]:
    return {f"x{j}": column for j, column in enumerate(data.X.T)}


def _pandas(data: Data) -> Data:
    import pandas as pd

    return _changed(data, pd.DataFrame(_columns(data)), pd.Series)


def _polars(data: Data) -> Data:
    import polars as pl

    return _changed(data, pl.DataFrame(_columns(data)), pl.Series)


def _pyarrow(data: Data) -> Data:
    import pyarrow as pa

    return _changed(data, pa.table(_columns(data)), lambda values: pa.chunked_array([values]))


def _text(data: Data) -> Data:
    """Use pandas, with classes that are spelled out."""
    changed = _pandas(data)
    if data.family in ("binomial", "multinomial"):
        changed.y = changed.y.map(lambda label: f"class {label:.0f}")
    return changed


def with_formula(data: Data, predictors: Any = None) -> Data:
    """Add `formula` and `frame`, from a pandas frame of predictors or else from X."""
    predictors = _pandas(data).X if predictors is None else predictors
    formula = "y ~ " + " + ".join(predictors.columns)
    return Data(**vars(data), formula=formula, frame=predictors.assign(y=data.y))


def _formula(data: Data) -> Data:
    return Data(**vars(data) | {"X": data.formula, "y": data.frame, "rows": data.frame})


def _stored(layout: Callable[[Any], Any], data: Data) -> Data:
    return _changed(data, layout(data.X))


FORMS: dict[str, Callable[[Data], Data]] = {
    "C": partial(_stored, np.ascontiguousarray),
    "Fortran": partial(_stored, np.asfortranarray),
    "float32": _single,
    "integer": _integer,
    "strided": lambda data: _changed(data, _every_other(data.X), _every_other),
    "pandas": _pandas,
    "text labels": _text,
    "polars": _polars,
    "pyarrow": _pyarrow,
    "formula": _formula,
    "CSR": partial(_stored, sparse.csr_array),
    "CSC": partial(_stored, sparse.csc_array),
}
SPARSE = ("CSR", "CSC")
# For a function that takes only vectors, such as `auc`.
VECTORS = ("C", "float32", "integer", "strided", "pandas", "text labels", "polars", "pyarrow")
