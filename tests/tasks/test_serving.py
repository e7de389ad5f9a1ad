import base64
import io
import json
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from tasks import Model, serving
from tasks.methods.plugins import Plugin
from tasks.pipeline import Pipeline
from tasks.trial.artifacts import pack_plugins

SOURCE = b"""
from helper import fit
from tasks import classifier
mine = classifier("mine")(fit)
"""
HELPER = b"""
def fit(train, rng):
    from sklearn.neighbors import NearestCentroid
    model = NearestCentroid().fit(train.codes, train.labels)
    return lambda test: model.predict(test.codes)
"""
SCRIPT = """
import sys
from importlib.machinery import PathFinder
class WithoutAbsent(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in sys.argv[2:] else super().find_spec(name, path, target)
sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutAbsent
import numpy as np
from tasks import serving
images = np.load(f"{sys.argv[1]}/model.npz")["images"]
frame = serving._load_pyfunc(sys.argv[1]).predict(images[::5])
print(*frame.columns, *frame["label"])
"""


def installed_with(names):
    """The packages that pip would install for these."""
    found, waiting = set(), list(names)
    while waiting:
        wanted = Requirement(waiting.pop())
        name = canonicalize_name(wanted.name)
        if name not in found and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            found.add(name)
            waiting += requires(name) or []
    return found


@pytest.mark.parametrize(
    ("distance", "plugins"),
    [("emd", ()), ("mine", (Plugin("mine.py", SOURCE, (("helper.py", HELPER),)),))],
)
def test_a_served_model_needs_its_requirements_and_nothing_else(tmp_path, distance, plugins):
    rng, labels = np.random.default_rng(0), np.arange(15) // 5
    images = np.float32(0.9 * rng.random((3, 6, 6))[labels] + 0.1 * rng.random((15, 6, 6)))
    W, names = images[::5].reshape(3, -1).T, tuple("abcdefghijklmno")
    model = Model(Pipeline(W, images, labels, classifier=distance), names[:3], names)
    model.save(tmp_path / serving.MODEL)
    for name, source in pack_plugins(plugins).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(source)
    needed = installed_with(serving.requirements(distance, plugins))
    assert not needed & {"mlflow", "ray", "matplotlib", "torch"}
    absent = [
        top
        for top, owners in packages_distributions().items()
        if top != "tasks" and not needed & set(map(canonicalize_name, owners))
    ]
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path, *absent], text=True)
    assert printed.split() == ["label", "distance", "match", "confidence", "a", "b", "c"]


THREE = b"""
from tasks import classifier

@classifier("three")
def three(train, rng):
    return lambda test: test.images.reshape(len(test), 3, -1).mean(axis=2)
"""


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    """Send JSON to MLflow's own scoring code, for a classifier that gives no confidence."""
    from mlflow import pyfunc
    from mlflow.pyfunc import scoring_server

    folder = tmp_path_factory.mktemp("served")
    for name, source in pack_plugins([Plugin("mine.py", THREE)]).items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_bytes(source)
    pipeline = Pipeline(None, np.zeros((3, 3, 2)), np.arange(3), classifier="three")
    Model(pipeline, ("top", "middle", "foot"), tuple("abc")).save(folder / "data" / serving.MODEL)
    options = {"loader_module": serving.__name__, "data_path": folder / "data"}
    pyfunc.save_model(folder / "model", pip_requirements=[], **options)
    model = pyfunc.load_model(folder / "model")
    with pytest.warns(UserWarning, match="no confidence"):
        assert model.predict([png(2), png(0)])["label"].tolist() == ["foot", "top"]

    def post(body):
        answer = scoring_server.invocations(json.dumps(body), "application/json", model, None)
        return json.loads(answer.response, parse_constant=pytest.fail)["predictions"]

    return post


def pixels(row):
    return np.uint8(255 * np.eye(3)[row, :, None].repeat(2, axis=1))


def png(row):
    Image.fromarray(pixels(row)).resize((20, 30 + row)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize("rows", [[1], [1, 2]])
def test_a_served_model_takes_files_or_pixels_and_answers_in_valid_json(post, rows):
    texts = [base64.encodebytes(png(row)).decode() for row in rows]
    bodies = [
        {"inputs": texts},
        {"inputs": {"image": texts}},
        {"instances": [{"b64": text} for text in texts]},
        {"dataframe_records": [{"image": text} for text in texts]},
        {"inputs": [pixels(row).tolist() for row in rows]},
        {"dataframe_split": {"data": [pixels(row).ravel().tolist() for row in rows]}},
    ]
    rest = dict.fromkeys(["distance", "match", "confidence"])
    for body in bodies + [{"inputs": texts[0]}] * (len(rows) == 1):
        assert post(body) == [{"label": ("top", "middle", "foot")[row], **rest} for row in rows]


def test_a_served_model_opens_no_path(post, tmp_path):
    (path := tmp_path / "private.png").write_bytes(png(0))
    for text in str(path), path.as_uri(), base64.b64encode(bytes(path)).decode():
        with pytest.raises(Exception, match="InputError"):
            post({"inputs": [text]})
