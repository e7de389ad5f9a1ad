"""Cluster codes with k-means, for the measures that need no training labels."""

import warnings

import numpy as np

STARTS = 10  # One start of k-means varies too much to compare methods by.


def cluster(codes: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's cluster, by the tightest of `STARTS` runs of k-means from k-means++."""
    from sklearn.cluster import KMeans  # Slow to import, and most studies never cluster.
    from sklearn.exceptions import ConvergenceWarning

    kmeans = KMeans(min(k, len(codes)), n_init=STARTS, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct codes than clusters.
        return kmeans.fit_predict(codes)
