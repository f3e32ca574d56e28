import json
import sys
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from tests.decode.items import with_all_items
from tests.messages import decoded, rows_of, settings
from tests.registry import through
from tests.serializers import (
    avro_file,
    avro_record,
    bare_avro,
    framed_avro,
    framed_protobuf,
    proto_class,
)
from whydrift.config.load import config_from
from whydrift.decode.messages import open_decoder
from whydrift.errors import UsageError

POINT = avro_record("Point", x="double", kind="string")
PROTO = """
syntax = "proto3";
package shop;
import "place.proto";
import "google/protobuf/timestamp.proto";
message Other { message Deep { int32 n = 9; } }
message Order {
  enum Size { SMALL = 0; LARGE = 1; }
  int64 count = 1;
  optional double tip = 2;
  Size size = 3;
  Place place = 4;
  google.protobuf.Timestamp at = 5;
  repeated float taste = 6;
}
"""
ORDER = {"count": 3, "size": "LARGE", "place": {"city": "Bern"}, "taste": [1, 2.5]}
ORDER_ROW = {"count": 3, "size": "LARGE", "place.city": "Bern", "taste": "[1.0, 2.5]"}


@pytest.fixture
def proto(tmp_path):
    (tmp_path / "place.proto").write_text('syntax = "proto3"; message Place { string city = 1; }')
    (tmp_path / "order.proto").write_text(PROTO)
    return tmp_path / "order.proto"


def test_avros_logical_types_are_numbers_and_times(tmp_path):
    cost = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    at = {"type": "long", "logicalType": "timestamp-millis"}
    schema = avro_record("Sale", cost=cost, at=at, point=["null", POINT])
    moment = datetime(2024, 1, 31, tzinfo=UTC)
    record = {"cost": Decimal("12.50"), "at": moment, "point": {"x": 1, "kind": "a"}}
    batch = decoded([bare_avro(schema, record)], event_time="at", **avro_file(tmp_path, schema))
    assert rows_of(batch) == [
        {"cost": 12.5, "at": moment.isoformat(), "point.x": 1, "point.kind": "a"}
    ]
    assert batch.time.tolist() == [moment.timestamp()]


def test_avro_and_protobuf_give_the_lists_ids_and_floats_that_json_does(tmp_path):
    order = {"id": 2**62 + 1, "rate": 0.07, "items": [{"sku": 10**15 + 1, "tax": 0.19}] * 2}
    line = avro_record("Line", sku="long", tax=["null", "float"])
    schema = avro_record("Order", id="long", rate="float", items={"type": "array", "items": line})
    (tmp_path / "a.proto").write_text(
        'syntax = "proto3"; message Order { message Line { int64 sku = 1; float tax = 2; }'
        "uint64 id = 1; float rate = 2; repeated Line items = 3; }"
    )
    payload = proto_class(tmp_path / "a.proto", "Order")(**order).SerializeToString()
    options = {"schema_file": tmp_path / "a.proto"}
    expected = {
        "id": "4611686018427387905",
        "rate": 0.07,
        "items[]": 2,
        "items[].sku": ["1000000000000001"] * 2,
        "items[].tax": [0.19] * 2,
    }
    for batch in (
        decoded([bare_avro(schema, order)], **avro_file(tmp_path, schema)),
        decoded([payload], format="protobuf", format_options=options),
    ):
        assert with_all_items(batch) == [expected]


def test_protobufs_vectors_of_any_length_are_those_of_json(tmp_path):
    (file := tmp_path / "a.proto").write_text(
        'syntax = "proto3"; message Doc { repeated float a = 1; repeated double b = 2; }'
    )
    lists = [[0.07, 1e-30, 3e38], [0.1, 0.2, 0.3], [0.19], []] * 20
    docs = [{"a": each, "b": each} for each in lists]
    payloads = [proto_class(file, "Doc")(**doc).SerializeToString() for doc in docs]
    batch = decoded(payloads, 40, format="protobuf", format_options={"schema_file": file})
    assert batch.columns["a"].vectors.shape == (80, 3)
    assert rows_of(batch) == rows_of(decoded(docs, 40))


def test_avros_uuid_is_the_same_in_capitals(tmp_path):
    schema = avro_record("Doc", id={"type": "string", "logicalType": "uuid"})
    usual = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
    payloads = [bare_avro(schema, {"id": each}) for each in (usual, usual.upper())]
    assert rows_of(decoded(payloads, **avro_file(tmp_path, schema))) == [{"id": usual}] * 2


def test_avro_with_the_wrong_schema_or_a_header_is_rejected_and_not_garbage(tmp_path):
    schema = avro_record("Two", x="double", y="double")
    body = bare_avro(schema, {"x": 0.1, "y": 0.2})
    batch = decoded([b"\0\0\0\0\1" + body, body + body, body[:9]], **avro_file(tmp_path, schema))
    assert (len(batch), len(batch.rejected)) == (0, 3)
    assert "give registry" in batch.rejected[0].detail


