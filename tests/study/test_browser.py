"""MLflow's saved views are in its UI's own format, so only a browser can tell that ours works."""

import re
import shutil
import socket
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

from study import ui
from tests import support
from tests.study import browser

pytestmark = pytest.mark.xdist_group("browser")

PICTURE_WIDTH = """() => [...document.images].find(image =>
    /^(data:image|blob:)/.test(image.src) && image.closest('[class*=artifact]'))?.naturalWidth"""


@pytest.fixture(scope="module")
def folder(quick_study, tmp_path_factory):
    return shutil.copytree(quick_study, tmp_path_factory.mktemp("ui") / "runs")


@pytest.fixture(scope="module")
def link(folder):
    server = support.start("ui", "quick", "--out", folder, "--port", support.free_port())
    try:
        line = server.stdout.readline()
        assert line, server.stderr.read()
        yield browser.link_in(line)
    finally:
        server.terminate()
        support.finish(server)


@pytest.fixture(scope="module")
def page():
    with browser.new_page() as page:
        yield page


def test_each_point_is_its_trials_rate_in_its_algorithms_colour(page, link, quick_study):
    trials = support.table(quick_study, "quick").set_index("run_id")
    page.goto(link)
    for axis, condition, distance in [
        ("s_w", "occluded", "euclidean"),
        ("s_w", "occluded", "riemannian"),
        ("algorithm", "occluded", "arc"),
        ("r", "clean", "diffusion"),
    ]:
        rate, expected = f"rr/{condition}/{distance}", trials.dropna(subset=axis)
        points = pd.DataFrame(browser.plotted(page, f"By {axis}: {condition}", axis, rate))
        assert sorted(points["run_id"]) == sorted(expected.index)
        points = points.join(expected, on="run_id")
        assert points["y"].tolist() == pytest.approx(points[rate].tolist())
        assert points["x"].astype(points[axis].dtype).tolist() == pytest.approx(list(points[axis]))
        pairs = set(zip(points["algorithm"], points["colour"], strict=True))
        assert len(pairs) == points["colour"].nunique() == points["algorithm"].nunique()
    page.get_by_text("Runs per request").wait_for()


def test_the_table_has_the_best_trial_first_with_its_axes_and_rates(page, link, quick_study):
    trials = support.table(quick_study, "quick").set_index("run_id")
    page.goto("about:blank")
    page.goto(link.replace("CHART", "TABLE"))
    first = page.locator('.ag-row[row-index="0"]')

    def cell(column):
        return first.locator(f'[col-id="{column}"]').inner_text()

    rate = "rr/occluded/euclidean"
    assert float(cell(f"metrics.`{rate}`")) == pytest.approx(trials[rate].max())
    best = trials.loc[first.locator("a[href*='/runs/']").first.get_attribute("href")[-32:]]
    assert cell("params.`algorithm`") == best["algorithm"]


def test_overriding_the_saved_view_keeps_the_charts_over_a_reload(page, link):
    page.goto("about:blank")
    page.goto(link)
    page.get_by_role("button", name="Override saved view").click()
    page.get_by_text("Your saved view was overridden").wait_for()
    page.reload()
    assert browser.plotted(page, "By s_w: occluded", "s_w", "rr/occluded/euclidean")["y"]


def test_a_second_command_finds_the_open_ui_and_a_copy_does_not(
    link, folder, quick_study, invoke, monkeypatch
):
    port = urlsplit(link).port
    assert link in invoke(ui, "--out", folder, "--port", port)
    assert "cannot use port" in invoke(ui, "--out", quick_study, "--port", port, status=2)
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setattr(ui, "USUAL_PORTS", [other.getsockname()[1], port])
        assert link in invoke(ui, "--out", folder)


def test_two_runs_can_be_compared(page, link, quick_study):
    page.goto(link)
    for row in (0, 1):
        page.locator(f'.ag-row[row-index="{row}"] input[type=checkbox]').first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_text("Comparing 2 Runs").first.wait_for()
    chosen = re.findall(r"[0-9a-f]{32}", unquote(page.url))
    assert len(chosen) == 2
    for error in support.table(quick_study, "quick").set_index("run_id")["error"][chosen]:
        page.get_by_text(str(round(error, 3)), exact=True).first.wait_for()


def test_a_run_shows_its_basis_picture(page, link, quick_study):
    run = support.table(quick_study, "quick")["run_id"][0]
    page.goto(f"{link.partition('?')[0]}/{run}/artifacts")
    page.get_by_text("basis.png").first.click()
    assert page.wait_for_function(PICTURE_WIDTH).json_value() > 8
