"""Data for the tests of batches, and comparisons with the fits in memory."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit


def make_frame(n=4000, seed=0):
    """Sorted by `g`, so that no batch has every level, and the reference level comes last."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "c"])
    frame["g"] = np.sort(rng.choice(list("pqrs"), n))[::-1]
    frame["k"] = rng.integers(1, 4, n)
    frame["flag"] = rng.random(n) < 0.3
    frame["time"] = 1.7e9 + 3600 * np.sort(rng.standard_normal(n))
    frame["w"] = rng.integers(0, 4, n)
    frame["o"] = 0.3 * rng.standard_normal(n)
    eta = 0.3 + frame.a - 0.6 * frame.b + 0.5 * (frame.g == "q")
    frame["binomial"] = np.where(rng.random(n) < expit(eta), "yes", "no")
    frame["gaussian"] = 1e3 + eta + rng.standard_normal(n)
    frame["poisson"] = rng.poisson(np.exp(eta / 2))
    frame["multinomial"] = np.digitize(eta + rng.logistic(size=n), [-0.5, 1])
    frame["wins"] = rng.binomial(frame.k, expit(eta))
    frame["share"] = frame.wins / frame.k
    return frame


class Batches:
    """Yields a frame, or (X, y), in slices, and counts the passes."""

    def __init__(self, *data, size=700):
        self.data, self.size, self.passes = data, size, 0

    def __call__(self):
        self.passes += 1
        for start in range(0, self.data[0].shape[0], self.size):
            parts = tuple(each[start : start + self.size] for each in self.data)
            yield parts if len(parts) == 2 else parts[0]


def assert_same_fit(fit, expected, tolerance=1e-8):
    assert fit.names == expected.names
    assert fit.classes == expected.classes
    assert (fit.aliased, fit.separated) == (expected.aliased, expected.separated)
    is_finite = np.isfinite(expected.coef)
    assert_allclose(fit.coef[~is_finite], expected.coef[~is_finite])
    size = np.abs(expected.coef) + expected.se
    assert (
        np.abs(fit.coef[is_finite] - expected.coef[is_finite]) <= tolerance * size[is_finite]
    ).all()
    # Either solver takes its last Hessian up to 1e-7 from the optimum.
    assert_allclose(fit.se, expected.se, rtol=10 * tolerance)
    for name in "deviance", "null_deviance", "loglik", "n_obs", "rank", "dispersion", "n_dropped":
        assert_allclose(getattr(fit, name), getattr(expected, name), 1e-10, 1e-9, err_msg=name)
    assert fit.cov_type == expected.cov_type
