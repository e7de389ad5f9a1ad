"""The files that a trial leaves behind. Their layout is part of the stored format."""

import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from tasks.fit_step import Factors
from tasks.methods.plugins import Plugin, pack

BASIS, CODES, PICTURE = "basis.npy", "codes.npz", "basis.png"
FACTORS = (BASIS, CODES, PICTURE)
"""The training images can be rebuilt from these, so they are as private as the images."""
DETAILS, TRACEBACK, PLUGINS = "details.npz", "traceback.txt", "plugins"
PICTURE_WIDTH = 640
PICTURED_COMPONENTS = 100


class FitSummary(NamedTuple):
    """What was measured of a fit. `curve` maps some iterations to their errors."""

    metrics: dict[str, float]
    curve: dict[int, float]


class Labelled(NamedTuple):
    """A score, with the index and the true class of each image that it labelled.

    `match` is a place among the training images, or −1.
    """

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
    """All that a trial found but its factors. `train` has the training images' indices."""

    summary: FitSummary
    train: np.ndarray
    scores: Sequence[Labelled]

    def pack(self) -> bytes:
        header = {
            "metrics": self.summary.metrics,
            "curve": list(self.summary.curve.items()),
            "scores": [[*score[:4], len(score.image)] for score in self.scores],
        }
        table = np.hstack([np.empty((4, 0), int), *(score[4:] for score in self.scores)])
        table = table.astype(np.min_scalar_type(-1 - table.max(initial=0)))
        return _npz(header=json.dumps(header).encode(), train=self.train, labels=table)

    @classmethod
    def unpack(cls, content: bytes) -> "Details":
        with np.load(io.BytesIO(content)) as stored:
            header, train = json.loads(stored["header"].item()), stored["train"]
            table = stored["labels"].astype(np.int32)
        scores, start = [], 0
        for *names, count in header["scores"]:
            scores.append(Labelled(*names, *table[:, start : start + count]))
            start += count
        return cls(FitSummary(header["metrics"], dict(header["curve"])), train, scores)


def pack_factors(factors: Factors, shape: tuple[int, int]) -> dict[str, bytes]:
    """Return the content of each file by name. Raw pixels have none."""
    if factors.W is None:
        return {}
    basis, picture = io.BytesIO(), io.BytesIO()
    np.save(basis, factors.W)
    # Rows of a palette image are not filtered, which halves the time.
    _mosaic(factors.W, shape).convert("P").save(picture, "png", compress_level=1)
    trust = {} if factors.trust is None else {"trust": factors.trust}
    return {BASIS: basis.getvalue(), CODES: _npz(H=factors.H, **trust), PICTURE: picture.getvalue()}


def unpack_factors(files: Mapping[str, bytes]) -> Factors:
    if not files:
        return Factors()
    with np.load(io.BytesIO(files[CODES])) as codes:
        return Factors(np.load(io.BytesIO(files[BASIS])), codes["H"], codes.get("trust"))


def pack_plugins(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    return {f"{PLUGINS}/{name}": source for name, source in pack(plugins).items()}


def _npz(**arrays: object) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def _mosaic(W: np.ndarray, shape: tuple[int, int]) -> Image.Image:
    """Tile the first basis images, each on its own scale, with large values bright."""
    tiles = W.T[:PICTURED_COMPONENTS].reshape(-1, *shape)
    tiles = tiles / np.abs(tiles).max(axis=(1, 2), keepdims=True).clip(np.finfo(W.dtype).tiny)
    if tiles.min() < 0:
        tiles = (tiles + 1) / 2
    columns = math.ceil(math.sqrt(len(tiles)))
    rows = math.ceil(len(tiles) / columns)
    height, width = shape[0] + 1, shape[1] + 1
    cells = np.full((rows * columns, height, width), 160, np.uint8)
    cells[: len(tiles), 1:, 1:] = 255 * tiles
    sheet = cells.reshape(rows, columns, height, width).swapaxes(1, 2).reshape(rows * height, -1)
    picture = Image.fromarray(np.pad(sheet, (0, 1), constant_values=160))
    zoom = max(1, PICTURE_WIDTH // max(picture.size))
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
