"""The subgroup that holds a change: up to two category values, outside which all is as usual."""

from collections.abc import Collection

import numpy as np

from whydrift.checks.onset import divergence
from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.schema import Schema

_MOST_ATTRIBUTES = 2
# In nats, beyond the price of choosing among an attribute's values.
_SURE = 6.0
# The part of the change that may lie outside, beyond chance.
_OUTSIDE = 0.1
# A group's usual share leans on that of all rows as if it had this many of them.
_PRIOR_ROWS = 5
# One long invoice is one sighting of its customer. A rare value needs more than a common one.
_RUNS, _RUNS_IF_RARE, _COMMON_VALUES = 2, 4, 50


def find_subgroup(
    schema: Schema,
    now: tuple[Ints, Bools],
    before: tuple[Ints, Bools] | float,
    without: Collection[str],
) -> dict[str, str]:
    """now, before: category codes (c, n) and flags (n,). `before` may be just the flags' share."""
    names, where = list(schema.vocabularies), dict[str, str]()
    while len(where) < _MOST_ATTRIBUTES:
        offers = [
            (*_best_value(row, len(schema.vocabularies[name]), now, before), row)
            for row, name in enumerate(names)
            if name not in without and name not in where
        ]
        gain, code, row = max(offers, default=(0.0, 0, 0))
        if gain < _SURE:
            break
        where[names[row]] = schema.vocabularies[names[row]][code]
        now = _within(now, row, code)
        before = before if isinstance(before, float) else _within(before, row, code)
    return where


def _within(side: tuple[Ints, Bools], row: int, code: int) -> tuple[Ints, Bools]:
    codes, flags = side
    return codes[:, codes[row] == code], flags[codes[row] == code]


def _counts(codes: Ints, flags: Bools, size: int) -> tuple[Floats, Floats]:
    """Flags and rows, each (2, size): inside each value's group, and outside it."""
    known = codes >= 0
    raised = np.bincount(codes[known], flags[known], size)
    rows = np.bincount(codes[known], minlength=size).astype(float)
    return np.stack([raised, flags.sum() - raised]), np.stack([rows, len(flags) - rows])


def _best_value(
    row: int, size: int, now: tuple[Ints, Bools], before: tuple[Ints, Bools] | float
) -> tuple[float, int]:
    codes, flags = now[0][row], now[1]
    if not (size and len(flags)):
        return 0.0, 0
    raised, rows = _counts(codes, flags, size)
    if isinstance(before, float):
        usual, noise = np.full(raised.shape, before), 1.0
    else:
        old_raised, old_rows = _counts(before[0][row], before[1], size)
        overall = (before[1].sum() + 0.5) / (len(before[1]) + 1)
        usual = (old_raised + _PRIOR_ROWS * overall) / (old_rows + _PRIOR_ROWS)
        noise = 1 + len(flags) / max(len(before[1]), 1)
    expected = usual * rows
    everywhere = divergence(raised.sum(axis=0), rows.sum(axis=0), expected.sum(axis=0) / len(flags))
    gain = (divergence(raised[0], rows[0], usual[0]) - everywhere) / noise - np.log(size)
    excess = np.abs(raised - expected)
    contained = excess[1] <= _OUTSIDE * excess[0] + 2 * np.sqrt(
        noise * expected[1] * (1 - usual[1])
    )
    firsts = codes[(codes >= 0) & np.append(True, codes[1:] != codes[:-1])]
    recurs = np.bincount(firsts, minlength=size) >= (
        _RUNS if size <= _COMMON_VALUES else _RUNS_IF_RARE
    )
    gain = np.where(contained & recurs, gain, 0)
    return float(gain.max()), int(gain.argmax())
