import numpy as np
import pandas as pd

from tests.checks.pager import DAY, Stream, gist, incidents
from tests.streams import NOON, batch, feed, monitor, parcels


def shop(days, seed=0):
    """Arrival times: nights have a tenth of the day's pace, and weekends half of a weekday's."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(0, days * DAY, days * 2500))
    pace = (0.55 + 0.45 * np.cos(2 * np.pi * times / DAY)) * np.where(times // DAY % 7 > 4, 0.5, 1)
    return times[rng.random(len(times)) < pace]


def test_nights_and_weekends_are_quiet_and_a_lost_share_of_the_volume_is_not():
    times = shop(26)
    lost = (times > 22 * DAY) & (times < 23.5 * DAY) & (np.arange(len(times)) % 4 > 0)
    events = feed(monitor(), batch(parcels((~lost).sum()), NOON + times[~lost]))
    assert gist(events) == [("volume", [], {})]
    (opened,), (closed,) = incidents(events), incidents(events, "closed")
    assert 0 < pd.Timestamp(opened["timestamp"]).timestamp() - NOON - 22 * DAY < 4 * 3600
    assert closed["resolution"] == "recovered"


def test_silence_pages_with_no_further_tuple_and_closes_when_they_are_back():
    stream = Stream(gap=0.2)
    assert not incidents(stream.send(12_000) + stream.engine.wait(5))
    assert gist(stream.engine.wait(115)) == [("volume", [], {})]
    stream.seen += 600
    assert incidents(stream.send(2000), "closed")[0]["resolution"] == "recovered"


def test_a_subgroup_that_goes_silent_is_named():
    stream = Stream(gap=30)
    stream.send(26_000)
    frame = parcels(3000, 1)
    times = NOON + 30 * (stream.seen + np.arange(3000))
    left = (frame.region != "south").to_numpy()
    (opened,) = incidents(feed(stream.engine, batch(frame[left], times[left], stream.seen)))
    assert (opened["kind"], opened["where"]) == ("volume", {"region": "south"})
    frame = frame.assign(hours=frame.hours + 0.01)
    renamed = frame.assign(service=frame.service.replace("post", "mail"))[left]
    later = feed(stream.engine, batch(renamed, times[left] + 30 * 3000, stream.seen + 3000))
    assert gist(later) == [("renamed", ["service"], {})]


def test_whole_messages_that_come_twice_page():
    stream = Stream()
    events = stream.send(5000) + stream.send(500, lambda f: f.loc[f.index.repeat(2)])
    assert gist(events) == [("duplicates", [], {})]
    assert incidents(stream.send(1000), "closed")[0]["resolution"] == "recovered"


def test_an_id_that_never_repeated_pages_when_it_does():
    stream = Stream()

    def numbered(step):
        return lambda f: f.assign(parcel_id=[f"p{stream.seen + i // step}" for i in f.index])

    assert not incidents(stream.send(8000, numbered(1)))
    (opened,) = incidents(stream.send(1000, numbered(2)))
    assert (opened["kind"], opened["evidence"]["partner"]) == ("duplicates", "parcel_id")


def test_duplicates_page_on_a_busy_topic_whose_tuples_are_sampled():
    stream = Stream(gap=1 / 5000)
    events = stream.send(60_000) + stream.send(20_000, lambda f: f.loc[f.index.repeat(2)])
    assert gist(events) == [("duplicates", [], {})]
