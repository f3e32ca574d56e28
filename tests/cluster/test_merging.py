"""Panes of replicas with unlike shares of a keyed topic add up to the topic. No broker."""

import numpy as np
import pytest
from msgspec import to_builtins

from tests.streams import NOON, batch, monitor, of_type, parcels
from whydrift.engine.scorer import Scorer
from whydrift.privacy.policy import Secrets
from whydrift.windows.assigner import shipping_ends


def test_a_gap_that_is_shorter_than_the_panes_is_the_only_volume_incident():
    frame, places = parcels(4000), np.arange(4000)
    rows = batch(frame, NOON + 2.0 * places + 150 * (places >= 3200))
    merger, panes = monitor(parcels(1000, 1)), []
    events = merger.start()
    for own in frame.groupby("service").indices.values():
        replica, share = Scorer(merger.settings), rows.take(own)
        replica.use(merger.status().reference, merger.settings, Secrets())
        panes += replica.check(share, shipping_ends(share.time, None))[1]
    for pane in sorted(panes, key=lambda pane: pane.time):
        events += to_builtins(merger.engine.absorb(pane))
    opened, closed = of_type(events, "incident")
    assert (opened["kind"], opened["where"], closed["resolution"]) == ("volume", {}, "recovered")
    assert opened["onset"]["tuples_seen"] == pytest.approx(3200, abs=62)
