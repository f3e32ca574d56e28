"""Sorts the rows of two samples into kinds, so that each kind whose share has changed stands alone.

A kernel weighs all attributes alike, so a change in one of many hardly moves it. This is a small
classification tree for "reference or current?". It splits only where a G-test, corrected for the
number of conditions tried, finds that a share has changed. Like samples are all of one kind.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.exemplars.conditions import Conditions

# Bonferroni's bound on a split by chance. One would cost a single shared exemplar.
_FALSE_SPLIT_RATE = 0.05
# Pairs cost the square of this.
_MOST_PAIRED = 256
# An attribute that does less than this, beside the one that does most, is not named.
_LEAST_PART = 0.25


def evidence(old: Ints, new: Ints, sizes: tuple[int, int]) -> Floats:
    """The G statistic for `old` of the reference's rows and `new` of the current being one share.

    It is about the square of a z-score, and holds up better for a handful of rows.
    """
    total = sum(sizes)
    counts = np.arange(total + 1)
    x_log_x = counts * np.log(np.maximum(counts, 1))
    # For each number of rows: the log-likelihood of picking so many, out of each size.
    of_old, of_new, of_both = (
        x_log_x[: size + 1] + x_log_x[size::-1] - x_log_x[size] for size in (*sizes, total)
    )
    statistic: Floats = 2 * (of_old[old] + of_new[new] - of_both[old + new])
    return statistic


@dataclass(frozen=True)
class Kinds:
    """of_row: (n,) each row's kind.

    growth: (k, a) what each attribute adds to the log of a kind's current over its reference share.
    """

    of_row: Ints
    growth: Floats

    def __len__(self) -> int:
        return len(self.growth)

    def attributes(self, row: int, side: int) -> list[int]:
        """Those that make this row's kind commoner on that side, the strongest first."""
        toward = self.growth[self.of_row[row]] * (1 if side else -1)
        order = np.argsort(-toward, kind="stable")
        return [int(i) for i in order[toward[order] > max(_LEAST_PART * toward.max(), 0)]]


class _Split(NamedTuple):
    """surplus: the evidence beyond what chance could give. chosen: conditions, all to be met."""

    surplus: float
    chosen: Ints


_NO_SPLIT = _Split(0.0, np.empty(0, int))


@dataclass(frozen=True, eq=False)
class _Leaf:
    """sides: its reference rows and its current rows."""

    sides: tuple[Ints, Ints]
    growth: Floats

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.sides[0]), len(self.sides[1])

    def part(self, masks: list[Bools], attributes: Ints) -> "_Leaf":
        old, new = (rows[mask] for rows, mask in zip(self.sides, masks, strict=True))
        # Half a row, divided as the sides are, keeps the ratio finite and its sign right.
        prior = 0.5 / sum(self.sizes)
        ratio = (len(new) / self.sizes[1] + prior) / (len(old) / self.sizes[0] + prior)
        growth = self.growth.copy()
        growth[attributes] += np.log(ratio)
        return _Leaf((old, new), growth)


def find_kinds(conditions: Conditions, split: int, most: int) -> Kinds:
    """split: how many of the rows, from the first, are the reference's. most: of kinds."""
    rows = np.arange(conditions.levels.shape[0])
    root = _Leaf((rows[:split], rows[split:]), np.zeros(conditions.attribute[-1] + 1))
    best_single = partial(_best_single, conditions, _by_chance(conditions.rivals))
    splits = {root: best_single(root)}
    while len(splits) < most:
        leaf = max(splits, key=lambda each: splits[each].surplus)
        best = splits[leaf]
        if best.surplus <= 0:
            # Two attributes can change together while neither does alone.
            leaf = max(splits, key=lambda each: min(each.sizes))
            best = _best_pair(conditions, leaf)
        if best.surplus <= 0:
            break
        del splits[leaf]
        inside = [np.asarray(conditions.met(best.chosen, side).all(axis=1)) for side in leaf.sides]
        for masks in (inside, [~mask for mask in inside]):
            part = leaf.part(masks, conditions.attribute[best.chosen])
            splits[part] = best_single(part)
    of_row = np.empty(len(rows), int)
    for kind, leaf in enumerate(splits):
        of_row[np.concatenate(leaf.sides)] = kind
    return Kinds(of_row, np.array([leaf.growth for leaf in splits]))


def _by_chance(rivals: Floats | float) -> Floats:
    """The evidence that the best of so many conditions seldom reaches when nothing has changed."""
    return np.asarray(2 * np.log(rivals / _FALSE_SPLIT_RATE))


def _best_single(conditions: Conditions, by_chance: Floats, leaf: _Leaf) -> _Split:
    if not min(leaf.sizes):
        return _NO_SPLIT
    old, new = map(conditions.counts, leaf.sides)
    surplus = evidence(old, new, leaf.sizes) - by_chance
    return _Split(float(surplus.max()), np.array([surplus.argmax()]))


def _best_pair(conditions: Conditions, leaf: _Leaf) -> _Split:
    broad = np.flatnonzero(conditions.broad)
    if len(broad) < 2 or not min(leaf.sizes):
        return _NO_SPLIT
    if len(broad) > _MOST_PAIRED:
        # Those that have moved the most by themselves are the likeliest to be half of a pair.
        old, new = (conditions.counts(side)[broad] for side in leaf.sides)
        broad = broad[np.argsort(-evidence(old, new, leaf.sizes), kind="stable")[:_MOST_PAIRED]]
    met = [conditions.met(broad, side).astype(np.float32) for side in leaf.sides]
    old, new = ((side.T @ side).astype(int) for side in met)
    surplus = evidence(old, new, leaf.sizes) - _by_chance(len(broad) ** 2 / 2)
    return _Split(float(surplus.max()), broad[list(divmod(int(surplus.argmax()), len(broad)))])
