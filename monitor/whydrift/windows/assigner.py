"""Where one pane ends and the next begins.

Windows start at multiples of the step and end a size later, along an axis of tuples or of
milliseconds. Panes are cut at both, so there are at most two for each step. Default windows have
no fixed size: their axis counts panes, each cut when it has enough tuples and enough time.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import numpy as np

from whydrift.data.arrays import Bools, Floats

DEFAULT_TUPLES = 1000
_DEFAULT_SECONDS = 60.0
_LONGEST_SECONDS = 86400.0
# A replica's panes are this small, so that every window mixes all the replicas.
_SHIPPED_A_WINDOW = 16


@dataclass(frozen=True)
class Cut:
    """A pane's extent on the axis, and the start of the window that it completes, if any."""

    start: int
    end: int
    window: int | None


@dataclass
class Assigner:
    """start: the open pane's, on the axis. opened: its event time. first: the first pane's."""

    axis: Literal["tuples", "time", "panes"]
    size: int
    step: int
    timed: bool
    start: int = 0
    first: int = 0
    opened: float | None = None

    @classmethod
    def of(
        cls, size: int | timedelta | None, step: int | timedelta | None, timed: bool
    ) -> "Assigner":
        if isinstance(size, int):
            return cls("tuples", size, step if isinstance(step, int) else max(size // 2, 1), timed)
        if size is None or not timed:
            return cls("panes", 2, 1, timed)
        millisecond = timedelta(milliseconds=1)
        step = step if isinstance(step, timedelta) else size / 2
        return cls("time", size // millisecond, max(step // millisecond, 1), timed)

    @property
    def tolerance(self) -> float:
        """Seconds by which a timestamp may differ from its neighbours' and still be believed."""
        return max(self.size / 1000, 1) if self.axis == "time" else _DEFAULT_SECONDS

    @property
    def _end(self) -> int:
        return self.start + min((edge - self.start - 1) % self.step + 1 for edge in (0, self.size))

    def length(self, count: int, time: float) -> float:
        """The open pane's so far, in windows."""
        if self.axis == "tuples":
            return count / self.size
        if self.axis == "time":
            return float(np.clip(np.nan_to_num(time * 1000 - self.start), 1, self.step)) / self.size
        elapsed = np.nan_to_num(time - self.opened) if self.opened is not None else 0
        filled = count / DEFAULT_TUPLES
        return float(
            np.clip(min(filled, elapsed / _DEFAULT_SECONDS) if self.timed else filled, 1e-6, 0.5)
        )

    def full(self, count: int) -> bool:
        """Whether the open pane is complete without waiting for another tuple's time."""
        if self.axis == "tuples":
            return self.start + count >= self._end
        return not self.timed and count >= DEFAULT_TUPLES // 2

    def room(self, count: int, clock: Floats) -> int:
        """How many of the next tuples belong in the open pane, which holds `count`."""
        if self.axis == "tuples":
            return min(self._end - self.start - count, len(clock))
        if not self.timed:
            return min(DEFAULT_TUPLES // 2 - count, len(clock))
        if self.opened is None:
            if np.isnan(clock[0]):
                return _before_first(~np.isnan(clock))
            self._open(float(clock[0]))
            self.first = self.start
        assert self.opened is not None
        if self.axis == "time":
            # Far behind means that the clock was set back, not that a tuple is late.
            past = (clock * 1000 >= self._end) | (clock * 1000 < self.start - 10 * self.size)
        else:
            span = np.abs(clock - self.opened)
            past = _enough(count, span, DEFAULT_TUPLES // 2, _DEFAULT_SECONDS / 2)
            past |= span >= _LONGEST_SECONDS / 2
        return _before_first(past)

    def cut(self, next_time: float) -> Cut:
        """Close the open pane. `next_time` is the clock at the tuple that follows it, or NaN."""
        start, end = self.start, self._end
        self.start = end
        if not np.isnan(next_time):
            self._open(next_time)
            self.first = min(self.first, self.start)
        window = end - self.size
        return Cut(start, end, window if window % self.step == 0 and window >= self.first else None)

    def _open(self, time: float) -> None:
        self.opened = time
        if self.axis == "time":
            now = int(np.floor(time * 1000))
            self.start = now - min((now - edge) % self.step for edge in (0, self.size))

    def restart(self) -> None:
        """Begin the first window again at the next tuple."""
        self.start, self.first, self.opened = 0, 0, None


def shipping_ends(times: Floats, size: int | timedelta | None) -> list[int]:
    """Where a replica cuts a batch: where the assigner would, for much smaller windows."""
    tuples, seconds = DEFAULT_TUPLES, _DEFAULT_SECONDS
    if size is not None:
        tuples, seconds = (size, 0.0) if isinstance(size, int) else (0, size.total_seconds())
    tuples, seconds = max(tuples // _SHIPPED_A_WINDOW, 1), seconds / _SHIPPED_A_WINDOW
    times, ends = np.sort(np.nan_to_num(times)), [0]
    while (start := ends[-1]) < len(times):
        full = _enough(0, np.abs(times[start:] - times[start]), tuples, seconds)
        ends.append(start + _before_first(full))
    return ends[1:]


def _enough(count: int, span: Floats, tuples: int, seconds: float) -> Bools:
    """Whether a pane of `count` tuples has enough of both before each of the next."""
    return np.asarray((count + np.arange(len(span)) >= tuples) & (span >= seconds))


def _before_first(flags: Bools) -> int:
    return int(np.append(flags, True).argmax())
