import numpy as np
import pytest

from oddsmith._input import to_dense
from oddsmith._kernels.scores import add_coded
from oddsmith._matrix import Codes, Matrix


@pytest.mark.parametrize("n_rows", [0, 1, 70_001])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("has_values", [False, True])
def test_it_equals_the_product_with_the_dummy_matrix(n_rows, n_outputs, has_values):
    rng = np.random.default_rng(0)
    values = rng.normal(size=n_rows) if has_values else None
    block = Codes(rng.integers(-1, 5, n_rows, np.int32), 5, values)
    coef, eta = rng.normal(size=(n_outputs, 5)), rng.normal(size=(n_outputs, n_rows))
    expected = eta + coef @ to_dense(Matrix((block,), n_rows, 5)).T
    add_coded(eta, block, coef, 2)
    np.testing.assert_allclose(eta, expected, atol=1e-14)
