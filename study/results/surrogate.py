"""A smooth estimate of a measure between the settings that were tried: a Gaussian process.

It is the model of scikit-learn's `GaussianProcessRegressor` with a Matérn kernel, and the tests
compare the two. It is written out because importing scikit-learn takes a tenth of the `quick`
study's time. The formulas are those of Rasmussen and Williams (2006), sections 4.2 and 5.4.
"""

import numpy as np

# Each has a first guess, a lower bound and an upper bound. A length is the distance over which the
# measure changes, in units of a parameter's range. The others are in units of the variance.
SIGNAL = 1, 0.1, 100
NOISE = 0.05, 1e-4, 1
LENGTH = 0.5, 0.15, 100


class GaussianProcess:
    """The process that makes the values `y` at the rows of `x` most likely.

    Each column of `x` should run from 0 to 1, and gets a length of its own.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        from scipy.optimize import minimize  # It is slow to import, and a grid does not need it.

        self._x, self._mean, self._spread = x, y.mean(), y.std() or 1.0
        self._y = (y - self._mean) / self._spread
        given = np.log([SIGNAL, NOISE, *[LENGTH] * x.shape[1]])
        found = minimize(self._cost, given[:, 0], jac=True, bounds=given[:, 1:], method="L-BFGS-B")
        self._signal, noise, *self._lengths = np.exp(found.x)
        covariance = self._signal * _matern(_distances(x, x, self._lengths))
        self._weights = np.linalg.solve(covariance + noise * np.eye(len(x)), self._y)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return the expected value at each row of `x`."""
        covariance = self._signal * _matern(_distances(x, self._x, self._lengths))
        return self._mean + self._spread * covariance @ self._weights

    def _cost(self, logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log-likelihood, and its gradient in the logarithms."""
        signal, noise, *lengths = np.exp(logarithms)
        distances = _distances(self._x, self._x, lengths)
        of_signal, of_noise = signal * _matern(distances), noise * np.eye(len(distances))
        inverse = np.linalg.inv(of_signal + of_noise)
        weights = inverse @ self._y
        cost = (self._y @ weights + np.linalg.slogdet(of_signal + of_noise)[1]) / 2

        slope = (inverse - np.outer(weights, weights)) / 2  # of the cost in the covariance
        gradient = [np.sum(slope * of_signal), np.sum(slope * of_noise)]
        slope *= signal * 5 / 3 * (1 + distances) * np.exp(-distances)
        for column in (self._x / lengths).T:
            gradient.append(np.sum(slope * np.subtract.outer(column, column) ** 2))
        return cost, np.array(gradient)


def _distances(first: np.ndarray, second: np.ndarray, lengths: list[float]) -> np.ndarray:
    """Return √5 times the distance of each pair of rows, in units of the lengths."""
    from scipy.spatial.distance import cdist

    return np.sqrt(5) * cdist(first / lengths, second / lengths)


def _matern(distances: np.ndarray) -> np.ndarray:
    """Return the correlation of the Matérn kernel with ν = 5/2."""
    return (1 + distances + distances**2 / 3) * np.exp(-distances)
