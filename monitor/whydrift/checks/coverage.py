"""Many small values that stop together, as when half of some hundreds of merchants do.

No one of them is common enough to have an indicator, so their shares are summed.
"""

from collections import Counter

import numpy as np

from whydrift.data.batch import Batch, Column
from whydrift.data.values import as_labels
from whydrift.reference.model import Reference
from whydrift.windows.history import ClosedPane

_MANY_VALUES = 16
# Where the two halves of the reference differ by more than this, values come and go by nature.
_STABLE = 0.1
_VANISHED = 0.25


def _counts(rows: Batch, name: str) -> Counter[str | None]:
    counts = Counter(as_labels(rows.columns.get(name, Column()), len(rows)))
    counts.pop(None, None)
    return counts


def _lost(old: Counter[str | None], new: Counter[str | None]) -> float:
    """The share of the old rows whose value is not among the new, beyond what chance would give."""
    if not (old and new):
        return 0.0
    rows = np.array(list(old.values()), float)
    # The chance that all of a value's rows would fall on the old side. A value seen once may be
    # far rarer than it looks, so it is left out.
    chance = (old.total() / (old.total() + new.total())) ** rows
    gone = np.array([label not in new for label in old])
    return float((rows * (rows > 1)) @ (gone - chance) / rows.sum())


def stable_populations(reference: Reference) -> dict[str, Counter[str | None]]:
    rows, found = reference.rows, {}
    halves = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
    for name, labels in reference.schema.vocabularies.items():
        if len(labels) > _MANY_VALUES:
            early, late = (_counts(half, name) for half in halves)
            if _lost(early, late) < _STABLE:
                found[name] = early + late
    return found


def vanished(
    populations: dict[str, Counter[str | None]], panes: list[ClosedPane]
) -> dict[str, float]:
    """For each attribute that has lost many values in these panes, the share of tuples they had."""
    found = {}
    for name, old in populations.items():
        new: Counter[str | None] = Counter()
        for closed in panes:
            if name not in closed.labels:
                closed.labels[name] = _counts(closed.sample.rows, name)
            new.update(closed.labels[name])
        if (lost := _lost(old, new)) >= _VANISHED:
            found[name] = lost
    return found
