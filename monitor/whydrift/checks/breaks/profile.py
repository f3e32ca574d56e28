"""What is usual for each attribute lately, and the flags that a tuple raises against that."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from whydrift.checks.breaches import breaching
from whydrift.checks.breaks.watch import Watch, trace_of
from whydrift.checks.kinds import known_numbers
from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.batch import Batch, Column
from whydrift.data.names import match_name
from whydrift.data.quantiles import quantiles
from whydrift.data.schema import MOST_CATEGORIES, Schema
from whydrift.data.table import UNSEEN, Table
from whydrift.data.traces import traced
from whydrift.data.values import as_labels
from whydrift.rules.rule import Rule

# Where several are beyond their bounds, the earliest in this list says most of what is wrong.
Sign = Literal[
    "breach",  # of a declared rule, which is the flag's value
    "wrong_type",
    "missing_alone",  # missing, while the attribute that it usually goes missing with is there
    "missing",
    "far",  # many times larger or smaller than any usual value
    "zero",
    "odd_repeat",  # an unusual value that one of the last few tuples had too
    "format",  # an id, a code, a time or a text is written as no usual one is
    "absent",  # a category is not this common value of its
    "unseen",
    "repeat",  # the same value as in the tuple before
    "blamed_surely",
    "blamed",
    "high",
    "low",
    "present",  # a watched field is there
]
GAPS: tuple[Sign, ...] = ("wrong_type", "missing_alone", "missing")
BLAME: tuple[Sign, ...] = ("blamed_surely", "blamed")
LOOK_BACK = 8
_TAIL = 0.01
# A field that fewer rows than this have, or have other than 0, is judged among those alone.
SPARSE = 0.05
# Beyond the tail by this factor. A day's growth or a season stays within it.
_FAR = 5
_FEWEST_VALUES, _FEWEST_FENCED = 5, 3
_COMMON, _MOST_COMMON = 0.03, 12
# Another attribute is a companion if it is missing in this many of an attribute's gaps.
_TOGETHER = 0.95
# A category with this many values, and no more formats than this, has a format.
_MANY_VALUES, _FEW_FORMATS = 30, 4
_OF_WATCHED: tuple[Sign, ...] = ("missing", "present", "format", "odd_repeat", "repeat")


class Flag(NamedTuple):
    sign: Sign
    attribute: str
    value: str = ""


@dataclass(frozen=True)
class Profile:
    """
    fences: (4, d) the low and high tails of each number, and of its size when it is not 0.
    known: each number's values that occurred more than once, sorted.
    companion: (a,) each attribute's, or -1.
    common: (2, v) the row in `Table.codes` and the code of each common category value.
    filled: (d,) the share of rows in which each number is there and is not 0.
    watches: of the watched fields. coded: of the categories that have a format.
    """

    schema: Schema
    rows: Batch
    fences: Floats
    known: list[Floats]
    companion: Ints
    common: Ints
    filled: Floats
    watches: dict[str, Watch]
    coded: dict[str, Watch]
    rules: tuple[Rule, ...]

    @classmethod
    def of(
        cls,
        schema: Schema,
        rows: Batch,
        wanted: list[Flag],
        rules: tuple[Rule, ...],
        settled: Batch | None,
    ) -> "Profile":
        """schema: gives the roles. wanted: flags that it must have, common or not.

        settled: a final reference's rows. A seldom number keeps their tails, since a fault in it
        would be among the usual rows before enough of it had come to page.
        """
        vocabularies, common = {}, []
        for row, name in enumerate(schema.vocabularies):
            counts = Counter(as_labels(rows.columns.get(name, Column()), len(rows)))
            commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:MOST_CATEGORIES]
            ranked = [label for label in commonest if label is not None]
            watched = [v for v in ranked[:_MOST_COMMON] if counts[v] >= _COMMON * len(rows)]
            watched += [flag.value for flag in wanted if flag[:2] == ("absent", name)]
            vocabularies[name] = list(dict.fromkeys(watched + ranked))
            common += [(row, code) for code in range(len(set(watched)))]
        schema = replace(schema, vocabularies=vocabularies)
        table = schema.encode(rows)
        filled = (np.abs(table.numbers[: len(schema.numeric)]) > 0).mean(axis=1)
        fences, known = np.full((4, len(schema.numeric)), np.nan), []
        for row, values in enumerate(table.numbers[: len(schema.numeric)]):
            values = tails = values[~np.isnan(values)]
            if settled and filled[row] < SPARSE and schema.numeric[row] in settled.columns:
                tails = known_numbers(settled, schema.numeric[row])
            for place, side in enumerate((tails, np.abs(tails[tails != 0]))):
                if len(side) >= _FEWEST_FENCED:
                    fences[2 * place : 2 * place + 2, row] = quantiles(side, [_TAIL, 1 - _TAIL])
            distinct, repeats = np.unique(values, return_counts=True)
            known.append(distinct[repeats > 1])
        codes = np.array(common, int).reshape(-1, 2).T
        many = [name for name, labels in vocabularies.items() if len(labels) >= _MANY_VALUES]
        watches, coded = (
            {n: Watch.of(n, schema.roles[n], rows) for n in names if n in rows.columns}
            for names in (schema.watched, many)
        )
        coded = {name: each for name, each in coded.items() if len(each.lengths) <= _FEW_FORMATS}
        companions = _companions(schema, table)
        return cls(schema, rows, fences, known, companions, codes, filled, watches, coded, rules)

    @cached_property
    def flags(self) -> list[Flag]:
        """In the order of `read`'s rows, which end with those for the invariants' blame."""
        schema, names = self.schema, list(self.schema.vocabularies)
        of_numbers: tuple[Sign, ...] = ("far", "zero", "odd_repeat", "repeat", "high", "low")
        return [
            *(Flag(sign, name) for sign in GAPS for name in schema.attributes),
            *(Flag(sign, name) for sign in of_numbers for name in schema.numeric),
            *(Flag("unseen", name) for name in names),
            *(Flag("absent", names[r], schema.vocabularies[names[r]][c]) for r, c in self.common.T),
            *(Flag(sign, name) for name in self.watches for sign in _OF_WATCHED),
            *(Flag("format", name) for name in self.coded),
            *(Flag("breach", match_name(r.fields[0], schema.roles), r.text) for r in self.rules),
            *(Flag(sign, name) for sign in BLAME for name in schema.attributes),
        ]

    def of_sign(self, *signs: Sign) -> Bools:
        return self._among(signs, 0)

    def of_attribute(self, *names: str) -> Bools:
        return self._among(names, 1)

    def _among(self, wanted: tuple[str, ...], part: int) -> Bools:
        labels = map(itemgetter(part), self.flags)
        return np.fromiter(map(set(wanted).__contains__, labels), bool, len(self.flags))

    def read(self, rows: Batch, before: int = 0) -> Bools:
        """(flags, n) for the rows after the first `before`. Nothing is blamed in it."""
        table = self.schema.encode(rows)
        lead_in = np.maximum(np.arange(before - LOOK_BACK, len(table)), 0)
        numbers, codes = table.numbers[: len(self.schema.numeric), lead_in], table.codes[:, lead_in]
        table, x = table.take(slice(before, None)), numbers[:, LOOK_BACK:]
        missing, size = self.schema.missing(table), np.abs(x)
        own = rows.take(slice(before, None)) if self.coded or self.rules else rows
        low, high, small, large = self.fences[:, :, None]
        repeats = [_repeats(numbers, codes, lag) for lag in range(1, LOOK_BACK + 1)]
        odd = np.logical_or.reduce(repeats)
        for row in np.flatnonzero(odd.any(axis=1)).tolist():
            some = odd[row].nonzero()[0]
            odd[row, some] = _unknown(x[row, some], self.known[row])
        return np.vstack(
            [
                table.faulty,
                missing & ~missing[self.companion] & (self.companion >= 0)[:, None],
                missing,
                (size > _FAR * large) | ((size < small / _FAR) & (x != 0)),
                x == 0,
                odd,
                repeats[0],
                x > high,
                x < low,
                table.codes == UNSEEN,
                table.codes[self.common[0]] != self.common[1][:, None],
                *(self._watched(each, rows, lead_in, table) for each in self.watches.values()),
                *(self._reformatted(each, own, table) for each in self.coded.values()),
                *(breaching(own, rule) for rule in self.rules),
                np.zeros((len(BLAME) * len(missing), len(table)), bool),
            ]
        )

    def _watched(self, watch: Watch, rows: Batch, lead_in: Ints, table: Table) -> Bools:
        """In the order of _OF_WATCHED."""
        hashes, formats = trace_of(rows, watch.name)
        hashes, formats = hashes[lead_in], formats[lead_in]
        own, there = hashes[LOOK_BACK:], ~np.isnan(hashes[LOOK_BACK:])
        repeats = [own == hashes[LOOK_BACK - lag : -lag] for lag in range(1, LOOK_BACK + 1)]
        odd = np.logical_or.reduce(repeats)
        odd[odd] = _unknown(own[odd], watch.known)
        missing = ~there & self.schema.due(watch.name, table)
        return np.array([missing, there, watch.unusual(formats[LOOK_BACK:]), odd, repeats[0]])

    def _reformatted(self, watch: Watch, rows: Batch, table: Table) -> Bools:
        found: Bools = table.codes[list(self.schema.vocabularies).index(watch.name)] == UNSEEN
        if found.any():
            column = rows.columns[watch.name].take(found)
            formats = traced(column, int(found.sum())).texts
            found[found.copy()] = watch.unusual(np.asarray(formats))
        return found


def _unknown(values: Floats, known: Floats) -> Bools:
    """known: sorted."""
    if not len(known):
        return np.ones(len(values), bool)
    return np.asarray(known.take(known.searchsorted(values), mode="clip") != values)


def _repeats(numbers: Floats, codes: Ints, lag: int) -> Bools:
    """Where a number is as it was `lag` tuples ago, unless the whole tuple is a duplicate."""
    now, then = slice(LOOK_BACK, None), slice(LOOK_BACK - lag, -lag)
    same: Bools = numbers[:, now] == numbers[:, then]
    if len(numbers) + len(codes) > 1 and same.any():
        copied = (same | np.isnan(numbers[:, now])).all(axis=0)
        same &= ~(copied & (codes[:, now] == codes[:, then]).all(axis=0))
    return same


def _companions(schema: Schema, table: Table) -> Ints:
    """A cancelled flight lacks several times at once. One missing alone is another matter."""
    missing, found = schema.missing(table), np.full(len(schema.attributes), -1)
    gaps = missing.sum(axis=1)
    some = np.flatnonzero((gaps >= _FEWEST_VALUES) & (gaps < len(table) / 2))
    if len(some) > 1:
        rows = missing[some].astype(np.float32)
        together = rows @ rows.T
        np.fill_diagonal(together, 0)
        fitting = together >= _TOGETHER * gaps[some, None]
        # Of those that fit, the one that is missing least often says most.
        best = np.where(fitting, gaps[some], np.inf).argmin(axis=1)
        found[some] = np.where(fitting.any(axis=1), some[best], -1)
    return found
