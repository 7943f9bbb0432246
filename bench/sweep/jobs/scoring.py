"""Using a fitted model: predicting, saving and loading. Peers are given its coefficients."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import handing_over, one_read
from bench.sweep.spec import Job
from bench.synthetic import with_ones

METHODS = {"response": "predict_proba", "link": "decision_function", "class": "predict"}
N_CHANGES = 3


def fitted(data: Data) -> Any:
    import oddsmith as om

    if getattr(data, "lam", 0):
        return om.elastic_net(data.X, data.y, lam=data.lam)
    return om.glm(data.X, data.y, family=data.family)


def add_coef(data: Data, lam: float = 0.0) -> None:
    data.lam = lam
    data.coef = fitted(data).coef


def class_numbers(labels: Any) -> Any:
    return np.unique(labels, return_inverse=True)[1]


def sklearn_model(data: Data) -> Any:
    from sklearn.linear_model import LogisticRegression

    coef = data.coef.reshape(len(data.coef), -1).T
    if len(coef) > 1:
        coef = np.vstack([np.zeros(coef.shape[1]), coef])
    model = LogisticRegression()
    model.intercept_, model.coef_ = coef[:, 0].copy(), coef[:, 1:].copy()
    model.classes_, model.n_features_in_ = np.unique(data.y), data.X.shape[1]
    return model


def predict(type: str, data: Data) -> Entry:
    read = class_numbers if type == "class" else np.ravel
    return partial(fitted(data).predict, data.rows, type), read


def predict_floor(data: Data) -> Callable[[], Any]:
    return one_read(data.rows) if isinstance(data.rows, np.ndarray) else handing_over(data.rows)


def sklearn_predict(type: str, data: Data, tol: float) -> Entry:
    read = class_numbers if type == "class" else np.ravel
    if (type, data.family) == ("response", "binomial"):
        read = second_column
    X = data.X.tocsr() if sparse.issparse(data.X) else data.X
    return partial(getattr(sklearn_model(data), METHODS[type]), X), read


def second_column(both: Any) -> Any:
    return both[:, 1]


def rustystats_model(data: Data) -> tuple[Any, Any]:
    import polars as pl
    from rustystats import glm_dict

    table = pl.from_pandas(data.frame)
    terms = {
        name: {"type": "linear" if kind.is_numeric() else "categorical"}
        for name, kind in table.drop("y").schema.items()
    }
    return glm_dict("y", terms, table, family="binomial").fit(tol=1e-12), table


def rustystats_predict(rows: slice, data: Data, tol: float) -> Entry:
    model, table = rustystats_model(data)
    return partial(model.predict, table[rows]), np.ravel


def statsmodels_predict(rows: slice, data: Data, tol: float) -> Entry:
    from statsmodels.formula.api import logit

    return partial(logit(data.formula, data.frame).fit(disp=0).predict, data.frame[rows]), np.ravel


def by_formula(rows: slice) -> list[Contestant]:
    return [
        Contestant("rustystats", "rustystats", partial(rustystats_predict, rows)),
        Contestant("statsmodels", "statsmodels", partial(statsmodels_predict, rows)),
    ]


def row_of(data: Data, number: int) -> dict[str, Any]:
    if isinstance(data.X, str):
        return data.frame.drop(columns="y").iloc[[number]].to_dict("records")[0]
    return {f"x{j}": value for j, value in enumerate(data.X[number].tolist())}


def predict_one(data: Data) -> Entry:
    return partial(fitted(data).predict_one, row_of(data, 0)), np.ravel


def sklearn_one(data: Data, tol: float) -> Entry:
    return partial(sklearn_model(data).predict_proba, data.X[:1].copy()), second_column


def what_if(data: Data) -> Entry:
    changes = dict(list(row_of(data, 1).items())[:N_CHANGES])
    return (
        partial(fitted(data).what_if, row_of(data, 0), changes),
        lambda result: [result.difference, *result.each.values()],
    )


def sklearn_what_if(data: Data, tol: float) -> Entry:
    model, changed = sklearn_model(data), np.arange(N_CHANGES)

    def call() -> Any:
        cases = np.tile(data.X[0], (2 + N_CHANGES, 1))
        cases[1, changed] = cases[2 + changed, changed] = data.X[1, changed]
        return model.predict_proba(cases)[:, 1]

    return call, lambda means: means[1:] - means[0]


@cache
def folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


def stored(saving: bool, save: Callable[[Path], Any], load: Callable[[Path], Any]) -> Entry:
    """Time one half of a round trip. `load` returns the coefficients."""
    path = Path(folder().name, "model")
    save(path)
    return (
        (partial(save, path), lambda _: load(path)) if saving else (partial(load, path), np.ravel)
    )


def durably(write: Callable[[Any], Any], path: Path) -> None:
    """Give a peer oddsmith's guarantee: after a crash, the file is the old model or the new."""
    with path.with_suffix(".draft").open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def store(saving: bool, data: Data) -> Entry:
    import oddsmith as om

    return stored(saving, fitted(data).save, lambda path: om.load(path).coef)


