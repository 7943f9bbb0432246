"""Posteriors, evidence and normal means. `bench.sampling` times the samplers' own peers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import handing_over, one_copy, training_rows
from bench.sweep.forms import VECTORS
from bench.sweep.jobs.selection import DENSE, MAIN_FORMS, SMALL
from bench.sweep.spec import Job
from bench.synthetic import with_ones

CHAINS, WARMUP, DRAWS = 2, 50, 150
PRIOR_VARIANCE, SIGMA = 100.0, 7.0


def numpy(prepare: Any) -> list[Contestant]:
    """Make a peer of a function from the data to the answer."""
    return [Contestant("NumPy", "numpy", lambda data, tol: (partial(prepare, data), np.asarray))]


def standardised(X: Any) -> Any:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def sample(data: Data) -> Entry:
    import oddsmith as om

    options = {"family": data.family, "chains": CHAINS, "warmup": WARMUP, "draws": DRAWS}
    return partial(om.bayes, data.X, data.y, **options), lambda posterior: posterior.coef[1:]


def numpy_sample(data: Data) -> Any:
    """As many draws, although fewer of them are effective."""
    from reference.gibbs import horseshoe

    chain = partial(horseshoe, standardised(data.X), data.y, data.family, DRAWS, WARMUP)
    return np.mean([chain(seed) for seed in range(CHAINS)], axis=(0, 1)) / data.X.std(axis=0)


def fitted_gap(data: Data, ours: Any, answer: Any) -> float:
    """The spread of the difference in the linear predictor, beside the noise."""
    return float(np.std(data.X @ (answer - ours)) / (SIGMA if data.family == "gaussian" else 2))


def with_draws(data: Data) -> None:
    X, rng = data.X, np.random.default_rng(0)
    size = np.sqrt((X * X).mean(axis=0) * X.shape[1] + 1e-9)
    data.draws = rng.normal(0.3, 0.2, (500, 1 + X.shape[1])) / np.r_[1, size]


def predict(method: str, data: Data) -> Entry:
    import oddsmith as om

    fitted = om.bayes(data.X, data.y, chains=1, warmup=0, draws=4)
    posterior = replace(fitted, draws=data.draws[None], scale=np.ones((1, len(data.draws))))
    call = partial(getattr(posterior, method), data.rows)
    if method == "predict_interval":
        return call, lambda table: np.c_[table.low, table.high]
    return call, np.asarray


def in_blocks(summarise: Any, data: Data) -> Any:
    blocks = (data.X[at : at + 500] for at in range(0, data.X.shape[0], 500))
    slopes = np.ascontiguousarray(data.draws[:, 1:].T)
    return np.concatenate([summarise(X @ slopes + data.draws[:, 0]) for X in blocks])


def chances(eta: Any) -> Any:
    return 1 / (1 + np.exp(-eta))


def conjugate(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.bayes_linear, data.X, data.y, prior_cov=PRIOR_VARIANCE, sigma=SIGMA)
    return call, lambda posterior: np.r_[posterior.log_evidence, posterior.coef]


def numpy_conjugate(data: Data) -> Any:
    X, y = with_ones(data.X), data.y
    factor = linalg.cho_factor(X.T @ X / SIGMA**2 + np.eye(X.shape[1]) / PRIOR_VARIANCE)
    cov = linalg.cho_solve(factor, np.eye(X.shape[1]))
    coef = cov @ (pull := y @ X / SIGMA**2)
    spread = np.log(factor[0].diagonal() * np.sqrt(PRIOR_VARIANCE)).sum()
    misfit = y @ y / SIGMA**2 - pull @ coef + len(y) * np.log(2 * np.pi * SIGMA**2)
    return np.r_[-spread - misfit / 2, coef]


def with_posterior(data: Data) -> None:
    X = with_ones(data.X)
    data.cov = np.linalg.inv(X.T @ X / SIGMA**2 + np.eye(X.shape[1]) / PRIOR_VARIANCE)
    data.coef = data.cov @ (data.y @ X) / SIGMA**2


def predictive(data: Data) -> Entry:
    return partial(conjugate(data)[0]().predictive, data.rows), lambda each: np.array(each[:2])


def numpy_predictive(data: Data) -> Any:
    X = with_ones(data.X)
    return X @ data.coef, np.sqrt(SIGMA**2 + np.einsum("ij,ij->i", X @ data.cov, X))


def evidence(name: str, data: Data) -> Entry:
    import oddsmith as om

    return partial(getattr(om, name), data.X, data.y), lambda result: result.log_evidence


def numpy_laplace(data: Data) -> Any:
    X = with_ones(standardised(data.X)) * np.r_[10, np.full(data.X.shape[1], 2.5)]
    z = np.zeros(X.shape[1])
    while True:
        mean = chances(eta := X @ z)
        hessian = (X.T * (mean * (1 - mean))) @ X + np.eye(len(z))
        step = np.linalg.solve(hessian, gradient := (mean - data.y) @ X + z)
        if gradient @ step < 1e-10:
            loss = np.logaddexp(0, eta).sum() - data.y @ eta
            return -loss - (z @ z + np.linalg.slogdet(hessian)[1]) / 2
        z -= step


def polars_cells(data: Data, tol: float) -> Entry:
    import polars as pl

    def call() -> float:
        cells = table.group_by(table.columns[:-1]).agg(pl.col("y").sum(), pl.len())
        successes = cells["y"].to_numpy()
        return special.betaln(1 + successes, 1 + cells["len"].to_numpy() - successes).sum()

    table = pl.DataFrame(data.X).with_columns(y=data.y)
    return call, np.asarray


def probabilities(data: Data) -> Entry:
    import oddsmith as om

    return partial(om.model_probabilities, data.y.tolist()), lambda result: result.probability


def means(name: str, data: Data) -> Entry:
    import oddsmith as om

    return partial(getattr(om, name), data.y, sd=10.0), np.asarray


def threshold(data: Data) -> float:
    return 10 * np.sqrt(2 * np.log(len(data.y)))


def numpy_horseshoe(data: Data) -> Any:
    """The trapezoid rule over the logs of the global scale and of each mean's prior sd."""
    logs, scales = np.arange(-24, 20, 0.5), np.arange(-2, 6, 0.7 / np.sqrt(len(data.y)))
    precision, prior = 1 / (1 + np.exp(2 * logs)), 1 / np.cosh(logs[:, None] - scales)
    likelihood = np.sqrt(precision) * np.exp(np.outer(data.y**2 / -200, precision))
    marginal = likelihood @ prior
    mass = special.softmax(np.log(marginal).sum(axis=0) - np.log(np.cosh(scales)))
    return data.y * (1 - (likelihood * precision) @ prior / marginal @ mass)


