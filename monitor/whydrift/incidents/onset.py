"""From verdicts on windows to incidents: one opening and one closing for one change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from whydrift.data.arrays import Bools, Floats

Detector = Callable[[Floats], int | None]
"""A change detector. It is given a series in units of its steady spread, oldest first, that ends
in a lasting change. It returns the index at which that change began, or None if it sees none."""

# Three windows that don't overlap. One burst, however wild, can touch only two.
LASTING = 3.0
# A detector reads about this many means, which keeps it quick and its series near normal.
_POINTS = 120


@dataclass
class Streak:
    """How many windows' length of the stream has spoken, without a break, for changing state."""

    open: bool = False
    length: float = 0.0

    def observe(self, for_change: bool, step: float) -> Literal["opened", "closed"] | None:
        """step: how far the window has moved, in windows."""
        self.length = 0.0 if not for_change else self.length + step if self.length else 1.0
        if self.length < LASTING - 1e-9:
            return None
        self.open, self.length = not self.open, 0.0
        return "opened" if self.open else "closed"


def date_onset(seen: Bools, usual: float, detector: Detector) -> int | None:
    """The row at which an indicator's share left its `usual` value. seen: (n,) oldest first."""
    starts = np.arange(0, len(seen), max(len(seen) // _POINTS, 1))
    series = np.add.reduceat(seen, starts, dtype=float) / np.diff(starts, append=len(seen)) - usual
    if len(series) < 8:
        return None
    # Wobbles far smaller than the change itself are not the change that we are dating.
    spread = max(np.std(np.diff(series)) / np.sqrt(2), abs(series[len(series) // 2 :].mean()) / 4)
    index = detector(series / max(spread, 1e-9))
    return None if index is None else int(starts[min(max(index, 0), len(starts) - 1)])
