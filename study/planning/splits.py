"""Which images a trial is trained on and scored on, and how each set of them is changed."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from study.config.loading import Config
from study.config.schema import metric_word
from tasks import names
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.trial import identity
from tasks.trial.samples import TEST_STREAM, TRAINING_STREAM, VALIDATION_STREAM, Sample


class ImageSets(NamedTuple):
    """The indices of a dataset's images in each set. Only a search has `validation` images."""

    train: np.ndarray
    validation: np.ndarray | None
    tests: Mapping[str, np.ndarray]


class Shown(NamedTuple):
    """A sample of images, with the names under which it is scored, and its identity."""

    side: str
    condition: str
    sample: Sample
    id: str


class Splits:
    """The splits of a study's datasets. Each is worked out once, and shared by its trials.

    Parameters
    ----------
    measures_fit
        Whether the study measures the fit itself, which takes the condition name `train`.
    """

    def __init__(self, config: Config, datasets: Mapping[str, Dataset], measures_fit: bool) -> None:
        self._config, self._datasets, self._measures_fit = config, datasets, measures_fit
        self.sets = cache(self._new_sets)
        self._samples = cache(self._new_samples)

    def samples(self, point: Mapping, searching: bool) -> list[Shown]:
        """Return the training images at a point, and then every sample that is scored there."""
        where = point["dataset"], point["seed"], searching, point.get("classes")
        return self._samples(*where, point["train_occlusion"])

    def conditions(self, name: str, seed: int) -> dict[str, tuple[str, str]]:
        """Return the test set and the occlusion of each of a dataset's test conditions."""
        found: dict[str, tuple[str, str]] = {}
        for test_set in self.sets(name, seed, False).tests:
            for occlusion in (names.CLEAN, *self._config.occlusions):
                condition = names.condition(test_set and metric_word(test_set), occlusion)
                if condition in found or (condition == names.TRAIN and self._measures_fit):
                    raise InputError(f"{name} has two conditions called {condition!r}; rename one")
                found[condition] = test_set, occlusion
        return found

    def _new_sets(
        self, name: str, seed: int, searching: bool, classes: int | None = None
    ) -> ImageSets:
        """Split a dataset, or so many of its `classes`. A search holds out validation images."""
        dataset = self._datasets[name]
        if not searching:
            return ImageSets(
                dataset.split(seed, classes).train, None, dataset.test_sets(seed, classes)
            )
        whole = self.sets(name, seed, False, classes)
        if not whole.tests:  # Its objective is a measure of the fit itself.
            return whole
        share = self._config.settings.search.validation_share
        return ImageSets(*dataset.hold_out(whole.train, share, seed), whole.tests)

    def _new_samples(
        self, name: str, seed: int, searching: bool, classes: int | None, damage: str
    ) -> list[Shown]:
        sets, occlusions = self.sets(name, seed, searching, classes), self._config.occlusions
        train = Sample(sets.train, (seed, TRAINING_STREAM), occlusions.get(damage))
        found = [(names.TEST, names.TRAIN, train)]
        for condition, (test_set, occlusion) in self.conditions(name, seed).items():
            sample = Sample(
                sets.tests[test_set], (seed, TEST_STREAM), None, occlusions.get(occlusion)
            )
            found.append((names.TEST, condition, sample))
        if sets.validation is not None:
            # These are training images, so a search sees them only as damaged as the rest.
            shared = sets.validation, (seed, VALIDATION_STREAM), train.damage
            found.append((names.VALIDATION, names.CLEAN, Sample(*shared)))
            repeats = self._config.settings.search.repeats
            for condition, painted in occlusions.items():
                found.append((names.VALIDATION, condition, Sample(*shared, painted, repeats)))
        dataset, plugins = self._datasets[name], self._config.plugins
        return [
            Shown(side, condition, sample, identity.of_sample(sample, dataset, plugins))
            for side, condition, sample in found
        ]
