"""The contestants of `bench.sampling`. Each warms up for half as many draws as it keeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# It returns the slopes as (chain, draw, column).
Call = Callable[[], Any]


class Sampler(NamedTuple):
    """`prepare(X, y, family, draws, seed)` is untimed. `draws` is for tall and for wide data."""

    package: str
    prepare: Callable[[Any, Any, str, int, int], Call]
    draws: tuple[int, int]
    target: int | None = None


def oddsmith(X: Any, y: Any, family: str, draws: int, seed: int) -> Call:
    import oddsmith as om

    om.bayes(X[:, :3], y, family=family, draws=10, warmup=10)
    return lambda: om.bayes(X, y, family=family, draws=draws, warmup=draws // 2).draws[..., 1:]


def reference(X: Any, y: Any, family: str, draws: int, seed: int) -> Call:
    from reference.gibbs import horseshoe

    return lambda: horseshoe(X, y, family, draws, draws // 2, seed)[None]


def bayesbridge(X: Any, y: Any, family: str, draws: int, seed: int) -> Call:
    """It has no horseshoe, so it samples under its own prior, the bridge with exponent 1/2."""
    import bayesbridge as bb

    is_gaussian = family == "gaussian"
    prior = bb.RegressionCoefPrior(regularizing_slab_size=np.inf if is_gaussian else 5.0)
    bridge = bb.BayesBridge(bb.RegressionModel(y, X, "linear" if is_gaussian else "logit"), prior)

    def call() -> Any:
        method = "cg" if X.shape[1] > len(X) else "cholesky"
        samples, _ = bridge.gibbs(
            draws + draws // 2,
            draws // 2,
            seed=seed,
            params_to_save=("coef",),
            coef_sampler_type=method,
        )
        return samples["coef"][1:].T[None]

    return call


def numpyro_nuts(X: Any, y: Any, family: str, draws: int, seed: int) -> Call:
    """The same posterior, not centred, in single precision and compiled beforehand."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer import NUTS
    from reference.gibbs import typical_scale

    (n, p), X, y = X.shape, jnp.asarray(X), jnp.asarray(y)

    def model() -> None:
        scale = numpyro.sample("scale", dist.HalfCauchy(typical_scale(n, p)))
        local = numpyro.sample("local", dist.HalfCauchy(jnp.ones(p)))
        coef = scale * local * numpyro.sample("unit", dist.Normal(jnp.zeros(p)))
        if family == "gaussian":
            flat = dist.ImproperUniform(dist.constraints.real, (), ())
            sigma = jnp.exp(numpyro.sample("log_sigma", flat))
            coef *= sigma
            likelihood = dist.Normal(numpyro.sample("level", flat) + X @ coef, sigma)
        else:
            numpyro.factor("tails", -coef @ coef / 50)
            likelihood = dist.Bernoulli(
                logits=numpyro.sample("level", dist.Normal(0, 10)) + X @ coef
            )
        numpyro.deterministic("coef", coef)
        numpyro.sample("y", likelihood, obs=y)

    kernel = NUTS(model, init_strategy=numpyro.infer.init_to_uniform(radius=0.5))
    start = kernel.init(jax.random.PRNGKey(seed), draws // 2, None, (), {})
    constrain = kernel.postprocess_fn((), {})

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, constrain(state.z)["coef"]

    chain = jax.jit(lambda state: jax.lax.scan(step, state, length=draws + draws // 2)[1])
    compiled = chain.lower(start).compile()
    return lambda: np.asarray(compiled(start), float)[None, -draws:]


SAMPLERS = {
    "oddsmith": Sampler("oddsmith", oddsmith, (1000, 1000)),
    "NumPy Gibbs": Sampler("numpy", reference, (4000, 2000), 2),
    "bayesbridge": Sampler("bayesbridge", bayesbridge, (2000, 600), 2),
    "NumPyro NUTS": Sampler("numpyro", numpyro_nuts, (1000, 300), 10),
}
