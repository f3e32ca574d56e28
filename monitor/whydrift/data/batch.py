"""Tuples as they arrive: one column a field, before any field has a role."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints, Rows, Texts


def addresses(texts: Texts) -> Ints:
    """An array of objects holds their addresses, which compare without touching the objects."""
    return np.frombuffer(texts.tobytes(), np.uintp)


def has_text(texts: Texts) -> Bools:
    """
    >>> has_text(np.array(["", None, "a"], object)[::-1]).tolist()
    [True, False, True]
    """
    return np.asarray(addresses(texts) != id(None))


@dataclass(frozen=True)
class Column:
    """One field's values. Each row's value is in at most one of the arrays; in none, if missing.

    numbers: (n,) float64, NaN elsewhere. A number too large for a float is an infinity.
    texts: (n,) str, None elsewhere. Strings stay as sent, even "12"; booleans are "true" and
        "false"; anything else that is no number and no vector is its JSON text.
    vectors: (n, width) float32 for lists of numbers, all NaN elsewhere.
    """

    numbers: Floats | None = None
    texts: Texts | None = None
    vectors: Floats | None = None

    def take(self, rows: Rows) -> "Column":
        return Column(
            None if self.numbers is None else self.numbers[rows],
            None if self.texts is None else self.texts[rows],
            None if self.vectors is None else self.vectors[rows],
        )

    def present(self, size: int) -> Bools:
        found = np.zeros(size, bool)
        if self.numbers is not None:
            found |= ~np.isnan(self.numbers)
        if self.texts is not None:
            found |= has_text(self.texts)
        if self.vectors is not None:
            found |= ~np.isnan(self.vectors).all(axis=1)
        return found


@dataclass(frozen=True, kw_only=True)
class ItemColumn(Column):
    """A field of the objects in a list, such as `items[].price`. As a `Column` it is the first's.

    items: the values of all the objects, tuple after tuple. counts: (n,) how many each tuple has.
    It is never stored: see `data.items`.
    """

    items: Column
    counts: Ints

    @classmethod
    def of(cls, items: Column, counts: Ints) -> "ItemColumn":
        first = _picked(items, counts.cumsum() - counts, counts, 0)
        return cls(first.numbers, first.texts, first.vectors, items=items, counts=counts)

    def take(self, rows: Rows) -> "ItemColumn":
        first, counts, starts = Column.take(self, rows), self.counts[rows], self._starts[rows]
        own: Rows
        if isinstance(rows, slice) and rows.step is None and len(counts):
            own = slice(starts[0], starts[-1] + counts[-1])
        else:
            own = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        items = self.items.take(own)
        return ItemColumn(first.numbers, first.texts, first.vectors, items=items, counts=counts)

    @cached_property
    def _starts(self) -> Ints:
        return np.asarray(self.counts.cumsum() - self.counts)

    def pick(self, rows: Ints, place: Ints) -> Column:
        """One item of each of these tuples. A place past its last item counts round again."""
        return _picked(self.items, self._starts[rows], self.counts[rows], place)


def places(counts: Ints) -> Ints:
    """
    >>> places(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.asarray(np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts))


def _picked(items: Column, starts: Ints, counts: Ints, place: Ints | int) -> Column:
    if not np.count_nonzero(place >= counts):
        return items.take(starts + place)
    some = np.flatnonzero(counts)
    found = items.take((starts + place % np.maximum(counts, 1))[some])
    if len(some) == len(counts):
        return found
    source = np.full(len(counts), len(some))
    source[some] = np.arange(len(some))
    return _join([found, Column()], [len(some), 1]).take(source)


