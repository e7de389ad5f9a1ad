"""What the sections say, on studies whose right answers are known."""

import io
import statistics

import numpy as np
import pandas as pd
import pytest

from dashboards.page import latex
from study.cli import summary
from tests.dashboards import make

ONE = ("euclidean",)
SQUARES = {"block": {"square": [0.2, 0.4]}}


def by(**rates):
    """Return a rule that gives each algorithm one rate."""
    return lambda row, *_: rates[row["algorithm"]]


def csv(table):
    return pd.read_csv(io.StringIO(table.csv()))


def test_the_table_of_methods_has_each_methods_own_tuning_mean_and_deviation():
    rows = make.grid(r=[4, 8], seed=[0, 1, 2]) + make.grid(algorithm="pixels", seed=[0, 1, 2])
    rows += make.grid(algorithm="nmf", r=99, seed=[0, 1, 2])
    for seed in range(3):
        rows += make.search(f"c{seed}", [0.2, 0.5], algorithm="nmf", r=2, seed=seed)

    def rate(row, condition, distance):
        level = {"nmfsc": 0.6, "pixels": 0.7, "nmf": 0.5}[row["algorithm"]]
        level += {8: 0.05, 99: 0.3}.get(row.get("r"), 0)
        return (
            level
            + 0.01 * row["seed"] ** 2
            + 0.2 * (condition == "clean" and level == 0.5)
            + 0.001 * (level == 0.5)
        )

    table = make.shown(make.study(rows, rate, distances=ONE))[1]["methods-faces"]
    assert table.rows.to_numpy().tolist() == [
        ["nmf r=2 s_w=0.1..0.9", "euclidean", "validation", "0.718 ± 0.021", "0.518 ± 0.021"],
        ["nmfsc r=8", "euclidean", "test", "0.667 ± 0.021", "0.667 ± 0.021"],
        ["pixels (control)", "euclidean", "not tuned", "0.717 ± 0.021", "0.717 ± 0.021"],
        ["chance", "", "", "0.250", "0.250"],
    ]
    assert sorted(table.bold) == [(0, 3), (2, 4)]
    assert latex.source(table).count(r"\textbf{") == 2
    assert csv(table)["occluded sd"][1] == pytest.approx(statistics.stdev([0, 0.01, 0.04]))


def test_a_wide_table_is_shown_in_parts_that_repeat_the_labels():
    occlusions = {"block": {"square": list(np.arange(1, 12) / 20)}}
    table = make.shown(make.study(make.grid(r=4), occlusions=occlusions))[1]["methods-faces"]
    headers = [[cell.column for cell in rows[0]] for rows in table.parts()]
    assert [header[:3] for header in headers] == [["method", "with", "tuned on"]] * 2
    assert [name for header in headers for name in header[3:]] == list(table.rows)[3:]


def test_each_measure_gets_a_table_and_a_clustering_a_row_for_each_algorithm():
    rows, measures = make.grid(algorithm=["nmf", "pca"], r=4), {"balanced": False, "nmi": True}
    tables = make.shown(make.study(rows, measures=measures))[1]
    assert len(tables["methods_balanced--faces"].rows) == 8
    assert list(tables["methods_nmi--faces"].rows["with"]) == ["kmeans"] * 2


def test_the_headline_names_the_winner_and_who_does_as_well():
    rows = make.grid(algorithm=["nmfsc", "modnmf", "pca"], r=4) + make.grid(algorithm="pixels")
    results = make.study(rows, by(nmfsc=0.8, modnmf=0.798, pca=0.6, pixels=0.9), distances=ONE)
    (headline,) = make.shown(results)[0].headlines
    assert headline.method == results.winner().method == "nmfsc r=4 with euclidean"
    assert headline.beside.endswith("chance: 0.250")
    assert [remark.partition(" (p =")[0] for remark in headline.remarks] == [
        "The runner-up, modnmf r=4 with euclidean, has 0.798: it does as well, "
        "as far as can be told",
        "The control, pixels with euclidean, has 0.900: it does better",
        "The control, pca r=4 with euclidean, has 0.600: it does worse",
    ]


