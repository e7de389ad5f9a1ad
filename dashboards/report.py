"""Write a study's report page."""

from pathlib import Path

from dashboards.leaders import leaders
from dashboards.results import Results


def write_report(results: Results, folder: Path) -> Path:
    """Write `report.html` into `folder`, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / "report.html"
    page.write_text(leaders(results).to_html(index=False), encoding="utf-8")
    return page
