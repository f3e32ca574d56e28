"""Data frames, Arrow tables and lists of dicts as batches."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from whydrift.data.batch import Batch, Column
from whydrift.decode import limits
from whydrift.decode.columns import column_of
from whydrift.decode.formats import Unreadable
from whydrift.decode.records import Flattener, columns_of
from whydrift.decode.times import EventClock
from whydrift.errors import UsageError
from whydrift.settings.monitor import MonitorSettings

_DEFAULTS = MonitorSettings()


def from_frame(frame: Any, settings: MonitorSettings = _DEFAULTS) -> Batch:
    """A pandas or polars DataFrame, an Arrow table, or a list of dicts."""
    columns, size = _read(frame, Flattener(settings))
    return EventClock(settings).stamp(Batch.of(columns, size))


def _read(frame: Any, flattener: Flattener) -> tuple[dict[str, Column], int]:
    try:
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            return _from_pandas(frame, flattener), len(frame)
        if hasattr(frame, "to_arrow") or hasattr(frame, "column_names"):
            table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
            return from_arrow(table, flattener), len(table)
        rows = list(frame) if isinstance(frame, Iterable) else [frame]
        if not all(isinstance(row, Mapping) for row in rows):
            raise UsageError("give a pandas or polars DataFrame, or a list of dicts")
        return _from_records(map(dict, rows), flattener), len(rows)
    except Unreadable as why:
        raise UsageError(f"the data can't be read: {why.detail}") from None


def from_arrow(table: Any, flattener: Flattener) -> dict[str, Column]:
    import pyarrow as pa

    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = pa.table(table).flatten()
    _check(table.column_names)
    columns = {}
    for name, array in zip(table.column_names, table.columns, strict=True):
        kind = array.type
        if flattener.drops(name):
            continue
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            columns[name] = Column(np.array(numbers))
        elif pa.types.is_timestamp(kind):
            moments = array.cast(pa.timestamp("us", kind.tz), safe=False)
            columns[name] = column_of(moments.to_pylist())
        else:
            columns |= _from_values(name, array.to_pylist(), flattener)
    return columns


def _from_pandas(frame: Any, flattener: Flattener) -> dict[str, Column]:
    _check([str(name) for name in frame.columns])
    columns = {}
    for name, series in frame.items():
        if flattener.drops(str(name)):
            continue
        if series.dtype.kind in "iuf":
            columns[str(name)] = Column(series.to_numpy(float, copy=True, na_value=np.nan))
        else:
            values = series.to_numpy(object, copy=True)
            values[series.isna().to_numpy()] = None
            columns |= _from_values(str(name), values.tolist(), flattener)
    return columns


def _from_values(name: str, values: list[Any], flattener: Flattener) -> dict[str, Column]:
    if set(map(type, values)).isdisjoint((dict, list)):
        return {name: column_of(values)}
    return _from_records(({name: value} for value in values), flattener)


def _from_records(records: Iterable[dict[Any, Any]], flattener: Flattener) -> dict[str, Column]:
    rows = [flattener.fields(record) or {} for record in records]
    if len(set().union(*rows)) > limits.MAX_FIELDS:
        raise limits.too_many_fields()
    return columns_of(rows)


def _check(names: list[str]) -> None:
    if len(names) > limits.MAX_FIELDS:
        raise limits.too_many_fields()
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise Unreadable("malformed", f"two columns are called {twice!r}; rename one")
