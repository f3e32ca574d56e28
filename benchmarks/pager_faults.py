"""The faults of the pager's benchmark, and what a right page says of each."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

# In tuples: how long a fault lasts, and from the start of one to the start of the next.
LENGTH, SPACING = 1500, 4000
# The first fault is in the warm-up. The others come after two weeks or so.
_EARLY, _LATER = 3000, 16_000
# A subgroup holds at least this share of the tuples.
_COMMON = 0.08


@dataclass(frozen=True)
class Fault:
    """kind, attributes, where: what its page should say. start, end: event times."""

    name: str
    kind: str
    attributes: tuple[str, ...] = ()
    where: dict[str, str] = field(default_factory=dict)
    start: float = 0.0
    end: float = 0.0


class Injector:
    """Breaks a stream. The seed chooses the order of the faults, their attributes and subgroups."""

    def __init__(self, stream, seed):
        self.rows, self.faults = stream.rows.copy(), []
        self._stream, self._rng = stream, np.random.default_rng(seed)
        self._copies = np.ones(len(self.rows), int)
        later = [
            self._missing,
            self._wrong_type,
            self._scaled,
            self._slightly_scaled,
            self._offset,
            self._stuck,
            self._swapped,
            self._renamed,
            self._scaled_in_subgroup,
            self._missing_in_subgroup,
            self._duplicates,
            self._volume,
            self._silent_subgroup,
            self._overlap,
        ]
        early = self._rng.choice([self._missing, self._wrong_type, self._scaled])
        early(_EARLY, "a gross fault in the warm-up")
        for place, inject in enumerate(self._rng.permutation(later)):
            inject(_LATER + place * SPACING + int(self._rng.integers(500)))
        self.rows = self.rows.iloc[np.repeat(np.arange(len(self.rows)), self._copies)]

    def _number(self):
        return str(self._rng.choice(self._stream.numbers))

    def _subgroup(self):
        name = str(self._rng.choice(self._stream.categories))
        shares = self._stream.rows[name].value_counts(normalize=True)
        return {name: str(self._rng.choice(shares.index[shares >= _COMMON]))}

    def _begin(self, start, fault, share=1.0):
        """Notes the fault, and returns the rows that it hits."""
        times = self.rows.index.to_numpy()
        fault = replace(fault, start=times[start], end=times[start + LENGTH])
        self.faults.append(fault)
        hit = (times >= fault.start) & (times < fault.end) & (self._rng.random(len(times)) < share)
        for name, value in fault.where.items():
            hit &= (self.rows[name] == value).to_numpy()
        return hit

    def _change(self, start, fault, change, share=1.0):
        hit, (name,) = self._begin(start, fault, share), fault.attributes
        values = self.rows[name].to_numpy(object, copy=True)
        hit &= pd.notna(values)
        values[hit] = [change(value) for value in values[hit]]
        self.rows[name] = values

    def _missing(self, start, name="null in half of the tuples"):
        self._change(start, Fault(name, "missing", (self._number(),)), lambda _: np.nan, 0.5)

    def _wrong_type(self, start, name="a number becomes text"):
        self._change(start, Fault(name, "wrong_type", (self._number(),)), "{} units".format)

    def _scaled(self, start, name="times 100"):
        self._change(start, Fault(name, "scaled", (self._number(),)), lambda value: 100 * value)

    def _slightly_scaled(self, start):
        fault = Fault("times 1.6", "scaled", (self._number(),))
        self._change(start, fault, lambda value: round(1.6 * value, 2))

    def _offset(self, start):
        name = self._number()
        by = round(2 * self._stream.rows[name].std())
        self._change(start, Fault("plus 2 σ", "offset", (name,)), lambda value: value + by)

    def _stuck(self, start):
        name = self._number()
        usual = float(self._stream.rows[name].median())
        self._change(start, Fault("stuck at its median", "stuck", (name,)), lambda _: usual)

    def _swapped(self, start):
        pair = tuple(self._rng.choice(self._stream.numbers, 2, replace=False).tolist())
        hit = self._begin(start, Fault("two numbers swapped", "swapped", pair))
        left, right = (self.rows[name].to_numpy(object, copy=True) for name in pair)
        self.rows[pair[0]] = np.where(hit, right, left)
        self.rows[pair[1]] = np.where(hit, left, right)

    def _renamed(self, start):
        ((name, old),) = self._subgroup().items()
        fault = Fault("a category renamed", "renamed", (name,))
        self._change(start, fault, lambda value: f"{old}_2" if value == old else value)

    def _scaled_in_subgroup(self, start, name="times 100 in a subgroup"):
        fault = Fault(name, "scaled", (self._number(),), self._subgroup())
        self._change(start, fault, lambda value: 100 * value)

    def _missing_in_subgroup(self, start):
        fault = Fault("null in a subgroup", "missing", (self._number(),), self._subgroup())
        self._change(start, fault, lambda _: np.nan)

    def _duplicates(self, start):
        self._copies[self._begin(start, Fault("a third sent twice", "duplicates"), 1 / 3)] = 2

    def _volume(self, start):
        self._copies[self._begin(start, Fault("70% of tuples lost", "volume"), 0.7)] = 0

    def _silent_subgroup(self, start):
        fault = Fault("a subgroup goes silent", "volume", where=self._subgroup())
        self._copies[self._begin(start, fault)] = 0

    def _overlap(self, start):
        self._scaled_in_subgroup(start, "overlap: times 100 in a subgroup")
        others = [name for name in self._stream.numbers if name not in self.faults[-1].attributes]
        fault = Fault("overlap: then null in half", "missing", (str(self._rng.choice(others)),))
        self._change(start + LENGTH // 2, fault, lambda _: np.nan, 0.5)
