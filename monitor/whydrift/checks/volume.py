"""Volume and silence: fewer tuples than came just before, or than at this time in other weeks.

Arrivals are counted at two scales. On each, the ratio of what came to what was expected is held
against the lowest that it has ever been, so a topic that comes in bursts needs a longer drop.
Shapes: h horizons, c classes of how many tuples were expected, t ends of bins.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whydrift.checks.finding import DAY, WEEK, Ending, Finding, News, Point
from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.events import Figures
from whydrift.formatting import digits
from whydrift.windows.arrivals import SPANS, WEEKS, Arrivals

_FIRST_TUPLES = 2000
# A drop is sure at this many standard deviations of a Poisson count, as is silence where 25 tuples
# were due; and at half as many once their clumping is allowed for.
_SURE, _FEWEST_DUE = 10, 25
# It is below this ratio, and below this part of the lowest that there has been.
_DROP, _BELOW_LOWEST = 0.6, 0.75
# Until a week has been seen, a drop to more than this may be the first weekend.
_YOUNG_DROP = 0.25
# Each class expects twice as many tuples as the one before.
_CLASSES = 32
_MEMORY = 365 * DAY
# It is over once tuples come this part of the way back up, by this part of what its horizon lacked.
_BACK, _HELD = 0.4, 0.3
# An accepted silence leaves this much of the history, so that the accept can be taken back.
_LEAST_RATIO = 0.001


class _Scale(NamedTuple):
    """width: of a bin, in seconds. The rest is in bins. A ratio is learned two generations late."""

    width: float
    horizons: tuple[int, ...]
    generation: int
    kept: int


_SUDDEN = _Scale(10, (3, 12, 60), 180, (SPANS + 1) * 60 + 1)
_WEEKLY = _Scale(600, (1, 6, 18, 48, 144, 288), 288, WEEKS * 1008 + 3 * 288)


class Subgroups(NamedTuple):
    """remaining: the share of the stream outside any subgroup that is known to be lost.

    find: given a drop's onset and the present, reports such a subgroup if there is one.
    """

    remaining: Callable[[], float]
    find: Callable[[Point, Point], list[News]]


@dataclass
class Gauge:
    """judged: the bins before this one are. sound: no span that is judged starts before this one.

    lowest: (3, h, c) ratios: those that are learned, and those of the older and newer generation.
    """

    arrivals: Arrivals
    judged: int
    sound: int
    lowest: Floats

    @classmethod
    def of(cls, scale: _Scale, time: float) -> "Gauge":
        arrivals = Arrivals.of(scale.width, time)
        lowest = np.full((3, len(scale.horizons), _CLASSES), np.nan)
        return cls(arrivals, arrivals.began, arrivals.began, lowest)

    def point(self, end: int, now: Point) -> Point:
        later = int(self.arrivals.since(np.array(end)))
        return Point(max(now.tuples - later, 0), end * self.arrivals.width)

    def rotate(self, seconds: float) -> None:
        """The older generation is learned, and what was learned long ago fades."""
        learned, older, newer = self.lowest
        learned += np.maximum(1 - learned, 0) * seconds / _MEMORY
        self.lowest = np.stack([np.fmin(learned, older), newer, np.full_like(newer, np.nan)])

    def lowest_at(self, classes: Ints) -> Floats:
        """What happened where more were expected can happen where fewer are.

        Where so many were never expected, the most that ever were is the guide.
        """
        lowest = np.fmin.accumulate(self.lowest[0][:, ::-1], axis=1)[:, ::-1]
        return np.take_along_axis(np.fmax.accumulate(lowest, axis=1), classes - 1, axis=1)


@dataclass
class Drop:
    """rate: tuples a bin before it, if it was sudden.

    surplus: the tuples beyond `level` times those due, since `ended`. It is over at `needed`.
    """

    finding: Finding
    rate: float | None
    level: float
    needed: float
    ended: Point
    surplus: float = 0.0


@dataclass
class VolumeCheck:
    """troubled: the weekly bin since which tuples have been lacking, if they are.

    accepted: by cause, the ratio by which an accept changed all that is expected.
    """

    sudden: Gauge | None = None
    weekly: Gauge | None = None
    open: Drop | None = None
    troubled: int | None = None
    accepted: dict[str, float] = field(default_factory=dict)

    def take(self, times: Floats, now: Point, subgroups: Subgroups, delay: float = 0) -> list[News]:
        """Counts tuples at these rising times, and judges every bin that has ended by `now`.

        delay: more tuples may yet come for this many seconds before `now`, so those bins wait.
        """
        if math.isnan(now.time):
            return []
        times = times[~np.isnan(times)]
        start = float(times[0]) if len(times) else now.time
        if not (self.weekly and -WEEK < start - self.weekly.judged * _WEEKLY.width < WEEKS * WEEK):
            self.sudden, self.weekly = None, Gauge.of(_WEEKLY, start)
        if self.sudden is None:
            self.sudden = Gauge.of(_SUDDEN, start)
            self.weekly.sound = self.weekly.arrivals.bins(start) + 1
        news: list[News] = []
        for scale, gauge in ((_WEEKLY, self.weekly), (_SUDDEN, self.sudden)):
            arrivals = gauge.arrivals
            last = min(arrivals.bins(now.time), gauge.judged + arrivals.bins(WEEKS * WEEK))
            arrivals.add(times, last)
            last = min(last, arrivals.bins(now.time - delay))
            while gauge.judged < last:
                end = min(last, (gauge.judged // scale.generation + 1) * scale.generation)
                news += self._advance(scale, gauge, end, now, subgroups)
                if gauge.judged % scale.generation == 0:
                    gauge.rotate(scale.generation * scale.width)
                    arrivals.keep_from(gauge.judged - scale.kept)
        return news

    def _advance(
        self, scale: _Scale, gauge: Gauge, end: int, now: Point, subgroups: Subgroups
    ) -> list[News]:
        """Up to `end`, or to the first bin that opens or closes an incident."""
        start, arrivals, news = gauge.judged, gauge.arrivals, []
        troubled = self.open is not None or (scale is _WEEKLY and subgroups.remaining() < 1)
        nearby = arrivals.counts[max(start - arrivals.first - scale.kept, 0) : end - arrivals.first]
        if self.open and (self.open.rate is None) == (scale is _WEEKLY):
            news = self._follow(self.open, gauge, end, now)
        elif troubled or nearby.sum() < SPANS * _FEWEST_DUE:
            gauge.judged = end
        else:
            news = self._judge(scale, gauge, end, now, subgroups)
        if troubled:
            gauge.sound = gauge.judged + 1
        if scale is _WEEKLY:
            self.troubled = (self.troubled or start) if troubled else None
            if self.troubled:
                # A short outage is outvoted by other weeks. One of weeks would become what is due.
                day = arrivals.bins(DAY)
                arrivals.mend(max(start - day, self.troubled), gauge.judged - day)
        return news

    def _judge(
        self, scale: _Scale, gauge: Gauge, end: int, now: Point, subgroups: Subgroups
    ) -> list[News]:
        assert self.weekly
        arrivals, spans = gauge.arrivals, np.array(scale.horizons)[:, None]
        ends = np.arange(gauge.judged, end) + 1
        due = (arrivals.just_before if scale is _SUDDEN else arrivals.in_other_weeks)(ends, spans)
        known = (due >= _FEWEST_DUE) & (ends - spans >= gauge.sound)
        if not known.any():
            gauge.judged = end
            return []
        came, due = arrivals.sums(ends, spans), np.where(known, due, np.nan)
        ratio, classes = came / due, np.log2(np.fmax(due, 2)).astype(int).clip(1, _CLASSES - 1)
        weeks = (ends * scale.width - self.weekly.arrivals.began * _WEEKLY.width) / WEEK
        lowest = gauge.lowest_at(classes)
        # Nothing is known of a topic's weeks until there are two, but a sudden drop can't wait.
        lowest = (
            np.nan_to_num(lowest, nan=1) if scale is _SUDDEN else np.where(weeks < 2, 0, lowest)
        )
        bar = np.minimum(_BELOW_LOWEST * lowest, np.where(weeks < 1, _YOUNG_DROP, _DROP))
        deviations = 2 * (np.sqrt(due) - np.sqrt(came))
        dropped = (deviations >= _SURE) & (ratio < bar * subgroups.remaining() ** 2)
        if dropped.any():
            behind = SPANS * spans if scale is _SUDDEN else arrivals.bins(WEEK)
            dropped &= deviations >= _SURE / 2 * np.sqrt(arrivals.clumping(ends - spans, behind))
            dropped &= now.tuples - arrivals.since(ends) >= _FIRST_TUPLES
            if scale is _SUDDEN:
                dropped &= ~self._habitual(ends * scale.width, came / (spans * scale.width))
        stop = min(int(np.append(dropped.any(axis=0), True).argmax()), len(ends) - 1)
        rows, columns = np.nonzero(known[:, : stop + 1])
        np.fmin.at(gauge.lowest[2], (rows, classes[rows, columns]), ratio[rows, columns])
        gauge.judged = int(ends[stop])
        if not dropped[:, stop].any():
            return []
        row = int(dropped[:, stop].argmax())
        return self._begin(gauge, scale.horizons[row], float(due[row, stop]), now, subgroups)

    def _habitual(self, times: Floats, rates: Floats) -> Bools:
        """Whether it was as low just after these times yesterday, or a week ago."""
        assert self.weekly
        weekly = self.weekly.arrivals
        after = (times // weekly.width).astype(int) + 2
        then = np.fmin.reduce([weekly.sums(after - weekly.bins(lag), 1) for lag in (DAY, WEEK)])
        return np.asarray(then * _DROP <= rates * weekly.width + 1)

    def _begin(
        self, gauge: Gauge, span: int, expected: float, now: Point, subgroups: Subgroups
    ) -> list[News]:
        assert self.sudden and self.weekly
        arrivals, rate = gauge.arrivals, expected / span if gauge is self.sudden else None
        ends = np.arange(max(gauge.judged - 2 * span, gauge.sound), gauge.judged) + 1
        came = arrivals.sums(ends, 1)
        due = np.full(len(ends), rate) if rate else arrivals.weekly_mean(ends)
        halfway = (1 + came[-span:].sum() / expected) / 2
        first = len(ends) - 1 - int(np.cumsum((halfway * due - came)[::-1]).argmax())
        onset, found = (gauge.point(int(end), now) for end in (ends[first] - 1, ends[-1]))
        for each in (self.sudden, self.weekly):
            each.lowest[1:], each.sound = np.nan, each.arrivals.bins(found.time) + 1
        if came[-span:].any() and (news := subgroups.find(onset, found)):
            return news
        # It began somewhere inside the first bin.
        first += first < len(ends) - 1
        minutes = (len(ends) - first) * arrivals.width / 60
        rates = [digits(float(side[first:].sum()) / minutes, 3) for side in (came, due)]
        figures = Figures(measure="tuples_a_minute", now=rates[0], before=rates[1])
        cause = f"volume/{found.time:.0f}"
        finding = Finding(cause, "critical", "volume", {}, {}, figures, onset, found)
        ratio = min(came[-span:].sum() / expected, _DROP)
        needed = _HELD * (1 - ratio) * expected
        self.open = Drop(finding, rate, ratio + _BACK * (1 - ratio), needed, found)
        return [finding]

    def _follow(self, drop: Drop, gauge: Gauge, end: int, now: Point) -> list[News]:
        assert self.sudden and self.weekly
        arrivals, weekly = gauge.arrivals, self.weekly.arrivals
        ends = np.arange(gauge.judged, end) + 1
        if drop.rate is None:
            due = weekly.weekly_mean(ends)
        else:
            # It may come back at a quieter hour.
            yesterday = ((ends * arrivals.width - DAY) // weekly.width).astype(int) + 1
            then = weekly.sums(yesterday, 1) * arrivals.width / weekly.width
            before_it = yesterday * weekly.width < drop.finding.onset.time
            due = np.fmin(drop.rate, np.where(before_it, then, np.nan))
        for gain in np.nan_to_num(arrivals.sums(ends, 1) - drop.level * due).tolist():
            gauge.judged += 1
            drop.surplus = max(drop.surplus + gain, 0)
            if not drop.surplus:
                drop.ended = gauge.point(gauge.judged, now)
            if drop.surplus >= drop.needed:
                self.open, found = None, gauge.point(gauge.judged, now)
                self.weekly.sound = max(self.weekly.sound, weekly.bins(found.time) + 1)
                return [Ending(drop.finding.cause, drop.ended, found)]
        return []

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
            arrivals = self.weekly.arrivals
            arrivals.counts[: self.weekly.judged - arrivals.first] *= ratio
