"""How fast whydrift is: `python -m benchmarks.speed [PART ...] [--load NAME] [--size NAME]`.

It prints the tables of docs/speed.md. Run it on a Linux machine that is doing nothing else.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks import speed_growth, speed_local, speed_many
from benchmarks.speed_formats import format_keys
from benchmarks.speed_loads import WARMUP, fill, payloads
from benchmarks.speed_rivals import peak_megabytes
from benchmarks.tables import header, row
from tests.broker import Broker
from tests.running import running
from tests.topics import whydrift

CLIENTS = ("confluent", "kafka-python")
LOADS = ("numbers", "flights", "orders")
# A size's backlog is this many times shorter than the large one.
_SIZES = {"small": 4, "large": 1}
_WIRES = {"json": "JSON", "avro": "Avro", "protobuf": "Protobuf"}
_RIVER_TUPLES = 60_000
_ON_KAFKA = ("drain", "storm", "avro", "protobuf", "clients", "latency", "idle")
_OF_MANY = ("busy", "quiet", "replicas")
_WITHOUT_KAFKA = ("file", "learning", "frame", "one_by_one")
_OF_GROWTH = ("exemplars", "growth", "replay")


class Load(NamedTuple):
    kind: str
    size: str = "large"
    wire: str = "json"


class Drain(NamedTuple):
    tuples: float
    cpu: float
    wall: float
    megabytes: float

    @property
    def rate(self):
        return self.tuples / self.cpu


def cpu_seconds(daemon):
    return sum(psutil.Process(daemon.process.pid).cpu_times()[:4])


class Bench:
    """tuples: in a large backlog of `numbers`. loads, sizes: the rows that are wanted."""

    def __init__(self, broker, tuples, loads=LOADS, sizes=tuple(_SIZES)):
        self.broker, self.tuples, self.loads, self.sizes = broker, tuples, loads, sizes
        self._filled, self._drained, self._floors = {}, {}, {}

    def backlog(self, load):
        """Its topic, and how many messages that has. Its warm-up is in TOPIC.day."""
        if load not in self._filled:
            slow = load.kind in ("storm", "orders") or load.wire != "json"
            count, topic = self.tuples // _SIZES[load.size] // (4 if slow else 1), "-".join(load)
            fill(self.broker, topic, load.kind, count, wire=load.wire, day=f"{topic}.day")
            self._filled[load] = topic, count
        return self._filled[load]

    @contextmanager
    def daemon(self, topic, client="confluent", checkpoint=None, **monitor):
        """Default settings, but that it starts at the beginning of the topic."""
        name = uuid.uuid4().hex[:8]
        if checkpoint:
            speed_many.hand_over(checkpoint, self.broker.folder / name, name, topic)
        kafka = {"bootstrap_servers": self.broker.address, "client": client, "start": "earliest"}
        monitors = [{"topic": topic, "name": name} | monitor]
        with running({"kafka": kafka, "monitors": monitors}, self.broker.folder / name) as daemon:
            yield daemon

    def rival(self, loop, client, load):
        topic, count = self.backlog(load)
        count = min(count, _RIVER_TUPLES) if loop == "river" else count
        command = [sys.executable, "-m", "benchmarks.speed_rivals", loop, client]
        command += [self.broker.address, topic, str(count), load.kind, load.wire]
        return Drain(*map(float, subprocess.check_output(command).split()))

    def ours(self, client, load):
        """With a start-up and a warm-up; the backlog alone; and its share of alerts.

        The warm-up is another process's, since a daemon decodes far ahead of what it has checked.
        """
        if (key := (client, load)) in self._drained:
            return self._drained[key]
        topic, count = self.backlog(load)
        keys = format_keys(load.wire, load.kind, self.broker.folder)
        checkpoint, warmup = speed_many.train(self.broker, f"{topic}.day", **keys)
        with self.daemon(topic, client, checkpoint, **keys) as daemon:
            # That line comes just before it connects.
            daemon.logged("page at")
            cpu, began, done = cpu_seconds(daemon), time.monotonic(), 0
            while done < count:
                # A scrape costs the daemon time too, so there are few before the end.
                time.sleep(0.5 if count - done > self.tuples // 10 else 0.1)
                done = daemon.metric("whydrift_tuples_total") - WARMUP
                assert daemon.process.poll() is None, daemon.log
            cpu, wall = cpu_seconds(daemon) - cpu, time.monotonic() - began
            peak = max(peak_megabytes(daemon.process.pid), warmup.megabytes)
            alerts = daemon.metric("whydrift_nonconforming_tuples_total") / count
        whole = Drain(WARMUP + count, warmup.cpu + cpu, warmup.wall + wall, peak)
        return self._drained.setdefault(key, (whole, Drain(count, cpu, wall, peak), alerts))

    def floor(self, client, load):
        """It runs before and after whydrift, since a machine's own speed may change meanwhile."""
        if (key := (client, load)) not in self._floors:
            before = self.rival("floor", client, load)
            self.ours(client, load)
            self._floors[key] = Drain(*np.mean([before, self.rival("floor", client, load)], axis=0))
        return self._floors[key]

    def _against_floors(self, wires, kinds):
        header("Backlog", "Tuples", "The floor", "whydrift", "Of the floor", "Peak MB")
        for load in (Load(kind, size, wire) for wire in wires for kind, size in self._rows(kinds)):
            floor, ours = self.floor("confluent", load), self.ours("confluent", load)[1]
            row(
                f"{load.kind}, {_WIRES[load.wire]}",
                f"{self.backlog(load)[1]:,}",
                *(f"{round(run.rate, -2):,.0f}" for run in (floor, ours)),
                f"{ours.rate / floor.rate:.0%}",
                f"{ours.megabytes:.0f}",
            )

    def _rows(self, kinds):
        return [(kind, size) for kind in kinds if kind in self.loads for size in self.sizes]

    def drain(self):
        self._against_floors(["json"], LOADS)

    def avro(self):
        self._against_floors(["avro"], ("flights", "orders"))

    def protobuf(self):
        self._against_floors(["protobuf"], ("flights", "orders"))

    def clients(self):
        for load in (Load(kind) for kind in ("numbers", "flights") if kind in self.loads):
            floors = {client: self.floor(client, load) for client in CLIENTS}
            river = self.rival("river", "kafka-python", load)
            runs = [(f"floor, {client}", client, floors[client]) for client in CLIENTS]
            runs.append(("River HalfSpaceTrees, kafka-python", "kafka-python", river))
            for client in CLIENTS:
                whole, steady, _ = self.ours(client, load)
                runs.append((f"whydrift, {client}", client, steady))
                runs.append(("the same, with start-up and warm-up", client, whole))
            header(
                f"{load.kind}, {self.backlog(load)[1]:,} tuples",
                "Tuples a CPU-second",
                "A second",
                "Peak MB",
                "Of its client's floor",
                "× River",
            )
            for name, client, run in runs:
                rates = (f"{round(rate, -2):,.0f}" for rate in (run.rate, run.tuples / run.wall))
                ratios = f"{run.rate / floors[client].rate:.0%}", f"{run.rate / river.rate:.1f}"
                row(name, *rates, f"{run.megabytes:.0f}", *ratios)

    def storm(self):
        header("Tuples", "That alert", "Tuples a CPU-second", "Of the quiet rate", "Peak MB")
        for size in self.sizes:
            quiet = self.ours("confluent", Load("numbers", size))[1]
            _, loud, alerts = self.ours("confluent", load := Load("storm", size))
            row(
                f"{self.backlog(load)[1]:,}",
                f"{alerts:.1%}",
                f"{round(loud.rate, -2):,.0f}",
                f"{loud.rate / quiet.rate:.0%}",
                f"{loud.megabytes:.0f}",
            )

    def latency(self, seconds=75):
        """From the broker's append of a tuple to its append of the alert."""
        top = self.ours("confluent", Load("numbers"))[1]
        rate, stamped = top.tuples / top.wall / 2, {"message.timestamp.type": "LogAppendTime"}
        for topic in ("live", "live.alerts"):
            self.broker.create_topic(topic, 4, stamped)
        messages = payloads("numbers")
        messages[::200] = payloads("storm")[::200]
        self.broker.produce("live", payloads("numbers")[:WARMUP])
        # The first window ends after a minute, and brings exemplars.
        with self.daemon("live", reference={"warmup": WARMUP}) as daemon:
            daemon.wait(lambda: daemon.metric("whydrift_reference_ready"))
            time.sleep(3)
            accept = ("reference", "accept", "--url", daemon.url)
            refit = threading.Timer(seconds - 30, lambda: whydrift(*accept).check_returncode())
            refit.start()
            asked = 1000 * (time.time() + refit.interval)
            sent = self._pour("live", messages, rate, seconds)
            refit.join()
            daemon.wait_tuples(WARMUP + sent)
            time.sleep(1)
            alerts = daemon.metric("whydrift_nonconforming_tuples_total")
        events = list(self._stamped("live.alerts"))
        told_at = {event.get("action", event["type"]): at for at, event in events}
        assert "exemplars" in told_at
        sent_at = [
            (at, np.datetime64(e["timestamp"][:-1], "ms"))
            for at, e in events
            if e["type"] == "tuple"
        ]
        assert len(sent_at) == alerts
        written, came = np.array([(at, time.astype(int)) for at, time in sent_at]).T
        pace = f"At {round(sent / seconds, -2):,.0f} tuples a second"
        header(pace, "Alerts", "Median", "99%", "Slowest", "99%, times the median")
        first, refitting = came < came.min() + 2000, (asked < came) & (came < told_at["accepted"])
        for name, own in (
            ("all", np.ones_like(first)),
            ("the first 2 s, after a pause", first),
            ("during the refit", refitting),
            ("the rest", ~first & ~refitting),
        ):
            marks = np.quantile((written - came)[own], [0.5, 0.99, 1])
            figures = *(f"{ms:.0f} ms" for ms in marks), f"{marks[1] / marks[0]:.1f}"
            row(name, f"{own.sum():,}", *figures)

    def _pour(self, topic, messages, rate, seconds):
        producer = Producer(self.broker.settings(**{"linger.ms": 10}))
        stream, sent, began = cycle(messages), 0, time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds:
            for payload in islice(stream, min(int(elapsed * rate) - sent, 10_000)):
                producer.produce(topic, payload)
                sent += 1
            producer.poll(0)
            time.sleep(0.005)
        assert producer.flush(60) == 0
        return sent

    def _stamped(self, topic):
        consumer = Consumer(self.broker.settings(**{"group.id": "latency"}))
        consumer.assign([TopicPartition(topic, p, -2) for p in self.broker.partitions(topic)])
        while messages := consumer.consume(10_000, 3):
            yield from ((m.timestamp()[1], json.loads(m.value())) for m in messages)
        consumer.close()

    def idle(self, seconds=30):
        total = fill(self.broker, "idle", "numbers", 1000)
        header("Idle", "Share of a core")
        for client in CLIENTS:
            with self.daemon("idle", client) as daemon:
                daemon.wait_tuples(total)
                time.sleep(10)
                before = cpu_seconds(daemon)
                time.sleep(seconds)
                row(client, f"{(cpu_seconds(daemon) - before) / seconds:.1%}")


