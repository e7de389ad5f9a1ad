"""What each part of `robust` and of alignment is worth, and how many tuned numbers they have.

The cases are small and hard. They use held-out training images, and the first 20 people of Yale B,
so that no choice is made on a test rate that is reported for the other people and databases.
STUDY_DATA must hold all the databases, CroppedYale.zip, GT.mat, ETH-80.zip and COIL20.mat.
"""

import ast
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from scipy.io import loadmat

import tasks
from benchmarks.photos import HALF_AS_FAR, MOVED, Labelled, covered, eth80, georgia_tech
from benchmarks.record import LAST_TUNED_ON, shown
from tasks.alignment import registration, search, training
from tasks.classification.robust import (
    detail,
    features,
    kernels,
    palettes,
    scoring,
    speckle,
    templates,
)
from tasks.data.sources import Source, load
from tasks.images.filters import resize
from tasks.pipeline import Pipeline
from tests.yale import only, yale

COUNTED = {
    "robust and alignment": ("alignment/*.py", "classification/robust/*.py"),
    "trust and confidence": (
        "factorization/trust.py",
        "factorization/regions.py",
        "factorization/mixture.py",
        "factorization/completion.py",
        "projection/repair.py",
        "classification/confidence.py",
    ),
}


class _Case(NamedTuple):
    """A gallery, and test images. A label within `tolerance` of the true one counts as right."""

    train: Labelled
    images: np.ndarray
    labels: np.ndarray
    tolerance: int = 0


def _set(owner: Any, name: str, value: Any) -> Callable[[], AbstractContextManager]:
    return lambda: patch.object(owner, name, value)


def _set_in_kernel(name: str, value: float) -> Callable[[], AbstractContextManager]:
    """Numba freezes a kernel's constants, so the kernel is compiled again."""

    def mismatch(*arguments: np.ndarray) -> np.ndarray:
        with patch.object(kernels, name, value):
            return compiled(*arguments)

    compiled = numba.njit(kernels.mismatch.py_func, fastmath=True)
    return _set(templates, "mismatch", mismatch)


_PATCHES = "Georgia Tech", "COIL covered", "USPS black", "USPS covered", "CBCL covered"
_SEARCH = "Yale moved and covered", "Yale small and moved", "ORL moved and covered"
_SPECKLE = "Yale speckled", "ORL speckled", "ORL moved and speckled"
_DETAIL = "Yale dark", "Yale covered", "Yale slightly moved"
_ONE_IMAGE = "Yale one image", "Yale one moved image", "ORL one image"

