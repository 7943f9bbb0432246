"""Fit any model, oddsmith's or scikit-learn's, and read its predictions as linear predictors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oddsmith._families import Family
from oddsmith._input import Problem
from oddsmith._input.columns import library_of
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._model import Model

# Linear predictors at which a probability is within rounding of 0 or 1.
_CERTAIN = {"logit": 36.04365338911715, "probit": 8.125890664701906, "log": 36.04365338911715}


def is_estimator(model: Any) -> bool:
    if hasattr(model, "get_params") and not isinstance(model, type):
        return True
    if isinstance(model, type) or not callable(model):
        raise TypeError(
            "model must be a fitting function, such as om.glm, or an instance of a scikit-learn "
            f"estimator, not {getattr(model, '__name__', type(model).__name__)}"
        )
    return False


def rows_of(data: Any, rows: Indices) -> Any:
    """Take rows of anything that holds them, keeping its type. Names and scalars pass through."""
    if data is None or np.isscalar(data):
        return data
    library = library_of(data)
    if library == "scipy":
        return data.tocsr()[rows]
    if isinstance(data, Mapping):
        return {name: rows_of(column, rows) for name, column in data.items()}
    if library in ("pandas", "pyarrow"):
        return data.take(rows)
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    return (data.collect() if hasattr(data, "collect") else data)[rows]


def without_columns(X: Any, y: Any, problem: Problem, *arguments: Any) -> tuple[Any, Any]:
    """Remove the columns that `arguments` name, which a model would take for predictors."""
    names = {name for name in arguments if isinstance(name, str)}
    if not names or not (names := names - problem.recipe.variables.keys()):
        return X, y
    data = y if isinstance(X, str) else X
    if isinstance(data, np.ndarray):
        data = data[[name for name in data.dtype.names or () if name not in names]]
    elif isinstance(data, Mapping):
        data = {name: column for name, column in data.items() if name not in names}
    else:
        import narwhals.stable.v2 as nw

        data = nw.from_native(data).drop(*names).to_native()
    return (X, data) if isinstance(X, str) else (data, y)


def trainer(model: Any, options: dict[str, Any], hints: dict[str, Any]) -> Callable[..., Any]:
    """Return `train(X, y, **per_row)`, which fits on one thread.

    A function gets all `options`, and the `hints` that it has names for.
    """
    if is_estimator(model):
        from sklearn.base import clone

        def fit(X: Any, y: Any, **per_row: Any) -> Any:
            given = (options | per_row).items()
            renamed = {"sample_weight" if key == "weights" else key: v for key, v in given}
            return clone(model).fit(X, y, **renamed)

        return fit
    known, bound = inspect.signature(model).parameters, getattr(model, "keywords", {})
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    if not takes_any and (unknown := options.keys() - known.keys()):
        name = getattr(getattr(model, "func", model), "__name__", "it")
        raise TypeError(f"{min(unknown)!r} was passed on to model, but {name} has no such option")
    hints = {"n_threads": 1, **hints}
    wanted = {k: v for k, v in hints.items() if k in known and k not in bound and v is not None}

    def train(X: Any, y: Any, **per_row: Any) -> Any:
        fitted = model(X, y, **wanted | options | per_row)
        is_curve = hasattr(fitted, "lam_1se") or hasattr(fitted, "size_1se")
        return fitted.model() if is_curve else fitted

    return train


def model_links(model: Model, matrix: Matrix, offset: Floats | None) -> Floats:
    """A row for each output, a multinomial's baseline included."""
    eta = linear_predictors(model.recipe, matrix, model._weights, 1)
    if offset is not None:
        eta += offset.T
    return _finite(model._at_limit(eta, model._moves(matrix, 1)), model.link)


def links(
    fitted: Any, X: Any, offset: Any, family: Family, classes: tuple[Any, ...] | None
) -> tuple[Family, Floats]:
    """Predict, with the classes in the order given. Also return the family, for its link."""
    model = fitted.fit if isinstance(getattr(fitted, "fit", None), Model) else fitted
    if isinstance(model, Model):
        if model.family != family.name:
            raise ValueError(f"model fits the {model.family} family: pass family={model.family!r}")
        build = model.recipe.matrix if model is fitted else fitted._matrix
        eta = model_links(model, *build(X, offset))
        order = _order(model.classes, classes)
        if family.name == "multinomial":
            return family, eta[order]
        return model._family, -eta if order == [1, 0] else eta
    if hasattr(fitted, "lam") or not hasattr(fitted, "predict"):
        raise TypeError(f"model must return one model that predicts, not a {type(fitted).__name__}")
    with np.errstate(divide="ignore"):
        if classes is None:
            eta = np.asarray(fitted.predict(X), np.float64).reshape(1, -1)
            if not np.isfinite(eta).all() or (family.name == "poisson" and eta.min() < 0):
                raise ValueError(f"model predicts a mean outside the {family.name} family's range")
            return family, _finite(np.log(eta), "log") if family.name == "poisson" else eta
        order = _order(tuple(fitted.classes_.tolist()), classes)
        if not hasattr(fitted, "predict_proba"):
            eta = np.asarray(fitted.decision_function(X), np.float64).T
            eta = np.array([-eta / 2, eta / 2]) if eta.ndim == 1 else eta
        else:
            eta = np.log(np.asarray(fitted.predict_proba(X), np.float64).T)
    eta = eta[order]
    return family, _finite(eta[1:] - eta[0] if family.name == "binomial" else eta, "logit")


def _order(fitted: tuple[Any, ...] | None, wanted: tuple[Any, ...] | None) -> list[int]:
    if set(fitted or ()) != set(wanted or ()):
        raise ValueError(f"model has the classes {fitted}, but the data has {wanted}")
    return [(fitted or ()).index(label) for label in wanted or ()]


def _finite(eta: Floats, link: str) -> Floats:
    """Bring certain predictions within rounding of certainty, still beyond all the others."""
    is_infinite = np.isinf(eta)
    if not is_infinite.any():
        return np.ascontiguousarray(eta)
    if len(eta) > 1:
        return np.ascontiguousarray(np.where(is_infinite, eta.max(axis=0) - _CERTAIN[link], eta))
    limit = max(_CERTAIN[link], np.abs(eta[~is_infinite]).max(initial=0) + 1)
    return np.clip(eta, -limit, limit)
