"""A fitted model: coefficients, and what is needed to predict from new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._families import Family, find_family
from oddsmith._input import Recipe
from oddsmith._input.factors import plain
from oddsmith._kernels.scores import labels_by_sign
from oddsmith._lazy import lazy
from oddsmith._linear import linear_predictors
from oddsmith._matrix import Floats, Matrix
from oddsmith._results import Frozen, read_only

if TYPE_CHECKING:
    from os import PathLike

    from oddsmith._what_if import WhatIf

PREDICTION_TYPES = ("response", "link", "class")


class Described:
    """What a result knows from its `recipe` and `_family` alone."""

    recipe: Recipe
    _family: Family

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, with the intercept first."""
        return self.recipe.names

    @property
    def family(self) -> str:
        """The response's distribution, such as "binomial"."""
        return self._family.name

    @property
    def link(self) -> str:
        """The function of the mean that is modelled, such as "logit"."""
        return self._family.link

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The response's labels; for the binomial family, the negative and the positive."""
        return self.recipe.outcome.classes

    @property
    def positive(self) -> Any:
        """The label whose probability a binomial model predicts."""
        return self.classes[1] if self.classes and self.family == "binomial" else None


def check_prediction_type(type: str, recipe: Recipe) -> None:
    if type not in PREDICTION_TYPES:
        raise ValueError(f"type must be 'response', 'link' or 'class', not {type!r}")
    if type == "class" and recipe.outcome.classes is None:
        raise ValueError(f"type='class' does not apply to the {recipe.outcome.family} family")


def label_array(classes: tuple[Any, ...]) -> NDArray[Any]:
    is_uniform = len(set(map(type, classes))) == 1 and not isinstance(classes[0], tuple)
    return np.array(classes) if is_uniform else np.fromiter(classes, object, len(classes))


def likeliest(scores: Floats, labels: NDArray[Any]) -> NDArray[Any]:
    """Choose by log odds, or from a row of scores for each class."""
    if scores.ndim == 1:
        return labels_by_sign(scores, labels)
    return np.asarray(labels.take(scores.argmax(axis=0)))


def _published_classes(family: str, classes: Sequence[Any] | None) -> tuple[Any, ...] | None:
    if family in ("gaussian", "poisson"):
        if classes is not None:
            raise ValueError(f"classes does not apply to family={family!r}")
        return None
    if classes is None and family == "binomial":
        return 0, 1
    labels = () if classes is None else tuple(map(plain, classes))
    if len(set(labels)) < max(len(labels), 2) or (family == "binomial" and len(labels) > 2):
        count = "two" if family == "binomial" else "two or more"
        raise ValueError(f"classes must list {count} distinct labels, not {classes!r}")
    return labels


