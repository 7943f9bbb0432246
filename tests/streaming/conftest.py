import pytest

from oddsmith._streaming import stream, survey


@pytest.fixture(autouse=True)
def small_sample(monkeypatch, request):
    """Keep the sample well below the data's size, so that it cannot stand in for the data."""
    if request.path.name != "test_sample.py":
        monkeypatch.setattr(survey, "SAMPLE_ROWS", 500)
        monkeypatch.setattr(stream.Stream, "whole", None)
