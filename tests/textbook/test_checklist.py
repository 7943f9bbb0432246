"""expected.json leaves out none of the textbook's results, and a test checks each example."""

import json
import re
from pathlib import Path

from cases import textbook_file

NOT_COMPARABLE = {
    "iterations",  # They count the steps from R's start to R's stopping rule.
    "least squares error, 1 + 0.006 + 0.627",  # These two are of a sample that is not given.
    "ridge error, 1 + 0.077 + 0.403",
    "model",
    "note",
    "objective",
}


def flatten(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key} ")
        elif value is not None and key not in NOT_COMPARABLE:
            yield prefix + key, value


def results(example):
    checks = {key: c.get("converged", c["value"]) for key, c in example["checks"].items()}
    return dict(flatten(checks | example.get("extra", {})))


def test_no_result_is_left_out(expected):
    examples = json.loads(textbook_file("textbook.json").read_text())["examples"]
    assert expected == {name: results(e) for name, e in examples.items() if results(e)}


def test_every_example_is_checked(expected):
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    checked = set(re.findall(r'check\(\s*f?"([a-z_]+)', source))
    assert checked == {name.rstrip("1234") for name in expected}
