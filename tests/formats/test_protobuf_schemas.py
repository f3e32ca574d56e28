"""Well-known types, values that they can't hold, and registries that keep `.proto` text."""

import errno
import math
import tempfile
from random import Random

import pytest
from google.protobuf import json_format

from tests.decode.paths import slow_messages
from tests.formats.incidents import kinds_of_incident
from tests.messages import decoded, rows_of, settings
from tests.registry import through
from tests.serializers import proto_class
from whydrift.decode.messages import NotNow, open_decoder

IMPORTS = ["any", "duration", "field_mask", "struct", "timestamp", "wrappers"]
PROTO = 'syntax = "proto3"; package shop;'
PROTO += "".join(f'import "google/protobuf/{name}.proto";' for name in IMPORTS)
PROTO += """
message Note { string text = 1; }
message Event {
  enum Size { SMALL = 0; LARGE = 1; }
  double x = 1;
  google.protobuf.Timestamp at = 2;
  google.protobuf.Duration took = 3;
  google.protobuf.Any detail = 4;
  google.protobuf.Struct extra = 5;
  google.protobuf.FieldMask mask = 6;
  google.protobuf.StringValue nick = 7;
  google.protobuf.Int64Value count = 8;
  map<string, Note> notes = 9;
  map<bool, string> flags = 10;
  repeated Size sizes = 11;
  repeated Note lines = 12;
  oneof paid { bytes token = 13; float cash = 14; }
  optional string name = 15;
  repeated fixed64 ids = 16;
  bool gift = 17;
}
"""
NOTE = "type.googleapis.com/shop.Note"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("proto") / "event.proto"
    file.write_text(PROTO)
    return file


@pytest.fixture(scope="module")
def event(file):
    return proto_class(file, "shop.Event")


@pytest.fixture
def keys(file, event):
    options = {"schema_file": file.with_suffix(".desc"), "message": "Event"}
    return {"format": "protobuf", "format_options": options}


def parsed(event, record):
    return json_format.ParseDict(record, event(), descriptor_pool=event.DESCRIPTOR.file.pool)


def test_values_are_those_of_protobufs_json_mapping(event, keys):
    record = {
        "x": 1.5,
        "at": "2024-01-31T10:15:00.250Z",
        "extra": {"a": 1, "b": [2.5, "c", None], "d": {"e": True}, "f": None},
        "mask": "user.firstName,age",
        "nick": "é",
        "count": 0,
        "notes": {"one": {"text": "a"}},
        "flags": {"true": "on"},
        "sizes": ["LARGE", "SMALL", 7],
        "lines": [{"text": ""}],
        "token": "AP8=",
        "ids": [1, str(2**63 + 1)],
        "gift": False,
    }
    details = [{"@type": NOTE, "text": "b"}, {}]
    details += [{"@type": "type.googleapis.com/google.protobuf.BoolValue", "value": True}]
    records = [record | {"detail": detail} for detail in details]
    payloads = [parsed(event, each).SerializeToString() for each in records]
    assert rows_of(decoded(payloads, **keys)) == rows_of(decoded(records))


@pytest.mark.parametrize("choices", [2, 40])
def test_only_the_fields_that_were_sent_count_however_many_might_be(tmp_path, choices):
    members = "".join(f"int32 c{n} = {n + 10};" for n in range(choices))
    fields = f"int32 HasField = 1; optional int32 from = 2; oneof one {{ {members} }}"
    (file := tmp_path / "wide.proto").write_text(f'syntax = "proto3"; message Wide {{ {fields} }}')
    wide = proto_class(file, "Wide")
    records = [{"HasField": 0, "c1": 0}, {"HasField": 3, "from": 0, "c0": 5}]
    payloads = [wide(**each).SerializeToString() for each in records]
    keys = {"format": "protobuf", "format_options": {"schema_file": file}}
    assert rows_of(decoded(payloads, **keys)) == rows_of(decoded(records))


def test_a_duration_is_seconds(event, keys):
    spans = [{"seconds": 90, "nanos": 500_000_000}, {"nanos": -250_000_000}, {"seconds": 10**12}]
    batch = decoded([event(took=span).SerializeToString() for span in spans], **keys)
    assert batch.columns["took"].numbers.tolist() == [90.5, -0.25, 1e12]


@pytest.mark.parametrize(
    ("fields", "name", "kept"),
    [
        ({"at": {"seconds": 1706696100_000}}, "at", "1706696100000"),
        ({"at": {"seconds": -(2**63)}}, "at", str(-(2**63))),
        ({"at": {"seconds": 60, "nanos": -1}}, "at", "60.-00000001"),
        ({"detail": {"type_url": "a/b.New", "value": b"\1"}}, "detail.@type", "a/b.New"),
        ({"detail": {"type_url": NOTE, "value": b"\xff"}}, "detail.@type", f"{NOTE} (unreadable)"),
        ({"mask": {"paths": ["Not_snake_"]}}, "mask", "NotSnake"),
    ],
)
def test_an_odd_value_is_kept_as_text(event, keys, fields, name, kept):
    payloads = [event(x=1, **fields).SerializeToString()]
    [row] = rows_of(decoded(payloads, **keys))
    assert (row["x"], row[name]) == (1, kept)
    [row] = rows_of(decoded(payloads, attributes={"ignore": list(fields)}, **keys))
    assert name not in row


