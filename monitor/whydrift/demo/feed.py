"""Sends the flights to a topic at a steady pace.

`python -m whydrift.demo.feed SERVERS TOPIC RATE` does so for a broker of one's own.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import msgspec
import typer

from whydrift.demo.flights import CREDIT, ORDER, Act, Flight, Flights, acts
from whydrift.demo.stop import Stop
from whydrift.kafka.clients import open_client
from whydrift.kafka.settings import KafkaConfig

_TICKS_A_SECOND = 20


class Feed:
    def __init__(self, kafka: KafkaConfig, topic: str, rate: int, stop: Stop) -> None:
        client = open_client(kafka)
        with closing(client.admin()) as admin:
            admin.ensure_topic(topic)
            self._partitions = len(admin.partitions(topic) or [0])
        self._producer = client.producer()
        self._topic, self._rate, self._stop = topic, rate, stop
        self._flights = Flights()
        self.sent = 0

    def warm_up(self) -> None:
        self._send(self._flights.warmup())

    def play(self, script: Iterable[Act], announce: Callable[[Act], None]) -> Iterator[None]:
        """Yields between ticks, so that the caller can hold the stream back."""
        size = max(1, self._rate // _TICKS_A_SECOND)
        for act in script:
            announce(act)
            flights = itertools.islice(act.flights(self._flights), act.length(self._rate))
            while tick := list(itertools.islice(flights, size)):
                due = time.monotonic() + len(tick) / self._rate
                self._send(tick)
                yield
                if self._stop.due:
                    return
                time.sleep(max(0.0, due - time.monotonic()))

    def next_offsets(self) -> list[int]:
        """By partition, in a topic that was empty."""
        return [len(range(first, self.sent, self._partitions)) for first in range(self._partitions)]

    def close(self) -> None:
        self._producer.flush(2)
        self._producer.close()

    def _send(self, flights: Iterable[Flight]) -> None:
        for flight in flights:
            # The table is sent over and over, which without an id of its own would be duplicates.
            payload = msgspec.json.encode({"id": self.sent} | flight)
            partition = self.sent % self._partitions
            while not self._producer.send(self._topic, payload, partition=partition):
                self._producer.flush(0.1)
                if self._stop.due:
                    return
            self.sent += 1
        self._producer.flush(0)


def feed_topic(servers: str, topic: str, rate: int = typer.Argument(min=1)) -> None:
    """Send RATE flights a second to TOPIC, with faults that start and end, until stopped."""
    print(CREDIT, ORDER, sep="\n", flush=True)
    with closing(Feed(KafkaConfig(bootstrap_servers=servers), topic, rate, Stop())) as feed:
        feed.warm_up()
        for _ in feed.play(acts(), lambda act: print(act.announcement, flush=True)):
            pass


if __name__ == "__main__":
    typer.run(feed_topic)
