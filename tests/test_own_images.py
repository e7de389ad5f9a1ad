"""Each config in the guide to your own images is run on tiny data, and prints what it shows."""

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
from study.cli import terminal
from study.config.loading import load
from tasks import InputError
from tasks.data import sources
from tests import support

PAGE = (support.ROOT / "docs/guides/own-images.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))

# Four classes of eight noisy copies of a pattern.
RNG = np.random.default_rng(0)
LABELS = np.arange(32) % 4
IMAGES = np.uint8(RNG.integers(0, 200, (4, 8, 8))[LABELS] + RNG.integers(0, 56, (32, 8, 8)))


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A folder with every file that the guide names."""
    root = tmp_path_factory.mktemp("downloads")
    for k, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        person = ["ada", "bob", "eve", "max"][label]
        save(root / f"faces/{'train' if k < 24 else 'test'}/{person}/{k}.png", image)
        save(root / f"visits/{'monday' if k < 16 else 'friday'}/{person}/{k}.png", image)
        save(root / f"coil-20-proc/obj{label}__{k}.png", image)
        save(root / f"scans/{label}/{k}.tif", image * np.uint16(11) + 100)
    save(root / "scans/dark-frame.tif", np.zeros((8, 8), np.uint16))
    shutil.make_archive(str(root / "coil-20-proc"), "zip", root, "coil-20-proc")
    shutil.make_archive(str(root / "scans"), "gztar", root, "scans")
    for number, k in enumerate([0, 1, 4, 5], 1):
        save(root / f"photos/images/{number}.jpg", IMAGES[k])
    (root / "photos/metadata.csv").write_text(blocks(PAGE, "csv")[0])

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


@pytest.mark.parametrize("title", SECTIONS)
def test_a_config_runs_and_its_summary_is_as_shown(downloads, monkeypatch, title):
    monkeypatch.chdir(downloads)
    # Drawing a report takes longer than all the trials here.
    monkeypatch.setattr("study.api.publishing.publish", lambda *arguments: None)
    Path("mine.yaml").write_text(blocks(SECTIONS[title], "yaml")[0])
    for shown in blocks(SECTIONS[title], "text")[-1:]:
        [source] = load("mine.yaml").sources.values()
        assert set(shown.splitlines()) <= set(sources.load(source).summary())

    small = "algorithm=pixels", "distances=euclidean", "occlusions={}"
    results = study.run("mine.yaml", *small, workers=0, quiet=True)
    assert results.table["rr/clean/euclidean"].tolist() == [1] * (4 if "MATLAB" in title else 1)


def test_the_question_is_asked_as_shown(downloads):
    with pytest.raises(InputError) as raised:
        sources.load(sources.Source("visits", downloads / "visits"))
    assert str(raised.value).endswith(" ".join(blocks(PAGE, "text")[-2].split()))


def test_a_class_name_cannot_send_commands_to_the_terminal():
    with terminal.console.capture() as captured:
        terminal.show_dataset("mine", ["4 images", "classes: \x1b[2Jada"])
    assert captured.get() == "mine: 4 images\n  classes: \\x1b[2Jada\n"
