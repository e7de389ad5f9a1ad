"""The config that a launch leaves in its folder."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import study
from study import export
from study import launch as command
from study.config.loading import load
from tasks import InputError, Model, manifest

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images[:60] / 16, DIGITS.target[:60]
CONFIG = """
name: mine
plugins: code/weighted.py
dataset: faces.npz
algorithm: pca
r: 3
distances: weighted
occlusions:
  both: [{square: [0.2, 0.3], fill: alice.png}, {rotate: 5}]
"""
PLUGIN = """
from pathlib import Path
import numpy as np
from tasks import distance
from util import l1

@distance("weighted")
def weighted(test, train):
    weights = np.load(Path(__file__).parent / "weights.npy")
    return l1(weights * (test.codes[:, None] - train.codes))
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "private").mkdir()
    (home / "code").mkdir()
    (home / "study.yaml").write_text(CONFIG)
    (home / "code/weighted.py").write_text(PLUGIN)
    (home / "code/util.py").write_text("l1 = lambda d: abs(d).sum(axis=2)")
    np.save(home / "code/weights.npy", [1, 2, 3, 4])
    np.savez(home / "faces.npz", images=IMAGES, labels=LABELS)
    Image.new("L", (4, 4), 200).save(home / "alice.png")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def run(launch, invoke, out, empty_store):
    """Launch any config. `launch` has switched the report off."""

    def run(*arguments, out=out, status=0):
        if not (out / "mlflow.db").exists():
            shutil.copytree(empty_store, out, dirs_exist_ok=True)
        printed = invoke(command, *arguments, "--out", out, "--workers", 0, status=status)
        return " ".join(printed.split())

    return run


def rates(out):
    return study.load("mine", out=out).table.filter(regex="^(trial|r|rr/.*)$").to_dict("records")


def test_it_reruns_the_study_in_place_and_elsewhere(run, home, out, tmp_path, monkeypatch):
    run("study.yaml", "r=4")
    (expected,), config = rates(out), out / "mine/config.yaml"
    assert expected["r"] == 4
    shutil.rmtree(home / "code")
    (home / "alice.png").unlink()
    monkeypatch.chdir(tmp_path)
    assert "1 reused" in run(config)

    shutil.copytree(out / "mine", tmp_path / "sent")
    run("sent/config.yaml", out=tmp_path / "theirs")
    assert rates(tmp_path / "theirs") == [expected]
    assert (tmp_path / "theirs/mine/config.yaml").read_text() == config.read_text()

    run(config, "plugins=[]", "distances=l1")
    assert load(config).distances == ("l1",)
    assert (out / "mine/plugins/0/weights.npy").exists()
    run("sent/config.yaml", "plugins=[]", "distances=l1")
    assert not list(out.glob("mine/plugins/*/*"))


def test_a_study_reruns_nothing_of_a_plugin_beside_it_but_for_its_data(run, home, invoke):
    for file in (home / "code").iterdir():
        file.rename(home / file.name)
    (home / "study.yaml").write_text(text := CONFIG.replace("code/", ""))
    out = home / "runs"
    assert "carries these files: alice.png, weights.npy " in run("study.yaml", "r=4", out=out)
    invoke(export, "mine", "model.npz", "--out", out)
    (home / "study.yaml").write_text(text + "time_limit: 100")
    assert "1 reused" in run("study.yaml", "r=4", out=out)
    assert len(Model.load("model.npz", ["weighted.py"]).predict(IMAGES[:2])) == 2
    np.save(home / "weights.npy", [4, 3, 2, 1])
    assert "0 reused" in run("study.yaml", "r=4", out=out)


def test_missing_or_different_data_is_named_and_an_override_may_change_it(run, home, out):
    run("study.yaml", "r=4")
    config = out / "mine/config.yaml"
    (home / "faces.npz").rename(home / "moved.npz")
    assert "there is no file or folder" in run(config, status=2)
    printed = run(config, "dataset.path=moved.npz")
    assert "differs" not in printed
    assert "1 reused" in printed

    np.savez(home / "moved.npz", images=IMAGES[:, ::-1], labels=LABELS)
    assert "moved.npz differs from the one" in run(config, status=2)
    pointed = f"dataset.path={home / 'moved.npz'}"
    assert "moved.npz differs from the one" in run(config, pointed, status=2)
    for override in "fingerprints={}", "dataset=digits", "dataset.train_per_class=2":
        run(config, override, "--dry-run")


