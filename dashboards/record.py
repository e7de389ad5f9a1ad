"""What a study ran on, what failed, and how to run it again."""

from collections.abc import Sequence

import pandas as pd

from dashboards.figures import Figure, Mosaic
from dashboards.mistakes import recogniser
from dashboards.page import MAX_DATASETS, Section, evenly
from dashboards.problems import Problem, best_of_each, notes, occlusion
from dashboards.tables import Table, csv
from study.results.results import Results
from study.tracking.addresses import shareable
from tasks import manifest, names

_MAX_CAUSE = 400  # characters
_MAX_CONDITIONS = 12  # in a figure, and in a table that is not folded
_SAMPLES = 8
_FINGERPRINT = 16  # hexadecimal digits


def data(results: Results, problems: Sequence[Problem], pictured: Sequence[Problem]) -> Section:
    """Say what was read, and what was done to it. Those `pictured` show their other conditions."""
    section, summaries = Section("Data"), {p.dataset: p.summary for p in problems}
    rows = [
        {
            "dataset": name,
            "summary": ";\n".join(summaries.get(name, [])),
            "size": None if summaries.get(name) else f"{facts.shape[1]} by {facts.shape[0]}",
            "chance": "–".join(dict.fromkeys(f"{x:.3f}" for x in sorted(facts.chance.values()))),
            "fingerprint": facts.digest[:_FINGERPRINT],
            "credit": facts.credit,
        }
        for name, facts in results.datasets.items()
    ]
    caption = (
        "Check that the summary is what you meant. Sizes are width by height. Chance is the rate "
        "of taking a training image's label at random. The fingerprint is the same for the same "
        "pixels, labels and rule of splitting."
    )
    section.items.append(
        Table("datasets", "Datasets", caption, pd.DataFrame(rows), notes(problems))
    )

    for problem in section.first(
        best_of_each(problems, _dataset), MAX_DATASETS, "datasets", _dataset
    ):
        section.items += _classes(problem)

    damages = dict.fromkeys(p.damage for p in problems if p.damage != names.CLEAN)
    painted = ((name, occlusion(results, name)) for name in damages)
    described = [(name, "training", each.description) for name, each in painted if each]
    tested = (item for item in results.conditions.items() if item[0] != names.TRAIN)
    described += [(name, "test", condition.description) for name, condition in tested]
    if described:
        caption = "What is done to the images." + " Training images stay clean." * (not damages)
        table = pd.DataFrame(described, columns=["condition", "images", "description"])
        folded = len(table) > _MAX_CONDITIONS
        section.items.append(Table("conditions", "Conditions", caption, table, folded=folded))
    for problem in pictured[:MAX_DATASETS]:
        others = [
            name for name in problem.conditions(names.RATE) if name not in _shown_first(problem)
        ]
        caption = "Test images under the other conditions. Check that they look as you intended."
        section.items += samples(section, problem, f"conditions-{problem.stem}", caption, others)
    return section


def hidden_images(section: Section, problem: Problem) -> list[Figure]:
    """Show a few test images as they are, and as they were hidden for the winner's test."""
    caption = "Some of the test images. Look at how much of each was left to recognise."
    name = f"samples-{problem.dataset_stem}"
    return samples(section, problem, name, caption, _shown_first(problem))


def samples(
    section: Section, problem: Problem, name: str, caption: str, conditions: Sequence[str]
) -> list[Figure]:
    """Return a figure with a row of test images for each condition, if there are any to show."""
    if not (problem.pictured and conditions and (best := recogniser(problem))):
        return []
    with section.pictures():
        stored, rows = problem.results.stored(best.trial), []
        counts = {score.condition: len(score.image) for score in stored.tested}
        for condition in section.spread(conditions, _MAX_CONDITIONS, "conditions in the samples"):
            places = evenly(range(counts[condition]), _SAMPLES)
            rows.append((condition, list(stored.shown(condition, places))))
        caption = f"{caption} {problem.facts.credit}".strip()
        return [Figure(name, problem.dataset, caption, Mosaic(rows))]
    return []


