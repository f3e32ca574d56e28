"""Uniform samples of a stream that merge, and don't depend on how it was batched.

Each tuple's lot is a hash of its partition and offset. A sample is every tuple whose lot is below
a cutoff, and the cutoff falls as needed to keep the sample within its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whydrift.data.arrays import Floats, Ints, Rows
from whydrift.data.batch import Batch, concat

# Rows wider than this many bytes are sampled more thinly, so that memory stays bounded.
_ROW_BYTES = 1024
# Merging has a fixed cost, so small samples are left to gather, up to this many.
MOST_PARTS = 64


def lots(rows: Batch) -> Floats:
    """Uniform in [0, 1)."""
    mixed = rows.offset.astype(np.uint64) + (rows.partition.astype(np.uint64) << np.uint64(48))
    return as_lots(scrambled(mixed))


def scrambled(keys: Ints) -> Ints:
    """SplitMix64's finaliser."""
    mixed = (keys + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def as_lots(hashes: Ints) -> Floats:
    return (hashes >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True)
class Sample:
    """rows: in stream order. place: (n,) rising; where each row lay, in units of the caller's.

    position: (n,) how many of the monitor's tuples came before each row, or -1 if unknown.
    """

    rows: Batch
    place: Floats
    position: Ints
    cutoff: float = 1.0

    def __len__(self) -> int:
        return len(self.place)

    @classmethod
    def of(cls, rows: Batch) -> "Sample":
        """All of the rows, whose places count them from 0."""
        return cls(rows, np.arange(len(rows), dtype=float), np.full(len(rows), -1))

    def take(self, rows: Rows) -> "Sample":
        return Sample(self.rows.take(rows), self.place[rows], self.position[rows], self.cutoff)

    def below(self, cutoff: float) -> "Sample":
        """The rows are copied, so their batch can be freed."""
        cutoff = min(cutoff, self.cutoff)
        return replace(self.take(np.flatnonzero(lots(self.rows) < cutoff)), cutoff=cutoff)

    def placed(self, start: float, scale: float = 1.0) -> "Sample":
        return replace(self, place=start + scale * self.place)


def joined(samples: Sequence[Sample]) -> Sample:
    """Every row of them all."""
    if not samples:
        return Sample.of(Batch.of({}, 0))
    return Sample(
        concat([sample.rows for sample in samples]),
        np.concatenate([sample.place for sample in samples]),
        np.concatenate([sample.position for sample in samples]),
        min(sample.cutoff for sample in samples),
    )


def merge(samples: Sequence[Sample], most: int) -> Sample:
    """One uniform sample of all that the samples stand for, with at most `most` rows."""
    merged = joined(samples)
    rows, drawn = merged.rows, lots(merged.rows)
    most = rows_allowed(rows, most)
    if len(drawn) > most:
        merged = replace(merged, cutoff=min(merged.cutoff, float(np.partition(drawn, most)[most])))
    kept = drawn < merged.cutoff
    return merged if kept.all() else merged.take(kept)


def rows_allowed(rows: Batch, most: int) -> int:
    """`most`, halved for as long as such rows are too wide."""
    size = 0.0
    for column in rows.columns.values():
        size += 8
        if column.vectors is not None:
            size += 4 * column.vectors.shape[1]
        if column.texts is not None:
            some = column.texts[:: len(rows) // 16 + 1]
            size += sum(len(text or "") for text in some) / max(len(some), 1)
    return max(most >> int(size // _ROW_BYTES).bit_length(), min(most, 50))
