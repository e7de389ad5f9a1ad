"""The guides' configs and plugins are run as they stand, on tiny images or with fewer trials."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import study
from tests import support

# Four classes of eight noisy copies of a pattern.
RNG = np.random.default_rng(0)
LABELS = np.arange(32) % 4
IMAGES = np.uint8(RNG.integers(0, 200, (4, 8, 8))[LABELS] + RNG.integers(0, 56, (32, 8, 8)))

STAND_IN = "dataset.path=faces"
# For each protocol: its overrides, its number of trials and of training images, and some rates.
PROTOCOLS = {
    "A few images of each class, over ten splits": (
        [STAND_IN, "seed=[0, 1]", "r=4"],
        6,
        20,
        ["rr/clean/arc"],
    ),
    "Cross-validation": ([STAND_IN, "r=4"], 10, 25, ["rr/clean/arc"]),
    "Keep each object or person on one side": (
        ["dataset.folds=4", "r=4"],
        4,
        24,
        ["rr/clean/arc"],
    ),
    "Cluster k classes": (
        [STAND_IN, "dataset.classes=[2, 3]", "seed=0"],
        4,
        32,
        ["nmi_max/train/kmeans"],
    ),
    "Hide most of the labels": ([STAND_IN, "seed=0"], 4, 32, ["nmi/train/kmeans"]),
    "Several test sets for one fit": (
        ["r=4"],
        1,
        16,
        ["rr/sunglasses/euclidean", "rr/scarf/euclidean"],
    ),
    "A search on your own validation set": (
        ["search.trials=2", "r=4"],
        3,
        16,
        ["val/clean/riemannian"],
    ),
    "The rate against the share that is hidden": (
        [STAND_IN, "r=4"],
        1,
        21,
        ["rr/block10/euclidean", "rr/speckle20/euclidean"],
    ),
    "Classes of unequal size": (
        [STAND_IN, "search.trials=2", "r={low: 4, high: 8}"],
        3,
        21,
        ["val_balanced/clean/euclidean", "macro_f1/clean/euclidean"],
    ),
}


def guide(name):
    return (support.ROOT / "docs" / "guides" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def save_files(text):
    """Write each block that the text tells the reader to save, under the name that it gives."""
    pattern = r"[Ss]ave (?:this|it) as `([\w.]+)`.*?^```\w+\n(.*?)^```"
    for name, content in re.findall(pattern, text, re.DOTALL | re.MULTILINE):
        Path(name).write_text(content, encoding="utf-8")


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", guide("protocols.md"), re.S | re.M))


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A folder with every file that a protocol names."""
    root = tmp_path_factory.mktemp("guides")
    for k, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        look = ["neutral", "smile", "sunglasses", "scarf"][k // 8]
        thing = ["apple", "car", "cow", "cup"][label] + str(k // 8)
        save_image(root / f"faces/{label}/{look}-{k}.png", image)
        save_image(root / f"ETH-80/{thing}/{thing}-{k}-090.png", image)
    save_image(root / "baboon.jpg", IMAGES[0].T)
    shutil.make_archive(str(root / "ETH-80"), "zip", root, "ETH-80")
    return root


@pytest.fixture
def among_downloads(downloads, monkeypatch):
    monkeypatch.chdir(downloads)
    # Drawing a report takes longer than all the trials here.
    monkeypatch.setattr("study.api.publishing.publish", lambda *arguments: None)


@pytest.mark.usefixtures("among_downloads")
@pytest.mark.parametrize("title", SECTIONS)
def test_a_protocol_runs(title):
    overrides, trials, train, rates = PROTOCOLS[title]
    save_files(SECTIONS[title])
    Path("mine.yaml").write_text(*blocks(SECTIONS[title], "yaml"))
    results = study.run("mine.yaml", *overrides, workers=0, quiet=True)
    assert (len(results.table), results.failed) == (trials, 0)
    assert {facts.train for facts in results.datasets.values()} == {train}
    assert (results.table[rates].min() > 0.7).all()


@pytest.mark.usefixtures("among_downloads")
def test_the_pretrained_network_tells_the_patterns_apart(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("transformers")
    if not isinstance(
        hub.try_to_load_from_cache("facebook/dinov2-small", "model.safetensors"), str
    ):
        pytest.skip("run `hf download facebook/dinov2-small` to test the guide to DINOv2")
    save_files(guide("pretrained-network.md"))
    few = "dataset={path: faces, train: '*neutral-[0-3].png', tests: 'scarf*'}", "occlusions={}"
    results = study.run("network.yaml", *few, workers=0, quiet=True)
    assert results.table["rr/clean/better_half"].item() > 0.7


def test_the_guide_to_mlflow_tests_modnmf_under_each_distance(quick_study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(quick_study, "runs")
    exec(*blocks(guide("mlflow.md"), "python"), found := {})
    tested = found["table"].query("algorithm == 'modnmf' and condition == 'occluded'")
    assert tested["p"].between(0, 1).all()
    assert set(tested["distance"]) == {"euclidean", "diffusion", "riemannian", "arc", "parts"}


def test_the_guide_to_a_paper_runs_from_the_plugin_to_the_hand_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files(text := guide("own-algorithm.md"))
    smaller = {"rivals.yaml": ["search.trials=3", "seed=[0, 1]"]}
    for line in "".join(blocks(text, "sh")).splitlines():
        _, command, config, *rest = shlex.split(line, comments=True)
        done = support.run(command, config, *rest, *smaller.get(config, []), "--workers", 0)
        assert (done.returncode, done.stderr) == (0, ""), line

    for code in blocks(text, "python")[1:]:
        exec(code, found := {})
    table = found["table"].query("condition == 'occluded'").set_index(["lam", "mu"])
    assert table["mean"][10, 0] > table["mean"][0, 0]
    assert found["importance"].index[0] == "lam"
    for name in re.findall(r"`(runs/[\w/.-]+)`", text):
        assert Path(name).exists(), name

    ours, theirs = (support.outcome(out, "ablation") for out in ("runs", "again"))
    pd.testing.assert_frame_equal(ours, theirs)

    if shutil.which("pdflatex"):
        (body,) = blocks(text, "latex")
        paper = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
        Path("paper.tex").write_text(paper)
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
