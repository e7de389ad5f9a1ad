"""The fits themselves: their bases and codes, their repairs of damage, and their convergence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dashboards.figures import Figure, Grid, Looks, Mosaic, Plot, Series
from dashboards.methods import matrix
from dashboards.mistakes import FULL_TRUST
from dashboards.page import MAX_DATASETS, Section, evenly
from dashboards.problems import Problem, best_of_each, by_dataset
from dashboards.tables import Table
from dashboards.wording import chosen, method, tried
from study.results.ranked import scoring_axes
from study.results.results import Results
from study.tracking.records import Record
from tasks import names
from tasks.methods import catalogue

_MAX_TILES = 10  # in a row
_MAX_ROWS = 12
_MAX_LEVELS = 5  # of s_w, for one algorithm
_EXAMPLES = 3
_MAX_CLASSES, _MAX_CODES = 10, 300  # in the map of the codes, which t-SNE draws in about a second
_VIEWS = ("damaged", "trust", "repaired")
_SOLVING = ("features", "algorithm", "solver", "loss")
_ERRORS = {
    names.RECOVERY: ("recovery", "recovery error", "‖V − WH‖/‖V‖", -1),
    names.PSNR: ("psnr", "PSNR", "The PSNR of WH, in dB,", 1),
}


def fits(problems: Sequence[Problem], looks: Looks) -> Section:
    """Show each dataset's codes, bases and repairs, and then how the fits converged."""
    section, datasets = Section("Fits"), by_dataset(problems)
    for own in section.first(datasets, MAX_DATASETS, "datasets", lambda p: p[0].dataset):
        with section.pictures():
            section.items += _codes(own[0], section, looks)
        if own[0].pictured:
            with section.pictures():
                section.items += _bases(own[0], section)
            with section.pictures():
                section.items += _repairs(own, section)
        section.items += _recovery(own)
    section.items += _convergence([own[0] for own in datasets], section, looks)
    return section


def _fit(results: Results, record: Record, axes: Mapping[str, Any] | None = None) -> str:
    """Name a trial's fit by some `axes`; by default, by all that bear on it."""
    later = {"projection", "align", *scoring_axes(results.launch)}
    given = axes or tried(results, record)
    kept = {axis: value for axis, value in given.items() if axis not in later}
    return method(kept) + " (sees labels)" * results.launch.supervised(record.axes)


def _solving(results: Results, record: Record) -> str:
    """Name a trial's algorithm, with the choices that change what it minimises or how."""
    axes = {axis: record.axes.get(axis) for axis in _SOLVING}
    return _fit(results, record, {"algorithm": axes["algorithm"]} | axes)


def _repairing(record: Record) -> bool:
    """Whether a trial's loss, whatever its projection, weighs and repairs the training images."""
    return names.repairs({"loss": record.axes.get("loss")})


def _leading(problem: Problem) -> list[Record]:
    """Return the trials that have a fit, those of the best methods first."""
    records = problem.results.records
    trials = [
        each.trial for each in (*problem.rows(), *problem.settings()) if each.reads_fit
    ] + problem.trials
    finished = (records[trial] for trial in dict.fromkeys(trials) if not records[trial].cause)
    return [r for r in finished if r.stage != names.SEARCH and r.axes["algorithm"] != "pixels"]


def _codes(problem: Problem, section: Section, looks: Looks) -> list[Figure]:
    """Map the best clustering's codes into two dimensions, with a colour for each class."""
    verdict = problem.verdict()
    best = verdict and verdict.featured
    if not best or best.distance != names.CLUSTERS:
        return []
    stored = problem.results.stored(best.trial)
    classes, H = np.array(stored.dataset.classes)[stored.labels], stored.fit().H
    shown = section.first(dict.fromkeys(classes.tolist()), _MAX_CLASSES, "classes in the codes")
    images = np.array(evenly(np.flatnonzero(np.isin(classes, shown)).tolist(), _MAX_CODES))
    if H is None or len(images) < 4 or not np.ptp(H[:, images], axis=1).any():
        return []
    from sklearn.manifold import TSNE  # Slow to import, and most studies never cluster.

    perplexity = min(30, (len(images) - 1) / 3)  # 30 is usual, but it needs three times as many.
    start = "pca" if len(H) > 1 else "random"
    tsne = TSNE(perplexity=perplexity, init=start, max_iter=400, random_state=0)
    x, y = tsne.fit_transform(H[:, images].T).T
    given = looks.of(f"class {name}" for name in shown)
    legend = {name: look._replace(dashes=None) for name, look in given.items()}
    members = (classes[images] == name for name in shown)
    clouds = [
        Series(x[own], y[own], look) for own, look in zip(members, legend.values(), strict=True)
    ]
    caption = (
        "Each point is an image's code in H. t-SNE has put them on a plane so that neighbours stay "
        "neighbours, and the axes mean nothing else. Look for whether each colour keeps together."
    )
    heading, body = f"{problem.name}: {chosen(best)}", Grid([Plot("", "", "", clouds)], 1, legend)
    return [Figure(f"codes-{problem.stem}", heading, caption, body)]


