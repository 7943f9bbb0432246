"""One large mean among many zeros: James-Stein shrinks every value alike, and so loses."""

import numpy as np

import oddsmith as om

SIZE = 1000

means = np.zeros(SIZE)
means[0] = np.sqrt(SIZE)
samples = means + np.random.default_rng(0).standard_normal((40, SIZE))

estimators = {
    "the values themselves": np.asarray,
    "James-Stein": om.james_stein,
    "soft threshold": om.soft_threshold,
    "hard threshold": om.hard_threshold,
    "horseshoe": om.horseshoe_mean,
}
risks = {
    name: np.mean([np.sum((estimate(y) - means) ** 2) for y in samples])
    for name, estimate in estimators.items()
}
for name, risk in risks.items():
    print(f"{name:<24}{risk:>8.1f}")
assert risks["James-Stein"] > 20 * risks["soft threshold"]