def test_a_search_that_validation_cannot_decide_is_said_to_be_so():
    def shown(*scores):
        chapter, tables, _ = make.shown(make.study(make.search("a", scores, r=4), distances=ONE))
        return " ".join(chapter.headlines[0].remarks), tables["searches"].rows.iloc[0, -1]

    remarks, told_apart = shown(0.50, 0.51)
    assert ("could not tell" in remarks, told_apart) == (True, "no")
    remarks, told_apart = shown(0.3, 0.6)
    assert ("could not tell" in remarks, told_apart) == (False, "yes")


def test_a_tie_is_not_called_a_peak():
    def rate(row, condition, distance):
        return 0.9 if distance == "l1" else row["r"] / 50

    rows = make.grid(r=[4, 8, 16], s_w=[0.2, 0.8])
    chapter, _, figures = make.shown(make.study(rows, rate, distances=("l1", "arc")))
    first, second = chapter.headlines[0].remarks
    assert first.startswith("All 6 settings score the same with l1, so this says nothing")
    assert second.startswith("The runner-up, nmfsc r=16 s_w=0.2 with arc, has 0.320")
    figure = figures["parameters-faces"]
    assert figure.body.panels[0].title == "nmfsc r=16"
    assert "no peak: it ties with nmfsc r=4; nmfsc r=8." in figure.caption


def test_a_winner_that_only_ties_says_so():
    results = make.study(make.grid(r=[4, 8, 16]), lambda row, *_: min(row["r"], 8) / 10)
    (remark,) = make.shown(results)[0].headlines[0].remarks
    assert remark.startswith("It ties with nmfsc r=")
    assert "and 6 others, and is named for coming first" in remark


def test_where_all_run_on_pixels_none_is_a_control():
    def rate(row, condition, distance):
        return {"l1": 0.9, "crc": 0.7}[distance]

    results = make.study(make.grid(algorithm="pixels"), rate, distances=("crc", "l1"))
    chapter, tables, _ = make.shown(results)
    (remark,) = chapter.headlines[0].remarks
    assert remark.startswith("The runner-up, pixels with crc, has 0.700: it does worse")
    assert list(tables["methods-faces"].rows["method"]) == ["pixels", "pixels", "chance"]
    assert "chosen" not in tables["methods-faces"].caption
    assert set(tables["best"].rows["role"]) == {"best"}


def test_the_terminal_says_what_the_headline_does(capsys):
    rows = make.grid(r=4) + make.grid(algorithm="pixels")
    results = make.study(rows, by(nmfsc=0.8, pixels=0.9), distances=ONE)
    summary.show(results)
    (headline,), printed = make.shown(results)[0].headlines, capsys.readouterr().out
    assert f"Winner on faces: {headline.method}\n  {headline.meaning}\n" in printed
    assert "  The control, pixels with euclidean, has 0.900: it does better" in printed


def test_a_mean_is_rounded_alike_everywhere():
    """The mean of these is half-way, where the order of a sum decides the third decimal."""
    rates = [0.945, 0.91, 0.965, 0.935, 0.97, 0.96, 0.955, 0.915, 0.96, 0.9]
    rows = make.grid(r=4, seed=range(10))
    chapter, tables, _ = make.shown(make.study(rows, lambda row, *_: rates[row["seed"]]))
    rate = f"{chapter.headlines[0].rate:.3f}"
    assert tables["methods-faces"].rows["clean"][0].startswith(rate)
    assert f"{tables['best'].rows['rate'][0]:.3f}" == rate


def test_an_algorithms_rows_stay_together_in_the_order_of_the_distances():
    def rate(row, condition, distance):
        return 0.5 + 0.2 * (distance == "arc") + 0.1 * (row["algorithm"] == "modnmf")

    results = make.study(make.grid(algorithm=["nmf", "modnmf"], r=4), rate, distances=("l1", "arc"))
    rows = make.shown(results)[1]["methods-faces"].rows
    assert list(rows["method"] + " " + rows["with"])[:4] == [
        *("modnmf r=4 l1", "modnmf r=4 arc", "nmf r=4 l1", "nmf r=4 arc")
    ]


