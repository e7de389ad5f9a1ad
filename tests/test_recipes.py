"""Each recipe in the docs is run as it stands, but on a few tiny images and with fewer trials."""

import gzip
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import study
from tests import support

PAGE = (support.ROOT / "docs/guides/recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^### (.*?)\n(.*?)(?=^##|\Z)", PAGE, re.DOTALL | re.MULTILINE))

# Four classes of eight noisy copies of a pattern.
RNG = np.random.default_rng(0)
LABELS = np.arange(32) % 4
IMAGES = np.uint8(RNG.integers(0, 200, (4, 8, 8))[LABELS] + RNG.integers(0, 56, (32, 8, 8)))

STAND_IN = "dataset.path=faces"
# A recipe's overrides, its number of trials, the size of its training set, and some of its rates.
EXPECTED = {
    "The class is in the file name": ([], 1, 21, ["rr/clean/euclidean"]),
    "The classes are in a spreadsheet": (["r=2"], 1, 2, ["rr/clean/euclidean"]),
    "MATLAB, Keras and MNIST files": ([], 4, 21, ["rr/clean/euclidean"]),
    "Deep images, and files that don't belong": ([], 1, 21, ["rr/clean/euclidean"]),
    "Five images a person, over ten splits": ([STAND_IN, "seed=[0, 1]"], 6, 20, ["rr/clean/arc"]),
    "Several test sets for one fit": ([], 1, 16, ["rr/sunglasses/euclidean", "rr/scarf/euclidean"]),
    "A search on your own validation set": (["search.trials=2"], 3, 16, ["val/clean/riemannian"]),
    "Rates against the share that is hidden": (
        [STAND_IN],
        1,
        21,
        ["rr/block10/euclidean", "rr/speckle20/euclidean"],
    ),
    "Unbalanced classes, and clustering": (
        [STAND_IN, "search.trials=2", "r={low: 4, high: 8}"],
        3,
        21,
        ["val_balanced/clean/euclidean", "macro_f1/clean/euclidean", "nmi/clean/kmeans"],
    ),
    "Features from a pretrained network": ([STAND_IN, "r=8"], 3, 20, ["rr/clean/riemannian"]),
    "An algorithm that uses the labels": ([STAND_IN, "seed=0"], 3, 20, ["rr/clean/euclidean"]),
    "A scikit-learn classifier": ([STAND_IN, "search.trials=2"], 3, 21, ["rr/clean/svm"]),
}


def block(text, language):
    found = re.search(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return found and found[1]


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A folder with every file that a recipe names."""
    root = tmp_path_factory.mktemp("recipes")
    for k, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        look = ["neutral", "smile", "sunglasses", "scarf"][k // 8]
        save(root / f"coil-20-proc/obj{label}__{k}.png", image)
        save(root / f"faces/{label}/{look}-{k}.png", image)
        save(root / f"scans/{label}/{k}.tif", image * np.uint16(11) + 100)
    save(root / "scans/dark-frame.tif", np.zeros((8, 8), np.uint16))
    save(root / "baboon.jpg", IMAGES[0].T)
    shutil.make_archive(str(root / "coil-20-proc"), "zip", root, "coil-20-proc")
    shutil.make_archive(str(root / "scans"), "gztar", root, "scans")
    for number, k in enumerate([0, 1, 4, 5], 1):
        save(root / f"photos/images/{number}.jpg", IMAGES[k])
    (root / "photos/metadata.csv").write_text(block(PAGE, "csv"))

    rows = IMAGES.reshape(32, -1)
    savemat(root / "Yale_32x32.mat", {"fea": rows, "gnd": LABELS})
    savemat(root / "lab.mat", {"scans": rows // 2, "subject": LABELS, "age": np.arange(32)})
    arrays = {}
    (root / "mnist").mkdir()
    for side, prefix, part in ("train", "train", slice(21)), ("test", "t10k", slice(21, None)):
        arrays |= {f"x_{side}": IMAGES[part], f"y_{side}": LABELS[part]}
        for kind, array in ("images-idx3", ~IMAGES[part]), ("labels-idx1", np.uint8(LABELS[part])):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            packed = gzip.compress(header + array.tobytes())
            (root / f"mnist/{prefix}-{kind}-ubyte.gz").write_bytes(packed)
    np.savez(root / "fashion.npz", **arrays)
    return root


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_runs(downloads, monkeypatch, title):
    monkeypatch.chdir(downloads)
    # Drawing a report takes longer than all the trials here.
    monkeypatch.setattr("study.api.publishing.publish", lambda *arguments: None)
    text, (overrides, trials, train, rates) = RECIPES[title], EXPECTED[title]
    Path("mine.yaml").write_text(block(text, "yaml"))
    if code := block(text, "python"):
        if "import timm" in code:
            pytest.importorskip("timm")
        Path(re.search(r"`(\w+\.py)`", text)[1]).write_text(code)
    if not any(override.startswith("r=") for override in overrides):
        overrides = [*overrides, "r=4"]
    if "dataset:" not in text:
        overrides = [override.replace(".path", "") for override in overrides]

    results = study.run("mine.yaml", *overrides, workers=0, quiet=True)
    assert (len(results.table), results.failed) == (trials, 0)
    assert {facts.train for facts in results.datasets.values()} == {train}
    assert (results.table[rates].min() > 0.7).all()
