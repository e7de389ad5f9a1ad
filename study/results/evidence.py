"""What a verdict rests on: the labels that the trials stored, and the measures of labels."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import cachetools
import numpy as np

from study.results.ranked import Answers, Setting
from study.tracking.records import Launch, Record, Unavailable
from tasks import names
from tasks.methods import catalogue
from tasks.methods.plugins import Plugin
from tasks.trial.artifacts import Labelled

_LABELS_IN_MEMORY = 16_000_000
"""Each takes 16 bytes. Past this many, the trials that a row picks are read a second time."""


class StoredLabels:
    """Reads each trial's labels once, however many rows and tables need them.

    Parameters
    ----------
    read
        Returns a trial's scores on test images, or raises `Unavailable`.
    plugins
        The plugins that may be run.
    """

    def __init__(
        self,
        launch: Launch,
        records: Iterable[Record],
        read: Callable[[Record], Sequence[Labelled]],
        plugins: tuple[Plugin, ...] = (),
    ) -> None:
        self.launch, self._read, self._plugins = launch, read, plugins
        self._searched_fits = {
            (record.cell, record.number): record.fit
            for record in records
            if record.stage == names.SEARCH
        }
        in_memory: cachetools.LRUCache = cachetools.LRUCache(_LABELS_IN_MEMORY, _count_labels)
        self._scores = cachetools.cached(in_memory, key=lambda record: record.id)(self._by_name)
        self._groups = cache(lambda dataset: np.array(launch.datasets[dataset].groups or ()))
        self.function = cache(self._function)

    def is_by_image(self, measure: str) -> bool:
        """Return whether a measure can be taken on any part of the test images."""
        return measure != names.HOLDOUT and not self.launch.measures[measure]

    def is_stale(self, record: Record) -> bool:
        """Return whether a search's refit only repeats its best step, as before release 0.4."""
        step = record.cell, record.number
        return record.stage == names.BEST and self._searched_fits.get(step, "") == record.fit

    def answers(self, record: Record, condition: str, distance: str) -> Answers:
        """Return the labels that a trial gave, or raise `Unavailable`."""
        score, dataset = self._scores(record)[condition, distance], record.axes["dataset"]
        label, groups = score.label, self._groups(dataset)
        if tolerance := self.launch.datasets[dataset].tolerance:
            label = np.where(np.abs(label - score.truth) <= tolerance, score.truth, label)
        return Answers(groups[score.image] if len(groups) else score.image, score.truth, label)

    @staticmethod
    def metric(setting: Setting, condition: str, measure: str) -> str:
        """Return the name under which a setting's trials logged a measure."""
        return names.Metric(names.TEST, measure, condition, setting.distance).name

    def _function(self, measure: str) -> Callable[[np.ndarray, np.ndarray], float]:
        if measure == names.RATE:
            return lambda truth, label: float(np.mean(truth == label))
        if f"measure {measure}" in self.launch.own and not self._plugins:
            raise Unavailable(f"the plugin of the measure {measure}, which is not trusted")
        return catalogue.measures(self._plugins)[measure]

    def _by_name(self, record: Record) -> dict[tuple[str, str], Labelled]:
        return {(score.condition, score.distance): score for score in self._read(record)}


def _count_labels(scores: dict[tuple[str, str], Labelled]) -> int:
    return sum(len(score.label) for score in scores.values())
