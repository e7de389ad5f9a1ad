"""Choose the chapters of a report, and the sections of each."""

from collections.abc import Sequence
from dataclasses import replace

from dashboards.analysis.claims import DATASETS
from dashboards.analysis.contests import contests
from dashboards.analysis.settings import Trials
from dashboards.analysis.standings import Problem, best_of_each, problems
from dashboards.escaping import file_stem
from dashboards.page.outline import Chapter, Section
from dashboards.sections import curves, fits, mistakes, mosaics, paper_claims, paper_figures, rivals
from dashboards.sections.best import best
from dashboards.sections.headlines import headlines
from dashboards.sections.method_table import methods
from dashboards.sections.overlays import overlays
from dashboards.sections.protocol import protocol
from dashboards.sections.repairs import repairs
from dashboards.sections.searches import searches
from study.results.results import Results


def chapters(studies: Sequence[Results]) -> list[Chapter]:
    """Return a chapter for each study. Several are first set side by side, in one more."""
    read = [(trials, problems(trials)) for trials in map(Trials, studies)]
    own = [_study(trials, found) for trials, found in read]
    if len(own) == 1:
        return own
    together = contests(problem for _, found in read for problem in found)
    sections = [methods(together), overlays(together), rivals.between_studies(together)]
    unfinished = ", ".join(results.name for results in studies if results.missing)
    first = Chapter(
        title=", ".join(results.name for results in studies),
        prefix="",
        status="These studies side by side, and then each by itself. Methods share a table where "
        "they ran on the same images and splits, and a column where the condition is the same.",
        warning=unfinished and f"Unfinished: {unfinished}.",
        headlines=[
            replace(headline, task=f"{chapter.title}: {headline.task}")
            for chapter in own
            for headline in chapter.headlines
        ],
        sections=[section for section in sections if section.applies],
    )
    return [first, *(_prefixed(chapter, place) for place, chapter in enumerate(own, 1))]


def _prefixed(chapter: Chapter, place: int) -> Chapter:
    prefix = f"{place}-{file_stem(chapter.title)}-"
    for section in chapter.sections:
        section.items = [replace(item, name=prefix + item.name) for item in section.items]
    return replace(chapter, prefix=prefix, headlines=[])


def _study(trials: Trials, found: list[Problem]) -> Chapter:
    results = trials.results
    failed = f", and {results.failed} failed" if results.failed else ""
    status = f"{len(trials.rows)} of {results.planned} trials finished{failed}."
    warning = ""
    if trials.rows.empty:
        warning = "No trial has finished, so there are no rates to show."
    elif results.missing:
        warning = (
            f"This study is unfinished: {results.missing} of its trials have yet to run. Settings "
            "may differ in their number of seeds, and the best may change. Launch it again."
        )
    sections = [] if trials.rows.empty else _findings(trials, found)
    sections += [fits.failures(trials), protocol(trials)]
    shown = [section for section in sections if section.applies]
    return Chapter(results.name, "", status, warning, headlines(found), shown)


def _findings(trials: Trials, found: list[Problem]) -> list[Section]:
    leading = unpictured = best_of_each(found, lambda problem: problem.dataset)
    reproduction: list[Section] = []
    drawn: list[str] = []
    if trials.results.report == "paper":
        figures, drawn = paper_figures.figures(trials, leading)
        reproduction = [paper_claims.claims(trials), figures]
        unpictured = [problem for problem in leading if problem.dataset not in DATASETS]
    each = contests(found)
    return [
        methods(each),
        *reproduction,
        overlays(each),
        repairs(found),
        mistakes.mistakes(leading),
        mistakes.explanations(leading),
        best(found),
        rivals.rivals(found),
        curves.against_rank(found, drawn),
        curves.against_parameters(found, drawn),
        searches(trials),
        fits.convergence(trials),
        mosaics.bases(found),
        mosaics.samples(unpictured),
    ]