def test_an_endless_chain_of_avro_records_is_refused(tmp_path):
    keys = avro_file(tmp_path, avro_record("Link", n="int", next=["null", "Link"]))
    batch = decoded([b"\2\2" * 1_000_000 + b"\2\0", b"\2\2\4\0"], **keys)
    assert [rejection.reason for rejection in batch.rejected] == ["too_deep"]
    assert rows_of(batch) == [{"n": 1, "next.n": 2}]


def test_an_avro_schema_may_refer_to_another(registry):
    registry.client().register_schema("point", Schema(json.dumps(POINT), "AVRO"))
    text = json.dumps(avro_record("Trip", start="Point", end="Point"))
    schema = Schema(text, "AVRO", [SchemaReference("Point", "point", 1)])
    trip = {"start": {"x": 1, "kind": "a"}, "end": {"x": 2, "kind": "b"}}
    [row] = rows_of(decoded(framed_avro(registry, schema, [trip]), **through(registry, "avro")))
    assert row == {"start.x": 1, "start.kind": "a", "end.x": 2, "end.kind": "b"}


@pytest.mark.parametrize("suffix", [".proto", ".desc"])
def test_protobuf_from_a_file_keeps_zeros_and_absences_apart(proto, suffix):
    order, deep = proto_class(proto, "shop.Order"), proto_class(proto, "shop.Other.Deep")
    messages = [order(**ORDER), order(tip=0, at={"seconds": 60}), deep(n=1)]
    payloads = [message.SerializeToString() for message in messages]
    options = {"schema_file": proto.with_suffix(suffix), "message": "shop.Order"}
    batch = decoded(
        [*payloads, b"\0\0\0\0\1\0" + payloads[0]], format="protobuf", format_options=options
    )
    second = {"count": 0, "tip": 0, "size": "SMALL", "at": "1970-01-01T00:01:00Z", "taste": "[]"}
    assert rows_of(batch) == [ORDER_ROW, second | {"taste[]": 0}]
    assert "none of this schema's fields" in batch.rejected[0].detail
    assert "give registry" in batch.rejected[1].detail


def test_protobuf_through_a_registry_follows_imports_indexes_and_evolution(registry, proto):
    payloads = framed_protobuf(registry, proto_class(proto, "shop.Order"), [ORDER])
    payloads += framed_protobuf(registry, proto_class(proto, "shop.Other.Deep"), [{"n": 4}])
    proto.write_text(PROTO.replace("int64 count = 1;", "int64 count = 1; bool gift = 7;"))
    payloads += framed_protobuf(
        registry, proto_class(proto, "shop.Order"), [ORDER | {"gift": True}]
    )
    rows = rows_of(decoded(payloads, **through(registry, "protobuf")))
    assert rows == [ORDER_ROW, {"n": 4}, ORDER_ROW | {"gift": "true"}]


def test_arbitrary_bytes_are_all_accounted_for(registry, proto):
    random = Random(0)
    for name, [good] in {
        "avro": framed_avro(registry, POINT, [{"x": 1, "kind": "a"}]),
        "protobuf": framed_protobuf(registry, proto_class(proto, "shop.Order"), [ORDER]),
    }.items():
        cuts = [random.randrange(5, len(good)) for _ in range(1000)]
        batch = decoded(
            [good[:n] + random.randbytes(n % 9) for n in cuts], **through(registry, name)
        )
        assert len(batch) + len(batch.rejected) == 1000
        assert not any("raised" in rejection.detail for rejection in batch.rejected)


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("protobuf", "order.proto", "set format_options.message to one of .*Other, Order"),
        ("protobuf", "bad.proto", "can't be compiled: .*bad.proto:1"),
        ("protobuf", "none.proto", "can't read"),
        ("avro", "order.proto", "not an Avro schema"),
    ],
)
def test_a_wrong_schema_file_is_named(proto, name, file, cause):
    proto.with_name("bad.proto").write_text("message {")
    with pytest.raises(UsageError, match=cause):
        open_decoder(settings(format=name, format_options={"schema_file": proto.with_name(file)}))


@pytest.mark.parametrize(
    ("name", "library"), [("avro", "fastavro"), ("protobuf", "google.protobuf")]
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"whydrift_plugins.formats.{name}", raising=False)
    keys = {
        "kafka": {"bootstrap_servers": "localhost"},
        "monitors": [{"topic": "t", "format": name}],
    }
    with pytest.raises(UsageError, match=rf"pip install '\.\[{name}\]'"):
        config_from(keys, tmp_path)
