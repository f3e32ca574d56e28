"""From a Protobuf message to a record. No value that was parsed can make it fail.

Values are as in Protobuf's JSON mapping, but for durations and decimals, which are numbers.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from whydrift_plugins.formats import connect

Convert = Callable[[Any], Any]

_LONGS = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
# Each Any holds a copy of all those inside it.
_MOST_NESTED_ANYS = 8
# A message with more fields that may be absent, as in a large oneof, seldom has most of them.
_FEW_OPTIONAL = 16
_text: Callable[[bytes], str] = methodcaller("decode", "utf-8", "replace")
_copied: Convert = itemgetter(slice(None))


class Values:
    def __init__(self, pool: Any, texts: set[str], connect_names: dict[str, str]) -> None:
        """By fields' full names: those whose bytes are text, and their types in Kafka Connect."""
        self._pool, self._texts, self._connect_names = pool, texts, connect_names
        self._converters: dict[type, Convert] = {}
        self._anys = 0

    def of(self, message: Any) -> Any:
        return (self._converters.get(type(message)) or self.converter(message))(message)

    def converter(self, message: Any) -> Convert:
        """For any message of this one's type."""
        descriptor = message.DESCRIPTOR
        convert = self._well_known(descriptor) or self._record(descriptor)
        return self._converters.setdefault(type(message), convert)

    def _record(self, descriptor: Any) -> Convert:
        """Asking for fields by name is twice as fast as the runtime's list, if most are there."""
        fields = {field: (field.name, self._field(field)) for field in descriptor.fields}
        optional = {field for field in fields if field.has_presence}
        sparse = len(optional) > _FEW_OPTIONAL or bool(descriptor.extension_ranges)
        always = [named for field, named in fields.items() if field not in optional]
        maybe = [named for field, named in fields.items() if field in optional and not sparse]
        # A field may have a method's name.
        kind = message_factory.GetMessageClass(descriptor)
        has, listed = kind.HasField, kind.ListFields

        def record(message: Any) -> dict[str, Any]:
            found = {}
            for name, convert in always:
                value = getattr(message, name)
                found[name] = value if convert is _same else convert(value)
            for name, convert in maybe:
                if has(message, name):
                    value = getattr(message, name)
                    found[name] = value if convert is _same else convert(value)
            for field, value in listed(message) if sparse else ():
                name, convert = fields.get(field) or (f"[{field.full_name}]", self._field(field))
                if name not in found:
                    found[name] = convert(value)
            return found

        return record

    def _field(self, field: Any) -> Convert:
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self._single(field.message_type.fields_by_name["value"])
            return lambda entries: {_key(key): entry(entries[key]) for key in entries}
        item = self._single(field)
        # Runtimes differ in how else they tell a repeated field.
        if not field.has_presence and (field.message_type or field.default_value == []):
            # The floats of a vector stay single, so they need no shorter decimals.
            as_they_are = item is _same or field.type == field.TYPE_FLOAT
            return _copied if as_they_are else lambda items: list(map(item, items))
        return item

    def _single(self, field: Any) -> Convert:
        if field.message_type:
            return self.of
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        if field.full_name in self._texts:
            return _text
        if field.type == field.TYPE_BYTES:
            return lambda value: b64encode(value).decode()
        if field.type == field.TYPE_FLOAT:
            return lambda number: float(str(np.float32(number)))
        if field.cpp_type in _LONGS:
            return lambda number: number if float(number) == number else str(number)
        is_date = self._connect_names.get(field.full_name) in connect.DATES
        return connect.date_of if is_date and field.cpp_type == field.CPPTYPE_INT32 else _same

    def _well_known(self, descriptor: Any) -> Convert | None:
        if self._is_decimal(descriptor):
            return lambda message: connect.decimal_of(message.value, message.scale)
        if descriptor.file.package != "google.protobuf":
            return None
        match descriptor.name:
            case "Timestamp":
                return _timestamp
            case "Duration":
                return lambda message: message.seconds + message.nanos / 1e9
            case "FieldMask":
                return _field_mask
            case "Any":
                return self._any
            case "Value":
                record = self._record(descriptor)
                return lambda message: next(iter(record(message).values()), None)
            case name if name == "Struct" or name.endswith("Value"):
                if len(descriptor.fields) == 1:
                    inner, convert = descriptor.fields[0].name, self._field(descriptor.fields[0])
                    return lambda message: convert(getattr(message, inner))
        return None

    def _any(self, message: Any) -> dict[str, Any]:
        """Of one that can't be opened, only `@type` is left."""
        if not message.type_url:
            return {}
        url = _text(message.type_url)
        try:
            descriptor = self._pool.FindMessageTypeByName(url.rpartition("/")[2])
        except KeyError:
            return {"@type": url}
        if self._anys < _MOST_NESTED_ANYS:
            self._anys += 1
            try:
                inner = message_factory.GetMessageClass(descriptor).FromString(message.value)
                value = self.of(inner)
                is_record = self._well_known(descriptor) is None
                return {"@type": url} | (value if is_record else {"value": value})
            except DecodeError:
                pass
            finally:
                self._anys -= 1
        return {"@type": f"{url} (unreadable)"}

    def _is_decimal(self, descriptor: Any) -> bool:
        if descriptor.name != "VariableScaleDecimal":
            return bool(descriptor.full_name == "confluent.type.Decimal")
        fields = {f.name: f.type for f in descriptor.fields if f.full_name not in self._texts}
        return fields == {"scale": FieldDescriptor.TYPE_INT32, "value": FieldDescriptor.TYPE_BYTES}


def _timestamp(message: Any) -> str:
    """One that no calendar has is kept as text, for its attribute to be blamed."""
    if 0 <= message.nanos < 10**9:
        with suppress(ValueError, OverflowError):
            return str(message.ToJsonString())
    return f"{message.seconds}.{message.nanos:09}" if message.nanos else str(message.seconds)


def _field_mask(message: Any) -> str:
    paths = (_text(path).split("_") for path in message.paths)
    return ",".join(first + "".join(map(str.capitalize, rest)) for first, *rest in paths)


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _same(value: Any) -> Any:
    return value