def main():
    every = (*_ON_KAFKA, *_OF_MANY, *_WITHOUT_KAFKA, *_OF_GROWTH)
    parser = argparse.ArgumentParser(description=__doc__)
    about = f"any of {', '.join(every)}; by default all"
    parser.add_argument("parts", nargs="*", default=every, help=about)
    parser.add_argument("--load", action="append", choices=LOADS, help="only its rows")
    parser.add_argument("--size", action="append", choices=list(_SIZES), help="only its rows")
    parser.add_argument("--tuples", type=int, default=3_000_000, help="in the largest backlog")
    parser.add_argument("--year", type=Path, help="a CSV file for `file` to take as large flights")
    options = parser.parse_args()
    if unknown := set(options.parts).difference(every):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; give {about}")
    loads, sizes = options.load or LOADS, options.size or list(_SIZES)
    if chosen := [part for part in options.parts if part in (*_ON_KAFKA, *_OF_MANY)]:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), heap="1g") as broker:
            bench = Bench(broker, options.tuples, loads, sizes)
            for part in chosen:
                if part in _OF_MANY:
                    getattr(speed_many, part)(broker)
                else:
                    getattr(bench, part)()
    for part in options.parts:
        if part in _WITHOUT_KAFKA:
            getattr(speed_local.Local(loads, sizes, options.year), part)()
        elif part in _OF_GROWTH:
            getattr(speed_growth, part)()


if __name__ == "__main__":
    main()
