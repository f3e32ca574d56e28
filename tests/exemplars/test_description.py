from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.streams import batch, flights, parcels
from whydrift.exemplars.description import describe_exemplars
from whydrift.settings.monitor import MonitorSettings
from whydrift.study import Study

LEARNED = 3000


def table(size, seed, noise):
    """Parcels, with a long tail of depots, and attributes that never change."""
    rng = np.random.default_rng(seed)
    depots = {"depot": [f"d{number}" for number in rng.geometric(0.1, size)]}
    others = {f"noise{n}": rng.normal(size=size) for n in range(noise)}
    return parcels(size, seed).assign(**depots, **others)


@cache
def study(noise, count=10, mode="rows", mute=()):
    keys = {"exemplars": {"count": count, "mode": mode}, "attributes": {"mute": mute}}
    return Study.learn(batch(table(LEARNED, 0, noise)), MonitorSettings(name="m", **keys))


def describe(study, current):
    reference, settings = study.reference, study.settings
    samples, policy = (reference.rows, batch(current)), study.status.policy
    sets = describe_exemplars(reference.space, reference.penalty, samples, settings, policy).sets
    for own in ("reference_only", "current_only"):
        assert len(sets["shared"] + sets[own]) == settings.exemplars.count
    return sets


def in_share(frame, share, **values):
    changed = np.arange(len(frame)) < share * len(frame)
    return frame.assign(**{name: frame[name].mask(changed, to) for name, to in values.items()})


def having(exemplars, **values):
    return [one for one in exemplars if values.items() <= one.values.items()]


def assert_filed_by_their_shares(sets):
    for one in sets["shared"]:
        low, high = sorted([one.reference_share, one.current_share])
        assert high < 2 * low or high - low < 0.04
    assert all(one.current_share > one.reference_share for one in sets["current_only"])
    assert all(one.current_share < one.reference_share for one in sets["reference_only"])


@pytest.mark.parametrize("noise", [0, 30])
@pytest.mark.parametrize(
    ("share", "values"),
    [
        (0.2, {"region": "moon"}),
        (0.04, {"depot": "new"}),
        (0.15, {"depot": "d25"}),
        (0.15, {"tip": 2.5}),
        (0.15, {"tip": None}),
        (0.15, {"hours": 200}),
        (1, {"tip": 99}),
    ],
)
def test_a_kind_that_has_grown_is_current_only_and_says_why(noise, share, values):
    for seed in (1, 2):
        sets = describe(study(noise), in_share(table(1000, seed, noise), share, **values))
        shown = having(sets["current_only"], **values)
        assert sum(one.current_share for one in shown) == pytest.approx(share, abs=0.03)
        assert {one.distinguishing[0] for one in shown} == set(values)
        assert not having(sets["shared"] + sets["reference_only"], **values)
        assert_filed_by_their_shares(sets)


@pytest.mark.parametrize("noise", [0, 30])
def test_a_kind_that_has_vanished_is_reference_only(noise):
    sets = describe(study(noise), table(1200, 1, noise).query("depot != 'd2'"))
    assert having(sets["reference_only"], depot="d2")[0].distinguishing[0] == "depot"
    assert_filed_by_their_shares(sets)


def test_each_of_several_new_categories_is_shown():
    current = table(1000, 1, 30)
    for share, depot in ((0.4, "x"), (0.12, "y"), (0.06, "z")):
        current = in_share(current, share, depot=depot)
    shown = describe(study(30), current)["current_only"]
    assert {one.values["depot"] for one in shown} >= {"x", "y", "z"}


def test_a_new_pair_of_values_is_shown_though_neither_is_commoner():
    def pairs(size, seed, crossed):
        rng = np.random.default_rng(seed)
        left = rng.random(size) < 0.5
        right = left ^ (rng.random(size) < crossed)
        sides = {"left": np.where(left, "a", "b"), "right": np.where(right, "a", "b")}
        return table(size, seed, 30).assign(**sides)

    learned = Study.learn(batch(pairs(LEARNED, 0, 0)), MonitorSettings(name="m"))
    shown = describe(learned, pairs(1000, 1, 0.2))["current_only"]
    for left, right in ("ab", "ba"):
        assert {"left", "right"} & set(having(shown, left=left, right=right)[0].distinguishing)


def test_steady_flights_share_nearly_all_despite_new_tail_numbers_and_a_new_carrier_shows():
    rows = flights()
    learned = Study.learn(batch(rows[:LEARNED]), MonitorSettings(name="m"))
    windows = [rows[start : start + 1000] for start in range(LEARNED, LEARNED + 8000, 1000)]
    assert np.mean([len(describe(learned, window)["shared"]) for window in windows]) >= 9.5
    sets = describe(learned, in_share(windows[0], 0.2, carrier="ZZ"))
    assert having(sets["current_only"], carrier="ZZ")[0].distinguishing[0] == "carrier"


def test_a_muted_attribute_sets_nothing_apart():
    sets = describe(study(0, mute=("depot",)), table(1000, 1, 0).assign(depot="new"))
    assert len(sets["shared"]) >= 9


@pytest.mark.parametrize("count", [1, 10, 50])
def test_a_handful_of_broken_rows_are_the_only_current_only_exemplars(count):
    shown = describe(study(0, count), table(5, 1, 0).assign(tip=99.0))["current_only"]
    assert len(shown) == min(count, 5)
    assert {(one.side, one.distinguishing[0]) for one in shown} == {("current", "tip")}


@pytest.mark.parametrize(("size", "tip"), [(5, None), (19, None), (20, 99), (300, 99)])
def test_a_prototype_averages_twenty_rows_and_never_blends_what_changed(size, tip):
    sets = describe(study(0, mode="prototypes"), table(size, 1, 0).assign(tip=99.0))
    assert min(one.averaged for each in sets.values() for one in each) >= 20
    assert {one.values["tip"] for one in sets["current_only"]} == {tip}


def test_a_table_of_one_category_divides_its_rows_among_equal_exemplars():
    learned = Study.learn(batch(parcels(LEARNED)[["service"]]), MonitorSettings(name="m"))
    sets = describe(learned, pd.DataFrame({"service": ["drone"] * 200}))
    assert [one.current_share for one in having(sets["current_only"], service="drone")] == [
        0.1
    ] * 10
