"""A robust scale for each number, so that nothing depends on units or on a few wild values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Floats, Ints

# In spreads. Between these, squares and their sums keep their digits in float32.
_FARTHEST = 1e4
_FINEST = 1e-4
_LARGEST_LOG = 250


@dataclass(frozen=True)
class Scaling:
    """All (d,). `floor` is the least spread that a scaled number's resolution allows.

    knee: 0, or for a number that is taken by its logarithm, the size below which it is not.
    """

    centre: Floats
    spread: Floats
    floor: Floats
    knee: Floats

    @cached_property
    def bent_rows(self) -> Ints:
        return np.flatnonzero(self.knee)

    def apply(self, numbers: Floats) -> Floats:
        if len(self.bent_rows):
            numbers = bent(numbers, self.knee)
        scaled = numbers - self.centre[:, None]
        scaled /= self.spread[:, None]
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    def undo(self, scaled: Floats, rows: Ints) -> Floats:
        """scaled: (..., n), each of the number in one of the (n,) `rows`."""
        values, knee = scaled * self.spread[rows] + self.centre[rows], self.knee[rows]
        size = np.minimum(np.abs(values), _LARGEST_LOG)
        grown = np.sign(values) * knee * np.where(size > 1, np.exp(size - 1), size)
        return np.where(knee > 0, grown, values)


def bent(numbers: Floats, knee: Floats) -> Floats:
    """With the logarithm of each row that has a knee. It goes on through 0 to the negatives.

    >>> bent(np.array([[-np.e, 0, 0.5, 1, np.e]]), np.array([1.0])).tolist()
    [[-2.0, 0.0, 0.5, 1.0, 2.0]]
    """
    if not len(rows := knee.nonzero()[0]):
        return numbers
    own, found = numbers.take(rows, 0), numbers.copy()
    size = np.abs(own) / knee[rows][:, None]
    found[rows] = np.copysign(np.log(np.maximum(size, 1)) + np.minimum(size, 1), own)
    return found


def fit_scaling(numbers: Floats, knee: Floats | None = None) -> Scaling:
    knee = np.zeros(len(numbers)) if knee is None else knee
    found = np.array([_scale(row[~np.isnan(row)]) for row in bent(numbers, knee)]).reshape(-1, 3)
    centre, spread, step = found.T
    return Scaling(centre, spread, np.maximum(step / spread / np.sqrt(12), _FINEST), knee)


def _scale(values: Floats) -> tuple[float, float, float]:
    """The centre, the spread, and the usual step between neighbouring values."""
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    others = np.abs(values[values != centre] - centre)
    if high == low and len(others) < 3:
        # A constant. If it is a whole number, the next one must stand out however large it is.
        size = min(abs(centre), 100.0) if centre == round(centre) else abs(centre)
        return centre, max(size, 1e-100) if centre else 1.0, 0.0
    # 2.563 makes this a normal's standard deviation.
    spread = (high - low) / 2.563 if high > low else np.median(others)
    distinct = np.unique(values)
    step = np.quantile(np.diff(distinct), 0.25, method="lower")
    return centre, max(float(spread), 1e-100), float(min(step, spread))
