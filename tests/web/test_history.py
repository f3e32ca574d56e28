import random

import pytest

from tests.outputs import samples
from whydrift.web.history import (
    INCIDENTS_WITH_ROWS,
    MOST_INCIDENTS,
    MOST_TUPLES,
    RECENT_STEPS,
    History,
)
from whydrift.web.timeline import MOST_POINTS


def blame(attribute):
    return [{"attribute": attribute, "share": 1.0}]


def alert(violation, attribute="a"):
    return samples.alert(violation=violation, responsibility=blame(attribute))


def window(number, drift=False):
    fields = {"alert_ratio": float(drift), "drift": drift, "responsibility": blame(str(drift))}
    return samples.window(number, **fields)


def incident(number, state):
    onset = {"tuples_seen": 0, "timestamp": None}
    return samples.incident(number, state=state, onset=onset, responsibility=blame("a"))


@pytest.mark.parametrize("whole_stream", [False, True])
def test_the_tuples_kept_from_a_storm_are_exactly_the_worst(whole_stream):
    draw, history = random.Random(0), History(whole_stream)
    steps = [[draw.random() for _ in range(draw.randrange(2000))] for _ in range(2 * RECENT_STEPS)]
    for number, violations in enumerate(steps):
        history.add([*map(alert, violations), window(number)])
    counted = [v for step in steps[0 if whole_stream else -RECENT_STEPS :] for v in step]
    kept = [event.violation for event in history.recent_tuples()]
    assert kept == sorted(counted, reverse=True)[:MOST_TUPLES]


def test_a_long_timeline_stays_small_and_loses_no_drift():
    history, windows = History(), 20_000
    history.add([window(number, drift=number == 777) for number in range(windows)])
    points = history.timeline()
    assert len(points) <= 2 * MOST_POINTS
    assert sum(point.windows for point in points) == windows
    assert [point.windows for point in points[-MOST_POINTS:]] == [1] * MOST_POINTS
    (drifted,) = [point for point in points if point.drift]
    assert [part.attribute for part in drifted.responsibility] == ["True"]
    assert drifted.alert_ratio == pytest.approx(1 / drifted.windows)


def test_windows_that_are_judged_again_are_drawn_once():
    history = History()
    history.add([window(number) for number in (1, 2, 3, 4, 3, 4, 5)])
    assert [point.id for point in history.timeline()] == list("12345")


def test_an_incident_shows_its_own_tuples_before_worse_ones_that_are_not_its_doing():
    history = History()
    history.add([alert(0.9, "b"), alert(0.5), window(1), incident(1, "opened")])
    history.add([alert(0.6), window(2)])
    assert [event.violation for event in history.incidents()[0].tuples] == [0.6, 0.5, 0.9]


def test_only_the_latest_incidents_are_kept_and_fewer_with_rows():
    history = History()
    for number in range(2 * MOST_INCIDENTS):
        history.add([incident(number, "opened"), alert(1), window(number)])
        history.add([incident(number, "closed")])
    incidents = history.incidents()
    assert len(incidents) == MOST_INCIDENTS and incidents[0].id == str(2 * MOST_INCIDENTS - 1)
    assert all(held.closed for held in incidents)
    assert sum(bool(held.tuples) for held in incidents) == INCIDENTS_WITH_ROWS
