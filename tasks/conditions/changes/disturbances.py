"""Changes that hide nothing: a move, and noise.

Each returns a function from the images so far, in all their channels, to the changed ones.
"""

from collections.abc import Callable

import numpy as np

from tasks.conditions.painting import Occluded
from tasks.methods.declarations import Change
from tasks.methods.parameters import Number

Effect = Callable[[Occluded], Occluded]


def _gaussian(images: np.ndarray, rng: np.random.Generator, sigma: float) -> Effect:
    """Add normal noise of standard deviation `sigma` to each value."""
    return _adding(lambda shape: sigma * rng.standard_normal(shape, np.float32))


def _laplace(images: np.ndarray, rng: np.random.Generator, b: float) -> Effect:
    """Add noise of density exp(−|x| / b) / 2b to each value."""
    return _adding(lambda shape: rng.laplace(0, b, shape).astype(np.float32))


def _adding(draw: Callable[[tuple[int, ...]], np.ndarray]) -> Effect:
    return lambda old: Occluded(np.clip(old.images + draw(old.images.shape), 0, 1), old.hidden)


def _move_caption(shift: float, rotate: float, zoom: float) -> str:
    parts = [f"a shift of up to {100 * shift:g}%"] if shift else []
    parts += [f"a turn of up to {rotate:g}°"] if rotate else []
    parts += [f"a zoom of up to {100 * zoom:g}%"] if zoom else []
    return " and ".join(parts) or "no move"


def _move(
    images: np.ndarray, rng: np.random.Generator, shift: float, rotate: float, zoom: float
) -> Effect:
    """Turn and zoom each image about its centre, then shift it, by up to this much either way."""
    draws = rng.uniform(-1, 1, (len(images), 4))
    shifts = shift * draws[:, :2] * images.shape[1:]
    angles, scales = np.radians(rotate) * draws[:, 2], (1 + zoom) ** draws[:, 3]
    centre = (np.array(images.shape[1:]) - 1) / 2

    def warp(stack: np.ndarray) -> np.ndarray:
        from scipy.ndimage import affine_transform  # Slow to import.

        warped = np.empty(stack.shape, np.float32)
        for n, channel in np.ndindex(len(stack), stack.shape[3]):
            cos, sin = np.cos(angles[n]), np.sin(angles[n])
            back = np.array([[cos, -sin], [sin, cos]]) / scales[n]
            offset = centre - back @ (centre + shifts[n])
            plane = stack[n, ..., channel]
            warped[n, ..., channel] = affine_transform(plane, back, offset, order=1, mode="reflect")
        return warped

    def moved(old: Occluded) -> Occluded:
        hidden = old.hidden
        if hidden.any():
            hidden = warp(hidden[..., None].astype(np.float32))[..., 0] >= 0.5
        return Occluded(warp(old.images), hidden)

    return moved


gaussian = Change(
    "gaussian",
    _gaussian,
    {"sigma": Number(0, 1)},
    caption=lambda sigma: f"Gaussian noise of σ = {sigma:g}",
    hides=False,
)
laplace = Change(
    "laplace",
    _laplace,
    {"b": Number(0, 1)},
    caption=lambda b: f"Laplace noise of scale {b:g}",
    hides=False,
)
_SHARE, _DEGREES = Number(0, 1, default=0), Number(0, 180, default=0)
move = Change(
    "shift",
    _move,
    {"shift": _SHARE, "rotate": _DEGREES, "zoom": _SHARE},
    caption=_move_caption,
    hides=False,
)
