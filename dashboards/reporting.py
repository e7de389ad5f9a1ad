"""Choose a report's chapters and sections, and write its files. No file but ours is replaced."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dashboards import fits, glossary, page, paper, record
from dashboards.claims import DATASETS
from dashboards.curves import curves
from dashboards.escaping import file_stem
from dashboards.figures import Figure, Grid, Looks
from dashboards.landscape import LandscapeView, landscape
from dashboards.methods import methods
from dashboards.mistakes import mistakes
from dashboards.page import MAX_DATASETS, Answer, Chapter, Section
from dashboards.problems import Problem, best_of_each, problems
from dashboards.searches import searches
from dashboards.summary import summary
from dashboards.tables import Table, write
from study.results.results import Results
from study.results.verdict import WORSE
from tasks import manifest, names

_DIGEST = ".digests.json"  # of what the report was made from, once it is whole
_FOLDERS = ("figures/", "tables/")


def write_report(studies: Sequence[Results], folder: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `folder`, and return the page's path.

    Figures and tables of an earlier report that no longer apply are removed. Other files stay.

    Raises
    ------
    InputError
        If that would replace a file that is not ours.
    """
    ours = {name for name in manifest.written(folder) if name.startswith(_FOLDERS)}
    digest, kept = _digest(studies), [folder / name for name in (_DIGEST, manifest.PAGE, *ours)]
    if all(path.is_file() for path in kept) and kept[0].read_bytes() == digest:
        return folder / manifest.PAGE

    from dashboards import drawing  # A launch that has nothing to add needs no Matplotlib.

    contents = chapters(studies)
    figures = [figure for chapter in contents for figure in chapter.items(Figure)]
    tables = [table for chapter in contents for table in chapter.items(Table)]
    texts = {f"tables/{table.name}.csv": table.csv() for table in tables}
    texts |= {f"tables/{table.name}.tex": table.tex() for table in tables}
    pictures = {f"figures/{each.name}.{kind}" for each in figures for kind in ("pdf", "png")}
    manifest.claim(folder, [manifest.PAGE, _DIGEST, *texts, *pictures])
    manifest.remove(folder, ours - {*texts, *pictures})
    write(b"null", folder / _DIGEST)  # An interrupted report must not pass for whole.
    for name in _FOLDERS:
        (folder / name).mkdir(exist_ok=True)
    narrow = {figure.name: drawing.save(figure, folder / "figures") for figure in figures}
    for name, content in texts.items():
        write(content, folder / name)
    write(page.html(contents, folder, narrow), folder / manifest.PAGE)
    whole = all(results.images(name) for results in studies for name in results.datasets)
    if whole and not any(section.missing for chapter in contents for section in chapter.sections):
        write(digest, folder / _DIGEST)
    return folder / manifest.PAGE


def _digest(studies: Sequence[Results]) -> bytes:
    """Hash the results with the source that judges and shows them, as a JSON string."""
    facts = [(s.name, s.launch, s.missing, s.table.to_csv(index=False)) for s in studies]
    digest = hashlib.sha256(ascii(facts).encode())
    root = Path(__file__).parents[1]
    for source in sorted([*root.glob("dashboards/*.*"), *root.glob("study/results/*.py")]):
        digest.update(source.read_bytes())
    return f'"{digest.hexdigest()}"'.encode()


def chapters(studies: Sequence[Results]) -> list[Chapter]:
    """Return a chapter for each study. Several are first set side by side, in one more."""
    looks, read = Looks(), {results: problems(results) for results in studies}
    own = [_study(results, found, looks) for results, found in read.items()]
    if len(own) == 1:
        return own
    answers = [
        _in_brief(answer, chapter.title)
        for chapter in own
        for answer in chapter.sections[0].answers
    ]
    sections = [Section("Each study's answer", answers=answers)]
    if every := [problem for found in read.values() for problem in found if problem.rows()]:
        sections += [methods(every), curves(every, looks), record.shared(every)]
    unfinished = ", ".join(results.name for results in studies if results.missing)
    first = Chapter(
        title=", ".join(results.name for results in studies),
        prefix="",
        status="These studies side by side, and then each by itself.",
        warning=unfinished and f"Unfinished: {unfinished}.",
        sections=list(filter(None, sections)),
    )
    return [first, *(_prefixed(chapter, place) for place, chapter in enumerate(own, 1))]