def test_comparisons_are_headed_by_what_is_compared():
    rows = make.grid(algorithm=["nmf", "modnmf"], r=4)
    tables = make.shown(make.study(rows, by(nmf=0.8, modnmf=0.7), distances=ONE))[1]
    table, heading = tables["comparisons"], "faces, occluded: nmf r=4 with euclidean"
    assert table.headings() == [heading, heading.replace("occluded", "clean")]
    assert table.parts()[0][0][0].column == "rival"
    assert rf"\textit{{{heading}}}" in latex.source(table)
    assert list(csv(table))[:4] == ["dataset", "condition", "best", "rival"]


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_caption_speaks_of_bands_only_where_there_are_some(seeds):
    figures = make.shown(make.study(make.grid(r=[4, 8], seed=range(seeds))))[2]
    assert ("band" in figures["rank-faces"].caption) == (seeds > 1)


def test_a_long_legend_leaves_out_what_its_algorithm_never_varies():
    rows = make.grid(algorithm="gnmf", r=[4, 8], graph="supervised", neighbours=5, weight=[1, 2])
    rows += make.grid(r=[4, 8], max_iter=3)
    results = make.study(rows, lambda row, *_: 0.5 + row.get("weight", 0) / 10, distances=ONE)
    assert list(make.shown(results)[2]["methods-by-rank-faces"].body.legend) == [
        "gnmf weight=2 with euclidean",
        "nmfsc max_iter=3 with euclidean",
    ]


def test_an_axis_of_one_algorithm_is_not_said_to_apply_throughout():
    rows = make.grid(r=4, max_iter=3, tol=0.1) + make.grid(algorithm="nmf", r=4, tol=0.1)
    chapter, tables, _ = make.shown(make.study(rows, by(nmfsc=0.8, nmf=0.7), distances=ONE))
    assert chapter.sections[-1].text == "In every trial: tol=0.1, projection=orthogonal."
    assert list(tables["methods-faces"].rows["method"])[:2] == ["nmfsc r=4 max_iter=3", "nmf r=4"]


def test_one_classifiers_parameter_makes_no_copies_of_another_method():
    def rate(row, condition, distance):
        return 0.9 if distance == "l1" else row["C"] / 10

    rows, scoring = make.grid(r=4, C=[1, 2]), {"svm": {"C": "C"}}
    chapter, tables, _ = make.shown(
        make.study(rows, rate, distances=("l1", "svm"), scoring=scoring)
    )
    assert tables["methods-faces"].rows.iloc[:2, :3].to_numpy().tolist() == [
        ["nmfsc r=4", "l1", "not tuned"],
        ["nmfsc r=4 C=2", "svm", "test"],
    ]
    assert chapter.headlines[0].remarks[0].startswith("The runner-up, nmfsc r=4 C=2 with svm,")


def test_methods_share_axes_against_r_and_against_a_sweeps_level():
    def rate(row, condition, distance):
        loss = {"clean": 0, "block20": 0.1, "block40": 0.3}[condition]
        return 0.5 + row.get("r", 0) / 100 - loss

    rows = make.grid(r=[4, 8]) + make.grid(algorithm="pixels")
    figures = make.shown(make.study(rows, rate, distances=ONE, occlusions=SQUARES))[2]
    body = figures["methods-by-rank-faces"].body
    assert list(body.legend) == ["nmfsc with euclidean", "pixels with euclidean"]
    assert np.array([s.y for s in body.panels[0].series]).tolist() == [[0.54, 0.58], [0.5, 0.5]]
    (panel,) = figures["methods-by-level-faces"].body.panels
    assert (list(panel.series[0].x), list(panel.series[0].y)) == ([0, 20, 40], [0.58, 0.48, 0.28])


@pytest.mark.parametrize("redrawn", [True, False])
def test_ten_wins_out_of_ten_count_over_splits_where_there_are_splits(redrawn):
    def rate(row, condition, distance):
        return 0.5 + (0.003 + 0.001 * (row["seed"] % 2)) * (row["algorithm"] == "modnmf")

    rows = make.grid(algorithm=["nmfsc", "modnmf"], r=8, seed=range(10))
    chapter, tables, _ = make.shown(
        make.study(rows, rate, distances=ONE, redrawn=redrawn, train=2000)
    )
    first = csv(tables["comparisons"]).iloc[0]
    assert (first["rival"], first["seeds ahead"]) == ("nmfsc r=8 with euclidean", "10 of 10")
    assert first["p over images"] == pytest.approx(2 * 0.5**3.5, rel=0.05)
    assert (first.get("p over splits", 1) < 0.001) == redrawn
    assert ("it does worse" in chapter.headlines[0].remarks[0]) == redrawn
    assert chapter.headlines[0].remarks[0].endswith("it is behind on 10 of 10 seeds).")


