"""The usual message's shape as a msgspec Struct, so that it is decoded with no Python code.

A shape accepts only messages for which `records.Flattener` would give the same fields.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, starmap
from math import nan
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from whydrift.data.batch import Column
from whydrift.decode.columns import column_of
from whydrift.decode.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME, MAX_VECTOR
from whydrift.decode.records import Flattener

_SCALAR: Any = int | float | str | bool | None
_VALUE: Any = _SCALAR | Annotated[list[_SCALAR], msgspec.Meta(max_length=MAX_VECTOR)]
_NUMBER: Any = float | None
_TEXT: Any = str | None
_NULL: Any = type(None)
_KINDS = {float: _NUMBER, int: _NUMBER, type(None): _NULL, str: _TEXT}
# `msgspec.Raw` would skip faster, but it lets through bad UTF-8 and any depth.
_SKIPPED: Any = _SCALAR
for _ in range(7):
    _SKIPPED = _SCALAR | list[_SKIPPED] | dict[str, _SKIPPED]
# Objects and skipped keys: a stream may invent those for ever, too.
_MAX_EXTRAS = 512


@dataclass
class _Node:
    """One object of the message. Each key has the type of its values, or a node of its own."""

    prefix: str | None
    """What its fields' names start with. None in the envelope around the record."""
    keys: dict[str, Any] = field(default_factory=dict)


class CompiledShape:
    """A node, compiled: its Struct, and the way from a list of those to columns."""

    def __init__(self, node: _Node) -> None:
        self._slots: list[tuple[str, Any]] = []
        fields: list[tuple[str, Any, Any]] = []
        rename = {}
        for key, kind in node.keys.items():
            slot = f"f{len(fields)}"
            rename[slot] = key
            if not isinstance(kind, _Node):
                fields.append((slot, kind, nan if kind is _NUMBER else None))
            elif node.prefix is None:
                kind = CompiledShape(kind)
                fields.append((slot, kind.struct, msgspec.NODEFAULT))
            else:
                kind = CompiledShape(kind)
                fields.append((slot, kind.struct | None, None))
            self._slots.append((f"{node.prefix}{key}", kind))
        self.struct: Any = msgspec.defstruct(
            "Shape", fields, rename=rename, kw_only=True, forbid_unknown_fields=True, gc=False
        )
        only_numbers = fields and all(kind is _NUMBER for _, kind in self._slots)
        self._pack = struct.Struct(f"{len(fields)}d").pack if only_numbers else None

    def packed(self, rows: Iterable[Any]) -> dict[str, Column] | None:
        """The columns, if the rows hold only numbers. Each row can be freed as it is read."""
        if self._pack is None:
            return None
        try:
            packed = b"".join(starmap(self._pack, map(astuple, rows)))
        except struct.error:  # A null is among them.
            return None
        matrix = np.frombuffer(packed).reshape(-1, len(self._slots)).T.copy()
        return {name: Column(row) for (name, _), row in zip(self._slots, matrix, strict=True)}

    def columns(self, rows: list[Any]) -> dict[str, Column]:
        if packed := self.packed(rows):
            return packed
        width = len(self._slots)
        cells = list(chain.from_iterable(map(astuple, rows)))
        columns = {}
        for index, (name, kind) in enumerate(self._slots):
            values = cells[index::width]
            if kind is _NUMBER:
                columns[name] = Column(np.fromiter(values, float, len(rows)))
            elif kind is _TEXT:
                columns[name] = Column(texts=np.fromiter(values, object, len(rows)))
            elif kind is _VALUE:
                columns[name] = column_of(values)
            elif kind is _NULL:
                columns[name] = Column()
            elif isinstance(kind, CompiledShape):
                if not all(values):
                    empty = kind.struct()
                    values = [value or empty for value in values]
                columns |= kind.columns(values)
        return columns


class Shape:
    """Learned from the messages that had to be decoded the slow way."""

    def __init__(self, flattener: Flattener) -> None:
        self._flattener = flattener
        self._root = _Node(None if flattener.path else "")
        self._owners: dict[str, _Node] = {}
        self._extras = 0
        self._changed = False

    def revised(self) -> CompiledShape | None:
        """A new reader, if anything was learned since the last."""
        changed, self._changed = self._changed, False
        return CompiledShape(self._root) if changed else None

    def learn(self, message: dict[str, Any]) -> None:
        """Take in a message that gave a tuple."""
        node, path = self._root, self._flattener.path
        if not all(map(_can_name, path)):
            return
        for depth, step in enumerate(path, 1):
            for key in message.keys() - node.keys.keys() - {step}:
                if _can_name(key):
                    self._add_extra(node, key, _SKIPPED)
            node = node.keys.setdefault(step, _Node("" if depth == len(path) else None))
            message = message[step]
        self._learn(node, message, len(path) + 1)

    def _learn(self, node: _Node, record: dict[str, Any], depth: int) -> None:
        for key, value in record.items():
            kind, found = node.keys.get(key), _KINDS.get(type(value), _VALUE)
            if kind is not None and (value is None or kind is found or kind is _SKIPPED):
                continue
            if not _can_name(key) or len(name := f"{node.prefix}{key}") > MAX_NAME:
                continue
            if self._flattener.drops(name):
                self._add_extra(node, key, _SKIPPED)
            elif type(value) is dict:
                if (kind is None or kind is _NULL) and depth < MAX_DEPTH // 2:
                    self._add_extra(node, key, _Node(f"{name}."))
                if isinstance(inner := node.keys.get(key), _Node):
                    self._learn(inner, value, depth + 1)
            elif kind is not _VALUE and not isinstance(kind, _Node) and self._claim(name, node):
                node.keys[key] = _VALUE if kind is _NUMBER or kind is _TEXT else found
                self._changed = True

    def _claim(self, name: str, node: _Node) -> bool:
        """`{"a.b": 1}` and `{"a": {"b": 1}}` share a name, which only one of them may have."""
        if len(self._owners) < MAX_FIELDS:
            self._owners.setdefault(name, node)
        return self._owners.get(name) is node

    def _add_extra(self, node: _Node, key: str, kind: Any) -> None:
        if self._extras < _MAX_EXTRAS:
            self._extras += 1
            node.keys[key] = kind
            self._changed = True


def _can_name(key: Any) -> bool:
    """msgspec has no way to name a key that JSON has to escape."""
    return isinstance(key, str) and key.isprintable() and '"' not in key and "\\" not in key
