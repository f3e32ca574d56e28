"""The tuples that the speed benchmarks read: plain numbers, real flights, and nested orders."""

import time
import uuid
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import cycle, islice

import numpy as np
import pandas as pd

from benchmarks.speed_formats import encoder
from tests.streams import flights

WARMUP = 12_000
PER_SECOND = 20_000
_DISTINCT = 200_000
_DISTINCT_ORDERS = 100_000


def numbers(size, width=20, seed=0):
    """Heavy-tailed, in twelve regimes, so that the invariants are about as costly as they get."""
    shapes, rng = np.random.default_rng(width), np.random.default_rng(seed)
    rows = rng.normal(size=(size, width)) / np.sqrt(rng.chisquare(8, (size, 1)) / 8)
    regime = rng.integers(12, size=size)
    for index in range(12):
        mixing = shapes.normal(size=(width, width)) * np.geomspace(1, 0.02, width)[:, None]
        rows[regime == index] = rows[regime == index] @ mixing + shapes.normal(0, 3, width)
    return rows.round(4)


def orders(size):
    """Each has two ids, two times, two inner objects, and a list of about 2.5 items."""
    rng = np.random.default_rng(0)
    prices = rng.lognormal(2.8, 0.8, 400).round(2).tolist()
    fares = {"post": 3.9, "express": 9.9, "pickup": 0.0}

    def iso(seconds):
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"

    def order(number):
        skus = (rng.random(min(rng.geometric(0.4), 12)) ** 2 * len(prices)).astype(int).tolist()
        items = [
            {"sku": f"SKU-{sku:04}", "quantity": int(rng.geometric(0.6)), "price": prices[sku]}
            for sku in skus
        ]
        method, created = list(fares)[int(rng.random() ** 2 * 3)], 1_772_409_600 + 9.013 * number
        goods = sum(item["quantity"] * item["price"] for item in items)
        return {
            "order_id": str(uuid.UUID(bytes=rng.bytes(16), version=4)),
            "created_at": iso(created),
            "paid_at": iso(created + rng.gamma(3, 20)),
            "customer": {
                "id": int(rng.integers(10**6, 10**7)),
                "country": ("DE", "FR", "NL", "ES", "IT", "PL")[int(rng.random() ** 2 * 6)],
            },
            "items": items,
            "shipping": {"method": method, "cost": fares[method]},
            "total": round(goods + fares[method], 2),
        }

    return list(map(order, range(size)))


@cache
def records(kind):
    """Distinct tuples to cycle through: "numbers", "flights", "orders", or a "storm" of alerts."""
    if kind == "flights":
        table = flights().convert_dtypes().astype(object)
        return table.where(table.notna(), None).to_dict("records")
    if kind == "orders":
        return orders(_DISTINCT_ORDERS)
    rows = numbers(_DISTINCT)
    rows[:, 7] += 25 * (kind == "storm")
    return [{f"x{i}": value for i, value in enumerate(row)} for row in rows.round(4).tolist()]


def payloads(kind, wire="json"):
    """wire: "json", "avro" or "protobuf"."""
    return list(map(encoder(wire, kind), records(kind)))


def flights_in_order(quarters):
    """The three months of real flights, and the same again every 13 weeks."""
    table = pd.read_csv(files("whydrift.demo") / "flights.csv.gz").convert_dtypes()
    times = pd.to_datetime(table["scheduled_at"])
    later = (times + pd.Timedelta(weeks=13 * quarter) for quarter in range(quarters))
    return pd.concat(table.assign(scheduled_at=t.dt.strftime("%Y-%m-%dT%H:%M:%S")) for t in later)


def fill(broker, topic, kind, count, partitions=4, wire="json", day=None):
    """A slow day, which completes the default warm-up, and then `count` tuples of a busy topic.

    day: another topic, for the slow day. Returns how many tuples there are in all.
    """
    for name in filter(None, (topic, day)):
        broker.create_topic(name, partitions)
    busy = time.time() - count / PER_SECOND - 60
    messages = payloads(kind, wire)
    steady = payloads("numbers") if kind == "storm" else messages
    for name, stream, times in (
        (day or topic, steady[-WARMUP:], np.linspace(busy - 90_000, busy, WARMUP)),
        (topic, islice(cycle(messages), count), busy + np.arange(count) / PER_SECOND),
    ):
        broker.produce(name, stream, partitions=cycle(range(partitions)), times=times)
    return WARMUP + count
