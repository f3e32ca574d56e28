"""Puts the rows of several replicas' panes back into time order.

Panes come by their last tuple's time, and each is one replica's. On a keyed topic a run of one
replica's rows lacks the other replicas' kinds of row, which would look like a break.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from whydrift.windows.sample import Sample, joined, lots

# Rows wait for as long as this many of the latest panes spanned, twice over, unless this many wait.
_PANES, _MOST_ROWS = 8, 2000


@dataclass
class Interleaving:
    waiting: Sample = field(default_factory=lambda: joined([]))
    spans: list[float] = field(default_factory=list)

    @property
    def delay(self) -> float:
        """How far before the latest pane's end the rows of later ones may yet lie, in seconds."""
        return 2 * max(self.spans, default=0)

    def pass_on(self, sample: Sample) -> Sample:
        """Takes one pane's rows, and returns those that no later pane is likely to precede."""
        times = sample.rows.time[~np.isnan(sample.rows.time)]
        if not len(times):
            return joined([self.flush(), sample])
        self.spans = [*self.spans, float(np.ptp(times))][-_PANES:]
        rows = joined([self.waiting, sample])
        ordered = rows.take(np.lexsort((lots(rows.rows), np.nan_to_num(rows.rows.time))))
        ordered = replace(ordered, position=rows.position)
        due = int((~(ordered.rows.time >= times.max() - self.delay)).sum())
        due = max(due, len(rows) - _MOST_ROWS)
        self.waiting = ordered.take(slice(due, None))
        return ordered.take(slice(due))

    def flush(self) -> Sample:
        waiting, self.waiting = self.waiting, joined([])
        return waiting
