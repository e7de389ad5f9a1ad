"""The curves, the searches, the mistakes and the fits, on studies whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from dashboards.figures import Grid
from tests.dashboards import make
from tests.dashboards.make import CLUSTERING, ONE, SQUARES, cells


def test_methods_share_a_panel_against_a_sweeps_level_at_the_setting_that_won():
    def rate(row, condition, distance):
        loss = {"clean": 0, "block20": 0.1, "block40": 0.3}[condition]
        return 0.5 + row.get("r", 0) / 100 - loss + 0.3 * (row.get("r") == 4 and not loss)

    rows = make.grid(r=[4, 8]) + make.grid(algorithm="pixels")
    figure = make.shown(make.study(rows, rate, distances=ONE, occlusions=SQUARES))[2][
        "methods-by-level-faces"
    ]
    assert list(figure.body.legend) == ["nmfsc with euclidean", "pixels with euclidean"]
    (panel,) = figure.body.panels
    assert (list(panel.series[0].x), list(panel.series[0].y)) == ([0, 20, 40], [0.58, 0.48, 0.28])
    assert "chosen under block20" in figure.caption


def test_two_studies_share_a_figure():
    a, b = (make.study(make.grid(r=4), name=n, distances=ONE, occlusions=SQUARES) for n in "ab")
    chapter, _, figures = make.shown(a, b)
    legend = figures["methods-by-level-faces"].body.legend
    assert list(legend) == ["a: nmfsc with euclidean", "b: nmfsc with euclidean"]
    assert [answer.problem[:2] for answer in chapter.sections[0].answers] == ["a:", "b:"]


def test_the_measure_is_drawn_against_the_number_of_classes():
    rows = make.grid(r=4, classes=[2, 4], seed=[0, 1])
    results = make.study(rows, lambda row, *_: 1 / row["classes"], **CLUSTERING)
    (panel,) = make.shown(results)[2]["methods-by-classes-faces"].body.panels
    assert (list(panel.series[0].x), list(panel.series[0].y)) == ([2, 4], [0.5, 0.25])


def test_a_search_by_held_out_error_claims_no_validation_images():
    rows = make.search("a", [0.4, 0.3, 0.5], algorithm="nmf", r=4)
    rows[-1] = rows[1] | {"stage": "best"}
    objective = {"objective": ("holdout_error", "train", "fit"), "tested": False}
    objective |= {"measures": {"holdout_error": False}, "distances": ("fit",)}
    results = make.study(rows, lambda row, *_: row["val"], **objective)
    _, tables, figures = make.shown(results)
    assert cells(tables["searches"], "found at trial", "in the search") == [[2, 0.3]]
    assert b"validation" not in tables["searches"].tex()
    (panel,) = figures["answer-faces"].body.panels
    assert (panel.y_label, list(panel.series[-1].y)) == ("held-out error", [0.3])


def test_a_table_of_features_is_not_pictured():
    results = make.study(make.grid(r=4))
    results.datasets["faces"] = replace(results.datasets["faces"], shape=(1, 48))
    _, tables, figures = make.shown(results)
    assert set(figures) == {"convergence", "trade-offs-faces"}
    assert "missed-faces" in tables


def test_the_objective_is_drawn_against_time_from_its_start():
    results = make.study(make.grid(r=4))
    results.stored("t0").details.summary.objective_curve.update({1: -2.0, 59: -3.0})
    error, objective = make.shown(results)[2]["convergence"].body.panels
    assert error.series[0].x == pytest.approx(0.1 * np.array([1, 3, 10, 59]) / 59)
    assert list(objective.series[0].y) == [0, -0.5]


def test_each_sweep_has_its_own_axis_and_starts_from_clean_only_if_that_is_its_zero():
    occlusions = {
        "grain": {"gaussian": [0.05, 0.1]},
        "turn": {"rotate": [5, 15]},
        "both": {"rotate": [5, 15], "shift": 0.1},
    }
    figures = make.shown(make.study(make.grid(r=4), distances=ONE, occlusions=occlusions))[2]
    assert [
        (p.x_label, list(p.series[0].x)) for p in figures["methods-by-level-faces"].body.panels
    ] == [
        ("σ of the Gaussian noise", [0, 0.05, 0.1]),
        ("largest turn (degrees)", [0, 5, 15]),
        ("largest turn (degrees)", [5, 15]),
    ]


def test_a_look_stands_for_one_thing_throughout_a_report():
    grids = [f.body for f in make.shown(make.odd())[2].values() if isinstance(f.body, Grid)]
    keys = (item for grid in grids for item in grid.legend.items())
    pairs = {(name, look[:2]) for name, look in keys if look.marker not in "*."}
    assert len(pairs) == len(dict(pairs)) == len({look for _, look in pairs}) > 15


@pytest.mark.parametrize("distance", ["euclidean", "crc"])
def test_mistakes_are_counted_and_pictured_as_the_recogniser_had_them(distance):
    rows = make.grid(r=4, seed=[0, 1], train_occlusion="occluded")
    results = make.study(rows, lambda *_: 0.995, distances=(distance,), channels=3)
    _, tables, figures = make.shown(results)
    stem, stored = "faces--occluded", results.stored("t0")
    assert list(tables[f"confusions-{stem}"].rows.iloc[0]) == ["di", "ann", 4, 4 / 500]
    assert list(tables[f"classes-{stem}"].rows.iloc[0]) == ["di", 500, 496, 0.992]
    assert list(tables[f"missed-{stem}"].rows.iloc[0])[:4] == [0, "di/1035.png", "di", "ann"]
    mosaic = figures[f"missed-{stem}"].body
    assert (mosaic.above[0], mosaic.below[0]) == ("MISSED\ndi\ndi/1035.png", "ann\nann/0.png")
    assert [text.startswith("MISSED") for text in mosaic.above] == [True] * 4 + [False] * 2
    assert len(set(mosaic.frames[:4])) == 1
    assert mosaic.frames[0] != mosaic.frames[4]
    assert np.array_equal(mosaic.rows[0][1][0], stored.shown("occluded", [995])[0])
    assert np.array_equal(mosaic.rows[1][1][0], stored.repairs().damaged[0])
    assert mosaic.rows[1][1][0].shape == (8, 6, 3)
    assert not np.array_equal(mosaic.rows[1][1][0], stored.dataset.images[0])
    assert ("of the class given" in mosaic.rows[1][0]) == (distance == "crc")


def test_repairs_are_pictured_and_their_errors_tabulated():
    rows = make.grid(r=4, loss=["squared", "robust"], train_occlusion=["clean", "occluded"])
    results = make.study(rows, distances=("robust",))
    _, tables, figures = make.shown(results)
    recovery = tables["recovery-faces"]
    assert cells(recovery, "fit", "occluded") == [
        ["nmfsc r=4", "0.400"],
        ["nmfsc r=4 loss=robust", "0.150"],
    ]
    assert recovery.bold == tables["psnr-faces"].bold == [(1, 1)]
    ((_, tiles),), found = figures["repairs-faces"].body.rows, results.stored("t3").repairs()
    assert np.array_equal(tiles[0], found.damaged[0])
    assert np.corrcoef(tiles[1].ravel(), found.trust[0].ravel())[0, 1] == pytest.approx(1)
    assert np.array_equal(tiles[2], found.repaired[0])


def test_a_clustering_study_shows_its_measure_and_errors_against_the_training_damage():
    def nmi(row, condition, distance):
        fall = {"clean": 0, "block20": 0.1, "block40": 0.3}[row["train_occlusion"]]
        return {"nmf": 0.8, "gnmf": 0.9, "rpca": 0.95}[row["algorithm"]] - fall

    axes = {"r": 4, "seed": [0, 1], "train_occlusion": ["clean", "block20", "block40"]}
    rows = make.grid(algorithm=["nmf", "rpca"], **axes)
    rows += make.grid(algorithm="gnmf", graph="supervised", **axes)
    chapter, tables, figures = make.shown(make.study(rows, nmi, occlusions=SQUARES, **CLUSTERING))
    assert "Mistakes" not in [section.title for section in chapter.sections]
    body = figures["methods-by-damage-faces"].body
    assert next(iter(body.legend)) == "gnmf graph=supervised (sees labels)"
    measure, error, psnr = body.panels
    assert [p.y_label for p in (measure, error, psnr)] == ["NMI", "recovery error", "PSNR (dB)"]
    assert (list(measure.series[1].x), list(measure.series[1].y)) == ([0, 20, 40], [0.8, 0.7, 0.5])
    assert list(error.series[1].y) == [0.4, 0.4]
    assert not any(b"ecognition" in table.tex() for table in tables.values())


def test_codes_that_keep_to_their_classes_are_drawn_apart(monkeypatch):
    results = make.study(make.grid(r=4), **CLUSTERING)
    stored = results.stored("t0")
    H = np.eye(4)[stored.labels].T + make.generator().normal(0, 0.01, (4, 40))
    fit = replace(stored.fit(), H=H)
    monkeypatch.setattr(type(stored), "fit", lambda self: fit)
    body = make.shown(results)[2]["codes-faces"].body
    assert list(body.legend) == [f"class {name}" for name in ("ann", "bob", "cy", "di")]
    clouds = np.array([(cloud.x, cloud.y) for cloud in body.panels[0].series])
    centres = clouds.mean(axis=2)
    gaps = np.linalg.norm(clouds[:, None] - centres[None, :, :, None], axis=2)
    assert gaps.argmin(axis=1).tolist() == [[place] * 10 for place in range(4)]


def test_an_old_launchs_own_objective_is_not_drawn_as_the_error():
    rows = make.grid(algorithm=["nmf", "mine"], r=4)
    new, old = (make.study(rows, launched={"versions": v}) for v in ({"python": "3"}, {}))
    assert set(make.shown(new)[2]["convergence"].body.legend) == {"nmf", "mine"}
    assert set(make.shown(old)[2]["convergence"].body.legend) == {"nmf"}


def test_the_classes_are_counted_by_name():
    table = make.shown(make.study(make.grid(r=4)))[1]["counts-faces"]
    assert cells(table, "class", "train", "test")[0] == ["ann", 10, 250]


def test_a_large_study_gets_few_figures_and_names_what_is_left_out():
    rows = make.grid(dataset=list("abcdefg"), r=[4, 8], s_w=list(np.linspace(0, 1, 20)))
    chapter, tables, figures = make.shown(make.study(rows, distances=ONE))
    assert {name.rpartition("-")[2] for name in figures} == {*"abcd", "convergence"}
    left_out = {section.title: section.left_out for section in chapter.sections}
    assert "3 of 7 datasets: e, f and g" in left_out["Which parameters matter"]
    assert list(tables["best"].rows["dataset"]) == list("abcdefg")