WITHOUT = {
    "the bound's dip where an image is flat": (_set(templates, "_FLAT_BOUND", 1), _PATCHES),
    "the bound's ceiling": (_set(templates, "_HIGHEST_BOUND", np.inf), _PATCHES),
    "grey levels": (_set(features, "_GREY_GAIN", 0), _PATCHES),
    "grey levels in the shortlist": (
        _set(templates, "_GREY_WEIGHT", 0),
        [*_PATCHES, "ORL moved and covered"],
    ),
    "the bound on grey levels": (_set_in_kernel("_GREY_BOUND", np.inf), ["Yale tiny"]),
    "the cost of moving a patch": (_set_in_kernel("_SHIFT_COST", 0), _PATCHES),
    "a floor for faint edges": (_set(features, "_FAINT_EDGE", 1e-6), _PATCHES),
    "smoothing": (_set(features, "_noise_variance", lambda images: 0), ["ORL speckled training"]),
    "moving templates": (_set(templates, "_OFFSET", 0), ["Georgia Tech", "ETH-80"]),
    "mirrored templates": (_set(templates, "_MIRRORED_UP_TO", 0), ["Georgia Tech", "ETH-80"]),
    "the vote": (_set(templates, "_TEMPERATURE", 0.004), _PATCHES),
    "mosaics": (_set(templates, "_MOSAIC_SHARE", 0), _PATCHES),
    "regions": (_set(templates, "_REGION", 1000), ["ORL moved and covered"]),
    "colours": (_set(palettes, "_WEIGHT", 0), ["ETH-80"]),
    "fine detail": (_set(detail.Detail, "learn", lambda train: None), _DETAIL),
    "detail at half the size": (_set(detail, "_HALF_SIZE_WEIGHT", 0), _DETAIL),
    "detail's small steps": (_set(detail, "_STEP", 0), _DETAIL),
    "the cost of those steps": (_set(detail, "_STEP_COST", 0), _DETAIL),
    "the test of separation": (_set(detail, "_SEPARATION", -np.inf), ["Georgia Tech", "ETH-80"]),
    "the test that classes are in line": (_set(detail, "_IN_LINE", 0), _ONE_IMAGE),
    "a clear lead in detail": (_set(detail, "_CLEAR_LEAD", 100), ["Yale one moved image"]),
    "single pixels": (_set(scoring, "_PIXEL_WEIGHT", 0), _SPECKLE),
    "the cleaning of specks": (_set(speckle.Speckle, "cleaned", lambda *_: None), _SPECKLE),
    "the discount on black and white": (
        _set(speckle.Speckle, "_prior", lambda self, pixels: np.ones_like(pixels)),
        _SPECKLE,
    ),
    "the margin in the test for speckle": (_set(speckle, "_SPECK", 0), ["Yale covered"]),
    "the search for a pose": (_set(scoring, "_in_best_poses", lambda *_: None), _SEARCH),
    "more doubt among varied poses": (
        _set(scoring, "_LEAD_IN_VARIED_POSES", 0.03),
        ["Georgia Tech"],
    ),
    "more doubt among few classes": (_set(scoring, "_FEW_CLASSES", 0), ["Yale two classes"]),
    "the saving asked of a pose": (
        _set(scoring, "_SAVING", 0),
        ["ETH-80", "ORL speckled training"],
    ),
    "the gain asked under detail": (_set(scoring, "_DETAIL_GAIN", 0), _DETAIL),
    "the gain asked of any pose": (_set(registration, "_CLEAR_GAIN", 0), _DETAIL),
    "the factor asked of any pose": (_set(registration, "_CLEAR_FACTOR", 1), _DETAIL),
    "sharpened templates": (_set(search, "_SHARPENING", 0), _SEARCH),
    "all but the best pose": (_set(search, "FINALISTS", 1), _SEARCH),
    "aligning the training images": (_set(training, "_IN_LINE", np.inf), ["Yale moved training"]),
    "the test that they can be aligned": (
        _set(training, "_worth_aligning", lambda sample: True),
        ["Georgia Tech", "ETH-80"],
    ),
}
"""For each part, what switches it off, and the cases that it bears on."""


def ablate(data_dir: Path, parts: Iterable[str] = WITHOUT) -> dict[str, dict[str, float]]:
    """Return the rates, and how they change without each part in turn."""
    cases = _yale_cases(data_dir) | _other_cases(data_dir)
    whole = _rates(cases, cases)
    figures = {"rates": whole}
    for part in parts:
        switch_off, names = WITHOUT[part]
        with switch_off():
            rates = _rates(cases, names)
        figures[f"without {part}"] = {name: rates[name] - whole[name] for name in names}
    return figures


def _rates(cases: dict[str, _Case], names: Iterable[str]) -> dict[str, float]:
    pipelines: dict[int, Pipeline] = {}
    rates = {}
    for name in names:
        train, images, labels, tolerance = cases[name]
        pipeline = pipelines.setdefault(id(train), Pipeline(None, *train))
        errors = np.abs(pipeline.match(images, "robust").label - labels)
        rates[name] = float(np.mean(errors <= tolerance))
    return rates


def _yale_cases(data_dir: Path) -> dict[str, _Case]:
    data, rng = yale(data_dir), np.random.default_rng(0)
    images, labels = data.images[..., 0], data.labels
    rows, tests = data.split(0).train, only(data, LAST_TUNED_ON)[1]
    three, four, five = (rng.permutation(tests[f"subset{number}"])[:80] for number in (3, 4, 5))

    def case(train: Labelled, test: np.ndarray, condition: Any = None) -> _Case:
        return _Case(train, shown(images[test], condition, 100), labels[test])

    def gallery(chosen: np.ndarray, condition: Any = None) -> Labelled:
        return shown(images[chosen], condition, 101), labels[chosen]

    whole = gallery(rows)
    frontal = np.flatnonzero(["A+000E+00" in name for name in data.names])
    pair = np.unique(labels[five])[:2]
    of_pair = (chosen[np.isin(labels[chosen], pair)] for chosen in (rows, tests["subset5"]))
    grain = rng.normal(0, 0.4, images[five].shape)
    dark = np.rint(0.15 * 255 * images[five] + grain).clip(0) / 255
    small, small_five = (resize(images[chosen], (48, 42)) for chosen in (rows[::2], five))
    tiny, tiny_four = (resize(images[chosen], (12, 11)) for chosen in (rows, four))
    return {
        "Yale dark": _Case(whole, dark, labels[five]),
        "Yale covered": case(whole, three, covered(0.9)),
        "Yale speckled": case(whole, three, {"pixels": 0.9, "fill": "noise"}),
        "Yale slightly moved": case(whole, five, [covered(0.3), {"shift": 0.025}]),
        "Yale moved and covered": case(whole, three, [covered(0.55), MOVED]),
        "Yale small and moved": _Case(
            (small, labels[rows[::2]]), shown(small_five, MOVED, 100), labels[five]
        ),
        "Yale tiny": _Case((tiny, labels[rows]), tiny_four, labels[four]),
        "Yale moved training": case(gallery(rows[::2], HALF_AS_FAR), five),
        "Yale one image": case(gallery(frontal), five),
        "Yale one moved image": case(gallery(frontal, HALF_AS_FAR), four),
        "Yale two classes": case(gallery(next(of_pair)), next(of_pair), MOVED),
    }


