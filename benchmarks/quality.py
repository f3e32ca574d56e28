"""How often whydrift is right: `python -m benchmarks.quality [tuples] [windows] [learning] [week]`.

Prints the later tables of docs/quality.md. Every stream is seeded, so a run repeats exactly.
"""

import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from scipy.signal import lfilter

from benchmarks.tables import header, row
from tests.streams import (
    NOON,
    alerts_by_offset,
    batch,
    blamed,
    flights,
    monitor,
    of_type,
    parcels,
    replay,
)

RATE = 0.005
SEEDS = (101, 102, 103)
QUIET = {"exemplars": {"every": 10**9}}
DAY = 86_400


def skewed(size, seed):
    """Eight log-normal numbers on three factors: no relation among them is linear."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(size, 3)) @ np.random.default_rng(0).normal(size=(3, 8)) / 2
    return pd.DataFrame(np.exp(logs + rng.normal(0, 0.05, logs.shape))).add_prefix("x")


TABLES = {
    "flights": lambda size, seed: flights(seed).drop(columns="flight")[:size],
    "parcels": parcels,
    "skewed": skewed,
}


def opened(events):
    """The pages, and the warnings."""
    new = [event for event in of_type(events, "incident") if event["state"] == "opened"]
    return [[e for e in new if e["severity"] == each] for each in ("critical", "warning")]


def spoil(frame, rng):
    """Give one row in 20 another row's value in one number, at least one spread away."""
    names = list(frame.select_dtypes("number"))
    values, truth = frame[names].to_numpy(float), {}
    spoilt, spread = values.copy(), np.nanstd(values, axis=0)
    for index in rng.choice(len(frame), len(frame) // 20, replace=False):
        column, offers = rng.integers(len(names)), rng.integers(len(frame), size=200)
        far = np.abs(values[offers, column] - values[index, column]) >= spread[column]
        if far.any():
            spoilt[index, column], truth[int(index)] = values[offers[far][0], column], names[column]
    return frame.assign(**dict(zip(names, spoilt.T, strict=True))), truth


def half_space_trees(reference, stream):
    """River's defaults on the numbers, with the threshold at RATE on held-out reference rows."""
    numbers = reference.select_dtypes("number")
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    known, later = (
        f[numbers.columns].fillna(numbers.median()).to_dict("records") for f in (reference, stream)
    )
    for tuple_ in known[:5000]:
        model.learn_one(tuple_)
    bar = np.quantile([model.score_one(tuple_) for tuple_ in known[5000:]], 1 - RATE)
    return {index: None for index, tuple_ in enumerate(later) if model.score_one(tuple_) > bar}


def tuples():
    header("Table", "Method", "False alerts", "Faults caught", "Right cause first")
    for name, table in TABLES.items():
        for method in ("local", "extune", "HalfSpaceTrees"):
            figures = []
            for seed in SEEDS:
                frame = table(30_000, seed)
                reference = frame[:10_000]
                stream, truth = spoil(frame[10_000:], np.random.default_rng(seed))
                if method == "HalfSpaceTrees":
                    alerts = half_space_trees(reference, stream)
                else:
                    settings = QUIET | {"method": method, "false_alert_rate": RATE}
                    alerts = alerts_by_offset(replay(stream, reference, **settings))
                caught = alerts.keys() & truth.keys()
                right = sum(bool(alerts[i]) and blamed(alerts[i]) == {truth[i]} for i in caught)
                false = (len(alerts) - len(caught)) / (len(stream) - len(truth))
                figures.append((false, len(caught) / len(truth), right / max(len(caught), 1)))
            false, caught, right = np.mean(figures, axis=0)
            row(
                name,
                method,
                f"{false:.2%}",
                f"{caught:.1%}",
                f"{right:.1%}" if right else "names none",
            )


def sensors(memory, seed, size=60_000):
    noise = np.random.default_rng(seed).multivariate_normal(
        np.zeros(8), 0.5 + 0.5 * np.eye(8), size
    )
    return pd.DataFrame(lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)).add_prefix(
        "x"
    )


def days(seed):
    ordered = flights().sort_values("scheduled_at", kind="stable")
    parts = [part for _, part in ordered.groupby(ordered.scheduled_at.str[:10])]
    order = (
        range(len(parts)) if seed is None else np.random.default_rng(seed).permutation(len(parts))
    )
    return pd.concat([parts[index] for index in order], ignore_index=True)


