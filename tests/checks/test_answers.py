from functools import cache

import pytest

from tests.checks.pager import Stream, gist, in_cents, incidents, named, no_hours
from tests.streams import of_type, restored
from whydrift.commands import AnswerIncident
from whydrift.errors import UsageError
from whydrift.settings.monitor import MonitorSettings

IN_CENTS = [("scaled", ["total"], {})]


@cache
def paged():
    stream = Stream(gap=10)
    (opened,) = incidents(stream.send(12_000) + stream.send(1500, in_cents))
    return stream.engine.dump(), stream.seen, opened["incident"]


@pytest.fixture
def stream():
    stream = Stream(gap=10)
    stream.engine, stream.seen = restored(paged()[0], stream.engine.settings), paged()[1]
    return stream


def answer(stream, what, seconds=0):
    return stream.change(AnswerIncident(paged()[2], what, seconds))


def resolutions(events):
    return [each["resolution"] for each in incidents(events, "closed")]


def test_an_accepted_change_is_normal_and_the_monitor_is_not_blind(stream):
    assert resolutions(answer(stream, "accept")) == ["accepted"]
    assert answer(stream, "accept") == []
    events = stream.send(200, lambda frame: no_hours(in_cents(frame)))
    assert gist(events) == [("missing", ["hours"], {})]
    later = stream.send(12_000, in_cents)
    assert not incidents(later)
    assert len(of_type(later, "tuple")) < 120


def test_an_accept_can_be_undone(stream):
    answer(stream, "accept")
    stream.send(500, in_cents)
    answer(stream, "undo")
    assert gist(stream.send(500, in_cents)) == IN_CENTS


def test_the_like_of_a_dismissed_incident_does_not_page_but_another_fault_does(stream):
    assert resolutions(answer(stream, "dismiss")) == ["dismissed"]
    assert not incidents(stream.send(1000) + stream.send(500, in_cents) + stream.send(1000))
    assert gist(stream.send(500, no_hours)) == [("missing", ["hours"], {})]


def test_a_dismissal_can_be_undone(stream):
    answer(stream, "dismiss")
    assert gist(answer(stream, "undo")) == IN_CENTS


def test_a_snooze_runs_out(stream):
    assert answer(stream, "snooze", 3600)
    assert answer(stream, "snooze", 3600) == []
    stream.send(300, in_cents)
    assert stream.engine.status().incidents[0].snoozed_until
    stream.send(100, in_cents)
    assert stream.engine.status().incidents[0].snoozed_until is None


def test_every_answer_is_confirmed_however_many_there_are(stream):
    ids = {answer(stream, "snooze", 60 + number)[0]["id"] for number in range(150)}
    assert len(ids) == 150


def test_an_unknown_incident_is_refused(stream):
    with pytest.raises(UsageError, match="no incident has the id 'nope'"):
        stream.change(AnswerIncident("nope", "accept"))


def test_muting_does_not_claim_a_recovery(stream):
    stream.engine.reconfigure(MonitorSettings(attributes={"mute": ["total"]}))
    events = stream.send(2000, in_cents)
    assert resolutions(events) == ["muted"]
    assert not incidents(events)


def test_rolling_accepts_only_what_it_has_announced():
    stream = Stream(gap=10, learning="rolling")
    events = of_type(stream.send(12_000) + stream.send(14_000, in_cents), "incident")
    told = [(each["state"], each.get("resolution"), named(each)) for each in events]
    assert told == [("opened", None, ["total"]), ("closed", "accepted", ["total"])]
