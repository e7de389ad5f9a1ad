"""Extended Yale B, as the study `yaleb` reads it. The benchmarks use it too."""

from pathlib import Path

import numpy as np
import yaml

from study.config.datasets import source
from tasks.data.sources import load

CONFIG = Path(__file__).parents[1] / "configs" / "yaleb.yaml"


def yale(data_dir, size=("84", "96")):
    """Return `CroppedYale.zip` from that folder, at this width and height."""
    entry = yaml.load(CONFIG.read_text(encoding="utf-8"), yaml.BaseLoader)["dataset"]
    entry |= {"path": "CroppedYale.zip", "size": list(size)}
    return load(source(entry, data_dir or Path()), data_dir)


def people(data):
    """Return the number in each image's file name. The labels are in another order."""
    return np.array(data.classes, int)[data.labels]


def only(data, last):
    """Return the training rows and the test sets of the people up to the number `last`."""
    kept, train = people(data) <= last, data.split(0).train
    return train[kept[train]], {name: rows[kept[rows]] for name, rows in data.test_sets(0).items()}
