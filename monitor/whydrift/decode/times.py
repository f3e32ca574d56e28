"""Event time from a field: epoch numbers in any usual unit, ISO 8601, and RFC 2822."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch, Column
from whydrift.data.names import covers, match_name
from whydrift.data.readings import number_in
from whydrift.settings.monitor import MonitorSettings

SPELLINGS = "ISO 8601, such as 2024-01-31T10:15:00Z, or seconds, ms, µs or ns since 1970"
_LATEST = datetime(3000, 1, 1, tzinfo=UTC).timestamp()

log = logging.getLogger(__name__)


class EventClock:
    """Gives each tuple the time in its `event_time` field, if the monitor names one.

    A tuple without one takes the time before it in its partition, since Kafka's clock may be years
    from the field's. It keeps Kafka's only while the field has never been read.
    """

    def __init__(self, monitor: MonitorSettings) -> None:
        self._monitor = monitor
        self._previous: dict[int, float] = {}
        self._warned = False

    def stamp(self, batch: Batch) -> Batch:
        wanted = self._monitor.event_time
        if wanted is None or not len(batch):
            return batch
        name = match_name(wanted, batch.columns)
        time = seconds(batch.columns.get(name, Column()), len(batch))
        for partition in np.unique(batch.partition).tolist():
            rows = np.flatnonzero(batch.partition == partition)
            time[rows] = self._carried(time[rows], partition)
        unknown = np.isnan(time)
        if unknown.any() and not self._warned and not np.isnan(batch.time).all():
            self._warned = True
            log.warning(
                "event_time %r is missing or unreadable, so Kafka's timestamp stands in; use %s",
                wanted,
                SPELLINGS,
                extra={"monitor": self._monitor.name},
            )
        batch = replace(batch, time=np.where(unknown, batch.time, time))
        ignore = self._monitor.attributes.ignore
        return batch.without([n for n in batch.columns if covers(ignore, n)]) if ignore else batch

    def _carried(self, time: Floats, partition: int) -> Floats:
        time = np.concatenate([[self._previous.get(partition, math.nan)], time])
        time = time[np.maximum.accumulate(np.where(np.isnan(time), 0, np.arange(len(time))))]
        if not math.isnan(time[-1]):
            self._previous[partition] = float(time[-1])
        return time[1:]


def seconds(column: Column, size: int) -> Floats:
    """(size,) seconds since 1970, NaN where there is no time. A time with no zone is in UTC."""
    time = np.full(size, np.nan) if column.numbers is None else _from_numbers(column.numbers)
    if column.texts is not None:
        texts = column.texts.tolist()
        known = {text: _from_text(text) for text in set(texts)}
        time = np.where(np.isnan(time), np.fromiter(map(known.get, texts), float, size), time)
    return np.where((time >= 0) & (time < _LATEST), time, np.nan)


def _from_numbers(numbers: Floats) -> Floats:
    # 1e11 seconds lie in the year 5138 and 1e11 ms in 1973, so each value's size tells its unit.
    time = numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers)
    # Such as 20240131 and 20240131101500, which as epoch times would be in 1970 and 2611.
    digits = (numbers >= 1.97e7) & (numbers < 2.1e7) | (numbers >= 1.97e13) & (numbers < 2.1e13)
    for row in np.flatnonzero(digits):
        text = f"{numbers[row]:.0f}".ljust(14, "0")
        if not math.isnan(moment := _from_text(f"{text[:8]}T{text[8:]}")):
            time[row] = moment
    return time


def _from_text(text: str | None) -> float:
    if text is None or len(text) > 64:
        return math.nan
    if not math.isnan(number := number_in(text)):
        return float(_from_numbers(np.array([number]))[0])
    # Java adds the zone's name in brackets, and databases a `UTC`.
    iso = text.strip().upper().partition("[")[0].replace("/", "-").replace(" UTC", "Z")
    for parse, spelling in ((datetime.fromisoformat, iso), (parsedate_to_datetime, text)):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parse(spelling)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return math.nan
