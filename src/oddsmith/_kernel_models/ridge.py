"""Exact kernel ridge fits at many lambdas, from one reduction of the kernel matrix."""

from __future__ import annotations

import numpy as np

from oddsmith._kernel_models.kernel import Kernel
from oddsmith._kernel_models.newton import AIM, Fits
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.tridiagonal import Tridiagonal
from oddsmith._matrix import Floats
from oddsmith._penalised.solutions import product


def is_worthwhile(n_rows: int, n_lams: int) -> bool:
    """Whether the reduction costs less than a solve for each lambda."""
    return n_lams > 1 and n_rows <= min(100 * n_lams, 1000)


@np.errstate(all="ignore")
def ridge_fits(
    kernel: Kernel, rows: Floats, loss: Loss, intercept: bool, lams: Floats, n_threads: int
) -> Fits:
    """Return the fits to a falling grid, as far as their residuals show them to be right."""
    y, shifts = loss.response, lams * loss.total_weight
    weights = np.ones(len(y)) if loss.row_weights is None else loss.row_weights
    matrix, root = kernel.matrix(rows, rows, n_threads), np.sqrt(weights)
    reduced = Tridiagonal(matrix * root * root[:, None], n_threads)
    response, ones = reduced.rotate(np.array([root * y, root]))
    solved, intercepts = reduced.solve(response, shifts)[0], np.zeros(len(lams))
    if intercept:  # It is the multiplier of the constraint that the coefficients sum to zero.
        of_ones = reduced.solve(ones, shifts)[0]
        intercepts = np.vecdot(solved, ones) / np.vecdot(of_ones, ones)
        solved -= intercepts[:, None] * of_ones
    coef = reduced.rotate(solved, True) * root
    dual = product(coef, matrix, n_threads)
    residuals = y - intercepts[:, None] - dual
    squares = np.vecdot(residuals * residuals, weights)
    defect = np.vecdot(np.square(residuals - shifts[:, None] * coef / weights), weights)
    is_right = defect <= AIM * (squares + shifts * np.vecdot(coef, dual)) / 2
    count = len(lams) if is_right.all() else int(is_right.argmin())
    return Fits(rows, coef[:count], intercepts[:count], squares[:count] / 2)