def windows():
    def shifted(memory, by):
        def stream(seed):
            frame = sensors(memory, seed, 30_000)
            frame.loc[10_000:, "x0"] += by
            return frame

        return stream

    streams = {
        f"steady sensors, AR(1) {m}": lambda seed, m=m: sensors(m, seed)
        for m in (0, 0.9, 0.95, 0.99)
    }
    streams |= {"flights, rows shuffled": flights, "flights, days shuffled": days}
    streams |= {"flights, as they happened": lambda seed: days(None)}
    streams |= {
        f"one sensor up {by} σ, AR(1) {m}": shifted(m, by)
        for m, by in ((0, 0.25), (0, 0.5), (0.9, 0.5), (0.9, 1), (0.99, 1))
    }
    header("Stream", "Windows with drift", "Pages a run", "Warnings a run")
    for name, stream in streams.items():
        drifts, counts = [], []
        for seed in range(101, 111 if "sensor" in name else 102 if "happened" in name else 106):
            frame = stream(seed)
            events = replay(
                frame[10_000:], frame[:10_000], window={"size": 1000, "step": 1000}, **QUIET
            )
            drifts += [window["drift"] for window in of_type(events, "window")]
            counts.append([len(each) for each in opened(events)])
        row(name, f"{np.mean(drifts):.1%}", *(f"{mean:.1f}" for mean in np.mean(counts, axis=0)))


def learning():
    header("Table", "Alert rate in the first tenth", "In the last tenth", "Incidents")
    for name, table in (("parcels", parcels), ("skewed", skewed)):
        engine, alerts = monitor(**QUIET), []
        for part in range(200):
            events = engine.process(batch(table(10_000, part), start=10_000 * part))
            alerts.append(len(of_type(events, "tuple")))
        first, last = np.sum(alerts[1:21]) / 200_000, np.sum(alerts[-20:]) / 200_000
        row(name, f"{first:.3%}", f"{last:.3%}", engine.end()[-1]["incidents"])


def hour_of_trade(hour, per_hour, change):
    """Orders whose traffic, size and mix all follow the time of day."""
    rng = np.random.default_rng([hour, per_hour])
    size = rng.poisson(per_hour * (1 + 0.5 * np.sin(2 * np.pi * hour / 24)))
    times = NOON + 3600 * (hour + np.sort(rng.random(size)))
    phase = np.sin(2 * np.pi * (times - NOON) / DAY)
    items = rng.poisson(4 + 1.5 * phase) + 1.0
    price = rng.lognormal(2 + 0.3 * phase, 0.4).round(2)
    frame = {
        "items": items,
        "price": price,
        "total": (items * price).round(2),
        "wait": rng.normal(30 + 10 * phase + 2 * items, 4) + 15 * (times >= change),
        "channel": np.where(rng.random(size) < 0.5 + 0.3 * phase, 1.0, 0.0),
    }
    return pd.DataFrame(frame), times


def week():
    header(
        "Rate",
        "Windows with drift in the steady week",
        "Pages in it",
        "Warnings in it",
        "After the step",
        "Onset error",
        "Window",
    )
    for name, per_hour, after in (("100 an hour", 100, 72), ("5 a second", 18_000, 3)):
        engine, seen, kept, change = monitor(), 0, [], None
        for hour in range(24 * 20):
            final = [e for e in of_type(kept, "reference") if not e["provisional"]]
            if final and change is None:
                change = NOON + 3600 * hour + 7 * DAY + 1234
            if change and NOON + 3600 * (hour - after) > change:
                break
            frame, times = hour_of_trade(hour, per_hour, change or np.inf)
            # The wall clock stands still, so that exemplars come only with incidents.
            events = engine.process(batch(frame, times, seen), now=0)
            kept += [event for event in events if event["type"] != "tuple"]
            seen += len(frame)

        def moment(event):
            return pd.Timestamp(event["timestamp"]).timestamp()

        steady = [w for w in of_type(kept, "window") if not w["provisional"] and moment(w) < change]
        early = [sum(moment(e) < change for e in each) for each in opened(kept)]
        late = sorted((e for each in opened(kept) for e in each if moment(e) >= change), key=moment)
        said = ", ".join(f"{e['severity']} {e['kind']}" for e in late) or "nothing"
        error = abs(moment(late[0]["onset"]) - change) if late else np.nan
        window = 2 * np.median(np.diff([moment(w) for w in steady]))
        drift = f"{sum(w['drift'] for w in steady)} of {len(steady):,}"
        row(name, drift, *early, said, f"{error:,.0f} s", f"{window:,.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tuples, windows, learning, week)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
