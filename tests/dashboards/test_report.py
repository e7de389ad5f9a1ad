import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from dashboards import tables
from dashboards.drawing import layout, rendering
from dashboards.drawing.looks import distance_looks
from dashboards.page import Page
from dashboards.report import write_report
from dashboards.results import Condition
from dashboards.settings import Trials
from tests.dashboards import make

ODD = ["<b>a_b&c%", "$x^$", "=1+1", "../x", "[*]\\input{#}~--", "顔 Ωж é ą 🙂", "long name " * 25]
NOTE = "Scored by <i>file</i> number & 100% $odd$."


@pytest.fixture(scope="module")
def odd():
    """A study with every section, and an odd name wherever a user can give one."""
    dataset, algorithm, axis = ODD[3] + ODD[0], ODD[2], ODD[1]
    common = {"dataset": dataset, "seed": [0, 1]}
    rows = make.grid(r=[4, 8], s_w=[0.2, 0.8], s_h=[None, 0.3, 0.6], **common)
    rows += make.grid(algorithm=algorithm, r=[4, 8], **{axis: [1e-6, 1e-4, 0.1]}, **common)
    rows += make.grid(algorithm="pixels", **common) + make.grid(algorithm="pca", r=4, **common)
    rows += make.search("a", [0.3, 0.6, 0.5], ("s_w", "s_h"), dataset=dataset, r=4)
    rows += make.grid(dataset=dataset, r=99, status="failed", cause="\n".join(ODD))
    conditions = {"clean": Condition("none"), "occluded": Condition(ODD[4])}
    conditions |= {name: Condition(name, "gray", 0.1 * i) for i, name in enumerate(ODD[5:], 1)}
    return make.study(
        rows,
        name=ODD[0],
        distances=("euclidean", "robust", ODD[1], ODD[5]),
        conditions=conditions,
        notes={dataset: NOTE},
        objective="occluded/euclidean",
        searched={"a": ("s_w", "s_h")},
    )


@pytest.fixture(scope="module")
def folder(odd, tmp_path_factory):
    return write_report(odd, tmp_path_factory.mktemp("report") / "study").parent


def test_the_page_has_every_section_and_needs_no_other_file(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'<section id="(.*?)"', page) == [
        "the-best-settings",
        "recognition-rate-against-r",
        "recognition-rate-over-sparseness-and-other-parameters",
        "recognition-rate-against-the-covered-share",
        "searches",
        "convergence",
        "basis-images",
        "sample-images",
        "what-the-robust-recogniser-saw",
        "paired-comparisons",
        "failed-trials",
        "data-and-conditions",
    ]
    assert set(re.findall(r'src="(\w*)', page)) == {"data"}
    linked = {folder / name for name in re.findall(r'href="((?:figures|tables)/.*?)"', page)}
    assert linked == set(folder.glob("*/*"))
    assert [path.name for path in folder.parent.iterdir()] == ["study"]