def _other_cases(data_dir: Path) -> dict[str, _Case]:
    def held_out(images: np.ndarray, labels: np.ndarray, every: int) -> tuple[Labelled, Labelled]:
        held = np.arange(len(labels)) % every == 1
        return (images[~held], labels[~held]), (images[held], labels[held])

    def of_training(data: Any, every: int) -> tuple[Labelled, Labelled]:
        rows = data.split(0).train
        return held_out(data.images[rows], data.labels[rows], every)

    def case(pair: tuple[Labelled, Labelled], condition: Any = None, tolerance: int = 0) -> _Case:
        train, (images, labels) = pair
        return _Case(train, shown(images, condition, 100), labels, tolerance)

    orl = of_training(load(Source("orl"), data_dir), 2)
    usps = of_training(load(Source("usps"), data_dir), 4)
    cbcl = load(Source("cbcl"), data_dir)
    faces, people = georgia_tech(data_dir)
    first_eight = np.arange(len(people)) % 15 < 8
    coil = loadmat(data_dir / "COIL20.mat")
    views, objects = coil["X"].reshape(-1, 32, 32).mT, coil["Y"].ravel().astype(int)
    (orl_images, orl_labels), orl_test = orl
    firsts = np.unique(orl_labels, return_index=True)[1]
    specks = {"pixels": 0.15, "fill": "salt_pepper"}
    return {
        "ORL moved and covered": case(orl, [covered(0.5), MOVED]),
        "ORL speckled": case(orl, {**specks, "pixels": 0.6}),
        "ORL moved and speckled": case(orl, [MOVED, {**specks, "pixels": 0.4}]),
        "ORL speckled training": case(
            ((shown(orl_images, specks, 101), orl_labels), orl_test), specks
        ),
        "ORL one image": case(((orl_images[firsts], orl_labels[firsts]), orl_test)),
        "Georgia Tech": case(held_out(faces[first_eight], people[first_eight], 2)),
        "ETH-80": case(of_training(eth80(data_dir), 3)),
        "COIL covered": case(held_out(views[::6], objects[::6], 2), covered(0.4)),
        "USPS black": case(usps, {"fill": "black"}),
        "USPS covered": case(usps, covered(0.4)),
        "CBCL covered": case(of_training(cbcl, 5), covered(0.4), cbcl.tolerance),
    }


def tuned_numbers(file: Path) -> int:
    """Count the numbers that are written in a file's code.

    Left out are the whole numbers 0, 1 and 2 inside a function, indices and axes, and guards
    against division by zero. The rule is crude, since it counts a 3 for three channels, but it
    needs no judgement.
    """

    def count(node: ast.AST, in_function: bool) -> int:
        if isinstance(node, ast.Subscript):
            return count(node.value, in_function)
        if isinstance(node, ast.keyword) and node.arg == "axis":
            return 0
        if isinstance(node, ast.Constant) and type(value := node.value) in (int, float):
            is_plain = in_function and type(value) is int and value <= 2
            return int(not (is_plain or 0 < value <= 1e-9))  # type: ignore[operator]
        in_function = in_function or isinstance(node, ast.FunctionDef)
        return sum(count(child, in_function) for child in ast.iter_child_nodes(node))

    return count(ast.parse(file.read_text(encoding="utf-8")), in_function=False)


def all_tuned_numbers() -> dict[str, int]:
    """Return that count for each group of files."""
    root = Path(tasks.__file__).parent
    return {
        name: sum(tuned_numbers(file) for pattern in patterns for file in root.glob(pattern))
        for name, patterns in COUNTED.items()
    }


PARTS = {
    "ablation": lambda data, repeats: ablate(data),
    "tuned-numbers": lambda data, repeats: all_tuned_numbers(),
}
