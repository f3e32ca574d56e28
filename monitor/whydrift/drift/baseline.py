"""How much each indicator's share varies from one of the reference's windows to another.

Shares are compared as 2·arcsin √share, whose sampling variance is 1/n at any share, and whose
differences are Cohen's effect size h. A stream's rows are not independent, so windows differ by
more than sampling. That excess is measured over the reference's own window-long blocks.
"""

from dataclasses import astuple, dataclass

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.drift.indicators import Indicators

# Fewer say too little of how much blocks differ.
_FEWEST_BLOCKS = 6
# In robust standard deviations: a block further out than this is part of an episode.
_EPISODE = 5
# A normal's standard deviation, in median absolute deviations.
_MAD_TO_SIGMA = 1.48


def angle(count: Floats, size: Floats | float) -> Floats:
    """With Anscombe's correction for small counts."""
    return np.asarray(2 * np.arcsin(np.sqrt((count + 0.375) / (size + 0.75))))


@dataclass(frozen=True)
class Spread:
    """All (indicators,): the share, its range over blocks, and its variance beyond sampling's."""

    share: Floats
    least: Floats
    most: Floats
    excess: Floats

    @classmethod
    def of(
        cls, counts: Floats, sizes: Floats, used: Bools, blocks: float, family: Ints
    ) -> "Spread":
        """counts and used: (indicators, blocks). sizes: (blocks,)."""
        share, shares = (counts * used).sum(axis=1) / (used @ sizes), counts / sizes
        gaps = angle(counts, sizes) - angle(share[:, None] * sizes, sizes)
        beyond = gaps**2 * blocks / (blocks - 1) - 1 / (sizes + 0.5)
        excess = np.maximum(beyond.mean(axis=1, where=used), 0)
        # An attribute's indicators rise and fall together, so their mean steadies a low estimate.
        typical = np.bincount(family, excess) / np.maximum(np.bincount(family), 1)
        least, most = shares.min(1, where=used, initial=1), shares.max(1, where=used, initial=0)
        return cls(share, least, most, np.maximum(excess, typical[family]))


@dataclass(frozen=True)
class Baseline:
    """A reference may hold episodes: a nightly gap, or a glitch that will never come again.

    ever: over all blocks. usual: without the episodes.
    patience: (indicators,) for how many windows such an episode is excused: twice the longest.
    """

    ever: Spread
    usual: Spread
    patience: Floats
    rows: int
    blocks: float

    @classmethod
    def learn(cls, indicators: Indicators, seen: Bools, place: Floats) -> "Baseline":
        """seen: (indicators, n). place: (n,) rising, in windows."""
        # Shorter blocks differ more, so a reference with too few windows errs towards quiet.
        quarter = min(1.0, (float(np.ptp(place)) + 1e-9) / _FEWEST_BLOCKS) / 4
        cells, starts = np.unique(np.floor((place - place[0]) / quarter), return_index=True)
        totals = np.add.reduceat(seen, starts, axis=1, dtype=np.int32).cumsum(axis=1, dtype=float)
        totals = np.pad(totals, ((0, 0), (1, 0)))
        first = np.flatnonzero(cells <= max(cells[-1] - 3, 0))
        last = np.searchsorted(cells, cells[first] + 4)
        edges = np.append(starts, len(place)).astype(float)
        counts, sizes = totals[:, last] - totals[:, first], edges[last] - edges[first]
        blocks, family = max(len(cells) / 4, 2), _families(indicators)

        middle = np.median(counts / sizes, axis=1, keepdims=True)
        gaps = np.abs(angle(counts, sizes) - angle(middle * sizes, sizes))
        spread = np.maximum(_MAD_TO_SIGMA * np.median(gaps, axis=1, keepdims=True), sizes**-0.5)
        calm = gaps <= _EPISODE * spread
        # An episode lasted at most from the calm block before it to the calm block after it.
        at = cells[first] * quarter
        calm_since = np.maximum.accumulate(np.where(calm, at, at[0] - 1), axis=1)
        longest = np.where(calm, 0, np.append(at[1:], at[-1] + 1) - calm_since).max(axis=1)
        patience = np.zeros(family.max() + 1)
        np.maximum.at(patience, family, 2 * longest)
        ever, usual = (
            Spread.of(counts, sizes, used, blocks, family) for used in (calm | True, calm)
        )
        return cls(ever, usual, patience[family], len(place), blocks)

    def inheriting(self, old: "Baseline", sources: Ints) -> "Baseline":
        """sources: for each indicator, its place in the old baseline, or -1 to keep its own."""

        def mixed(own: Floats, theirs: Floats) -> Floats:
            return np.where(sources < 0, own, theirs[sources])

        ever, usual = (
            Spread(*map(mixed, astuple(own), astuple(theirs)))
            for own, theirs in ((self.ever, old.ever), (self.usual, old.usual))
        )
        return Baseline(ever, usual, mixed(self.patience, old.patience), self.rows, self.blocks)


def _families(indicators: Indicators) -> Ints:
    """The same number for one attribute's indicators of a kind, in either direction."""
    alike = {"high": "low", "over": "under"}
    kinds, kind = np.unique([alike.get(k, k) for k in indicators.kinds], return_inverse=True)
    return np.asarray(indicators.attribute * len(kinds) + kind)
