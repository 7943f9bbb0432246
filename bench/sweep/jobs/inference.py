"""What follows a fit, and `scan`. Both sides fit beforehand, unless the fit is the job.

statsmodels' results hold their data and remember what they compute, so each call is a first one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtr

from bench.spec import Contestant, Data, Entry
from bench.sweep.floors import handing_over, one_read, reading_rows, together
from bench.sweep.spec import Job
from bench.synthetic import with_ones
from bench.workloads import glm, scan

MARKERS = 4 * scan.STRIDE
LEVELS = 300


def ours(call: Callable[..., Any], read: Any = np.asarray) -> Callable[[Data], Entry]:
    """Time `call(fit, rows, y)`, where `y` is None beside a formula."""

    def prepare(data: Data) -> Entry:
        import oddsmith as om

        fit = om.glm(data.X, data.y, family=data.family)
        return partial(call, fit, data.rows, None if data.y is data.rows else data.y), read

    return prepare


def dense_design(data: Data) -> Any:
    return with_ones(data.X.toarray() if sparse.issparse(data.X) else data.X)


def statsmodels(call: Callable[..., Any], read: Any = np.asarray, kind: str = "GLM") -> Contestant:
    """Time `call(results, X)`."""

    def prepare(data: Data, tol: float) -> Entry:
        import statsmodels.api as sm

        X, options = dense_design(data), {"disp": 0, "tol": 1e-9, "method": "newton"}
        if kind == "GLM":
            family = getattr(sm.families, data.family.title())()
            results = sm.GLM(data.y, X, family).fit(**options)
        else:
            results = getattr(sm, kind)(data.y, X).fit(**options)

        def first_call() -> Any:
            results._cache.clear()
            return call(results, X)

        return first_call, read

    return Contestant("statsmodels", "statsmodels", prepare)


def in_r(call: str, read: str = "result") -> Contestant:
    fit = "fit <- glm(y ~ ., family, data.frame(X, y), control = list(epsilon = 1e-13))"
    return Contestant("R", "stats", f"{fit}; list(function() {call}, function(result) {read})")


def with_clusters(data: Data) -> None:
    data.groups = np.random.default_rng(0).integers(len(data.y) // 12, size=len(data.y))


def robust(data: Data, cov: str, clustered: bool = False) -> Entry:
    """The answer is sorted, since statsmodels puts the factors of a formula first."""
    import oddsmith as om

    cluster = data.groups if clustered else None
    return lambda: om.glm(data.X, data.y, family=data.family, cov=cov, cluster=cluster).se, np.sort


def statsmodels_robust(cov: str, data: Data, tol: float, by_formula: bool = False) -> Entry:
    import statsmodels.api as sm

    model, X = sm.OLS if data.family == "gaussian" else sm.Logit, dense_design(data)
    build = (
        partial(model.from_formula, data.formula, data.frame)
        if by_formula
        else partial(model, data.y, X)
    )
    options = {} if data.family == "gaussian" else {"disp": 0, "tol": tol}
    if cov == "cluster":
        options["cov_kwds"] = {"groups": data.groups}
    return lambda: build().fit(cov_type=cov, **options).bse, np.sort


def robust_peers(cov: str, tol: float | None) -> list[list[Contestant]]:
    """Return the peers of arrays, and of a formula."""
    prepare = partial(statsmodels_robust, cov)
    each = prepare, partial(prepare, by_formula=True)
    return [[Contestant("statsmodels", "statsmodels", one, tol)] for one in each]


def intervals_by_formula(data: Data, tol: float) -> Entry:
    import statsmodels.api as sm

    results = sm.GLM.from_formula(data.formula, data.frame, family=sm.families.Binomial()).fit(
        tol=1e-13
    )
    return lambda: results.get_prediction(data.frame).conf_int(), np.transpose


def drop_each(data: Data, tol: float) -> Entry:
    import statsmodels.api as sm

    X = with_ones(data.X)
    full = sm.Logit(data.y, X).fit(disp=0)

    def refit(j: int) -> float:
        model = sm.Logit(data.y, np.delete(X, j, axis=1), check_rank=False)
        return model.fit(disp=0, tol=tol).llf

    return lambda: [2 * (full.llf - refit(j)) for j in range(1, X.shape[1])], np.array


def wald_of_each(results: Any, X: Any) -> Any:
    return [results.wald_test(row, scalar=True).statistic for row in np.eye(X.shape[1])[1:]]


def with_factor(data: Data) -> None:
    count = min(LEVELS, len(data.y) // 50)
    data.levels = np.random.default_rng(0).permutation(len(data.y)) % count


def factor_frame(data: Data) -> Any:
    import pandas as pd

    return pd.DataFrame(data.X).add_prefix("x").assign(g=pd.Categorical(data.levels), y=data.y)


def factor_fit(data: Data) -> tuple[Any, Any]:
    import oddsmith as om

    return om.glm("y ~ .", frame := factor_frame(data)), frame


def level_effects(data: Data) -> Entry:
    fit, frame = factor_fit(data)
    return partial(fit.marginal_effects, frame, variables="g"), lambda t: np.r_[t.estimate, t.se]


def numpy_level_effects(data: Data, tol: float) -> Entry:
    """No library averages over the levels of a factor: statsmodels moves one dummy at a time."""
    fit, X = factor_fit(data)[0], with_ones(data.X)
    coef, cov, width = fit.coef, fit.cov, X.shape[1]

    def call() -> Any:
        eta, shifts = X @ coef[:width], np.append(0, coef[width:])
        means, gradients = np.empty(len(shifts)), np.zeros((len(shifts), len(coef)))
        for level, shift in enumerate(shifts):
            p = expit(eta + shift)
            means[level], gradients[level, :width] = p.mean(), (p - p * p) @ X / len(X)
        gradients[1:, width:] = np.diag(gradients[1:, 0])
        gaps = gradients[1:] - gradients[0]
        return np.r_[means[1:] - means[0], np.sqrt(np.vecdot(gaps @ cov, gaps))]

    return call, np.array


def with_markers(data: Data) -> None:
    rng = np.random.default_rng(0)
    frequency = rng.uniform(0.15, 0.5, (MARKERS, 1))
    data.markers = rng.binomial(2, frequency, (MARKERS, len(data.y))).T.astype(float)


def held_markers(data: Data) -> Any:
    """Hold the markers as the covariates are held."""
    markers, X = data.markers, data.X
    if isinstance(X, np.ndarray):
        return markers.astype(X.dtype, order="F" if X.flags.f_contiguous else "C")
    columns = {f"m{j}": column for j, column in enumerate(markers.T)}
    return getattr(X, "from_pydict", type(X))(columns)


def scan_floor(data: Data) -> Callable[[], Any]:
    markers = held_markers(data)
    read = one_read(markers if isinstance(markers, np.ndarray) else data.markers)
    return together(handing_over(markers, data.X, data.y), read)


def scan_markers(data: Data) -> Entry:
    import oddsmith as om

    markers, X = held_markers(data), data.X
    return (
        lambda: ((found := om.scan(markers, data.y, X, family=data.family)).coef, found.p_value),
        lambda result: result[0][:: scan.STRIDE],
    )


def least_squares_scan(data: Data, tol: float) -> Entry:
    def call() -> Any:
        basis = np.linalg.qr(with_ones(data.X))[0]
        y = data.y - basis @ (basis.T @ data.y)
        along = basis.T @ data.markers
        squares = np.einsum("ij,ij->j", data.markers, data.markers) - (along * along).sum(axis=0)
        coef = y @ data.markers / squares
        df = len(y) - basis.shape[1] - 1
        se = np.sqrt((y @ y / squares - coef**2) / df)
        return coef, 2 * stdtr(df, -abs(coef / se))

    return call, lambda result: result[0][:: scan.STRIDE]


def limits(table: Any) -> Any:
    return np.r_[table.low, table.high]


SHAPES = [(170, 6), (9_000, 13), (90_000, 13)]
SMALLER = [(170, 6), (2_300, 9), (23_000, 9)]
job = partial(Job, shapes=SHAPES, kinds=["whole", "binary", "correlated"], real=["Mroz"])
# statsmodels needs sparse samples dense.
stored = partial(job, shapes=[(2_300, 9)], kinds=["sparse"], real=[])
brief = partial(job, forms=["C", "Fortran", "formula"], kinds=["whole", "rare"])
# These never see the rows.
rowless = partial(brief, forms=["C"], shapes=[(170, 6), (2_300, 90)], kinds=["whole"])
scanning = partial(
    brief,
    extend=with_markers,
    shapes=SMALLER,
    forms=["C", "Fortran", "float32", "integer", "pandas", "polars", "pyarrow"],
)
CLUSTERED = partial(robust, cov="HC1", clustered=True), *robust_peers("cluster", 1e-4)
RESIDUALS = (
    ours(lambda fit, *data: fit.residuals(*data)),
    [statsmodels(lambda results, X: results.resid_deviance)],
)
LEVERAGE = (
    ours(lambda fit, *data: fit.leverage(*data)),
    [statsmodels(lambda results, X: results.get_hat_matrix_diag())],
)

JOBS = [
    rowless(
        "fit-summary",
        ours(lambda fit, *_: str(fit.summary()), lambda text: 0),
        [statsmodels(lambda results, X: str(results.summary()), lambda text: 0, "Logit")],
    ),
    rowless(
        "fit-table",
        ours(lambda fit, *_: fit.table(), lambda table: np.r_[limits(table), table.p_value]),
        [statsmodels(lambda r, X: np.r_[*r.conf_int().T, r.pvalues], kind="Logit")],
    ),
    rowless(
        "fit-wald-test",
        ours(lambda fit, *_: fit.wald_test().statistic),
        [statsmodels(wald_of_each, kind="Logit")],
    ),
    brief(
        "fit-profile",
        ours(lambda fit, *data: fit.table(*data, interval="profile"), limits),
        [in_r("suppressMessages(confint(fit))")],
        shapes=[(170, 6), (900, 6), (9_000, 6)],
        bar=1e-2,  # R interpolates between a few points of the profile.
    ),
    brief(
        "fit-lr-test",
        ours(lambda fit, *data: fit.lr_test(*data).statistic),
        [Contestant("statsmodels", "statsmodels", drop_each, 1e-2)],
        shapes=SMALLER,
    ),
    brief("glm-robust", partial(robust, cov="HC0"), *robust_peers("HC0", 1e-4)),
    brief("glm-hc3", partial(robust, cov="HC3"), *robust_peers("HC3", None), family="gaussian"),
    job("glm-clustered", *CLUSTERED, extend=with_clusters),
    job("fit-residuals", *RESIDUALS, floor=reading_rows),
    brief(
        "fit-residuals-pearson",
        ours(lambda fit, *data: fit.residuals(*data, type="pearson")),
        [statsmodels(lambda results, X: results.resid_pearson)],
        floor=reading_rows,
        family="poisson",
    ),
    job("fit-leverage", *LEVERAGE, floor=reading_rows),
    brief(
        "fit-cooks-distance",
        ours(lambda fit, *data: fit.cooks_distance(*data)),
        [
            statsmodels(lambda results, X: results.get_influence().cooks_distance[0]),
            in_r("cooks.distance(fit)"),
        ],
        floor=reading_rows,
        shapes=SMALLER,
    ),
    job(
        "fit-predict-interval",
        ours(lambda fit, rows, _: fit.predict_interval(rows), limits),
        [statsmodels(lambda results, X: results.get_prediction(X).conf_int(), np.transpose)],
        [Contestant("statsmodels", "statsmodels", intervals_by_formula)],
    ),
    job(
        "fit-marginal-effects",
        ours(lambda fit, rows, _: fit.marginal_effects(rows), lambda t: np.r_[t.estimate, t.se]),
        [
            statsmodels(
                lambda results, X: results.get_margeff(),
                lambda effects: np.r_[effects.margeff, effects.margeff_se],
                "Logit",
            )
        ],
        shapes=SMALLER,
        kinds=["whole", "binary"],
        factors=False,
    ),
    brief(
        "fit-level-effects",
        level_effects,
        [Contestant("numpy", "numpy", numpy_level_effects)],
        floor=lambda data: handing_over(factor_frame(data).drop(columns="y")),
        extend=with_factor,
        forms=["Fortran"],
        kinds=["whole"],
    ),
    stored("fit-residuals-sparse", *RESIDUALS),
    stored("fit-leverage-sparse", *LEVERAGE),
    stored("glm-clustered-sparse", *CLUSTERED, extend=with_clusters),
    scanning(
        "scan",
        scan_markers,
        [
            Contestant(
                "rustystats", "rustystats", partial(scan.loop, glm.rustystats), 1e-5, scan.STRIDE
            )
        ],
    ),
    scanning(
        "scan-gaussian",
        scan_markers,
        [Contestant("numpy", "numpy", least_squares_scan)],
        floor=scan_floor,
        family="gaussian",
    ),
]
