import base64
import io
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dashboards import drawing
from dashboards.reporting import write_report
from dashboards.tables import Table
from tasks import manifest
from tasks.errors import InputError
from tests.dashboards import make
from tests.dashboards.make import NOTE, ODD


@pytest.fixture
def drawn(monkeypatch):
    """The names of the figures that get drawn. Each is drawn as one dot."""
    names = []

    def save(figure, folder):
        names.append(figure.name)
        for kind in ("png", "pdf"):
            Image.new("L", (1, 1)).save(folder / f"{figure.name}.{kind}", "png")

    monkeypatch.setattr(drawing, "save", save)
    return names


def page(folder, *studies):
    return write_report(studies, folder).read_text(encoding="utf-8")


def test_the_page_has_every_section_and_needs_no_other_file(folder):
    text = page(folder, make.odd())
    assert re.findall(r'<section id="(.*?)"', text) == [
        *("summary", "which-parameters-matter", "methods", "curves", "searches", "mistakes"),
        *("fits", "failed-trials", "data", "key", "run-it-again"),
    ]
    assert set(re.findall(r'(?:src|srcset|href)="(#|\w*)', text)) == {"data", "#"}
    downloads = re.findall(r'download="(.*?)" href="data:.*?;base64,(.*?)"', text)
    files = {path.name: path.read_bytes() for path in folder.glob("*/*") if path.suffix != ".png"}
    held = {name: base64.b64decode(content) for name, content in downloads}
    assert held.keys() - files.keys() == {"results.csv", "config.yaml"}
    assert files.items() <= held.items()
    assert {str(p.relative_to(folder)) for p in folder.rglob("*.*")} == {
        *manifest.written(folder),
        manifest.MANIFEST,
    }


def test_names_stay_text(folder):
    text = page(folder, make.odd())
    assert "<b>a_b" not in text
    assert "<i>file" not in text
    assert all(name in unescape(text) for name in [*ODD, NOTE])
    assert "'=1+1" in set(pd.read_csv(next(folder.glob("tables/confusions*.csv")))["class"])


