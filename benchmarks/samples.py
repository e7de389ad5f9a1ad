"""A few hundred small, labelled images from each database, for measurements that make many fits."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from tasks.data.sources import Source, load

NAMES = ("orl", "usps", "cbcl", "yale", "gt", "eth", "coil", "digits")
_UNLIT = ("*_Ambient.pgm", "*.bad")
_CBCL_RUN = 5  # CBCL has no labels, but a person's files are neighbours. So many make a class.


def sample(data_dir: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images, count by height by width by channels, and their labels."""
    if name == "gt":
        stored = loadmat(data_dir / "GT.mat")
        images = stored["x"].transpose(2, 0, 1)[..., None] / np.float32(255)
        return images[:405], stored["label"].ravel()[:405]
    if name == "coil":
        stored = loadmat(data_dir / "COIL20.mat")
        return np.float32(stored["X"]).reshape(-1, 32, 32, 1)[::3], stored["Y"].ravel()[::3]
    source, chosen = {
        "orl": (Source("orl", size=(32, 32)), slice(None)),
        "usps": (Source("usps"), slice(800)),
        "cbcl": (Source("cbcl"), slice(400)),
        "digits": (Source("digits"), slice(800)),
        "eth": (Source("eth", data_dir / "ETH-80.zip", size=(20, 20)), slice(0, None, 8)),
        "yale": (
            Source("yale", data_dir / "CroppedYale.zip", size=(28, 32), exclude=_UNLIT),
            slice(0, 756, 2),
        ),
    }[name]
    dataset = load(source, data_dir)
    labels = dataset.labels // _CBCL_RUN if name == "cbcl" else dataset.labels
    return dataset.images[chosen], labels[chosen]


def columns(images: np.ndarray) -> np.ndarray:
    """Return V, which is pixels by images."""
    return images.reshape(len(images), -1).T
