import numpy as np
import pytest

from tests.streams import monitor, of_type, parcels, replay


def invoices(size=1500):
    rng = np.random.default_rng(0)
    frame = parcels(size)[["hours", "region"]]
    frame["price"] = rng.lognormal(3, 0.6, size).round(2)
    frame["quantity"] = rng.integers(1, 9, size).astype(float)
    frame["net"] = (frame.price * frame.quantity).round(2)
    frame["tax"] = (
        frame.net * frame.region.map({"north": 0.19, "south": 0.07, "isles": 0.2})
    ).round(2)
    frame["total"] = (frame.net + frame.tax).round(2)
    frame["zone"] = frame.region.str.upper()
    return frame


def hidden(frame, *sensitive, **attributes):
    engine = monitor(frame, attributes={"sensitive": sensitive, **attributes})
    engine.start()
    return {name for name in frame if not engine.status().policy.shows(name)}


def test_enough_is_hidden_that_no_sum_or_product_gives_a_secret_and_no_more():
    found = hidden(invoices(), "net")
    assert {"net", "tax", "total"} <= found
    assert len(found & {"price", "quantity"}) == 1
    assert "hours" not in found


def test_one_term_of_a_sum_is_enough_to_hide_though_some_rows_are_broken():
    frame = parcels(1500)
    frame.loc[::50, "total"] *= 1000
    assert hidden(frame, "tip") in ({"tip", "net"}, {"tip", "total"})


def test_a_category_that_settles_a_secret_is_hidden_and_a_loose_relation_is_not():
    assert hidden(invoices()[["hours", "region", "zone"]], "zone") == {"zone", "region"}
    assert hidden(parcels(1500), "hours") == {"hours"}


def test_a_display_field_that_gives_a_secret_away_is_hidden():
    assert len(hidden(parcels(1500), "tip", display=["total", "net"])) == 2


def test_a_name_that_matches_nothing_hides_every_value_and_says_why():
    stream = parcels(300, 1)
    stream.loc[5, "hours"] = 900
    events = replay(stream, parcels(1500), attributes={"sensitive": ["huors"]})
    assert "'huors'" in events[0]["notices"][-1]
    alert = next(each for each in of_type(events, "tuple") if each["offset"] == 5)
    assert (alert["values"], alert["invariant"]) == ({}, None)
    assert alert["responsibility"] == [{"attribute": "hours", "share": 1.0}]


@pytest.mark.parametrize("name", ["region.code", "REGION[].code"])
def test_a_name_inside_a_field_is_not_called_misspelt_and_hides_only_that_field(name):
    assert hidden(parcels(500), name) == {"region"}


def test_a_name_that_is_ignored_anyway_hides_nothing_else():
    assert hidden(parcels(500), "note.text", ignore=["note"]) == set()
