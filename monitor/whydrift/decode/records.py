"""From a nested record to its fields, under dotted names and within the limits."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from whydrift.data.batch import Column
from whydrift.data.names import covers, folded
from whydrift.decode import limits
from whydrift.decode.columns import ItemValues, column_of, item_column_of
from whydrift.decode.formats import Unreadable
from whydrift.decode.unions import BRANCHES, branch_of
from whydrift.settings.monitor import MonitorSettings

Fields = dict[str, Any]

_SCALARS = {float, int, str, bool, type(None)}
_KINDS = {list: "a list", str: "a string", type(None): "null", bool: "a boolean"}


class Flattener:
    def __init__(self, settings: MonitorSettings, path: str | None = None) -> None:
        attributes = settings.attributes
        self.path = path.split(".") if path else []
        self._ignore = attributes.ignore
        self._hidden = self._ignore + attributes.sensitive
        self._time = settings.event_time
        self._whole = set(map(folded, attributes.display + attributes.categorical))
        self._settings = settings

    @cached_property
    def _ignores(self) -> Callable[[str], bool]:
        return lru_cache(2 * limits.MAX_FIELDS)(partial(covers, self._ignore))

    @cached_property
    def _named(self) -> set[str]:
        settings, attributes = self._settings, self._settings.attributes
        named = [*attributes.roles(), *attributes.sensitive, *attributes.mute]
        named += settings.model.fields
        named += filter(None, (settings.event_time, settings.segment_by))
        steps = [folded(name).split(".") for name in named]
        return {".".join(each[: n + 1]) for each in steps for n in range(len(each))}

    def drops(self, name: str) -> bool:
        """An ignored field is dropped here, unless the event's time has to be read from it."""
        if not self._ignore or not self._ignores(name):
            return False
        return self._time is None or not covers([name], self._time)

    def shows_whole(self, name: str) -> bool:
        """Whether a list of objects under this name is wanted as text too."""
        return bool(self._whole) and folded(name) in self._whole

    def may_wrap(self, name: str, key: str) -> bool:
        """Whether `key` may be a union's wrapper. Not if the settings speak of `name.key`."""
        return key in BRANCHES and folded(f"{name}.{key}") not in self._named

    def unwrapped(self, value: Any, name: str) -> Any:
        key = branch_of(value)
        return value[key] if key and self.may_wrap(name, key) else value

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
        self._gather(record, "", len(self.path) + 1, fields, False)
        return fields

    def _gather(
        self, record: dict[Any, Any], prefix: str, depth: int, fields: Fields, in_item: bool
    ) -> None:
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        for key, value in record.items():
            name = f"{prefix}{key}"
            if len(name) > limits.MAX_NAME:
                raise limits.name_too_long()
            if self._ignore and self.drops(name):
                continue
            if type(value) not in _SCALARS:
                value = self.unwrapped(value, name)
                if isinstance(value, dict):
                    self._gather(value, f"{name}.", depth + 1, fields, in_item)
                    continue
                if is_list(value):
                    self._gather_list(value, name, depth + 1, fields, in_item)
                    continue
            if name in fields or len(fields) >= limits.MAX_FIELDS:
                _put(fields, name, value)
            else:
                fields[name] = value

    def _gather_list(self, items: Any, name: str, depth: int, fields: Fields, inner: bool) -> None:
        """inner: whether it lies in another list's item."""
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        if len(items) > limits.MAX_VECTOR:
            raise limits.list_too_long()
        if not len(items):
            _put(fields, f"{name}[]", 0)
        if set(map(type, items)) <= _SCALARS:
            _put(fields, name, items)
            return
        items = [self.unwrapped(item, name) for item in items]
        objects = all(item is None or isinstance(item, dict) for item in items)
        if not objects or self.shows_whole(name):
            _put(fields, name, self._pruned(items, name, depth))
        if not objects:
            return
        _put(fields, f"{name}[]", len(items))
        if inner:
            self._gather(items[0] or {}, f"{name}[].", depth + 1, fields, True)
        else:
            for field, values in self._item_fields(items, f"{name}[].", depth + 1).items():
                _put(fields, field, ItemValues(len(items), values))

    def _item_fields(self, items: list[Any], prefix: str, depth: int) -> dict[str, dict[int, Any]]:
        """Each field's values, by the item's place."""
        found: dict[str, dict[int, Any]] = {}
        for place, item in enumerate(items):
            fields: Fields = {}
            self._gather(item or {}, prefix, depth, fields, True)
            for name, value in fields.items():
                if name not in found:
                    if len(found) >= limits.MAX_FIELDS:
                        continue
                    found[name] = {}
                if value is not None:
                    found[name][place] = value
        if len(found) <= limits.ITEM_FIELDS:
            return found
        # Every field takes a slot in every item, so ids as keys would cost the length squared.
        room = limits.ITEM_FIELDS * max(1, sum(map(len, found.values())) // len(items))
        kept = set(sorted(found, key=lambda name: -len(found[name]))[:room])
        return {name: values for name, values in found.items() if name in kept}

    def _pruned(self, value: Any, name: str, depth: int) -> Any:
        """A list that is shown as one value has ignored and sensitive fields cut out of it."""
        if not isinstance(value, dict) and not is_list(value):
            return value
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        if isinstance(value, dict):
            named = ((key, f"{name}.{key}"[: limits.MAX_NAME]) for key in sorted(value, key=str))
            return {
                k: self._pruned(self.unwrapped(value[k], n), n, depth + 1)
                for k, n in named
                if not covers(self._hidden, n)
            }
        if len(value) > limits.MAX_VECTOR:
            raise limits.list_too_long()
        if set(map(type, value)) <= _SCALARS:
            return value
        return [self._pruned(self.unwrapped(item, name), name, depth + 1) for item in value]


def is_list(value: Any) -> bool:
    """pandas holds a list as an array. One of numbers is a vector as it stands."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and (value.dtype == object or not value.size)
    return isinstance(value, list | tuple)


def _put(fields: Fields, name: str, value: Any) -> None:
    if fields.get(name) is not None:
        if value is None:
            return
        mend = "rename one, or ignore both"
        raise Unreadable("malformed", f"two fields have the same dotted name; {mend}")
    fields[name] = value
    if len(fields) > limits.MAX_FIELDS:
        raise limits.too_many_fields()


def columns_of(rows: Sequence[Fields]) -> dict[str, Column]:
    values: dict[str, list[Any]] = {}
    for row, fields in enumerate(rows):
        for name, value in fields.items():
            if name not in values:
                values[name] = [None] * len(rows)
            values[name][row] = value
    return {
        name: item_column_of(column) if "[]." in name else column_of(column)
        for name, column in values.items()
    }
