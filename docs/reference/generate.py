"""Write this directory's pages from the docstrings: python docs/reference/generate.py"""

import dataclasses
import inspect
import re
import sys
import textwrap
from pathlib import Path

from docstring_parser import numpydoc

import oddsmith
import oddsmith.sklearn
from oddsmith._lazy import lazy

# Page -> its title, and the modules whose public names it holds.
TOPICS = {
    "glm": ("Generalised linear models", ["_glm"]),
    "models": ("Prediction, saving and errors", ["_model", "_what_if", "_saving", "_errors"]),
    "penalised": ("Lasso, ridge and best subsets", ["_penalised", "_constrained", "_subsets"]),
    "evaluation": ("Judging classifiers", ["_evaluate"]),
    "selection": ("Choosing a model", ["_selection"]),
    "bayes": ("Bayesian models and shrinkage", ["_bayes"]),
    "smoothing": ("Trends and kernel models", ["_trend", "_kernel_models"]),
    "sklearn": ("scikit-learn estimators", ["sklearn"]),
}
PAGE_OF_MODULE = {module: page for page, (_, modules) in TOPICS.items() for module in modules}
PUBLIC = {name: getattr(oddsmith, name) for name in oddsmith.__all__ if name != "instruction_set"}
PUBLIC |= {name: getattr(oddsmith.sklearn, name) for name in oddsmith.sklearn.__all__}
INTERNAL = "recipe"  # How a model reads its data: a field that modules share, and users never need.
NOTICE = "<!-- Written by generate.py from the docstrings: edit those. -->"
INTRODUCTION = """\
Every name is in `oddsmith`, except the estimators in `oddsmith.sklearn`. Results come from the
functions; there is no need to call their classes. `oddsmith.instruction_set` is the name of
[the kernels in use](../building.md#instruction-sets)."""


def page_of(name):
    return PAGE_OF_MODULE[PUBLIC[name].__module__.split(".")[1]]


def link(name):
    # The prefix keeps the anchors of roc and Roc apart.
    anchor = ("class-" if inspect.isclass(PUBLIC[name]) else "") + name.lower()
    return f"[`{name}`]({page_of(name)}.md#{anchor})"


def markdown(text):
    """Link the public names, and keep Markdown from reading formulas as emphasis or HTML."""
    parts = re.split(r"(`[^`]+`|(?<=\n\n)(?:    .*\n?)+)", text or "")
    parts[::2] = [re.sub(r"([*<])", r"\\\1", part) for part in parts[::2]]
    return re.sub(r"(?<=As for )`(?:oddsmith\.)?(\w+)`", _linked, "".join(parts))


def _linked(match):
    return link(match[1]) if match[1] in PUBLIC else match[0]


def entries(doc, section):
    """Return a section's entries as (names, type, description)."""
    found = []
    for item in doc.params:
        if item.args[0] == section:
            kind = (item.type_name or "") + ", optional" * bool(item.is_optional)
            found.append((re.findall(r"\w+", item.arg_name), kind, item.description))
    return found


def table(header, rows):
    lines = [f"| {header} | Type | Description |", "|---|---|---|"]
    for names, *texts in rows:
        cells = [", ".join(f"`{name}`" for name in names), *map(markdown, texts)]
        lines.append(f"| {' | '.join(' '.join(c.split()).replace('|', '&#124;') for c in cells)} |")
    return "\n".join(lines) if rows else ""


def signature(name, function):
    whole = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name != "self"]
    text = f"{name}{inspect.Signature(bare)}".replace("'", '"')
    text = re.sub(r"<function (\w+) at \w+>", r"\1", text)
    return f"```text\n{textwrap.fill(text, 96, subsequent_indent='    ')}\n```"


def returned(function):
    """The annotated result, in a user's words."""
    kind = str(function.__annotations__.get("return", "Any"))
    kind = re.sub(r"Floats|Mask|NDArray\[.*?\]", "ndarray", kind).replace(" | ", " or ")
    return "" if kind == "Any" else re.sub(r"\[.*\]", "", kind)


def parse(label, thing, faults):
    if not inspect.getdoc(thing) or inspect.getdoc(thing).startswith(f"{label}("):
        faults.append(f"{label} has no docstring")
    return numpydoc.parse(inspect.getdoc(thing) or "")


