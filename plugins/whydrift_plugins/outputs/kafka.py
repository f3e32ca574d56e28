"""`type: kafka`: one JSON message an event, at least once."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing

import msgspec

from whydrift.events import AnyEvent, RejectedEvent, TupleEvent
from whydrift.kafka.clients import open_client
from whydrift.kafka.producer import Record
from whydrift.outputs.base import Output, OutputContext
from whydrift.outputs.settings import KafkaOutputSettings
from whydrift.privacy.redaction import names_only

log = logging.getLogger(__name__)
# Under the 1,000,000 bytes that clients and brokers take by default, with room for the framing.
_LARGEST = 990_000


class KafkaOutput(Output[KafkaOutputSettings]):
    Settings = KafkaOutputSettings
    typed = True

    def __init__(self, settings: KafkaOutputSettings, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._topic = settings.topic or f"{context.topic}.alerts"
        client = open_client(context.kafka)
        with closing(client.admin()) as admin:
            admin.ensure_topic(self._topic)
        self._producer = client.producer()
        self._producer.on_too_large = self._send_stripped
        self._encode = msgspec.json.Encoder().encode
        self._waiting: deque[tuple[bytes, bytes]] = deque()
        self._problem: str | None = None

    def add(self, events: Sequence[AnyEvent]) -> None:
        encode, monitor = self._encode, self.context.monitor.encode()
        for event in events:
            payload = encode(event)
            if len(payload) > _LARGEST:
                payload = encode(_stripped(event))
            # Alerts spread over the partitions. The rest share one, so that an incident closes
            # after it opens.
            spread = isinstance(event, (TupleEvent, RejectedEvent))
            self._waiting.append((payload, event.id.encode() if spread else monitor))
        self._offer()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while True:
            self._offer()
            sent = self._producer.flush(max(0.0, deadline - time.monotonic()))
            if not self._waiting or time.monotonic() >= deadline:
                self._note_failures()
                return sent and not self._waiting

    @property
    def backpressure(self) -> bool:
        return bool(self._waiting)

    def close(self) -> None:
        self._producer.close()

    def _offer(self) -> None:
        """Give the producer what its queue has room for. The rest waits here."""
        waiting, send, topic = self._waiting, self._producer.send, self._topic
        while waiting and send(topic, *waiting[0]):
            waiting.popleft()

    def _send_stripped(self, record: Record) -> None:
        event = msgspec.json.decode(record.value or b"", type=AnyEvent)
        if not event.truncated:
            self._waiting.append((self._encode(_stripped(event)), record.key or b""))

    def _note_failures(self) -> None:
        failed, self.failures = self._producer.failures > self.failures, self._producer.failures
        if failed and self._producer.problem != self._problem:
            name, self._problem = self.context.name, self._producer.problem
            fields = {"monitor": self.context.monitor, "output": name}
            log.error("output %s: %s", name, self._problem, extra=fields)


def _stripped(event: AnyEvent) -> AnyEvent:
    return msgspec.structs.replace(names_only(event), truncated=True)
