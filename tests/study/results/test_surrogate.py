import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from study.results.surrogate import LENGTH, NOISE, SIGNAL, GaussianProcess


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("count", "columns"), [(5, 1), (30, 3), (80, 5)])
def test_it_is_scikit_learns_gaussian_process(count, columns):
    rng = np.random.default_rng(count)
    x, new = rng.random((count, columns)), rng.random((50, columns))
    y = np.sin(4 * x[:, 0]) + x[:, -1] + rng.normal(0, 0.1, count)
    shape = kernels.Matern([LENGTH[0]] * columns, LENGTH[1:], nu=2.5)
    kernel = kernels.ConstantKernel(SIGNAL[0], SIGNAL[1:]) * shape
    kernel += kernels.WhiteKernel(NOISE[0], NOISE[1:])
    expected = GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y).predict(new)
    assert GaussianProcess(x, y).predict(new) == pytest.approx(expected, abs=1e-3)


def test_equal_values_give_a_flat_estimate():
    model = GaussianProcess(np.array([[0.0], [1.0]]), np.array([0.7, 0.7]))
    assert model.predict(np.array([[0.3]])) == pytest.approx([0.7])
