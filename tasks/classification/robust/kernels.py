"""The inner loops of the comparison of patches."""

import numpy as np

from tasks.jit import kernel

_PATCH_SIDE = 3  # The sums below are written out for this side.
_SHIFT_COST = 0.02  # For each squared pixel that a patch moves. Free moves blur similar classes.
_GREY_BOUND = 0.2  # The most that grey levels add, so that new lighting cannot pass for occlusion.


@kernel(reorder=True)
def mismatch(
    probes: np.ndarray, templates: np.ndarray, chosen: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return how much each 3 by 3 patch of each probe differs from its `chosen` templates.

    That is the mean squared difference of the features, where the template's patch may move by a
    pixel, as in an image distortion model. The whole template is first moved down and across by
    its `offsets`, for which `templates` have a margin. The result is probes by chosen by pixels.

    Images are read as flat runs, margins and all, so that each loop is one long vector operation.
    """
    count, channels, height, width = probes.shape
    stride = templates.shape[3]
    margin, run = (stride - width) // 2, (height - 1) * stride + width
    result = np.empty((count, chosen.shape[1], height * width), np.float32)
    probe = np.zeros((channels, run), np.float32)
    inside = np.zeros(run, np.float32)  # 1 in the image, and 0 in the margins between its rows.
    squares = np.zeros(run + 2 * stride + 2, np.float32)  # With a border of zeros.
    column = np.empty(run + 2, np.float32)  # The sums of three squares above each other.
    least = np.empty(run, np.float32)  # Each patch's mismatch at its best shift so far.
    row, second, third = squares[stride + 1 :], squares[stride:], squares[2 * stride :]
    per_pixel = np.float32(1 / _PATCH_SIDE**2)
    a0, a1, a2 = probe[0], probe[1], probe[2]
    for n in range(count):
        for y in range(height):
            for x in range(width):
                inside[y * stride + x] = 1
                for c in range(channels):
                    probe[c, y * stride + x] = probes[n, c, y, x]
        for k in range(chosen.shape[1]):
            template = templates[chosen[n, k]].reshape(channels, -1)
            b0, b1, b2 = template[0], template[1], template[2]
            least[:] = np.inf
            for shift in range(_PATCH_SIDE**2):
                dy, dx = shift // _PATCH_SIDE - 1, shift % _PATCH_SIDE - 1
                top, left = margin + dy - offsets[n, k, 0], margin + dx - offsets[n, k, 1]
                start = np.uint64(top * stride + left)
                for i in range(run):
                    j = start + np.uint64(i)
                    d0, d1, d2 = a0[i] - b0[j], a1[i] - b1[j], a2[i] - b2[j]
                    row[i] = inside[i] * (d0 * d0 + d1 * d1 + min(d2 * d2, np.float32(_GREY_BOUND)))
                for i in range(run + 2):
                    column[i] = squares[i] + second[i] + third[i]
                cost = np.float32(_SHIFT_COST * (dy * dy + dx * dx))
                for i in range(run):
                    mean = (column[i] + column[i + 1] + column[i + 2]) * per_pixel
                    least[i] = min(least[i], mean + cost)
            errors = result[n, k]
            for y in range(height):
                for x in range(width):
                    errors[np.uint64(y * width + x)] = least[np.uint64(y * stride + x)]
    return result


@kernel
def best_in_class(values: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Return the column of each row's largest value in each of `count` classes; ties go first."""
    result = np.empty((len(values), count), np.intp)
    for n in range(len(values)):
        best, row = result[n], values[n]
        for c in range(count):
            best[c] = -1
        for j in range(len(row)):
            if best[classes[j]] < 0 or row[j] > row[best[classes[j]]]:
                best[classes[j]] = j
    return result


@kernel
def largest(values: np.ndarray, size: int) -> np.ndarray:
    """Return the columns of each row's `size` largest values, largest first; ties go first."""
    result = np.empty((len(values), size), np.intp)
    for n in range(len(values)):
        best, row = result[n], values[n]
        for j in range(len(row)):
            if j < size or row[j] > row[best[size - 1]]:
                i = min(j, size - 1)
                while i > 0 and row[j] > row[best[i - 1]]:
                    best[i] = best[i - 1]
                    i -= 1
                best[i] = j
    return result
