"""A writer's Avro schema, cut down to what decides how its bytes are read.

Registries accept defaults, names and logical types that fastavro refuses, and none of them moves a
byte. So fastavro gets only the layout, and a function wherever a value needs converting.
"""

import re
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from fastavro.read import LOGICAL_READERS

from whydrift.data.times import DAY
from whydrift.decode.columns import plain
from whydrift_plugins.formats import connect

Convert = Callable[[Any], Any]

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_OURS = "whydrift"
_DAYS_A_MONTH = 30
_USUAL_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _converted(value: Any, schema: Any, _: Any) -> Any:
    return schema[_OURS](value)


for _kind in (*_PRIMITIVES, "fixed", "enum", "record"):
    LOGICAL_READERS[f"{_kind}-{_OURS}"] = _converted


class Layouts:
    """Takes schemas one by one, each after those that it refers to."""

    def __init__(self) -> None:
        self.recursive = False
        self._aliases: dict[str, str] = {}
        self._open: list[str] = []
        self._count = 0

    def of(self, schema: Any, namespace: str = "") -> Any:
        if isinstance(schema, list):
            return [self.of(branch, namespace) for branch in schema]
        if not isinstance(schema, dict):
            schema = {"type": schema}
        match kind := schema.get("type"):
            case "array":
                # The floats of a vector stay single.
                items = schema["items"]
                layout = items if items == "float" else self.of(items, namespace)
                return {"type": kind, "items": layout}
            case "map":
                return {"type": kind, "values": self.of(schema["values"], namespace)}
            case "record" | "error" | "enum" | "fixed":
                layout = self._named(schema, namespace)
            case str() if kind in _PRIMITIVES:
                layout = {"type": kind}
            case str():
                return self._alias_of(kind, namespace)
            case list() | dict():
                return self.of(kind, namespace)
            case _:
                raise ValueError('a "type" is missing, or is no name, object or list')
        if convert := _converter(schema):
            return layout | {"logicalType": _OURS, _OURS: convert}
        return kind if kind in _PRIMITIVES else layout

    def _named(self, schema: dict[str, Any], namespace: str) -> dict[str, Any]:
        name = schema["name"]
        if "." not in name:
            name = f"{schema.get('namespace', namespace) or ''}.{name}".lstrip(".")
        self._count += 1
        alias = self._aliases[name] = f"t{self._count}"
        if schema["type"] == "fixed":
            return {"type": "fixed", "name": alias, "size": schema["size"]}
        if schema["type"] == "enum":
            symbols = [f"s{place}" for place in range(len(schema["symbols"]))]
            return {"type": "enum", "name": alias, "symbols": symbols}
        self._open.append(alias)
        inner = name.rpartition(".")[0]
        fields = [{"name": f["name"], "type": self.of(f["type"], inner)} for f in schema["fields"]]
        self._open.pop()
        return {"type": "record", "name": alias, "fields": fields}

    def _alias_of(self, name: str, namespace: str) -> str:
        # As Java does, look in the enclosing namespace, and then in none.
        alias = self._aliases.get(f"{namespace}.{name}") or self._aliases.get(name.lstrip("."))
        if alias is None:
            raise ValueError(f"the type {name} is not defined")
        self.recursive |= alias in self._open
        return alias


def _converter(schema: dict[str, Any]) -> Convert | None:
    kind, logical, name = schema["type"], schema.get("logicalType"), schema.get("connect.name")
    if kind == "float":
        # fastavro widens a float, and 0.07 would no longer equal JSON's.
        return lambda number: float(str(np.float32(number)))
    if kind == "enum":
        return {f"s{place}": symbol for place, symbol in enumerate(schema["symbols"])}.get
    if kind == "int" and (logical == "date" or name in connect.DATES):
        return connect.date_of
    if kind in ("bytes", "fixed") and (logical == "decimal" or name == connect.DECIMAL):
        return _decimal(schema) or plain
    if kind == "record" and _is_variable_decimal(schema):
        return lambda record: connect.decimal_of(bytes.fromhex(record["value"]), record["scale"])
    if (kind, logical, schema.get("size")) == ("fixed", "duration", 12):
        return _duration
    if kind in ("int", "long", "string") and (read := LOGICAL_READERS.get(f"{kind}-{logical}")):
        if logical == "uuid":
            return lambda text: text if _USUAL_UUID.fullmatch(text) else _or_text(read, text)
        return partial(_or_text, read)
    return plain if kind in ("bytes", "fixed") else None


def _decimal(schema: dict[str, Any]) -> Convert | None:
    """The precision plays no part. With no usable scale, the value stays bytes, as Avro says."""
    try:
        scale = int(schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0)))
    except (AttributeError, TypeError, ValueError):
        return None
    return partial(connect.decimal_of, scale=scale)


def _is_variable_decimal(schema: dict[str, Any]) -> bool:
    fields = [(field["name"], field["type"]) for field in schema["fields"]]
    named = schema["name"].endswith("VariableScaleDecimal")
    return bool(named and fields == [("scale", "int"), ("value", "bytes")])


def _duration(value: bytes) -> float:
    months, days, milliseconds = struct.unpack("<III", value)
    return float((months * _DAYS_A_MONTH + days) * DAY + milliseconds / 1000)


def _or_text(read: Callable[..., Any], value: Any) -> Any:
    """A value that its logical type can't hold is kept, for its attribute to be blamed."""
    try:
        return plain(read(value, None, None))
    except (ValueError, OverflowError):
        return str(value)
