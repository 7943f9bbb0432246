import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.fixture(scope="session")
def expected():
    """R 4.5's results, by example, for Polson and Sokolov's chapters 12 and 13."""
    return json.loads(Path(__file__).with_name("expected.json").read_text())


@pytest.fixture
def check(expected):
    """Compare with every result of an example. One that was not computed is a failure."""

    def check(example, found, rtol=1e-7, atol=0):
        for key, value in expected[example].items():
            if isinstance(value, str):
                assert found[key] == value, key
                continue
            # A p-value of 1e-190 magnifies an error in z by z squared.
            slack = max(-2 * np.log(value), 1) if key.split()[-1] == "p" else 1
            assert_allclose(found[key], value, rtol * slack, atol, err_msg=key)

    return check
