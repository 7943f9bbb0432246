"""Estimators for scikit-learn's pipelines and searches. Each keeps its result as `model_`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

import oddsmith as om
from oddsmith._input.arrays import is_plain_array
from oddsmith._input.columns import read_column
from oddsmith._input.factors import Factor, as_factor, match_levels
from oddsmith._input.labels import class_labels
from oddsmith._input.series import is_series
from oddsmith._input.tables import as_table
from oddsmith._input.vectors import DROP_HINT, check_aligned, weight_vector
from oddsmith._matrix import Floats
from oddsmith._model import likeliest
from oddsmith._penalised.grid import OpenRatio

__all__ = ["ElasticNet", "ElasticNetCV", "LogisticRegression", "LogisticRegressionCV"]

_FROM_C = (
    "use lam = 1 / (C * n), where n is the number of training rows or the sum of their weights, "
    "with standardize=False; scikit-learn's default penalty is l1_ratio=0"
)
_FROM_ALPHA = (
    "use lam = alpha with standardize=False for scikit-learn's Lasso, ElasticNet (whose default "
    "is l1_ratio=0.5) or SGDClassifier, and lam = alpha / n with l1_ratio=0 for its Ridge; "
    "glmnet's alpha is l1_ratio"
)
_CONVERSIONS = {
    "C": _FROM_C,
    "Cs": _FROM_C,
    "alpha": _FROM_ALPHA,
    "alphas": _FROM_ALPHA,
    "penalty": "use l1_ratio=1 for 'l1', l1_ratio=0 for 'l2', and lam=0 for none",
    "scoring": "use metric",
    "n_jobs": "use n_threads",
    **dict.fromkeys(["solver", "tol", "max_iter"], "leave it out: every fit reaches its optimum"),
}
# scikit-learn refuses infinite scores. At these log odds a probability is exactly 0 or 1.
_CERTAIN = 750.0
_FOLDS = 5
_MIN_RATIO = OpenRatio(1e-4)
_Fitted = TypeVar("_Fitted")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: om.Model

    def __new__(cls, *args: Any, **params: Any) -> Self:
        cls._refuse_foreign(params, TypeError)
        return object.__new__(cls)

    def set_params(self, **params: Any) -> Self:
        """Set `params`. scikit-learn's own, such as `C`, are refused with a conversion."""
        self._refuse_foreign(params, ValueError)
        super().set_params(**params)
        return self

    @classmethod
    def _refuse_foreign(cls, params: dict[str, Any], error: type[Exception]) -> None:
        for name in params:
            if name in _CONVERSIONS and name not in cls._get_param_names():
                raise error(f"{cls.__name__} has no parameter {name!r}: {_CONVERSIONS[name]}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def summary(self) -> Any:
        """Return the table of an unpenalised fit, with standard errors and tests."""
        model = self._fitted()
        if not isinstance(model, om.Fit):
            raise ValueError("only an unpenalised fit (lam=0) has standard errors; see model_")
        return model.summary()

    def _read(self, X: Any, reset: bool = False) -> Any:
        """Check or record the columns as `validate_data` does, which gets only unusual input.

        Frames go through as they are, so that they may hold text and categories. The values are
        checked where they are used.
        """
        table, least, state = None, 2 if reset else 1, self.__dict__
        if is_plain_array(X):
            (n_rows, n_columns), names = X.shape, None
        elif (table := as_table(X)) is not None and table.has_plain_names:
            n_rows, n_columns, names = table.n_rows, len(table.names), list(table.names)
        else:
            n_rows, n_columns, names = 0, 0, None
        if n_rows >= least and n_columns:
            if reset:
                state.pop("feature_names_in_", None)
                self.n_features_in_ = n_columns
                if names is not None:
                    self.feature_names_in_ = np.array(names, object)
                return X
            known = state["feature_names_in_"].tolist() if "feature_names_in_" in state else None
            if (n_columns, names) == (self.n_features_in_, known):
                return X if table is None else table
        checks = {"accept_sparse": ("csc", "csr"), "ensure_min_samples": least}
        return validate_data(self, X, reset=reset, skip_check_array=table is not None, **checks)

    def _read_training(self, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Floats | None]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        check_aligned(X=X, y=y, sample_weight=weights)
        X = self._read(X, reset=True)
        if not (is_series(y) or (type(y) is np.ndarray and y.ndim == 1)):
            y = column_or_1d(y, warn=True)
        return X, y, None if weights is None else weight_vector(weights, len(y))

    def _fitted(self) -> om.Model:
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        return self.model_

    def _predict(self, X: Any, type: str) -> NDArray[Any]:
        return self._fitted().predict(self._read(X), type, n_threads=self.n_threads)

    def _keep(self, model: om.Model) -> tuple[Floats, Floats]:
        """Return the intercepts and the slopes, with a row for each output."""
        self.model_, rows = model, model._by_output(model.coef).copy()
        has_intercept = model.recipe.intercept
        return rows[:, 0] if has_intercept else np.zeros(len(rows)), rows[:, int(has_intercept) :]

    def _shared(self) -> dict[str, Any]:
        return {"intercept": self.fit_intercept, "n_threads": self.n_threads}

    def _penalty(self) -> dict[str, Any]:
        names = "lam", "l1_ratio", "penalty_factor", "standardize"
        return {name: getattr(self, name) for name in names} | self._shared()

    def _fit_at_lam(self, X: Any, y: Any, inference: dict[str, Any], **data: Any) -> om.Model:
        if np.ndim(self.lam) == 0 and self.lam == 0:
            return _call(om.glm, X, y, **data, **inference, **self._shared())
        if inference.get("firth"):
            raise ValueError("firth=True is a penalty of its own, and needs lam=0")
        return _call(om.elastic_net, X, y, **data, **self._penalty())

    def _fit_by_cv(self, X: Any, y: Any, n_folds: int, **data: Any) -> om.Model:
        folds = n_folds if self.cv is None else self.cv
        search = {"folds": folds, "metric": self.metric, "seed": self.random_state}
        if self.lam is None:
            is_default = isinstance(ratio := self.lam_min_ratio, float) and ratio == _MIN_RATIO
            search |= {"n_lam": self.n_lam, "lam_min_ratio": _MIN_RATIO if is_default else ratio}
        curve = _call(om.cv_path, X, y, **data, **search, **self._penalty())
        model = curve.model(self.rule)
        self.cv_path_, self.l1_ratio_ = curve, curve.l1_ratio
        self.lam_ = curve.lam_min if self.rule == "min" else curve.lam_1se
        return model


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def _read_classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, dict[str, Any]]:
        """Set `classes_`. Labels other than numbers come back as a `Factor` in sorted order."""
        X, y, weights = self._read_training(X, y, sample_weight)
        column = read_column(y, "y")
        factor = class_labels(column, "y")
        levels = factor.levels
        if 2 * len(levels) > len(y) or any(isinstance(c, float) and c % 1 for c in levels):
            check_classification_targets(column_or_1d(y))
        if isinstance(column, Factor):
            column = factor = match_levels(factor, tuple(sorted(levels)), "y")
        classes = _as_classes(factor.levels, y if type(y) is np.ndarray else column)
        if weights is not None or self.class_weight is not None:
            totals = np.bincount(factor.codes, weights, len(classes)).astype(np.float64)
            if self.class_weight is not None:
                present, factors = classes[totals > 0], np.zeros(len(classes))
                factors[totals > 0] = compute_class_weight(
                    self.class_weight, classes=present, y=present, sample_weight=totals[totals > 0]
                )
                weights = factors[factor.codes] * (1 if weights is None else weights)
                totals *= factors
            classes = classes[totals > 0]
        self.classes_ = classes
        family = "multinomial" if len(classes) > 2 else "binomial"
        return X, column, {"family": family, "weights": weights}

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row of `X`."""
        return likeliest(self.decision_function(X).T, self.classes_)

    def predict_proba(self, X: Any) -> Floats:
        """Return, for each row of `X`, the probability of each of `classes_`."""
        mean = self._predict(X, "response")
        if mean.ndim == 2:
            return mean
        both = np.empty((2, len(mean)))
        np.subtract(1, mean, out=both[0])
        both[1] = mean
        return both.T

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba` for `X`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of `X`'s rows, or a score for each class, with infinity as 750."""
        is_separated = self._fitted()._direction is not None
        if is_separated and len(self.classes_) > 2:
            # Infinite odds against the baseline would not rank the other classes.
            return np.maximum(self.predict_log_proba(X), -_CERTAIN)
        eta = self._predict(X, "link")
        if is_separated:
            eta = np.nan_to_num(eta, False, posinf=_CERTAIN, neginf=-_CERTAIN)
        return np.column_stack([np.zeros(len(eta)), eta]) if self.model_._has_baseline else eta


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        """Return the fitted mean for each row of `X`."""
        return self._predict(X, "response")


