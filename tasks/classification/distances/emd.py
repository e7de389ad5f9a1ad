"""The earth mover's distance between codes (Guillamet and Vitrià 2003), solved by POT."""

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.screening import l1_floor, shortlisted, squared_floor
from tasks.errors import InputError
from tasks.methods.declarations import distance

MAX_RANK = 2000
_ROUNDING = 1 - 1e-9  # Keeps a bound that is tight below the cost itself.


@distance("emd")
def emd(test: Batch, train: Batch) -> np.ndarray:
    """The least cost of moving one code's mass onto the other's.

    Moving a unit between two components costs √(2 − 2ρ), where ρ is the correlation of their basis
    images. That is a metric, so mass that both codes have stays put. A pair is solved only if no
    lower bound rules it out.
    """
    if train.basis.W is None:  # Any two single pixels are equally correlated: ρ = −1 / (n − 1).
        n = train.features.length
        half = (n / max(n - 1, 1) / 2) ** 0.5
        floor = half * l1_floor(test, train, masses)
        return shortlisted(test, train, floor, lambda d: half * np.abs(d).sum(axis=1), masses)

    from tasks.classification.transport import relaxed_costs

    ground = train.once(_Ground)
    apart = np.sqrt(squared_floor(test, train, ground.centroids).clip(0))
    table = np.maximum(apart, l1_floor(test, train, ground.tolls)).astype(float)
    for bounds, mass in zip(table, masses(test.codes), strict=True):
        first = bounds.argmin()
        least = bounds[first] = ground.least_cost(mass - ground.masses[first])
        rivals = np.flatnonzero(bounds <= least)
        rivals = rivals[rivals != first]
        closer = relaxed_costs(mass - ground.masses[rivals], ground.cost, ground.nearest)
        bounds[rivals] = np.maximum(bounds[rivals], _ROUNDING * closer)
        for j in rivals[np.argsort(bounds[rivals])]:
            if bounds[j] > least:
                break
            bounds[j] = ground.least_cost(mass - ground.masses[j])
            least = min(least, bounds[j])
    return table


def masses(codes: np.ndarray) -> np.ndarray:
    """Return each row's positive part, scaled to sum to 1. A row with none is spread evenly."""
    positive = np.maximum(codes, 0, dtype=float)
    positive[~positive.any(axis=1)] = 1
    return positive / positive.sum(axis=1, keepdims=True)


class _Ground:
    """The cost of moving mass between any two basis images, and the training codes as masses."""

    def __init__(self, train: Batch) -> None:
        from scipy.spatial.distance import cdist

        W = train.basis.W
        assert W is not None
        if W.shape[1] > MAX_RANK:
            raise InputError(f"emd takes at most {MAX_RANK} components, not {W.shape[1]}")
        centred = W - W.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        varied = lengths > 1e-6 * np.linalg.norm(W, axis=0)  # A flat image lies at the origin.
        centred = np.divide(centred, lengths, out=np.zeros_like(centred), where=varied)
        self._points = np.transpose(np.linalg.qr(centred, mode="r"))
        self.cost = cdist(self._points, self._points)
        self.nearest = np.argsort(self.cost, axis=1)
        self._radii = np.sort(self.cost, axis=1)[:, :2].max(axis=1) / 2
        self.masses = masses(train.codes)

    def centroids(self, codes: np.ndarray) -> np.ndarray:
        """Return each code's centre of mass. The distance of two is a lower bound on the cost."""
        return masses(codes) @ self._points

    def tolls(self, codes: np.ndarray) -> np.ndarray:
        """Return features whose L1 distance is a lower bound on the cost.

        Mass that leaves or reaches a basis image travels at least half way to the nearest other.
        """
        return masses(codes) * self._radii

    def least_cost(self, surplus: np.ndarray) -> float:
        """Return the cost of moving the positive entries onto the negative ones."""
        import ot

        sources, sinks = surplus > 0, surplus < 0
        if not (sources.any() and sinks.any()):
            return 0.0
        cost = self.cost[np.ix_(sources, sinks)]
        supply, demand = surplus[sources], surplus[sinks]
        unit = ot.emd2(supply / supply.sum(), demand / demand.sum(), cost, numItermax=10**8)
        return float(unit * supply.sum())
