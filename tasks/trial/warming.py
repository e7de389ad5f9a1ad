"""Compile the kernels that a study will call, before its workers start and its clocks run."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tasks.errors import InputError
from tasks.methods import catalogue


@dataclass(frozen=True)
class Uses:
    """The methods of a study that decide which kernels it calls. Plugins' methods are ignored."""

    algorithms: tuple[str, ...] = ("nmfsc",)
    losses: tuple[str, ...] = ("squared",)
    projections: tuple[str, ...] = ("orthogonal",)
    recognisers: tuple[str, ...] = ("euclidean", "riemannian", "arc", "diffusion")


def warm_up(uses: Uses = Uses()) -> None:
    """Fit and match a few tiny images in each of these ways. The default is the paper's study.

    Kernels that serve only some kinds of image are compiled when such an image comes.
    """
    from tasks.factorization.fitting import factorize
    from tasks.pipeline import Pipeline

    images = np.random.default_rng(0).random((6, 8, 8), dtype=np.float32)
    V = images.reshape(len(images), -1).T
    for name, loss in product(uses.algorithms, uses.losses):
        if algorithm := catalogue.algorithms().get(name):
            wanted = {"s_w": None if loss == "kl" else 0.5, "max_iter": 5, "loss": loss}
            given: dict[str, Any] = {
                key: value for key, value in wanted.items() if key in algorithm.parameters
            }
            mask = V > 0.9 if given.get("loss") == "masked" else None
            with suppress(InputError):  # A plugin's loss, or one that doesn't suit the algorithm.
                factorize(V, name, r=2, image_shape=(8, 8), mask=mask, **given)

    for projection in uses.projections:
        pipeline = Pipeline(V[:, :2], images, np.arange(6) // 2, projection=projection)
        for name in catalogue.recognisers().keys() & uses.recognisers:
            pipeline.match(images, name)
