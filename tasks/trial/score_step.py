"""The score: the label that each image of a sample is given."""

from collections.abc import Mapping

import numpy as np

from tasks import names
from tasks.classification.batch import Batch
from tasks.classification.clustering import cluster
from tasks.data.dataset import Dataset
from tasks.feature_extraction.grey import grey
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.pipeline import Pipeline
from tasks.trial import artifacts
from tasks.trial.artifacts import Score
from tasks.trial.samples import Block
from tasks.trial.steps import Memo, Part, ScoreStep, Trial


class Scorer:
    """Computes the scores that share a pipeline. Parts in a row share their images and codes.

    Args:
        score: Any one of them.
        factors: The files of the trial's fit.
    """

    def __init__(
        self,
        trial: Trial,
        score: ScoreStep,
        factors: Mapping[str, bytes],
        dataset: Dataset,
        memo: Memo,
    ) -> None:
        self._dataset, self._memo = dataset, memo
        self._run: tuple[object, np.ndarray] | None = None
        self._batch: tuple[object, Batch] | None = None
        images, labels, _ = trial.fit.sample.training(dataset, trial.plugins)
        steps = dict(trial.steps)
        if not score.reads_fit:
            steps, factors = {"align": steps["align"], "features": Step(grey)}, {}
        features = catalogue.step("features", *steps["features"], trial.plugins)
        more = {"seed": trial.axes["seed"], "plugins": trial.plugins}
        if not features.method.pictorial:
            more["extracted"] = memo.features(trial.fit, features, images).array
        fit = artifacts.unpack_fit(factors)
        self._pipeline = Pipeline.from_fit(fit, images, labels, steps, **more)
        self._costly = not features.method.pictorial or trial.axes["align"]

    def compute(self, part: Part) -> Score:
        score, block = part
        if block is None:
            return self._cluster(score)
        found, _ = self._pipeline.classify(self._test(score, block), score.classifier)
        return Score(found.label, found.index)

    def _cluster(self, score: ScoreStep) -> Score:
        """Label each image with its cluster, of as many as the sample has classes."""
        pipeline, sample = self._pipeline, score.sample
        if score.condition != names.TRAIN:
            each = (self._test(score, block).codes for block in sample.blocks(self._dataset))
            codes = np.concatenate(list(each))
        else:
            codes = pipeline.train.codes if pipeline.H is None else pipeline.H.T.astype(float)
        classes = len(np.unique(self._dataset.labels[sample.indices]))
        labels = cluster(codes, classes, np.random.default_rng(pipeline.seed))
        return Score(labels, np.full(len(codes), -1))

    def _test(self, score: ScoreStep, block: Block) -> Batch:
        dataset, pipeline = self._dataset, self._pipeline
        key = score.prepared, block
        if self._batch is None or self._batch[0] != key:

            def prepare() -> tuple[np.ndarray, np.ndarray]:
                return pipeline.prepare(self._shown(score, block))

            images, features = self._memo.get(key, prepare) if self._costly else prepare()
            indices = score.sample.runs(dataset)[block.run][block.rows]
            hidden = None if dataset.hidden is None else dataset.hidden[indices]
            masked = hidden is not None and hidden.any()
            self._batch = key, pipeline.project(images, features, hidden if masked else None)
        return self._batch[1]

    def _shown(self, score: ScoreStep, block: Block) -> np.ndarray:
        key = score.prepared, block.repeat, block.run
        if self._run is None or self._run[0] != key:
            plugins = self._pipeline.plugins
            self._run = key, score.sample.shown(self._dataset, plugins, block.run, block.repeat)
        return self._run[1][block.rows]
