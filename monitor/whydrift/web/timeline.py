"""Every recent window, and the older ones averaged ever more coarsely."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from itertools import pairwise

from whydrift import formatting
from whydrift.events import Share, WindowEvent

MOST_POINTS = 240
_SHARES_A_POINT = 8


@dataclass(frozen=True)
class Point:
    """windows: how many it averages."""

    id: str
    timestamp: str | None
    tuples_seen: int
    size: int
    drift: bool
    p_value: float | None
    mmd2: float | None
    alert_ratio: float
    mean_violation: float
    responsibility: list[Share]
    windows: int = 1


class Timeline:
    def __init__(self) -> None:
        self._recent: deque[Point] = deque()
        self._older: list[Point] = []
        self._stride = 1

    def add(self, window: WindowEvent) -> None:
        # A monitor that goes back to its checkpoint judges some windows again.
        while self._recent and self._recent[-1].tuples_seen > window.tuples_seen:
            self._recent.pop()
        if self._recent and self._recent[-1].id == window.id:
            self._recent.pop()
        self._recent.append(_point(window))
        if len(self._recent) <= MOST_POINTS:
            return
        oldest = self._recent.popleft()
        if self._older and self._older[-1].windows < self._stride:
            oldest = _merged(self._older.pop(), oldest)
        elif len(self._older) == MOST_POINTS:
            self._older = [_merged(*pair) for pair in list(pairwise(self._older))[::2]]
            self._stride *= 2
        self._older.append(oldest)

    def points(self) -> list[Point]:
        return [*self._older, *self._recent]


def _point(window: WindowEvent) -> Point:
    return Point(
        window.id,
        window.timestamp,
        window.tuples_seen,
        window.size,
        window.drift,
        window.p_value,
        window.mmd2,
        window.alert_ratio,
        window.mean_violation,
        window.responsibility[:_SHARES_A_POINT],
    )


def _merged(earlier: Point, later: Point) -> Point:
    """Means of the two, with the verdict and the blame of those that drifted, if any did."""
    both = (earlier, later)
    windows = earlier.windows + later.windows
    alarming = [point for point in both if point.drift] or both
    totals: dict[str, float] = defaultdict(float)
    for point in alarming:
        for entry in point.responsibility:
            totals[entry.attribute] += entry.share * point.windows
    return replace(
        alarming[-1],
        timestamp=later.timestamp,
        tuples_seen=later.tuples_seen,
        alert_ratio=sum(point.alert_ratio * point.windows for point in both) / windows,
        mean_violation=sum(point.mean_violation * point.windows for point in both) / windows,
        windows=windows,
        responsibility=formatting.shares(totals)[:_SHARES_A_POINT],
    )
