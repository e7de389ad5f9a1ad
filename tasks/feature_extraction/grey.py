"""An image's brightness: the paper's own features."""

import numpy as np

from tasks.methods.declarations import Features


def brightness(images: np.ndarray) -> np.ndarray:
    """Return 0.299 R + 0.587 G + 0.114 B (ITU-R 601), so arranged that grey stays exact."""
    if images.shape[-1] == 1:
        return images[..., 0]
    red, green, blue = np.moveaxis(images, -1, 0)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


grey = Features("grey", brightness, pictorial=True)
