import numpy as np
import pytest

from tinygrad_vn.datasets import advertising, house_prices


@pytest.mark.parametrize(
    ("load", "shape", "theta"),
    [
        (house_prices, (20, 1), [1.088832038, 1.13783502]),
        (advertising, (200, 3), [4.625124079, 0.05444578034, 0.1070012282, 0.0003356579223]),
    ],
)
def test_a_table_gives_the_lessons_least_squares_fit(load, shape, theta):
    X, y = load()
    assert (X.shape, y.shape) == (shape, shape[:1])
    design = np.column_stack([np.ones(len(X)), X])
    np.testing.assert_allclose(np.linalg.lstsq(design, y)[0], theta, rtol=1e-8)
