"""Poses, and images resampled in them.

A *pose* is a shift, a turn and a zoom. Points are complex numbers x + iy, measured from the centre
of the image in units of its side (the square root of its area). A pose is then a pair of complex
numbers (a, b): at each point z it shows what the image has at az + b. Several poses are an array
of count by 2.
"""

import math
from typing import TypeVar

import numpy as np

from tasks.images.samples import by_label
from tasks.images.stacks import Selection
from tasks.jit import kernel

Stack = TypeVar("Stack", np.ndarray, Selection)

UNMOVED = np.array([1, 0], complex)
"""The pose that shows an image as it is."""


def unmoved(count: int) -> np.ndarray:
    """Return `count` poses that move nothing."""
    return np.tile(UNMOVED, (count, 1))


def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the root mean square distance between the points that two poses show."""
    a, b = first[..., 0] - second[..., 0], first[..., 1] - second[..., 1]
    # The mean of |z|² over a unit square is 1/6.
    return np.sqrt((a.real**2 + a.imag**2) / 6 + b.real**2 + b.imag**2)


def inverse(poses: np.ndarray) -> np.ndarray:
    """Return the pose that undoes each of these."""
    a, b = poses[..., 0], poses[..., 1]
    return np.stack([1 / a, -b / a], axis=-1)


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pose that has the effect of warping by `first`, and then by `second`."""
    a, b = first[..., 0], first[..., 1]
    return np.stack([a * second[..., 0], a * second[..., 1] + b], axis=-1)


def warp(image: np.ndarray, pose: np.ndarray, nearest: bool = False) -> np.ndarray:
    """Return one image, with or without channels, in a pose.

    Beyond its border the image is mirrored. Pixels are interpolated linearly, unless the `nearest`
    pixel is asked for.
    """
    if (pose == UNMOVED).all():
        return image
    layers = np.array(image, np.float32, order="C").reshape(*image.shape[:2], -1)
    return _warp(layers, *pose, nearest).reshape(image.shape)


def warp_each(
    images: Stack, poses: np.ndarray, labels: np.ndarray | None = None
) -> Stack | np.ndarray:
    """Return each image in its own pose. If no pose moves anything, `images` is not copied.

    A move leaves a strip of border that the image lacks, which is mirrored in. With `labels`, the
    strip is then corrected by what the image's classmates show there.
    """
    moving = (poses != UNMOVED).any(axis=1)
    if not moving.any():
        return images
    result = np.array(images, np.float32)
    for row in np.flatnonzero(moving):
        result[row] = warp(result[row], poses[row])
    for rows in [] if labels is None else by_label(labels):
        if moving[rows].any():
            result[rows] = _with_borders(result[rows], poses[rows])
    return result


def unwarp_each(maps: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return maps that were made from warped images, each in the frame of its original image."""
    return warp_each(maps, inverse(poses))


def _with_borders(images: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Correct the mirrored borders of warped images of one class.

    Mirroring makes an error on the class's mean image too, and there it is known. Subtracting that
    error restores the class's features, and keeps each image's own lighting without a seam.
    """
    height, width = images.shape[1:3]
    rows, columns = np.indices((height, width))
    points = columns - (width - 1) / 2 + 1j * (rows - (height - 1) / 2)
    sources = poses[:, :1, None] * points + poses[:, 1:, None] * math.sqrt(height * width)
    seen = (abs(sources.real) <= width / 2) & (abs(sources.imag) <= height / 2)
    seen = seen.reshape(seen.shape + (1,) * (images.ndim - seen.ndim))
    # Where no image saw a point, all count alike.
    weights = np.broadcast_to(seen | ~seen.any(axis=0), images.shape)
    mean = np.mean(images, axis=0, where=weights)
    errors = np.stack([warp(warp(mean, inverse(pose)), pose) - mean for pose in poses])
    return np.where(seen, images, images - errors).clip(images.min(), images.max())


@kernel
def _warp(image: np.ndarray, a: complex, b: complex, nearest: bool) -> np.ndarray:
    height, width, channels = image.shape
    result = np.empty_like(image)
    centre = complex(width - 1, height - 1) / 2
    for y in range(height):
        for x in range(width):
            point = a * (complex(x, y) - centre) + b * math.sqrt(height * width) + centre
            # Mirror the point into the image.
            u = max(width - 1 - abs(width - 1 - abs(point.real)), 0)
            v = max(height - 1 - abs(height - 1 - abs(point.imag)), 0)
            if nearest:
                u, v = np.rint(u), np.rint(v)
            left, top = int(u), int(v)
            right, low = min(left + 1, width - 1), min(top + 1, height - 1)
            u, v = u - left, v - top
            for c in range(channels):
                upper = (1 - u) * image[top, left, c] + u * image[top, right, c]
                lower = (1 - u) * image[low, left, c] + u * image[low, right, c]
                result[y, x, c] = (1 - v) * upper + v * lower
    return result