@dataclass(frozen=True)
class Rejection:
    """A message that holds no usable tuple.

    `reason` is one of a fixed few words, since it is a metric's label. `detail` is for people,
    and never quotes the payload.
    """

    partition: int
    offset: int
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class Batch:
    """Tuples in stream order. `time` is event time in epoch seconds, NaN where unknown."""

    columns: dict[str, Column]
    partition: Ints
    offset: Ints
    time: Floats
    rejected: tuple[Rejection, ...] = ()
    tombstones: int = 0

    def __len__(self) -> int:
        return len(self.offset)

    @classmethod
    def of(cls, columns: dict[str, Column], size: int, start: int = 0) -> "Batch":
        """Rows of a file or a frame: partition 0, numbered from `start`, with no event time."""
        offset = np.arange(start, start + size)
        return cls(columns, np.zeros(size, np.int32), offset, np.full(size, np.nan))

    def take(self, rows: Rows) -> "Batch":
        """Some of the tuples, without the rejections and tombstones."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Batch(columns, self.partition[rows], self.offset[rows], self.time[rows])

    def renamed(self, names: Mapping[str, str]) -> "Batch":
        return replace(self, columns={names.get(n, n): c for n, c in self.columns.items()})

    def without(self, names: Iterable[str]) -> "Batch":
        dropped = self.columns.keys() & names
        if not dropped:
            return self
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in dropped})


def concat(batches: Sequence[Batch]) -> Batch:
    """One batch of them all. A field that some of them lack is missing in their rows."""
    if len(batches) <= 1:
        return batches[0] if batches else Batch.of({}, 0)
    return Batch(
        joined_columns([(batch.columns, len(batch)) for batch in batches]),
        np.concatenate([batch.partition for batch in batches]),
        np.concatenate([batch.offset for batch in batches]),
        np.concatenate([batch.time for batch in batches]),
        tuple(rejection for batch in batches for rejection in batch.rejected),
        sum(batch.tombstones for batch in batches),
    )


def joined_columns(parts: Sequence[tuple[dict[str, Column], int]]) -> dict[str, Column]:
    """parts: runs of rows, each as its columns and its size."""
    if len(parts) == 1:
        return parts[0][0]
    sizes, absent = [size for _, size in parts], Column()
    return {
        name: _join([columns.get(name, absent) for columns, _ in parts], sizes)
        for name in dict.fromkeys(name for columns, _ in parts for name in columns)
    }


def vector_texts(vectors: Floats) -> Texts:
    """Each vector as JSON text that reads back exactly. None where missing."""
    texts = np.full(len(vectors), None)
    for row in np.flatnonzero(~np.isnan(vectors).all(axis=1)):
        texts[row] = json.dumps(vectors[row].tolist())
    return texts


def _join(parts: list[Column], sizes: list[int]) -> Column:
    if any(isinstance(part, ItemColumn) for part in parts):
        lists = [
            (part.items, part.counts)
            if isinstance(part, ItemColumn)
            else (part.take(sent := part.present(size)), sent.astype(int))
            for part, size in zip(parts, sizes, strict=True)
        ]
        items = _join([each for each, _ in lists], [int(counts.sum()) for _, counts in lists])
        return ItemColumn.of(items, np.concatenate([counts for _, counts in lists]))
    widths: dict[int, int] = {}
    for part, size in zip(parts, sizes, strict=True):
        if part.vectors is not None:
            widths[part.vectors.shape[1]] = widths.get(part.vectors.shape[1], 0) + size
    if len(widths) > 1:
        usual = max(widths, key=widths.__getitem__)
        parts = [_only_width(part, usual) for part in parts]
    return Column(
        _stack([part.numbers for part in parts], sizes, np.nan),
        _stack([part.texts for part in parts], sizes, None),
        _stack([part.vectors for part in parts], sizes, np.nan),
    )


def _only_width(column: Column, width: int) -> Column:
    vectors = column.vectors
    if vectors is None or vectors.shape[1] == width:
        return column
    texts = np.full(len(vectors), None) if column.texts is None else column.texts.copy()
    sent = ~np.isnan(vectors).all(axis=1)
    texts[sent] = vector_texts(vectors[sent])
    return Column(column.numbers, texts)


def _stack(arrays: list[Any], sizes: list[int], blank: float | None) -> Any:
    like = next((array for array in arrays if array is not None), None)
    if like is None:
        return None
    return np.concatenate(
        [
            np.full((size, *like.shape[1:]), blank, like.dtype) if array is None else array
            for array, size in zip(arrays, sizes, strict=True)
        ]
    )
