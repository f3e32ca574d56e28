"""What the first release stored opens whole, and carries on."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tests.receiver import receiving
from tests.running import read_events, running, wait_for
from tests.storage.scenarios import CLUSTER, SCENARIOS, SHORT, WEBHOOK, Scenario, messages
from tests.streams import feed, monitor, of_type, restored
from whydrift.cluster.topics import PANES_CONFIG, STATE_CONFIG
from whydrift.commands import ImportReference, RollBack
from whydrift.config.load import config_from
from whydrift.runtime.sink import open_outputs
from whydrift.storage.checkpoint import decode

FOLDER = Path(__file__).parent / "format-1"
FACTS = json.loads((FOLDER / "facts.json").read_text())


def stored(name):
    return gzip.decompress((FOLDER / f"{name}.gz").read_bytes())


def config(keys):
    monitors = [{"topic": "parcels"} | keys]
    return config_from({"kafka": {"bootstrap_servers": "unused:1"}, "monitors": monitors}, Path())


def opened(name, **changes):
    checkpoint = decode(stored(name))
    assert checkpoint.position.offsets == {0: SCENARIOS[name].seen}
    return restored(checkpoint.monitor, config(SCENARIOS[name].keys | changes).monitors[0])


def closings(events):
    return [
        (e["incident"], e["resolution"]) for e in of_type(events, "incident") if "resolution" in e
    ]


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_checkpoint_has_its_counts_and_reference_and_judges_as_before(name, saved_again):
    engine, scenario, facts = opened(name), SCENARIOS[name], FACTS[name]
    if saved_again:
        engine = restored(engine.dump(), engine.settings)
    status = engine.status()
    assert (status.totals.tuples, status.totals.alerts) == (facts["tuples"], facts["alerts"])
    assert (status.phase, status.reference.id) == (facts["phase"], facts["reference"])
    events = engine.process(scenario.rows(scenario.seen, 150, 1.05))
    assert [alert["offset"] for alert in of_type(events, "tuple")] == facts["next_alerts"]
    assert of_type(events, "window") == facts["next_windows"]


@pytest.mark.parametrize("lasts", [0, 1500, 6000])
@pytest.mark.parametrize("name", [name for name in SCENARIOS if FACTS[name]["incident"]])
def test_an_open_incident_lasts_with_its_fault_and_closes_under_its_own_id(name, lasts):
    engine, scenario = opened(name), SCENARIOS[name]
    assert not of_type(feed(engine, scenario.rows(scenario.seen, lasts, 3)), "incident")
    engine = restored(engine.dump(), engine.settings)
    (incident,) = engine.status().incidents
    assert incident.event.incident == FACTS[name]["incident"]
    assert incident.event.severity == "critical"
    mended = feed(engine, scenario.rows(scenario.seen + lasts, 2000))
    assert closings(mended) == [(FACTS[name]["incident"], "recovered")]
    assert len(of_type(mended, "incident")) == 1


def test_the_first_checkpoint_that_was_kept_still_opens():
    keys = {"reference": {"warmup": 2000}, "window": {"size": 400}}
    engine = restored(decode(stored("first")).monitor, config(keys).monitors[0])
    assert [why for _, why in closings(feed(engine, Scenario().rows(5000, 3000)))] == ["recovered"]


def test_a_warm_up_ends_when_it_would_have():
    events = feed(opened("warm-up"), SCENARIOS["warm-up"].rows(700, 9400))
    final = of_type(events, "reference")[-1]
    assert (final["provisional"], final["size"]) == (False, 10_000)


def test_an_accepted_reference_can_still_be_rolled_back():
    assert (
        opened("accepted").change(RollBack())[0]["reference"]
        == FACTS["accepted"]["first_reference"]
    )


def test_an_export_is_imported_and_raises_the_same_alerts():
    scenario, facts = SCENARIOS["segments"], FACTS["segments"]
    engine = monitor(**scenario.keys)
    assert engine.change(ImportReference(stored("export")))[0]["reference"] == facts["reference"]
    events = engine.process(scenario.rows(scenario.seen, 150, 1.05))
    assert [alert["offset"] for alert in of_type(events, "tuple")] == facts["next_alerts"]


@pytest.mark.parametrize("sensitive", [[], ["price"]])
def test_a_webhooks_outbox_is_delivered_without_what_has_become_sensitive(sensitive):
    with receiving() as receiver:
        keys = {
            "outputs": [WEBHOOK | {"url": receiver.url}],
            "attributes": {"sensitive": sensitive},
        }
        loaded = config(SHORT | keys)
        with closing(open_outputs(loaded.monitors[0], loaded.kafka)) as outputs:
            outputs.load(decode(stored("outbox")).outputs)
            (event,) = wait_for(lambda: receiver.accepted)
    assert (event["incident"], event["state"]) == (FACTS["outbox"]["incident"], "opened")
    assert (event["severity"], event["kind"]) == ("critical", "distribution")
    assert (event["summary"] == "Since tuple 1,504, price has changed.") == bool(sensitive)


def test_a_cluster_absorbs_its_waiting_panes_and_closes_its_incident(broker, topic, tmp_path):
    facts, topics = FACTS["cluster"], msgspec.msgpack.decode(stored("cluster"))
    for end, settings in (("panes", PANES_CONFIG), ("state", STATE_CONFIG)):
        broker.create_topic(f"{topic}.parcels.{end}", 1, settings)
        keys, payloads = zip(*topics[end], strict=True)
        broker.produce(f"{topic}.parcels.{end}", payloads, keys)
    broker.create_topic("parcels", 2)
    keys = CLUSTER | {"topic": "parcels", "outputs": [{"type": "file", "path": "events"}]}
    kafka = {"bootstrap_servers": broker.address, "group_id": topic}
    with running({"kafka": kafka, "monitors": [keys]}, tmp_path) as daemon:
        daemon.wait(lambda: daemon.metric("whydrift_drift") == 1)
        broker.produce("parcels", messages(facts["tuples"], 2000))
        events, total = tmp_path / "events", facts["tuples"] + 2000
        daemon.wait(
            lambda: any(w["tuples_seen"] > total - 150 for w in read_events(events, "window"))
        )
        daemon.wait(lambda: read_events(events, "incident"))
    assert closings(read_events(events)) == [(facts["incident"], "recovered")]
    windows = read_events(events, "window")
    assert {window["reference"] for window in windows} == {facts["reference"]}
    assert windows[-1]["tuples_seen"] <= total
