import json
import pickle
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tasks import InputError, Model, distance
from tasks.data.scale import Scale
from tasks.data.sources import Source, load
from tasks.factorization.fitting import factorize
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.plugins import Plugin
from tasks.models.model_file import check_target
from tasks.pipeline import Pipeline
from tests import support

PLUGIN = """
from scipy.spatial.distance import cdist
from tasks import Number, distance

@distance("minkowski", p=Number(1, default=2))
def minkowski(test, train, *, p):
    return cdist(test.codes, train.codes, "minkowski", p=p)
"""


@pytest.fixture(scope="module")
def digits():
    return replace(load(Source("digits")), sample=(150, 100))


@pytest.fixture
def model(digits):
    return support.model(digits, digits.split(0).train, None, distance="euclidean")


def changed(model, **steps):
    return replace(model, pipeline=model.pipeline.replace(**steps))


def format_1(path, header=(), **changes):
    """Write two training images of 3 by 2, whose basis is their top row and their bottom row."""
    header = {
        "classes": ["down", "unused", "up"],
        "names": ["up/1.png", "down/1.png"],
        "distance": "euclidean",
        "projection": "orthogonal",
        "parameters": {},
        "about": {"study": "mine"},
        "arrays": ["images", "labels", "W", *(["H"] if "H" in changes else [])],
    } | dict(header)
    members = {
        "format": "nmf-study model",
        "format_version": 1,
        "header": json.dumps(header).encode(),
        "images": np.float32([[[1, 1, 1], [0, 0, 0]], [[0, 0, 0], [1, 1, 1]]]),
        "labels": np.array([2, 0]),
        "W": np.float32([[1, 0]] * 3 + [[0, 1]] * 3),
    } | changes
    np.savez(path, **{name: value for name, value in members.items() if value is not None})
    return path


def test_a_file_of_format_1_opens_and_predicts(tmp_path):
    image = [[0.4, 0.6, 0.8], [0.2, 0.2, 0.2]]
    model = Model.load(format_1(tmp_path / "m.npz"))
    assert (model.size, model.about) == ((3, 2), {"study": "mine"})
    assert model.predict([image]) == [("up", pytest.approx(0.4**2 + 0.2**2), "up/1.png")]

    H = np.float32([[0, 0.6], [1, 0.2]])
    model = Model.load(format_1(tmp_path / "m.npz", {"projection": "nnls"}, H=H))
    assert model.predict([image]) == [("down", pytest.approx(0, abs=1e-9), "down/1.png")]


def format_2(path, **header):
    more = {"scale": (0, 4095, "16-bit", False), "seed": 3}
    more["calibration"] = {"slope": 5.0, "midpoint": -9.0}  # It would accept anything.
    return format_1(path, more | header, format_version=2)


def format_3(path, **changes):
    header = {
        "classes": ["down", "unused", "up"],
        "names": ["up/1.png", "down/1.png"],
        "about": {"study": "mine"},
        "scale": [0, 4095, "16-bit", False, False, None],
        "seed": 3,
        "steps": {
            "align": [False, {}],
            "features": ["grey", {}],
            "projection": ["orthogonal", {}],
            "classifier": ["euclidean", {}],
        },
        "from_plugins": [],
        "calibration": {"weights": [[0, 5, 0, 0], [0, 0, 0, 9]], "cuts": [3, 0]},
        "arrays": ["images", "labels", "W"],
    }
    with np.load(format_1(path)) as first:
        members = {**first, "format_version": 3, "header": json.dumps(header | changes).encode()}
    np.savez(path, **members)
    return path


@pytest.mark.parametrize("write", [format_2, format_3])
def test_files_of_formats_2_and_3_open_and_predict_on_their_scale(tmp_path, write):
    image = np.uint16([[1638, 2457, 3276], [819, 819, 819]])
    [found] = Model.load(write(tmp_path / "m.npz")).predict([image])
    assert found == ("up", pytest.approx(0.4**2 + 0.2**2), "up/1.png")
    if write is format_3:
        # The other class is at 0.6² + 0.8², which is 0.8 behind: the log odds are 5 × 0.8 − 3.
        assert found.confidence == pytest.approx(1 / (1 + np.exp(-1)), 1e-4)


