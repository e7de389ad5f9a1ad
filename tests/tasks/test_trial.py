from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from tasks.artifacts import DETAILS, Details
from tasks.data.sources import Source, load
from tasks.occlusions.conditions import Occlusion
from tasks.trial import Trial, Validation, conditions, run

DIGITS = load(Source("digits"), None)
OCCLUSIONS = {"occluded": Occlusion.parse({"fill": "noise"})}
PIXELS = Trial(
    {"algorithm": "pixels", "seed": 3, "projection": "orthogonal"}, ("euclidean",), OCCLUSIONS
)


def test_rates_equal_scikit_learns_nearest_neighbour():
    train, test = DIGITS.split(3)
    rows = DIGITS.images.reshape(-1, 64).astype(float)
    reference = KNeighborsClassifier(1).fit(rows[train], DIGITS.labels[train])
    metrics = run(PIXELS, DIGITS).metrics
    for name, images in conditions(DIGITS.images[test], OCCLUSIONS, 3).items():
        rate = reference.score(images.reshape(-1, 64).astype(float), DIGITS.labels[test])
        assert metrics[f"rr/{name}/euclidean"] == pytest.approx(
            rate, abs=1.01 / len(test)
        )  # A tie.


def test_validation_uses_no_test_image_and_is_not_fitted_on(tmp_path):
    train, test = DIGITS.split(3)
    is_test = np.isin(np.arange(len(DIGITS.labels)), test)
    divided = replace(DIGITS, is_test=is_test)
    spoiled = replace(divided, images=np.where(is_test[:, None, None], 0, DIGITS.images))
    trial = replace(PIXELS, validation=Validation(0.25, 3))
    result, other = run(trial, divided), run(trial, spoiled).metrics
    for condition in ("clean", "occluded"):
        assert result.metrics[f"val/{condition}/euclidean"] == other[f"val/{condition}/euclidean"]
        assert (
            result.metrics[f"rr/{condition}/euclidean"] > 0.5 > other[f"rr/{condition}/euclidean"]
        )
    (tmp_path / DETAILS).write_bytes(result.files[DETAILS])
    fitted = Details.read(tmp_path / DETAILS).train
    assert set(fitted) < set(train)
    assert len(fitted) == pytest.approx(0.75 * len(train), abs=1)
