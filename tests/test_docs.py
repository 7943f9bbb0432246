"""The manual's Python and its examples run, and its commands and links name what exists."""

import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))
EXAMPLES = sorted((ROOT / "docs" / "examples").rglob("*.py"))
FENCE = re.compile(r"^( *```\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_code_blocks_run_in_order(page):
    text, names = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], str(page), "exec"), names)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_example_runs_and_reports(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_no_block_escapes_the_tests():
    openings = {opening for page in PAGES for opening, _ in FENCE.findall(page.read_text())}
    assert openings <= {"```python", "```sh", "```text"}


def commands(page):
    """Yield the words of each command, in a shell block or a sentence, less its environment."""
    text = page.read_text()
    lines = re.findall(r"`((?:python|pip) [^`]+)`", text)
    for opening, block in FENCE.findall(text):
        if opening == "```sh":
            lines += re.split(r"\n|&&", block.replace("\\\n", " "))
    for line in lines:
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            words.pop(0)
        if words:
            yield words


@cache
def options_of(module):
    command = [sys.executable, "-m", module, "--help"]
    usage = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return set(re.findall(r"(?<!\w)--?[\w-]+", usage))


def check_install(words):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for listed in re.findall(r"(?:\.|oddsmith)\[(.*?)\]", " ".join(words)):
        assert set(listed.split(",")) <= extras.keys()
    for option in set(re.findall(r"-D(\w+)=", " ".join(words))) - {"b_sanitize", "optimization"}:
        assert f"'{option}'" in (ROOT / "meson.options").read_text()


@pytest.mark.parametrize(
    "words", [words for page in PAGES for words in commands(page)], ids=" ".join
)
def test_commands_name_what_exists(words):
    match words:
        case ["pip", "install", *rest]:
            check_install(rest)
        case ["python", "-m", "build"] | ["pipx", "run", "cibuildwheel"]:
            pass  # Tools for a release, which the tests do not install.
        case ["python", "-m", module, *rest]:
            assert find_spec(module)
            options = {word.partition("=")[0] for word in rest if word.startswith("-")}
            assert not options or options <= options_of(module)
        case ["python", script, *_]:
            assert (ROOT / script).is_file()
        case _:
            pytest.fail("this test does not know the command")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + REFERENCE, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = FENCE.sub("", page.read_text())
    for file, anchor in set(re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_manual_links_every_example():
    manual = "".join(page.read_text() for page in PAGES)
    assert [script.name for script in EXAMPLES if f"examples/{script.name}" not in manual] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
