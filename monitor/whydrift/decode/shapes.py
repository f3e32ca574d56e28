"""The usual message's shape, learned so that `structs` can decode it with no Python code.

A shape accepts only messages for which `records.Flattener` would give the same fields.
"""

from collections.abc import Container
from typing import Any

from whydrift.decode.columns import EXACT_FROM
from whydrift.decode.limits import ITEM_FIELDS, MAX_DEPTH, MAX_FIELDS, MAX_NAME
from whydrift.decode.records import Flattener
from whydrift.decode.structs import CompiledShape, Kind, Node, Slot

# Objects and skipped keys: a stream may invent those for ever, too.
_MAX_EXTRAS = 512


class Shape:
    """Learned from the messages that had to be decoded the slow way."""

    def __init__(self, flattener: Flattener, regular: Container[str]) -> None:
        """regular: the names that may have a column."""
        self._flattener = flattener
        self._regular = regular
        self._root = Node(None if flattener.path else "")
        self._owners: dict[str, tuple[Node, str]] = {}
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
            for key in message.keys() - node.slots.keys() - {step}:
                if _can_name(key):
                    self._add_extra(node, key, Slot(Kind.SKIPPED))
            inner = Node("" if depth == len(path) else None)
            node = node.slots.setdefault(step, Slot(Kind.OBJECT, inner)).node or inner
            message = message[step]
        self._learn(node, message, len(path) + 1)

    def _learn(self, node: Node, record: dict[str, Any], depth: int) -> None:
        for key, value in record.items():
            slot = node.slots.get(key, _UNKNOWN)
            if slot.kind is _PLAIN.get(type(value)) and (
                type(value) is str or -EXACT_FROM < value < EXACT_FROM
            ):
                continue
            if slot is not _UNKNOWN and (value is None or slot.kind is Kind.SKIPPED):
                continue
            kind = _kind_of(value)
            if kind is slot.kind is Kind.NUMBER:  # It is NaN.
                continue
            if not _can_name(key) or len(name := f"{node.prefix}{key}") > MAX_NAME:
                continue
            if node.prefix and self._flattener.may_wrap(node.prefix[:-1].removesuffix("[]"), key):
                node.wrappers.add(key)
            if self._flattener.drops(name):
                self._add_extra(node, key, Slot(Kind.SKIPPED))
            elif self._flattener.unwrapped(value, name) is not value:
                self._learn_union(node, key, slot, value)
            elif kind is Kind.OBJECT:
                self._learn_object(node, key, slot, value, depth)
            elif kind is Kind.OBJECTS:
                self._learn_objects(node, key, slot, value, depth)
            elif type(value) is list and not value:
                names = (name, f"{name}[]")
                if slot.kind is not Kind.OBJECT and all(self._claim(n, node, key) for n in names):
                    self._set(node, key, slot._replace(empty=True))
            elif slot.node is None and self._claim(name, node, key):
                kind = kind if slot.kind is Kind.NULL else Kind.VALUE
                self._set(node, key, slot._replace(kind=kind))

    def _learn_union(self, node: Node, key: str, slot: Slot, value: dict[str, Any]) -> None:
        [(branch, inner)] = value.items()
        fits = slot.node is None and slot.branch is None and type(inner) not in (list, dict)
        if fits and self._claim(f"{node.prefix}{key}", node, key):
            self._set(node, key, slot._replace(kind=Kind.VALUE, branch=branch))

    def _learn_object(self, node: Node, key: str, slot: Slot, value: Any, depth: int) -> None:
        if slot == _UNKNOWN and depth < MAX_DEPTH // 2:
            slot = Slot(Kind.OBJECT, Node(f"{node.prefix}{key}.", node.item_names))
            if not self._add_extra(node, key, slot):
                return
        if slot.kind is Kind.OBJECT and slot.node:
            self._learn(slot.node, value, depth + 1)

    def _learn_objects(self, node: Node, key: str, slot: Slot, items: Any, depth: int) -> None:
        name = f"{node.prefix}{key}"
        if self._flattener.shows_whole(name) or not self._claim(f"{name}[]", node, key):
            return
        if slot.kind is Kind.NULL and depth < MAX_DEPTH // 2:
            item_names = set() if node.item_names is None else node.item_names
            slot = slot._replace(kind=Kind.OBJECTS, node=Node(f"{name}[].", item_names))
            if not self._add_extra(node, key, slot):
                return
        if slot.kind is Kind.OBJECTS and slot.node:
            for item in items if node.item_names is None else items[:1]:
                if type(item) is dict and self._flattener.unwrapped(item, name) is item:
                    self._learn(slot.node, item, depth + 2)

    def _claim(self, name: str, node: Node, key: str) -> bool:
        """`{"a.b": 1}` and `{"a": {"b": 1}}` share a name, which only one of them may have."""
        if len(self._owners) < MAX_FIELDS and name in self._regular and _has_room(node, name):
            self._owners.setdefault(name, (node, key))
        return self._owners.get(name) == (node, key)

    def _add_extra(self, node: Node, key: str, slot: Slot) -> bool:
        if self._extras >= _MAX_EXTRAS or not _has_room(node, f"{node.prefix}{key}"):
            return False
        self._extras += 1
        self._set(node, key, slot)
        return True

    def _set(self, node: Node, key: str, slot: Slot) -> None:
        self._changed |= node.slots.get(key) != slot
        node.slots[key] = slot


_UNKNOWN = Slot(Kind.NULL)
_PLAIN = {int: Kind.NUMBER, float: Kind.NUMBER, str: Kind.TEXT}
_KINDS = {type(None): Kind.NULL, str: Kind.TEXT, dict: Kind.OBJECT}


def _kind_of(value: Any) -> Kind:
    if type(value) in (int, float):
        return Kind.VALUE if abs(value) >= EXACT_FROM else Kind.NUMBER
    if type(value) is list and dict in map(type, value):
        return Kind.OBJECTS
    return _KINDS.get(type(value), Kind.VALUE)


def _has_room(node: Node, name: str) -> bool:
    """A list's items get no more names than the slow way always keeps."""
    if node.item_names is None:
        return True
    if len(node.item_names) < ITEM_FIELDS:
        node.item_names.add(name)
    return name in node.item_names


def _can_name(key: Any) -> bool:
    """msgspec has no way to name a key that JSON has to escape."""
    return isinstance(key, str) and key.isprintable() and '"' not in key and "\\" not in key
