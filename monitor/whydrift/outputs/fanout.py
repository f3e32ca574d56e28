"""One monitor's outputs, driven as one. A failing output is waited for, and raises nothing."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import msgspec

from whydrift.engine.status import Event
from whydrift.events import AnyEvent
from whydrift.outputs.base import Output, OutputContext
from whydrift.outputs.cap import Cap
from whydrift.outputs.settings import OutputSettings, output_names
from whydrift.plugins import load_plugin
from whydrift.privacy.redaction import reduced

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0


class _Route:
    """The way to one output: its filter, its cap, its privacy, and what it has not yet taken."""

    def __init__(self, settings: OutputSettings, context: OutputContext) -> None:
        self.output: Output[Any] = load_plugin("output", settings.type)(settings, context)
        self.settings = settings
        self.context = context
        self.failures = self.suppressed = 0
        self.held: list[AnyEvent | Event] = []
        self._cap = Cap(settings.rate_cap, time.monotonic()) if settings.rate_cap else None
        self._failed_at: float | None = None

    def add(self, events: Sequence[AnyEvent]) -> None:
        events = self.settings.wanted(events)
        if self._cap:
            offered = len(events)
            events = self._cap.admit(events, time.monotonic())
            self.suppressed += offered - len(events)
        detail = self.settings.detail
        carried = [reduced(event, detail) for event in events]
        self.held += carried if self.output.typed else msgspec.to_builtins(carried)
        self.flush(None)

    def flush(self, timeout: float | None) -> bool:
        """Hand over what is held and then, unless `timeout` is None, flush it."""
        if self._failed_at is not None and time.monotonic() < self._failed_at + _RETRY_SECONDS:
            return False
        try:
            if self.held:
                self.output.add(self.held)
                self.held = []
            if timeout is None:
                return False
            safe = self.output.flush(timeout)
        except Exception as error:
            self.failures += 1
            if self._failed_at is None:
                self.complain("failed, and will be tried until it works", error)
            self._failed_at = time.monotonic()
            return False
        self._failed_at = None
        return safe

    @property
    def backpressure(self) -> bool:
        return self._failed_at is not None or self.output.backpressure

    def close(self) -> None:
        try:
            self.output.close()
        except Exception as error:
            self.complain("did not close", error)

    def complain(self, what: str, error: Exception) -> None:
        # A plugin's message may quote an event or a secret, so only its class is logged.
        fields = {"monitor": self.context.monitor, "output": self.context.name}
        log.error("output %s %s: %s", self.context.name, what, type(error).__name__, extra=fields)


class Outputs:
    def __init__(self, entries: Sequence[OutputSettings], context: OutputContext) -> None:
        """context: each output gets it under its own name."""
        self._monitor = context.monitor
        self._routes: dict[str, _Route] = {}
        with ExitStack() as undo:
            undo.callback(self.close)
            for name, settings in zip(output_names(entries), entries, strict=True):
                self._routes[name] = _Route(settings, replace(context, name=name))
            undo.pop_all()

    def add(self, events: Sequence[AnyEvent]) -> None:
        if events:
            for route in self._routes.values():
                route.add(events)

    def flush(self, timeout: float) -> bool:
        """Whether all that was added is safe in every output. One deadline covers them all."""
        deadline = time.monotonic() + timeout
        safe = True
        for route in self._routes.values():
            safe &= route.flush(max(0.0, deadline - time.monotonic()))
        return safe

    @property
    def backpressure(self) -> bool:
        return any(route.backpressure for route in self._routes.values())

    @property
    def failures(self) -> dict[str, int]:
        return {name: r.failures + r.output.failures for name, r in self._routes.items()}

    @property
    def suppressed(self) -> dict[str, int]:
        return {name: route.suppressed for name, route in self._routes.items()}

    @property
    def overflowed(self) -> dict[str, int]:
        return {name: route.output.overflowed for name, route in self._routes.items()}

    def dump(self) -> bytes:
        """The outputs' own states. Counts stay out: in a cluster, another replica loads this."""
        saved = {name: (r.settings.type, r.output.dump()) for name, r in self._routes.items()}
        return msgspec.msgpack.encode({name: pair for name, pair in saved.items() if pair[1]})

    def load(self, state: bytes) -> None:
        saved = msgspec.msgpack.decode(state, type=dict[str, tuple[str, bytes]])
        for name, (output_type, own) in saved.items():
            route = self._routes.get(name)
            if route and route.settings.type == output_type:
                route.output.load(own)
            else:
                message = "output %s is no longer configured; what it had not sent is given up"
                log.warning(message, name, extra={"monitor": self._monitor, "output": name})

    def close(self) -> None:
        for route in self._routes.values():
            route.close()
