"""The elastic net by coordinate descent, and checks of any solver's answer.

The objective is ``sum(w * loss) / sum(w) + lam * sum(v * (a * |b| + (1 - a) * b**2 / 2))``, where
b is the coefficient of a column scaled to weighted variance 1 (a constant column is left as it
is). Coefficients and bounds are in the data's units, with the intercept first when there is one.
Multinomial coefficients have a column for each sorted class, all penalised, and intercepts that
sum to 0. X is dense or sparse. Every function takes the keyword options of `Problem`.
"""

import numpy as np
from scipy import sparse

from reference import losses


def path(X, y, lam, *, tol=1e-11, **options):
    """Return the coefficients at each `lam`, stacked along the first axis."""
    problem = Problem(X, y, **options)
    coef, solutions = np.zeros(problem.shape), []
    for value in np.atleast_1d(lam):
        coef = problem.solve(coef, value, tol)
        if problem.family == "multinomial":
            coef[0] -= coef[0].mean()
        solutions.append(coef[0 if problem.intercept else 1 :].copy())
    return np.array(solutions) if problem.family == "multinomial" else np.array(solutions)[..., 0]


def objective(X, y, coef, lam, **options):
    """Return the objective at one `lam`, or at each of several with a row of `coef` for each."""
    return _at_each(Problem(X, y, **options).objective, coef, lam)


def kkt_residual(X, y, coef, lam, **options):
    """Return the largest distance of a standardised subgradient from 0, shaped as `objective`.

    It is infinite where a coefficient breaks its bounds.
    """
    return _at_each(Problem(X, y, **options).kkt_residual, coef, lam)


def lam_max(X, y, **options):
    """Return the smallest `lam` at which every penalised coefficient is 0."""
    return Problem(X, y, **options).lam_max()


def _at_each(measure, coef, lam):
    coef = sparse.csr_matrix(coef) if sparse.issparse(coef) else coef
    if np.ndim(lam) == 0:
        return measure(_dense(coef), lam)
    return np.array([measure(_dense(row), value) for row, value in zip(coef, lam, strict=True)])


def _dense(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array, float)


class Problem:
    """One data set and penalty. Inside, coefficients are (1 + p) x K whatever the family."""

    def __init__(
        self,
        X,
        y,
        *,
        family="binomial",
        link=None,
        l1_ratio=1.0,
        weights=None,
        offset=None,
        penalty_factor=None,
        lower=None,
        upper=None,
        standardize=True,
        intercept=True,
    ):
        self.X = sparse.csc_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, float)
        n, p = self.X.shape
        self.family, self.link, self.intercept = family, link, intercept
        self.y = losses.encode(y, family).reshape(n, -1)
        self.shape = (1 + p, self.y.shape[1])
        self.offset = 0.0 if offset is None else np.asarray(offset, float).reshape(n, -1)
        weights = np.ones(n) if weights is None else np.asarray(weights, float)
        self.weights = weights / weights.sum()
        mean, sd = _moments(self.X, self.weights)

        def per_row(first, rest, default):
            return np.r_[first, np.broadcast_to(default if rest is None else rest, p)][:, None]

        self.centre, self.sd = per_row(0, mean * intercept, 0), per_row(1, sd, 1)
        scale = self.sd if standardize else 1.0
        factor = per_row(0 if intercept else np.inf, penalty_factor, 1.0)
        excluded = np.isinf(factor)
        factor[excluded] = 0
        self.l1, self.l2 = l1_ratio * factor * scale, (1 - l1_ratio) * factor * scale**2
        self.lower = np.where(excluded, 0, per_row(-np.inf, lower, -np.inf))
        self.upper = np.where(excluded, 0, per_row(np.inf, upper, np.inf))

    def objective(self, coef, lam):
        coef = self._padded(coef)
        penalty = np.sum(self.l1 * np.abs(coef) + self.l2 * coef**2 / 2)
        return self.weights @ self._terms(coef).loss.ravel() + lam * penalty

    def kkt_residual(self, coef, lam):
        coef = self._padded(coef)
        slack = 1e-12 * np.abs(coef)
        if np.any((coef < self.lower - slack) | (coef > self.upper + slack)):
            return np.inf
        return self._violation(coef, self._gradient(self._terms(coef)), lam).max()

    def lam_max(self):
        gradient = self._gradient(self._terms(self.solve(np.zeros(self.shape), 1e100, 1e-11)))
        pull = np.maximum(-gradient * (self.upper > 0), gradient * (self.lower < 0))
        penalised = self.l1[:, 0] > 0
        return (pull[penalised] / self.l1[penalised]).max()

    def solve(self, coef, lam, tol):
        """Take proximal Newton steps on the nonzero and the most violating coefficients."""
        if self.family == "gaussian":
            tol = tol * np.sqrt(self.weights @ (self.y - self.offset) ** 2).item()
        for _ in range(1000):
            terms = self._terms(coef)
            gradient = self._gradient(terms)
            violation = self._violation(coef, gradient, lam)
            if violation.max() <= tol:
                return coef
            priority = np.where(coef != 0, np.inf, violation)
            priority[0] = np.inf if self.intercept else 0
            count = min(np.count_nonzero(priority), 2 * np.count_nonzero(coef) + 20)
            j, k = np.unravel_index(np.argsort(-priority, axis=None)[:count], self.shape)
            sd, ridge = self.sd[j, 0], lam * self.l2[j, 0]
            lower, upper = self.lower[j, 0], self.upper[j, 0]
            solved = _solve_quadratic(
                (self._hessian(terms, j, k) + np.diag(ridge)) / np.outer(sd, sd),
                (gradient[j, k] + ridge * coef[j, k]) / sd,
                coef[j, k] * sd,
                lam * self.l1[j, 0] / sd,
                lower * sd,
                upper * sd,
                max(tol / 10, violation.max() ** 2 * 1e-3 if violation.max() < 1 else 0),
            )
            step = np.zeros(self.shape)
            step[j, k] = solved / sd - coef[j, k]
            step[0] -= self.centre[:, 0] @ step
            start = self.objective(coef, lam)
            while not self.objective(coef + step, lam) <= start + 1e-12 * abs(start):
                step /= 2
            coef = np.clip(coef + step, self.lower, self.upper)
        raise RuntimeError(f"coordinate descent did not converge at lam={lam}")

    def _padded(self, coef):
        coef = np.reshape(coef, (-1, self.shape[1]))
        if not self.intercept and len(coef) < self.shape[0]:
            return np.insert(coef, 0, 0.0, axis=0)
        return coef

    def _terms(self, coef):
        used = np.flatnonzero(coef[1:].any(axis=1))
        few = 8 * len(used) < len(coef)
        product = self.X[:, used] @ coef[1 + used] if few else self.X @ coef[1:]
        eta = product + coef[0] + self.offset
        with np.errstate(over="ignore"):
            return losses.terms(self.y, eta, self.family, self.link)

    def _gradient(self, terms):
        """Return the loss's gradient, with the columns centred when there is an intercept."""
        residual = self.weights[:, None] * terms.gradient
        total = residual.sum(axis=0)
        return np.vstack([total, self.X.T @ residual]) - self.centre * total

    def _hessian(self, terms, j, k):
        columns = _dense(self.X[:, j - 1])
        columns[:, j == 0] = 1
        columns = (columns - self.centre[j, 0]) * np.sqrt(self.weights)[:, None]
        root = np.sqrt(np.maximum(terms.curvature, 0))[:, k]
        columns *= root
        if self.family != "multinomial":
            return columns.T @ columns
        shared = columns * root
        return (columns.T @ columns) * (k[:, None] == k) - shared.T @ shared

    def _violation(self, coef, gradient, lam):
        smooth = gradient + lam * self.l2 * coef
        return _descent_rate(coef, smooth, lam * self.l1, self.lower, self.upper) / self.sd


