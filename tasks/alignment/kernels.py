"""The inner loops of the search for a pose."""

import math

import numpy as np

from tasks.jit import kernel

CHANNELS = 5
_LONGEST_STEP = 0.7  # In pixels.


@kernel(reorder=True)
def directions(
    image: np.ndarray, poses: np.ndarray, height: int, width: int, faint: float
) -> np.ndarray:
    """Return a row for each pose, which describes a grid of points in ways that lighting spares.

    Two channels hold the gradient's direction, with its angle doubled to lose its sign. Three hold
    the direction of the second differences. The grid's border, and whatever lies outside the
    image, is 0.
    """
    rows, columns = image.shape
    size, flat = height * width, image.ravel()
    result = np.zeros((len(poses), CHANNELS * size), np.float32)
    seen, inside = np.empty(size, np.float32), np.empty(size, np.float32)
    at, right, below = np.empty(size, np.uint32), seen.copy(), seen.copy()
    last_x, last_y = np.float32(columns - 1.001), np.float32(rows - 1.001)
    zero, two, floor = np.float32(0), np.float32(2), np.float32(faint * faint)
    xs, ys, inner = seen.copy(), seen.copy(), seen.copy()
    for y in range(height):
        for x in range(width):
            xs[y * width + x] = (x - (width - 1) / 2) * columns / width
            ys[y * width + x] = (y - (height - 1) / 2) * rows / height
            inner[y * width + x] = 0 < x < width - 1
    for n in range(len(poses)):
        a, b = poses[n, 0], poses[n, 1] * math.sqrt(rows * columns)
        cos, sin = np.float32(a.real), np.float32(a.imag)
        x0, y0 = np.float32(b.real + (columns - 1) / 2), np.float32(b.imag + (rows - 1) / 2)
        for i in range(size):
            u, v = x0 + cos * xs[i] - sin * ys[i], y0 + sin * xs[i] + cos * ys[i]
            near_u, near_v = min(max(u, zero), last_x), min(max(v, zero), last_y)
            inside[i] = inner[i] if (u == near_u) & (v == near_v) else zero
            left, top = np.int32(near_u), np.int32(near_v)
            right[i], below[i] = near_u - np.float32(left), near_v - np.float32(top)
            at[i] = top * columns + left
        for i in range(size):
            j, k = np.uint64(at[i]), np.uint64(at[i]) + np.uint64(columns)
            upper = flat[j] + right[i] * (flat[j + np.uint64(1)] - flat[j])
            lower = flat[k] + right[i] * (flat[k + np.uint64(1)] - flat[k])
            seen[i] = upper + below[i] * (lower - upper)
        up, middle, down, kept = seen, seen[width:], seen[2 * width :], inside[width + 1 :]
        out = result[n, width + 1 :]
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
def improved(
    poses: np.ndarray, found: np.ndarray, templates: np.ndarray, chosen: np.ndarray, width: int
) -> np.ndarray:
    """Return the poses after a Newton step on the agreement of `found` with `templates[chosen]`.

    Its slope and curvature are taken from moving the template by a pixel each way. Pixels that
    belong to something else pull every way alike, so they need no weights.
    """
    size = found.shape[1] // CHANNELS
    height, run = size // width, size - 2 * width
    result, xs, ys = poses.copy(), np.empty(run, np.float32), np.empty(run, np.float32)
    for y in range(height - 2):
        for x in range(width):
            xs[y * width + x], ys[y * width + x] = x - (width - 1) / 2, y + 1 - (height - 1) / 2
    spread = (height * height + width * width) / 12
    for n in range(len(poses)):
        bend = shift_x = shift_y = zoom = turn = np.float32(0)
        for c in range(CHANNELS):
            ours, up = found[n, c * size + width :], templates[chosen[n], c * size :]
            middle, below = up[width - 1 :], up[2 * width :]
            for i in range(run):
                gx, gy = ours[i] * (middle[i] - middle[i + 2]), ours[i] * (up[i] - below[i])
                around = middle[i] + middle[i + 2] + up[i] + below[i]
                bend += ours[i] * (np.float32(4) * middle[i + 1] - around)
                shift_x += gx
                shift_y += gy
                zoom += gx * xs[i] + gy * ys[i]
                turn += gy * xs[i] - gx * ys[i]
        da, db = complex(zoom, turn) / spread, complex(shift_x, shift_y)
        length = math.sqrt(abs(da) ** 2 * spread + abs(db) ** 2)
        step = 1 / max(float(bend), length / _LONGEST_STEP, 1e-12)
        result[n, 1] += poses[n, 0] * db * step / math.sqrt(size)
        result[n, 0] *= 1 + da * step
    return result
