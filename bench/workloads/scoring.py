"""Scoring with a fitted 20-term formula, and importing. An answer is the probabilities."""

import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np
from reference import irls

from bench.spec import Contestant, Data, Entry, Judge, Workload

NUMBERS = [f"x{j}" for j in range(13)]
FACTORS = {"f0": 3, "f1": 5, "f2": 12, "f3": 50}
FORMULA = "y ~ " + " + ".join([*NUMBERS, *FACTORS, "log(size)", "I(x0^2)", "x1:x2"])
N_TRAINING = 5_000


def customers(n: int) -> Data:
    """The training rows, followed by `n` to score."""
    rng, total = np.random.default_rng(1), N_TRAINING + n
    numbers = rng.standard_normal((len(NUMBERS), total))
    codes = np.array([rng.integers(count, size=total) for count in FACTORS.values()])
    y = (numbers[:4].sum(axis=0) + codes[0] - 1) / 2 > rng.logistic(size=total)
    return Data(numbers=numbers, codes=codes, size=rng.lognormal(size=total), y=y * 1.0)


def frames(data: Data, library: str, text: bool) -> tuple[Any, Any]:
    import pandas as pd

    frame = pd.DataFrame(dict(zip(NUMBERS, data.numbers, strict=True)))
    for (name, count), codes in zip(FACTORS.items(), data.codes, strict=True):
        column = pd.Categorical.from_codes(codes, [f"level{k:02}" for k in range(count)])
        frame[name] = pd.Series(column).astype("str") if text else column
    frame = frame.assign(size=data.size, y=data.y)
    if library == "polars":
        import polars as pl

        frame = pl.from_pandas(frame)
    return frame[:N_TRAINING], frame[N_TRAINING:]


def derived(frame: Any) -> Any:
    return frame.assign(size=np.log(frame["size"]), square=frame.x0**2, both=frame.x1 * frame.x2)


def oddsmith(library: str, text: bool, data: Data, tol: float) -> Entry:
    import oddsmith as om

    training, new = frames(data, library, text)
    fit = om.glm(FORMULA, training)
    if len(new) > 1:
        return partial(fit.predict, new), np.ravel
    return partial(fit.predict_one, new.to_dict("records")[0]), np.ravel


def sklearn(text: bool, data: Data, tol: float) -> Entry:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    training, new = frames(data, "pandas", text)
    coding = (OneHotEncoder(drop="first"), list(FACTORS)), ("drop", ["y"])
    model = make_pipeline(
        FunctionTransformer(derived),
        make_column_transformer(*coding, remainder="passthrough"),
        LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12),
    ).fit(training, training.y)
    return partial(model.predict_proba, new), lambda both: both[:, 1]


def glum(text: bool, data: Data, tol: float) -> Entry:
    from bench.workloads.glm import glum_model

    training, new = frames(data, "pandas", text)

    def columns(frame: Any) -> Any:
        coded = frame.astype(dict.fromkeys(FACTORS, "category")) if text else frame
        return derived(coded).drop(columns="y")

    model = glum_model(1e-9, drop_first=True).fit(columns(training), training.y)
    return lambda: model.predict(columns(new)), np.ravel


def rustystats(text: bool, data: Data, tol: float) -> Entry:
    import rustystats as rs

    training, new = frames(data, "polars", text)
    terms = {name: {"type": "linear"} for name in NUMBERS}
    terms |= {name: {"type": "categorical"} for name in FACTORS}
    terms |= {
        name: {"type": "expression", "expr": expression}
        for name, expression in [("square", "x0 ** 2"), ("both", "x1 * x2")]
    }
    terms["log_size"] = {"type": "linear"}
    # It has no logarithm, so it is handed that column ready made.
    training, new = (part.with_columns(log_size=part["size"].log()) for part in (training, new))
    model = rs.glm_dict("y", terms, training, family="binomial").fit(tol=1e-12)
    return partial(model.predict, new), np.ravel


def reference(data: Data, tol: float) -> Entry:
    """A NumPy sum over columns and codes, with no frame to read and nothing checked."""

    def numeric(rows: slice) -> list[Any]:
        x = data.numbers[:, rows]
        return [*x, np.log(data.size[rows]), x[0] ** 2, x[1] * x[2]]

    old, new, sizes = slice(N_TRAINING), slice(N_TRAINING, None), list(FACTORS.values())
    dummies = [np.eye(k)[codes[old], 1:] for k, codes in zip(sizes, data.codes, strict=True)]
    coef = irls.fit(np.column_stack([*numeric(old), *dummies]), data.y[old]).coef
    slopes, *effects = np.split(coef[1:], np.cumsum([len(NUMBERS) + 3, *np.subtract(sizes, 1)]))
    tables = [np.r_[0, effect] for effect in effects[:-1]]

    def score() -> Any:
        eta = coef[0] + sum(map(np.multiply, slopes, numeric(new)))
        eta += sum(map(np.take, tables, data.codes[:, new]))
        return 1 / (1 + np.exp(-eta))

    return score, np.ravel


def contest(name: str, n: int, text: bool, target: float, *libraries: str) -> Workload:
    ours = [
        (Contestant(f"oddsmith {library}", "oddsmith", partial(oddsmith, library, text)), target)
        for library in libraries
    ]
    peers = [
        Contestant(f.__name__, f.__name__, partial(f, text)) for f in (rustystats, glum, sklearn)
    ]
    judge = Judge(
        "probability error",
        1e-6,
        lambda data, _: reference(data, 0)[0](),
        lambda _, truth, answer: np.abs(answer - truth).max(),
        cached=False,
    )
    numpy = Contestant("reference", "numpy", reference)
    return Workload(name, customers, (n,), (min(n, 2_000),), judge, ours, peers, numpy)


def importing(statement: str, data: Data, tol: float) -> Entry:
    """Start an interpreter and run the statement. The answer is its exit status."""
    return partial(subprocess.call, [sys.executable, "-c", statement]), np.ravel


def importer(name: str, package: str, statement: str) -> Contestant:
    return Contestant(name, package, partial(importing, statement))


WORKLOADS = [
    contest("predict-one", 1, True, 20, "pandas"),
    contest("predict-categories", 1_000_000, False, 3, "pandas", "polars"),
    contest("predict-text", 1_000_000, True, 3, "pandas", "polars"),
    Workload(
        "import",
        lambda count: Data(count=count),
        (1,),
        (1,),
        Judge("exit status", 0, lambda *_: 0, lambda _, __, status: abs(status[0]), cached=False),
        [
            (importer("oddsmith", "oddsmith", "import numpy, oddsmith"), None),
            (importer("oddsmith glm", "oddsmith", "from oddsmith import glm"), None),
        ],
        [
            importer("rustystats", "rustystats", "import rustystats"),
            importer("sklearn", "sklearn", "import sklearn.linear_model"),
        ],
        importer("numpy alone", "numpy", "import numpy"),
        one_thread=False,
    ),
]