@pytest.mark.parametrize("write", [format_1, format_2])
def test_earlier_formats_reject_blanks_too(model, tmp_path, write):
    header = {"classes": model.classes, "names": model.names, "arrays": ["images", "labels"]}
    with np.load(write(tmp_path / "m.npz")) as small:
        header = json.loads(small["header"].item()) | header | {"distance": "arc"}
    arrays = {"images": model.images, "labels": model.pipeline.labels, "W": None}
    version = 1 if write is format_1 else 2
    old = Model.load(format_1(tmp_path / "m.npz", header, format_version=version, **arrays))
    found = old.predict([np.zeros((8, 8)), np.ones((8, 8)), model.images[0]], (0, 1), reject=True)
    assert [one.label == "unknown" for one in found] == [True, True, False]


def format_4(path, **changes):
    """It adds what each step learned: here the pose of each training image, for `robust`."""
    with np.load(format_3(path)) as third:
        members, header = dict(third), json.loads(third["header"].item())
    header |= {"columns": [], "enrolled": False, "originals": []}
    header["calibration"]["admitted"] = 0.25
    header["arrays"] += list(changes)
    header["steps"]["classifier"][0] = "robust" if changes else "euclidean"
    members |= {"format_version": 4, "header": json.dumps(header).encode(), **changes}
    np.savez(path, **members)
    return path


@pytest.mark.parametrize(
    "learned", [{}, {"classifier.poses": np.array([[1, 0], [-1, 0]], complex)}]
)
def test_saving_writes_format_4(tmp_path, learned):
    model = Model.load(format_4(tmp_path / "by hand.npz", **learned))
    # The second image is turned upside down, which makes it the first.
    assert np.allclose(*model.pipeline.gallery().images, atol=1e-6) == bool(learned)
    model.save(tmp_path / "saved.model")
    with np.load(tmp_path / "by hand.npz") as expected, np.load(tmp_path / "saved.model") as saved:
        expected, saved = dict(expected), dict(saved)
    assert json.loads(saved.pop("header").item()) == json.loads(expected.pop("header").item())
    np.testing.assert_equal(saved, expected)


def drawn_model(path, version, projection, distance):
    """Write a model of four smooth patterns by hand, and return covered images of each."""
    y, x = np.indices((16, 16)) / 16
    waves = [np.sin(7 * x), np.sin(7 * y), np.sin(5 * (x + y)), np.cos(6 * (x - y))]
    patterns, labels = 0.4 + 0.2 * np.array(waves), np.arange(32) % 4
    images = np.float32(patterns[labels] + np.random.default_rng(0).normal(0, 0.01, (32, 16, 16)))
    arrays = {"images": images, "labels": labels, "W": np.float32(patterns.reshape(4, -1).T)}
    header = {"classes": list("abcd"), "names": [""] * 32, "about": {}, "arrays": list(arrays)}
    if version < 3:
        header |= {"distance": distance, "projection": projection, "parameters": {}}
    if version > 1:
        header |= {"scale": (0, 255, "8-bit", False), "seed": 0, "calibration": None}
    if version > 2:
        steps = {"align": False, "features": "grey", "projection": projection}
        steps = {name: [method, {}] for name, method in (steps | {"classifier": distance}).items()}
        header |= {"steps": steps, "from_plugins": []}
    if version > 3:
        header |= {"columns": [], "enrolled": False, "originals": []}
    members = {"format": "nmf-study model", "format_version": version}
    np.savez(path, header=json.dumps(header).encode(), **members, **arrays)
    patterns[:, :7, :7] = 1
    return patterns


# The first format that could hold each model, and the distances that its release gave. If a label
# or a distance here has to change, users' stored models change too, and the changelog must say so.
# It already says that the distances of `robust` differ between releases.
RELEASED = [
    ("orthogonal", "euclidean", 1, [0.0389, 0.0388, 0.0226, 0.0766]),
    ("orthogonal", "arc", 1, [2.3251, 2.3266, 2.953, 2.9664]),
    ("nnls", "cosine", 1, [0.0136, 0.0141, 0.0061, 0.0391]),
    ("orthogonal", "robust", 1, None),
    ("robust", "riemannian", 2, [0.0001, 0.0001, 0, 0.0001]),
    ("orthogonal", "crc", 2, None),
]


