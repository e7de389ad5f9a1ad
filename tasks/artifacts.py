"""The files that a trial leaves behind. Their layout is part of the stored format."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

BASIS, PICTURE, DETAILS = "basis.npy", "basis.png", "details.npz"
PLUGINS = "plugins"
PICTURE_WIDTH = 640
PICTURED_COMPONENTS = 100


@dataclass(frozen=True)
class Details:
    """The training images' indices, which test images were recognised, and H where it is needed."""

    train: np.ndarray
    hits: dict[str, np.ndarray]
    H: np.ndarray | None

    @classmethod
    def read(cls, path: Path) -> "Details":
        with np.load(path) as stored:
            hits = dict(zip(stored["rates"].tolist(), stored["hits"], strict=True))
            return cls(stored["train"], hits, stored.get("H"))


def pack(
    W: np.ndarray | None,
    H: np.ndarray | None,
    shape: tuple[int, int],
    train: np.ndarray,
    hits: Mapping[str, np.ndarray],
) -> dict[str, bytes]:
    """Return the content of each file by name."""
    buffers = {
        name: io.BytesIO() for name in ([DETAILS] if W is None else [DETAILS, BASIS, PICTURE])
    }
    rates = [name for name in hits if name.startswith("rr/")]
    arrays: dict = {"train": train, "rates": rates, "hits": [hits[name] for name in rates]}
    if H is not None:
        arrays["H"] = H
    np.savez(buffers[DETAILS], **arrays)
    if W is not None:
        np.save(buffers[BASIS], W)
        _mosaic(W, shape).save(buffers[PICTURE], "png", compress_level=1)
    return {name: buffer.getvalue() for name, buffer in buffers.items()}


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