def test_a_bad_character_or_an_infinite_value_loses_no_tuple(event, keys):
    message = event(name="Z?rich", nick={"value": "Z?rich"})
    message.extra["far"] = math.inf
    [row] = rows_of(decoded([message.SerializeToString().replace(b"?", b"\xfc")], **keys))
    assert (row["name"], row["nick"], row["extra.far"]) == ("Z\ufffdrich", "Z\ufffdrich", math.inf)


def test_an_endless_chain_of_anys_is_cut(event, keys):
    payload = b""
    for _ in range(2000):
        payload = event(detail={"type_url": "a/shop.Event", "value": payload}).SerializeToString()
    [row] = rows_of(decoded([payload], **keys))
    assert row["detail." * 9 + "@type"] == "a/shop.Event (unreadable)"


def test_a_timestamp_that_turns_to_milliseconds_is_blamed(event, keys):
    random = Random(0)

    def payload(n, odd):
        at = {"seconds": (1706696100 + n) * (1000 if odd else 1)}
        return event(x=random.gauss(0, 1), at=at).SerializeToString()

    assert kinds_of_incident(payload, **keys) == {"at": "format"}


def test_a_registry_may_answer_with_proto_text(registry, tmp_path):
    texts = {
        "geo/point.proto": 'syntax = "proto3"; package geo; message Point { double lat = 1; }',
        "stop.proto": 'syntax = "proto3"; import "geo/point.proto";'
        "message Stop { geo.Point at = 1; }",
        "trip.proto": 'syntax = "proto3"; import "stop.proto";'
        'import "google/protobuf/duration.proto";'
        "message Other {} message Trip { Stop to = 1; google.protobuf.Duration took = 2; }",
    }
    (tmp_path / "geo").mkdir()
    before = {}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        subject = name.replace("/", ".")
        header = registry.register(subject, text, before, "PROTOBUF")
        before = {name: subject}
    trip = proto_class(tmp_path / "trip.proto", "Trip")(to={"at": {"lat": 47}}, took={"seconds": 9})
    payload = header + b"\2\2" + trip.SerializeToString()
    batch = decoded([payload], **through(registry, "protobuf"))
    assert rows_of(batch) == [{"to.at.lat": 47, "took": 9}]


def test_a_full_disk_delays_proto_text_and_rejects_nothing(registry, topic, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    text = 'syntax = "proto3"; message Count { int32 n = 1; }'
    payloads = [registry.register(topic, text, kind="PROTOBUF") + b"\0\x08\3"]
    decoder = open_decoder(settings(**through(registry, "protobuf")))
    with monkeypatch.context() as patch, pytest.raises(NotNow, match="No space"):
        patch.setattr(tempfile, "mkdtemp", full)
        decoded(payloads, decoder=decoder)
    assert rows_of(decoded(payloads, decoder=decoder)) == [{"n": 3}]


def test_debeziums_decimals_are_numbers_and_its_days_are_dates(tmp_path):
    (tmp_path / "row.proto").write_text("""
        syntax = "proto3";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message Value {
          confluent.type.Decimal price = 1;
          VariableScaleDecimal rate = 2;
          int32 sold = 3 [(confluent.field_meta) = {
            params: [{key: "connect.name", value: "io.debezium.time.Date"}]
          }];
          message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
        }""")
    price, rate, sold = b"\n\6\n\2\4\xe2\x18\2", b"\x12\6\x08\3\x12\2\4\xe2", b"\x18\xa9\x9a\1"
    keys = {"format": "protobuf", "format_options": {"schema_file": tmp_path / "row.proto"}}
    batch = decoded([price + rate + sold], event_time="sold", **keys)
    assert rows_of(batch) == [{"price": 12.5, "rate": 1.25, "sold": "2024-01-31"}]
    assert batch.time.tolist() == [19753 * 86400]


def test_usual_messages_take_the_fast_path_to_the_same_rows(event, keys, monkeypatch):
    random = Random(0)
    choices = {
        "x": [1.5, 1e300, "NaN"],
        "at": ["2024-01-31T10:15:00.250Z"],
        "count": [0, 2**53 + 1, 10**15],
        "notes": [{"one": {"text": "a"}}],
        "sizes": [["LARGE", 7]],
        "lines": [[{"text": ""}, {"text": "é"}]],
        "cash": [0.07],
        "name": ["", "Ada"],
        "ids": [[1, 2]],
        "gift": [True],
    }
    records = [
        {name: random.choice(values) for name, values in choices.items() if random.random() < 0.5}
        for _ in range(600)
    ]
    payloads = [parsed(event, each).SerializeToString() for each in records]
    slowly = rows_of(decoded(payloads, 600, **keys))
    slow = slow_messages(monkeypatch)
    assert rows_of(decoded(payloads, 100, **keys)) == slowly
    assert len(slow) < 300
