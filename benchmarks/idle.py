"""A plugin whose trials do next to nothing, so that all their cost is the study's own."""

import numpy as np

from tasks import Fit, Number, algorithm


@algorithm("idle", a=Number(0, 1), b=Number(0, 1))
def idle(V: np.ndarray, r: int, rng: np.random.Generator, a: float, b: float) -> Fit:
    return Fit(np.eye(len(V), r), V[:r])
