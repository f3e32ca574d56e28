import json
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from tests.streams import NOON, batch, blamed, feed, monitor, of_type, parcels
from whydrift.data.batch import Rejection
from whydrift.engine import views
from whydrift.events import json_schema
from whydrift.privacy.rows import columns_shown

SCHEMA = json.loads((files("whydrift.engine") / "events.schema.json").read_text())


def eventful(**settings):
    """Every kind of event. The digits 77777 mark what must stay private."""
    stream = parcels(7000).assign(title="a parcel", note="note-77777").astype({"net": object})
    stream["salary"] = 7_777_700 + stream.weight
    stream["service"] += "-77777"
    stream.loc[3000:4500, "salary"] += 30
    stream.loc[3000:4500, "service"] = "new-77777"
    stream.loc[[5000, 5001, 5002], "net"] = ["n/a", np.inf, 1e308]
    stream.loc[5003, "weight"] += 40
    stream.loc[6900:, "extra"] = 1.0
    rows = replace(batch(stream, NOON + np.arange(7000.0)), rejected=(Rejection(0, 7000, "empty"),))
    engine = monitor(reference={"warmup": 2000}, window={"size": 400}, **settings)
    return engine, engine.process(rows, now=0) + engine.end()


@pytest.mark.parametrize("method", ["local", "extune"])
def test_every_event_is_strict_json_with_its_own_id_and_fits_the_schema(method):
    _, events = eventful(method=method, segment_by="region", attributes={"display": ["title"]})
    assert {event["type"] for event in events} == set(SCHEMA["discriminator"]["mapping"])
    assert len({event["id"] for event in events}) == len(events)
    validator = jsonschema.Draft202012Validator(SCHEMA)
    alerts = of_type(events, "tuple")
    for event in [e for e in events if e["type"] != "tuple"] + alerts[::50] + alerts[-10:]:
        validator.validate(json.loads(json.dumps(event, allow_nan=False)))
    for event in events:
        shares = [entry["share"] for entry in event.get("responsibility", [])]
        assert shares == sorted(shares, reverse=True)
        assert not shares or sum(shares) == pytest.approx(1)
    assert alerts[0]["display"] == {"title": "a parcel"}


def test_the_shipped_schema_is_the_one_that_the_types_give():
    assert json_schema() == SCHEMA


def test_the_docs_name_every_field_in_the_schema():
    page = (Path(__file__).parents[2] / "docs" / "events.md").read_text()
    fields = {key for part in SCHEMA["$defs"].values() for key in part.get("properties", {})}
    assert fields - set(re.findall(r"`(\w+)`", page)) == set()


@pytest.mark.parametrize("method", ["local", "extune"])
def test_sensitive_attributes_are_blamed_and_never_shown(method):
    private = {"sensitive": ["Salary", "service"], "ignore": ["note"]}
    engine, events = eventful(method=method, attributes=private)
    assert blamed(of_type(events, "incident")[0], 2) & {"salary", "service"}
    status = engine.status()
    described = views.describe(status.reference, status.policy)
    shown = json.dumps(
        [
            events,
            described,
            columns_shown(status.reference.schema, status.window_rows, status.policy),
        ]
    )
    assert not re.search(r"(?<![.\d])7,?777,?7|-77777", shown)
    formulas = [event["invariant"] or "" for event in of_type(events, "tuple")]
    formulas += [invariant["formula"] for invariant in described["invariants"]]
    assert not any("salary" in text or "service" in text for text in formulas)
    assert b"note-77777" not in engine.dump()


def test_an_expected_value_does_not_give_a_sensitive_twin_away():
    def twins(size, seed):
        secret = np.random.default_rng(seed).normal(100, 10, size)
        return parcels(size, seed).assign(secret=secret, twin=secret.round())

    engine = monitor(twins(2000, 0), attributes={"sensitive": ["secret"]})
    engine.start()
    stream = twins(300, 1).assign(twin=-500.0)
    expected = [a["responsibility"][0]["expected"] for a in of_type(feed(engine, stream), "tuple")]
    assert abs(np.corrcoef(expected, stream.secret)[0, 1]) < 0.2


def test_prototypes_are_averages_and_no_event_holds_a_row():
    engine, events = eventful(exemplars={"mode": "prototypes"}, attributes={"display": ["title"]})
    assert not any({"values", "display"} & alert.keys() for alert in of_type(events, "tuple"))
    real = set(parcels(7000)[["weight", "tip", "hours"]].itertuples(index=False, name=None))
    for found in of_type(events, "exemplars"):
        for prototype in found["shared"] + found["current_only"] + found["reference_only"]:
            assert prototype["averaged"] >= 20
            assert prototype["offset"] is None
            assert tuple(map(prototype["values"].get, ["weight", "tip", "hours"])) not in real
    assert engine.status().exemplar_rows is None
