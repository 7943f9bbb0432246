"""Data that several test modules share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

TEXTBOOK_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

MODELS = [
    {"family": "binomial", "link": "logit"},
    {"family": "binomial", "link": "probit"},
    {"family": "gaussian"},
    {"family": "poisson"},
    {"family": "multinomial"},
]


def model_id(model):
    return "-".join(model.values())


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


STORAGES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C-float32": lambda X: np.ascontiguousarray(X, np.float32),
    "F-float32": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": _read_only,
    "csc": sparse.csc_array,
    "csr": sparse.csr_array,
}


def logit_case():
    r = np.random.RandomState(0)
    X = r.randn(200, 3)
    return X, r.rand(200) < expit(0.3 + X @ [1, -1, 0.5])


def lasso_case():
    r = np.random.RandomState(1)
    X = r.randn(60, 6)
    return X, 2 + X @ [2, -1, 0.5, 0, 0, 0] + r.randn(60)


def simulate(family, n_rows, n_columns, seed=0, filled=0.5, link=None):
    """Return X, exact in float32 and with some zeros, and a response of the family."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + 0.5 * rng.normal(size=(n_rows, 1))
    X[:, 1:] *= rng.random((n_rows, n_columns - 1)) < filled
    X = X.astype(np.float32).astype(float)
    effects = rng.normal(size=(n_columns, 3)) * (np.arange(n_columns) < 8)[:, None]
    eta = X @ effects
    eta /= eta.std(axis=0)
    if family == "multinomial":
        return X, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    if family == "poisson":
        return X, rng.poisson(np.exp(0.5 + 0.5 * eta[:, 0]))
    if family == "gaussian":
        return X, 1 + eta[:, 0] + rng.normal(size=n_rows)
    return X, (rng.random(n_rows) < expit(eta[:, 0] - 0.3)).astype(int)


def textbook_file(name):
    if not (TEXTBOOK_DATA / name).exists():
        pytest.skip(f"the textbook's {name} is not in {TEXTBOOK_DATA}")
    return TEXTBOOK_DATA / name


def textbook_frame(name):
    return pd.read_csv(textbook_file(name))


def summary_numbers(fit):
    """The numbers in R's summary of a fit, by the names that tests/textbook gives them."""
    table = fit.table()
    keys = {"estimate": "estimate", "se": "se", "z": "statistic", "t": "statistic", "p": "p_value"}
    found = {f"{name} {key}": table.row(name)[keys[key]] for name in table.names for key in keys}
    found |= {"null deviance": fit.null_deviance, "residual deviance": fit.deviance}
    found |= {"null df": fit.df_null, "residual df": fit.df_residual}
    return found | {"AIC": fit.aic, "rows": fit.n_obs}


def textbook_example(name):
    return json.loads(textbook_file("textbook.json").read_text())["examples"][name]
