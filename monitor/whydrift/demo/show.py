"""Runs the demo: a broker, the daemon, the feed and the narrator, all in this process."""

import queue
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from whydrift.config.load import config_from
from whydrift.config.model import Config
from whydrift.daemon.daemon import Daemon
from whydrift.demo.broker import KEPT_FLIGHTS, embedded_broker
from whydrift.demo.feed import Feed
from whydrift.demo.flights import CREDIT, ORDER, WARMUP, Act
from whydrift.demo.narrator import Narrator
from whydrift.demo.stop import Stop
from whydrift.events import AnyEvent
from whydrift.terminal.events import stdout_console

TOPIC = "flights"
_QUICK_JOIN = {"group.protocol": "consumer"}


def _config(broker: str, folder: Path, rate: int, ui: str, metrics: str) -> Config:
    # A window spans at least two seconds, so that a fault pages before it would warn.
    step = max(500, rate)
    monitor = {
        "topic": TOPIC,
        "attributes": {"display": ["flight", "tailnum"]},
        "reference": {"warmup": WARMUP},
        "window": {"size": 2 * step, "step": step},
        "exemplars": {"every": "10s"},
    }
    settings = {
        # The built-in cluster can't look an offset up by its time.
        "kafka": {"bootstrap_servers": broker, "start": "earliest", "options": _QUICK_JOIN},
        "state_dir": str(folder),
        "metrics": {"listen": metrics},
        "ui": {"listen": ui},
        "monitors": [monitor],
    }
    return config_from(settings, folder)


def run_demo(
    script: Iterable[Act], rate: int, duration: float | None, ui: str, metrics: str
) -> None:
    console = stdout_console()
    stop = Stop(duration)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="whydrift-demo-")))
        broker = stack.enter_context(embedded_broker())
        config = _config(broker, folder, rate, ui, metrics)
        feed = stack.enter_context(closing(Feed(config.kafka, TOPIC, rate, stop)))
        daemon = Daemon(config)
        heard: queue.SimpleQueue[list[AnyEvent]] = queue.SimpleQueue()
        daemon.subscribe(lambda _, events: heard.put(list(events)))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(daemon.run)
        running.add_done_callback(stop.request)
        stack.callback(daemon.stop)
        while not daemon.started.wait(0.05):
            if running.done():
                return running.result()

        console.print("whydrift demo", style="bold")
        console.print(CREDIT, ORDER, "", sep="\n", style="dim")
        console.print(f"Live page: {daemon.urls['ui']}", soft_wrap=True)
        console.print(f"Metrics: {daemon.urls['metrics']}/metrics", soft_wrap=True)
        console.print(f"Kafka: {broker}, topics {TOPIC} and {TOPIC}.alerts", soft_wrap=True)
        console.print(f"\nLearning from {WARMUP:,} flights. Ctrl-C stops the demo.")
        _perform(script, feed, daemon, heard, Narrator(console), stop)
    running.result()
    totals = daemon.report(TOPIC).status.totals
    console.print(f"\nStopped after {totals.tuples:,} flights and {totals.alerts:,} alerts.")


def _perform(
    script: Iterable[Act],
    feed: Feed,
    daemon: Daemon,
    heard: queue.SimpleQueue[list[AnyEvent]],
    narrator: Narrator,
    stop: Stop,
) -> None:
    def wait_until_within(tuples: int) -> None:
        while not stop.due:
            status = daemon.report(TOPIC).status
            while not heard.empty():
                narrator.tell(heard.get())
            if status.reference and feed.sent - status.totals.tuples <= tuples:
                return
            time.sleep(0.05)

    def announce(act: Act) -> None:
        # What the monitor says of one act belongs above the announcement of the next.
        wait_until_within(0)
        if not stop.due:
            narrator.announce(act, feed.next_offsets())

    feed.warm_up()
    for _ in feed.play(script, announce):
        wait_until_within(KEPT_FLIGHTS // 8)