def _moments(X, weights):
    """Return each column's weighted mean and standard deviation (1 where it is constant)."""
    mean = X.T @ weights
    if sparse.issparse(X):
        squares, stored = X.copy(), X.copy()
        squares.data = (X.data - np.repeat(mean, np.diff(X.indptr))) ** 2
        stored.data[:] = 1
        absent = 1 - stored.T @ weights
        variance = squares.T @ weights + np.where(absent > 1e-12, absent, 0) * mean**2
    else:
        variance = weights @ (X - mean) ** 2
    sd = np.sqrt(variance)
    return mean, np.where(sd > 1e-13 * np.abs(mean), sd, 1.0)


def _descent_rate(b, gradient, l1, lower, upper):
    """Return how fast the objective falls when each coordinate moves its better feasible way."""
    slack = 1e-12 * np.abs(b)
    up = np.where(b + slack < upper, -gradient - np.where(b < 0, -l1, l1), 0)
    down = np.where(b - slack > lower, gradient - np.where(b > 0, -l1, l1), 0)
    return np.maximum(np.maximum(up, down), 0)


def _solve_quadratic(hessian, gradient, b, l1, lower, upper, tol):
    """Minimise a quadratic plus an L1 term in a box, given its gradient at the start `b`."""
    # Damping leaves the outer solution alone, and bounds steps along flat directions.
    hessian = hessian + 1e-11 * hessian.diagonal().max() * np.eye(len(b))
    for _ in range(1000):
        for j, row in enumerate(hessian):
            pull = row[j] * b[j] - gradient[j]
            new = (max(pull - l1[j], 0) + min(pull + l1[j], 0)) / row[j]
            new = min(max(new, lower[j]), upper[j])
            if new != b[j]:
                gradient += (new - b[j]) * row
                b[j] = new
        # Sweeps crawl on correlated columns, so solve for the free coordinates, as far as the
        # first one that meets 0 or a bound.
        free = np.flatnonzero(((b != 0) | (l1 == 0)) & (lower < b) & (b < upper))
        if len(free):
            now, kinked = b[free], l1[free] > 0
            slope = gradient[free] + l1[free] * np.sign(now)
            step = -np.linalg.solve(hessian[np.ix_(free, free)], slope)
            low = np.where(kinked & (now > 0), 0, lower[free])
            high = np.where(kinked & (now < 0), 0, upper[free])
            room = np.where(step > 0, high, low) - now
            reach = np.divide(room, step, out=np.ones(len(free)), where=abs(step) > abs(room))
            b[free] = np.clip(now + reach.min() * (1 + 1e-14) * step, low, high)
            gradient += (b[free] - now) @ hessian[free]
        if _descent_rate(b, gradient, l1, lower, upper).max() <= tol:
            break
    return b
