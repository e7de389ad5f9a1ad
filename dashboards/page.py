"""Choose a study's sections, save their figures and tables, and fill in the page."""

import base64
from pathlib import Path

import jinja2
import pandas as pd

from dashboards.drawing.figures import Figure
from dashboards.leaders import Pick, contenders
from dashboards.paper import sections as paper
from dashboards.paper.claims import DATASETS
from dashboards.sections import answers, curves, fits, pictures, searches
from dashboards.sections.section import Section
from dashboards.settings import Trials
from dashboards.statistics import rate_interval
from dashboards.tables import Table

_MAX_HEADLINES = 6


class Page:
    """The sections that apply to a study."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.contenders: list[list[Pick]] = list(contenders(trials))
        self.sections = [section for section in self._sections() if section.items]
        items = [item for section in self.sections for item in section.items]
        self.figures = [item for item in items if isinstance(item, Figure)]
        self.tables = [item for item in items if isinstance(item, Table)]

    def _sections(self) -> list[Section]:
        trials, results = self.trials, self.trials.results
        if trials.rows.empty:
            return [fits.failures(trials), _setup(trials)]
        reproduction, rows, datasets = [], trials.scored, list(results.datasets)
        if results.toy is not None:
            reproduction = [paper.claims(trials), paper.figures(trials, results.toy)]
            if "occluded" in results.conditions:
                rows = rows.drop(paper.paper_rows(trials).index)
            datasets = [name for name in datasets if name not in DATASETS]
        return [
            answers.best(trials, self.contenders),
            *reproduction,
            curves.against_rank(trials, rows),
            curves.against_parameters(trials),
            curves.against_share(trials),
            searches.searches(trials),
            fits.convergence(trials),
            pictures.bases(trials),
            pictures.samples(trials, datasets),
            pictures.explanations(trials),
            answers.comparisons(trials, self.contenders),
            fits.failures(trials),
            _setup(trials),
        ]

    def html(self, figures: Path) -> str:
        """Return the page, with the PNG files in the folder `figures` inside it."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("dashboards", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        leading = [picks[0] for picks in self.contenders if picks[0].condition == self.trials.focus]
        return environment.get_template("report.html.jinja").render(
            trials=self.trials,
            results=self.trials.results,
            sections=self.sections,
            headlines=[
                [
                    pick.summary(self.trials)
                    for pick in (leader, *answers.controls_of(self.trials, leader))
                ]
                for leader in leading[:_MAX_HEADLINES]
            ],
            pictures={
                figure.name: base64.b64encode(
                    (figures / f"{figure.name}.png").read_bytes()
                ).decode()
                for figure in self.figures
            },
            is_figure=lambda item: isinstance(item, Figure),
        )


def _setup(trials: Trials) -> Section:
    results = trials.results
    fixed = ", ".join(f"{axis}={value}" for axis, value in trials.fixed.items())
    section = Section("Data and conditions", fixed and f"Wherever they apply: {fixed}.")
    datasets = [
        {
            "dataset": name,
            "width": facts.shape[1],
            "height": facts.shape[0],
            "training": facts.train,
            "test": facts.test,
            "margin": rate_interval([0.5], facts.test).high - 0.5,
            "credit": facts.credit,
        }
        for name, facts in results.datasets.items()
    ]
    if datasets:
        caption = (
            "Sizes in pixels, and numbers of images. The margin is half of the 95% interval of one "
            "seed's rate near 0.5: so few test images cannot tell a rate more closely."
        )
        notes = trials.notes(results.datasets)
        section.items.append(
            Table("datasets", "Datasets", caption, pd.DataFrame(datasets), {}, notes)
        )
    conditions = [(name, condition.description) for name, condition in results.conditions.items()]
    rows = pd.DataFrame(conditions, columns=["condition", "test images"])
    section.items.append(Table("conditions", "Conditions", "Training images stay clean.", rows))
    return section
