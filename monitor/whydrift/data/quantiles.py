"""Quantiles by sorting, which is several times faster than numpy's selection at our sizes."""

import numpy as np
from numpy.typing import ArrayLike

from whydrift.data.arrays import Floats


def quantiles(values: Floats, levels: ArrayLike) -> Floats:
    """As `np.quantile` over the last axis, of finite values.

    >>> quantiles(np.array([[4.0, 0, 2], [1, 1, 1]]), [0.25, 1]).tolist()
    [[1.0, 1.0], [4.0, 1.0]]
    """
    rising, last = np.sort(values).T, values.shape[-1] - 1
    part, place = np.modf(np.multiply(levels, last))
    below = place.astype(np.intp)
    low, high = rising[below], rising[np.minimum(below + 1, last)]
    return np.asarray(low + ((high - low).T * part).T)
