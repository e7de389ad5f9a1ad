"""Every channel of an image. For grey images, that is the same as `grey`."""

import numpy as np

from tasks.methods.declarations import Features


def channels(images: np.ndarray) -> np.ndarray:
    """Return the images as they are. Grey ones lose their axis for channels."""
    return images[..., 0] if images.shape[-1] == 1 else images


colour = Features("colour", channels, pictorial=True)