@pytest.mark.parametrize(("projection", "distance", "since", "distances"), RELEASED)
def test_a_model_of_each_format_predicts_as_it_did(
    tmp_path, projection, distance, since, distances
):
    for version in range(since, 5):
        covered = drawn_model(tmp_path / "m.npz", version, projection, distance)
        found = Model.load(tmp_path / "m.npz").predict(covered)
        assert [one.label for one in found] == list("abcd")
        if distances:
            assert [one.distance for one in found] == pytest.approx(distances, abs=2e-4)


def test_on_digits_a_format_2_model_with_the_robust_projection_repairs_nothing(digits, tmp_path):
    """Release 0.2.0 did repair them, and so gave other labels. The changelog lists this."""
    images, labels = digits.images[:600, ..., 0], digits.labels[:600]
    W = np.linalg.svd(images.reshape(600, -1).T, full_matrices=False)[0][:, :16]
    header = {"classes": digits.classes, "names": [""] * 600, "seed": 0, "distance": "riemannian"}
    covered, found = digits.images[600:700].copy(), []
    covered[:, :3, :4] = 1
    for projection in "robust", "orthogonal":
        arrays = {"images": images, "labels": labels, "W": W, "format_version": 2}
        path = format_1(tmp_path / "m.npz", header | {"projection": projection}, **arrays)
        found.append([one.label for one in Model.load(path).predict(covered)])
    assert found[0] == found[1]


NAMESAKES = Plugin(
    "mine.py",
    b"""
import numpy as np
from tasks import distance, features

emd = distance("emd")(lambda test, train: np.full((len(test), len(train)), 7.0))
grey = features("grey")(lambda images: 1 - images)
""",
)


def test_a_plugins_method_is_never_taken_for_the_built_in_one_of_its_name(tmp_path):
    path = format_1(tmp_path / "m.npz", {"distance": "emd"})
    for _ in range(2):  # As it was, and then in format 3.
        with pytest.raises(InputError, match=r"'emd' came from a plugin.*--plugin"):
            Model.load(path)
        model = Model.load(path, [NAMESAKES])
        assert (model.from_plugins, model.predict(model.images)[0].distance) == (["classifier"], 7)
        model.save(path)


def test_a_built_in_method_is_kept_beside_a_plugin_of_its_name(tmp_path):
    path, images = format_2(tmp_path / "m.npz", distance="emd"), np.eye(6).reshape(6, 2, 3)
    expected = Model.load(path).predict(images)
    for _ in range(2):
        model = Model.load(path, [NAMESAKES])
        assert (model.from_plugins, model.predict(images)) == ([], expected)
        model.save(path)


@pytest.mark.parametrize("own", ["distance emd", "features grey"])
def test_a_model_whose_plugin_is_missing_still_says_that_it_needs_one(model, tmp_path, own):
    replace(changed(model, classifier="emd"), own=[own, "distance other"]).save(tmp_path / "m.npz")
    with pytest.raises(InputError, match=f"{own.split()[1]}' came from a plugin"):
        Model.load(tmp_path / "m.npz")
    [step] = Model.load(tmp_path / "m.npz", [NAMESAKES]).from_plugins
    assert step == {"distance emd": "classifier", "features grey": "features"}[own]


def test_an_earlier_model_is_kept_from_export_if_images_may_have_been_added(tmp_path):
    path = tmp_path / "m.npz"
    check_target(format_2(path), keep_enrolled=True)  # That release could not add any.
    check_target(format_3(path, about={"rr/clean/euclidean": 1}), keep_enrolled=True)
    with pytest.raises(InputError, match="images that were added"):
        check_target(format_3(path, about={"study": "mine"}), keep_enrolled=True)


def test_only_a_model_or_an_empty_file_is_replaced(model, tmp_path):
    np.savez(tmp_path / "faces.npz", images=model.images)
    (tmp_path / "notes").write_text("Mine.")
    for path in tmp_path / "faces.npz", tmp_path / "notes":
        before = path.read_bytes()
        with pytest.raises(InputError, match="is there already"):
            model.save(path)
        assert path.read_bytes() == before
    (tmp_path / "empty").touch()
    for path in tmp_path / "empty", format_1(tmp_path / "earlier.npz"):
        model.save(path)
        assert Model.load(path).names == model.names


