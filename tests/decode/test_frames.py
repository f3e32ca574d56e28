"""Frames and Python records are read in bulk, to the same effect as value by value."""

import math
from datetime import date
from decimal import Decimal
from enum import Enum
from random import Random
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.decode.items import with_all_items
from tests.decode.paths import slow_messages
from tests.decode.test_lists import arbitrary_orders
from tests.messages import settings
from whydrift.decode import limits
from whydrift.decode.frames import from_frame
from whydrift.errors import UsageError

ORDERS = [
    {"n": n, "town": f"t{n % 7}", "at": {"x": n / 3}, "items": [{"sku": "a", "count": n}] * (n % 3)}
    for n in range(2000)
]


def one_by_one(monkeypatch, *given):
    with monkeypatch.context() as patch:
        patch.setattr("whydrift.decode.nested._FEWEST_SHAPED", math.inf)
        return with_all_items(from_frame(*given))


@pytest.mark.parametrize("seed", range(4))
def test_a_shape_changes_no_value(seed, monkeypatch):
    records = list(arbitrary_orders(Random(seed), 800))
    keys = settings(attributes={"ignore": ["items.card"]})
    expected = one_by_one(monkeypatch, records, keys)
    monkeypatch.setattr("whydrift.decode.nested._AT_A_TIME", 2)
    monkeypatch.setattr("whydrift.decode.nested._FAILURES", math.inf)
    slow = slow_messages(monkeypatch)
    assert with_all_items(from_frame(records, keys)) == expected
    assert len(slow) < 700


@pytest.mark.parametrize("place", [5, 1500])
@pytest.mark.parametrize(
    "odd",
    [
        np.str_("new"),
        np.float32(0.07),
        np.array([1.5, 2]),
        Decimal(10**17),
        date(2024, 1, 31),
        True,
    ],
    ids=repr,
)
def test_another_librarys_value_is_read_as_it_would_be_alone(odd, place, monkeypatch):
    for change in ({"n": odd}, {"town": odd}, {"at": odd}, {"items": [{"sku": odd}]}):
        records = [*ORDERS[:place], ORDERS[place] | change, *ORDERS[place + 1 :]]
        found, expected = with_all_items(from_frame(records)), one_by_one(monkeypatch, records)
        assert repr(found[place]) == repr(expected[place])
        assert found == expected


Size = Enum("Size", {"SMALL": "t1"}, type=str)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (10**17, Decimal(10**17 + 1)),
        (["a"], {"a"}),
        ([1, 2], frozenset([1, 2])),
        ([1.5, 2], [Decimal("1.5"), Decimal(2)]),
        ({}, np.float64(3)),
        ({"x": 1}, MappingProxyType({"x": 1})),
        ("t1", Size.SMALL),
    ],
    ids=repr,
)
def test_a_value_that_json_lacks_is_read_alike_in_the_first_rows_and_the_last(
    usual, odd, monkeypatch
):
    for values in ([odd] * 700, [usual] * 699 + [odd]):
        records = [{"v": value, "items": [{"w": value}]} for value in values]
        assert with_all_items(from_frame(records)) == one_by_one(monkeypatch, records)


def test_a_set_is_spelt_the_same_in_every_process():
    texts = from_frame([{"tags": set("whydrift")}]).columns["tags"].texts
    assert texts.tolist() == ["{'d', 'f', 'h', 'i', 'r', 't', 'w', 'y'}"]


def test_long_decimal_ids_in_a_list_keep_their_digits():
    ids = [10**17 + n for n in range(700)]
    table = pa.table({"items": [[{"id": Decimal(each)}] for each in ids]})
    assert from_frame(table).columns["items[].id"].texts.tolist() == list(map(str, ids))


def test_usual_records_take_no_slow_path_even_as_pandas_reads_them_from_parquet(monkeypatch):
    expected, slow = one_by_one(monkeypatch, ORDERS), slow_messages(monkeypatch)
    assert with_all_items(from_frame(ORDERS)) == expected
    frame = pd.DataFrame([row | {"items": np.array(row["items"], object)} for row in ORDERS])
    assert with_all_items(from_frame(frame)) == expected
    assert len(slow) == 3 * 100


def test_the_limit_on_fields_counts_all_of_the_records():
    with pytest.raises(UsageError, match="attributes"):
        from_frame([{f"key{n}": 1} for n in range(limits.MAX_FIELDS + 1)])


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_a_column_of_times_is_read_as_its_datetimes_would_be(unit, zone):
    counts = np.random.default_rng(0).integers(-(10**9), 4 * 10**9, 100).tolist()
    times = pa.array([None, 0, 10**6, *counts], pa.timestamp(unit, zone))
    table = pa.table({"at": times, "on": times.cast(pa.date32())})
    assert with_all_items(from_frame(table)) == with_all_items(from_frame(table.to_pylist()))


def test_vectors_are_the_same_as_lists_as_arrays_and_in_arrow():
    lists = [[0.07, 2.0], None, [1e300, None], [1.0, 2.0, 3.0], [], [None, None], [4.0, 5.0]]
    expected = with_all_items(from_frame([{"v": each} for each in lists]))
    assert expected[0] == {"v": "[0.07000000029802322, 2.0]"}
    table = pa.table({"v": lists})
    assert with_all_items(from_frame(table)) == expected
    assert with_all_items(from_frame(table.to_pandas())) == expected
