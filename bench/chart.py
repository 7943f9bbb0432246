"""Draw the README's chart: ``python -m bench.chart results.json docs/ratios.svg``."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

HEADLINES = {
    "glm-small": "Logistic regression",
    "glm-tall": "Logistic regression",
    "glm-wide": "Logistic regression",
    "glm-sparse": "Logistic regression, sparse",
    "path-gaussian-wide": "Lasso path",
    "path-gaussian-tall": "Lasso path",
    "path-logit-wide": "Logistic lasso path",
    "path-logit-tall": "Logistic lasso path",
    "path-logit-sparse": "Logistic lasso path, sparse",
    "cv-wide": "Cross-validated lasso",
    "auc-small": "AUC",
    "auc-large": "AUC",
    "roc-curve": "ROC curve",
}


def draw(results: list[dict[str, Any]]) -> Figure:
    """Plot the first row of each headline workload, which is oddsmith's on all cores."""
    by_name = {each["workload"]: each for each in results}
    shown = [(title, by_name[name]) for name, title in HEADLINES.items() if name in by_name]
    labels = [f"{title}, {' x '.join(f'{n:,}' for n in each['shape'])}" for title, each in shown]
    figure = Figure(figsize=(8, 0.9 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(labels, [each["rows"][0]["ratio"] for _, each in shown], color="#2b6ca3")
    axes.bar_label(bars, fmt="{:.1f}x", padding=3)
    axes.axvline(1, color="#c0504d", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.set_xlabel("Times faster than the fastest peer (the line) at equal accuracy")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "oddsmith"}):
        draw(json.loads(source.read_text())).savefig(target, metadata={"Date": None})
