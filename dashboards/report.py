"""Write a study's report, unless the one that is there is up to date."""

import dataclasses
import hashlib
import json
import re
from pathlib import Path

from dashboards.results import Results

_RECORD = ".report.json"  # what the report was made from, and the files that it consists of
_OURS = re.compile(r"figures/[\w-]+\.(pdf|png)|tables/[\w-]+\.(csv|tex)")


def write_report(results: Results, folder: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `folder`, and return the page's path.

    Figures and tables of an earlier report that no longer apply are removed. Other files stay.
    """
    path, digest = folder / "report.html", _digest(results)
    earlier_digest, earlier = _read_record(folder)
    if earlier_digest == digest and all(
        (folder / name).is_file() for name in [path.name, *earlier]
    ):
        return path

    from dashboards import tables
    from dashboards.drawing import rendering
    from dashboards.page import Page
    from dashboards.settings import Trials

    page = Page(Trials(results))
    files = [f"figures/{each.name}.{kind}" for each in page.figures for kind in ("pdf", "png")]
    files += [f"tables/{each.name}.{kind}" for each in page.tables for kind in ("csv", "tex")]
    for name in ("figures", "tables"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in set(earlier) - set(files):
        (folder / name).unlink(missing_ok=True)
    _write_record(folder, None, files)  # an interrupted report must not pass for a whole one
    rendering.render(page.figures, folder / "figures")
    for table in page.tables:
        tables.save(table, folder / "tables")
    partial = folder / ".report.part"
    partial.write_text(page.html(folder / "figures"), encoding="utf-8", errors="backslashreplace")
    partial.replace(path)
    _write_record(folder, digest, files)
    return path


def _digest(results: Results) -> str:
    """Hash the results and this package. The trials' identities stand for their evidence."""
    facts = {field.name: getattr(results, field.name) for field in dataclasses.fields(results)}
    facts |= {"table": results.table.to_csv(index=False), "evidence": None}
    facts["searched"] = sorted(results.searched.items())
    digest = hashlib.sha256(ascii(facts).encode())
    package = Path(__file__).parent
    for source in sorted([*package.rglob("*.py"), *package.glob("*.jinja")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _read_record(folder: Path) -> tuple[str | None, list[str]]:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        return record["digest"], [name for name in record["files"] if _OURS.fullmatch(name)]
    except (OSError, ValueError, KeyError, TypeError):
        return None, []


def _write_record(folder: Path, digest: str | None, files: list[str]) -> None:
    (folder / _RECORD).write_text(json.dumps({"digest": digest, "files": files}))
