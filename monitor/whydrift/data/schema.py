"""The attributes of a reference, and the way from a batch to a table of them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from unicodedata import normalize

import numpy as np

from whydrift.data.arrays import Bools, Ints
from whydrift.data.batch import Batch, Column
from whydrift.data.flags import respelt, usual_spelling
from whydrift.data.gaps import choose_gaps, gap_columns
from whydrift.data.names import covers, doubtful, gap_ends, match_name
from whydrift.data.roles import ALWAYS_MISSING, GAP, Role, assign_roles
from whydrift.data.scopes import Scope, learn_scopes
from whydrift.data.table import MISSING, UNSEEN, Table
from whydrift.data.traces import is_trace
from whydrift.data.values import (
    LONGEST_KEPT,
    WILD,
    as_labels,
    distinct_objects,
    label_array,
    shortened,
    usable_numbers,
)
from whydrift.data.vectors import Reduction, fit_reduction

MOST_CATEGORIES = 5000
_ABSENT = Column()


class _Codes(dict[str | None, int]):
    """From a category's value to its code."""

    @classmethod
    def of(cls, labels: list[str]) -> "_Codes":
        known = cls({None: MISSING})
        if not all(map(str.isascii, labels)) or max(map(len, labels), default=0) > LONGEST_KEPT:
            # A file saved on a Mac may spell é as two characters where the stream has one.
            for spelt in (partial(normalize, "NFC"), partial(normalize, "NFD"), shortened):
                known.update(zip(map(spelt, labels), count(), strict=False))
        known.update(zip(labels, count(), strict=False))
        return known

    def __missing__(self, label: str) -> int:
        return self.get(shortened(label), UNSEEN) if len(label) > LONGEST_KEPT else UNSEEN


@dataclass(frozen=True)
class Schema:
    """Attributes are in name order within their kind, so a file's column order changes nothing.

    vocabularies: for each categorical attribute, its values, the commonest first.
    flags: the numeric attributes that were only ever 0 or 1.
    scopes: for the fields that only some types of tuple have, those types.
    blanks: for some categories, the texts such as NA that were taken for gaps in a file.
    """

    roles: dict[str, Role]
    numeric: list[str]
    vectors: list[Reduction]
    vocabularies: dict[str, list[str]]
    flags: list[str] = field(default_factory=list)
    scopes: dict[str, Scope] = field(default_factory=dict)
    blanks: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def watched(self) -> list[str]:
        return [name for name, role in self.roles.items() if role.is_watched]

    @cached_property
    def attributes(self) -> list[str]:
        return [*self.numeric, *(vector.name for vector in self.vectors), *self.vocabularies]

    @property
    def first_category(self) -> int:
        return len(self.numeric) + len(self.vectors)

    @cached_property
    def owner(self) -> Ints:
        """For each row of `Table.numbers`, the attribute that it belongs to."""
        sizes = [1] * len(self.numeric) + [vector.size for vector in self.vectors]
        return np.repeat(np.arange(len(sizes)), np.array(sizes, int))

    @cached_property
    def starts(self) -> Ints:
        """For each numeric or vector attribute, its first row in `Table.numbers`."""
        return np.searchsorted(self.owner, np.arange(self.first_category))

    @cached_property
    def _codes(self) -> list[_Codes]:
        return list(map(_Codes.of, self.vocabularies.values()))

    def among(self, names: Collection[str]) -> Bools:
        """(a,): which attributes are one of `names`, or lie inside one."""
        return np.array([covers(names, name) for name in self.attributes], bool)

    def missing(self, table: Table) -> Bools:
        """(a, n): where an attribute is due, and has no value at all."""
        absent: Bools = np.vstack([np.isnan(table.numbers[self.starts]), table.codes == MISSING])
        for row, name in self._conditional:
            absent[row] &= self.due(name, table)
        return absent & ~table.faulty

    @cached_property
    def _conditional(self) -> list[tuple[int, str]]:
        return [
            (row, name)
            for row, name in enumerate(self.attributes)
            if name in self.scopes or "[]." in name or gap_ends(name)
        ]

    def due(self, name: str, table: Table) -> Bools:
        """(n,): the tuples that should have this field. Of a gap, it is the times that are due."""
        due = np.full(len(table), not gap_ends(name))
        if (length := name.rpartition("[].")[0] + "[]") in self.numeric:
            due &= table.numbers[self.numeric.index(length)] > 0
        if (scope := self.scopes.get(name)) and scope.attribute in self.vocabularies:
            row = list(self.vocabularies).index(scope.attribute)
            codes = [self._codes[row][v] for v in scope.values if v in self._codes[row]]
            due &= np.isin(table.codes[row], codes)
        return due

    def extended(self, other: "Schema") -> "Schema":
        """With the other's fields too."""
        return Schema(
            self.roles | other.roles,
            self.numeric + other.numeric,
            self.vectors + other.vectors,
            self.vocabularies | other.vocabularies,
            self.flags + other.flags,
            self.scopes | other.scopes,
            self.blanks | other.blanks,
        )

    def encode(self, batch: Batch, mute: Bools | None = None) -> Table:
        """mute: (a,) the attributes to treat as missing."""
        size = len(batch)
        numbers = np.empty((len(self.owner), size))
        codes = np.empty((len(self.vocabularies), size), np.intp)
        faulty = np.zeros((len(self.attributes), size), bool)
        for row, name in enumerate(self.numeric):
            column = batch.columns.get(name, _ABSENT)
            if column.numbers is not None and column.texts is None and column.vectors is None:
                numbers[row] = column.numbers
            else:
                numbers[row], faulty[row] = usable_numbers(column, size)
        plain = numbers[: len(self.numeric)]
        if np.count_nonzero(wild := (plain > WILD) | (plain < -WILD)):
            plain[wild], faulty[: len(plain)] = np.nan, faulty[: len(plain)] | wild
        for index, vector in enumerate(self.vectors, len(self.numeric)):
            column = batch.columns.get(vector.name, _ABSENT)
            numbers[self.owner == index], faulty[index] = vector.apply(column, size)
        for row, (name, known) in enumerate(zip(self.vocabularies, self._codes, strict=True)):
            labels, places = distinct_objects(label_array(batch.columns.get(name, _ABSENT), size))
            own = np.fromiter(map(known.__getitem__, labels), np.intp, len(labels))
            codes[row] = own[places]
        table = Table(numbers, codes, faulty)
        if mute is None or not np.count_nonzero(mute):
            return table
        return table.hiding(mute[:, None], self.owner)


