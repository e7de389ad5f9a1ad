"""The paper's figure 1, which is the same for every study."""

from dataclasses import replace

import numpy as np

from dashboards.drawing.figures import Grid, Panel, Plot, Series, Space
from dashboards.drawing.looks import PALETTE
from tasks.factorization.fitting import factorize


def clusters() -> Grid:
    """Factorize two clusters in three dimensions at r = 2."""
    cluster = np.repeat([0, 1], 20)
    centres = np.array([[0.75, 0.25, 0.45], [0.25, 0.75, 0.55]])
    noise = np.random.default_rng(0).normal(0, 0.08, (len(cluster), 3))
    V = (centres[cluster] + noise).clip(0, 1).T
    toy = factorize(V, "nmfsc", r=2, s_w=0.5, s_h=0.3)
    members = [cluster == 0, cluster == 1]
    looks = [replace(look, dashes=None) for look in PALETTE[: len(members)]]
    groups = list(zip(members, looks, strict=True))
    panels: list[Panel] = [
        Space("data, and the plane of W", [(V[:, own], look) for own, look in groups], toy.W)
    ]
    for title, h in (
        ("codes in H", toy.H),
        ("orthogonal projections", np.linalg.pinv(toy.W) @ V),
    ):
        series = [Series(h[0, own], h[1, own], look) for own, look in groups]
        panels.append(Plot(title, "first component", "second component", series, linear=True))
    names = {f"cluster {i}": look for i, look in enumerate(looks, 1)}
    return Grid(panels, 3, names, "second component")
