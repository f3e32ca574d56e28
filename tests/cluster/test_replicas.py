"""Replicas on Apache Kafka act as one monitor."""

from contextlib import ExitStack

from tests.chaos import Trial, rescale
from tests.running import read_events, running
from tests.topics import config_for, send
from whydrift.demo.flights import Flights
from whydrift.web.client import AdminClient


def test_rescaling_by_kill_loses_no_alert_and_one_change_is_one_incident(
    broker, topic, client_name, tmp_path
):
    def accept_reaches_all(replicas):
        follower = next(each for each in replicas if not each.metric("whydrift_merging"))
        AdminClient(follower.url, None).act(topic, "accept")
        follower.wait(lambda: trial.published("reference")[-1]["action"] == "accepted")
        new = trial.published("reference")[-1]["reference"]
        for replica in replicas:
            replica.wait(lambda r=replica: AdminClient(r.url, None).describe(topic)["id"] == new)

    trial = Trial(broker, topic, client_name, tmp_path)
    outcome = rescale(trial, step=600, rounds=2, then=accept_reaches_all)
    assert len(outcome.expected) >= outcome.sent // 200
    assert (outcome.lost, outcome.spurious) == (set(), set())
    assert outcome.sent - 600 < outcome.counted <= outcome.sent
    assert len(outcome.incidents) == 1
    assert [event["state"] for event in trial.published("incident")] == ["opened", "closed"]


def test_replicas_warm_up_together_and_a_keyed_backlog_shows_no_drift(broker, topic, tmp_path):
    broker.create_topic(topic, 12)
    config = config_for(broker, topic, cluster=True)
    with ExitStack() as stack:
        replicas = [stack.enter_context(running(config, tmp_path / name)) for name in "ab"]
        for replica in replicas:
            replica.wait(lambda r=replica: r.metric("whydrift_assigned_partitions") == 6)
            replica.wait_ready()
        send(broker, topic, Flights().steady(), 40_000)
        (merging,) = [replica for replica in replicas if replica.metric("whydrift_merging")]
        events = merging.folder / "events.jsonl"
        merging.wait(lambda: any(w["tuples_seen"] > 39_000 for w in read_events(events, "window")))
        assert sum(r.metric("whydrift_checked_tuples_total") for r in replicas) > 30_000
    assert sum(window["drift"] for window in read_events(events, "window")) <= 1
    assert not read_events(events, "incident")


def test_a_monitor_that_ran_alone_brings_its_reference_into_a_cluster(broker, topic, tmp_path):
    flights = Flights().steady()
    broker.create_topic(topic, 2)
    send(broker, topic, flights, 6000)
    with running(config_for(broker, topic), tmp_path) as daemon:
        daemon.wait_tuples(6000)
        assert daemon.stop() == 0
    send(broker, topic, flights, 500)
    with running(config_for(broker, topic, cluster=True), tmp_path) as daemon:
        daemon.wait_tuples(500)
        assert daemon.metric("whydrift_checked_tuples_total") == 500
    assert len(read_events(tmp_path / "events.jsonl", "reference")) == 1
