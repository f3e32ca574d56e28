"""Arrow arrays as columns, with the values that the same data would have in JSON."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from whydrift.data.arrays import Floats
from whydrift.data.batch import Column
from whydrift.decode import limits
from whydrift.decode.columns import EXACT_FROM
from whydrift.decode.nested import NestedValues
from whydrift.decode.records import Flattener

Named = tuple[str, Any]

# Python's times end with the years 1 and 9999, and a zone may push one over the edge.
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-03"), np.datetime64("9999-12-29")
_WITHOUT_RULES = (None, "UTC", "Etc/UTC", "+00:00")


def from_arrow(arrays: Iterable[Named], nested: NestedValues, start: int = 0) -> dict[str, Column]:
    leaves = list(_leaves(arrays, nested.flattener))
    limits.check_columns([name for name, _ in leaves])
    columns = {}
    for name, array in leaves:
        if (numbers := _numbers(array)) is not None:
            columns[name] = Column(numbers)
        else:
            values = _vectors(array) or _values(array)
            columns |= nested.columns(name, values, start)
    return columns


def shortest(singles: Floats) -> Floats:
    """Each float32 as the shortest decimal that gives it: 0.07, and not 0.070000000298."""
    return np.array(pa.array(singles.astype(np.float32)).cast(pa.string()).cast(pa.float64()))


def _leaves(arrays: Iterable[Named], flattener: Flattener) -> Iterator[Named]:
    for name, array in arrays:
        if flattener.drops(name):
            continue
        keys = [field.name for field in array.type] if types.is_struct(array.type) else []
        if keys and not (len(keys) == 1 and flattener.may_wrap(name, keys[0])):
            inner = zip((f"{name}.{key}" for key in keys), array.flatten(), strict=True)
            yield from _leaves(inner, flattener)
        else:
            yield name, array


def _numbers(array: Any) -> Floats | None:
    """None unless it has numbers that floats hold exactly."""
    kind = array.type
    if not types.is_integer(kind) and not types.is_floating(kind):
        return None
    numbers = np.array(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if types.is_floating(kind):
        return shortest(numbers) if types.is_float32(kind) else numbers
    return None if (np.abs(numbers) >= EXACT_FROM).any() else numbers


def _vectors(array: Any) -> list[Floats | None] | None:
    """None unless it has lists of floats, within the limit."""
    if not (_is_list(array.type) and types.is_floating(array.type.value_type)):
        return None
    fits = (pc.max(pc.list_value_length(array)).as_py() or 0) <= limits.MAX_VECTOR
    return array.to_numpy(zero_copy_only=False).tolist() if fits else None


def _values(array: Any) -> list[Any]:
    """As `to_pylist`, but with maps as dicts, short floats and times of any year, at any depth."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in _values(chunk)]
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if types.is_timestamp(kind) or types.is_date(kind):
        return _times(array)
    if types.is_float32(kind):
        array = array.cast(pa.string()).cast(pa.float64())
    elif types.is_struct(kind) and kind.num_fields:
        rows = zip(*map(_values, array.flatten()), strict=True)
        keys = [field.name for field in kind]
        return _or_none(array, (dict(zip(keys, row, strict=True)) for row in rows))
    elif types.is_map(kind):
        ends = array.offsets.to_pylist()
        keys, values = map(_values, array.values[ends[0] : ends[-1]].flatten())
        pairs = zip(map(str, keys), values, strict=True)
        return _or_none(array, (dict(islice(pairs, b - a)) for a, b in pairwise(ends)))
    elif _is_list(kind) and not types.is_floating(kind.value_type):
        items = iter(_values(array.flatten()))
        lengths = pc.list_value_length(array).to_pylist()
        return [None if length is None else list(islice(items, length)) for length in lengths]
    return list(array.to_pylist())


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _or_none(array: Any, values: Iterable[Any]) -> list[Any]:
    sent = array.is_valid().to_pylist()
    return [value if valid else None for value, valid in zip(values, sent, strict=True)]


def _times(array: Any) -> list[str | None]:
    """As Python's `isoformat` spells them. Only a zone with its own rules needs Python for that."""
    moments = array.to_numpy(zero_copy_only=False)
    days = moments.astype("datetime64[D]")
    if types.is_date(array.type):
        return _or_none(array, np.datetime_as_string(days).tolist())
    far, zone = (days < _FIRST_DAY) | (days > _LAST_DAY), "+00:00" if array.type.tz else ""
    near = pc.if_else(pa.array(far), pa.scalar(None, array.type), array)
    near = near.cast(pa.timestamp("us", array.type.tz), safe=False)
    if array.type.tz in _WITHOUT_RULES:
        spelt = np.datetime_as_string(near.to_numpy(zero_copy_only=False)).tolist()
        texts = [text.removesuffix(".000000") + zone for text in spelt]
    else:
        texts = [moment and moment.isoformat() for moment in near.to_pylist()]
    for row in np.flatnonzero(far).tolist():
        texts[row] = f"{np.datetime_as_string(moments[row], 's')}{zone}"
    return _or_none(array, texts)
