import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Codes, Matrix


@pytest.mark.parametrize("n_rows", [1, 37, 9_000])
@pytest.mark.parametrize("count", [1, 2, 6, 7])
def test_common_rare_and_absent_levels(count, n_rows):
    codes = np.random.default_rng(0).geometric(0.6, n_rows).astype(np.int32) - 1
    codes[(codes >= count) | (codes == 3)] = -1
    design = Design(Matrix((Codes(codes, count),), n_rows, count), False, 2)
    assert_array_equal(multiply(design, np.eye(count)), codes == np.arange(count)[:, None])
    for stray in -2, count:
        codes[-1] = stray
        with pytest.raises(ValueError, match=f"code {stray} is out of range"):
            Design(Matrix((Codes(codes, count),), n_rows, count), False, 2)
