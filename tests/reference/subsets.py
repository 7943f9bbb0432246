"""Best subsets in plain NumPy, by exhaustive search."""

from itertools import combinations

import numpy as np


def fit(X, y, columns, family, l2=0.0):
    """Return the mean loss plus the ridge term, and the coefficients with the intercept first."""
    A = np.c_[np.ones(len(y)), X[:, list(columns)]]
    ridge, coef = l2 * np.r_[0, A[:, 1:].var(axis=0)], np.zeros(A.shape[1])
    for _ in range(1 if family == "gaussian" else 50):
        mean = A @ coef if family == "gaussian" else (1 + np.tanh(A @ coef / 2)) / 2
        curvature = 1 if family == "gaussian" else mean * (1 - mean)
        hessian = (A.T * curvature) @ A / len(y) + np.diag(ridge)
        step = np.linalg.solve(hessian, A.T @ (y - mean) / len(y) - ridge * coef)
        coef += step
        if np.abs(step).max() < 1e-7:
            break
    return mean_loss(A @ coef, y, family) + ridge @ coef**2 / 2, coef


def mean_loss(eta, y, family):
    return np.mean((y - eta) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y * eta)


def exhaustive(X, y, size, family, l2=0.0):
    """Return the least objective of any subset of this size, fitting them all at once."""
    subsets = np.array([(0, *chosen) for chosen in combinations(range(1, X.shape[1] + 1), size)])
    full = np.c_[np.ones(len(y)), X]
    ridge, coef = l2 * full.var(axis=0)[subsets], np.zeros(subsets.shape)
    A, y = full.T[subsets], y[None]
    for _ in range(1 if family == "gaussian" else 8):
        eta = np.einsum("sjn,sj->sn", A, coef)
        mean = eta if family == "gaussian" else (1 + np.tanh(eta / 2)) / 2
        weighted = A if family == "gaussian" else A * (mean * (1 - mean))[:, None]
        hessian = weighted @ A.mT / y.size + ridge[:, None] * np.eye(size + 1)
        pull = np.einsum("sjn,sn->sj", A, y - mean) / y.size - ridge * coef
        coef += np.linalg.solve(hessian, pull[..., None])[..., 0]
    eta = np.einsum("sjn,sj->sn", A, coef)
    losses = (y - eta) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y * eta
    return (losses.mean(axis=1) + (ridge * coef**2).sum(axis=1) / 2).min()
