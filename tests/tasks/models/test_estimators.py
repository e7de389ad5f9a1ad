import pickle
import re

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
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
    classifier,
    distance,
    factorize,
    features,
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


@classifier("ridge", alpha=Number(0, default=1))
def ridge(train, rng, alpha):
    model = RidgeClassifier(alpha).fit(train.codes, train.labels)
    return lambda test: model.decision_function(test.codes)


@features("top", rows=Number(1, integer=True))
def top(images, *, rows):
    return images[:, :rows]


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
        ({"features": "gradients"}, "needs image_shape"),
        ({"align": True}, "needs image_shape"),
        ({"image_shape": (8, 9)}, "64 pixels"),
        ({"algorithm": "modnmf", "s_h": 0.5}, "no parameter 's_h'"),
        ({"parameters": {"sover": "gradient"}}, "no parameter 'sover'"),
        ({"projection": "oblique"}, "unknown projection"),
        ({"algorithm": "pca", "device": "cuda"}, "pca cannot run on device cuda"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        NMFClassifier(2, **settings).fit(X, Y)


def test_the_example_in_the_docs_runs(pytestconfig, capsys):
    page = (pytestconfig.rootpath / "docs/guides/models.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], {})
    assert min(map(float, capsys.readouterr().out.split())) > 0.75


HIDDEN, NEW_HIDDEN = (np.random.default_rng(0).random(rows.shape) < 0.3 for rows in (X, NEW))


def spellings(rows, hidden):
    """The ways to say that entries are unknown. What those hold must not matter."""
    masked = np.ma.masked_array(np.where(hidden, -np.inf, rows), hidden)
    return [
        {"X": np.where(hidden, 9, rows), "mask": hidden},
        {"X": masked},
        {"X": list(masked)},
        {"X": np.where(hidden, np.nan, rows)},
    ]


def test_every_spelling_of_a_mask_gives_factorizes_basis_and_the_same_codes():
    W = factorize(X.T, "nmf", 8, mask=HIDDEN.T).W
    transformer = NMFTransformer(8, algorithm="nmf", loss="masked")
    first, *others = (transformer.fit_transform(**given) for given in spellings(X, HIDDEN))
    np.testing.assert_array_equal(transformer.components_, W.T)
    np.testing.assert_array_equal(transformer.trust_, ~HIDDEN)
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize("projection", ["orthogonal", "nnls", "robust"])
def test_unknown_entries_are_recovered_better_than_by_the_mean_and_row_by_row(projection):
    transformer = NMFTransformer(12, algorithm="nmf", projection=projection).fit(X, mask=HIDDEN)
    codes = transformer.transform(NEW, NEW_HIDDEN)
    error = (transformer.inverse_transform(codes) - NEW)[NEW_HIDDEN]
    assert error.std() < 0.9 * (X.mean(axis=0) - NEW)[NEW_HIDDEN].std()
    some = NEW_HIDDEN * (np.arange(100) > 0)[:, None]
    np.testing.assert_array_equal(
        transformer.transform(NEW, some)[0], transformer.transform(NEW)[0]
    )
    np.testing.assert_array_equal(transformer.transform(NEW[7:8], NEW_HIDDEN[7:8]), codes[7:8])


def test_the_classifier_fills_in_what_is_masked_when_it_fits_adds_and_predicts():
    def labels(train, added, test):
        model = NMFClassifier(12, algorithm="nmf", loss="masked").fit(y=Y[:200], **train)
        return model.add(y=Y[200:], **added).predict(**test).tolist()

    parts = spellings(X[:200], HIDDEN[:200]), spellings(X[200:], HIDDEN[200:])
    first, *others = map(labels, *parts, spellings(NEW, NEW_HIDDEN))
    assert others == [first] * 3
    zeroed = NMFClassifier(12, algorithm="nmf").fit(X * ~HIDDEN, Y).score(NEW * ~NEW_HIDDEN, NEW_Y)
    assert np.mean(first == NEW_Y) > zeroed + 0.1


@pytest.mark.parametrize("white", [1, 255])
def test_the_robust_loss_and_projection_find_damage_untold(white):
    rng = np.random.default_rng(0)
    rows = rng.random((12, 4)).repeat(20, axis=0) + 0.05 * rng.random((240, 4))
    rows = white / 4 * rows @ rng.random((4, 100))
    hidden, labels = rng.random(rows.shape) < 0.2, np.arange(240) // 20
    damaged = np.where(hidden, white, rows)
    plain = NMFClassifier(4, algorithm="nmf")
    robust = clone(plain).set_params(loss="robust", projection="robust")
    rates = [
        m.fit(damaged[::2], labels[::2]).score(damaged[1::2], labels[1::2]) for m in (plain, robust)
    ]
    assert rates[0] < 0.7 < 0.95 < rates[1]
    assert np.mean((robust.trust_ < 0.5) == hidden[::2]) > 0.98


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NMFTransformer(2).fit(X, mask=HIDDEN.T), r"X's shape, \(300, 64\)"),
        (lambda: NMFTransformer(2).fit(X, mask=HIDDEN * 1), "must be boolean"),
        (lambda: NMFTransformer(2).fit(np.where(HIDDEN, np.nan, X)), "contains NaN"),
        (lambda: NMFTransformer(2, algorithm="pca").fit(X, mask=HIDDEN), "cannot leave masked"),
        (lambda: NMFTransformer(2, algorithm="pca", loss="robust").fit(X), "no parameter 'loss'"),
        (lambda: NMFTransformer(2).fit(X).transform(X, HIDDEN), "fit with loss='masked'"),
        (lambda: NMFClassifier(algorithm="pixels").fit(X, Y).predict(X, HIDDEN), "no basis"),
    ],
)
def test_a_mask_is_never_ignored(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_plain_transformer_keeps_none_of_its_training_rows():
    assert len(pickle.dumps(NMFTransformer(2).fit(X))) < X.size


@pytest.mark.parametrize("estimator", [NMFTransformer, NMFClassifier])
def test_an_algorithm_gets_the_labels_and_the_shape_that_it_asks_for(estimator):
    @algorithm("class_means")
    def class_means(V, r, rng, labels, image_shape):
        assert image_shape == (8, 8)
        return Fit(np.array([V[:, labels == k].mean(axis=1) for k in range(r)]).T, V[:r])

    fitted = estimator(10, algorithm=class_means, image_shape=(8, 8)).fit(X, (Y + 10).astype(str))
    np.testing.assert_allclose(fitted.components_[3], X[Y == 3].mean(axis=0), atol=1e-6)


def test_a_classifier_is_searched_refitted_for_new_classes_and_pickled():
    model = NMFClassifier(10, distance=ridge, parameters={"alpha": 0.1})
    model.fit(X[Y < 8], Y[Y < 8]).add(X[Y >= 8], Y[Y >= 8])
    inverse = np.linalg.pinv(model.components_)
    expected = RidgeClassifier(0.1).fit(X @ inverse, Y).predict(NEW @ inverse)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), expected)
    grid = {"parameters": [{"alpha": 1e9}, {"alpha": 0.1}]}
    assert GridSearchCV(model, grid, cv=2).fit(X, Y).best_index_ == 1