@dataclass(frozen=True, eq=False, repr=False)
class Model(Frozen, Described):
    """Coefficients that predict. It holds no training rows.

    Attributes
    ----------
    coef : ndarray
        In the data's own units and aligned with `names`. A multinomial model has a column for
        each class; an unpenalised one leaves out the first class, its baseline.
    """

    coef: Floats
    recipe: Recipe
    _family: Family
    # Set when `coef` has NaN or infinities: finite coefficients and, under separation, a direction
    # along which they grow without end. A row is separated if it moves by more than 1 along it.
    _finite: Floats | None = None
    _direction: Floats | None = None

    @staticmethod
    def from_coefficients(
        coef: Mapping[str, Any],
        *,
        family: str = "binomial",
        link: str | None = None,
        classes: Sequence[Any] | None = None,
        levels: Mapping[str, Sequence[Any]] | None = None,
    ) -> Model:
        """Build a model from published coefficients.

        Parameters
        ----------
        coef : dict
            Keys are "(Intercept)", variables, or expressions such as "log(age)", "a:b" and
            'I(sex == "F")'. A multinomial model has a list for each, with a value for every class
            or for every class after the first.
        family, link : str
            As for `glm`.
        classes : sequence, optional
            The labels: the negative and the positive (by default 0 and 1), or all of the classes.
        levels : dict, optional
            The values that each text variable may take.
        """
        distribution = find_family(family, link)
        if not hasattr(coef, "keys"):
            raise TypeError(f"coef must be a dict of names and values, not {type(coef).__name__}")
        names = sorted(coef.keys(), key=lambda name: name != "(Intercept)")
        recipe = Recipe.from_names(names, levels)
        labels = _published_classes(family, classes)
        shapes = [(len(labels or ()) - k,) for k in (0, 1)] if family == "multinomial" else [()]
        for name in names:
            value = np.asarray(coef[name])
            if not (
                value.dtype.kind in "iuf" and value.shape in shapes and np.isfinite(value).all()
            ):
                wanted = "a finite number" + " for each class" * (family == "multinomial")
                raise ValueError(f"coef[{name!r}] must be {wanted}, not {coef[name]!r}")
            shapes = [value.shape]
        outcome = recipe.outcome._replace(family=family, classes=labels)
        values = np.array([coef[name] for name in names], np.float64)
        return Model(read_only(values), replace(recipe, outcome=outcome), distribution)

    def predict(
        self, data: Any, type: str = "response", *, offset: Any = None, n_threads: int | None = None
    ) -> NDArray[Any]:
        """Predict for each row of `data`, in order.

        Parameters
        ----------
        data : array, sparse array, frame or dict of columns
            A frame's columns are matched by name.
        type : {"response", "link", "class"}
            The mean (a probability, or a column of them for each class), the linear predictor
            (aligned with the columns of `coef`), or the likeliest label.
        offset : array, optional
            Needed if the model was fitted with an array of offsets.
        n_threads : int, optional
            As for `glm`.
        """
        check_prediction_type(type, self.recipe)
        matrix, offsets = self.recipe.matrix(data, offset, once=True)
        return self._predict(matrix, offsets, type, n_threads)

    def predict_one(
        self, row: Mapping[str, Any], type: str = "response", *, offset: Any = None
    ) -> Any:
        """Predict for one row, given as a dict of single values, in microseconds.

        Parameters
        ----------
        row : dict
            A value for each variable; for a model of an array, under x0, x1 and so on.
        type, offset
            As for `predict`.
        """
        if type == "response" and self._direction is None:
            return self._family.mean_of_one(self._scorer(row, offset))
        check_prediction_type(type, self.recipe)
        eta = np.reshape(self._scorer(row, offset), (-1, 1))
        moves = None
        if self._direction is not None:
            moves = np.reshape(self._direction_scorer(row, offset), (-1, 1))
        result = self._from_link(eta, moves, type)
        return result[0] if result.ndim == 2 else result.tolist()[0]

    def what_if(
        self, row: Mapping[str, Any], changes: Mapping[str, Any], *, offset: Any = None
    ) -> WhatIf:
        """Compare a `row`'s predicted mean with what it would be after `changes`.

        Both are dicts of raw variables, so interactions and transforms follow. `changes` holds
        the new values. The result has `before`, `after`, `difference` and `each`.
        `offset` is as for `predict_one`.
        """
        from oddsmith._what_if import what_if

        return what_if(self, row, changes, offset)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to `path` as JSON, for `load`. A file there is replaced atomically."""
        from oddsmith._saving.api import save

        save(self, path)

    def __repr__(self) -> str:
        from oddsmith._display import describe_model

        return describe_model(self).text()

    def _repr_html_(self) -> str:
        from oddsmith._display import describe_model

        return describe_model(self).html()

    def _by_output(self, coef: Floats) -> Floats:
        """Give `coef` a row for each output, a multinomial's baseline included."""
        rows = np.ascontiguousarray(coef.reshape(len(coef), -1).T)
        return np.vstack([np.zeros(len(coef)), rows]) if self._has_baseline else rows

    @property
    def _has_baseline(self) -> bool:
        return self.coef.ndim == 2 and self.coef.shape[1] < len(self.classes or ())

    @lazy
    def _weights(self) -> Floats:
        return self._by_output(self.coef if self._finite is None else self._finite)

    @lazy
    def _scorer(self) -> Callable[..., Any]:
        return self.recipe.row_scorer(self._weights.T if self.coef.ndim == 2 else self._weights[0])

    @lazy
    def _direction_scorer(self) -> Callable[..., Any]:
        assert self._direction is not None
        direction = self._by_output(self._direction).T
        along, still = (self.recipe.row_scorer(coef) for coef in (direction, 0 * direction))
        return lambda row, offset: along(row, offset) - still(row, offset)

    def _predict(
        self, matrix: Matrix, offset: Floats | None, type: str, n_threads: int | None = None
    ) -> NDArray[Any]:
        eta = linear_predictors(self.recipe, matrix, self._weights, n_threads)
        if offset is not None:
            eta += offset.T
        return self._from_link(eta, self._moves(matrix, n_threads), type)

    def _moves(self, matrix: Matrix, n_threads: int | None) -> Floats | None:
        if self._direction is None:
            return None
        return linear_predictors(self.recipe, matrix, self._by_output(self._direction), n_threads)

    def _at_limit(self, eta: Floats, moves: Floats | None, as_odds: bool = False) -> Floats:
        """Follow the separating direction to its end. `as_odds`: no baseline is among the rows."""
        if moves is None:
            return eta
        if self.coef.ndim == 2 and not as_odds:
            return np.where(moves < moves.max(axis=0) - 1, -np.inf, eta)
        return np.where(np.abs(moves) > 1, np.copysign(np.inf, moves), eta)

    def _from_link(self, eta: Floats, moves: Floats | None, type: str) -> NDArray[Any]:
        """Turn linear predictors, a row for each output, into predictions, a row for each case."""
        is_multinomial = self.coef.ndim == 2
        if type == "link" and self._has_baseline:
            eta, moves = eta[1:] - eta[0], None if moves is None else moves[1:]
        eta = self._at_limit(eta, moves, type == "link")
        if type == "class":
            return likeliest(eta if is_multinomial else eta[0], label_array(self.classes or ()))
        result = eta if type == "link" else self._family.mean(eta)
        return result.T if is_multinomial else result[0]