def _in_brief(answer: Answer, study: str) -> Answer:
    """Keep an answer's headline, and what says that another method has done better."""
    ahead = [finding for finding in answer.findings if finding.outcome == WORSE]
    problem = f"{study}: {answer.problem}"
    return Answer(problem, answer.headline, answer.numbers, findings=ahead, caveats=answer.caveats)


def _prefixed(chapter: Chapter, place: int) -> Chapter:
    """Keep a chapter's files and anchors apart from those of the other studies."""
    prefix = f"{place}-{file_stem(chapter.title)}-"
    for section in chapter.sections:
        section.items = [replace(item, name=prefix + item.name) for item in section.items]
        for answer in section.answers:
            answer.tables = [replace(each, name=prefix + each.name) for each in answer.tables]
            answer.figures = [replace(each, name=prefix + each.name) for each in answer.figures]
    return chapter._replace(prefix=prefix)


def _study(results: Results, found: list[Problem], looks: Looks) -> Chapter:
    finished = len(results.table) - results.failed
    failed = f", and {results.failed} failed" if results.failed else ""
    status, warning = f"{finished} of {results.planned} trials finished{failed}.", ""
    if not finished:
        warning = "No trial has finished, so there is nothing to compare."
    elif results.missing:
        warning = (
            f"This study is unfinished: {results.missing} of its trials have yet to run. Settings "
            "may differ in their number of seeds, and the best may change. Launch it again."
        )
    leading = best_of_each(found, lambda problem: problem.dataset)
    unpictured = leading  # The paper's own figures show all the conditions of its datasets.
    sections = []
    if finished:
        first, views = summary(found)
        # The first looks are the clearest, so they go to the figures that matter most.
        looks.of(results.distances if results.report == "paper" else [])
        for view in views[:MAX_DATASETS]:
            looks.of(view.lines)
        swept, fitted = curves(found, looks), fits.fits(found, looks)
        for answer, view in list(zip(first.answers, views, strict=True))[:MAX_DATASETS]:
            answer.figures = _illustrations(view, first, [swept, fitted], looks)
        shown = {figure.name for answer in first.answers for figure in answer.figures}
        sections = [first, landscape(views, looks, shown), methods(found)]
        if results.report == "paper":
            sections[1:1] = [paper.verdicts(found), paper.figures(found, looks)]
            unpictured = [problem for problem in leading if problem.dataset not in DATASETS]
        sections += [swept, searches(found), mistakes(leading), fitted]
    sections += [record.failures(results), record.data(results, found, unpictured)]
    if finished:
        sections.append(Section("Key", terms=glossary.key(results)))
    sections.append(record.rerun(results))
    return Chapter(results.name, "", status, warning, list(filter(None, sections)))


def _illustrations(
    view: LandscapeView, first: Section, later: list[Section], looks: Looks
) -> list[Figure]:
    """Return the hidden test images, and the one figure that best supports the answer."""
    problem, stem = view.problem, view.problem.dataset_stem
    samples = record.hidden_images(first, problem)

    def take(*kinds: str) -> list[Figure]:
        """Move the first figure of these kinds up from a later section, if it is a small one."""
        for kind in kinds:
            for section in later:
                for item in section.items:
                    if isinstance(item, Figure) and item.name == f"{kind}-{stem}" and _small(item):
                        section.items = [other for other in section.items if other is not item]
                        return [item]
        return []

    if problem.damage != names.CLEAN and (repairs := take("repairs")):
        return repairs + samples
    supporting = take("methods-by-damage", "methods-by-classes", "methods-by-labelled")
    supporting = supporting or view.leading(first, looks) or take("methods-by-level", "codes")
    return samples + supporting


def _small(figure: Figure) -> bool:
    return not isinstance(figure.body, Grid) or len(figure.body.panels) == 1
