"""Turn a point of the plan into a job: its images, its steps and their identities."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from study.config.loading import Config
from study.config.schema import Range, metric_word
from study.planning.jobs import Job
from study.planning.plan import Cell, Point
from tasks import identity, names
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.methods import catalogue
from tasks.methods.hashing import method_digest
from tasks.methods.parameters import Value
from tasks.samples import TEST_STREAM, TRAINING_STREAM, VALIDATION_STREAM, Sample
from tasks.steps import FitStep, ScoreStep, Trial
from tasks.trial import Task

Values = tuple[tuple[tuple[str, Value], ...], ...]


class Division(NamedTuple):
    """A dataset's indices for one seed. Only the steps of a search have `validation` images."""

    train: np.ndarray
    validation: np.ndarray | None
    tests: Mapping[str, np.ndarray]


class Design:
    """A config with its datasets. What trials have in common is worked out once, and shared."""

    def __init__(self, config: Config, datasets: Mapping[str, Dataset]) -> None:
        self.config, self.datasets = config, datasets
        self._algorithms = catalogue.algorithms(config.plugins)
        self._recognisers = catalogue.recognisers(config.plugins)
        measures = [catalogue.measures(config.plugins)[name] for name in config.measures]
        self._measures = {m.name: method_digest(m, config.plugins) for m in measures}
        self._clustered = any(measure.clusters for measure in measures)
        self._scoring = config.blocks[0].scoring
        self.divide = cache(self._divide)
        self._training, self._exams = cache(self._new_training), cache(self._new_exams)
        self._scores = cache(self._new_scores)
        self._check_objective()

    def job(self, point: Point, stage: str = names.GRID, *context: object) -> Job:
        """Return the job of a point. Its identity covers its `context` too."""
        plugins, searching = self.config.plugins, stage == names.SEARCH
        shown = point["dataset"], point["seed"], searching, point["train_occlusion"]
        algorithm, (sample, data) = self._algorithms[point["algorithm"]], self._training(*shown)
        r, values = point.get("r"), {name: point[name] for name in algorithm.parameters}
        fit_id = identity.of_fit(data, algorithm, r, point["seed"], values, plugins)
        fit = FitStep(fit_id, algorithm.name, r, point["seed"], values, sample)
        scoring = tuple(
            tuple((name, point[axis]) for name, axis in self._scoring[distance].items())
            for distance in self.config.distances
        )
        scores, summary = self._scores(shown, point["projection"], scoring)
        trial = Trial(point, fit, scores, self.config.measures, plugins)
        whole = self.datasets[point["dataset"]].digest
        id = identity.digest(point, whole, fit_id, summary, self._measures, stage, *context)
        return Job(id, Task(trial), self.cost(point), stage)

    def cell_id(self, cell: Cell) -> str:
        """Return the identity of a search: of all that decides its points, but for their number."""
        search = self.config.settings.search
        return self.job(cell.axes, names.SEARCH, self.config.objective.metric, search.batch).id

    def cost(self, point: Point) -> float:
        """A sweep multiplies pixels by images by r, and recognition compares pairs of images."""
        count, height, width = self.datasets[point["dataset"]].images.shape
        r = point["r"].high if isinstance(point.get("r"), Range) else point.get("r", 1)
        effort = 10 if point.get("solver") == "gradient" else 1
        return (r + 10) * (height * width + r) * min(count, 3000) * effort

    def conditions(self, name: str, seed: int) -> dict[str, tuple[str, str]]:
        """Return the test set and the occlusion of each of a dataset's conditions."""
        found: dict[str, tuple[str, str]] = {}
        for test_set in self.divide(name, seed, False).tests:
            for occlusion in (names.CLEAN, *self.config.occlusions):
                condition = names.condition(test_set and metric_word(test_set), occlusion)
                if condition in found:
                    raise InputError(f"{name} has two conditions called {condition!r}; rename one")
                found[condition] = test_set, occlusion
        return found

    def _check_objective(self) -> None:
        metric, test_set = self.config.objective
        if test_set:
            known = {name for dataset in self.datasets for name in self.conditions(dataset, 0)}
            if (condition := names.condition(test_set, metric.condition)) not in known:
                raise unknown("condition in search.objective", condition, known)

    def _divide(self, name: str, seed: int, searching: bool) -> Division:
        dataset = self.datasets[name]
        if not searching:
            return Division(dataset.split(seed).train, None, dataset.test_sets(seed))
        whole, share = self.divide(name, seed, False), self.config.settings.search.validation_share
        return Division(*dataset.hold_out(whole.train, share, seed), whole.tests)

    def _new_training(
        self, name: str, seed: int, searching: bool, damage: str
    ) -> tuple[Sample, str]:
        train = self.divide(name, seed, searching).train
        sample = Sample(train, (seed, TRAINING_STREAM), self.config.occlusions.get(damage))
        return sample, identity.of_sample(sample, self.datasets[name], self.config.plugins)

    def _new_exams(
        self, name: str, seed: int, searching: bool, damage: str
    ) -> list[tuple[str, str, Sample, str]]:
        """Return the side, the condition, the sample and its identity, for all that is scored."""
        return [
            (*exam, identity.of_sample(exam[2], self.datasets[name], self.config.plugins))
            for exam in self._samples(name, seed, searching, damage)
        ]

    def _samples(
        self, name: str, seed: int, searching: bool, damage: str
    ) -> Iterator[tuple[str, str, Sample]]:
        division, occlusions = self.divide(name, seed, searching), self.config.occlusions
        for condition, (test_set, occlusion) in self.conditions(name, seed).items():
            indices, stream = division.tests[test_set], (seed, TEST_STREAM)
            yield names.TEST, condition, Sample(indices, stream, None, occlusions.get(occlusion))
        if division.validation is not None:
            # These are training images, so a search sees them only as damaged as the rest.
            shared = division.validation, (seed, VALIDATION_STREAM), occlusions.get(damage)
            yield names.VALIDATION, names.CLEAN, Sample(*shared)
            repeats = self.config.settings.search.repeats
            for condition, painted in occlusions.items():
                yield names.VALIDATION, condition, Sample(*shared, painted, repeats)

    def _new_scores(
        self, shown: tuple[str, int, bool, str], projection: str, scoring: Values
    ) -> tuple[tuple[ScoreStep, ...], str]:
        """Return a trial's scores, and a digest of them and their names, in any order."""
        methods = dict(zip(self.config.distances, map(dict, scoring), strict=True))
        if self._clustered:
            methods[names.CLUSTERS] = {}
        steps = []
        for side, condition, sample, data in self._exams(*shown):
            for distance, values in methods.items():
                method = self._recognisers.get(distance)
                id = identity.of_score(data, projection, method, values, self.config.plugins)
                steps.append(ScoreStep(id, side, condition, distance, values, sample))
        named = sorted((step.side, step.condition, step.distance, step.id) for step in steps)
        return tuple(steps), identity.digest(named)
