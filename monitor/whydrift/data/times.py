"""Reading a column as times: epoch numbers in any usual unit, ISO 8601, and RFC 2822."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import repeat

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.data.batch import Column
from whydrift.data.readings import as_numbers, number_in

DAY = 86_400.0
# Days since 1970, from 2013 to 2038.
EPOCH_DAYS = 16_000, 25_000
_LATEST = datetime(3000, 1, 1, tzinfo=UTC).timestamp()
_START = datetime(1970, 1, 1)
_LONGEST = 64
_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_USUAL = re.compile(rb"9999-99-99(?:[T ]99:99:99(?:\.9{1,9})?)?")
_ZONE = re.compile(r"(?:Z|[+-]\d\d(?::?\d\d)?)$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def names_a_date(name: str) -> bool:
    """Whether a small number under this name counts days since 1970, and not seconds.

    >>> list(map(names_a_date, ["orderDate", "a.SHIPPED_ON", "updated", "second_of_day"]))
    [True, True, False, False]
    """
    words = ["", *map(str.lower, _WORD.findall(name.rpartition(".")[2]))]
    if "date" in words or "dt" in words:
        return True
    return words[-1] in ("on", "day", "days") and words[-2] != "of"


def moments(column: Column, size: int) -> Floats:
    """As `seconds`, for a field that is known to hold a date: small numbers are days."""
    time = seconds(column, size)
    if np.count_nonzero(small := time < 1e5):
        time = np.where(small & ~np.isnan(as_numbers(column, size)), time * DAY, time)
    return time


def seconds(column: Column, size: int) -> Floats:
    """(size,) seconds since 1970, NaN where there is no time. A time with no zone is in UTC."""
    time = np.full(size, np.nan) if column.texts is None else _from_texts(column.texts.tolist())
    if column.numbers is not None:
        counted = _from_numbers(column.numbers)
        time = np.where(np.isnan(counted), time, counted)
    return np.where((time >= 0) & (time < _LATEST), time, np.nan)


def _from_texts(texts: list[str | None]) -> Floats:
    sent = list(filter(None, texts))
    if (times := _from_iso(sent)) is not None and len(sent) == len(texts):
        return times
    known: dict[str | None, float]
    if times is None:
        distinct = set(sent)
        # Epoch µs and ns come as digits, and are read all at once.
        digits = [text for text in distinct if len(text) < 20 and text.isdecimal()]
        epochs = _from_numbers(np.fromiter(map(float, digits), float, len(digits)))
        known = dict(zip(digits, epochs.tolist(), strict=True))
        known |= {text: _from_text(text) for text in distinct.difference(digits)}
    else:
        known = dict(zip(sent, times.tolist(), strict=True))
    return np.fromiter(map(known.get, texts), float, len(texts))


def _from_iso(texts: list[str]) -> Floats | None:
    """If all have the usual form of ISO 8601, and one zone or none. Nearly every column is so."""
    try:
        offset = datetime.fromisoformat(texts[0]).utcoffset()
        zone = "" if offset is None else _ZONE.findall(texts[0])[0]
        *local, rest = "\n".join([*texts, ""]).encode().split(f"{zone}\n".encode())
        shapes = set(map(bytes.translate, local, repeat(_NINES)))
        if rest or len(local) != len(texts) or not all(map(_USUAL.fullmatch, shapes)):
            return None
        microseconds = np.array(local, "datetime64[us]").view(np.int64)
    except (ValueError, IndexError):
        return None
    return (microseconds - (offset or timedelta()) // timedelta(microseconds=1)) / 1e6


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


def _from_text(text: str) -> float:
    if len(text) > _LONGEST:
        return math.nan
    if text[4:5] == "-":
        # The usual spelling needs none of the work below.
        try:
            moment = datetime.fromisoformat(text)
            return moment.timestamp() if moment.tzinfo else (moment - _START).total_seconds()
        except (ValueError, OverflowError):
            pass
    if not math.isnan(number := number_in(text)):
        return float(_from_numbers(np.array([number]))[0])
    # Java adds the zone's name in brackets, and databases a `UTC`.
    iso = text.strip().upper().partition("[")[0].replace("/", "-").replace(" UTC", "Z")
    for parse, spelling in ((datetime.fromisoformat, iso), (parsedate_to_datetime, text)):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parse(spelling)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return math.nan
