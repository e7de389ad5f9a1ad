"""Apply a condition to a stack of images."""

import io
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tasks.conditions.conditions import Applied, Occlusion
from tasks.errors import InputError
from tasks.feature_extraction.grey import grey
from tasks.methods.plugins import Plugin

_LEVELS = {"black": 0.0, "gray": 0.5, "white": 1.0}


class Occluded(NamedTuple):
    """The images in float32, and a mask of count by height by width of the covered pixels."""

    images: np.ndarray
    hidden: np.ndarray


def occlude(
    images: np.ndarray,
    occlusion: Occlusion,
    seed: int | Sequence[int],
    plugins: tuple[Plugin, ...] = (),
) -> Occluded:
    """Return a changed copy of `images`, count by height by width, with or without channels.

    Each change has its own random stream, so a seed hides the same pixels under any fill.
    """
    if images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)):
        raise InputError(
            f"images must be count by height by width, by 1 or 3 channels, not {images.shape}"
        )
    stack = images if images.ndim == 4 else images[..., None]
    result = Occluded(stack.astype(np.float32, copy=False), np.zeros(images.shape[:3], bool))
    first = np.random.default_rng(seed)
    streams = first, *first.spawn(len(occlusion.changes) - 1)
    for change, rng in zip(occlusion.changes, streams, strict=True):
        result = _apply(change, result, rng, plugins)
    return Occluded(result.images.reshape(images.shape), result.hidden)


def _apply(
    change: Applied, old: Occluded, rng: np.random.Generator, plugins: tuple[Plugin, ...]
) -> Occluded:
    """Make one change. Its function returns a mask, changed images, or a function to apply."""

    def call(plane: np.ndarray, rng: np.random.Generator) -> object:
        plane.flags.writeable = False
        return change.method(plugins)(plane, rng, **dict(change.values))

    images, hidden = old
    colour, rng_at_start = images.shape[3] == 3, deepcopy(rng)
    result = call(grey(images), rng)
    if callable(result):  # A built-in disturbance, which changes all the channels itself.
        return result(old)
    result = _checked(result, change.name, hidden.shape)
    if result.dtype == bool:
        covered = np.broadcast_to(result, hidden.shape)
        fill = _fill(change, covered, colour, rng)
        return Occluded(np.where(covered[..., None], fill, images), hidden | covered)
    planes = [result]
    if colour:  # Each channel gets the same random numbers, so that all are changed alike.
        results = (call(images[..., channel], deepcopy(rng_at_start)) for channel in range(3))
        planes = [_checked(plane, change.name, hidden.shape) for plane in results]
    changed = np.stack(planes, axis=3, dtype=np.float32)
    return Occluded(changed, hidden | (changed != images).any(axis=3))


def _checked(result: object, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask or the changed images, having checked them: a plugin may return anything."""
    if isinstance(result, np.ndarray):
        if result.dtype == bool and result.shape in (shape, shape[1:]):
            return result
        if result.dtype.kind == "f" and result.shape == shape:
            if not ((result >= 0) & (result <= 1)).all():
                raise InputError(
                    f"the occlusion {name!r} returned pixels outside 0 to 1; clip them"
                )
            return result
        what = f"{result.dtype} of shape {result.shape}"
    else:
        what = type(result).__name__
    raise InputError(
        f"the occlusion {name!r} must return a boolean mask or the changed images, "
        f"of shape {shape}, not {what}"
    )


def _fill(
    change: Applied, covered: np.ndarray, colour: bool, rng: np.random.Generator
) -> np.ndarray | np.float32:
    """Return what the covered pixels show, in a shape that broadcasts to the images'."""
    count, height, width = covered.shape
    if change.fill in _LEVELS:
        return np.float32(_LEVELS[change.fill])
    if change.fill == "noise":
        return rng.random((count, height, width, 1), np.float32)
    if change.fill == "salt_pepper":
        return rng.integers(2, size=(count, height, width, 1), dtype=bool).astype(np.float32)
    if change.fill == "texture":
        photograph = _photograph(height, width, colour)
        patches = sliding_window_view(photograph, (height, width, photograph.shape[2]))
        rows, columns = rng.integers(patches.shape[:2], size=(count, 2)).T
        return patches[rows, columns, 0]
    if not change.pictures:
        raise InputError(f"the {change.fill} that fills the occlusion is not stored here")
    picture = change.pictures[-1 if colour else 0]
    fill = np.zeros((count, height, width, 3 if colour else 1), np.float32)
    for canvas, mask in zip(fill, covered, strict=True):
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if rows.size:  # The whole picture is stretched over the smallest box around the mask.
            box = canvas[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            box[:] = _scaled(picture, *box.shape[:2])
    return fill


@lru_cache(maxsize=256)
def _scaled(picture: bytes, height: int, width: int) -> np.ndarray:
    with Image.open(io.BytesIO(picture), formats=["PPM"]) as whole:
        small = whole.resize((width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(small, np.float32) / 255)


@lru_cache(maxsize=8)
def _photograph(height: int, width: int, colour: bool) -> np.ndarray:
    """Return scikit-learn's sample photograph of a temple, two images high and five wide."""
    package = find_spec("sklearn")  # Finding it is far quicker than importing it.
    assert package is not None
    with Image.open(Path(str(package.origin)).parent / "datasets/images/china.jpg") as photograph:
        below_the_sky = (0, photograph.height // 3, photograph.width, photograph.height)
        whole = photograph.convert("RGB" if colour else "L")
    small = whole.resize((5 * width, 2 * height), Image.Resampling.BILINEAR, below_the_sky)
    return np.atleast_3d(np.asarray(small, np.float32) / 255)
