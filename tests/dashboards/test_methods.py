"""The table of methods and the table of times, on studies whose right answers are known."""

import io
import shutil
import statistics
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dashboards.methods import methods
from dashboards.problems import problems
from study.config.schema import CompareSettings
from study.results.results import Results
from study.tracking.records import UNKNOWN_RANGE
from tests.dashboards import make
from tests.dashboards.make import CLUSTERING, ONE, by


def section(*studies):
    return methods([problem for results in studies for problem in problems(results)])


def tables(*studies):
    return {table.name: table for table in section(*studies).items}


def csv(table):
    return pd.read_csv(io.BytesIO(table.csv()))


def test_each_row_has_its_own_tuning_mean_deviation_and_mark():
    rows = make.grid(r=[4, 8], seed=[0, 1, 2]) + make.grid(algorithm="pixels", seed=[0, 1, 2])
    rows += make.grid(algorithm="nmf", r=99, seed=[0, 1, 2])
    for seed in range(3):
        rows += make.search(f"c{seed}", [0.2, 0.5], algorithm="nmf", r=2, seed=seed)

    def rate(row, condition, distance):
        level = {"nmfsc": 0.6, "pixels": 0.692, "nmf": 0.3}[row["algorithm"]]
        level += {8: 0.05, 99: 0.39}.get(row.get("r"), 0)
        return level + 0.01 * row["seed"] ** 2 + 0.5 * (condition == "clean" and level == 0.3)

    table = tables(make.study(rows, rate, distances=ONE))["methods-faces"]
    assert table.rows.iloc[:, 1:].to_numpy().tolist() == [
        ["nmf r=99", "", "0.707 ± 0.021", "0.707 ± 0.021", ""],
        ["nmfsc", "r", "↓0.667 ± 0.021", "↓0.667 ± 0.021", "0/0/2"],
        ["nmf r=2 s_w=0.1..0.9, searched", "s_w", "↑0.817 ± 0.021", "↓0.317 ± 0.021", "1/0/1"],
        ["pixels (control)", "", "0.709 ± 0.021", "0.709 ± 0.021", "0/2/0"],
        ["chance", "", "0.250", "0.250", ""],
    ]
    assert sorted(table.bold) == [(2, 3), (3, 4)]
    assert table.tex().count(rb"\textbf{") == 2
    assert "better and worse than nmf r=99" in table.caption
    assert table.footnotes() == ["Fixed wherever they apply: distance=euclidean."]
    assert csv(table)["occluded sd"][1] == pytest.approx(statistics.stdev([0, 0.01, 0.04]))
    assert list(csv(table).loc[2, ["wins", "ties", "losses"]]) == [1, 0, 1]


@pytest.mark.filterwarnings("error")
def test_a_wide_table_is_shown_in_parts_that_repeat_the_labels():
    occlusions = {"block": {"square": list(np.arange(1, 98) / 100)}}
    results = make.study(make.grid(r=4), occlusions=occlusions, distances=("l1", "arc"))
    table = tables(results)["methods-faces"]
    headers = [[column.name for column in part] for part in table.parts()]
    assert {header[0] for header in headers} == {"method"}
    assert [name for header in headers for name in header[1:]] == list(table.rows)[3:]
    assert max(map(len, headers)) <= 12


def test_each_measure_is_a_part_and_a_clustering_has_a_row_for_each_algorithm():
    rows, measures = make.grid(algorithm=["nmf", "pca"], r=4), {"balanced": False, "nmi": True}
    table = tables(make.study(rows, measures=measures))["methods-faces"]
    counts = table.rows["part"].value_counts(sort=False).to_dict()
    assert counts == {"recognition rate": 9, "balanced accuracy": 8, "NMI": 2}


def test_several_datasets_are_columns_with_mean_ranks_and_friedmans_test():
    values = np.random.default_rng(0).random((5, 3)).round(3)
    rows = make.grid(dataset=list("abcde"), algorithm=list("xyz"), r=4)

    def nmi(row, *_):
        return values["abcde".index(row["dataset"]), "xyz".index(row["algorithm"])]

    launched = {"compare": CompareSettings(names={"a": "ORL"})}
    results = make.study(rows, nmi, launched=launched, **CLUSTERING)
    found = tables(results)
    assert set(found) == {"methods", "times"}
    table = csv(found["methods"]).set_index("method").loc[list("xyz")]
    assert list(table["ORL mean"]) == list(values[0])
    assert list(table["mean rank"]) == pytest.approx(stats.rankdata(-values, axis=1).mean(axis=0))
    assert "Friedman's test, the mean ranks do not differ" in found["methods"].footnotes()[0]


def cais_table():
    rows = []
    for k in range(4, 21, 2):
        rows += make.grid(algorithm=["gnmf", "nmf", "pca"], classes=k, r=k, seed=range(5))

    def nmi(row, *_):
        level = {"gnmf": 0.95, "nmf": 0.8, "pca": 0.78}[row["algorithm"]] - row["classes"] / 100
        return level + make.generator(row).uniform(0, 0.02)

    compare = CompareSettings(by=["algorithm"], against="gnmf", names={"gnmf": "GNMF"})
    measures, launched = {"nmi": True, "cluster_accuracy": True}, {"compare": compare}
    return tables(make.study(rows, nmi, launched=launched, **CLUSTERING | {"measures": measures}))


