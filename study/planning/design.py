"""Turn a point of the plan into a trial: its images, its steps and their identities."""

from collections.abc import Iterator, Mapping
from functools import cache

from study.config.loading import Config
from study.config.schema import Range
from study.planning.plan import Cell, Point
from study.planning.splits import Shown, Splits
from tasks import names
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.hashing import source_digest
from tasks.trial import identity
from tasks.trial.identity import digest
from tasks.trial.samples import TRAINING_STREAM
from tasks.trial.steps import FitStep, ScoreStep, Trial, named_steps


class Design:
    """A config with its datasets. What trials have in common is worked out once, and shared.

    Args:
        salt: Part of every identity, so that another one computes the study afresh.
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
        """Return the trial at a point. Its identity covers its `context` too."""
        searching, steps = stage == names.SEARCH, named_steps(point, self._axes)
        ids = {kind: self._identify(kind, step) for kind, step in steps.items()}
        train, *shown = self.splits.samples(point, searching)
        prepared = digest(
            train.id, ids["features"], source_digest("tasks.trial.fit_step"), self.salt
        )
        holdout = names.HOLDOUT in self.config.measures and self._can_mask(point["algorithm"])
        fit_id = digest(prepared, ids["algorithm"], ids.get("loss"), point["seed"], holdout)
        fit = FitStep(fit_id, prepared, train.sample, holdout)

        if self.clustered:
            shown += [train._replace(side=side) for side in names.sides(stage)]
        scores = tuple(self._scores(point, ids, fit_id, train.id, shown))
        named = sorted((s.side, s.condition, s.distance, s.id) for s in scores)
        data, measuring = (
            self.datasets[point["dataset"]].digest,
            source_digest("tasks.trial.result"),
        )
        id = digest(point, data, fit_id, named, self._measures, measuring, stage, *context)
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
        methods = [(method.kind, method.name) for method in catalogue.declared(self.config.plugins)]
        return {
            "the code of nmf-study": source_digest(
                "tasks.trial.fit_step", "tasks.trial.score_step"
            ),
            "the salt of --fresh": self.salt,
            **{f"the images of {name}": data.digest for name, data in self.datasets.items()},
            **{f"the code, data or libraries of {n}": self._code(kind, n) for kind, n in methods},
        }

    def cost(self, point: Point) -> float:
        """A sweep multiplies pixels by images by r, and recognition compares pairs of images."""
        count, height, width = self.datasets[point["dataset"]].images.shape[:3]
        r = point["r"].high if isinstance(point.get("r"), Range) else point.get("r", 1)
        effort = 10 if point.get("solver") == "gradient" else 1
        return (r + 10) * (height * width + r) * min(count, 3000) * effort

    @property
    def measures_fit(self) -> bool:
        """Whether the study has the condition `train`."""
        return self.clustered or names.HOLDOUT in self.config.measures

    def _can_mask(self, algorithm: str) -> bool:
        return "mask" in self._algorithms[algorithm].asks

    def _identify(self, kind: str, step: Step) -> str:
        return digest(step.method, step.values, self._code(kind, step.method))

    def _scores(
        self, point: Point, ids: Mapping[str, str], fit: str, train: str, shown: list[Shown]
    ) -> Iterator[ScoreStep]:
        """Yield a trial's scores. One that ignores the fit has one identity under every fit."""
        repairs = names.repairs(point) or self.datasets[point["dataset"]].hidden is not None
        code = source_digest("tasks.trial.score_step"), self.salt
        images = digest(train, fit if repairs else None, ids["align"], point["seed"], code)
        fitted = digest(images, fit, ids["projection"])
        classifiers = {}
        for name in self.config.distances:
            step = Step(name, {key: point[axis] for key, axis in self._axes[name].items()})
            reads = repairs or self._recognisers[name].reads_fit
            classifiers[self._identify("distance", step)] = step, reads
        clustering = {names.CLUSTERS: (Step(names.CLUSTERS), True)} if self.clustered else {}
        for side, condition, sample, data in shown:
            own = clustering if sample.stream[1] == TRAINING_STREAM else classifiers | clustering
            for method, (step, reads) in own.items():
                pipeline = fitted if reads else images
                aligned = images if point["align"] else None
                prepared = digest(data, aligned, ids["features"] if reads else None, code)
                id = digest(pipeline, data, method, condition == names.TRAIN)
                yield ScoreStep(id, pipeline, prepared, reads, side, condition, step, sample)

    def _check_objective(self) -> None:
        metric, test_set = self.config.objective
        if test_set:
            known = {
                name for dataset in self.datasets for name in self.splits.conditions(dataset, 0)
            }
            if (condition := names.condition(test_set, metric.condition)) not in known:
                raise unknown("condition in search.objective", condition, known)
