"""An output's rate cap: a token bucket that is handed the time."""

from collections.abc import Sequence

from whydrift.events import AnyEvent, RejectedEvent, TupleEvent
from whydrift.outputs.settings import RateCap

# The types whose rate follows the topic's. An incident is never suppressed.
_CAPPED = (TupleEvent, RejectedEvent)


class Cap:
    def __init__(self, settings: RateCap, now: float) -> None:
        self._most = settings.count
        self._rate = settings.count / settings.per.total_seconds()
        self._room = float(settings.count)
        self._then = now

    def admit(self, events: Sequence[AnyEvent], now: float) -> list[AnyEvent]:
        self._room = min(self._most, self._room + (now - self._then) * self._rate)
        self._then = now
        admitted = []
        for event in events:
            if isinstance(event, _CAPPED):
                if self._room < 1:
                    continue
                self._room -= 1
            admitted.append(event)
        return admitted
