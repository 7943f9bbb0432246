"""The horseshoe's usual Gibbs sampler in NumPy, for the model that `oddsmith.bayes` samples.

The half-Cauchy scales use the auxiliary variables of Makalic and Schmidt (2016). The coefficients
are drawn jointly, for p > n by the method of Bhattacharya et al. (2016).
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf

_HALF_INTEGERS = 2 * (np.pi * (np.arange(8)[:, None] + 0.5)) ** 2


def polya_gamma(rng, tilt):
    """PG(1, tilt): the first terms of its series, and a gamma variate that matches the rest."""
    tilt = np.maximum(np.abs(tilt), 1e-3)
    shares, slope = 1 / (_HALF_INTEGERS + tilt**2 / 2), np.tanh(tilt / 2)
    mean = slope / (2 * tilt) - shares.sum(axis=0)
    variance = (2 * slope - tilt * (1 - slope**2)) / (4 * tilt**3) - (shares**2).sum(axis=0)
    head = (shares * rng.standard_exponential(shares.shape)).sum(axis=0)
    return head + variance / mean * rng.standard_gamma(mean**2 / variance)


def typical_scale(n, p):
    return (1 if p <= 20 else 10 / (p - 10)) / np.sqrt(n)


def horseshoe(X, y, family, draws, warmup, seed):
    """Return one chain's slopes, as (draw, column). The columns of X are standardised."""
    rng, (n, p) = np.random.default_rng(seed), X.shape
    is_gaussian = family == "gaussian"
    design = np.asfortranarray(X if is_gaussian else np.c_[np.ones(n), X])
    pull = y - y.mean() if is_gaussian else y - 0.5
    linear, gram = design.T @ pull, dsyrk(1.0, design, trans=1, lower=1) if p <= n else None
    coef, local, noise, root = np.zeros(design.shape[1]), np.ones(p), 1.0, np.ones(n)
    typical = square = typical_scale(n, p) ** 2
    result = np.empty((warmup + draws, p))
    for row in result:
        variance = square * local
        if not is_gaussian:
            variance = np.append(100, variance / (1 + variance / 25))
            root = np.sqrt(polya_gamma(rng, design @ coef))
        if p > n:
            coef = _through_rows(rng, design, root, pull, variance, noise)
        else:
            if not is_gaussian:
                gram = dsyrk(1.0, design * root[:, None], trans=1, lower=1)
            coef = _through_columns(rng, gram, linear, variance, noise)
        row[:] = coef[-p:]
        if is_gaussian:
            residual = pull - design @ coef
            squares = residual @ residual + row @ (row / variance)
            noise = squares / (2 * rng.standard_gamma((n - 1 + p) / 2))
        halves = row**2 / (2 * noise)
        auxiliary = rng.standard_exponential(p) / (1 + 1 / local)
        local = (auxiliary + halves / square) / rng.standard_exponential(p)
        auxiliary = rng.standard_exponential() / (1 / typical + 1 / square)
        square = (auxiliary + (halves / local).sum()) / rng.standard_gamma((p + 1) / 2)
    return result[warmup:]


def _through_columns(rng, gram, linear, variance, noise):
    lower = dpotrf(gram + np.diag(1 / variance), lower=1)[0]
    half = solve_triangular(lower, linear, lower=True, check_finite=False)
    half += np.sqrt(noise) * rng.standard_normal(len(half))
    return solve_triangular(lower, half, trans=1, lower=True, check_finite=False)


def _through_rows(rng, design, root, pull, variance, noise):
    n, spread = len(design), np.sqrt(variance)
    kernel = dsyrk(1.0, design * spread, lower=1) * np.outer(root, root) + np.eye(n)
    prior = np.sqrt(noise) * spread * rng.standard_normal(len(spread))
    gap = pull / root - root * (design @ prior) - np.sqrt(noise) * rng.standard_normal(n)
    solved = cho_solve((dpotrf(kernel, lower=1)[0], True), gap, check_finite=False)
    return prior + variance * (design.T @ (root * solved))
