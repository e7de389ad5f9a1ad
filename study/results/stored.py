"""Read back one trial: its labels, its factors and the images that it was shown."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from study.tracking import format_1
from study.tracking.records import Launch, Record, Unavailable
from study.tracking.store import UNTRUSTED, Store
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.factorization.fit import Fit
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.parameters import Value
from tasks.methods.plugins import Plugin
from tasks.models.model import Model
from tasks.pipeline import Pipeline
from tasks.trial import artifacts
from tasks.trial.artifacts import Details, Labelled
from tasks.trial.samples import TEST_STREAM, TRAINING_STREAM, Sample, Training
from tasks.trial.steps import named_steps


@dataclass(frozen=True)
class Repairs:
    """Training images. `trust`, which has no channels, is None where the loss weighs nothing."""

    damaged: np.ndarray
    trust: np.ndarray | None
    repaired: np.ndarray


@dataclass(frozen=True, eq=False)
class StoredTrial:
    """A finished trial of a launch. `key` is that of its dataset, and `plugins` may be run."""

    store: Store
    launch: Launch
    record: Record
    key: str
    plugins: tuple[Plugin, ...]

    @cached_property
    def details(self) -> Details:
        if self.record.launch is None:
            return format_1.details(self.store, self.record)
        return Details.unpack(self.store.artifact(self.record, artifacts.DETAILS))

    @cached_property
    def tested(self) -> list[Labelled]:
        """Its scores on test images, without the clusterings."""
        scores = self.details.scores
        return [s for s in scores if s.side == names.TEST and s.distance != names.CLUSTERS]

    @property
    def dataset(self) -> Dataset:
        return self.store.dataset(self.key)

    def fit(self) -> Fit:
        """Return the fit, with the points of its curves that were kept. Raw pixels have no W."""
        if self.record.launch is None:
            fit = format_1.factors(self.store, self.record)
        else:
            wanted = [] if self._is_pixels else [artifacts.BASIS, artifacts.CODES]
            fit = artifacts.unpack_fit({n: self.store.artifact(self.record, n) for n in wanted})
        metrics, errors, objective = self.details.summary
        return replace(
            fit,
            errors=np.array(list(errors.values())),
            objective=np.array(list(objective.values())),
            converged=bool(metrics["converged"]) if "converged" in metrics else None,
        )

    def basis_images(self) -> np.ndarray:
        """Return W's columns as pictures, count by height by width by one channel or three."""
        return artifacts.basis_images(self.fit().W, self.pipeline().train.features.shape[1:])

    def correct(self) -> dict[tuple[str, str], np.ndarray]:
        reach = self.launch.datasets[self.record.axes["dataset"]].tolerance
        return {(s.condition, s.distance): np.abs(s.label - s.truth) <= reach for s in self.tested}

    def predictions(self) -> pd.DataFrame:
        scores, correct = self.tested, self.correct()
        image, truth, label, match = np.hstack(
            [(s.image, s.truth, s.label, s.match) for s in scores]
        )
        match = np.where(match < 0, -1, self.details.train[match])
        try:
            images, classes = self.dataset.names, self.dataset.classes
        except Unavailable:  # Names are as private as the images.
            images = tuple(f"image {k}" for k in range(max(image.max(), match.max()) + 1))
            classes = tuple(f"class {k}" for k in range(max(truth.max(), label.max()) + 1))
        if self.record.launch is None and self.dataset.tolerance:
            label[:] = format_1.UNKNOWN
        sizes = [len(score.image) for score in scores]
        return pd.DataFrame(
            {
                "image": _named(image, images),
                "condition": np.repeat([score.condition for score in scores], sizes),
                "distance": np.repeat([score.distance for score in scores], sizes),
                "truth": _named(truth, classes),
                "label": _named(label, classes),
                "correct": np.concatenate(list(correct.values())),
                "match": _named(match, images),
                "image_index": image,
                "match_index": match,
            }
        )

    def shown(self, condition: str, places: ArrayLike | None) -> np.ndarray:
        indices = {score.condition: score.image for score in self.tested}
        if condition not in indices:
            raise unknown("condition", condition, indices)
        occlusion = self._occlusion(self.launch.conditions[condition].occlusion)
        sample = Sample(
            indices[condition], (self.record.axes["seed"], TEST_STREAM), None, occlusion
        )
        every = np.arange(len(sample.indices))
        return sample.at(
            every if places is None else every[np.asarray(places)], self.dataset, self.plugins
        )

    def repairs(self) -> Repairs:
        damaged, fit = self._training().images[:], self.fit()
        trust = None
        pipeline = self.pipeline()
        if fit.trust is not None and pipeline.extracted is None:
            trust = fit.trust.T.reshape(*damaged.shape[:3], -1).mean(axis=3)
        return Repairs(damaged, trust, np.asarray(pipeline.images))

    def pipeline(self, distance: str | None = None) -> Pipeline:
        """Return the trial's pipeline, ending in one of its distances or classifiers."""
        axes, (images, labels, _) = self.record.axes, self._training()
        steps = named_steps(axes, self.launch.scoring)
        if distance is not None:
            steps["classifier"] = Step(distance, self._parameters(distance))
        # A distance of the user's is looked up only when it runs, so its plugin may come later.
        needed = {f"features {axes.get('features')}"}
        if distance in catalogue.recognisers():
            needed |= {f"distance {distance}", f"classifier {distance}"}
        if not self.plugins and (lost := needed & set(self.launch.own)):
            raise Unavailable(f"cannot run the {min(lost)} without its plugin: {UNTRUSTED}")
        more = {"seed": axes["seed"], "plugins": self.plugins}
        return Pipeline.from_fit(self.fit(), images, labels, steps, **more)

    def model(self, distance: str, *, whole_gallery: bool) -> Model:
        """Return the pipeline that the trial scored, or the same basis with every image in it."""
        measured = self.launch.distances
        if distance not in measured:
            raise unknown("distance", distance, measured)
        dataset, pipeline, rows = self.dataset, self.pipeline(distance), self.details.train
        about: dict[str, object] = {"study": self.store.name, "run_id": self.record.run_id}
        if whole_gallery:  # Its rates were measured on images that are now in the gallery.
            others = np.setdiff1d(np.arange(len(dataset.labels)), rows)
            pipeline = replace(pipeline, H=None).add(dataset.images[others], dataset.labels[others])
            rows = np.concatenate([rows, others])
        else:
            own = (metric.name for metric in self.launch.metrics() if metric.distance == distance)
            about |= {
                name: self.record.metrics[name] for name in own if name in self.record.metrics
            }
        files = tuple(dataset.names[index] for index in rows)
        return Model(pipeline, dataset.classes, files, dataset.scale, about, self.launch.own)

    @property
    def _is_pixels(self) -> bool:
        return (
            self.record.axes["algorithm"] == "pixels" and "algorithm pixels" not in self.launch.own
        )

    def _parameters(self, distance: str) -> dict[str, Value]:
        axes = self.record.axes
        if distance in self.launch.scoring:
            return {name: axes[axis] for name, axis in self.launch.scoring[distance].items()}
        # In format 1, each axis had its parameter's name.
        method = catalogue.recognisers(self.plugins).get(distance)
        return {name: axes.get(name) for name in (method.parameters if method else axes)}

    def _training(self) -> Training:
        axes = self.record.axes
        damage = self._occlusion(axes.get("train_occlusion", names.CLEAN))
        sample = Sample(self.details.train, (axes["seed"], TRAINING_STREAM), damage)
        return sample.training(self.dataset, self.plugins)

    def _occlusion(self, name: str) -> Occlusion | None:
        if name == names.CLEAN:
            return None
        members = self.launch.fills.get(name, [])
        pictures = self.store.launch_files(self.launch.id, f"fills/{name}", members)
        untrusted = Unavailable(f"cannot paint {name} without its plugin: {UNTRUSTED}")
        try:
            occlusion = Occlusion.restore(self.launch.occlusions[name], pictures, self.plugins)
            methods = occlusion.methods(self.plugins)
        except InputError:
            raise untrusted from None
        if not self.plugins and any(f"{m.kind} {m.name}" in self.launch.own for m in methods):
            raise untrusted
        return occlusion


def _named(indices: np.ndarray, known: tuple[str, ...]) -> np.ndarray:
    """Look up names. A negative index has none."""
    return np.array([*known, None], object)[np.maximum(indices, -1)]
