"""The demo's terminal: the acts as they are announced, and what the monitor makes of them."""

import time
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from whydrift.demo.flights import Act, Flights
from whydrift.events import (
    AnyEvent,
    ExemplarsEvent,
    IncidentEvent,
    ReferenceEvent,
    TupleEvent,
    WindowEvent,
)
from whydrift.terminal import events as draw

_SECONDS_BETWEEN_WINDOWS = 3.0


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._alerts_left = 0
        self._blames: str | None = None
        self._act_offsets: list[int] = []
        self._window_due = 0.0
        self._drifting = False
        self._wants_exemplars = False

    def announce(self, act: Act, offsets: list[int]) -> None:
        self._act_offsets = offsets
        self._console.print(Text(f"\n▶ {act.announcement}", f"bold {act.colour}"))
        self._blames = act.blames
        self._alerts_left = 3 if act.blames else 1 if act.flights is Flights.steady else 0

    def tell(self, events: Iterable[AnyEvent]) -> None:
        show = self._console.print
        for event in events:
            match event:
                case ReferenceEvent() if not event.provisional:
                    show(draw.reference(event))
                case TupleEvent() if self._alerts_left and self._in_this_act(event):
                    self._alerts_left -= 1
                    if not self._blames:
                        show("One of the rare odd flights in the real data:", style="dim")
                    show(draw.alert(event, f"{event.partition}/{event.offset}"))
                case WindowEvent():
                    self._window(event)
                case IncidentEvent():
                    self._wants_exemplars = event.state == "opened"
                    show(draw.incident(event))
                case ExemplarsEvent() if self._wants_exemplars:
                    self._wants_exemplars = False
                    show(draw.exemplars(event, self._console.width))

    def _in_this_act(self, alert: TupleEvent) -> bool:
        blamed = [part.attribute for part in alert.responsibility]
        fits = self._blames is None or self._blames in blamed
        return fits and alert.offset >= self._act_offsets[alert.partition]

    def _window(self, event: WindowEvent) -> None:
        if event.drift == self._drifting and time.monotonic() < self._window_due:
            return
        self._drifting = event.drift
        self._window_due = time.monotonic() + _SECONDS_BETWEEN_WINDOWS
        self._console.print(draw.window(event))
