"""What many topics and many cores cost: `python -m benchmarks.speed_many [PART ...]`.

The parts are quiet, replicas and busy. CPU time and memory cover every process of a daemon.
"""

import argparse
import os
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import psutil
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic
from msgspec.structs import replace

from benchmarks.speed_loads import WARMUP, fill, payloads
from benchmarks.tables import header, row
from tests.broker import Broker
from tests.running import running
from whydrift.storage.checkpoint import Position
from whydrift.storage.store import Store

QUIET_TOPICS = 100


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def cost_so_far(*daemons):
    cpu = resident = 0.0
    for daemon in daemons:
        parent = psutil.Process(daemon.process.pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                cpu += sum(process.cpu_times()[:4])
                resident += process.memory_info().rss
    return Cost(cpu, time.monotonic(), resident / 1e6)


def config(broker, monitors, **more):
    """Default settings, but that it starts at the beginning of each topic."""
    kafka = {"bootstrap_servers": broker.address, "start": "earliest"}
    return {"kafka": kafka, "monitors": monitors, **more}


def fresh(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


def drain(daemons, total, warm=0):
    """Until `total` tuples are counted: the whole cost, and that of each after the first `warm`."""
    marks, began = [], time.monotonic()
    while not marks or marks[-1][0] < total:
        time.sleep(0.5)
        done = sum(daemon.metric("whydrift_tuples_total") or 0 for daemon in daemons)
        marks.append((done, cost_so_far(*daemons)))
        assert all(daemon.process.poll() is None for daemon in daemons), daemons[0].log
    # Replicas count a tuple when they ship it, and the merging one has yet to absorb it.
    time.sleep(2)
    end = cost_so_far(*daemons)._replace(wall=marks[-1][1].wall)
    first, start = next(mark for mark in marks if mark[0] >= warm)
    peak, rest = max(cost.megabytes for _, cost in marks), max(total - first, 1)
    each = Cost((end.cpu - start.cpu) / rest, (end.wall - start.wall) / rest, peak)
    return Cost(end.cpu, end.wall - began, peak), each


def train(broker, day, **keys):
    """The checkpoint of a monitor that has read a topic with a slow day, and what that cost."""
    monitor, began = {"topic": day, "name": fresh("m"), **keys}, time.monotonic()
    with running(config(broker, [monitor]), broker.folder / monitor["name"]) as daemon:
        daemon.wait_tuples(WARMUP)
        daemon.wait(lambda: daemon.metric("whydrift_reference_progress_ratio") == 1)
        cost = cost_so_far(daemon)
        assert daemon.stop() == 0
    with closing(Store(daemon.folder / "whydrift-state" / monitor["name"])) as store:
        return store.load(), cost._replace(wall=cost.wall - began)


def hand_over(checkpoint, folder, name, topic):
    """A daemon in that folder will go on from the checkpoint, but with this topic."""
    with closing(Store(folder / "whydrift-state" / name)) as store:
        store.save(replace(checkpoint, position=Position(topic)))


def trained_topics(broker, stem, folder):
    """Empty topics, each with a copy of the state of a monitor that has had a day of flights."""
    fill(broker, day := fresh("day"), "flights", 0)
    checkpoint, _ = train(broker, day)
    topics = [f"{stem}.{number}" for number in range(QUIET_TOPICS)]
    for made in broker.admin.create_topics([NewTopic(topic, 3) for topic in topics]).values():
        made.result()
    for topic in topics:
        hand_over(checkpoint, folder, topic, topic)
    return topics


def trickle(broker, topics, messages, every, seconds):
    """A tuple for each topic once in `every` seconds, evenly spread."""
    producer, began = Producer(broker.settings()), time.monotonic()
    for number in range(round(seconds / every * len(topics))):
        time.sleep(max(0, began + number * every / len(topics) - time.monotonic()))
        producer.produce(topics[number % len(topics)], next(messages))
    assert producer.flush(60) == 0


def quiet(broker, seconds=30):
    stem, messages = fresh("quiet"), cycle(payloads("flights"))
    topics = trained_topics(broker, stem, folder := broker.folder / stem)
    header(f"{len(topics)} trained monitors", "Share of a core", "MB", "Of a tenth", "Of 1 GB")
    with running(config(broker, [{"topic_pattern": rf"{stem}\.\d+"}]), folder) as daemon:
        daemon.wait(lambda: daemon.metric("whydrift_ready") == len(topics), 300)
        # The first tuple of each makes it build what it needs for checking.
        trickle(broker, topics, messages, 10, 10)
        daemon.wait_tuples(len(topics) * (WARMUP + 1))
        time.sleep(20)
        for name, every in (("silent", 0), ("a minute", 60), ("10 s", 10)):
            before = cost_so_far(daemon)
            if every:
                trickle(broker, topics, messages, every, seconds)
            else:
                time.sleep(seconds)
            after = cost_so_far(daemon)
            share, size = (after.cpu - before.cpu) / (after.wall - before.wall), after.megabytes
            name = f"each gets a tuple in {name}" if every else name
            row(name, f"{share:.1%}", f"{size:.0f}", f"{10 * share:.2f}", f"{size / 1000:.2f}")


def replicas(broker, tuples=3_000_000):
    total, runs = fill(broker, topic := fresh("shared"), "numbers", tuples), {}
    for name, processes, monitor, more in (
        ("One process", 1, {}, {}),
        ("One replica", 1, {"cluster": True}, {}),
        ("Two replicas", 2, {"cluster": True}, {}),
        ("`workers: 2`", 1, {}, {"workers": 2}),
    ):
        settings = config(broker, [{"topic": topic, "name": fresh("m"), **monitor}], **more)
        with ExitStack() as stack:
            folders = [broker.folder / fresh("replica") for _ in range(processes)]
            daemons = [stack.enter_context(running(settings, folder)) for folder in folders]
            runs[name] = drain(daemons, total, warm=total // 4)
    header(
        f"{total:,} tuples",
        "CPU seconds",
        "Of one process",
        "Of one replica",
        "Of one process, after the first quarter",
        "Tuples a second",
        "Peak MB",
    )
    (alone, steady), replica = runs["One process"], runs["One replica"][0]
    for name, (whole, each) in runs.items():
        ratios = whole.cpu / alone.cpu, whole.cpu / replica.cpu, each.cpu / steady.cpu
        rest = f"{round(1 / each.wall, -2):,.0f}", f"{whole.megabytes:.0f}"
        row(name, f"{whole.cpu:.1f}", *(f"{ratio:.2f}" for ratio in ratios), *rest)


def busy(broker, tuples=300_000):
    total, costs = fill(broker, topic := fresh("busy"), "numbers", tuples), []
    header("Busy monitors in one process", "CPU seconds", "Times one", "Peak MB")
    for count in (1, 10):
        monitors = [{"topic": topic, "name": fresh("m")} for _ in range(count)]
        with running(config(broker, monitors), broker.folder / fresh("busy")) as daemon:
            costs.append(whole := drain([daemon], total * count)[0])
        row(count, f"{whole.cpu:.1f}", f"{whole.cpu / costs[0].cpu:.1f}", f"{whole.megabytes:.0f}")


def main():
    parts = {part.__name__: part for part in (quiet, replicas, busy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    chosen = [parts[name] for name in parser.parse_args().parts]
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), heap="1g") as broker:
        for part in chosen:
            part(broker)


if __name__ == "__main__":
    main()
