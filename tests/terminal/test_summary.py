import re
from io import StringIO

from msgspec import structs
from rich.console import Console

from tests.outputs import samples
from whydrift.engine.status import OpenIncident, Status, Totals
from whydrift.privacy.policy import Policy
from whydrift.terminal.summary import Summary


def incident(number, severity, kind, **more):
    return samples.incident(number, severity=severity, kind=kind, where={}, evidence={}, **more)


def printed(events, still_open=(), checked=100):
    summary, console = Summary(), Console(file=StringIO(), width=120)
    summary.add(events)
    totals, incidents = Totals(100, checked), tuple(map(OpenIncident, still_open))
    summary.print(console, Status("flights", totals, None, Policy(), 0.001, 1, incidents=incidents))
    return console.file.getvalue()


def test_critical_incidents_are_counted_apart_and_come_before_any_number_of_warnings():
    warnings = [incident(number, "warning", "distribution") for number in range(12)]
    critical = incident(12, "critical", "wrong_type")
    closed = structs.replace(critical, state="closed", resolution="recovered", ended=critical.onset)
    text = printed([samples.window(), *warnings, critical, closed], warnings[:1])
    assert "1 critical incident and 12 warnings (1 still open)." in text
    assert re.findall(r"Incident (\w+) at tuple 9: ([\w, ]+\w)", text) == [
        ("opened", "critical, wrong type"),
        ("closed", "critical, wrong type"),
        *[("opened", "warning, distribution")] * 10,
    ]
    assert "2 more warnings" in text and "last affected at 2013-01-21 10:15:00 UTC" in text


def test_an_incident_is_counted_though_no_tuple_was_checked():
    event = incident(1, "critical", "volume", responsibility=[])
    assert "1 critical incident (1 still open)" in printed([event], [event], checked=0)
