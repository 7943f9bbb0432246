"""The shrinkage priors' densities, and posteriors by quadrature and by enumeration."""

from itertools import product

import numpy as np
from scipy import special, stats


def log_prior(name, u):
    """The normalised log density of u, at the default shapes."""
    size = np.abs(u)
    if name == "normal":
        return stats.norm.logpdf(u)
    if name == "lasso":
        return -size - np.log(2)
    if name == "bridge":
        return -np.sqrt(size) - np.log(4)
    if name == "elastic_net":
        return -size / 2 - size**2 / 4 - np.log(2 * np.sqrt(np.pi) * special.erfcx(0.5))
    half = size**2 / 2
    near = np.minimum(half, 600)
    scaled = np.where(half < 600, np.exp(near) * special.exp1(near), 1 / (half + 1))
    return np.log(scaled) - np.log(2 * np.pi**3) / 2


def typical_scale(name, n, p):
    """The documented median of the global scale's prior, for p <= 20."""
    by_name = {"horseshoe": n, "spike_slab": p / 2, "bridge": 120 * p}
    return by_name.get(name, p) ** -0.5


def scale_grid(typical, count=161):
    """Values of the global scale, and their prior masses."""
    logs = np.linspace(-12, 12, count)
    mass = 1 / np.cosh(logs)
    return typical * np.exp(logs), mass / mass.sum()


def coefficient_grid(reach, count):
    """Points that crowd towards the pole at zero, and the width of each."""
    t = (np.arange(count) + 0.5) / count * np.arcsinh(reach * 1e6)
    points, widths = 1e-6 * np.sinh(t), 1e-6 * np.cosh(t) * (t[1] - t[0])
    return np.r_[-points[::-1], points], np.r_[widths[::-1], widths]


def prior_masses(name, points, widths, spreads):
    """(spread, point): the prior's mass. The last point must be the spike, with no width."""
    slab = "normal" if name == "spike_slab" else name
    masses = np.exp(log_prior(slab, points[:-1] / spreads[:, None])) * widths / spreads[:, None]
    if name == "spike_slab":
        return np.c_[masses, np.ones(len(spreads))] / 2
    return np.c_[masses, np.zeros(len(spreads))]


def enumerate_models(X, y, share, typical):
    """Return inclusion probabilities and posterior means under the Gaussian spike and slab."""
    n, p = X.shape
    X, y = X - X.mean(axis=0), y - y.mean()
    scales, prior = scale_grid(typical)
    models = np.array(list(product([False, True], repeat=p)))
    masses, means = np.empty(len(models)), np.zeros(models.shape)
    for i, chosen in enumerate(models):
        values, vectors = np.linalg.eigh(X[:, chosen].T @ X[:, chosen])
        rotated = vectors.T @ X[:, chosen].T @ y
        shrunk = rotated / (values + scales[:, None] ** -2)
        mass = prior * (1 - shrunk @ rotated / (y @ y)) ** ((1 - n) / 2)
        mass /= np.sqrt(1 + np.outer(scales**2, values)).prod(axis=1)
        masses[i] = mass.sum() * (share / (1 - share)) ** chosen.sum()
        means[i, chosen] = vectors @ (mass @ shrunk) / mass.sum()
    masses /= masses.sum()
    return masses @ models, masses @ means
