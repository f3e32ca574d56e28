"""What held in all of the reference's rows, or in all but a few typos.

A heavy tail hides a small negative amount, and a regime of its own hides a one-hot row of zeros.
So bounds, whole numbers, short lists of values and identities are invariants in their own right.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from scipy.special import ndtr

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.schema import Schema
from whydrift.data.table import Table
from whydrift.data.values import WILD
from whydrift.invariants.identities import Identity, find_identities

# Fewer values than this may all keep a bound by chance.
_FEWEST_VALUES = 500
_FEWEST_TYPOS, _TYPO_SHARE = 5, 0.0005
# Typos are no tail: the rarest true value, or a tail past a bound, has this many times more rows.
_APART = 30
# A share or a percentage has a top, if this share of the values lie within a tenth of it.
_TOPS, _NEAR_THE_TOP = (1.0, 100.0), 0.005
# A list of values is complete if it is this short, and each but the typos has come this often.
_MOST_LISTED, _COMMON = 12, 30
# A count whose highest value has come less often than this may well go higher.
_NO_TAIL = 100
# A new value that has come this often is no typo.
KEEPS_COMING = 5
# How many normal tuples, among as many as the reference had, are expected to break a fact.
_EXCEPTIONS = 0.02

Kind = Literal["at_least", "at_most", "whole", "one_of"]


def typos(size: float) -> int:
    """How many of so many rows may be wrong."""
    return int(min(max(_FEWEST_TYPOS, _TYPO_SHARE * size), size / 400))


def is_complete(counts: Floats | Ints) -> bool:
    """Whether values that came so often are all common, apart from a few typos.

    >>> is_complete(np.array([4000, 3997, 1, 1, 1])), is_complete(np.array([7000, 980, 17, 2, 1]))
    (True, False)
    """
    rare, common = counts[counts < _COMMON].sum(), counts[counts >= _COMMON]
    return bool(len(common) and rare <= min(typos(counts.sum()), common.min() / _APART))


@dataclass(frozen=True)
class Limit:
    """Of the number in one row of `Table.numbers`. values: the bound, or the list."""

    row: int
    kind: Kind
    values: Floats

    def broken(self, x: Floats) -> Bools:
        match self.kind:
            case "at_least":
                return np.asarray(x < self.values[0])
            case "at_most":
                return np.asarray(x > self.values[0])
            case "whole":
                return np.asarray(np.abs(x - np.rint(x)) > 1e-6)
        return np.asarray((self._room < np.abs(np.subtract.outer(self.values, x)).T).T.all(axis=0))

    @cached_property
    def _room(self) -> Floats:
        """A float32 is the same value."""
        return np.asarray(np.maximum(1e-6 * np.abs(self.values), 1e-12) * (self.values % 1 != 0))

    def mended(self, x: Floats) -> Floats:
        """The nearest values that keep it."""
        match self.kind:
            case "at_least":
                return np.asarray(np.maximum(x, self.values[0]))
            case "at_most":
                return np.asarray(np.minimum(x, self.values[0]))
            case "whole":
                return np.asarray(np.rint(x))
        return np.asarray(self.values[np.abs(x - self.values[:, None]).argmin(axis=0)])


@dataclass(frozen=True)
class Facts:
    """They are numbered: the limits, and then the identities. size: the rows that kept them."""

    limits: list[Limit] = field(default_factory=list)
    identities: list[Identity] = field(default_factory=list)
    size: int = 0

    @classmethod
    def learn(cls, schema: Schema, table: Table) -> "Facts":
        if len(table) < _FEWEST_VALUES:
            return cls()
        limits = []
        for row, values in enumerate(table.numbers[: len(schema.numeric)]):
            if len(values := values[~np.isnan(values)]) >= _FEWEST_VALUES:
                limits += _limits(row, values)
        facts = cls(limits, find_identities(schema, table, typos(len(table))), len(table))
        # Rows that break a fact will keep coming, so there may be only so many in all.
        broken = facts.broken(table)
        order = np.argsort(broken.sum(axis=1), kind="stable")
        rows = np.logical_or.accumulate(broken[order], axis=0).sum(axis=1)
        return facts._only(np.isin(np.arange(len(facts)), order[rows <= 2 * typos(len(table))]))

    def _only(self, kept: Bools) -> "Facts":
        limits = list(compress(self.limits, kept))
        identities = list(compress(self.identities, kept[len(self.limits) :]))
        return Facts(limits, identities, self.size)

    def __len__(self) -> int:
        return len(self.limits) + len(self.identities)

    @property
    def log_p(self) -> float:
        """Of a normal tuple's breaking one. The reference's own typos were no normal tuples."""
        return float(np.log(_EXCEPTIONS / max(self.size, 1)))

    def broken(self, table: Table) -> Bools:
        """(f, n)."""
        found = np.empty((len(self), len(table)), bool)
        for places, rows, limit in self._stacked:
            found[places] = limit.broken(table.numbers.take(rows, 0))
        for index, identity in enumerate(self.identities, len(self.limits)):
            found[index] = identity.strain(table) > 1
        return found

    @cached_property
    def _stacked(self) -> list[tuple[Ints, Ints, Limit]]:
        """Limits that differ only in their number: their places, their rows, and one of them."""
        alike: dict[tuple[Kind, bytes], list[int]] = {}
        for index, limit in enumerate(self.limits):
            alike.setdefault((limit.kind, limit.values.tobytes()), []).append(index)
        return [(np.array(own), self._limited[own], self.limits[own[0]]) for own in alike.values()]

    def kept(self, table: Table) -> Bools:
        """(f, n): the identities that are seen to hold, and so vouch for their terms."""
        found = np.zeros((len(self), len(table)), bool)
        for index, identity in enumerate(self.identities, len(self.limits)):
            found[index] = identity.strain(table) <= 1
        return found

    def mendable(self, schema: Schema, table: Table, broken: Bools) -> Floats:
        """(a, n): how many of the `broken` facts some value of each attribute would mend.

        A quantity is no cause of a wrong amount if it would have to be 2.7.
        """
        count: Floats = self.parties(schema) @ broken
        for index, identity in enumerate(self.identities, len(self.limits)):
            if not len(rows := np.flatnonzero(broken[index])):
                continue
            own, unable = table.take(rows), np.zeros((len(count), len(rows)), bool)
            for limit in (each for each in self.limits if each.row in identity.terms):
                value, slack = identity.solved(limit.row, own)
                value = np.clip(value, -WILD, WILD)
                unable[limit.row] |= (np.abs(limit.mended(value) - value) > slack) | (
                    np.abs(value) == WILD
                )
            if identity.category >= 0:
                none = np.isnan(identity.fitting_value(own))
                unable[schema.first_category + identity.category] = none
            # If none of them could, several are wrong.
            count[:, rows] -= unable & ~unable[identity.terms].all(axis=0)
        return count

    def parties(self, schema: Schema) -> Floats:
        """(a, f): 1 for the attributes of each fact."""
        found = np.zeros((len(schema.attributes), len(self)))
        found[self._limited, np.arange(len(self.limits))] = 1
        for index, identity in enumerate(self.identities, len(self.limits)):
            found[identity.terms, index] = 1
            if identity.category >= 0:
                found[schema.first_category + identity.category, index] = 1
        return found

    @cached_property
    def _limited(self) -> Ints:
        return np.array([limit.row for limit in self.limits], int)

    def after(self, table: Table, firm: bool) -> "Facts":
        """With the listed values that keep coming. Unless `firm`, less what these tuples break."""
        limits = []
        for limit in self.limits:
            x = table.numbers[limit.row]
            values, counts = np.unique(x[limit.broken(x)], return_counts=True)
            if limit.kind == "one_of":
                limit = replace(
                    limit, values=np.append(limit.values, values[counts >= KEEPS_COMING])
                )
            if len(limit.values) <= _MOST_LISTED:
                limits.append(limit)
        facts = replace(self, limits=limits, size=self.size + len(table))
        return facts._only(firm | (facts.broken(table).sum(axis=1) <= typos(facts.size)))


def _limits(row: int, values: Floats) -> list[Limit]:
    distinct, counts = np.unique(values, return_counts=True)
    common = counts >= _COMMON
    if is_complete(counts) and common.sum() <= _MOST_LISTED and counts[common].min() >= _NO_TAIL:
        # The regimes hold a constant.
        return [Limit(row, "one_of", distinct[common])] if common.sum() > 1 else []
    tops = [t for t in _TOPS if np.mean((values > 0.9 * t) & (values <= t)) >= _NEAR_THE_TOP]
    offers: list[tuple[Kind, float]] = [("at_least", 0.0), ("at_most", 0.0)]
    offers += [("at_most", top) for top in tops]
    bounds = (Limit(row, kind, np.array([bound])) for kind, bound in offers)
    found = [limit for limit in bounds if _is_a_wall(limit, values)]
    whole = Limit(row, "whole", np.empty(0))
    return [*found, whole] if whole.broken(values).sum() <= typos(len(values)) else found


def _is_a_wall(limit: Limit, values: Floats) -> bool:
    """Whether the values stop at the bound, or never come near. A tail may just have missed it."""
    broken, distance = int(limit.broken(values).sum()), np.abs(values - limit.values[0])
    if broken > typos(len(values)):
        return False
    # How many would be beyond it if the nearer half of the values were a normal distribution's.
    near, middle = np.quantile(distance, [0.16, 0.5])
    expected = len(values) * ndtr(-middle / max(middle - near, 1e-300)) if near else len(values)
    return bool(expected >= _APART * max(broken, 0.5) or (not broken and expected < _EXCEPTIONS))
