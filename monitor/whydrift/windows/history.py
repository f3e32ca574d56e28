"""The closed panes of the last few windows."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from whydrift.data.batch import Batch
from whydrift.windows.block_sample import BlockSample
from whydrift.windows.clock import VOTERS, voted
from whydrift.windows.panes import Pane
from whydrift.windows.sample import Sample, merge

# The most rows that a verdict reads of one window.
WINDOW_ROWS = 4000
# Enough for the three windows that open an incident, and for two before them in which to date it.
HISTORY_WINDOWS = 5.5
# Small windows are kept until they hold enough rows for `accept`, or are this many.
_HISTORY_ROWS, _MOST_PANES = 10_000, 200


@dataclass
class ClosedPane:
    """start: on the assigner's axis. length: in windows. first: how many tuples came before it.

    suspect: whether it has been part of a window that was not judged steady.
    """

    pane: Pane
    start: int
    length: float
    first: int
    suspect: bool = False

    @property
    def sample(self) -> Sample:
        return self.pane.samples[0]

    @cached_property
    def readings(self) -> dict[str, Any]:
        """For checks to keep what they have read of it, however many windows it is in."""
        return {}

    @cached_property
    def labels(self) -> dict[str, Counter[str | None]]:
        """Likewise, how often its sample has each value of some categories."""
        return {}


def window_rows(panes: list[ClosedPane]) -> Batch:
    return merge([closed.sample for closed in panes], WINDOW_ROWS).rows


@dataclass
class PaneHistory:
    """span: the starts of the first and last panes of the latest window."""

    panes: list[ClosedPane] = field(default_factory=list)
    span: tuple[int, int] = (0, -1)

    @property
    def window(self) -> list[ClosedPane]:
        return [closed for closed in self.panes if self.span[0] <= closed.start <= self.span[1]]

    def add(self, closed: ClosedPane, window_start: int | None) -> None:
        if self.panes and closed.start <= self.panes[-1].start:
            self.panes.clear()
        self.panes.append(closed)
        if window_start is not None:
            self.span = window_start, closed.start
        length, rows = 0.0, 0
        for index, kept in enumerate(reversed(self.panes), 1):
            length, rows = length + kept.length, rows + len(kept.sample)
            if length >= HISTORY_WINDOWS and (rows >= _HISTORY_ROWS or index >= _MOST_PANES):
                del self.panes[:-index]
                break

    def latest(self, windows: float, since: int) -> list[ClosedPane]:
        """The panes of that many windows, unless some of them began before the `since`-th tuple."""
        length = 0.0
        for index, closed in enumerate(reversed(self.panes), 1):
            if closed.first < since:
                break
            if (length := length + closed.length) >= windows - 1e-9:
                return self.panes[-index:]
        return []

    def distrust_window(self) -> None:
        for closed in self.window:
            closed.suspect = True

    def changed_at(self) -> int:
        """The tuple by which the latest windows, which have drifted, had surely changed."""
        if not self.panes:
            return 0
        run = list(takewhile(lambda closed: closed.suspect, reversed(self.panes[:-1])))
        # The first window that drifted may hold the old data too.
        extent = self.span[1] - self.span[0] + 1
        after = [closed for closed in run if closed.start >= run[-1].start + extent]
        return (after or self.panes)[-1].first

    def blocks(self, since: int = 0) -> BlockSample:
        """Of the panes that hold the `since`-th tuple or later ones."""
        blocks = BlockSample()
        for closed in self.panes:
            if closed.first + closed.pane.count > since:
                if blocks.began is None:
                    blocks.began = voted(closed.sample.rows.time[:VOTERS])
                blocks.add(closed.sample, closed.pane.count, closed.length)
        return blocks
