"""Gathering steady tuples until there are enough to be worth learning from."""

from dataclasses import dataclass, field

from whydrift.data.batch import Batch
from whydrift.reference.model import Reference
from whydrift.windows.history import ClosedPane
from whydrift.windows.sample import MOST_PARTS, Sample, merge

_ROWS = 10_000
# However much is known already, this many more tuples are worth an update.
_LONGEST = 500_000


@dataclass
class TrainingBuffer:
    """upto: the tuples before this one have had their turn, so none is learned twice."""

    upto: int = 0
    count: int = 0
    alerts: int = 0
    samples: list[Sample] = field(default_factory=list)

    def offer(self, closed: ClosedPane, everything: bool) -> None:
        if closed.first < self.upto:
            return
        self.upto = closed.first + closed.pane.count
        if everything or not closed.suspect:
            self.count += closed.pane.count
            self.alerts += closed.pane.alerts
            self.samples.append(closed.sample)
            if len(self.samples) > MOST_PARTS or sum(map(len, self.samples)) > 1.5 * _ROWS:
                self.samples = [merge(self.samples, _ROWS)]

    def take(self, reference: Reference, rate: float | None) -> tuple[Batch, int] | None:
        """A sample, and its count of tuples, once they add a quarter to what is known.

        Windows overlook a few faulty tuples in a thousand. Given the `rate` that alerts should
        come at, a stretch with far more of them is dropped.
        """
        if self.count < min((reference.size + reference.learned_since) / 4, _LONGEST):
            return None
        count, alerts, samples = self.count, self.alerts, self.samples
        self.count, self.alerts, self.samples = 0, 0, []
        if rate is not None and alerts > 3 * rate * count + 3:
            return None
        return merge(samples, _ROWS).rows, count
