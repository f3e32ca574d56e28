"""The Python API."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import whydrift
from tests import streams, topics
from tests.web.fixtures import MARKUP, parcels, write_csv

REFERENCE = parcels(0, 2000)
TEST = parcels(1, 300) + parcels(2, 100, broken=True)
FRAMES = ("violations", "responsibility", "aggregate", "exemplars")


@pytest.fixture(scope="module")
def model():
    return whydrift.learn(pd.DataFrame(REFERENCE))


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_goes_through_the_six_steps(tmp_path):
    printed = python(Path(__file__).parents[1] / "examples/six_steps.py", tmp_path / "heat.html")
    assert float(re.search(r"attribute +share\n +distance +([\d.]+)", printed)[1]) > 0.8
    assert (tmp_path / "heat.html").read_text().count("<tr title") == 10


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, whydrift; print({'numpy', 'river', 'flask'} & set(sys.modules))"
    assert python("-c", code) == "set()\n"


def test_results_keep_pandas_row_labels(model):
    frame = pd.DataFrame(TEST, index=[f"parcel {number}" for number in range(400)])
    result = model.check(frame)
    assert result.violations.index.equals(frame.index)
    assert (result.violations["violation"][300:] > 0).all()
    assert (result.violations["violation"][:300] > 0).sum() < 4
    assert (result.responsibility[300:].idxmax(axis=1) == "price").all()
    assert result.aggregate["attribute"][0] == "price"

    worst = result.top(5).iloc[0]
    assert worst["violation"] == pytest.approx(result.violations["violation"].max(), abs=1e-4)
    assert worst["observed"] == frame["price"][worst["row"]]
    assert worst["low"] < worst["observed"] - 40 + 1 and worst["high"] < worst["observed"]
    assert result.top(None)["row"].nunique() == (result.violations["violation"] > 0).sum()


def test_the_exemplars_point_at_the_rows_that_appeared(model):
    exemplars = model.check(pd.DataFrame(parcels(2, 400, broken=True))).exemplars
    appeared = exemplars[exemplars["set"] == "current_only"]
    assert len(appeared) and (appeared["price"] - 3 * appeared["weight"] > 7030).all()
    rows = pd.DataFrame(parcels(2, 400, broken=True)).iloc[appeared["position"]]
    assert rows["price"].tolist() == appeared["price"].tolist()


@pytest.mark.parametrize("make", [pl.DataFrame, pa.Table.from_pylist, list])
def test_every_kind_of_frame_gives_its_own_kind_with_the_same_numbers(model, make):
    test = [*TEST, TEST[0] | {"depot": "west"}, TEST[1] | {"price": None}]
    result, expected = model.check(make(test)), model.check(pd.DataFrame(test))
    pairs = [(getattr(result, name), getattr(expected, name)) for name in FRAMES]
    for found, wanted in [*pairs, (result.top(None), expected.top(None))]:
        assert type(found) is type(make(test))
        records = found if make is list else pl.DataFrame(found).to_dicts()
        assert pd.DataFrame(records).to_json() == wanted.to_json()


def test_it_agrees_with_replay(model, tmp_path):
    reference, test = write_csv(tmp_path / "a.csv", REFERENCE), write_csv(tmp_path / "b.csv", TEST)
    done = topics.whydrift("replay", test, "--reference", reference, "--format", "json")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    alerts = {event["offset"]: event["violation"] for event in events if event["type"] == "tuple"}
    violation = model.check(pd.DataFrame(TEST)).violations["violation"]
    assert violation[violation > 0].to_dict() == pytest.approx(alerts, abs=1e-4)


def test_a_frame_with_nothing_wrong_gives_empty_frames(model):
    result = model.check(pl.DataFrame(REFERENCE[:1]))
    assert result.top().is_empty() and result.aggregate.is_empty()
    assert "0 of 1 tuples" in result._repr_html_()


def test_the_heat_map_keeps_markup_as_text_and_sensitive_values_out():
    keys = {"names": ("price", MARKUP, "depot"), "depot": MARKUP}
    model = whydrift.learn(parcels(0, 1200, **keys), attributes={"sensitive": ["price"]})
    html = model.check(parcels(1, 50, broken=True, **keys)).heat_map(7)._repr_html_()
    assert html.count("<b>hidden</b>") == 7 and not re.search(r"\b7[01]\d\d\b", html)
    assert "&lt;img src=x" in html and "<img" not in html


def test_an_attribute_may_have_the_name_of_a_column_of_ours():
    names = ("set", "side", "violation")
    result = whydrift.learn(parcels(0, 500, names=names)).check(parcels(1, 100, names=names))
    assert result.exemplars[0]["set"] == "shared" and result.exemplars[0]["set_"] > 7000


def test_a_model_survives_pickling(model):
    again = pickle.loads(pickle.dumps(model))
    assert again.check(TEST).aggregate == model.check(TEST).aggregate


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: whydrift.learn([]), "no rows"),
        (lambda _: whydrift.learn(np.ones((100, 3))), "give a pandas or polars DataFrame"),
        (lambda _: whydrift.learn(REFERENCE, attributes={"ignored": ["a"]}), "mean 'ignore'"),
        (lambda model: model.check([{"cost": 1}]), "none of the reference's columns"),
        (lambda model: model.check(TEST).top(0), "at least 1"),
    ],
)
def test_a_mistake_names_its_cause(model, call, cause):
    with pytest.raises(whydrift.UsageError, match=cause):
        call(model)


def test_the_detector_learns_and_scores_in_a_river_pipeline():
    from river import anomaly, compose

    detector = whydrift.RiverDetector(reference={"warmup": 1000})
    pipeline = compose.Discard("depot") | anomaly.ThresholdFilter(detector, threshold=1e-9)
    assert pipeline.score_one(TEST[-1]) == 0
    for row in REFERENCE[:1200]:
        pipeline.learn_one(row)
    scores = [pipeline.score_one(row) for row in TEST[200:]]
    assert np.count_nonzero(scores[:100]) < 3 and min(scores[100:]) > 0
    assert detector.explain_one(TEST[-1])[0]["attribute"] == "price"
    assert pickle.loads(pickle.dumps(detector)).score_one(TEST[-1]) == scores[-1]
    fresh = detector.clone()
    assert fresh.settings == detector.settings and fresh.score_one(TEST[-1]) == 0


def test_the_detector_scores_as_if_it_learned_every_fifty_tuples(monkeypatch):
    def scores():
        detector, found = whydrift.RiverDetector(reference={"warmup": 630}), []
        for number, row in enumerate(REFERENCE):
            found += [detector.score_one(TEST[-1])] * (number % 25 == 0)
            detector.learn_one(row)
        return found

    held = scores()
    monkeypatch.setattr("whydrift.adapter._LARGEST_BATCH", 50)
    assert held == pytest.approx(scores())
    assert len(set(held) - {0}) > 1


def test_a_tuple_alone_is_judged_as_it_is_in_a_large_frame():
    flights = streams.flights()
    model, later = whydrift.learn(flights[:3000]), flights[3000:3600].astype({"distance": float})
    later.loc[later.index[::6], "distance"] *= 1.6
    later.loc[later.index[1::30], "dest"] = "XXX"
    together = model.check(later).violations.violation[:120]
    alone = [model.check(later[row : row + 1]).violations.violation.item() for row in range(120)]
    assert 20 <= np.count_nonzero(together) < 40
    assert alone == pytest.approx(together.tolist(), abs=1e-5)


OVERLAPPING_VERDICTS = """
import threading, time, whydrift
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from whydrift.gate.run import Gate

