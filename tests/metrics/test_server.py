from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.outputs.samples import incident, window
from whydrift.engine.status import Status, Totals
from whydrift.errors import RunError
from whydrift.metrics.server import start
from whydrift.privacy.policy import Policy
from whydrift.runtime.control import Health, Report
from whydrift.settings.metrics import MetricsSettings

NAMES = ["temp-C", "temp.C", "温度", 'a"b\\\n<script>']
BLAME = [{"attribute": name, "share": 0.25} for name in NAMES]
JFK = {"segment": "JFK", "drift": True, "size": 5, "p_value": 0, "responsibility": []}
DRIFTING = Status(
    name="flights",
    progress=1.0,
    totals=Totals(tuples=9, checked=6, violation=3.1, violation_counts=[2, 1, 0, 0, 0, 0, 0, 3]),
    reference=None,
    policy=Policy(),
    false_alert_rate=0.001,
    window=window(drift=True, mmd2=0.3, responsibility=BLAME, segments=[JFK]),
    missing=dict.fromkeys([*NAMES, "blameless"], 0.0),
    incident=incident(responsibility=BLAME),
)


@pytest.fixture
def reports():
    return {"flights": Report(DRIFTING)}


@pytest.fixture
def server(reports):
    control = SimpleNamespace(names=lambda: list(reports), report=reports.get)
    with closing(start(MetricsSettings(listen="127.0.0.1:0"), control)) as running:
        yield running


def series(server, name, label="monitor"):
    text = urllib3.request("GET", f"{server.url}/metrics").data.decode()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return {s.labels[label]: s.value for s in samples if s.name == f"whydrift_{name}"}


def test_attribute_names_stay_text_and_known_series_start_at_zero(server):
    shares = series(server, "attribute_responsibility_ratio", "attribute")
    assert shares == dict.fromkeys(NAMES, 0.25) | {"blameless": 0}
    assert series(server, "rejected_messages_total", "reason")["malformed"] == 0
    assert series(server, "segment_drift", "segment") == {"JFK": 1}
    buckets = series(server, "violation_bucket", "le")
    assert [buckets[bound] for bound in ("0.0", "0.1", "0.99", "1.0", "+Inf")] == [2, 3, 3, 6, 6]


def test_an_incidents_series_ends_with_it(server, reports):
    assert series(server, "incident_info", "attribute") == {"temp-C": 1}
    reports["flights"] = Report(replace(DRIFTING, incident=None))
    assert series(server, "incident_info") == {}
    assert series(server, "drift") == {"flights": 0}


def test_a_replica_that_does_not_merge_reports_its_counts_and_no_verdict(server, reports):
    reports["flights"] = Report(DRIFTING, merging=False)
    assert series(server, "tuples_total") == {"flights": 9}
    assert series(server, "merging") == {"flights": 0}
    for name in ("drift", "incident_info", "window_mmd2", "attribute_responsibility_ratio"):
        assert series(server, name) == {}


@pytest.mark.parametrize(
    ("health", "answers"),
    [
        (Health(), [(200, "ok\n"), (200, "ok\n")]),
        (Health(ready=False, reason="no broker"), [(200, "ok\n"), (503, "other: no broker\n")]),
        (Health(False, False, "stuck"), [(503, "other: stuck\n"), (503, "other: stuck\n")]),
    ],
)
def test_the_probes_name_the_monitor_and_the_cause(server, reports, health, answers):
    reports["other"] = Report(DRIFTING, health)
    replies = [urllib3.request("GET", server.url + path) for path in ("/healthz", "/readyz")]
    assert [(reply.status, reply.data.decode()) for reply in replies] == answers


def test_a_port_that_is_taken_is_named(server):
    with pytest.raises(RunError, match="Address already in use; give metrics"):
        start(MetricsSettings(listen=server.url.removeprefix("http://")), server.control)