def learn_schema(rows: Batch, declared: Mapping[str, Role]) -> Schema:
    """Its attributes may include gaps between times, which `Preparer` adds to the rows."""
    declared = {match_name(name, rows.columns): role for name, role in declared.items()}
    roles = {**declared, **assign_roles(rows, declared)}
    # Gaps that an earlier schema chose stay only if the times themselves are gone.
    raw = {n for n, each in rows.columns.items() if not is_trace(each, len(rows)).any()}
    roles = {n: role for n, role in roles.items() if not (gap_ends(n) and raw >= {*gap_ends(n)})}
    gaps = choose_gaps(rows, [name for name in raw & roles.keys() if roles[name].is_time])
    rows = replace(rows, columns=rows.columns | gap_columns(rows, gaps))
    roles = dict(sorted((roles | dict.fromkeys(gaps, GAP)).items()))
    schema = Schema(roles, [], [], {})
    for name, role in roles.items():
        column = rows.columns.get(name, _ABSENT)
        if role.kind == "numeric":
            numbers = usable_numbers(column, len(rows))[0]
            if np.isnan(numbers).all():
                roles[name] = Role("ignored", ALWAYS_MISSING)
            else:
                schema.numeric.append(name)
                if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
                    schema.flags.append(name)
        elif role.kind == "vector":
            if reduction := fit_reduction(name, column, len(rows)):
                schema.vectors.append(reduction)
            else:
                roles[name] = Role("ignored", ALWAYS_MISSING)
        elif role.kind == "categorical":
            counts = Counter(label for label in as_labels(column, len(rows)) if label is not None)
            if len(counts) > 2 and (words := usual_spelling(counts)):
                labels = as_labels(respelt(column, len(rows), words), len(rows))
                counts = Counter(filter(None, labels))
            if counts:
                ranked = sorted(counts, key=lambda label: (-counts[label], label))
                schema.vocabularies[name] = ranked[:MOST_CATEGORIES]
            else:
                roles[name] = Role("ignored", ALWAYS_MISSING)
    for name, known in schema.vocabularies.items():
        cells = set(as_labels(rows.columns.get(doubtful(name), _ABSENT), len(rows)))
        if blanks := sorted(filter(None, cells.difference(known))):
            schema.blanks[name] = blanks
    fields = [name for name in [*schema.attributes, *schema.watched] if name in rows.columns]
    codes = Schema(roles, [], [], schema.vocabularies).encode(rows).codes
    return replace(schema, scopes=learn_scopes(rows, fields, schema.vocabularies, codes))
