"""A bounded sample of a long stretch of the stream, from which a reference is learned.

It keeps whole window-long blocks, evenly spread, so that it shows both the daily cycle and how much
one window differs from another.
"""

from dataclasses import dataclass, field

import numpy as np

from whydrift.windows.sample import MOST_PARTS, Sample, merge

# The most rows that a reference is fitted to.
FIT_ROWS = 48_000
_MOST_BLOCKS = 96


@dataclass
class BlockSample:
    """Places and `length` are in windows. Only every `stride`-th block is kept."""

    began: float | None = None
    count: int = 0
    length: float = 0.0
    stride: int = 1
    samples: list[Sample] = field(default_factory=list)

    def add(self, sample: Sample, count: int, length: float, most: int = FIT_ROWS) -> None:
        """A closed pane: its sample, its tuples, and its length in windows."""
        part = self._thinned(sample.placed(self.length, length / max(count, 1)))
        self.count += count
        self.length += length
        if len(part):
            self.samples.append(part)
        if len(self.samples) > MOST_PARTS or sum(map(len, self.samples[1:])) > most / 8:
            self.samples = [merge(self.samples, 2 * most)]
            while self.samples[0].cutoff < 1 or len(self.samples[0]) > most:
                if self.length / self.stride <= _MOST_BLOCKS:
                    break
                self.stride *= 2
                self.samples = [self._thinned(self.samples[0])]
            self.samples = [merge(self.samples, most)]

    def _thinned(self, sample: Sample) -> Sample:
        return (
            sample if self.stride == 1 else sample.take(np.floor(sample.place) % self.stride == 0)
        )

    def including(self, sample: Sample, count: int, length: float) -> Sample:
        """All that is kept, and a pane that is still open."""
        last = sample.placed(self.length, length / max(count, 1))
        return merge([*self.samples, last] if count else self.samples, FIT_ROWS)
