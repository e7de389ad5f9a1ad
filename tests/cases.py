"""Ten fixed problems on ORL and USPS, with the least error known from other programs."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tasks.data.sources import Source, load


class Case(NamedTuple):
    """`best` is the least relative error that any of three programs reached in 20 CPU seconds.

    They are Hoyer's MATLAB code under Octave, torchnmf 0.3.5, and that of Potluru et al. 2013.
    """

    dataset: str
    r: int
    s_w: float
    s_h: float | None
    best: float

    def __str__(self) -> str:
        codes = "" if self.s_h is None else f" s_h={self.s_h}"
        return f"{self.dataset} r={self.r} s_w={self.s_w}{codes}"


CASES = (
    Case("orl", 50, 0.1, None, 0.1205),
    Case("orl", 50, 0.5, None, 0.1072),
    Case("orl", 50, 0.9, None, 0.4149),
    Case("orl", 50, 0.5, 0.5, 0.1212),
    Case("orl", 250, 0.5, None, 0.0391),
    Case("usps", 50, 0.1, None, 0.5863),
    Case("usps", 50, 0.5, None, 0.3739),
    Case("usps", 50, 0.9, None, 0.3224),
    Case("usps", 50, 0.5, 0.5, 0.4373),
    Case("usps", 250, 0.5, None, 0.2724),
)


@cache
def matrix(dataset: str, data_dir: Path | None) -> np.ndarray:
    """Return V for `orl` or `usps`.

    ORL is pictures 1 to 5 of each person, and picture 6 of the first 22. USPS is the first 2000
    rows of the training file.
    """
    images = load(Source(dataset), data_dir).images
    if dataset == "orl":
        person, picture = np.divmod(np.arange(len(images)), 10)
        images = images[picture < np.where(person < 22, 6, 5)]
    return images[:2000].reshape(-1, images[0].size).T
