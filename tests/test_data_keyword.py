"""Every function that takes (formula, data) also takes `data=`, and refuses gaps in a frame."""

import inspect

import numpy as np
import pandas as pd
import pytest

import oddsmith as om

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.MixingWarning")
rng = np.random.default_rng(0)
DATA = {"x": rng.normal(size=60), "y": rng.integers(0, 2, 60)}
FUNCTIONS = [
    name
    for name in om.__all__
    if inspect.isfunction(function := getattr(om, name))
    and list(inspect.signature(function).parameters)[:2] == ["X", "y"]
]
OPTIONS = {
    "bayes": {"draws": 20, "warmup": 20},
    "bayes_linear": {"prior_cov": 1, "sigma": 1},
    "best_subset": {"size": 1},
    "bootstrap": {"replicates": 20},
    "cv_kernel_regression": {"folds": 2},
    "elastic_net": {"lam": 0.01},
    "ivanov": {"budget": 0.01},
    "kernel_regression": {"lam": 0.1},
    "morozov": {"deviance": 100},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_data_may_be_named(name):
    function, options = getattr(om, name), OPTIONS.get(name, {})
    assert repr(function("y ~ x", data=DATA, **options)) == repr(function("y ~ x", DATA, **options))
    with pytest.raises(TypeError, match="not both"):
        function("y ~ x", DATA, data=DATA, **options)
    with pytest.raises(TypeError, match="data= goes with a formula"):
        function(DATA["x"], data=DATA, **options)
    with pytest.raises(TypeError, match="data must be a data frame"):
        function("y ~ x", **options)
    with pytest.raises((TypeError, ValueError), match=r"^y\b"):
        function(DATA["x"], **options)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("value", "what"), [(np.nan, "a missing"), (np.inf, "an infinite")])
def test_a_frame_must_be_finite(name, value, what):
    function, options = getattr(om, name), OPTIONS.get(name, {})
    is_bad = np.arange(60) == 41
    X = pd.DataFrame({"x": DATA["x"], "z": np.where(is_bad, value, np.arange(60) % 2)})
    has_weights = "weights" in inspect.signature(function).parameters
    for extra in [{}, {"weights": 1.0 - is_bad}][: 1 + has_weights]:
        for arguments in (X, DATA["y"]), ("y ~ x + z", X.assign(y=DATA["y"])):
            with pytest.raises(ValueError, match=f"column 'z' has {what} value .* in row 41"):
                function(*arguments, **options, **extra)
