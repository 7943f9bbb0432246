import numpy as np
import pytest

from oddsmith._bayes.diagnostics import diagnose


@pytest.fixture
def assert_averages():
    """Check that the averages of (chain, draw, statistic) are within Monte Carlo error."""

    def check(statistics, expected, least_ess=1000, limit=4.0):
        statistics = statistics.astype(float)
        ess = diagnose(statistics, 1)[1]
        assert ess.min() > least_ess
        errors = np.maximum(statistics.std(axis=(0, 1)), 1e-2 * np.abs(expected)) / np.sqrt(ess)
        scores = (statistics.mean(axis=(0, 1)) - expected) / np.maximum(errors, 1e-12)
        assert np.abs(scores).max() < limit, scores

    return check
