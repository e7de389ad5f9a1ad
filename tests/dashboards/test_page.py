"""The page in a real browser: on a phone, on paper, and away from its folder."""

import shutil

import pypdfium2
import pytest

from dashboards.figures import DPI
from tests.dashboards import make
from tests.study import browser

pytestmark = pytest.mark.xdist_group("report-browser")

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
A4_TEXT = {"width": 680, "height": 1009}  # within the margins, in CSS pixels


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    mailed = shutil.copy(folder / "report.html", tmp_path_factory.mktemp("mail"))
    with browser.new_page() as page:
        page.goto(f"file://{mailed}")
        yield page


def fold(page, *, shut):
    page.evaluate("shut => document.querySelectorAll('details').forEach(d => d.open = !shut)", shut)


@pytest.mark.parametrize("width", [360, 840, 1200])
def test_nothing_is_off_the_screen(page, width):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": width, "height": 800})
    fold(page, shut=True)
    assert not page.locator("[id^=table-confusions]").is_visible()
    fold(page, shut=False)
    assert page.locator("[id^=table-confusions]").is_visible()
    assert page.evaluate(OVERFLOW) == 0


def test_a_narrow_table_stays_a_table_on_a_phone(page):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 800})
    fold(page, shut=False)
    assert page.locator("#table-searches thead").is_hidden()
    assert page.locator("#table-conditions thead").is_visible()


def test_no_figure_is_shrunk_until_it_is_unreadable_on_a_phone(page):
    """Their smallest type is of 7 points, which must stay above 7 pixels."""
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("[...document.images].every(i => i.naturalWidth < 1000)")
    scales = page.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
    assert min(scales) * DPI * 7 / 72 > 7


def test_on_a4_folded_tables_are_printed_and_nothing_is_cut(page):
    fold(page, shut=True)
    page.emulate_media(media="print")
    page.set_viewport_size(A4_TEXT)
    assert page.evaluate(OVERFLOW) == 0
    with pypdfium2.PdfDocument(page.pdf(format="A4")) as document:
        text = "".join(sheet.get_textpage().get_text_range() for sheet in document)
        pictures = [thing for sheet in document for thing in sheet.get_objects([3])]
    figures = make.shown(make.odd())[2]
    assert len(pictures) == len(figures)  # One that is sliced is on two sheets.
    assert "commonest confusions" in " ".join(text.split())


def test_a_mailed_copy_downloads_its_tables(page, folder):
    page.emulate_media(media="screen")
    with page.expect_download() as download:
        page.locator('a[download="datasets.csv"]').click()
    assert download.value.path().read_bytes() == (folder / "tables/datasets.csv").read_bytes()
