"""Best subsets. An answer is the training objective by size, NaN at sizes that it lacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry, Judge, Workload
from bench.synthetic import regression


def problem(family: str, correlation: float, is_path: bool, n: int, p: int, size: int) -> Data:
    data = regression(n, p, family=family, correlation=correlation)
    data.size, data.is_path = size, is_path
    return data


def by_size(data: Data, rows: Any) -> Any:
    from reference.subsets import mean_loss

    values = np.full(data.size + 1, np.nan)
    for coef in rows:
        loss = mean_loss(coef[0] + data.X @ coef[1:], data.y, data.family)
        values[np.count_nonzero(coef[1:])] = loss
    return values


def oddsmith(data: Data, tol: float) -> Entry:
    import oddsmith as om

    if data.is_path:
        call = partial(om.subset_path, data.X, data.y, max_size=data.size, family=data.family)
        return call, lambda path: by_size(data, path.coef.toarray())
    single = partial(om.best_subset, data.X, data.y, size=data.size, family=data.family)
    return single, lambda model: by_size(data, [model.coef])


def abess(data: Data, tol: float) -> Entry:
    """Of a path, it keeps only the size that its criterion likes best."""
    from abess import LinearRegression, LogisticRegression

    kind = LinearRegression if data.family == "gaussian" else LogisticRegression
    sizes = list(range(data.size + 1)) if data.is_path else [data.size]
    return (
        lambda: kind(support_size=sizes, thread=0).fit(data.X, data.y),
        lambda fit: by_size(data, [np.r_[fit.intercept_, fit.coef_]]),
    )


ABESS = Contestant("abess", "abess", abess)
OURS = Contestant("oddsmith", "oddsmith", oddsmith)


def yardstick(data: Data, ask: Callable[..., Any]) -> Any:
    return ask(ABESS)


def excess(data: Data, truth: Any, answer: Any) -> float:
    reached = ~np.isnan(truth)
    return float(np.max(answer[reached] / truth[reached] - 1))


JUDGE = Judge("objective above abess's", 1e-9, yardstick, excess)
SHAPES = {
    "wide": (0.5, False, (500, 20_000, 15), (200, 1_000, 5)),
    "tall": (0.5, False, (100_000, 200, 20), (5_000, 50, 8)),
    "path": (0.9, True, (2_000, 1_000, 30), (400, 100, 10)),
}
WORKLOADS = [
    Workload(
        f"subsets-{family}-{name}",
        partial(problem, family, correlation, is_path),
        shape,
        small,
        JUDGE,
        [(OURS, 2)],
        [ABESS],
    )
    for family in ("gaussian", "binomial")
    for name, (correlation, is_path, shape, small) in SHAPES.items()
]
