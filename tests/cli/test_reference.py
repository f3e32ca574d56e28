"""`whydrift reference`, against a daemon on Apache Kafka and against the page's guards."""

import json
import socket

import pytest
import yaml

from tests.cli import program
from tests.running import read_events, running
from tests.topics import config_for
from tests.web.fixtures import TOKEN, WARMUP, FedMonitors, parcels, serving


def succeeded(*arguments):
    return program.succeeded("reference", *arguments)


def refused(expected, *arguments):
    return program.refused(expected, "reference", *arguments)


def test_a_reference_is_shown_exported_accepted_rolled_back_and_imported(broker, topic, tmp_path):
    broker.create_topic(topic)
    broker.produce(topic, [json.dumps(row).encode() for row in parcels(0, WARMUP + 1000)])
    config = config_for(broker, topic, attributes={}, reference={"warmup": WARMUP})
    with running(config, tmp_path) as daemon:
        daemon.wait_tuples(WARMUP + 1000)
        url, file = ("--url", daemon.url), tmp_path / "parcels.reference"
        shown = succeeded("show", *url)
        first = shown.split()[3].rstrip(",")
        assert "\n  price ≈ " in shown and "depot   categorical" in shown

        succeeded("export", file, *url)
        assert file.stat().st_mode & 0o777 == 0o600
        assert "exists" in refused(2, "export", file, *url)
        assert "no earlier reference" in refused(2, "rollback", *url)

        broker.produce(topic, [json.dumps(row).encode() for row in parcels(1, 4000, broken=True)])
        daemon.wait_tuples(WARMUP + 5000)
        daemon.wait(lambda: daemon.metric("whydrift_drift") == 1)
        assert first in refused(2, "accept", "--reference", "another", *url)
        assert first not in succeeded("accept", "--reference", first, *url)
        refused(2, "rollback", "--reference", first, *url)
        assert daemon.metric("whydrift_drift") == 0
        assert first in succeeded("rollback", *url)

        (tmp_path / "damaged").write_bytes(file.read_bytes()[:-100])
        assert "reference" in refused(2, "import", tmp_path / "damaged", *url)
        assert first in succeeded("import", file, *url)
        assert daemon.stop() == 0
    actions = [event["action"] for event in read_events(tmp_path / "events.jsonl", "reference")]
    assert actions == ["learned", "accepted", "rolled_back", "imported"]


@pytest.fixture(scope="module")
def site():
    fed = FedMonitors(parcels={}, idle={})
    fed.feed("parcels", parcels(0, WARMUP, names=("\x1b[2Jprice", "weight", "depot")))
    with serving(fed, token=TOKEN) as site:
        yield site


def test_the_address_and_the_token_come_from_the_config(site, tmp_path):
    ui = {"listen": site.url.removeprefix("http://"), "token": TOKEN}
    keys = {"kafka": {"bootstrap_servers": "unused:1"}, "monitors": [{"topic": "a"}], "ui": ui}
    (config := tmp_path / "whydrift.yaml").write_text(yaml.safe_dump(keys))
    shown = succeeded("show", "--config", config, "--monitor", "parcels")
    assert "\\x1b[2Jprice" in shown and "\x1b" not in shown


def test_a_mistake_gets_one_line_with_its_mend(site, monkeypatch):
    monkeypatch.delenv("WHYDRIFT_UI_TOKEN", raising=False)
    assert "set WHYDRIFT_UI_TOKEN" in refused(2, "show", "--url", site.url)
    monkeypatch.setenv("WHYDRIFT_UI_TOKEN", TOKEN)
    assert "--monitor with one of parcels, idle" in refused(2, "show", "--url", site.url)
    assert "warming up" in refused(2, "show", "--url", site.url, "--monitor", "idle")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "start the daemon" in refused(1, "accept", "--url", url)
