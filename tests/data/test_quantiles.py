import numpy as np
import pytest

from whydrift.data.quantiles import quantiles


@pytest.mark.parametrize("shape", [(1,), (2,), (500,), (3, 500), (0, 500)])
@pytest.mark.parametrize("levels", [0.95, [0, 0.01, 0.5, 1]])
def test_they_are_numpys(shape, levels):
    values = np.random.default_rng(0).normal(size=shape).round(1)
    found, expected = quantiles(values, levels), np.quantile(values, levels, axis=-1)
    np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)
