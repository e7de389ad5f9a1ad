"""Turn a point of the plan into a trial: its images, its fit and scores, and their identities.

An identity is a hash of everything that decides a result, so a result that is stored under it can
be reused. The identities follow the pipeline's list of steps, and so none can be left out.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from study.config.loading import Config
from study.config.schema import Choose, Range
from study.planning.plan import Cell, Point
from study.planning.splits import Shown, Splits
from tasks import names
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.factorization.fitting import check_settings
from tasks.feature_extraction.extraction import check_maskable
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.hashing import source_digest
from tasks.pipeline.steps import FITTED_STEPS, PREPARATIONS, STEPS, PipelineStep, axes_of
from tasks.trial import identity
from tasks.trial.identity import digest
from tasks.trial.samples import TRAINING_STREAM
from tasks.trial.steps import (
    DECLINED_PROJECTION,
    FitStep,
    ScoreStep,
    Trial,
    named_steps,
    sees_labels,
)

FRESH_START = 2**32
"""Added to the seed of a refit that must not repeat its search. No config's seed is so large."""

_IMAGE_STEPS = tuple(step for step in STEPS if step.changes_images)


class Design:
    """A config with its datasets. What trials have in common is worked out once, and shared.

    Parameters
    ----------
    salt
        Part of every identity, so that another salt computes the study afresh.
    """

    def __init__(self, config: Config, datasets: Mapping[str, Dataset], salt: str = "") -> None:
        self.config, self.datasets, self.salt = config, datasets, salt
        self._axes = config.blocks[0].scoring
        self._algorithms = catalogue.algorithms(config.plugins)
        self._recognisers = catalogue.recognisers(config.plugins)
        known = catalogue.measures(config.plugins)
        measures = [known[name] for name in config.measures if name != names.HOLDOUT]
        self.clustered = any(measure.clusters for measure in measures)
        self._code = cache(lambda kind, name: identity.of_method(kind, name, config.plugins))
        self._measures = {measure.name: self._code("measure", measure.name) for measure in measures}
        self.splits = Splits(config, datasets, self.measures_fit)
        self._check_objective()

    def trial(self, point: Point, stage: str = names.GRID, *context: object) -> Trial:
        """Return the trial at a point. Its identity covers its `context` too.

        Raises
        ------
        InputError
            If the point's methods can't work together, so that the plan is refused at once.
        """
        steps = named_steps(point, self._axes)
        self._check_methods(point, steps)
        method_ids = {axis: self._identify(axis, step) for axis, step in steps.items()}
        train, *shown = self.splits.samples(point, stage == names.SEARCH)
        fit = self._fit(point, stage, steps, method_ids, train)
        if self.clustered:
            shown += [train._replace(side=side) for side in names.sides(stage)]
        scores = tuple(self._scores(point, method_ids, fit, shown))

        named = sorted((s.side, s.condition, s.distance, s.id) for s in scores)
        data = self.datasets[point["dataset"]].digest
        measuring = self._measures, source_digest("tasks.trial.result")
        id = digest(point, data, fit.id, named, measuring, stage, *context)
        measures, plugins = self.config.measures, self.config.plugins
        return Trial(id, point, steps, fit, scores, measures, plugins, self.cost(point), stage)

    def cell_id(self, cell: Cell) -> str:
        """Return the identity of a search: of all that decides its points, but for their number."""
        search, objective = self.config.settings.search, self.config.objective.metric
        if objective.measure == names.HOLDOUT and not self._can_mask(cell.axes["algorithm"]):
            raise InputError(
                f"{cell.axes['algorithm']} can't leave entries out of its fit, so it has no "
                f"{names.HOLDOUT} to search by; use nmf, nmfsc or modnmf"
            )
        return self.trial(cell.axes, names.SEARCH, objective, search.batch).id

    def inputs(self) -> dict[str, str]:
        """Return a digest of each thing that many trials depend on, by a phrase that names it."""
        ours = source_digest("tasks.trial.fit_step", "tasks.trial.score_step")
        found = {"the code of nmf-study": ours, "the salt of --fresh": self.salt}
        for name, dataset in self.datasets.items():
            found[f"the images of {name}"] = dataset.digest
        for method in catalogue.declared(self.config.plugins):
            phrase = f"the code, data or libraries of {method.name}"
            found[phrase] = self._code(method.kind, method.name)
        return found

    def cost(self, point: Point) -> float:
        """Guess a trial's duration, in no particular unit. It only decides which runs first.

        A sweep multiplies pixels by images by r, and recognition costs about ten components more.
        """
        count, height, width = self.datasets[point["dataset"]].images.shape[:3]
        r = point.get("r", 1)
        if isinstance(r, Range):
            r = r.high
        elif isinstance(r, Choose):
            r = max(value or 1 for value in r.choose)
        effort = 10 if point.get("solver") in ("gradient", "published") else 1
        return (r + 10) * (height * width + r) * min(count, 3000) * effort

    @property
    def measures_fit(self) -> bool:
        """Whether the study measures the fit itself, under the condition `train`."""
        return self.clustered or names.HOLDOUT in self.config.measures

    def _fit(
        self,
        point: Point,
        stage: str,
        steps: Mapping[str, Step],
        method_ids: Mapping[str, str],
        train: Shown,
    ) -> FitStep:
        seed = point["seed"]
        if stage == names.BEST and self.config.objective.metric.condition == names.TRAIN:
            # The search chose by a measure of this very fit, so its best value is partly luck.
            seed += FRESH_START
        holdout = self._holds_out(point)
        clustered = self.clustered and self._any_learns(PREPARATIONS, point)
        labelled = point.get("labelled") if sees_labels(steps, self.config.plugins) else None
        methods = [method_ids.get(axis) for axis in axes_of(FITTED_STEPS)]
        code = source_digest("tasks.trial.fit_step"), self.salt
        id = digest(train.id, methods, seed, holdout, clustered, labelled, code)
        return FitStep(id, train.id, train.sample, seed, holdout, clustered)

    def _scores(
        self, point: Point, method_ids: Mapping[str, str], fit: FitStep, shown: list[Shown]
    ) -> Iterator[ScoreStep]:
        """Yield a trial's scores. One that ignores the fit has the same identity under each fit."""
        repairs = names.repairs(point) or self.datasets[point["dataset"]].hidden is not None
        code = source_digest("tasks.trial.score_step"), self.salt
        changed = [method_ids[axis] for axis in axes_of(_IMAGE_STEPS)]
        unlabelled = fit.clustered and self._any_learns(_IMAGE_STEPS, point)
        gallery = digest(fit.images, repairs and fit.id, changed, unlabelled, point["seed"], code)

        # Each of these is by whether the score reads the fit.
        pipelines = {False: gallery, True: digest(gallery, fit.id, method_ids)}
        preparations = {}
        for reads_fit, steps in (False, _IMAGE_STEPS), (True, PREPARATIONS):
            learned_from = (gallery, fit.clustered) if self._any_learns(steps, point) else None
            methods = [method_ids[axis] for axis in axes_of(steps)]
            preparations[reads_fit] = digest(methods, learned_from, code)

        classifiers = {}
        for name in self.config.distances:
            step = Step(name, {key: point[axis] for key, axis in self._axes[name].items()})
            reads_fit = repairs or self._recognisers[name].reads_fit
            classifiers[self._identify("distance", step)] = step, reads_fit
        clustering = {names.CLUSTERS: (Step(names.CLUSTERS), True)} if self.clustered else {}
        for side, condition, sample, images in shown:
            is_training = sample.stream[1] == TRAINING_STREAM
            own = clustering if is_training else classifiers | clustering
            for method, (step, reads_fit) in own.items():
                pipeline, prepared = pipelines[reads_fit], digest(images, preparations[reads_fit])
                id = digest(pipeline, images, method, condition == names.TRAIN)
                yield ScoreStep(id, pipeline, prepared, reads_fit, side, condition, step, sample)
        if catalogue.find("projection", point["projection"], self.config.plugins).repairs:
            id, step = digest(pipelines[True], DECLINED_PROJECTION), Step(DECLINED_PROJECTION)
            one_image = replace(fit.sample, indices=fit.sample.indices[:1])
            yield ScoreStep(id, pipelines[True], id, True, "", names.TRAIN, step, one_image)

    def _any_learns(self, steps: Iterable[type[PipelineStep]], point: Point) -> bool:
        """Return whether any of these steps depends on the training images, at this point."""
        return any(step(point, plugins=self.config.plugins).learns for step in steps)

    def _holds_out(self, point: Point) -> bool:
        return names.HOLDOUT in self.config.measures and self._can_mask(point["algorithm"])

    def _can_mask(self, algorithm: str) -> bool:
        return "mask" in self._algorithms[algorithm].asks

    def _identify(self, kind: str, step: Step) -> str:
        return digest(step.method, step.values, self._code(kind, step.method))

    def _check_methods(self, point: Point, steps: Mapping[str, Step]) -> None:
        """Refuse methods that would fail together in every trial, whatever the images show."""
        plugins, (name, values) = self.config.plugins, steps["algorithm"]
        masked = self.datasets[point["dataset"]].hidden is not None
        masked = masked or point.get("loss") == "masked"
        if masked:
            check_maskable(catalogue.find("features", point["features"], plugins))
        options: dict[str, Iterable[object]] = {
            key: value.choose if isinstance(value, Choose) else [value]
            for key, value in values.items()
        }
        if "loss" in steps:
            options["loss"] = [catalogue.find("loss", point["loss"], plugins)]
        for combination in itertools.product(*options.values()):
            chosen = dict(zip(options, combination, strict=True))
            check_settings(self._algorithms[name], chosen, masked)
            if self._holds_out(point):
                try:
                    check_settings(self._algorithms[name], chosen, masked=True)
                except InputError as error:
                    raise InputError(f"{names.HOLDOUT} masks some entries, but {error}") from None

    def _check_objective(self) -> None:
        metric, test_set = self.config.objective
        if not test_set:
            return
        known = {name for data in self.datasets for name in self.splits.conditions(data, 0)}
        if (condition := names.condition(test_set, metric.condition)) not in known:
            raise unknown("condition in search.objective", condition, known)
