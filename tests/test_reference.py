"""The API reference is complete, and is what its script writes from today's docstrings."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(REFERENCE / "generate.py"))


def test_everything_public_is_documented(script):
    assert script["build"]()[1] == []


def test_the_pages_are_current(script):
    pages = script["build"]()[0]
    written = {page.name: page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md")}
    stale = [name for name in pages | written if pages.get(name) != written.get(name)]
    assert not stale, "run python docs/reference/generate.py"


def test_each_kind_of_gap_is_found(script):
    @dataclass
    class Roc:
        __module__ = "oddsmith"
        field: int

        @property
        def area(self):
            pass

        def at(self, named, listed, omitted):
            """Use `named`.

            Parameters
            ----------
            listed, gone : int
            """

    faults = []
    script["describe_class"]("Roc", Roc, faults)
    assert sorted(faults) == [
        "Roc has no docstring",
        "Roc.area has no docstring",
        "Roc.at does not document omitted",
        "Roc.at has no parameter gone",
        "Roc.field is not under Attributes",
    ]
