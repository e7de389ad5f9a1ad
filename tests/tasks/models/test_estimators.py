import pickle
import re

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tasks import (
    Fit,
    InputError,
    NMFClassifier,
    NMFTransformer,
    Number,
    algorithm,
    distance,
    factorize,
)

DIGITS = load_digits()
X, Y = DIGITS.data[:300] / 16, DIGITS.target[:300]
NEW, NEW_Y = DIGITS.data[300:400] / 16, DIGITS.target[300:400]


@algorithm("exemplars", offset=Number(0, default=0, integer=True))
def exemplars(V, r, rng, *, offset):
    W = V[:, offset : offset + r]
    return Fit(W, np.linalg.pinv(W) @ V)


@distance("minkowski", p=Number(1, default=2))
def minkowski(test, train, *, p):
    return cdist(test.codes, train.once(lambda batch: batch.codes), "minkowski", p=p)


@parametrize_with_checks([NMFTransformer(), NMFClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_transformer_gives_the_codes_of_factorizes_basis():
    transformer = NMFTransformer(8, s_w=0.6, random_state=3).fit(X)
    W = factorize(X.T, "nmfsc", r=8, s_w=0.6, seed=3).W
    codes = np.linalg.lstsq(W, NEW.T)[0].T
    np.testing.assert_array_equal(transformer.components_, W.T)
    np.testing.assert_allclose(transformer.transform(NEW), codes, atol=1e-8)
    np.testing.assert_allclose(transformer.inverse_transform(codes), codes @ W.T)
    assert len(transformer.get_feature_names_out()) == 8


def test_nnls_codes():
    transformer = NMFTransformer(8, projection="nnls").fit(X)
    expected = [nnls(transformer.components_.T, row)[0] for row in NEW[:10]]
    np.testing.assert_allclose(transformer.transform(NEW[:10]), expected, atol=1e-6)


def test_raw_pixels_pass_through_as_a_copy():
    transformer = NMFTransformer(algorithm="pixels").fit(X)
    codes = transformer.transform(NEW)
    np.testing.assert_array_equal(transformer.inverse_transform(codes), NEW)
    assert not np.shares_memory(codes, NEW)


def test_the_classifier_is_nearest_neighbour_on_the_codes():
    pipeline = make_pipeline(NMFTransformer(10, s_w=0.5), KNeighborsClassifier(1)).fit(X, Y)
    classifier = NMFClassifier(10, s_w=0.5, distance="euclidean").fit(X, Y)
    np.testing.assert_array_equal(classifier.predict(NEW), pipeline.predict(NEW))


def test_a_grid_search_over_a_pipeline_prefers_enough_components():
    pipeline = make_pipeline(MinMaxScaler(), NMFClassifier(s_w=0.6))
    search = GridSearchCV(pipeline, {"nmfclassifier__n_components": [1, 12]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"nmfclassifier__n_components": 12}


@pytest.mark.parametrize("projection", ["orthogonal", "nnls"])
def test_new_classes_are_added_without_a_new_basis(projection):
    names = np.array(["zero", "one", "two", "three", "four", "five", "six", "7", "8", "nine, last"])
    early = Y < 7
    classifier = NMFClassifier(20, s_w=0.6, projection=projection)
    basis = classifier.fit(X[early], names[Y[early]].astype("U5")).components_
    classifier.predict(NEW)
    classifier.add(X[~early], names[Y[~early]])
    assert classifier.components_ is basis
    assert list(classifier.classes_) == sorted(names)
    np.testing.assert_array_equal(classifier.predict(X[~early]), names[Y[~early]])
    assert classifier.score(NEW, names[NEW_Y]) > 0.75


def test_added_labels_must_be_of_the_same_kind():
    classifier = NMFClassifier(algorithm="pixels").fit(X, Y)
    with pytest.raises(ValueError, match="Mix of label"):
        classifier.add(NEW[:1], ["cat"])


def test_a_plugins_objects_take_their_parameters_and_pickle_after_use():
    parameters = {"offset": 5, "p": 3}
    classifier = NMFClassifier(9, algorithm=exemplars, distance=minkowski, parameters=parameters)
    classifier = clone(classifier).fit(X, Y)
    inverse = np.linalg.pinv(X[5:14])
    expected = Y[cdist(NEW @ inverse, X @ inverse, "minkowski", p=3).argmin(axis=1)]
    np.testing.assert_array_equal(classifier.predict(NEW), expected)
    for _ in range(2):
        classifier = pickle.loads(pickle.dumps(classifier))
        np.testing.assert_array_equal(classifier.predict(NEW), expected)


@pytest.mark.parametrize("white", [1, 255])
def test_robust_sees_through_a_patch_on_any_scale(white):
    covered = NEW.reshape(-1, 8, 8).copy()
    covered[:, :3, :] = 1
    covered = covered.reshape(NEW.shape) * white
    plain = NMFClassifier(algorithm="pixels").fit(X * white, Y)
    robust = clone(plain).set_params(distance="robust", image_shape=(8, 8)).fit(X * white, Y)
    rate = robust.score(covered, NEW_Y)
    assert rate > plain.score(covered, NEW_Y)
    assert pickle.loads(pickle.dumps(robust)).score(covered, NEW_Y) == rate


def test_changing_x_after_the_fit_changes_nothing():
    rows = X.astype(np.float32)
    classifier = NMFClassifier(algorithm="pixels").fit(rows, Y)
    rows[:] = 0
    assert classifier.score(X, Y) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distance": "euclidian"}, "did you mean 'euclidean'"),
        ({"distance": "robust"}, "needs image_shape"),
        ({"image_shape": (8, 9)}, "64 pixels"),
        ({"algorithm": "modnmf", "s_h": 0.5}, "no parameter 's_h'"),
        ({"parameters": {"sover": "gradient"}}, "no parameter 'sover'"),
        ({"projection": "oblique"}, "unknown projection"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        NMFClassifier(2, **settings).fit(X, Y)


def test_the_example_in_the_docs_runs(pytestconfig, capsys):
    page = (pytestconfig.rootpath / "docs" / "models.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], {})
    assert min(map(float, capsys.readouterr().out.split())) > 0.75
