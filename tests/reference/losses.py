"""Negative log-likelihoods of each row, and their derivatives in the linear predictor."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, log_ndtr, log_softmax, xlogy


class Terms(NamedTuple):
    loss: np.ndarray
    gradient: np.ndarray
    # For multinomial, the class probabilities p: the Hessian is diag(p) - pp'.
    curvature: np.ndarray


def encode(y, family):
    """Return y as floats; for multinomial, an indicator column per sorted class."""
    y = np.asarray(y)
    return (y[:, None] == np.unique(y) if family == "multinomial" else y).astype(float)


def terms(y, eta, family, link=None):
    if family == "gaussian":
        return Terms((eta - y) ** 2 / 2, eta - y, np.ones_like(eta))
    if family == "poisson":
        mean = np.exp(eta)
        return Terms(mean - y * eta + gammaln(y + 1), mean - y, mean)
    if family == "multinomial":
        log_p = log_softmax(eta, axis=1)
        p = np.exp(log_p)
        return Terms(-(y * log_p).sum(axis=1), p - y, p)
    if family == "binomial" and link == "probit":
        log_p, log_q, up, down = _probit_tails(eta)
        curvature = y * up * (up + eta) + (1 - y) * down * (down - eta)
        return Terms(-y * log_p - (1 - y) * log_q, (1 - y) * down - y * up, curvature)
    if family == "binomial" and link in (None, "logit"):
        p, q = expit(eta), expit(-eta)
        loss = np.log1p(np.exp(-np.abs(eta))) + eta * ((eta > 0) - y)
        return Terms(loss, (1 - y) * p - y * q, p * q)
    raise ValueError(f"unknown family {family!r} or link {link!r}")


def expected_probit_curvature(eta):
    *_, up, down = _probit_tails(eta)
    return up * down


def saturated_loss(y, family):
    if family == "poisson":
        return y - xlogy(y, y) + gammaln(y + 1)
    if family == "binomial":
        return -xlogy(y, y) - xlogy(1 - y, 1 - y)
    return np.zeros(len(y))


def _probit_tails(eta):
    """Return the log of each tail, and the density over each tail."""
    log_density = -(eta**2 + np.log(2 * np.pi)) / 2
    log_p, log_q = log_ndtr(eta), log_ndtr(-eta)
    return log_p, log_q, np.exp(log_density - log_p), np.exp(log_density - log_q)
