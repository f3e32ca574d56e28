"""The streams and settings behind the stored fixtures. Like the fixtures, they never change."""

import json
from dataclasses import dataclass, field

import numpy as np

from whydrift.data.batch import Batch, Column

EPOCH = 1_700_000_000.0
SHORT = {"reference": {"warmup": 1000}, "window": {"size": 200}, "exemplars": {"every": 5}}


def parcels(start, size, unit=1.0):
    random = np.random.default_rng(start)
    weight = random.integers(10, 200, size) / 10
    columns = {
        "weight": Column(weight),
        "price": Column((unit * (5 + 2 * weight + random.normal(0, 0.5, size))).round(1)),
        "depot": Column(texts=random.choice(["north", "south"], size).astype(object)),
    }
    return Batch.of(columns, size, start)


def messages(start, size, unit=1.0):
    columns = parcels(start, size, unit).columns
    values = [columns["weight"].numbers, columns["price"].numbers, columns["depot"].texts]
    rows = zip(range(start, start + size), *(each.tolist() for each in values), strict=True)
    return [json.dumps(dict(zip(("id", *columns), row, strict=True))).encode() for row in rows]


@dataclass(frozen=True)
class Scenario:
    """steady and broken: the tuples before the checkpoint, the latter at thrice the price."""

    keys: dict = field(default_factory=dict)
    steady: int = 1500
    broken: int = 0
    timed: bool = False
    vectors: bool = False
    from_file: bool = False
    accepted: int = 0
    """How many more broken tuples came after an `accept`."""

    @property
    def seen(self):
        return self.steady + self.broken + self.accepted

    def rows(self, start, size, unit=1.0):
        rows = parcels(start, size, unit)
        columns = dict(rows.columns)
        if self.vectors:
            noise = np.random.default_rng(start + 1).normal(size=(size, 2))
            columns["photo"] = Column(vectors=(noise @ np.arange(12).reshape(2, 6)).astype("f4"))
        time = EPOCH + 2.0 * rows.offset if self.timed else rows.time
        return Batch(columns, rows.partition, rows.offset, time)


WEBHOOK = {"type": "webhook", "url": "http://127.0.0.1:9/", "values": True}
SCENARIOS = {
    "warm-up": Scenario(steady=700),
    "file-on-trial": Scenario({"window": {"size": 200}}, steady=100, from_file=True),
    "event-time": Scenario(SHORT | {"window": {"size": "10m"}}, steady=1700, timed=True),
    "segments": Scenario(SHORT | {"segment_by": "depot"}, broken=1000),
    "vectors": Scenario(SHORT, vectors=True),
    "extune": Scenario(SHORT | {"method": "extune"}, broken=1000),
    "open-incident": Scenario(SHORT, broken=1000, timed=True),
    "accepted": Scenario(SHORT, broken=900, accepted=50),
    "outbox": Scenario(SHORT | {"outputs": [WEBHOOK]}, broken=1000),
}
CLUSTER = SHORT | {"cluster": True, "checkpoint_every": "1h"}
