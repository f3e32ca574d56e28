import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.streams import batch, blamed, of_type, parcels, replay

APART = {"window": {"size": 1000, "step": 1000}, "exemplars": {"every": 1000}}


def verdicts(stream, reference, **settings):
    return of_type(replay(stream, reference, **APART | settings), "window")


@pytest.mark.parametrize("memory", [0, 0.95])
def test_a_steady_stream_seldom_drifts_however_correlated_its_rows(memory):
    drifts = []
    for seed in range(3):
        noise = np.random.default_rng(seed).multivariate_normal(
            np.zeros(5), 0.5 + np.eye(5), 60_000
        )
        frame = pd.DataFrame(lfilter([1], [1, -memory], noise, axis=0)).add_prefix("x")
        drifts += [window["drift"] for window in verdicts(frame[10_000:], frame[:10_000])]
    assert np.mean(drifts) <= 0.02


FAULTS = {
    "level": ("hours", lambda f, rng: f.hours + 4),
    "relation": ("weight", lambda f, rng: rng.permutation(f.weight)),
    "gaps": ("tip", lambda f, rng: f.tip.mask(rng.random(len(f)) < 0.05)),
    "vanished": ("tip", lambda f, rng: np.nan),
    "type": ("net", lambda f, rng: f.net.astype(object).mask(rng.random(len(f)) < 0.05, "n/a")),
    "renamed": ("region", lambda f, rng: f.region.replace("south", "South")),
    "mixture": ("region", lambda f, rng: rng.choice(["north", "south"], len(f), p=[0.3, 0.7])),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_change_is_seen_and_named(fault):
    name, spoil = FAULTS[fault]
    stream = parcels(4000, 1)
    spoilt = stream[1000:].assign(**{name: spoil(stream[1000:], np.random.default_rng(0))})
    found = verdicts(pd.concat([stream[:1000], spoilt]), parcels(6000))
    assert [window["drift"] for window in found] == [False, True, True, True]
    assert all(blamed(window) == {name} and window["p_value"] <= 0.01 for window in found[1:])


def test_a_shift_too_small_to_matter_is_no_drift_however_sure():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(52_000, 3))).add_prefix("x")
    frame.loc[40_000:, "x0"] += 0.15
    found = verdicts(frame[40_000:], frame[:40_000], window={"size": 4000, "step": 4000})
    assert not any(window["drift"] for window in found)
    assert all(window["p_value"] < 0.01 for window in found)


def test_mmd_rises_with_the_change():
    stream = parcels(3000, 1)
    stream["hours"] += np.repeat([0, 10, 30], 1000)
    none, some, much = (window["mmd2"] for window in verdicts(stream, parcels(3000)))
    assert none < 0.005 < some < much


def test_a_fault_in_a_small_segment_opens_an_incident_that_names_it():
    stream = parcels(8000, 1)
    stream.loc[(stream.region == "isles") & (stream.index >= 3000), "hours"] += 25
    events = replay(stream, parcels(10_000), segment_by="region")
    (incident,) = of_type(events, "incident")
    assert (incident["segments"], blamed(incident)) == (["isles"], {"hours"})
    assert "region is “isles”" in incident["summary"]
    assert abs(incident["onset"]["tuples_seen"] - 3000) < 1000
    last = {part["segment"]: part["drift"] for part in of_type(events, "window")[-1]["segments"]}
    assert last == {"north": False, "south": False, "isles": True}


def test_segments_are_capped_and_the_rest_pooled():
    def shops(size, seed):
        return parcels(size, seed).assign(shop=np.random.default_rng(seed).integers(30, size=size))

    (window,) = verdicts(shops(1000, 1), shops(4000, 0), segment_by="shop")
    assert len(window["segments"]) == 21
    assert window["segments"][-1]["segment"] == "(other)"
    assert sum(part["size"] for part in window["segments"]) == 1000


def test_an_embedding_4096_wide_is_blamed_as_one_attribute():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(6, 4096))

    def documents(size, among):
        vectors = topics[rng.choice(among, size)] + 0.2 * rng.normal(size=(size, 4096))
        return batch(parcels(size, size)[["tip"]], text=vectors)

    steady = replay(documents(1000, 5), documents(1200, 5), **APART)
    assert steady[-1]["alerts"] < 10
    assert not of_type(steady, "window")[0]["drift"]
    events = replay(documents(1000, [0, 1, 2, 3, 4, 5, 5]), documents(1200, 5), **APART)
    assert blamed(of_type(events, "window")[0], 2) == {"text"}
    assert sum(blamed(alert, 2) == {"text"} for alert in of_type(events, "tuple")) > 250


def test_windows_excuse_a_gap_like_one_in_the_reference_but_not_for_ever():
    reference, stream = parcels(12_000), parcels(14_000, 1)
    reference.loc[3000:3999, "tip"] = stream.loc[1000:1999, "tip"] = np.nan
    stream.loc[4000:, "tip"] = np.nan
    events = replay(stream, reference, **APART)
    drifts = [window["drift"] for window in of_type(events, "window")]
    assert not any(drifts[:6])
    assert all(drifts[-4:])
    lasting = of_type(events, "incident")[-1]
    assert (lasting["state"], lasting["kind"], blamed(lasting)) == ("opened", "missing", {"tip"})
    assert lasting["onset"]["tuples_seen"] == pytest.approx(4000, abs=50)


def test_a_reference_in_float32_suits_a_stream_in_float64():
    def discounted(size, seed):
        discount = np.random.default_rng(seed).choice([0.1, 0.2, 0.3, 0.7], size)
        return parcels(size, seed).assign(discount=discount, rate=0.1)

    reference = discounted(5000, 0).astype({"discount": np.float32, "rate": np.float32})
    assert not any(window["drift"] for window in verdicts(discounted(3000, 1), reference))