rows = [{"a": n % 97, "b": n % 89} for n in range(500)]
model = whydrift.learn(rows)
assert model.check(rows).passed
before, ending = threadpool_info(), threading.Event()
# Before Python 3.12, a cached property has a lock of its own.
judge = whydrift.Result._gate.func
Gate.end = lambda _: ending.set() or time.sleep(1)
first = ThreadPoolExecutor().submit(judge, model.check(rows))
assert ending.wait(60)
Gate.end = lambda _: first.result()
judge(model.check(rows))
assert threadpool_info() == before
"""


def test_verdicts_that_overlap_leave_the_programs_blas_threads_as_they_were(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert subprocess.run([sys.executable, "-c", OVERLAPPING_VERDICTS], check=False).returncode == 0


def test_a_sound_frame_passes_and_has_no_incidents(model):
    result = model.check(pd.DataFrame(parcels(1, 300)))
    result.assert_passes()
    assert result.passed and result.verdict and result.incidents.empty


def test_a_broken_frame_fails_with_its_incident_and_learns_nothing_again(model, monkeypatch):
    rows = pd.DataFrame(parcels(1, 300))
    name = rows.select_dtypes("float").columns[0]
    result = model.check(rows.assign(**{name: rows[name] * 1000}))
    monkeypatch.delattr("whydrift.reference.lifecycle.learn_reference")
    assert not result.passed
    assert result.verdict.failures("critical")[0].attributes == (name,)
    first = result.incidents.iloc[0]
    assert (first.severity, first.kind, first.attribute) == ("critical", "scaled", name)
    with pytest.raises(AssertionError, match=f"{name} is .* times its usual size"):
        result.assert_passes("critical")
    with pytest.raises(whydrift.UsageError, match="fail_on"):
        result.assert_passes("error")


def test_wholly_empty_columns_are_blamed(model):
    rows = pd.DataFrame(parcels(1, 300))
    names = set(rows.select_dtypes("float").columns)
    result = model.check(rows.assign(**dict.fromkeys(names, np.nan)))
    assert set(result.aggregate.attribute) == names
    assert {cause.attributes for cause in result.verdict.causes} == {(name,) for name in names}
    assert repr(result).startswith("<Result: wholly empty: ")
    assert all(repr(name) in repr(result) for name in names)


def test_a_frame_that_lacks_a_column_or_breaches_a_rule_does_not_pass():
    rows = [{"a": index % 7, "b": index % 11 + 0.5} for index in range(500)]
    (cause,) = whydrift.learn(rows).check([{"a": row["a"]} for row in rows]).verdict.causes
    assert (cause.severity, cause.attributes) == ("critical", ("b",))
    model = whydrift.learn(rows, rules=["b <= 10.5"])
    assert model.check(rows).passed
    result = model.check([*rows, {"a": 1, "b": 10.6}])
    result.assert_passes("critical")
    assert [cause.check for cause in result.verdict.causes] == ["rule “b <= 10.5”"]


@pytest.mark.parametrize("method", ["local", "extune"])
def test_every_row_has_a_score_and_a_p_value_that_rank_it(method):
    rows = streams.parcels(3000, 1)
    rows.loc[:299, "hours"] += 8
    found = whydrift.learn(streams.parcels(4000), method=method).check(rows).violations
    assert found.notna().all(axis=None)
    assert found.score[found.violation > 0].min() > found.score[found.violation == 0].max()
    assert roc_auc_score(rows.index < 300, found.score) > 0.75
    assert roc_auc_score(rows.index < 300, -found.p_value) > 0.75
    assert (found.p_value[300:] <= 0.05).mean() == pytest.approx(0.05, abs=0.025)