FORMULAS = {
    "james_stein": lambda d: d.y * max(1 - (len(d.y) - 2) * 100 / (d.y @ d.y), 0),
    "soft_threshold": lambda d: d.y - np.clip(d.y, -threshold(d), threshold(d)),
    "hard_threshold": lambda d: np.where(np.abs(d.y) > threshold(d), d.y, 0),
}
job = partial(Job, forms=MAIN_FORMS, kinds=("whole", "correlated"), factors=False)
sampled = partial(job, error=fitted_gap, bar=0.25, forms=("C", "formula"), real=("Mroz",))
predicted = partial(job, extend=with_draws, shapes=[(170, 6), (1_100, 19), (11_000, 19)], real=())
of_vector = partial(Job, family="gaussian", forms=VECTORS[:1] + VECTORS[3:5], kinds=("whole",))

JOBS = [
    sampled("bayes-logit", sample, numpy(numpy_sample), shapes=[(90, 4), (300, 19), (1_700, 19)]),
    sampled("bayes-gaussian", sample, numpy(numpy_sample), family="gaussian", shapes=SMALL),
    predicted(
        "posterior-predict",
        partial(predict, "predict"),
        numpy(partial(in_blocks, lambda eta: chances(eta).mean(axis=1))),
        kinds=("whole", "sparse"),
    ),
    predicted(
        "posterior-interval",
        partial(predict, "predict_interval"),
        numpy(partial(in_blocks, lambda eta: np.quantile(chances(eta), [0.025, 0.975], 1).T)),
        forms=("C", "pandas"),
    ),
    predicted(
        "posterior-draws",
        partial(predict, "predict_draws"),
        numpy(lambda data: chances(data.draws @ with_ones(data.X).T)),
        forms=("C", "pandas"),
    ),
    job("bayes-linear", conjugate, numpy(numpy_conjugate), family="gaussian", floor=training_rows),
    job(
        "bayes-linear-predictive",
        predictive,
        numpy(numpy_predictive),
        family="gaussian",
        extend=with_posterior,
        floor=lambda data: handing_over(data.rows),
        forms=("C", "Fortran", "pandas"),
        real=(),
    ),
    job(
        "evidence-laplace",
        partial(evidence, "laplace_evidence"),
        numpy(numpy_laplace),
        shapes=SMALL,
        kinds=DENSE,
        floor=training_rows,
    ),
    job(
        "evidence-beta-binomial",
        partial(evidence, "beta_binomial_evidence"),
        [Contestant("polars", "polars", polars_cells)],
        shapes=[(170, 2), (23_000, 5), (230_000, 5)],
        kinds=("binary", "whole"),
        floor=training_rows,
    ),
    of_vector(
        "evidence-probabilities",
        probabilities,
        numpy(lambda data: special.softmax(data.y)),
        shapes=[(5, 1)],
        forms=("C",),
        real=(),
    ),
    *(
        of_vector(
            f"means-{name}".replace("_", "-"),
            partial(means, name),
            numpy(peer),
            real=(),
            floor=lambda data: one_copy(data.y),
        )
        for name, peer in FORMULAS.items()
    ),
    of_vector(
        "means-horseshoe",
        partial(means, "horseshoe_mean"),
        numpy(numpy_horseshoe),
        bar=1e-5,
        shapes=[(170, 1), (1_100, 1), (11_000, 1)],
        real=(),
    ),
]
