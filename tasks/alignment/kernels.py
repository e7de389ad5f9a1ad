"""The inner loops of the search for a pose.

Images are read as flat runs of pixels, so that each loop is one long vector operation.
"""

import math

import numpy as np

from tasks.jit import kernel

CHANNELS = 5
"""The numbers that describe a point: two for its gradient, then three for its curvature."""


@kernel(reorder=True)
def directions(
    image: np.ndarray, poses: np.ndarray, height: int, width: int, faint: float
) -> np.ndarray:
    """Describe a grey image in each pose, on a grid of `height` by `width` points.

    Each pose gives one row of channels by height by width. The first two channels hold the
    direction of the gradient, with its angle doubled so that its sign is lost. The other three hold
    the direction of the second differences. Lighting changes the sizes of these, but hardly their
    directions. Differences much below `faint` give 0, and so do the grid's border and all points
    outside the image.
    """
    rows, columns = image.shape
    size, flat = height * width, image.ravel()
    zero, two, floor = np.float32(0), np.float32(2), np.float32(faint * faint)
    # A point stays just short of the last row and column, so that it has pixels on both sides.
    last_x = np.nextafter(np.float32(columns - 1), zero)
    last_y = np.nextafter(np.float32(rows - 1), zero)

    xs, ys = np.empty(size, np.float32), np.empty(size, np.float32)
    off_border = np.empty(size, np.float32)
    for y in range(height):
        for x in range(width):
            xs[y * width + x] = (x - (width - 1) / 2) * columns / width
            ys[y * width + x] = (y - (height - 1) / 2) * rows / height
            off_border[y * width + x] = 0 < x < width - 1

    result = np.zeros((len(poses), CHANNELS * size), np.float32)
    seen, inside = np.empty(size, np.float32), np.empty(size, np.float32)
    corner = np.empty(size, np.uint32)  # The pixel above each point and to its left.
    to_right, to_below = np.empty(size, np.float32), np.empty(size, np.float32)
    for n in range(len(poses)):
        # Find where each point falls in the image, and interpolate there.
        a, b = poses[n, 0], poses[n, 1] * math.sqrt(rows * columns)
        cos, sin = np.float32(a.real), np.float32(a.imag)
        x0, y0 = np.float32(b.real + (columns - 1) / 2), np.float32(b.imag + (rows - 1) / 2)
        for i in range(size):
            u, v = x0 + cos * xs[i] - sin * ys[i], y0 + sin * xs[i] + cos * ys[i]
            near_u, near_v = min(max(u, zero), last_x), min(max(v, zero), last_y)
            inside[i] = off_border[i] if (u == near_u) & (v == near_v) else zero
            left, top = np.int32(near_u), np.int32(near_v)
            to_right[i], to_below[i] = near_u - np.float32(left), near_v - np.float32(top)
            corner[i] = top * columns + left
        for i in range(size):
            j = np.uint64(corner[i])  # Unsigned indices spare Numba a test for negative ones.
            k = j + np.uint64(columns)
            upper = flat[j] + to_right[i] * (flat[j + np.uint64(1)] - flat[j])
            lower = flat[k] + to_right[i] * (flat[k + np.uint64(1)] - flat[k])
            seen[i] = upper + to_below[i] * (lower - upper)

        # Take differences around each point. `middle[i + 1]` is the point itself.
        up, middle, down = seen, seen[width:], seen[2 * width :]
        kept, out = inside[width + 1 :], result[n, width + 1 :]
        c0, c1, c2, c3, c4 = out, out[size:], out[2 * size :], out[3 * size :], out[4 * size :]
        for i in range(size - 2 * width - 2):
            dy, dx = down[i + 1] - up[i + 1], middle[i + 2] - middle[i]
            scale = kept[i] / (dx * dx + dy * dy + floor)
            c0[i], c1[i] = (dx * dx - dy * dy) * scale, two * dx * dy * scale
        for i in range(size - 2 * width - 2):
            yy = down[i + 1] + up[i + 1] - two * middle[i + 1]
            xx = middle[i + 2] + middle[i] - two * middle[i + 1]
            xy = (down[i + 2] - down[i] - up[i + 2] + up[i]) / two
            scale = kept[i] / np.sqrt(xx * xx + yy * yy + xy * xy + floor)
            c2[i], c3[i], c4[i] = xx * scale, yy * scale, xy * scale
    return result


@kernel(reorder=True)
def newton_step(
    poses: np.ndarray, found: np.ndarray, templates: np.ndarray, chosen: np.ndarray, width: int
) -> np.ndarray:
    """Return the poses after one Newton step toward agreement with ``templates[chosen]``.

    `found` holds the image's `directions` in each pose. The slope and the curvature of the
    agreement come from moving the template by one pixel each way, so no step is longer than one
    pixel. The pixels of an occluder pull in all directions alike, so they need no weights.
    """
    size = found.shape[1] // CHANNELS
    height, run = size // width, size - 2 * width
    xs, ys = np.empty(run, np.float32), np.empty(run, np.float32)
    for y in range(height - 2):
        for x in range(width):
            xs[y * width + x], ys[y * width + x] = x - (width - 1) / 2, y + 1 - (height - 1) / 2
    mean_square_radius = (height * height + width * width) / 12

    result = poses.copy()
    for n in range(len(poses)):
        curvature = shift_x = shift_y = zoom = turn = np.float32(0)
        for c in range(CHANNELS):
            ours, up = found[n, c * size + width :], templates[chosen[n], c * size :]
            middle, below = up[width - 1 :], up[2 * width :]
            for i in range(run):
                gx, gy = ours[i] * (middle[i] - middle[i + 2]), ours[i] * (up[i] - below[i])
                around = middle[i] + middle[i + 2] + up[i] + below[i]
                curvature += ours[i] * (np.float32(4) * middle[i + 1] - around)
                shift_x += gx
                shift_y += gy
                zoom += gx * xs[i] + gy * ys[i]
                turn += gy * xs[i] - gx * ys[i]
        da, db = complex(zoom, turn) / mean_square_radius, complex(shift_x, shift_y)
        length = math.sqrt(abs(da) ** 2 * mean_square_radius + abs(db) ** 2)
        step = 1 / max(float(curvature), length, 1e-12)
        result[n, 1] += poses[n, 0] * db * step / math.sqrt(size)
        result[n, 0] *= 1 + da * step
    return result