@pytest.mark.parametrize("method", ["riemannian", "robust", ridge])
def test_the_decision_function_peaks_at_the_prediction_and_is_lower_for_strangers(method):
    model = NMFClassifier(16, distance=method, image_shape=(8, 8)).fit(X[Y < 7], Y[Y < 7])
    scores = model.decision_function(NEW)
    np.testing.assert_array_equal(scores.argmax(axis=1), model.predict(NEW))
    assert roc_auc_score(NEW_Y < 7, scores.max(axis=1)) > 0.7


@pytest.mark.parametrize("estimator", [NMFTransformer, NMFClassifier])
def test_colour_is_factorized_whole_or_as_its_brightness(estimator):
    rows = (X[:, :, None] * [1, 0.5, 0.25]).reshape(len(X), -1)
    for name, V in ("colour", rows), ("grey", X * (0.299 + 0.587 / 2 + 0.114 / 4)):
        fitted = estimator(3, algorithm="pca", features=name, image_shape=(8, 8, 3))
        W = factorize(V.T, "pca", 3).W
        np.testing.assert_allclose(fitted.fit(rows, Y).components_, W.T, atol=1e-3)


def test_a_plugins_features_take_their_parameters_and_pickle():
    transformer = NMFTransformer(algorithm="pixels", features=top, image_shape=(8, 8))
    transformer = pickle.loads(pickle.dumps(transformer.set_params(parameters={"rows": 2}).fit(X)))
    np.testing.assert_array_equal(transformer.transform(NEW), NEW[:, :16])


def test_gradients_see_through_lighting_and_alignment_through_a_shift():
    rng = np.random.default_rng(0)
    images = 0.5 + gaussian_filter(rng.normal(size=(12, 32, 32)), (0, 1.5, 1.5)).clip(-0.4, 0.4)
    rows, labels = images.reshape(12, -1), np.arange(12)
    lit = 0.2 * images + rng.random((12, 1, 1)) * np.linspace(0, 0.1, 32)
    moved = np.roll(images, 3, (1, 2))
    for settings, shown in ({"features": "gradients"}, lit), ({"align": True}, moved):
        plain = NMFClassifier(12, algorithm="nmf", image_shape=(32, 32))
        better, shown = clone(plain).set_params(**settings), shown.reshape(12, -1)
        rates = [model.fit(rows, labels).score(shown, labels) for model in (plain, better)]
        assert rates[0] < rates[1] == 1
