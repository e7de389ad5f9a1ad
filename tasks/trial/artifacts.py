"""The files that a trial stores. Their layout is part of the stored format."""

import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tasks.factorization.fit import Fit
from tasks.images.stacks import plane
from tasks.methods.plugins import Plugin, pack
from tasks.pipeline.steps import FITTED_STEPS, Factorize, State, flattened, state_in

BASIS, CODES, PICTURE = "basis.npy", "codes.npz", "basis.png"
FACTORS = (BASIS, CODES, PICTURE)
"""The training images can be rebuilt from these, so they are as private as the images."""
DETAILS, TRACEBACK, PLUGINS = "details.npz", "traceback.txt", "plugins"
PICTURE_WIDTH = 640
PICTURED_COMPONENTS = 100
_TRUST_LEVELS = 255  # The trust is stored in one byte.
_GRID_GREY = 160  # The lines between basis images stand out from both black and white.


class FitSummary(NamedTuple):
    """What was measured of a fit. Each curve maps some iterations to their values."""

    metrics: dict[str, float]
    curve: dict[int, float]
    objective_curve: dict[int, float] = {}  # noqa: RUF012  It is never changed.


class Score(NamedTuple):
    """Each image's label, and its match's place among the training images, or −1 if none."""

    label: np.ndarray
    match: np.ndarray


class Labelled(NamedTuple):
    """A score, with the index and the true class of each image that it labelled."""

    id: str
    side: str
    condition: str
    distance: str
    image: np.ndarray
    truth: np.ndarray
    label: np.ndarray
    match: np.ndarray


@dataclass(frozen=True)
class Details:
    """All that a trial found except its factors. `train` has the training images' indices."""

    summary: FitSummary
    train: np.ndarray
    scores: Sequence[Labelled]

    def pack(self) -> bytes:
        """Return the content of the file `DETAILS`."""
        header = {
            "metrics": self.summary.metrics,
            "curve": list(self.summary.curve.items()),
            "objective": list(self.summary.objective_curve.items()),
            "scores": [[s.id, s.side, s.condition, s.distance, len(s.image)] for s in self.scores],
        }
        columns = [(s.image, s.truth, s.label, s.match) for s in self.scores]
        table = np.hstack([np.empty((4, 0), int), *columns])
        smallest_signed_type = np.min_scalar_type(-1 - table.max(initial=0))
        table = table.astype(smallest_signed_type)
        return _npz(header=json.dumps(header).encode(), train=self.train, labels=table)

    @classmethod
    def unpack(cls, content: bytes) -> "Details":
        """Read what `pack` wrote, in this release or an earlier one."""
        with np.load(io.BytesIO(content)) as stored:
            header, train = json.loads(stored["header"].item()), stored["train"]
            table = stored["labels"].astype(np.int32)
        scores, start = [], 0
        for *names, count in header["scores"]:
            scores.append(Labelled(*names, *table[:, start : start + count]))
            start += count
        curves = dict(header["curve"]), dict(header.get("objective", ()))
        return cls(FitSummary(header["metrics"], *curves), train, scores)


def pack_states(learned: Mapping[str, State], shape: tuple[int, ...]) -> dict[str, bytes]:
    """Return the files that hold what each step learned, given the shape of an image's features.

    W has a file of its own. `CODES` has H, the trust, and each other array as STEP.NAME.
    """
    factors = learned[Factorize.name]
    arrays = flattened({name: learned[name] for name in learned if name != Factorize.name})
    files = {}
    if "W" in factors:
        basis, picture = io.BytesIO(), io.BytesIO()
        np.save(basis, factors["W"])
        _mosaic(factors["W"], shape).save(picture, "png", compress_level=1)
        files = {BASIS: basis.getvalue(), PICTURE: picture.getvalue()}
        arrays["H"] = factors["H"]
    if "trust" in factors:
        arrays["trust"] = np.rint(factors["trust"] * _TRUST_LEVELS).astype(np.uint8)
    return files | {CODES: _npz(**arrays)} if arrays else files


def unpack_states(files: Mapping[str, bytes]) -> dict[str, State]:
    """Return the state of each step of a fit. One that left nothing in the files has no arrays."""
    arrays = {}
    if CODES in files:
        with np.load(io.BytesIO(files[CODES])) as stored:
            arrays = dict(stored)
    if BASIS in files:
        arrays["W"] = np.load(io.BytesIO(files[BASIS]))
    if "trust" in arrays:
        arrays["trust"] = arrays["trust"] / np.float32(_TRUST_LEVELS)
    factors = {name: arrays[name] for name in ("W", "H", "trust") if name in arrays}
    states = {step.name: state_in(arrays, step.name) for step in FITTED_STEPS}
    return states | {Factorize.name: factors}


def unpack_fit(files: Mapping[str, bytes]) -> Fit:
    """Return W, H and the trust. A fit of raw pixels has none of them."""
    factors: Any = unpack_states(files)[Factorize.name]
    return Fit(factors.get("W"), factors.get("H"), trust=factors.get("trust"))


def pack_plugins(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    """Return the files of these plugins, by their paths among a run's artifacts."""
    return {f"{PLUGINS}/{name}": source for name, source in pack(plugins).items()}


def _npz(**arrays: object) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def basis_images(W: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return W's columns as pictures with one channel or three. Other channels are added up."""
    if len(shape) != 3:
        return W.T.reshape(-1, *plane(shape), 1)
    images = W.T.reshape(-1, *shape)
    return images if shape[2] == 3 else images.sum(axis=3, keepdims=True)


def _mosaic(W: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """Tile the first basis images, each on its own scale, with large values bright."""
    tiles = basis_images(W[:, :PICTURED_COMPONENTS], shape)
    tiles = tiles / np.abs(tiles).max(axis=(1, 2, 3), keepdims=True).clip(np.finfo(W.dtype).tiny)
    if tiles.min() < 0:
        tiles = (tiles + 1) / 2
    count, height, width, channels = tiles.shape
    columns = math.ceil(math.sqrt(count)) if height > 1 else 1
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, height + 1, width + 1, channels), _GRID_GREY, np.uint8)
    cells[:count, 1:, 1:] = 255 * tiles
    grid = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    sheet = grid.reshape(rows * (height + 1), -1, channels)
    sheet = np.pad(sheet, ((0, 1), (0, 1), (0, 0)), constant_values=_GRID_GREY)
    # Rows of a palette image are not filtered, which halves the time that saving takes.
    picture = (
        Image.fromarray(sheet) if channels == 3 else Image.fromarray(sheet[..., 0]).convert("P")
    )
    zoom = max(1, PICTURE_WIDTH // max(picture.size))
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
