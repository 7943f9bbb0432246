"""Best subsets. An answer is the chosen model's training loss.

The searches are heuristic, so a peer counts even if its subset is a little worse.
"""

from functools import partial
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import training_rows
from bench.sweep.jobs.selection import DENSE, MAIN_FORMS
from bench.sweep.spec import Job

FOLDS = 5


def with_size(data: Data) -> None:
    data.size, data.columns, data.response = min(data.X.shape[1] // 2, 8), data.X, data.y


def log_loss(data: Data, coef: Any) -> float:
    from reference.subsets import mean_loss

    return np.log(mean_loss(coef[0] + data.columns @ coef[1:], data.response, data.family))


def single(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.best_subset, data.X, data.y, size=data.size, family=data.family)
    return call, lambda model: log_loss(data, model.coef)


def path(data: Data) -> Entry:
    import oddsmith as om

    call = partial(om.subset_path, data.X, data.y, max_size=data.size, family=data.family)
    return call, lambda found: log_loss(data, found.at(data.size).coef)


def validated(data: Data) -> Entry:
    import oddsmith as om

    options = {"max_size": data.size, "folds": FOLDS, "family": data.family}
    call = partial(om.cv_subset_path, data.X, data.y, **options)
    return call, lambda curve: log_loss(data, curve.model("min").coef)


def abess(is_path: bool, folds: int, threads: int, data: Data, tol: float) -> Entry:
    from abess import LinearRegression, LogisticRegression

    kind = LinearRegression if data.family == "gaussian" else LogisticRegression
    sizes = list(range(data.size + 1)) if is_path else [data.size]
    # Of a path it keeps one size, which this criterion makes the largest.
    choice = {"cv": folds} if folds > 1 else {"ic_type": "loss"}
    return (
        lambda: kind(support_size=sizes, thread=threads, **choice).fit(data.X, data.y),
        lambda fit: log_loss(data, np.r_[fit.intercept_, fit.coef_]),
    )


def peers(is_path: bool, folds: int) -> list[Contestant]:
    # It gives threads to sizes and folds.
    return [Contestant("abess", "abess", partial(abess, is_path, folds, int(folds == 1)))]


def relative_loss(data: Data, ours: Any, answer: Any) -> float:
    return float(np.abs(answer - ours).max())


job = partial(
    Job,
    extend=with_size,
    error=relative_loss,
    bar=0.1,
    shapes=[(170, 11), (1_100, 37), (11_000, 37)],
    forms=MAIN_FORMS,
    kinds=("whole", "correlated"),
    real=("HealthInsurance",),
    factors=False,
)

JOBS = [
    *(
        each
        for name, family in (("logit", "binomial"), ("gaussian", "gaussian"))
        for each in (
            job(
                f"best-subset-{name}",
                single,
                peers(False, 1),
                family=family,
                kinds=(*DENSE, "sparse"),
                real=("Mroz", "HealthInsurance", "Fertility"),
                floor=training_rows,
            ),
            job(f"subset-path-{name}", path, peers(True, 1), family=family, forms=("C", "pandas")),
            job(
                f"cv-subset-path-{name}",
                validated,
                peers(True, FOLDS),
                family=family,
                shapes=[(170, 11), (1_100, 23), (3_000, 23)],
                forms=("C", "pandas"),
            ),
        )
    ),
]