@pytest.mark.parametrize("distance", ["euclidean", "crc"])
def test_mistakes_are_counted_and_pictured_with_their_names(distance):
    results = make.study(make.grid(r=4, seed=[0, 1]), lambda *_: 0.995, distances=(distance,))
    _, tables, figures = make.shown(results)
    assert list(tables["confusions-faces"].rows.iloc[0]) == ["di", "ann", 4, 4 / 500]
    assert list(tables["classes-faces"].rows.iloc[0]) == ["di", 500, 496, 0.992, "ann"]
    assert list(tables["missed-faces"].rows.iloc[0])[:4] == [0, "di/1035.png", "di", "ann"]
    mosaic = figures["missed-faces"].body
    assert [row[0] for row in mosaic.captions] == ["di\ndi/1035.png", "ann\nann/0.png"]
    assert np.array_equal(mosaic.rows[0][1][0], results.shown("t0", "occluded")[995])
    assert np.array_equal(mosaic.rows[1][1][0], make.dataset("faces").images[0])
    assert ("one example" in figures["missed-faces"].caption) == (distance == "crc")


def test_the_pictures_of_robust_are_the_winners():
    rows = make.grid(r=8) + make.search("a", [0.2, 0.6], r=4)
    results = make.study(rows, lambda row, *_: row["r"] / 10, distances=("robust",))
    assert (
        f"{results.winner().method} (the winner)" in make.shown(results)[2]["robust-faces"].caption
    )


def test_damage_is_a_problem_of_its_own_and_its_repairs_are_shown():
    rows = make.grid(r=4, loss=["squared", "robust"], train_occlusion=["clean", "occluded"])
    results = make.study(rows, distances=ONE)
    _, tables, figures = make.shown(results)
    assert len(tables["methods-faces"].rows) == len(tables["methods-faces--occluded"].rows) == 3
    recovery = tables["recovery-faces"].rows.to_numpy().tolist()
    assert recovery == [["nmfsc r=4", "0.400"], ["nmfsc r=4 loss=robust", "0.150"]]
    ((_, tiles),), found = figures["repairs-faces"].body.rows, results.training("t3")
    assert np.array_equal(tiles[0], found.damaged[0])
    assert np.corrcoef(tiles[1].ravel(), found.trust[0].ravel())[0, 1] == pytest.approx(1)
    assert np.array_equal(tiles[2], found.repaired[0])


def test_studies_share_a_column_only_where_the_condition_is_the_same():
    a = make.study(make.grid(r=4), by(nmfsc=0.6), name="a", distances=ONE)
    b = make.study(
        make.grid(dataset=["faces", "others"], algorithm="nmf", r=4),
        by(nmf=0.7),
        name="b",
        distances=ONE,
        occlusions={"occluded": {"fill": "noise"}, "black": {}},
    )
    chapter, tables, _ = make.shown(a, b)
    rows = tables["methods-faces"].rows.set_index("method").iloc[:2, 2:]
    assert rows.to_dict("index") == {
        "a: nmfsc r=4": {"clean": "0.600", "occluded": "0.600", "occluded (b)": ""},
        "b: nmf r=4": {"clean": "0.700", "occluded": "0.700", "occluded (b)": "0.700"},
    }
    assert len(tables["methods-others"].rows) == 2
    assert list(tables["comparisons"].rows["lead"]) == pytest.approx([-0.1, -0.1])
    assert len(chapter.headlines) == 3


def test_a_large_study_gets_few_figures_and_says_what_is_left_out():
    rows = make.grid(dataset=list("abcdefg"), r=[4, 8], s_w=list(np.linspace(0, 1, 20)))
    occlusions = {name: {"rectangles": count} for count, name in enumerate("uvwxyz", 1)}
    chapter, tables, figures = make.shown(make.study(rows, distances=ONE, occlusions=occlusions))
    assert len(figures) <= 5 * 4 + 1
    rank = next(section for section in chapter.sections if section.title.endswith("against r"))
    assert rank.left_out[1:3] == ["5 of 7 conditions", "10 of 20 settings on a"]
    assert set(tables["best"].rows["dataset"]) == set("abcdefg")
