"""An incident's subgroup, figures and sentence hold no value that the settings hide."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from msgspec import to_builtins

from tests.streams import blamed, feed, monitor, of_type, parcels, restored
from whydrift.privacy.redaction import names_only
from whydrift.settings.monitor import MonitorSettings

MARK = re.compile(r"zqx|(?<![\d.])86,?4\d\d")
SHORT = {"reference": {"warmup": 2000}, "window": {"size": 400}, "exemplars": {"every": 1000}}
HIDDEN = {"sensitive": ["salary", "tier"]}
FAULTS = {
    "stuck": lambda rows: rows.assign(salary=86_499.0),
    "offset": lambda rows: rows.assign(salary=rows.salary - 86_450),
    "scaled": lambda rows: rows.assign(salary=rows.salary / 100),
    "swapped": lambda rows: rows.assign(salary=rows.tip, tip=rows.salary),
    "renamed": lambda rows: rows.assign(tier=rows.tier.replace("zqx-a", "zqx-z")),
    "volume": lambda rows: rows[rows.tier != "zqx-a"],
    "missing": lambda rows: rows.assign(hours=rows.hours.mask(rows.tier == "zqx-a")),
}


def staff(size, seed):
    """Every secret text has `zqx` in it, and every secret number is 864 followed by two digits."""
    rng = np.random.default_rng(seed + 100)
    return parcels(size, seed).assign(
        salary=rng.uniform(86_400, 86_499, size).round(2),
        tier=rng.choice(["zqx-a", "zqx-b", "zqx-c"], size),
    )


def broken(kind, **settings):
    """A monitor with that fault going on, and its incident events."""
    # A lost subgroup pages only once the stream has a history.
    sound = 23_000 if kind == "volume" else 3000
    engine, stream = monitor(**SHORT | settings), staff(sound + 1200, 0)
    stream = pd.concat([stream[:sound], FAULTS[kind](stream[sound:])])
    return engine, of_type(feed(engine, stream), "incident")


def marks(*said):
    return MARK.findall(json.dumps(to_builtins(said)))


@pytest.mark.parametrize("kind", FAULTS)
def test_an_incident_quotes_values_unless_they_are_sensitive(kind):
    _, (plain,) = broken(kind)
    engine, (hidden,) = broken(kind, attributes=HIDDEN)
    assert plain["kind"] == hidden["kind"] == kind
    assert marks(plain["summary"]) and marks(plain["where"], plain["evidence"])
    assert not marks(hidden, engine.status().incidents[0].event)
    assert hidden["responsibility"] == plain["responsibility"]


def test_a_hidden_subgroup_keeps_its_attribute_and_its_share():
    _, (event,) = broken("missing", attributes=HIDDEN)
    assert (blamed(event), event["where"]) == ({"hours"}, {"tier": None})
    assert event["evidence"]["subgroup_share"] == pytest.approx(1 / 3, abs=0.15)


@pytest.mark.parametrize("kind", ["stuck", "scaled", "renamed", "missing"])
def test_an_output_without_values_gets_none_in_an_incident(kind):
    (incident,) = broken(kind)[0].status().incidents
    assert marks(incident.event)
    assert not marks(names_only(incident.event))


@pytest.mark.parametrize("kind", ["stuck", "missing"])
def test_what_becomes_sensitive_leaves_open_and_closed_incidents(kind):
    hiding = MonitorSettings(**SHORT, attributes=HIDDEN)
    engine, _ = broken(kind)
    still_open = restored(engine.dump(), hiding)
    assert marks(engine.status().incidents[0].event)
    assert not marks(still_open.status().incidents)
    (closed,) = of_type(feed(still_open, staff(2500, 1)), "incident")
    assert not marks(closed)

    feed(engine, staff(2500, 1))
    assert marks(engine.status().closed)
    assert not marks(restored(engine.dump(), hiding).status().closed)


@pytest.mark.parametrize("warmup", [2000, 10_000], ids=["after the warm-up", "during it"])
def test_a_misspelt_sensitive_name_hides_every_value_of_an_incident(warmup):
    keys = {"reference": {"warmup": warmup}, "attributes": {"sensitive": ["salery"]}}
    _, (event,) = broken("stuck", **keys)
    assert blamed(event) == {"salary"}
    assert not marks(event)


@pytest.mark.parametrize("warmup", [2000, 10_000], ids=["after the warm-up", "during it"])
def test_an_incident_does_not_quote_a_field_that_gives_a_secret_away(warmup):
    stream = staff(4000, 0)
    stream["gross"] = stream.salary + stream.tip
    stream.loc[3000:, "gross"] /= 100
    engine = monitor(**SHORT | {"reference": {"warmup": warmup}}, attributes=HIDDEN)
    (event,) = of_type(feed(engine, stream), "incident")
    assert (blamed(event), event["evidence"]["factor"]) == ({"gross"}, 0.01)
    assert not marks(event)
