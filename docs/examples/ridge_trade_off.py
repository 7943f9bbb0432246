"""Ridge regression accepts some bias for a larger fall in variance.

With 50 rows, 30 columns and noise of variance 1, least squares has no bias and variance 30/50.
"""

from functools import partial

import numpy as np

import oddsmith as om

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 30))
truth = X @ np.r_[rng.uniform(0.5, 1, 10), rng.uniform(0, 0.3, 20)]

models = {"least squares": partial(om.glm, intercept=False)}
for lam in 0.01, 0.03, 0.1, 0.3, 1:
    models[f"ridge, lam={lam}"] = partial(om.elastic_net, lam=lam, l1_ratio=0, intercept=False)
print(om.bias_variance(X, truth, sigma=1, model=models))
