"""The datasets and conditions that a study ran on."""

import pandas as pd

from dashboards.analysis.settings import DAMAGE, Trials
from dashboards.analysis.statistics import rate_interval
from dashboards.page.outline import Section
from dashboards.page.tables import Table
from tasks import names

_MAX_UNFOLDED = 12  # conditions


def protocol(trials: Trials) -> Section:
    """Tabulate each dataset's test sets, and say what each condition is."""
    results = trials.results
    fixed = ", ".join(f"{axis}={value}" for axis, value in trials.fixed.items())
    section = Section("Data and conditions", fixed and f"In every trial: {fixed}.")
    sets = [
        {
            "dataset": name,
            "test set": results.conditions[condition].set or None,
            "size": f"{facts.shape[1]}×{facts.shape[0]}",
            "classes": facts.classes,
            "training": facts.train,
            "test": count,
            "split": "by seed" if facts.redrawn else "fixed",
            "chance": facts.chance[condition],
            "margin": rate_interval([0.5], count).high - 0.5,
            "credit": facts.credit or None,
        }
        for name, facts in results.datasets.items()
        for condition, count in facts.test.items()
        if results.conditions[condition].occlusion == names.CLEAN
    ]
    if sets:
        caption = (
            "Width by height in pixels, and numbers of images. Chance is the rate of taking a "
            "training image's label at random. The margin is half of the 95% interval of one "
            "seed's rate near 0.5: so few test images cannot tell a rate more closely."
        )
        rows, notes = pd.DataFrame(sets).dropna(axis=1, how="all"), trials.notes(results.datasets)
        section.items.append(Table("datasets", "Datasets", caption, rows, notes=notes))

    caption = "Training images stay clean."
    if damages := [name for name in trials.rows[DAMAGE].unique() if name != names.CLEAN]:
        caption = (
            f"Where a trial's {DAMAGE} says so, training images are under {', '.join(damages)}."
        )
    conditions = [(name, condition.description) for name, condition in results.conditions.items()]
    rows = pd.DataFrame(conditions, columns=["condition", "test images"])
    folded = len(rows) > _MAX_UNFOLDED
    section.items.append(Table("conditions", "Conditions", caption, rows, folded=folded))
    return section
