"""Grey images of unit length, which is how Cai's experiments on clustering prepare them."""

import numpy as np

from tasks.feature_extraction.grey import brightness
from tasks.methods.declarations import features


@features("unit_length")
def unit_length(images: np.ndarray) -> np.ndarray:
    """Divide each image's brightness by its Euclidean length. A black image stays black.

    An image is scaled as it is seen, after any damage. Scaling the dataset instead would make
    its images nearly black, so that a white occluder would outweigh all the rest.
    """
    grey = brightness(images)
    lengths = np.linalg.norm(grey, axis=(1, 2), keepdims=True)
    return grey / np.where(lengths > 0, lengths, 1)