def test_numbers_of_classes_are_the_columns_of_one_table():
    table = cais_table()["methods-faces"]
    [part] = table.parts()
    titles = [f"{k} classes" for k in range(4, 21, 2)]
    assert [column.name for column in part] == ["method", *titles, "mean rank", "W/T/L"]
    assert table.headings() == ["NMI"] * 3 + ["clustering accuracy"] * 3
    assert part[0].texts[:3] == ["GNMF", "nmf", "pca (control)"]
    assert part[-1].texts[:3] == ["", "0/0/9", "0/0/9"]
    assert not any("Friedman" in line for line in table.footnotes())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_that_table_fits_across_a_page_in_one_piece(tmp_path):
    source = cais_table()["methods-faces"].tex().decode()
    assert source.count(r"\begin{tabular}") == 1
    start = r"\documentclass{article}\textwidth=6.5in\begin{document}"
    (tmp_path / "a.tex").write_text(start + source + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Overfull" not in done.stdout


def test_a_value_that_is_not_fair_and_a_step_that_declined_are_marked():
    rows = make.grid(algorithm="nmf", r=[4, 8]) + make.grid(algorithm="nmf", r=4, loss="robust")
    results = make.study(rows, lambda *_: 0.5, **CLUSTERING)
    results.records["t2"].metrics["declined/loss"] = 1
    table = tables(results)["methods-faces"]
    assert table.rows[["method", "train"]].to_numpy().tolist() == [
        ["nmf", "†0.500"],
        ["nmf r=4 loss=robust (loss had no effect)", "0.500"],
    ]
    assert [line.split()[0] for line in table.footnotes()] == ["†", "The"]


def test_a_reference_that_is_not_there_is_said_to_be_missing():
    launched = {"compare": CompareSettings(against="mine")}
    found = section(make.study(make.grid(algorithm=["a", "b"]), distances=ONE, launched=launched))
    assert "'mine'" in found.missing[0]
    assert "↑" not in found.items[0].caption


def test_times_are_those_of_the_best_setting_and_of_its_own_distance():
    def rate(row, *_):
        return row["r"] / 10

    results = make.study(make.grid(r=[4, 8]), rate, distances=("l1", "robust"))
    results.records["t0"].metrics.update({"recognition_seconds/robust": 6})
    results.records["t1"].metrics.pop("recognition_seconds/robust")
    results.records["t1"].metrics.update({"fit_seconds": 2.5, "recognition_seconds/l1": 1})
    table = csv(tables(results)["times-faces"]).set_index("method").fillna(0)
    assert table[["fit (s)", "recognition (ms an image)"]].to_dict("split")["data"] == [
        [2.5, 0.5],  # Two conditions of 1,000 images.
        [0, 3],
    ]


def two_studies(seed):
    a = make.study(make.grid(r=4), by(nmfsc=0.6), name="a", distances=ONE)
    b = make.study(
        make.grid(algorithm="nmf", r=4, seed=seed),
        by(nmf=0.7),
        name="b",
        distances=ONE,
        occlusions={"occluded": {"fill": "noise"}, "black": {}},
    )
    return tables(a, b)


def test_studies_share_a_column_only_where_the_condition_is_the_same():
    found = two_studies(seed=0)
    rows = found["methods-faces"].rows.set_index("method").iloc[:2, 2:]
    assert rows.to_dict("index") == {
        "a: nmfsc": {"clean": "0.600", "occluded (a)": "0.600", "occluded (b)": ""},
        "b: nmf": {"clean": "0.700", "occluded (a)": "0.700", "occluded (b)": "0.700"},
    }
    winners = found["comparisons"]
    assert set(winners.rows["ahead"]) == {"b: nmf r=4 with euclidean"}
    assert list(winners.rows["lead"]) == pytest.approx([0.1, 0.1])
    assert winners.columns()[-1].texts == ["< 0.001"] * 2


def test_studies_that_share_no_seed_are_not_paired():
    rows = two_studies(seed=7)["comparisons"].rows
    assert set(rows["seeds"]) == {0}
    assert rows["p"].isna().all()


def test_a_searched_range_is_not_called_fixed():
    rows = make.search("a", [0.2, 0.6], r=4) + make.grid(algorithm="nmf", r=4)
    table = make.shown(make.study(rows, distances=("arc",)))[1]["methods-faces"]
    assert table.footnotes() == [
        "Fixed wherever they apply: r=4, distance=arc.",
        "Searched: s_w=0.1..0.9.",
    ]


def test_a_search_whose_range_was_not_kept_is_named_and_drawn_like_any_other():
    rows = make.search("a", [0.2, 0.6, 0.4], r=4) + make.grid(r=4, s_w=0.5)
    old = make.study(rows, distances=("arc",))
    old.launch.cells["a"]["s_w"] = UNKNOWN_RANGE
    _, tables, figures = make.shown(Results(old.store, old.launch, old.records))
    assert "nmfsc, searched" in list(tables["methods-faces"].rows["method"])
    assert not figures["answer-faces"].body.panels[0].x_words
