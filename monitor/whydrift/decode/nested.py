"""A table's column whose cells hold objects or lists, as the columns that a message would give."""

import ast
import gc
import json
import re
from itertools import pairwise, repeat
from typing import Any

import msgspec
import numpy as np

from whydrift.data.batch import Column, joined_columns
from whydrift.decode import limits
from whydrift.decode.columns import column_of
from whydrift.decode.names import Names
from whydrift.decode.records import Fields, Flattener, columns_of, is_list
from whydrift.decode.shapes import Shape
from whydrift.decode.structs import CompiledShape, Sharing

_OBJECTS = re.compile(r"\[\s*(?:(?:null|None)\s*,\s*)*+[{\]]")
_SCALARS = {float, int, str, bool, type(None)}
_OF_JSON = {*_SCALARS, dict, list, tuple}
# A shape costs about as much as 200 records. It is learned from the first, and tried on runs.
_FEWEST_SHAPED, _FIRST, _AT_A_TIME = 400, 100, 500
# It is given up once this many more runs have failed than not.
_FAILURES = 4


def list_in(text: str) -> Any:
    """The list of objects that a cell spells, in JSON or as pandas writes it. Or else the text."""
    if not _OBJECTS.match(text):
        return text
    for parse in (json.loads, ast.literal_eval):
        try:
            return items if type(items := parse(text)) is list else text
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


class NestedValues:
    def __init__(self, flattener: Flattener, names: Names | None = None) -> None:
        """names: which fields get a column. Without it all do, up to the limit."""
        self.flattener = flattener
        self._names = names

    def columns(self, name: str, values: list[Any], start: int = 0) -> dict[str, Column]:
        """start: the number of the first value's row in its file."""
        kinds = set(map(type, values))
        if kinds <= _SCALARS or not any(isinstance(v, dict) or is_list(v) for v in values):
            return {name: column_of(values)}
        if np.ndarray in kinds:
            values = [list(v) if is_list(v) else v for v in values]
        return self.of_records([{} if v is None else {name: v} for v in values], start)

    def of_records(self, records: list[dict[Any, Any]], start: int = 0) -> dict[str, Column]:
        """As with messages, the first few show a shape, which the rest then need no Python for."""
        seen: set[str] = set()
        if len(records) < _FEWEST_SHAPED:
            return columns_of(self._fields(records, start, seen))
        regular = self._names.regular if self._names else seen
        shape, sharing, reader, credit = Shape(self.flattener, regular), Sharing(), None, _FAILURES
        parts = []
        for first, end in pairwise([0, *range(_FIRST, len(records), _AT_A_TIME), len(records)]):
            some = records[first:end]
            columns = _of_shape(some, reader, sharing) if reader and credit > 0 else None
            credit += -1 if columns is None else 1
            if columns is None:
                rows = self._fields(some, start + first, seen)
                columns = columns_of(rows)
                for record, fields in zip(some, rows, strict=True) if credit > 0 else ():
                    if fields.keys() <= regular:
                        shape.learn(record)
                reader = shape.revised() or reader
            parts.append((columns, len(some)))
        return joined_columns(parts)

    def _fields(self, records: list[dict[Any, Any]], start: int, seen: set[str]) -> list[Fields]:
        """seen: gains their names, unless there are `names` to say which are kept."""
        rows = [self.flattener.fields(record) or {} for record in records]
        if self._names:
            return [self._names.admit(row, place) for place, row in enumerate(rows, start)]
        seen.update(*rows)
        if len(seen) > limits.MAX_FIELDS:
            raise limits.too_many_fields()
        return rows


def _of_shape(
    records: list[dict[Any, Any]], reader: CompiledShape, sharing: Sharing
) -> dict[str, Column] | None:
    """None unless all of them have that shape, and hold only what JSON can."""
    try:
        rows = map(msgspec.convert, records, repeat(reader.unbounded))
        columns = reader.columns(rows, sharing)
    except Exception:  # msgspec looks into other libraries' objects, which may raise anything.
        return None
    # msgspec takes a Decimal for a float, and a set for a list. What fits a shape has no cycles.
    values: list[Any] = records
    while values and set(map(type, values)) <= _OF_JSON:
        values = gc.get_referents(*values)
    return None if values else columns