@pytest.mark.parametrize(
    "datasets",
    [
        "dataset=[faces.npz, {path: other.npz, name: Yale B.2}]",
        "grid=[{}, {dataset: {path: other.npz, name: Yale B.2}}]",
    ],
)
def test_each_of_several_datasets_is_pointed_to_by_its_name(home, datasets, monkeypatch):
    shutil.copy("faces.npz", "other.npz")
    load("study.yaml", [datasets]).handover.write(home / "sent", {}, print)
    (home / "theirs").mkdir()
    (home / "other.npz").rename(home / "theirs/copy.npz")
    monkeypatch.chdir(home / "theirs")
    config = "../sent/config.yaml"
    with pytest.raises(InputError, match=r"adding 'dataset\.Yale B\.2\.path=FILE_OR_FOLDER'"):
        load(config)
    with pytest.raises(InputError, match=r"several datasets .* dataset\..*\.path=FILE_OR_FOLDER"):
        load(config, ["dataset.path=copy.npz"])
    with pytest.raises(InputError, match="unknown dataset 'face'; did you mean 'faces'"):
        load(config, ["dataset.face.path=copy.npz"])
    sources = load(config, ["dataset.Yale B.2.path=copy.npz", "dataset.faces.folds=2"]).sources
    assert {name: (one.path, one.folds) for name, one in sources.items()} == {
        "faces": (home / "faces.npz", 2),
        "Yale B.2": (home / "theirs/copy.npz", None),
    }


def test_arrays_in_memory_are_asked_for(run, out):
    run("quick", "--dry-run")
    options = {"out": out, "workers": 0, "quiet": True, "datasets": {"digits": (IMAGES, LABELS)}}
    first = study.run({"name": "mine", "algorithm": "pca", "r": 3}, **options)
    config = out / "mine/config.yaml"
    assert "'digits' was arrays in memory" in run(config, status=2)
    assert study.run(config, **options).table["trial"].equals(first.table["trial"])
    with pytest.raises(InputError, match="dataset digits differs"):
        study.run(config, **options | {"datasets": {"digits": (IMAGES[1:], LABELS[1:])}})


def test_a_config_of_the_user_s_is_never_overwritten(run, out):
    (out / "mine").mkdir(parents=True)
    (own := out / "mine/config.yaml").write_text(text := "{name: mine, algorithm: pca, r: 3}")
    assert "would be overwritten" in run("quick", "name=mine", status=2)
    assert "overrides are not written" in run(own, "r=2", "distances=l1")
    assert own.read_text() == text
    assert "config.yaml" not in manifest.written(out / "mine")


def test_the_text_names_no_folder_or_picture(home):
    (home / "photos").mkdir()
    own = "{path: photos, exclude: [bob/1.jpg, '*.gif'], tests: {late: carol/2.png}}"
    for config in load("study.yaml"), load("study.yaml", [f"grid=[{{dataset: {own}}}]"]):
        assert not [w for w in (home.name, "code/", "alice", "bob", "carol") if w in config.text]
        assert "square: [0.2, 0.3]" in config.text
    assert "path: ./photos" in config.text
    assert "*.gif" in config.text


def test_fresh_computes_again_and_later_launches_go_on_from_it(run, out):
    small = "quick", "name=mine", "grid=[{algorithm: pca, r: 3}]", "distances=l1"
    run(*small)
    stale, launch = rates(out), study.load("mine", out=out).launch.id
    run(*small, "--fresh", "--dry-run")
    assert "1 reused" in run(*small)
    assert "0 reused" in run(*small, "--fresh")
    fresh = rates(out)
    assert "1 reused" in run(*small)
    assert rates(out) == fresh != stale
    assert study.load("mine", out=out, launch=launch).table["trial"][0] == stale[0]["trial"]
