"""Writes format-1/ with the released code:  python -m tests.storage.write_format_1"""

import gzip
import json
import socket
import tempfile
import time
from pathlib import Path

import msgspec
from confluent_kafka import Consumer, TopicPartition

from tests.broker import Broker
from tests.running import read_events, running
from tests.storage.scenarios import CLUSTER, SCENARIOS, WEBHOOK, messages
from whydrift.config.load import config_from
from whydrift.engine.monitor import Monitor
from whydrift.outputs.fanout import Outputs
from whydrift.plugins import load_plugin
from whydrift.state.checkpoint import Checkpoint, Place, encode

FOLDER = Path(__file__).parent / "format-1"


def save(name, data):
    (FOLDER / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


def checkpoint(name, scenario):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hook = WEBHOOK | {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/"}
        keys = scenario.keys | {"topic": "parcels", "outputs": [hook] * ("outputs" in scenario.keys)}
        config = config_from({"kafka": {"bootstrap_servers": "x:1"}, "monitors": [keys]}, Path())
        (settings,) = config.monitors
        rows = scenario.rows(10**6, 1200) if scenario.from_file else None
        monitor = Monitor(settings, load_plugin("detector", "page-hinkley"), reference_rows=rows)
        events = monitor.start() + monitor.process(scenario.rows(0, scenario.steady))
        first = monitor.status().reference.id
        events += monitor.process(scenario.rows(scenario.steady, scenario.broken, 3))
        if name == "segments":
            save("export", monitor.export_reference())
        if scenario.accepted:
            events += monitor.accept()
            start = scenario.steady + scenario.broken
            events += monitor.process(scenario.rows(start, scenario.accepted, 3))
        outputs = Outputs(settings, config.kafka)
        outputs.add(events)
        place = Place("parcels", "id", "lineage", {0: scenario.seen})
        save(name, encode(Checkpoint(place, monitor.dump(), outputs.dump())))
        outputs.close()
    status = monitor.status()
    later = monitor.process(scenario.rows(scenario.seen, 150, 1.05))
    return {
        "tuples": status.totals.tuples,
        "alerts": status.totals.alerts,
        "phase": status.phase,
        "first_reference": first,
        "reference": status.reference.id,
        "incident": status.incident and status.incident["incident"],
        "next_alerts": [event["offset"] for event in later if event["type"] == "tuple"],
        "next_windows": [event for event in later if event["type"] == "window"],
    }


def records(broker, topic):
    consumer = Consumer(broker.settings(**{"group.id": "reader"}))
    consumer.assign([TopicPartition(topic, 0, -2)])
    found = []
    while some := consumer.consume(1000, 3):
        found += [(message.key(), message.value()) for message in some]
    consumer.close()
    return found


def cluster(folder):
    """Killed with an open incident, and with panes that came after the last checkpoint."""
    with Broker(folder / "kafka") as broker:
        broker.create_topic("parcels", 2)
        monitor = CLUSTER | {"topic": "parcels", "outputs": [{"type": "file", "path": "events"}]}
        config = {"kafka": {"bootstrap_servers": broker.address}, "monitors": [monitor]}
        with running(config, folder / "daemon") as daemon:
            for start, size, unit in ((0, 1500, 1), (1500, 1000, 3), (2500, 300, 3)):
                broker.produce("parcels", messages(start, size, unit))
                daemon.wait_tuples(start + size)
                time.sleep(5)
        panes, state = (records(broker, f"whydrift.parcels.{end}") for end in ("panes", "state"))
    last = {key: place for place, (key, _) in enumerate(state)}
    compacted = [state[place] for place in sorted(last.values())]
    save("cluster", msgspec.msgpack.encode({"panes": panes, "state": compacted}))
    (incident,) = read_events(folder / "daemon" / "events", "incident")
    return {"tuples": 2800, "reference": incident["reference"], "incident": incident["incident"]}


if __name__ == "__main__":
    facts = {name: checkpoint(name, scenario) for name, scenario in SCENARIOS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        facts["cluster"] = cluster(Path(scratch))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in facts.items()]
    (FOLDER / "facts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