@pytest.mark.parametrize("projection", ["orthogonal", "nnls", "robust"])
def test_a_stored_model_gives_exactly_the_pipelines_labels(digits, tmp_path, projection):
    train, test = digits.split(2)
    fit = factorize(digits.images[train].reshape(-1, 64).T, r=8, seed=2, s_w=0.5)
    options = {"projection": projection, "H": fit.H}
    pipeline = Pipeline(fit.W, digits.images[train], digits.labels[train], **options)
    for name in ["arc", "robust"] if projection == "orthogonal" else ["arc"]:
        model = support.model(digits, train, fit.W, distance=name, **options)
        model.save(tmp_path / "m.npz")
        found = Model.load(tmp_path / "m.npz").predict(digits.images[test])
        expected = pipeline.match(digits.images[test], catalogue.distances()[name])
        assert [p.label for p in found] == [digits.classes[label] for label in expected.label]
        assert [p.distance for p in found] == expected.distance.tolist()
        alone = [model.predict([image])[0].confidence for image in digits.images[test[:2]]]
        assert [p.confidence for p in found[:2]] == pytest.approx(alone, abs=1e-5)


def test_arrays_of_any_scale_size_and_colour_are_prepared_like_files(model, tmp_path):
    images = np.kron(np.rint(model.images[:5] * 255), np.ones((1, 3, 2))).astype(np.uint8)
    paths = [tmp_path / f"{index}.png" for index in range(5)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    expected = model.predict_files(paths)
    assert [prediction.match for prediction in expected] == list(model.names[:5])
    for array in images, images / 255, images.tolist(), np.stack([images] * 3, axis=-1):
        assert model.predict(array) == expected
    assert model.predict_files(str(paths[0])) == expected[:1]


def test_flat_rows_and_no_images(model):
    assert model.predict(model.images[:3].reshape(3, 64)) == model.predict(model.images[:3])
    assert model.predict(np.empty((0, 8, 8))) == model.predict([]) == model.predict_files([]) == []


def test_a_list_may_mix_sizes(model):
    images = [model.images[0], np.kron(model.images[1], np.full((2, 3), 255))]
    assert [prediction.match for prediction in model.predict(images)] == list(model.names[:2])


@pytest.mark.parametrize("shape", [(8, 8), (20, 20, 3)])
def test_a_single_image_is_not_taken_for_many(model, shape):
    with pytest.raises(InputError, match=r"pass \[image\]"):
        model.predict(np.zeros(shape))


def test_a_plugins_distance_needs_its_file(model, tmp_path):
    changed(model, classifier=Step("minkowski", {"p": 1})).save(tmp_path / "m.npz")
    with pytest.raises(InputError, match=r"'minkowski' came from a plugin.*--plugin"):
        Model.load(tmp_path / "m.npz")
    (tmp_path / "mine.py").write_text(PLUGIN)
    [found] = Model.load(tmp_path / "m.npz", [tmp_path / "mine.py"]).predict(np.zeros((1, 8, 8)))
    assert found.distance == pytest.approx(model.images.sum(axis=(1, 2)).min())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "images": None}, "format 99.*upgrade"),
        ({"header": {"scale": [1, 1]}}, "damaged"),
        ({"header": {"seed": "a"}}, "damaged"),
        ({"header": {"projection": "oblique"}}, "damaged"),
        ({"format": None}, "not an nmf-study model"),
        ({"format": "nmf-study dataset"}, "not an nmf-study model"),
        ({"images": None}, "damaged"),
        ({"labels": np.array([2, 3])}, "damaged"),
        ({"labels": np.array([2, 0], object)}, "damaged"),
        ({"W": np.ones((5, 2))}, "damaged"),
        ({"W": np.full((6, 2), np.nan)}, "damaged"),
        ({"header": {"names": ["one"]}}, "damaged"),
    ],
)
def test_a_foreign_newer_or_inconsistent_file_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"m\.npz .*{message}"):
        Model.load(format_1(tmp_path / "m.npz", **changes))


