import pytest

from oddsmith._streaming import survey


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Keep the sample well below the data's size, so that it cannot stand in for the data."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 500)
