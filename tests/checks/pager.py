"""A parcel stream with a clock, and short ways to read its incidents."""

import numpy as np

from tests.streams import NOON, batch, feed, monitor, of_type, parcels

DAY = 86_400


def timed(frame, gap, start=0):
    """One tuple every `gap` seconds. start: how many came before."""
    return batch(frame, NOON + gap * (start + np.arange(len(frame))), start)


def incidents(events, state="opened", severity="critical"):
    found = of_type(events, "incident")
    return [each for each in found if (each["state"], each["severity"]) == (state, severity)]


def named(event):
    return [part["attribute"] for part in event["responsibility"]]


def gist(events):
    return [(each["kind"], named(each), each["where"]) for each in incidents(events)]


class Stream:
    """A monitor at default settings, and the parcels that go through it."""

    def __init__(self, gap=1.0, **settings):
        self.engine, self.gap, self.seen = monitor(**settings), gap, 0

    def send(self, size, fault=None):
        frame = parcels(size, seed=self.seen)
        frame = frame if fault is None else fault(frame)
        rows, self.seen = timed(frame, self.gap, self.seen), self.seen + len(frame)
        return feed(self.engine, rows, now=rows.time[-1])

    def change(self, change):
        return self.engine.change(change, NOON + self.gap * self.seen)


def in_cents(frame):
    return frame.assign(total=frame.total * 100)


def no_hours(frame):
    return frame.assign(hours=np.nan)
