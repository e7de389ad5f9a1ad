"""Seconds for each feature, through the commands and from Python, on a set and one ten times it."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import savemat

import study
from benchmarks import commands, studies
from tasks import Model, NMFClassifier

SIDE = 50
DAMAGED = "train_occlusion=occluded"
MOVED = "occlusions={moved: {shift: 0.1, rotate: 15, zoom: 0.15}}"
LAUNCHES = {
    "nmf": (),
    "gnmf": ("algorithm=gnmf",),
    "loss masked": ("loss=masked", DAMAGED),
    "loss robust": ("loss=robust", DAMAGED),
    "projection robust": ("projection=robust",),
    "lrc and crc": ("classifiers=[lrc, crc]",),
    "src": ("classifiers=src",),
    "emd": ("distances=emd",),
    "gradients": ("features=gradients",),
    "moved": (MOVED,),
    "align": (MOVED, "align=true"),
    "loss kl": ("loss=kl",),
    "loss cauchy": ("loss=cauchy", DAMAGED),
    "rpca": ("algorithm=rpca", DAMAGED),
    "holdout_error": ("measures=holdout_error",),
    "clustering": ("dataset.test_share=0",),
    "a sweep of ten levels": (
        f"occlusions.grain.gaussian={np.linspace(0.05, 0.5, 10).round(2).tolist()}",
    ),
    "parts": ("distances=parts",),
    "a search with choices": ("projection={choose: [orthogonal, nnls]}", "r={choose: [10, 20]}"),
    "ten folds": ("dataset.folds=10",),
    "drawn classes": ("dataset.test_share=0", "dataset.classes=[5, 10, 20]", "r=classes"),
    "robust": ("distances=robust",),
}


def measure() -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    for count in 600, 6000:
        with tempfile.TemporaryDirectory() as folder:
            for feature, seconds in _features(Path(folder), count).items():
                times.setdefault(feature, {})[f"{count} images"] = seconds
    return times


def _features(folder: Path, count: int) -> dict[str, float]:
    """Launches share a store, so each computes only what the earlier ones lack."""
    images, labels = studies.blobs(count, SIDE).values()
    photos, model, out = folder / "photos", folder / "model.npz", ("--out", folder / "out")
    (config := folder / "wide.yaml").write_text("{algorithm: nmf, r: 40, distances: riemannian}")
    launch = "launch", config, f"dataset={photos}"
    runs: dict[str, tuple] = {
        f"dry run on {path.name}": ("launch", config, f"dataset={path}", "--dry-run", *out)
        for path in _containers(photos, images, labels)
    }
    runs |= {f"launch with {name}": (*launch, *own, *out) for name, own in LAUNCHES.items()}
    runs |= {
        "export": ("export", "wide", model, "--gallery", "all", *out),
        "add": ("add", model, photos / "0.png", "--label", "new", "-o", folder / "larger.npz"),
        "predict --reject": ("predict", model, photos, "--reject"),
        "predict --repair": ("predict", model, photos, "--repair", folder / "repairs"),
    }
    times = {name: commands.run(*words).seconds for name, words in runs.items()}

    def mistakes() -> object:
        results = study.load("wide", out=folder / "out")
        return results.predictions(results.winner().trial)

    X = images.reshape(count, -1) / np.float32(255)
    classifier = NMFClassifier(40, algorithm="nmf", loss="robust", image_shape=(SIDE, SIDE))
    calls: dict[str, Callable[[], object]] = {
        "study.load and predictions": mistakes,
        "results.compare": lambda: study.load("wide", out=folder / "out").compare(),
        "Model.occlusion_map": lambda: Model.load(model).occlusion_map(images),
        "Model.add": lambda: Model.load(model).add(images[:10], ["new"] * 10).predict(images[:1]),
        "NMFClassifier.fit, robust loss": lambda: classifier.fit(X, labels),
        "NMFClassifier.decision_function": lambda: classifier.decision_function(X),
    }
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        times[name] = round(time.perf_counter() - start, 2)
    return times


def _containers(photos: Path, images: np.ndarray, labels: np.ndarray) -> list[Path]:
    """Write the images as a folder with a table of labels, a tar archive and a MATLAB file."""
    photos.mkdir()
    names = [f"{number}.png" for number in range(len(images))]
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(photos / name)
    pd.DataFrame({"file_name": names, "label": labels}).to_csv(photos / "metadata.csv", index=False)
    archive = Path(shutil.make_archive(str(photos), "gztar", photos))
    savemat(matlab := photos.with_suffix(".mat"), {"X": images, "Y": labels})
    return [photos, archive, matlab]


PARTS = {"wide": lambda data, repeats: measure()}
