"""Read back one trial: its labels, its factors and the images that it was shown."""

from dataclasses import dataclass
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
from tasks.models.model import Model, image_hashes
from tasks.pipeline import Pipeline
from tasks.pipeline.steps import PREPARATIONS, Classify, Factorize, State, factors_of
from tasks.trial import artifacts
from tasks.trial.artifacts import Details, Labelled
from tasks.trial.samples import TEST_STREAM, TRAINING_STREAM, Sample, Training, with_mask
from tasks.trial.steps import named_steps, prepared_without


@dataclass(frozen=True)
class Repairs:
    """A trial's training images, in the order of the columns of its H.

    That is the order in which you gave them. Each image is in its own pose, as it was given.

    Attributes
    ----------
    damaged : ndarray
        The images as the trial got them, after any `train_occlusion`.
    trust : ndarray of shape (count, height, width), or None
        How far the fit relied on each pixel, from 0 to 1. None if it relied on all alike.
    repaired : ndarray
        The images, with what the fit did not trust filled in from WH.
    labels : ndarray of str
        The class of each image.
    names : ndarray of str
        The file or the row of each image.

    Examples
    --------
    >>> trial = results.table.query("algorithm == 'nmf'")["trial"].iloc[0]
    >>> training = results.training(trial)
    >>> len(training.labels) == len(training.names) == results.fit(trial).H.shape[1]
    True
    """

    damaged: np.ndarray
    trust: np.ndarray | None
    repaired: np.ndarray
    labels: np.ndarray
    names: np.ndarray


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

    @cached_property
    def order(self) -> np.ndarray:
        """What puts `details.train` into the order in which the user gave the images."""
        return np.argsort(self.dataset.given_order[self.details.train], kind="stable")

    @property
    def labels(self) -> np.ndarray:
        """For each column of H, its image's class, as an index into the dataset's classes."""
        return self.dataset.labels[self.details.train[self.order]]

    def fit(self) -> Fit:
        """Return the fit, with the images in the user's order. A fit of raw pixels has no W."""
        factors = self._learned()[Factorize.name]
        by_image = {key: factors[key][:, self.order] for key in ("H", "trust") if key in factors}
        metrics, errors, objective = self.details.summary
        return Fit(
            factors.get("W"),  # type: ignore[arg-type]
            by_image.get("H"),  # type: ignore[arg-type]
            errors=np.array(list(errors.values())),
            converged=bool(metrics["converged"]) if "converged" in metrics else None,
            trust=by_image.get("trust"),
            objective=np.array(list(objective.values())),
            declined="declined/loss" in metrics,
        )

    def basis_images(self) -> np.ndarray:
        """Return W's columns as pictures, count by height by width by one channel or three."""
        pipeline = self.pipeline()
        return artifacts.basis_images(np.asarray(pipeline.W), pipeline.train.features.shape[1:])

    def correct(self) -> dict[tuple[str, str], np.ndarray]:
        """Return which test images were recognised, by condition and distance."""
        reach = self.launch.datasets[self.record.axes["dataset"]].tolerance
        return {(s.condition, s.distance): np.abs(s.label - s.truth) <= reach for s in self.tested}

    def predictions(self) -> pd.DataFrame:
        """Return a row for each test image, condition and distance.

        A trial without test images gives the cluster of each training image instead.
        """
        if not self.tested:
            return self._clusters()
        scores, correct = self.tested, self.correct()
        image, truth, label, match = np.hstack(
            [(s.image, s.truth, s.label, s.match) for s in scores]
        )
        match = np.where(match < 0, -1, self.details.train[match])
        images, classes = self._names(max(image.max(), match.max()), max(truth.max(), label.max()))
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
        """Return the test images under a condition, or only those at some `places` among them."""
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
        """Return the training images before and after their repair, in the user's order."""
        damaged = repaired = self._training().images[:]
        trust = self._learned()[Factorize.name].get("trust")
        train = None if trust is None else self.pipeline().train
        if trust is not None and train is not None and train.feature_method.pictorial:
            trust = train.own_trust(trust.T.reshape(*damaged.shape[:3], -1).mean(axis=3))
            repaired, trust = train.own_repair(train.pixels[:], trust), trust[self.order]
        else:
            trust = None
        rows = self.details.train[self.order]
        return Repairs(
            damaged[self.order],
            trust,
            repaired[self.order],
            labels=_named(self.labels, self.dataset.classes),
            names=_named(rows, self.dataset.names),
        )

    def pipeline(self, distance: str | None = None) -> Pipeline:
        """Return the trial's pipeline, ending in one of its distances or classifiers."""
        axes, learned = self.record.axes, self._learned()
        methods = named_steps(axes, self.launch.scoring)
        needed = {f"{step.kind} {methods[step.name].method}" for step in PREPARATIONS}
        if distance is not None:
            methods[Classify.name] = Step(distance, self._parameters(distance))
        if distance in catalogue.recognisers():
            needed |= {f"distance {distance}", f"classifier {distance}"}
        elif distance is not None:  # It is looked up only when it runs, so its plugin can wait.
            learned[Classify.name] = {}
        if not self.plugins and (missing := needed & set(self.launch.own)):
            raise Unavailable(f"cannot run the {min(missing)} without its plugin: {UNTRUSTED}")
        images, labels, _ = self._training()
        clustered = any(self.launch.measures.values())
        return Pipeline.fit(
            images,
            labels,
            methods,
            labels_seen=prepared_without(labels) if clustered else {},
            learned=learned,
            seed=axes["seed"],
            plugins=self.plugins,
        )

    def model(self, distance: str, *, whole_gallery: bool) -> Model:
        """Return the pipeline that the trial scored, or the same basis with every image in it."""
        measured = self.launch.distances
        if distance not in measured:
            raise unknown("distance", distance, measured)
        dataset, pipeline, rows = self.dataset, self.pipeline(distance), self.details.train
        if "trust" not in self._learned()[Factorize.name]:
            pipeline = pipeline.replace(extracted=None)  # They follow from the images.
        given, labels, _ = self._training()
        # The pipeline has the dataset's own array unless an image was damaged, moved or repaired.
        unchanged = pipeline.train.pixels.array is dataset.images
        originals = [] if unchanged else image_hashes(given[:], labels)
        about: dict[str, object] = {"study": self.store.name, "run_id": self.record.run_id}
        if whole_gallery:  # No rates: they were measured on images that are now in the gallery.
            others = np.setdiff1d(np.arange(len(dataset.labels)), rows)
            if len(others):
                images = with_mask(dataset.images[others], dataset, others)
                pipeline = pipeline.replace(H=None).add(images, dataset.labels[others])
                originals += image_hashes(images, dataset.labels[others])
            rows = np.concatenate([rows, others])
        else:
            own = {metric.name for metric in self.launch.metrics() if metric.distance == distance}
            about |= {name: value for name, value in self.record.metrics.items() if name in own}
        return Model(
            pipeline,
            dataset.classes,
            tuple(dataset.names[index] for index in rows),
            dataset.scale,
            about,
            own=self.launch.own,
            columns=dataset.columns,
            originals=originals,
        )

    def _learned(self) -> dict[str, State]:
        """Return the state of each step of the fit. Earlier releases stored only the factors."""
        if self.record.launch is None:
            factors = factors_of(format_1.factors(self.store, self.record))
            return artifacts.unpack_states({}) | {Factorize.name: factors}
        wanted = [artifacts.BASIS, artifacts.CODES]
        if self.record.axes["algorithm"] == "pixels" and "algorithm pixels" not in self.launch.own:
            wanted = [name for name in wanted if self.record.has(name)]
        return artifacts.unpack_states({n: self.store.artifact(self.record, n) for n in wanted})

    def _clusters(self) -> pd.DataFrame:
        """Return each training image's cluster, and the class that best stands for that cluster."""
        from scipy.optimize import linear_sum_assignment  # It is slow to import.

        wanted = names.TRAIN, names.CLUSTERS
        found = [s for s in self.details.scores if (s.condition, s.distance) == wanted]
        if not found:
            raise InputError(
                "this trial tested no image and clustered none, so it has no predictions; "
                "add a measure such as nmi to the study"
            )
        try:
            order = self.order
        except Unavailable:
            order = np.arange(len(self.details.train))
        score = found[0]
        image, truth, cluster = score.image[order], score.truth[order], score.label[order]
        counts = np.zeros((cluster.max() + 1, truth.max() + 1))
        np.add.at(counts, (cluster, truth), 1)
        present = np.unique(truth)
        _, assigned = linear_sum_assignment(counts[:, present], maximize=True)
        label = present[assigned][cluster]
        images, classes = self._names(image.max(), truth.max())
        return pd.DataFrame(
            {
                "image": _named(image, images),
                "condition": score.condition,
                "distance": score.distance,
                "truth": _named(truth, classes),
                "label": _named(label, classes),
                "correct": label == truth,
                "cluster": cluster,
                "image_index": image,
            }
        )

    def _names(self, last_image: int, last_class: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the names of the images and classes, or numbers where those were kept private."""
        try:
            return self.dataset.names, self.dataset.classes
        except Unavailable:
            images = tuple(f"image {k}" for k in range(last_image + 1))
            return images, tuple(f"class {k}" for k in range(last_class + 1))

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