def _bases(problem: Problem, section: Section) -> list[Figure]:
    """Show each algorithm's best basis at each s_w. A plugin's features may be no pictures."""
    results, rows, ladders = problem.results, [], dict[str, dict[float, Record]]()
    for record in _leading(problem):
        if f"features {record.axes.get('features')}" not in results.launch.own:
            ladder = ladders.setdefault(_solving(results, record), {})
            if not ladder or record.stage == names.GRID:
                ladder.setdefault(record.axes.get("s_w") or 0, record)
    pictured = section.first(ladders, _MAX_ROWS, f"bases on {problem.name}")
    for ladder in (ladders[name] for name in pictured):
        best, *others = ladder
        room = min(_MAX_LEVELS, _MAX_ROWS // len(pictured))
        for s_w in sorted([best, *evenly(sorted(others), room - 1)]):
            record = ladder[s_w]
            images = results.stored(record.id).basis_images()[:_MAX_TILES]
            tiles = [image / (np.abs(image).max() or 1) for image in images]
            shades = [(tile + 1) / 2 for tile in tiles] if images.min() < 0 else tiles
            rows.append((_fit(results, record), shades))
    caption = (
        "The first columns of W, each scaled to its own peak. Look for whether they are whole "
        "images or small parts. Black is zero, or mid-grey is if a basis has negative entries."
    )
    return [Figure(f"basis-{problem.stem}", problem.name, caption, Mosaic(rows))] if rows else []


def _repairs(problems: list[Problem], section: Section) -> list[Figure]:
    """Show the best fit whose loss weighs pixels, under each kind of damage."""
    rows, results = [], problems[0].results
    damaged = [problem for problem in problems if problem.damage != names.CLEAN]
    for problem in section.spread(damaged, _MAX_ROWS, "repairs", lambda p: p.name):
        record = next((r for r in _leading(problem) if _repairing(r)), None)
        if record and (found := results.stored(record.id).repairs()).trust is not None:
            views = list(zip(found.damaged, FULL_TRUST * found.trust, found.repaired, strict=True))
            tiles = [tile for own in evenly(views, _EXAMPLES) for tile in own]
            rows.append((f"{problem.damage}: {_fit(results, record)}", tiles))
    if not rows:
        return []
    caption = (
        "Damaged training images, how far the fit trusted each pixel (black: not at all), and its "
        "repairs. Look for whether the black pixels are the damaged ones."
    )
    dataset, body = problems[0].dataset, Mosaic(rows, _VIEWS * (len(rows[0][1]) // len(_VIEWS)))
    return [Figure(f"repairs-{problems[0].dataset_stem}", dataset, caption, body)]


def _recovery(problems: list[Problem]) -> list[Table]:
    """Tabulate how near each fit came to the undamaged images."""
    results, dataset, tables = problems[0].results, problems[0].dataset, []
    for column, (stem, title, what, sign) in _ERRORS.items():
        found: dict[str, dict[str, dict[int, float]]] = {}
        for problem in problems:
            for record in (results.records[trial] for trial in problem.trials):
                if record.stage != names.SEARCH and column in record.metrics:
                    own = found.setdefault(_fit(results, record, results.settings[record.id]), {})
                    own.setdefault(problem.damage, {})[record.axes["seed"]] = record.metrics[column]
        rows = [
            ({"fit": fit}, {damage: [*by_seed.values()] for damage, by_seed in own.items()})
            for fit, own in found.items()
        ]
        caption = f"{what} against the undamaged training images of {dataset}, under each damage."
        if rows and column in results.table:
            name = f"{stem}-{problems[0].dataset_stem}"
            tables.append(matrix(name, f"{dataset}: {title}", caption, rows, sign))
    return tables


def _curves(results: Results, record: Record) -> dict[str, dict[int, float]]:
    """Return a fit's error, and its algorithm's own objective, which may be negative."""
    _, errors, objective = results.stored(record.id).details.summary
    plugin = record.axes["algorithm"] not in catalogue.algorithms()
    # Formats 1 and 2, which have no versions, kept whichever was minimised as the error.
    if not results.launch.versions and (plugin or _repairing(record)):
        return {}
    first = next(iter(objective.values()), 0)
    changes = {step: (value - first) / (abs(first) or 1) for step, value in objective.items()}
    found = {"error ‖V − WH‖/‖V‖": errors, "objective, change from start": changes}
    return {name: curve for name, curve in found.items() if len(curve) > 1}


def _convergence(problems: list[Problem], section: Section, looks: Looks) -> list[Figure]:
    """Draw the objective of each algorithm's best fit against time."""
    results, legend = problems[0].results, looks.of([])
    panels: dict[tuple[str, str], list[Series]] = {}
    for problem in problems[:MAX_DATASETS]:
        leading = best_of_each(_leading(problem), lambda record: _solving(results, record))
        named = {_solving(results, record): record for record in leading}
        for name in section.first(named, _MAX_ROWS, "algorithms in the convergence"):
            metrics = named[name].metrics
            for what, values in _curves(results, named[name]).items():
                legend = looks.of([*legend, name])
                steps, y = np.array(list(values.items())).T
                x = metrics["fit_seconds"] * steps / steps[-1]
                panels.setdefault((what, problem.name), []).append(Series(x, y, legend[name]))
    plots = [
        Plot(name, "seconds", what, panels[what, name], "xy")
        for what, name in sorted(panels, key=lambda key: key[0])
    ]
    caption = (
        "Each algorithm's objective, in its best fit. A curve that is still falling at its end was "
        "stopped early. A fit's time is shared evenly among its iterations."
    )
    if (converged := results.table["converged"].dropna()).size:
        caption += f" Of {converged.size} trials' fits, {converged.sum()} met their stopping rule."
    return [Figure("convergence", "", caption, Grid(plots, 0, legend))] if plots else []
