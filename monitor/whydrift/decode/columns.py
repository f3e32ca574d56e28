"""From one field's Python values to a column."""

import json
import math
import numbers
from collections import Counter
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from whydrift.data.arrays import Floats, Ints, Texts
from whydrift.data.batch import Column, ItemColumn

_NONE = type(None)
_NUMBERS = {float, int, _NONE}
_LISTS = {list, np.ndarray}
_TRUTHS = {True: "true", False: "false", None: None}
# So few values are looked through faster without numpy.
_FEW = 16
# A dense matrix for lists that few rows have would be nearly all padding.
_SPARSE = 16
# Whole numbers of 16 to 40 digits are ids or fine times, whose last digits a float would lose.
EXACT_FROM, _EXACT_BELOW = 10**15, 10**40


class ItemValues(NamedTuple):
    """A field of the objects in one list: the list's length, and the values by their places."""

    length: int
    values: dict[int, Any]


def item_column_of(values: Sequence[Any]) -> Column:
    """From each tuple's `ItemValues`. Any other value counts as a list of one."""
    if ItemValues not in set(map(type, values)):
        return column_of(values)
    cells: list[Any] = []
    counts = np.zeros(len(values), int)
    for row, value in enumerate(values):
        if value is not None:
            length, sent = value if type(value) is ItemValues else (1, {0: value})
            counts[row] = length
            cells.extend(map(sent.get, range(length)))
    return item_column(column_of(cells), counts)


def item_column(items: Column, counts: Ints) -> ItemColumn:
    """A tuple none of whose items has a value gets no entries, however it was decoded."""
    present = items.present(int(counts.sum()))
    if np.count_nonzero(present) < len(present):
        owner = np.repeat(np.arange(len(counts)), counts)
        sent = np.bincount(owner[present], minlength=len(counts)) > 0
        items, counts = items.take(sent[owner]), counts * sent
    return ItemColumn.of(items, counts)


def column_of(values: Sequence[Any]) -> Column:
    kinds = set(map(type, values))
    kinds.discard(_NONE)
    if not kinds:
        return Column()
    if kinds <= _NUMBERS:
        return _exact(values) if int in kinds else Column(_floats(values))
    if kinds == {str}:
        return Column(None, _texts(values))
    if kinds == {bool}:
        return Column(None, _texts(list(map(_TRUTHS.get, values))))
    if not kinds <= {float, int, str, list}:
        values = [value if _is_vector(value) else plain(value) for value in values]
    return _mixed(values)


def _is_vector(value: Any) -> bool:
    return (
        type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f" and len(value) > 0
    )


def plain(value: Any) -> Any:
    """A value of any library as a number, a text, a list or None."""
    if value is None or type(value) in (float, int, str):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else _float(value)
    if isinstance(value, bool | np.bool_):
        return _TRUTHS[bool(value)]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    if isinstance(value, numbers.Real):
        return _float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        scalars = (np.integer, np.floating, Decimal)
        return [_float(item) if isinstance(item, scalars) else item for item in value]
    if isinstance(value, set | frozenset) and value:
        # The order of a set of texts differs from one process to the next.
        return f"{{{', '.join(sorted(map(repr, value)))}}}"
    return _json(value) if isinstance(value, dict) else str(value)


def _exact(values: Sequence[Any]) -> Column:
    """Of numbers and Nones."""
    figures = _floats(values)
    if len(values) <= _FEW and max(map(abs, filter(None, values)), default=0) < EXACT_FROM:
        return Column(figures)
    large = (np.abs(figures) >= EXACT_FROM).nonzero()[0].tolist()
    rows = [row for row in large if type(values[row]) is int and abs(values[row]) < _EXACT_BELOW]
    if not rows:
        return Column(figures)
    texts = np.full(len(values), None)
    texts[rows], figures[rows] = _texts([str(values[row]) for row in rows]), np.nan
    return Column(None if np.isnan(figures).all() else figures, texts)


def _mixed(values: Sequence[Any]) -> Column:
    size = len(values)
    figures = [value if type(value) in _NUMBERS else None for value in values]
    exact = _exact(figures) if figures.count(None) < size else Column()
    digits = [None] * size if exact.texts is None else exact.texts.tolist()
    texts = [v if type(v) is str else other for v, other in zip(values, digits, strict=True)]
    lists = {row: value for row, value in enumerate(values) if type(value) in _LISTS}
    numeric = {
        row: v
        for row, v in lists.items()
        if type(v) is np.ndarray or (v and set(map(type, v)) <= _NUMBERS)
    }
    vectors = None
    if numeric:
        width, count = Counter(map(len, numeric.values())).most_common(1)[0]
        if count * _SPARSE >= size:
            rows = [row for row, vector in numeric.items() if len(vector) == width]
            vectors = np.full((size, width), np.nan, np.float32)
            vectors[rows] = _singles([lists.pop(row) for row in rows])
    for row, items in lists.items():
        if row not in numeric:
            texts[row] = _json(items)
        elif not np.isnan(vector := _singles([items])[0]).all():
            texts[row] = _json(vector.tolist())
    return Column(exact.numbers, _texts(texts) if texts.count(None) < size else None, vectors)


_json = json.JSONEncoder(ensure_ascii=False, default=plain, skipkeys=True).encode


def _texts(values: Sequence[str | None]) -> Texts:
    return np.fromiter(values, object, len(values))


def _floats(values: Sequence[Any]) -> Floats:
    try:
        return np.fromiter(values, float, len(values))
    except OverflowError:
        return np.fromiter(map(_float, values), float, len(values))


def _singles(lists: list[Any]) -> Floats:
    arrays = [items if type(items) is np.ndarray else _floats(items) for items in lists]
    with np.errstate(over="ignore"):
        return np.array(arrays, np.float32)


def _float(number: Any) -> float:
    try:
        return math.nan if number is None else float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
