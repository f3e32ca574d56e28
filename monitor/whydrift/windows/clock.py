"""Event time that a few wild or late timestamps can't move."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whydrift.data.arrays import Floats

# The median of this many times is moved by no few wild ones.
VOTERS = 15


def voted(times: Floats) -> float | None:
    """The time that a few neighbouring tuples agree on, if any has one."""
    known = times[~np.isnan(times)]
    return float(np.median(known)) if len(known) else None


@dataclass
class Clock:
    """A tuple's time is believed if it is within `tolerance` seconds of the median of the last 15.

    If not, that median stands in for it. began: when the stream did.
    """

    tolerance: float
    recent: Floats = field(default_factory=lambda: np.empty(0))
    began: float | None = None

    def read(self, times: Floats) -> Floats:
        """The stream's time at each tuple; NaN until there are enough to vote."""
        known = np.isfinite(times)
        votes = np.concatenate([self.recent, times[known]])
        believed = np.full(len(votes), np.nan)
        if len(votes) >= VOTERS:
            believed[VOTERS - 1 :] = votes[VOTERS - 1 :]
            if np.ptp(votes) > self.tolerance:
                median = np.sort(sliding_window_view(votes, VOTERS), axis=1)[:, VOTERS // 2]
                latest = believed[VOTERS - 1 :]
                np.copyto(latest, median, where=np.abs(latest - median) > self.tolerance)
            if self.began is None:
                first = votes[:VOTERS]
                self.began = float(first[np.abs(first - np.median(first)) <= self.tolerance].min())
        clock = np.full(len(times), np.nan)
        clock[known] = believed[len(self.recent) :]
        self.recent = votes[1 - VOTERS :].copy()
        return clock
