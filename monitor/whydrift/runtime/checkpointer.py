"""When a checkpoint is due, and taking it: the outputs are flushed first, so no alert is lost."""

import copy
import time
from datetime import timedelta

from whydrift.runtime.driver import Driver
from whydrift.runtime.sink import Sink
from whydrift.storage.checkpoint import Checkpoint, Position

# How long the poll loop may wait for its outputs on one turn.
FLUSH_SECONDS = 0.02


class Checkpointer:
    """Where the checkpoint goes is up to the caller, who then says that it is `up_to_date`."""

    def __init__(self, every: timedelta, driver: Driver, sink: Sink) -> None:
        self._period, self._driver, self._sink = every.total_seconds(), driver, sink
        self._due = 0.0
        self._outputs = sink.dump()
        self.time: float | None = None
        """When the saved state was last known to be up to date, in epoch seconds."""

    @property
    def due(self) -> bool:
        wanted = self._sink.urgent or time.monotonic() >= self._due
        return wanted and not self._driver.monitor.blocked

    @property
    def stale(self) -> bool:
        return self._driver.changed or self._outputs != self._sink.dump()

    def take(self, position: Position, timeout: float, ledger: bytes = b"") -> Checkpoint | None:
        """None if the outputs are not flushed within `timeout` seconds. It then stays due."""
        if self._driver.monitor.blocked or not self._sink.flush(timeout):
            return None
        self._outputs = self._sink.dump()
        self.postpone()
        return Checkpoint(copy.deepcopy(position), self._driver.dump(), self._outputs, ledger)

    def postpone(self) -> None:
        self._sink.urgent, self._due = False, time.monotonic() + self._period

    def up_to_date(self) -> None:
        self.time = time.time()