def test_a_note_goes_wherever_rates_do(folder):
    for name in ("methods", "best", "searches", "classes"):
        path = next(folder.glob(f"tables/{name}*.csv"))
        assert set(pd.read_csv(path)["note"].str.endswith(NOTE)) == {True}
        assert r"100\% \$odd\$" in path.with_suffix(".tex").read_text(encoding="utf-8")
    figures = make.shown(make.odd())[2].values()
    noted = {figure.name.split("-")[0] for figure in figures if NOTE in figure.notes.values()}
    assert noted == {"methods", "trade", "parameters"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_without_packages_and_fits_the_page(folder, tmp_path):
    odd_rows = pd.DataFrame(dict.fromkeys(ODD[:5], ODD))
    tables = [
        *make.shown(make.paper(seed=[0, 1]))[1].values(),
        Table("odd", "", " ".join(ODD), odd_rows),
    ]
    long = ("W" * 90, "顔" * 30, "a_b/" * 40, "Jean-Baptiste Poquelin")
    tables += make.shown(make.study(make.grid(r=4), classes=long))[1].values()
    sources = [table.tex().decode() for table in tables]
    sources += [path.read_text(encoding="utf-8") for path in folder.glob("tables/*.tex")]
    start = r"\documentclass{article}\textwidth=6.5in\begin{document}"
    document = "".join([start, *sources, r"\end{document}"])
    (tmp_path / "all.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Overfull" not in done.stdout


def test_figures_are_pictures_and_pdfs_with_real_fonts(folder):
    for path in folder.glob("figures/*.png"):
        assert np.asarray(Image.open(path).convert("L")).std() > 10
        pdf = path.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_the_page_hands_the_study_over_without_folders_or_passwords(tmp_path, drawn):
    cause = "OSError: no '/home/ann/secret/w.npy' at https://ann:hunter2@host"
    rows = make.grid(r=4) + make.grid(r=8, cause=cause)
    results = make.study(rows, launched={"config": "r: [4, 8]\n", "versions": {"numpy": "2.9"}})
    text = page(tmp_path, results)
    held = re.findall(r'download="(.*?)" href="data:.*?;base64,(.*?)"', text)
    held = {name: base64.b64decode(content) for name, content in held}
    fingerprint = make.dataset("faces").digest[:16]
    assert all(x in text for x in ("r: [4, 8]", "launch config.yaml", "numpy 2.9", fingerprint))
    assert held["config.yaml"] == b"r: [4, 8]\n"
    table = pd.read_csv(io.BytesIO(held["results.csv"]))
    assert table["rr/clean/arc"][0] == results.table["rr/clean/arc"][0]
    assert table["cause"][1] == "OSError: no '…/w.npy' at https://host"
    assert not re.search(b"hunter2|/home/ann", b"".join([text.encode(), *held.values()]))


def test_an_up_to_date_report_reads_nothing(tmp_path, drawn):
    page(tmp_path, make.study(make.grid(r=4)))
    again = make.study(make.grid(r=4))
    again.store.artifact = again.store.dataset = None
    assert "nmfsc r=4" in page(tmp_path, again)


def test_an_interrupted_report_is_not_taken_for_the_earlier_one(tmp_path, drawn, monkeypatch):
    first, second = (make.study(make.grid(r=ranks)) for ranks in ([4, 8], [4, 9]))
    page(tmp_path, first)
    with monkeypatch.context() as patch:
        patch.setattr("dashboards.page.html", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            page(tmp_path, second)
    drawn.clear()
    page(tmp_path, first)
    assert "answer-faces" in drawn


def test_lost_files_come_back_and_stale_ones_go_but_a_users_stay(tmp_path, drawn):
    first, second = (make.study(make.grid(dataset=name, algorithm="pixels")) for name in "ab")
    page(tmp_path, first)
    (tmp_path / "figures/samples-a.pdf").unlink()
    (tmp_path / "figures/mine.png").touch()
    page(tmp_path, first)
    assert (tmp_path / "figures/samples-a.pdf").exists()
    page(tmp_path, second)
    found = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert found == {"mine", "samples-b", "missed-b", "trade-offs-b"}


@pytest.mark.parametrize("name", ["report.html", "figures/convergence.png", "tables/datasets.tex"])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, drawn, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("mine")
    with pytest.raises(InputError, match=path.name):
        page(tmp_path, make.study(make.grid(r=4)))
    assert [(p, p.read_text()) for p in tmp_path.rglob("*") if p.is_file()] == [(path, "mine")]


def test_missing_pictures_are_explained_and_come_once_the_images_do(tmp_path, drawn):
    rows = make.grid(r=4, loss="robust", train_occlusion="occluded")
    text = page(tmp_path, make.study(rows, distances=("robust",), has_images=False))
    assert text.count("Pictures are missing here: the images are on another machine") == 3
    assert "their summary can&#39;t be shown" in text
    assert drawn == ["convergence"]
    assert "Pictures are missing" not in page(tmp_path, make.study(rows, distances=("robust",)))
    assert len(drawn) == 6


@pytest.mark.filterwarnings("error")
def test_studies_with_little_to_show(tmp_path, drawn):
    assert "No trial has finished" in page(tmp_path, make.study([], to_go=9))
    assert "out of memory" in page(tmp_path, make.study(make.grid(r=4, cause="out of memory")))
    searching = page(tmp_path, make.study(make.search("a", [0.2], r=8)[:-1], to_go=8))
    assert "8 of its trials have yet to run" in searching
    perfect = page(tmp_path, make.study(make.grid(r=4), lambda *_: 1, occlusions={}))
    assert "missed 0 of 1000 clean test images" in perfect
    assert 'id="curves"' not in perfect


def test_several_studies_keep_their_files_apart(tmp_path, drawn):
    text = page(tmp_path, *(make.study(make.grid(r=[4, 8]), name=name) for name in "ab"))
    assert {"1-a-answer-faces", "2-b-answer-faces"} <= set(drawn)
    ids = re.findall(r' id="(.*?)"', text)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#(.*?)"', text)) <= set(ids)
