"""The README's picture: `python -m benchmarks.picture docs/images/overview.png`.

It shows a real study of letters, which are drawn here in the typefaces that come with Matplotlib.
"""

import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

import study

LETTERS, SIDE = "ABEFGHKMNPRS", 32
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
TYPEFACES = "DejaVuSans-Bold", "DejaVuSansMono-Bold", "DejaVuSerif-Bold", "STIXGeneralBol"
SPARSENESS = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
PICTURED = {0.3: "whole letters", 0.7: "strokes", 0.9: "small parts"}
COLOURS = {"parts": "#0072b2", "riemannian": "#d55e00", "euclidean": "#009e73"}
CONFIG = {
    "algorithm": "nmfsc",
    "r": 64,
    "s_w": SPARSENESS,
    "seed": [0, 1, 2],
    "distances": list(COLOURS),
    "occlusions": {"occluded": {"rectangles": 2, "side": [0.1, 0.5], "fill": "white"}},
}


def letters() -> tuple[np.ndarray, np.ndarray]:
    """Return 40 pictures of each letter, each a little turned, moved and scaled."""
    rng, images = np.random.default_rng(0), []
    for letter in LETTERS:
        for typeface in TYPEFACES * 10:
            font = ImageFont.truetype(FONTS / f"{typeface}.ttf", rng.uniform(108, 124))
            page = Image.new("L", (4 * SIDE, 4 * SIDE))
            x, y = rng.normal(2 * SIDE, 2, 2)
            ImageDraw.Draw(page).text((x, y), letter, 255, font, anchor="mm")
            images.append(np.asarray(page.rotate(rng.normal(0, 3)).reduce(4)))
    return np.stack(images), np.repeat(list(LETTERS), 40)


def _tiles(axes: Axes, title: str, images: np.ndarray) -> None:
    """Show eight images in two rows."""
    padded = np.pad(images[:8], ((0, 0), (1, 1), (1, 1)), constant_values=1)
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(padded, 2)])
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize=11, loc="left")
    axes.set_axis_off()


def _curves(axes: Axes, table: pd.DataFrame) -> None:
    """Plot each distance's rate against the sparseness, as a mean over the seeds."""
    for distance, colour in COLOURS.items():
        rates = table.groupby("s_w")[f"rr/occluded/{distance}"].mean()
        axes.plot(rates, "o-", color=colour, label=f"the {distance} distance")
    axes.set(xlabel="sparseness of the basis, s_w", ylabel="share of hidden letters recognised")
    axes.set_title("Which sparseness and distance recognise them?", fontsize=11, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.92")
    axes.legend(frameon=False)


def main(target: str) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.4, 1])[0]
    panels = dict(zip(["hidden", *PICTURED], left.subplots(2, 2).flat, strict=True))
    with tempfile.TemporaryDirectory() as out:
        results = study.run(CONFIG, datasets={"letters": letters()}, out=out, workers=0, quiet=True)
        trials = results.table.query("seed == 0").set_index("s_w")["trial"]
        shown = results.shown(trials.iloc[0], "occluded")
        spread = np.linspace(5, len(shown) - 5, 8).astype(int)
        _tiles(panels["hidden"], "Test images, partly hidden", shown[spread])
        for s_w, words in PICTURED.items():
            basis = results.fit(trials[s_w]).W.T.reshape(-1, SIDE, SIDE)
            basis = basis / basis.max(axis=(1, 2), keepdims=True)
            _tiles(panels[s_w], f"Basis at s_w = {s_w}: {words}", basis)
    _curves(right.subplots(), results.table)
    figure.savefig(target, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