class LogisticRegression(_Classifier):
    """Logistic or multinomial regression: `oddsmith.glm`, or `elastic_net` if `lam` is positive.

    Parameters
    ----------
    lam, l1_ratio, penalty_factor, standardize
        As for `oddsmith.elastic_net`. By default there is no penalty.
    class_weight : "balanced" or dict, optional
        Multiplies the sample weights.
    firth, cov, weight_kind
        As for `oddsmith.glm`, when `lam` is 0. By default weights are counts, unless there are
        class weights, which count nothing and so get sandwich errors.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised.
    n_threads : int, optional
        As for `glm`.

    Attributes
    ----------
    classes_, coef_, intercept_
        `coef_` has one row, or one for each class; unpenalised, the first class's is zero.
    model_ : Fit or Model
        oddsmith's own result.
    """

    def __init__(
        self,
        *,
        lam: float = 0.0,
        l1_ratio: float = 1.0,
        penalty_factor: Any = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        class_weight: Any = None,
        firth: bool = False,
        cov: str | None = "model",
        weight_kind: str | None = None,
        n_threads: int | None = None,
    ) -> None:
        _store(**locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit an array, a sparse array or a frame.

        Parameters
        ----------
        X, y
            The predictors, which in a frame may hold text and categories, and the response.
        sample_weight : array, optional
            Counts: a weight of 3 equals three copies of the row.
        """
        X, y, data = self._read_classes(X, y, sample_weight)
        kind = self.weight_kind or ("frequency" if self.class_weight is None else "sampling")
        inference = {"firth": self.firth, "cov": self.cov, "weight_kind": kind}
        self.intercept_, self.coef_ = self._keep(self._fit_at_lam(X, y, inference, **data))
        return self


class LogisticRegressionCV(_Classifier):
    """Penalised logistic or multinomial regression, with `lam` chosen by `oddsmith.cv_path`.

    Parameters
    ----------
    lam, n_lam, l1_ratio, penalty_factor, standardize, metric
        As for `oddsmith.cv_path`.
    lam_min_ratio : float or None
        None gives `cv_path`'s own grid, which depends on the number of rows. With that or the
        default, the grid is extended if its last lambda scores best.
    cv : int, splitter or list of (train, test), optional
        A number gives shuffled, stratified folds. By default there are 5, or as many as the
        rarest class has rows.
    rule : {"min", "1se"}
    random_state : int
        Decides the shuffle.
    fit_intercept, class_weight, n_threads
        As for `LogisticRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_, model_, lam_, l1_ratio_
    cv_path_ : CVPath
        The curve of held-out scores, and the whole path.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        n_lam: int = 100,
        lam_min_ratio: float | None = 1e-4,
        l1_ratio: Any = 1.0,
        penalty_factor: Any = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        class_weight: Any = None,
        cv: Any = None,
        metric: str = "deviance",
        rule: str = "min",
        random_state: int = 0,
        n_threads: int | None = None,
    ) -> None:
        _store(**locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit an array, a sparse array or a frame. A group's rows are held out together.

        Parameters
        ----------
        X, y
            The predictors, which in a frame may hold text and categories, and the response.
        sample_weight : array, optional
            Counts: a weight of 3 equals three copies of the row.
        groups : array, optional
            A label for each row.
        """
        X, y, data = self._read_classes(X, y, sample_weight)
        codes = as_factor(y).codes
        counts = np.bincount(codes if data["weights"] is None else codes[data["weights"] > 0])
        rarest = counts[counts > 0].min(initial=_FOLDS)
        model = self._fit_by_cv(X, y, max(int(rarest), 2), groups=groups, **data)
        self.intercept_, self.coef_ = self._keep(model)
        return self


class ElasticNet(_Regressor):
    """Gaussian `oddsmith.elastic_net`, or least squares by `glm` if `lam` is 0.

    Parameters
    ----------
    lam, l1_ratio, penalty_factor, standardize
        As for `oddsmith.elastic_net`.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised.
    n_threads : int, optional
        As for `glm`.

    Attributes
    ----------
    coef_, intercept_
    model_ : Model or Fit
        oddsmith's own result.
    """

    def __init__(
        self,
        *,
        lam: float = 0.01,
        l1_ratio: float = 1.0,
        penalty_factor: Any = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        n_threads: int | None = None,
    ) -> None:
        _store(**locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit an array, a sparse array or a frame.

        Parameters
        ----------
        X, y
            The predictors, which in a frame may hold text and categories, and the response.
        sample_weight : array, optional
            Counts: a weight of 3 equals three copies of the row.
        """
        X, y, weights = self._read_training(X, y, sample_weight)
        model = self._fit_at_lam(X, read_column(y, "y"), {}, family="gaussian", weights=weights)
        (self.intercept_,), (self.coef_,) = self._keep(model)
        return self


class ElasticNetCV(_Regressor):
    """The Gaussian elastic net, with `lam` chosen by `oddsmith.cv_path`.

    Parameters
    ----------
    lam, n_lam, lam_min_ratio, l1_ratio, penalty_factor, standardize, fit_intercept
    cv, metric, rule, random_state, n_threads
        As for `LogisticRegressionCV`.

    Attributes
    ----------
    coef_, intercept_, model_, lam_, l1_ratio_
    cv_path_ : CVPath
        The curve of held-out scores, and the whole path.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        n_lam: int = 100,
        lam_min_ratio: float | None = 1e-4,
        l1_ratio: Any = 1.0,
        penalty_factor: Any = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        cv: Any = None,
        metric: str = "mse",
        rule: str = "min",
        random_state: int = 0,
        n_threads: int | None = None,
    ) -> None:
        _store(**locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit an array, a sparse array or a frame. A group's rows are held out together.

        Parameters
        ----------
        X, y
            The predictors, which in a frame may hold text and categories, and the response.
        sample_weight : array, optional
            Counts: a weight of 3 equals three copies of the row.
        groups : array, optional
            A label for each row.
        """
        X, y, weights = self._read_training(X, y, sample_weight)
        data = {"family": "gaussian", "weights": weights, "groups": groups}
        model = self._fit_by_cv(X, read_column(y, "y"), _FOLDS, **data)
        (self.intercept_,), (self.coef_,) = self._keep(model)
        return self


def _call(fit: Callable[..., _Fitted], X: Any, y: Any, **options: Any) -> _Fitted:
    """The estimators have no `missing`, so their advice on missing values is another."""
    try:
        return fit(X, y, **options)
    except ValueError as error:
        if DROP_HINT in str(error):
            advice = "; drop such rows first, or impute them in a pipeline, as SimpleImputer does"
            error.args = (str(error).replace(DROP_HINT, advice),)
        raise


def _as_classes(levels: tuple[Any, ...], labels: Any) -> NDArray[Any]:
    """Give the classes the labels' own dtype; a frame's text becomes objects."""
    if isinstance(labels, np.ndarray):
        return np.array(levels, labels.dtype)
    return np.array(levels, object if isinstance(levels[0], str) else None)


def _store(self: _Estimator, **params: Any) -> None:
    """scikit-learn wants each argument kept, untouched, under its own name."""
    for name, value in params.items():
        setattr(self, name, value)
