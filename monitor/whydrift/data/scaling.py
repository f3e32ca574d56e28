"""A robust scale for each number, so that nothing depends on units or on a few wild values."""

from dataclasses import dataclass

import numpy as np

from whydrift.data.arrays import Floats

# In spreads. Between these, squares and their sums keep their digits in float32.
_FARTHEST = 1e4
_FINEST = 1e-4


@dataclass(frozen=True)
class Scaling:
    """All (d,). `floor` is the least spread that a scaled number's resolution allows."""

    centre: Floats
    spread: Floats
    floor: Floats

    def apply(self, numbers: Floats) -> Floats:
        scaled = numbers - self.centre[:, None]
        scaled /= self.spread[:, None]
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)


def fit_scaling(numbers: Floats) -> Scaling:
    found = np.array([_scale(row[~np.isnan(row)]) for row in numbers]).reshape(-1, 3)
    centre, spread, step = found.T
    return Scaling(centre, spread, np.maximum(step / spread / np.sqrt(12), _FINEST))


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
