"""The cells that an incident covers, which are left out of all learning."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from whydrift.data.arrays import Bools
from whydrift.data.batch import Batch, Column, concat
from whydrift.data.values import as_labels
from whydrift.windows.sample import Sample

Hidden = dict[str, Bools]
"""For some attributes, the rows in which each is covered."""


@dataclass(frozen=True)
class Cover:
    """Some attributes of a subgroup's tuples, from one position in the stream up to another."""

    attributes: list[str]
    where: dict[str, str]
    start: int
    end: int | None = None


def inside(rows: Batch, where: Mapping[str, str]) -> Bools:
    found = np.ones(len(rows), bool)
    for name, value in where.items():
        found &= np.array(as_labels(rows.columns.get(name, Column()), len(rows)), object) == value
    return found


def covered(covers: Iterable[Cover], sample: Sample) -> Hidden:
    hidden: Hidden = {}
    for cover in covers:
        during = (sample.position >= cover.start) & (sample.position < (cover.end or np.inf))
        if cover.attributes and during.any():
            during &= inside(sample.rows, cover.where)
            hidden |= {name: hidden.get(name, False) | during for name in cover.attributes}
    return {name: rows for name, rows in hidden.items() if rows.any()}


def blanked(rows: Batch, hidden: Hidden) -> Batch:
    """With the hidden cells missing."""
    return refilled(rows, hidden, Batch.of({}, 1))


def refilled(rows: Batch, hidden: Hidden, donors: Batch) -> Batch:
    """With the hidden cells drawn from other rows, so each attribute looks as it does there."""
    columns, rng = dict(rows.columns), np.random.default_rng(0)
    for name, cells in hidden.items():
        both = concat([side.without(side.columns.keys() - {name}) for side in (rows, donors)])
        source = np.arange(len(rows))
        source[cells] = len(rows) + rng.integers(len(donors), size=int(cells.sum()))
        columns[name] = both.columns.get(name, Column()).take(source)
    return replace(rows, columns=columns)
