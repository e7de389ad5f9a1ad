"""What `--reject` accepts: known images, impostors, and pictures that are nothing like them."""

from pathlib import Path

from tasks.data.sources import Source, load
from tasks.methods import catalogue
from tests.impostors import measure, unlike

GALLERIES = [("orl", 10, 5), ("orl", 40, 5), ("orl", 10, 1), ("orl", 2, 5), ("usps", 10, 30)]
"""A dataset, with the number of its classes that are known, and of the images of each."""


def every_method(data_dir: Path | None) -> dict[str, dict[str, dict[str, float]]]:
    methods = list(catalogue.recognisers())
    return {
        f"{name}, {classes} by {each}": unlike(load(Source(name), data_dir), classes, each, methods)
        for name, classes, each in GALLERIES
    }


PARTS = {
    "impostors": lambda data, repeats: measure(data),
    "unlike": lambda data, repeats: every_method(data),
}