def test_a_model_of_a_table_takes_a_dataframes_columns_by_their_headings():
    rows = np.eye(3)
    pipeline, scale = Pipeline(None, rows[:, None], np.arange(3)), Scale(0, 1, "features")
    model = Model(pipeline, (*"xyz",), (*"123",), scale, columns=(*"abc",))
    table = pd.DataFrame(rows, columns=[*"abc"]).assign(note="text")
    for given in table[["c", "note", "a", "b"]], pd.DataFrame(rows), rows:
        assert [found.label for found in model.predict(given)] == [*"xyz"]
    with pytest.raises(InputError, match="needs one column headed b"):
        model.predict(table.rename(columns={"b": "B"}))


def test_a_calibration_of_another_shape_is_refused(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        Model.load(format_3(tmp_path / "m.npz", calibration={"weights": [[1]], "cuts": [0, 0]}))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    path = format_3(tmp_path / "m.npz")
    whole, probe = path.read_bytes(), [[[0.9, 0.1, 0.5], [0.2, 0.3, 0.1]]]
    expected = Model.load(path).predict(probe)
    flipped = [whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :] for at in range(len(whole))]
    for data in flipped[:-400:5] + flipped[-400:] + [whole[:at] for at in range(0, len(whole), 97)]:
        path.write_bytes(data)
        try:
            model = Model.load(path)
        except InputError:
            continue
        assert model.predict(probe) == expected


def test_a_shape_that_was_damaged_in_a_large_array_is_noticed(model, tmp_path):
    changed(model, W=np.ones((64, 90))).save(tmp_path / "m.npz")
    whole = (tmp_path / "m.npz").read_bytes()
    (tmp_path / "m.npz").write_bytes(whole.replace(b"(64, 90)", b"(64, 10)"))
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "m.npz")


