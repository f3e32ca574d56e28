"""What categories say: whether a value is new, and whether it fits the attributes it goes with.

Here `x` is (2d, n): the numbers, then their residuals given the other numbers. A destination goes
with a distance; a grade goes with how much dearer a thing is than its size explains. Where the
residuals are not at hand, `x` is (d, n), and links to them say nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Floats, Ints
from whydrift.data.schema import Schema
from whydrift.data.table import MISSING
from whydrift.invariants.facts import is_complete, typos

_BINS = 64
_MOST_PARTNER_VALUES = 256
_SEARCH_ROWS = 4000
# For more tuples than this, comparing with every edge is faster than a binary search.
_FEW = 200
# Nats a tuple, leaving each one out, that a link must add to be kept.
_WORTHWHILE = 0.05
_AFTER_TYPOS = 0.02
# In nats: a link with less surprise is not what a number is blamed for.
_TELLING = 2.0


@dataclass(frozen=True)
class Link:
    """A categorical attribute and the attribute that tells most about it.

    category: a row of `Table.codes`.
    partner: a row of `x` if there are `edges` to bin it by; if not, of `Table.codes`.
    counts: (category's values, partner's levels).
    """

    category: int
    partner: int
    edges: Floats | None
    counts: Floats

    def levels(self, x: Floats, codes: Ints) -> Ints:
        if self.edges is None:
            return np.asarray(codes[self.partner])
        if self.partner >= len(x):
            return np.full(x.shape[1], MISSING)
        values = x[self.partner]
        if len(values) <= _FEW:
            return np.asarray(self._level_at.take(self._marks.searchsorted(values)))
        above = (values > self.edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        levels: Ints = above.astype(np.intp)
        levels[np.isnan(values)] = MISSING
        return levels

    @cached_property
    def _marks(self) -> Floats:
        """Only NaN is sorted after the last."""
        return np.append(np.asarray(self.edges), np.inf)

    @cached_property
    def _level_at(self) -> Ints:
        return np.append(np.arange(len(self._marks)), MISSING)

    def surprise_of(self, codes: Ints, levels: Ints) -> Floats:
        # A negative level runs back into the row before, whose last places are 0 as well.
        return np.asarray(
            self.surprise.take(codes[self.category] * self.surprise.shape[1] + levels)
        )

    def counting(self, codes: Ints, levels: Ints) -> Floats:
        own = codes[self.category]
        known = (own >= 0) & (levels >= 0)
        cells = own[known] * self.counts.shape[1] + levels[known]
        counts = np.bincount(cells, minlength=self.counts.size)
        return counts.reshape(self.counts.shape).astype(np.float32)

    @cached_property
    def surprise(self) -> Floats:
        """Minus the log of how much likelier each pair is than by chance; 0 if either is unknown.

        A value keeps back probability for new partners in step with how many it met only once
        (Good and Turing), so a rare or scattered value is never very surprising.
        """
        height, width = self.counts.shape
        partners, total = np.ones(height, np.float32) @ self.counts, self.counts.sum(axis=1)
        overall = (partners + 0.5) / (partners.sum() + width / 2)
        # Most pairs have never met, and those differ only by their value.
        rows, columns = np.divmod(np.flatnonzero(self.counts > 0), width)
        met = self.counts[rows, columns]
        reserve = np.bincount(rows, met == 1, height) + 0.5
        found = np.zeros((height + 2, width + 2), np.float32)
        found[:height, :width] = -np.log(reserve / (total + reserve))[:, None]
        lift = (met / overall[columns] + reserve[rows]) / (total + reserve)[rows]
        found[rows, columns] = -np.log(lift)
        found[:, np.flatnonzero(partners == 0)] = 0
        return found


@dataclass(frozen=True)
class Categories:
    """counts: for each categorical attribute, how often each known value and UNSEEN occurred."""

    counts: list[Floats]
    links: list[Link]

    def adding(self, x: Floats, codes: Ints) -> "Categories":
        counts = [
            old + np.bincount(row[row != MISSING] % (len(old) + 1), minlength=len(old))
            for old, row in zip(self.counts, codes, strict=True)
        ]
        links = [
            replace(link, counts=link.counts + link.counting(codes, levels))
            for link, levels in _leveled(self.links, x, codes)
        ]
        return Categories(counts, links)

    def widened(self, sizes: list[int]) -> "Categories":
        """With room for this many values of each attribute."""
        counts = [
            np.insert(old, -1, np.zeros(size + 1 - len(old)))
            for old, size in zip(self.counts, sizes, strict=True)
        ]
        links = []
        for link in self.links:
            height, width = link.counts.shape
            wider = sizes[link.partner] - width if link.edges is None else 0
            padding = (0, sizes[link.category] - height), (0, wider)
            grown = wider or sizes[link.category] > height
            links.append(replace(link, counts=np.pad(link.counts, padding)) if grown else link)
        return Categories(counts, links)

    @cached_property
    def _novelty(self) -> tuple[Floats, Ints]:
        """For each attribute UNSEEN, MISSING and then its values; and (c, 1) where those start."""
        rates = []
        for counts in self.counts:
            known = counts[:-1]
            # Where even the rarest value is common, the list is probably complete.
            rarest = known[known > 0].min(initial=counts.sum() + 1)
            new = max((known == 1).sum(), counts[-1]) + 0.5 / rarest
            if new >= 1 and is_complete(known[known > 0]) and counts[-1] <= typos(known.sum()):
                # The few that came once were typos, and no sign of more values to come.
                new = _AFTER_TYPOS
            rates.append(new / (counts.sum() + 1))
        tables = [
            np.append([1, 0], counts[:-1] == 0)
            * -np.log(min(sum(other for other in rates if other <= rate), 0.99))
            for counts, rate in zip(self.counts, rates, strict=True)
        ]
        starts = np.cumsum([2, *map(len, tables)])[:-1, None]
        return np.concatenate([np.empty(0), *tables]), starts

    def expecting_new(self, held_out: Floats) -> "Categories":
        """held_out: (c,) how many reference tuples had a value that the other folds lacked."""
        counts = [np.r_[old[:-1], new] for old, new in zip(self.counts, held_out, strict=True)]
        return Categories(counts, self.links)

    def novelty(self, codes: Ints) -> Floats:
        """(c, n): 0 for a known value; for a new one, −log p of any new value at least as rare."""
        table, starts = self._novelty
        return np.asarray(table.take(codes + starts))

    def misfit(self, x: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """The surprise of the links of each row of `x`, and of each category's, (c, n)."""
        of_numbers, of_categories = np.zeros(x.shape), np.zeros(codes.shape)
        usable = [link for link in self.links if link.edges is None or link.partner < len(x)]
        for link, levels in _leveled(usable, x, codes):
            surprise = link.surprise_of(codes, levels).astype(float)
            own = of_categories[link.category]
            own += surprise
            partner = (of_categories if link.edges is None else of_numbers)[link.partner]
            partner += surprise
        return of_numbers, of_categories

    def expected(self, category: int, x: Floats, codes: Ints) -> Ints:
        """The likeliest value of one attribute, given the first of its partners that is known."""
        best = np.full(codes.shape[1], self.counts[category][:-1].argmax())
        for link in reversed(self.links):
            if link.category == category:
                levels, usual = link.levels(x, codes), link.counts.argmax(axis=0)
            elif link.edges is None and link.partner == category:
                levels, usual = codes[link.category], link.counts.argmax(axis=1)
            else:
                continue
            best[levels >= 0] = usual[levels[levels >= 0]]
        return best

    def spans(self, row: int, x: Floats, codes: Ints) -> Floats:
        """(3, n): where a category rules out the value in a row of `x`, the usual one and a range.

        The range is the run of levels around the commonest. NaN where nothing is ruled out.
        """
        found, worst = np.full((3, codes.shape[1]), np.nan), np.full(codes.shape[1], _TELLING)
        for link in self.links:
            if link.edges is None or link.partner != row or not len(link.edges):
                continue
            surprise = link.surprise_of(codes, link.levels(x, codes))
            own = np.flatnonzero(surprise > worst)
            worst[own], counts = surprise[own], link.counts[codes[link.category, own]]
            levels, top = np.arange(counts.shape[1]), counts.argmax(axis=1)[:, None]
            rare = counts < 0.025 * counts.max(axis=1, keepdims=True)
            first = np.where(rare & (levels < top), levels, -1).max(axis=1) + 1
            last = np.where(rare & (levels > top), levels, len(levels)).min(axis=1)
            # The outer levels have no end, and are taken to be as wide as the usual one.
            width = np.median(np.diff(link.edges)) if len(link.edges) > 1 else 1
            edges = np.r_[link.edges[0] - width, link.edges, link.edges[-1] + width]
            found[:, own] = (edges[top[:, 0]] + edges[top[:, 0] + 1]) / 2, edges[first], edges[last]
        return found


