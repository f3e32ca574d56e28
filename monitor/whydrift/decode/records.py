"""From a nested record to its fields, under dotted names and within the limits."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from whydrift.data.batch import Column
from whydrift.data.names import covers
from whydrift.decode import limits
from whydrift.decode.columns import column_of
from whydrift.decode.formats import Unreadable
from whydrift.settings.monitor import MonitorSettings

Fields = dict[str, Any]

_SCALARS = {float, int, str, bool, type(None)}
_KINDS = {list: "a list", str: "a string", type(None): "null", bool: "a boolean"}


class Flattener:
    def __init__(self, settings: MonitorSettings, path: str | None = None) -> None:
        self.path = path.split(".") if path else []
        self._ignore = settings.attributes.ignore
        self._hidden = self._ignore + settings.attributes.sensitive
        self._time = settings.event_time
        self._ignores = lru_cache(2 * limits.MAX_FIELDS)(partial(covers, self._ignore))

    def drops(self, name: str) -> bool:
        """An ignored field is dropped here, unless the event's time has to be read from it."""
        if not self._ignore or not self._ignores(name):
            return False
        return self._time is None or not covers([name], self._time)

    def fields(self, message: Any) -> Fields | None:
        """None if the path leads to null, as it does when a change log reports a deletion."""
        record = message
        for step in self.path:
            if not isinstance(record, dict) or step not in record:
                raise Unreadable("not_a_record", f"nothing lies at `path: {'.'.join(self.path)}`")
            record = record[step]
            if record is None:
                return None
        if not isinstance(record, dict):
            kind = _KINDS.get(type(record), "a single value")
            raise Unreadable("not_a_record", f"{kind}, where an object with fields should be")
        fields: Fields = {}
        self._gather(record, "", len(self.path) + 1, fields)
        return fields

    def _gather(self, record: dict[Any, Any], prefix: str, depth: int, fields: Fields) -> None:
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        for key, value in record.items():
            name = f"{prefix}{key}"
            if len(name) > limits.MAX_NAME:
                raise limits.name_too_long()
            if self._ignore and self.drops(name):
                continue
            if type(value) not in _SCALARS:
                if isinstance(value, dict):
                    self._gather(value, f"{name}.", depth + 1, fields)
                    continue
                value = self._pruned(value, name, depth + 1)
            if fields.get(name) is not None:
                if value is None:
                    continue
                mend = "rename one, or ignore both"
                raise Unreadable("malformed", f"two fields have the same dotted name; {mend}")
            fields[name] = value
            if len(fields) > limits.MAX_FIELDS:
                raise limits.too_many_fields()

    def _pruned(self, value: Any, name: str, depth: int) -> Any:
        """A list is shown as one value, so ignored and sensitive fields are cut out of it."""
        if not isinstance(value, dict | list | tuple):
            return value
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        if isinstance(value, dict):
            named = ((key, f"{name}.{key}"[: limits.MAX_NAME]) for key in sorted(value, key=str))
            return {
                k: self._pruned(value[k], n, depth + 1)
                for k, n in named
                if not covers(self._hidden, n)
            }
        if len(value) > limits.MAX_VECTOR:
            raise limits.list_too_long()
        if set(map(type, value)) <= _SCALARS:
            return value
        return [self._pruned(item, name, depth + 1) for item in value]


def columns_of(rows: Sequence[Fields]) -> dict[str, Column]:
    values: dict[str, list[Any]] = {}
    for row, fields in enumerate(rows):
        for name, value in fields.items():
            if name not in values:
                values[name] = [None] * len(rows)
            values[name][row] = value
    return {name: column_of(column) for name, column in values.items()}
