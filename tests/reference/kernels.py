"""Kernel regression in plain NumPy: ridge on the kernel's explicit features."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit


def kernel_matrix(A, B, gamma, degree=None, coef0=1.0):
    if degree is None:
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    return (gamma * A @ B.T + coef0) ** degree


def fit(X, y, centres, lam, family, intercept=True, **kernel):
    """Return the fitted linear predictor as a function of new rows."""
    values, vectors = np.linalg.eigh(kernel_matrix(centres, centres, **kernel))
    kept = values > 1e-14 * values[-1]
    root = vectors[:, kept] / np.sqrt(values[kept])

    def features(rows):
        return np.c_[
            np.ones((len(rows), intercept * 1)), kernel_matrix(rows, centres, **kernel) @ root
        ]

    A = features(X)
    ridge, coef = lam * len(y) * (np.arange(A.shape[1]) >= intercept), np.zeros(A.shape[1])
    for _ in range(1 if family == "gaussian" else 100):
        mean = A @ coef if family == "gaussian" else expit(A @ coef)
        scaled = A if family == "gaussian" else A * np.sqrt(mean * (1 - mean))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(ridge), A.T @ (y - mean) - ridge * coef)
        coef += step
        if np.abs(A @ step).max() < 1e-6:
            break
    return lambda rows: features(rows) @ coef