def _leveled(links: list[Link], x: Floats, codes: Ints) -> Iterator[tuple[Link, Ints]]:
    """Links to one number have the same edges, so its levels are found once."""
    known: dict[tuple[int, bool], Ints] = {}
    for link in links:
        if (key := (link.partner, link.edges is None)) not in known:
            known[key] = link.levels(x, codes)
        yield link, known[key]


def unlinked(schema: Schema) -> Categories:
    return Categories([np.zeros(len(labels) + 1) for labels in schema.vocabularies.values()], [])


def find_links(schema: Schema, x: Floats, codes: Ints) -> Categories:
    """Pair each categorical attribute with its best number, residual and category."""
    sizes = [len(labels) for labels in schema.vocabularies.values()]
    partners: list[tuple[int, Floats | None, int]] = []
    for row in range(len(x) if sizes else 0):
        values = np.sort(x[row][~np.isnan(x[row])])
        bins = _BINS if row < len(x) / 2 else _BINS // 2
        marks = np.unique(values[np.arange(1, bins) * len(values) // bins])
        # Between two values that occur, so that rounding in another unit moves no tuple across.
        above = np.minimum(np.searchsorted(values, marks, "right"), len(values) - 1)
        edges = ((marks + values[above]) / 2)[marks < values[above]]
        partners.append((row, edges, len(edges) + 1))
    partners += [(row, None, n) for row, n in enumerate(sizes) if n <= _MOST_PARTNER_VALUES]
    every = slice(None, None, -(-codes.shape[1] // _SEARCH_ROWS))
    x, codes = x[:, every], codes[:, every]
    found: dict[frozenset[tuple[bool, int]], tuple[float, Link]] = {}
    for category, size in enumerate(sizes):
        best: dict[int, tuple[float, Link]] = {}
        for row, cuts, levels in partners:
            kind = 2 if cuts is None else 2 * row // len(x)
            if cuts is not None or row != category:
                link = Link(category, row, cuts, np.zeros((size, levels), np.float32))
                worth = _worth(link.counting(codes, link.levels(x, codes)), codes.shape[1])
                if worth > best.get(kind, (_WORTHWHILE,))[0]:
                    best[kind] = worth, link
        # A residual of a number that already tells the category adds nothing but double counting.
        if 0 in best and 1 in best and best[1][0] < best[0][0] / 2:
            del best[1]
        for kind, (worth, link) in best.items():
            found[frozenset({(True, category), (kind == 2, link.partner)})] = worth, link
    links = [link for _, link in sorted(found.values(), key=lambda pair: -pair[0])]
    return replace(unlinked(schema), links=links)


def _worth(counts: Floats, size: int) -> float:
    rows, columns = np.divmod(np.flatnonzero(counts > 0), counts.shape[1])
    cell = counts[rows, columns].astype(float)
    overall = (counts.sum(axis=0) / max(counts.sum(), 1))[columns]
    reserve = np.bincount(rows, cell == 1)[rows] - (cell == 1) + 0.5
    lift = ((cell - 1) / overall + reserve) / (np.bincount(rows, cell)[rows] - 1 + reserve)
    return round(float(cell @ np.log(lift) / size), 9)