def test_a_failed_save_keeps_the_earlier_file(model, tmp_path, monkeypatch):
    def fill_the_disk(file, **members):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    earlier = format_1(tmp_path / "m.npz").read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*m\.npz"):
        model.save(tmp_path / "m.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_prediction_is_three_values_with_a_confidence_beside_them(model):
    (found,) = pickle.loads(pickle.dumps(model.predict(model.images[:1])))
    assert found == (model.classes[model.pipeline.labels[0]], 0, model.names[0])
    assert 0.5 < found.confidence == model.predict(model.images[:1])[0].confidence <= 1
    assert f"confidence={found.confidence:.3f}" in repr(found)
    label, distance, match = found
    row = {"label": label, "distance": distance, "match": match, "confidence": found.confidence}
    assert pd.DataFrame([found]).to_dict("records") == [row]


@pytest.mark.parametrize("scale", [255, (255,), (1, 0), "01", (0, np.inf), (0, None), (0, 1, 2)])
def test_a_scale_that_is_not_black_and_white_is_refused(model, scale):
    with pytest.raises(InputError, match=r"as in scale=\(0, 255\)"):
        model.predict(model.images[:1], scale=scale)


SHUFFLER = b"""
from tasks import classifier

@classifier("shuffler")
def shuffler(train, rng):
    weights = rng.normal(size=(64, train.labels.max() + 1))
    return lambda test: test.codes @ weights

ten = classifier("ten")(lambda train, rng: lambda test: test.codes[:, 20:30])

@classifier("bare")
def bare(train, rng):
    return lambda test: train.labels[abs(test.codes[:, None] - train.codes).sum(axis=2).argmin(1)]
"""


def test_a_classifier_is_fitted_again_from_the_seed_and_claims_no_match(model, tmp_path):
    plugins = (Plugin("mine.py", SHUFFLER),)
    mine = changed(model, classifier="shuffler", seed=5, plugins=plugins)
    mine.save(tmp_path / "m.npz")
    found = Model.load(tmp_path / "m.npz", plugins).predict(model.images)
    assert found == mine.predict(model.images) != changed(mine, seed=6).predict(model.images)
    assert {(p.distance, p.match) for p in found} == {(None, None)}


def test_a_plugin_that_needs_every_class_still_labels(model):
    mine = changed(model, classifier="ten", plugins=(Plugin("mine.py", SHUFFLER),))
    with pytest.warns(UserWarning, match="ten gives no confidence.* some classes are left out"):
        (found,) = mine.predict([np.eye(64)[23].reshape(8, 8)])
    assert (found.label, np.isnan(found.confidence)) == (model.classes[3], True)
    with pytest.raises(InputError, match="no confidence to reject by"):
        mine.predict(model.images, reject=True)


@pytest.mark.parametrize("distance", ["euclidean", "bare"])
def test_strangers_are_rejected_more_often_than_the_known(digits, distance):
    train, test = digits.split(0)
    known, plugins = digits.labels < 7, (Plugin("mine.py", SHUFFLER),)
    model = support.model(digits, train[known[train]], None, distance=distance, plugins=plugins)
    found = model.predict(digits.images[test], reject=True)
    rejected = np.array([p.label == "unknown" for p in found])
    assert rejected.tolist() == [p.confidence < 0.5 for p in found]
    assert rejected[known[test]].mean() + 0.4 < rejected[~known[test]].mean()


@pytest.mark.parametrize(
    "steps", [{}, {"projection": "nnls"}, {"features": "gradients", "align": True}]
)
def test_added_classes_are_recognised_in_the_same_basis_and_stored(digits, tmp_path, steps):
    train, test = digits.split(0)
    early, late = train[digits.labels[train] < 7], train[digits.labels[train] >= 6]
    codes = support.model(digits, early, None, "l1", **steps).pipeline.train.codes
    fit = factorize(codes.T, "nmf", 20)
    old = support.model(digits, early, fit.W, "riemannian", H=fit.H, **steps)
    old = replace(old, classes=old.classes[:7], about={"study": "mine", "rr/clean/l1": 0.5})
    before = old.predict(digits.images[test])

    old.add(digits.images[late], digits.labels[late].astype(float)).save(tmp_path / "m.npz")
    new = Model.load(tmp_path / "m.npz")
    np.testing.assert_array_equal(new.W, old.W)
    assert (new.classes, new.about) == (digits.classes, {"study": "mine"})
    assert len(new.names) == len(train)  # It had the sixes already.
    assert new.calibration != old.calibration
    found = np.array([one.label for one in new.predict(digits.images[test])])
    assert np.mean((found == digits.labels[test].astype(str))[digits.labels[test] >= 7]) > 0.6
    assert old.predict(digits.images[test]) == before


def test_masked_pixels_of_an_added_image_are_filled_in(model):
    W = factorize(model.images.reshape(-1, 64).T, "nmf", 12).W
    model, image, hidden = changed(model, W=W), model.images[:1], np.zeros((1, 8, 8), bool)
    hidden[:, :, 0] = True
    new = model.add(np.ma.masked_array(np.where(hidden, 1, image), hidden), "new")
    np.testing.assert_allclose(new.images[-1:], image, atol=0.1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"], "2 images need a list of as many labels"),
        (3, "2 images need a list"),
        (["a", None], "image 1 has no label"),
        (["a", np.nan], "image 1 has no label"),
        (np.array(["a", np.nan]), "image 1 has no label"),
        (pd.Series(["a", pd.NA], dtype="string"), "image 1 has no label"),
        (np.ma.masked_equal([3, 0], 0), "image 1 has no label"),
        ([" ", "a"], "image 0 has no label"),
        (["a", "#N/A"], "image 1 has no label"),
        ("", "image 0 has no label"),
        (["a", "Unknown"], "image 1 is labelled 'Unknown'"),
        (["a", ["b", "c"]], "image 1 needs one label"),
        ({"a", "b"}, "2 images need a list"),
        (["Ann", "ann"], "'ann' is much like 'Ann'"),
    ],
)
def test_doubtful_labels_are_not_added(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.add(1 - model.images[:2], labels)


@pytest.mark.parametrize("distance", ["arc", "robust"])
def test_the_number_of_cores_changes_no_result(model, digits, monkeypatch, distance):
    W, results = factorize(model.images.reshape(-1, 64).T, "nmf", 8).W, []
    for count in 1, 5:
        monkeypatch.setattr("tasks.models.threads.cores", lambda count=count: count)
        fresh, images = changed(model, W=W, classifier=distance), digits.images[:300]
        found = [(*one, one.confidence) for one in fresh.predict(images)]
        results.append((found, *fresh.repair(images)))
    np.testing.assert_equal(*results)


def test_a_plugin_runs_only_in_the_callers_thread(model, digits):
    threads = set()

    @distance("watched")
    def watched(test, train):
        threads.add(threading.get_ident())
        return abs(test.codes[:, None] - train.codes).sum(axis=2)

    changed(model, classifier=watched).predict(digits.images[:300])
    assert threads == {threading.get_ident()}
