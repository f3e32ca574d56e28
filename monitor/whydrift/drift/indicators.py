"""Indicators: yes-or-no facts about a tuple, whose shares in a window show what has changed."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Literal

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.schema import Schema
from whydrift.data.table import Table
from whydrift.invariants.findings import Scores

Kind = Literal["low", "high", "under", "over", "misfit", "missing", "faulty", "value", "new"]
_LOW = (0.02, 0.1, 0.3)
_HIGH = (0.5, 0.7, 0.9, 0.98)
_RESIDUAL = (0.25, 0.75)
# A number that follows exactly from others has residuals of rounding alone, well inside this.
_LEAST_RESIDUAL = 0.3
_SURPRISE = (0.9, 0.99)
# Lifts a bound clear of the many equal scores that may lie exactly on it.
_CLEARANCE = 1e-6
_COMMONEST = 16
# These don't depend on the invariants.
_MARGINAL = ("low", "high", "missing", "value")


@dataclass(frozen=True)
class Indicators:
    """A table with a line for each indicator. It is stored, so a baseline keeps its meaning.

    kind          is true where                                  its row is one of
    low, high     a number is below or above the bound           `Table.numbers`
    under, over   so is its residual, given the others           `Table.numbers`
    misfit        it is to blame for a surprise over the bound   the attributes
    missing       it has no value                                the attributes
    faulty        it has one of the wrong type                   the attributes
    value         a category has the bound as its code           `Table.codes`
    new           a category has not been seen                   `Table.codes`

    surprise, whole: the scores beyond which a tuple counts as broken.
    """

    schema: Schema
    kinds: list[Kind]
    rows: Ints
    bounds: Floats
    surprise: float
    whole: float

    @classmethod
    def learn(cls, schema: Schema, table: Table, scores: Scores) -> "Indicators":
        levels = np.empty((len(_LOW + _HIGH), len(table.numbers)))
        for row, values in enumerate(table.numbers):
            levels[:, row] = _levels(values[~np.isnan(values)])
        under, over = np.quantile(scores.residual, _RESIDUAL, axis=1).reshape(2, -1)
        surprises, whole = np.quantile([scores.surprise, scores.whole], _SURPRISE, axis=1).T
        surprises, every = surprises + _CLEARANCE, np.zeros(len(schema.attributes))
        lines: list[tuple[Kind, int, float]] = []

        def add(kind: Kind, *series: Floats) -> None:
            lines.extend((kind, *line) for bounds in series for line in enumerate(bounds.tolist()))

        add("low", *levels[: len(_LOW)])
        add("high", *levels[len(_LOW) :])
        add("under", np.minimum(under, -_LEAST_RESIDUAL))
        add("over", np.maximum(over, _LEAST_RESIDUAL))
        add("misfit", *(every + bar for bar in surprises))
        add("missing", every)
        add("faulty", every[: schema.first_category])
        for row, labels in enumerate(schema.vocabularies.values()):
            lines.extend(("value", row, code) for code in range(min(len(labels), _COMMONEST)))
        add("new", every[schema.first_category :])
        kinds, rows, bounds = zip(*lines, strict=True)
        broken = float(surprises[-1]), float(whole[-1]) + _CLEARANCE
        return cls(schema, list(kinds), np.array(rows), np.array(bounds, float), *broken)

    @cached_property
    def _runs(self) -> list[tuple[Kind, slice]]:
        runs, start = [], 0
        for kind, run in groupby(self.kinds):
            runs.append((kind, slice(start, start := start + len(list(run)))))
        return runs

    @cached_property
    def attribute(self) -> Ints:
        """Each indicator's."""
        found = self.rows.copy()
        numbers = self.of_kind("low", "high", "under", "over")
        found[numbers] = self.schema.owner[found[numbers]]
        found[self.of_kind("value", "new")] += self.schema.first_category
        return found

    def of_kind(self, *kinds: Kind) -> Bools:
        found = np.zeros(len(self.kinds), bool)
        for kind, run in self._runs:
            found[run] = kind in kinds
        return found

    def inheriting(self, old: "Indicators", names: Collection[str]) -> tuple["Indicators", Ints]:
        """With the old bounds for these attributes' own values, so that their creep still adds up.

        Also returns which of the old indicators each one is, or -1.
        """
        schema, was = self.schema, old.schema
        numeric, categories = set(was.numeric) & set(schema.numeric), list(schema.vocabularies)
        kept = set(names) & (numeric | (was.vocabularies.keys() & set(categories)))
        lines = [
            (kind, int(self.rows[index]), float(self.bounds[index]), -1)
            for index, kind in enumerate(self.kinds)
            if not (kind in _MARGINAL and schema.attributes[self.attribute[index]] in kept)
        ]
        for index, kind in enumerate(old.kinds):
            name, bound = was.attributes[old.attribute[index]], float(old.bounds[index])
            if kind not in _MARGINAL or name not in kept:
                continue
            if kind != "value":
                lines.append((kind, schema.attributes.index(name), bound, index))
            elif (label := was.vocabularies[name][int(bound)]) in schema.vocabularies[name]:
                code = schema.vocabularies[name].index(label)
                lines.append((kind, categories.index(name), code, index))
        kinds, rows, bounds, sources = zip(*sorted(lines, key=itemgetter(0)), strict=True)
        table = list(kinds), np.array(rows), np.array(bounds, float)
        return Indicators(schema, *table, self.surprise, self.whole), np.array(sources)

    def read(self, table: Table, scores: Scores) -> Bools:
        """(indicators, n)."""
        culprit = scores.culprit == np.arange(len(self.schema.attributes))[:, None]
        # A broken attribute throws off what is expected of the others, through no fault of theirs.
        sound = (scores.surprise <= self.surprise) & (scores.whole <= self.whole)
        own = culprit[self.schema.owner] | sound
        seen = np.empty((len(self.kinds), len(table)), bool)
        for kind, run in self._runs:
            rows, bounds = self.rows[run], self.bounds[run, None]
            match kind:
                case "low":
                    seen[run] = table.numbers[rows] < bounds
                case "high":
                    seen[run] = table.numbers[rows] > bounds
                case "under":
                    seen[run] = own[rows] & (scores.residual[rows] < bounds)
                case "over":
                    seen[run] = own[rows] & (scores.residual[rows] > bounds)
                case "misfit":
                    seen[run] = culprit[rows] & (scores.surprise > bounds)
                case "missing":
                    seen[run] = self.schema.missing(table)[rows]
                case "faulty":
                    seen[run] = table.faulty[rows]
                case "value":
                    seen[run] = table.codes[rows] == bounds
                case "new":
                    seen[run] = scores.novel[rows] > 0
        return seen


def _levels(values: Floats) -> Floats:
    """Each quantile, moved outwards to between two values that occur.

    Otherwise 0.1 as a float32 would lie above 0.1 as a float64, and so would half of the tuples.
    """
    distinct = np.unique(values)
    ends = distinct[[0, -1]]
    extent = float(ends[1] - ends[0])
    margin = np.clip(1e-6 * np.abs(ends), 1e-9 * extent, max(extent, 0.5))
    between = np.r_[ends[0] - margin[0], (distinct[1:] + distinct[:-1]) / 2, ends[1] + margin[1]]
    place = np.searchsorted(distinct, np.quantile(values, _LOW + _HIGH, method="nearest"))
    return np.asarray(between[place + (np.arange(len(place)) >= len(_LOW))])
