"""Trend filtering by the textbook route: a difference matrix and banded Newton steps."""

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded


def difference_matrix(x, order):
    D = sparse.eye_array(len(x), format="csr")
    for level in range(1, order + 1):
        D = sparse.diags_array(level / (x[level:] - x[:-level])) @ (D[1:] - D[:-1])
    return D[1:] - D[:-1]


def objective(y, fitted, lam, order, x=None, weights=1.0):
    D = difference_matrix(np.arange(len(y)) if x is None else x, order)
    return np.sum(weights * (y - fitted) ** 2) / 2 + lam * np.abs(D @ fitted).sum()


def trend_filter(y, lam, order, tol=1e-9):
    """A primal-dual interior-point method on the dual problem, for even spacing."""
    D = difference_matrix(np.arange(len(y)), order)
    gram, m = D @ D.T, D.shape[0]
    bands = np.array([np.r_[gram.diagonal(k), np.zeros(k)] for k in range(order + 2)])
    u, up, down = np.zeros(m), np.ones(m), np.ones(m)
    for _ in range(200):
        fitted = y - D.T @ u
        changes = D @ fitted
        penalty = lam * np.abs(changes).sum()
        if penalty - u @ changes <= tol * (penalty + np.sum((y - fitted) ** 2) / 2):
            return fitted
        below, above = lam - u, lam + u
        target = 0.2 * (up @ below + down @ above) / (2 * m)
        system = bands.copy()
        system[0] += up / below + down / above
        move = solveh_banded(system, changes - target / below + target / above, lower=True)
        up_move, down_move = (
            (target + up * move) / below - up,
            (target - down * move) / above - down,
        )
        speed = max(map(np.max, (move / below, -move / above, -up_move / up, -down_move / down)))
        step = 0.99 / max(speed, 0.99)
        u, up, down = u + step * move, up + step * up_move, down + step * down_move
    raise RuntimeError("the reference did not converge")
