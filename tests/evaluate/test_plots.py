import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith._plot.canvas import thinned

rng = np.random.default_rng(0)
P = rng.random(100_000)
Y = np.where(rng.random(len(P)) < P, r"z$\bad{$", "a")
CURVE = om.roc(Y, P)


@pytest.fixture
def ax():
    return Figure().subplots()


def labelled_line(ax):
    (line,) = ax.get_legend_handles_labels()[0]
    return line


@pytest.mark.parametrize("kind", ["roc", "precision_recall", "gain", "lift"])
def test_huge_curves_are_thinned_and_text_stays_text(ax, kind):
    assert CURVE.plot(ax, kind=kind, cutoffs=[0.2, 2], label=r"_$\oops{$", color="red") is ax
    assert 1000 < len(labelled_line(ax).get_xdata()) <= 8000
    ax.figure.draw_without_rendering()


def test_the_drawn_curve_has_the_area_and_the_marks(ax):
    CURVE.plot(ax, cutoffs=0.2)
    x, y = labelled_line(ax).get_data()
    assert_allclose(np.trapezoid(y, x), CURVE.auc, atol=1e-4)
    assert ax.texts[0].xy == (CURVE.at(0.2).fpr, CURVE.at(0.2).sensitivity)


def test_the_profit_plot_reaches_the_best_profit(ax):
    profit = CURVE.profit_curve(payoff=[[0.25, 0], [-1, 0]])
    assert labelled_line(profit.plot(ax)).get_ydata().max() == profit.profit.max()


def test_thinning_keeps_ends_and_spikes():
    x, y = np.linspace(1, 0, 50_000), np.zeros(50_000)
    y[[123, 40_001]] = 5, -5
    assert {0, 123, 40_001, 49_999} <= set(thinned(x, y))
