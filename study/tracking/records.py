"""What the store holds about a study. Nothing here depends on MLflow."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from study.config.schema import Choose, CompareSettings, Range
from tasks import names
from tasks.errors import InputError
from tasks.names import Metric

FORMAT = 4
"""The version of the stored study: its runs' tags, their artifacts and its launches."""
UNKNOWN_RANGE = "searched"
"""What `Launch.cells` has in place of a range for a study of format 1, which kept no ranges."""


class Unavailable(InputError):
    """Images, or something made from them, are not on this machine."""


@dataclass(frozen=True)
class Record:
    """A trial as the store holds it.

    Attributes
    ----------
    data
        The key of its stored dataset.
    files
        The size of each of its run's artifacts.
    cause
        Why it failed, or None if it finished.
    launch
        The launch that ran it. Format 1 has none.
    fit
        The identity of its fit, if it got that far. Format 1 has none.
    private
        The size of each file that stayed under the launch's --out.
    """

    id: str
    run_id: str
    artifact_uri: str
    stage: str
    cell: str | None
    number: int | None
    axes: Mapping[str, Any]
    data: str
    files: Mapping[str, int]
    node: str
    metrics: Mapping[str, float]
    cause: str | None
    launch: str | None = None
    fit: str | None = None
    private: Mapping[str, int] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return name in self.files or name in self.private


@dataclass(frozen=True)
class Condition:
    """A set of test images, together with the occlusion that they are shown under.

    Attributes
    ----------
    set
        The test set's name, or "" for a dataset's only one.
    occlusion
        The occlusion's name, or `clean`; or `train` for the fit's own images.
    sweep
        The entry of the config, where that gave several levels.
    level
        Its covered share, σ or degrees, where it has one number that says how severe it is.
    quantity
        What that number is, as the label of a figure's axis.
    """

    description: str
    set: str = ""
    occlusion: str = names.CLEAN
    fill: str | None = None
    sweep: str | None = None
    level: float | None = None
    quantity: str | None = None


@dataclass(frozen=True)
class DatasetFacts:
    """What may be said of a dataset without its images, for the study's first seed.

    Attributes
    ----------
    key
        What its images are stored under.
    digest
        A hash of its images, its labels and its rules of splitting.
    shape
        An image's height and width.
    test
        The number of test images under each of its conditions.
    chance
        For each of those, the rate of taking a training image's label at random.
    redrawn
        Whether each seed draws another split.
    validation
        The number of images that a search holds out.
    tolerance
        How far a label may be from the true one and still count as right.
    note
        What must be shown wherever its rates are.
    masked
        Whether the user masked any of its pixels.
    folds
        The number of folds, if the seeds take turns to test them.
    groups
        The group of each image, if no group may be on both sides of a split.
    repeats
        How many `test` and `validation` images repeat a training image, under any seed.
    """

    key: str
    digest: str
    shape: tuple[int, int]
    classes: int
    train: int
    test: dict[str, int]
    chance: dict[str, float]
    redrawn: bool
    validation: int = 0
    tolerance: int = 0
    credit: str = ""
    note: str = ""
    masked: bool = False
    folds: int | None = None
    groups: list[int] | None = None
    repeats: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    """The plan of one launch, which says which trials make up its results. It never changes.

    Each time that a study is run with a changed config, its results are kept as a separate launch.

    Attributes
    ----------
    id
        A digest of the rest, so launching the same plan again continues the same launch.
    grid
        The identities of the grid's trials. Each search lists its own, as it goes.
    cells
        For each search, by its identity, the range of each axis that it explores.
    points
        How many points each search tries before its refit.
    distances
        The distances and the classifiers.
    scoring
        For each method, the axis of each of its parameters.
    measures
        For each measure, the recognition rate first, whether it clusters the codes.
    occlusions
        Each occlusion's `spec`.
    objective
        What searches optimise. Its measure and condition also judge the winner.
    test_set
        The test set that judges the winner, if the config named one.
    fills
        The pictures of the occlusions that have any.
    plugins
        The files of its plugins.
    own
        The kind and name of each method that a plugin defines, as in "distance emd".
    fitless
        The distances and classifiers that read only the images.
    labelled
        For each algorithm that may see labels, the values of axes at which it does.
    train_occlusions
        The values of that axis, in the config's order.
    config
        The config as text, without the author's folders.
    versions
        Of Python and of the main libraries, when the launch began.
    inputs
        A digest of each thing that many trials depend on, by a phrase that names it.
    spaces
        The same as `cells`, as data and not as text. Read it with `space`.
    compare
        The table that the config asks for.
    """

    id: str
    planned: int
    grid: list[str]
    cells: dict[str, dict[str, str]]
    points: dict[str, int]
    datasets: dict[str, DatasetFacts]
    distances: list[str]
    scoring: dict[str, dict[str, str]]
    measures: dict[str, bool]
    conditions: dict[str, Condition]
    occlusions: dict[str, dict[str, Any]]
    objective: Metric
    test_set: str
    report: str
    fills: dict[str, list[str]] = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)
    # The defaults are what held in formats 1 and 2.
    fitless: list[str] = field(default_factory=lambda: ["robust"])
    labelled: dict[str, dict[str, Any]] = field(
        default_factory=lambda: {"gnmf": {"graph": "supervised"}}
    )
    train_occlusions: list[str] = field(default_factory=list)
    config: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    spaces: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    compare: CompareSettings = field(default_factory=CompareSettings)

    def space(self, cell: str) -> dict[str, Range | Choose]:
        """Return what a search may try on each axis. Formats 1 to 3 did not keep this."""
        return {
            axis: Choose(**given) if "choose" in given else Range(**given)
            for axis, given in self.spaces.get(cell, {}).items()
        }

    def ignores_fit(self, axes: Mapping[str, Any], distance: str) -> bool:
        """Return whether a trial's rates with a distance are the same under any other such fit."""
        masked = self.datasets[axes["dataset"]].masked
        return distance in self.fitless and not (masked or names.repairs(axes))

    def supervised(self, axes: Mapping[str, Any]) -> bool:
        """Return whether a trial's algorithm saw the labels."""
        values = self.labelled.get(axes["algorithm"])
        return values is not None and all(axes.get(axis) == values[axis] for axis in values)

    def metrics(self) -> list[Metric]:
        """Return all that its trials measure, in the order of the columns of results.csv."""
        tested = [
            name for name in self.conditions if self.conditions[name].occlusion != names.TRAIN
        ]
        sides = {names.TEST: tested}
        if self.cells:
            sides[names.VALIDATION] = [names.CLEAN, *self.occlusions] if tested else []
        of_fit = [names.TRAIN] if len(tested) < len(self.conditions) else []
        metrics = []
        for measure, clusters in self.measures.items():
            for side, conditions in sides.items():
                if measure == names.HOLDOUT:
                    pairs = [(names.TRAIN, names.FIT)]
                elif clusters:
                    pairs = [(condition, names.CLUSTERS) for condition in (*conditions, *of_fit)]
                else:
                    pairs = list(itertools.product(conditions, self.distances))
                metrics += [Metric(side, measure, *pair) for pair in pairs]
        return metrics
