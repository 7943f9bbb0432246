"""What every public result promises."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from cases import simulate

import oddsmith as om

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.MixingWarning")
FORMULA, LINEAR = "y ~ a + poly(b, 2) + g", "b ~ a + g"
GAUSSIAN = {"family": "gaussian"}


def frame_of(n_rows):
    X, y = simulate("binomial", n_rows, 3, filled=1)
    rows = np.arange(n_rows)
    columns = {"a": X[:, 0], "b": X[:, 1], "g": np.where(X[:, 2] > 0, "up", "down"), "y": y}
    return pd.DataFrame(columns | {"p": 1 / (1 + np.exp(-X[:, 0])), "pair": rows // 2})


MODELS = {
    "glm": lambda d: om.glm(FORMULA, d),
    "glm on arrays": lambda d: om.glm(d[["a", "b"]].to_numpy(), d.y, weights=d.p, offset=d.p),
    "sandwich": lambda d: om.glm(FORMULA, d, cov="HC3"),
    "clusters": lambda d: om.glm(FORMULA, d, cluster="pair"),
    "firth": lambda d: om.glm(FORMULA, d, firth=True),
    "table": lambda d: om.glm(FORMULA, d).table(d, interval="profile"),
    "what_if": lambda d: om.glm(FORMULA, d).what_if({"a": 0, "b": 0, "g": "up"}, {"a": 1}),
    "scan": lambda d: om.scan(d[["a", "b"]], d.y),
    "elastic_net": lambda d: om.elastic_net(FORMULA, d, lam=0.01),
    "path": lambda d: om.path(FORMULA, d, n_lam=5),
    "cv_path": lambda d: om.cv_path(FORMULA, d, n_lam=5, folds=3),
    "ivanov": lambda d: om.ivanov(LINEAR, d, budget=0.05, **GAUSSIAN),
    "subset_path": lambda d: om.subset_path(LINEAR, d, **GAUSSIAN),
    "cv_subset_path": lambda d: om.cv_subset_path(LINEAR, d, folds=3, **GAUSSIAN),
    "bayes": lambda d: om.bayes(FORMULA, d, prior="normal", draws=20, chains=2),
    "bayes_linear": lambda d: om.bayes_linear(LINEAR, d, prior_cov=1.0, sigma=1.0),
    "evidence": lambda d: om.laplace_evidence(FORMULA, d),
    "probabilities": lambda d: om.model_probabilities(
        {formula: om.laplace_evidence(formula, d) for formula in (FORMULA, "y ~ a")}
    ),
    "stepwise": lambda d: om.stepwise(FORMULA, d),
    "cross_validate": lambda d: om.cross_validate(FORMULA, d, folds=3),
    "bootstrap": lambda d: om.bootstrap(FORMULA, d, replicates=20),
    "confusion": lambda d: om.confusion(d.y, (d.a > 0) * 1),
    "at a cutoff": lambda d: om.roc(d.y, d.p).at(0.5),
    "interval": lambda d: om.roc(d.y, d.p).auc_interval(),
    "compare_auc": lambda d: om.compare_auc(d.y, d.a, d.b),
    "calibration": lambda d: om.calibration(d.y, d.p),
}
# These are made of the values that they were given, such as scores or a kernel's centres.
CURVES = {
    "roc": lambda d: om.roc(d.y, d.p),
    "profit_curve": lambda d: om.profit_curve(d.y, d.p, cost_fp=1, gain_tp=2),
    "trend_filter": lambda d: om.trend_filter(d.a, lam=5.0),
    "kernel_regression": lambda d: om.kernel_regression(LINEAR, d, lam=0.1, **GAUSSIAN),
    "cv_kernel_regression": lambda d: om.cv_kernel_regression(LINEAR, d[:60], folds=2, **GAUSSIAN),
}


def public_values(result):
    """Read every attribute, which also fills the caches that a pickle must leave out."""
    names = [name for name in dir(result) if not name.startswith("_")]
    values = {name: getattr(result, name, None) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray | float)}


def test_every_public_class_is_listed():
    public = {each for name in om.__all__ if isinstance(each := getattr(om, name), type)}
    listed = {type(make(frame_of(200))) for make in (MODELS | CURVES).values()}
    assert {kind for kind in public if not issubclass(kind, Exception)} <= listed


@pytest.mark.parametrize("name", MODELS | CURVES)
def test_it_pickles(name):
    result = (MODELS | CURVES)[name](frame_of(200))
    values = public_values(result)
    copy = pickle.loads(pickle.dumps(result))
    assert type(copy) is type(result) and repr(copy) == repr(result)
    np.testing.assert_equal(public_values(copy), values)
    for key, value in public_values(copy).items():
        if isinstance(value, np.ndarray) and value is getattr(copy, key):
            assert not value.flags.writeable, key


@pytest.mark.parametrize("name", MODELS)
def test_it_holds_no_training_rows(name):
    sizes = []
    for data in frame_of(200), frame_of(6_000):
        result = MODELS[name](data)
        public_values(result)
        sizes.append(len(pickled := pickle.dumps(result)))
        assert not any(value.tobytes() in pickled for value in data[["a", "b"]].to_numpy().flat)
    assert sizes[1] < sizes[0] + 700


@pytest.mark.parametrize(
    "name",
    ["path", "cv_path", "subset_path", "cv_subset_path", "bayes", "bayes_linear", "calibration"],
)
def test_its_table_holds_its_attributes(name):
    result = MODELS[name](frame_of(200))
    table = result.table()
    assert isinstance(table, om.Table) and table.to_frame().shape[0] == len(table) > 1
    expected = {}
    if name.startswith("bayes"):
        low, high = result.interval().T
        expected = {"estimate": result.coef, "se": result.sd, "low": low, "high": high}
        assert table.names == result.names
    elif name == "cv_path":
        expected = {"n_nonzero": result.path.n_nonzero}
    for column in table.columns:
        wanted = expected[column] if column in expected else getattr(result, column)
        np.testing.assert_array_equal(table[column], wanted)


def test_every_plot_takes_its_axes_first():
    for kind in (getattr(om, name) for name in om.__all__):
        if hasattr(kind, "plot"):
            assert list(inspect.signature(kind.plot).parameters)[1] == "ax", kind
