"""The conditions that can pick out a kind of row: a category, a range of a number, or a gap.

Each column of a table is cut into a few levels, numbered on from the previous column's. A condition
is a run of one column's levels, so one cumulative sum counts the rows that meet every condition.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.batch import Batch, Column
from whydrift.data.schema import Schema
from whydrift.data.table import UNSEEN, Table
from whydrift.data.values import as_labels

# A number is cut at each side's eighths. Finer cuts would cost more evidence than they find.
_PARTS = 8
# A category with less of both sides than this is counted with the other rare, or new, ones.
_LEAST_SHARE, _FEWEST_ROWS = 0.03, 5


class _Cut(NamedTuple):
    """level: (n,). runs: (2, c) each condition's first level, and the one after its last."""

    level: Ints
    runs: Ints
    broad: Bools


@dataclass(frozen=True)
class Conditions:
    """levels: (n, columns). The rest are (c,), one for each condition.

    rivals: among how many it is picked, if each column had as many conditions as its own.
    broad: whether it is one of the few that are worth combining in pairs.
    """

    levels: Ints
    column: Ints
    attribute: Ints
    start: Ints
    stop: Ints
    rivals: Floats
    broad: Bools

    @classmethod
    def of(cls, schema: Schema, rows: Batch, table: Table, split: int) -> "Conditions":
        """table: the rows, encoded. split: how many, from the first, are the reference's."""
        cuts = [
            _cut_number(numbers, table.faulty[attribute], split)
            for numbers, attribute in zip(table.numbers, schema.owner, strict=True)
        ]
        for name, codes in zip(schema.vocabularies, table.codes, strict=True):
            cuts.append(_cut_category(codes, rows.columns.get(name, Column()), split))
        sizes = np.array([len(cut.broad) for cut in cuts])
        first = np.cumsum([0, *(cut.runs.max() for cut in cuts[:-1])])
        column = np.repeat(np.arange(len(cuts)), sizes)
        start, stop = np.hstack([cut.runs for cut in cuts]) + first[column]
        owner = np.r_[schema.owner, schema.first_category : len(schema.attributes)]
        return cls(
            levels=np.add(np.array([cut.level for cut in cuts]).T, first, order="C"),
            column=column,
            attribute=owner[column],
            start=start,
            stop=stop,
            rivals=sizes[column] * float(len(cuts)),
            broad=np.concatenate([cut.broad for cut in cuts]),
        )

    def counts(self, rows: Ints) -> Ints:
        """(c,): how many of these rows meet each condition."""
        at_level = np.bincount(self.levels[rows].ravel(), minlength=self.stop[-1])
        below = np.r_[0, np.cumsum(at_level)]
        met: Ints = below[self.stop] - below[self.start]
        return met

    def met(self, chosen: Ints, rows: Ints) -> Bools:
        """(rows, chosen): whether each of these rows meets each of these conditions."""
        levels = self.levels[:, self.column[chosen]][rows]
        return (levels >= self.start[chosen]) & (levels < self.stop[chosen])


def _quantiles(numbers: Floats) -> Floats:
    ordered = np.sort(numbers[~np.isnan(numbers)])
    if not len(ordered):
        return ordered
    return ordered[np.arange(_PARTS + 1) * (len(ordered) - 1) // _PARTS]


@cache
def _runs(gap: int) -> Ints:
    """Every run of the levels below `gap`; then that one, for missing; then the wrong type's."""
    return np.hstack([np.triu_indices(gap + 1, 1), [[gap, gap + 1], [gap + 1, gap + 2]]])


def _cut_number(numbers: Floats, faulty: Bools, split: int) -> _Cut:
    old, new = _quantiles(numbers[:split]), _quantiles(numbers[split:])
    # With an edge on both sides of it, a value that has taken over is a range by itself.
    edges = np.unique(np.concatenate([old, new, np.nextafter(new, -np.inf)]))
    gap = len(edges) + 1
    # For so few edges, this is several times quicker than a binary search.
    level = (numbers > edges[:, None]).sum(axis=0, dtype=np.uint8)
    level = np.where(np.isnan(numbers), gap + faulty, level)
    start, stop = runs = _runs(gap)
    # The reference's halves and outer quarters are broad.
    quartile = np.zeros(gap + 3, bool)
    quartile[np.searchsorted(edges, old[_PARTS // 4 : -1 : _PARTS // 4]) + 1] = True
    return _Cut(level, runs, ((start == 0) & quartile[stop]) | (quartile[start] & (stop == gap)))


def _cut_category(codes: Ints, column: Column, split: int) -> _Cut:
    """The rare values; those of them that no other reference row has; then each common value."""
    new = codes == UNSEEN
    keys = codes - UNSEEN
    if new.any():
        # A table has one code for all that is new, and a launch must not hide behind another.
        labels = as_labels(column.take(np.flatnonzero(new)), int(new.sum()))
        numbered = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        keys[new] = keys.max() + 1 + np.array([numbered[label] for label in labels])
    common = np.zeros(keys.max() + 1, bool)
    for side in (keys[:split], keys[split:]):
        counts = np.bincount(side, minlength=len(common))
        common |= counts >= max(_LEAST_SHARE * len(side), _FEWEST_ROWS)
    # The reference knows all of its own values, so a long tail always seems new beside it. With
    # each row left out of its own count, both sides have as many novel rows (Good and Turing).
    others = np.bincount(keys[:split], minlength=len(common))[keys]
    others[:split] -= 1
    level = np.where(common[keys], np.cumsum(common)[keys] + 1, others == 0)
    start = np.arange(common.sum() + 2)
    return _Cut(level, np.array([start, start + 1]), start > 1)
