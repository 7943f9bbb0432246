"""What the sample saves at its real size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from streaming.batches import Batches, assert_same_fit, make_frame

import oddsmith as om

FRAME = make_frame()


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "k", "weight_kind": "sampling"}, {"missing": "drop", "cov": "HC1"}]
)
def test_little_data_is_read_once(family, options):
    frame = FRAME.assign(a=FRAME.a.mask((FRAME.index % 50 == 3) & ("missing" in options)))
    source, formula = Batches(frame), f"{family} ~ poly(b, 2) + a * g + flag"
    fit = om.glm(formula, source, family=family, **options)
    assert_same_fit(fit, om.glm(formula, frame, family=family, **options))
    assert source.passes == 1


def test_little_data_is_read_once_for_a_path():
    source, formula = Batches(FRAME), "binomial ~ a + b + g"
    assert_allclose(om.path(formula, source).deviance, om.path(formula, FRAME).deviance)
    assert_allclose(*(om.elastic_net(formula, data, lam=0.01).coef for data in (source, FRAME)))
    assert source.passes == 2


def test_a_source_may_fill_the_same_arrays_again():
    X, y = FRAME[["a", "b"]].to_numpy(), FRAME.poisson.to_numpy(float)

    def source():
        rows, response = np.empty((1000, 2)), np.empty(1000)
        for start in range(0, 4000, 1000):
            rows[:], response[:] = X[start : start + 1000], y[start : start + 1000]
            yield rows, response

    assert_same_fit(om.glm(source, family="poisson"), om.glm(X, y, family="poisson"))


def test_corrected_steps_save_a_pass():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150_000, 19))
    y = rng.random(len(X)) < expit(X @ np.full(19, 0.3))
    source = Batches(X, y, size=40_000)
    assert_same_fit(om.glm(source), om.glm(X, y))
    assert source.passes == 4