def test_names_stay_text(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "<i>file" not in page
    assert all(name in unescape(page) for name in [*ODD, NOTE])
    assert "'=1+1" in set(pd.read_csv(folder / "tables/convergence.csv")["algorithm"])


def test_the_answer_leads_with_validation_beside_the_controls(folder):
    best = pd.read_csv(folder / "tables/best.csv").query("condition == 'occluded'")
    assert list(best["role"]) == ["best", "best of grid", "control", "control"]
    assert list(best["chosen on"]) == ["validation", "test", "test", "test"]
    assert list(best["setting"])[2:] == ["pixels", "pca, r=4"]


def test_a_note_goes_wherever_rates_do(odd, folder):
    for name in ("best", "ranking", "searches", "comparisons"):
        assert set(pd.read_csv(folder / f"tables/{name}.csv")["note"]) == {NOTE}
        assert r"100\% \$odd\$" in (folder / f"tables/{name}.tex").read_text(encoding="utf-8")
    noted = {f.name.split("-")[0] for f in Page(Trials(odd)).figures if NOTE in f.notes.values()}
    assert noted == {"rank", "sparseness", "parameters", "share", "search", "robust"}


def test_comparisons_are_paired():
    rows = make.grid(algorithm=["nmfsc", "modnmf"], r=8, seed=[0, 1])
    results = make.study(rows, lambda row, *_: 0.5 + 0.01 * (row["algorithm"] == "modnmf"))
    table = next(t for t in Page(Trials(results)).tables if t.name == "comparisons").rows
    first = table.iloc[0]
    assert (first["rival"], first["seeds ahead"]) == ("nmfsc, r=8 with euclidean", "2 of 2")
    assert (first["lead"], first["p"]) == pytest.approx((0.01, 2 * 0.5**10))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_without_packages(folder, tmp_path):
    for table in Page(Trials(make.paper())).tables:
        tables.save(table, tmp_path)
    odd_rows = pd.DataFrame(dict.fromkeys(ODD[:5], ODD))
    tables.save(tables.Table("odd", "", " ".join(ODD), odd_rows), tmp_path)
    for path in folder.glob("tables/*.tex"):
        shutil.copy(path, tmp_path / f"odd-{path.name}")
    inputs = "".join(rf"\input{{{path.name}}}" for path in tmp_path.glob("*.tex"))
    document = rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "all.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]


def lettering(drawn):
    texts = [*drawn.texts, *(text for legend in drawn.legends for text in legend.texts)]
    for axes in drawn.axes:
        if axes.axison and axes.name != "3d":
            texts.append(axes.title)
            for axis in (axes.xaxis, axes.yaxis):
                low, high = axis.get_view_interval()
                ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
                texts += [axis.label, *(text for at, text in ticks if low <= at <= high)]
    return [text for text in texts if text.get_text()]


@pytest.mark.filterwarnings("error")
def test_text_stays_on_the_sheet_and_overlaps_nothing(odd):
    paper = Page(Trials(make.paper(dataset="cbcl", r=range(25, 251, 25)))).figures
    for figure in Page(Trials(odd)).figures + paper:
        with style.context(layout.STYLE):
            drawn = layout.draw(figure)
            drawn.set_dpi(150)
            renderer = FigureCanvasAgg(drawn).get_renderer()
            drawn.draw(renderer)
            boxes = {text: text.get_window_extent(renderer) for text in lettering(drawn)}
        panels = [axes.get_window_extent(renderer).padded(-1) for axes in drawn.axes]
        for text, box in boxes.items():
            assert drawn.bbox.contains(*box.min), (figure.name, text)
            assert drawn.bbox.contains(*box.max), (figure.name, text)
            assert not box.count_overlaps(panels), (figure.name, text)
        for a, b in combinations(boxes, 2):
            assert not boxes[a].overlaps(boxes[b]), (figure.name, a, b)


def test_a_distance_keeps_its_look_and_shares_no_marker():
    many = distance_looks(["mine", "arc", "yours", "euclidean", "theirs", "l1", "robust"])
    assert distance_looks(["arc"])["arc"] == many["arc"]
    assert distance_looks(["cosine", "mine"])["mine"] == many["mine"]
    assert len({look.marker for look in many.values()}) == len(many)


def test_figures_are_pictures_and_pdfs_with_real_fonts(folder):
    for path in folder.glob("figures/*.png"):
        assert np.asarray(Image.open(path).convert("L")).std() > 10
        pdf = path.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_helper_processes_draw_the_same_files(odd, folder, tmp_path):
    figure = Page(Trials(odd)).figures[-1]
    assert rendering._delegate([figure], tmp_path)
    for name in (f"{figure.name}.png", f"{figure.name}.pdf"):
        assert (tmp_path / name).read_bytes() == (folder / "figures" / name).read_bytes()


def test_an_up_to_date_report_is_not_drawn_again(odd, folder):
    script = (
        "import pickle, sys; from dashboards.report import write_report;"
        "write_report(*pickle.load(sys.stdin.buffer)); sys.exit('matplotlib' in sys.modules)"
    )
    given = pickle.dumps((replace(odd, evidence=None), folder))
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", script], input=given, cwd=root).returncode == 0


def test_lost_files_come_back_and_stale_ones_go_but_a_users_stay(tmp_path):
    first, second = (make.study(make.grid(dataset=name, algorithm="pixels")) for name in "ab")
    write_report(first, tmp_path)
    (tmp_path / "figures/samples-a.pdf").unlink()
    (tmp_path / "figures/mine.png").touch()
    write_report(first, tmp_path)
    assert (tmp_path / "figures/samples-a.pdf").exists()
    write_report(second, tmp_path)
    found = {path.name for path in (tmp_path / "figures").iterdir()}
    assert found == {"mine.png", "samples-b.pdf", "samples-b.png"}


@pytest.mark.filterwarnings("error")
def test_studies_with_little_to_show(tmp_path):
    def page(results):
        return write_report(results, tmp_path).read_text(encoding="utf-8")

    assert "No trial has finished" in page(make.study([], planned=9))
    assert "out of memory" in page(
        make.study(make.grid(r=[4, 8], status="failed", cause="out of memory"))
    )
    steps = make.search("a", [0.2], r=8)[:-1]
    searching = page(
        make.study(steps, planned=9, objective="occluded/euclidean", searched={"a": ("s_w",)})
    )
    assert "8 of its trials have yet to run" in searching
    assert 'id="searches"' in searching
    single = page(
        make.study(make.grid(r=4), conditions={"clean": Condition("none")}, distances=("l1",))
    )
    assert "Read off the test rates" in single
    assert "against r" not in single


def test_a_large_study_gets_few_figures_and_says_what_is_left_out():
    rows = make.grid(dataset=list("abcdef"), r=[4, 8], s_w=list(np.linspace(0, 1, 20)))
    conditions = {name: Condition("") for name in ["clean", *"uvwxyz"]}
    page = Page(Trials(make.study(rows, conditions=conditions, distances=("l1",))))
    assert len(page.figures) <= 4 * 4 + 1
    rank = next(section for section in page.sections if section.title.endswith("against r"))
    assert rank.left_out[:3] == ["2 of 6 datasets", "5 of 7 conditions", "10 of 20 settings on a"]
    assert set(page.tables[0].rows["dataset"]) == set("abcdef")