def store_floor(saving: bool, data: Data) -> Callable[[], Any]:
    """Hash a model's file, and write it durably or parse its JSON. No number is converted back."""
    fitted(data).save(path := Path(folder().name, "floor"))
    text = path.read_bytes()

    def load() -> Any:
        with open(path, "rb", buffering=0) as file:
            return json.loads(text := file.read()), hashlib.sha256(text)

    write = partial(durably, lambda file: (hashlib.sha256(text), file.write(text)), path)
    return write if saving else load


def statsmodels_store(saving: bool, data: Data, tol: float) -> Entry:
    """A pickle. Like oddsmith's file, it holds the covariance and no rows."""
    import statsmodels.api as sm

    fit = sm.Logit(data.y, with_ones(data.X)).fit(disp=0)
    fit.remove_data()
    return stored(saving, partial(durably, fit.save), lambda path: sm.load(path).params)


def joblib_store(saving: bool, data: Data, tol: float) -> Entry:
    import joblib

    def load(path: Path) -> Any:
        model = joblib.load(path)
        return np.append(model.intercept_, model.coef_)

    return stored(saving, partial(durably, partial(joblib.dump, sklearn_model(data))), load)


def predicting(name: str, type: str, **options: Any) -> Job:
    peer = Contestant("sklearn", "sklearn", partial(sklearn_predict, type))
    return Job(name, partial(predict, type), [peer], **{"extend": add_coef} | options)


def storing(name: str, saving: bool) -> Job:
    peers = [
        Contestant("statsmodels", "statsmodels", partial(statsmodels_store, saving)),
        Contestant("joblib", "joblib", partial(joblib_store, saving)),
    ]
    return one_row(name, partial(store, saving), peers, real=[], floor=partial(store_floor, saving))


one_row = partial(
    Job,
    extend=add_coef,
    shapes=[(170, 6), (2_300, 19), (7_000, 190)],
    forms=["C", "formula"],
    kinds=["whole"],
    real=["Mroz"],
)
FEW = {"forms": ["C", "Fortran", "polars", "CSR"], "kinds": ["whole", "sparse"], "real": []}

JOBS = [
    predicting("predict", "response", formula_peers=by_formula(slice(None)), floor=predict_floor),
    predicting("predict-link", "link", **FEW),
    predicting("predict-class", "class", **FEW),
    predicting("predict-multinomial", "response", family="multinomial", **FEW),
    predicting("predict-lasso", "response", extend=partial(add_coef, lam=0.03), bar=1e-5, **FEW),
    one_row(
        "predict_one",
        predict_one,
        [Contestant("sklearn", "sklearn", sklearn_one)],
        by_formula(slice(1)),
    ),
    one_row("what_if", what_if, [Contestant("sklearn", "sklearn", sklearn_what_if)], factors=False),
    storing("save", True),
    storing("load", False),
]
