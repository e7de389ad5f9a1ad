"""What a `Model` and an `NMFClassifier` say beside a label: its confidence, and what was hidden."""

import warnings

import numpy as np

from tasks.classification import confidence
from tasks.classification.batch import Batch
from tasks.factorization.fit import blend
from tasks.methods import catalogue
from tasks.methods.declarations import Classifier
from tasks.models.threads import by_block, plugin_methods
from tasks.pipeline import Matches, Pipeline


def weigh(
    pipeline: Pipeline, test: Batch, class_count: int = 0
) -> tuple[Matches, np.ndarray, np.ndarray]:
    """Return the matches, the costs of the classes, and the evidence for the confidence.

    Parameters
    ----------
    class_count
        The number of classes in the whole model, if this pipeline has only some of them.
    """
    matches, costs = pipeline.weigh(test)
    chosen = matches.label[:, None] == pipeline.classes
    if isinstance(pipeline.step("classifier").method, Classifier):
        # A classifier that gives only a label has no margin, so a distance supplies one.
        only_label = (costs == ~chosen).all(axis=1)
        if only_label.any():
            _, nearest = pipeline.weigh(test, catalogue.distances()["riemannian"])
            costs[only_label] = nearest[only_label]
    costs = np.where(chosen, costs.min(axis=1, keepdims=True), costs)
    likeness = pipeline.gallery().once(_likeness)(pipeline.as_matched(test))
    return matches, costs, confidence.evidence(costs, likeness, class_count or costs.shape[1])


def calibrate(pipeline: Pipeline) -> confidence.Calibration | None:
    """Learn what the evidence says about being right. Return None if a plugin gives none."""
    labels = np.asarray(pipeline.labels)

    def examine(kept: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, numbers = np.unique(labels[kept], return_inverse=True)
        part = pipeline.subset(kept, numbers)

        def label_and_evidence(test: Batch) -> tuple[np.ndarray, np.ndarray]:
            matches, _, evidence = weigh(part, test, len(pipeline.classes))
            return classes[matches.label], evidence

        found, evidence = by_block(part, label_and_evidence, shown)
        return found, evidence

    try:
        return confidence.calibrate(pipeline.train.colour, labels, examine)
    except Exception as error:
        if not (suspects := plugin_methods(pipeline)):
            raise
        # A plugin may need every class or image. It can still label, as it did in its study.
        warnings.warn(
            f"{' or '.join(suspects)} gives no confidence: it fails on blanks, "
            f"or when some classes are left out ({type(error).__name__}: {error})",
            stacklevel=1,
        )
        return None


def describe_rejection(calibration: confidence.Calibration | None) -> str:
    """Say how many impostors the calibration accepted, so that no one trusts it too far."""
    if calibration is None:
        return "This model gives no confidence, so it can't reject images."
    if calibration.admitted is None:
        return (
            "It is not known how often this model accepts an image of an unknown class: "
            "it has fewer than three classes, or an earlier release calibrated it."
        )
    return (
        f"In calibration, {calibration.admitted:.0%} of the impostors (images of unknown classes) "
        "were admitted. Expect --reject to miss about that share."
    )


def repairing(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline to give to `repair`. It is this one, unless that would not repair."""
    has_basis_of_pixels = pipeline.W is not None and pipeline.step("features").method.pictorial
    if has_basis_of_pixels and not pipeline.step("projection").method.repairs:
        return pipeline.replace(projection="robust")
    return pipeline


def repair(pipeline: Pipeline, test: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the images repaired, and the map of what was hidden, in the images' own frames.

    Without a basis of pixels to fill in from, the fill is the image that `robust` matches.
    """
    if test.trust is not None:
        repaired, trust = test.colour, test.trust
    else:
        robust = catalogue.distances()["robust"]
        trust = pipeline.trust(test, robust)
        repaired = blend(test.colour, trust[..., None], pipeline.matched_images(test, robust))
    trust = test.own_trust(trust)
    repaired = test.own_repair(repaired, trust)
    return repaired[..., 0] if repaired.shape[3] == 1 else repaired, 1 - trust


def _likeness(train: Batch) -> confidence.Likeness:
    return confidence.Likeness(train.images, np.asarray(train.labels))
