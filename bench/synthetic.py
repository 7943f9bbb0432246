"""Seeded regression data."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr

from bench.spec import Data


def regression(
    n: int,
    p: int,
    *,
    family: str = "binomial",
    link: str = "logit",
    correlation: float = 0.5,
    density: float | None = None,
    classes: int = 1,
    intercept: float = 0.0,
) -> Data:
    """Draw X and y, with at most 30 true effects (300 if sparse) and a predictor of sd 2.

    Columns have variance exactly 1, dense ones mean 0, and a Gaussian y both. So libraries that
    standardise and libraries that cannot all solve the same problem.
    """
    rng = np.random.default_rng(0)
    X = dense_columns(rng, n, p, correlation) if density is None else _sparse(rng, n, p, density)
    effects = np.zeros((p, classes))
    true = rng.choice(p, min(p, 30 if density is None else 300), replace=False)
    effects[true] = rng.standard_normal((len(true), classes))
    eta = X @ effects
    eta = intercept + 2 * eta / eta.std(axis=0)
    if family == "gaussian":
        y = eta[:, 0] + rng.standard_normal(n)
        y = (y - y.mean()) / y.std()
    elif family == "multinomial":
        y = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    else:
        y = rng.random(n) < (ndtr if link == "probit" else expit)(eta[:, 0])
    return Data(X=X, y=y.astype(float), family=family, link=link)


def dense_columns(rng: np.random.Generator, n: int, p: int, correlation: float = 0.5) -> Any:
    """Draw standardised Gaussian columns with AR(1) correlation, in Fortran order."""
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] *= np.sqrt(1 - correlation**2)
        columns[j] += correlation * columns[j - 1]
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.sqrt(np.einsum("ji,ji->j", columns, columns) / n)[:, None]
    return columns.T


def _sparse(rng: np.random.Generator, n: int, p: int, density: float) -> Any:
    count = round(n * p * density)
    where = rng.integers(n, size=count, dtype=np.int32), rng.integers(p, size=count, dtype=np.int32)
    X = sparse.csc_array((rng.standard_normal(count), where), shape=(n, p))
    sd = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    X.data /= np.repeat(sd, np.diff(X.indptr))
    return X


def by_rows(X: Any) -> Any:
    """Return X, which is made column by column, stored row by row."""
    return X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X)


def with_ones(X: Any) -> Any:
    return np.c_[np.ones(len(X)), X]


def family_options(data: Data) -> dict[str, str]:
    """Return the keywords that name the data's model, for oddsmith and the references."""
    return {"family": data.family} | ({"link": data.link} if data.family == "binomial" else {})
