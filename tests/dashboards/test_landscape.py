"""The figures of the landscape and of the trade-offs show what was measured."""

import numpy as np
import pytest

from dashboards.figures import BEST
from dashboards.tradeoffs import pareto_front
from tests.dashboards import make
from tests.dashboards.make import ONE


def points(series):
    return list(zip(series.x.tolist(), series.y.tolist(), strict=True))


@pytest.fixture(scope="module")
def grid():
    """A plugin's `lam` matters most, then its word `kind`, and then r."""

    def rate(row, condition, distance):
        lam = {0: 0.1, 0.01: 0.5, 10.0: 0.2}[row["lam"]]
        return lam + 0.2 * (row["kind"] == "soft") + row["r"] / 100 - 0.1 * (distance == "l1")

    rows = make.grid(algorithm="mine", r=[4, 8], lam=[0, 0.01, 10.0], kind=["hard", "soft"])
    results = make.study(rows, rate, distances=("arc", "l1"))
    return results, make.shown(results)[2]


def test_the_bars_are_the_importances_that_python_gives(grid):
    results, figures = grid
    shares = results.importance()
    assert list(shares.index) == ["lam", "kind", "r"]
    assert list(figures["importance-faces"].body.shares.values()) == list(shares)


def test_each_curve_holds_the_others_at_the_best_setting_which_is_marked(grid):
    body = grid[1]["parameters-faces"].body
    assert list(body.legend) == ["mine with arc", "mine with l1", "the best setting"]
    lam, kind, r = body.panels
    assert (lam.x_words, kind.x_words, r.x_words) == (["0", "0.01", "10"], ["hard", "soft"], [])
    l1, arc, best = lam.series
    assert points(arc) == [(0, 0.38), (1, 0.78), (2, 0.48)]
    assert points(l1) == [(0, 0.28), (1, 0.68), (2, 0.38)]
    assert (best.look, points(best)) == (BEST, [(1, 0.78)])
    assert points(r.series[1]) == [(4, 0.74), (8, 0.78)]


def test_the_heat_map_has_the_two_that_matter_most(grid):
    (plot,) = grid[1]["heat-map-faces"].body.panels
    assert (plot.x_label, plot.y_label) == ("lam", "kind")
    assert plot.surface.values.tolist() == [[0.18, 0.58, 0.28], [0.38, 0.78, 0.48]]
    assert np.round(
        [np.median(plot.series[0].x[:4]), np.median(plot.series[0].y[:4])]
    ).tolist() == [1, 1]


def test_the_winners_search_is_drawn_however_many_there_are():
    rows = []
    for name in "abcdefghijkl":
        rows += make.search(name, [0.2, 0.6, 0.4], ("s_w", "s_h"), algorithm=name, r=4)
    rate = make.by(**dict.fromkeys("abcdefghijk", 0.5), l=0.9)
    chapter, _, figures = make.shown(make.study(rows, rate, distances=ONE))
    assert next(iter(figures["parameters-faces"].body.legend)) == "l with euclidean"
    tried, best = figures["heat-map-faces"].body.panels[0].series
    assert len(tried.x) == 3
    assert set(*points(best)) == {rows[-1]["s_w"], rows[-1]["s_h"]}
    assert "4 of 12 methods in the curves: h with euclidean, i" in chapter.sections[1].left_out[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_pareto_front_is_what_nothing_beats(seed):
    merits = np.unique(np.random.default_rng(seed).integers(8, size=(30, 2)), axis=0)
    unbeaten = [k for k, own in enumerate(merits) if (merits >= own).all(axis=1).sum() == 1]
    assert sorted(pareto_front(merits)) == unbeaten


def test_the_trade_offs_have_each_settings_rates_and_time():
    rates = {2: (0.9, 0.5), 4: (0.8, 0.7), 8: (0.7, 0.6), 16: (0.6, 0.8)}
    rows = make.grid(r=list(rates))
    results = make.study(rows, lambda row, c, _: rates[row["r"]][c != "clean"], distances=ONE)
    clean, time = make.shown(results)[2]["trade-offs-faces"].body.panels
    assert set(points(clean.series[0])) == set(rates.values())
    assert points(clean.series[1]) == [rates[2], rates[4], rates[16]]
    assert time.series[1].x == pytest.approx([0.12, 0.14, 0.26])
    assert (time.series[-1].look, list(time.series[-1].y)) == (BEST, [0.8])


@pytest.mark.parametrize("ranks", [[4], [4, 8]])
@pytest.mark.parametrize("grid_wins", [True, False])
def test_a_search_is_drawn_beside_a_grid_that_leaves_its_axis_unset(ranks, grid_wins):
    def rate(row, *_):
        return 0.3 + 0.4 * row["s_h"] if row["s_h"] else 0.1 + 0.8 * grid_wins

    rows = make.grid(r=ranks, s_w=0.5, s_h=None)
    rows += make.search("a", [0.2, 0.6, 0.4, 0.3, 0.5], ("s_w", "s_h"), r=4)
    results = make.study(rows, rate, distances=ONE)
    panels = make.shown(results)[2]["parameters-faces"].body.panels
    (s_h,) = (panel for panel in panels if panel.x_label == "code sparseness s_h")
    assert len(s_h.series[0].x) == 5
    assert not s_h.x_words
    assert results.optuna().trials[-1].distributions["s_h"].high < 0.9