def _dataset(problem: Problem) -> str:
    return problem.dataset


def _shown_first(problem: Problem) -> list[str]:
    """Return the condition that judges the winner, after the same test set without occlusion."""
    clean = names.condition(problem.results.conditions[problem.focus].set, names.CLEAN)
    known = problem.conditions(names.RATE)
    return [name for name in dict.fromkeys([clean, problem.focus]) if name in known]


def _classes(problem: Problem) -> list[Table]:
    """Tabulate the classes by name, with their numbers of images in each set."""
    images = problem.results.images(problem.dataset)
    if images is None or images.tolerance:  # With a tolerance, each image is a class of its own.
        return []
    seed = problem.results.records[problem.trials[0]].axes["seed"]
    counts = [{"class": name, **own} for name, own in images.counts(seed).items()]
    caption = f"The number of images under seed {seed}. Check that these are the classes you meant."
    name, heading = f"counts-{problem.dataset_stem}", f"{problem.dataset}: images in each class"
    return [Table(name, heading, caption, pd.DataFrame(counts), folded=True)]


def shared(problems: Sequence[Problem]) -> Section:
    """Say which seeds several studies ran, and on which data."""
    rows = []
    for problem in problems:
        seeds = sorted({problem.results.records[trial].axes["seed"] for trial in problem.trials})
        row = {"study": problem.results.name, "dataset": problem.name}
        row["fingerprint"] = problem.facts.digest[:_FINGERPRINT]
        rows.append(row | {"seeds": ", ".join(map(str, seeds))})
    caption = (
        "Methods share a table where their data has the same fingerprint. They met the same split "
        "and the same occlusions only under the same seed, so only those seeds are compared. "
        "Conditions share a column where they change the same pixels, whatever their names."
    )
    return Section("Data", items=[Table("studies", "Studies", caption, pd.DataFrame(rows))])


def failures(results: Results) -> Section:
    """List the failed trials, with the trials of one cause in one row."""
    section = Section("Failed trials", "The next launch tries them again.")
    alike: dict[tuple[str, str], list[str]] = {}
    for trial, record in results.records.items():
        if record.cause:
            cause = shareable(record.cause)[:_MAX_CAUSE]
            alike.setdefault((record.axes["dataset"], cause), []).append(trial)
    rows = [
        {
            "dataset": dataset,
            "trials": len(trials),
            "first trial": trials[0],
            "its setting": names.describe(results.settings[trials[0]]),
            "cause": cause,
        }
        for (dataset, cause), trials in alike.items()
    ]
    if rows:
        caption = "Failed trials by dataset and cause. results.csv lists each one."
        section.items.append(
            Table("failures", "", caption, pd.DataFrame(rows), heading=["dataset"])
        )
    return section


def rerun(results: Results) -> Section:
    """Give the config, the command and the versions, and hold the table of results."""
    section, launch = Section("Run it again"), results.launch
    # The page may be mailed, so it names no machine and no folder.
    table = results.table.drop(columns="node")
    table["cause"] = table["cause"].map(shareable, na_action="ignore")
    section.files[manifest.TABLE] = csv(table)
    if launch.config:
        key = "dataset.NAME.path" if len(results.datasets) > 1 else "dataset.path"
        section.text = (
            "The study's folder has the whole config.yaml, with its plugins and pictures. "
            f"Add {key}=YOUR_COPY to the command if your data lies elsewhere."
        )
        section.code = {"Command": "nmf-study launch config.yaml", "config.yaml": launch.config}
        section.files["config.yaml"] = launch.config.encode()
    else:
        section.text = "The config is not on this machine, or an early release did not keep it."
    if launch.versions:
        section.code["Versions"] = ", ".join(f"{k} {v}" for k, v in launch.versions.items())
    return section
