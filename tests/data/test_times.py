import math
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest

from whydrift.data.batch import Column
from whydrift.data.times import seconds

ZONES = ["", "Z", "+00:00", "-05:00", "+0530", "+02", "+02:00:30"]


def read(texts):
    return seconds(Column(texts=np.array(texts, object)), len(texts)).tolist()


def by_python(text):
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


@pytest.mark.parametrize("zone", ZONES)
def test_a_time_is_read_as_python_reads_it_alone_or_among_others(zone):
    rng = Random(0)
    moments = [datetime(2024, 1, 1) + timedelta(seconds=rng.uniform(0, 1e8)) for _ in range(200)]
    local = [f"{each.isoformat(rng.choice('T '), 'microseconds')}789" for each in moments]
    texts = [text[: rng.choice([19, 21, 23, 26, 29])] + zone for text in local]
    expected = list(map(by_python, texts))
    assert read(texts) == expected
    assert [read([text])[0] for text in texts] == expected
    for other in ZONES:
        odd = f"2024-10-27T01:30:00{other}"
        assert read([*texts, odd]) == [*expected, by_python(odd)]


@pytest.mark.parametrize(
    "odd", ["2024-02-30T10:00:00Z", "nowZ", "2024-01-31T10:00:00Z\n2024-01-31T11:00:00Z", "", None]
)
def test_a_text_that_is_no_time_costs_its_neighbours_nothing(odd):
    first, last = "2024-01-31T09:00:00Z", "2024-01-31T12:00:00"
    found = read([first, odd, last])
    assert math.isnan(found[1])
    assert found[::2] == [by_python(first), by_python(last)]
