"""The seconds from one of a tuple's times to another, which is a number like any other."""

from collections.abc import Collection

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch, Column
from whydrift.data.names import gap_ends, gap_name
from whydrift.data.times import moments
from whydrift.data.traces import is_trace

_MOST_TIMES = 8
_FEWEST_PAIRS = 10
# Later than this, in 1973, a number is a date and not an uptime or a year.
_EARLIEST = 1e8
# The correlation between the ranks of neighbouring gaps at which they only tell the time.
_CLOCKLIKE = 0.9


def _moments(rows: Batch, name: str) -> Floats:
    column = rows.columns.get(name, Column())
    if not np.count_nonzero(traces := is_trace(column, len(rows))):
        return moments(column, len(rows))
    times, raw = np.full(len(rows), np.nan), ~traces
    times[raw] = moments(column.take(raw), int(raw.sum()))
    return times


def gap_columns(rows: Batch, names: Collection[str]) -> dict[str, Column]:
    """For those of the names that are gaps. Where the times are gone, a gap stays as it is."""
    gaps = {name: ends for name in names if rows.columns.keys() & (ends := gap_ends(name))}
    times = {end: _moments(rows, end) for ends in gaps.values() for end in ends}
    found = {}
    for name, (later, earlier) in gaps.items():
        # A float holds a time to a quarter of a microsecond.
        gap, old = (
            (times[later] - times[earlier]).round(6),
            rows.columns.get(name, Column()).numbers,
        )
        found[name] = Column(gap if old is None else np.where(np.isnan(gap), old, gap))
    return found


def choose_gaps(rows: Batch, names: Collection[str]) -> list[str]:
    """Pairs each time with the nearest of the earlier ones that it most often comes with."""
    times = {name: _moments(rows, name) for name in sorted(names)[:_MOST_TIMES]}
    # A time that never changes, such as a model's date, moves ever further from the others.
    times = {
        name: time for name, time in times.items() if len(np.unique(time[time > _EARLIEST])) > 1
    }
    ahead = {(a, b): _known(times[a] - times[b]) for a in times for b in times if a != b}
    lead = {pair: float(np.median(gap)) for pair, gap in ahead.items() if len(gap) >= _FEWEST_PAIRS}
    found = []
    for name in times:
        earlier = [
            (round(len(ahead[a, b]) / len(rows), 1), -seconds, b)
            for (a, b), seconds in lead.items()
            if a == name and (seconds, a) > (0, b) and not follows_the_clock(ahead[a, b])
        ]
        if earlier:
            found.append(gap_name(name, max(earlier)[2]))
    return found


def _known(values: Floats) -> Floats:
    return np.asarray(values[~np.isnan(values)])


def follows_the_clock(gaps: Floats) -> bool:
    """Whether they rise or fall in step with the stream, as from a date to a time on that date."""
    gaps = _known(gaps)
    distinct, ranks = np.unique(gaps, return_inverse=True)
    if len(distinct) < 3 or np.ptp(ranks[1:]) * np.ptp(ranks[:-1]) == 0:
        return False
    return bool(np.corrcoef(ranks[1:], ranks[:-1])[0, 1] > _CLOCKLIKE)
