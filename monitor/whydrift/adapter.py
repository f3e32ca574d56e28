"""A monitor as one of River's anomaly detectors."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import to_builtins
from river.base import AnomalyDetector

from whydrift.checks.alerts import Alerts
from whydrift.config.validation import validated
from whydrift.data.batch import Batch
from whydrift.decode.frames import from_frame
from whydrift.engine.monitor import Monitor
from whydrift.engine.status import Event
from whydrift.errors import UsageError
from whydrift.plugins import load_plugin
from whydrift.settings.monitor import MonitorSettings

# The engine works on columns, so tuples reach it in multiples of the first size, up to the second.
_BATCH, _LARGEST_BATCH = 50, 2000

Features = Mapping[Hashable, Any]


class RiverDetector(AnomalyDetector):  # type: ignore[misc]
    """Scores a tuple by its violation: 0 if it conforms or nothing is learned yet, and up to 1.

    The keyword arguments are a monitor's keys, such as `reference={"warmup": 2000}`.
    """

    _due = _BATCH
    """How many tuples are to wait before the monitor gets them."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings
        checked = validated(MonitorSettings, settings, "RiverDetector", Path())
        if checked.reference.file:
            raise UsageError("RiverDetector learns through learn_one; leave out reference.file")
        self._monitor = Monitor(checked, load_plugin("detector", checked.change_detector))
        self._monitor.evaluator.describer.wanted = "none"
        self._waiting: list[Features] = []
        self._seen = 0

    def learn_one(self, x: Features) -> None:
        self._waiting.append(dict(x))
        if len(self._waiting) < self._due:
            return
        rows, self._waiting = self._batch(self._waiting), []
        self._monitor.process(replace(rows, offset=rows.offset + self._seen))
        self._seen += len(rows)
        if self._monitor.settings.event_time is None:
            # Until a pane ends or a reference is due, no tuple can change a score.
            room = self._monitor.evaluator.room(np.full(_LARGEST_BATCH, np.nan))
            self._due = -(-room // _BATCH) * _BATCH

    def score_one(self, x: Features) -> float:
        return float(self._alerts(x, explained=False).violation.sum())

    def _alerts(self, x: Features, explained: bool) -> Alerts:
        tuples = self._monitor.scorer.tuples
        return tuples.check(tuples.prepared(self._batch([x])), explained)

    def explain_one(self, x: Features) -> list[Event]:
        """The responsible attributes, as in a `tuple` event. Empty if the tuple conforms."""
        events = self._alerts(x, explained=True).events
        return list(to_builtins(events[0].responsibility)) if events else []

    def _batch(self, tuples: list[Features]) -> Batch:
        """River's transformers may name features by number."""
        named = [{str(name): value for name, value in x.items()} for x in tuples]
        return from_frame(named, self._monitor.settings)
