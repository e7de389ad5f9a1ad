"""A quick lower bound on the cost of moving mass, for the earth mover's distance."""

import numpy as np

from tasks.jit import kernel


@kernel
def relaxed_costs(surpluses: np.ndarray, cost: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Return a lower bound on the cost of moving each row's positive entries to its negative ones.

    Each entry sends its mass to the nearest entries of the other sign, as if no other entry wanted
    to use them (Atasu and Mittelholzer, ICML 2019). This is done once for the positive entries and
    once for the negative ones, and the greater cost is kept.
    `nearest` lists, for each entry, all entries in the order of their `cost`.
    """
    bounds = np.empty(len(surpluses))
    for row, surplus in enumerate(surpluses):
        sent = received = 0.0
        for i, mass in enumerate(surplus):
            left, paid = abs(mass), 0.0
            for j in nearest[i]:
                if left <= 0:
                    break
                if surplus[j] * mass < 0:
                    moved = min(left, abs(surplus[j]))
                    left, paid = left - moved, paid + moved * cost[i, j]
            if mass > 0:
                sent += paid
            else:
                received += paid
        bounds[row] = max(sent, received)
    return bounds
