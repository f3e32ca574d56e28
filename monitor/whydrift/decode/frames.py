"""Data frames, Arrow tables and lists of dicts as batches."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch, Column
from whydrift.decode import limits
from whydrift.decode.columns import EXACT_FROM
from whydrift.decode.formats import Unreadable
from whydrift.decode.nested import NestedValues
from whydrift.decode.records import Flattener
from whydrift.decode.times import EventClock
from whydrift.errors import UsageError
from whydrift.settings.monitor import MonitorSettings

_DEFAULTS = MonitorSettings()


def from_frame(frame: Any, settings: MonitorSettings = _DEFAULTS) -> Batch:
    """A pandas or polars DataFrame, an Arrow table, or a list of dicts."""
    columns, size = _read(frame, NestedValues(Flattener(settings)))
    return EventClock(settings).stamp(Batch.of(columns, size))


def _read(frame: Any, nested: NestedValues) -> tuple[dict[str, Column], int]:
    try:
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            return _from_pandas(frame, nested), len(frame)
        if hasattr(frame, "to_arrow") or hasattr(frame, "column_names"):
            from whydrift.decode.arrow import from_arrow

            table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
            return from_arrow(zip(table.column_names, table.columns, strict=True), nested), len(
                table
            )
        rows = list(frame) if isinstance(frame, Iterable) else [frame]
        if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
            raise UsageError("give a pandas or polars DataFrame, or a list of dicts")
        return nested.of_records(list(map(dict, rows))), len(rows)
    except Unreadable as why:
        raise UsageError(f"the data can't be read: {why.detail}") from None


def _from_pandas(frame: Any, nested: NestedValues) -> dict[str, Column]:
    import pyarrow as pa

    from whydrift.decode.arrow import from_arrow

    limits.check_columns([str(name) for name in frame.columns])
    columns: dict[str, Column] = {}
    for label, series in frame.items():
        name, dtype = str(label), series.dtype
        if nested.flattener.drops(name):
            continue
        if dtype.kind == "M" or hasattr(dtype, "pyarrow_dtype"):
            columns |= from_arrow([(name, pa.array(series))], nested)
        elif (numbers := _numbers(series)) is not None:
            columns[name] = Column(numbers)
        else:
            values = series.astype(object).to_numpy(copy=True)
            values[series.isna().to_numpy()] = None
            columns |= nested.columns(name, values.tolist())
    return columns


def _numbers(series: Any) -> Floats | None:
    """None unless it has numbers that floats hold exactly."""
    from whydrift.decode.arrow import shortest

    dtype = series.dtype
    if dtype.kind not in "iuf":
        return None
    numbers: Floats = series.to_numpy(float, copy=True, na_value=np.nan)
    if dtype.kind == "f":
        return shortest(numbers) if getattr(dtype, "itemsize", 8) == 4 else numbers
    return None if (np.abs(numbers) >= EXACT_FROM).any() else numbers
