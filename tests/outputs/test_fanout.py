import re

import pytest
from msgspec import to_builtins

from tests.outputs.samples import alert, exemplars, incident, opened
from tests.running import read_events, wait_for
from whydrift.config.load import config_from
from whydrift.errors import UsageError
from whydrift.outputs.cap import Cap
from whydrift.outputs.settings import RateCap
from whydrift_plugins.outputs.file import FileOutput

FILE = {"type": "file", "path": "events.jsonl"}


@pytest.mark.parametrize(
    ("keys", "carried"),
    [
        ({}, {"blamed", "display"}),
        ({"rows": True}, {"blamed", "display", "row", "exemplar"}),
        ({"values": False}, set()),
    ],
)
def test_an_output_carries_only_the_values_that_it_was_asked_to(tmp_path, keys, carried):
    events = [alert(), exemplars(), incident()]
    with opened(tmp_path, FILE | keys) as outputs:
        outputs.add(events)
        assert outputs.flush(30)
    written = (tmp_path / "events.jsonl").read_text()
    assert set(re.findall(r"([a-z]+)-\d", written)) == carried
    assert all("distance" in line for line in written.splitlines())
    assert events == [alert(), exemplars(), incident()], "the page reads the same objects"


def test_each_output_has_its_own_filter_and_cap(tmp_path):
    capped = FILE | {"rate_cap": {"count": 5, "per": "1d"}}
    incidents = {"type": "file", "path": "incidents.jsonl", "events": ["incident"]}
    with opened(tmp_path, capped, incidents) as outputs:
        outputs.add([*map(alert, range(20)), incident()])
        assert outputs.flush(30)
    kinds = [event["type"] for event in read_events(tmp_path / "events.jsonl")]
    assert kinds == ["tuple"] * 5 + ["incident"]
    assert read_events(tmp_path / "incidents.jsonl") == to_builtins([incident()])
    assert outputs.suppressed == {"file": 15, "file-2": 0}


@pytest.mark.parametrize(
    ("severity", "kept"), [(None, [1, 2]), ("critical", [1]), ("warning", [2])]
)
def test_a_severity_filters_incidents_and_nothing_else(tmp_path, severity, kept):
    with opened(tmp_path, FILE | {"severity": severity}) as outputs:
        outputs.add([alert(), incident(1), incident(2, severity="warning")])
        assert outputs.flush(30)
    ids = [event["id"] for event in read_events(tmp_path / "events.jsonl")]
    assert ids == [alert().id, *(incident(number).id for number in kept)]


def test_a_cap_refills_with_time_but_saves_up_no_more_than_one_period():
    cap, storm = Cap(RateCap(count=60, per="1m"), now=0), [alert()] * 1000
    assert [len(cap.admit(storm, now)) for now in (0, 0.5, 10, 10_000)] == [60, 0, 10, 60]


def test_a_plugin_that_raises_holds_the_stream_back_and_loses_nothing(
    tmp_path, monkeypatch, caplog
):
    def refuse(self, events):
        raise ValueError(events)

    with opened(tmp_path, FILE) as outputs:
        with monkeypatch.context() as patch:
            patch.setattr(FileOutput, "add", refuse)
            outputs.add([alert(0)])
            outputs.add([alert(1)])
            assert outputs.backpressure
            assert not outputs.flush(0)
        wait_for(lambda: outputs.flush(1))
        assert not outputs.backpressure
        assert outputs.failures["file"] >= 1
    ids = [event["id"] for event in read_events(tmp_path / "events.jsonl")]
    assert ids == ["flights/0/0", "flights/0/1"]
    assert "ValueError" in caplog.text
    assert "blamed-1" not in caplog.text


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([{"type": "slack"}], "use one of file, kafka, stdout, webhook"),
        ([{"type": "file", "pth": "x"}], r"outputs\[0\].*path"),
        ([FILE | {"name": "a"}, {"type": "stdout", "name": "a"}], "two outputs are called 'a'"),
        ([{"type": "kafka", "topic": "flights"}], "the topic that is watched"),
        ([FILE | {"rows": True, "values": False}], "carries every value"),
        ([FILE | {"severity": "page"}], "critical.*warning"),
        ([FILE | {"severity": "critical", "events": ["tuple"]}], "filters incidents only"),
        ([{"type": "file", "path": "."}], "can't open .*: Is a directory"),
        ([{"type": "webhook"}], "either url or url_file"),
        ([{"type": "webhook", "url_file": "absent"}], "can't read url_file"),
    ],
)
def test_a_wrong_entry_is_named(tmp_path, outputs, message):
    with pytest.raises(UsageError, match=message):
        opened(tmp_path, *outputs)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"type": "file", "path": "."}, "can't write to"),
        ({"type": "file", "path": "whydrift.yaml/events.jsonl"}, "can't write to"),
        ({"type": "webhook", "url_file": "absent"}, "can't read url_file"),
    ],
)
def test_a_file_that_will_not_do_is_found_before_anything_starts(tmp_path, output, message):
    (tmp_path / "whydrift.yaml").touch()
    sound = {"type": "file", "path": "new/events.jsonl"}
    monitor = {"topic": "flights", "outputs": [sound, output]}
    keys = {"kafka": {"bootstrap_servers": "127.0.0.1:9092"}, "monitors": [monitor]}
    first, second = config_from(keys, tmp_path).monitors[0].outputs
    first.check_files()
    with pytest.raises(UsageError, match=message):
        second.check_files()
    assert not (tmp_path / "new").exists()
