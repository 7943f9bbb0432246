"""Prediction checks and converts as it multiplies, so each form of input has its own way."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import oddsmith as om

NAMES = [f"x{j}" for j in range(6)]
SLOPES = np.array([0.5, 0.0, -0.25, 0.0, 2.0, 1.0])
MODEL = om.Model.from_coefficients({"(Intercept)": 3.0} | dict(zip(NAMES, SLOPES, strict=True)))


def columns(X):
    return dict(zip(NAMES, np.ascontiguousarray(X.T), strict=True))


FORMS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_matrix,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas in pieces": lambda X: pd.DataFrame(columns(X)).astype({"x0": "f4", "x2": "i8"}),
    "pandas reversed": lambda X: pd.DataFrame(X, columns=NAMES).iloc[:, ::-1],
    "pandas with text": lambda X: pd.DataFrame(X, columns=NAMES).assign(id="a"),
    "polars": lambda X: pl.DataFrame(columns(X)),
    "pyarrow": lambda X: pa.table(columns(X)),
}
WHOLE = {
    "int64": np.int64,
    "uint8": np.uint8,
    "CSR of counts": lambda X: sparse.csr_array(X.astype(int)),
    "pandas of counts": lambda X: pd.DataFrame(X.astype(int), columns=NAMES),
}


def counts(n_rows):
    return np.random.default_rng(0).poisson(1.0, (n_rows, 6)).astype(float)


@pytest.mark.parametrize("form", FORMS | WHOLE)
@pytest.mark.parametrize("n_rows", [0, 40, 30_000])
def test_every_form_predicts_alike(form, n_rows):
    X = counts(n_rows)
    np.testing.assert_array_equal(MODEL.predict((FORMS | WHOLE)[form](X), "link"), 3 + X @ SLOPES)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [40, 30_000])
@pytest.mark.parametrize(("column", "bad"), [(1, np.nan), (3, np.inf), (4, np.nan)])
def test_a_bad_value_is_named_even_if_its_coefficient_is_zero(form, n_rows, column, bad):
    X = counts(n_rows)
    X[-3, column] = bad
    with pytest.raises(ValueError, match=rf"'x{column}' has an? \w+ value.* row {n_rows - 3}$"):
        MODEL.predict(FORMS[form](X))


@pytest.mark.parametrize("form", ["int64", "CSR of counts", "pandas of counts", "mixed"])
@pytest.mark.parametrize("n_rows", [40, 30_000])
def test_integers_are_never_rounded(form, n_rows):
    X = counts(n_rows).astype(int)
    X[-3, 2] = 2**53 + 1
    data = pd.DataFrame(X, columns=NAMES).astype({"x0": float})
    with pytest.raises(ValueError, match="9007199254740993 in row"):
        MODEL.predict(data if form == "mixed" else WHOLE[form](X))


def test_unsorted_and_corrupt_sparse_arrays():
    X = sparse.csc_array(dense := counts(30_000))
    for part in X.indices, X.data:
        part[: X.indptr[1]] = part[: X.indptr[1]][::-1].copy()
    np.testing.assert_array_equal(MODEL.predict(X, "link"), 3 + dense @ SLOPES)
    X.indices[5] = 30_000
    with pytest.raises(ValueError, match="corrupt sparse array"):
        MODEL.predict(X)


@pytest.mark.parametrize("n_extra", [0, 14, 40])
@pytest.mark.parametrize("text", [{}, {"id": ["a", "b"] * 150}])
def test_pandas_columns_keep_their_types_when_read_together(n_extra, text):
    rng = np.random.default_rng(0)
    data = {f"v{j}": rng.normal(size=300) for j in range(n_extra)} | text
    data |= {"a": rng.normal(size=300).astype("f4"), "flag": rng.random(300) < 0.5}
    data |= {"k": rng.integers(3, size=300), "y": rng.integers(2, size=300).astype("i1")}
    fit, expected = (om.glm("y ~ . - k + C(k)", d) for d in (pd.DataFrame(data), data))
    assert repr((fit.classes, dict(fit.recipe.variables))) == repr(
        (expected.classes, dict(expected.recipe.variables))
    )
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-12)
