"""Volume and silence: fewer tuples than came just before, or at this time in other weeks.

Arrivals are counted in bins at two scales. On each, the ratio of what came to what was expected is
held against the lowest that it has ever been, so a topic that comes in bursts needs a longer drop.
Shapes: h horizons, c classes of how many tuples were expected, t ends of bins.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from whydrift.checks.finding import DAY, WEEK, Ending, Finding, News, Point
from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.events import Figures
from whydrift.formatting import digits

_FIRST_TUPLES = 2000
# A drop is sure at this many standard deviations of a Poisson count: silence where 25 were due.
_SURE = 10
# It is below this ratio, and below this part of the lowest that there has been.
_DROP, _BELOW_LOWEST = 0.6, 0.75
# Until a week has been seen, a drop to more than this may be the first weekend.
_YOUNG_DROP = 0.25
# What came just before is a guide if it was so many spans, this even, with this share of bins filled.
_SPANS, _EVEN, _FILLED = 3, 0.6, 0.8
_WEEKS = 4
# Each class expects twice as many tuples as the one before.
_CLASSES = 32
_MEMORY = 365 * DAY
# An accepted silence leaves this much of the history, so that the accept can be taken back.
_LEAST_RATIO = 0.001
# It is over once tuples have come at this part of the way back, for this part of its horizon.
_BACK, _HELD = 0.4, 0.3


@dataclass(frozen=True)
class _Scale:
    """width: of a bin, in seconds. The rest is in bins. A ratio is learned two generations late."""

    width: float
    horizons: tuple[int, ...]
    generation: int
    kept: int


_SUDDEN = _Scale(10, (3, 12, 60), 180, 4 * 60 + 1)
_WEEKLY = _Scale(600, (1, 6, 18, 48, 144, 288), 288, _WEEKS * 1008 + 2 * 288)


@dataclass
class Bins:
    """
    counts: from bin `first` on. During an incident they are what was expected.
    judged: the bins before this one are. began: the first that there ever was.
    lowest: (3, h, c) ratios: those that are learned, and those of the older and newer generation.
    """

    counts: Floats
    first: int
    judged: int
    began: int
    lowest: Floats

    @classmethod
    def of(cls, scale: _Scale, time: float) -> "Bins":
        first = int(time // scale.width)
        lowest = np.full((3, len(scale.horizons), _CLASSES), np.nan)
        # The first bin is not whole.
        return cls(np.zeros(1), first, first + 1, first + 1, lowest)

    def add(self, bins: Ints, last: int) -> None:
        if (short := last - self.first + 1 - len(self.counts)) > 0:
            self.counts = np.append(self.counts, np.zeros(short))
        if len(bins):
            start = max(int(bins[0]) - self.first, 0)
            added = np.bincount(np.maximum(bins - self.first - start, 0))
            self.counts[start : start + len(added)] += added

    def sums(self, ends: Ints, span: Ints | int) -> Floats:
        """The tuples in the `span` bins before each end. NaN before the stream began."""
        totals = np.append(0, np.cumsum(self.counts))
        starts = ends - span
        known = starts >= max(self.first, self.began)
        high, low = (np.clip(each - self.first, 0, len(self.counts)) for each in (ends, starts))
        return np.where(known, totals[high] - totals[low], np.nan)

    def trim(self, kept: int) -> None:
        if (spare := self.judged - kept - self.first) > 0:
            self.counts, self.first = self.counts[spare:].copy(), self.first + spare


@dataclass
class Drop:
    """rate: tuples a bin, if it was sudden. surplus: the tuples beyond `level` since `ended`."""

    finding: Finding
    rate: float | None
    level: float
    needed: float
    ended: Point
    surplus: float = 0.0


@dataclass
class VolumeCheck:
    """accepted: by cause, the ratio by which an accept changed all that is expected."""

    sudden: Bins | None = None
    weekly: Bins | None = None
    open: Drop | None = None
    accepted: dict[str, float] = field(default_factory=dict)

    def take(
        self,
        times: Floats,
        now: Point,
        remaining: float,
        lost: Callable[[Point, Point], list[News]],
    ) -> list[News]:
        """Counts tuples at these rising times, and judges every bin that has ended by `now`.

        remaining: the share of the stream outside any subgroup that is known to be lost.
        lost: given a drop's onset and the present, finds such a subgroup if there is one.
        """
        if math.isnan(now.time):
            return []
        times = times[~np.isnan(times)]
        start = float(times[0]) if len(times) else now.time
        latest = self.weekly.judged * _WEEKLY.width if self.weekly else math.inf
        if not (self.sudden and self.weekly and -WEEK < start - latest < _WEEKS * WEEK):
            self.sudden, self.weekly = Bins.of(_SUDDEN, start), Bins.of(_WEEKLY, start)
        news: list[News] = []
        for scale, bins in ((_WEEKLY, self.weekly), (_SUDDEN, self.sudden)):
            last = min(int(now.time // scale.width), bins.judged + int(_WEEKS * WEEK / scale.width))
            bins.add(np.minimum(times // scale.width, last).astype(int), last)
            while bins.judged < last:
                end = min(last, (bins.judged // scale.generation + 1) * scale.generation)
                news += self._judge(scale, bins, end, now, remaining, lost)
                if bins.judged % scale.generation == 0:
                    _rotate(scale, bins)
            bins.trim(scale.kept)
        return news

    def _expected(self, scale: _Scale, ends: Ints, span: Ints | int) -> Floats:
        assert self.weekly and self.sudden
        if scale is _WEEKLY:
            lags = np.arange(1, _WEEKS + 1) * int(WEEK / scale.width)
            weeks = np.sort([self.weekly.sums(ends - lag, span) for lag in lags], axis=0)
            # The lower of the two middle ones. Weeks before the stream began sort last.
            middle = np.maximum((~np.isnan(weeks)).sum(axis=0) - 1, 0) // 2
            return np.asarray(np.take_along_axis(weeks, middle[None], axis=0)[0])
        spans = np.array([self.sudden.sums(ends - n * span, span) for n in range(1, _SPANS + 1)])
        used = Bins(np.sign(self.sudden.counts), self.sudden.first, 0, 0, self.sudden.lowest)
        filled = used.sums(ends - span, _SPANS * span) >= _FILLED * _SPANS * span
        steady = filled & (spans.min(axis=0) >= _EVEN * spans.max(axis=0))
        return np.where(steady, spans.min(axis=0), np.nan)

    def _judge(
        self,
        scale: _Scale,
        bins: Bins,
        end: int,
        now: Point,
        remaining: float,
        lost: Callable[[Point, Point], list[News]],
    ) -> list[News]:
        """Up to `end`, or to the first bin that opens or closes an incident."""
        assert self.weekly
        if self.open and (self.open.rate is None) == (scale is _WEEKLY):
            return self._follow(self.open, scale, bins, end, now)
        ends, spans = np.arange(bins.judged, end) + 1, np.array(scale.horizons)[:, None]
        nearby = bins.counts[max(bins.judged - bins.first - scale.kept, 0) : end - bins.first]
        sparse = scale is _SUDDEN and nearby.sum() < _SPANS * _SURE**2 / 4
        if self.open or sparse or (remaining < 1 and scale is _WEEKLY):
            if scale is _WEEKLY:
                self._mend(bins.judged, end)
            bins.judged = end
            return []
        came, expected = bins.sums(ends, spans), self._expected(scale, ends, spans)
        known = expected >= _SURE**2 / 4
        if not known.any():
            bins.judged = end
            return []
        ratio = came / np.where(known, expected, np.nan)
        classes = np.log2(np.where(known, expected, 1)).astype(int).clip(1, _CLASSES - 1)
        sure = 2 * (np.sqrt(expected) - np.sqrt(came)) >= _SURE
        dropped = sure & (ratio < self._bar(scale, bins, classes, end) * remaining**2)
        if scale is _SUDDEN and dropped.any():
            dropped &= ~self._habitual(ends * scale.width, came / (spans * scale.width))
        dropped &= now.tuples - _after(bins, ends) >= _FIRST_TUPLES
        stop = min(int(np.append(dropped.any(axis=0), True).argmax()), len(ends) - 1)
        horizons, columns = np.nonzero(known[:, : stop + 1])
        np.fmin.at(bins.lowest[2], (horizons, classes[horizons, columns]), ratio[horizons, columns])
        bins.judged = int(ends[stop])
        if not dropped[:, stop].any():
            return []
        horizon = int(dropped[:, stop].argmax())
        return self._begin(
            scale, bins, scale.horizons[horizon], float(expected[horizon, stop]), now, lost
        )

    def _bar(self, scale: _Scale, bins: Bins, classes: Ints, end: int) -> Floats:
        """(h, t) ratios below which the volume has dropped."""
        assert self.weekly
        weeks = (end * scale.width - self.weekly.began * _WEEKLY.width) / WEEK
        if scale is _WEEKLY and weeks < 2:
            return np.zeros(classes.shape)
        # What happened where more were expected can happen where fewer are. Where that many were
        # never expected, the most that ever were is the guide.
        lowest = np.fmin.accumulate(bins.lowest[0][:, ::-1], axis=1)[:, ::-1]
        lowest = np.fmax.accumulate(lowest, axis=1)
        if scale is _SUDDEN:
            lowest = np.nan_to_num(lowest, nan=1)
        bar = _BELOW_LOWEST * np.take_along_axis(lowest, classes - 1, axis=1)
        return np.asarray(np.minimum(bar, _DROP if weeks >= 1 else _YOUNG_DROP))

    def _habitual(self, times: Floats, rates: Floats) -> Bools:
        """Whether it fell as low just after these times yesterday, or a week ago."""
        assert self.weekly
        after = (times // _WEEKLY.width).astype(int) + 2
        lags = (int(lag / _WEEKLY.width) for lag in (DAY, WEEK))
        then = np.fmin.reduce([self.weekly.sums(after - lag, 1) for lag in lags]) / _WEEKLY.width
        return np.asarray(then * _DROP <= rates + 1 / _WEEKLY.width)

    def _begin(
        self,
        scale: _Scale,
        bins: Bins,
        span: int,
        expected: float,
        now: Point,
        lost: Callable[[Point, Point], list[News]],
    ) -> list[News]:
        ends = np.arange(bins.judged - 2 * span, bins.judged) + 1
        rate = expected / span if scale is _SUDDEN else None
        came = np.nan_to_num(bins.sums(ends, 1))
        due = np.nan_to_num(np.full(len(ends), rate) if rate else self._expected(scale, ends, 1))
        level = (1 + came[span:].sum() / expected) / 2
        first = len(ends) - 1 - int(np.cumsum((level * due - came)[::-1]).argmax())
        onset, found = (_point(scale, bins, int(end), now) for end in (ends[first] - 1, ends[-1]))
        for each in (self.sudden, self.weekly):
            assert each
            each.lowest[1:] = np.nan
        self._mend(int(onset.time // _WEEKLY.width), int(found.time // _WEEKLY.width))
        if news := lost(onset, found):
            return news
        minutes = (len(ends) - first) * scale.width / 60
        rates = [digits(float(side[first:].sum()) / minutes, 3) for side in (came, due)]
        figures = Figures(measure="tuples_a_minute", now=rates[0], before=rates[1])
        cause = f"volume/{found.time:.0f}"
        finding = Finding(cause, "critical", "volume", {}, {}, figures, onset, found)
        ratio = min(rates[0] / max(rates[1], 1e-9), _DROP)
        self.open = Drop(finding, rate, ratio + _BACK * (1 - ratio), _HELD * expected, found)
        return [finding]

    def _follow(self, drop: Drop, scale: _Scale, bins: Bins, end: int, now: Point) -> list[News]:
        assert self.weekly
        start, ends = bins.judged, np.arange(bins.judged, end) + 1
        due = np.nan_to_num(self._expected(_WEEKLY, ends, 1)) if drop.rate is None else drop.rate
        if drop.rate is not None:
            # It may come back at a quieter hour.
            yesterday = ((ends * scale.width - DAY) // _WEEKLY.width).astype(int) + 1
            then = self.weekly.sums(yesterday, 1) * scale.width / _WEEKLY.width
            due = np.fmin(due, np.maximum(then, 1e-3))
        news: list[News] = []
        for gain in bins.sums(ends, 1) - drop.level * due:
            bins.judged += 1
            drop.surplus = max(drop.surplus + float(np.nan_to_num(gain)), 0)
            if not drop.surplus:
                drop.ended = _point(scale, bins, bins.judged, now)
            if drop.surplus >= drop.needed:
                news = [
                    Ending(drop.finding.cause, drop.ended, _point(scale, bins, bins.judged, now))
                ]
                self.open = None
                break
        if scale is _WEEKLY:
            self._mend(start, bins.judged)
        return news

    def _mend(self, start: int, end: int) -> None:
        """Puts what was expected in place of what came, so that later weeks expect no outage."""
        assert self.weekly
        ends = (
            np.arange(
                max(start, self.weekly.first), min(end, self.weekly.judged + _WEEKLY.generation)
            )
            + 1
        )
        places = ends - 1 - self.weekly.first
        counts = self.weekly.counts
        counts[places] = np.fmax(counts[places], self._expected(_WEEKLY, ends, 1))

    def interrupt(self) -> None:
        """Tuples were passed over unread, which is no drop."""
        self.sudden = None

    def accept(self, cause: str) -> None:
        if self.open and self.open.finding.cause == cause:
            figures, self.open = self.open.finding.figures, None
            self.accepted[cause] = max((figures.now or 0) / (figures.before or 1), _LEAST_RATIO)
            self._rescale(self.accepted[cause])

    def revoke(self, cause: str) -> None:
        self._rescale(1 / self.accepted.pop(cause, 1))

    def _rescale(self, ratio: float) -> None:
        if self.weekly:
            self.weekly.counts[: self.weekly.judged - self.weekly.first] *= ratio


def _after(bins: Bins, ends: Ints) -> Floats:
    """The tuples that have come since each end."""
    return np.append(np.cumsum(bins.counts[::-1])[::-1], 0)[np.maximum(ends - bins.first, 0)]


def _point(scale: _Scale, bins: Bins, end: int, now: Point) -> Point:
    return Point(max(now.tuples - int(_after(bins, np.array(end))), 0), end * scale.width)


def _rotate(scale: _Scale, bins: Bins) -> None:
    """The older generation is learned, and what was learned long ago fades."""
    learned, older, newer = bins.lowest
    learned += np.maximum(1 - learned, 0) * scale.generation * scale.width / _MEMORY
    bins.lowest = np.stack([np.fmin(learned, older), newer, np.full_like(newer, np.nan)])
