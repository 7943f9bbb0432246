"""Which horses, jockeys and trainers win? A logistic lasso on over 900 columns.

The races are simulated, so the true effects are known and are printed beside the estimates.
"""

import numpy as np

import oddsmith as om

N_RACES, RUNNERS = 3000, 12
# For each factor: its number of levels, and how many of them have an effect.
FACTORS = {"horse": (800, 12), "jockey": (80, 6), "trainer": (50, 4)}

rng = np.random.default_rng(0)
n = N_RACES * RUNNERS
races = {
    "race": np.arange(n) // RUNNERS,
    "draw": np.arange(n) % RUNNERS + 1,
    "carried": rng.normal(122, 6, n).round(),
}
truth = {"draw": -0.05, "carried": -0.03}
strength = sum(effect * races[name] for name, effect in truth.items())
for factor, (n_levels, n_good) in FACTORS.items():
    effects = np.where(np.arange(n_levels) < n_good, rng.uniform(0.5, 2, n_levels), 0)
    levels = np.array([f"_{i:03}" for i in range(n_levels)])
    chosen = rng.integers(n_levels, size=n)
    races[factor], strength = levels[chosen], strength + effects[chosen]
    truth |= {f"{factor}{level}": effect for level, effect in zip(levels, effects, strict=True)}
form = (strength + rng.gumbel(size=n)).reshape(N_RACES, RUNNERS)
races["won"] = (form == form.max(axis=1, keepdims=True)).ravel()

# A race has one winner, so its runners are held out together. Many horses never win, and only
# the penalty keeps their coefficients finite: there is no use in following it far down.
cv = om.cv_path("won ~ .", races, groups="race", folds=10, n_lam=40, lam_min_ratio=0.02)
model = cv.model()
print(f"{n:,} simulated runs, {len(model.names) - 1} columns\n\n{cv}\n")
print(f"{'Largest effects':<18}{'Lasso':>8}{'True':>8}")
for j in 1 + np.argsort(-np.abs(model.coef[1:]))[:15]:
    print(f"{model.names[j]:<18}{model.coef[j]:>8.2f}{truth[model.names[j]]:>8.2f}")
