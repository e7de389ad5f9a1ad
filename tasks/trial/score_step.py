"""A trial's scores: the label that each image of a sample is given."""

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
from tasks.pipeline.steps import PREPARATIONS, STEPS, Classify, Extract, Factorize
from tasks.trial import artifacts
from tasks.trial.artifacts import Score
from tasks.trial.samples import Block, with_mask
from tasks.trial.steps import DECLINED_PROJECTION, Memo, Part, ScoreStep, Trial


class Scorer:
    """Computes the scores that share a pipeline. Parts in a row share their images and codes.

    Parameters
    ----------
    score
        Any one of those scores.
    factors
        The files of the trial's fit.
    """

    def __init__(
        self,
        trial: Trial,
        score: ScoreStep,
        factors: Mapping[str, bytes],
        dataset: Dataset,
        memo: Memo,
    ) -> None:
        self._trial, self._dataset, self._memo = trial, dataset, memo
        self._training = trial.fit.sample.training(dataset, trial.plugins)
        self._methods, self._learned = trial.steps, artifacts.unpack_states(factors)
        if not score.reads_fit:
            kept = {step.name: trial.steps[step.name] for step in STEPS if step.changes_images}
            self._methods, self._learned = {**kept, Extract.name: Step(grey)}, {Factorize.name: {}}
        self._pipeline = self._fit({})
        self._with_own_gallery: dict[str, Pipeline] = {}
        self._last_run: tuple[object, np.ndarray] | None = None
        self._last_batch: tuple[object, Batch] | None = None

    def compute(self, part: Part) -> Score:
        """Return the labels of one part."""
        score, block = part
        if score.distance == DECLINED_PROJECTION:
            return Score(np.array([self._pipeline.train.basis.declined], int), np.array([-1]))
        if block is None:
            return self._cluster(score)
        pipeline = self._pipeline
        if catalogue.find(Classify.kind, score.distance, pipeline.plugins).align:
            if score.distance not in self._with_own_gallery:
                fitted = self._fit({Classify.name: score.classifier})
                self._with_own_gallery[score.distance] = fitted
            pipeline = self._with_own_gallery[score.distance]
        found, _ = pipeline.classify(self._test(score, block), score.classifier)
        return Score(found.label, found.index)

    def _fit(self, classifier: Mapping[str, Step]) -> Pipeline:
        """Return the trial's pipeline. Only what its stored fit does not hold is learned."""
        trial, (images, labels, _) = self._trial, self._training
        return Pipeline.fit(
            images,
            labels,
            {**self._methods, **classifier},
            labels_seen=trial.labels_seen(labels),
            learned=self._learned,
            memory=self._memo.for_images(trial.fit.images),
            seed=trial.axes["seed"],
            plugins=trial.plugins,
        )

    def _cluster(self, score: ScoreStep) -> Score:
        """Label each image with its cluster. There are as many as the sample has classes."""
        pipeline, sample = self._pipeline, score.sample
        if score.condition != names.TRAIN:
            each = (self._test(score, block).codes for block in sample.blocks(self._dataset))
            codes = np.concatenate(list(each))
        else:
            codes = pipeline.train.codes if pipeline.H is None else pipeline.H.T.astype(float)
        classes = len(np.unique(self._dataset.labels[sample.indices]))
        labels = cluster(codes, classes, np.random.default_rng(self._trial.fit.seed))
        return Score(labels, np.full(len(codes), -1))

    def _test(self, score: ScoreStep, block: Block) -> Batch:
        """Return a block of the score's images, as a classifier sees them."""
        pipeline, key = self._pipeline, (score.prepared, block)
        if self._last_batch is None or self._last_batch[0] != key:

            def prepare() -> Batch:
                return pipeline.prepare(self._shown(score, block))

            # With only the default steps, preparing is too quick to be worth the memory.
            costly = any(pipeline.step(s.name).method.value != s.default for s in PREPARATIONS)
            prepared = self._memo.get(key, prepare) if costly else prepare()
            self._last_batch = key, pipeline.project(prepared)
        return self._last_batch[1]

    def _shown(self, score: ScoreStep, block: Block) -> np.ndarray:
        """Return a block's images under their condition, with any mask that the user gave."""
        dataset, sample = self._dataset, score.sample
        key = score.prepared, block.repeat, block.run
        if self._last_run is None or self._last_run[0] != key:
            painted = sample.shown(dataset, self._trial.plugins, block.run, block.repeat)
            self._last_run = key, painted
        indices = sample.runs(dataset)[block.run][block.rows]
        return with_mask(self._last_run[1][block.rows], dataset, indices)