def describe_call(label, function, doc, faults):
    """A parameter is documented under Parameters, or by its name in backticks in the text."""
    parameters, names = entries(doc, "param"), set(inspect.signature(function).parameters)
    listed = {name for entry in parameters for name in entry[0]}
    mentioned = set(re.findall(r"`\**(\w+)", doc.description or ""))
    if unknown := listed - names:
        faults.append(f"{label} has no parameter {', '.join(sorted(unknown))}")
    if omitted := names - listed - mentioned - {"self"}:
        faults.append(f"{label} does not document {', '.join(sorted(omitted))}")
    blocks = [signature(label, function), markdown(doc.description), table("Parameter", parameters)]
    for item in doc.meta:
        if item not in doc.params:
            kind = getattr(item, "type_name", None) or ""
            kind = link(kind) if kind in PUBLIC else markdown(kind)
            text = ": ".join(filter(None, [kind, markdown(item.description)]))
            blocks.append(f"**{item.args[0].capitalize()}** {text}")
    if not doc.returns and returned(function) in PUBLIC:
        blocks.append(f"**Returns** {link(returned(function))}")
    return blocks


def own_members(cls):
    """What the class and its private bases define, leaving out what a public base does."""
    found = {}
    for base in cls.__mro__:
        if base is not cls and base in PUBLIC.values():
            break
        if base.__module__.startswith("oddsmith"):
            fields = inspect.get_annotations(base) if dataclasses.is_dataclass(base) else {}
            for name, member in (vars(base) | dict.fromkeys(fields)).items():
                # scikit-learn writes set_fit_request and the like into each estimator.
                if not name.startswith("_") and not name.endswith("_request") and name != INTERNAL:
                    found.setdefault(name, member)
    return found


def describe_class(name, cls, faults):
    doc = parse(name, cls, faults)
    blocks = [f"## class `{name}`"]
    if page_of(name) == "sklearn":
        blocks += describe_call(name, cls.__init__, doc, faults)
    else:
        blocks.append(markdown(doc.description))
    if cls.__base__ in PUBLIC.values():
        blocks.append(f"It also has everything that a {link(cls.__base__.__name__)} has.")
    attributes, methods = entries(doc, "attribute"), []
    listed = {member for entry in attributes for member in entry[0]}
    for member, value in own_members(cls).items():
        label = f"{name}.{member}"
        if inspect.isfunction(value) or isinstance(value, staticmethod | classmethod):
            method = getattr(cls, member)
            methods.append(f"### `{label}`")
            methods += describe_call(label, method, parse(label, method, faults), faults)
        elif member not in listed and isinstance(value, property | lazy):
            getter = value.fget if isinstance(value, property) else value.compute
            attributes.append(
                ([member], returned(getter), parse(label, getter, faults).description)
            )
        elif member not in listed:
            faults.append(f"{label} is not under Attributes")
    return [*blocks, table("Attribute", attributes), *methods]


def build():
    """Return each page's text by file name, and what the docstrings leave out."""
    pages, faults = {}, []
    index = ["# API reference", INTRODUCTION]
    for page, (title, modules) in TOPICS.items():
        names = [name for name in PUBLIC if page_of(name) == page]
        names.sort(
            key=lambda n: (n[0].isupper(), modules.index(PUBLIC[n].__module__.split(".")[1]))
        )
        blocks = [f"# {title}", " · ".join(["[Index](README.md)", *map(link, names)])]
        rows = ["| Name | Summary |", "|---|---|"]
        for name in names:
            thing = PUBLIC[name]
            if inspect.isclass(thing):
                blocks += describe_class(name, thing, faults)
            else:
                blocks.append(f"## `{name}`")
                blocks += describe_call(name, thing, parse(name, thing, faults), faults)
            summary = (inspect.getdoc(thing) or "").partition("\n")[0]
            rows.append(f"| {link(name)} | {markdown(summary).replace('|', '&#124;')} |")
        pages[f"{page}.md"] = blocks
        index += [f"## [{title}]({page}.md)", "\n".join(rows)]
    pages["README.md"] = index
    for file, blocks in pages.items():
        pages[file] = "\n\n".join(block.rstrip() for block in [NOTICE, *blocks] if block) + "\n"
    return pages, faults


if __name__ == "__main__":
    pages, faults = build()
    for file, text in pages.items():
        Path(__file__).with_name(file).write_text(text, encoding="utf-8")
    sys.exit("\n".join(faults) or None)
