"""Maximum likelihood by Newton's method, for full-rank designs without separation."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from reference import losses


class Result(NamedTuple):
    coef: np.ndarray
    se: np.ndarray
    deviance: float


def fit(X, y, *, family="binomial", link=None, weights=None, offset=None, intercept=True):
    """Fit a GLM to dense or sparse X. Weights are counts; binomial y lies in [0, 1].

    Standard errors come from the expected information, as in R. Multinomial results have a
    column for each sorted class after the first, and its offset a column for every class.
    """
    y = losses.encode(y, family)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    offset = 0.0 if offset is None else np.asarray(offset, float)
    X = _design(X, intercept)
    multinomial = family == "multinomial"

    def evaluate(coef):
        eta = X @ (np.insert(coef, 0, 0.0, axis=1) if multinomial else coef) + offset
        with np.errstate(over="ignore"):
            terms = losses.terms(y, eta, family, link)
        return weights @ terms.loss, terms

    coef = np.zeros((X.shape[1], y.shape[1] - 1) if multinomial else X.shape[1])
    loss, terms = evaluate(coef)
    for _ in range(200):
        if multinomial:
            gradient = X.T @ (weights[:, None] * terms.gradient[:, 1:])
            hessian = _softmax_hessian(X, weights, terms.curvature[:, 1:])
        else:
            gradient = X.T @ (weights * terms.gradient)
            hessian = _gram(X, weights * terms.curvature)
        factor = linalg.cho_factor(hessian)
        step = linalg.cho_solve(factor, gradient.ravel("F")).reshape(coef.shape, order="F")
        size = weights @ (y - offset) ** 2 if family == "gaussian" else weights.sum()
        if np.vdot(step, gradient) <= 1e-20 * size:
            break
        while not (trial := evaluate(coef - step))[0] <= loss + 1e-12 * abs(loss):
            step /= 2
        coef, (loss, terms) = coef - step, trial
    else:
        raise RuntimeError("Newton's method did not converge")

    coef = coef - step
    if link == "probit":
        information = weights * losses.expected_probit_curvature(X @ coef + offset)
        factor = linalg.cho_factor(_gram(X, information))
    deviance = 2 * (loss - weights @ losses.saturated_loss(y, family))
    variance = np.diag(linalg.cho_solve(factor, np.eye(coef.size)))
    if family == "gaussian":
        variance = variance * deviance / (weights.sum() - coef.size)
    return Result(coef, np.sqrt(variance).reshape(coef.shape, order="F"), deviance)


def _design(X, intercept):
    ones = np.ones((np.shape(X)[0], int(intercept)))
    if sparse.issparse(X):
        return sparse.hstack([sparse.csr_array(ones), sparse.csr_array(X)], format="csr")
    return np.hstack([ones, np.asarray(X, float)])


def _gram(X, weights):
    root = X * np.sqrt(weights)[:, None]
    gram = root.T @ root
    return gram.toarray() if sparse.issparse(gram) else gram


def _softmax_hessian(X, weights, p):
    classes = range(p.shape[1])
    cross = {
        (k, m): _gram(X, weights * p[:, k] * (1 - p[:, k] if k == m else p[:, m]))
        for k in classes
        for m in classes[k:]
    }
    return np.block(
        [
            [cross[k, k] if k == m else -cross[min(k, m), max(k, m)] for m in classes]
            for k in classes
        ]
    )
