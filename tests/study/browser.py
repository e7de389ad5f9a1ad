"""Read MLflow's UI in a real Chromium, which reaches nothing but loopback."""

import re
import shutil
from contextlib import contextmanager

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
POINTS = """([x, y]) => {
    const trace = [...document.querySelectorAll('.js-plotly-plot')]
        .find(plot => plot.querySelector('.xtitle')?.textContent == x
            && plot.querySelector('.ytitle')?.textContent == y && plot.querySelector('.point'))
        ?.data.at(-1)
    return trace && {
        run_id: trace.customdata.map(point => point[0]),
        x: trace.x,
        y: trace.y,
        colour: trace.marker.color,
    }
}"""


@contextmanager
def new_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1900, "height": 1400})
        page.set_default_timeout(90_000)
        # MLflow 3.10 loads nothing while the browser believes that it has no network.
        page.add_init_script("Object.defineProperty(navigator, 'onLine', {get: () => true})")
        yield page
        browser.close()


def link_in(text):
    return re.search(r"http://127\.0\.0\.1:\S+", text)[0]


def plotted(page, section, x, y):
    """Scroll to a section, and return the run, place and colour of each point of one chart."""
    page.get_by_text(section).first.evaluate("title => title.scrollIntoView()")
    return page.wait_for_function(POINTS, arg=[x, y]).json_value()
