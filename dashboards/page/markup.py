"""Fill in the page. It holds its pictures and downloads, so that it can be mailed alone."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
from PIL import Image

from dashboards.drawing.figures import DPI, Figure
from dashboards.page.outline import Chapter

_TYPES = {".png": "image/png", ".pdf": "application/pdf", ".csv": "text/csv", ".tex": "text/plain"}


def html(chapters: Sequence[Chapter], folder: Path) -> str:
    """Return the page, given the `folder` in which the figures and tables have been saved."""

    def embedded(name: str) -> str:
        content = base64.b64encode((folder / name).read_bytes()).decode()
        return f"data:{_TYPES[Path(name).suffix]};base64,{content}"

    def inches(name: str) -> float:
        with Image.open(folder / name) as picture:
            return round(picture.width / DPI, 2)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["figure"] = lambda item: isinstance(item, Figure)
    template = environment.get_template("report.html.jinja")
    return template.render(chapters=chapters, embedded=embedded, inches=inches)
